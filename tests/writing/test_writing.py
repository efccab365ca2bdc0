"""The writer and the printer: a person's habits, and never another value."""

import random
import re

import cases
import pytest
import sympy as sp
from hypothesis import given, strategies as st
from support import MEANS, SIGMAS

import npnsym as ns
from npnsym.display.lines import broken
from npnsym.display.plain import plain
from npnsym.display.printer import latex
from npnsym.writing.writer import Writer

seeds = st.integers(0, 2**32).map(random.Random)
POINT = dict(zip((*SIGMAS, *MEANS), map(sp.Rational, ("5/4", "3/5", "-1/2", "1/3", "-1/4"))))
A, B = sp.symbols("a b", positive=True)


def text(result):
    return plain(re.sub(r"\\(begin|end)\{aligned\}|\n", "", ns.latex(result)))


@pytest.mark.slow
@given(seeds)
def test_writing_keeps_the_value(rng):
    f = rng.choice([cases.gated, cases.ungated])(rng)
    formula = ns.tau(f, rng.choice([None, cases.gated(rng)]), mean=rng.choice([None, MEANS]))
    writer = Writer([formula])
    written = writer.written(formula)
    for symbol, value, _ in reversed(writer.abbreviations.used_by(written)):
        written = written.xreplace({symbol: value})
    assert abs((written.doit() - formula).subs(POINT).evalf(25, chop=1e-60)) < 1e-20


def random_formula(rng, depth):
    if not depth:
        return rng.choice([A, B, A, B, sp.pi, sp.Rational(rng.randint(1, 9), rng.randint(1, 4))])
    u, v = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    size, half = u**2 + 1, sp.S.Half
    makers = [
        u + v,
        u - v,
        -u - v,
        u * v,
        -u * v / 3,
        v / size,
        v * size**half,
        v / (2 * size) ** half,
    ]
    return rng.choice(
        [*makers, v * sp.exp(-u / 2), v * sp.sinh(u), size ** (B / 2) / 2**B, u * 2 ** (half / 2)]
    )


@given(seeds)
def test_what_is_printed_reads_back_as_the_same_number(rng):
    for _ in range(4):
        expr, point = random_formula(rng, 4), {A: sp.Rational(3, 7), B: sp.Rational(5, 9)}
        pieces = " ".join(piece.tex for piece in broken(expr, 9))
        for tex in (latex(expr), re.sub(r"\\Big[lr]", "", pieces)):
            tex = tex.replace("[", "(").replace("]", ")")
            try:
                back = ns.parse(tex, positive=[s.name for s in expr.free_symbols])
            except ns.InputError as error:  # the parser refuses a(b + 1), which people do write
                assert re.search("Ambiguous|Unknown function '[ab]'", str(error)), tex
            else:
                assert float(back.subs(point)) == pytest.approx(float(expr.subs(point)))


def test_the_habits():
    assert text(ns.tau("relu(x)")).startswith("√(σ_ii σ_jj)/(2 π) [(π - θ) cos θ + sin θ - 1]")
    gelu = text(ns.tau("gelu(x)"))
    assert "S = (1 + σ_ii) (1 + σ_jj)" in gelu and "Δ = S - σ_ij²" in gelu
    assert text(ns.tau("elu(x)")).count("(i ↔ j)") == 1
    assert text(ns.expectation("|x|", var=1)) == "√(2/π)"
    assert "φ(h_i)" in text(ns.tau("relu(x)", mean=MEANS))
    assert not re.search("He|mod", text(ns.F("relu(x)", k="k")) + text(ns.F("x^15", k="k")))
    assert "ρ_12,3 =" in text(ns.Gaussian(3).expect("|x1 x2 x3|"))
    assert "for p > -1" in text(ns.tau("|x|^p"))


@pytest.mark.parametrize(
    "f", ["gelu(x)", "elu(x)", "clip(x, -1, 1)", "exp(-x^2) cos(x)", "cbrt(x)"]
)
def test_no_fraction_stands_in_a_fraction(f):
    tex, open_groups = ns.latex(ns.tau(f, mean=None if "cbrt" in f else MEANS)), []
    for token in re.findall(r"\\frac\{|\}\{|(?<!\\)[{}]", tex):
        assert token != r"\frac{" or token not in open_groups
        open_groups = open_groups[:-1] if token == "}" else open_groups + [token] * (token != "}{")
    assert not open_groups


@pytest.mark.parametrize("mean", [None, MEANS])
def test_a_quantiser_is_a_double_sum(mean):
    written = text(ns.tau("quantize(x, [-1, 0, 1, 2], [-3, -1, 1, 3, 7])", mean=mean))
    assert (
        written.count("Φ_2") == 1
        and "t = (-1, 0, 1, 2)" in written
        and "d = (2, 2, 2, 4)" in written
    )
    altered = ns.tau("quantize(x, [-1, 0, 1, 2], [-3, -1, 1, 3, 7])", mean=mean) + ns.sigma_ij
    assert "Σ" not in text(altered)


def test_an_abbreviation_takes_no_letter_of_the_callers():
    written = text(ns.tau("theta relu(x) + rho x"))
    assert "ρ =" not in written and "θ =" not in written and "r = σ_ij/" in written


@pytest.mark.parametrize(
    ("name", "tex"),
    [
        *((name, r"\theta") for name in ("θ", "theta", r"\theta")),
        *((name, r"\hat{a}") for name in (r"\hat{a}", r"\hat a", "â")),
        *((name, r"\sigma_{1}") for name in ("σ₁", "sigma1", r"\sigma_1")),
        (r"\alpha_{1,12}", r"\alpha_{1,12}"),
        (r"w_\ell^*", r"{w_{\ell}^{*}}"),
        ("gain", r"\mathrm{gain}"),
        (r"\hat{\input}", r"\mathrm{\backslash hat\{\backslash input\}}"),
    ],
)
def test_names(name, tex):
    assert ns.latex(sp.Symbol(name)) == tex


def test_other_results():
    assert r"\begin{matrix}" in ns.latex(ns.transform_covariance("sign(x)", ns.graphs.chain(2, A)))
    assert ns.latex(ns.derive("x")) == ns.derive("x").latex()
    assert ns.latex("x^2")._repr_latex_() == "$$ x^{2} $$"

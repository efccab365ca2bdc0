import re
import shutil
import subprocess

import pytest
import sympy as sp
from support import MEANS, SIGMAS, assert_digits

import npnsym as ns
from npnsym.display import layout
from npnsym.display.printer import Notation, latex

AWKWARD = sp.Symbol(r"a%b_\input{x}$<i>")
VARIED = [
    *(
        (f, MEANS)
        for f in ("gelu(x)", "elu(x)", "clip(x, -1, 1)", "x^7 - 3x^2", "exp(-x^2/2) cos(3x)")
    ),
    *(
        (f, None)
        for f in ("sin(x)", "x^50", "|x|^p", "exp(a x^2)", "hardswish(x)", "step(x) sin(x)")
    ),
    ("0.5x (1 + tanh(sqrt(2/pi) (x + 0.044715x^3)))", MEANS),
    (AWKWARD * sp.sin(ns.x), None),
]


def titles(f):
    return " ".join(step.title for step in ns.derive(f).steps)


def test_the_steps_are_those_of_this_f():
    assert "Tilt" in titles("sin(x)") and "Orthant" not in titles("sin(x)")
    assert "Orthant" in titles("gelu(x)") and "Stein" in titles("gelu(x)")
    assert "hypergeometric" in titles("cbrt(x)") and "No closed form" in titles("tanh(x)")


def test_fields():
    derivation = ns.derive("x^2", "x^3", mean=[1, 0])
    assert derivation.tau == 6 * ns.sigma_ij * ns.sigma_jj
    assert (derivation.kappa, derivation.lam, derivation.expectation) == (2, 0, ns.sigma_ii + 1)
    assert derivation.variance == 2 * ns.sigma_ii**2 + 4 * ns.sigma_ii
    assert derivation.is_closed_form and not ns.derive("tanh(x)").is_closed_form
    assert derivation._repr_latex_() == derivation.latex()


def test_conditions():
    a, p = sp.symbols("a p", real=True)
    assert ns.derive("exp(a x^2)", "x").conditions == (4 * a * ns.sigma_ii < 1,)
    assert ns.derive("exp(x^2) tanh(x)", "x").conditions == (4 * ns.sigma_ii < 1,)
    assert ns.derive("|x|^p").conditions == (p > -sp.S.Half,)
    assert ns.derive("max(x, 0)^p").conditions == (p > 0,)
    assert ns.derive("a^x").conditions == (a > 0,)
    assert ns.derive("gelu(x)").conditions == ()
    assert "kappa" not in ns.derive("exp(x^2)").latex()


def test_naming_parts_keeps_the_value():
    namer, formula = layout._Namer("A"), ns.tau("gelu(x)", mean=MEANS)
    shortened = formula
    while (part := layout._most_repeated(shortened)) is not None:
        shortened = namer._named(shortened, part)
    assert shortened.has(Notation)
    for name, value in reversed(list(namer.new_definitions())):
        shortened = shortened.xreplace({name: value})
    point = dict(zip((*SIGMAS, *MEANS), map(sp.Rational, ("1", "2", "1/2", "1/3", "-1/4"))))
    assert_digits(shortened.subs(point), formula.subs(point), 20)


@pytest.mark.parametrize(
    "text",
    [
        "sqrt(2) a/(2 sqrt(pi) sqrt(b))",
        "-3 sqrt(a) sqrt(b + 1) (a + 1)/(4b)",
        "sqrt(6) exp(-a)/(3 sqrt(a))",
    ],
)
def test_merged_radicals_read_back_as_the_same_number(text):
    expr = ns.parse(text, positive=["a", "b"])
    assert latex(expr).count("sqrt") <= 2
    assert sp.simplify(ns.parse(latex(expr), positive=["a", "b"]) - expr) == 0


def test_a_callers_names_stay_text():
    tex = ns.derive(AWKWARD * sp.sin(ns.x)).latex() + ns.check(AWKWARD * ns.x, dps=5).latex()
    assert r"\input" not in tex and "<i>" not in tex and not re.search(r"(?<!\\)[%$]", tex)
    assert latex(sp.Symbol(r"\alpha_{1,12}")) == r"\alpha_{1,12}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_derivations_compile_with_no_overfull_line(tmp_path):
    blocks = [ns.derive(f, mean=mean).latex() for f, mean in VARIED] + [
        ns.check("sin(x)").latex(),
        ns.structure("x^2 + sin(2x)", ns.graphs.grid(3, 3, 0.2)).latex(),
    ]
    document = ns.derive("relu(x)").latex(standalone=True)
    (tmp_path / "all.tex").write_text(
        document.replace(r"\end{document}", "\n".join([*blocks, r"\end{document}"]))
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert log.returncode == 0 and r"Overfull \hbox" not in log.stdout, log.stdout

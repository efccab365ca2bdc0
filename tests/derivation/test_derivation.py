"""Worked derivations: that each step is true, is the engine's own, and can be read."""

import json
import pickle
import re
import shutil
import subprocess

import pytest
import sympy as sp
from support import DATA, MEANS, ROWS, assert_digits, law, row_id, substitution

import npnsym as ns
from npnsym.symbolic.algebra.laws import FieldLaw
from npnsym.symbolic.engine import Mehler
from npnsym.symbolic.rules import polynomials, stein

JOINT = json.loads((DATA / "joint.json").read_text())
CLOSED = [row for row in ROWS if row["closed_form"] != "no"]
AWKWARD = sp.Symbol(r"a%b_\input{x}$<i>")
F = sp.Function("f")(ns.x)
VARIED = [
    *({"f": f, "mean": MEANS} for f in ("gelu(x)", "elu(x)", "x^15", "exp(-x^2/2) cos(3x)")),
    *({"f": f} for f in ("x^50", "exp(a x^2)", "hardswish(x)", "step(x) sin(x)", "tanh(x)")),
    *({"f": f} for f in ("x^(2l + 1)/(2l + 1)!", "clip(floor(2x), -3, 3)", F)),
    {"f": "relu(x)", "route": "series"},
    {"f": AWKWARD * sp.sin(ns.x) + ns.transforms.relu(ns.x - AWKWARD)},
]


def spelt_out(derivation, expr):
    for symbol, value in reversed(derivation.definitions.items()):
        expr = expr.subs(symbol, value)
    return expr


@pytest.mark.slow
@pytest.mark.parametrize("row", CLOSED, ids=row_id)
def test_every_step_for_a_reference_pair_is_true(row):
    derivation = ns.derive(row["f"], row["g"])
    assert derivation.check(dps=12).ok
    result = next(step for step in derivation.steps if step.title == "Result")
    point = next(p for p in row["points"] if law(p)["mean"] == ["0", "0"] and p["tau"] != "0")
    assert_digits(
        spelt_out(derivation, result.equation.rhs).subs(substitution(point)), point["tau"], 20
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", [c for c in JOINT if len(c["cov"]) < 4], ids=lambda c: c["h"])
def test_every_step_in_several_variables_is_true(case):
    X = ns.Gaussian(len(case["cov"]))
    derivation = X.derive(case["h"])
    assert isinstance(derivation, ns.Derivation) and derivation.value == X.expect(case["h"])
    assert derivation.check(dps=10).ok


@pytest.mark.parametrize(
    "arguments",
    [
        {"f": "relu(x)", "mean": MEANS},
        {"f": "sin(x)", "g": "sign(x)", "mean": MEANS},
        {"f": "x sin(x)", "route": "rules"},
        {"f": "relu(x)", "route": "series"},
        {"f": "exp(x)", "mean": MEANS, "route": "series"},
        {"f": "x^(2l + 1)/(2l + 1)!"},
        {"f": "tanh(x)"},
        {"f": "clip(x, -1, 1)", "cov": [[1, -2], [-2, 4]]},
        {"f": "quantize(x, [-1, 0, 2], [0, 1, 3, 4])", "g": "sign(x)", "mean": MEANS},
        {
            "f": "relu(-x)^2",
            "cov": [[1, 1], [1, 1]],
            "mean": ["m", 0],
            "quantity": "product_moment",
        },
        {"f": "x^3", "g": "relu(x)", "cov": [[2, 0], [0, 0]], "route": "series", "quantity": "tau"},
        {"f": "x^2", "g": "cos(x)"},
        {"f": "1/(1 + x^2)", "quantity": "expectation"},
        *({"f": f, "quantity": q} for f in ("cos(x)", "elu(x)") for q in ("variance", "lam")),
    ],
    ids=str,
)
def test_other_routes_laws_and_quantities(arguments):
    assert ns.derive(**arguments).check(dps=10).ok


@pytest.mark.parametrize("f", ["sin(x)", "elu(x)", "|x|^p", "clip(floor(x), -2, 1)"])
def test_both_sides_evaluate(f):
    derivation = ns.derive(f)
    numbers = {"sigma_ii": "5/4", "sigma_jj": "3/5", "sigma_ij": "1/3", "p": "3/2", "x": "2/7"}
    for step in derivation.steps:
        sides = spelt_out(derivation, sp.Tuple(*step.equation.args))
        point = {s: sp.Rational(numbers.get(s.name, 2)) for s in sides.free_symbols}
        left, right = (complex(side.subs(point).evalf(20)) for side in sides)
        assert left == pytest.approx(right, abs=1e-14) and step.reason.endswith(".")


@pytest.mark.parametrize(
    ("f", "owner", "name", "spoil"),
    [
        ("gelu(x)", FieldLaw, "gain", lambda value: value * 2),
        ("relu(x)", stein, "orthant_parts", lambda parts: (parts[0] + 1, parts[1])),
        ("x^3", polynomials, "derivative", lambda value: value + 1),
        ("x^2 + sin(x)", Mehler, "combined", lambda value: 2 * value),
    ],
)
def test_a_broken_rule_is_printed_and_caught(f, owner, name, spoil, monkeypatch, fresh_engine):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: spoil(sound(*arguments)))
    broken = ns.derive(f, route="rules")
    assert broken.check(dps=10).status == "failed"
    printed = str(broken)
    monkeypatch.undo()
    fresh_engine()
    assert str(ns.derive(f, route="rules")) != printed


@pytest.mark.parametrize("f", ["relu(x)", "gelu(x)", "elu(x)", "clip(x, -1, 1)"])
def test_each_symbol_is_defined_and_each_line_is_used(f):
    derivation = ns.derive(f, mean=MEANS, quantity="tau")
    known = {ns.x, ns.sigma_ii, ns.sigma_jj, ns.sigma_ij, *MEANS}
    for symbol, value in derivation.definitions.items():
        assert value.free_symbols <= known
        known.add(symbol)
    equations = [step.equation for step in derivation.steps]
    used = sp.Tuple(*equations, *derivation.definitions.values()).free_symbols
    assert set(derivation.definitions) <= used <= known
    sides = sp.Tuple(*(equation.rhs for equation in equations))
    assert all(sides.has(e.lhs) for e in equations[:-1] if str(e.lhs).startswith(("E[", "P(")))


def test_a_smooth_gate_of_several_variables():
    X = ns.Gaussian("x y z", cov=[[2, 1, 0], [1, 2, -1], [0, -1, 3]], mean=[1, 0, 0])
    assert ns.Gaussian("x y").derive("gelu(x + y) step(y)").check(dps=8).ok
    assert r"\Phi_3" in X.derive("step(x - 1/7) Phi(y + z/3) elu(z + x)").latex()


def test_the_route_is_the_papers_where_its_series_sums():
    def titles(f, **options):
        return {step.title for step in ns.derive(f, **options).steps}

    assert all("Derivatives" in titles(f) for f in ("sin(x)", "sinh(x)", "x^3"))
    assert "Stein's lemma" in titles("relu(x)") - titles("relu(x)", route="series")
    assert "Exponentials" in titles("sin(x)", route="rules")
    with pytest.raises(ns.InputError, match="route"):
        ns.derive("x", route="paper")


def test_with_no_closed_form_the_constants_are_numbers():
    (row,) = (row for row in ROWS if row["f"] == "tanh(x)")
    text = str(ns.derive("tanh(x)"))
    assert all(f"≈ {float(row[name]):.8}" in text for name in ("kappa", "lambda"))


def test_fields():
    derivation = ns.derive("x^2", "x^3", mean=[1, 0])
    assert derivation.tau == derivation.value == 6 * ns.sigma_ij * ns.sigma_jj
    assert (derivation.kappa, derivation.lam, derivation.expectation) == (2, 0, ns.sigma_ii + 1)
    assert derivation.variance == 2 * ns.sigma_ii**2 + 4 * ns.sigma_ii
    assert derivation.is_closed_form and not ns.derive("tanh(x)").is_closed_form
    assert pickle.loads(pickle.dumps(derivation)).latex() == derivation._repr_latex_()
    assert ns.derive("x^3", quantity="kappa").value == 15


def test_conditions():
    a, p = sp.symbols("a p", real=True)
    assert ns.derive("exp(a x^2)", "x").conditions == (4 * a * ns.sigma_ii < 1,)
    assert ns.derive("exp(x^2) tanh(x)", "x").conditions == (4 * ns.sigma_ii < 1,)
    assert ns.derive("|x|^p").conditions == (p > -sp.S.Half,)
    assert ns.derive("max(x, 0)^p").conditions == (p > 0,)
    assert ns.derive("a^x").conditions == (a > 0,)
    assert ns.derive("gelu(x)").conditions == ()
    assert "kappa" not in ns.derive("exp(x^2)").latex()


def test_a_callers_names_stay_text():
    tex = ns.derive(AWKWARD * sp.sin(ns.x)).latex() + ns.check(AWKWARD * ns.x, dps=5).latex()
    assert r"\input" not in tex and "<i>" not in tex and not re.search(r"(?<!\\)[%$]", tex)


def test_no_macro_that_overflows_mathjax():
    """It expands these by copying the rest of the formula into a buffer of 5 kB."""
    tex = "".join(ns.derive(**arguments).latex() for arguments in VARIED[2:6])
    assert not re.search(r"(?<!\\)\\( |bmod|pmod|substack)", tex + ns.latex(ns.F("x^15", k="k")))


def compiled(document, folder):
    """The number of its pages."""
    (folder / "all.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert log.returncode == 0 and "Overfull" not in log.stdout, log.stdout
    return int(re.search(r"\((\d+) page", log.stdout)[1])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_derivations_compile_with_no_overfull_box(tmp_path):
    blocks = [ns.derive(**arguments).latex() for arguments in VARIED] + [
        ns.Gaussian(3).derive("relu(x1) relu(x2) relu(x3)").latex(),
        ns.check("sin(x)", formula="sinh(sigma_ij)").latex(),
        rf"\[{ns.latex(ns.precision_expansion('sin(x)', ns.graphs.chain(4, 'w'), order=3))}\]",
        rf"\[{ns.latex(ns.Gaussian('x y').expect('tanh(x y)').diff(ns.Gaussian(2).cov[1]))}\]",
        ns.derive("relu(x)").check().latex(),
        ns.structure("sin(x)", ns.graphs.grid(3, 3, 0.2)).latex(),
        rf"\[{ns.latex(ns.tau('elu(x)', mean=MEANS))}\]",
    ]
    for f in ("elu(x)", "clip(x, -1, 1)"):
        document = ns.derive(f).latex(standalone=True)
        assert compiled(document, tmp_path) <= 2
    compiled(document.replace(r"\end{document}", "\n".join([*blocks, r"\end{document}"])), tmp_path)


def test_our_letters_keep_clear_of_the_callers():
    assert r"\tilde{\lambda} = " in ns.derive("sin(lambda x)").latex()
    shifted = ns.derive("c relu(x - delta)", quantity="expectation")
    assert "H'(X_i - δ)" in str(shifted) and "δ(" not in str(shifted) and "c̃" in str(shifted)
    assert shifted.check(dps=10).ok
    assert r"\mathbb{E}[\tilde{h}]" in ns.Gaussian("h m").derive("h*(m > 0)").latex()
    assert "F_k_1" not in ns.derive("sin(k x)").latex()
    with pytest.raises(ns.InputError, match="another name"):
        ns.derive("x^2", mean=["x", 0])

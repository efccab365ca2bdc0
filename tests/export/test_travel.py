"""Results as text, as code in other languages, and in SymPy's own algorithms."""

import math
import re
import shutil
import subprocess

import mpmath
import pytest
import sympy as sp
from support import MEANS, ROWS, normal_mean, row_id

import npnsym as ns

UNIT = [[1, ns.rho], [ns.rho, 1]]
PAIR, TRIPLE = ns.Gaussian("x y"), ns.Gaussian(3)
A = sp.Symbol("a", real=True)
RESULTS = {
    "root": lambda: ns.product_moment("relu(x)"),
    "cdf": lambda: ns.tau("relu(x)", "x^2 step(x)") + ns.expectation("relu(x)", mean=ns.mu_i),
    "erf": lambda: ns.expected_derivative("clip(x, -1, 1)"),
    "spread": lambda: sum(ns.tau("relu(x)", mean=MEANS).atoms(ns.NormalSpread)),
    "bivariate": lambda: ns.tau("step(x - 1)"),
    "complex": lambda: ns.expectation("relu(x - 1) sin(x)"),
    "hyper": lambda: ns.tau("abs(x)^(3/2)"),
    "conditions": lambda: ns.tau("exp(a x^2)"),
    "moment": lambda: ns.tau("tanh(a x)").diff(ns.sigma_ij),
}
POINT = {
    "sigma_ii": 1.25,
    "sigma_jj": 0.75,
    "sigma_ij": 0.5,
    "mu_i": 0.25,
    "mu_j": -0.5,
    "a": 0.125,
}
OURS = "Gram|Normal(CDF|Spread)|Covariance|Expectation|npnsym|hyper|Sum"


def value_of(expr):
    return float(expr.subs({s: sp.Rational(POINT[s.name]) for s in expr.free_symbols}))


@pytest.mark.parametrize("row", ROWS, ids=row_id)
def test_a_reference_pair_reads_back(row):
    formula = ns.tau(row["f"], row["g"])
    assert ns.parse(str(formula)) == formula


@pytest.mark.parametrize(
    "make",
    [
        *RESULTS.values(),
        lambda: ns.tau("elu(x)", mean=MEANS),
        lambda: ns.variance("tanh(x) step(x - a)").diff(A),
        lambda: TRIPLE.expect("tanh(x1 x2) x3"),
        lambda: TRIPLE.probability("x1 > 1 and x2 > 0 and x3 > 0"),
        lambda: PAIR.expect("max(x, y)"),
    ],
)
def test_each_kind_of_result_reads_back(make):
    formula = make()
    assert ns.parse(str(formula)) == formula


@pytest.mark.parametrize(
    "text",
    [
        "Covariance(X_j, X_i, cov=[[1, 0], [0, 1]])",
        "Expectation(X)",
        "Subs(1, 2, 3)",
        "Expectation",
    ],
)
def test_a_malformed_moment_is_refused(text):
    with pytest.raises(ns.InputError):
        ns.parse(text)


@pytest.mark.parametrize("name", RESULTS)
def test_code_is_right_or_refused(name):
    formula = RESULTS[name]()
    symbols = list(formula.free_symbols)
    for modules in (None, "numpy", "mpmath"):
        found = sp.lambdify(symbols, formula, modules)(*(POINT[s.name] for s in symbols))
        assert float(found) == pytest.approx(value_of(formula))
    for printer in (
        sp.ccode,
        sp.pycode,
        sp.julia_code,
        sp.octave_code,
        sp.rcode,
        sp.mathematica_code,
    ):
        try:
            code = printer(formula)
        except (NotImplementedError, ValueError):
            assert name not in ("root", "cdf", "erf", "spread")
        else:
            assert not re.search(OURS, code) and not (printer is sp.rcode and "erf" in code)


def test_c_and_python_compute_the_formula(tmp_path):
    formula = sum(RESULTS[name]() for name in ("root", "cdf", "erf", "spread"))
    assert eval(sp.pycode(formula), {"math": math, **POINT}) == pytest.approx(value_of(formula))
    values = ", ".join(f"{name} = {value}" for name, value in POINT.items())
    body = f'double {values}; printf("%.17g", {sp.ccode(formula)});'
    (tmp_path / "f.c").write_text(f"#include <math.h>\n#include <stdio.h>\nint main() {{ {body} }}")
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    subprocess.run(["cc", "f.c", "-lm"], cwd=tmp_path, check=True)
    assert float(subprocess.check_output(tmp_path / "a.out")) == pytest.approx(value_of(formula))


def test_nsolve_on_an_unevaluated_moment():
    scale = sp.nsolve(ns.variance(sp.tanh(A * ns.x), var=1) - sp.S.Half, A, 1.5)
    assert normal_mean(lambda z: mpmath.tanh(float(scale) * z) ** 2) == pytest.approx(0.5)


def test_series():
    v = ns.sigma_ii
    # tanh^2 starts x^2 - 2 x^4 / 3.
    assert ns.variance("tanh(x)").series(v, 0, 3).removeO() == v - 2 * v**2
    gain = normal_mean(lambda z: z * mpmath.tanh(z))
    first = ns.tau("tanh(x)", cov=UNIT).series(ns.rho, 0, 3).removeO()
    assert float(first.subs(ns.rho, 1)) == pytest.approx(gain**2)
    wide = ns.variance("clip(x, -1, 1)").series(v, sp.oo, 1).removeO()
    assert float(wide.subs(v, 10**4)) == pytest.approx(
        float(ns.variance("clip(x, -1, 1)", var=10**4))
    )
    with pytest.raises(ns.InputError, match="kinks"):
        ns.expectation("abs(tanh(x))").series(v, 0, 2)


def test_a_closed_form_that_cancels_at_many_points():
    function = ns.lambdify(
        ns.sigma_ij, ns.tau("elu(x)", cov=[["1e-8", ns.sigma_ij], [ns.sigma_ij, "1e-8"]])
    )
    expected = ns.evaluate("elu(x)", cov=[[1e-8, 5e-9], [5e-9, 1e-8]], method="quadrature")
    assert function([5e-9] * 100)[0] == pytest.approx(float(expected), rel=1e-10, abs=0)


V, POSITIVE = ns.sigma_ii, sp.Symbol("a", positive=True)


@pytest.mark.parametrize(
    ("moment", "symbol", "order"),
    [
        (lambda: ns.expectation(sp.log(POSITIVE**2 + ns.x**2), var=1), POSITIVE, 2),
        (lambda: ns.expectation(sp.exp(-(POSITIVE**2) / ns.x**2), var=1), POSITIVE, 2),
        (lambda: ns.variance("floor(x)"), V, 1),
        (lambda: ns.expectation("step(x) sigmoid(x)"), V, 1),
    ],
)
def test_no_series_drops_a_term(moment, symbol, order):
    with pytest.raises(ns.InputError, match="no power series"):
        moment().series(symbol, 0, order)


def test_a_series_in_a_parameter_under_a_root():
    moment = ns.expectation(sp.tanh(sp.sqrt(V) * ns.x) ** 2, var=1)
    assert moment.series(V, 0, 3).removeO() == V - 2 * V**2
    assert sp.limit(ns.variance("tanh(x)") / V, V, 0) == 1


def test_limits_in_a_tail():
    normal = ns.Gaussian("x", cov=1)
    assert sp.limit(normal.expect("x", given="x > a") / A, A, sp.oo) == 1
    assert sp.limit(normal.covariance("x", given="x > a"), A, sp.oo) == 0


@pytest.mark.parametrize("f", ["relu(x)", "sign(x)", "elu(x)"])
def test_printed_code_holds_on_the_diagonal(f):
    kernel = sp.lambdify([ns.sigma_ii, ns.sigma_jj, ns.sigma_ij], ns.tau(f))
    for var in (2.0, 3.0):
        assert kernel(var, var, var) == pytest.approx(float(ns.variance(f, var=var)), rel=1e-12)


def test_printed_code_holds_at_a_small_variance():
    mean = sp.lambdify([ns.mu_i, V], ns.expectation("hardtanh(x)", mean=ns.mu_i))
    assert mean(1.0, 1e-4) == pytest.approx(1 - math.sqrt(1e-4 / (2 * math.pi)))


@pytest.mark.parametrize("name", ["X", "X_i", "x0"])
def test_a_parameter_keeps_its_name_in_text(name):
    f = sp.tanh(sp.Symbol(name, real=True) * ns.x) ** 2
    for result in (ns.expectation(f), ns.tau(f)):
        assert ns.parse(str(result)) == result
    assert ns.parse("e*ax", real="e ax").free_symbols == set(sp.symbols("e ax", real=True))

import json
import pickle
from itertools import combinations

import cases
import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given, strategies as st
from scipy import stats
from support import DATA, HALF, assert_digits, normal_mean
from sympy import stats as symbolic
from sympy.stats import Expectation, Normal, Probability, Variance

import npnsym as ns
from npnsym.symbolic.rules import stein

CASES = json.loads((DATA / "joint.json").read_text())
COV, MEAN = CASES[-1]["cov"], CASES[-1]["mean"]
R = sp.Rational
randoms = st.randoms(use_true_random=True)


def numeric(size, centred=False):
    names, cov = ["x", "y", "z", "w"][:size], [row[:size] for row in COV[:size]]
    return ns.Gaussian(names, cov=cov, mean=None if centred else MEAN[:size])


def entries(general, cov):
    return dict(zip(general.cov, sp.Matrix(cov).applyfunc(R)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["h"])
def test_reference_cases(case):
    size, means = len(case["cov"]), sp.symbols(f"m:{len(case['cov'])}")
    general = ns.Gaussian(size)
    centred, shifted = general.expect(case["h"]), ns.Gaussian(size, mean=means).expect(case["h"])
    assert ns.is_closed_form(centred) and ns.is_closed_form(shifted) and not shifted.has(sp.I)
    assert case["elementary"] != centred.has(ns.BivariateNormalCDF, ns.MultivariateNormalCDF)
    point = entries(general, case["cov"]) | dict(zip(means, map(R, case["mean"])))
    direct = ns.Gaussian(size, cov=case["cov"], mean=case["mean"]).evaluate(case["h"], dps=15)
    assert float(centred.xreplace(point)) == pytest.approx(case["at_zero_mean"], abs=1e-13)
    assert float(shifted.xreplace(point)) == pytest.approx(case["at_mean"], abs=1e-13)
    assert float(direct) == pytest.approx(case["at_mean"], abs=1e-13) and direct.proved


THETA, UNIT = (
    "sqrt(sigma_11 - 2 sigma_12 + sigma_22)",
    [[1, "a", "b"], ["a", 1, "c"], ["b", "c", 1]],
)
ALPHA = f"((a - b)/{THETA})"
NABEYA = " + ".join(
    f"({p} + {q}*{r}) asin(({p} - {q}*{r})/sqrt((1 - {q}^2)(1 - {r}^2)))"
    for p, q, r in ("abc", "bca", "cab")
)
# The variables, their law, h, and the formula as its author gives it.
CLASSICS = {
    "Clark's mean": (
        "x y",
        {"mean": ["a", "b"]},
        "max(x, y)",
        f"a*Phi({ALPHA}) + b*Phi(-{ALPHA}) + {THETA} phi({ALPHA})",
    ),
    "Clark's second moment": (
        "x y",
        {"mean": ["a", "b"]},
        "max(x, y)^2",
        f"(a^2 + sigma_11) Phi({ALPHA}) + (b^2 + sigma_22) Phi(-{ALPHA})"
        f" + (a + b) {THETA} phi({ALPHA})",
    ),
    "Nabeya": (
        "x y z",
        {"cov": UNIT},
        "|x y z|",
        f"(2/pi)^(3/2) (sqrt(1 - a^2 - b^2 - c^2 + 2a*b*c) + {NABEYA})",
    ),
    "Margrabe": (
        "x y",
        {"mean": ["log(S) - sigma_11/2", "log(K) - sigma_22/2"]},
        "max(exp(x) - exp(y), 0)",
        f"S*Phi(log(S/K)/{THETA} + {THETA}/2) - K*Phi(log(S/K)/{THETA} - {THETA}/2)",
    ),
    "Owen's product": (
        "x",
        {"cov": 1},
        "Phi(a x) Phi(b x)",
        "1/4 + asin(a*b/sqrt((1 + a^2)(1 + b^2)))/(2pi)",
    ),
    "Owen's first moment": (
        "x",
        {"cov": 1},
        "x Phi(a + b x)^2",
        "2b/sqrt(1 + b^2) * phi(a/sqrt(1 + b^2)) Phi(a/sqrt((1 + b^2)(1 + 2b^2)))",
    ),
    "Owen's cube": ("x", {"cov": 1}, "Phi(b x)^3", "1/8 + 3 asin(b^2/(1 + b^2))/(4pi)"),
    "Kendall": (
        "x y z w",
        {"cov": [[1, "a", 0, 0], ["a", 1, 0, 0], [0, 0, 1, "a"], [0, 0, "a", 1]]},
        "sign((x - z)(y - w))",
        "2 asin(a)/pi",
    ),
    "The orthant": (
        "x y z",
        {"cov": UNIT},
        "x > 0 and y > 0 and z > 0",
        "1/8 + (asin(a) + asin(b) + asin(c))/(4pi)",
    ),
}


@pytest.mark.parametrize("name", CLASSICS)
def test_classical_results_at_their_published_length(name):
    variables, law, h, published = CLASSICS[name]
    ours, theirs = ns.Gaussian(variables, **law).expect(h), ns.parse(published)
    values = {
        "a": "1/2",
        "b": "-1/3",
        "c": "1/5",
        "S": "3/2",
        "K": "5/4",
        "sigma_11": "5/4",
        "sigma_12": "3/5",
        "sigma_22": "4/5",
    }
    first, second = (
        e.xreplace({s: R(values[s.name]) for s in e.free_symbols}) for e in (ours, theirs)
    )
    assert_digits(first, second, 25)
    assert sp.count_ops(ours) <= max(1.25 * sp.count_ops(theirs), sp.count_ops(theirs) + 4)


@pytest.mark.slow
@given(randoms)
def test_random_members_of_the_family(rng):
    variables, law, h = cases.joint(rng)
    gaussian = ns.Gaussian(variables, **law)
    assert ns.is_closed_form(gaussian.expect(h)), h
    assert gaussian.check(h, dps=10), (h, law)


@pytest.mark.parametrize(
    "h",
    [
        "x y (x > 0 and y > 0 and x > y)",
        "x (x > 0)(y > 0)(x + y < 0)",
        "(x > 1)(y > 1)(x + y > 2) y",
        "(x > -1)(y > -1)(x + y < 1)(x - y < 1)",
        "max(x, y) min(x, 2y) |x - y|",
        "max(|x|, |y|)",
        "relu(relu(x) - y) + clip(x, y, y + 1)",
        "(x/y > 2) + (x^2 > y^2) x + (tanh(x) > tanh(y)) y",
        "max(2^x, 3 exp(y))",
        "cos(x y) step(x) step(y)",
        "sin(x^2 + y) relu(x - y) Phi(y)",
        "cos(x) sign(y) erf(x + y) Phi(x)",
    ],
)
@pytest.mark.parametrize("centred", [False, True])
def test_dependent_gates_cells_and_waves(h, centred):
    gaussian = numeric(2, centred)
    assert ns.is_closed_form(gaussian.expect(h)) and gaussian.check(h, dps=10)


def test_a_chirp_that_turns_past_the_principal_branch():
    formula = ns.Gaussian(3, cov=np.eye(3) * 9).expect("cos(x1^2 + x2^2 + x3^2)")
    assert_digits(formula, (mpmath.mpc(1, -18) ** -1.5).real, 14)


def test_thresholds_in_any_order():
    a, b = sp.symbols("a b", real=True)
    formula = numeric(2).probability(
        (sp.Symbol("x") > a) & (sp.Symbol("y") > 0) & (sp.Symbol("x") + sp.Symbol("y") < b)
    )
    for point in ({a: 0, b: 1}, {a: 1, b: 0}, {a: 1, b: 1}):
        expected = numeric(2).probability(f"x > {point[a]} and y > 0 and x + y < {point[b]}")
        assert abs((formula.subs(point) - expected).evalf(20, maxn=30)) < 1e-18
    assert numeric(2).probability("x > 1 and y > 0 and x + y < 0") == 0


def test_a_singular_covariance_decides_ties():
    twins = ns.Gaussian("x y z", cov=[[1, 1, 0], [1, 1, 0], [0, 0, 0]], mean=[0, 0, 2])
    events = ("x >= y", "x > y", "x == y", "z >= 2", "x > 0 and y < 0")
    assert list(map(twins.probability, events)) == [1, 0, 1, 1, 0]
    assert twins.expect("step(x - y) + sign(x - y) + z max(x, y)^2") == R(5, 2)


def test_a_float_covariance_that_rounding_makes_indefinite():
    for seed in range(4):
        factor = np.random.default_rng(seed).normal(size=(3, 2))
        value = ns.Gaussian(3, cov=factor @ factor.T).expect("max(x1, x2, x3)")
        sides = sum(np.linalg.norm(a - b) for a, b in combinations(factor, 2))
        assert float(value) == pytest.approx(
            sides / np.sqrt(8 * np.pi), rel=1e-9
        )  # Cauchy's formula


def test_conditional_moments_covariances_and_cumulants():
    truncated = stats.truncnorm(-0.75, 0.5, loc=1, scale=2)
    gaussian, event = ns.Gaussian("x", cov=4, mean=1), "-1/2 < x < 2"
    assert float(gaussian.expect("x", given=event)) == pytest.approx(truncated.mean())
    assert float(gaussian.covariance("x", given=event)) == pytest.approx(truncated.var())
    logarithm = ns.Gaussian("x", cov=1).expect("log(x)", given="x > 0")
    assert_digits(logarithm, -(sp.EulerGamma + sp.log(2)) / 2, 20)
    assert ns.Gaussian("x y", cov=np.eye(2)).covariance("min(x, y)", "max(x, y)") == 1 / sp.pi
    general, form = ns.Gaussian("x y"), sp.Matrix([[1, 1], [1, 0]])
    assert (
        sp.expand(
            general.cumulant("x^2 + 2x y", order=4) - 48 * ((form * general.cov) ** 4).trace()
        )
        == 0
    )


def test_the_largest_of_six():
    largest = normal_mean(lambda z: 6 * z * mpmath.ncdf(z) ** 5)
    assert_digits(ns.Gaussian(6, cov=np.eye(6)).expect("max(x1, x2, x3, x4, x5, x6)"), largest, 22)


@pytest.mark.parametrize(
    "h",
    [
        *(
            "x1*x2*(x1>0)",
            "x_1 x₂ [x1 > 0]",
            "x1x2(x1 > 0)",
            "(0 < x1) x1 x2",
            "x1 x2 (not x1 <= 0)",
        ),
        *("x1 x2 - x1 x2 (x1 < 0 or x1 == 0)", r"x_{1} \cdot x_2 \cdot (x_1 \geq 0)"),
        sp.Max(sp.Symbol("x1"), 0) * sp.Symbol("x2"),
        lambda u, v: v * sp.Max(u, 0),
    ],
)
def test_functions_as_people_write_them(h):
    assert ns.Gaussian(2).expect(h) == ns.Gaussian(2).cov[0, 1] / 2


def test_laws_as_people_give_them():
    frame = pd.DataFrame([[2, 1], [1, 3]], index=["y", "x"], columns=["y", "x"])
    gaussian = ns.Gaussian("x, y", cov=frame, mean={"y": 5, "x": 7})
    assert gaussian.cov == sp.Matrix([[3, 1], [1, 2]]) and list(gaussian.mean) == [7, 5]
    assert all(symbol.is_real for symbol in gaussian.symbols)
    assert pickle.loads(pickle.dumps(gaussian)).expect("x y") == 36
    s, m = sp.symbols("s m")
    assert ns.Gaussian(sp.Symbol("u"), cov=s, mean=m).expect("u^2 + s") == m**2 + 2 * s


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ns.Gaussian("x x"), "distinct"),
        (lambda: ns.Gaussian("x e"), "constant"),
        (lambda: ns.Gaussian(33), "limit"),
        (lambda: ns.Gaussian(sp.Symbol("x", positive=True)), "every real value"),
        (lambda: ns.Gaussian(2, cov=np.eye(3)), "2 x 2"),
        (lambda: ns.Gaussian(2, cov=[[1, 0], [0.5, 1]]), "symmetric"),
        (lambda: ns.Gaussian(3, cov=np.eye(3) * 1.9 - 0.9), "semidefinite"),
        (lambda: ns.Gaussian("x y", mean=["x", 0]), "is a variable"),
        (lambda: ns.Gaussian(3).expect("x1 x4"), "x4, but the variables"),
        (lambda: ns.Gaussian(3).expect("x^2"), "x, but the variables"),
        (lambda: ns.Gaussian("x y").expect("X y"), "X, but the variables"),
        (lambda: ns.Gaussian("x y").expect("ay"), "Ambiguous"),
        (lambda: ns.Gaussian("x y").expect("sqrt(x) y"), "not real"),
        (lambda: ns.Gaussian("x y").expect("x", given="x > y and y > x"), "probability 0"),
        (lambda: ns.Gaussian("x y").probability("x + y"), "inequalities"),
        (lambda: ns.Gaussian("x y").evaluate("x y"), "need a number"),
        (
            lambda: ns.Gaussian(5, cov=np.eye(5)).evaluate("tanh(x1 x2 x3 x4 x5 + 1)", dps=5),
            "limit of 4",
        ),
        (lambda: ns.tau("min(x, y)", "max(x, y)", cov=np.eye(2)), "Gaussian"),
        (lambda: ns.expect(symbolic.Exponential("T", 1)), "not a Normal"),
    ],
)
def test_refusals_name_their_cause(call, message):
    with pytest.raises(ns.InputError, match=message):
        call()


def test_variables_of_sympy_stats():
    m = sp.Symbol("m", real=True)
    u, v = symbolic.Normal("U", m, 2), symbolic.Normal("V", 1, 3)
    assert sp.expand(ns.expect(u**2 * v + u) - symbolic.E(u**2 * v + u)) == 0
    assert ns.expect(v > 1) == R(1, 2)
    w = symbolic.MultivariateNormal("W", [0, 0], [[1, R(1, 2)], [R(1, 2), 1]])
    assert ns.expect(sp.sign(w[0]) * sp.sign(w[1]) * v) == R(1, 3)


def test_conditions_are_those_of_the_moment():
    general = ns.Gaussian("x y")
    formula = general.expect("exp(x y)")
    inside, outside = (entries(general, [[1, c], [c, 1]]) for c in ("-1/2", "1/2"))
    assert formula.subs(inside) == 2 / sp.sqrt(5)
    assert formula.subs(outside) is sp.nan and formula.evalf(subs=outside) is sp.nan
    with pytest.raises(ns.InputError, match="no value"):
        ns.lambdify(list(outside), formula)(*outside.values())
    with pytest.raises(ns.DivergenceError):
        ns.Gaussian("x y", cov=[[1, 0.5], [0.5, 1]]).expect("exp(x y)")
    # Both eigenvalues are negative here, so the determinant alone would pass.
    assert (
        general.expect("exp(x^2 + y^2)").subs(entries(general, np.eye(2, dtype=int) * 3)) is sp.nan
    )
    assert not general.expect("exp(-(x - y)^2)").has(sp.Piecewise)


@pytest.mark.parametrize(
    ("size", "h", "expected"),
    [
        (2, "sqrt(x1^2 + x2^2)", stats.chi(2).mean()),
        (2, "log(x1^2 + x2^2)", np.log(2) - np.euler_gamma),
        (3, "x1^2 + x2^2 + x3^2 < 2", stats.chi2(3).cdf(2)),
        (
            2,
            "exp(-10000 (x1^2 + x2^2 - 1)^2)",
            stats.chi2(2).expect(lambda s: np.exp(-1e4 * (s - 1) ** 2), lb=0.9, ub=1.1),
        ),
        (6, "x5^2 x6^2 (x1 + x2)^2 / ((x1 + x2)^2 + (x3 - x4)^2)", 0.5),
    ],
)
def test_outside_the_family_one_node_still_evaluates(size, h, expected):
    gaussian = ns.Gaussian(size, cov=np.eye(size))
    estimate = gaussian.evaluate(h, dps=10)
    assert not ns.is_closed_form(gaussian.expect(h)) and not estimate.proved
    assert float(estimate) == pytest.approx(expected, rel=1e-10)


def test_an_estimate_shows_no_more_digits_than_it_has():
    h, gaussian = "tanh(x) tanh(y) tanh(z)", numeric(3)
    by_series, node = gaussian.evaluate(h, dps=25), gaussian.expect(h)
    shown = node.evalf(20)
    digits = mpmath.libmp.prec_to_dps(shown._prec)
    assert by_series.method == "hermite" and 11 <= digits < 17
    assert_digits(shown, by_series.value, digits - 1)
    for call in (lambda: node.evalf(40), lambda: gaussian.evaluate("tanh(x y z)")):
        with pytest.raises(ns.PrecisionError, match="dps=10"):
            call()


def test_the_node_is_an_ordinary_expression():
    a, rho = sp.symbols("a rho", real=True)
    node = ns.Gaussian("x y", cov=[[1, rho], [rho, 1]]).expect("log(exp(a x) + exp(y))")
    assert pickle.loads(pickle.dumps(node)) == node and r"\mathbb{E}" in sp.latex(node)
    value, step = ns.lambdify([a, rho], node), 1e-4
    for symbol, (da, drho) in ((a, (step, 0)), (rho, (0, step))):
        difference = (value(2 + da, 0.3 + drho) - value(2 - da, 0.3 - drho)) / (2 * step)
        assert ns.lambdify([a, rho], node.diff(symbol))(2, 0.3) == pytest.approx(
            difference, rel=1e-6
        )
    assert node.subs({a: 1, rho: 1}).doit() == sp.log(2)


@pytest.mark.slow
def test_digits_of_a_check():
    assert ns.Gaussian(3).check("relu(x1) gelu(x2) sin(x3 + 1)").digits == 30
    weak = ns.Gaussian(4, cov=np.eye(4) * 0.98 + 0.02, mean=MEAN)
    assert weak.check("relu(x1) sign(x2) |x3| step(x4)").digits == 30
    assert ns.Gaussian(3).check("max(x1, x2, x3)").digits == 10


@pytest.mark.parametrize(
    ("h", "formula"),
    [
        ("max(x, y)", "sqrt((sigma_11 + sigma_22)/(2pi))"),
        ("x y z^2", "sigma_12 sigma_33 + sigma_13 sigma_23"),
        ("x y z^2", "sigma_12 sigma_33 + 2 sigma_13 sigma_23 + sigma_12^40"),
    ],
)
def test_a_wrong_formula_fails(h, formula):
    result = ns.Gaussian("x y z").check(h, formula=formula)
    assert result.status == "failed" and result.counterexample


def test_a_broken_rule_is_caught(monkeypatch, fresh_engine):
    monkeypatch.setattr(stein, "_DENSITY", 1 / sp.sqrt(sp.pi))
    assert numeric(3).check("max(x, y, z)").status == "failed"


def by_one_factor(limits, loadings):
    """Where each correlation is a product of loadings, one common factor leaves independence."""

    def given(z):
        return mpmath.fprod(
            mpmath.erfc((a * z - h) / mpmath.sqrt(2 - 2 * a * a)) / 2
            for h, a in zip(limits, loadings)
        )

    with mpmath.workdps(35):
        return mpmath.quad(lambda z: given(z) * mpmath.npdf(z), mpmath.linspace(-14, 14, 29))


@pytest.mark.parametrize(
    ("limits", "loadings"),
    [
        ([0.5, -1, 2], [0.5, -0.75, 0.25]),
        ([-6, -5, -7], [0.5, 0.75, 0.875]),
        ([0.5, 0.25, -1, 1], [0.96875, 0.96875, -0.5, 0.25]),
        ([0.5 + 1j, 0.25, -1 - 0.5j], [0.5, 0.75, -0.5]),
    ],
)
def test_the_multivariate_cdf(limits, loadings):
    correlations = [R(a) * R(b) for a, b in combinations(loadings, 2)]
    value = ns.MultivariateNormalCDF([sp.nsimplify(h) for h in limits], correlations).evalf(25)
    with mpmath.workdps(35):
        assert abs(mpmath.mpmathify(value) / by_one_factor(limits, loadings) - 1) < 1e-22


def test_the_multivariate_cdf_has_derivatives_and_limits():
    symbols = sp.symbols("a:j", real=True)
    point = dict(zip(symbols, (R(n, 10) for n in (3, -2, 5, 1, 4, -3, 2, 1, -1, 3))))
    cdf, step = ns.MultivariateNormalCDF(*symbols), R(1, 10**5)
    for symbol in (symbols[1], symbols[8]):
        above, below = (cdf.xreplace(point | {symbol: point[symbol] + s * step}) for s in (1, -1))
        assert (
            abs((cdf.diff(symbol).xreplace(point) - (above - below) / (2 * step)).evalf(5)) < 1e-9
        )
    assert sp.latex(cdf).startswith(r"\Phi_4")
    half = R(1, 2)
    assert ns.MultivariateNormalCDF([1, 2, sp.oo], [half] * 3) == ns.BivariateNormalCDF(1, 2, half)
    assert ns.MultivariateNormalCDF([1, 2, 3], [1, half, half]) == ns.BivariateNormalCDF(1, 3, half)
    assert ns.MultivariateNormalCDF([0, 0, 0], [-half] * 3) == 0
    assert ns.MultivariateNormalCDF([1, 1, 1], [-R(9, 10)] * 3) is sp.nan


@pytest.mark.parametrize("limit", ["1/10", "sqrt(2)", "7"])
def test_opposite_limits_at_a_negative_correlation(limit):
    h = mpmath.mpf(ns.parse(limit).evalf(40))
    expected = normal_mean(lambda z: (z > h) * mpmath.ncdf((h - z / 2) / mpmath.sqrt(0.75)), [h])
    found = ns.Gaussian("x y", cov=HALF).probability(f"x > {limit} and y < {limit}")
    assert_digits(found, expected, 18)


def test_a_mean_given_a_rare_event():
    def moment(p):
        return mpmath.quad(lambda t: t**p * mpmath.exp(-25 * t - t * t / 2), [0, 1, 9])

    found = ns.Gaussian("x", cov=1, mean=[-25]).expect("x^(3/2)", given="x > 0")
    assert_digits(float(found), moment(1.5) / moment(0), 13)
    far = ns.Gaussian("x y", cov=HALF, mean=[26, 0]).expect("y", given="0 < x < 1 and y < x")
    assert -13 < float(far) < -12.5


def test_a_moment_inside_sympy_stats_is_a_constant():
    a = Normal("a", 1, 2)
    assert ns.expect((a - Expectation(a)) ** 2) == ns.expect(Variance(a)) == 4
    assert ns.expect(a * Probability(a > 1)) == sp.S.Half


def test_a_computed_correlation_matrix_and_an_infinite_limit():
    rows = [[1 - 1e-16, 0.5, 0.2], [0.5 + 1e-16, 1, 0.1], [0.2, 0.1, 1]]
    assert ns.MultivariateNormalCDF([0, 0, float("inf")], rows) == sp.Rational(1, 3)


def test_outside_its_domain_a_formula_gives_no_number():
    n, v = sp.Symbol("n", integer=True, nonnegative=True), sp.Symbol("v")
    assert ns.expectation("|x|^(3/2)", var=v, mean=4).subs(v, 0) is sp.nan
    assert ns.gaussian_moment(v, 0).subs(v, -2) is sp.nan
    assert ns.expectation(1 / (1 + v * ns.x**2), var=1).subs(v, 0) is sp.nan
    with pytest.raises(ns.InputError, match="whole number"):
        ns.lambdify([n], ns.expectation(ns.x**n, var=1, mean=1))([2, -1])

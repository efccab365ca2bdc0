import pickle

import cases
import mpmath
import pytest
import sympy as sp
from hypothesis import given, strategies as st
from support import (
    HALF,
    MEANS,
    PUBLISHED,
    ROWS,
    SIGMAS,
    assert_digits,
    law,
    normal_mean,
    row_id,
    substitution,
)

import npnsym as ns

POINT = dict(zip(SIGMAS, map(sp.Rational, ("5/4", "3/5", "-1/2"))))
COV = [["5/4", "-1/2"], ["-1/2", "3/5"]]
randoms = st.randoms(use_true_random=True)


@pytest.mark.parametrize("row", ROWS, ids=row_id)
def test_reference_values(row):
    f, g = row["f"], row["g"]
    centred, general = ns.tau(f, g), ns.tau(f, g, mean=MEANS)
    assert row["closed_form"] == "no" or ns.is_closed_form(centred)
    assert row["closed_form"] != "always" or ns.is_closed_form(general)
    assert not general.has(sp.I)
    for point in row["points"]:
        formula = centred if point["mu_i"] == "0" else general
        assert_digits(formula.subs(substitution(point)), point["tau"], 24)
        assert_digits(ns.tau(f, g, **law(point)), point["tau"], 24)
    assert_digits(ns.kappa(f), row["kappa"], 24)
    assert_digits(ns.lam(f), row["lambda"], 24)
    assert_digits(ns.expectation(f, var=1), row["mean"], 24)


@pytest.mark.parametrize("entry", PUBLISHED, ids=lambda entry: entry["name"])
def test_published_formulas_are_derived_and_as_short(entry):
    derive = ns.tau if entry["quantity"] == "covariance" else ns.product_moment
    ours = derive(entry["f"], entry["g"])
    assert ns.is_closed_form(ours)
    for point in entry["values"]:
        assert_digits(ours.subs(substitution(point)), point["value"], 23)
    if "Integral" not in entry["formula"]:
        size = sp.count_ops(ns.parse(entry["formula"]))
        assert sp.count_ops(ours) <= max(1.25 * size, size + 4)


def assert_matches_quadrature(rng, f, g, means=True):
    gaussian = cases.gaussian(rng, cases.EXTREME if rng.random() < 0.3 else None, means)
    quantity = rng.choice(["tau", "tau", "product_moment"])
    derive = getattr(ns, quantity)
    formula = derive(f, g, mean=None if gaussian["mean"] == [0, 0] else MEANS)
    assert ns.is_closed_form(formula) and not formula.has(sp.I)
    (var_i, cov), (_, var_j) = gaussian["cov"]
    values = (ns.parse(str(value)) for value in (var_i, var_j, cov, *gaussian["mean"]))
    expected = ns.evaluate(f, g, quantity=quantity, method="quadrature", dps=26, **gaussian).value
    assert_digits(derive(f, g, **gaussian), expected, 24)
    assert_digits(formula.xreplace(dict(zip((*SIGMAS, *MEANS), values))), expected, 24)


@pytest.mark.slow
@given(randoms)
def test_random_ungated_pairs(rng):
    assert_matches_quadrature(rng, cases.ungated(rng), cases.ungated(rng))


@pytest.mark.slow
@given(randoms)
def test_random_gated_pairs(rng):
    f = cases.gated(rng)
    assert_matches_quadrature(rng, f, rng.choice([f, cases.gated(rng), cases.ungated(rng)]))


@given(randoms)
def test_random_power_pairs(rng):
    g = rng.choice([cases.power(rng), "x^2 + x^3", "relu(x)"])
    assert_matches_quadrature(rng, cases.power(rng), g, means=False)


@pytest.mark.parametrize(
    ("f", "values"),
    [
        ("a^x sin(c x + b)", {"a": "3/2", "b": "-1/3", "c": "2"}),
        ("x^5 exp(b x)", {"b": "-1/3"}),
        ("exp(b x^2 + x)", {"b": "1/9"}),
        ("clip(x, -c, c)", {"c": "2/3"}),
        ("clip(x, b, b + c)", {"b": "-1/3", "c": "2"}),
        ("leaky_relu(x, b)", {"b": "-1/3"}),
        ("erf(b x + c)", {"b": "-2", "c": "1/2"}),
        ("gelu(x/b)", {"b": "-2"}),
        ("step(x - b) + step(x - c)", {"b": "1", "c": "1/2"}),
        ("soft_threshold(x, c) + huber(x, c)", {"c": "1/2"}),
        ("max(x^2, c)", {"c": "2"}),
        ("|x|^b", {"b": "-1/5"}),
        ("signed_power(x, c) + relu(x)^c", {"c": "5/3"}),
        ("b clip(round(x), -1, 2)", {"b": "2"}),
    ],
)
def test_symbolic_parameters(f, values):
    expr = ns.parse(f, positive=["a", "c"])
    numbers = {s: sp.Rational(values[s.name]) for s in expr.free_symbols - {ns.x}}
    for quantity, formula in (
        ("tau", ns.tau(expr)),
        ("kappa", ns.kappa(expr)),
        ("lam", ns.lam(expr)),
    ):
        assert ns.is_closed_form(formula)
        expected = ns.evaluate(expr.subs(numbers), quantity=quantity, cov=COV, method="quadrature")
        assert_digits(formula.subs(numbers).subs(POINT), expected.value, 25)


def test_values_that_other_tools_miss():
    assert ns.expectation("sin(x)", var=9, mean=2) == sp.exp(-sp.S(9) / 2) * sp.sin(2)
    assert_digits(ns.tau("exp(x)", cov=[[1, 0.1], [0.1, 1]]), "0.2858841954873878767", 18)
    assert_digits(ns.expectation("max(x, 0)", var=4, mean=1), "1.3955931148026120592", 19)
    assert_digits(ns.tau("sin(20x)", cov=HALF), "6.9194826336836876532e-88", 19)
    assert_digits(ns.tau("step(-8 - x)", cov=HALF), "1.7886605482031816661e-21", 19)
    assert_digits(ns.tau("relu(x)", cov=[[3.0, 3.0], [3.0, 3.0]]), "1.022535170724314", 15)
    assert ns.tau("relu(x)", cov=[[0, 0], [0, 1]]) == 0
    assert ns.lam("sign(x)") == 2 / sp.pi


@pytest.mark.parametrize("derive", [ns.tau, ns.product_moment])
def test_the_slope_of_relu_survives_a_correlation_of_one(derive):
    assert derive("relu(x)").diff(ns.sigma_ij).subs(dict.fromkeys(SIGMAS, 3)) == sp.S.Half


@pytest.mark.slow
@pytest.mark.parametrize(
    "f", ["clip(x, -1, 2)", "step(x - 1) sin(x)", "elu(x)", "tanh(x)", "floor(x)"]
)
@pytest.mark.parametrize("variable", [ns.sigma_ij, ns.sigma_ii, ns.mu_i])
def test_derivatives_match_differences(f, variable):
    point, step = {**POINT, ns.mu_i: sp.Rational(1, 3)}, sp.Rational(1, 10**8)
    formula = ns.tau(f, mean=[ns.mu_i, 0])
    above, below = (
        formula.xreplace({**point, variable: point[variable] + side * step}).evalf(25)
        for side in (1, -1)
    )
    slope = formula.diff(variable).xreplace(point).evalf(15)
    assert abs(slope - (above - below) / (2 * step)) < 1e-13


@pytest.mark.parametrize(
    ("f", "h", "cuts"),
    [
        ("clip(x, -1, 2)", lambda t: min(max(t, -1), 2), (-1, 2)),
        ("sign(x - 1) cos(x)", lambda t: mpmath.sign(t - 1) * mpmath.cos(t), (1,)),
        ("gelu(x)", lambda t: t * mpmath.ncdf(t), ()),
        ("tanh(x + 1)", lambda t: mpmath.tanh(t + 1), ()),
    ],
)
@pytest.mark.parametrize("k", [0, 1, 2, 5])
def test_expected_derivatives_include_jumps(f, h, cuts, k):
    def weighted(z):
        return h(2 * z + 1) * mpmath.hermite(k, z / mpmath.sqrt(2)) / mpmath.sqrt(8) ** k

    expected = normal_mean(weighted, [mpmath.mpf(cut - 1) / 2 for cut in (*cuts, -1)], digits=20)
    assert_digits(ns.expected_derivative(f, k, var=4, mean=1), expected, 17)


@pytest.mark.parametrize(
    "f",
    [
        *("x^3", "x^9 + x^2", "x exp(x) sin(2x + 1)", "x^2 exp(x - x^2)", "clip(x, -1, 2)"),
        *("gelu(x)", "erfc(2x - 1)", "x step(1 - x)", "|x|^(3/2)", "cbrt(x)"),
    ],
)
def test_the_pattern_in_k_gives_each_F(f):
    k = sp.Symbol("k", integer=True, nonnegative=True)
    pattern = ns.F(f, k=k)
    assert ns.is_closed_form(pattern)
    for n in range(11):
        gap = (pattern.subs(k, n) - ns.F(f, k=n)).subs(ns.x, sp.Rational(3, 7))
        assert abs(gap.evalf(30)) < 1e-20


@pytest.mark.parametrize("f", ["relu(x)", "log|x|", "x sin(x)", "silu(x)"])
def test_the_series_has_a_remainder_of_the_next_order(f):
    point = {**POINT, ns.sigma_ij: sp.Rational(1, 1000)}
    exact, series = (e.subs(point).evalf(30) for e in (ns.tau(f), ns.tau_series(f, order=5)))
    assert 1e-23 < abs(exact - series) < 1e-17


def test_the_series_of_an_undefined_function():
    h = sp.Function("h")
    series = ns.tau_series(h, order=3)
    assert series.has(h) and not ns.is_closed_form(series)
    assert series.subs(h, sp.Lambda(ns.x, ns.x**3)).doit() == ns.tau("x^3")


@pytest.mark.parametrize(("p", "q"), [(0, 0), (1, 0), (3, 1), (4, 6), (2, 5)])
def test_gaussian_moments_come_from_the_generating_function(p, q):
    s, t = sp.symbols("s t")
    quadratic = ns.sigma_ii * s**2 + 2 * ns.sigma_ij * s * t + ns.sigma_jj * t**2
    generating = sp.exp(ns.mu_i * s + ns.mu_j * t + quadratic / 2)
    expected = generating.diff(s, p).diff(t, q).subs({s: 0, t: 0})
    assert sp.expand(ns.gaussian_moment(p, q, mean=MEANS) - expected) == 0


def test_a_sum_keeps_what_can_be_solved():
    formula = ns.tau("x + tanh(x)", "sin(x)")
    assert ns.tau("x", "sin(x)") in formula.args and not ns.is_closed_form(formula)
    assert_digits(formula.subs(POINT), ns.evaluate("x + tanh(x)", "sin(x)", cov=COV).value, 25)


def test_symmetry_gives_an_exact_zero():
    assert ns.tau("||x| - 1/3|", "Phi(2x)") == ns.tau("sigmoid(x)", "log(cosh(x))") == 0
    assert ns.lam("||x| - 1|") == ns.expected_derivative("softplus(x)", 3) == 0


@pytest.mark.parametrize(
    ("f", "intervals"),
    [
        ("step(1/x)", [(0, "inf")]),
        ("Piecewise((1, 1/x > 2), (0, True))", [(0, 0.5)]),
        ("step((x + 1)/(x - 1))", [("-inf", -1), (1, "inf")]),
        ("step(log(x^2))", [("-inf", -1), (1, "inf")]),
        ("floor(2 Phi(x - 1))", [(1, "inf")]),
        ("step(exp(2x) - exp(x))", [(0, "inf")]),
        ("step(2^(-x) - 4)", [("-inf", -2)]),
    ],
)
def test_thresholds_at_poles_and_through_inverses(f, intervals):
    formula = ns.expectation(f, var=1)
    assert ns.is_closed_form(formula)
    assert_digits(
        formula,
        sum(mpmath.ncdf(mpmath.mpf(b)) - mpmath.ncdf(mpmath.mpf(a)) for a, b in intervals),
        25,
    )


def test_a_gate_on_a_parameter_is_a_constant():
    a = ns.parse("a")
    assert ns.tau("sin(|a| x)") == ns.tau("sin(a x)")
    assert ns.tau("sign(a) x") == sp.sign(a) ** 2 * ns.sigma_ij
    with pytest.raises(ns.InputError, match="sign of a"):
        ns.tau("Piecewise((x, a > 0), (x^2, True))")


def test_a_parameter_that_moves_a_jump():
    a = ns.parse("a")
    slope = ns.expectation("tanh(x) step(x - a)", var=1).diff(a)
    assert_digits(slope.subs(a, 1), -mpmath.tanh(1) * mpmath.npdf(1), 20)
    smooth = normal_mean(lambda z: 1 / (1 + (z - 1) ** 2), digits=15)
    slope = ns.expectation("atan(1/(x - a))", var=1).diff(a)
    assert_digits(slope.subs(a, 1), smooth - mpmath.pi * mpmath.npdf(1), 10)


def test_a_growing_gaussian_that_is_cut_off_has_moments():
    formula = ns.expectation("exp(x^2) step(1 - |x|)", var=1)
    assert_digits(formula, normal_mean(lambda z: mpmath.exp(z * z) * (abs(z) < 1), (-1, 1)), 25)


@pytest.mark.parametrize(
    "f", ["relu(x)", "clip(x, -1, 1)", "step(x) sin(x)", "x + tanh(2x) + atan(2x)"]
)
def test_results_are_ordinary_expressions(f):
    formula = ns.tau(f)
    assert pickle.loads(pickle.dumps(formula)) == formula
    assert "sigma" in sp.latex(formula) and sp.pretty(formula)
    replacements, (reduced,) = sp.cse(formula)
    values = dict(POINT)
    for name, part in replacements:
        values[name] = part.xreplace(values)
    assert_digits(reduced.xreplace(values), formula.subs(POINT), 20)


def test_a_formula_too_long_to_use_is_refused():
    with pytest.raises(ns.InputError, match="past the limit"):
        ns.tau("(x + 1)^200", mean=MEANS)


def test_conditions_travel_with_the_formula():
    p, outside = ns.parse("p"), dict(zip(SIGMAS, (5, 5, sp.S.Half)))
    assert ns.tau("exp(x^2/8)").subs(outside) is sp.nan
    assert ns.expectation("|x|^p").subs(p, -2) is sp.nan
    for arguments, formula, values in (
        (SIGMAS, ns.tau("exp(x^2/8)"), (5, 5, 0.5)),
        ([p], ns.expectation("|x|^p", var=1), [-2]),
    ):
        with pytest.raises(ns.InputError, match="no value"):
            ns.lambdify(arguments, formula)(*values)


def test_a_covariance_may_exist_where_the_variances_do_not():
    weak = [[1, 0.1], [0.1, 1]]
    assert_digits(ns.tau("exp(3x^2/10)", cov=weak), "0.028608687120868096106", 20)
    assert ns.check("exp(3x^2/10)", quantity="tau", cov=weak, dps=10)
    assert ns.check("exp(3x^2/10)", "tanh(x + 1)", quantity="tau", cov=weak, dps=10)
    assert ns.tau("|x|^(-1/2)", cov=weak).evalf() > 0
    with pytest.raises(ns.DivergenceError):
        ns.tau("|x|^(-1/2)", cov=[[1, 1], [1, 1]])


@pytest.mark.parametrize(
    ("f", "var", "mean", "value"),
    [
        ("Phi(x)^2", 1, 0, sp.Rational(1, 3)),
        ("gelu(x)^2", 1, 0, sp.Rational(1, 3) + 1 / (2 * sp.pi * sp.sqrt(3))),
        ("Phi(2x) Phi(3x + 1/2)", 1, 0, "0.43951012536491851677"),
        ("abs(x)^(3/2)", 4, 1, "2.8840114422845543724"),
        ("1/(1 + x^2)", 1, 0, "0.65567954241879847154"),
    ],
)
def test_means_of_the_wider_families(f, var, mean, value):
    formula = ns.expectation(f, var=var, mean=mean)
    assert ns.is_closed_form(formula)
    assert_digits(formula, value, 19)


def test_a_gate_and_a_mean_may_save_a_moment():
    formula = ns.expectation("exp(x^2/2) step(-x)", var=1, mean=2)
    assert_digits(formula, "0.026995483256594025975", 19)


def test_black_and_scholes():
    payoff = ns.parse("max(S exp((r - s^2/2) T + s sqrt(T) x) - K, 0)", positive="S K T s")
    d = "(log(S/K) + (r + {}s^2/2) T)/(s sqrt(T))"
    price = ns.parse(f"S exp(r T) Phi({d.format('')}) - K*Phi({d.format('-')})", positive="S K T s")
    point = dict(
        zip(sp.ordered(price.free_symbols), map(sp.Rational, ("9", "10", "2", "1/20", "1/4")))
    )
    assert_digits(ns.expectation(payoff, var=1).subs(point), price.subs(point), 25)


@pytest.mark.parametrize(
    "f",
    [
        *("|x - 1|^(2/3)", "relu(2x + 1)^(3/2)", "x^2 signed_power(x + 1, -1/3)", "cbrt(x)"),
        *("x^3/(x^2 - 2x + 5)", "1/(1 + x^2)^2 + x/(x^2 + 4)", "(x + 1)/(x^4 + 1)"),
        *("1/((x^2 + 1)(x^2 + x + 1))", "sin(x^2 + x)", "relu(x) erf(x)", "gelu(x)^2"),
    ],
)
def test_one_variable_families_with_a_mean(f):
    point, law = {ns.sigma_ii: 2, ns.mu_i: sp.S.Half}, {"cov": [[2, 1], [1, 1]], "mean": ["1/2", 1]}
    for g in ("1", "x^3"):  # against a cube, the first three derivatives count
        formula = ns.product_moment(f, g, cov=[[ns.sigma_ii, 1], [1, 1]], mean=[ns.mu_i, 1])
        expected = ns.evaluate(f, g, quantity="product_moment", method="quadrature", dps=22, **law)
        assert ns.is_closed_form(formula)
        assert_digits(formula.subs(point), expected.value, 20)


@pytest.mark.parametrize("mean", [None, MEANS])
def test_symbolic_powers_give_a_finite_sum(mean):
    n, p, q = sp.symbols("n p q", integer=True, positive=True)
    for power in (n, 2 * n + 1, 2 * n):
        formula = ns.tau(ns.x**power, mean=mean)
        assert formula.has(sp.Sum)
        for value in (1, 2, 3):
            expected = ns.tau(ns.x ** power.subs(n, value), mean=mean)
            assert sp.expand(formula.subs(n, value) - expected) == 0
    general = ns.gaussian_moment(p, q, mean=mean)
    for powers in ((1, 2), (4, 2), (3, 5)):
        gap = general.subs(zip((p, q), powers)) - ns.gaussian_moment(*powers, mean=mean)
        assert sp.expand(gap) == 0
    assert ns.kappa(ns.x**n).subs(n, 3) == 15
    assert ns.lambdify([n], ns.tau(ns.x**n, "sin(x)", cov=COV))(3) == pytest.approx(
        float(ns.tau("x^3", "sin(x)", cov=COV))
    )


def test_a_quantiser_with_hundreds_of_levels():
    # Sheppard's corrections leave the covariance as it was, but for the clipping at 8 deviations.
    assert float(ns.tau("clip(round(16x), -128, 127)/16", cov=HALF)) == pytest.approx(
        0.5, rel=1e-12
    )


def test_an_x_in_the_law_is_not_the_argument_of_f():
    assert ns.expectation("x^2", mean="x", var=1) == ns.x**2 + 1
    assert ns.expectation(ns.x**3, mean=ns.x, var=1) == ns.x**3 + 3 * ns.x
    assert ns.check("x^2", cov=[["x", "r"], ["r", 1]], formula="2 r^2", dps=10).proved


def test_a_gate_times_a_wave_at_a_correlation_of_1():
    for side in (1, -1):
        law = {"cov": [[1, side], [side, 1]], "mean": ["-1/3", "-1/3"]}
        found = ns.product_moment("elu(x)", "step(x) cos(x)", **law)
        expected = ns.evaluate(
            "elu(x)", "step(x) cos(x)", quantity="product_moment", method="quadrature", **law
        )
        assert_digits(found, expected.value, 20)

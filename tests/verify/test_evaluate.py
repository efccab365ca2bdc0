import io
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import cases
import mpmath
import pytest
from hypothesis import assume, given, strategies as st
from support import HALF, ROWS, assert_digits, law, normal_mean, row_id

import npnsym as ns
from npnsym.display import progress
from npnsym.precise import work

SERIES = ("moments", "taylor", "hermite")
randoms = st.randoms(use_true_random=True)


def is_moderate(cov):
    (var_i, covariance), (_, var_j) = ([Fraction(entry) for entry in row] for row in cov)
    return covariance**2 <= Fraction(16, 25) * var_i * var_j


def assert_covers(estimate, truth, dps):
    truth = mpmath.mpf(truth)
    assert abs(estimate.value - truth) <= estimate.error + abs(truth) / mpmath.mpf(10) ** (dps + 19)
    assert estimate.error <= abs(truth) / mpmath.mpf(10) ** dps


@pytest.mark.slow
@pytest.mark.parametrize("row", ROWS, ids=row_id)
def test_reference_values(row):
    for point in row["points"]:
        for method in ["auto", "quadrature"] + ["hermite"] * is_moderate(law(point)["cov"]):
            estimate = ns.evaluate(row["f"], row["g"], dps=25, method=method, **law(point))
            assert_digits(estimate.value, point["tau"], 24)
            assert estimate.proved
    for quantity, key in (("kappa", "kappa"), ("lam", "lambda"), ("expectation", "mean")):
        estimate = ns.evaluate(row["f"], quantity=quantity, cov=HALF, dps=25, method="quadrature")
        assert_digits(estimate.value, row[key], 24)


@pytest.mark.slow
@given(randoms)
def test_the_error_covers_the_closed_form_in_hard_regimes(rng):
    (f, gaussian), dps = cases.hard_case(rng), rng.choice([10, 15, 25, 30])
    arguments = {
        "quantity": rng.choice(["tau", "tau", "product_moment", "expectation"]),
        **gaussian,
    }
    truth = ns.evaluate(f, method="closed", dps=dps + 20, **arguments).value
    assume(not truth or abs(truth) > mpmath.mpf("1e-400"))
    for method in ["quadrature"] + ["hermite"] * is_moderate(gaussian["cov"]):
        assert_covers(ns.evaluate(f, method=method, dps=dps, **arguments), truth, dps)


@pytest.mark.slow
@given(randoms)
def test_the_error_covers_a_second_method(rng):
    f, g, dps = cases.unsolvable(rng), cases.unsolvable(rng), rng.choice([10, 20])
    gaussian = cases.gaussian(rng, [Fraction(rng.randint(-70, 70) or 1, 100)])
    first, second = rng.sample(["quadrature", "hermite"], 2)
    truth = ns.evaluate(f, g, method=first, dps=dps + 20, **gaussian).value
    assert_covers(ns.evaluate(f, g, method=second, dps=dps, **gaussian), truth, dps)


@pytest.mark.slow
@given(randoms)
def test_the_taylor_series_cover_the_closed_form(rng):
    f, g = (cases.ungated(rng).replace("exp(-", "(") for _ in "fg")
    gaussian = cases.gaussian(rng, ["1", "-1", "3/5", "-1/1000"])
    truth = ns.evaluate(f, g, method="closed", dps=40, **gaussian).value
    for method in ("moments", "taylor"):
        assert_covers(ns.evaluate(f, g, method=method, dps=20, **gaussian), truth, 20)


@pytest.mark.parametrize(
    ("f", "arguments", "methods"),
    [
        ("sin(20x)", {"cov": HALF}, ("taylor", "hermite", "quadrature")),
        ("x^2", {"quantity": "variance", "cov": 1, "mean": 100}, (*SERIES, "quadrature")),
        ("exp(x)", {"quantity": "expectation", "cov": 240**2, "mean": 400}, ("quadrature",)),
        ("step(x - 20)", {"cov": HALF}, ("hermite", "quadrature")),
        ("step(x - 100)", {"quantity": "expectation", "cov": 1e-8}, ("quadrature",)),
        ("step(x - 1/2)", {"cov": [[1, -1], [-1, 1]]}, ("quadrature",)),
        ("step(x - 1) - step(x - 1 - 1e-60)", {"cov": HALF}, ("hermite", "quadrature")),
        ("hardswish(x - 2)", {"quantity": "expectation", "cov": 196}, ("quadrature",)),
        ("relu(x + 4/5)", {"quantity": "expectation", "cov": 12100}, ("quadrature",)),
        ("x + exp(-1e12 (x - 1.234)^2)", {"cov": HALF}, ("hermite", "quadrature")),
        ("x + 1e300 exp(-(x - 40)^2)", {"quantity": "variance", "cov": 1}, ("quadrature",)),
        ("|x|^(-0.45)", {"cov": HALF}, ("hermite", "quadrature")),
        ("|x|^(-3/4)", {"quantity": "expectation", "cov": 1}, ("quadrature",)),
        ("exp(x^2/5)", {"cov": HALF}, ("taylor", "hermite", "quadrature")),
        ("erf(x)", {"cov": [[0.25, 0.125], [0.125, 0.25]]}, SERIES),
        (
            "relu(x)",
            {"quantity": "product_moment", "cov": [[0, 0], [0, 1]], "mean": [2, 0]},
            ("quadrature",),
        ),
    ],
)
def test_hard_cases(f, arguments, methods):
    truth = ns.evaluate(f, method="closed", dps=45, **arguments).value
    for method in methods:
        assert_covers(ns.evaluate(f, method=method, dps=25, **arguments), truth, 25)


@pytest.mark.parametrize(
    ("f", "h", "cuts"),
    [
        (
            "|x - cos(x)|",
            lambda z: abs(z - mpmath.cos(z)),
            ["0.7390851332151606416553120876738734040134"],
        ),
        (
            "|x^3 - x - 1|",
            lambda z: abs(z**3 - z - 1),
            ["1.324717957244746025960908854478097340734"],
        ),
        ("floor(x/2) x", lambda z: mpmath.floor(z / 2) * z, range(-14, 15, 2)),
        ("(1 - cos(x))/x^2", lambda z: mpmath.sinc(z / 2) ** 2 / 2, [0]),
        ("besselj(0, x)", mpmath.j0, [0]),
        ("exp(-1/x^2)", lambda z: mpmath.exp(-1 / z**2), [-1, 0, 1]),
    ],
)
def test_breakpoints_come_from_the_expression(f, h, cuts):
    expected = normal_mean(h, map(mpmath.mpf, cuts), digits=25)
    assert_digits(ns.evaluate(f, quantity="expectation", cov=1).value, expected, 24)


def test_a_periodic_step_matches_its_fourier_series():
    def term(m, n):
        return mpmath.exp(-2 * (m * m + n * n)) * mpmath.sinh(2 * m * n) / (m * n)

    odd = range(1, 15, 2)
    expected = 16 / mpmath.pi**2 * mpmath.fsum(term(m, n) for m in odd for n in odd)
    assert_digits(ns.evaluate("sign(sin x)", cov=[[4, 2], [2, 4]]).value, expected, 30)


@pytest.mark.parametrize(
    ("f", "variance"),
    [("log(Phi(x)/(1 - Phi(x)))", "pi^2/3"), ("(1 - Phi(x))^(-1/3)", "3/4"), ("-log(Phi(x))", "1")],
)
def test_logistic_pareto_and_exponential_marginals(f, variance):
    assert_digits(ns.evaluate(f, quantity="kappa").value, ns.parse(variance), 30)


def test_a_far_mean_loses_no_digits_to_cancellation():
    # There tanh(x) is 1 - 2 exp(-2x), to 80 digits.
    expected = ns.tau("2 exp(-2x)", cov=HALF, mean=[100, 100])
    assert_digits(ns.evaluate("tanh(x)", cov=HALF, mean=[100, 100]).value, expected, 30)


def test_many_digits():
    with mpmath.workdps(220):
        by_grid, by_series = (
            ns.evaluate("tanh(x)", cov=HALF, dps=200, method=m) for m in ("auto", "hermite")
        )
        assert by_grid.method == "quadrature"
        assert_digits(by_grid.value, by_series.value, 200)
        assert_digits(by_grid.value, "0.18632441320344808611", 19)


@pytest.mark.parametrize("method", ["auto", "hermite", "quadrature"])
def test_exact_zeros(method):
    for estimate in (
        ns.evaluate("tanh(x)", cov=[[1, 0], [0, 2]], mean=[1, 2], method=method),
        ns.evaluate("tanh(x)", "log(cosh(x))", cov=HALF, method=method),
        ns.evaluate("sigmoid(x - 1)", "x^2", cov=HALF, mean=[1, 0], method=method),
        ns.evaluate("floor(x)", "|x|", cov=HALF, method=method),
        ns.evaluate("x^3 - 3x", quantity="lam", method=method),
    ):
        assert estimate.value == estimate.error == 0


@pytest.mark.parametrize("method", ["taylor", "hermite"])
@pytest.mark.parametrize("order", [0, 1, 4, 9])
def test_a_truncation_is_the_partial_sum_and_its_error_covers_the_tail(method, order):
    estimate = ns.evaluate("exp(x)", cov=HALF, method=method, order=order)
    terms = (mpmath.mpf(2) ** -k / mpmath.factorial(k) for k in range(1, order + 1))
    assert estimate.order == order
    assert_digits(estimate.value, mpmath.e * mpmath.fsum(terms), 30)
    assert abs(estimate.value - mpmath.e * mpmath.expm1(0.5)) <= estimate.error


def test_the_moment_series_is_cut_by_total_degree():
    # The covariance of x + x^3 with itself has r at degree 2, and 6 r at degree 4.
    values = [ns.evaluate("x + x^3", cov=HALF, method="moments", order=n).value for n in (1, 2, 4)]
    assert [float(value) for value in values] == [0, 0.5, 3.5]


def test_parseval_covers_a_slow_tail():
    estimate = ns.evaluate("sign(x)", quantity="kappa", method="hermite", order=101)
    assert 0.04 < 1 - estimate.value <= estimate.error < 0.2


@pytest.mark.parametrize("f", ["erf(x)", "tanh(x)", "relu(x)", "exp(sin(x))", "exp(-x^2)"])
@pytest.mark.parametrize("method", ["moments", "taylor"])
def test_a_divergent_taylor_series_names_the_remedy(f, method):
    with pytest.raises(ns.DivergenceError, match="hermite"):
        ns.evaluate(f, cov=HALF, method=method)


def test_digits_out_of_reach_are_an_error(monkeypatch):
    with pytest.raises(ns.PrecisionError, match="quadrature"):
        ns.evaluate("sign(x)", quantity="kappa", method="hermite")
    monkeypatch.setattr(work, "UNITS", 30_000)
    with pytest.raises(ns.PrecisionError, match="budget"):
        ns.evaluate("floor(9x)", cov=HALF)


@pytest.mark.parametrize(
    "arguments",
    [
        {"cov": None},
        {"g": "a x"},
        {"dps": 0},
        {"dps": 10**9},
        {"order": -1},
        {"order": 3, "method": "quadrature"},
        {"method": "closed"},
        {"method": "simpson"},
        {"quantity": "skewness"},
    ],
)
def test_bad_options(arguments):
    with pytest.raises(ns.InputError):
        ns.evaluate("tanh(x)", **{"cov": HALF, **arguments})


def test_the_callers_precision_neither_matters_nor_changes():
    def run(dps):
        return ns.evaluate("|tanh(x - 1)|", cov=HALF, dps=dps).value

    alone = [run(20), run(40)]
    with mpmath.workdps(5), ThreadPoolExecutor(2) as pool:
        together = list(pool.map(run, [20, 40] * 3))
        assert mpmath.mp.dps == 5
    assert together == alone * 3


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("stream", "shown"), [(Terminal, True), (io.StringIO, False)])
def test_long_work_shows_progress_in_a_terminal(monkeypatch, stream, shown):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    ns.evaluate("tanh(x)", cov=HALF)
    assert ("budget" in sys.stderr.getvalue()) == shown

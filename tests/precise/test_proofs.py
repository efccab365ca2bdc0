"""Digits for functions that sampling misreads. The oracles are sums over levels, and Arb."""

import random

import mpmath
import oracle
import pytest
import sympy as sp
from flint import acb, arb, ctx
from hypothesis import given, settings, strategies as st
from support import HALF, assert_digits, normal_mean

import npnsym as ns
from npnsym.analysis import stretches
from npnsym.analysis.boxes import bound_on
from npnsym.elementary.table import TABLE, Stable, row_of
from npnsym.special import enclosures

BOTH = ("auto", "quadrature")
DEAD_ZONE = "floor(soft_threshold(x, 1/2))"


def single(quantity, var, mean=0):
    return {"quantity": quantity, "cov": var, "mean": mean}


@pytest.mark.parametrize(
    ("f", "arguments", "expected"),
    [
        ("floor(4*tanh(50x))", {"cov": HALF}, "4.0826574724336038829"),
        ("floor(4*tanh(10x))", single("variance", 1), "11.568971752436743245"),
        ("floor(4*tanh(x))", single("expectation", 1, 200), 3),
        ("step(tanh(x)-erf(x))", single("expectation", 400), "0.5"),
        ("sign(tanh(x)-tanh(x-1))*x", single("variance", 10000), 10000),
        ("sign(atan(x + 1) - atan(x))*x", single("variance", 10**8), 10**8),
        ("floor((3 erf(40x) + 7)/10)", single("expectation", 1, -9), 0),
        ("floor(exp(200) sign(x)) - floor(exp(200)) sign(x)", single("variance", 1), "0.25"),
        (DEAD_ZONE, single("expectation", 1), "-0.30853753872598689636"),
        (DEAD_ZONE, {"quantity": "kappa"}, "0.53309454607894357028"),
        (DEAD_ZONE, {"g": "x^2", "cov": HALF}, "-0.044008165845537434722"),
        ("(1-Phi(x))/phi(x)", single("expectation", 1, 2), "0.5"),
        ("Phi(x/3)/phi(x/3)", single("expectation", 9, -12), "0.25"),
        ("x/Phi(x)", single("expectation", 1, 1), "-0.27861324180798572269"),
    ],
)
@pytest.mark.parametrize("method", BOTH)
def test_functions_that_saturate_or_hide_a_part(f, arguments, expected, method):
    estimate = ns.evaluate(f, dps=22, method=method, **arguments)
    assert_digits(estimate.value, expected, 19)
    assert estimate.proved


def test_a_bump_that_no_breakpoint_announces():
    estimate = ns.evaluate("tanh(x)+sinc(1000(x-0.7))^40", quantity="kappa", dps=12)
    assert_digits(estimate.value, "0.39470385237335407859", 12)


def test_a_floor_on_a_flat_part_has_no_symmetry():
    assert_digits(ns.expectation(DEAD_ZONE, var=1), "-0.30853753872598689636", 19)
    assert_digits(ns.tau(DEAD_ZONE, "x^2", cov=HALF), "-0.044008165845537434722", 19)
    levels_above = mpmath.fsum(mpmath.ncdf(-1 - k) for k in range(15))
    levels_below = mpmath.fsum(mpmath.ncdf(-2 - k) for k in range(15))
    assert_digits(
        ns.expectation("ceil(soft_threshold(x, 1))", var=1), levels_above - levels_below, 25
    )


@pytest.mark.slow
@settings(max_examples=2 * settings.default.max_examples)
@given(st.integers(0, 10**6))
def test_the_error_covers_an_oracle_that_shares_no_code(seed):
    rng = random.Random(seed)
    case, dps = oracle.case(rng), rng.choice([10, 20, 30])
    try:
        estimate = ns.evaluate(**case.arguments, dps=dps, method=rng.choice(BOTH))
    except ns.PrecisionError:
        assert abs(case.truth) < 1e-45  # only past the stated limit on cancellation
        return
    assert oracle.covers(estimate, case.truth) and estimate.proved
    assert estimate.error <= abs(estimate.value) / 10**dps


def test_a_wrong_hint_for_a_kink_costs_no_digit(monkeypatch):
    find = stretches._root
    monkeypatch.setattr(stretches, "_root", lambda *args: (find(*args) + args[1][0]) / 2)
    found = ns.evaluate("step(x - 1/3)", method="quadrature", dps=15, **single("expectation", 1))
    assert_digits(found.value, mpmath.ncdf(-mpmath.mpf(1) / 3), 15)


@pytest.mark.parametrize("mean", [30, -31, 10**6])
def test_a_truncated_normal_far_in_the_tail(mean):
    top = 1000 if mean > 1000 else 1
    window = f"Piecewise((1, 0 < x < {top}), (0, True))"
    mass, first, second = (ns.expectation(f"x^{k} {window}", var=1, mean=mean) for k in range(3))
    centre, spread = first / mass, second / mass - (first / mass) ** 2
    edge = top if mean > 0 else 0
    rate = abs(mean - edge)

    def moment(k):
        cuts = [t for t in (0, 1, 4, 16, 64, 256) if t < rate * top] + [min(rate * top, 400)]
        return mpmath.quad(lambda t: t**k * mpmath.exp(-t - (t / rate) ** 2 / 2), cuts) / rate**k

    with mpmath.workdps(50):
        inward = moment(1) / moment(0)
        assert_digits(centre, abs(edge - inward), 20)
        assert_digits(spread, moment(2) / moment(0) - inward**2, 20)
    assert "NormalCDF" in str(spread)


@pytest.mark.parametrize(
    ("f", "h", "cuts", "proved"),
    [
        ("log|x - 1/3|", lambda z: mpmath.log(abs(z - mpmath.mpf(1) / 3)), ["1/3"], True),
        ("x/(1 - exp(-x))", lambda z: -z / mpmath.expm1(-z), [0], True),
        ("x^2 log|x|", lambda z: z * z * mpmath.log(abs(z)), [0], True),
        ("sqrt|tanh(x - 1)|", lambda z: abs(mpmath.tanh(z - 1)) ** 0.5, [1], True),
        ("log(1 - cos(x/9))", lambda z: mpmath.log(2 * mpmath.sin(z / 18) ** 2), [0], False),
        ("log(x + sqrt(x^2 + 4))", lambda z: mpmath.asinh(z / 2) + mpmath.log(2), [0], True),
        (
            "acos(cos(x/4))",
            lambda z: mpmath.acos(mpmath.cos(z / 4)),
            [-4 * mpmath.pi, 0, 4 * mpmath.pi],
            True,
        ),
    ],
)
def test_singular_points(f, h, cuts, proved):
    estimate = ns.evaluate(f, method="quadrature", dps=20, **single("expectation", 1))
    assert_digits(
        estimate.value, normal_mean(h, [mpmath.mpmathify(sp.S(c).evalf(60)) for c in cuts], 22), 20
    )
    assert estimate.proved == proved and ("proved=False" in repr(estimate)) != proved


@pytest.mark.parametrize(
    "row",
    [r for r in TABLE.values() if not issubclass(r.function, Stable)],
    ids=lambda r: r.function.__name__,
)
def test_every_function_of_the_table_agrees_with_sympy(row):
    least, most = row.domain
    centre = 0 if least < 0 < most else least + sp.Rational(6, 5)
    inner = (
        centre
        + sp.tanh(ns.x) / 4
        + (sp.Rational(5, 2) if row.function in (sp.gamma, sp.polygamma, sp.Ei) else sp.S.One / 20)
    )
    f = row.function(*[sp.S(2)] * row.parameters, inner)
    plain = f.replace(sp.erfcinv, lambda u: sp.erfinv(1 - u))
    with mpmath.workdps(18):
        nodes = mpmath.linspace(-8, 8, 25)
        expected = (
            sum(sp.re(plain.evalf(18, {ns.x: z / 20})) * mpmath.npdf(z) for z in nodes) * 2 / 3
        )
    assert_digits(ns.evaluate(f, dps=14, **single("expectation", "1/400")).value, expected, 11)
    assert ns.transform_mean(f, [[1 / 400]])[0] == pytest.approx(float(expected), rel=1e-11)


@pytest.mark.parametrize(
    ("f", "h"),
    [
        ("log(Phi(x))", lambda t: ((-t / arb(2).sqrt()).erfc() / 2).log()),
        ("log(cosh(x))", lambda t: t.cosh().log()),
        ("x sigmoid(x)", lambda t: t / (1 + (-t).exp())),
    ],
)
def test_a_huge_variance_takes_few_panels(f, h):
    with mpmath.workdps(30), ctx.workprec(100):
        cuts = [side * 4.0**k for k in range(-5, 2) for side in (-1, 1)]
        expected = normal_mean(
            lambda z: mpmath.mpf(h(arb(str(300 * z))).str(28, radius=False)) if abs(z) < 20 else 0,
            cuts,
            12,
        )
    assert_digits(ns.evaluate(f, **single("expectation", 90000)).value, expected, 12)


def test_a_function_that_cannot_be_enclosed_is_refused_by_name():
    with pytest.raises(ns.InputError, match="mathieus"):
        ns.evaluate(sp.mathieus(1, 2, ns.x), cov=HALF)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "dps", "reason"),
    [
        ("sin(1/x)", 30, "too often near"),
        ("sign(sin(1/(x - 1)))", 10, "too often near"),
        ("abs(tanh(x))", 1000, "budget"),
    ],
)
def test_what_is_out_of_reach_is_refused(f, dps, reason):
    with pytest.raises(ns.PrecisionError, match=reason):
        ns.evaluate(f, cov=HALF, dps=dps)


def test_an_undecided_sign_is_not_zero():
    assert (
        ns.evaluate(
            "step(tanh(x) - 1)", method="quadrature", **single("expectation", 0, 50_000)
        ).value
        == 0
    )
    assert (
        ns.evaluate("floor(erf(x))", method="quadrature", **single("expectation", 0, 900)).value
        == 0
    )


def test_the_callers_arb_precision_neither_matters_nor_changes():
    with ctx.workprec(7):
        assert_digits(ns.evaluate("tanh(x)", cov=HALF).value, "0.18632441320344808611", 19)
        assert (ctx.prec, ctx.cap) == (7, 10) and acb(1).exp().rel_accuracy_bits() < 8


def mills(z):
    return mpmath.npdf(z) / mpmath.ncdf(z)


@pytest.mark.parametrize(
    ("f", "h"),
    [
        ("log(besseli(0, x))", lambda z: mpmath.log(mpmath.besseli(0, z))),
        (
            "x besseli(1, x)/besseli(0, x)",
            lambda z: z * mpmath.besseli(1, z) / mpmath.besseli(0, z),
        ),
        ("besselj(1/2, |x|)", lambda z: mpmath.besselj(0.5, abs(z))),
        ("1/gamma(x)", mpmath.rgamma),
        ("digamma(1 + |x|)", lambda z: mpmath.digamma(1 + abs(z))),
        ("hyper([-1/2], [1], -x^2)", lambda z: mpmath.hyp1f1(-0.5, 1, -z * z)),
        ("phi(x)/Phi(x)", mills),
        (abs(1 + sp.exp(sp.I * ns.x / 8)), lambda z: 2 * abs(mpmath.cos(z / 16))),
    ],
)
def test_special_functions_as_people_combine_them(f, h):
    with mpmath.workdps(20):
        expected = mpmath.quad(lambda z: h(z) * mpmath.npdf(z), [-12, -4, -1, 0, 1, 4, 12])
    assert_digits(ns.evaluate(f, dps=16, **single("expectation", 1)).value, expected, 15)


def test_extreme_value_laws_have_their_known_moments():
    gumbel, frechet = "-log(-log(Phi(x)))", "(-log(Phi(x)))^(-1/5)"
    assert_digits(ns.evaluate(gumbel, **single("variance", 1)).value, sp.pi**2 / 6, 29)
    assert_digits(ns.evaluate(frechet, **single("expectation", 1)).value, sp.gamma("4/5"), 29)


def test_a_square_wave_as_a_power_of_minus_one():
    levels = ((-1) ** k * (mpmath.ncdf(k + 0.75) - mpmath.ncdf(k - 0.25)) for k in range(-15, 15))
    estimate = ns.evaluate("(-1)^floor(x)", **single("expectation", 1, "1/4"))
    assert_digits(estimate.value, mpmath.fsum(levels), 12)


def test_a_sawtooth_is_uncorrelated_with_an_even_function():
    assert ns.evaluate("mod(x, 1)", "abs(x)", cov=HALF).value == 0


@pytest.mark.parametrize(("f", "var"), [("log|x|", 10**8), (sp.besselk(0, abs(ns.x)), 1)])
def test_a_singularity_at_an_exact_point_is_proved(f, var):
    assert ns.evaluate(f, dps=10, **single("expectation", var, 1)).proved


def test_far_poles_of_gamma_are_found():
    with pytest.raises(ns.DivergenceError, match="-100"):
        ns.evaluate("gamma(x + 100)", **single("variance", 1))


@pytest.mark.parametrize(("f", "side"), [("clip(x, -1, 1)", 1), ("elu(x)", -1)])
@pytest.mark.parametrize("digits", [13, 20])
def test_evalf_beside_a_correlation_of_one(f, side, digits):
    rho = side * (1 - sp.Rational(1, 10**digits))
    formula = ns.tau(f, cov=[[1, ns.rho], [ns.rho, 1]]).subs(ns.rho, rho)
    expected = ns.evaluate(f, cov=[[1, rho], [rho, 1]], method="quadrature", dps=20).value
    assert_digits(formula, expected, 18)


def test_an_interrupt_passes_through_arbs_integrator(monkeypatch):
    def interrupted(self, t, level=0):
        if t.rad() > 0.01:
            raise KeyboardInterrupt
        return t

    monkeypatch.setattr(enclosures._Density, "_at", interrupted)
    with pytest.raises(KeyboardInterrupt):
        enclosures.bivariate(acb(1), acb(2), arb(0.5))


def cases_of(row):
    orders = [sp.S(0), sp.S(3), *([] if row.function is sp.polygamma else [sp.S.Half])]
    return [row.function(*[n] * row.parameters, ns.x, evaluate=False) for n in orders]


@pytest.mark.parametrize(
    "expr",
    dict.fromkeys(
        case
        for row in TABLE.values()
        if row.envelope or row.by_parameters or row.box
        for case in cases_of(row)
    ),
    ids=str,
)
def test_the_tables_bounds_hold_at_points(expr):
    row, draw = row_of(expr), random.Random(0)
    plain = expr.written_out(ns.x) if isinstance(expr, Stable) else expr
    plain = plain.replace(sp.erfcinv, lambda u: sp.erfinv(1 - u))
    points = [side * draw.uniform(0.5, 1) * 2.0**k for k in range(-6, 5) for side in (-1, 1)]
    for point in (p for p in points if row.domain[0] < p < row.domain[1]):
        with ctx.workprec(64):
            value = sp.re(plain.subs(ns.x, sp.Rational(point)).evalf(30, maxn=500))
            assert bound_on(expr, acb(arb(point, 0.01), arb(0, 0.01))) >= float(abs(value))
            assert float(row.range[0]) <= value <= float(row.range[1])
            if row.envelope:
                assert abs(value) <= row.envelope(sp.Float(point))

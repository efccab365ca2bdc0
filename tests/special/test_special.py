import mpmath
import numpy as np
import pytest
import sympy as sp
from support import assert_digits

import npnsym as ns
from npnsym import BivariateNormalCDF

h, k, r = sp.symbols("h k r", real=True)


def conditioned(upper, other, rho):
    """Integrate down from the first limit; scaled, since quad's tolerance is absolute."""

    def integrand(t):
        z = upper - t
        return mpmath.exp(-z * z / 2) * mpmath.erfc((rho * z - other) / mpmath.sqrt(2 - 2 * rho**2))

    with mpmath.workdps(45):
        cuts = [0, *(mpmath.mpf(2) ** n for n in range(-16, 6))]
        scale = max(abs(integrand(t)) for t in cuts)
        value, error = mpmath.quad(
            lambda t: integrand(t) / scale, cuts, error=True, method="gauss-legendre"
        )
        assert error < abs(value) * 1e-32
        return value * scale / mpmath.sqrt(8 * mpmath.pi)


@pytest.mark.parametrize(
    "arguments",
    [
        ("1/2", "-3/10", "1/5"),
        ("1", "2", "9/10"),
        ("-1", "1/2", "-99/100"),
        ("-8", "-8", "1/2"),
        ("-8", "-8", "-9/10"),
        ("-3", "2", "-9999/10000"),
        ("-60", "-50", "3/10"),
        ("-30", "30", "-7/10"),
        ("1 + I", "2 - I", "9/10"),
        ("-2 + 3*I", "I/2", "-3/5"),
        ("-2 + I/100", "-1 - I/100", "-999/1000"),
    ],
)
def test_relative_accuracy_in_the_tails_and_at_complex_limits(arguments):
    exact = [ns.parse(text) for text in arguments]
    expected = conditioned(*(mpmath.mpmathify(value.evalf(60)) for value in exact))
    actual = mpmath.mpmathify(BivariateNormalCDF(*exact).evalf(32))
    assert abs(actual - expected) < abs(expected) * 1e-30


def test_special_values():
    cdf = ns.NormalCDF
    assert BivariateNormalCDF(0, 0, -sp.S.Half) == sp.Rational(1, 6)
    assert BivariateNormalCDF(h, k, 0) == cdf(h) * cdf(k)
    assert BivariateNormalCDF(h, sp.oo, r) == cdf(h) and BivariateNormalCDF(-sp.oo, k, r) == 0
    assert BivariateNormalCDF(h, k, r) == BivariateNormalCDF(k, h, r)
    assert BivariateNormalCDF(2, 1, 1) == cdf(1) and BivariateNormalCDF(1, -2, -1) == 0
    assert_digits(BivariateNormalCDF(1, 1, -1), mpmath.erf(mpmath.sqrt(0.5)), 30)
    with pytest.raises(ns.InputError, match="correlation"):
        BivariateNormalCDF(1, 2, 3).evalf()


@pytest.mark.parametrize(
    "expr",
    [
        BivariateNormalCDF(h, k, r),
        ns.NormalCDF(h, r),
        ns.NormalSpread(h, r),
        ns.GramRoot(r, k),
        ns.ReNormalCDF(h, k, r),
        ns.ImNormalCDF(h, k, r),
        ns.ReBivariateNormalCDF(h, k, 2 * h, 1 - k, r),
        ns.ImBivariateNormalCDF(h, k, 2 * h, 1 - k, r),
    ],
    ids=str,
)
def test_derivatives_match_differences(expr):
    point, step = (
        {h: sp.Rational(-1, 3), k: sp.Rational(4, 5), r: sp.Rational(3, 5)},
        sp.S(10) ** -12,
    )
    for symbol in expr.free_symbols:
        above, below = (
            expr.subs({**point, symbol: point[symbol] + s * step}).evalf(40) for s in (1, -1)
        )
        assert_digits(expr.diff(symbol).subs(point), (above - below) / (2 * step), 20)


def test_printers_and_sympys_lambdify():
    expr = BivariateNormalCDF(h, k, r)
    assert sp.latex(expr**2) == r"\Phi_2^{2}\left(h, k; r\right)"
    assert "Φ₂" in sp.pretty(expr, use_unicode=True)
    values = sp.lambdify([h, k, r], expr + ns.GramRoot(r, k))(np.array([-8.0, 0.0]), 1.0, 0.0)
    assert values == pytest.approx([1, 1 + float(mpmath.ncdf(1)) / 2])

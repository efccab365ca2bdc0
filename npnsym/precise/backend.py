"""Each quantity by each numerical method, at a precision raised until the digits are right.

The backend sees f, g and the raw entries of the law. It uses no closed form and no symmetry, so
that it can check them.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import sympy as sp
from flint import arb, ctx

from npnsym.analysis.balls import constant
from npnsym.analysis.precision import ONE, ZERO, from_mpf, precision, refined, to_mpf
from npnsym.analysis.problem import Problem
from npnsym.analysis.spelling import varies
from npnsym.analysis.transform import Transform
from npnsym.errors import DivergenceError, InputError
from npnsym.inputs.laws import STANDARD, Normal, NormalPair
from npnsym.inputs.quantity import Quantity
from npnsym.precise import hermite, taylor
from npnsym.precise.centring import centred
from npnsym.precise.outcome import SERIES, Method, Outcome
from npnsym.precise.power_series import PowerSeries
from npnsym.precise.quadrature import Correlation, Quadrature
from npnsym.precise.work import Work
from npnsym.symbols import x

MOST_CANCELLED_BITS = 1400

_COEFFICIENT_BITS = 80
_FEW_TERMS = 8  # up to which the Hermite series beats quadrature
_GENTLE_SLOPE = 8  # up to which the Taylor series is the quickest


def compute(
    quantity: Quantity,
    problem: Problem,
    bits: int,
    method: Method = Method.AUTO,
    order: int | None = None,
    *,
    is_zero: Callable[[], bool] = lambda: False,
    share: float = 1,
) -> Outcome:
    """`bits` right bits, unless the value is lost in over `MOST_CANCELLED_BITS` of cancellation.

    No number of digits shows that a value is exactly 0, so the search for them stops if the value
    may be 0 and `is_zero()` says so. `share` is the part of the work budget that may be spent.
    """
    outcomes: list[Outcome] = []

    def attempt() -> arb:
        run = _Run(method, order, ctx.prec - 12, work)
        outcomes.append(outcome := run.quantity(quantity, problem.f, problem.g, problem.gaussian))
        value = outcome.ball.mid()
        # More precision cannot shorten a truncation's tail.
        ball = outcome.ball if order is None else arb(value, outcome.rounding)
        settled = (order is not None and value == 0) or (ball.contains(0) and is_zero())
        return ZERO if settled else ball

    with Work(bits, share) as work:
        refined(attempt, bits, most=24 + MOST_CANCELLED_BITS)
    return outcomes[-1]._replace(proved=work.proved)


def covariance(f: Transform, g: Transform, law: NormalPair) -> arb:
    """By one quadrature at the working precision, for a caller that raises that itself."""
    with Work(ctx.prec) as work:
        return _Run(Method.QUADRATURE, None, ctx.prec - 8, work).pair(f, g, law, True).ball


def mean_derivative(f: Transform, normal: Normal, k: int) -> arb:
    """E f^(k)(X), jumps included; as `covariance`."""
    with Work(ctx.prec) as work:
        return _Run(Method.QUADRATURE, None, ctx.prec - 8, work).derivative(f, normal, k).ball


def standardised_coefficients(f: Transform, normal: Normal, order: int) -> list[arb]:
    """Hermite coefficients from the first on, scaled so that all their squares add up to 1."""
    side = hermite.Side(centred(f.enclosable, normal), normal)
    with Work(_COEFFICIENT_BITS) as work, precision(_COEFFICIENT_BITS + 24):
        quadrature = Quadrature(_COEFFICIENT_BITS, work)
        mean, *rest = hermite.coefficients(side, order, 1, quadrature)
        deviation = (quadrature.mean(side.expr**2, normal) - mean * mean).sqrt()
        return [ZERO, *(c / deviation for c in rest)]


class _Run:
    """One attempt, at one precision."""

    def __init__(self, method: Method, order: int | None, bits: int, work: Work) -> None:
        self._method, self._order, self._bits, self._work = method, order, bits, work
        self._quadrature = Quadrature(bits, work, uniform=method is not Method.PANELS)

    def quantity(self, quantity: Quantity, f: Transform, g: Transform, law: NormalPair) -> Outcome:
        if quantity is Quantity.EXPECTATION:
            return self.derivative(f, law.first, 0)
        if quantity is Quantity.LAM:
            first = self.derivative(f, STANDARD, 1)
            return _product(first, first if g == f else self.derivative(g, STANDARD, 1))
        if not quantity.is_of_pair:
            g, law = f, NormalPair.twice(STANDARD if quantity.is_constant else law.first)
        return self.pair(f, g, law, quantity is not Quantity.PRODUCT_MOMENT)

    def pair(self, f: Transform, g: Transform, law: NormalPair, less_means: bool) -> Outcome:
        f.require_moment(2, law.first)
        g.require_moment(2, law.second)
        if law.cov == 0 or not (varies(f.expr) and varies(g.expr)):
            if less_means:
                return self._exactly(ZERO)
            return _product(self.derivative(f, law.first, 0), self.derivative(g, law.second, 0))
        given = (f, law.first), (g, law.second)
        sides = [
            hermite.Side(centred(own.enclosable, normal) if less_means else own.enclosable, normal)
            for own, normal in given
        ]

        def rho() -> arb:
            return Correlation.of(law, ctx.prec).value

        integral = partial(self._quadrature.moment, sides[0].expr, sides[1].expr, law, less_means)
        method = self._resolved(given, rho())
        if method is Method.HERMITE:
            return hermite.series(sides, rho(), int(less_means), self._order, self._quadrature)
        if method in SERIES:
            return self._taylor(method, given, rho, less_means, integral)
        return Outcome(integral(), method)

    def derivative(self, f: Transform, normal: Normal, k: int) -> Outcome:
        """E f^(k)(X), with the derivatives moved onto the density. A series serves k up to 1."""
        f.require_moment(1, normal)
        if normal.var == 0 or not varies(f.expr):
            return self._exactly(ZERO if k else constant(f.value(normal.mean), self._bits))
        expr = centred(f.enclosable, normal) * _hermite_weight(k, normal) if k else f.enclosable
        integral = partial(self._quadrature.mean, expr, normal)
        given = (f, normal), (Transform(x**k), STANDARD)
        method = self._resolved(given, ONE)
        if method in (Method.MOMENTS, Method.TAYLOR):
            return self._taylor(method, given, lambda: ONE, bool(k), integral)
        ball = integral()
        if method is not Method.HERMITE:
            return Outcome(ball, method)
        # The one term of the Hermite series is the integral itself.
        order = k if self._order is None else self._order
        sums = [to_mpf(ball if n >= k else ZERO) for n in range(order + 1)]
        return Outcome(ball if order >= k else arb(0, ball.abs_upper()), method, sums, ball.rad())

    def _taylor(
        self,
        method: Method,
        given: tuple[tuple[Transform, Normal], ...],
        rho: Callable[[], arb],
        less_means: bool,
        integral: Callable[[], arb],
    ) -> Outcome:
        sides = [PowerSeries(f.expr, normal) for f, normal in given]
        return taylor.series(
            method, sides, rho, less_means, self._order, integral, self._bits, self._work
        )

    def _resolved(self, given: tuple[tuple[Transform, Normal], ...], rho: arb) -> Method:
        """Where the choice is ours, the cheapest method that will converge."""
        if self._method is Method.AUTO:
            short = hermite.geometric_order(rho, self._bits) <= _FEW_TERMS
            return Method.HERMITE if short else Method.QUADRATURE
        if self._method is not Method.SERIES:
            return self._method
        with suppress(DivergenceError, InputError):
            growths = [PowerSeries(f.expr, normal).growth for f, normal in given]
            if all(g.rates == {0} and g.slope <= _GENTLE_SLOPE for g in growths):
                return Method.TAYLOR
        return Method.HERMITE

    def _exactly(self, ball: arb) -> Outcome:
        chosen = {Method.AUTO: Method.QUADRATURE, Method.SERIES: Method.HERMITE}
        method = chosen.get(self._method, self._method)
        sums = [to_mpf(ball)] * (1 + (self._order or 0)) if method in SERIES else []
        return Outcome(ball, method, sums, ball.rad())


def _hermite_weight(k: int, normal: Normal) -> sp.Expr:
    """He_k(z) / deviation^k, which needs no square root."""
    terms = sp.hermite_prob_poly(k, x, polys=True).terms()
    return sp.Add(*(c * (x - normal.mean) ** n / normal.var ** ((k + n) // 2) for (n,), c in terms))


def _product(a: Outcome, b: Outcome) -> Outcome:
    length = (
        max(len(a.partial_sums), len(b.partial_sums)) if a.partial_sums and b.partial_sums else 0
    )
    first, second = ([*map(from_mpf, o.partial_sums), *[o.ball.mid()] * length] for o in (a, b))
    sums = [to_mpf(first[k] * second[k]) for k in range(length)]
    rounding = (arb(a.ball.mid(), a.rounding) * arb(b.ball.mid(), b.rounding)).rad()
    return Outcome(a.ball * b.ball, a.method, sums, rounding)

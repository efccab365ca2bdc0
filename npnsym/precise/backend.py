"""Each quantity by each numerical method, at a precision raised until the digits are right."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil, inf

import sympy as sp
from mpmath import libmp

from npnsym.analysis import balls
from npnsym.analysis.balls import ZERO, Ball, Raw
from npnsym.analysis.context import working
from npnsym.analysis.problem import Problem
from npnsym.analysis.program import constant, refined, sign_of
from npnsym.analysis.symmetry import EVEN, ODD
from npnsym.analysis.transform import Transform
from npnsym.errors import DivergenceError, InputError, PrecisionError
from npnsym.inputs.laws import STANDARD, Normal, NormalPair
from npnsym.precise import conditioning, grid, hermite, line, taylor
from npnsym.precise.amplitude import HALF, Amplitude
from npnsym.precise.budget import Budget
from npnsym.precise.factor import Factor
from npnsym.precise.outcome import Outcome
from npnsym.precise.power_series import PowerSeries
from npnsym.precise.survey import Vanishing
from npnsym.symbols import x

SERIES = ("moments", "taylor", "hermite")
MOST_CANCELLED_BITS = 1400

_COEFFICIENT_BITS = 128
_FEW_TERMS = 12  # up to which the Hermite series beats quadrature
_QUICK_WORK = 4e5  # for a series that quadrature can replace
_GENTLE_SLOPE = 8  # up to which the Taylor series is the quickest


def compute(
    quantity: str,
    problem: Problem,
    bits: int,
    method: str = "auto",
    order: int | None = None,
    *,
    is_zero: Callable[[], bool] = lambda: False,
    patient: bool = True,
) -> Outcome:
    """`bits` right bits, unless the value is lost in over `MOST_CANCELLED_BITS` of cancellation.

    No number of digits shows that a value is exactly 0, so the search for them stops if the value
    may be 0 and `is_zero()` says that it is.

    Besides the public methods there are "series", the quickest of the three, and "tanh-sinh", a
    second quadrature with its own rule and order of integration. Unless `patient`, a Hermite
    series that would take seconds is refused.
    """
    outcomes: list[Outcome] = []

    def attempt(prec: int) -> Ball:
        run = _Run(method, order, 8 * ceil(prec / 8), budget, patient)
        outcomes.append(outcome := run.quantity(quantity, problem.f, problem.g, problem.gaussian))
        value = outcome.ball[0]
        # More precision cannot shorten a truncation's tail.
        ball = outcome.ball if order is None else (value, outcome.rounding)
        settled = (order is not None and not value[1]) or (balls.may_be_zero(ball) and is_zero())
        return ZERO if settled else ball

    with Budget(bits) as budget:
        refined(attempt, bits, most=32 + MOST_CANCELLED_BITS)
    return outcomes[-1]


def covariance(f: Transform, g: Transform, gaussian: NormalPair, bits: int) -> Ball:
    """By one quadrature at `bits` bits, for a caller that raises the precision itself."""
    with Budget(bits) as budget:
        return _Run("quadrature", None, bits, budget).quantity("tau", f, g, gaussian).ball


def hermite_moment(f: Transform, normal: Normal, k: int, bits: int) -> Ball:
    """E f(X) He_k(Z), where Z is X standardised; as `covariance`."""
    with Budget(bits) as budget:
        return _Run("quadrature", None, bits, budget).projection(f, normal, k).ball


def standardised_coefficients(f: Transform, normal: Normal, order: int) -> tuple[list[Raw], float]:
    """Hermite coefficients whose squares add up to 1 from the first on, and log2 of their error."""
    bits = _COEFFICIENT_BITS
    with Budget(bits) as budget, working(bits) as ctx:
        amplitude = Amplitude([Factor(f, normal, centred=True)], HALF, bits, budget)
        (mean, *rest), energy, error = hermite.expand(amplitude, order, ctx)
        deviation = ctx.sqrt(energy - mean**2)
        values = [libmp.fzero, *((c / deviation)._mpf_ for c in rest)]
        return values, balls.size((error / deviation)._mpf_)


@dataclass(frozen=True)
class _Run:
    method: str
    order: int | None
    bits: int
    budget: Budget
    patient: bool = True

    def quantity(self, name: str, f: Transform, g: Transform, gaussian: NormalPair) -> Outcome:
        if name == "expectation":
            return self.projection(f, gaussian.first, 0)
        if name == "lam":
            first = self.projection(f, STANDARD, 1)
            return self._product(first, first if g == f else self.projection(g, STANDARD, 1))
        if name in ("kappa", "variance"):
            g, gaussian = f, NormalPair.twice(STANDARD if name == "kappa" else gaussian.first)
        f.require_moment(2, gaussian.first)
        g.require_moment(2, gaussian.second)
        centred = name != "product_moment"
        if gaussian.cov != 0 and f.expr.has_free(x) and g.expr.has_free(x):
            try:
                return self._pair(f, g, gaussian, centred)
            except Vanishing as nothing:
                if nothing.level > balls.EXACT:
                    raise PrecisionError(str(nothing)) from None
                if centred:
                    return self._exactly(ZERO)
        if centred:
            return self._exactly(ZERO)
        return self._product(
            self.projection(f, gaussian.first, 0), self.projection(g, gaussian.second, 0)
        )

    def _exactly(self, ball: Ball) -> Outcome:
        method = {"auto": "quadrature", "series": "hermite"}.get(self.method, self.method)
        return Outcome(ball, method, [ball[0]] * (1 + (self.order or 0)) * (method in SERIES))

    def _product(self, a: Outcome, b: Outcome) -> Outcome:
        length = max(len(a.partial_sums), len(b.partial_sums)) * bool(
            a.partial_sums and b.partial_sums
        )
        padded = ([*o.partial_sums, *[o.ball[0]] * length][:length] for o in (a, b))
        sums = [libmp.mpf_mul(p, q, self.bits) for p, q in zip(*padded)]
        rounding = balls.multiply((a.ball[0], a.rounding), (b.ball[0], b.rounding), self.bits)[1]
        return Outcome(balls.multiply(a.ball, b.ball, self.bits), a.method, sums, rounding)

    def projection(self, f: Transform, normal: Normal, k: int) -> Outcome:
        """E f(X) He_k(Z). The series serve k of 0 and 1."""
        f.require_moment(1, normal)
        if normal.var == 0 or not f.expr.has_free(x):
            return self._exactly(ZERO if k else constant(f.value(normal.mean), self.bits))
        weight = Transform(sp.hermite_prob_poly(k, x))
        factors = (Factor(f, normal, centred=bool(k)), Factor(weight, STANDARD, False))
        method = self._resolved(factors)
        if method in ("moments", "taylor"):
            outcome = taylor.series(
                method, factors, sp.S.One, bool(k), self.bits, self.order, self.budget
            )
            return self._exactly(ZERO) if factors[0].parity == (EVEN if k else ODD) else outcome
        ball = line.mean(factors[: k + 1], self.bits, self.budget, method == "tanh-sinh")
        if method != "hermite":
            return Outcome(ball, method)
        if self.order is not None and self.order < k:
            return Outcome((libmp.fzero, balls.reach(ball) + 1), method, [libmp.fzero])
        return Outcome(
            ball, method, [libmp.fzero] * k + [ball[0]] * (1 + (self.order or k) - k), ball[1]
        )

    def _resolved(self, factors: tuple[Factor, Factor], rho: sp.Expr = sp.S.One) -> str:
        """Where the choice is ours, the cheapest method that will converge."""
        if self.method not in ("auto", "series"):
            return self.method
        with suppress(DivergenceError, InputError):
            growths = [PowerSeries(factor, self.budget).growth for factor in factors]
            if all(g.rates == {0} and g.slope <= _GENTLE_SLOPE for g in growths):
                return "taylor"
        short = self.method == "series" or hermite.geometric_order(rho, self.bits) <= _FEW_TERMS
        return "hermite" if short else "quadrature"

    def _pair(self, f: Transform, g: Transform, gaussian: NormalPair, centred: bool) -> Outcome:
        rho = gaussian.rho if sign_of(gaussian.determinant) else sp.Integer(sign_of(gaussian.cov))
        first = Factor(f, gaussian.first, centred)
        same = (f, gaussian.first) == (g, gaussian.second)
        factors = first, first if same else Factor(g, gaussian.second, centred)
        method = self._resolved(factors, rho)
        opposite = factors[0].parity * factors[1].parity == ODD
        if method in ("moments", "taylor"):
            outcome = taylor.series(
                method, factors, rho, centred, self.bits, self.order, self.budget
            )
            return self._exactly(ZERO) if opposite else outcome
        if opposite:
            return self._exactly(ZERO)
        if method == "hermite":
            most = inf if self.patient else _QUICK_WORK * max(1, self.bits / 200) ** 2
            return hermite.series(*self._amplitudes(*factors), rho, centred, self.order, most)
        if sign_of(rho) == -1:
            factors, rho = (first, Factor(g, gaussian.second, centred, side=-1)), -rho
        tanh_sinh = method == "tanh-sinh"
        ball = self._quadrature(factors[:: -1 if tanh_sinh else 1], rho, centred, tanh_sinh)
        return Outcome(ball, method)

    def _amplitudes(self, f: Factor, g: Factor) -> tuple[Amplitude, Amplitude]:
        first = Amplitude([f], HALF, self.bits, self.budget)
        return first, first if g is f else Amplitude([g], HALF, self.bits, self.budget)

    def _quadrature(
        self, factors: tuple[Factor, ...], rho: sp.Expr, centred: bool, tanh_sinh: bool
    ) -> Ball:
        mean = partial(line.mean, bits=self.bits, budget=self.budget, tanh_sinh=tanh_sinh)
        if rho == 1:
            joint = mean(factors)
        else:
            f, g = self._amplitudes(*factors)
            if not tanh_sinh and (smooth := grid.product(f, g, rho, centred)):
                return smooth
            joint = conditioning.product(f, g, rho, tanh_sinh)
        if not centred or ODD in (factor.parity for factor in factors):
            return joint
        first = mean(factors[:1])
        second = first if factors[1] is factors[0] else mean(factors[1:])
        return balls.subtract(joint, balls.multiply(first, second, self.bits), self.bits)

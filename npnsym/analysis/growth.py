"""How fast an expression grows or vanishes as x runs off to infinity, or closes in on 0.

With s = |x| or s = 1/|x|, the answer is an interval times exp(a s^2 + b s) s^p, and holds for every
s past a start. It bounds the tails of an integral, and the sliver beside a singularity.
"""

from collections.abc import Iterator
from functools import cmp_to_key, lru_cache, reduce
from typing import Any, NamedTuple

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball, rational, sign_of
from npnsym.analysis.branches import Intervals
from npnsym.analysis.intervals import EVERYTHING, Interval, hull, image, union
from npnsym.analysis.precision import INFINITY, ONE, ZERO, Undefined, power_of_two, precision, size
from npnsym.analysis.spelling import derivative, is_gated, operations, seen_from, spelt_out, varies
from npnsym.analysis.zeros import linear
from npnsym.elementary.table import TABLE, Erfc, Erfcx, ErfcxFall, Expm1, Log1p, row_of
from npnsym.symbols import x

_BITS = 192
_MOST_DERIVATIVES = 10
_MOST_OPERATIONS = 300  # in an expression that is worth rearranging
_MOST_WORK = 1000  # the operations of all its rearrangements and derivatives together
_LOG_POWER = sp.Rational(1, 256)  # a logarithm counts as this power
_LARGEST_RATE = arb(2) ** 1000
_UP_TO_ONE = Interval(ZERO, ONE)


class Rate(NamedTuple):
    """exp(quadratic s^2 + linear s) s^power. The numbers are exact, so that they can cancel."""

    quadratic: sp.Expr = sp.S.Zero
    linear: sp.Expr = sp.S.Zero
    power: sp.Expr = sp.S.Zero

    def times(self, other: "Rate") -> "Rate":
        return Rate(*(a + b for a, b in zip(self, other)))

    def raised(self, exponent: sp.Expr) -> "Rate":
        return Rate(*(a * exponent for a in self))

    @property
    def trend(self) -> int:
        """1 if it ends up growing, and -1 if vanishing."""
        return next(filter(None, map(sign_of, self)), 0)

    def at(self, s: arb) -> arb:
        a, b, p = map(ball, self)
        return ((a * s + b) * s + p * s.log()).exp()

    def largest_from(self, start: arb) -> arb:
        a, b, p = map(ball, self)
        falling = a <= 0 and 2 * a * start + b + p.max(0) / start <= 0
        return self.at(start) if falling else INFINITY


FLAT = Rate()


@cmp_to_key
def _slower(a: Rate, b: Rate) -> int:
    return a.times(b.raised(-1)).trend


class Growth(NamedTuple):
    """A number in `factor`, times the rate. Where the factor is not finite, nothing is proved."""

    rate: Rate
    factor: Interval
    explodes: bool = False  # faster than every rate

    @property
    def is_sharp(self) -> bool:
        """Whether it bounds the size from below too."""
        return self.factor.is_finite and (self.factor.lower > 0 or self.factor.upper < 0)

    def times(self, other: "Growth") -> "Growth":
        factor = self.factor.times(other.factor)
        return Growth(self.rate.times(other.rate), factor, self.explodes or other.explodes)

    def scaled(self, rate: Rate, start: arb) -> Interval:
        """Its values, in units of another rate."""
        if rate == self.rate:
            return self.factor
        ratio = self.rate.times(rate.raised(-1)).largest_from(start)
        if (
            not ratio.is_finite()
            and not (least := rate.times(self.rate.raised(-1)).largest_from(start)) > 2**1000
        ):
            return self.factor.times(Interval.around(1 / least, INFINITY))
        return self.factor.times(Interval.around(ZERO, ratio))

    def integral(self, start: arb) -> "Growth":
        """From s to infinity. With G = rate/s^k, the rate is -G' over a factor that is bounded."""
        a, b, p = map(ball, self.rate)
        k = 1 if sign_of(self.rate.quadratic) else 0 if sign_of(self.rate.linear) else -1
        terms = [(-2 * a, 1), (-b, 0), (k - p, -1)][1 - k :]
        parts = (hull([c] if n == k else [ZERO, c * start ** (n - k)]) for c, n in terms)
        decay = reduce(Interval.plus, parts)
        if not decay.lower > 0:
            return UNBOUNDED
        return self.times(Growth(Rate(power=sp.S(-k)), decay.power(-ONE)))


UNBOUNDED = Growth(FLAT, EVERYTHING)


@lru_cache(maxsize=1024)
def growth_at_infinity(expr: sp.Expr, side: int, log_start: int) -> Growth:
    """Where side * x is past 2**log_start, which is at least 1."""
    return _Approach(side, log_start, False).whole(expr)


@lru_cache(maxsize=1024)
def growth_near(expr: sp.Expr, point: sp.Expr, side: int, log_start: int) -> Growth:
    """Within 2**-log_start of an exact point, on one side of it."""
    return _Approach(1, log_start, True).whole(seen_from(expr, point, side))


def sign_of_tail(expr: sp.Expr, start: arb, side: int) -> int:
    """The sign that it is proved to keep from x = `start` outward on that side, or else 0."""
    for rescaled, slope, intercept in _rescalings(expr) if start.is_finite() else ():
        way = side * (sign_of(slope) or 0)
        if (s := (way * (ball(slope) * start + ball(intercept))).lower()) >= 1:
            factor = growth_at_infinity(rescaled, way, int(size(s)) - 1).factor
            if factor.lower > 0 or factor.upper < 0:
                return 1 if factor.lower > 0 else -1
    return 0


@lru_cache(maxsize=256)
def _rescalings(expr: sp.Expr) -> list[tuple[sp.Expr, sp.Expr, sp.Expr]]:
    """In its first function's argument, since tanh(1000 x) is far out at x = 0.1; then in x."""
    arguments = (part.args[-1] for part in sp.preorder_traversal(expr) if row_of(part))
    lines = (line for u in arguments if varies(u) and (line := linear(u)))
    plain = sp.S.One, sp.S.Zero
    return [
        (spelt_out(expr.xreplace({x: (x - b) / a})), a, b)
        for a, b in dict.fromkeys([next(lines, plain), plain])
    ]


class _Approach:
    def __init__(self, side: int, log_start: int, to_zero: bool) -> None:
        self._side, self._to_zero, self._start = side, to_zero, power_of_two(log_start)
        sizes = (ZERO, power_of_two(-log_start)) if to_zero else (self._start, INFINITY)
        domain = Interval(*sizes, True)
        self._plain = Intervals(domain if side > 0 else -domain)
        self._sign = hull([arb(side)])
        self._known = {x: Growth(Rate(power=sp.S(-1 if to_zero else 1)), self._sign)}
        self._depth, self._work = 0, 0

    def whole(self, expr: sp.Expr) -> Growth:
        with precision(_BITS):
            try:
                return self(self._plain.branch(expr))
            except Undefined:
                return UNBOUNDED

    def __call__(self, expr: Any) -> Growth:
        if expr not in self._known:
            self._known[expr] = Growth(FLAT, self._plain(expr))  # a rule may lead back here
            self._known[expr] = self._best(expr)
        return self._known[expr]

    def _best(self, expr: Any) -> Growth:
        plain = Growth(FLAT, self._plain(expr))
        if plain.is_sharp or not varies(expr):
            return plain
        best = plain
        for found in self._attempts(expr):
            if found.is_sharp:
                return found
            if not best.factor.is_finite:
                best = found if found.factor.is_finite or best is plain else best
            elif found.factor.is_finite and _slower(found.rate) < _slower(best.rate):
                best = found
        lower, upper, _ = plain.factor
        signs = Interval(ZERO if lower >= 0 else -INFINITY, ZERO if upper <= 0 else INFINITY)
        if best.rate.trend > 0 and not best.factor.is_finite:  # it may be bounded on one side
            signs = signs.meet(plain.scaled(best.rate, self._start))
        return best._replace(factor=best.factor.meet(signs))

    def _attempts(self, expr: Any) -> Iterator[Growth]:
        """By its structure; then, if its terms may cancel, by whatever takes that out."""
        yield self._structure(expr)
        if expr.is_Mul or expr.is_Pow or isinstance(expr, sp.exp) or is_gated(expr):
            return
        if self._depth >= _MOST_DERIVATIVES or operations(expr) > _MOST_OPERATIONS:
            return
        if self._work > _MOST_WORK:
            return
        if 0 in self._plain(expr)._replace(open=False).signs and self._vanishes(expr):
            yield self._by_slope(expr)
        if expr.is_Add:
            yield from (self._nested(other) for other in _rearranged(expr))

    def _nested(self, expr: sp.Expr) -> Growth:
        self._depth += 1
        self._work += operations(expr)
        try:
            return self(expr)
        finally:
            self._depth -= 1

    def _vanishes(self, expr: sp.Expr) -> bool:
        if any(varies(power.exp) for power in expr.atoms(sp.Pow)):
            return False  # SymPy takes 0^0 for 1
        if (bound := self._structure(expr)).factor.is_finite and bound.rate.trend < 0:
            return True
        if self._to_zero and not self._is_continuous(expr):
            return False
        return bool(expr.xreplace({x: sp.S.Zero if self._to_zero else self._side * sp.oo}) == 0)

    def _is_continuous(self, expr: sp.Expr) -> bool:
        """SymPy takes 0 times anything for 0, and gives a value at a jump."""
        return all(self._plain(part).is_finite for part in sp.preorder_traversal(expr))

    def _by_slope(self, expr: sp.Expr) -> Growth:
        """L'Hopital's rule: what tends to 0 is the integral of its slope from there."""
        chain = (
            Growth(Rate(power=sp.S(-2)), self._sign) if self._to_zero else Growth(FLAT, -self._sign)
        )
        return self._nested(derivative(expr)).times(chain).integral(self._start)

    def _structure(self, expr: Any) -> Growth:
        if expr.is_Add:
            return self._combined(expr.args, lambda parts: reduce(Interval.plus, parts))
        if expr.is_Mul:
            return reduce(Growth.times, map(self, expr.args))
        if expr.is_Pow and varies(expr.exp):
            return self._exponential(expr.exp * sp.log(expr.base))
        u = expr.args[-1] if row_of(expr) else expr.args[0]
        if expr.is_Pow:
            rate, factor, explodes = self(u)
            return Growth(rate.raised(expr.exp), factor.power(ball(expr.exp)), explodes)
        if isinstance(expr, sp.exp):
            return self._exponential(u)
        if isinstance(expr, sp.sinh | sp.cosh):
            return self((sp.exp(u) + (1 if isinstance(expr, sp.cosh) else -1) * sp.exp(-u)) / 2)
        if isinstance(expr, Expm1):
            return self(sp.exp(u) - 1)
        if isinstance(expr, Erfcx):
            return self(sp.exp(u**2)).times(self(Erfc(u)))
        if isinstance(expr, ErfcxFall):
            return self(2 / sp.sqrt(sp.pi) - 2 * u * Erfcx(u))
        if isinstance(expr, sp.log | Log1p):
            return self._logarithm(self(u + int(isinstance(expr, Log1p))))
        if (envelope := _envelope(expr)) is not None:
            return self(spelt_out(envelope)).times(Growth(FLAT, Interval(-ONE, ONE)))
        return self._gate(expr)

    def _gate(self, expr: Any) -> Growth:
        if isinstance(expr, sp.Abs):
            inner = self(expr.args[0])
            return inner._replace(factor=abs(inner.factor))
        if isinstance(expr, sp.floor):
            return self._combined(
                [*expr.args, -sp.S.One], lambda parts: union([parts[0], parts[0].plus(parts[1])])
            )
        if isinstance(expr, sp.Max | sp.Min):
            return self._combined(expr.args, union)
        if isinstance(expr, sp.Piecewise):
            return self._combined([value for value, _ in expr.args], union)
        return UNBOUNDED

    def _combined(self, terms: Any, combine: Any) -> Growth:
        """In units of the fastest term."""
        parts = [self(term) for term in terms]
        top = max((part.rate for part, term in zip(parts, terms) if term != 0), key=_slower)
        factors = [
            part.scaled(top, self._start) if term != 0 else part.factor
            for part, term in zip(parts, terms)
        ]
        return Growth(top, combine(factors), any(part.explodes for part in parts))

    def _exponential(self, u: sp.Expr) -> Growth:
        terms = sp.Add.make_args(u if self._to_zero else _multiplied_out(u))
        powers = [(term, *term.as_coeff_exponent(x)) for term in terms]
        exact = {
            term: Rate(*(c * self._side**n if n == k else sp.S.Zero for k in (2, 1)))
            for term, c, n in powers
            if n in (1, 2) and not varies(c) and not self._to_zero
        }
        rate = reduce(Rate.times, exact.values(), FLAT)
        rest = self(sp.Add(*(term for term in terms if term not in exact)))
        falling = rest.factor.upper < 0 and rest.rate.trend > 0
        if (values := rest.scaled(FLAT, self._start)).upper.is_finite() and not falling:
            return Growth(rate, image(TABLE[sp.exp], values))
        for n in (2, 1) if falling else (1, 2):
            if (top := rest.scaled(Rate(power=sp.S(n)), self._start).upper) < (
                0 if falling else _LARGEST_RATE
            ):
                most = rational(top.max(-_LARGEST_RATE))
                return Growth(
                    rate.times(Rate(most, 0 * most) if n == 2 else Rate(linear=most)), _UP_TO_ONE
                )
        if falling:
            return Growth(rate, image(TABLE[sp.exp], values))
        return Growth(rate, Interval(ZERO, INFINITY), rest.factor.upper > 0 and rest.rate.trend > 0)

    def _logarithm(self, inner: Growth) -> Growth:
        rate = inner.rate
        top = 2 if sign_of(rate.quadratic) else 1 if sign_of(rate.linear) else _LOG_POWER
        unit = Rate(power=sp.S(top))
        # log(s) is at most s^q / (e q).
        log = Growth(
            Rate(power=_LOG_POWER), Interval.around(ZERO, 1 / (arb.const_e() * ball(_LOG_POWER)))
        )
        parts = [
            Growth(FLAT, image(TABLE[sp.log], inner.factor)),
            log.times(Growth(FLAT, hull([ball(rate.power)]))),
            *(
                Growth(Rate(power=sp.S(n)), hull([ball(c)]))
                for n, c in zip((2, 1), rate)
                if sign_of(c)
            ),
        ]
        return Growth(
            unit, reduce(Interval.plus, (part.scaled(unit, self._start) for part in parts))
        )


def _envelope(expr: Any) -> sp.Expr | None:
    """A simpler bound on its size. For 1F1 it is termwise, after Kummer's transformation."""
    if isinstance(expr, sp.hyper) and len(expr.ap) == len(expr.bq) == 1 and expr.bq[0].is_positive:
        (a,), (b,), z = expr.ap, expr.bq, expr.argument
        degree = sp.ceiling(sp.Max(abs(a), abs(b - a), b) - b)
        return (1 + abs(z) / b) ** degree * (1 + sp.exp(z))
    row = row_of(expr)
    return row.envelope(expr.args[-1]) if row and row.envelope else None


def _multiplied_out(u: sp.Expr) -> sp.Expr:
    return sp.expand(u, power_exp=False, log=False) if operations(u) < 30 else u


def _rearranged(total: sp.Add) -> Iterator[sp.Expr]:
    """Over one denominator; and for a root less a like term, by the conjugate."""
    above, below = sp.fraction(sp.together(total))
    if varies(below):
        shared, rest = sp.factor_terms(above).as_independent(sp.Add, as_Add=False)
        yield shared * sp.expand(rest) / below
    for term in total.args:
        if any(factor.is_Pow and factor.exp == sp.S.Half for factor in sp.Mul.make_args(term)):
            yield sp.expand(term**2 - (total - term) ** 2) / (2 * term - total)
            return

"""The values that an expression takes while x runs over an interval, and the branches it is on.

A gate whose argument keeps one sign there is replaced by its branch. One that may switch is listed,
so that the caller can cut the interval at that place.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import combinations
from typing import Any, NamedTuple

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball, method_of, sign_of, truth, value_at
from npnsym.analysis.intervals import Interval, hull, image, union
from npnsym.analysis.precision import INFINITY, ZERO, Undefined
from npnsym.analysis.spelling import derivative, is_gated, operations, rebuilt, spelt_out, varies
from npnsym.analysis.switches import singular_parts
from npnsym.elementary.table import TABLE, Elementary, row_of
from npnsym.symbols import x

_MOST_DERIVATIVES = 8
_MOST_OPERATIONS = 400  # in an expression whose slope is worth enclosing


class Switch(NamedTuple):
    """A smooth `argument` that may cross `level`; with no level, any whole number."""

    argument: sp.Expr
    level: sp.Expr | None


class Intervals:
    """Spelt-out expressions, while x stays in `domain`.

    On the way it lists the `kinks` that it could not rule out, and the `edges`: places where a part
    may be infinite or not real. What it returns holds wherever the expression is real.
    """

    def __init__(
        self, domain: Interval, hidden_sign: Callable[[sp.Expr], int] | None = None
    ) -> None:
        """`hidden_sign` may prove a sign that terms with one limit hide, in a tail or at 0/0."""
        self.domain, self._hidden_sign = domain, hidden_sign
        self.kinks: list[Switch] = []
        self.edges: list[Switch] = []
        self._known: dict[sp.Expr, Interval] = {x: domain}
        self._sharp: set[sp.Expr] = set()

    @property
    def count(self) -> int:
        """Of the parts that have been enclosed."""
        return len(self._known)

    def __call__(self, expr: Any) -> Interval:
        if (values := self._known.get(expr)) is None:
            values = self._known[expr] = self._enclosed(expr)
        return values

    def _enclosed(self, expr: Any) -> Interval:
        if not varies(expr):
            value = ball(expr)
            return Interval.around(value, value)
        if expr.is_Add or expr.is_Mul:
            whole, denominator = _cleared(expr)
            if denominator > 1:
                return self(whole).over(denominator)
            return reduce(Interval.plus if expr.is_Add else Interval.times, map(self, expr.args))
        if expr.is_Pow:
            return self._power(expr.base, expr.exp)
        if row := row_of(expr):
            return self._function(expr, row)
        if isinstance(expr, sp.hyper):
            value = ball(expr, {expr.argument: self(expr.argument).as_ball()})
            return Interval.around(value, value)
        return self._gate(expr)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Interval:
        if exponent.is_Integer:
            if exponent < 0 and 0 in self._signs(
                base, Switch(base, sp.S.Zero), self.edges, touch=True
            ):
                self._require(not (self(base).lower == 0 == self(base).upper))
            return self(base).power(ball(exponent))
        self._keep_within(base, sp.S.Zero, 1, touch=not exponent.is_positive)
        if not varies(exponent):
            return self(base).power(ball(exponent))
        logarithm = image(TABLE[sp.log], self(base))
        return image(TABLE[sp.exp], logarithm.times(self(exponent)))

    def _function(self, expr: sp.Expr, row: Elementary) -> Interval:
        *parameters, u = expr.args
        for end, side in zip(row.domain, (1, -1)):
            if end.is_finite:
                self._keep_within(u, end, side, touch=not all(e.is_finite for e in row.range))
        inside, fixed = self(u), [ball(parameter) for parameter in parameters]
        values = image(row, inside, fixed)
        if isinstance(expr, sp.gamma | sp.polygamma) and inside.lower == -INFINITY:
            self.edges.append(Switch(u, None))
        if row.trend or not inside.is_finite:
            return values
        if not values.is_finite:
            self.edges.append(Switch(u, None))  # gamma's poles, for one
        elif inside.width < 4:
            slope = value_at(derivative(expr.func(*parameters, x)), inside.as_ball())
            if slope > 0 or slope < 0:
                ends = (method_of(row, arb)(end, *fixed) for end in inside[:2])
                return hull(ends, inside.open).meet(values._replace(open=inside.open))
        return values

    def _keep_within(self, u: sp.Expr, end: sp.Expr, side: int, touch: bool) -> None:
        """`u` must be on that side of `end`. Unless `touch`, it is harmless to reach it."""
        signs = self._signs(u - end if end else u, Switch(u, end), self.edges, touch)
        self._require(signs != {-side})
        self.edges += [Switch(u, end)] if signs == {0, -side} else []
        if end:
            self._known[u] = self(u).meet(self(u - end).plus(self(end)))

    @staticmethod
    def _require(real: bool) -> None:
        if not real:
            raise Undefined

    def _gate(self, expr: Any) -> Interval:
        if isinstance(expr, sp.Piecewise):
            possible = []
            for value, condition in expr.args:
                holds = truth(condition, lambda u: self(u).signs)
                possible += [] if holds is False else [self(value)]
                if holds:
                    return union(possible)
            self._require(bool(possible))
            return union(possible)
        parts = [self(argument) for argument in expr.args]
        u = parts[0]
        if isinstance(expr, sp.Abs):
            return abs(u)
        if isinstance(expr, sp.Max | sp.Min):
            pick = max if isinstance(expr, sp.Max) else min
            lowers, uppers, opens = zip(*parts)
            return Interval(pick(lowers), pick(uppers), all(opens))
        if isinstance(expr, sp.floor):
            top = u.upper.ceil() - 1 if u.open else u.upper.floor()
            return Interval.around(u.lower.floor(), top)
        return hull(ball(expr.func(side, *expr.args[1:])) for side in u.signs)

    def branch(self, expr: Any) -> Any:
        """The same function on this domain, without the gates that stay on one side there."""
        if not is_gated(expr):
            return expr
        if isinstance(expr, sp.Piecewise):
            for place, (value, condition) in enumerate(expr.args):
                holds = truth(condition, lambda u: self._kink_signs(self.branch(u)))
                if holds:
                    return self.branch(value)
                if holds is None:
                    return sp.Basic.__new__(sp.Piecewise, *expr.args[place:]) if place else expr
            raise Undefined
        for factor in expr.args if expr.is_Mul else ():
            if isinstance(factor, sp.Heaviside | sp.Max) and self.branch(factor) == 0:
                return sp.S.Zero  # the rest need not even be real here
        parts = [self.branch(argument) for argument in expr.args]
        if isinstance(expr, sp.Max | sp.Min):
            return self._extreme(expr, parts)
        if isinstance(expr, sp.floor) and (level := self._floor(parts[0])) is not None:
            return level
        if isinstance(expr, sp.Abs):
            signs = self._kink_signs(parts[0], harmless=0)
            if not {-1, 1} <= signs:
                return -parts[0] if -1 in signs else parts[0]
        if (
            isinstance(expr, sp.sign | sp.Heaviside)
            and len(signs := self._kink_signs(parts[0])) == 1
        ):
            return expr.func(*signs, *parts[1:])
        return rebuilt(expr, parts)

    def _extreme(self, expr: sp.Max | sp.Min, parts: list[sp.Expr]) -> sp.Expr:
        wanted, kept = 1 if isinstance(expr, sp.Max) else -1, dict.fromkeys(parts)
        for a, b in combinations(list(kept), 2):
            if a in kept and b in kept:
                signs = self._kink_signs(a - b, harmless=0)
                if not {-1, 1} <= signs:
                    del kept[b if wanted in signs else a]
        if len(kept) == 1:
            return next(iter(kept))
        return rebuilt(expr, parts) if len(kept) == len(parts) else expr.func(*kept, evaluate=False)

    def _floor(self, u: sp.Expr) -> sp.Integer | None:
        if not varies(u):
            level = ball(sp.floor(u, evaluate=False))
            return sp.Integer(int(level.fmpz())) if level.is_exact() else None
        gate = sp.floor(u, evaluate=False)
        levels = self._gate(gate)
        if levels.width > 1 and not is_gated(u):
            first, last = (value.floor() for value in self._at_ends(u))
            if not abs(first - last) > 0 and self._sharpen(u):
                levels = self._gate(gate)
        if not levels.width <= 1:
            self.kinks += [] if is_gated(u) else [Switch(u, None)]
            return None
        top = sp.Integer(int(levels.upper.fmpz()))
        signs = {1} if levels.width == 0 else self._kink_signs(spelt_out(u - top), harmless=1)
        return top if -1 not in signs else top - 1 if signs == {-1} else None

    def _kink_signs(self, u: sp.Expr, harmless: int | None = None) -> set[int]:
        """Its signs almost everywhere. A zero may be `harmless` beside one sign, or (0) both."""
        if not varies(u):
            return {sign_of(u) or 0}
        signs = self(u).signs
        if len(signs) == 2 and 0 in signs:
            if harmless is not None and -harmless not in signs - {0}:
                return signs
            if self._is_never_flat(u):
                return signs - {0}
        return self._signs(u, Switch(u, sp.S.Zero), self.kinks, touch=harmless != 0)

    def _is_never_flat(self, u: sp.Expr) -> bool:
        """An analytic function that is not 0 somewhere has only isolated zeros."""
        if is_gated(u) or any(0 in self(v).signs for v in singular_parts(u)):
            return False
        return any(abs(value) > 0 for value in self._at_ends(u))

    def _signs(self, u: sp.Expr, switch: Switch, doubts: list[Switch], touch: bool) -> set[int]:
        """The signs that `u` may take. If they are several, that is a doubt."""

        def is_settled(signs: set[int]) -> bool:
            return len(signs) == 1 or not (touch or {-1, 1} <= signs)

        if not is_settled(signs := self(u).signs) and not is_gated(u):
            first, last = self._at_ends(u)
            if not first * last < 0 and self._sharpen(u):
                signs = self(u).signs
        if not is_settled(signs) and (doubts is self.edges or not is_gated(u)):
            doubts.append(switch)
        return signs

    def _at_ends(self, u: sp.Expr) -> list[arb]:
        return [value_at(u, end) for end in self.domain[:2]]

    def _sharpen(self, u: sp.Expr, depth: int = 0) -> bool:
        """Where x stands more than once, the plain enclosure is too wide. Use the slope of `u`."""
        if u in self._sharp or _occurrences(u) < 2:
            return False
        self._sharp.add(u)
        if (
            side := self._hidden_sign(u)
            if self._hidden_sign and not depth and 0 in self(u).signs
            else 0
        ):
            half = Interval(ZERO, INFINITY, True)
            self._known[u] = (half if side > 0 else -half).meet(self(u))
        if side or not self.domain.is_finite or operations(u) > _MOST_OPERATIONS:
            return bool(side)
        check = Intervals(self.domain)
        if not check(u).is_finite or check.edges:
            return False
        plain, slope = self(u), derivative(u)
        edges = len(self.edges)
        closing = self(slope).width * self.domain.width < plain.width
        if {-1, 1} <= self(slope).signs and closing and depth < _MOST_DERIVATIVES:
            self._sharpen(slope, depth + 1)
        del self.edges[edges:]
        if not {-1, 1} <= self(slope).signs:
            strict = 0 not in self(slope).signs or self._is_never_flat(slope)
            found = hull(self._at_ends(u), self.domain.open and strict)
        else:
            middle = self.domain.as_ball().mid()
            steps = self.domain.plus(Interval(middle.neg(True), middle.neg(True)))
            found = hull([value_at(u, middle)]).plus(self(slope).times(steps))
        self._known[u] = found.meet(plain)
        return True


@lru_cache(maxsize=4096)
def _occurrences(expr: sp.Basic) -> int:
    return int(expr == x) + sum(map(_occurrences, expr.args))


@lru_cache(maxsize=4096)
def _cleared(expr: sp.Expr) -> tuple[sp.Expr, int]:
    """Over one denominator, so that (3 tanh(x) + 7)/10 is seen to stay below 1."""
    parts = [term.as_coeff_Mul(rational=True) for term in sp.Add.make_args(expr)]
    denominator = int(sp.ilcm(1, *(number.q for number, _ in parts)))
    if denominator & (denominator - 1) == 0:
        return expr, 1
    return sp.Add(*(number * denominator * rest for number, rest in parts)), denominator

"""Rational functions whose denominators are kept as products of known factors.

Every denominator in a derivation is a variance or a determinant that the rules themselves made,
so trial division cancels all there is to cancel, and no greatest common divisor is ever taken.
"""

from collections.abc import Iterable
from functools import lru_cache
from heapq import heappop, heappush
from typing import Any

import sympy as sp
from sympy.polys.rings import PolyElement, PolyRing

from npnsym.inputs import limits

Powers = dict[int, int]  # of the field's factors, by their index


@lru_cache(maxsize=64)
def _ring(size: int) -> PolyRing:
    return PolyRing(sp.symbols(f"g:{size}"), sp.QQ)


def _generators(expr: sp.Expr, found: dict[sp.Expr, None]) -> None:
    if expr.is_Add or expr.is_Mul:
        for argument in expr.args:
            _generators(argument, found)
    elif expr.is_Pow and expr.exp.is_Integer:
        _generators(expr.base, found)
    elif not expr.is_Rational:
        found[expr] = None


class Field:
    """The rational functions of whatever is not rational in `exprs`. The first generator is I."""

    def __init__(self, exprs: Iterable[sp.Expr]) -> None:
        found = {sp.I: None}
        for expr in exprs:
            _generators(expr, found)
        self.generators: list[sp.Expr] = list(found)
        self.ring = _ring(len(found))
        self.factors: list[PolyElement] = list(self.ring.gens)
        self.zero, self.one = Ratio(self, self.ring.zero, {}), Ratio(self, self.ring.one, {})
        self._known = {g: Ratio(self, p, {}) for g, p in zip(self.generators, self.ring.gens)}
        self._signed: set[int] = set()
        self._work = 0

    def times(self, a: PolyElement, b: PolyElement) -> PolyElement:
        self.spend(len(a) * len(b))
        return a * b

    def spend(self, products: float) -> None:
        """Count products of terms, so that a formula too long to use is refused in seconds."""
        self._work += int(products)
        limits.require(self._work, limits.WORK, "The work of deriving this formula")

    def __call__(self, expr: sp.Expr) -> "Ratio":
        if expr not in self._known:
            self._known[expr] = self._converted(expr)
        return self._known[expr]

    def _converted(self, expr: sp.Expr) -> "Ratio":
        if expr.is_Rational:
            return Ratio(self, self.ring.ground_new(sp.QQ(expr.p, expr.q)), {})
        if expr.is_Add:
            return sum(map(self, expr.args), self.zero)
        if expr.is_Pow:
            base = self(expr.base) if expr.exp > 0 else self(expr.base).inverse()
            if expr.exp < 0 and not expr.base.is_positive:
                self._signed.update(base.below)
            n = abs(int(expr.exp))
            return Ratio(self, base.above**n, {k: n * power for k, power in base.below.items()})
        product = self.one
        for factor in expr.args:
            product *= self(factor)
        return product

    def is_signed(self, index: int) -> bool:
        """Whether a factor may be negative. The variances and determinants are not."""
        generator = index < len(self.generators) and not self.generators[index].is_positive
        return generator or index in self._signed

    def factorised(self, poly: PolyElement) -> tuple[Any, Powers, PolyElement]:
        """A nonzero polynomial as a positive number, powers of known factors, and the rest."""
        least = tuple(map(min, zip(*poly)))
        powers = {k: n for k, n in enumerate(least) if n}
        if powers:
            poly = poly.quo_term((least, sp.QQ.one))
        for index in range(len(least), len(self.factors)):
            while len(poly) > 1 and (quotient := divided(poly, self.factors[index])) is not None:
                poly, powers[index] = quotient, powers.get(index, 0) + 1
        content, rest = poly.primitive()
        return content, powers, rest

    def powers_of(self, poly: PolyElement) -> tuple[Any, Powers]:
        """As `factorised`, with the rest becoming a known factor."""
        content, powers, rest = self.factorised(poly)
        if rest.is_ground:
            return content * rest.LC, powers
        self.factors.append(rest)
        return content, {**powers, len(self.factors) - 1: 1}


def divided(poly: PolyElement, factor: PolyElement) -> PolyElement | None:
    """The exact quotient, if there is one. Unlike `div`, this stops at the first misfit."""
    ring, lead = poly.ring, min(factor)
    # The quotient's degree in each variable is known beforehand.
    room = ring.monomial_div(*(tuple(map(max, zip(*p))) for p in (poly, factor)))
    if room is None or ring.monomial_div(max(poly), max(factor)) is None:
        return None
    left, quotient = dict(poly), ring.zero.copy()
    queue = sorted(left)
    while queue:
        least = heappop(queue)
        if not left[least]:
            continue
        monomial = ring.monomial_div(least, lead)
        if monomial is None or ring.monomial_div(room, monomial) is None:
            return None
        quotient[monomial] = weight = left[least] / factor[lead]
        for part, value in factor.items():
            key = ring.monomial_mul(part, monomial)
            if key not in left:
                heappush(queue, key)
            left[key] = left.get(key, 0) - weight * value
    return quotient


class Ratio:
    """`above`, over the product of the factors in `below`."""

    __slots__ = ("above", "below", "field")

    def __init__(self, field: Field, above: PolyElement, below: Powers) -> None:
        self.field, self.above, self.below = field, above, below if above else {}

    def __bool__(self) -> bool:
        return bool(self.above)

    def __neg__(self) -> "Ratio":
        return Ratio(self.field, -self.above, self.below)

    def __add__(self, other: "Ratio") -> "Ratio":
        if not self or not other:
            return self or other
        if self.below == other.below:
            return Ratio(self.field, self.above + other.above, self.below)
        below = {
            k: max(self.below.get(k, 0), other.below.get(k, 0)) for k in self.below | other.below
        }
        return Ratio(self.field, self._lifted(below) + other._lifted(below), below)

    def _lifted(self, below: Powers) -> PolyElement:
        above = self.above
        for index, power in below.items():
            if missing := power - self.below.get(index, 0):
                above = self.field.times(above, self.field.factors[index] ** missing)
        return above

    def __sub__(self, other: "Ratio") -> "Ratio":
        return self + -other

    def __mul__(self, other: Any) -> "Ratio":
        if not isinstance(other, Ratio):
            return Ratio(self.field, self.above.mul_ground(other), self.below)
        if not self or not other:
            return self.field.zero
        below = self.below or other.below
        if self.below and other.below:
            below = {
                k: self.below.get(k, 0) + other.below.get(k, 0) for k in self.below | other.below
            }
        return Ratio(self.field, self.field.times(self.above, other.above), below)

    def inverse(self) -> "Ratio":
        content, powers = self.field.powers_of(self.above)
        top = Ratio(self.field, self.field.ring.ground_new(1 / content), {})._lifted(self.below)
        return Ratio(self.field, top, powers).reduced()

    def reduced(self) -> "Ratio":
        above, below = self.above, {}
        for index, power in self.below.items():
            while power and (quotient := divided(above, self.field.factors[index])) is not None:
                above, power = quotient, power - 1
            if power:
                below[index] = power
        return Ratio(self.field, above, below)

    def parts(self) -> tuple["Ratio", "Ratio"]:
        """The real and the imaginary part."""
        ring = self.field.ring
        parts: tuple[dict[Any, Any], dict[Any, Any]] = ({}, {})
        for (turns, *rest), weight in self.above.items():
            part, key = parts[turns % 2], (0, *rest)
            part[key] = part.get(key, 0) + (-weight if turns % 4 > 1 else weight)
        real, imaginary = (
            Ratio(self.field, ring.from_dict(p), self.below).reduced() for p in parts
        )
        return real, imaginary

    def split(self, keeps: Any) -> tuple["Ratio", "Ratio"]:
        """The terms whose monomial `keeps` accepts, and the others."""
        kept = self.field.ring.from_dict({m: w for m, w in self.above.items() if keeps(m)})
        first, second = (
            Ratio(self.field, p, self.below).reduced() for p in (kept, self.above - kept)
        )
        return first, second

    def key(self) -> tuple[Any, ...]:
        """Hashable, and equal for equal reduced ratios."""
        return frozenset(self.above.items()), frozenset(self.below.items())

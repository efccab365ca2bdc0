"""Rational functions whose denominators are kept as products of known factors.

Every denominator in a derivation is a variance or a determinant that the rules themselves made,
so trial division cancels all there is to cancel, and the sign of each factor is known.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import sympy as sp
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx
from flint.utils.flint_exceptions import DomainError

from npnsym.inputs import limits

Powers = dict[int, int]  # of the field's factors, by their index
HALF = fmpq(1, 2)

_TERMS_IN_A_UNIT = 12  # products of terms that FLINT makes in a unit of work


def _generators(expr: sp.Expr, found: dict[sp.Expr, None]) -> None:
    if expr.is_Add or expr.is_Mul:
        for argument in expr.args:
            _generators(argument, found)
    elif expr.is_Pow and expr.exp.is_Integer:
        _generators(expr.base, found)
    elif _is_root(expr):
        found[sp.sqrt(expr.base)] = None
    elif not expr.is_Rational:
        found[expr] = None


def _is_root(expr: sp.Expr) -> bool:
    """An odd power of the square root of a positive symbol."""
    is_half = expr.is_Pow and expr.exp.is_Rational and expr.exp.q == 2
    return bool(is_half and expr.base.is_Symbol and expr.base.is_positive)


def to_sympy(number: fmpq) -> sp.Rational:
    return sp.Rational(int(number.p), int(number.q))


class Field:
    """The rational functions of whatever is not rational in `exprs`.

    The first generator is I. It is a symbol like the others until `Ratio.parts` is called.
    """

    def __init__(self, exprs: Iterable[sp.Expr]) -> None:
        found = {sp.I: None}
        for expr in exprs:
            _generators(expr, found)
        self.generators: list[sp.Expr] = list(found)
        self.ring = fmpq_mpoly_ctx.get(("g", len(found)), "lex")
        self.factors: list[fmpq_mpoly] = list(self.ring.gens())
        self.zero, self.one = (Ratio(self, self.ring.constant(n), {}) for n in (0, 1))
        self._known = {g: Ratio(self, p, {}) for g, p in zip(self.generators, self.factors)}
        self._signed: set[int] = set()
        self.work = 0.0
        self._known |= {g.base: self(g) * self(g) for g in self.generators if _is_root(g)}

    def times(self, a: fmpq_mpoly, b: fmpq_mpoly) -> fmpq_mpoly:
        self.spend(2 + len(a) * len(b) / _TERMS_IN_A_UNIT)
        return a * b

    def spend(self, work: float) -> None:
        """In units of about a microsecond, so that a formula too long to use is soon refused."""
        self.work += work
        limits.require(self.work, limits.WORK, "The work of deriving this formula")

    def __call__(self, expr: sp.Expr) -> "Ratio":
        if expr not in self._known:
            self._known[expr] = self._converted(expr)
        return self._known[expr]

    def _converted(self, expr: sp.Expr) -> "Ratio":
        if expr.is_Rational:
            return Ratio(self, self.ring.constant(fmpq(expr.p, expr.q)), {})
        if expr.is_Add:
            return sum(map(self, expr.args), self.zero)
        if expr.is_Pow:
            base = self(sp.sqrt(expr.base) if _is_root(expr) else expr.base)
            base = base if expr.exp > 0 else base.inverse()
            if expr.exp < 0 and not expr.base.is_positive:
                self._signed.update(k for k in base.below if k >= len(self.generators))
            n = abs(expr.exp.p)
            return Ratio(self, base.above**n, {k: n * power for k, power in base.below.items()})
        return reduce(Ratio.__mul__, map(self, expr.args))

    def is_signed(self, index: int) -> bool:
        """Whether a factor may be negative. The variances and determinants are not."""
        generator = index < len(self.generators) and not self.generators[index].is_positive
        return generator or index in self._signed

    def factorised(self, poly: fmpq_mpoly) -> tuple[fmpq, Powers, fmpq_mpoly]:
        """A nonzero polynomial as a positive number, powers of known factors, and the rest."""
        shared = poly.term_content()
        powers = {k: int(n) for k, n in enumerate(shared.degrees()) if n}
        poly = poly / shared
        for index in range(len(self.generators), len(self.factors)):
            while len(poly) > 1 and (quotient := _divided(poly, self.factors[index])) is not None:
                poly, powers[index] = quotient, powers.get(index, 0) + 1
        content = abs(reduce(fmpq.gcd, poly.coeffs()))
        return content, powers, poly / content

    def powers_of(self, poly: fmpq_mpoly, below: Powers) -> tuple[fmpq, Powers]:
        """As `factorised`, for the numerator of a ratio. The rest becomes a known factor."""
        content, powers, rest = self.factorised(poly)
        if rest.is_constant():
            return content * rest.leading_coefficient(), powers
        # The ratio is positive, so the rest has the sign of its other factors.
        if any(n % 2 and self.is_signed(k) for k, n in (*powers.items(), *below.items())):
            self._signed.add(len(self.factors))
        self.factors.append(rest)
        return content, {**powers, len(self.factors) - 1: 1}

    def complex_parts(self, poly: fmpq_mpoly) -> tuple[fmpq_mpoly, fmpq_mpoly]:
        unit = self.factors[0]
        return divmod(poly % (unit * unit + 1), unit)[::-1]

    def as_expr(self, poly: fmpq_mpoly) -> sp.Expr:
        return sp.Add(
            *(
                sp.Mul(to_sympy(weight), *(g ** int(n) for g, n in zip(self.generators, ns) if n))
                for ns, weight in poly.terms()
            )
        )


def _divided(poly: fmpq_mpoly, factor: fmpq_mpoly) -> fmpq_mpoly | None:
    try:
        return poly / factor
    except DomainError:
        return None


class Ratio:
    """`above`, over the product of the factors in `below`."""

    __slots__ = ("above", "below", "field")

    def __init__(self, field: Field, above: fmpq_mpoly, below: Powers) -> None:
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

    def _lifted(self, below: Powers) -> fmpq_mpoly:
        above = self.above
        for index, power in below.items():
            for _ in range(power - self.below.get(index, 0)):
                above = self.field.times(above, self.field.factors[index])
        return above

    def __sub__(self, other: "Ratio") -> "Ratio":
        return self + -other

    def __mul__(self, other: Any) -> "Ratio":
        if not isinstance(other, Ratio):
            return Ratio(self.field, self.above * other, self.below)
        if not self or not other:
            return self.field.zero
        below = self.below or other.below
        if self.below and other.below:
            below = {
                k: self.below.get(k, 0) + other.below.get(k, 0) for k in self.below | other.below
            }
        return Ratio(self.field, self.field.times(self.above, other.above), below)

    def inverse(self) -> "Ratio":
        content, powers = self.field.powers_of(self.above, self.below)
        top = (self.field.one * (1 / content))._lifted(self.below)
        return Ratio(self.field, top, powers).reduced()

    def reduced(self) -> "Ratio":
        above, below = self.above, {}
        for index, power in self.below.items():
            while power and (quotient := _divided(above, self.field.factors[index])) is not None:
                above, power = quotient, power - 1
            if power:
                below[index] = power
        return Ratio(self.field, above, below)

    def parts(self) -> tuple["Ratio", "Ratio"]:
        """The real and the imaginary part."""
        field, whole = self.field, self.reduced()
        for index, power in whole.below.items():
            if field.factors[index].degrees()[0]:
                re, im = field.complex_parts(field.factors[index])
                others = {k: n for k, n in whole.below.items() if k != index}
                norm = Ratio(field, re * re + im * im, {}).inverse()
                conjugate = norm * (re - im * field.factors[0])
                whole = reduce(
                    Ratio.__mul__, [conjugate] * power, Ratio(field, whole.above, others)
                )
        if not whole.above.degrees()[0] > 0:
            return whole, field.zero
        parts = field.complex_parts(whole.above)
        real, imaginary = (Ratio(field, part, whole.below).reduced() for part in parts)
        return real, imaginary

    def split(self, keeps: Callable[[Any], Any]) -> tuple["Ratio", "Ratio"]:
        """The terms whose monomial `keeps` accepts, and the others."""
        kept = self.field.ring.from_dict({m: w for m, w in self.above.terms() if keeps(m)})
        first, second = (
            Ratio(self.field, p, self.below).reduced() for p in (kept, self.above - kept)
        )
        return first, second

    def key(self) -> tuple[Any, ...]:
        """Hashable, and equal for equal reduced ratios."""
        return str(self.above), frozenset(self.below.items())

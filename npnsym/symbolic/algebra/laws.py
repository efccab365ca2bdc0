"""A Gaussian law with entries in a field, as conditioning and tilting change it.

Both are changes of rank one. An entry is worked out only when a rule asks for it.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.inputs.laws import MultiNormal
from npnsym.symbolic.algebra.ratios import HALF, Field, Ratio
from npnsym.symbolic.algebra.sums import Product, square_root
from npnsym.symbolic.algebra.writing import Writer
from npnsym.symbolic.normal_form import Polynomial, split_complex

Slopes = dict[int, Ratio]  # of a linear form, by the variable's place


class FieldLaw:
    def __init__(
        self, field: Field, mean: Callable[[int], Ratio], upper: Callable[[int, int], Ratio]
    ) -> None:
        self.field, self.mean, self._upper = field, cache(mean), cache(upper)

    @classmethod
    def of(cls, law: MultiNormal, field: Field) -> "FieldLaw":
        return cls(field, lambda i: field(law.mean[i]), lambda i, j: field(law.cov[i][j]))

    def cov(self, i: int, j: int) -> Ratio:
        return self._upper(min(i, j), max(i, j))

    def mean_along(self, slopes: Slopes) -> Ratio:
        return sum((a * self.mean(j) for j, a in slopes.items()), self.field.zero)

    def gain(self, i: int, slopes: Slopes) -> Ratio:
        """The covariance of one variable with the form."""
        return sum((a * self.cov(i, j) for j, a in slopes.items()), self.field.zero)

    def cov_along(self, first: Slopes, second: Slopes) -> Ratio:
        return sum((a * self.gain(i, second) for i, a in first.items()), self.field.zero)

    def updated(self, slopes: Slopes, shift: Ratio, stretch: Ratio) -> "FieldLaw":
        """With g the gains, the mean grows by g `shift` and the covariance by g g' `stretch`."""
        gain = cache(lambda i: self.gain(i, slopes))
        return FieldLaw(
            self.field,
            lambda i: (self.mean(i) + gain(i) * shift).reduced(),
            lambda i, j: (self.cov(i, j) + gain(i) * gain(j) * stretch).reduced(),
        )


class Tilted(NamedTuple):
    """E[exp(exponent) h] is `size` exp(I angle) times the mean of h under `law`.

    The angle is `phase`, less half the argument of each of the `determinants`.
    """

    law: FieldLaw
    size: Product
    phase: Ratio
    determinants: list[Ratio]

    def angle(self, writer: Writer) -> sp.Expr:
        arguments = (sp.atan2(*map(writer.ratio, d.parts()[::-1])) for d in self.determinants)
        return writer.ratio(self.phase) - sp.Add(*arguments) / 2


def tilted(law: FieldLaw, exponent: Polynomial) -> Tilted:
    """One square at a time. Each step's root is then on the branch that is continuous from 0."""
    field = law.field
    level, pivots = field.zero, (list[Ratio](), list[Ratio]())
    for part, unit in enumerate((field.one, field(sp.I))):
        quadratic = {n: split_complex(c)[part] for n, c in exponent.items() if sum(n) == 2}
        # Those that shrink the law go first, so that it is a law at every step.
        for weight, signs in sorted(_squares(quadratic), key=lambda own: sign_of(own[0]) or 0):
            slopes, rate = {j: field.one * s for j, s in signs.items()}, field(weight) * unit
            pivot = (field.one - rate * law.cov_along(slopes, slopes) * 2).reduced()
            stretch, centre = rate * pivot.inverse() * 2, law.mean_along(slopes)
            level = (level + stretch * centre * centre * HALF).reduced()
            law = law.updated(slopes, stretch * centre, stretch)
            pivots[part].append(pivot)
    pull = {n.index(1): field(c) for n, c in exponent.items() if sum(n) == 1}
    level = sum((field(c) for n, c in exponent.items() if not any(n)), level)
    if pull:
        level += law.mean_along(pull) + law.cov_along(pull, pull) * HALF
        law = law.updated(pull, field.one, field.zero)
    level, phase = level.parts()
    size = Product(field.one, level)
    if pivots[0]:
        size = size.times(square_root(_product(pivots[0]).inverse()))
    if not (chirps := pivots[1]):
        return Tilted(law, size, phase, [])
    modulus = sp.Add(*(Writer(field, ()).ratio(part) ** 2 for part in _product(chirps).parts()))
    # Each eigenvalue turns the determinant by less than a right angle.
    rank = min(len(chirps), len({j for n in quadratic for j, power in enumerate(n) if power}))
    size = size._replace(rest=size.rest * modulus ** sp.Rational(-1, 4))
    return Tilted(law, size, phase, [_product(chirps)] if rank <= 2 else chirps)


def _squares(quadratic: Polynomial) -> Iterator[tuple[sp.Expr, dict[int, int]]]:
    """As multiples of the squares of x, of x + y and of x - y."""
    for powers, weight in quadratic.items():
        i, *others = (j for j, n in enumerate(powers) if n)
        if weight != 0 and others:
            yield from ((side * weight / 4, {i: 1, others[0]: side}) for side in (1, -1))
        elif weight != 0:
            yield weight, {i: 1}


def _product(factors: list[Ratio]) -> Ratio:
    total = factors[0]
    for factor in factors[1:]:
        total = (total * factor).reduced()
    return total

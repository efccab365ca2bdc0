"""E[x^p y^q shape(X) shape(Y)] by three rules.

1. Tilt: the exponential moves into the Gaussian, changing its mean and covariance.
2. Stein: E[X h] = mean E[h] + cov E[h'] lowers a power. A gate's derivative is a normal density,
   which conditions the Gaussian on the gate's threshold and removes that gate.
3. Orthant: what is left is 1, a normal distribution function, or a bivariate one.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import sympy as sp

from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.normal import NormalCDF, NormalSpread
from npnsym.special.parts import (
    ImBivariateNormalCDF,
    ImNormalCDF,
    ReBivariateNormalCDF,
    ReNormalCDF,
)
from npnsym.symbolic.normal_form import Shape
from npnsym.symbolic.ratios import Ratio
from npnsym.symbolic.sums import Product, square_root
from npnsym.symbolic.writing import Writer

_HALF = sp.QQ(1, 2)
_DENSITY = 1 / sp.sqrt(2 * sp.pi)

Complex = tuple[sp.Expr, sp.Expr]


class Law(NamedTuple):
    """A Gaussian pair, with entries in a field."""

    mean: tuple[Ratio, Ratio]
    var: tuple[Ratio, Ratio]
    cov: Ratio

    def entry(self, i: int, j: int) -> Ratio:
        return self.var[i] if i == j else self.cov


def _pair(values: Iterator[Ratio]) -> tuple[Ratio, Ratio]:
    first, second = (value.reduced() for value in values)
    return first, second


class Stage:
    """The pair, conditioned on the thresholds of the gates that are not in `open_gates`."""

    def __init__(
        self,
        writer: Writer,
        shapes: Sequence[Shape],
        law: Law,
        open_gates: tuple[int, ...],
        density: Product,
        root: "Stage | None" = None,
    ) -> None:
        self._writer, self._shapes, self._law = writer, shapes, law
        self._open, self._density, self._root = open_gates, density, root or self
        self._field = writer.field
        self._children: dict[int, Stage] = {}
        self._moments: dict[tuple[int, ...], dict[Stage, Ratio]] = {(0, 0): {self: self._field.one}}

    @classmethod
    def of(cls, writer: Writer, shapes: Sequence[Shape], law: Law) -> "Stage":
        field = writer.field
        open_gates = tuple(i for i, shape in enumerate(shapes) if shape.gate)
        return cls(writer, shapes, law, open_gates, Product(field.one, field.zero))

    @cached_property
    def _tilt(self) -> tuple[Law, Ratio, Ratio]:
        """The tilted law; and its weight, as an exponent and a factor under a square root."""
        field, (mean, var, cov) = self._field, self._law
        a, b, c = ([field(shape[k]) for shape in self._shapes] for k in range(3))
        shrink = field.one
        if any(a):
            twice = [value * 2 for value in a]
            spread = (var[0] * var[1] - cov * cov).reduced()
            own = [field.one - twice[i] * var[i] for i in (0, 1)]
            shrink = (own[0] * own[1] - twice[0] * twice[1] * cov * cov).reduced().inverse()
            var = _pair((var[i] - twice[1 - i] * spread) * shrink for i in (0, 1))
            cov = (cov * shrink).reduced()
        pull = [b[i] + a[i] * mean[i] * 2 for i in (0, 1)]
        shift = [var[i] * pull[i] + cov * pull[1 - i] for i in (0, 1)]
        exponent = sum(
            (c[i] + (a[i] * mean[i] + b[i]) * mean[i] + pull[i] * shift[i] * _HALF for i in (0, 1)),
            field.zero,
        )
        return Law(_pair(mean[i] + shift[i] for i in (0, 1)), var, cov), exponent, shrink

    @property
    def tilted(self) -> Law:
        return self._tilt[0]

    def _gate(self, i: int, law: Law) -> tuple[Ratio, Ratio, Ratio]:
        """The gate's slope, and the mean and variance of what it compares with 0."""
        slope, offset, noise = map(self._field, self._shapes[i].gate or ())
        return (
            slope,
            (slope * law.mean[i] + offset).reduced(),
            (slope * slope * law.var[i] + noise).reduced(),
        )

    def _child(self, i: int) -> "Stage":
        if self._open == (0,) and self is not self._root:
            # Both orders of conditioning end at the same stage, which must have one form.
            return self._root._child(0)._child(1)
        if i not in self._children:
            law = self._law
            slope, gap, spread = self._gate(i, law)
            precision = spread.inverse()
            gains = [slope * law.entry(i, j) for j in (0, 1)]
            conditioned = Law(
                _pair(law.mean[j] - gains[j] * gap * precision for j in (0, 1)),
                _pair(law.var[j] - gains[j] * gains[j] * precision for j in (0, 1)),
                (law.cov - gains[0] * gains[1] * precision).reduced(),
            )
            density = self._density.times(self._bell(gap, spread, precision))
            still_open = tuple(j for j in self._open if j != i)
            self._children[i] = Stage(
                self._writer, self._shapes, conditioned, still_open, density, self._root
            )
        return self._children[i]

    def _bell(self, gap: Ratio, spread: Ratio, precision: Ratio) -> Product:
        field, write = self._field, self._writer.ratio
        hard = all(shape.gate and shape.gate.noise == 0 for shape in self._shapes)
        if hard and gap and self is not self._root:
            # The spread is 0 at a correlation of 1, but Stein's rule always multiplies by it.
            return Product(precision, field.zero, rest=NormalSpread(write(gap), write(spread)))
        exponent = (gap * gap * precision * -_HALF).reduced()
        return square_root(precision).times(Product(field.one, exponent, rest=_DENSITY))

    def moment(self, powers: tuple[int, ...]) -> dict["Stage", Ratio]:
        """E[x^p y^q ...], as multiples of what each stage gives with no powers."""
        if powers not in self._moments:
            law = self.tilted
            i = 0 if powers[0] else 1
            lowered = _lowered(powers, i)
            parts = [(law.mean[i], self, lowered)]
            for j in (0, 1):
                if lowered[j]:
                    parts.append((law.entry(i, j) * lowered[j], self, _lowered(lowered, j)))
                if j in self._open and law.entry(i, j):
                    slope = self._field((self._shapes[j].gate or (0,))[0])
                    parts.append((law.entry(i, j) * slope, self._child(j), lowered))
            total: dict[Stage, Ratio] = {}
            for weight, source, smaller in parts:
                for stage, value in source.moment(smaller).items() if weight else ():
                    total[stage] = total.get(stage, self._field.zero) + weight * value
            self._moments[powers] = total
        return self._moments[powers]

    @cached_property
    def base(self) -> tuple[Product, Ratio, Complex]:
        """With no powers: a real factor, a phase, and the orthant probability."""
        _, exponent, shrink = self._tilt
        level, phase = exponent.parts()
        factor = self._density.times(square_root(shrink)._replace(exponent=level))
        return factor, phase, self._orthant()

    def _orthant(self) -> Complex:
        write = self._writer.ratio
        gates = [self._gate(i, self.tilted) for i in self._open]
        if not gates:
            return sp.S.One, sp.S.Zero
        if len(gates) == 1:
            real, imaginary = gates[0][1].parts()
            if not real and not imaginary:
                return sp.S.Half, sp.S.Zero
            arguments = write(real), write(imaginary), write(gates[0][2])
            if not imaginary:
                return NormalCDF(arguments[0], arguments[2]), sp.S.Zero
            return ReNormalCDF(*arguments), ImNormalCDF(*arguments)
        scales = [square_root(spread.inverse()) for _, _, spread in gates]
        limits = [
            write(part, scale) for gate, scale in zip(gates, scales) for part in gate[1].parts()
        ]
        r = write(gates[0][0] * gates[1][0] * self.tilted.cov, scales[0].times(scales[1]))
        if limits[1] == limits[3] == 0:
            return BivariateNormalCDF(limits[0], limits[2], r), sp.S.Zero
        return ReBivariateNormalCDF(*limits, r), ImBivariateNormalCDF(*limits, r)


def _lowered(powers: tuple[int, ...], i: int) -> tuple[int, ...]:
    return (powers[0] - 1, powers[1]) if i == 0 else (powers[0], powers[1] - 1)

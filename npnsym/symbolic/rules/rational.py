"""Rational functions with no real pole, by partial fractions.

The mean of 1/(X - z) is Faddeeva's function, which is erfc at a complex point. Stein's rule gives
the means of its powers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, prod

import sympy as sp

from npnsym.inputs.laws import Normal
from npnsym.special.parts import ImNormalCDF, ReNormalCDF
from npnsym.symbolic.algebra.complex import Complex, times, turn
from npnsym.symbolic.algebra.ratios import Field, Ratio
from npnsym.symbolic.algebra.writing import Writer
from npnsym.symbolic.forms import PolePair, RationalForm
from npnsym.symbolic.goals import Goal, Rule
from npnsym.symbolic.parts import Kind, only
from npnsym.symbolic.rules import polynomials
from npnsym.symbols import x


@dataclass(frozen=True, eq=False)
class PartialFractions(Rule):
    """Partial fractions, each of which gives erfc."""

    form: RationalForm

    def requires(self) -> Sequence[sp.Basic]:
        return [sp.Mul(*sp.fraction(pole.height_squared)) > 0 for pole in self.form.poles]

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        normal, k = self.goal.normal, int(self.goal.factors[0].order)
        plain, others = polynomials.derivative(self.form.polynomial, normal, k), []
        for pole in self.form.poles:
            free, multiple = _of_pole(self.form, pole, normal, k)
            plain += 2 * free[0]
            real = times(multiple, _faddeeva(pole, normal))[0]
            others.append(sp.factor_terms(2 * real))
        return sp.Add(sp.factor(plain) if plain.free_symbols else sp.expand(plain), *others)


def rational(goal: Goal) -> Rule | None:
    form = only(Kind.RATIONAL, goal.factors[0].expr) if goal.is_single else None
    return form and PartialFractions(goal, (), form)


def _faddeeva(pole: PolePair, normal: Normal) -> Complex:
    """E 1/(X - z), at the upper pole z."""
    height, gap, var = sp.sqrt(pole.height_squared), pole.centre - normal.mean, normal.var
    size = sp.sqrt(2 * sp.pi / var) * sp.exp(sp.expand(height**2 - gap**2) / (2 * var))
    if gap == 0:
        return sp.S.Zero, size * sp.erfc(height / sp.sqrt(2 * var)) / 2
    cdf = ReNormalCDF(-height, gap, var), ImNormalCDF(-height, gap, var)
    return times((sp.S.Zero, size), turn(-gap * height / var), cdf)


def _of_pole(form: RationalForm, pole: PolePair, normal: Normal, k: int) -> tuple[Complex, Complex]:
    """The mean of the k-th derivative of its fractions, as a + b E 1/(X - z)."""
    height, coefficients = sp.Dummy(positive=True), sp.Poly(form.numerator, x).all_coeffs()
    others = [own for own in form.poles if own != pole]
    field = Field(
        [height, pole.centre, *normal, *coefficients, *(e for o in others for e in o[:2])]
    )
    z, count = field(pole.centre + sp.I * height), pole.multiplicity
    residues = _taylor(list(map(field, coefficients)), z, count)
    factors = [[field.one, -field(pole.centre - sp.I * height)]] * count
    for own in others:
        centre = field(own.centre)
        quadratic = [field.one, centre * -2, centre * centre + field(own.height_squared)]
        factors += [quadratic] * own.multiplicity
    for factor in factors:
        residues = _quotient(residues, _taylor(factor, z, count))
    # E (X - z)^-m, for each m, in multiples of 1 and of the first of them.
    gap, precision = z - field(normal.mean), field(normal.var).inverse()
    means = [(field.one, field.zero), (field.zero, field.one)]
    for m in range(1, count + k):
        scale = precision * field(sp.Rational(-1, m))
        a, b = ((u + gap * v) * scale for u, v in zip(*means[-2:]))
        means.append((a, b))
    totals = [field.zero, field.zero]
    for m, residue in zip(range(count, 0, -1), residues):
        weight = residue * ((-1) ** k * prod(range(m, m + k)))
        totals = [total + weight * mean for total, mean in zip(totals, means[m + k])]
    writer, point = Writer(field, ()), {height: sp.sqrt(pole.height_squared)}
    free, multiple = (tuple(writer.ratio(p).xreplace(point) for p in t.parts()) for t in totals)
    return free, multiple


def _taylor(coefficients: list[Ratio], z: Ratio, count: int) -> list[Ratio]:
    """The first coefficients around z of a polynomial, which is given from its highest power."""
    found = []
    for order in range(count):
        value = z.field.zero
        for place, c in enumerate(coefficients[: max(0, len(coefficients) - order)]):
            n = len(coefficients) - 1 - place
            value = value * z + c * comb(n, order)
        found.append(value)
    return found


def _quotient(above: list[Ratio], below: list[Ratio]) -> list[Ratio]:
    """Of two power series."""
    found: list[Ratio] = []
    for n, term in enumerate(above):
        known = sum((c * below[n - j] for j, c in enumerate(found)), term.field.zero)
        found.append(((term - known) * below[0].inverse()).reduced())
    return found

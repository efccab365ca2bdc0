"""The covariance of two quantisers, as a double sum over their thresholds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from sympy.core.symbol import Str

from npnsym.analysis.pieces import pieces
from npnsym.analysis.transform import transform_of
from npnsym.inputs.laws import NormalPair
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.normal import NormalCDF
from npnsym.special.sums import fresh_index
from npnsym.symbolic.engine import expect
from npnsym.symbolic.moments import pair_goal
from npnsym.symbols import mu_i, mu_j, sigma_ii, sigma_ij, sigma_jj, x
from npnsym.writing.notation import Listed, ShownSum

_FEWEST_THRESHOLDS = 3
Masses = dict[tuple[sp.Expr, sp.Expr], sp.Expr]  # the product of the heights at two thresholds


class Staircase(NamedTuple):
    """It starts at `base`, and rises by each of the `heights` at its threshold."""

    base: sp.Expr
    thresholds: tuple[sp.Expr, ...]
    heights: tuple[sp.Expr, ...]

    @classmethod
    def of(cls, f: sp.Expr) -> "Staircase | None":
        if not (whole := pieces(f)) or not whole.cuts or sp.Tuple(*whole.values).has(x):
            return None
        return cls(whole.values[0], whole.cuts, tuple(b - a for a, b in pairwise(whole.values)))

    @property
    def expr(self) -> sp.Expr:
        return sp.Add(self.base, *(d * sp.Heaviside(x - t) for t, d in zip(*self[1:])))


class Indexed(NamedTuple):
    """A staircase, and its threshold and height at an index."""

    stairs: Staircase
    threshold: Listed
    height: Listed
    index: sp.Symbol

    def summed(self, term: sp.Expr) -> sp.Expr:
        return ShownSum(term, self.index, sp.S.One, sp.Integer(len(self.stairs.heights)))


class DoubleSum(NamedTuple):
    sides: Sequence[Indexed]
    law: NormalPair

    @classmethod
    def of(cls, f: sp.Expr, g: sp.Expr, law: NormalPair) -> "DoubleSum | None":
        """None unless both are quantisers, with enough thresholds to be worth a sum."""
        first, second = Staircase.of(f), Staircase.of(g)
        if not (first and second) or 0 in law[:3]:
            return None
        if max(len(first.heights), len(second.heights)) < _FEWEST_THRESHOLDS:
            return None
        sides = []
        for stairs, letters in ((first, "tda"), (second, "tdb" if first == second else "uwb")):
            threshold, height, index = (fresh_index(letter, f, g, *law) for letter in letters)
            lists = ((threshold, stairs.thresholds), (height, stairs.heights))
            listed = [
                Listed(Str(letter.name[0] + "'" * (len(letter.name) > 1)), sp.Tuple(*values), index)
                for letter, values in lists
            ]
            sides.append(Indexed(stairs, listed[0], listed[1], index))
        return cls(sides, law)

    @property
    def distinct(self) -> Sequence[Indexed]:
        return self.sides[: 1 + (self.sides[0].stairs != self.sides[1].stairs)]

    @property
    def term(self) -> sp.Expr:
        """The covariance of two unit steps."""
        rows = zip(self.sides, self.law.means, self.law[:2])
        h, k = ((mean - side.threshold) / sp.sqrt(var) for side, mean, var in rows)
        return BivariateNormalCDF(h, k, self.law.rho, evaluate=False) - NormalCDF(h) * NormalCDF(k)

    def summed(self, term: sp.Expr) -> sp.Expr:
        first, second = self.sides
        return first.summed(second.summed(sp.Mul(first.height, second.height, term)))


def recognised(formula: sp.Expr) -> DoubleSum | None:
    """Its thresholds and heights are read off the terms, and then the engine must confirm them."""
    calls = formula.atoms(BivariateNormalCDF)
    means = (mu_i, mu_j) if formula.has(mu_i) else (sp.S.Zero,) * 2
    law = NormalPair(sigma_ii, sigma_jj, sigma_ij, *means)
    if (
        len(calls) < 4
        or formula.free_symbols != law.free_symbols
        or not (masses := _masses(formula, law))
    ):
        return None
    for f, g in _candidates(masses, any(means)):
        if (found := DoubleSum.of(f, g, law)) is not None:
            derived = expect(pair_goal(transform_of(f), transform_of(g), law)).value
            if derived == formula or sp.expand_mul(derived - formula) == 0:
                return found
    return None


def _masses(formula: sp.Expr, law: NormalPair) -> Masses | None:
    masses: Masses = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(sp.expand_mul(formula, deep=False)):
        weight, call = term.as_independent(*law.free_symbols, as_Add=False)
        if isinstance(call, sp.asin):
            masses[sp.S.Zero, sp.S.Zero] += 2 * sp.pi * weight
        elif isinstance(call, BivariateNormalCDF):
            h, k, r = call.args
            h, k = (k, h) if h.has(sigma_jj) or k.has(sigma_ii) else (h, k)
            gaps = sp.expand(h * sp.sqrt(sigma_ii)), sp.expand(k * sp.sqrt(sigma_jj))
            first = gaps[0].coeff(mu_i) or 1
            signs = first, first * r / law.rho
            a, b = (mean - sign * gap for mean, sign, gap in zip(law.means, signs, gaps))
            masses[a, b] += weight * r / law.rho
    is_plain = all(part.is_number for key, mass in masses.items() for part in (*key, mass))
    return dict(masses) if is_plain else None


def _candidates(masses: Masses, has_means: bool) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """At zero means the formula cannot tell f from its mirror image, and merges their terms."""

    def factors(table: Masses) -> list[dict[sp.Expr, sp.Expr]]:
        """Where the table is one list times another."""
        if not (table := {key: mass for key, mass in table.items() if mass != 0}):
            return [{}, {}]
        p, q = max(table, key=lambda key: (key[0] == key[1], key))
        root = sp.sqrt(abs(table[p, q]))
        first = {a: mass / root for (a, b), mass in table.items() if b == q}
        return [first, {b: mass * root / table[p, q] for (a, b), mass in table.items() if a == p}]

    def stairs(heights: dict[sp.Expr, sp.Expr]) -> sp.Expr:
        return Staircase(sp.S.Zero, tuple(heights), tuple(heights.values())).expr

    first, second = map(stairs, factors(masses))
    yield first, second
    if not has_means:
        parts = [defaultdict[tuple[sp.Expr, sp.Expr], sp.Expr](int) for _ in range(2)]
        for (a, b), mass in masses.items():
            for s, t in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
                parts[0][s * a, t * b] += mass / 4
                parts[1][s * a, t * b] += s * t * mass / 4
        even, odd = ([*map(stairs, factors(part))] for part in parts)
        yield from ((even[0] + side * odd[0], even[1] + side * odd[1]) for side in (1, -1))

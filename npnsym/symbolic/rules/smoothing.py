"""Two polynomials under a tilt. Mehler's series for them is a finite sum of short products."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, factorial
from typing import NamedTuple

import sympy as sp

from npnsym.inputs.laws import MultiNormal
from npnsym.symbolic.algebra.complex import Complex, turn
from npnsym.symbolic.algebra.ratios import Ratio
from npnsym.symbolic.algebra.sums import Sum
from npnsym.symbolic.algebra.writing import SYMPY_WORK, Writer
from npnsym.symbolic.goals import Rule
from npnsym.symbolic.normal_form import Kernel, Powers, polynomial_expr
from npnsym.symbolic.rules.stein import Integrator, Orthant


class _ProductGoal(NamedTuple):
    polynomials: Sequence[dict[Powers, Ratio]]
    orthant: Orthant

    @property
    def law(self) -> MultiNormal:
        return self.orthant.goal.law

    @property
    def integrand(self) -> sp.Expr:
        written = self.orthant.integrator.written
        polys = ({n: written(weight) for n, weight in poly.items()} for poly in self.polynomials)
        factors = (polynomial_expr(poly, self.law.variables) for poly in polys)
        return sp.Mul(*factors, self.orthant.goal.kernel.as_expr(self.law.variables))


@dataclass(frozen=True, eq=False)
class TiltedMehler(Rule):
    """Mehler's series, which ends for a polynomial."""

    goal: _ProductGoal
    series: Complex

    @classmethod
    def of(
        cls, integrator: Integrator, kernel: Kernel, polys: Sequence[dict[Powers, Ratio]]
    ) -> "TiltedMehler":
        orthant = integrator.moment((0, 0), kernel)
        assert isinstance(orthant, Orthant)
        law, writer = orthant.tilt.law, integrator.writer
        count = min(max(map(sum, poly)) for poly in polys) + 1
        left, right = (
            _smoothed(writer, poly, law.mean(i), law.cov(i, i), count)
            for i, poly in enumerate(polys)
        )
        steps = [writer.ratio(law.cov(0, 1).parts()[0]) ** k / factorial(k) for k in range(count)]
        rows = list(zip(steps, left, right))
        real = sp.Add(*(s * a[0] * b[0] - s * a[1] * b[1] for s, a, b in rows))
        imaginary = sp.Add(*(s * a[0] * b[1] + s * a[1] * b[0] for s, a, b in rows))
        return cls(_ProductGoal(polys, orthant), (orthant,), (real, imaginary))

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        series = self.series[0] + sp.I * self.series[1]
        return series.xreplace(self.goal.orthant.integrator.entries) * values[0]

    def add_to(self, total: Sum) -> None:
        """Its real part."""
        orthant = self.goal.orthant
        cosine, sine = turn(orthant.tilt.angle(orthant.integrator.writer))
        for weight, wave in zip(self.series, (cosine, -sine)):
            if weight != 0 and wave != 0:
                total.add(orthant.size._replace(rest=orthant.size.rest * wave * weight))


def _smoothed(
    writer: Writer, poly: dict[Powers, Ratio], mean: Ratio, var: Ratio, count: int
) -> list[Complex]:
    """The mean of each derivative of a polynomial, with the law's entries left unexpanded."""
    (real, imaginary), spread = map(writer.ratio, mean.parts()), writer.ratio(var.parts()[0])
    weights = {sum(n): tuple(map(writer.ratio, weight.parts())) for n, weight in poly.items()}
    is_complex = real != 0 and imaginary != 0
    spans = [(n - k) // 2 + 1 for n in weights for k in range(min(count, n + 1))]
    writer.field.spend(SYMPY_WORK * sum(s * s if is_complex else s for s in spans))
    rows: list[Complex] = []
    for k in range(count):
        parts: tuple[list[sp.Expr], list[sp.Expr]] = ([], [])
        for n, weight in weights.items():
            for pairs in range((n - k) // 2 + 1):
                m = n - k - 2 * pairs
                ways = factorial(n) // (factorial(m) * factorial(pairs) * 2**pairs)
                for j in range(m + 1) if is_complex else [m * (real == 0)]:
                    value = sp.Mul(ways * comb(m, j), spread**pairs, real ** (m - j), imaginary**j)
                    for turns, part in enumerate(weight, j):
                        parts[turns % 2].append((-1) ** (turns // 2) * part * value)
        rows.append((sp.Add(*parts[0]), sp.Add(*parts[1])))
    return rows

"""Gates: steps and normal distribution functions of linear forms, and their products.

Steps whose forms are linearly dependent, as in x > 0, y > 0, x > y, would leave the rules with a
variance of 0 and a tie. So their product is first written in independent ones.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.circuits import without_circuit
from npnsym.analysis.lines import Line, dependence
from npnsym.special.normal import NormalCDF


class Outside(Exception):
    """The expression is not of the gated family."""


class Gate(NamedTuple):
    """Phi((slopes . X + offset) / sqrt(noise)). With no noise it is a step."""

    slopes: tuple[sp.Expr, ...]
    offset: sp.Expr
    noise: sp.Expr = sp.S.Zero

    @classmethod
    def of(cls, line: Line, noise: sp.Expr = sp.S.Zero) -> "Gate":
        """Scaled so that equal gates look alike."""
        lead = next(slope for slope in line.slopes if slope != 0)
        if not (lead.is_number or lead.is_positive):
            lead = lead.as_independent(*lead.free_symbols, as_Add=False)[0]
        size = lead * sign_of(lead)
        slopes = tuple(slope / size for slope in line.slopes)
        return cls(slopes, sp.expand(line.offset / size), noise / size**2)

    @property
    def is_step(self) -> bool:
        return bool(self.noise == 0)

    def flipped(self) -> "Gate":
        """1 less this gate."""
        return Gate(tuple(-slope for slope in self.slopes), -self.offset, self.noise)

    def argument(self, variables: Sequence[sp.Expr]) -> sp.Expr:
        return Line(self.slopes, self.offset).at(variables)

    def as_expr(self, variables: Sequence[sp.Expr]) -> sp.Expr:
        return NormalCDF(self.argument(variables), self.noise)


Gates = tuple[Gate, ...]


@lru_cache(maxsize=4096)
def _place(gate: Gate) -> Any:
    used = [k for k, slope in enumerate(gate.slopes) if slope != 0]
    return used, [part.sort_key() for part in (gate.noise, gate.offset, *gate.slopes)]


def in_order(gates: Iterable[Gate]) -> Gates:
    listed = tuple(gates)
    return tuple(sorted(listed, key=_place)) if len(listed) > 1 else listed


@lru_cache(maxsize=4096)
def independent(gates: Gates) -> dict[Gates, sp.Expr]:
    """Their product, as a weighted sum of products in which no step depends on the others."""
    places = [k for k, gate in enumerate(gates) if gate.is_step]
    weights = dependence(tuple(gates[k].slopes for k in places))
    if weights is None:
        return {gates: sp.S.One}
    circuit = {k: weight for k, weight in zip(places, weights) if weight != 0}
    total: dict[Gates, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for share, dropped in without_circuit(circuit, [gate.offset for gate in gates]):
        fewer = tuple(gate for k, gate in enumerate(gates) if k not in dropped)
        for kept, weight in independent(fewer).items():
            total[kept] += share * weight
    return {kept: weight for kept, weight in total.items() if weight != 0}

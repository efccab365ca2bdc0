"""The points at which `check` tries a formula whose variances or parameters are symbols.

A place is a set of coordinates: one for each symbol, but a correlation for a symbol in a
covariance. So a variance can move over many orders of magnitude, and the law stays valid.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import combinations, pairwise
from math import cos, isfinite
from typing import NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from npnsym.analysis.balls import ball
from npnsym.analysis.precision import precision
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.transform import allowed_value
from npnsym.analysis.zeros import linear
from npnsym.errors import NpnsymError
from npnsym.inputs.laws import MultiNormal

Point = dict[sp.Symbol, sp.Expr]
Coordinates = Mapping[sp.Symbol, float]


class Regime(NamedTuple):
    """Two variances and a correlation, and a factor for the means and the parameters."""

    var_i: float
    var_j: float
    correlation: float
    factor: float = 1


# No product, ratio or sum among them is 1.
ORDINARY = (
    Regime(1.25, 0.6, 0.58),
    Regime(0.4, 2.3, -0.72),
    Regime(1.75, 1.1, 0.014),
    Regime(0.85, 1.3, -0.94),
    Regime(2.25, 1.7, 0.97),
)
WIDE = (
    Regime(1e-4, 3e-4, -0.41, 0.01),
    Regime(1e4, 7e3, 0.83, 10),
    Regime(0.03, 45, 0.35),
)
# For Mehler's series in several variables.
WEAK = (Regime(1.25, 0.6, 0.011), Regime(0.4, 2.3, -0.007), Regime(17, 0.06, 0.003))
_VALUES = (0.75, -0.4, 3.4, -1.15, 0.27, 1.8, -2.9)
_TRIES = 20
_MOST_BRANCHES = 24
_SIZES = [10 ** (k / 2) * 1.0371 for k in range(-24, 25)]
_LINE = [*(-size for size in _SIZES[::-1]), *_SIZES]
_CORRELATIONS = sorted(side * (1 - 10 / (10 + size)) for size in _SIZES for side in (-1, 1))


class Target(NamedTuple):
    """A point to try, and then milder ones in case the moment does not exist or is out of reach.

    A target that is not `required` may be given up.
    """

    points: Iterator[Point]
    required: bool


class Points:
    """For the symbols of a law, and the `parameters` of some `functions` of its variables."""

    def __init__(
        self, law: MultiNormal, parameters: set[sp.Symbol], functions: Sequence[sp.Expr]
    ) -> None:
        self._law, self._functions = law, functions
        self._symbols = sorted(law.free_symbols | parameters, key=lambda symbol: symbol.name)
        self._diagonal = [row[k] for k, row in enumerate(law.cov)]
        self._variances = sp.Tuple(*self._diagonal).free_symbols
        # A link is a symbol that sets the correlation of a pair.
        self._links: dict[sp.Symbol, tuple[int, int]] = {}
        for i, j in combinations(range(len(law.cov)), 2):
            own = sorted(law.cov[i][j].free_symbols - self._variances, key=str)
            if (
                own
                and not set(own) & set(self._links)
                and not law.cov[i][j].diff(own[0]).has(own[0])
            ):
                self._links[own[0]] = i, j

    def targets(self, formula: sp.Expr, regimes: Sequence[Regime]) -> Iterator[Target]:
        if not self._symbols:
            yield Target(iter([{}]), True)
            return
        places = [self._place(index, regime) for index, regime in enumerate(regimes)]
        for place, regime in zip(places, regimes):
            yield Target(self._milder(place), regime not in WIDE)
        far, fixed = places[-2], self._variances | set(self._links)
        if (mirrored := {s: v if s in fixed else -v for s, v in far.items()}) != far:
            yield Target(self._milder(mirrored), False)
        for switches, required in ((self._switches(formula), True), (self._switches_of_f(), False)):
            for place in self._other_branches(switches, places):
                yield Target(iter([self._point(place, 15)]), required)

    def far_and_wide(self, expr: sp.Expr) -> Iterator[Point]:
        """Where a small `expr` may show: along each symbol's range, and at its sums' zeros."""
        places = [self._place(index, regime) for index, regime in enumerate(ORDINARY + WIDE)]
        sums = [u for u in sp.ordered(expr.atoms(sp.Add)) if len(u.args) < 4 and u != expr][
            : _MOST_BRANCHES // 3
        ]
        start = places[0]

        def signs(symbol: sp.Symbol, value: float) -> tuple[int, ...]:
            point = self._point({**start, symbol: value}, 15)
            return tuple(_rough(u, point) > 0 for u in sums if u.has(symbol))

        for symbol in self._symbols:
            line = self._line(symbol)
            zeros = (
                _crossings(partial(signs, symbol), line[::4]) if sp.Tuple(*sums).has(symbol) else []
            )
            places += [{**start, symbol: value} for value in (*zeros, *line[::6], line[-1])]
        variances = [{**start, **dict.fromkeys(self._variances, size)} for size in _SIZES[::6]]
        return (self._point(place, 15) for place in places + variances)

    def _line(self, symbol: sp.Symbol) -> list[float]:
        return _CORRELATIONS if symbol in self._links else _SIZES if symbol.is_positive else _LINE

    def _switches(self, expr: sp.Expr) -> list[sp.Expr]:
        return [u for u in _switches(expr) if u.free_symbols <= set(self._symbols)]

    def _switches_of_f(self) -> list[sp.Expr]:
        """Where a gate on its parameters switches, or two of its thresholds change places."""
        functions = sp.Tuple(*self._functions)
        lines = [line for u in _switches(functions) if (line := linear(u)) and line[0] != 0]
        lines = [line for line in lines if sp.Tuple(*line).free_symbols <= set(self._symbols)]
        gaps = {b / a - d / c for (a, b), (c, d) in combinations(lines[:_MOST_BRANCHES], 2)}
        return [*self._switches(functions), *sp.ordered(gap for gap in gaps if gap.free_symbols)]

    def _place(self, index: int, regime: Regime) -> Coordinates:
        place = {
            symbol: _VALUES[(index + 2 * k) % len(_VALUES)]
            * (1 + k // len(_VALUES))
            * regime.factor
            for k, symbol in enumerate(self._symbols)
        }
        # The symbols in a variance such as s^2 keep their signs.
        for k, entry in reversed(list(enumerate(self._diagonal))):
            var = (regime.var_i, regime.var_j)[k % 2] * (1 + 0.37 * (k // 2))
            for symbol in entry.free_symbols:
                scaled = place[symbol] / regime.factor * var ** (1 / max(1, _degree(entry, symbol)))
                place[symbol] = var if entry.is_Symbol else scaled
        # Directions in a plane, mixed with independent noise, make a valid matrix.
        angles = [
            0.0,
            *(
                0.0 if len(self._diagonal) < 3 else 0.9 * k + 0.3 * k * index
                for k in range(1, len(self._diagonal))
            ),
        ]
        for link, (i, j) in self._links.items():
            strength = abs(regime.correlation) if i else regime.correlation
            place[link] = strength * cos(angles[i] - angles[j])
        return place

    def _milder(self, place: Coordinates) -> Iterator[Point]:
        """Variances give way first, and then parameters. Some conditions ask for larger values."""
        for attempt in range(_TRIES):
            moved = dict(place)
            for link in self._links if len(self._diagonal) > 2 else ():
                moved[link] *= 0.7**attempt
            for symbol in (s for s in self._symbols if s not in self._links):
                steps = attempt if symbol in self._variances else max(0, attempt - 4)
                far = abs(place[symbol]) > 20 and attempt
                moved[symbol] *= 2.0 ** (attempt - 12) if attempt > 12 else 0.5**steps
                moved[symbol] /= min(4**attempt, abs(place[symbol])) if far else 1
                moved[symbol] *= (
                    -1 if attempt % 2 and attempt > 4 and symbol not in self._variances else 1
                )
            yield self._point(moved, 3)

    def _point(self, place: Coordinates, digits: int) -> Point:
        def short(symbol: sp.Symbol, value: float) -> sp.Expr:
            return allowed_value(
                symbol, sp.Rational(*Decimal(f"{value:.{digits}g}").as_integer_ratio())
            )

        point = {symbol: short(symbol, value) for symbol, value in place.items()}
        for link, (i, j) in self._links.items():
            law, others = self._law.pair(i, j), point | {link: sp.S.Zero}
            entries = law.var_i, law.var_j, law.cov, law.cov.diff(link)
            var_i, var_j, start, slope = (_rough(entry, others) for entry in entries)
            if slope and var_i * var_j > 0:
                point[link] = short(link, (place[link] * (var_i * var_j) ** 0.5 - start) / slope)
        return point

    def _other_branches(
        self, switches: list[sp.Expr], places: list[Coordinates]
    ) -> Iterator[Coordinates]:
        """A place on each branch that the others miss, found between crossings along lines."""

        def signs(place: Coordinates) -> tuple[int, ...]:
            point = self._point(place, 15)
            return tuple(
                (value > 0) - (value < 0) for value in (_rough(u, point) for u in switches)
            )

        def along(start: Coordinates, symbol: sp.Symbol, value: float) -> tuple[int, ...]:
            return signs({**start, symbol: value})

        seen, pending, found = set(map(signs, places)), places[:2] if switches else [], 0
        while pending and found < _MOST_BRANCHES:
            start = pending.pop(0)
            for symbol in self._symbols:
                line = self._line(symbol)
                crossings = _crossings(partial(along, start, symbol), line)
                for value in _between(crossings, line):
                    if (branch := signs(place := {**start, symbol: value})) not in seen:
                        seen.add(branch)
                        pending.append(place)
                        found += 1
                        yield place


def _degree(entry: sp.Expr, symbol: sp.Symbol) -> int:
    return int(sp.degree(entry, symbol)) if entry.is_polynomial(symbol) else 4


def _rough(expr: sp.Expr, point: Point) -> float:
    """0 where it has no value."""
    with suppress(ArithmeticError, NpnsymError), precision(64):
        value = float(ball(spelt_out(expr), {s: ball(v) for s, v in point.items()}))
        return value if isfinite(value) else 0
    return 0


def _switches(formula: sp.Basic) -> Iterator[sp.Expr]:
    """Expressions at whose zeros the formula changes branch."""
    for part in sp.ordered(formula.atoms(Relational, sp.Function, sp.Max, sp.Min)):
        if not part.free_symbols or not part.free_symbols <= formula.free_symbols:
            continue
        if isinstance(part, Relational | sp.Max | sp.Min):
            yield from (a - b for a, b in combinations(part.args, 2))
        elif isinstance(part, sp.Abs | sp.sign | sp.Heaviside):
            yield part.args[0]
        elif isinstance(part, sp.floor | sp.ceiling):
            yield from (part.args[0] - level for level in (-1, 0, 1))


def _crossings(signs: Callable[[float], tuple[int, ...]], line: list[float]) -> list[float]:
    """Where any of the signs changes, by bisection between the values on the line."""
    found: list[float] = []
    marks = [(value, signs(value)) for value in line]
    pending = [(a, b) for a, b in pairwise(marks) if a[1] != b[1]]
    while pending and len(found) < _MOST_BRANCHES:
        low, high = pending.pop()
        value = (low[0] + high[0]) / 2
        if high[0] - low[0] < 1e-12 * (abs(value) + _SIZES[0]):
            found.append(value)
            continue
        middle = value, signs(value)
        pending += [(a, b) for a, b in ((low, middle), (middle, high)) if a[1] != b[1]]
    return sorted(found)


def _between(crossings: list[float], line: list[float]) -> list[float]:
    """A value in each gap, and one not far beyond each end."""
    if not crossings:
        return []
    below = max((value for value in line if value < crossings[0]), default=crossings[0])
    above = min((value for value in line if value > crossings[-1]), default=crossings[-1])
    return [(a + b) / 2 for a, b in pairwise([below, *crossings, above]) if b - a > 1e-10 * abs(a)]

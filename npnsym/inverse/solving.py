"""The Gaussian correlation nearest 0 that gives each target."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from npnsym.display.progress import Progress
from npnsym.errors import UnattainableError
from npnsym.floats import roots
from npnsym.floats.interpolation import Fits
from npnsym.inputs.matrices import Array
from npnsym.inverse.pairs import FloatPairs

_TIE = 1e-9
_BATCH = 2048


def _allowed(found: Array) -> float:
    return float(5e-14 * abs(found).min())


class Solver:
    """`scalar` turns a number into what the caller gets; `place` names a pair in an error."""

    def __init__(
        self, pairs: FloatPairs, scalar: Callable[[Any], Any], place: Callable[[int, int], str]
    ) -> None:
        self._pairs, self._scalar, self._place = pairs, scalar, place
        self._knots = cache(pairs.knots)

    def _profiles(self, i: Array, j: Array) -> list[tuple[Array, Array]]:
        """For each pair, its knots and the correlations there."""
        representative = self._pairs.variables.representative
        keys = list(zip(representative[i].tolist(), representative[j].tolist()))
        knots = {key: self._knots(*key) for key in keys}
        counts = [len(own) for own in knots.values()]
        first, second = np.repeat(np.array(list(knots)), counts, axis=0).T
        values = self._pairs.correlation(first, second, np.concatenate(list(knots.values())))
        found = dict(zip(knots, zip(knots.values(), np.split(values, np.cumsum(counts)[:-1]))))
        return [found[key] for key in keys]

    def range(self, i: Array, j: Array) -> tuple[Any, Any]:
        """Of one pair."""
        self._pairs.require_varying(np.concatenate([i, j]))
        return self._bounds(self._profiles(i, j)[0][1])

    def _bounds(self, values: Array) -> tuple[Any, Any]:
        return self._scalar(values.min()), self._scalar(values.max())

    def latent(self, i: Array, j: Array, targets: Array) -> Array:
        self._pairs.require_varying(np.concatenate([i, j]))
        rough = self._pairs.by_series(i, j, targets)
        result = np.where(targets == 0, targets, rough)
        pending = np.flatnonzero(np.isnan(rough) & (targets != 0))
        if len(pending) > _BATCH and targets.dtype == float:
            result[pending] = self._by_fits(i[pending], j[pending], targets[pending])
            pending = pending[np.isnan(result[pending])]
        with Progress(len(pending), "pairs") as progress:
            for rows in (
                pending[start : start + _BATCH] for start in range(0, len(pending), _BATCH)
            ):
                result[rows] = self._by_knots(i[rows], j[rows], targets[rows])
                progress.advance(len(rows))
        return result

    def _by_fits(self, i: Array, j: Array, targets: Array) -> Array:
        """Where a pair has very many targets, its inverse is interpolated. NaN for the others."""
        representative = self._pairs.variables.representative
        codes = representative[i] * len(representative) + representative[j]
        result, (distinct, counts) = targets * np.nan, np.unique(codes, return_counts=True)
        for code in distinct[counts > _BATCH]:
            rows = np.flatnonzero(codes == code)
            ends = rows[[targets[rows].argmin(), targets[rows].argmax()]]
            self._by_knots(i[ends], j[ends], targets[ends])  # raises if either is out of reach
            fits = Fits(partial(self._at_nodes, i[rows[0]], j[rows[0]]), _allowed)
            for side in (-1, 1):
                if len(own := rows[side * targets[rows] > 0]):
                    values, errors = fits.at(targets[None, own])
                    result[own] = np.where(np.isfinite(errors), values.clip(-1, 1), np.nan)
        return result

    def _at_nodes(self, i: int, j: int, nodes: Array) -> Array:
        return self._by_knots(np.full(nodes.size, i), np.full(nodes.size, j), nodes[0])

    def _by_knots(self, i: Array, j: Array, targets: Array) -> Array:
        brackets = [
            (row, *bracket)
            for row, (knots, values) in enumerate(self._profiles(i, j))
            for bracket in self._brackets(knots, values, targets[row], (int(i[row]), int(j[row])))
        ]
        owners, below, above, start = map(np.array, zip(*brackets))
        unsolved = np.flatnonzero(below != above)

        def residual(rho: Array, rows: Array) -> tuple[Array, None]:
            own = owners[unsolved[rows]]
            return self._pairs.correlation(i[own], j[own], rho) - targets[own], None

        start[unsolved] = roots.solve(
            residual, below[unsolved], above[unsolved], start[unsolved], self._pairs.tolerance
        )
        result = targets * 0 + 2
        for row, rho in zip(owners, start):  # the positive one comes first, and keeps a tie
            if abs(rho) < abs(result[row]) * (1 - _TIE):
                result[row] = rho
        return result

    def _brackets(
        self, knots: Array, values: Array, target: Any, pair: tuple[int, int]
    ) -> list[tuple[Any, ...]]:
        """On each side of 0, the first stretch that reaches the target: its ends, and a guess."""
        gaps, centre, found = values - target, int(np.argmax(knots == 0)), []
        for side in (1, -1):
            for far in range(centre + side, len(knots) if side > 0 else -1, side):
                near = far - side
                if abs(gaps[far]) <= self._pairs.slack * abs(target):
                    found.append((knots[far],) * 3)
                elif (gaps[near] < 0) != (gaps[far] < 0):
                    share = gaps[near] / (gaps[near] - gaps[far])
                    ends = (knots[near], knots[far])[:: 1 if gaps[near] < 0 else -1]
                    found.append((*ends, knots[near] + share * (knots[far] - knots[near])))
                else:
                    continue
                break
        if not found:
            least, most = bounds = self._bounds(values)
            raise UnattainableError(
                f"{self._place(*pair)} is {float(target):.15g}, but this pair can reach only "
                f"[{float(least):.15g}, {float(most):.15g}]. Choose a target within those bounds.",
                bounds,
                pair,
            )
        return found

"""The mean of g(m + s Z) at many m and s, which is the inner integral of a pair."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from math import comb
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy import special

from npnsym.analysis.pieces import pieces
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.transform import Transform
from npnsym.errors import PrecisionError
from npnsym.floats import panels
from npnsym.floats.grids import Grids
from npnsym.floats.hermite import density
from npnsym.floats.samplers import Cuts, Described
from npnsym.inputs.matrices import Array
from npnsym.symbols import x

_EPS = 2.0**-53
_CANCELLED = 2e-13
_MOST_DEGREE, _MOST_KNOTS = 4, 100_000
_LADDER = 3, 6, 12, 24  # of Gauss-Hermite rules
_FINEST = 30  # a feature that has no cuts is wider than the largest scale over this
_ROUNDED = 2e-15  # of a mean from a grid
_GRID_REACH, _PROBES = 14, np.array([-1.07, 0.13, 0.93])  # deviations
_BLOCK = 1 << 12  # panels


class Spline(NamedTuple):
    """Polynomials between `knots`. `jumps` are those of the Taylor coefficients at each knot."""

    knots: Array
    coefficients: Array  # for each power, and each piece
    jumps: Array

    def at(self, points: Array) -> tuple[Array, Array]:
        """And a bound on the rounding."""
        value, size = self._local(points, 0.0)
        return value, _EPS * size

    def _local(self, m: Array, s: Array | float) -> tuple[Array, Array]:
        """The mean of the polynomial that holds at m; and the size of its terms that round."""
        rows = self.coefficients[:, np.searchsorted(self.knots, m)]
        value, size = rows[0], np.zeros(m.shape)
        below, moment = size, size + 1
        for n, row in enumerate(rows[1:]):
            below, moment = moment, m * moment + n * s * s * below
            value, size = value + row * moment, size + 2 * abs(row * moment)
        return value, size

    def smoothed(
        self, m: Array, s: Array, centre: Array, first: Array, last: Array
    ) -> tuple[Array, Array]:
        """The polynomial at m, and a correction that faces away at each knot in that range."""
        value, size = self._local(m, s)
        owner = np.repeat(np.arange(len(m)), counts := last - first)
        knot = np.arange(len(owner)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        gap = self.knots[knot] - m[owner]
        side, spread = np.where(gap >= 0, 1.0, -1.0), s[owner]
        d = abs(gap) / spread
        # The mean of (Z - d)^n beyond d, and the sizes of what cancels in it.
        tails = [special.ndtr(-d)]
        sizes = [tails[0] * (2 + d * d)]
        for n in range(1, len(self.jumps)):
            lead = density(d) if n == 1 else (n - 1) * tails[-2]
            tails.append(lead - d * tails[-1])
            sizes.append((lead * 2 if n == 1 else (n - 1) * sizes[-2]) + d * sizes[-1])
        weights = [side * row[knot] * (side * spread) ** n for n, row in enumerate(self.jumps)]
        correction = np.bincount(owner, sum(map(np.multiply, weights, tails)), len(m))
        rounding = np.bincount(owner, sum(abs(w) * own for w, own in zip(weights, sizes)), len(m))
        return value - centre + correction, _EPS * (size + rounding)


@lru_cache(maxsize=256)
def spline_of(f: Transform) -> Spline | None:
    whole = pieces(f.expr)
    if not whole or not all(value.is_polynomial(x) for value in whole.values):
        return None
    rows = [
        sp.Poly(value, x).all_coeffs()[::-1] if value.has(x) else [value] for value in whole.values
    ]
    if (count := max(map(len, rows))) > _MOST_DEGREE + 1:
        return None
    rows = [[*row, *[0] * (count - len(row))] for row in rows]
    jumps = [
        [
            sum(comb(k, n) * (after[k] - before[k]) * knot ** (k - n) for k in range(n, count))
            for knot, before, after in zip(whole.cuts, rows, rows[1:])
        ]
        for n in range(count)
    ]
    return Spline(*(np.array(own, dtype=float) for own in (whole.cuts, [*zip(*rows)], jumps)))


@lru_cache(maxsize=256)
def _in_floors(f: Transform) -> tuple[list[sp.Expr], Callable[..., Any]] | None:
    """For a polynomial in x and floors of lines: the lines, and its coefficients from them."""
    expr = spelt_out(f.enclosable)
    floors = {call: sp.Dummy() for call in sorted(expr.atoms(sp.floor), key=str)}
    lines, plain = [call.args[0] for call in floors], expr.xreplace(floors)
    if not floors or any(line.diff(x).has(x) for line in lines) or not plain.is_polynomial():
        return None
    coefficients = sp.Poly(plain, x).all_coeffs()[::-1]
    if len(coefficients) > _MOST_DEGREE + 1:
        return None
    return lines, sp.lambdify(list(floors.values()), coefficients, "numpy")


def is_spline(f: Transform) -> bool:
    return bool(spline_of(f) or _in_floors(f))


def _rounding_spline(f: Transform, lower: float, upper: float) -> Spline | None:
    """Rounding has knots without end, so its spline holds between those two alone."""
    if not (form := _in_floors(f)):
        return None
    lines, places = [(float(line.diff(x)), float(line.subs(x, 0))) for line in form[0]], []
    for slope, start in lines:
        least, most = sorted([slope * lower + start, slope * upper + start])
        if most - least > _MOST_KNOTS:
            raise PrecisionError("f has too many steps.")
        places.append((np.arange(np.floor(least) - 1, most + 2) - start) / slope)
    knots = np.unique(np.concatenate(places))
    middles = np.concatenate([knots[:1] - 1e-9, (knots[:-1] + knots[1:]) / 2, knots[-1:] + 1e-9])
    floors = [np.floor(slope * middles + start) for slope, start in lines]
    rows = np.array([row + 0 * middles for row in form[1](*floors)])
    jumps = [
        sum(comb(k, n) * np.diff(rows[k]) * knots ** (k - n) for k in range(n, len(rows)))
        for n in range(len(rows))
    ]
    return Spline(knots, rows, np.array(jumps))


@cache
def _gauss_hermite(count: int) -> tuple[Array, Array]:
    nodes, weights = special.roots_hermitenorm(count)
    return nodes, weights / weights.sum()


class Request(NamedTuple):
    """For each of some normals: g's mean under it, less a centre, is wanted to an error."""

    mean: Array
    scale: Array
    centre: Array
    floor: Array  # g's deviation, beside which a small error in a value is let pass
    allowed: Array
    reach: Array  # in deviations

    def where(self, rows: Array) -> "Request":
        return Request(*(column[rows] for column in self))

    def within(self, places: Array) -> Array:
        """For each normal, the start and the end of the range of those that it reaches."""
        return np.searchsorted(places, self.mean + np.outer([-1, 1], self.reach * self.scale))


class Function:
    """f for variables of like scale. Between its `cuts` it is smooth, with no narrow feature.

    The `edges` are those and more. Between them, one rule serves on a whole panel of the normal.
    """

    def __init__(self, f: Transform, scale: Array, mean: Array) -> None:
        ends = (mean - panels.REACH * scale).min(), (mean + panels.REACH * scale).max()
        self.spline, self._described = spline_of(f) or _rounding_spline(f, *ends), Described(f)
        self._finest = scale.max() / _FINEST
        self._grids = Grids(self._closely)
        if self.spline:
            self.cuts = self.edges = self.spline.knots
        else:
            found = partial(self._described.cuts, scale, mean, int(panels.REACH))
            self.cuts = self._bends(found())
            self.edges = np.union1d(self.cuts, self._bends(found(panels.WIDTH)))

    def _bends(self, cuts: Cuts) -> Array:
        """Those amid five in a straight line are left out, as where tanh has saturated."""
        if len(places := cuts.places) < 5:
            return places
        values = self._described(places)
        share = (places[1:-1] - places[:-2]) / (places[2:] - places[:-2])
        line = values[:-2] * (1 - share) + values[2:] * share
        is_straight = abs(line - values[1:-1]) <= 4 * _EPS * abs(line)
        is_idle = np.pad(is_straight[:-2] & is_straight[1:-1] & is_straight[2:], 2)
        return np.asarray(places[~is_idle | (cuts.jumps > 0)])

    def less(self, centre: Array, points: Array, floor: Array) -> tuple[Array, Array]:
        """f less the centre, and its rounding."""
        if self.spline:
            values, rounding = self.spline.at(points)
            return values - centre, rounding
        values = self._described(points, floor)
        return values - centre, _EPS * abs(values)

    def smoothed(self, request: Request) -> tuple[Array, Array]:
        """The means and their errors. Each route takes what the last one left."""
        m, s, centre, floor, allowed, _ = request
        first, last = request.within(self.cuts)
        if self.spline:
            values, errors = self.spline.smoothed(m, s, centre, first, last)
            # Under a wide normal, the corrections for two knots cancel.
            is_lost = (errors > allowed) & (errors > _CANCELLED * np.maximum(floor, abs(values)))
            rows = np.flatnonzero(
                is_lost & (last - first > 1) & (s > np.diff(self.cuts).min(initial=np.inf))
            )
            if not len(rows):
                return values, errors
        else:
            values, errors, rows = np.zeros(len(m)), np.zeros(len(m)), np.arange(len(m))
        # Under a wide normal, a bend could hide between or beyond the nodes of Hermite's rules.
        is_bent = (s > self._finest) & np.less(*request.within(self.edges))
        is_left = ((first < last) | is_bent)[rows]
        clear = rows[~is_left]
        values[clear], errors[clear] = self._by_hermite(request.where(clear))
        is_left |= np.isinf(errors[rows])
        rows = rows[is_left]
        if not self.spline and len(rows):
            found, errors[rows] = self._grids.at(m[rows], s[rows], floor[rows])
            values[rows] = found - centre[rows]
            rows = rows[~(errors[rows] <= np.maximum(allowed[rows], _ROUNDED * abs(found)))]
        values[rows], errors[rows] = self._by_panels(request.where(rows))
        return values, errors

    def _closely(self, centres: Array, scale: float, floor: float) -> tuple[Array, Array]:
        """To the rounding of f's own size nearby, or of the floor."""
        ones = np.ones(len(centres))
        size = abs(self._described(centres[:, None] + scale * _PROBES, floor)).max(axis=1)
        allowed = 4 * _EPS * np.maximum(size, floor) + 1e-305
        return self._by_panels(
            Request(centres, scale * ones, 0 * ones, floor * ones, allowed, _GRID_REACH * ones)
        )

    def _at(self, request: Request, rows: Array, u: Array, _: Any = None) -> tuple[Array, Array]:
        m, s, centre, floor = (column[rows, None] for column in request[:4])
        return self.less(centre, m + s * u, floor)

    def _by_hermite(self, request: Request) -> tuple[Array, Array]:
        """The error is infinite where no two rules agree."""
        rows = np.arange(len(request.mean))
        values, errors = np.full((2, len(rows)), np.inf)
        for count in _LADDER:
            nodes, weights = _gauss_hermite(count)
            mean, noise = (own @ weights for own in self._at(request, rows, nodes))
            change, values[rows] = abs(mean - values[rows]), mean
            done = change <= np.maximum(request.allowed[rows], 8 * noise)
            errors[rows[done]], rows = (change / 4 + noise)[done], rows[~done]
        return values, errors

    def _by_panels(self, request: Request) -> tuple[Array, Array]:
        m, (first, last) = request.mean, request.within(self.edges)
        most, (values, errors) = (last - first).max(initial=0), np.zeros((2, len(m)))
        for start in range(0, len(m), step := max(8, _BLOCK // (most + 4))):
            own = request.where(rows := np.arange(start, min(start + step, len(m))))
            cuts = self.edges[np.minimum(first[rows, None] + np.arange(most), len(self.edges) - 1)]
            places = (cuts - own.mean[:, None]) / own.scale[:, None]
            values[rows], errors[rows] = panels.means(
                partial(self._at, own), places, own.allowed, own.reach
            )
        return values, errors

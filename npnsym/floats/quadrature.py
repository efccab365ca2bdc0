"""Covariances by nested quadrature in floats, where a series is slow and a formula cancels.

Given Z_i, X_j is normal with a small variance. The outer integral is cut at the kinks of f, and
around the thin layers into which that variance smooths the kinks of g. Each function has its value
at the mean taken off, so that a far threshold leaves only a tail, which keeps its digits.
"""

from contextlib import suppress
from functools import partial

import numpy as np

from npnsym.errors import PrecisionError
from npnsym.floats import panels, threads
from npnsym.floats.pairs import Pairs
from npnsym.floats.saturation import near_its_limit
from npnsym.floats.smoothing import Function, Request
from npnsym.floats.variables import Variables
from npnsym.inputs.matrices import Array

_EPS = 2.0**-53
_LAYER = np.array([-9, 0, 9])  # in conditional deviations
_MOST_PASSES = 3
_FLAT = 1e-2
_THIN = 0.25
_FEW_CUTS = 6
_BLOCK = 1 << 12  # panels


def covariances(variables: Variables, pairs: Pairs, centred: bool = True) -> tuple[Array, Array]:
    """Or product moments. And their errors, which are infinite where quadrature cannot serve."""
    values, errors = np.zeros(len(pairs.i)), np.full(len(pairs.i), np.inf)
    # What is proved of f is shared by the variables whose scales are alike.
    sizes = np.frexp(variables.checker.scale)[1] // 3
    kinds = sizes * len(variables.transforms) + variables.kinds
    classes = np.unique(3 * kinds + _saturation(variables), return_inverse=True)[1]
    codes = classes[pairs.i] * (classes.max() + 1) + classes[pairs.j]
    sides: dict[int, _Side] = {}
    for code in np.unique(codes).tolist():
        with suppress(PrecisionError, OverflowError):
            for own in set(both := divmod(code, int(classes.max()) + 1)) - set(sides):
                rows = np.flatnonzero((classes == own) & variables.varying)
                sides[own] = _Side(variables, rows, centred)
            first, second = (sides[own] for own in both)
            size = 8 + len(first.function.edges) + 3 * len(second.function.edges)
            rows = np.flatnonzero(codes == code)
            step = max(1, _BLOCK // size // (1 if second.function.spline else 4))
            blocks = [
                pairs.where(rows[start : start + step]) for start in range(0, len(rows), step)
            ]
            found = threads.each(partial(_solved, first, second), blocks)
            values[rows], errors[rows] = np.hstack(found)
    return values, errors


def _saturation(variables: Variables) -> Array:
    """1 or -1 where a mean on that side leaves Y all but constant, and 0 elsewhere."""
    is_flat = variables.deviation < _FLAT * abs(variables.expectation) * variables.checker.scale
    return np.asarray(np.sign(variables.mean) * is_flat)


class _Side:
    """Some variables with one transform. Its arrays have a place for every variable."""

    def __init__(self, variables: Variables, rows: Array, centred: bool) -> None:
        self.scale, self.mean = variables.checker.scale, variables.mean
        self.deviation, self.tolerance = variables.deviation, variables.tolerance
        transform = variables.expression(rows[0])
        if centred and _saturation(variables)[rows[0]]:
            transform = near_its_limit(transform, self.mean[rows[0]]).gap
        self.function = Function(transform, self.scale[rows], self.mean[rows])
        self.centre, self.shift, self.doubt = np.zeros((3, len(self.mean)))
        if centred:
            self._find_means(rows)

    def _find_means(self, rows: Array) -> None:
        # At the mean itself, f may be on a jump or be singular.
        typical = self.mean[rows] + 0.0731 * self.scale[rows]
        self.centre[rows] = self.function.less(0 * typical, typical, 0 * typical)[0]
        # In a far tail, the mean is about as small as the variance.
        deviation = self.deviation[rows]
        allowed = 1e-15 * deviation * np.minimum(1, deviation / self.scale[rows]) + 1e-305
        request = Request(
            self.mean[rows],
            self.scale[rows],
            self.centre[rows],
            deviation,
            allowed,
            np.full(len(rows), panels.REACH),
        )
        self.shift[rows], self.doubt[rows] = self.function.smoothed(request)

    def standardised(self, places: Array, rows: Array) -> Array:
        return np.asarray((places - self.mean[rows, None]) / self.scale[rows, None])


def _solved(first: _Side, second: _Side, pairs: Pairs) -> Array:
    """An entry that turns out to be small is integrated again, for its own digits."""
    scale, tolerance = first.deviation[pairs.i] * second.deviation[pairs.j], first.tolerance
    values, errors = _integrated(first, second, pairs, tolerance.absolute * scale / 2)
    asked = tolerance.absolute * scale
    for _ in range(_MOST_PASSES):
        allowed = tolerance.allowed(values, scale)
        if not len(rows := np.flatnonzero((errors > allowed) & (allowed < asked))):
            break
        asked[rows] = allowed[rows] / 4
        values[rows], errors[rows] = _integrated(first, second, pairs.where(rows), asked[rows])
    return np.array([values, errors])


def _integrated(f: _Side, g: _Side, pairs: Pairs, allowed: Array) -> tuple[Array, Array]:
    i, j, rho, sine = pairs
    # By Cauchy and Schwarz, what lies beyond this reach is within what is allowed.
    excess = np.maximum(f.deviation[i] * g.deviation[j] / allowed, 1e10)
    reach = np.minimum(2 * np.sqrt(np.log(excess)), panels.REACH)

    def integrand(owner: Array, z: Array, slack: Array) -> tuple[Array, Array]:
        a = i[owner, None]
        left, rounding = f.function.less(f.centre[a], f.mean[a] + f.scale[a] * z, f.deviation[a])
        rows, columns = np.nonzero(left)
        own, (right, doubt) = owner[rows], np.zeros((2, *z.shape))
        b = j[own]
        request = Request(
            g.mean[b] + g.scale[b] * (rho[own] * z[rows, columns]),
            g.scale[b] * sine[own],
            g.centre[b],
            g.deviation[b],
            np.minimum((slack / abs(left))[rows, columns], 1e300),
            reach[own],
        )
        right[rows, columns], doubt[rows, columns] = g.function.smoothed(request)
        return left * right, abs(left) * doubt + rounding * abs(right)

    layers = _layers(g.standardised(g.function.cuts, j), rho, sine)
    bends = g.standardised(np.setdiff1d(g.function.edges, g.function.cuts), j) / rho[:, None]
    cuts = np.hstack([f.standardised(f.function.edges, i), layers, bends])
    joint, error = panels.means(integrand, cuts, allowed)
    means = f.shift[i] * g.shift[j]
    error += abs(f.shift[i]) * g.doubt[j] + f.doubt[i] * abs(g.shift[j])
    # A far mean is rounded in every point.
    blur = _EPS * (abs(f.mean[i]) / f.scale[i] + abs(g.mean[j]) / g.scale[j])
    # Where f has rounded to its centre throughout, the integrand shows nothing of what was lost.
    for own, k, other in ((f, i, g.deviation[j]), (g, j, f.deviation[i])):
        error += 0 if own.function.spline else _EPS * abs(own.centre[k]) * other
    return joint - means, error + (blur + _EPS) * (abs(joint) + abs(means))


def _layers(cuts: Array, rho: Array, sine: Array) -> Array:
    """Cuts that lie within one layer of each other share their edges."""
    width = (sine / abs(rho))[:, None]
    edges = (cuts[:, :, None] / rho[:, None, None] + width[:, :, None] * _LAYER).reshape(
        len(rho), -1
    )
    if cuts.shape[1] > _FEW_CUTS:
        step = _LAYER[-1] * width / 2
        edges = np.where(step > 0, np.round(edges / step) * step, edges)
    return np.asarray(np.where(width < _THIN, edges, panels.REACH))

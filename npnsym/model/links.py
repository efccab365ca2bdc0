"""How one variable Y is tied to its Gaussian X: by a transform, a gaussianizer or a marginal.

Each kind of link has `forward` (Y from X), `backward` (X and log|dX/dY| from Y), and `below` (the
bounds on X between which Y <= y).
"""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from npnsym.analysis.precision import INFINITY
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.stretches import Stretch
from npnsym.analysis.transform import Transform, transform_of
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.floats.marginal import Marginal, as_marginal, is_distribution
from npnsym.floats.tabulated import Tabulated
from npnsym.inputs.arguments import read_function
from npnsym.inputs.matrices import Array
from npnsym.model.curve import Curve, curve_of
from npnsym.model.empirical import ByData
from npnsym.symbols import x

_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2
_FAR, _HALVINGS = 38, 56  # deviations, past which the density underflows


class ByTransform:
    """Y = f(X)."""

    def __init__(self, f: Transform) -> None:
        self._f, self._window = f, (-np.inf, np.inf)

    @property
    def transform(self) -> Any:
        """For the moments."""
        return self._f

    @property
    def _curve(self) -> Curve:
        return curve_of(self._f.expr, *self._window)

    def flaw(self, lower: float, upper: float) -> str | None:
        """Why Y has no density, if it has none. X is all but surely between those two.

        They are used only for an f such as x + floor(x), which cannot be followed for ever.
        """
        if np.isinf(self._window[0]):
            with suppress(PrecisionError):
                return self._curve.flaw
            self._window = lower, upper
        self._window = min(lower, self._window[0]), max(upper, self._window[1])
        return self._curve.flaw

    def forward(self, points: Array) -> Array:
        return self._curve.function(points)

    def backward(self, y: Array) -> tuple[Array, Array]:
        """X and log|dX/dY|. X is NaN outside the support."""
        curve = self._curve if np.isinf(self._window[0]) else self._reaching(y)
        points = curve.inverse(y)
        return points, -curve.log_slope(points)

    def below(self, y: Array, mean: Array, scale: Array) -> tuple[Array, Array]:
        """By bisection, which flat parts and jumps do not trouble."""
        ends = mean - _FAR * scale, mean + _FAR * scale
        self.flaw(ends[0].min(), ends[1].max())
        if len(directions := self._curve.course.directions) > 1:
            raise InputError(
                f"{brief(self._f.expr)} is not monotone, so cdf cannot serve. Use rvs."
            )
        sign = max(directions, default=1)
        inside, outside = (np.broadcast_to(end, y.shape) for end in ends[::sign])
        is_none, is_all = ~(self.forward(inside) <= y), self.forward(outside) <= y
        for _ in range(_HALVINGS):
            holds = self.forward(middle := (inside + outside) / 2) <= y
            inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
        edge = np.select([is_none, is_all], [-sign * np.inf, sign * np.inf], inside)
        start = np.full(y.shape, -sign * np.inf)
        return (start, edge) if sign > 0 else (edge, start)

    def _reaching(self, y: Array) -> Curve:
        """f on a window that is widened until it takes in each y that f might attain."""
        lower, upper = self._window
        whole = Stretch(spelt_out(self._f.enclosable), -INFINITY, INFINITY, 53).values
        possible = y[(y > float(whole.lower)) & (y < float(whole.upper))]
        while True:
            curve = curve_of(self._f.expr, lower, upper)
            if curve.flaw:
                raise InputError(f"There is no density this far out: {curve.flaw}.")
            # Past the margin, another X with the same Y would add nothing to the density.
            least, most = sorted(curve.function(np.linspace(lower, upper, 7)[[1, -2]]))
            if ((possible >= least) & (possible <= most)).all():
                return curve
            lower, upper = (3 * lower - upper) / 2, (3 * upper - lower) / 2

    def formula(self, y: sp.Symbol) -> tuple[sp.Expr, tuple[float, float]]:
        """X in terms of Y, and Y's support."""
        curve = self._curve
        if curve.inverse_expr is None:
            raise InputError(f"No formula inverts {brief(self._f.expr)}. Use pdf or logpdf.")
        return curve.inverse_expr.xreplace({x: y}), curve.range


class ByGaussianizer:
    """h(Y) = X. h must be monotone, and take every real value."""

    def __init__(self, h: sp.Expr) -> None:
        self._h, curve = h, curve_of(h)
        try:
            reason = curve.flaw or curve.gap
        except PrecisionError:  # a flaw, as in tan, may still show nearby
            if not (reason := curve_of(h, -10, 10).flaw):
                raise
        if reason:
            raise InputError(
                f"A gaussianizer must be one to one onto the real line, but {reason}. "
                "Give a transform= that is defined for every X."
            )

    def flaw(self, lower: float, upper: float) -> None:
        return None

    @cached_property
    def transform(self) -> Any:
        curve = curve_of(self._h)
        if curve.inverse_expr is None:
            return Tabulated(curve.inverse, f"The inverse of {brief(self._h)}")
        return transform_of(curve.inverse_expr)

    def forward(self, points: Array) -> Array:
        return curve_of(self._h).inverse(points)

    def backward(self, y: Array) -> tuple[Array, Array]:
        curve = curve_of(self._h)
        return curve.values(y), curve.log_slope(y)

    def below(self, y: Array, mean: Array, scale: Array) -> tuple[Array, Array]:
        curve = curve_of(self._h)
        (least, most), sign = curve.course.domain, max(curve.course.directions)
        edge = np.select([y <= least, y >= most], [-sign * np.inf, sign * np.inf], curve.values(y))
        start = np.full(y.shape, -sign * np.inf)
        return (start, edge) if sign > 0 else (edge, start)

    def formula(self, y: sp.Symbol) -> tuple[sp.Expr, tuple[float, float]]:
        return self._h.xreplace({x: y}), curve_of(self._h).course.domain


class ByMarginal:
    """Y is a SciPy distribution's quantile at Phi(X)."""

    def __init__(self, marginal: Marginal) -> None:
        self._marginal = marginal

    def flaw(self, lower: float, upper: float) -> str | None:
        return f"{self._marginal.name} is discrete" if self._marginal.is_discrete else None

    @property
    def transform(self) -> Any:
        return self._marginal.transform

    def forward(self, points: Array) -> Array:
        exact = None if self._marginal.is_discrete else self._marginal.expr
        return self._marginal.in_bulk(points) if exact is None else curve_of(exact).function(points)

    def backward(self, y: Array) -> tuple[Array, Array]:
        logpdf = self._marginal.distribution.logpdf(y)
        points = np.where(logpdf > -np.inf, self._marginal.scores(y), np.nan)
        return points, logpdf + points**2 / 2 + _LOG_ROOT_TWO_PI

    def below(self, y: Array, mean: Array, scale: Array) -> tuple[Array, Array]:
        return np.full(y.shape, -np.inf), self._marginal.scores(y)

    def formula(self, y: sp.Symbol) -> tuple[sp.Expr, tuple[float, float]]:
        return ByTransform(transform_of(self._marginal(x))).formula(y)


Link = ByTransform | ByGaussianizer | ByMarginal | ByData


def read_link(value: Any, is_gaussianizer: bool) -> Link:
    if isinstance(value, ByData):
        return value
    if is_distribution(value) and not is_gaussianizer:
        return ByMarginal(as_marginal(value))
    expr = read_function(value)
    if expr.free_symbols - {x}:
        raise InputError(f"{brief(expr)} has a symbol besides its variable. Give that a value.")
    return ByGaussianizer(expr) if is_gaussianizer else ByTransform(transform_of(expr))

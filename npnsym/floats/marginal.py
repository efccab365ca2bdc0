"""The transform that takes a standard normal to a SciPy distribution."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from npnsym.errors import DivergenceError, InputError, PrecisionError, brief
from npnsym.floats import roots
from npnsym.floats.compiled import Array
from npnsym.floats.tabulated import Staircase, Tabulated
from npnsym.inputs import named
from npnsym.inputs.forms import read_expression
from npnsym.inputs.transform import Transform, transform_of
from npnsym.symbols import x

_FAR_TAIL = 1e-5
_TAIL_METHODS = {-1: (("ppf", "icdf"), ("cdf", "cdf")), 1: (("isf", "iccdf"), ("sf", "ccdf"))}
_MOST_LEVELS = 2_000_000
_NEW_STYLE_NAMES = {
    "Normal": "norm",
    "StandardNormal": "norm",
    "Uniform": "uniform",
    "Binomial": "binom",
}


def to_marginal(distribution: Any) -> "Marginal":
    """The transform that takes a standard normal to `distribution`, frozen or new-style.

    Normal, lognormal, uniform and Bernoulli give exact expressions. The rest are float64 only.

    >>> from scipy import stats
    >>> to_marginal(stats.lognorm(0.5, scale=2)).expr
    2*exp(x/2)
    >>> to_marginal(stats.poisson(3))([-1, 0, 9])
    array([ 1.,  3., 29.])
    """
    marginal = Marginal(distribution)
    marginal.require_variance()
    return marginal


class Marginal:
    """Call it on an array of normal scores, or on a SymPy symbol if it has an `expr`."""

    def __init__(self, distribution: Any) -> None:
        self._is_new = hasattr(distribution, "iccdf") and not isinstance(distribution, type)
        if not self._is_new and not hasattr(distribution, "dist"):
            if getattr(distribution, "numargs", None) != 0:
                raise InputError(
                    f"{brief(repr(distribution))} is not a SciPy distribution with its parameters. "
                    "Give one such as scipy.stats.gamma(2)."
                )
            distribution = distribution if hasattr(distribution, "xk") else distribution()
        self.distribution, self._family = distribution, getattr(distribution, "dist", distribution)
        kind = type(distribution).__name__
        self.name = _NEW_STYLE_NAMES.get(kind, kind) if self._is_new else str(self._family.name)
        ends = np.array(distribution.support(), dtype=float)
        if ends.shape != (2,) or np.isnan(ends).any():
            raise InputError(
                f"The parameters of {brief(self.name)} are invalid or are arrays. Give numbers."
            )
        self.support = float(ends[0]), float(ends[1])
        bases = {base.__name__ for base in type(self._family).__mro__}
        self.is_discrete = bool(bases & {"rv_discrete", "DiscreteDistribution"})

    def __repr__(self) -> str:
        return f"to_marginal({self.name})"

    def require_variance(self) -> None:
        if np.isinf(self.support).any():
            variance = self.distribution.variance() if self._is_new else self.distribution.var()
            if not np.isfinite(variance):
                raise DivergenceError(
                    f"This {brief(self.name)} distribution has an infinite variance, and so no "
                    "covariance. Use one with a lighter tail."
                )

    def __call__(self, z: Any) -> Any:
        if not isinstance(z, sp.Basic):
            return self.tabulated(np.asarray(z, dtype=float))[()]
        if self.expr is None:
            raise InputError(
                f"{self!r} is float64 only: it has no formula, and no more digits. Use it in "
                "transform_covariance, latent_rho or latent_correlation, on floats and with no dps."
            )
        return self.expr.xreplace({x: z})

    @cached_property
    def expr(self) -> sp.Expr | None:
        """The exact transform, in `ns.x`, where there is one."""
        if self.name not in ("norm", "uniform", "lognorm", "bernoulli", "binom"):
            return None
        values = {name: read_expression(v, {}, name) for name, v in self._parameters().items()}
        loc, scale = values.get("loc", 0), values.get("scale", 1)
        if self.is_discrete:
            if values.get("n", 1) != 1 or values["p"] in (0, 1):
                return None
            return loc + sp.Heaviside(x - sp.sqrt(2) * sp.erfinv(1 - 2 * values["p"]))
        if self.name == "lognorm":
            return loc + scale * sp.exp(values["s"] * x)
        if self.name == "uniform":
            return loc + (values["b"] - loc if self._is_new else scale) * named.Phi(x)
        return loc + scale * x

    def _parameters(self) -> dict[str, Any]:
        if self._is_new:
            names = {
                "norm": {"loc": "mu", "scale": "sigma"},
                "uniform": {"loc": "a", "b": "b"},
                "binom": {"n": "n", "p": "p"},
            }
            return {ours: getattr(self.distribution, own) for ours, own in names[self.name].items()}
        shapes = (self._family.shapes or "").replace(",", " ").split()
        return dict(zip([*shapes, "loc", "scale"], self.distribution.args)) | self.distribution.kwds

    @property
    def transform(self) -> Transform | Tabulated:
        if self.expr is not None and self.is_discrete:  # finite sums beat a formula in erfinv
            self.tabulated.exact = transform_of(self.expr)
        return self.tabulated if self.expr is None or self.is_discrete else transform_of(self.expr)

    @cached_property
    def tabulated(self) -> Tabulated:
        if self.is_discrete:
            return self._staircase()
        if not self._is_new and (loc := self._parameters().get("loc")):
            base = Marginal(self._family(**self._parameters() | {"loc": 0})).tabulated
            return Tabulated(base.function, base.name, base.kinks, float(loc))
        edges = getattr(self._family, "_hbins", None)  # a histogram's
        kinks = None if edges is None else special.ndtri(self._family.cdf(edges[1:-1]))
        return Tabulated(self._quantiles, repr(self), kinks)

    def _method(self, old: str, new: str) -> Any:
        return getattr(self.distribution, new if self._is_new else old)

    def _quantiles(self, z: Array) -> Array:
        """Each tail from its own side, since Phi(9) rounds to 1."""
        result = np.empty(z.shape)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            for side, own in ((-1, ~(z > 0)), (1, z > 0)):
                result[own] = self._tail_quantiles(side, special.ndtr(-abs(z[own])))
        return result

    def _tail_quantiles(self, side: int, tails: Array) -> Array:
        """Far out, SciPy's quantiles may be rounded, wrong or infinite. Those are solved for."""
        quantile, tail = (self._method(*names) for names in _TAIL_METHODS[side])
        values, far = quantile(tails), np.flatnonzero((tails < _FAR_TAIL) & (tails > 0))
        if np.isfinite(self.support[side > 0]) or not len(far):
            return values
        wrong = far[~(abs(tail(values[far]) / tails[far] - 1) < 1e-9)]
        if len(wrong):
            start, inner = quantile([_FAR_TAIL, 0.25])
            ladder = start + (start - inner) * np.concatenate([[-0.5], 2.0 ** np.arange(-2, 400)])
            levels = np.fmin.accumulate(np.nan_to_num(tail(ladder)))
            rung = np.searchsorted(-levels, -tails[wrong]).clip(1, len(ladder) - 1)
            near, beyond = ladder[rung - 1], ladder[rung]
            values[wrong] = roots.solve(
                lambda y, rows: (np.log(tails[wrong[rows]] / np.fmax(tail(y), 1e-320)), None),
                near,
                beyond,
                (near + beyond) / 2,
            )
        return values

    def scores(self, y: Array) -> Array:
        """The normal scores of values of a continuous distribution."""
        lower = self.distribution.cdf(y)
        result, upper = special.ndtri(lower), lower > 0.5
        result[upper] = -special.ndtri(self._method("sf", "ccdf")(y[upper]))
        return result

    def _staircase(self) -> Staircase:
        levels = self._levels()
        masses = self.distribution.pmf(levels)
        levels, masses = levels[masses > 0], masses[masses > 0] / masses.sum()
        lower, upper = (
            np.cumsum(masses)[:-1],
            np.cumsum(masses[::-1])[-2::-1] if len(masses) > 1 else np.zeros(0),
        )
        thresholds = np.where(lower < 0.5, special.ndtri(lower), -special.ndtri(upper))
        return Staircase(thresholds, levels, repr(self))

    def _levels(self) -> Array:
        """Outward from the median, until the rest could not change the variance."""
        if hasattr(self._family, "xk"):
            return np.asarray(self._family.xk - self._family.xk[0] + self.support[0], dtype=float)
        median, reach = float(self.distribution.median()), 32
        while reach < _MOST_LEVELS:
            lower, upper = (
                max(self.support[0], median - reach),
                min(self.support[1], median + reach),
            )
            ends = np.array([lower, upper])
            open_ends = ends != self.support
            if (self.distribution.pmf(ends)[open_ends] * reach**3 < 1e-20).all():
                return np.arange(lower, upper + 0.5)
            reach *= 2
        raise PrecisionError(
            f"{self!r} takes over {_MOST_LEVELS:,} likely values. Use a continuous one."
        )

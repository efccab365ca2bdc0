"""The transform that takes a standard normal to a SciPy distribution."""

import io
import pickle
import threading
import warnings
from functools import cached_property, partial
from typing import Any

import cloudpickle
import numpy as np
import sympy as sp
from scipy import special

from npnsym.analysis.transform import Transform, transform_of
from npnsym.errors import DivergenceError, InputError, PrecisionError, brief
from npnsym.floats.interpolation import Fits
from npnsym.floats.tabulated import Staircase, Tabulated
from npnsym.floats.tails import Tail
from npnsym.inputs import named
from npnsym.inputs.forms import read_expression
from npnsym.inputs.matrices import Array
from npnsym.kinds import Distribution
from npnsym.symbols import x

_LEAST_EXACT_CHANCE = 1e-6  # below which SymPy cannot place a Bernoulli's threshold
_FIT = 1e-11  # of the values on a stretch, about as close as SciPy's general solver
_MOST_LEVELS = 2_000_000
_filters = threading.RLock()  # two threads would restore each other's warning filters
_NEW_STYLE_NAMES = {
    "Normal": "norm",
    "StandardNormal": "norm",
    "Uniform": "uniform",
    "Binomial": "binom",
}


def to_marginal(distribution: Distribution) -> "Marginal":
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


def is_distribution(value: Any) -> bool:
    return isinstance(value, Marginal) or hasattr(value, "ppf") or hasattr(value, "iccdf")


def as_marginal(distribution: Any) -> "Marginal":
    return distribution if isinstance(distribution, Marginal) else Marginal(distribution)


def _on_one_turn(distribution: Any) -> Any:
    """SciPy's von Mises law repeats along the line, but its quantiles are of one turn."""
    from scipy import stats

    if type(getattr(distribution, "dist", None)) is type(stats.vonmises):
        return stats.vonmises_line(*distribution.args, **distribution.kwds)
    return distribution


def _inverse(quantile: Any, masses: Array) -> Array:
    """Of a new-style distribution. Its result may be read-only."""
    try:
        return np.array(quantile(masses))
    except TypeError:  # SciPy's own fallback for a far tail is called wrongly
        return np.array(quantile(masses, method="inversion"))


class _Pickler(cloudpickle.Pickler):
    """SciPy's new-style laws hold local classes, and its Normal would come back standard."""

    def reducer_override(self, obj: Any) -> Any:
        if type(obj).__name__ == "Normal" and type(obj).__module__.startswith("scipy."):
            return object.__reduce__(obj)  # which does not call its __new__
        return super().reducer_override(obj)


def _unpickled(distribution: bytes) -> "Marginal":
    return Marginal(pickle.loads(distribution))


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
            distribution = distribution()
        distribution = _on_one_turn(distribution)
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

    def __reduce__(self) -> tuple[Any, ...]:
        _Pickler(file := io.BytesIO()).dump(self.distribution)
        return _unpickled, (file.getvalue(),)

    def __repr__(self) -> str:
        return f"to_marginal({self.name})"

    def require_variance(self) -> None:
        if np.isinf(self.support).any():
            variance = self.distribution.variance() if self._is_new else self.distribution.var()
            if not 0 <= variance < np.inf:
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
        if (
            self.name not in ("norm", "uniform", "lognorm", "bernoulli", "binom")
            or not self._is_scipys
        ):
            return None
        values = {name: read_expression(v, {}, name) for name, v in self._parameters().items()}
        loc, scale = values.get("loc", 0), values.get("scale", 1)
        if self.is_discrete:
            if values.get("n", 1) != 1 or min(values["p"], 1 - values["p"]) < _LEAST_EXACT_CHANCE:
                return None
            return loc + sp.Heaviside(x - sp.sqrt(2) * sp.erfinv(1 - 2 * values["p"]))
        if self.name == "lognorm":
            return loc + scale * sp.exp(values["s"] * x)
        if self.name == "uniform":
            return loc + (values["b"] - loc if self._is_new else scale) * named.Phi(x)
        return loc + scale * x

    @property
    def _is_scipys(self) -> bool:
        """A name proves nothing: anyone may give it to a law of their own, or subclass SciPy's."""
        from scipy import stats

        kind = type(self._family)
        if self._is_new:
            return kind.__module__.startswith("scipy.") and kind.__name__ in _NEW_STYLE_NAMES
        original = getattr(stats, self.name)
        return kind is type(original) and (self._family.a, self._family.b) == (
            original.a,
            original.b,
        )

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
        if not self._is_new and (loc := self._parameters().get("loc")):
            return Marginal(self._family(**self._parameters() | {"loc": 0})).tabulated.moved(
                float(loc)
            )
        if self.is_discrete:
            return self._staircase()
        edges = getattr(self._family, "_hbins", None)  # a histogram's
        kinks = None if edges is None else special.ndtri(self._family.cdf(edges[1:-1]))
        return Tabulated(self._quantiles, repr(self), kinks)

    @cached_property
    def _tails(self) -> list[Tail]:
        law = self.distribution
        lower, upper = (
            ((partial(_inverse, law.icdf), law.cdf), (partial(_inverse, law.iccdf), law.ccdf))
            if self._is_new
            else ((law.ppf, law.cdf), (law.isf, law.sf))
        )
        return [
            Tail(-1, self.support[0], lower[0], lower[1], law.logpdf),
            Tail(1, self.support[1], upper[0], upper[1], law.logpdf),
        ]

    def _quantiles(self, z: Array) -> Array:
        """Each tail from its own side, since Phi(9) rounds to 1."""
        result = np.empty(z.shape)
        with _filters, warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            for tail, own in zip(self._tails, (~(z > 0), z > 0)):
                result[own] = tail.quantiles(special.ndtr(-abs(z[own])))
        return result

    def in_bulk(self, z: Array) -> Array:
        """SciPy's general solver takes a millisecond a point, so many points go by a fit."""
        from scipy import stats

        if getattr(type(self._family), "_ppf", None) is not stats.rv_continuous._ppf:
            return self.tabulated(z)
        fits = Fits(lambda nodes: self.tabulated(nodes[0]), lambda y: _FIT * abs(y).max())
        values, errors = fits.at(points := z.reshape(1, -1))
        values[np.isinf(errors)] = self.tabulated(points[0, np.isinf(errors)])
        return values.reshape(z.shape)

    def scores(self, y: Array) -> Array:
        """The normal scores of values: Y <= y where X is below y's score."""
        if isinstance(steps := self.tabulated, Staircase):
            return steps.preimage(y, "right")
        result, above = np.empty(y.shape), y > self._median
        for tail, own in zip(self._tails, (~above, above)):
            result[own] = tail.scores(y[own])
        return np.where(np.isinf(y), y, result)

    @cached_property
    def _median(self) -> float:
        return float(self.distribution.median())

    def _staircase(self) -> Staircase:
        if hasattr(self._family, "xk"):
            levels, masses = self._family.xk.astype(float), self._family.pk
        else:
            masses = self.distribution.pmf(levels := self._levels())
        return Staircase.of_masses(levels, masses, repr(self))

    def _levels(self) -> Array:
        """Outward from the median, until the rest could not change the variance."""
        median, reach = self._median, 32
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

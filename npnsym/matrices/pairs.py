"""Many pairs at once, in float64: a vector of lags, or a block of a kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npnsym.analysis.transform import Transform
from npnsym.errors import InputError
from npnsym.export.lambdify import lambdify
from npnsym.floats import formulas, pair_map
from npnsym.floats.transforms import numeric_transform
from npnsym.inputs.arguments import two
from npnsym.inputs.matrices import Array, float_array
from npnsym.kinds import Function, Numbers, SupportsArray
from npnsym.locking import exclusive
from npnsym.symbolic.closed_forms import tau
from npnsym.symbols import mu_i, mu_j, sigma_ij
from npnsym.verify.options import one_of

_EPSILON = 2.0**-52
_QUANTITIES = "tau", "product_moment", "slope"


@exclusive
@np.errstate(all="ignore")
def transform_pairs(
    f: Function,
    g: Function | None = None,
    *,
    cov: Numbers,
    var: Sequence[Numbers] | SupportsArray = (1, 1),
    mean: Sequence[Numbers] | SupportsArray | None = None,
    quantity: str = "tau",
) -> Any:
    """A moment of f(X_i) and g(X_j) at each of the covariances `cov`.

    Parameters
    ----------
    cov, var, mean : numbers or arrays
        `cov`, both of `var` and both of `mean` broadcast. A block of a kernel has
        ``var=(a[:, None], b)``.
    quantity : "tau", "product_moment" or "slope"
        The slope is E[f'(X_i) g'(X_j)], which is the derivative of the others in the covariance.

    Examples
    --------
    >>> transform_pairs("sign(x)", cov=[0.5, 1]).round(12)
    array([0.33333333, 1.        ])
    >>> transform_pairs("relu(x)", cov=0, quantity="slope")
    0.25
    """
    quantity = one_of(quantity, _QUANTITIES, "quantity")
    var_i, var_j = (float_array(own, "var") for own in two(var, "var"))
    means = (0, 0) if mean is None else two(mean, "mean")
    mean_i, mean_j = (float_array(own, "mean") for own in means)
    law = pair_map.Laws(var_i, var_j, float_array(cov, "cov"), mean_i, mean_j)
    try:
        np.broadcast_shapes(*(own.shape for own in law))
    except ValueError:
        raise InputError(
            "cov, var and mean have shapes that do not broadcast. Match them."
        ) from None
    law = law._replace(cov=_on_bounds(law, max(map(_epsilon, (cov, *two(var, "var"))))))
    g = f if g is None else g
    if quantity == "slope":
        result = _slopes(numeric_transform(f), numeric_transform(g), law)
    else:
        result = pair_map.moments(f, g, law, centred=quantity == "tau")
    return _like(cov, result)


def _like(cov: Any, result: Array) -> Any:
    if hasattr(cov, "iloc") and cov.shape == result.shape:
        return type(cov)(result, *cov.axes)
    return result if result.ndim else float(result)


def _epsilon(values: Any) -> float:
    kind = np.asarray(values).dtype
    return max(float(np.finfo(kind).eps) if kind.kind == "f" else 0, _EPSILON)


def _on_bounds(law: pair_map.Laws, epsilon: float) -> Array:
    """A covariance and its variances are often summed apart, and so round differently."""
    bound, size = np.sqrt(law.var_i) * np.sqrt(law.var_j), abs(law.cov)
    is_near = size > bound * (1 - 4 * epsilon)
    if not is_near.any():
        return law.cov
    is_near &= size <= bound * (1 + epsilon ** (2 / 3))
    return np.where(is_near, np.copysign(bound, law.cov), law.cov)


def _slopes(f: Any, g: Any, law: pair_map.Laws) -> Array:
    for own in (f, g):
        if not isinstance(own, Transform):
            raise InputError(f"{own.name} has no formula to differentiate. Give an expression.")
    first, second = pair_map.derivative(f), pair_map.derivative(g)
    if first and second:
        return pair_map.moments(first, second, law, centred=False)
    # A jump gives a density, which the derived formula has in it.
    shifted = law.mean_i.any() or law.mean_j.any()
    formula = tau(f.expr, g.expr, mean=[mu_i, mu_j] if shifted else None)
    return np.asarray(lambdify(formulas.PAIR, formula.diff(sigma_ij))(*law))

"""The Gaussian variance that gives each variance of Y."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp
from scipy import sparse

from npnsym.analysis.precision import to_mpf
from npnsym.analysis.problem import Problem
from npnsym.digits import routes
from npnsym.errors import DivergenceError, InputError, PrecisionError, UnattainableError, brief
from npnsym.floats import roots
from npnsym.floats.marginal import Marginal
from npnsym.floats.transforms import numeric_transform
from npnsym.inputs.forms import read_expression
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.inputs.matrices import Array, InputMatrix, spread
from npnsym.inputs.quantity import Quantity
from npnsym.inverse.correlation import Arithmetic
from npnsym.matrices.in_floats import variables_of

# Powers of 2. Each ladder is searched from its start, and the next only if that fails.
_LADDERS = (
    np.arange(-8, 4.1, 0.25),
    np.arange(4, 12.1),
    -np.arange(8, 81.0, 4),
    np.arange(12, 81.0, 4),
)
_FLAT = 1e-11


def latent_variances(f: Any, given: InputMatrix, wanted: Array, numbers: Arithmetic) -> Array:
    each, result = spread(f, given, "f"), wanted * 0
    for own in {id(own): own for own in each}.values():
        rows = np.flatnonzero([other is own for other in each])
        with given.naming(rows[0], rows[0]):
            result[rows] = (
                _for_marginal(own, wanted[rows])
                if isinstance(own, Marginal)
                else _solved(own, wanted[rows], numbers)
            )
    return result


def _in_floats(f: Any, var: Array) -> Array:
    """Infinite where the variance of Y does not exist, or overflows."""
    try:
        given = InputMatrix(sparse.dia_array((var[None], [0]), (len(var),) * 2), "var")
        return variables_of(f, given, None, 2).variance
    except (DivergenceError, PrecisionError):
        halves = np.array_split(var, 2)
        return (
            np.array([np.inf])
            if len(var) == 1
            else np.concatenate([_in_floats(f, half) for half in halves])
        )


def _for_marginal(marginal: Marginal, wanted: Array) -> Array:
    (own,) = _in_floats(marginal, np.ones(1))
    for value in wanted[abs(wanted - own) > 1e-9 * own][:1]:
        raise UnattainableError(
            f"The variance is {value}, but {marginal!r} has {own}. "
            "Use that, or latent_correlation.",
            (own, own),
        )
    return wanted * 0 + 1


def _solved(f: Any, wanted: Array, numbers: Arithmetic) -> Array:
    targets = wanted.astype(float)
    below, above, pending = np.zeros(len(targets)), np.zeros(len(targets)), targets > 0
    seen = []
    for ladder in (2.0**powers for powers in _LADDERS):
        if pending.any():
            seen.append(values := _in_floats(f, ladder))
            if np.ptp(seen[0]) <= _FLAT * seen[0][0]:
                raise InputError(
                    f"{brief(f)} hides the variance of X: Y's is always {values[0]:.6g}. "
                    "Use latent_correlation."
                )
            short = values < targets[:, None]
            crossing = short[:, :-1] != short[:, 1:]
            found = np.flatnonzero(pending & crossing.any(axis=1))
            step = crossing[found].argmax(axis=1)
            rising = short[found, step]
            below[found], above[found], pending[found] = (
                ladder[step + ~rising],
                ladder[step + rising],
                False,
            )
    for value in targets[pending][:1]:
        least, most = min(map(min, seen)), max(map(max, seen))
        raise UnattainableError(
            f"The variance is {value}, but that of {brief(f)} lies in [{least:.6g}, {most:.6g}]. "
            "Choose one within those bounds.",
            (float(least), float(most)),
        )
    rows, result = np.flatnonzero(targets > 0), wanted * 0
    variance = _precisely(f, numbers) if numbers.dps else lambda var: _in_floats(f, var)
    low, high = (result[rows] + ends[rows] for ends in (below, above))
    tolerance = numbers.ctx.mpf(10) ** -(numbers.dps + 3) if numbers.dps else 2e-15
    result[rows] = roots.solve(
        lambda var, own: (variance(var) - wanted[rows[own]], None),
        low,
        high,
        (low + high) / 2,
        tolerance,
    )
    return result


def _precisely(f: Any, numbers: Arithmetic) -> Callable[[Array], Array]:
    transform = numeric_transform(f)

    def one(var: Any) -> Any:
        normal = Normal(read_expression(var, {}, "var"), sp.S.Zero)
        try:
            problem = Problem(transform, transform, NormalPair.twice(normal), {})
            found = routes.value(Quantity.VARIANCE, problem, numbers.ctx.dps)
        except DivergenceError:
            return numbers.ctx.inf
        return numbers.ctx.make_mpf(to_mpf(found)._mpf_)

    return lambda variances: np.array([*map(one, variances)])

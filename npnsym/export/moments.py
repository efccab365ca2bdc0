"""Moments on arrays, by the float pair map."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp

from npnsym.analysis.transform import Transform
from npnsym.errors import NpnsymError
from npnsym.floats import bounded, pair_map
from npnsym.floats.pair_map import Laws, PairMap
from npnsym.floats.pairs import Tolerance
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.matrices import Array
from npnsym.symbolic.origins import origin_of
from npnsym.symbolic.unevaluated.covariance import Covariance
from npnsym.symbolic.unevaluated.expectation import Expectation

_TOLERANCE = Tolerance(2e-13, 6e-11, may_fail=True)
_OF_A_MEAN = 2e-14  # of the deviation


def on_arrays(
    expr: sp.Expr, symbols: Sequence[sp.Symbol], arrays: Sequence[Array]
) -> Iterator[tuple[sp.Expr, bounded.Bounded]]:
    """Those whose functions hold no symbol, and whose derivatives have no deltas."""
    for moment in expr.atoms(Covariance, Expectation):
        count = 2 if isinstance(moment, Covariance) else 1
        bodies, orders, law = (
            moment.args[:count],
            moment.args[count : 2 * count],
            moment.args[2 * count :],
        )
        if sp.Tuple(*bodies, *orders).free_symbols or is_abstract(moment):
            continue
        with suppress(NpnsymError):  # the precise route will say what is wrong
            functions = [_derivative(body.transform, k) for body, k in zip(bodies, orders)]
            entries = [_entry(entry, symbols, arrays) for entry in law]
            if None not in functions and all(np.isfinite(entry).all() for entry in entries):
                evaluated: Callable[..., bounded.Bounded] = _covariance if count == 2 else _mean
                yield moment, evaluated(*functions, *entries)


def by_origin(
    expr: sp.Expr, symbols: Sequence[sp.Symbol], arrays: Sequence[Array]
) -> bounded.Bounded | None:
    """A closed form that we derived, from its functions instead."""
    if not (origin := origin_of(expr)) or origin.problem.f.parameters | origin.problem.g.parameters:
        return None
    problem = origin.problem
    law = [_entry(problem.restore(entry), symbols, arrays) for entry in problem.gaussian]
    with suppress(NpnsymError):  # the precise route will say what is wrong
        if all(np.isfinite(entry).all() for entry in law):
            return _covariance(problem.f, problem.g, *law, is_centred=origin.is_centred)
    return None


def _derivative(f: Transform | None, order: int) -> Transform | None:
    for _ in range(order):
        f = f and pair_map.derivative(f)
    return f


def _entry(entry: sp.Expr, symbols: Sequence[sp.Symbol], arrays: Sequence[Array]) -> Array:
    """In the shape of its own symbols, so that a block has few variables."""
    own = [(symbol, array) for symbol, array in zip(symbols, arrays) if entry.has(symbol)]
    return np.asarray(bounded.at(entry, [s for s, _ in own], [a for _, a in own])[0], dtype=float)


def _covariance(
    f: Transform, g: Transform, *law: Array, is_centred: bool = True
) -> bounded.Bounded:
    pairs = PairMap(f, f if f == g else g, Laws(*law), tolerance=_TOLERANCE)
    values = pairs.covariances()
    errors = _TOLERANCE.allowed(values, pairs.products(pairs.variables.deviation))
    if is_centred:
        return values, errors
    means = pairs.products(pairs.variables.expectation)
    return values + means, errors + 10 * _OF_A_MEAN * abs(means)


def _mean(f: Transform, var: Array, mean: Array) -> bounded.Bounded:
    pairs = PairMap(f, f, Laws(var, np.zeros(()), np.zeros(()), mean, mean[(0,) * mean.ndim]))
    values, deviation = pairs.variables.expectation[pairs.i], pairs.variables.deviation[pairs.i]
    errors = _OF_A_MEAN * deviation * (values != 0) + 2e-16 * abs(values)
    return values.reshape(pairs.shape), errors.reshape(pairs.shape)

"""For one pair: the range of its correlation, and the Gaussian correlation that gives a target."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any

import mpmath
import numpy as np

from npnsym.analysis.precision import to_mpf
from npnsym.analysis.problem import validated
from npnsym.digits.formula import value_of
from npnsym.errors import InputError, brief
from npnsym.inputs import limits
from npnsym.inputs.arguments import two
from npnsym.inputs.forms import read_expression, read_integer, require_unmasked
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.inputs.matrices import Array, InputMatrix, diagonal
from npnsym.inverse.pairs import FloatPairs, PrecisePairs
from npnsym.inverse.solving import Solver
from npnsym.kinds import Function, Numbers, SupportsArray
from npnsym.locking import exclusive
from npnsym.matrices.in_floats import variables_of
from npnsym.precise.context import working

_GUARD_DIGITS = 12
_FIRST, _SECOND = np.array([0]), np.array([1])


class Arithmetic:
    """Floats, or with `dps` the numbers of a private mpmath context."""

    def __init__(self, dps: int | None, ctx: Any) -> None:
        self.dps, self.ctx = dps, ctx

    def read(self, values: Any, name: str) -> Array:
        require_unmasked(values, name)
        array = np.asarray(values)
        if array.dtype.kind in "fiu" and self.dps is None:
            if not np.isfinite(array).all():
                raise InputError(
                    f"{name} holds {array[~np.isfinite(array)][0]}. Give finite numbers."
                )
            return array.astype(float)
        array = array if array.dtype.kind == "f" else np.asarray(values, dtype=object)
        return np.array([self._number(value, name) for value in array.flat]).reshape(array.shape)

    def _number(self, value: Any, name: str) -> Any:
        exact = read_expression(value, {}, name)
        if not (exact.is_number and exact.is_real):
            raise InputError(
                f"{name} is {brief(exact)}. Give a real number; inverse_tau takes symbols."
            )
        return (
            self.ctx.make_mpf(to_mpf(value_of(exact, self.ctx.prec))._mpf_)
            if self.dps
            else float(exact)
        )

    def scalar(self, value: Any) -> Any:
        return mpmath.mp.make_mpf(self.ctx.convert(value)._mpf_) if self.dps else float(value)

    def solver(
        self, f: Any, given: InputMatrix, var: Any, mean: Any, place: Callable[[int, int], str]
    ) -> Solver:
        """For one variable at each variance and mean. `given` lends its labels."""
        floats = Arithmetic(None, None)
        own = diagonal(floats.read(var, "var"), "var", given.labels)
        variables = variables_of(f, own, floats.read(mean, "mean"), 2)
        if self.dps is None:
            return Solver(FloatPairs(variables), self.scalar, place)
        normals = [_exact(*pair) for pair in zip(var, mean)]
        for i in range(len(normals)):
            variables.expression(i)
        return Solver(PrecisePairs(variables, normals, self.dps, self.ctx), self.scalar, place)


def _exact(var: Any, mean: Any) -> Normal:
    normal = Normal(read_expression(var, {}, "var"), read_expression(mean, {}, "mean"))
    return validated(NormalPair.twice(normal)).first


@contextmanager
def numbers_at(dps: Any) -> Iterator[Arithmetic]:
    dps = None if dps is None else read_integer(dps, "dps", 1, limits.DPS)
    with working(ceil(3.33 * ((dps or 17) + _GUARD_DIGITS))) as ctx, np.errstate(all="ignore"):
        yield Arithmetic(dps, ctx)


def _pair_solver(
    numbers: Arithmetic, f: Any, g: Any, var: Sequence[Any], mean: Sequence[Any]
) -> Solver:
    """The first half of the variables take f, and the second half g."""
    each = [f] * (len(var) // 2) + [f if g is None else g] * (len(var) // 2)
    return numbers.solver(
        each, InputMatrix(np.zeros((0, 0)), ""), var, mean, lambda *_: "The target"
    )


@exclusive
def correlation_range(
    f: Function,
    g: Function | None = None,
    *,
    var: Sequence[Numbers] | SupportsArray = (1, 1),
    mean: Sequence[Numbers] | SupportsArray | None = None,
    dps: int | None = None,
) -> tuple[Any, Any]:
    """The least and the greatest correlation that f(X_i) and g(X_j) can have.

    >>> [round(bound, 6) for bound in correlation_range("exp(x)", "exp(2x)")]
    [-0.0901, 0.665755]
    """
    with numbers_at(dps) as numbers:
        solver = _pair_solver(
            numbers, f, g, two(var, "var"), (0, 0) if mean is None else two(mean, "mean")
        )
        return solver.range(_FIRST, _SECOND)


@exclusive
def latent_rho(
    f: Function,
    g: Function | None = None,
    *,
    target: Numbers,
    var: Sequence[Numbers] | SupportsArray = (1, 1),
    mean: Sequence[Numbers] | SupportsArray | None = None,
    dps: int | None = None,
) -> Any:
    """The Gaussian correlation at which f(X_i) and g(X_j) have the Pearson correlation `target`.

    Of several, it is the one nearest 0, and the positive one on a tie. `target`, the two variances
    and the two means broadcast against each other.

    >>> round(latent_rho("exp(4x/5)", target=0.7), 12)
    0.761043113842
    >>> latent_rho("sign(x)", target=[0, 1 / 3, -1]).round(12)
    array([ 0. ,  0.5, -1. ])
    """
    with numbers_at(dps) as numbers:
        targets = numbers.read(target, "target")
        given = [*two(var, "var"), *((0, 0) if mean is None else two(mean, "mean"))]
        try:
            laws = np.broadcast_arrays(*(np.asarray(part, dtype=object) for part in given))
            targets, i = np.broadcast_arrays(
                targets, np.arange(laws[0].size).reshape(laws[0].shape)
            )
        except ValueError:
            raise InputError(
                "target, var and mean have shapes that do not broadcast. Match them."
            ) from None
        variances, means = ([*laws[k].flat, *laws[k + 1].flat] for k in (0, 2))
        solver = _pair_solver(numbers, f, g, variances, means)
        found = solver.latent(i.reshape(-1), i.reshape(-1) + laws[0].size, targets.reshape(-1))
        if targets.ndim == 0:
            return numbers.scalar(found[0])
        return (np.array([*map(numbers.scalar, found)]) if numbers.dps else found).reshape(
            targets.shape
        )

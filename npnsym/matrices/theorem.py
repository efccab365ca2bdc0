"""The structure theorem, measured on one graph."""

from collections.abc import Iterator
from functools import cache, partial
from math import ceil
from typing import Any

import numpy as np
import sympy as sp

from npnsym.arithmetic.context import exclusive, working
from npnsym.codegen.digits import to_float, value_of
from npnsym.errors import brief
from npnsym.floats.compiled import Array
from npnsym.inputs import limits
from npnsym.inputs.forms import read_expression, read_integer
from npnsym.inputs.gaussian import Normal
from npnsym.inputs.problem import Problem
from npnsym.matrices import expansion, hypotheses, in_floats
from npnsym.matrices.containers import Given, read_matrix
from npnsym.matrices.report import Structure
from npnsym.matrices.transforming import four_matrices
from npnsym.symbolic import moments
from npnsym.verify.evaluation import as_mpf

_MEASURING_DPS = 30  # for what is measured on exact matrices
_HIGHEST_RANK = 6
_LARGEST_EXACT_NORM = 30


@exclusive
def structure(
    f: Any, precision: Any, *, order: int | None = None, dps: int | None = None
) -> Structure:
    """What f does to a Gaussian graph: the four matrices, the prediction, and its errors.

    `order` is that of the prediction, by default the first that shows the edges. The other
    arguments are those of `transform_precision`.

    >>> import npnsym as ns
    >>> result = structure("sin(x)", ns.graphs.cycle(8, 1 / 22))
    >>> result.transformed_precision[0, :3].round(4), result.recoverable
    (array([ 2.317e+00,  8.950e-02, -6.000e-04]), True)
    """
    given = read_matrix(precision, "precision", dps)
    problems = expansion.unit_problems(f, given)
    matrices = four_matrices(f, given, None)
    edges = (matrices[0] != 0) & ~np.eye(given.size, dtype=bool)
    order = (
        _first_order(problems, edges)
        if order is None
        else read_integer(order, "order", 0, limits.EXPANSION_ORDER)
    )
    symbolic = given.exact and any(
        entry.free_symbols for matrix in matrices[:3] for entry in matrix.flat
    )
    with working(ceil(3.33 * ((given.dps or _MEASURING_DPS) + 15))) as ctx:
        numbers = _Numbers(None if given.is_float else ctx, problems)
        numeric = [] if symbolic else [numbers.array(matrix) for matrix in matrices]
        if given.exact:
            kappa, slope = (
                np.array([expansion.constant_of(p, *key) for p in problems])
                for key in (("kappa", 0), ("a", 1))
            )
            prediction = expansion.exactly_predicted(problems, matrices[0], order)
        else:
            kappa, slope = numbers.constants("kappa", 0), numbers.constants("a", 1)
            prediction = expansion.predicted(
                numeric[0] - np.eye(given.size, dtype=int),
                numbers.constants,
                order,
                numbers.fraction,
            )
        delta = None if symbolic else _exact_norm(matrices[0]) if given.exact else None
        delta = (
            numbers.norm(numeric[0] - np.eye(given.size, dtype=int))
            if delta is None and numeric
            else delta
        )
        scalar = partial(_scalar, given)
        alike = len({problem.f for problem in problems}) == 1
        sizes = abs(numeric[3]) if numeric else None
        others = ~edges & ~np.eye(given.size, dtype=bool)
        return Structure(
            *map(given.matrix, matrices if given.exact else numeric),
            predicted_precision=given.matrix(prediction),
            order=order,
            kappa=scalar(kappa[0]) if alike else given.vector(kappa),
            lam=scalar(slope[0] ** 2) if alike else given.matrix(np.outer(slope, slope)),
            delta=scalar(delta),
            epsilon=None
            if delta is None
            else scalar(delta / (1 - delta) if delta < 1 else numbers.infinity),
            errors=dict(_errors(numbers, numeric, numbers.array(prediction))) if numeric else {},
            failed_hypotheses=tuple(_failures(problems, matrices[0], delta, given)),
            weakest_edge=None
            if sizes is None
            else scalar(min(sizes[edges], default=numbers.infinity)),
            strongest_non_edge=None
            if sizes is None
            else scalar(max(sizes[others], default=0 * sizes[0, 0])),
        )


def _scalar(given: Given, value: Any) -> Any:
    if value is None or given.is_float:
        return None if value is None else float(value)
    if given.exact:
        return (
            value
            if isinstance(value, sp.Expr)
            else sp.oo
            if value == np.inf
            else sp.Float(as_mpf(value._mpf_), _MEASURING_DPS)
        )
    return as_mpf(value._mpf_)


class _Numbers:
    """Float64, or with a context, mpmath."""

    def __init__(self, ctx: Any, problems: list[Problem]) -> None:
        self._ctx, self._problems = ctx, problems
        self.infinity = ctx.inf if ctx else np.inf
        self.constants = cache(self._constants)
        self._number = cache(self._converted)

    def _converted(self, value: Any) -> Any:
        bits = self._ctx.prec if self._ctx else 55
        raw = value_of(value, bits)[0] if isinstance(value, sp.Expr) else value._mpf_
        return self._ctx.make_mpf(raw) if self._ctx else to_float(raw)

    def array(self, values: Array) -> Array:
        return (
            values
            if values.dtype != object
            else np.array([*map(self._number, values.flat)]).reshape(values.shape)
        )

    def fraction(self, n: int) -> Any:
        return (self._ctx.one if self._ctx else 1) / n

    def _constants(self, name: str, k: int) -> Array:
        distinct = {id(problem): problem for problem in self._problems}
        values = {
            key: self._number(expansion.constant_of(p, name, k)) for key, p in distinct.items()
        }
        return np.array([values[id(problem)] for problem in self._problems])

    def slopes(self, variances: Array) -> Array:
        """E f' at each variable's own variance."""
        if not self._ctx:
            cov = Given(np.diag(variances), "cov")
            return in_floats.slopes([problem.f.expr for problem in self._problems], cov)
        normals = (
            Normal(read_expression(as_mpf(v._mpf_), {}, "var"), sp.S.Zero) for v in variances
        )
        return self.array(
            np.array(
                [moments.derivative(p.f, n, sp.S.One) for p, n in zip(self._problems, normals)]
            )
        )

    def norm(self, matrix: Array) -> Any:
        """The operator norm of a symmetric matrix."""
        if not self._ctx:
            return _float_norm(matrix)
        return max(map(abs, self._ctx.eigsy(self._ctx.matrix(matrix.tolist()), eigvals_only=True)))


def _float_norm(matrix: Array) -> float:
    return float(abs(np.linalg.eigvalsh(matrix.astype(float))).max())


def _exact_norm(precision: Array) -> sp.Expr | None:
    b = sp.Matrix(precision.tolist()) - sp.eye(len(precision))
    if len(precision) > _LARGEST_EXACT_NORM or not all(entry.is_Rational for entry in b):
        return None
    roots = b.charpoly(sp.Dummy()).real_roots()
    return max(-roots[0], roots[-1], key=lambda root: root.evalf(30))


def _first_order(problems: list[Problem], edges: Array) -> int:
    """An edge first shows at the least k for which both E f^(k) are not 0."""
    kinds = {problem.f: problem for problem in problems}
    places = {f: place for place, f in enumerate(kinds)}
    own = np.array([places[problem.f] for problem in problems])
    pairs = np.unique(own[np.argwhere(edges)], axis=0)
    each = list(kinds.values())

    def shows(pair: Array, k: int) -> bool:
        return all(expansion.constant_of(each[place], "a", k) != 0 for place in pair)

    return max(
        (next((k for k in range(1, _HIGHEST_RANK + 1) if shows(pair, k)), 1) for pair in pairs),
        default=1,
    )


def _errors(
    numbers: _Numbers, matrices: list[Array], prediction: Array
) -> Iterator[tuple[str, float]]:
    precision, cov, tau, transformed = matrices
    identity = np.eye(len(cov), dtype=int)
    kappa, slope = numbers.constants("kappa", 0), numbers.constants("a", 1)
    lam, own = np.outer(slope, slope), numbers.slopes(cov.diagonal())

    def largest(values: Array) -> float:
        return float(abs(values).max())

    yield "Lemma 3.1", _float_norm(cov - 2 * identity + precision)
    yield "Lemma 3.2", largest((tau - np.outer(own, own) * cov) * (1 - identity))
    yield "Lemma 3.3", largest(tau.diagonal() - kappa * cov.diagonal())
    yield "Lemma 3.4", largest((tau - lam * cov) * (1 - identity))
    yield "Theorem 3.5", _float_norm(tau - kappa * identity + lam * (precision - identity))
    yield "Prediction", largest(transformed - prediction)


def _failures(problems: list[Problem], precision: Array, delta: Any, given: Given) -> Iterator[str]:
    for f in dict.fromkeys(problem.f for problem in problems):
        yield from hypotheses.failures(f)
    slack = 8 * given.epsilon if given.is_float else 0
    if delta is not None and delta >= 1 - slack:
        yield f"delta is not below 1: the norm of precision - I is {float(delta):.4g}"
    for i, entry in enumerate(precision.diagonal()):
        if abs(entry - 1) > slack if given.is_float else entry != 1:
            yield f"the diagonal is not 1: {given.place(i, i)} is {brief(entry)}"
            break

"""The structure theorem, measured on one graph."""

from collections.abc import Iterator, Sequence
from math import ceil, inf

import numpy as np

from npnsym.analysis.problem import Problem
from npnsym.inputs import limits
from npnsym.inputs.forms import read_integer
from npnsym.inputs.matrices import Array, InputMatrix, read_matrix
from npnsym.kinds import Functions, Matrix
from npnsym.locking import exclusive
from npnsym.matrices.transforming import four_matrices
from npnsym.precise.context import working
from npnsym.theorem import bounds, expansion, hypotheses
from npnsym.theorem.arithmetics import Digits, Exact, Floats, float_norm
from npnsym.theorem.report import Structure

_MEASURING_DPS = 30  # for what is measured on exact matrices
_HIGHEST_RANK = 6


@exclusive
def structure(
    f: Functions, precision: Matrix, *, order: int | None = None, dps: int | None = None
) -> Structure:
    """What f does to a Gaussian graph: the four matrices, the prediction, and its errors.

    `order` is that of the prediction, by default the first that shows the edges. The other
    arguments are those of `transform_precision`.

    >>> import npnsym as ns
    >>> result = structure("sin(x)", ns.graphs.cycle(8, 1 / 22))
    >>> round(result.weakest_edge, 4), round(result.strongest_non_edge, 4), result.recoverable
    (0.0895, 0.0006, True)
    """
    given = read_matrix(precision, "precision", dps)
    order = None if order is None else read_integer(order, "order", 0, limits.EXPANSION_ORDER)
    problems, matrices = expansion.unit_problems(f, given), four_matrices(f, given, None)
    with working(ceil(3.33 * ((given.dps or _MEASURING_DPS) + 15))) as ctx:
        kind = Exact if given.exact else Digits
        return _measured(
            Floats(problems) if given.is_float else kind(problems, ctx), given, matrices, order
        )


def _measured(
    numbers: Floats, given: InputMatrix, matrices: Sequence[Array], order: int | None
) -> Structure:
    precision, scalar = matrices[0], numbers.scalar
    links = ~np.eye(given.size, dtype=bool)
    edges = links & (precision != 0)
    order = _first_order(numbers.problems, edges) if order is None else order
    prediction, delta = numbers.prediction(precision, order), numbers.delta(precision)
    kappa, slope = numbers.kappa_and_slope()
    alike = len({problem.f for problem in numbers.problems}) == 1
    symbolic = given.exact and any(v.free_symbols for matrix in matrices[:3] for v in matrix.flat)
    numeric = [] if symbolic else [numbers.array(matrix) for matrix in (*matrices, prediction)]
    shown = [given.matrix(matrix) for matrix in (matrices if given.exact else numeric)[:4]]
    failures = hypotheses.failures(numbers.problems, given, precision, delta)
    promised: dict[str, float] = {}
    if numeric and delta < 1:
        most = bounds.derivative_bound(numbers.problems[0].f) if alike and not failures else inf
        promised = dict(
            bounds.bounds(float(delta), given.size, most, float(kappa[0]), float(slope[0] ** 2))
        )
    return Structure(
        precision=shown[0],
        covariance=shown[1],
        transformed_covariance=shown[2],
        transformed_precision=shown[3],
        predicted_precision=given.matrix(prediction),
        order=order,
        kappa=scalar(kappa[0]) if alike else given.vector(kappa),
        lam=scalar(slope[0] ** 2) if alike else given.matrix(np.outer(slope, slope)),
        delta=None if delta is None else scalar(delta),
        epsilon=None if delta is None else scalar(delta / (1 - delta) if delta < 1 else inf),
        errors=dict(_errors(numbers, *numeric)) if numeric else {},
        bounds=promised,
        failed_hypotheses=failures,
        weakest_edge=scalar(abs(numeric[3][edges]).min(initial=inf)) if numeric else None,
        strongest_non_edge=scalar(abs(numeric[3][links & ~edges]).max(initial=0))
        if numeric
        else None,
    )


def _first_order(problems: list[Problem], edges: Array) -> int:
    """An edge first shows at the least k for which E f^(k) is not 0 at either end."""
    orders = np.ones(edges.shape, dtype=int)
    hidden = edges.copy()
    for k in range(1, _HIGHEST_RANK + 1):
        if hidden.any():
            nonzero = expansion.constants_of(problems, "a", k) != 0
            shown = hidden & np.outer(nonzero, nonzero)
            orders[shown], hidden[shown] = k, False
    return int(orders.max())


def _errors(numbers: Floats, *matrices: Array) -> Iterator[tuple[str, float]]:
    precision, cov, tau, transformed, prediction = matrices
    identity = np.eye(len(cov), dtype=int)
    kappa, slope = numbers.constants("kappa", 0), numbers.constants("a", 1)
    lam, own = np.outer(slope, slope), numbers.slopes(cov.diagonal())

    def largest(values: Array) -> float:
        return float(abs(values).max())

    yield "Lemma 3.1", float_norm(cov - 2 * identity + precision)
    yield "Lemma 3.2", largest((tau - np.outer(own, own) * cov) * (1 - identity))
    yield "Lemma 3.3", largest(tau.diagonal() - kappa * cov.diagonal())
    yield "Lemma 3.4", largest((tau - lam * cov) * (1 - identity))
    yield "Theorem 3.5", float_norm(tau - kappa * identity + lam * (precision - identity))
    yield "Prediction", largest(transformed - prediction)

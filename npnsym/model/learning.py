"""The graph of a nonparanormal distribution, learnt from samples."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from npnsym.display import plots
from npnsym.errors import InputError, brief
from npnsym.floats import threads
from npnsym.inputs.forms import read_expression
from npnsym.inputs.matrices import Array, InputMatrix
from npnsym.inverse.repair import with_unit_diagonal
from npnsym.kinds import Keys, Matrix, Number, Vector
from npnsym.locking import exclusive
from npnsym.model import lasso, selection
from npnsym.model.data import Data, read_data
from npnsym.model.distribution import Nonparanormal, float_matrix
from npnsym.model.empirical import fitted
from npnsym.model.estimation import Estimate, definite, estimated
from npnsym.verify.options import one_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Edges = list[tuple[Any, Any]]

_PRINTED = 0.01  # what rounding for print may do to a correlation
_METHODS = ("ranks", "scores", "gaussian")


class PathRow(NamedTuple):
    alpha: float
    edges: Edges
    ebic: float


@dataclass(frozen=True, eq=False)
class LearnedGraph:
    """`edges` are pairs of column labels, or of positions. `alpha` is the penalty."""

    edges: Edges
    precision: Any = field(repr=False)
    partial_correlation: Any = field(repr=False)
    alpha: float
    method: str
    correlation: Any = field(repr=False)
    path: list[PathRow] = field(repr=False)
    _data: Data = field(repr=False)
    _latent: Array = field(repr=False)
    _discrete: list[int] = field(repr=False)

    @cached_property
    def model(self) -> Nonparanormal:
        """On the data's own scale: with empirical marginals, or normal ones under "gaussian"."""
        from scipy import stats

        table = self._data
        cov = InputMatrix(self._latent, "latent_cov", table.labels).matrix(self._latent)
        if not len(table.values):
            return Nonparanormal(latent_cov=cov, transform="x")
        columns = [column[~np.isnan(column)] for column in table.values.T]
        if self.method == "gaussian":
            normals = [stats.norm(column.mean(), column.std()) for column in columns]
            return Nonparanormal.from_marginals(normals, latent_correlation=cov)
        links = [
            fitted(column, k in self._discrete, table.categories.get(k))
            for k, column in enumerate(columns)
        ]
        return Nonparanormal(latent_cov=cov, transform=links)

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Nodes on a circle, and edges coloured by partial correlation. Returns the axes."""
        names = _names(self._data)
        pairs = [(names.index(a), names.index(b)) for a, b in self.edges]
        weights = np.asarray(self.partial_correlation)
        return plots.graph(names, {pair: weights[pair] for pair in pairs}, ax)


def _names(table: Data) -> list[Any]:
    return list(range(table.values.shape[1]) if table.labels is None else table.labels.tolist())


def _at_least(least: int, value: Any, name: str) -> float:
    number = read_expression(value, {}, name)
    if not (number.is_number and (number - least).is_nonnegative):
        raise InputError(f"{name} is {brief(number)}. Give a number, {least} or more.")
    return float(number)


def _read_correlation(matrix: Any, n: Any) -> tuple[Data, Estimate, Array]:
    """A covariance serves too. The deviations come last."""
    if len(shape := np.shape(matrix)) != 2 or shape[0] != shape[1]:
        raise InputError(f"With n, data is a correlation matrix, but its shape is {shape}. Omit n.")
    given = float_matrix(matrix, "data")
    table = Data(np.zeros((0, given.size)), given.labels, {})
    for k in np.flatnonzero(given.entries.diagonal() == 0)[:1]:
        raise InputError(f"Column {table.name(k)} has no variance. Leave it out.")
    correlation = with_unit_diagonal(given.entries)
    for i, j in np.argwhere(np.triu(abs(correlation) > 1 - given.slack, 1))[:1]:
        raise InputError(
            f"Columns {table.name(i)} and {table.name(j)} are duplicates. Leave one out."
        )
    # Rounding, or pairs from different rows, leave a matrix indefinite by no more than its noise.
    repaired, count = definite(correlation), _at_least(2, n, "n")
    if abs(repaired - correlation).max() > max(2 / count**0.5, _PRINTED):
        raise InputError(
            f"data is not positive semidefinite, by more than the noise of {count:.0f} samples. "
            "Check it, or give the samples."
        )
    return table, Estimate.of_complete(repaired, count), np.sqrt(given.entries.diagonal())


@exclusive
def learn_graph(
    data: Matrix | Vector,
    *,
    n: Number | None = None,
    discrete: Keys | None = None,
    method: str = "scores",
    alpha: Number | None = None,
    tolerance: Number = 0,
) -> LearnedGraph:
    """The conditional-independence graph of the columns of `data`, by the graphical lasso.

    The columns may be of any ordered kind, and have missing values.

    Parameters
    ----------
    n : int, optional
        With it, `data` is a correlation matrix from that many samples.
    discrete : labels or positions, optional
        Columns that `.model` keeps discrete, besides those with few levels.
    method : "scores", "ranks" or "gaussian"
        What is correlated: normal scores or ranks, mapped to the latent correlation; or the data.
    alpha : float, optional
        The penalty, whose own estimate is then returned. By default the result is the unpenalised
        refit of the graph on the path that has the best extended BIC.
    tolerance : float
        An edge needs a partial correlation larger than this in size.

    Examples
    --------
    >>> import npnsym as ns
    >>> cov = np.linalg.inv(ns.graphs.chain(4, 0.4))
    >>> truth = Nonparanormal(latent_cov=cov, transform="sign(x)")
    >>> learn_graph(truth.rvs(2000, rng=0)).edges
    [(0, 1), (1, 2), (2, 3)]
    """
    method, least = one_of(method, _METHODS, "method"), _at_least(0, tolerance, "tolerance")
    with threads.one_blas_thread():
        if n is None:
            estimate, scales = estimated(table := read_data(data), method), np.ones(1)
        else:
            table, estimate, scales = _read_correlation(data, n)
        given, names = InputMatrix(estimate.correlation, "data", table.labels), _names(table)
        if len(set(names)) < len(names):
            raise InputError("Two columns have one label, so edges could not be named. Rename one.")
        kept = [] if discrete is None else given.positions(discrete).tolist()
        if alpha is None:
            precision, alpha, path = selection.chosen(estimate)
            latent = selection.blended(estimate, precision)
        else:
            precision = lasso.lasso(estimate.correlation, alpha := _at_least(0, alpha, "alpha"))
            path = [selection.scored(estimate, alpha, precision)]
            latent = with_unit_diagonal(np.linalg.inv(precision))

    def edges(support: Array) -> Edges:
        return [(names[i], names[j]) for i, j in np.argwhere(np.triu(support, 1)).tolist()]

    partial = 2 * np.eye(len(precision)) - with_unit_diagonal(precision)
    return LearnedGraph(
        edges(abs(partial) > least),
        given.matrix(precision),
        given.matrix(partial),
        alpha,
        method,
        given.matrix(estimate.correlation),
        [PathRow(step.alpha, edges(step.support), step.ebic) for step in path],
        table,
        latent * np.outer(scales, scales),
        kept,
    )

"""The graph of a nonparanormal distribution, learnt from samples."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from npnsym.display import plots
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.floats import threads
from npnsym.inputs.forms import read_expression
from npnsym.inputs.matrices import Array, InputMatrix
from npnsym.inverse.repair import semidefinite_part, with_unit_diagonal
from npnsym.model import selection
from npnsym.model.data import Data, ranks, read_data, scores
from npnsym.model.distribution import Nonparanormal
from npnsym.verify.options import one_of

_METHODS = ("ranks", "scores", "gaussian")
_LEAST_EIGENVALUE = 1e-4
_MOST_LEVELS, _BINS = 20, 100  # of a fitted marginal that is discrete, and of one that is not


@dataclass(frozen=True, eq=False)
class LearnedGraph:
    """`edges` are pairs of column labels, or of positions. `alpha` is the penalty."""

    edges: list[tuple[Any, Any]]
    precision: Any = field(repr=False)
    partial_correlation: Any = field(repr=False)
    alpha: float
    method: str
    _data: Data = field(repr=False)

    @cached_property
    def model(self) -> Nonparanormal:
        """On the data's own scale: with empirical marginals, or normal ones under "gaussian"."""
        from scipy import stats

        columns = self._data.values.T
        normal = self.method == "gaussian"
        marginals = [stats.norm(c.mean(), c.std()) if normal else _empirical(c) for c in columns]
        return Nonparanormal.from_marginals(marginals, latent_precision=self.precision)

    def plot(self, ax: Any = None) -> Any:
        """Nodes on a circle, and edges coloured by partial correlation. Returns the axes."""
        names = list(range(len(self.precision)) if self._data.labels is None else self._data.labels)
        pairs = [(names.index(a), names.index(b)) for a, b in self.edges]
        weights = np.asarray(self.partial_correlation)
        return plots.graph(names, {pair: weights[pair] for pair in pairs}, ax)


def _empirical(column: Array) -> Any:
    """A column of few values, or many ties, keeps them. Any other is spread between quantiles."""
    from scipy import stats

    values, counts = np.unique(column, return_counts=True)
    n = len(column)
    if len(values) <= min(_MOST_LEVELS, n // 2) or counts.max() >= max(5, n / 20):
        return stats.rv_discrete(values=(values, counts / n))
    # Even in the normal score, so that the tails have the finest bins.
    levels = special.ndtr(special.ndtri(0.5 / n) * np.linspace(1, -1, _BINS + 1))
    places = np.unique(np.round(levels * (n - 1)).astype(int))
    # A hair's width gives a tie a bin of its own, and puts the extremes inside the support.
    hair = 1e-9 * (values[-1] - values[0]) + 4000 * np.spacing(abs(values).max())
    edges = np.sort(column)[places] - values[0] + hair * np.arange(len(places))
    return stats.rv_histogram((np.diff(places), edges), density=False)(loc=values[0] - hair / 1000)


def _correlation(values: Array, method: str) -> Array:
    if method != "ranks":
        scaled = scores(values) if method == "scores" else values / abs(values).max(axis=0)
        return with_unit_diagonal(np.atleast_2d(np.corrcoef(scaled.T)))
    # Spearman's correlation of a Gaussian pair is (6/pi) asin(rho/2).
    mapped = 2 * np.sin(np.pi / 6 * np.atleast_2d(np.corrcoef(ranks(values).T)))
    return with_unit_diagonal(semidefinite_part(mapped, _LEAST_EIGENVALUE))


def _nonnegative(value: Any, name: str) -> float:
    number = read_expression(value, {}, name)
    if not (number.is_number and number.is_nonnegative):
        raise InputError(f"{name} is {brief(number)}. Give a number, 0 or more.")
    return float(number)


def learn_graph(
    data: Any, *, method: str = "ranks", alpha: Any = None, tolerance: Any = 0
) -> LearnedGraph:
    """The conditional-independence graph of the columns of `data`, by the graphical lasso.

    Parameters
    ----------
    method : "ranks", "scores" or "gaussian"
        What is correlated: ranks, mapped to the Gaussian correlation; normal scores; or the data.
    alpha : float, optional
        The penalty. By default it is chosen by the extended BIC of each support's unpenalised
        refit, and that refit is the precision returned.
    tolerance : float
        An edge needs a partial correlation larger than this in size.

    Examples
    --------
    >>> import npnsym as ns
    >>> truth = Nonparanormal(latent_cov=np.linalg.inv(ns.graphs.chain(4, 0.4)), transform="exp(x)")
    >>> learn_graph(truth.rvs(500, rng=0)).edges
    [(0, 1), (1, 2), (2, 3)]
    """
    method, least = one_of(method, _METHODS, "method"), _nonnegative(tolerance, "tolerance")
    table = read_data(data)
    if table.labels is not None and not table.labels.is_unique:
        raise InputError("Two columns have one label, so edges could not be named. Rename one.")
    correlation = _correlation(table.values, method)
    if alpha is None:
        precision, alpha = selection.chosen(correlation, len(table.values))
    else:
        with threads.one_blas_thread():
            found = selection.lasso(correlation, alpha := _nonnegative(alpha, "alpha"))
        if found is None:
            raise PrecisionError(
                f"The graphical lasso did not converge at alpha = {alpha}. "
                "Raise it, or leave it out."
            )
        precision = found
    partial = 2 * np.eye(len(precision)) - with_unit_diagonal(precision)
    names = range(len(precision)) if table.labels is None else table.labels.tolist()
    edges = [(names[i], names[j]) for i, j in np.argwhere(np.triu(abs(partial) > least, 1))]
    wrap = InputMatrix(precision, "precision", table.labels).matrix
    return LearnedGraph(edges, wrap(precision), wrap(partial), alpha, method, table)

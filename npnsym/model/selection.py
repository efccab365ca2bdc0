"""The graphical lasso of a correlation matrix, and the choice of its penalty."""

import warnings
from math import inf, log, sqrt

import numpy as np

from npnsym.display.progress import Progress
from npnsym.errors import InputError, PrecisionError
from npnsym.floats import threads
from npnsym.inputs.matrices import Array

_GAMMA = 0.5  # of the extended BIC
_PATH = 0.92 ** np.arange(1, 70)  # of the largest correlation
_PATIENCE = 6  # supports in a row that score no better than the best
_MOST_ITERATIONS, _MOST_SWEEPS = 200, 300


def lasso(correlation: Array, alpha: float) -> Array | None:
    """None if the solver fails or does not converge. Unconnected groups are solved apart."""
    from scipy.sparse.csgraph import connected_components

    try:
        from sklearn.covariance import graphical_lasso
        from sklearn.exceptions import ConvergenceWarning
    except ImportError:
        raise InputError(
            "learn_graph needs scikit-learn. Install npnsym with its extra 'learn'."
        ) from None

    precision = np.eye(len(correlation))
    groups = connected_components(abs(correlation) > alpha)[1]
    for group in np.flatnonzero(np.bincount(groups) > 1):
        block = np.ix_(groups == group, groups == group)
        # An inner solve may stop short and the whole still converge; the iteration count tells.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            try:
                _, found, iterations = graphical_lasso(
                    correlation[block],
                    alpha,
                    enet_tol=1e-8,
                    max_iter=_MOST_ITERATIONS,
                    return_n_iter=True,
                )
            except (FloatingPointError, np.linalg.LinAlgError):
                return None
        if iterations >= _MOST_ITERATIONS or not np.isfinite(found).all():
            return None
        precision[block] = (found + found.T) / 2
    return precision if np.linalg.eigvalsh(precision)[0] > 0 else None


def refit(correlation: Array, support: Array) -> Array | None:
    """The unpenalised estimate with those zeros: each node is regressed on its neighbours."""
    fitted, size = correlation.copy(), len(correlation)
    neighbours = [np.flatnonzero(row & (np.arange(size) != i)) for i, row in enumerate(support)]
    precision = np.zeros((size, size))
    for _ in range(_MOST_SWEEPS):
        before = fitted.copy()
        for i, near in enumerate(neighbours):
            try:
                weights = np.linalg.solve(fitted[near[:, None], near], correlation[near, i])
            except np.linalg.LinAlgError:
                return None
            fitted[i] = fitted[:, i] = weights @ fitted[near]
            fitted[i, i], left = 1, 1 - weights @ correlation[near, i]
            precision[i, i], precision[i, near] = 1 / left, -weights / left
        if abs(fitted - before).max() < 1e-9:
            precision = (precision + precision.T) / 2
            return (
                precision
                if np.isfinite(precision).all() and np.linalg.eigvalsh(precision)[0] > 0
                else None
            )
    return None


def _edge_cost(n: int, size: int) -> float:
    return log(n) + 4 * _GAMMA * log(size)


def _extended_bic(correlation: Array, precision: Array, n: int) -> float:
    edges = np.count_nonzero(np.triu(precision, 1))
    misfit = (correlation * precision).sum() - np.linalg.slogdet(precision)[1]
    return float(n * misfit + edges * _edge_cost(n, len(precision)))


@np.errstate(all="ignore")
def chosen(correlation: Array, n: int) -> tuple[Array, float]:
    """The refit of the best support on the path, and a penalty that gives that support."""
    size = len(correlation)
    largest = float(abs(correlation - np.eye(size)).max())
    best = _extended_bic(correlation, np.eye(size), n), np.eye(size), largest
    # Until the penalty is this small, a weaker part of the graph may still be waiting.
    faint = sqrt(_edge_cost(n, size) / n)
    last, worse, failed = np.eye(size, dtype=bool), 0, None
    with Progress(len(_PATH), "penalties") as progress, threads.one_blas_thread():
        for alpha in largest * _PATH:
            progress.advance(1)
            found = lasso(correlation, alpha)
            if found is not None and ((found != 0) == last).all():
                continue
            last = last if found is None else found != 0
            if last.sum(axis=1).max() >= n:  # a node's neighbours would fit it exactly
                break
            precision = None if found is None else refit(correlation, last)
            score = inf if precision is None else _extended_bic(correlation, precision, n)
            if precision is not None and score < best[0]:
                best, worse, failed = (score, precision, float(alpha)), 0, None
                continue
            failed = failed is not False and precision is None
            if (worse := worse + 1) >= _PATIENCE and alpha < faint:
                break
    if failed and best[2] == largest:
        raise PrecisionError(
            "The graphical lasso failed at every penalty. Leave out near-duplicate columns."
        )
    return best[1:]

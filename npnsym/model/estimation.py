"""The latent correlation of columns of any ordered kind, and how noisy its estimate is.

Each level of a column gets a score, which makes the column a step function of its standard normal.
The Pearson correlation of two scored columns is then our own pair map at the latent correlation,
and that map is inverted. Continuous, binary, ordinal, count and censored columns are all alike.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from npnsym.errors import InputError
from npnsym.floats import roots, threads
from npnsym.floats.hermite import density
from npnsym.floats.tabulated import Staircase
from npnsym.inputs.matrices import Array, InputMatrix
from npnsym.inverse.repair import semidefinite_part, with_unit_diagonal
from npnsym.kinds import Matrix, Vector
from npnsym.locking import exclusive
from npnsym.model.data import Data, read_data

_ORDERS = 12, 64, 1024  # of the series, each for the pairs that the last one left
_TAIL = 1e-6  # far below any sampling error
_STEPS_PER_DEVIATION = 256  # finer ones are merged in the pair map
_LEAST_OVERLAP = 10  # rows
_CHANCE = 1e-9  # below which gaps are not taken to have fallen at random
_LEAST_EIGENVALUE = 1e-6
_PULL = 5  # the power of rho that carries the continuity correction
_FLAT = 0.6  # of the slope at 0
_TELLING_ROWS = 5  # as many as a cell must be short of, for a test to see it
_BLOCK = 1 << 19  # terms


class Estimate(NamedTuple):
    """Of a correlation matrix from so many `rows`. Ties and gaps leave a pair a `share` of them.

    `excess` is each entry's variance beyond that of complete Gaussian rows, times `rows`.
    """

    correlation: Array
    rows: float
    share: Array
    excess: Array

    @classmethod
    def of_complete(cls, correlation: Array, count: float) -> "Estimate":
        return cls(correlation, count, np.ones(correlation.shape), np.zeros(correlation.shape))


class _Scored(NamedTuple):
    values: Array  # standardised; NaN where missing
    function: Staircase
    typical_jump: float


def _scored(column: Array, method: str) -> _Scored:
    """A level's score is its mean normal score, or its mean rank."""
    present = ~np.isnan(column)
    _, level, counts = np.unique(column[present], return_inverse=True, return_counts=True)
    masses, below = counts / counts.sum(), np.cumsum(counts) / counts.sum()
    thresholds = special.ndtri(below[:-1])
    heights = density(thresholds)
    if method == "ranks":
        scores = below - masses / 2 - 0.5
    else:
        scores = -np.diff(heights, prepend=0, append=0) / masses
    scores /= np.sqrt(masses @ scores**2)
    values, jumps = np.full(len(column), np.nan), np.diff(scores)
    values[present] = scores[level]

    is_apart = (
        np.diff(np.round(thresholds * _STEPS_PER_DEVIATION), prepend=-np.inf, append=np.inf) > 0
    )
    kept = np.flatnonzero(is_apart[:-1] | is_apart[1:])
    starts = np.concatenate([[0], kept + 1])
    merged = np.add.reduceat(masses * scores, starts) / np.add.reduceat(masses, starts)
    function = Staircase(thresholds[kept], merged, "A column")
    return _Scored(values, function, jumps**2 @ heights / (jumps @ heights))


def _pearson(table: Data, values: Array) -> tuple[Array, Array]:
    """Of each two columns, over the rows that both have; and the number of those rows."""
    present, count = ~np.isnan(values), len(values)
    values = np.nan_to_num(values - np.nanmean(values, axis=0))
    products = values.T @ values
    if present.all():
        return with_unit_diagonal(products), np.full(products.shape, count)
    weights = present.astype(float)
    overlap, least = weights.T @ weights, np.clip(count // 2, 3, _LEAST_OVERLAP)
    for i, j in np.argwhere(np.triu(overlap < least, 1))[:1]:
        raise InputError(
            f"Columns {table.name(i)} and {table.name(j)} overlap in only {overlap[i, j]:.0f} "
            f"rows, and a correlation needs {least}. Leave one out."
        )
    sums, squares = values.T @ weights, (values**2).T @ weights
    spread = squares - sums**2 / overlap
    pearson = (products - sums * sums.T / overlap) / np.sqrt(spread * spread.T)
    for i, j in np.argwhere(spread <= 1e-10 * squares):
        # A rare column's few events may all fall in the other's gaps. That pair says nothing.
        own, is_shared = table.values[present[:, i], i], present[present[:, i], j]
        if (1 - is_shared.mean()) ** np.count_nonzero(own != own[is_shared][0]) < _CHANCE:
            raise InputError(
                f"Column {table.name(i)} is constant in the rows where it overlaps "
                f"{table.name(j)}, so they show no correlation. Leave one out."
            )
        pearson[[i, j], [j, i]], overlap[[i, j], [j, i]] = 0, 1
    return pearson, overlap


def _require_distinct(table: Data, pearson: Array) -> None:
    """Two columns that put their rows in one order, or in opposite ones, are one variable."""
    for i, j in np.argwhere(np.triu(abs(pearson) > 0.9, 1)):
        a, b = table.values[:, i], table.values[:, j] * np.sign(pearson[i, j])
        both = ~np.isnan(a + b)
        a, b = a[both], b[both]
        # A few rows show at once that most pairs differ.
        if all(_are_ordered_alike(a[:count], b[:count]) for count in (200, len(a))) and (
            len(a) >= _LEAST_OVERLAP or (a == b).all()
        ):
            raise InputError(
                f"Columns {table.name(i)} and {table.name(j)} are duplicates: each is a monotone "
                "function of the other. Leave one out."
            )


def _are_ordered_alike(a: Array, b: Array) -> bool:
    order = np.argsort(a)
    return bool((np.sign(np.diff(a[order])) == np.sign(np.diff(b[order]))).all())


def _inverted(terms: Array, targets: Array) -> Array:
    """Each root of an increasing series in rho, and the slope there. A column is one series."""
    slopes = polynomial.polyder(terms)

    def residual(rho: Array, rows: Array) -> tuple[Array, Array]:
        value, slope = (polynomial.polyval(rho, own[:, rows], False) for own in (terms, slopes))
        return value - targets[rows], slope

    ends = np.ones(len(targets))
    rho = roots.solve(residual, -ends, ends, np.clip(targets / terms[1], -0.9, 0.9), _TAIL / 10)
    return np.array([rho, polynomial.polyval(rho, slopes, False)])


def _with_chords(terms: Array, targets: Array, row: Array) -> Array:
    """Where the map has flattened, as at an empty cell, the slope is that of a chord toward 0.

    The tangent would say that nothing is known, though weaker correlations are ruled out.
    """
    rho, slope = found = _inverted(terms, targets)
    flat = np.flatnonzero((slope < _FLAT * terms[1]) & (targets != 0))
    fall = np.clip(targets[flat], -_TELLING_ROWS * row[flat], _TELLING_ROWS * row[flat])
    gap = rho[flat] - _inverted(terms[:, flat], targets[flat] - fall)[0]
    slope[flat] = np.where(abs(gap) > 100 * _TAIL, fall / gap, slope[flat])
    return found


def _latent(columns: list[_Scored], i: Array, j: Array, targets: Array, overlap: Array) -> Array:
    """For each pair: the latent correlation, and the pair map's slope there and at 0."""
    # Half of what one row can do is added at the ends, as half a count is to an empty cell.
    jumps = np.array([column.typical_jump for column in columns])
    pull = jumps[i] * jumps[j] / overlap / 2
    result, pending = np.zeros((3, len(i))), np.arange(len(i))
    for order in _ORDERS:
        table = np.zeros((order + 1, len(columns)))
        for k in np.unique([i[pending], j[pending]]):
            table[:, k] = columns[k].function.expansion(np.ones(1), np.zeros(1), order).coefficients
        for rows in np.array_split(pending, 1 + len(pending) * order // _BLOCK):
            terms = table[:, i[rows]] * table[:, j[rows]]
            result[2, rows], half = terms[1], pull[rows]
            terms[_PULL] += half
            terms[1] += half**2 / (half + terms[1])  # for events too rare to be expected to meet
            result[:2, rows] = _with_chords(terms, targets[rows], 2 * half)
        left = np.sqrt(np.maximum(1 - (table**2).sum(axis=0), 0))
        tail = abs(result[0]) ** (order + 1) * left[i] * left[j]
        pending = pending[tail[pending] > _TAIL * np.maximum(result[1, pending], 1e-3)]
        if not len(pending):
            break
    return result


def _on_own_rows(table: Data, method: str, i: Array, j: Array) -> Array:
    """Where the map is flat, each level's share must be that in the pair's own rows."""
    columns, targets, overlap = [], [], []
    for pair in zip(i, j):
        rows = table.values[:, pair]
        a, b = (_scored(column, method) for column in rows[~np.isnan(rows).any(axis=1)].T)
        columns += [own._replace(values=np.zeros(0)) for own in (a, b)]
        targets.append(np.mean(a.values * b.values))
        overlap.append(len(a.values))
    first = 2 * np.arange(len(i))
    return _latent(columns, first, first + 1, np.array(targets), np.array(overlap))


def definite(correlation: Array) -> Array:
    """Estimates made a pair at a time need not fit together."""
    if np.linalg.eigvalsh(correlation)[0] < _LEAST_EIGENVALUE:
        correlation = semidefinite_part(correlation, _LEAST_EIGENVALUE)
    return with_unit_diagonal(correlation)


@np.errstate(all="ignore")
def estimated(table: Data, method: str) -> Estimate:
    count, size = table.values.shape
    if count == size and np.allclose(table.values, table.values.T, rtol=1e-5, atol=0):
        raise InputError(
            "data is a symmetric matrix, not a row for each sample. For a correlation matrix, give "
            "learn_graph the number of samples, n=."
        )
    if method == "gaussian":
        values = table.values / np.nanmax(abs(table.values), axis=0)
    else:
        columns = [_scored(column, method) for column in table.values.T]
        values = np.transpose([column.values for column in columns])
    rho, overlap = _pearson(table, values)
    _require_distinct(table, rho)
    slope, information = np.ones((2, size, size))
    if method != "gaussian" and size > 1:
        i, j = np.triu_indices(size, 1)
        found = _latent(columns, i, j, rho[i, j], overlap[i, j])
        is_flat = (found[1] < _FLAT * found[2]) & (abs(found[0]) > _FLAT) & (overlap[i, j] < count)
        if is_flat.any():
            found[:, is_flat] = _on_own_rows(table, method, i[is_flat], j[is_flat])
        found[1:] /= 3 / np.pi if method == "ranks" else 1  # the slope for two untied columns
        rho[i, j], slope[i, j], information[i, j] = rho[j, i], slope[j, i], information[j, i] = (
            found
        )
    # The slope at 0 is the root of the share of the information that ties leave. Where the map has
    # flattened, as for two far-apart thresholds, they leave less.
    information = np.minimum(information, 1)
    lost = (1 / information**2 - 1) * np.maximum(1, information / np.maximum(slope, 1e-6))
    room = np.maximum(1 - rho**2, np.minimum(lost, 1) / 20)
    excess = room**2 * (count / overlap - 1) + room * lost * count / overlap
    return Estimate(definite(rho), count, information**2 * overlap / count, excess)


@exclusive
def estimate_correlation(data: Matrix | Vector) -> Any:
    """The correlation matrix of the Gaussian vector behind columns of any ordered kind.

    Each entry uses all of the rows in which both of its columns have a value.

    >>> import npnsym as ns
    >>> truth = ns.Nonparanormal(latent_cov=[[1, 0.7], [0.7, 1]], transform=["step(x)", "relu(x)"])
    >>> estimate_correlation(truth.rvs(50_000, rng=0)).round(1)
    array([[1. , 0.7],
           [0.7, 1. ]])
    """
    table = read_data(data)
    with threads.one_blas_thread():
        correlation = estimated(table, "scores").correlation
    return InputMatrix(correlation, "data", table.labels).matrix(correlation)

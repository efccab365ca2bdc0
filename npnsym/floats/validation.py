"""The checks on a float matrix that cost O(d^2): nothing here factorises it."""

from typing import Any

import numpy as np

from npnsym.errors import InputError
from npnsym.inputs.matrices import Array, InputMatrix

NEAR_ONE = 0.999


class Checker:
    """Reads entries as symmetric pairs. Indices `i` and `j` broadcast against the entries."""

    def __init__(self, given: InputMatrix) -> None:
        self.given, self.index = given, np.arange(given.size)
        self.var = np.asarray(given.entries.diagonal(), dtype=float)
        if not (self.var.min() >= 0 and self.var.max() < np.inf):
            i = int(np.argmin((self.var >= 0) & (self.var < np.inf)))
            raise InputError(
                f"{given.place(i, i)} is {self.var[i]}. Give a finite number, 0 or more."
            )
        self.scale = np.sqrt(self.var)
        # Any covariance with a constant then shows as a huge correlation, and 0 stays 0.
        self.inverse = 1 / np.where(self.scale > 0, self.scale, 1e-300)
        self.slack = given.slack

    def symmetric(self, upper: Array, lower: Array, i: Any, j: Any) -> Array:
        """The entries, with rounding-level asymmetry averaged away."""
        if (upper == lower).all():
            return upper
        gap = upper - lower
        fine = abs(gap) <= self.given.epsilon ** (2 / 3) * self.scale[i] * self.scale[j]
        if not fine.all():
            row, column, a, b = _first(~fine, i, j, upper, lower)
            if not np.isfinite(a - b):
                place, value = ((row, column), a) if not np.isfinite(a) else ((column, row), b)
                raise InputError(f"{self.given.place(*place)} is {value}. Give a finite number.")
            raise InputError(
                f"{self.given.place(row, column)} is {a}, but {self.given.place(column, row)} is "
                f"{b}. The matrix must be symmetric."
            )
        return (upper + lower) / 2

    def correlation(self, cov: Array, i: Any, j: Any) -> tuple[Array, float]:
        """The correlations, and the largest size among them."""
        rho = cov * self.inverse[i]
        rho *= self.inverse[j]
        largest = float(max(rho.max(initial=0), -rho.min(initial=0)))
        if not largest <= 1 + self.slack:
            row, column, value = _first(~(abs(rho) <= 1 + self.slack), i, j, cov)
            raise InputError(
                f"{self.given.place(row, column)} is {value}, larger in size than "
                f"sqrt({self.var[row]} * {self.var[column]}). The matrix must be positive "
                "semidefinite, with variances on its diagonal."
            )
        return rho, largest

    def pairs(self) -> tuple[Array, Array, Array]:
        """The rows, columns and values of the nonzero entries above the diagonal, all checked."""
        entries = self.given.entries
        if self.given.is_sparse:
            matrix = entries.tocsr().astype(float)
            pattern = (abs(matrix) + abs(matrix.T)).tocoo()
            above = pattern.row < pattern.col
            i, j = pattern.row[above], pattern.col[above]
            if not len(i):
                return i, j, np.zeros(0)
            upper, lower = (np.asarray(matrix[a, b]).reshape(-1) for a, b in ((i, j), (j, i)))
        else:
            i, j = np.nonzero(
                (self.index[:, None] < self.index) & ((entries != 0) | (entries.T != 0))
            )
            upper, lower = entries[i, j].astype(float), entries[j, i].astype(float)
        cov = self.symmetric(upper, lower, i, j)
        self.correlation(cov, i, j)
        return i, j, cov


@np.errstate(all="ignore")
def symmetrised(given: InputMatrix) -> Array:
    """The whole matrix in float64, checked, with rounding-level asymmetry averaged away."""
    Checker(given).pairs()
    dense = given.dense().astype(float)
    return (dense + dense.T) / 2


class Tile:
    """Checked covariances, against which the variables `i` and `j` broadcast.

    `largest` bounds their correlations.
    """

    def __init__(self, checker: Checker, i: Array, j: Array, cov: Array) -> None:
        self.i, self.j, self.cov, self._checker = i, j, cov, checker
        self._rho: Array | None = None
        extreme = max(cov.max(), -cov.min())
        self.largest = extreme * checker.inverse[i].max() * checker.inverse[j].max()
        if not self.largest <= NEAR_ONE:
            self.correlations()

    @classmethod
    def of_matrix(cls, checker: Checker, rows: slice, columns: slice) -> "Tile":
        """With 0 on the diagonal."""
        i, j, source = checker.index[rows, None], checker.index[columns], checker.given.entries
        upper, lower = (
            np.ascontiguousarray(part, dtype=float)
            for part in (source[rows, columns], source[columns, rows].T)
        )
        cov = checker.symmetric(upper, lower, i, j)
        return cls(checker, i, j, np.where(i == j, 0, cov) if rows == columns else cov)

    def correlations(self) -> Array:
        """They tighten `largest`."""
        if self._rho is None:
            self._rho, self.largest = self._checker.correlation(self.cov, self.i, self.j)
        return self._rho


def _first(wrong: Array, *columns: Any) -> list[Any]:
    where = np.unravel_index(np.argmax(wrong), wrong.shape)
    return [np.broadcast_to(column, wrong.shape)[where] for column in columns]

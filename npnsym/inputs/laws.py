"""The law of one Gaussian variable, of a pair and of a vector, with exact or symbolic entries."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

X_I, X_J = sp.Dummy("X_i", real=True), sp.Dummy("X_j", real=True)


class Normal(NamedTuple):
    """One Gaussian variable."""

    var: sp.Expr
    mean: sp.Expr

    def as_vector(self) -> "MultiNormal":
        return MultiNormal((X_I,), ((self.var,),), (self.mean,))


STANDARD = Normal(sp.S.One, sp.S.Zero)


class NormalPair(NamedTuple):
    """The pair (X_i, X_j)."""

    var_i: sp.Expr
    var_j: sp.Expr
    cov: sp.Expr
    mean_i: sp.Expr
    mean_j: sp.Expr

    @classmethod
    def twice(cls, normal: Normal) -> "NormalPair":
        """One variable, paired with itself."""
        return cls(normal.var, normal.var, normal.var, normal.mean, normal.mean)

    @property
    def first(self) -> Normal:
        return Normal(self.var_i, self.mean_i)

    @property
    def second(self) -> Normal:
        return Normal(self.var_j, self.mean_j)

    @property
    def means(self) -> tuple[sp.Expr, sp.Expr]:
        return self.mean_i, self.mean_j

    @property
    def rho(self) -> sp.Expr:
        return self.cov / sp.sqrt(self.var_i * self.var_j) if self.cov != 0 else self.cov

    @property
    def determinant(self) -> sp.Expr:
        return self.var_i * self.var_j - self.cov * self.cov

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return {symbol for entry in self for symbol in entry.free_symbols}

    def as_vector(self) -> "MultiNormal":
        cov = (self.var_i, self.cov), (self.cov, self.var_j)
        return MultiNormal((X_I, X_J), cov, self.means)

    def at(self, point: dict[sp.Symbol, sp.Expr]) -> "NormalPair":
        return NormalPair(*(entry.xreplace(point) for entry in self))


class MultiNormal(NamedTuple):
    """A Gaussian vector. Each of its `variables` is a symbol, or a linear form in others."""

    variables: tuple[sp.Expr, ...]
    cov: tuple[tuple[sp.Expr, ...], ...]
    mean: tuple[sp.Expr, ...]

    def normal(self, i: int) -> Normal:
        return Normal(self.cov[i][i], self.mean[i])

    def pair(self, i: int, j: int) -> NormalPair:
        return NormalPair(
            self.cov[i][i], self.cov[j][j], self.cov[i][j], self.mean[i], self.mean[j]
        )

    def marginal(self, places: Sequence[int]) -> "MultiNormal":
        return MultiNormal(
            tuple(self.variables[i] for i in places),
            tuple(tuple(self.cov[i][j] for j in places) for i in places),
            tuple(self.mean[i] for i in places),
        )

    def seen_by(self, *exprs: sp.Basic) -> "MultiNormal":
        """The variables that stand in `exprs`; or the first, if none does."""
        used = sp.Tuple(*exprs).free_symbols
        return self.marginal([i for i, v in enumerate(self.variables) if v in used] or [0])

    def along(self, rows: Sequence[Sequence[sp.Expr]]) -> "MultiNormal":
        """The law of the linear forms with these slopes."""

        def dot(row: Sequence[sp.Expr], column: Sequence[sp.Expr]) -> sp.Expr:
            return sp.Add(*(a * b for a, b in zip(row, column) if a != 0))

        gains = [[dot(row, column) for column in self.cov] for row in rows]
        return MultiNormal(
            tuple(dot(row, self.variables) for row in rows),
            tuple(tuple(sp.expand_mul(dot(row, gain)) for row in rows) for gain in gains),
            tuple(dot(row, self.mean) for row in rows),
        )

    @property
    def covariances(self) -> list[sp.Expr]:
        """The entries above the diagonal."""
        return [entry for i, row in enumerate(self.cov) for entry in row[i + 1 :]]

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return {s for row in (*self.cov, self.mean) for entry in row for s in entry.free_symbols}

    def at(self, point: dict[sp.Symbol, sp.Expr]) -> "MultiNormal":
        *cov, mean = (tuple(e.xreplace(point) for e in row) for row in (*self.cov, self.mean))
        return MultiNormal(self.variables, tuple(cov), mean)

"""The law of one Gaussian variable, and of a pair, with exact or symbolic entries."""

from typing import NamedTuple

import sympy as sp


class Normal(NamedTuple):
    """One Gaussian variable."""

    var: sp.Expr
    mean: sp.Expr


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

    def at(self, point: dict[sp.Symbol, sp.Expr]) -> "NormalPair":
        return NormalPair(*(entry.xreplace(point) for entry in self))

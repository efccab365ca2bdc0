"""A validated Gaussian pair, with exact or symbolic entries."""

from typing import NamedTuple

import sympy as sp

from npnsym.arithmetic.balls import Undefined
from npnsym.arithmetic.program import constant, sign_of
from npnsym.errors import InputError, brief


class Normal(NamedTuple):
    """One Gaussian variable."""

    var: sp.Expr
    mean: sp.Expr


STANDARD = Normal(sp.S.One, sp.S.Zero)


class Gaussian(NamedTuple):
    """The pair (X_i, X_j)."""

    var_i: sp.Expr
    var_j: sp.Expr
    cov: sp.Expr
    mean_i: sp.Expr
    mean_j: sp.Expr

    @classmethod
    def twice(cls, normal: Normal) -> "Gaussian":
        """One variable, paired with itself."""
        return cls(normal.var, normal.var, normal.var, normal.mean, normal.mean)

    @property
    def first(self) -> Normal:
        return Normal(self.var_i, self.mean_i)

    @property
    def second(self) -> Normal:
        return Normal(self.var_j, self.mean_j)

    @property
    def rho(self) -> sp.Expr:
        return self.cov / sp.sqrt(self.var_i * self.var_j) if self.cov != 0 else self.cov

    @property
    def determinant(self) -> sp.Expr:
        return self.var_i * self.var_j - self.cov**2

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return {symbol for entry in self for symbol in entry.free_symbols}

    def at(self, point: dict[sp.Symbol, sp.Expr]) -> "Gaussian":
        return Gaussian(*(entry.xreplace(point) for entry in self))

    def validated(self) -> "Gaussian":
        """Refuse what is surely no Gaussian. Symbols that may or may not fit pass."""
        names = ("The variance", "The variance", "The covariance", "The mean", "The mean")
        for name, entry in zip(names, self):
            if not _may_be_real(entry):
                raise InputError(f"{name} {brief(entry)} is not a finite real number. Give one.")
        for var in (self.var_i, self.var_j):
            if sign_of(var) == -1:
                raise InputError(f"The variance {brief(var)} is negative. Give one of 0 or more.")
        determinant = self.determinant
        constant_variable = self.var_i * self.var_j == 0 and self.cov.free_symbols
        if (
            constant_variable
            or sign_of(determinant.expand() if determinant.free_symbols else determinant) == -1
        ):
            raise InputError(
                f"cov is not positive semidefinite: the covariance {brief(self.cov)} is larger in "
                f"size than sqrt({brief(self.var_i)} * {brief(self.var_j)}). The diagonal holds "
                "variances; for a correlation of 1 or -1, give exact numbers."
            )
        exact = (e if e.is_Atom or e.free_symbols or sign_of(e) else sp.S.Zero for e in self)
        return Gaussian(*exact)


def _may_be_real(entry: sp.Expr) -> bool:
    if entry.free_symbols:
        return not entry.has(sp.nan, sp.zoo, sp.I) and entry.is_real is not False
    try:
        constant(entry, 8, most=64)
    except Undefined:
        return False
    return True

"""A call's transforms and law, read and then validated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from npnsym import symbols
from npnsym.analysis.balls import constant, sign_of
from npnsym.analysis.precision import Undefined
from npnsym.analysis.transform import Transform, transform_of
from npnsym.errors import InputError, brief
from npnsym.inputs.arguments import read_arguments
from npnsym.inputs.laws import STANDARD, NormalPair
from npnsym.inputs.quantity import Quantity


@dataclass(frozen=True)
class Problem:
    """f(X_i) and g(X_j), in private symbols: each real, and a bare variance positive."""

    f: Transform
    g: Transform
    gaussian: NormalPair
    callers: Mapping[sp.Symbol, sp.Symbol]

    def restore(self, expr: Any) -> Any:
        """`expr` in the caller's own symbols."""
        return expr.xreplace(self.callers) if self.callers else expr

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.f.parameters | self.g.parameters | self.gaussian.free_symbols

    def at(self, point: dict[sp.Symbol, sp.Expr]) -> "Problem":
        gaussian = validated(self.gaussian.at(point))
        return replace(self, f=self.f.at(point), g=self.g.at(point), gaussian=gaussian)

    def restricted(self, quantity: Quantity) -> "Problem":
        """Without what the quantity does not depend on."""
        if quantity.is_of_pair:
            return self
        normal = STANDARD if quantity.is_constant else self.gaussian.first
        g = self.g if quantity.takes_g else self.f
        return replace(self, g=g, gaussian=NormalPair.twice(normal))

    def require_numbers(self) -> None:
        require_numbers(*self.free_symbols)


def read_pair(f: Any, g: Any, cov: Any, mean: Any) -> Problem:
    read = read_arguments(f, g, cov, mean)
    law = validated(read.law)
    return Problem(transform_of(read.f), transform_of(read.g), law, read.callers)


def read_single(f: Any, var: Any, mean: Any, g: Any = None) -> Problem:
    """f and g of one and the same variable."""
    var = symbols.sigma_ii if var is None else var
    mean = 0 if mean is None else mean
    for name, value in (("var", var), ("mean", mean)):
        if isinstance(value, list | tuple):
            raise InputError(f"{name} is {brief(value)}. For one variable, give one number.")
    return read_pair(f, g, [[var, var], [var, var]], [mean, mean])


def validated(law: NormalPair) -> NormalPair:
    """Refuse what is surely no Gaussian. Symbols that may or may not fit pass."""
    names = ("The variance", "The variance", "The covariance", "The mean", "The mean")
    for name, entry in zip(names, law):
        if not _may_be_real(entry):
            raise InputError(f"{name} {brief(entry)} is not a finite real number. Give one.")
    for var in (law.var_i, law.var_j):
        if sign_of(var) == -1:
            raise InputError(f"The variance {brief(var)} is negative. Give one of 0 or more.")
    if _is_too_large(law):
        raise InputError(
            f"cov is not positive semidefinite: the covariance {brief(law.cov)} is larger in "
            f"size than sqrt({brief(law.var_i)} * {brief(law.var_j)}). The diagonal holds "
            "variances; for a correlation of 1 or -1, give exact numbers."
        )
    exact = (e if e.is_Atom or e.free_symbols or sign_of(e) else sp.S.Zero for e in law)
    return NormalPair(*exact)


def _is_too_large(law: NormalPair) -> bool:
    """Of the covariance. A symbol of its own can always be small enough."""
    variances = law.var_i * law.var_j
    if law.cov.free_symbols and variances == 0:
        return True
    if law.cov.is_Symbol and law.cov not in variances.free_symbols:
        return False
    determinant = law.determinant
    return sign_of(determinant.expand() if determinant.free_symbols else determinant) == -1


def _may_be_real(entry: sp.Expr) -> bool:
    if entry.free_symbols:
        return not entry.has(sp.nan, sp.zoo, sp.I) and entry.is_real is not False
    try:
        constant(entry, 8, most=64)
    except Undefined:
        return False
    return True


def require_numbers(*symbols: sp.Symbol) -> None:
    if symbols:
        names = brief(", ".join(sorted(symbol.name for symbol in symbols)))
        raise InputError(
            f"Digits need a number for {names}. Give a numeric cov, and substitute any parameters."
        )

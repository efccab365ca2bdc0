"""The three arithmetics in which `structure` measures a graph: float64, mpmath and SymPy."""

from functools import cache
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from npnsym.analysis.precision import to_float, to_mpf
from npnsym.analysis.problem import Problem
from npnsym.digits.formula import value_of
from npnsym.inputs.forms import read_expression
from npnsym.inputs.laws import Normal
from npnsym.inputs.matrices import Array, InputMatrix
from npnsym.matrices import in_floats
from npnsym.symbolic import moments
from npnsym.theorem import expansion

_LARGEST_EXACT_NORM = 30


def float_norm(matrix: Array) -> float:
    """The operator norm of a symmetric matrix."""
    return float(abs(np.linalg.eigvalsh(matrix.astype(float))).max())


class Floats:
    """`problems` holds each variable's transform, of a standard normal."""

    one: Any = 1.0

    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems
        self.number, self.constants = cache(self._number), cache(self._constants)

    def _number(self, value: Any) -> Any:
        return to_float(value_of(value, 55))

    def _constants(self, name: str, k: int) -> Array:
        return self.array(expansion.constants_of(self.problems, name, k))

    def array(self, values: Array) -> Array:
        if values.dtype != object:
            return values
        return np.array([*map(self.number, values.flat)]).reshape(values.shape)

    def scalar(self, value: Any) -> Any:
        """As the caller gets it."""
        return float(value)

    def kappa_and_slope(self) -> tuple[Array, Array]:
        return self.constants("kappa", 0), self.constants("a", 1)

    def prediction(self, precision: Array, order: int) -> Array:
        b = self.array(precision) - np.eye(len(precision), dtype=int)
        return expansion.predicted(b, self.constants, order, lambda n: self.one / n)

    def delta(self, precision: Array) -> Any:
        return float_norm(precision - np.eye(len(precision)))

    def slopes(self, variances: Array) -> Array:
        """E f' at each variable's own variance."""
        transforms = [problem.f.expr for problem in self.problems]
        return in_floats.slopes(transforms, InputMatrix(np.diag(variances), "cov"))


class Digits(Floats):
    def __init__(self, problems: list[Problem], ctx: Any) -> None:
        super().__init__(problems)
        self._ctx, self.one = ctx, ctx.one

    def _number(self, value: Any) -> Any:
        exact = isinstance(value, sp.Expr)
        return self._ctx.make_mpf(
            (to_mpf(value_of(value, self._ctx.prec)) if exact else value)._mpf_
        )

    def scalar(self, value: Any) -> Any:
        return mpmath.mp.make_mpf(self._ctx.convert(value)._mpf_)

    def delta(self, precision: Array) -> Any:
        b = self._ctx.matrix((self.array(precision) - np.eye(len(precision), dtype=int)).tolist())
        return max(map(abs, self._ctx.eigsy(b, eigvals_only=True)))

    def slopes(self, variances: Array) -> Array:
        normals = (Normal(read_expression(v, {}, "var"), sp.S.Zero) for v in variances)
        pairs = zip(self.problems, normals)
        return self.array(np.array([moments.derivative(p.f, n, sp.S.One).value for p, n in pairs]))


class Exact(Digits):
    """Formulas where there are formulas. What must be measured is measured in mpmath."""

    def scalar(self, value: Any) -> Any:
        exact = isinstance(value, sp.Expr)
        return value if exact else sp.Float(super().scalar(value), self._ctx.dps - 15)

    def kappa_and_slope(self) -> tuple[Array, Array]:
        kappa, slope = (expansion.constants_of(self.problems, *k) for k in (("kappa", 0), ("a", 1)))
        return kappa, slope

    def prediction(self, precision: Array, order: int) -> Array:
        return expansion.exactly_predicted(self.problems, precision, order)

    def delta(self, precision: Array) -> Any:
        b = sp.Matrix(precision.tolist()) - sp.eye(len(precision))
        if b.free_symbols:
            return None
        if len(precision) > _LARGEST_EXACT_NORM or not all(entry.is_Rational for entry in b):
            return super().delta(precision)
        roots = b.charpoly(sp.Dummy()).real_roots()
        return max(-roots[0], roots[-1], key=lambda root: root.evalf(30))

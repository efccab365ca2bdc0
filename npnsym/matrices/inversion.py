"""The inverse of a positive definite matrix, in each arithmetic."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from scipy.linalg import lapack
from sympy.polys.matrices import DomainMatrix

from npnsym.analysis import balls
from npnsym.analysis.balls import Ball, Raw
from npnsym.analysis.context import working
from npnsym.analysis.program import compiled, constant
from npnsym.errors import InputError, PrecisionError
from npnsym.inputs.matrices import Array, InputMatrix

_LEAST_RECIPROCAL_CONDITION = 1e-12
_MOST_EXPLICIT = 7  # distinct entries that are not rational, in an inverse that is written out


def _not_definite(what: str, given: InputMatrix, i: int) -> InputError:
    return InputError(
        f"{what} is not positive definite: variable {given.label(i)} is constant, is fixed by "
        "those before it, or is too strongly tied to them. Leave it out, or weaken its weights."
    )


def in_floats(matrix: Array, what: str, given: InputMatrix) -> Array:
    diagonal = matrix.diagonal()
    if not diagonal.min() > 0:
        raise _not_definite(what, given, int(np.argmin(diagonal)))
    scale = 1 / np.sqrt(diagonal)
    scaled = matrix * scale[:, None] * scale
    factor, failed_at = lapack.dpotrf(scaled)
    if failed_at:
        raise _not_definite(what, given, failed_at - 1)
    reciprocal = lapack.dpocon(factor, abs(scaled).sum(axis=0).max())[0]
    if reciprocal < _LEAST_RECIPROCAL_CONDITION:
        raise PrecisionError(
            f"{what} has condition number {1 / reciprocal:.1e}, too large for floats. Pass dps=."
        )
    upper = lapack.dpotri(factor)[0] * scale[:, None] * scale
    return upper + np.triu(upper, 1).T + 0.0


def in_mpmath(
    matrix: Sequence[Sequence[Raw]], prec: int, what: str, given: InputMatrix | None = None
) -> tuple[Array, int]:
    """By symmetric sweeps. Also returns the bits that the inversion lost."""
    with working(prec) as ctx:
        start = np.array([[ctx.make_mpf(v) for v in row] for row in matrix])
        swept = start.copy()
        for k in range(len(swept)):
            pivot = swept[k, k]
            if not pivot > ctx.ldexp(abs(start[k, k]), 16 - prec):
                raise _not_definite(what, given, k) if given else balls.Unresolved
            column = swept[:, k].copy()
            swept -= np.outer(column, column) / pivot
            swept[:, k] = swept[k] = column / pivot
            swept[k, k] = -1 / pivot
        lost = ctx.mag(len(swept) ** 2 * max(-swept.diagonal() * start.diagonal()))
        return -swept, 2 * max(0, lost)


def exactly(matrix: Array, what: str, given: InputMatrix) -> Array:
    whole = sp.ImmutableMatrix(matrix.tolist())
    if not whole.free_symbols:
        in_mpmath([[constant(v, 400)[0] for v in row] for row in matrix], 400, what, given)
    elif zeros := [i for i, v in enumerate(matrix.diagonal()) if v == 0]:
        raise _not_definite(what, given, zeros[0])
    names = {v: sp.Dummy() for v in whole if not _is_polynomial(v)}
    if len(names) > _MOST_EXPLICIT and len(matrix) > 4:
        return np.array(
            [
                [InverseEntry(whole, *sorted((i, j))) for j in range(len(matrix))]
                for i in range(len(matrix))
            ]
        )
    adjugate, determinant = DomainMatrix.from_Matrix(
        whole.applyfunc(lambda v: names.get(v, v))
    ).adj_det()
    if not determinant:
        raise _not_definite(what, given, len(matrix) - 1)
    below, back = adjugate.domain.to_sympy(determinant), {v: k for k, v in names.items()}
    tidy = (lambda v: v) if names else lru_cache(maxsize=None)(sp.factor)
    return np.array(
        adjugate.to_Matrix().applyfunc(lambda v: tidy(v / below).xreplace(back)).tolist()
    )


def _is_polynomial(expr: sp.Expr) -> bool:
    """With rational coefficients."""
    if expr.is_Pow:
        return bool(expr.exp.is_Integer and expr.exp > 0 and _is_polynomial(expr.base))
    composite = expr.is_Add or expr.is_Mul
    return (
        all(map(_is_polynomial, expr.args))
        if composite
        else bool(expr.is_Rational or expr.is_Symbol)
    )


class InverseEntry(sp.Expr):
    """Entry (i, j) of the inverse of a matrix whose inverse would be too long to write out.

    `evalf` gives its value, and `doit` writes it out all the same.
    """

    is_commutative = True
    _ball_arguments = ()

    def __new__(cls, matrix: sp.ImmutableMatrix, i: Any, j: Any) -> "InverseEntry":
        return super().__new__(cls, matrix, sp.Integer(i), sp.Integer(j))

    @property
    def is_number(self) -> bool:
        return not self.free_symbols

    def _ball(self, _: Any, prec: int) -> Ball:
        matrix, i, j = self.args
        if matrix.free_symbols:
            raise balls.Unresolved
        inverse, error = _numerical_inverse(matrix, 64 * (prec // 64 + 1))
        return inverse[i, j]._mpf_, error

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if self.free_symbols:
            return None
        ball = constant(self, prec, most=1000)
        return sp.Float._new(balls.ZERO[0] if balls.may_be_zero(ball) else ball[0], prec)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        matrix, i, j = self.args
        changes = matrix.diff(symbol).todok().items()
        return -sp.Add(
            *(InverseEntry(matrix, i, p) * v * InverseEntry(matrix, q, j) for (p, q), v in changes)
        )

    def doit(self, **_: Any) -> sp.Expr:
        matrix, i, j = self.args
        return matrix.LUsolve(sp.eye(matrix.rows)[:, j])[i]

    def _sympystr(self, _: Any) -> str:
        return "inverse(tau)[{}, {}]".format(*self.args[1:])

    def _latex(self, _: Any) -> str:
        return r"\left(\tau^{{-1}}\right)_{{{},{}}}".format(*(k + 1 for k in self.args[1:]))


@lru_cache(maxsize=16)
def _numerical_inverse(matrix: sp.ImmutableMatrix, prec: int) -> tuple[Array, float]:
    entries = [[compiled(v)(prec) for v in row] for row in matrix.tolist()]
    inverse, lost = in_mpmath([[ball[0] for ball in row] for row in entries], prec, "")
    least = min(balls.size(row[k][0]) for k, row in enumerate(entries))
    carried = max(max(ball[1] for row in entries for ball in row) - least, -prec)
    return inverse, max(balls.size(v._mpf_) for v in inverse.diagonal()) + carried + lost

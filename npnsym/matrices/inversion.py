"""The inverse of a positive definite matrix, in each arithmetic."""

from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx
from scipy.linalg import lapack
from sympy.polys.matrices import DomainMatrix

from npnsym.analysis.balls import NeedsNumbers, ball, constant
from npnsym.analysis.precision import ZERO, from_mpf, power_of_two, precision, size, to_mpf
from npnsym.analysis.spelling import spelt_out
from npnsym.errors import InputError, PrecisionError
from npnsym.inputs.matrices import Array, InputMatrix
from npnsym.matrices.definiteness import first_bad_pivot

_LARGEST_CONDITION = 1e12
_MOST_EXPLICIT = 7  # distinct entries that are not rational, in an inverse that is written out


def _not_definite(what: str, given: InputMatrix, i: int) -> InputError:
    return InputError(
        f"{what} is not positive definite: variable {given.label(i)} is constant, is fixed by "
        "those before it, or is too strongly tied to them. Leave it out, or weaken its weights."
    )


def in_floats(matrix: Array, what: str, given: InputMatrix) -> Array:
    inverse, condition = with_condition(matrix, what, given)
    require_condition(condition, _LARGEST_CONDITION, what)
    return inverse


def require_condition(condition: float, limit: float, what: str) -> None:
    if not condition <= limit:
        raise PrecisionError(
            f"{what} has condition number {condition:.1e}, too large for floats. Pass dps=."
        )


def with_condition(matrix: Array, what: str, given: InputMatrix) -> tuple[Array, float]:
    """The inverse in floats, and the condition number at a unit diagonal."""
    diagonal = matrix.diagonal()
    if not diagonal.min() > 0:
        raise _not_definite(what, given, int(np.argmin(diagonal)))
    scale = 1 / np.sqrt(diagonal)
    scaled = matrix * scale[:, None] * scale
    factor, failed_at = lapack.dpotrf(scaled)
    if failed_at:
        raise _not_definite(what, given, failed_at - 1)
    reciprocal = lapack.dpocon(factor, abs(scaled).sum(axis=0).max())[0]
    upper = lapack.dpotri(factor)[0] * scale[:, None] * scale
    return upper + np.triu(upper, 1).T + 0.0, 1 / max(reciprocal, 1e-300)


def in_mpmath(matrix: Array, bits: int, what: str, given: InputMatrix) -> tuple[Array, float]:
    """From mpf entries that are right to `bits` bits. Also returns how many of its own are."""
    with precision(bits + 32):
        rows = [[from_mpf(value) * arb(1, (1, -bits)) for value in row] for row in matrix]
        if (place := first_bad_pivot(rows, power_of_two(16 - bits))) is not None:
            raise _not_definite(what, given, place)
        inverse = arb_mat(rows).inv(nonstop=True).tolist()
        scales = [row[k].abs_lower().sqrt() for k, row in enumerate(inverse)]
        errors = (v.rad() / (a * b) for a, row in zip(scales, inverse) for b, v in zip(scales, row))
        good = -max(map(size, errors))
    places = range(len(rows))
    return np.array([[to_mpf(inverse[min(i, j)][max(i, j)]) for j in places] for i in places]), good


def exactly(matrix: Array, what: str, given: InputMatrix) -> Array:
    whole = sp.ImmutableMatrix(matrix.tolist())
    if not whole.free_symbols:
        rows = [[constant(v, 400) for v in row] for row in matrix]
        with precision(400):
            if (place := first_bad_pivot(rows, power_of_two(-384))) is not None:
                raise _not_definite(what, given, place)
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

    def _ball(self) -> arb:
        matrix, i, j = self.args
        if matrix.free_symbols:
            raise NeedsNumbers
        return _numerical_inverse(matrix, 64 * (ctx.prec // 64 + 1))[int(i), int(j)]

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if self.free_symbols:
            return None
        value = constant(self, prec, most=1000)
        return sp.Float._new(to_mpf(ZERO if value.contains(0) else value)._mpf_, prec)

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
def _numerical_inverse(matrix: sp.ImmutableMatrix, bits: int) -> arb_mat:
    with precision(bits):
        return arb_mat([[ball(spelt_out(v)) for v in row] for row in matrix.tolist()]).inv(
            nonstop=True
        )

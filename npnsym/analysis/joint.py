"""What is known of a Gaussian vector's law, and of a function of several of its variables."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import sympy as sp
from flint import arb, arb_mat

from npnsym.analysis import existence
from npnsym.analysis.balls import ball, sign_of
from npnsym.analysis.lines import Variables
from npnsym.analysis.precision import Undefined, precision
from npnsym.analysis.problem import validated
from npnsym.analysis.spelling import spelt_out
from npnsym.errors import InputError
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.laws import MultiNormal
from npnsym.symbols import x

_ROUNDING = sp.Rational(1, 10**12)  # of a float covariance, in the correlations


class _Pivot(NamedTuple):
    """A variable's variance given the pivots before it, and every variable's covariance with it."""

    place: int
    var: sp.Expr
    column: list[sp.Expr]


def _pivots(law: MultiNormal, rows: list[list[sp.Expr]], slack: sp.Expr) -> Iterator[_Pivot]:
    """Cholesky's method, until what is left in `rows` is within `slack` of the variances."""

    def share(k: int) -> float:
        var = rows[k][k]
        return -1 if var.free_symbols or sign_of(var) == 0 else float(var / law.cov[k][k])

    left = list(range(len(rows)))
    while usable := [k for k in left if sign_of(rows[k][k] - slack * law.cov[k][k]) not in (-1, 0)]:
        k = max(usable, key=share) if slack else usable[0]
        left.remove(k)
        yield (pivot := _Pivot(k, rows[k][k], list(rows[k])))
        for i, a in enumerate(pivot.column):
            for j, b in enumerate(pivot.column[i:], i) if a != 0 else ():
                entry = rows[i][j] - a * b / pivot.var
                rows[i][j] = rows[j][i] = entry if entry.is_Rational else sp.cancel(entry)


def validated_vector(law: MultiNormal, rounded: bool = False) -> MultiNormal:
    """Refuse what is surely no Gaussian. `rounded` entries may just miss a singular matrix."""
    size = len(law.mean)
    is_numeric = [not any(entry.free_symbols for entry in row) for row in law.cov]
    for i, j in [*((i, i) for i in range(size)), *combinations(range(size), 2)]:
        if i == j or not (rounded and all(is_numeric)):
            validated(law.pair(i, j))
    known = law.marginal(_numeric_block(law))
    if (remainder := _remainder(known, sp.S.Zero)) is not None and not any(remainder):
        return law
    if rounded and all(is_numeric) and (remainder := _remainder(law, _ROUNDING)) is not None:
        cov = (sp.Matrix(law.cov) - remainder).tolist()
        return law._replace(cov=tuple(map(tuple, cov)))
    raise InputError(
        "cov is not positive semidefinite: some sum of the variables would have a negative "
        "variance. The diagonal holds variances; for a singular matrix, give all of its digits."
    )


def _numeric_block(law: MultiNormal) -> list[int]:
    """Variables among which the covariance holds no symbol."""
    block: list[int] = []
    for i, row in enumerate(law.cov):
        block += [] if any(row[j].free_symbols for j in (*block, i)) else [i]
    return block


def _remainder(law: MultiNormal, slack: sp.Expr) -> sp.Matrix | None:
    """What Cholesky's method leaves, if that is within `slack`."""
    rows = list(map(list, law.cov))
    for _ in _pivots(law, rows, slack):
        pass
    for i, row in enumerate(rows):
        for j, entry in enumerate(row):
            row[j] = entry if sign_of(entry) else sp.S.Zero
            if sign_of(row[j] ** 2 - slack**2 * law.cov[i][i] * law.cov[j][j]) == 1:
                return None
    return sp.Matrix(rows)


@lru_cache(maxsize=256)
def dependent_variables(law: MultiNormal) -> dict[sp.Symbol, sp.Expr]:
    """Where the covariance is singular: some variables, as linear functions of the others."""
    if _is_evidently_regular(law):
        return {}
    fitted, free = list(law.mean), []
    for pivot in _pivots(law, list(map(list, law.cov)), sp.S.Zero):
        surprise = law.variables[pivot.place] - fitted[pivot.place]
        fitted = [
            value + sp.cancel(c / pivot.var) * surprise for value, c in zip(fitted, pivot.column)
        ]
        free.append(pivot.place)
    return {v: sp.expand(fitted[k]) for k, v in enumerate(law.variables) if k not in free}


def _is_evidently_regular(law: MultiNormal) -> bool:
    """By its determinant at one point."""
    symbols = sorted(law.free_symbols, key=sp.default_sort_key)
    with precision(256):
        point = {symbol: 1 / arb(k + 3).log() for k, symbol in enumerate(symbols)}
        try:
            matrix = arb_mat([[ball(spelt_out(entry), point) for entry in row] for row in law.cov])
        except (Undefined, ArithmeticError):
            return False
        return bool(abs(matrix.det()) > 0)


def is_moderate(h: sp.Expr, variables: Variables) -> bool:
    """Real, locally bounded, and of exponential growth at most: so every moment exists."""
    lines = {v: sp.Dummy(real=True) * x + sp.Dummy(real=True) for v in variables}
    along = h.xreplace(lines)
    return not is_abstract(h) and existence.is_tame(along) and not existence.may_grow_fast(along)

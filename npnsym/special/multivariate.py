"""The normal distribution function in three and four variables, and its parts at complex values."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from math import isinf, isqrt
from typing import Any

import sympy as sp
from flint import acb, arb

from npnsym.analysis.balls import sign_of
from npnsym.analysis.circuits import without_circuit
from npnsym.errors import InputError, brief
from npnsym.inputs.forms import read_expression
from npnsym.special.base import Special, called
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.normal import NormalCDF, density, is_far_right, is_zero
from npnsym.special.parts import (
    NAMES,
    ImBivariateNormalCDF,
    ReBivariateNormalCDF,
    as_complex,
    powered,
)
from npnsym.special.plackett import orthant

Rows = list[list[Any]]

_ROUNDING = 1e-13  # by which a computed matrix may miss its symmetry or its unit diagonal


def _unpacked(arguments: Sequence[Any], one: Any = sp.S.One) -> tuple[list[Any], Rows]:
    """The limits and the correlation matrix, from the limits and the entries above its diagonal."""
    size = isqrt(2 * len(arguments))
    rows = [[one] * size for _ in range(size)]
    for (i, j), r in zip(combinations(range(size), 2), arguments[size:]):
        rows[i][j] = rows[j][i] = r
    return list(arguments[:size]), rows


def _marginal(limits: Sequence[sp.Expr], rows: Rows, kept: Sequence[int]) -> sp.Expr:
    """The distribution function of some of the variables."""
    arguments = *(limits[i] for i in kept), *(rows[i][j] for i, j in combinations(kept, 2))
    if len(kept) < 2:
        return NormalCDF(*arguments) if kept else sp.S.One
    return (BivariateNormalCDF if len(kept) == 2 else MultivariateNormalCDF)(*arguments)


def _slope(limits: Sequence[sp.Expr], rows: Rows, places: Sequence[int]) -> sp.Expr:
    """The derivative in each of these limits, once. In two, it is that in their correlation."""
    if not places:
        return _marginal(limits, rows, range(len(limits)))
    k, *later = places
    others = [i for i in range(len(limits)) if i != k]
    roots = {i: sp.sqrt(1 - rows[i][k] ** 2) for i in others}
    given = [(limits[i] - rows[i][k] * limits[k]) / roots[i] for i in others]
    partials = [
        [(rows[i][j] - rows[i][k] * rows[j][k]) / (roots[i] * roots[j]) for j in others]
        for i in others
    ]
    inner = _slope(given, partials, [others.index(i) for i in later])
    return density(limits[k], sp.S.One) * inner / sp.Mul(*(roots[i] for i in later))


def _slope_in(arguments: Sequence[sp.Expr], index: int) -> sp.Expr:
    limits, rows = _unpacked(arguments)
    choices = [*combinations(range(len(limits)), 1), *combinations(range(len(limits)), 2)]
    return _slope(limits, rows, choices[index])


def _latex_call(printer: Any, name: str, arguments: Sequence[sp.Expr], exp: str | None) -> str:
    size, texts = isqrt(2 * len(arguments)), list(map(printer._print, arguments))
    return called(
        rf"{name}\Phi_{size}", [f"{', '.join(texts[:size])}; {', '.join(texts[size:])}"], exp
    )


class MultivariateNormalCDF(Special):
    r"""``MultivariateNormalCDF(limits, correlations)`` is :math:`P(X_1 \le h_1, X_2 \le h_2, ...)`.

    The three or four variables are standard normal. `correlations` is their matrix, or its entries
    above the diagonal, row by row. The arguments are kept as one flat list, which is also accepted.

    >>> half = sp.S.Half
    >>> MultivariateNormalCDF([0, 0, 0], [half] * 3)
    1/4
    >>> MultivariateNormalCDF([0, 0, 0, 0], [half] * 6).evalf(20)
    0.20000000000000000000
    """

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if len(arguments) == 2:
            arguments = _flattened(*arguments)
        if len(arguments) not in (6, 10):
            raise InputError(
                "MultivariateNormalCDF takes 3 limits and 3 correlations, or 4 and 6. For two "
                "variables, use BivariateNormalCDF."
            )
        return super().__new__(cls, *(sp.sympify(a, strict=True) for a in arguments), **options)

    @classmethod
    def eval(cls, *arguments: sp.Expr) -> sp.Expr | None:
        limits, rows = _unpacked(arguments)
        places, marginal = range(len(limits)), partial(_marginal, limits, rows)
        if sp.nan in arguments or sp.zoo in arguments:
            return sp.nan
        if -sp.oo in limits or sp.oo in limits:
            finite = [i for i in places if limits[i] is not sp.oo]
            return sp.S.Zero if -sp.oo in limits else marginal(finite)
        for block in (block for size in (1, 2) for block in combinations(places, size)):
            others = [i for i in places if i not in block]
            if all(is_zero(rows[i][j]) for i in block for j in others):
                return marginal(block) * marginal(others)
        correlations = sp.Tuple(*arguments[len(limits) :])
        is_known = not correlations.free_symbols and not correlations.has(sp.I)
        if is_known and (minor := _least_failing_minor(rows)):
            return _singular(limits, rows, minor)
        if (far := next((i for i in places if is_far_right(limits[i])), None)) is not None:
            signs = [-1 if i == far else 1 for i in places]
            turned = [[a * b * r for b, r in zip(signs, row)] for a, row in zip(signs, rows)]
            beyond = _marginal([*map(sp.Mul, signs, limits)], turned, places)
            return marginal([i for i in places if i != far]) - beyond
        if len(limits) == 3 and all(map(is_zero, limits)):
            return sp.S.One / 8 + sp.Add(*(sp.asin(r) / (4 * sp.pi) for r in correlations))
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return _slope_in(self.args, argindex - 1)

    def _mcode(self, printer: Any) -> str:
        limits, rows = _unpacked(self.args)
        means, matrix, point = map(printer._print, ([sp.S.Zero] * len(limits), rows, limits))
        return f"CDF[MultinormalDistribution[{means}, {matrix}], {point}]"

    def as_real_imag(self, deep: bool = True, **_: Any) -> tuple[sp.Expr, sp.Expr]:
        parts, size = [a.as_real_imag() for a in self.args], isqrt(2 * len(self.args))
        return orthant_parts(parts[:size], parts[size:])

    @property
    def _margin(self) -> sp.Expr:
        return sp.Matrix(_unpacked(self.args)[1]).det("laplace")

    def _ball(self, *arguments: arb) -> arb:
        return orthant(*_unpacked(list(map(acb, arguments)), acb(1))).real

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return _latex_call(printer, "", self.args, exp)


def _flattened(limits: Any, correlations: Any) -> tuple[sp.Expr, ...]:
    def read(value: Any) -> sp.Expr:
        if isinstance(value, float) and isinf(value):
            return sp.oo if value > 0 else -sp.oo
        return value if isinstance(value, sp.Expr) else read_expression(value, {}, "An entry")

    size = len(limits := list(map(read, limits)))
    rows = correlations.tolist() if hasattr(correlations, "tolist") else list(correlations)
    if not all(isinstance(row, list | tuple) for row in rows):
        return *limits, *map(read, rows)
    rows = [list(map(read, row)) for row in rows]
    is_square = [len(row) for row in rows] == [size] * size
    upper = [rows[i][j] for i, j in combinations(range(size), 2)] if is_square else []
    gaps = sp.Matrix(rows) - sp.Matrix(_unpacked(limits + upper)[1]) if is_square else [sp.S.One]
    if not all(gap.is_Number and abs(gap) < _ROUNDING for gap in gaps):
        raise InputError(
            f"{brief(rows)} is no correlation matrix for {size} limits. Give a symmetric one with "
            "1 on its diagonal, and divide each limit by its deviation."
        )
    return *limits, *upper


def _least_failing_minor(rows: Rows) -> tuple[int, ...] | None:
    """The fewest variables whose correlation matrix is not positive definite."""
    subsets = (s for size in range(2, len(rows) + 1) for s in combinations(range(len(rows)), size))
    return next((s for s in subsets if sign_of(_determinant(rows, s, s)) != 1), None)


def _determinant(rows: Rows, first: Sequence[int], second: Sequence[int]) -> sp.Expr:
    if not first:
        return sp.S.One
    minors = (_determinant(rows, first[1:], [j for j in second if j != k]) for k in second)
    return sp.Add(
        *((-1) ** n * rows[first[0]][k] * m for n, (k, m) in enumerate(zip(second, minors)))
    )


def _singular(limits: list[sp.Expr], rows: Rows, places: tuple[int, ...]) -> sp.Expr:
    """Where these variables are dependent, in fewer of them. No Gaussian has a negative minor."""
    if sign_of(_determinant(rows, places, places)) or _is_indefinite(rows):
        return sp.nan
    weights = {
        k: (-1) ** n * _determinant(rows, places[1:], [j for j in places if j != k])
        for n, k in enumerate(places)
    }
    return sp.Add(
        *(
            share * _marginal(limits, rows, [i for i in range(len(limits)) if i not in dropped])
            for share, dropped in without_circuit(weights, limits)
        )
    )


def _is_indefinite(rows: Rows) -> bool:
    subsets = (s for size in range(2, len(rows) + 1) for s in combinations(range(len(rows)), size))
    return any(sign_of(_determinant(rows, s, s)) == -1 for s in subsets)


class _Part(Special):
    part = 0

    @classmethod
    def eval(cls, *arguments: sp.Expr) -> sp.Expr | None:
        real, imaginary = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
        if all(map(is_zero, imaginary)):
            limits, rows = _unpacked(real)
            return sp.S.Zero if cls.part else _marginal(limits, rows, range(len(limits)))
        if next(b for b in imaginary if not is_zero(b)).could_extract_minus_sign():
            return (-1) ** cls.part * cls(*real, *(-b for b in imaginary))
        return None

    def _halves(self, values: Sequence[Any]) -> Any:
        return zip(values[: len(values) // 2], values[len(values) // 2 :])

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        stand_ins = [sp.S.Zero if is_zero(a) else sp.Dummy(real=True) for a in self.args]
        turns, index = divmod(argindex - 1, len(stand_ins) // 2)
        slope = sp.I**turns * _slope_in([a + sp.I * b for a, b in self._halves(stand_ins)], index)
        point = {own: a for own, a in zip(stand_ins, self.args) if own != 0}
        return slope.as_real_imag()[self.part].xreplace(point)

    def _ball(self, *arguments: arb) -> arb:
        value = orthant(*_unpacked([acb(a, b) for a, b in self._halves(arguments)], acb(1)))
        return value.imag if self.part else value.real

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        arguments = [as_complex(a, b) for a, b in self._halves(self.args)]
        return powered(_latex_call(printer, NAMES[self.part], arguments, None), exp)


class ReMultivariateNormalCDF(_Part):
    """The real part of the distribution function of two to four variables, at complex values.

    It takes the real parts of the limits and correlations, and then their imaginary parts.
    """


class ImMultivariateNormalCDF(_Part):
    """The imaginary part, as `ReMultivariateNormalCDF` is the real one."""

    part = 1


def orthant_parts(
    limits: Sequence[Sequence[sp.Expr]], correlations: Sequence[Sequence[sp.Expr]]
) -> tuple[sp.Expr, sp.Expr]:
    """The distribution function's real and imaginary parts, from those of its arguments."""
    real, imaginary = zip(*limits, *correlations)
    if len(limits) == 1:
        return NormalCDF(real[0] + sp.I * imaginary[0]).as_real_imag()
    if any(b != 0 for _, b in correlations):
        if len(limits) < 4 and not any(part != 0 for limit in limits for part in limit):
            scale = 1 / (2 ** (len(limits) - 1) * sp.pi)
            angles = [[scale * part for part in _arcsine(*r)] for r in correlations]
            return sp.Add(sp.S.Half ** len(limits), *(a for a, _ in angles)), sp.Add(
                *(b for _, b in angles)
            )
    elif len(limits) == 2:
        arguments = *limits[0], *limits[1], real[2]
        return ReBivariateNormalCDF(*arguments), ImBivariateNormalCDF(*arguments)
    return ReMultivariateNormalCDF(*real, *imaginary), ImMultivariateNormalCDF(*real, *imaginary)


def _arcsine(a: sp.Expr, b: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The parts of asin(a + ib), which solve sin(u) cosh(v) = a and cos(u) sinh(v) = b."""
    if b == 0:
        return sp.asin(a), b
    sine = 2 * a / (sp.sqrt((1 + a) ** 2 + b**2) + sp.sqrt((1 - a) ** 2 + b**2))
    return sp.asin(sine), sp.asinh(b / sp.sqrt(1 - sine**2))

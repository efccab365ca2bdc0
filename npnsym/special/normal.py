"""Functions of one normal variable that keep their meaning when its variance is 0.

At a correlation of 1 or -1 a conditional variance vanishes, and the plain formulas are 0/0.
"""

from contextlib import suppress
from typing import Any

import sympy as sp
from flint import acb, arb
from sympy.printing.numpy import NumPyPrinter

from npnsym.analysis.balls import constant
from npnsym.analysis.precision import ZERO, Undefined
from npnsym.errors import NpnsymError
from npnsym.special.base import Special, called, standardised
from npnsym.special.enclosures import cdf, deviation

_FAR = 4  # deviations


def density(u: sp.Expr, v: sp.Expr) -> sp.Expr:
    """The density at u of a normal variable with mean 0 and variance v."""
    return sp.exp(-(u**2) / (2 * v)) / (sp.sqrt(2 * sp.pi) * sp.sqrt(v))


def per_deviation(u: sp.Expr, v: sp.Expr) -> sp.Expr:
    """u / sqrt(v) for other languages, where a conditional variance may round to 0 or below."""
    return u / sp.sqrt(v if v.is_positive else sp.Abs(v, evaluate=False) + sp.Float(1e-300))


def is_zero(expr: sp.Expr) -> bool:
    """Cheaply, since SymPy asks each time that it rebuilds an expression."""
    return bool(expr.is_Number and expr.is_zero)


def is_far_right(u: sp.Expr, v: sp.Expr = sp.S.One) -> bool:
    """Such a limit is reflected, so that the difference of two keeps its digits."""
    if not (u.is_number and v.is_number) or u.has(sp.I):
        return False
    with suppress(Undefined, NpnsymError):
        return constant(u, 8, 64) > _FAR * constant(v, 8, 64).sqrt()
    return False


class _OfOneNormal(Special):
    def _eval_nseries(self, x: sp.Symbol, n: int, logx: Any, cdir: int = 0) -> sp.Expr:
        """Away from its threshold, it reaches its value at no variance faster than any power."""
        u, v = (argument.limit(x, 0) for argument in self.args)
        if v.is_zero and u.is_nonzero:
            return self.func(u, v) + sp.Order(x**n, x)
        return super()._eval_nseries(x, n, logx, cdir)


class NormalCDF(_OfOneNormal):
    r"""``NormalCDF(u, v)`` is :math:`\Phi(u/\sqrt{v})`; at v = 0 it is the unit step.

    >>> NormalCDF(-8).evalf(10)
    6.220960574e-16
    >>> NormalCDF(3, 0), NormalCDF(0, 0)
    (1, 1/2)
    """

    def __new__(cls, u: Any, v: Any = 1, **options: Any) -> Any:
        return super().__new__(
            cls, sp.sympify(u, strict=True), sp.sympify(v, strict=True), **options
        )

    @classmethod
    def eval(cls, u: sp.Expr, v: sp.Expr) -> sp.Expr | None:
        if is_zero(u) or is_zero(v) or u in (sp.oo, -sp.oo):
            return sp.Heaviside(u)
        if is_far_right(u, v):
            return 1 - cls(-u, v)
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        u, v = self.args
        return density(u, v) if argindex == 1 else -u * density(u, v) / (2 * v)

    def in_erfc(self) -> sp.Expr:
        """As it stands in a function of the Gaussian."""
        return self._eval_rewrite_as_erfc(*self.args)

    def _eval_rewrite_as_erfc(self, u: sp.Expr, v: sp.Expr, **_: Any) -> sp.Expr:
        return sp.erfc(-u / sp.sqrt(2 * v)) / 2

    def _eval_rewrite_as_erf(self, u: sp.Expr, v: sp.Expr, **_: Any) -> sp.Expr:
        return (1 + sp.erf(u / sp.sqrt(2 * v))) / 2

    def _in_sympy(self) -> sp.Expr:
        return sp.erfc(-per_deviation(*self.args) / sp.sqrt(2), evaluate=False) / 2

    def _rcode(self, printer: Any) -> str:
        return f"pnorm({printer._print(per_deviation(*self.args))})"

    def _pythoncode(self, printer: Any) -> str:
        if not isinstance(printer, NumPyPrinter):
            return self._code(printer)
        ndtr = printer._module_format("scipy.special.ndtr")
        return f"{ndtr}({printer._print(per_deviation(*self.args))})"

    def as_real_imag(self, deep: bool = True, **_: Any) -> tuple[sp.Expr, sp.Expr]:
        from npnsym.special.parts import ImNormalCDF, ReNormalCDF

        arguments = (*self.args[0].as_real_imag(), self.args[1])
        return ReNormalCDF(*arguments), ImNormalCDF(*arguments)

    def _ball(self, u: arb, v: arb) -> arb:
        return cdf(acb(u / deviation(v))).real

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return called(r"\Phi", [standardised(printer, *self.args)], exp)


class NormalSpread(_OfOneNormal):
    r"""``NormalSpread(u, v)`` is :math:`\sqrt{v}\,\varphi(u/\sqrt{v})`; at v = 0 it is 0."""

    nargs = 2

    @classmethod
    def eval(cls, u: sp.Expr, v: sp.Expr) -> sp.Expr | None:
        if is_zero(u) or is_zero(v):
            return sp.sqrt(v) / sp.sqrt(2 * sp.pi)
        return cls(-u, v) if u.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        u, v = self.args
        return density(u, v) * (-u if argindex == 1 else (1 + u**2 / v) / 2)

    def _eval_rewrite_as_exp(self, u: sp.Expr, v: sp.Expr, **_: Any) -> sp.Expr:
        return v * density(u, v)

    _eval_rewrite_as_erfc = _eval_rewrite_as_exp

    def _in_sympy(self) -> sp.Expr:
        u, v = self.args
        return sp.sqrt(sp.Abs(v, evaluate=False)) * density(per_deviation(u, v), sp.S.One)

    _pythoncode = Special._code

    def _ball(self, u: arb, v: arb) -> arb:
        if v.contains(0):
            return ZERO.union(v.abs_upper().sqrt())
        return deviation(v / (2 * arb.pi())) * (-u * u / (2 * v)).exp()

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        bell = called(r"\varphi", [standardised(printer, *self.args)], None)
        text = rf"\sqrt{{{printer._print(self.args[1])}}}\,{bell}"
        return text if exp is None else rf"\left({text}\right)^{{{exp}}}"

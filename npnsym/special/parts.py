"""The real and imaginary parts of the normal distribution functions at complex limits.

A gate times a sine needs them. With these, its formula stays real.
"""

from typing import Any

import sympy as sp
from flint import acb, arb

from npnsym.analysis.balls import sign_of
from npnsym.special.base import Special, called, refuse_code, standardised
from npnsym.special.bivariate import BivariateNormalCDF, slopes
from npnsym.special.enclosures import bivariate, cdf, deviation
from npnsym.special.normal import NormalCDF, density, is_zero, per_deviation

_REAL = sp.symbols("a:e", cls=sp.Dummy, real=True)
_POSITIVE = sp.Dummy("v", positive=True)
NAMES = (r"\operatorname{Re}", r"\operatorname{Im}")


def as_complex(real: sp.Expr, imaginary: sp.Expr) -> sp.Expr:
    turned = sp.Mul(sp.I, imaginary, evaluate=False) if imaginary.is_Add else sp.I * imaginary
    return real + turned


def powered(text: str, exp: str | None) -> str:
    return text if exp is None else rf"\left({text}\right)^{{{exp}}}"


class _NormalPart(Special):
    nargs = 3
    part = 0

    @classmethod
    def eval(cls, u: sp.Expr, w: sp.Expr, v: sp.Expr) -> sp.Expr | None:
        if is_zero(w) or is_zero(v):
            return sp.S.Zero if cls.part else NormalCDF(u, v)
        if is_zero(u) and not cls.part:
            return sp.S.Half
        if is_zero(u) and v.is_positive:
            return sp.erfi(w / sp.sqrt(2 * v)) / 2
        return (-1) ** cls.part * cls(u, -w, v) if w.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        u, w = _REAL[:2]
        z = u + sp.I * w
        slope = (1, sp.I, -z / (2 * _POSITIVE))[argindex - 1] * density(z, _POSITIVE)
        return slope.as_real_imag()[self.part].xreplace(dict(zip((u, w, _POSITIVE), self.args)))

    def _in_sympy(self) -> sp.Expr:
        u, w, v = self.args
        whole = sp.erfc(-per_deviation(u + sp.I * w, v) / sp.sqrt(2), evaluate=False)
        return (sp.im if self.part else sp.re)(whole, evaluate=False) / 2

    _ccode = _cxxcode = _fcode = _javascript = _rust_code = _rcode = refuse_code  # no complex erfc

    def _mcode(self, printer: Any) -> str:
        whole = self._in_sympy().args[1].args[0]
        return f"({'Im' if self.part else 'Re'}[{printer._print(whole)}]/2)"

    def _ball(self, u: arb, w: arb, v: arb) -> arb:
        value = cdf(acb(u, w) / deviation(v))
        return value.imag if self.part else value.real

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        u, w, v = self.args
        inside = standardised(printer, as_complex(u, w), v)
        return powered(called(NAMES[self.part] + r"\Phi", [inside], None), exp)


class ReNormalCDF(_NormalPart):
    """``ReNormalCDF(u, w, v)`` is the real part of ``NormalCDF(u + I*w, v)``."""


class ImNormalCDF(_NormalPart):
    """``ImNormalCDF(u, w, v)`` is the imaginary part of ``NormalCDF(u + I*w, v)``."""

    part = 1


class _BivariatePart(Special):
    nargs = 5
    part = 0

    @classmethod
    def eval(cls, *arguments: sp.Expr) -> sp.Expr | None:
        h, a, k, b, r = arguments
        if is_zero(a) and is_zero(b):
            return sp.S.Zero if cls.part else BivariateNormalCDF(h, k, r)
        if r.is_Number and is_zero(abs(r) - 1) and (side := sign_of(h - r * k)) is not None:
            one, two = (
                (ImNormalCDF if cls.part else ReNormalCDF)(*u, sp.S.One)
                for u in ((h, a), (r * k, r * b))
            )
            return (two if side > 0 else one) if r > 0 else (one - two) * int(side > 0)
        if (b if is_zero(a) else a).could_extract_minus_sign():
            return (-1) ** cls.part * cls(h, -a, k, -b, r)
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        h, a, k, b, r = _REAL
        in_h, in_k, in_r = slopes(h + sp.I * a, k + sp.I * b, r, _POSITIVE)
        slope = (in_h, sp.I * in_h, in_k, sp.I * in_k, in_r)[argindex - 1]
        point = {**dict(zip(_REAL, self.args)), _POSITIVE: 1 - self.args[-1] ** 2}
        return slope.as_real_imag()[self.part].xreplace(point)

    @property
    def _margin(self) -> sp.Expr:
        return 1 - self.args[-1] ** 2

    def _ball(self, h: arb, a: arb, k: arb, b: arb, r: arb) -> arb:
        value = bivariate(acb(h, a), acb(k, b), r)
        return value.imag if self.part else value.real

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        h, k = (printer._print(as_complex(*self.args[n : n + 2])) for n in (0, 2))
        arguments = [h, f"{k}; {printer._print(self.args[-1])}"]
        return powered(called(NAMES[self.part] + r"\Phi_2", arguments, None), exp)


class ReBivariateNormalCDF(_BivariatePart):
    """At ``(h, a, k, b, r)``, the real part of ``BivariateNormalCDF(h + I*a, k + I*b, r)``."""


class ImBivariateNormalCDF(_BivariatePart):
    """At ``(h, a, k, b, r)``, the imaginary part of ``BivariateNormalCDF(h + I*a, k + I*b, r)``."""

    part = 1

"""The bivariate normal distribution function, as a SymPy function."""

from typing import Any

import sympy as sp
from flint import acb, arb

from npnsym.special.base import Special, called
from npnsym.special.enclosures import bivariate
from npnsym.special.normal import NormalCDF, density, is_far_right, is_zero


class BivariateNormalCDF(Special):
    r"""``BivariateNormalCDF(h, k, r)`` is :math:`P(X \le h, Y \le k)` at correlation r.

    X and Y are standard normal. `evalf` keeps its digits in the tails, and takes complex h and k.

    >>> BivariateNormalCDF(0, 0, sp.S.Half)
    1/3
    >>> BivariateNormalCDF(-8, -8, sp.S.Half).evalf(12)
    1.78866054859e-21
    """

    def __new__(cls, h: Any, k: Any, r: Any, **options: Any) -> Any:
        return super().__new__(cls, *(sp.sympify(a, strict=True) for a in (h, k, r)), **options)

    @classmethod
    def eval(cls, h: sp.Expr, k: sp.Expr, r: sp.Expr) -> sp.Expr | None:
        if sp.nan in (h, k, r):
            return sp.nan
        if is_zero(r) or {h, k} & {sp.oo, -sp.oo}:
            return NormalCDF(h) * NormalCDF(k)
        if r.is_Number and abs(r) > 1:
            return None
        if is_zero(h) and is_zero(k):
            return sp.S.One / 4 + sp.asin(r) / (2 * sp.pi)
        if r.is_Number and is_zero(abs(r) - 1) and not sp.Tuple(h, k).has(sp.I):
            gap = h - k if r > 0 else h + k
            pair = (NormalCDF(k), NormalCDF(h)) if r > 0 else (NormalCDF(h) - NormalCDF(-k), 0)
            return sp.Piecewise((pair[0], gap > 0), (pair[1], True))
        for far, other in ((h, k), (k, h)):
            if is_far_right(far):
                return NormalCDF(other) - cls(-far, other, -r)
        return cls(k, h, r) if h.compare(k) > 0 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        h, k, r = self.args
        return slopes(h, k, r, 1 - r**2)[argindex - 1]

    def _eval_rewrite_as_Integral(self, h: sp.Expr, k: sp.Expr, r: sp.Expr, **_: Any) -> sp.Expr:
        t = sp.Dummy("t", real=True)
        return NormalCDF(h) * NormalCDF(k) + sp.Integral(slopes(h, k, t, 1 - t**2)[2], (t, 0, r))

    def as_real_imag(self, deep: bool = True, **_: Any) -> tuple[sp.Expr, sp.Expr]:
        from npnsym.special.multivariate import orthant_parts

        h, k, r = (argument.as_real_imag() for argument in self.args)
        return orthant_parts([h, k], [r])

    @property
    def _margin(self) -> sp.Expr:
        return 1 - self.args[-1] ** 2

    def _ball(self, h: arb, k: arb, r: arb) -> arb:
        return bivariate(acb(h), acb(k), r).real

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        h, k, r = map(printer._print, self.args)
        return called(r"\Phi_2", [h, f"{k}; {r}"], exp)

    def _mcode(self, printer: Any) -> str:
        h, k, r = map(printer._print, self.args)
        return f"CDF[BinormalDistribution[{r}], {{{h}, {k}}}]"

    def _pretty(self, printer: Any) -> Any:
        return printer._helper_print_function(self.func, self.args, func_name="Phi2")


def slopes(h: sp.Expr, k: sp.Expr, r: sp.Expr, gap: sp.Expr) -> tuple[sp.Expr, ...]:
    """The derivatives in h, k and r, with `gap` for 1 - r^2."""
    one = sp.S.One
    joint = sp.exp(-(h**2 - 2 * r * h * k + k**2) / (2 * gap)) / (2 * sp.pi * sp.sqrt(gap))
    return (
        density(h, one) * NormalCDF(k - r * h, gap),
        density(k, one) * NormalCDF(h - r * k, gap),
        joint,
    )

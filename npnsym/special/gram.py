"""The square root of a covariance matrix's determinant."""

from typing import Any

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball
from npnsym.special.base import Special

_SQUARE = sp.Dummy()


class GramRoot(Special):
    """``GramRoot(c, p)`` is ``sqrt(p - c**2)``, and prints so.

    Its derivatives are written with ``sqrt(1 - c**2/p)``, as those of ``asin(c/sqrt(p))`` are.
    The two infinities in ReLU's slope at a correlation of 1 then cancel; with the plain root
    they give NaN. ``doit()`` returns the plain root.
    """

    nargs = 2

    @classmethod
    def eval(cls, c: sp.Expr, p: sp.Expr) -> sp.Expr | None:
        if c.is_zero or (c.is_number and p.is_number) or not (p - c**2).is_Add:
            return sp.sqrt(p - c**2)
        return sp.sqrt(p) * sp.sqrt(1 - c**2 / p) if p.is_number and p.is_positive else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        c, p = self.args
        return (-c if argindex == 1 else sp.S.Half) / (sp.sqrt(p) * sp.sqrt(1 - c**2 / p))

    def doit(self, **hints: Any) -> sp.Expr:
        c, p = (argument.doit(**hints) for argument in self.args)
        return sp.sqrt(p - c**2)

    def _eval_simplify(self, **_: Any) -> sp.Expr:
        return self.doit()

    @property
    def _margin(self) -> sp.Expr:
        return self.args[1] - self.args[0] ** 2

    def _ball(self, c: arb, p: arb) -> arb:
        return ball(sp.sqrt(_SQUARE), {_SQUARE: p - c * c})

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = printer._print(self.doit(deep=False))
        return str(text if exp is None else rf"\left({text}\right)^{{{exp}}}")

    def _sympystr(self, printer: Any) -> str:
        """The printer takes this for a function call, which needs no brackets."""
        plain = self.doit(deep=False)
        text = str(printer._print(plain))
        return text if plain.is_Pow and plain.exp == sp.S.Half else f"({text})"

    _pretty = lambda self, printer: printer._print(self.doit(deep=False))  # noqa: E731
    _in_sympy = doit
    _pythoncode = _mpmathcode = Special._code

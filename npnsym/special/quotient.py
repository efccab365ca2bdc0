"""The quotient of two tiny numbers."""

from typing import Any

import sympy as sp
from flint import arb

from npnsym.special.base import Special


class TinyQuotient(Special):
    """It prints as the plain quotient. Its `evalf` follows more cancellation than SymPy's does."""

    nargs = 2

    def doit(self, **_: Any) -> sp.Expr:
        return self.args[0] / self.args[1]

    _in_sympy = doit

    def _ball(self, above: arb, below: arb) -> arb:
        return above / below

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(self.doit())})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\left({printer._print(self.doit())}\right)" + (f"^{{{exp}}}" if exp else "")

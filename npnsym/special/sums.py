"""A sum with a symbolic number of terms."""

from typing import Any

import sympy as sp

from npnsym.inputs import limits
from npnsym.special.base import refuse_code


class FiniteSum(sp.Sum):
    """It is written out as soon as its limits are numbers, and is empty if they are reversed.

    SymPy's own `evalf` of a sum stops at the first term that looks small.
    """

    def __new__(cls, term: sp.Expr, *ranges: Any, **options: Any) -> Any:
        (index, first, last), *outer = ranges
        if sp.S(first).is_Number and sp.S(last).is_Number:
            limits.require(last - first, limits.DIGITS, "The number of terms in a sum")
            values = map(sp.Integer, range(int(first), int(last) + 1))
            total = sp.Add(*(term.xreplace({index: value}) for value in values))
        else:
            total = sp.Expr.__new__(cls, term, sp.Tuple(index, first, last))
            total.is_commutative = True
        return cls(total, *outer) if outer else total

    def doit(self, **_: Any) -> sp.Expr:
        return self

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print_Sum(self))

    def _pythoncode(self, printer: Any) -> str:
        """Python's factorial takes no float, and a term that is 0 may have that of a half."""
        term = self.function.replace(sp.factorial, lambda n: sp.gamma(n + 1))
        return str(printer._print_Sum(sp.Sum(term, *self.limits)))

    _numpycode = _pythoncode
    _ccode = _cxxcode = _fcode = _javascript = _julia = _octave = _rcode = _rust_code = refuse_code


def fresh_index(letter: str, *exprs: sp.Basic) -> sp.Symbol:
    """A symbol for a whole number, whose name none of `exprs` uses."""
    taken = {symbol.name for expr in exprs for symbol in sp.S(expr).atoms(sp.Symbol)}
    names = (letter, *(f"{letter}_{n}" for n in range(1, len(taken) + 1)))
    name = next(name for name in names if name not in taken)
    return sp.Symbol(name, integer=True, nonnegative=True)

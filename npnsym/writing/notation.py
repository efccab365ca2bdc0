"""Expressions that print as notation, and evaluate as what the notation stands for."""

from collections.abc import Iterator
from typing import Any

import sympy as sp
from sympy.core.symbol import Str

from npnsym.display import lines
from npnsym.display.lines import Piece
from npnsym.display.plain import plain
from npnsym.display.printer import bracketed, latex, number
from npnsym.special.base import called
from npnsym.special.normal import density

_DIGITS = 8
HOLE = "\t"  # no name is ever printed with one


class Notation(sp.Expr):
    """`doit()` gives what it stands for. No number, so SymPy never evaluates it unasked."""

    is_commutative = True
    is_number = False

    def meaning(self) -> sp.Expr:
        raise NotImplementedError

    def doit(self, **_: Any) -> sp.Expr:
        return unfolded(self)

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return None if self.free_symbols else self.doit()._evalf(prec + 10).evalf(prec // 3 + 3)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return self.doit().diff(symbol)

    def _sympystr(self, _: Any) -> str:
        return plain(latex(self))


def unfolded(expr: sp.Basic) -> sp.Expr:
    """With each piece of notation replaced by its meaning."""
    if isinstance(expr, Notation):
        return unfolded(expr.meaning())
    return expr.func(*map(unfolded, expr.args)) if expr.has(Notation) else expr


class Named(Notation):
    """At (template, value, *shown): LaTeX with a `HOLE` for each of the expressions `shown`."""

    is_call = True  # so a power of it needs no brackets

    def __new__(cls, template: Any, value: sp.Expr, *shown: sp.Expr) -> "Named":
        return super().__new__(cls, Str(str(template)), value, *shown)

    def meaning(self) -> sp.Expr:
        return self.args[1]

    def _latex(self, _: Any) -> str:
        front, *rest = self.args[0].name.split(HOLE)
        shown = (latex(part, slashed=True) for part in self.args[2:])
        return str(front + "".join(part + text for part, text in zip(shown, rest)))


class Rounded(Named):
    """A number that is shown to a few digits."""

    is_rounded = True


def rounded(value: sp.Expr) -> Rounded:
    return Rounded(number(str(value.evalf(_DIGITS))), value)


class Bell(Notation):
    """The standard normal density at its argument."""

    def __new__(cls, z: sp.Expr) -> "Bell":
        return super().__new__(cls, -z if z.could_extract_minus_sign() else z)

    is_Function = True

    def meaning(self) -> sp.Expr:
        return density(self.args[0], sp.S.One)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return called(r"\varphi", [printer._print(self.args[0])], exp)


class RealPart(Notation):
    def meaning(self) -> sp.Expr:
        return sp.re(sp.expand_complex(unfolded(self.args[0])))

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return None if self.free_symbols else sp.re(self.args[0].evalf(prec // 3 + 10))

    def _latex(self, printer: Any) -> str:
        return rf"\operatorname{{Re}}{bracketed(printer._print(self.args[0]))}"


class Mirrored(Notation):
    """At (first, second): their sum, where the second is the first with i and j exchanged."""

    _SECOND = r"+ (i \leftrightarrow j)"

    def meaning(self) -> sp.Expr:
        return sp.Add(*self.args)

    def _latex(self, printer: Any) -> str:
        return rf"\left\{{{printer._print(self.args[0])} {self._SECOND}\right\}}"

    def _broken(self, room: float) -> Iterator[Piece]:
        yield from lines.within(r"\Bigl\{", lines.broken(self.args[0], room - 1))
        yield Piece(rf"{self._SECOND}\Bigr\}}")


class Listed(Notation):
    """At (letter, values, index): the entry of a list, counted from 1."""

    is_letter = True

    def meaning(self) -> sp.Expr:
        _, values, index = self.args
        if index.is_Number:
            return values[(int(index) - 1) % len(values)]
        return sp.Piecewise(*((value, sp.Eq(index, n)) for n, value in enumerate(values, 1)))

    def _latex(self, printer: Any) -> str:
        return f"{self.args[0].name}_{{{printer._print(self.args[2])}}}"


class ShownSum(Notation):
    """At (term, index, first, last): a finite sum that stays folded."""

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(self._as_sum().free_symbols)

    def _as_sum(self) -> sp.Sum:
        total = sp.Expr.__new__(sp.Sum, self.args[0], sp.Tuple(*self.args[1:4]))
        total.is_commutative = True
        return total

    def _eval_subs(self, old: sp.Basic, _: sp.Basic) -> sp.Expr | None:
        return self if old == self.args[1] else None

    def term(self, n: int) -> sp.Expr:
        return self.args[0].xreplace({self.args[1]: sp.Integer(n)})

    def meaning(self) -> sp.Expr:
        if self.args[3].free_symbols:
            return self._as_sum()
        return sp.Add(*map(self.term, range(int(self.args[2]), int(self.args[3]) + 1)))

    def _latex(self, printer: Any) -> str:
        return str(printer._print_Sum(self._as_sum()))

    def _broken(self, room: float) -> list[Piece]:
        sign = latex(self.func(sp.S.One, *self.args[1:])).removesuffix("1")
        inside = lines.broken(self.args[0], room - 4)
        brackets = (r"\Bigl[", r"\Bigr]") if self.args[0].is_Add else ("", "")
        return lines.within(sign + brackets[0], inside, brackets[1])


class Series(ShownSum):
    """At (term, index, first, oo, total). It evaluates as `total`; a check adds up its terms."""

    def meaning(self) -> sp.Expr:
        return self.args[4]

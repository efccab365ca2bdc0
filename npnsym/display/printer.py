"""LaTeX for one expression. A caller's names are escaped, so they stay text."""

import re
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter, greek_letters_set

from npnsym.display.width import width

_LONGEST_SUPERSCRIPT = 10
_GREEK = "|".join(name for stem in greek_letters_set for name in (stem, stem.capitalize()))
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
_TYPESET_NAME = re.compile(rf"\\?({_GREEK}|[A-Za-z])(_\{{?([A-Za-z0-9,]+)\}}?)?")
_ESCAPES = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
    "<": "{<}",
    ">": "{>}",
    " ": r"\ ",
}


class Notation(sp.AtomicExpr):
    """A piece of our own notation, with its LaTeX and its plain text."""

    is_commutative = True

    def __new__(cls, tex: str, text: str) -> "Notation":
        notation: Notation = super().__new__(cls)
        notation.tex, notation.text = tex, text
        return notation

    def __getnewargs__(self) -> tuple[str, str]:
        return self.tex, self.text

    def _hashable_content(self) -> tuple[str, str]:
        return self.tex, self.text

    def _latex(self, _: Any) -> str:
        return str(self.tex)

    def _sympystr(self, _: Any) -> str:
        return str(self.text)


def escaped(name: str) -> str:
    characters = (
        _ESCAPES.get(c, c if c.isascii() and c.isprintable() else f"[{ord(c):X}]") for c in name
    )
    return rf"\mathrm{{{''.join(characters)}}}"


def text(words: str) -> str:
    """Any words. What is not plainly safe in text mode is escaped in math mode."""
    runs = re.split(r"([^A-Za-z0-9 .,:;()'*/+=-]+)", words)
    return "".join(
        escaped(run) if odd % 2 else rf"\text{{{run}}}" for odd, run in enumerate(runs) if run
    )


class _Printer(LatexPrinter):
    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        return self._name(symbol.name)

    def _name(self, name: str) -> str:
        if match := _TYPESET_NAME.fullmatch(name):
            return self._deal_with_super_sub(match[1]) + (f"_{{{match[3]}}}" if match[3] else "")
        if _PLAIN_NAME.fullmatch(name) and re.match(rf"({_GREEK}|[A-Za-z])([0-9_]|$)", name):
            return str(self._deal_with_super_sub(name))
        return escaped(name)

    def _print_AppliedUndef(self, expr: sp.Expr, exp: str | None = None) -> str:
        power = "" if exp is None else f"^{{{exp}}}"
        arguments = ", ".join(map(self._print, expr.args))
        return rf"{self._name(expr.func.__name__)}{power}\left({arguments}\right)"

    def _print_Mul(self, expr: sp.Expr) -> str:
        """Square roots go under one radical, so that sqrt(2)/(2 sqrt(pi)) is 1/sqrt(2 pi)."""
        number, factors = expr.as_coeff_mul()
        above, below, others = [], [], []
        for factor in factors:
            if not (factor.is_Pow and abs(factor.exp) == sp.S.Half):
                others.append(factor)
            elif factor.exp < 0 or (factor.base.is_Integer and number.q % factor.base == 0):
                number *= factor.base if factor.exp > 0 else 1
                below.append(factor.base)
            else:
                above.append(factor.base)
        if len(above) < 2 and len(below) < 2 and number == expr.as_coeff_mul()[0]:
            return str(super()._print_Mul(expr))
        numerator = self._product([abs(number.p), *others], above, 0)
        denominator = self._product([number.q, *others], below, 1)
        body = numerator if denominator == "1" else rf"\frac{{{numerator}}}{{{denominator}}}"
        return ("- " if number < 0 else "") + body

    def _product(self, factors: list[Any], roots: list[sp.Expr], side: int) -> str:
        """The factors above the line (side 0) or below it, and one radical."""
        halves = [sp.fraction(factor, exact=True)[side] for factor in factors[1:]]
        plain = [half for half in halves if half != 1]
        radical = [Notation(rf"\sqrt{{{self._joined(roots)}}}", "")] if roots else []
        functions = [half for half in plain if half.is_Function or half.is_Add]
        ordered = [*(half for half in plain if half not in functions), *radical, *functions]
        return self._joined([sp.Integer(factors[0])] * (factors[0] != 1) + ordered) or "1"

    def _joined(self, factors: list[sp.Expr]) -> str:
        factors = sorted(factors, key=lambda factor: not factor.is_Number)
        bracket = len(factors) > 1
        return " ".join(
            rf"\left({self._print(f)}\right)" if bracket and f.is_Add else self._print(f)
            for f in factors
        )

    def _print_Derivative(self, expr: sp.Derivative) -> str:
        text, inside = str(super()._print_Derivative(expr)), self._print(expr.expr)
        bare = expr.expr.is_Mul and text.endswith(inside)
        return rf"{text.removesuffix(inside)}\left({inside}\right)" if bare else text

    def _print_ExpBase(self, expr: sp.Expr, exp: str | None = None) -> str:
        inside = self._print(expr.args[0])
        if width(inside) < _LONGEST_SUPERSCRIPT:
            return str(super()._print_ExpBase(expr, exp))
        return rf"\exp\left({inside}\right)"

    def _print_Heaviside(self, expr: sp.Expr, exp: str | None = None) -> str:
        u = expr.args[0]
        variables = [s for s in u.free_symbols if s.name in ("x", "X", "X_i", "X_j")]
        offset, rest = u.as_independent(*variables, as_Add=True)
        sides = (-rest, "<", offset) if rest.could_extract_minus_sign() else (rest, ">", -offset)
        return (
            rf"\mathbf{{1}}\left[{self._print(sides[0])} {sides[1]} {self._print(sides[2])}\right]"
        )


def latex(expr: sp.Basic) -> str:
    return str(_Printer({"inv_trig_style": "full"}).doprint(expr))


def number(text: str) -> str:
    """A decimal such as 1.5e-7, typeset."""
    mantissa, _, exponent = text.partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa

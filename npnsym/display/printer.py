"""LaTeX for one expression, set as a person would set it.

A sum leads with a positive term, square roots share a radical, and a fraction inside a fraction or
an exponent is written with a slash.
"""

import re
from collections import defaultdict
from functools import lru_cache
from math import gcd
from typing import Any

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import (
    InverseTrigonometricFunction,
    TrigonometricFunction,
)
from sympy.printing.latex import LatexPrinter

from npnsym.display import names
from npnsym.display.width import width

_LONGEST_SUPERSCRIPT = 11
_LONGEST_NUMERATOR = 12  # of a sum that holds functions; a longer one stands beside the fraction
_BARE = (TrigonometricFunction, InverseTrigonometricFunction, HyperbolicFunction, sp.log)
_TALL = re.compile(r"\\frac|\\sum|\\int|\\begin|\\mathbb")
# Brackets need not grow around what has no fraction, root or large sign in it.
_LOW_BRACKETS = re.compile(
    r"\\left([(\[])((?:(?!\\(?:left|right|frac|sqrt|sum|int|begin)|\^\{[^}]*\{).)*?)"
    r" ?\\right([)\]])"
)
_ORDER_OF_NAMES = {"pi": "!", "rho": "#", "sigma_ij": "sigma_zz"}


def latex(expr: Any, slashed: bool = False) -> str:
    return str(_PRINTERS[slashed]._print(expr))


def number(text: str) -> str:
    """A decimal such as 1.5e-7, typeset."""
    mantissa, _, exponent = text.partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def bracketed(tex: str) -> str:
    return rf"\left({tex}\right)"


def is_negative(term: sp.Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)


def ordered_terms(total: sp.Expr) -> list[sp.Expr]:
    """Falling powers, and then by name; but 1 + a, and a positive term first."""

    def key(term: sp.Expr) -> Any:
        rest = term.as_coeff_Mul()[1]
        powers = [factor.as_base_exp() for factor in sp.Mul.make_args(rest)]
        degree = sum(n for base, n in powers if base.is_Symbol and n.is_Integer)
        is_plain = not rest.has(sp.Function)
        tex = latex(rest)
        return not rest.free_symbols, is_plain, -degree * is_plain, r"\frac" in tex, tex

    terms = sorted(sp.Add.make_args(total), key=key)
    is_unit_first = len(terms) == 2 and terms[1] == 1 and not terms[0].has(sp.Function, sp.Dummy)
    if is_unit_first and not any(
        symbol.name == "x" or symbol.is_integer for symbol in terms[0].free_symbols
    ):
        terms.reverse()
    lead = next((k for k, term in enumerate(terms) if not latex(term).startswith("-")), 0)
    return [terms[lead], *terms[:lead], *terms[lead + 1 :]]


def _is_bare(factor: sp.Expr) -> bool:
    """As in sin x, which takes no brackets and so stands last."""
    call = factor.base if factor.is_Pow and factor.exp.is_Integer else factor
    return isinstance(call, _BARE) and bool(call.args[0].is_Symbol)


def _rank(factor: sp.Expr) -> tuple[int, str]:
    base, power = factor.as_base_exp()
    tex = latex(factor)
    if isinstance(factor, sp.exp) or factor is sp.E:
        return 4, tex
    if factor is sp.I or getattr(base, "is_letter", False):
        return 1, tex
    if base.is_Atom and power != sp.S.Half:
        name = getattr(base, "name", None) or str(base)
        kind = 0 if base.is_Number else 2 if base.is_Symbol else 1
        return kind, _ORDER_OF_NAMES.get(name, name if name[0] != "X" else f"~{name}")
    if (base.is_Add and not base.has(sp.Function)) or power == sp.S.Half:
        return 3, tex
    if tex.startswith((r"\mathbb", r"\sum")):
        return 8, tex
    return 7 if _is_bare(factor) else 6 if base.is_Add else 5, tex


def _unevaluated_product(factors: list[sp.Expr]) -> sp.Expr:
    return sp.Mul._from_args([part for factor in factors for part in sp.Mul.make_args(factor)])


class _Printer(LatexPrinter):
    def __init__(self, slashed: bool) -> None:
        super().__init__({"inv_trig_style": "full", "imaginary_unit": "ri", "order": "none"})
        self._slashed = slashed

    def _print(self, expr: Any, **options: Any) -> str:
        if isinstance(expr, sp.Basic) and not options:
            return _remembered(expr, self._slashed)
        return str(super()._print(expr, **options))

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        return names.symbol(symbol.name)

    def _print_AppliedUndef(self, expr: sp.Expr, exp: str | None = None) -> str:
        return self._call(names.symbol(expr.func.__name__), expr.args, exp)

    def _call(self, name: str, arguments: Any, exp: str | None) -> str:
        power = "" if exp is None else f"^{{{exp}}}"
        return name + power + bracketed(", ".join(map(self._print, arguments)))

    def _print_Function(self, expr: sp.Expr, exp: str | None = None) -> str:
        tex = str(super()._print_Function(expr, exp))
        if _is_bare(expr) and tex.endswith(ending := rf"{{\left({latex(*expr.args)} \right)}}"):
            return f"{tex.removesuffix(ending)} {latex(*expr.args)}"
        return tex

    def _print_log(self, expr: sp.log, exp: str | None = None) -> str:
        tex = self._call(r"\log", expr.args, exp)
        return tex.replace(r"\left(", " ").removesuffix(r"\right)") if _is_bare(expr) else tex

    def _print_Rational(self, value: sp.Rational) -> str:
        if self._slashed or value.q == 1:
            return str(value)
        return rf"{'-' if value < 0 else ''}\frac{{{abs(value.p)}}}{{{value.q}}}"

    def _print_Add(self, expr: sp.Expr, order: Any = None) -> str:
        if _shared_fraction(expr) != 1:
            return self._print_Mul(expr)
        first, *others = map(self._print, ordered_terms(expr))
        return " ".join(
            [first, *(f"- {t[1:].lstrip()}" if t[0] == "-" else f"+ {t}" for t in others)]
        )

    def _print_Pow(self, expr: sp.Expr) -> str:
        base, power = expr.args
        if power.is_Rational and power < 0:
            return self._print_Mul(expr)
        if power == sp.S.Half:
            return rf"\sqrt{{{self._print(base)}}}"
        raised = latex(power, slashed=True)
        if base.is_Function and power.is_Integer and not isinstance(base, sp.Piecewise | sp.Abs):
            return self._print(base, exp=raised)
        tex = self._print(base)
        is_whole = (base.is_Atom and not base.is_Number) or isinstance(base, sp.Abs)
        is_whole |= getattr(base, "is_call", False)
        return f"{tex if is_whole or tex.isdigit() else bracketed(tex)}^{{{raised}}}"

    def _print_Mul(self, expr: sp.Expr) -> str:
        scale, others = scale_and_factors(expr)
        above, below, beside = _sides(abs(scale), others)
        sign = "-" if scale < 0 else ""
        if not below:
            return sign + self._joined(above + beside, self._slashed, alone=not sign)
        if self._slashed:
            under = self._joined(below, True, alone=len(below) > 1)
            over = self._joined(above + beside, True, alone=False)
            return f"{sign}{over}/{bracketed(under) if len(below) > 1 else under}"
        calls = [f for f in above if _rank(f)[0] > 3 or _TALL.search(latex(f))]
        if len(above) > 1 or any(_is_bulky(f) for f in calls):
            above, beside = [f for f in above if f not in calls], beside + calls
        fraction = rf"{sign}\frac{{{self._joined(above, True)}}}{{{self._joined(below, True)}}}"
        return f"{fraction} {self._joined(beside, False, alone=False)}" if beside else fraction

    def _joined(self, factors: list[sp.Expr], slashed: bool, alone: bool = True) -> str:
        """If `alone`, a single sum needs no brackets."""
        texts: list[str] = []
        for factor in sorted(factors, key=_rank):
            tex = latex(factor, slashed)
            is_sum = factor.is_Add
            if is_sum and not (alone and len(factors) == 1):
                tex = rf"\left[{tex}\right]" if "(" in tex else bracketed(tex)
            elif isinstance(factor, sp.Piecewise):
                tex = bracketed(tex)
            texts.append(rf"\cdot {tex}" if texts and tex[0].isdigit() else tex)
        return " ".join(texts) or "1"

    def _print_Derivative(self, expr: sp.Derivative) -> str:
        text, inside = str(super()._print_Derivative(expr)), self._print(expr.expr)
        bare = expr.expr.is_Mul and text.endswith(inside)
        return text.removesuffix(inside) + bracketed(inside) if bare else text

    def _print_ExpBase(self, expr: sp.Expr, exp: str | None = None) -> str:
        if width(inside := latex(expr.args[0], slashed=True)) < _LONGEST_SUPERSCRIPT:
            return f"e^{{{inside}}}" if exp is None else f"{bracketed(f'e^{{{inside}}}')}^{{{exp}}}"
        return self._call(r"\exp", expr.args, exp)

    def _print_Heaviside(self, expr: sp.Expr, exp: str | None = None) -> str:
        return self._call("H", expr.args[:1], exp)

    def _print_hyper(self, expr: sp.hyper, exp: str | None = None) -> str:
        lists = (", ".join(map(self._print, part)) for part in (expr.ap, expr.bq, [expr.argument]))
        tex = f"{{}}_{{{len(expr.ap)}}}F_{{{len(expr.bq)}}}{bracketed('; '.join(lists))}"
        return tex if exp is None else f"{tex}^{{{exp}}}"

    def _print_FallingFactorial(self, expr: sp.Expr, exp: str | None = None) -> str:
        top, count = expr.args
        first, second, last = (bracketed(self._print(top - n)) for n in (0, 1, count - 1))
        tex = rf"{first} {second} \cdots {last}"
        return tex if exp is None else rf"\left[{tex}\right]^{{{exp}}}"

    def _print_Mod(self, expr: sp.Mod, exp: str | None = None) -> str:
        """MathJax's own operator is a macro, which overflows its buffer in a long formula."""
        return self._call(r"\operatorname{mod}", expr.args, exp)

    def _print_Relational(self, expr: Any) -> str:
        if isinstance(expr, sp.Eq) and isinstance(expr.lhs, sp.Mod) and expr.lhs.args[1] == 2:
            return rf"{self._print(expr.lhs.args[0])} \text{{ {'odd' if expr.rhs else 'even'}}}"
        return str(super()._print_Relational(expr))

    def _print_And(self, expr: sp.And) -> str:
        parts = (
            self._print(p) if p.is_Relational else bracketed(self._print(p)) for p in expr.args
        )
        return r" \text{ and } ".join(sorted(parts))

    def _print_Tuple(self, expr: sp.Tuple) -> str:
        return bracketed(", ".join(map(self._print, expr)))

    def _print_Sum(self, expr: sp.Sum) -> str:
        limits = ([latex(part, slashed=True) for part in limit] for limit in expr.limits[::-1])
        signs = " ".join(rf"\sum_{{{k} = {first}}}^{{{last}}}" for k, first, last in limits)
        term = self._print(expr.function)
        return rf"{signs} \left[{term}\right]" if expr.function.is_Add else f"{signs} {term}"


@lru_cache(maxsize=1024)
def _shared_fraction(total: sp.Expr) -> sp.Rational:
    """SymPy spreads (a + b)/2 over its terms. This is the half."""
    weights = [term.as_coeff_Mul(rational=True)[0] for term in total.args] if total.is_Add else []
    if len(set(weights)) == 1 and not any(term.is_Number for term in total.args):
        return weights[0]
    if (
        len({w.q for w in weights}) != 1
        or weights[0].q == 1
        or any(map(_has_denominator, total.args))
    ):
        return sp.S.One
    above = gcd(*(w.p for w in weights))
    return sp.Rational(-above if max(weights) < 0 else above, weights[0].q)


def scale_and_factors(product: sp.Expr) -> tuple[sp.Rational, list[sp.Expr]]:
    """All of its sign is in the scale."""
    scale, factors = sp.S.One, []
    for factor in sp.Mul.make_args(product):
        base, n = factor.args if factor.is_Pow and factor.exp.is_Integer else (factor, sp.S.One)
        own = (
            base
            if base.is_Rational
            else -sp.S.One
            if base.is_Float and base < 0
            else _content(base)
        )
        scale *= own**n
        factors += [] if base.is_Rational else [factor if own == 1 else _raised(base / own, n)]
    return scale, factors


def _content(factor: sp.Expr) -> sp.Rational:
    """What a sum gives up when it is a factor."""
    shared = _shared_fraction(factor)
    return (
        -shared if factor.is_Add and shared > 0 and all(map(is_negative, factor.args)) else shared
    )


def _has_denominator(term: sp.Expr) -> bool:
    return any(f.is_Pow and f.exp.is_negative for f in sp.Mul.make_args(term))


def _is_bulky(factor: sp.Expr) -> bool:
    tex = latex(factor)
    return bool(_TALL.search(tex)) or width(tex) > _LONGEST_NUMERATOR


def _sides(scale: sp.Rational, factors: list[sp.Expr]) -> tuple[list[sp.Expr], ...]:
    """What stands above the line, below it and beside it. Like powers are joined."""
    above: list[sp.Expr] = []
    below: list[sp.Expr] = []
    bases: dict[sp.Expr, tuple[list[sp.Expr], list[sp.Expr]]] = defaultdict(lambda: ([], []))
    for factor in factors:
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        is_below = (is_negative(power) and not base.is_Number) or (power.is_Number and power < 0)
        if power == sp.S.Half and base.is_Integer and scale.q % base == 0:
            scale, power, is_below = scale * base, -power, True
        elif (
            base.is_Integer
            and base > 0
            and power.is_Rational
            and power.q > 2
            and scale.p % base == 0
        ):
            scale, power = scale / base, power + 1
        power = -power if is_below else power
        if power.is_Integer or (base.is_Number and power != sp.S.Half):
            (below if is_below else above).append(_raised(base, power))
        else:
            bases[power][bool(is_below)].append(base)
    beside = []
    for power, (tops, bottoms) in bases.items():
        if tops and bottoms and power == sp.S.Half:
            inverses = [sp.Pow(base, -1, evaluate=False) for base in bottoms]
            beside.append(_raised(_unevaluated_product([*tops, *inverses]), power))
            continue
        for side, own in ((above, tops), (below, bottoms)):
            side += [_raised(_unevaluated_product(own), power)] if own else []
    for side, whole in ((above, scale.p), (below, scale.q)):
        side += [sp.Integer(whole)] if whole != 1 else []
    return above, below, beside


def _raised(base: sp.Expr, power: sp.Expr) -> sp.Expr:
    return base if power == 1 else sp.Pow(base, power, evaluate=False)


_PRINTERS = _Printer(slashed=False), _Printer(slashed=True)


@lru_cache(maxsize=8192, typed=True)
def _remembered(expr: sp.Basic, slashed: bool) -> str:
    tex = str(LatexPrinter._print(_PRINTERS[slashed], expr))
    while (smaller := _LOW_BRACKETS.sub(r"\1\2\3", tex)) != tex:
        tex = smaller
    return tex

"""Equations as an `align` block: long sums are broken, and bulky or repeated parts are named."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count

import sympy as sp

from npnsym.display.printer import Notation, latex
from npnsym.display.width import width

LINE = 27.0  # ems right of the equals sign; LaTeX's article class has 34.5 in all
_WIDEST_LEFT = 5.0
_WORTH_A_NAME = 4.0
_MOST_REPEATS_NAMED = 40
_PREAMBLE = (
    r"\documentclass{article}",
    r"\usepackage{amsmath,amssymb}",
    r"\allowdisplaybreaks",
    r"\begin{document}",
)


def document(body: str) -> str:
    return "\n".join([*_PREAMBLE, body, r"\end{document}", ""])


def aligned(titled: Iterable[tuple[str, sp.Basic]]) -> str:
    """Each title is our own text; each equation an `Eq`, or conditions joined by `And`."""
    titled = list(titled)
    taken = {s.name[0] for _, equation in titled for s in equation.atoms(sp.Symbol)}
    namer = _Namer(next((letter for letter in "ABCDKLMQRSTUVW" if letter not in taken), r"\Xi"))
    rows: list[str] = []
    for title, equation in titled:
        rows += [rf"&\textbf{{{title}}} \notag"] if title else []
        if not isinstance(equation, sp.Eq):
            rows += [rf"&\quad {latex(part)}" for part in sp.And.make_args(equation)]
            continue
        left = latex(equation.lhs)
        if width(left) > _WIDEST_LEFT:
            rows, left = [*rows, rf"&{left} \notag"], ""
        rows += _equation(left, namer.lines(equation.rhs), "")
        for name, value in namer.new_definitions():
            rows += _equation(latex(name), namer.lines(value, repeats=False), r" \notag")
    return "\\begin{align}\n" + " \\\\\n".join(rows) + "\n\\end{align}"


def _equation(left: str, lines: list[str], ending: str) -> list[str]:
    rows = [rf"{left} &= {lines[0]}".lstrip(), *(rf"&\quad {line}" for line in lines[1:])]
    return [row + r" \notag" for row in rows[:-1]] + [rows[-1] + ending]


@lru_cache(maxsize=4096)
def _width(expr: sp.Basic) -> float:
    return width(latex(expr))


def _is_long_number(expr: sp.Basic) -> bool:
    return bool(expr.is_Rational and max(abs(expr.p), expr.q) > 10**16)


def _nameable(expr: sp.Basic) -> Iterator[sp.Expr]:
    """The largest proper parts that a name may stand for."""
    for part in () if expr.is_Atom else expr.args:
        if (
            hasattr(part, "bound")
            or _is_long_number(part)
            or (isinstance(part, sp.Expr) and not part.is_Atom)
        ):
            yield part
        else:
            yield from _nameable(part)


class _Namer:
    def __init__(self, letter: str) -> None:
        self._fresh = (Notation(f"{letter}_{{{n}}}", f"{letter}_{n}") for n in count(1))
        self._names: dict[sp.Expr, Notation] = {}
        self._pending: list[tuple[Notation, sp.Expr]] = []

    def new_definitions(self) -> Iterator[tuple[Notation, sp.Expr]]:
        while self._pending:
            yield self._pending.pop(0)

    def _named(self, expr: sp.Expr, part: sp.Expr) -> sp.Expr:
        if part not in self._names:
            name = self._names[part] = next(self._fresh)
            if hasattr(part, "bound"):  # the body of a moment becomes a named function
                call = sp.Function(name.text)(part.bound)
                self._names[part] = part.func(call)
                self._pending.append((call, part.args[0]))
            else:
                self._pending.append((name, part))
        return _replaced(expr, part, self._names[part])

    def lines(self, expr: sp.Expr, repeats: bool = True) -> list[str]:
        if _width(expr) <= LINE:
            return [latex(expr)]
        for _ in range(_MOST_REPEATS_NAMED * (repeats and _width(expr) > 1.5 * LINE)):
            if (part := _most_repeated(expr)) is None:
                break
            expr = self._named(expr, part)
        sums = [factor for factor in expr.args if expr.is_Mul and factor.is_Add]
        if _width(expr) > LINE and len(sums) == 1:
            outside = sp.Mul(*(factor for factor in expr.args if factor != sums[0]))
            if _width(outside) < LINE / 3:
                lines = self._packed(sums[0], LINE - _width(outside) - 2)
                lines[0] = rf"{'-' if outside == -1 else latex(outside)} \Bigl[{lines[0]}"
                return [*lines[:-1], lines[-1] + r"\Bigr]"]
        return self._packed(expr, LINE)

    def _packed(self, expr: sp.Expr, room: float) -> list[str]:
        lines: list[str] = []
        for term in expr.as_ordered_terms():
            for place, text in enumerate(self._fitted(term, room - 1.5)):
                text = text if place or not lines or text.startswith("-") else f"+ {text}"
                if lines and not place and width(lines[-1]) + width(text) <= room:
                    lines[-1] += f" {text}"
                else:
                    lines.append(text)
        return lines

    def _fitted(self, term: sp.Expr, room: float) -> list[str]:
        """One term, with its widest parts named until it fits. A long number runs over lines."""
        if term.is_Rational and _width(term) > room:
            digits, length = str(term), int(2 * room) - 4
            runs = [digits[start : start + length] for start in range(0, len(digits), length)]
            return [run + r"\ldots" for run in runs[:-1]] + runs[-1:]
        while _width(term) > room and (part := _bulkiest(term, room)) is not None:
            before, term = term, self._named(term, part)
            if _width(term) >= _width(before):
                break
        return [rf"\left({latex(term)}\right)" if term.is_Add else latex(term)]


def _replaced(expr: sp.Basic, old: sp.Expr, new: sp.Expr) -> sp.Basic:
    if expr == old:
        return new
    if expr.is_Atom or not expr.has(old):
        return expr
    return expr.func(*(_replaced(argument, old, new) for argument in expr.args))


def _bulkiest(term: sp.Expr, room: float) -> sp.Expr | None:
    """The widest part; or, if that is too wide even for a line of its own, something inside it."""
    part = max(_nameable(term), key=_width, default=None)
    while part is not None and (part.is_Pow or (not part.is_Add and _width(part) > room)):
        inner = max(_nameable(part), key=_width, default=None)
        if inner is None:
            break
        part = inner
    return part


def _most_repeated(expr: sp.Expr) -> sp.Expr | None:
    uses: Counter[sp.Expr] = Counter()
    stack = [expr]
    while stack:
        parent = stack.pop()
        for part in _nameable(parent):
            # A term or a factor as such is no idea of its own; an argument or a call is.
            if parent.is_Function or part.is_Function or part.is_Add:
                uses[part] += 1
            stack.append(part)
    savings = {
        p: (n - 1) * (_width(p) - 1.5)
        for p, n in uses.items()
        if n > 1 and _width(p) >= _WORTH_A_NAME
    }
    best = max(savings, key=savings.__getitem__, default=None)
    return best if best is not None and savings[best] > 2 * _WORTH_A_NAME else None

"""Equations as an `align` block: long sums are broken, and bulky or repeated parts are named."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count

import sympy as sp

from npnsym.display.printer import Notation, latex
from npnsym.display.width import width

LINE = 27.0  # ems right of the equals sign; LaTeX's article class has 34.5 in all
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
    rows = []
    for title, equation in titled:
        rows.append(rf"&\text{{{title}}} \notag")
        if not isinstance(equation, sp.Eq):
            rows += [rf"&\quad {latex(part)}" for part in sp.And.make_args(equation)]
            continue
        left = latex(equation.lhs)
        if width(left) > 6:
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


def _nameable(expr: sp.Basic) -> Iterator[sp.Expr]:
    """The largest proper parts that a name may stand for."""
    for part in expr.args:
        if isinstance(part, sp.Expr) and not part.is_Atom:
            yield part
        elif not part.is_Atom:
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
            self._names[part] = next(self._fresh)
            self._pending.append((self._names[part], part))
        return _replaced(expr, part, self._names[part])

    def lines(self, expr: sp.Expr, repeats: bool = True) -> list[str]:
        if _width(expr) <= LINE:
            return [latex(expr)]
        for _ in range(_MOST_REPEATS_NAMED * (repeats and _width(expr) > 1.5 * LINE)):
            if (part := _most_repeated(expr)) is None:
                break
            expr = self._named(expr, part)
        sums = [factor for factor in sp.Mul.make_args(expr) if factor.is_Add]
        if _width(expr) > LINE and len(sums) == 1 and _width(outside := expr / sums[0]) < LINE / 3:
            lines = self._packed(sums[0], LINE - _width(outside) - 2)
            lines[0] = rf"{latex(outside)} \Bigl[{lines[0]}"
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
        """One term, with its widest parts named until it fits."""
        while _width(term) > room and (part := _bulkiest(term, room)) is not None:
            term = self._named(term, part)
        if _width(term) > room and (digits := max(term.atoms(sp.Integer), key=abs, default=0)):
            return (
                [latex(term)]
                if term == digits or abs(digits) < 10**20
                else [latex(self._named(term, digits))]
            )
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

"""A formula broken over lines: between terms if that will do, and else inside their brackets."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import sympy as sp

from npnsym.display.printer import bracketed, latex, ordered_terms, scale_and_factors
from npnsym.display.width import width

_DIGITS_IN_A_RUN = 20
_HOLE = re.compile(r"\t(\d+)\t")
_ENDS_BARE = re.compile(r"\\(arc)?(sin|cos|tan|log)h?(\^\{\d+\})? [^ ()]+$")  # as sin x does


class _Hole(sp.Expr):
    """Where an argument goes, by its number."""

    is_commutative, is_number = True, False

    def _latex(self, _: object) -> str:
        return f"\t{self.args[0]}\t"


class Piece(NamedTuple):
    """LaTeX that is never broken, and the sign that a line takes if it starts there."""

    tex: str
    lead: str = ""


def packed(pieces: Iterable[Piece], room: float) -> list[str]:
    """Lines after the first are indented by an em."""
    lines: list[str] = []
    used = 0.0
    for tex, lead in pieces:
        if lines and used + (own := width(tex)) <= room:
            lines[-1], used = f"{lines[-1]} {tex}", used + own
        else:
            line = rf"\quad {lead}{tex}" if lines else tex
            lines, used = [*lines, line], width(line)
    return lines


def within(before: str, pieces: list[Piece], after: str = "") -> list[Piece]:
    pieces = [pieces[0]._replace(tex=before + pieces[0].tex), *pieces[1:]]
    return [*pieces[:-1], pieces[-1]._replace(tex=pieces[-1].tex + after)]


def separated(pieces: list[Piece]) -> list[Piece]:
    return [*(piece._replace(tex=piece.tex + r",\;") for piece in pieces[:-1]), pieces[-1]]


def broken(expr: sp.Basic, room: float) -> list[Piece]:
    """In pieces that are each no wider than `room`, wherever that can be done."""
    if width(tex := latex(expr)) <= room:
        return [Piece(tex)]
    room = max(room, 8)
    if hasattr(expr, "_broken"):
        return list(expr._broken(room))
    if hasattr(expr, "_operator"):
        operator, arguments = expr._operator(latex)
        return applied(operator, arguments, room)
    if expr.is_Add:
        return list(terms(expr, room))
    if expr.is_Mul:
        return _product(expr, room)
    if expr.is_Rational:
        runs = re.findall(f".{{1,{_DIGITS_IN_A_RUN}}}", str(expr))
        return [Piece(run, r"\ldots ") for run in runs]
    if expr.is_Pow and width(power := latex(expr.exp, slashed=True)) < room / 3:
        return within(r"\Bigl(", broken(expr.base, room - 2 - width(power)), rf"\Bigr)^{{{power}}}")
    if expr.is_Pow:
        return within(r"\exp\Bigl(", broken(expr.exp * sp.log(expr.base), room - 3), r"\Bigr)")
    if isinstance(expr, sp.Piecewise):
        return within(r"\Bigl\{", list(_cases(expr, room - 2)), r"\Bigr\}")
    if isinstance(expr, sp.Tuple):
        entries = [piece for entry in expr for piece in within("", broken(entry, room - 2), ",")]
        return within("(", [*entries[:-1], Piece(entries[-1].tex[:-1])], ")")
    if isinstance(expr, sp.And):
        first, *others = (broken(part, room - 3) for part in sorted(expr.args, key=latex))
        return [*first, *(p for part in others for p in within(r"\text{ and } ", part))]
    return _call(expr, room)


def applied(operator: str, arguments: Sequence[sp.Basic], room: float) -> list[Piece]:
    """As in E[...] and Cov[..., ...]."""
    own = [broken(argument, room - 3) for argument in arguments]
    pieces = [*(piece for first in own[:-1] for piece in within("", first, ",")), *own[-1]]
    return [Piece(operator + r"\Bigl["), *within("", pieces, r"\Bigr]")]


def terms(total: sp.Expr, room: float) -> Iterator[Piece]:
    for place, term in enumerate(ordered_terms(total)):
        pieces = broken(term, room - 1.3)
        yield from within("+ " if place and not pieces[0].tex.startswith("-") else "", pieces)


def _product(expr: sp.Expr, room: float) -> list[Piece]:
    """Its sign, and then the small factors, stay together in front."""
    scale, factors = scale_and_factors(expr)
    wide = sorted([*factors, *[abs(scale)] * (abs(scale) != 1)], key=lambda f: -width(latex(f)))
    small: list[sp.Expr] = []
    while len(wide) > 1 and width(latex(sp.Mul._from_args([*small, wide[-1]]))) <= room / 2.2:
        small.append(wide.pop())
    front = latex(sp.Mul._from_args(small))
    front = bracketed(front) if len(small) == 1 and small[0].is_Add else front
    pieces = [Piece(front)] if small else []
    for factor in wide[::-1]:
        is_sum = factor.is_Add
        own = broken(factor, room - 1.3 * is_sum)
        own = within(r"\Bigl[", own, r"\Bigr]") if is_sum else own
        if pieces and (
            own[0].tex.startswith((r"\frac", *"0123456789")) or _ENDS_BARE.search(pieces[-1].tex)
        ):
            pieces += within(r"\cdot ", own)
        elif len(pieces) == 1 and width(joined := f"{pieces[0].tex} {own[0].tex}") <= room:
            pieces = [Piece(joined), *own[1:]]
        else:
            pieces += [own[0]._replace(lead=r"\times " if pieces else ""), *own[1:]]
    return within("-", pieces) if scale < 0 else pieces


def _cases(expr: sp.Piecewise, room: float) -> Iterator[Piece]:
    for value, condition in expr.args:
        yield from broken(value, room)
        if condition is sp.true:
            yield Piece(r"\text{ otherwise}")
        else:
            yield from within(r"\text{ if } ", broken(condition, room - 2), r";\;")


def _call(expr: sp.Basic, room: float) -> list[Piece]:
    """Anything else is printed with holes for its arguments, which are then broken in turn."""
    inner = [a for a in expr.args if isinstance(a, sp.Expr) and width(latex(a)) > 2]
    holes = {a: _Hole(sp.Integer(k)) for k, a in enumerate(inner)}
    if not inner:
        return [Piece(latex(expr))]
    frame = latex(sp.Basic.__new__(type(expr), *(holes.get(a, a) for a in expr.args)))
    frame = re.sub(r"\{(\(.*\))\}$", r"\1", re.sub(r"\\(left|right)(?![a-z])", "", frame))
    frame = frame.replace("|{\t0\t}|", "\\Bigl|\t0\t\\Bigr|")
    frame = frame.replace("e^{\t0\t}", "\\exp(\t0\t)")
    front, *parts = _HOLE.split(frame.replace("(", r"\Bigl(").replace(")", r"\Bigr)"))
    if not parts or any(text.count("{") != text.count("}") for text in [front, *parts]):
        return [Piece(latex(expr))]
    own = (
        within("", broken(inner[int(k)], room - width(front + after)), after)
        for k, after in zip(parts[::2], parts[1::2])
    )
    return within(front, [piece for pieces in own for piece in pieces])

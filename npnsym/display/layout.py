"""Sentences and equations as one `align` block, or as plain text.

KaTeX and MathJax have no `intertext`, so prose is wrapped here, and set as rows of the block.
"""

import re
from collections.abc import Iterator, Sequence
from textwrap import fill
from typing import NamedTuple

import sympy as sp

from npnsym.display.lines import Piece, broken, packed, within
from npnsym.display.plain import plain
from npnsym.display.printer import latex
from npnsym.display.width import width

LINE = 33.8  # ems; LaTeX's article class has 34.5
_INDENT = 1.0
_COLUMNS = 88
_PREAMBLE = (
    r"\documentclass{article}",
    r"\usepackage{amsmath,amssymb}",
    r"\usepackage[textwidth=345pt,vmargin=1in]{geometry}",
    r"\allowdisplaybreaks",
    r"\begin{document}",
)


class Prose(NamedTuple):
    """Our own words, with LaTeX between dollar signs."""

    words: str
    title: str = ""


class Chain(NamedTuple):
    """Expressions that are all equal."""

    sides: Sequence[sp.Basic]
    is_numbered: bool = False


class Listing(NamedTuple):
    """Short equations, one after another."""

    chains: Sequence[Sequence[sp.Basic]]


Block = Prose | Chain | Listing


def document(body: str) -> str:
    return "\n".join([*_PREAMBLE, body, r"\end{document}", ""])


def aligned(blocks: Sequence[Block]) -> str:
    body = ""
    for block in blocks:
        rows = (
            _wrapped(block)
            if isinstance(block, Prose)
            else (rf"\quad {row}" for row in _rows(block))
        )
        gap = "[2pt]" if getattr(block, "title", "") else ""
        body += f" \\\\{gap}\n" if body else ""
        leading = "[-3pt]" * isinstance(block, Prose)  # takes back the space between equations
        body += f" \\notag \\\\{leading}\n".join(f"&{row}" for row in rows)
        body += "" if getattr(block, "is_numbered", False) else r" \notag"
    return "\n".join([r"\begin{align}", body, r"\end{align}"])


def as_text(blocks: Sequence[Block]) -> str:
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, Prose):
            lines += [""] * bool(lines and block.title)
            lines.append(fill(f"{block.title} {sentence(block.words)}".strip(), _COLUMNS))
        else:
            lines += [
                " " * (8 if row.startswith(r"\quad") else 4) + plain(row) for row in _rows(block)
            ]
    return "\n".join(lines)


def _rows(block: Chain | Listing) -> list[str]:
    return (
        listed("", block.chains)
        if isinstance(block, Listing)
        else chain_lines(block, LINE - _INDENT)
    )


def sentence(words: str) -> str:
    return "".join(plain(part) if odd % 2 else part for odd, part in enumerate(_parts(words)))


def chain_lines(chain: Chain, room: float) -> list[str]:
    return packed(_pieces(chain.sides, room - 2.5), room)


def _pieces(sides: Sequence[sp.Basic], room: float) -> list[Piece]:
    pieces = broken(sides[0], room)
    for side in sides[1:]:
        sign = r"\approx " if getattr(side, "is_rounded", False) else "= "
        pieces += within(sign, broken(side, room))
    return pieces


def _parts(words: str) -> list[str]:
    return re.split(r"(?<!\\)\$", words)


def _set(words: str) -> str:
    parts = enumerate(_parts(words))
    return "".join(part if odd % 2 else rf"\text{{{part}}}" for odd, part in parts if part)


def _wrapped(prose: Prose) -> Iterator[str]:
    head = rf"\textbf{{{prose.title}}}\;" if prose.title else ""
    line: list[str] = []
    used = width(head)
    for word in re.findall(r"(?:\$(?:\\.|[^$\\])*\$|[^\s$])+", prose.words):
        own = width(_set(word + " "))
        if used + own > LINE and (line or head):
            yield head + _set(" ".join(line))
            head, line, used = "", [], 0
        line, used = [*line, word], used + own
    yield head + _set(" ".join(line))


def inline(expr: sp.Basic) -> str:
    """For use in prose."""
    if width(tex := latex(expr, slashed=True)) < LINE / 2:
        return f"${tex}$"
    return " ".join(f"${piece.tex}$" for piece in broken(expr, LINE / 2))


def listed(word: str, chains: Sequence[Sequence[sp.Basic]]) -> list[str]:
    """Lines with a word, and then short equations one after another."""
    pieces = [Piece(rf"\text{{{word}}}\;")] if word else []
    for place, sides in enumerate(chains, 1):
        own = _pieces(sides, LINE - 6)
        whole = " ".join(piece.tex for piece in own)
        own = [Piece(whole)] if width(whole) < LINE - 6 else own
        pieces += within("", own, r",\quad" if place < len(chains) else "")
    return packed(pieces, LINE - _INDENT)

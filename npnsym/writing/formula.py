"""One result as it should stand in a paper."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import sympy as sp

from npnsym.display import layout, printer
from npnsym.display.layout import Chain
from npnsym.display.width import width
from npnsym.inputs.forms import read_expression
from npnsym.kinds import Matrix, Number
from npnsym.locking import exclusive
from npnsym.special.names import SPECIAL
from npnsym.writing import staircases
from npnsym.writing.notation import Named
from npnsym.writing.writer import Writer


class Latex(str):
    """A string that a notebook typesets."""

    def _repr_latex_(self) -> str:
        return self if self.startswith(r"\begin{align}") else f"$$ {self} $$"


@exclusive
def latex(expr: Number | Matrix) -> Latex:
    r"""LaTeX for math mode, with abbreviations and their "where" list. A notebook typesets it.

    >>> import npnsym as ns
    >>> print(latex(ns.tau("sin(x)")))
    e^{-(\sigma_{ii} + \sigma_{jj})/2} \sinh \sigma_{ij}
    """
    if hasattr(expr, "latex"):
        return Latex(expr.latex())
    if hasattr(expr, "_repr_latex_") and not isinstance(expr, sp.Basic | sp.MatrixBase):
        return Latex(expr._repr_latex_().strip("$"))
    rows = list(_rows(_read(expr)))
    if len(rows) == 1:
        return Latex(rows[0])
    return Latex("\\begin{aligned}\n&" + " \\\\\n&".join(rows) + "\n\\end{aligned}")


def _read(expr: Any) -> sp.Basic:
    if isinstance(expr, sp.MatrixBase | list) or getattr(expr, "shape", None):
        return sp.ImmutableMatrix(sp.Matrix(_entries(expr)))
    return expr if isinstance(expr, sp.Basic) else read_expression(expr, SPECIAL, "expr")


def _entries(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return list(map(_entries, value))
    return sp.Float(value, "") if isinstance(value, float) else _read(value)


def bare(expr: sp.Basic) -> tuple[sp.Basic, Sequence[sp.Basic]]:
    """A formula and its conditions."""
    if isinstance(expr, sp.Piecewise) and len(expr.args) == 1:
        return expr.args[0].expr, [expr.args[0].cond]
    return expr, []


def _rows(expr: sp.Basic) -> Iterator[str]:
    expr, conditions = bare(expr)
    stairs = (
        staircases.recognised(expr) if isinstance(expr, sp.Expr) and not expr.is_Matrix else None
    )
    expr = stairs.summed(stairs.term) if stairs else expr
    parts = list(expr) if expr.is_Matrix else list(expr.args) if isinstance(expr, sp.Eq) else [expr]
    writer = Writer(parts)
    written = list(map(writer.written, parts))
    if expr.is_Matrix:
        yield from _matrix_rows(sp.ImmutableMatrix(*expr.shape, written))
    else:
        yield from layout.chain_lines(Chain(written), layout.LINE)
    definitions = [[own.symbol, own.value] for own in writer.abbreviations.used_by(*written)]
    for side in stairs.distinct if stairs else ():
        lists = (own.args[:2] for own in (side.threshold, side.height))
        definitions += [[Named(letter, sp.S.Zero), values] for letter, values in lists]
    for word, chains in (("for", [conditions] * len(conditions)), ("where", definitions)):
        yield from layout.listed(word, chains) if chains else ()


def _matrix_rows(matrix: sp.ImmutableMatrix) -> Iterator[str]:
    """One that is too wide is shown as letters, and then each distinct entry."""
    if width(tex := printer.latex(matrix)) <= layout.LINE:
        yield tex
        return
    taken = {symbol.name[0] for symbol in matrix.free_symbols}
    letter = next((c for c in "MNKLAB" if c not in taken), r"\Xi")
    places: dict[sp.Expr, list[sp.Expr]] = {}
    for (i, j), entry in zip(product(*map(range, matrix.shape)), matrix):
        places.setdefault(entry, []).append(Named(f"{letter}_{{{i + 1},{j + 1}}}", entry))
    names = matrix.applyfunc(lambda entry: entry if entry.is_Integer else places[entry][0])
    is_small = width(tex := printer.latex(names)) <= layout.LINE
    yield tex if is_small else rf"{letter} \text{{, with the entries}}"
    for entry, own in places.items():
        if not (is_small and entry.is_Integer):
            yield from layout.chain_lines(
                Chain([*own[: 1 if is_small else None], entry]), layout.LINE
            )

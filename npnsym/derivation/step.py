"""One step of a derivation."""

from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from npnsym.display import layout


class Reason(NamedTuple):
    """`words` are sentences, with LaTeX between dollar signs."""

    title: str
    words: str

    def plus(self, *sentences: str) -> "Reason":
        return self._replace(words=" ".join(filter(None, [self.words, *sentences])))


class Line(NamedTuple):
    """An equation, before it is put in abbreviations. Lines with one reason are shown together."""

    reason: Reason
    left: sp.Expr
    right: sp.Expr
    is_result: bool = False
    needs: tuple[sp.Basic, ...] = ()  # besides the conditions of the whole derivation


@dataclass(frozen=True, repr=False)
class Step:
    """A `title`, a `reason`, and an `equation` that is true."""

    title: str
    _words: str
    equation: sp.Eq

    @property
    def reason(self) -> str:
        return layout.sentence(self._words)

    def _blocks(self) -> list[layout.Block]:
        return [layout.Prose(self._words, f"{self.title}."), layout.Chain(self.equation.args)]

    def __repr__(self) -> str:
        return layout.as_text(self._blocks())

    def _repr_latex_(self) -> str:
        return layout.aligned(self._blocks())

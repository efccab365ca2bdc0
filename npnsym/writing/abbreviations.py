"""The abbreviations of one piece of writing, each under its usual letter."""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import sympy as sp

from npnsym import symbols
from npnsym.display import names

_EXCHANGED = {symbols.sigma_ii: symbols.sigma_jj, symbols.mu_i: symbols.mu_j}
_EXCHANGED |= {second: first for first, second in _EXCHANGED.items()}


class Abbreviation(NamedTuple):
    symbol: sp.Symbol
    value: sp.Expr
    meaning: str


def index_of(variance: sp.Symbol) -> str:
    """The i of sigma_ii. Any other variance is its own index."""
    match = re.fullmatch(r"[A-Za-z]+_?(\w+?)[,_]?\1", variance.name)
    return match[1] if match else re.sub(r"[^A-Za-z0-9]", "", variance.name)


class Abbreviations:
    """A later one may use an earlier one. None looks like a symbol that is `taken`."""

    def __init__(self, taken: Iterable[sp.Symbol]) -> None:
        self._taken = {names.symbol(symbol.name) for symbol in taken}
        self._by_value: dict[sp.Expr, Abbreviation] = {}
        self._by_symbol: dict[sp.Symbol, Abbreviation] = {}

    def named(self, value: sp.Expr, meaning: str, *letters: str, **assumptions: bool) -> sp.Symbol:
        """Under the first of the letters that is free, or else the last with a number."""
        if value not in self._by_value:
            stem = letters[-1] + ("," if "_" in letters[-1] else "_")
            choices = (*letters, *(f"{stem}{n}" for n in range(1, len(self._taken) + 2)))
            name = next(name for name in choices if names.symbol(name) not in self._taken)
            self._taken.add(names.symbol(name))
            own = Abbreviation(sp.Symbol(name, real=True, **assumptions), value, meaning)
            self._by_value[value] = self._by_symbol[own.symbol] = own
        return self._by_value[value].symbol

    def numbered(self, letter: str) -> str:
        return next(n for k in count(1) if names.symbol(n := f"{letter}_{k}") not in self._taken)

    def used_by(self, *exprs: sp.Basic) -> list[Abbreviation]:
        """Directly or through one another, in the order in which they were made."""
        used = set(self._reached(sp.Tuple(*exprs)))
        return [own for own in self._by_symbol.values() if own.symbol in used]

    def _reached(self, expr: sp.Basic) -> Iterator[sp.Symbol]:
        for symbol in expr.free_symbols:
            yield symbol
            if symbol in self._by_symbol:
                yield from self._reached(self._by_symbol[symbol].value)

    def side(self, expr: sp.Expr) -> str:
        """i or j, where `expr` is of that variable alone."""
        sides = {symbol.name[-1] for symbol in self._reached(expr) if symbol in _EXCHANGED}
        return sides.pop() if len(sides) == 1 else ""

    def exchange(self) -> dict[sp.Symbol, sp.Expr]:
        """What each symbol becomes when i and j change places."""
        images: dict[sp.Symbol, sp.Expr] = dict(_EXCHANGED)
        for symbol, value, _ in self._by_symbol.values():
            image = self._by_value.get(value.xreplace(images))
            images[symbol] = image.symbol if image else sp.Dummy()
        return images

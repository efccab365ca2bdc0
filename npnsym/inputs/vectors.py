"""The one place where a Gaussian vector's variables and law, and a function of them, are read."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import combinations
from math import isclose, sqrt
from numbers import Integral
from typing import Any, NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean

from npnsym.errors import InputError, brief
from npnsym.inputs import callables, forms, limits
from npnsym.inputs.arguments import private_symbols, symbols_by_name
from npnsym.inputs.labels import by_label, is_sequence, square_frame
from npnsym.inputs.laws import MultiNormal
from npnsym.inputs.parser import read_in_variables
from npnsym.inputs.tokens import tokenize
from npnsym.inputs.vocabulary import (
    CONSTANTS,
    against_zero,
    function_named,
    indicator,
    is_condition,
)

_PARAMETER_NAMES = {"gamma", "Gamma", "phi"}  # functions only when a bracket follows


class Vector(NamedTuple):
    """The law in the caller's own symbols, and whether any entry of cov was a float."""

    law: MultiNormal
    rounded: bool


def read_vector(variables: Any, cov: Any, mean: Any) -> Vector:
    symbols = _read_variables(variables)
    size, names = len(symbols), [symbol.name for symbol in symbols]
    labels = names
    if hasattr(cov, "columns"):
        frame = cov.loc[names] if set(cov.index) == set(names) else cov
        cov, labels = square_frame(frame, "cov"), frame.index.tolist()
    rows = _general(size) if cov is None else _rows(cov, size)
    labelled = by_label(mean, labels, "mean", "the variables")
    means = _entries(0 if mean is None else mean, size, "mean") if labelled is None else labelled
    given = [*(entry for row in rows for entry in row), *means]
    known = symbols_by_name(given)
    entries = [[forms.read_expression(e, known, "An entry of cov") for e in row] for row in rows]
    for i, j in combinations(range(size), 2):
        if _differ_by_rounding(rows, i, j):
            entries[i][j] = (entries[i][j] + entries[j][i]) / 2
        elif entries[i][j] != entries[j][i] and sp.simplify(entries[i][j] - entries[j][i]) != 0:
            raise InputError(
                f"cov is not symmetric: it has {brief(entries[i][j])} at ({i + 1}, {j + 1}), "
                f"and {brief(entries[j][i])} opposite. Give the same covariance in both places."
            )
        entries[j][i] = entries[i][j]
    centre = tuple(forms.read_expression(entry, known, "A mean") for entry in means)
    law = MultiNormal(symbols, tuple(map(tuple, entries)), centre)
    if clash := [symbol for symbol in law.free_symbols if symbol.name in names]:
        raise InputError(
            f"{brief(clash[0])} is a variable, so cov and mean cannot hold it. Rename one."
        )
    return Vector(law, any(_is_float(entry) for row in rows for entry in row))


def _read_variables(variables: Any) -> tuple[sp.Symbol, ...]:
    if isinstance(variables, Integral) and not isinstance(variables, bool):
        count = forms.read_integer(variables, "The number of variables", 1, limits.VARIABLES)
        variables = [f"x{k + 1}" for k in range(count)]
    elif isinstance(variables, str):
        variables = re.findall(r"[^\s,]+", variables)
    elif isinstance(variables, sp.Symbol):
        variables = [variables]
    if isinstance(variables, Set | Mapping) or not isinstance(variables, Iterable):
        raise InputError(
            f"variables is {brief(repr(variables))}. Give names in order, as in 'x y', or a count."
        )
    symbols = tuple(map(_read_variable, variables))
    limits.require(len(symbols), limits.VARIABLES, "The number of variables")
    if not symbols or len({symbol.name for symbol in symbols}) < len(symbols):
        raise InputError(f"The variables are {brief(symbols)}. Give distinct names, one at least.")
    return symbols


def _read_variable(name: Any) -> sp.Symbol:
    if isinstance(name, sp.Symbol):
        if name.is_real is False or any(
            v is not None for v in (name.is_positive, name.is_negative, name.is_rational)
        ):
            raise InputError(
                f"A Gaussian takes every real value. Declare {brief(name)} real=True, and no more."
            )
        return name if name.is_real else sp.Symbol(name.name, real=True)
    tokens = tokenize(name) if isinstance(name, str) else []
    if [token.kind for token in tokens] != ["name", "end"]:
        raise InputError(f"{brief(repr(name))} is no name for a variable. Use one such as x1.")
    text = tokens[0].text
    if text in CONSTANTS or (function_named(text) and text not in _PARAMETER_NAMES):
        raise InputError(
            f"{text!r} names a constant or a function. Give the variable another name."
        )
    return sp.Symbol(text, real=True)


def _general(size: int) -> list[list[sp.Symbol]]:
    def entry(i: int, j: int) -> sp.Symbol:
        name = f"sigma_{i + 1}{'_' * (size > 9)}{j + 1}"
        return sp.Symbol(name, positive=True) if i == j else sp.Symbol(name, real=True)

    return [[entry(min(i, j), max(i, j)) for j in range(size)] for i in range(size)]


def _listed(value: Any) -> Any:
    """Nested lists or arrays, from any container of numbers."""
    forms.require_unmasked(value, "cov or mean")
    for conversion in ("toarray", "to_numpy", "as_explicit"):
        value = getattr(value, conversion)() if hasattr(value, conversion) else value
    return value.tolist() if hasattr(value, "rows") else getattr(value, "A", value)


def _rows(cov: Any, size: int) -> list[Sequence[Any]]:
    rows = _listed(cov)
    if size == 1:
        return [_entries(rows, 1, "cov")]
    if is_sequence(rows) and len(rows) == size:
        rows = [_listed(row) for row in rows]
        if all(is_sequence(row) and len(row) == size for row in rows):
            return rows
    raise InputError(
        f"cov is {brief(repr(cov))}. For {size} variables, give a {size} x {size} matrix."
    )


def _entries(value: Any, size: int, name: str) -> Sequence[Any]:
    """One number serves every variable."""
    items = _listed(value)
    if not is_sequence(items):
        return [items] * size
    items = [entry for row in items for entry in (row if is_sequence(row) else [row])]
    if len(items) != size:
        raise InputError(f"{name} has {len(items)} entries. Give {size}, one for each variable.")
    return items


def _is_float(value: Any) -> bool:
    kind = getattr(getattr(value, "dtype", None), "kind", "")
    return isinstance(value, float | sp.Float) or kind == "f"


def _differ_by_rounding(rows: Sequence[Sequence[Any]], i: int, j: int) -> bool:
    entries = rows[i][j], rows[j][i], rows[i][i], rows[j][j]
    if not all(isinstance(entry, float) for entry in entries):
        return False
    return isclose(
        entries[0], entries[1], abs_tol=1e-13 * sqrt(abs(entries[2] * entries[3])), rel_tol=0
    )


def read_function(h: Any, law: MultiNormal, name: str, known: Mapping[str, sp.Symbol]) -> Any:
    """An expression or a condition, in the law's variables. Its text may name the `known`."""
    variables = {v.name: v for v in law.variables}
    if isinstance(h, str):
        h = read_in_variables(h, known, variables)
    elif isinstance(h, sp.Lambda) or (callable(h) and not isinstance(h, sp.Basic)):
        h = callables.traced(h, law.variables, name)
    h = sp.S(h) if isinstance(h, bool) else h
    h = forms.read_condition(h, name) if is_condition(h) else forms.read_expression(h, {}, name)
    h = h.xreplace(
        {s: v for s in h.free_symbols if (v := variables.get(getattr(s, "name", ""), s)) != s}
    )
    h = against_zero(h)
    for symbol in h.free_symbols - set(law.variables) - law.free_symbols:
        _require_parameter(str(getattr(symbol, "name", symbol)), list(variables), name)
    return h


def read_quantity(h: Any, law: MultiNormal, name: str, known: Mapping[str, sp.Symbol]) -> sp.Expr:
    """A condition counts as its indicator."""
    read = read_function(h, law, name, known)
    return read if isinstance(read, sp.Expr) else indicator(read)


def read_event(event: Any, law: MultiNormal, name: str, known: Mapping[str, sp.Symbol]) -> Boolean:
    if isinstance(read := read_function(event, law, name, known), sp.Expr):
        raise InputError(f"{name} is {brief(read)}. Give inequalities, joined by and, or and not.")
    return read


def _require_parameter(symbol: str, variables: list[str], name: str) -> None:
    """A name that looks like a variable must not pass for a constant."""
    stems = {re.sub(r"[_0-9]+$", "", own).lower() for own in variables if own[-1].isdigit()}
    is_sibling = re.sub(r"[_0-9]+$", "", symbol).lower() in stems or re.fullmatch("x[0-9]*", symbol)
    if is_sibling or symbol.upper() == symbol != symbol.lower() in set(variables) & set("xyz"):
        raise InputError(
            f"{name} holds {brief(symbol)}, but the variables are {brief(', '.join(variables))}. "
            "Declare it, or give a parameter a name that is less like theirs."
        )


def in_private_symbols(
    law: MultiNormal, *exprs: sp.Basic
) -> tuple[MultiNormal, list[Any], dict[sp.Symbol, sp.Symbol]]:
    """With each symbol real and a bare variance positive; and the way back to the caller's."""
    used = law.free_symbols.union(*(expr.free_symbols for expr in exprs)) - set(law.variables)
    private = private_symbols(used, positive={row[k] for k, row in enumerate(law.cov)})
    changed = [expr.xreplace(private) for expr in exprs]
    return law.at(private), changed, {own: symbol for symbol, own in private.items()}

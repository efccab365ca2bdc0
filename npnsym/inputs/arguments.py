"""The one place where a call's f, g, cov and mean are read."""

from collections.abc import Iterable, Mapping, Sequence, Set
from math import isclose
from typing import Any, NamedTuple

import sympy as sp

from npnsym import symbols
from npnsym.errors import InputError, brief
from npnsym.inputs import callables, forms, limits
from npnsym.inputs.labels import by_label, is_sequence, square_frame
from npnsym.inputs.laws import STANDARD, NormalPair

_GENERAL = ((symbols.sigma_ii, symbols.sigma_ij), (symbols.sigma_ij, symbols.sigma_jj))


class Arguments(NamedTuple):
    """In `ns.x` and private symbols: each real, and a bare variance positive.

    `callers` leads from a private symbol back to the caller's own.
    """

    f: sp.Expr
    g: sp.Expr
    law: NormalPair
    callers: Mapping[sp.Symbol, sp.Symbol]


def read_arguments(f: Any, g: Any, cov: Any, mean: Any) -> Arguments:
    cov, mean = _aligned(cov, mean)
    rows = _GENERAL if cov is None else [two(row, "cov") for row in two(cov, "cov")]
    means = (0, 0) if mean is None or (isinstance(mean, int) and mean == 0) else two(mean, "mean")
    raw = [*rows[0], *rows[1], *means]
    functions = [callables.applied(f, "f"), *([] if g is None else [callables.applied(g, "g")])]
    known = symbols_by_name([*raw, *(body for body, _ in functions)])
    names = ["An entry of cov"] * 4 + ["A mean"] * 2
    entries = [forms.read_expression(value, known, name) for value, name in zip(raw, names)]
    bodies = [_body(*function, known, name) for function, name in zip(functions, "fg")]

    used = {s for e in entries for s in e.free_symbols}
    for (given, _), (body, variable) in zip(functions, bodies):
        if isinstance(given, str) and "y" not in known:
            _require_one_variable(given, body.free_symbols - used - {variable})
    used |= {s for body, variable in bodies for s in body.free_symbols - {variable}}
    whole = {s for body, variable in bodies for s in _degrees(body, variable)}
    private = private_symbols(used, positive={entries[0], entries[3]}, whole=whole)
    var_i, upper, lower, var_j, mean_i, mean_j = (e.xreplace(private) for e in entries)
    if _differ_by_rounding(raw[1], raw[2]):
        upper = lower = (upper + lower) / 2
    if upper != lower and sp.simplify(upper - lower) != 0:
        raise InputError(
            f"cov is not symmetric: it has {brief(entries[1])} above the diagonal and "
            f"{brief(entries[2])} below. Give the same covariance in both places."
        )
    law = NormalPair(var_i, var_j, upper, mean_i, mean_j)
    for own, normal in ((f, law.first), (f if g is None else g, law.second)):
        if hasattr(own, "distribution") and normal != STANDARD:
            raise not_standard(own, normal.var, normal.mean)
    # The law may have an x of its own. SymPy rebuilds whatever it replaces, even by itself.
    renamings = ({**private, variable: symbols.x} for _, variable in bodies)
    exprs = [
        body.xreplace({old: new for old, new in renaming.items() if old != new and old is not None})
        for (body, _), renaming in zip(bodies, renamings)
    ]
    return Arguments(exprs[0], exprs[-1], law, {v: k for k, v in private.items()})


def _degrees(body: sp.Expr, variable: sp.Symbol | None) -> set[sp.Symbol]:
    """The l of x^(2l + 1)/(2l + 1)!, which can only be a whole number."""
    powers = (
        p.exp for p in body.atoms(sp.Pow) if p.base.has(variable) and not p.base.is_nonnegative
    )
    counts = (count.args[0] for count in body.atoms(sp.factorial))
    return set(sp.Tuple(*powers).free_symbols & sp.Tuple(*counts).free_symbols - {variable})


def _require_one_variable(text: str, parameters: set[sp.Symbol]) -> None:
    if any(symbol.name == "y" for symbol in parameters):
        raise InputError(
            f"Ambiguous: is y in {brief(text)!r} a second variable, or a constant? For a variable, "
            "use Gaussian('x y').expect or .covariance. For a constant, give it another name."
        )


def read_function(f: Any) -> sp.Expr:
    """In `ns.x`, with no check that it is real everywhere."""
    body, variable = _body(*callables.applied(f, "The function"), {}, "The function")
    limits.require(limits.degree(body), limits.DEGREE, "The degree of the function")
    return body.xreplace({variable: symbols.x})


def not_standard(marginal: Any, var: Any, mean: Any) -> InputError:
    return InputError(
        f"{marginal!r} takes a standard normal, and was given variance {brief(var)} and mean "
        f"{brief(mean)}. Use unit variances and zero means, as in cov=[[1, rho], [rho, 1]]."
    )


def _aligned(cov: Any, mean: Any) -> tuple[Any, Any]:
    """A DataFrame's columns, and a labelled mean, in the order of its rows."""
    if not hasattr(cov, "columns"):
        return cov, mean
    labelled = by_label(mean, cov.index.tolist(), "mean", "cov")
    return square_frame(cov, "cov"), mean if labelled is None else labelled


def _differ_by_rounding(a: Any, b: Any) -> bool:
    """As the two triangles of `numpy.corrcoef` do."""
    return isinstance(a, float) and isinstance(b, float) and isclose(a, b, rel_tol=1e-13)


def two(value: Any, name: str) -> Sequence[Any]:
    forms.require_unmasked(value, name)
    items = value.to_numpy() if hasattr(value, "to_numpy") else value
    items = (
        items.tolist()
        if hasattr(items, "rows") and hasattr(items, "tolist")
        else getattr(items, "A", items)
    )
    if isinstance(items, Iterable) and not isinstance(
        items, str | bytes | Mapping | Set | sp.MatrixExpr
    ):
        items = list(items) if getattr(items, "ndim", 1) else []
        if name == "mean" and all(map(is_sequence, items)) and sum(map(len, items)) == 2:
            items = [entry for row in items for entry in row]
        if len(items) == 2:
            return items
    wanted = "[[var_i, cov], [cov, var_j]]" if name == "cov" else f"[{name}_i, {name}_j]"
    raise InputError(f"{name} has the wrong shape at {brief(repr(value))}. Give {wanted}.")


def symbols_by_name(values: Iterable[Any]) -> dict[str, sp.Symbol]:
    """The caller's SymPy symbols, so that text can name them."""
    found = (s for v in values if isinstance(v, sp.Basic) for s in v.free_symbols)
    return {s.name: s for s in found if s.is_Symbol and s.name != "x" and not s.is_Dummy}


def _body(
    value: Any, variable: sp.Symbol | None, known: dict[str, sp.Symbol], name: str
) -> tuple[sp.Expr, sp.Symbol | None]:
    body = forms.read_expression(value, known, name)
    return body, forms.variable_of(body, name) if variable is None else variable


def private_symbols(
    used: set[Any], positive: set[sp.Expr], whole: Set[sp.Symbol] = frozenset()
) -> dict[sp.Symbol, sp.Symbol]:
    private, seen = {}, set()
    for symbol in used:
        if not symbol.is_Symbol or symbol.is_real is False:
            raise InputError(f"The symbol {brief(symbol)} is not real. Declare it real=True.")
        if symbol.name in seen and not symbol.is_Dummy:
            raise InputError(
                f"Two different symbols are named {brief(symbol)}: their assumptions differ. "
                "Use one symbol throughout."
            )
        seen.add(symbol.name)
        wanted = {"real": True}
        if symbol in positive and symbol.is_positive is None:
            wanted["positive"] = True
        if symbol in whole:
            wanted |= {
                f: True for f in ("integer", "nonnegative") if symbol.assumptions0.get(f) is None
            }
        if symbol.name == "x" or any(symbol.assumptions0.get(fact) is None for fact in wanted):
            kind = sp.Dummy if symbol.is_Dummy or symbol.name == "x" else sp.Symbol
            private[symbol] = kind(symbol.name, **{**symbol.assumptions0, **wanted})
    return private

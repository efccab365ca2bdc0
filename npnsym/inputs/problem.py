"""The one place where a call's f, g, cov and mean are read."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from math import isclose
from typing import Any

import sympy as sp

from npnsym import symbols
from npnsym.arithmetic.program import sign_of
from npnsym.errors import InputError, brief
from npnsym.inputs import forms, limits
from npnsym.inputs.gaussian import STANDARD, Gaussian
from npnsym.inputs.transform import Transform, transform_of

_GENERAL = ((symbols.sigma_ii, symbols.sigma_ij), (symbols.sigma_ij, symbols.sigma_jj))


@dataclass(frozen=True)
class Problem:
    """f(X_i) and g(X_j), in private symbols: each real, and a bare variance positive."""

    f: Transform
    g: Transform
    gaussian: Gaussian
    callers: Mapping[sp.Symbol, sp.Symbol]

    def restore(self, expr: Any) -> Any:
        """`expr` in the caller's own symbols."""
        return expr.xreplace(self.callers) if self.callers else expr

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.f.parameters | self.g.parameters | self.gaussian.free_symbols

    def at(self, point: dict[sp.Symbol, sp.Expr]) -> "Problem":
        gaussian = self.gaussian.at(point).validated()
        return replace(self, f=self.f.at(point), g=self.g.at(point), gaussian=gaussian)


def read_pair(f: Any, g: Any, cov: Any, mean: Any) -> Problem:
    rows = _GENERAL if cov is None else [two(row, "cov") for row in two(cov, "cov")]
    means = (0, 0) if mean is None or (isinstance(mean, int) and mean == 0) else two(mean, "mean")
    raw = [*rows[0], *rows[1], *means]
    functions = [forms.applied(f, "f"), *([] if g is None else [forms.applied(g, "g")])]
    known = _symbols_by_name([*raw, *(body for body, _ in functions)])
    names = ["An entry of cov"] * 4 + ["A mean"] * 2
    entries = [forms.read_expression(value, known, name) for value, name in zip(raw, names)]
    bodies = [_body(*function, known, name) for function, name in zip(functions, "fg")]

    used = {s for e in entries for s in e.free_symbols}
    used |= {s for body, variable in bodies for s in body.free_symbols - {variable}}
    private = _private_symbols(used, positive={entries[0], entries[3]})
    var_i, upper, lower, var_j, mean_i, mean_j = (e.xreplace(private) for e in entries)
    if _differ_by_rounding(raw[1], raw[2]):
        upper = lower = (upper + lower) / 2
    if upper != lower and sign_of(sp.expand(upper - lower)) != 0:
        raise InputError(
            f"cov is not symmetric: it has {brief(entries[1])} above the diagonal and "
            f"{brief(entries[2])} below. Give the same covariance in both places."
        )
    gaussian = Gaussian(var_i, var_j, upper, mean_i, mean_j).validated()
    for own, normal in ((f, gaussian.first), (f if g is None else g, gaussian.second)):
        if hasattr(own, "distribution") and normal != STANDARD:
            raise not_standard(own, normal.var, normal.mean)
    transforms = [transform_of(body.xreplace({**private, v: symbols.x})) for body, v in bodies]
    return Problem(transforms[0], transforms[-1], gaussian, {v: k for k, v in private.items()})


def read_function(f: Any) -> sp.Expr:
    """In `ns.x`, with no check that it is real everywhere."""
    body, variable = _body(*forms.applied(f, "The function"), {}, "The function")
    limits.require(limits.degree(body), limits.DEGREE, "The degree of the function")
    return body.xreplace({variable: symbols.x})


def not_standard(marginal: Any, var: Any, mean: Any) -> InputError:
    return InputError(
        f"{marginal!r} takes a standard normal, and was given variance {brief(var)} and mean "
        f"{brief(mean)}. Use unit variances and zero means, as in cov=[[1, rho], [rho, 1]]."
    )


def read_single(f: Any, var: Any, mean: Any, g: Any = None) -> Problem:
    """f and g of one and the same variable."""
    var = symbols.sigma_ii if var is None else var
    mean = 0 if mean is None else mean
    for name, value in (("var", var), ("mean", mean)):
        if isinstance(value, list | tuple):
            raise InputError(f"{name} is {brief(value)}. For one variable, give one number.")
    return read_pair(f, g, [[var, var], [var, var]], [mean, mean])


def _differ_by_rounding(a: Any, b: Any) -> bool:
    """As the two triangles of `numpy.corrcoef` do."""
    return isinstance(a, float) and isinstance(b, float) and isclose(a, b, rel_tol=1e-13)


def two(value: Any, name: str) -> Sequence[Any]:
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
        if name == "mean" and all(isinstance(row, list) for row in items):
            items = [entry for row in items for entry in row]
        if len(items) == 2:
            return items
    wanted = "[[var_i, cov], [cov, var_j]]" if name == "cov" else f"[{name}_i, {name}_j]"
    raise InputError(f"{name} has the wrong shape at {brief(repr(value))}. Give {wanted}.")


def _symbols_by_name(values: Iterable[Any]) -> dict[str, sp.Symbol]:
    """The caller's SymPy symbols, so that text can name them."""
    found = (s for v in values if isinstance(v, sp.Expr) for s in v.free_symbols)
    return {s.name: s for s in found if s.name != "x" and not s.is_Dummy}


def _body(
    value: Any, variable: sp.Symbol | None, known: dict[str, sp.Symbol], name: str
) -> tuple[sp.Expr, sp.Symbol | None]:
    body = forms.read_expression(value, known, name)
    return body, forms.variable_of(body, name) if variable is None else variable


def _private_symbols(used: set[Any], positive: set[sp.Expr]) -> dict[sp.Symbol, sp.Symbol]:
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
        if symbol.name == "x" or any(symbol.assumptions0.get(fact) is None for fact in wanted):
            kind = sp.Dummy if symbol.is_Dummy or symbol.name == "x" else sp.Symbol
            private[symbol] = kind(symbol.name, **{**symbol.assumptions0, **wanted})
    return private

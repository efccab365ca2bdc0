"""Text as an expression, with the names that our own results print."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

import sympy as sp

from npnsym.errors import InputError, brief
from npnsym.inputs.laws import MultiNormal
from npnsym.inputs.parser import read_text
from npnsym.inputs.scope import Constructor
from npnsym.inputs.vocabulary import GREEK
from npnsym.locking import exclusive
from npnsym.special.base import Special
from npnsym.special.gram import GramRoot
from npnsym.special.names import SPECIAL
from npnsym.special.sums import FiniteSum
from npnsym.symbolic.rules.powers import hyper
from npnsym.symbolic.unevaluated.covariance import Covariance
from npnsym.symbolic.unevaluated.expectation import Expectation
from npnsym.symbolic.unevaluated.joint import JointExpectation
from npnsym.symbolic.unevaluated.moment import BOUND, Body, Moment, Slope

_VARIANCE = re.compile(r"\bsigma_([1-9])\1\b|\bsigma_([0-9]+)_\2\b")  # of a Gaussian
_PAIR = "X_i", "X_j"
_VARIABLES = re.compile(r", \(([\w, ]+)\), cov=")  # of a mean in several variables


@exclusive
def parse(
    text: str,
    *,
    real: Iterable[str] | str = (),
    positive: Iterable[str] | str = (),
    integer: Iterable[str] | str = (),
) -> sp.Expr:
    """Read text as a SymPy expression, without executing it. A printed result reads back.

    Parameters are real symbols, unless `positive` or `integer` names them. Name one in `real` if
    it would else be read as a constant or a product, as `e` and `ax` are.

    >>> parse("2x² − sin a x")
    2*x**2 - sin(a*x)
    >>> parse("sqrt(c^2) x", positive=["c"])
    c*x
    """
    if not isinstance(text, str):
        raise InputError(f"parse reads text, and was given {brief(repr(text))}. Pass a string.")
    facts = {name: {"real": True} for own in _VARIABLES.findall(text) for name in _listed(own)}
    facts |= {match[0]: {"positive": True} for match in _VARIANCE.finditer(text)}
    for fact, listed in (("real", real), ("positive", positive), ("integer", integer)):
        for name in _listed(listed):
            if name == "x" and fact != "real":
                raise InputError(
                    f"x takes every real value, so it cannot be {fact}. List parameters."
                )
            facts.setdefault(GREEK.get(name, name), {})[fact] = True
    symbols = {name: sp.Symbol(name, **own) for name, own in facts.items()}
    expr = read_text(text, known := {**RESULTS, **symbols})
    if "(" not in text:
        return expr
    # One value has several forms in SymPy. That which prints as this very text is the one meant.
    known["Piecewise"] = Constructor(partial(sp.Piecewise, evaluate=False))
    whole = read_text(text, known, keeps_brackets=True).replace(
        _is_unexpanded, lambda u: sp.Mul(*u.args)
    )
    forms = dict.fromkeys([_in_our_classes(whole), whole])
    return next((form for form in forms if form != expr and str(form) == text.strip()), expr)


def _listed(names: Iterable[str] | str) -> Iterable[str]:
    return re.findall(r"[^\s,]+", names) if isinstance(names, str) else map(str, names)


def _is_unexpanded(part: sp.Basic) -> bool:
    return bool(part.is_Mul and len(part.args) == 2 and part.args[0].is_Number)


def _in_our_classes(expr: sp.Expr) -> sp.Expr:
    """Three of them print as SymPy's own do."""
    expr = expr.replace(
        lambda part: type(part) is sp.hyper and len(part.ap) == 1, lambda call: hyper(*call.args)
    )
    if expr.has(sp.asin, sp.acos, Special):
        expr = expr.replace(lambda part: part.is_Pow and part.exp == sp.S.Half, _gram_root)
    return expr.replace(lambda part: type(part) is sp.Sum, _finite_sum)


def _gram_root(root: sp.Expr) -> sp.Expr:
    for term in root.base.args if root.base.is_Add and len(root.base.args) == 2 else ():
        if term.could_extract_minus_sign() and (side := sp.sqrt(-term)).has(sp.Abs):
            return GramRoot(side.replace(sp.Abs, lambda u: u), root.base - term)
    return root


def _finite_sum(total: sp.Sum) -> sp.Expr:
    if total.has(sp.oo):
        return total
    whole = {k: sp.Symbol(k.name, integer=True, nonnegative=True) for k in total.variables}
    return FiniteSum(*total.xreplace(whole).args)


def _body(shown: sp.Expr, name: str) -> tuple[Body, sp.Expr]:
    """A function of the bound variable of that name, and the order of its derivative."""
    variable, order = sp.Symbol(name, real=True), sp.S.Zero
    if isinstance(shown, sp.Derivative) and shown.variable_count[0][0] == variable:
        shown, ((_, order),) = shown.expr, shown.variable_count
    return Body(shown.xreplace({variable: BOUND})), order


def _numbers(*values: Any) -> tuple[sp.Expr, ...]:
    if not all(isinstance(value, sp.Expr) for value in values):
        raise InputError("It takes numbers there.")
    return values


def _covariance(
    first: sp.Expr, second: sp.Expr, *, cov: Any, mean: Any = (sp.S.Zero,) * 2, over: Any = _PAIR
) -> sp.Expr:
    names = [*map(str, over)]
    (f, k), (g, n) = map(_body, (first, second), names)
    ((var_i, upper), (lower, var_j)), (mean_i, mean_j) = cov, mean
    if upper != lower or {*names} & {s.name for s in f.free_symbols | g.free_symbols}:
        raise InputError("It takes a function of X_i, one of X_j, and a symmetric cov.")
    return Covariance(f, g, k, n, *_numbers(var_i, var_j, upper, mean_i, mean_j))


def _expectation(h: sp.Expr, variables: Any = None, **law: Any) -> sp.Expr:
    return _single(h, **law) if variables is None else _joint(h, variables, **law)


def _single(h: sp.Expr, *, var: sp.Expr, mean: sp.Expr = sp.S.Zero, over: Any = "X") -> sp.Expr:
    return Expectation(*_body(h, str(over)), *_numbers(var, mean))


def _joint(h: sp.Expr, variables: Any, *, cov: Any, mean: Any) -> sp.Expr:
    if len(variables) == 1:  # a list of one reads as a bracketed number
        cov, mean = [[cov]], [mean]
    rows = tuple(_numbers(*row) for row in cov)
    return JointExpectation.of(h, MultiNormal(variables, rows, _numbers(*mean)))


def _derivative(expr: sp.Expr, *variables: Any) -> sp.Expr:
    return sp.Derivative(*_numbers(expr), *variables, evaluate=False)


def _slope(derivative: sp.Derivative, variable: sp.Symbol, point: sp.Expr) -> sp.Expr:
    if not isinstance(derivative.expr, Moment):
        raise InputError("It takes the derivative of a moment.")
    moment, dummy, _, _ = Slope.of(derivative.expr, variable).args
    return Slope(moment, dummy, derivative.derivative_count, *_numbers(point))


RESULTS: dict[str, Any] = {
    **SPECIAL,
    "Covariance": Constructor(_covariance),
    "Expectation": Constructor(_expectation),
    "Derivative": Constructor(_derivative),
    "Subs": Constructor(_slope),
}

"""The lines with which any derivation starts and ends."""

from collections.abc import Sequence

import sympy as sp

from npnsym.derivation import setting
from npnsym.derivation.step import Line, Reason
from npnsym.inputs.forms import is_abstract
from npnsym.symbolic.goals import Rule
from npnsym.symbolic.normal_form import as_expr, most_gates, normal_form, oriented
from npnsym.symbolic.rules.unsolved import Unevaluated
from npnsym.symbolic.unevaluated.joint import Estimated
from npnsym.symbolic.unevaluated.moment import Moment
from npnsym.symbols import x
from npnsym.writing.notation import rounded

GATES = Reason(
    setting.NORMAL_FORM, "Write it in gates, which are steps or normal distribution functions."
)
_MOST_TERMS_SHOWN = 40


def in_gates(h: sp.Expr, variables: tuple[sp.Expr, ...] = (x,)) -> sp.Expr:
    """Its normal form, if that has gates and is short; and else h itself."""
    form = normal_form(h, variables)
    is_shown = form and most_gates(form) and len(form) <= _MOST_TERMS_SHOWN
    return as_expr(oriented(form), variables) if form and is_shown else h


def after(rules: Sequence[Rule]) -> Reason:
    if all(isinstance(rule, Unevaluated) for rule in rules):
        return Reason("Result", "No closed form is known.")
    return Reason("Result", "Substitute from the steps above, and collect like terms.")


def result(reason: Reason, label: sp.Expr, value: sp.Expr) -> Line:
    """An integral that is left is given as a number, where it is one."""
    is_number = not (value.free_symbols or is_abstract(value))
    if is_number and value.has(Moment) and not value.has(Estimated):
        reason, value = reason.plus("Quadrature gives the number."), rounded(value)
    return Line(reason, label, value, is_result=True)

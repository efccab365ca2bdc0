"""The power family: |u|^p and sign(u) |u|^p, and log|u| as their derivative in p.

A mean gives Kummer's function 1F1. A pair that is centred on its means gives Gauss's 2F1.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import sympy as sp

from npnsym.analysis import existence
from npnsym.analysis.balls import sign_of
from npnsym.errors import DivergenceError, brief
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.symbolic.forms import Power, PowerForm, power_form
from npnsym.symbolic.goals import Goal, Rule
from npnsym.symbolic.parts import Kind, kinds_of, only

_P = sp.Dummy("p", positive=True)
_HALF = sp.S.Half


@dataclass(frozen=True, eq=False)
class Hypergeometric(Rule):
    """Powers give a hypergeometric function."""

    forms: Sequence[PowerForm]
    result: Callable[[], sp.Expr]

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        return self.result()

    def requires(self) -> Sequence[sp.Basic]:
        factors = self.goal.factors
        found = [c for f, form in zip(factors, self.forms) for c in integrability(f.expr, form)]
        if len(factors) == 2 and sign_of(self.goal.pair.determinant) == 0:
            degrees = (a.p + b.p for a in self.forms[0].weights for b in self.forms[1].weights)
            found += [_above(p, -1, factors[0].expr, 2) for p in dict.fromkeys(degrees)]
        return found


def powers(goal: Goal) -> Rule | None:
    if goal.is_single and (form := only(Kind.POWERS, goal.factors[0].expr)):
        given = form, goal.normal, goal.factors[0].order
        return (
            Hypergeometric(goal, (), [form], partial(derivative, *given))
            if is_known(*given)
            else None
        )
    exprs = [factor.expr for factor in goal.factors]
    if not goal.is_pair or any(is_abstract(e) or Kind.REST in kinds_of(e) for e in exprs):
        return None
    first, second = map(power_form, exprs)
    if not (first and second) or (first.centre, second.centre) != goal.pair.means:
        return None
    terms = [
        (a * b, _pair(p, q, goal.pair, goal.centred))
        for p, a in first.weights.items()
        for q, b in second.weights.items()
        if p.odd == q.odd
    ]
    if any(value is None for _, value in terms):
        return None
    return Hypergeometric(goal, (), [first, second], partial(sp.Add, *(a * b for a, b in terms)))


def integrability(expr: sp.Expr, form: PowerForm) -> Iterator[sp.Basic]:
    # max(x, 0)^p is infinite on a half-line unless p > 0.
    half_line = any(p.base.has(sp.Max, sp.Min) and p.exp.free_symbols for p in expr.atoms(sp.Pow))
    for p in dict.fromkeys(power.p for power in form.weights):
        yield _above(p, 0 if half_line and p.free_symbols else -1, expr, 1)


def _above(p: sp.Expr, least: int, expr: sp.Expr, power: int) -> sp.Basic:
    scale, rest = p.as_coeff_Mul(rational=True) if p.free_symbols else (sp.S(power), p / power)
    if (condition := rest > least / scale if scale > 0 else p > least) is sp.false:
        raise DivergenceError(
            f"{brief(expr)} has no {existence.moment_name(power)}: |x|^p needs "
            f"p > {least / scale}, and p is {brief(rest)}. Soften or clip it."
        )
    return condition


def _scale(odd: int, p: sp.Expr, var: sp.Expr) -> sp.Expr:
    """E |X|^p, or E |X|^p |Z| where the power is odd."""
    return 2 ** ((p + odd) / 2) * sp.gamma((p + 1 + odd) / 2) * var ** (p / 2) / sp.sqrt(sp.pi)


def _centred(power: Power, var: sp.Expr, k: sp.Expr) -> sp.Expr:
    """E of its k-th derivative at a zero mean, for a k of the power's own parity."""
    odd, p, logs = power
    q, steps = _P if logs else p, (k - odd) / 2
    falling = (
        sp.Mul(*(q - odd - 2 * j for j in range(steps)))
        if k.is_Integer
        else 2**steps * sp.ff((q - odd) / 2, steps)
    )
    value = _scale(odd, q, var) * falling / var ** (k / 2)
    return value.diff(_P, logs).subs(_P, p) if logs else value


def is_known(form: PowerForm, normal: Normal, k: sp.Expr) -> bool:
    """A logarithm has no formula with a mean, or for a symbolic order."""
    return (normal.mean == form.centre and k.is_Integer) or not any(p.logs for p in form.weights)


def derivative(form: PowerForm, normal: Normal, k: sp.Expr) -> sp.Expr:
    """E f^(k)(X), where k may be a symbol."""
    var, mean = normal.var, normal.mean - form.centre
    has_logs = any(power.logs for power in form.weights)

    def shifted(power: Power, step: int) -> sp.Expr:
        """Taylor's series in the mean, which starts at the derivative of order k + step."""
        if mean == 0:
            return sp.S.Zero if step else _centred(power, var, k)
        upper, z = (k + step - power.p) / 2, -(mean**2) / (2 * var)
        return (
            mean**step
            * _centred(power, var, k + step)
            * _hypergeometric([upper], [_HALF + step], z)
        )

    terms = []
    for power, weight in form.weights.items():
        if k.is_Integer:
            terms.append(weight * shifted(power, (k + power.odd) % 2))
        else:
            own = shifted(power, 0), sp.Eq(sp.Mod(k, 2), power.odd)
            terms.append(weight * sp.Piecewise(own, (shifted(power, 1), True)))
    return sp.factor_terms(sp.expand(sp.Add(*terms))) if has_logs else sp.Add(*terms)


def _pair(first: Power, second: Power, gaussian: NormalPair, centred: bool) -> sp.Expr | None:
    """None where a logarithm has no closed form."""
    odd, rho = first.odd, gaussian.rho
    sides = ((first, gaussian.var_i), (second, gaussian.var_j))
    scale = sp.Mul(*(_scale(odd, power.p, var) for power, var in sides))
    if not first.logs and not second.logs:
        upper = [(odd - first.p) / 2, (odd - second.p) / 2]
        return scale * (
            rho**odd * _hypergeometric(upper, [_HALF + odd], rho**2) - int(centred and not odd)
        )
    if odd or any(power.logs and power != Power(0, 0, 1) for power in (first, second)):
        return None
    means = (
        0
        if centred
        else sp.Mul(*(sp.factor_terms(sp.expand(_centred(p, var, sp.S.Zero))) for p, var in sides))
    )
    if first.logs and second.logs:
        return sp.asin(rho) ** 2 / 2 + means
    q = first.p + second.p
    return (
        scale * q / 2 * rho**2 * _hypergeometric([1, 1, 1 - q / 2], [2, 3 * _HALF], rho**2) + means
    )


class hyper(sp.hyper):
    """Kummer's function. At a variance of 0 SymPy's own stays finite, and 0 times it is 0."""

    @classmethod
    def eval(cls, upper: sp.Tuple, lower: sp.Tuple, z: sp.Expr) -> sp.Expr | None:
        return sp.nan if z.has(sp.zoo, sp.nan) else None


def _hypergeometric(upper: list[sp.Expr], lower: list[sp.Expr], z: sp.Expr) -> sp.Expr:
    ends = [-a for a in map(sp.S, upper) if a.is_Integer and a <= 0]
    if not ends:
        return (sp.hyper if len(upper) > 1 else hyper)(upper, lower, z)
    return sp.Add(
        *(
            sp.Mul(*(sp.rf(a, n) for a in upper), *(1 / sp.rf(b, n) for b in lower))
            * z**n
            / sp.factorial(n)
            for n in range(min(ends) + 1)
        )
    )

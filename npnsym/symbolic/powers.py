"""The power family at zero means: |x|^p and sign(x) |x|^p, and log|x| as their derivative in p."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import sympy as sp

from npnsym.analysis.pieces import pieces
from npnsym.inputs.laws import NormalPair
from npnsym.symbols import x

_R = sp.Dummy("r", positive=True)
_P = sp.Dummy("p", positive=True)
_HALF = sp.S.Half


class Power(NamedTuple):
    """sign(x)^odd |x|^p log|x|^logs."""

    odd: int
    p: sp.Expr
    logs: int = 0

    def as_expr(self) -> sp.Expr:
        return sp.sign(x) ** self.odd * abs(x) ** self.p * sp.log(abs(x)) ** self.logs


Powers = dict[Power, sp.Expr]


def summed(parts: Iterable[tuple[Power, sp.Expr]]) -> Powers:
    total: Powers = defaultdict(lambda: sp.S.Zero)
    for power, weight in parts:
        total[power] += weight
    return {power: weight for power, weight in total.items() if weight != 0}


def power_form(expr: sp.Expr) -> Powers | None:
    whole = pieces(expr)
    if whole is None or whole.cuts not in ((), (0,)):
        return None
    parts = []
    for side, value in ((-1, whole.values[0]), (1, whole.values[-1])):
        value = value.replace(lambda e: e.is_Pow and e.base == 0, lambda _: sp.S.Zero)
        if value == 0:
            continue
        calls = (call for call in value.atoms(sp.Function) if call.has_free(x))
        if not all(isinstance(call, sp.log) and not call.args[0].is_Add for call in calls):
            return None
        for term in sp.Add.make_args(sp.expand(value.xreplace({x: side * _R}), power_exp=False)):
            weight, rest = term.as_independent(_R, as_Add=False)
            p, logs = sp.S.Zero, sp.S.Zero
            for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(rest)):
                if base == _R and not exponent.has(_R):
                    p += exponent
                elif base == sp.log(_R) and exponent.is_Integer and exponent > 0:
                    logs += exponent
                elif base != 1:
                    return None
            parts += [(Power(odd, p, int(logs)), side**odd * weight / 2) for odd in (0, 1)]
    return summed(parts)


def _scale(odd: int, p: sp.Expr, var: sp.Expr) -> sp.Expr:
    """E |X|^p, or E |X|^p |Z| where the power is odd."""
    return 2 ** ((p + odd) / 2) * sp.gamma((p + 1 + odd) / 2) * var ** (p / 2) / sp.sqrt(sp.pi)


def derivative(f: Powers, var: sp.Expr, k: sp.Expr) -> sp.Expr:
    """E f^(k)(X), where k may be a symbol."""
    terms = []
    for (odd, p, logs), weight in f.items():
        if k.is_Integer and k % 2 != odd:
            continue
        q, steps = _P if logs else p, (k - odd) / 2
        falling = (
            sp.Mul(*(q - odd - 2 * j for j in range(steps)))
            if k.is_Integer
            else 2**steps * sp.ff((q - odd) / 2, steps)
        )
        value = _scale(odd, q, var) * falling / var ** (k / 2)
        value = value.diff(_P, logs).subs(_P, p) if logs else value
        terms.append(weight * sp.Piecewise((value, sp.Eq(sp.Mod(k, 2), odd)), (0, True)))
    total = sp.Add(*terms)
    return (
        sp.factor_terms(sp.expand(total))
        if any(power.logs for power in f) and k.is_Integer
        else total
    )


def pair_moment(f: Powers, g: Powers, gaussian: NormalPair, centred: bool) -> sp.Expr | None:
    """None where a logarithm has no closed form."""
    terms = []
    for first, a in f.items():
        for second, b in g.items():
            if first.odd == second.odd:
                if (value := _pair(first, second, gaussian, centred)) is None:
                    return None
                terms.append(a * b * value)
    return sp.Add(*terms)


def _pair(first: Power, second: Power, gaussian: NormalPair, centred: bool) -> sp.Expr | None:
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
    means = 0 if centred else sp.Mul(*(derivative({p: 1}, var, sp.S.Zero) for p, var in sides))
    if first.logs and second.logs:
        return sp.asin(rho) ** 2 / 2 + means
    q = first.p + second.p
    return (
        scale * q / 2 * rho**2 * _hypergeometric([1, 1, 1 - q / 2], [2, 3 * _HALF], rho**2) + means
    )


def _hypergeometric(upper: list[sp.Expr], lower: list[sp.Expr], z: sp.Expr) -> sp.Expr:
    ends = [-a for a in map(sp.S, upper) if a.is_Integer and a <= 0]
    if not ends:
        return sp.hyper(upper, lower, z)
    return sp.Add(
        *(
            sp.Mul(*(sp.rf(a, n) for a in upper), *(1 / sp.rf(b, n) for b in lower))
            * z**n
            / sp.factorial(n)
            for n in range(min(ends) + 1)
        )
    )

"""E f^(k)(X) as a formula in a symbolic k."""

from collections.abc import Callable
from functools import cache

import sympy as sp

from npnsym.inputs.gaussian import Normal
from npnsym.special.normal import density
from npnsym.symbolic.normal_form import PLAIN, Form, Shape, split_complex

Sequence = Callable[[sp.Expr], sp.Expr]


def pattern(form: Form, normal: Normal, k: sp.Expr) -> tuple[sp.Expr, int] | None:
    """The formula and the least k from which it holds, or None where no pattern is known."""
    terms, start = [], 0
    for shape, poly in form.items():
        if (base := _base(shape, normal)) is None:
            return None
        if shape.gate or shape.a != 0 or shape.b == 0:
            start = max(start, max(poly) + (shape.a == 0))
        terms += [weight * _times_power(base, normal)(n, k) for n, weight in poly.items()]
    real, _ = split_complex(sp.expand(sp.Add(*terms), power_exp=False, power_base=False))
    return sp.factor_terms(real), start


def _times_power(base: Sequence, normal: Normal) -> Callable[[int, sp.Expr], sp.Expr]:
    """Stein's rule takes the sequence of h to that of x h."""

    @cache
    def value(n: int, k: sp.Expr) -> sp.Expr:
        if not n:
            return base(k)
        parts = (
            normal.var * value(n - 1, k + 1),
            normal.mean * value(n - 1, k),
            k * value(n - 1, k - 1),
        )
        return sp.expand_mul(sp.Add(*parts))

    return value


def _base(shape: Shape, normal: Normal) -> Sequence | None:
    """The derivatives in the mean of E shape(X)."""
    (a, b, c, gate), (var, mean) = shape, normal
    if shape == PLAIN:
        return lambda _: sp.S.Zero
    if gate:
        if shape.bare != PLAIN:
            return None
        spread, gap = gate.slope**2 * var + gate.noise, gate.slope * mean + gate.offset
        step, bell = -gate.slope / sp.sqrt(spread), gate.slope * density(gap, spread)
        return lambda k: bell * step ** (k - 1) * sp.hermite_prob(k - 1, gap / sp.sqrt(spread))
    if a == 0:
        (rate, frequency), (level, phase) = map(
            split_complex, (b, sp.expand(c + b * mean + b**2 * var / 2))
        )
        if frequency == 0:
            return lambda k: rate**k * sp.exp(level)
        side = -1 if frequency.could_extract_minus_sign() else 1
        length = side * frequency if rate == 0 else sp.sqrt(rate**2 + frequency**2)
        angle = side * (sp.pi / 2 if rate == 0 else sp.atan2(side * frequency, rate))
        return lambda k: (
            length**k
            * sp.exp(level)
            * (sp.cos(k * angle + phase) + sp.I * sp.sin(k * angle + phase))
        )
    if not a.is_negative or b.has(sp.I):
        return None
    shrink = 1 - 2 * a * var
    width = sp.sqrt(-2 * a / shrink)
    height = sp.exp(c + (a * mean**2 + b * mean + b**2 * var / 2) / shrink) / sp.sqrt(shrink)
    return lambda k: height * width**k * sp.hermite_prob(k, (2 * a * mean + b) / (shrink * width))

"""E f^(k)(X) as a formula in a symbolic k."""

from collections.abc import Callable
from functools import cache
from typing import Any

import sympy as sp

from npnsym.inputs.laws import Normal
from npnsym.special.base import called
from npnsym.special.normal import density
from npnsym.symbolic.normal_form import PLAIN, Form, Shape, as_expr, split_complex
from npnsym.symbols import x

Sequence = Callable[[sp.Expr], sp.Expr]


class Hermite(sp.Function):
    """He_n(z). SymPy's own turns He_n(0) into gamma functions, which hides the pattern."""

    @classmethod
    def eval(cls, n: sp.Expr, z: sp.Expr) -> sp.Expr | None:
        return sp.hermite_prob(n, z) if n.is_Integer and n >= 0 else None

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        n, z = self.args
        return n * Hermite(n - 1, z) if argindex == 2 else super().fdiff(argindex)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        n, z = map(printer._print, self.args)
        return called(rf"\operatorname{{He}}_{{{n}}}", [z], exp)


def pattern(form: Form, normal: Normal, k: sp.Expr) -> tuple[sp.Expr, int] | None:
    """The formula and the least k from which it holds, or None where no pattern is known."""
    terms, start = [], 0
    for shape, poly in form.items():
        if (base := _base(shape, normal)) is None:
            return None
        if shape.gate or shape.a != 0 or shape.b == 0:
            start = max(start, max(poly) + (shape.a == 0))
        if shape.gate and shape.gate.noise == 0:
            # Past its degree, only the jumps of the polynomial's derivatives at the step are left.
            cut, piece = -shape.gate.offset * shape.gate.slope, as_expr({PLAIN: poly})
            terms += [piece.diff(x, n).subs(x, cut) * base(k - n) for n in range(max(poly) + 1)]
        else:
            terms += [weight * _times_power(base, normal)(n, k) for n, weight in poly.items()]
    total = sp.Add(*terms)
    if total.has(sp.I):
        total = split_complex(sp.expand_mul(total))[0]
    return sp.factor_terms(total), start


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
        bell, limit = gate.slope * density(gap, spread), -gap / sp.sqrt(spread)
        slope, limit = (-gate.slope, -limit) if gate.slope == -1 else (gate.slope, limit)
        return lambda k: bell * slope ** (k - 1) * spread ** ((1 - k) / 2) * Hermite(k - 1, limit)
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
    return lambda k: height * width**k * Hermite(k, (2 * a * mean + b) / (shrink * width))

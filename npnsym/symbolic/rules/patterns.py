"""E f^(k)(X) as a formula in a symbolic k."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import sympy as sp

from npnsym.inputs.laws import Normal
from npnsym.special.base import called
from npnsym.special.normal import density
from npnsym.symbolic.goals import Goal, Rule
from npnsym.symbolic.normal_form import PLAIN, Form, Kernel, as_expr, split_complex
from npnsym.symbolic.parts import Kind, Part, parts_of
from npnsym.symbolic.rules import polynomials, powers
from npnsym.symbolic.unevaluated.expectation import expectation_of
from npnsym.symbols import x

InOrder = Callable[[sp.Expr], sp.Expr]

_MOST_CASES = 7  # the degree up to which a polynomial's derivatives are listed one by one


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


@dataclass(frozen=True, eq=False)
class Pattern(Rule):
    """`general` holds from the order `start`. The children are the orders below, and the mean."""

    general: sp.Expr
    start: int

    def combined(self, values: Sequence[sp.Expr]) -> sp.Expr:
        k, listed = self.goal.factors[0].order, enumerate(values[: self.start])
        cases = [(value, sp.Eq(k, n)) for n, value in listed if not value == self.general == 0]
        return sp.Piecewise(*cases, (self.general, True))


def pattern(goal: Goal, expect: Callable[[Goal], Rule]) -> Rule | None:
    (expr, _, k), *_ = goal.factors
    if k.is_Integer:
        return None
    normal, terms, rest, start = goal.normal, list[sp.Expr](), [], 0
    for part in parts_of(expr):
        if (found := _of_part(part, normal, k)) is None:
            rest.append(part.expr)
        else:
            terms, start = [*terms, found[0]], max(start, found[1])
    general = sp.Add(*terms, expectation_of(sp.Add(*rest), k, normal))
    children = (expect(goal.differentiated(n)) for n in range(max(start, 1)))
    return Pattern(goal, tuple(children), general, start)


def _of_part(part: Part, normal: Normal, k: sp.Expr) -> tuple[sp.Expr, int] | None:
    if part.kind is Kind.POLYNOMIAL:
        if normal.mean == 0 and max(part.form, default=0) > _MOST_CASES:
            return polynomials.pattern(part.form, normal.var, k), 0
        return _of_family(
            {PLAIN: {(n,): w for n, w in part.form.items()}} if part.form else {}, normal, k
        )
    if part.kind is Kind.MONOMIAL:
        return polynomials.of_monomial(part.form, normal, k), 0
    if part.kind is Kind.POWERS and powers.is_known(part.form, normal, k):
        return powers.derivative(part.form, normal, k), 0
    return _of_family(part.form, normal, k) if part.kind is Kind.FAMILY else None


def _of_family(form: Form, normal: Normal, k: sp.Expr) -> tuple[sp.Expr, int] | None:
    """The formula and the least k from which it holds, or None where no pattern is known."""
    terms, start = [], 0
    for kernel, own in form.items():
        if (base := _base(kernel, normal)) is None:
            return None
        poly, a, b = {n: w for (n,), w in own.items()}, kernel.coefficient(2), kernel.coefficient(1)
        if kernel.gates or a != 0 or b == 0:
            start = max(start, max(poly) + (a == 0))
        if kernel.gates and (gate := kernel.gates[0]).is_step:
            # Past its degree, only the jumps of the polynomial's derivatives at the step are left.
            cut, piece = -gate.offset * gate.slopes[0], as_expr({PLAIN: own})
            terms += [piece.diff(x, n).subs(x, cut) * base(k - n) for n in range(max(poly) + 1)]
        else:
            terms += [weight * _times_power(base, normal)(n, k) for n, weight in poly.items()]
    total = sp.Add(*terms)
    if total.has(sp.I):
        total = split_complex(sp.expand_mul(total))[0]
    return sp.factor_terms(total), start


def _times_power(base: InOrder, normal: Normal) -> Callable[[int, sp.Expr], sp.Expr]:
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


def _base(kernel: Kernel, normal: Normal) -> InOrder | None:
    """The derivatives in the mean of E kernel(X)."""
    (a, b, c), (var, mean) = map(kernel.coefficient, (2, 1, 0)), normal
    if kernel == PLAIN:
        return lambda _: sp.S.Zero
    if kernel.gates:
        if kernel.exponent or len(kernel.gates) > 1:
            return None
        (slope,), offset, noise = kernel.gates[0]
        spread, gap = slope**2 * var + noise, slope * mean + offset
        bell, limit = slope * density(gap, spread), -gap / sp.sqrt(spread)
        slope, limit = (-slope, -limit) if slope == -1 else (slope, limit)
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

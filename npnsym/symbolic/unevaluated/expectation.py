"""The unevaluated mean of a derivative of f."""

from typing import Any

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball
from npnsym.analysis.precision import ZERO
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.switches import has_ordinary_derivative, slope
from npnsym.analysis.symmetry import symmetry
from npnsym.elementary.table import EVEN, ODD
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.special.sums import fresh_index
from npnsym.symbolic.unevaluated.moment import (
    BOUND,
    Body,
    Moment,
    Slope,
    exact_gaussian,
    whole_order,
)
from npnsym.symbols import x


class Expectation(Moment):
    """E f^(k)(X) for X ~ N(mean, var), at the arguments (body, k, var, mean)."""

    def _numerically(self) -> arb:
        from npnsym.precise.backend import mean_derivative

        body, k, var, mean = self.args
        normal = exact_gaussian(NormalPair.twice(Normal(var, mean))).first
        f = body.transform
        if normal.var == 0:
            return ball(spelt_out(f.derivative_at(whole_order(k), normal.mean)))
        if expectation_of(f.expr, k, normal) == 0:
            return ZERO
        return mean_derivative(f, normal, whole_order(k))

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr | None:
        body, k, var, mean = self.args
        inside = self._in_bodies(symbol, 1)
        if inside is None or k.has(symbol):
            return None if k.has(symbol) else Slope.of(self, symbol)
        by_mean, by_var = (Expectation(body, k + n, var, mean) for n in (1, 2))
        return inside + mean.diff(symbol) * by_mean + var.diff(symbol) * by_var / 2

    def _is_smooth_at_zero(self, symbol: sp.Symbol) -> bool:
        body, _, var, _ = self.args
        return symbol not in body.free_symbols and var.subs(symbol, 0) != 0

    def _eval_rewrite_as_Sum(self, *_: sp.Basic, **__: Any) -> sp.Expr | None:
        """For an undefined f, the paper's equations (5) and (6)."""
        body, k, var, mean = self.args
        if not is_abstract(body.args[0]):
            return None
        u = fresh_index("u", self)
        return sp.Sum(
            body.taylor(2 * u + k, mean) * (var / 2) ** u / sp.factorial(u), (u, 0, sp.oo)
        )

    def doit(self, **hints: Any) -> sp.Expr:
        """Derive it again, as after a function or a parameter is substituted."""
        from npnsym.symbolic.closed_forms import expected_derivative

        body, k, var, mean = self.args
        return expected_derivative(sp.Lambda(BOUND, body.args[0].doit()), k, var=var, mean=mean)

    def _operator(self, tex: Any) -> tuple[str, list[sp.Expr]]:
        body, k, var, mean = self.args
        (name,) = self._bound_names("X")
        return rf"\mathbb{{E}}_{{{name} \sim N({tex(mean)}, {tex(var)})}}", [body.shown(k, name)]

    def _sympystr(self, printer: Any) -> str:
        (body, k, var, mean), (name,) = self.args, self._bound_names("X")
        inside, var, mean = map(printer._print, (body.shown(k, name), var, mean))
        over = "" if name.name == "X" else f", over={name}"
        return f"Expectation({inside}, var={var}, mean={mean}{over})"


def expectation_of(expr: sp.Expr, k: sp.Expr, normal: Normal) -> sp.Expr:
    """The unevaluated E f^(k)(X), unless symmetry settles it."""
    scale, expr = expr.as_independent(x, as_Add=False)
    if not expr.has_free(x):
        return (
            scale * expr if k == 0 or scale == 0 else sp.Piecewise((scale, sp.Eq(k, 0)), (0, True))
        )
    if k.is_Integer and not is_abstract(expr):
        # Softplus less x/2 is even, which shows in its derivative.
        for taken in range(min(k, 1) + 1 if has_ordinary_derivative(expr, x) else 1):
            parity, centre = symmetry(slope(expr) if taken else expr, normal.mean)
            if parity == (EVEN if (k - taken) % 2 else ODD):
                return scale * centre if k == taken else sp.S.Zero
    return scale * Expectation(Body.of(expr), k, *normal)

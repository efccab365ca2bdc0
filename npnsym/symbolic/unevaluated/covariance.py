"""The unevaluated covariance of a pair."""

from typing import Any

import sympy as sp
from flint import arb

from npnsym.analysis.balls import ball, sign_of
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.switches import has_ordinary_derivative, slope
from npnsym.analysis.symmetry import symmetry
from npnsym.analysis.transform import Transform
from npnsym.elementary.table import ODD
from npnsym.errors import PrecisionError
from npnsym.inputs.forms import is_abstract
from npnsym.inputs.laws import NormalPair
from npnsym.special.sums import fresh_index
from npnsym.symbolic.unevaluated.expectation import Expectation, expectation_of
from npnsym.symbolic.unevaluated.moment import (
    BOUND,
    Body,
    Moment,
    Slope,
    exact_gaussian,
    whole_order,
)
from npnsym.symbols import x


class Covariance(Moment):
    """Cov(f^(k)(X_i), g^(l)(X_j)), at the arguments (f, g, k, l) and the Gaussian's five."""

    def __new__(cls, *args: sp.Basic) -> Any:
        return sp.S.Zero if NormalPair(*args[4:]).cov == 0 else super().__new__(cls, *args)

    @property
    def _gaussian(self) -> NormalPair:
        return NormalPair(*self.args[4:])

    @property
    def _margin(self) -> sp.Expr:
        return self._gaussian.determinant

    def _means(self, shift: int) -> sp.Expr:
        (f, g, k, n), gaussian = self.args[:4], self._gaussian
        return Expectation(f, k + shift, *gaussian.first) * Expectation(
            g, n + shift, *gaussian.second
        )

    def _numerically(self) -> arb:
        from npnsym.precise.backend import covariance

        gaussian = exact_gaussian(self._gaussian)
        (f, k), (g, n) = (
            _differentiated(self.args[i].transform, whole_order(self.args[i + 2])) for i in (0, 1)
        )
        if (k or n) and gaussian.cov != 0:
            return ball(spelt_out(_by_weights(f.expr, g.expr, k, n, gaussian) - self._means(0)))
        return covariance(f, g, gaussian)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr | None:
        """Price's theorem."""
        (f, g, k, n), gaussian = self.args[:4], self._gaussian
        if gaussian == NormalPair.twice(gaussian.first) and k == n == 0:
            product = Expectation(Body(f.args[0] * g.args[0]), k, *gaussian.first)
            return (product - self._means(0)).diff(symbol)
        if (inside := self._in_bodies(symbol, 2)) is None:
            return Slope.of(self, symbol)

        def raised(i: int, j: int) -> sp.Expr:
            return Covariance(f, g, k + i, n + j, *gaussian)

        slopes = (
            raised(2, 0) / 2,
            raised(0, 2) / 2,
            raised(1, 1) + self._means(1),
            raised(1, 0),
            raised(0, 1),
        )
        return inside + sp.Add(*(entry.diff(symbol) * s for entry, s in zip(gaussian, slopes)))

    def _is_smooth_at_zero(self, symbol: sp.Symbol) -> bool:
        law = self._gaussian
        margin = law.var_i if law == NormalPair.twice(law.first) else law.determinant
        is_in_f = any(symbol in body.free_symbols for body in self.args[:2])
        return not is_in_f and sp.expand(margin.subs(symbol, 0)) != 0

    def _eval_rewrite_as_Sum(self, *_: sp.Basic, **__: Any) -> sp.Expr | None:
        """For an undefined f, the paper's equation (8), less the product of the means."""
        from npnsym.symbolic.closed_forms import gaussian_moment

        (f, g, *orders), law = self.args[:4], self._gaussian
        if orders != [0, 0] or not is_abstract(f.args[0] * g.args[0]):
            return None
        means = self._means(0).rewrite(sp.Sum)
        if law == NormalPair.twice(law.first):
            return (
                Expectation(Body(f.args[0] * g.args[0]), sp.S.Zero, *law.first).rewrite(sp.Sum)
                - means
            )
        p, q = (fresh_index(letter, self) for letter in "pq")
        weight = (
            f.taylor(p, law.mean_i) * g.taylor(q, law.mean_j) / (sp.factorial(p) * sp.factorial(q))
        )
        moment = gaussian_moment(p, q, cov=law.as_vector().cov)
        return sp.Sum(weight * moment, (q, 0, sp.oo), (p, 0, sp.oo)) - means

    def doit(self, **hints: Any) -> sp.Expr:
        """Derive it again, as after a function or a parameter is substituted."""
        from npnsym.symbolic.closed_forms import tau

        if self.args[2:4] != (0, 0):
            return self
        var_i, var_j, cov, *mean = self._gaussian
        f, g = (sp.Lambda(BOUND, body.args[0].doit()) for body in self.args[:2])
        return tau(f, g, cov=[[var_i, cov], [cov, var_j]], mean=mean)

    @property
    def _names(self) -> list[sp.Symbol]:
        return self._bound_names("X_i", "X_j")

    def _shown(self) -> list[sp.Expr]:
        return [self.args[i].shown(self.args[i + 2], self._names[i]) for i in (0, 1)]

    def _operator(self, tex: Any) -> tuple[str, list[sp.Expr]]:
        law = self._gaussian
        var_i, var_j, cov, mean_i, mean_j = map(tex, law)
        if self.args[0:3:2] == self.args[1:4:2] and law == NormalPair.twice(law.first):
            normal = rf"{self._names[0]} \sim N({mean_i}, {var_i})"
            return rf"\operatorname{{Var}}_{{{normal}}}", self._shown()[:1]
        means = f"; {mean_i}, {mean_j}" if any(law.means) else ""
        return rf"\operatorname{{Cov}}_{{{var_i}, {var_j}, {cov}{means}}}", self._shown()

    def _sympystr(self, printer: Any) -> str:
        var_i, var_j, cov, mean_i, mean_j = map(printer._print, self._gaussian)
        law = f"cov=[[{var_i}, {cov}], [{cov}, {var_j}]], mean=[{mean_i}, {mean_j}]"
        law += "" if self._names[0].name == "X_i" else f", over={self._names}"
        return f"Covariance({', '.join(map(printer._print, self._shown()))}, {law})"


def _differentiated(f: Transform, k: int) -> tuple[Transform, int]:
    """As many of the k derivatives as are ordinary functions, and how many are left."""
    while k and has_ordinary_derivative(f.expr, x):
        steep = slope(f.expr)
        # u sign(u) does not jump.
        level = steep.replace(sp.sign, lambda u: abs(u) / u)
        f, k = Transform(level if has_ordinary_derivative(level, x) else steep), k - 1
    return f, k


def _by_weights(f: sp.Expr, g: sp.Expr, k: int, n: int, gaussian: NormalPair) -> sp.Expr:
    """E f^(k) g^(n), with the derivatives moved onto the density."""
    var_i, var_j, cov, mean_i, mean_j = gaussian
    if sign_of(gaussian.determinant) == 0:
        raise PrecisionError("This derivative of a moment has a jump in it. It needs |rho| < 1.")
    u, v = sp.symbols("u v", cls=sp.Dummy)
    level = (2 * cov * u * v - var_j * u**2 - var_i * v**2) / (2 * gaussian.determinant)
    weight = sp.S.One
    for variable in [u] * k + [v] * n:
        weight = -weight.diff(variable) - weight * level.diff(variable)
    terms = []
    for (p, q), coefficient in sp.Poly(weight, u, v).terms():
        first, second = f * (x - mean_i) ** p, g * (x - mean_j) ** q
        means = expectation_of(first, sp.S.Zero, gaussian.first) * expectation_of(
            second, sp.S.Zero, gaussian.second
        )
        terms.append(coefficient * (covariance_of(first, second, gaussian) + means))
    return sp.Add(*terms)


def covariance_of(f: sp.Expr, g: sp.Expr, gaussian: NormalPair) -> sp.Expr:
    (a, f), (b, g) = (expr.as_independent(x, as_Add=False) for expr in (f, g))
    if not (f.has_free(x) and g.has_free(x)):
        return sp.S.Zero
    known = not is_abstract(f) and not is_abstract(g)
    if (
        known
        and f != g
        and symmetry(f, gaussian.mean_i).parity * symmetry(g, gaussian.mean_j).parity == ODD
    ):
        return sp.S.Zero
    return a * b * Covariance(Body.of(f), Body.of(g), sp.S.Zero, sp.S.Zero, *gaussian)

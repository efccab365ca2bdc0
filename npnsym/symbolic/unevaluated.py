"""Moments with no closed form. They print as moments, and evaluate through the backend."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.printing.pretty.stringpict import prettyForm

from npnsym.arithmetic import balls
from npnsym.arithmetic.balls import Ball
from npnsym.arithmetic.context import exclusive
from npnsym.arithmetic.program import compiled, constant, sign_of
from npnsym.errors import InputError, PrecisionError, brief
from npnsym.inputs.forms import is_abstract, read_expression
from npnsym.inputs.gaussian import Gaussian, Normal
from npnsym.inputs.marks import Kind, slope, switches
from npnsym.inputs.parity import EVEN, ODD, symmetry
from npnsym.inputs.pieces import STAIRS
from npnsym.inputs.transform import Transform, transform_of
from npnsym.symbols import x

# The index is fixed so that a pickled moment equals one made in another process.
BOUND = sp.Dummy("X", dummy_index=-20_220_706, real=True)
_JUMPING = (sp.sign, sp.Heaviside, sp.Piecewise, *STAIRS)
_NAMES = (sp.Symbol("X_i"), sp.Symbol("X_j"))


def is_closed_form(expr: Any) -> bool:
    """False where an unevaluated moment, sum or integral remains.

    >>> import npnsym as ns
    >>> ns.is_closed_form(ns.tau("erf(x)")), ns.is_closed_form(ns.tau("tanh(x)"))
    (True, False)
    """
    value = (
        expr if isinstance(expr, sp.Basic | sp.MatrixBase) else read_expression(expr, {}, "expr")
    )
    return not value.has(Moment, sp.Integral, sp.Sum, sp.Product)


class Body(sp.Basic):
    """A function of the bound variable. It passes for an atom, so `cse` leaves it whole."""

    is_Atom = True
    bound = BOUND

    @classmethod
    def of(cls, expr: sp.Expr) -> "Body":
        return cls(expr.xreplace({x: BOUND}))

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(self.args[0].free_symbols - {BOUND})

    @property
    def transform(self) -> Transform:
        return transform_of(read_expression(self.args[0].doit(), {}, "f").xreplace({BOUND: x}))

    def derivative(self, symbol: sp.Symbol) -> "Body | None":
        """None where the symbol moves a jump."""
        moving = any(
            part.has(symbol) for part in self.args[0].atoms(*_JUMPING) if not part.is_Piecewise
        )
        moving |= any(
            c.has(symbol) for part in self.args[0].atoms(sp.Piecewise) for _, c in part.args
        )
        return None if moving else Body(self.args[0].diff(symbol))

    def _latex(self, printer: Any) -> str:
        return str(printer._print(self.args[0]))

    def shown(self, order: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        expr = self.args[0].xreplace({BOUND: variable})
        return expr if order == 0 else sp.Derivative(expr, (variable, order), evaluate=False)


class Moment(sp.Expr):
    is_commutative = True
    is_real = True
    _ball_arguments = ()

    @property
    def is_number(self) -> bool:
        return not self.free_symbols and not is_abstract(self)

    def _ball(self, _: Sequence[Ball], prec: int) -> Ball:
        if self.free_symbols:
            raise balls.Unresolved
        return self._numerically(8 * (prec // 8 + 2))

    def _numerically(self, bits: int) -> Ball:
        raise NotImplementedError

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        # SymPy asks for a few bits over and over, to sort terms and to decide signs.
        return sp.Float._new(_value(self, max(prec, 56)), prec) if self.is_number else None

    def _pretty(self, printer: Any) -> Any:
        return prettyForm(str(self))

    def _in_bodies(self, symbol: sp.Symbol, count: int) -> sp.Expr | None:
        terms = []
        for index, body in enumerate(self.args[:count]):
            if symbol in body.free_symbols:
                if (changed := body.derivative(symbol)) is None:
                    return None
                terms.append(self.func(*self.args[:index], changed, *self.args[index + 1 :]))
        return sp.Add(*terms)


@lru_cache(maxsize=1024)
@exclusive
def _value(moment: Moment, prec: int) -> balls.Raw:
    from npnsym.precise.backend import MOST_CANCELLED_BITS

    ball = constant(moment, prec, most=MOST_CANCELLED_BITS)
    if balls.good_bits(ball) < prec:
        raise PrecisionError(f"{brief(moment)} cannot be told from 0. If it is 0, leave it out.")
    return ball[0]


def _exact(entries: Sequence[sp.Expr]) -> Gaussian:
    return Gaussian(*(read_expression(entry, {}, "An entry") for entry in entries)).validated()


def _order(order: sp.Expr) -> int:
    if not order.is_Integer or order < 0:
        raise InputError(f"The order of a derivative is {brief(order)}. Give a whole number.")
    return int(order)


class Expectation(Moment):
    """E f^(k)(X) for X ~ N(mean, var), at the arguments (body, k, var, mean)."""

    def _numerically(self, bits: int) -> Ball:
        from npnsym.precise.backend import hermite_moment

        body, k, var, mean = self.args
        normal = _exact(Gaussian.twice(Normal(var, mean))).first
        f = body.transform
        if normal.var == 0:
            return compiled(Transform(f.expr.diff(x, k)).value(normal.mean))(bits)
        if expectation_of(f.expr, k, normal) == 0:
            return balls.ZERO
        weighted = hermite_moment(f, normal, _order(k), bits)
        return balls.multiply(weighted, compiled(normal.var ** (-k / 2))(bits), bits)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr | None:
        body, k, var, mean = self.args
        inside = self._in_bodies(symbol, 1)
        if inside is None or k.has(symbol):
            return None
        by_mean, by_var = (Expectation(body, k + n, var, mean) for n in (1, 2))
        return inside + mean.diff(symbol) * by_mean + var.diff(symbol) * by_var / 2

    def doit(self, **hints: Any) -> sp.Expr:
        """Derive it again, as after a function or a parameter is substituted."""
        from npnsym.symbolic.closed_forms import expected_derivative

        body, k, var, mean = self.args
        return expected_derivative(sp.Lambda(BOUND, body.args[0].doit()), k, var=var, mean=mean)

    def _latex(self, printer: Any) -> str:
        body, k, var, mean = self.args
        law = rf"X \sim N({printer._print(mean)}, {printer._print(var)})"
        return (
            rf"\mathbb{{E}}_{{{law}}}\left[{printer._print(body.shown(k, sp.Symbol('X')))}\right]"
        )

    def _sympystr(self, printer: Any) -> str:
        body, k, var, mean = self.args
        inside, var, mean = map(printer._print, (body.shown(k, sp.Symbol("X")), var, mean))
        return f"Expectation({inside}, var={var}, mean={mean})"


class Covariance(Moment):
    """Cov(f^(k)(X_i), g^(l)(X_j)), at the arguments (f, g, k, l) and the Gaussian's five."""

    @property
    def _gaussian(self) -> Gaussian:
        return Gaussian(*self.args[4:])

    def _means(self, shift: int) -> sp.Expr:
        (f, g, k, n), gaussian = self.args[:4], self._gaussian
        return Expectation(f, k + shift, *gaussian.first) * Expectation(
            g, n + shift, *gaussian.second
        )

    def _numerically(self, bits: int) -> Ball:
        from npnsym.precise.backend import covariance

        gaussian = _exact(self._gaussian)
        (f, k), (g, n) = (
            _differentiated(self.args[i].transform, _order(self.args[i + 2])) for i in (0, 1)
        )
        if (k or n) and gaussian.cov != 0:
            return compiled(_by_weights(f.expr, g.expr, k, n, gaussian) - self._means(0))(bits)
        return covariance(f, g, gaussian, bits)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr | None:
        """Price's theorem."""
        (f, g, k, n), gaussian = self.args[:4], self._gaussian
        if gaussian == Gaussian.twice(gaussian.first) and k == n == 0:
            product = Expectation(Body(f.args[0] * g.args[0]), k, *gaussian.first)
            return (product - self._means(0)).diff(symbol)
        if (inside := self._in_bodies(symbol, 2)) is None:
            return None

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

    def doit(self, **hints: Any) -> sp.Expr:
        """Derive it again, as after a function or a parameter is substituted."""
        from npnsym.symbolic.closed_forms import tau

        if self.args[2:4] != (0, 0):
            return self
        var_i, var_j, cov, *mean = self._gaussian
        f, g = (sp.Lambda(BOUND, body.args[0].doit()) for body in self.args[:2])
        return tau(f, g, cov=[[var_i, cov], [cov, var_j]], mean=mean)

    def _shown(self, printer: Any) -> list[str]:
        return [printer._print(self.args[i].shown(self.args[i + 2], _NAMES[i])) for i in (0, 1)]

    def _latex(self, printer: Any) -> str:
        first, second = self._shown(printer)
        var_i, var_j, cov, mean_i, mean_j = map(printer._print, self._gaussian)
        if self.args[0:3:2] == self.args[1:4:2] and self._gaussian == Gaussian.twice(
            self._gaussian.first
        ):
            return rf"\operatorname{{Var}}_{{X_i \sim N({mean_i}, {var_i})}}\left[{first}\right]"
        law = f"{var_i}, {var_j}, {cov}" + (f"; {mean_i}, {mean_j}" if any(self.args[7:]) else "")
        return rf"\operatorname{{Cov}}_{{{law}}}\left[{first}, {second}\right]"

    def _sympystr(self, printer: Any) -> str:
        var_i, var_j, cov, mean_i, mean_j = map(printer._print, self._gaussian)
        law = f"cov=[[{var_i}, {cov}], [{cov}, {var_j}]], mean=[{mean_i}, {mean_j}]"
        return f"Covariance({', '.join(self._shown(printer))}, {law})"


def _is_smooth(expr: sp.Expr) -> bool:
    singular = [u for u, kind in switches(expr) if kind is Kind.SINGULAR and not u.is_positive]
    return not singular and not expr.has(*_JUMPING)


def _differentiated(f: Transform, k: int) -> tuple[Transform, int]:
    """As many of the k derivatives as are ordinary functions, and how many are left."""
    while k and _is_smooth(f.expr):
        f, k = Transform(slope(f.expr)), k - 1
    return f, k


def _by_weights(f: sp.Expr, g: sp.Expr, k: int, n: int, gaussian: Gaussian) -> sp.Expr:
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


def expectation_of(expr: sp.Expr, k: sp.Expr, normal: Normal) -> sp.Expr:
    """The unevaluated E f^(k)(X), unless symmetry settles it."""
    scale, expr = expr.as_independent(x, as_Add=False)
    if not expr.has_free(x):
        return (
            scale * expr if k == 0 or scale == 0 else sp.Piecewise((scale, sp.Eq(k, 0)), (0, True))
        )
    if k.is_Integer and not is_abstract(expr):
        # Softplus less x/2 is even, which shows in its derivative.
        for taken in range(min(k, 1) + 1 if _is_smooth(expr) else 1):
            parity, centre = symmetry(slope(expr) if taken else expr, normal.mean)
            if parity == (EVEN if (k - taken) % 2 else ODD):
                return scale * centre if k == taken else sp.S.Zero
    return scale * Expectation(Body.of(expr), k, *normal)


def covariance_of(f: sp.Expr, g: sp.Expr, gaussian: Gaussian) -> sp.Expr:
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

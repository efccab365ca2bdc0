"""What every unevaluated moment shares."""

from collections.abc import Callable, Sequence
from typing import Any

import sympy as sp
from flint import arb, ctx
from sympy.printing.pretty.stringpict import prettyForm

from npnsym.analysis.balls import NeedsNumbers, ball
from npnsym.analysis.precision import precision, within
from npnsym.analysis.problem import validated
from npnsym.analysis.spelling import spelt_out
from npnsym.analysis.switches import has_ordinary_derivative
from npnsym.analysis.transform import Transform, transform_of
from npnsym.errors import InputError, brief
from npnsym.inputs.forms import is_abstract, read_expression
from npnsym.inputs.laws import NormalPair
from npnsym.kinds import Matrix, Number
from npnsym.special.base import as_float, as_mpmath_code, at_numbers, refuse_code
from npnsym.symbolic.unevaluated.expansion import leading_term, taylor_series
from npnsym.symbols import x

# The index is fixed so that a pickled moment equals one made in another process.
BOUND = sp.Dummy("X", dummy_index=-20_220_706, real=True)


def is_closed_form(expr: Number | Matrix) -> bool:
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
        ordinary = has_ordinary_derivative(self.args[0].xreplace({BOUND: x}), symbol)
        return Body(self.args[0].diff(symbol)) if ordinary else None

    def taylor(self, order: sp.Expr, point: sp.Expr) -> sp.Expr:
        """Its derivative at a point, unevaluated."""
        return sp.Subs(self.shown(order, x), x, point)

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

    def _ball(self) -> arb:
        if self.free_symbols:
            raise NeedsNumbers
        return self._numerically()

    _operator: Callable[..., tuple[str, list[sp.Expr]]]  # its LaTeX name, and what that applies to

    def _numerically(self) -> arb:
        """At the working precision."""
        raise NotImplementedError

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        from npnsym.precise.backend import MOST_CANCELLED_BITS

        return as_float(self, prec, MOST_CANCELLED_BITS) if self.is_number else None

    def _code(self, printer: Any, arguments: Sequence[str]) -> str:
        """For `sympy.lambdify`, whose source can hold a number but not a moment."""
        if not printer._settings.get("allow_unknown_functions"):
            refuse_code(self, printer)
        call = printer._module_format(f"{__name__}.{moment_at.__name__}")
        return f"{call}({_PRINTED.setdefault(self, len(_PRINTED))}, {', '.join(arguments)})"

    def _pythoncode(self, printer: Any) -> str:
        return self._code(printer, [*map(printer._print, (*_ordered(self), 0))])

    _numpycode = _pythoncode
    _mcode = _maple = refuse_code

    def _mpmathcode(self, printer: Any) -> str:
        return self._code(printer, as_mpmath_code(printer, (*_ordered(self), sp.S.Zero)))

    def _eval_nseries(self, symbol: sp.Symbol, n: int, logx: Any, cdir: int = 0) -> sp.Expr:
        return taylor_series(self, symbol, n, cdir)

    def _eval_as_leading_term(self, symbol: sp.Symbol, logx: Any, cdir: int) -> sp.Expr:
        return leading_term(self, symbol, cdir)

    def _is_smooth_at_zero(self, symbol: sp.Symbol) -> bool:
        """True where the symbol moves only the law, and that keeps a density."""
        return False

    def _bound_names(self, *usual: str) -> list[sp.Symbol]:
        """The letter X gives way to a parameter of that name."""
        taken = {symbol.name for symbol in self.free_symbols}
        choices = ([name.replace("X", letter) for name in usual] for letter in "XZUVW")
        return [*map(sp.Symbol, next(own for own in choices if taken.isdisjoint(own)))]

    def _latex(self, printer: Any) -> str:
        name, arguments = self._operator(printer._print)
        return rf"{name}\left[{', '.join(map(printer._print, arguments))}\right]"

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


_PRINTED: dict[Moment, int] = {}


def _ordered(moment: Moment) -> list[sp.Symbol]:
    return sorted(moment.free_symbols, key=sp.default_sort_key)


def moment_at(key: int, *values: Any) -> Any:
    """A moment that was printed as code. A last value of 0 shows the kind of number to return."""
    moment = list(_PRINTED)[key]
    return at_numbers(lambda *exact: moment.xreplace(dict(zip(_ordered(moment), exact))), values)


def exact_gaussian(entries: Sequence[sp.Expr]) -> NormalPair:
    return validated(NormalPair(*(read_expression(entry, {}, "An entry") for entry in entries)))


def whole_order(order: sp.Expr) -> int:
    if not order.is_Integer or order < 0:
        raise InputError(f"The order of a derivative is {brief(order)}. Give a whole number.")
    return int(order)


class Slope(Moment):
    """At the arguments (moment, dummy, n, point), the n-th derivative in the dummy at that point.

    It serves a parameter that moves a jump of f. The moment is still smooth in it, so a central
    difference at a high enough precision gives every digit.
    """

    @classmethod
    def of(cls, moment: Moment, symbol: sp.Symbol) -> "Slope":
        index = -20_220_800 - len(moment.atoms(Slope))  # fixed, as that of BOUND is
        dummy = sp.Dummy(symbol.name, dummy_index=index, **symbol.assumptions0)
        return cls(moment.xreplace({symbol: dummy}), dummy, sp.S.One, symbol)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        moment, dummy, _, point = self.args
        return set(moment.free_symbols - {dummy} | point.free_symbols)

    def _numerically(self) -> arb:
        moment, dummy, n, point = self.args
        centre, fine = read_expression(point, {}, "A parameter"), ctx.prec // 2 + 8

        def difference(step: sp.Expr) -> arb:
            values = (
                moment.xreplace({dummy: centre + (n - 2 * k) * step / 2}) for k in range(n + 1)
            )
            total = sp.Add(*((-1) ** k * sp.binomial(n, k) * v for k, v in enumerate(values)))
            with precision(ctx.prec + int(n) * fine):
                return ball(spelt_out(total / step**n))

        near, far = (difference(sp.S.Half**depth) for depth in (fine, fine - 1))
        return near + within(near - far)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        moment, dummy, n, point = self.args
        inner = moment.diff(symbol)
        along = point.diff(symbol) * Slope(moment, dummy, n + 1, point)
        return along if inner == 0 else along + Slope(inner, dummy, n, point)

    def doit(self, **_: Any) -> sp.Expr:
        return self

    def _shown(self) -> sp.Expr:
        moment, dummy, n, point = self.args
        return sp.Subs(sp.Derivative(moment, (dummy, n), evaluate=False), dummy, point)

    def _latex(self, printer: Any) -> str:
        return str(printer._print(self._shown()))

    def _sympystr(self, printer: Any) -> str:
        moment, dummy, n, point = self.args
        name = sp.Symbol(dummy.name, **dummy.assumptions0)
        parts = map(printer._print, (moment.xreplace({dummy: name}), name, n, name, point))
        return "Subs(Derivative({}, ({}, {})), {}, {})".format(*parts)

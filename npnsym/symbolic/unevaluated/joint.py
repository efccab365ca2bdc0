"""The unevaluated mean of a function of several variables."""

from typing import Any

import sympy as sp
from flint import arb, ctx
from sympy.core.evalf import evalf_table

from npnsym.analysis.balls import ball, constant
from npnsym.analysis.joint import dependent_variables, validated_vector
from npnsym.analysis.precision import Undefined, good_bits, to_mpf
from npnsym.analysis.spelling import GATES, spelt_out
from npnsym.errors import PrecisionError
from npnsym.inputs.forms import read_expression
from npnsym.inputs.laws import MultiNormal
from npnsym.symbolic.unevaluated.moment import Moment, Slope
from npnsym.symbols import undummied

_GUARD_BITS = 23  # of the working precision, which the integral need not have
_MOST_ASKED_BITS = 100  # by `evalf` at its default, with the guard digits of a few operations
_LEAST_BITS = 20


class JointBody(sp.Basic):
    """A function and its bound variables. It passes for an atom, so `cse` leaves it whole."""

    is_Atom = True

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(self.args[0].free_symbols - set(self.args[1]))


class Estimated(Moment):
    """A moment whose digits are estimated, and may be fewer than were asked for.

    It does not pass for a number, so that SymPy never integrates just to sort or to print it.
    """

    @property
    def is_number(self) -> bool:
        return False

    def _eval_evalf(self, prec: int) -> None:
        return None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        evalf_table[cls] = _evalf


def _evalf(moment: Estimated, prec: int, options: dict) -> tuple[Any, ...]:
    """In the form by which SymPy learns how many bits are right, and then shows no more."""
    from npnsym.precise.joint import beyond_floats

    if (moment := moment.subs(options.get("subs", {}))).free_symbols or moment.atoms(
        sp.core.function.AppliedUndef
    ):
        raise NotImplementedError
    # SymPy asks again for more bits when it has been given too few.
    if options.setdefault("first_asked", prec) > _MOST_ASKED_BITS and is_float_bound(moment):
        raise beyond_floats()
    value = constant(moment, min(prec, options["first_asked"] + 30), most=0)
    if (bits := good_bits(value)) < min(prec, _LEAST_BITS):
        raise PrecisionError("The integral cannot be told from 0, or does not settle. Simplify h.")
    return to_mpf(value)._mpf_, None, min(prec, bits), None


def is_float_bound(expr: sp.Expr) -> bool:
    """Whether it holds an integral in over two dimensions, which only floats can afford."""
    from npnsym.precise.nested.integral import MOST_DIMENSIONS, dimension

    return any(
        2 < dimension(*node.numeric()) <= MOST_DIMENSIONS for node in expr.atoms(JointExpectation)
    )


class JointExpectation(Estimated):
    """E h(X), at the arguments (body, the means, the covariance's rows)."""

    @classmethod
    def of(cls, h: sp.Expr, law: MultiNormal) -> "JointExpectation":
        law = law.seen_by(h)
        # The indices are fixed so that a pickled moment equals one made in another process.
        bound = [
            sp.Dummy(v.name, dummy_index=-20_220_707 - k, real=True)
            for k, v in enumerate(law.variables)
        ]
        body = JointBody(h.xreplace(dict(zip(law.variables, bound))), sp.Tuple(*bound))
        return cls(body, sp.Tuple(*law.mean), sp.Tuple(*(sp.Tuple(*row) for row in law.cov)))

    @property
    def h(self) -> sp.Expr:
        return self.args[0].args[0]

    @property
    def law(self) -> MultiNormal:
        body, mean, cov = self.args
        return MultiNormal(tuple(body.args[1]), tuple(map(tuple, cov)), tuple(mean))

    def _is_smooth_at_zero(self, symbol: sp.Symbol) -> bool:
        determinant = sp.Matrix(self.law.cov).subs(symbol, 0).det()
        return symbol not in self.args[0].free_symbols and sp.expand(determinant) != 0

    def numeric(self) -> tuple[sp.Expr, MultiNormal]:
        """With exact numbers, and no variable that the others decide."""
        law, rounded = self.law, self.args[2].has(sp.Float)
        *cov, mean = (
            tuple(read_expression(e, {}, "An entry") for e in r) for r in (*law.cov, law.mean)
        )
        law = validated_vector(MultiNormal(law.variables, tuple(cov), mean), rounded)
        h = read_expression(self.h.doit(), {}, "h").xreplace(dependent_variables(law))
        return h, law.seen_by(h)

    def require_finite(self) -> None:
        from npnsym.precise.nested.integral import require_finite

        require_finite(*self.numeric())

    def _numerically(self) -> arb:
        from npnsym.precise.nested.integral import mean

        return mean(*self.numeric(), max(ctx.prec - _GUARD_BITS, 36))

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        """In the law, the derivative falls on the density."""
        h, law = self.h, self.law
        sharp = [e for e in h.atoms(*GATES, sp.Pow, sp.log) if not _is_continuous(e)]
        if any(part.has_free(symbol) and part.has_free(*law.variables) for part in sharp):
            return Slope.of(self, symbol)
        cov, mean = sp.Matrix(law.cov), sp.Matrix(law.mean)
        score = sp.S.Zero
        if symbol in law.free_symbols:
            precision = cov.adjugate("laplace") / cov.det("laplace")
            pull, change = precision * (sp.Matrix(law.variables) - mean), cov.diff(symbol)
            score = (
                pull.dot(mean.diff(symbol))
                + (pull.dot(change * pull) - (precision * change).trace()) / 2
            )
        return self.func(
            JointBody(h.diff(symbol) + h * score, self.args[0].args[1]), *self.args[1:]
        )

    def doit(self, **hints: Any) -> sp.Expr:
        """Derive it again, as after a function or a parameter is substituted."""
        from npnsym.symbolic.vector import expectation

        return expectation(self.law, self.h.doit())

    def _operator(self, tex: Any) -> tuple[str, list[sp.Expr]]:
        law = self.law
        variables = ", ".join(tex(v) for v in law.variables)
        rows = r" \\ ".join(" & ".join(map(tex, row)) for row in law.cov)
        mean = f"({', '.join(map(tex, law.mean))})" if any(law.mean) else "0"
        matrix = rf"\left(\begin{{smallmatrix}}{rows}\end{{smallmatrix}}\right)"
        given = rf"({variables}) \sim N\left({mean}, {matrix}\right)"
        return rf"\mathbb{{E}}_{{{given}}}", [self.h]

    def _sympystr(self, printer: Any) -> str:
        law = self.law
        h, variables = (printer._print(undummied(e)) for e in (self.h, self.args[0].args[1]))
        cov, mean = map(printer._print, (list(map(list, law.cov)), list(law.mean)))
        return f"Expectation({h}, {variables}, cov={cov}, mean={mean})"


def _is_continuous(part: sp.Expr) -> bool:
    if part.is_Pow:
        return bool(part.exp.is_positive or part.base.is_positive)
    return isinstance(part, sp.Abs | sp.Max | sp.Min) or bool(
        isinstance(part, sp.log) and part.args[0].is_positive
    )


class Quotient(Estimated):
    """One value over another that is estimated. SymPy's own power would pad it with digits."""

    def _numerically(self) -> arb:
        above, below = (ball(spelt_out(argument)) for argument in self.args)
        if below.is_zero():
            raise Undefined
        return above / below

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        above, below = self.args
        return Quotient(above.diff(symbol) - self * below.diff(symbol), below)

    def doit(self, **hints: Any) -> sp.Expr:
        return quotient(*(argument.doit(**hints) for argument in self.args))

    def _latex(self, printer: Any) -> str:
        return r"\frac{{{}}}{{{}}}".format(*map(printer._print, self.args))

    def _sympystr(self, printer: Any) -> str:
        return "(({})/({}))".format(*map(printer._print, self.args))


def quotient(above: sp.Expr, below: sp.Expr) -> sp.Expr:
    return (
        Quotient(above, below)
        if below.has(Estimated) and above not in (0, below)
        else above / below
    )

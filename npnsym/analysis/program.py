"""A SymPy expression compiled to closures over balls. No source text is generated or executed."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import mpmath
import sympy as sp
from mpmath import libmp
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from npnsym.analysis import balls
from npnsym.analysis.balls import EXACT, Ball, Operation, Raw, Undefined, Unresolved
from npnsym.analysis.context import working
from npnsym.errors import InputError, PrecisionError, brief

# A node reads the arguments, followed by the values that it shares with other nodes.
Node = Callable[[list[Any], int], Any]

MOST_EXTRA_BITS = 20_000

_UNARY: dict[type, Operation] = {
    sp.exp: balls.exp,
    sp.log: balls.log,
    sp.sin: balls.wave(libmp.mpf_sin),
    sp.cos: balls.wave(libmp.mpf_cos),
    sp.sinh: balls.growing(libmp.mpf_sinh),
    sp.cosh: balls.growing(libmp.mpf_cosh),
    sp.tanh: balls.saturating(libmp.mpf_tanh),
    sp.atan: balls.saturating(libmp.mpf_atan),
    sp.asinh: balls.saturating(libmp.mpf_asinh),
    sp.erf: balls.saturating(libmp.mpf_erf),
    sp.asin: balls.arc(libmp.mpf_asin),
    sp.acos: balls.arc(libmp.mpf_acos),
    sp.erfc: balls.erfc,
    sp.floor: balls.floor,
    sp.ceiling: lambda a, prec: balls.negate(balls.floor(balls.negate(a), prec)),
    sp.Abs: lambda a, prec: (libmp.mpf_abs(a[0]), a[1]),
    sp.sign: lambda a, prec: balls.integer(balls.sign(a, prec)),
}
_FOLDED: dict[type, Callable[[Ball, Ball, int], Ball]] = {
    sp.Add: balls.add,
    sp.Mul: balls.multiply,
    sp.Pow: balls.power,
    sp.Max: balls.maximum,
    sp.Min: lambda a, b, prec: balls.negate(balls.maximum(balls.negate(a), balls.negate(b), prec)),
}


def _times(*factors: Any) -> sp.Expr:
    return sp.Mul(*factors, evaluate=False)


def _over(function: Any, u: sp.Expr) -> sp.Expr:
    return sp.Pow(function(u, evaluate=False), -1, evaluate=False)


def _remainder(u: sp.Expr, v: sp.Expr = sp.S.One) -> sp.Expr:
    return sp.Add(u, _times(-v, sp.floor(u / v, evaluate=False)), evaluate=False)


# Spelt out, so that their poles and jumps go through the operations that know of such things.
SPELT_OUT: dict[type, Callable[..., sp.Expr]] = {
    sp.tan: lambda u: _times(sp.sin(u), _over(sp.cos, u)),
    sp.cot: lambda u: _times(sp.cos(u), _over(sp.sin, u)),
    sp.sec: partial(_over, sp.cos),
    sp.csc: partial(_over, sp.sin),
    sp.sech: partial(_over, sp.cosh),
    sp.csch: partial(_over, sp.sinh),
    sp.coth: partial(_over, sp.tanh),
    sp.acot: lambda u: sp.atan(1 / u),
    sp.acosh: lambda u: sp.log(
        u + sp.sqrt(sp.Mul(u - 1, u + 1, evaluate=False), evaluate=False), evaluate=False
    ),
    sp.atanh: lambda u: (sp.log(1 + u) - sp.log(1 - u)) / 2,
    sp.frac: _remainder,
    sp.Mod: _remainder,
}
HOLDS = {"<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}, "==": {0}, "!=": {-1, 1}}


class Program:
    """`expr` as a function of `variables`, from balls to a ball.

    A SymPy class joins in by defining `_ball(arguments, prec)`, and optionally `_ball_arguments`.
    """

    def __init__(self, expr: sp.Expr, variables: Sequence[sp.Symbol] = ()) -> None:
        self._variables = tuple(variables)
        self._nodes: dict[sp.Basic, Node] = {v: _reader(i) for i, v in enumerate(variables)}
        self._uses: Counter[sp.Basic] = Counter()
        self._varying: set[sp.Basic] = set(variables)
        self._shared: list[None] = []
        self._survey(expr)
        self._root = self._node(expr)
        self.operations = sum(len(part.args) for part in self._varying) + 1

    def __call__(self, prec: int, *arguments: Ball) -> Ball:
        ball: Ball = self._root([*arguments, *self._shared], prec)
        return ball

    def _survey(self, expr: sp.Basic) -> None:
        self._uses[expr] += 1
        if self._uses[expr] == 1:
            for argument in expr.args:
                self._survey(argument)
            if any(argument in self._varying for argument in expr.args):
                self._varying.add(expr)

    def _node(self, expr: sp.Basic) -> Node:
        if expr not in self._nodes:
            if expr not in self._uses:
                self._survey(expr)
            node = self._build(expr)
            if expr not in self._varying:
                node = _constant(node)
            elif self._uses[expr] > 1:
                node = _remembered(node, len(self._variables) + len(self._shared))
                self._shared.append(None)
            self._nodes[expr] = node
        return self._nodes[expr]

    def _build(self, expr: Any) -> Node:
        kind = type(expr)
        if expr.is_Rational:
            return lambda _, prec: balls.rational(expr.p, expr.q, prec)
        if expr.is_Float:
            return lambda *_: (expr._mpf_, EXACT)
        if expr.is_NumberSymbol:
            return lambda _, prec: (expr._as_mpf_val(prec + 4), 2 - prec)
        if kind is sp.Add and (tail := _as_erfc(expr)) is not None:
            return self._node(tail)
        if kind is sp.Mul and (
            gates := [g for g in expr.args if isinstance(g, sp.Heaviside | sp.Max)]
        ):
            others = sp.Mul(*(factor for factor in expr.args if factor != gates[0]), evaluate=False)
            return _gated(self._node(gates[0]), self._node(others))
        if kind in _FOLDED:
            return _folded(_FOLDED[kind], [self._node(argument) for argument in expr.args])
        if kind in _UNARY:
            operation, inner = _UNARY[kind], self._node(expr.args[0])
            return lambda slots, prec: operation(inner(slots, prec), prec)
        if kind in SPELT_OUT:
            return self._node(SPELT_OUT[kind](*expr.args))
        if kind is sp.Heaviside:
            inner, middle = self._node(expr.args[0]), self._node(expr.args[1])
            return lambda slots, prec: (
                balls.integer(side > 0)
                if (side := balls.sign(inner(slots, prec), prec))
                else middle(slots, prec)
            )
        if kind is sp.Piecewise:
            return _branches([(self._node(e), self._condition(c)) for e, c in expr.args])
        if expr.is_Symbol or isinstance(expr, AppliedUndef | sp.DiracDelta | sp.Derivative):
            raise InputError(f"{brief(expr)} has no numerical value. Substitute one for it.")
        if expr.is_Atom:
            return _undefined
        return self._special(expr)

    def _condition(self, condition: Any) -> Node:
        if isinstance(condition, Relational):
            gap, signs = self._node(condition.lhs - condition.rhs), HOLDS[condition.rel_op]
            return lambda slots, prec: balls.sign(gap(slots, prec), prec) in signs
        parts = [self._condition(part) for part in condition.args]
        if not parts:
            return lambda *_: bool(condition)
        return lambda slots, prec: bool(condition.func(*(part(slots, prec) for part in parts)))

    def _special(self, expr: Any) -> Node:
        if hasattr(expr, "_ball"):
            arguments, function = getattr(expr, "_ball_arguments", expr.args), expr._ball
        else:
            arguments, numerical = _numerical(expr, self._variables)
            function = partial(balls.by_perturbation, partial(_real, numerical))
        nodes = [self._node(argument) for argument in arguments]
        return lambda slots, prec: function([node(slots, prec) for node in nodes], prec)


def _as_erfc(total: sp.Add) -> sp.Expr | None:
    """c + c erf(u) cancels in one tail, by as many bits as u^2 has in size."""
    offset, rest = total.as_coeff_Add()
    scale, core = rest.as_coeff_Mul()
    if isinstance(core, sp.erf) and abs(offset) == abs(scale):
        return _times(offset, sp.erfc(-scale / offset * core.args[0], evaluate=False))
    return None


def _gated(gate: Node, rest: Node) -> Node:
    """Where the gate is shut the rest is not looked at: it may overflow there, or not be real."""

    def gated(slots: list[Any], prec: int) -> Ball:
        value = gate(slots, prec)
        return balls.ZERO if value == balls.ZERO else balls.multiply(value, rest(slots, prec), prec)

    return gated


def _reader(index: int) -> Node:
    return lambda slots, _: slots[index]


def _undefined(*_: Any) -> Ball:
    raise Undefined


def _constant(node: Node) -> Node:
    known: dict[int, Ball] = {}

    def constant(slots: list[Any], prec: int) -> Ball:
        if prec not in known:
            if len(known) > 8:
                known.clear()
            known[prec] = node(slots, prec)
        return known[prec]

    return constant


def _remembered(node: Node, index: int) -> Node:
    def remembered(slots: list[Any], prec: int) -> Any:
        if slots[index] is None:
            slots[index] = node(slots, prec)
        return slots[index]

    return remembered


def _folded(operation: Callable[[Ball, Ball, int], Ball], nodes: list[Node]) -> Node:
    """Pairwise, so that the error bound grows with the logarithm of the number of terms."""
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    left, right = _folded(operation, nodes[:half]), _folded(operation, nodes[half:])
    return lambda slots, prec: operation(left(slots, prec), right(slots, prec), prec)


def _branches(pairs: list[tuple[Node, Node]]) -> Node:
    def branches(slots: list[Any], prec: int) -> Any:
        for value, condition in pairs:
            if condition(slots, prec):
                return value(slots, prec)
        raise Undefined

    return branches


def _numerical(expr: Any, variables: Sequence[sp.Symbol]) -> tuple[Sequence[sp.Expr], Any]:
    """The arguments of any other function, and its value from a context and those arguments."""
    if isinstance(expr, sp.hyper):
        upper = len(expr.ap)
        arguments = (*expr.ap, *expr.bq, expr.argument)
        return arguments, lambda ctx, v: ctx.hyper(v[:upper], v[upper:-1], v[-1])
    name = type(expr).__name__
    name = {"LambertW": "lambertw", "Si": "si", "Shi": "shi"}.get(name, name)
    if type(expr)._eval_evalf is sp.Function._eval_evalf and hasattr(mpmath.mp, name):
        return expr.args, lambda ctx, values: getattr(ctx, name)(*values)
    used = [variable for variable in variables if expr.has(variable)]

    def through_sympy(ctx: Any, values: Sequence[Any]) -> Any:
        point = {v: sp.Float(w._mpf_, precision=ctx.prec) for v, w in zip(used, values)}
        result = expr.xreplace(point).evalf(ctx.dps)
        if not all(part.is_Number for part in result.as_real_imag()):
            raise InputError(f"SymPy has no numerical value for {brief(expr)}. Rewrite it.")
        return ctx.convert(result._to_mpmath(ctx.prec))

    return used, through_sympy


def _real(numerical: Any, arguments: Sequence[Raw], prec: int) -> Raw:
    with working(prec) as ctx:
        try:
            value = ctx.convert(numerical(ctx, [ctx.make_mpf(raw) for raw in arguments]))
        except (ValueError, ZeroDivisionError) as error:
            raise Undefined from error
        except (libmp.NoConvergence, OverflowError) as error:
            raise Unresolved from error
        if not ctx.isfinite(value) or abs(value.imag) > ctx.ldexp(abs(value), 10 - prec):
            raise Undefined
        raw: Raw = value.real._mpf_
        return raw


@lru_cache(maxsize=512)
def compiled(expr: sp.Expr, *variables: sp.Symbol) -> Program:
    return Program(expr, variables)


def refined(attempt: Callable[[int], Ball], bits: int, most: int = MOST_EXTRA_BITS) -> Ball:
    """Raise the precision of `attempt` until `bits` of it are right, or `most` more are spent."""
    extra, ball = 32, None
    while True:
        try:
            ball = attempt(bits + extra)
            missing = bits - balls.good_bits(ball)
            if missing <= 0:
                return ball
        except Unresolved:
            missing = bits
        if extra >= most:
            break
        extra = min(most, extra + int(missing) + 16 if missing < bits else 3 * extra + bits)
    if ball is None:
        raise PrecisionError("A number is too large or too near a singularity to be evaluated.")
    return ball


def constant(expr: sp.Expr, bits: int, most: int = MOST_EXTRA_BITS) -> Ball:
    """The value of a SymPy number, to `bits` bits unless it cannot be told from zero."""
    if expr.is_Rational:
        return balls.rational(expr.p, expr.q, bits + 4)
    return refined(compiled(expr), bits, most)


def sign_of(expr: sp.Expr) -> int | None:
    """-1, 0 or 1, or None where the assumptions on its symbols leave the sign open."""
    if expr.is_Rational:
        return int(expr.p > 0) - int(expr.p < 0)
    if not expr.free_symbols:
        return balls.sign(constant(expr, 8, balls.TIE_BITS), balls.TIE_BITS)
    return 1 if expr.is_positive else -1 if expr.is_negative else 0 if expr.is_zero else None

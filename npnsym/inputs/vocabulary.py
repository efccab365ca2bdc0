"""The fixed table of names that text may use, and guarded ways to apply them."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from npnsym.elementary.table import TABLE
from npnsym.errors import InputError, NpnsymError
from npnsym.inputs import limits, named

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon epsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
    "sigma tau upsilon phi phi chi psi omega Gamma Delta Theta Lambda Sigma Phi Psi Omega"
)
GREEK = dict(zip("αβγδεϵζηθικλμνξπρστυφϕχψωΓΔΘΛΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
CONSTANTS = {
    "e": sp.E,
    "E": sp.E,
    "pi": sp.pi,
    "Pi": sp.pi,
    "PI": sp.pi,
    "I": sp.I,
    "oo": sp.oo,
    "inf": sp.oo,
    "infty": sp.oo,
    "EulerGamma": sp.EulerGamma,
    "True": sp.true,
    "true": sp.true,
    "False": sp.false,
    "false": sp.false,
}

# Besides the functions of the table.
_SYMPY_NAMES = (
    "tan cot sec csc coth sech csch acot atan2 sqrt Abs sign Heaviside Max Min Piecewise floor "
    "ceiling frac Mod digamma factorial factorial2 binomial hermite hermite_prob hyper "
    "And Or Not Eq Ne"
)
_ALIASES = (
    "arctan2=atan2 arccot=acot sgn=sign signum=sign absolute=abs fabs=abs maximum=max minimum=min "
    "ceil=ceiling expit=sigmoid logistic=sigmoid swish=silu ndtr=Phi quantise=quantize clamp=clip "
    "hard_swish=hardswish leakyrelu=leaky_relu hard_silu=hardswish hard_tanh=hardtanh "
    "hard_sigmoid=hardsigmoid hard_shrink=hardshrink soft_shrink=softshrink soft_sign=softsign "
    "tanh_shrink=tanhshrink log_sigmoid=logsigmoid log_expit=logsigmoid quickgelu=quick_gelu "
    "gelu_new=gelu_tanh relu_squared=squared_relu square_plus=squareplus"
)


def _where(condition: Boolean, value: sp.Expr, other: sp.Expr) -> sp.Expr:
    return sp.Piecewise((value, condition), (other, True))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name.lower(): row.function for row in TABLE.values() for name in row.text.split()},
    **{name.lower(): getattr(sp, name) for name in _SYMPY_NAMES.split()},
    **{function.__name__: function for function in named.TRANSFORMS},
    "square": lambda u: u**2,
    "negative": lambda u: -u,
    "reciprocal": lambda u: 1 / u,
    "exp2": lambda u: power(sp.Integer(2), u),
    "expm1": lambda u: sp.exp(u) - 1,
    "log1p": lambda u: sp.log(1 + u),
    "log2": lambda u: sp.log(u, 2),
    "log10": lambda u: sp.log(u, 10),
    "logit": lambda u: sp.log(u / (1 - u)),
    "ndtri": lambda u: sp.sqrt(2) * sp.erfinv(2 * u - 1),
    "round": lambda u: sp.floor(u + sp.S.Half),
    "trunc": lambda u: sp.sign(u) * sp.floor(sp.Abs(u)),
    "erfcx": lambda u: apply(sp.exp, [u**2]) * sp.erfc(u),
    "log_ndtr": lambda u: sp.log(named.Phi(u)),
    "hypot": lambda u, v: sp.sqrt(u**2 + v**2),
    "copysign": lambda u, v: _where(v < 0, -sp.Abs(u), sp.Abs(u)),
    "j0": lambda u: sp.besselj(0, u),
    "j1": lambda u: sp.besselj(1, u),
    "i0": lambda u: sp.besseli(0, u),
    "where": _where,
    "threshold": lambda u, level, value: _where(u > level, u, value),
    "logaddexp": lambda u, v: sp.log(apply(sp.exp, [u]) + apply(sp.exp, [v])),
    "pow": lambda u, v: power(u, v),
    "rational": lambda p, q=sp.S.One: p / q,
}
FUNCTIONS |= {a: FUNCTIONS[b] for a, b in (pair.split("=") for pair in _ALIASES.split())}
FUNCTIONS |= {"Integral": sp.Integral, "Sum": sp.Sum}
FUNCTIONS["rint"] = FUNCTIONS["round"]
FUNCTIONS["sqrt"] = lambda u: sp.sqrt(u)  # SymPy's would take a second argument for a flag
# Where another language's function of the same name is a different one.
IN_ARRAY_LIBRARIES: dict[str, Callable[..., Any]] = {
    "huber": lambda delta, u: named.huber(u, delta),
    "sinc": lambda u: sp.sinc(sp.pi * u),
    "frac": lambda u: u - FUNCTIONS["trunc"](u),
}

_CONNECTIVES = (sp.And, sp.Or, sp.Not)
_WITH_LISTS = (_where, sp.Piecewise, sp.hyper, named.quantize, sp.Integral, sp.Sum)
# SymPy works these out in full at an integer, and the cost grows with that integer.
_EXPANDING = (
    *(sp.gamma, sp.loggamma, sp.digamma, sp.polygamma, sp.factorial, sp.factorial2),
    *(sp.binomial, sp.hermite, sp.hermite_prob, sp.besselj, sp.besseli),
)
_EXPONENTIAL = (
    *(sp.exp, sp.sinh, sp.cosh, sp.erfi, sp.Shi, sp.airyai, FUNCTIONS["expm1"]),
    *(named.softplus, named.sigmoid, named.silu, named.mish, named.elu),
    *(named.selu, named.celu, named.logsigmoid, named.quick_gelu),
)
_LARGEST_EXPONENT = 10**6


def function_named(name: str) -> Callable[..., Any] | None:
    """Case is free, but for Phi and phi."""
    return FUNCTIONS.get(name) or FUNCTIONS.get(name.lower())


def apply(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any] | None = None,
) -> Any:
    """Call a function of the table, unless its arguments are of the wrong kind or too large."""
    wanted = Boolean if function in _CONNECTIVES else sp.Expr
    if function not in _WITH_LISTS and not all(isinstance(a, wanted) for a in arguments):
        raise InputError(f"It takes {'numbers' if wanted is sp.Expr else 'conditions'}.")
    if not arguments:
        raise InputError("It needs an argument.")
    if function in named.TRANSFORMS and isinstance(arguments[0], sp.Expr):
        limits.require(limits.size(arguments[0]), limits.SIZE, "Its argument, written out,")
    if function in (sp.Integral, sp.Sum):
        if not arguments[1:] or not all(
            isinstance(a, tuple) and len(a) == 3 for a in arguments[1:]
        ):
            raise InputError("It needs its variable and both limits, as in (t, 0, 1).")
        ranges = [*arguments[1:], *(own for s in arguments[0].atoms(sp.Sum) for own in s.limits)]
        counts = (abs(last - first) + 1 for _, first, last in ranges if function is sp.Sum)
        count = sp.prod(n for n in counts if n.is_Number and n.is_finite)
        limits.require(count, limits.DIGITS, "The number of its terms")
    if function in _EXPANDING:
        for argument in arguments:
            limits.require(_magnitude(argument), limits.DEGREE * 2, "An argument")
    if function in _EXPONENTIAL:
        for argument in arguments:
            _require_small_exponent(argument)
    return checked((named.with_keywords(function, keywords) if keywords else function)(*arguments))


def derivative(value: sp.Expr, variable: sp.Symbol, order: int) -> sp.Expr:
    """A delta whose weight is 0 at its place is dropped, as in sign(x) max(|x| - 1, 0)."""
    for _ in range(order):
        value = value.diff(variable)
        if (delta := sp.DiracDelta(variable)) in value.atoms(sp.DiracDelta):
            hole = sp.Dummy()
            is_idle = value.xreplace({delta: hole}).diff(hole).subs(variable, 0) == 0
            value = value.xreplace({delta: sp.S.Zero}) if is_idle else value
    return value


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    if base is sp.E:
        return apply(sp.exp, [exponent])
    if exponent.is_Rational:
        limits.require(limits.degree(base) * _magnitude(exponent), limits.DEGREE, "The degree")
    numbers = [*base.atoms(sp.Rational), *(sp.Integer(3) for _ in base.atoms(sp.NumberSymbol))]
    length = max(map(limits.digits, numbers), default=0)
    free = exponent.as_independent(*exponent.free_symbols, as_Add=True)[0]
    limits.require(length * _magnitude(free), limits.DIGITS, "The number of digits in a power")
    _require_small_exponent(exponent)
    if exponent.is_Rational and not exponent.is_Integer:
        limits.require(length, limits.DIGITS // 10, "The number of digits under a root")
    return checked(base**exponent)


def checked(value: Any) -> Any:
    if isinstance(value, sp.Expr):
        coefficient = value.as_coeff_Mul()[0]
        if coefficient.is_Rational:
            limits.require(limits.digits(coefficient), limits.DIGITS, "The number of digits")
        if value in (sp.nan, sp.zoo):
            raise InputError("That has no value (as with 1/0).")
    return value


def _require_small_exponent(exponent: sp.Expr) -> None:
    """A huge negative exponent is harmless, unless SymPy turns it into an exact power."""
    for term in sp.Add.make_args(exponent):
        if term.has(sp.log) and term.is_Mul:
            limits.require(_magnitude(term.as_coeff_Mul()[0]), limits.DIGITS, "A power")
        limits.require(_magnitude(term), _LARGEST_EXPONENT, "A constant exponent")


def _magnitude(value: sp.Expr) -> float:
    """|value| for a real number, and 0 for anything else."""
    if value.free_symbols:
        return 0
    try:
        number = value if value.is_Rational else value.evalf(6, maxn=20)
        return abs(float(number)) if number.is_Number else 0
    except (ArithmeticError, ValueError, NpnsymError):  # the analysis of f will name the cause
        return 0


def against_zero(expr: Any) -> Any:
    """With symbols on both sides of an inequality, SymPy's Piecewise may swap them for ever."""
    return expr.replace(
        lambda part: part.is_Relational and all(side.free_symbols for side in part.args),
        lambda relation: relation.func(relation.lhs - relation.rhs, 0),
    )


def indicator(condition: Boolean) -> sp.Expr:
    return sp.Piecewise((1, against_zero(condition)), (0, True))


def is_condition(value: Any) -> bool:
    """To SymPy, a symbol is a Boolean too."""
    return isinstance(value, Boolean) and not isinstance(value, sp.Expr)


def decimal(value: Decimal) -> sp.Rational:
    if not value.is_finite():
        raise InputError(f"{value} is not a finite number. Give a finite one.")
    _, digits, exponent = value.as_tuple()
    length = max(len(digits), abs(int(exponent)), len(digits) + int(exponent))
    limits.require(length, limits.DIGITS, "The number of digits in a number")
    return sp.Rational(*value.as_integer_ratio())

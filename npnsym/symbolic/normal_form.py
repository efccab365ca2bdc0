"""f as a sum of terms P(x) exp(a x^2 + b x + c) gate(x).

P is a polynomial, b and c may be complex, and a gate is 1, a step or a normal distribution
function. The three rules of `rules.py` integrate any product of two such terms.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.pieces import pieces
from npnsym.analysis.spelling import is_gated
from npnsym.analysis.zeros import linear
from npnsym.inputs import limits
from npnsym.special.normal import NormalCDF
from npnsym.symbols import x

_ZERO, _ONE, _HALF = sp.S.Zero, sp.S.One, sp.S.Half
# Each function as a sum of weight * exp(turn * u).
_EXPONENTIALS = {
    sp.exp: ((_ONE, _ONE),),
    sp.cosh: ((_HALF, _ONE), (_HALF, -_ONE)),
    sp.sinh: ((_HALF, _ONE), (-_HALF, -_ONE)),
    sp.cos: ((_HALF, sp.I), (_HALF, -sp.I)),
    sp.sin: ((-sp.I / 2, sp.I), (sp.I / 2, -sp.I)),
}


class Gate(NamedTuple):
    """Phi((slope x + offset) / sqrt(noise)). With no noise it is a step, of slope 1 or -1."""

    slope: sp.Expr
    offset: sp.Expr
    noise: sp.Expr

    def flipped(self) -> "Gate":
        """1 less this gate."""
        return Gate(-self.slope, -self.offset, self.noise)

    def as_expr(self) -> sp.Expr:
        return NormalCDF(self.slope * x + self.offset, self.noise)


class Shape(NamedTuple):
    """exp(a x^2 + b x + c) gate(x)."""

    a: sp.Expr = _ZERO
    b: sp.Expr = _ZERO
    c: sp.Expr = _ZERO
    gate: Gate | None = None

    @property
    def exponent(self) -> sp.Expr:
        return self.a * x**2 + self.b * x + self.c

    @property
    def bare(self) -> "Shape":
        return self._replace(gate=None)


PLAIN = Shape()
Polynomial = dict[int, sp.Expr]
Form = dict[Shape, Polynomial]
Term = tuple[Shape, int, sp.Expr]


class _Outside(Exception):
    """The expression is not of this family."""


@lru_cache(maxsize=512)
def normal_form(expr: sp.Expr) -> Form | None:
    try:
        return collected(term for old in terms(_form(expr)) for term in _settled(*old))
    except _Outside:
        return None


def terms(form: Form) -> Iterator[Term]:
    return ((shape, n, weight) for shape, poly in form.items() for n, weight in poly.items())


def collected(parts: Iterable[Term]) -> Form:
    sums: dict[tuple[Shape, int], list[sp.Expr]] = defaultdict(list)
    for shape, n, weight in parts:
        sums[shape, n].append(weight)
    form: Form = {}
    for (shape, n), weights in sums.items():
        if (total := sp.Add(*weights)) != 0:
            form.setdefault(shape, {})[n] = total
    return form


def split_complex(value: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The real and imaginary parts of an expanded value whose symbols are real."""
    if not value.has(sp.I):
        return value, _ZERO
    real, rest = value.as_independent(sp.I, as_Add=True)
    return real, rest.xreplace({sp.I: _ONE})


def as_expr(form: Form) -> sp.Expr:
    return sp.Add(
        *(
            sp.Add(*(weight * x**n for n, weight in poly.items()))
            * sp.exp(shape.exponent)
            * (shape.gate.as_expr() if shape.gate else 1)
            for shape, poly in form.items()
        )
    )


def _times(u: sp.Expr, v: sp.Expr) -> sp.Expr:
    if u.is_Add or v.is_Add:
        return sp.Add(*(p * q for p in sp.Add.make_args(u) for q in sp.Add.make_args(v)))
    return u * v


def _settled(shape: Shape, n: int, weight: sp.Expr) -> Iterator[Term]:
    """Move c into the weight where the term does not oscillate, or is a polynomial."""
    if not shape.b.has(sp.I):
        (level, phase), (real, imaginary) = split_complex(shape.c), split_complex(weight)
        weight = real * sp.cos(phase) - imaginary * sp.sin(phase) if phase != 0 else real
        if shape.a == shape.b == 0:
            weight, level = weight * sp.exp(level), _ZERO
        shape = shape._replace(c=level)
    yield shape, n, weight


def _form(expr: sp.Expr) -> Form:
    if not expr.has_free(x):
        return collected([(PLAIN, 0, expr)])
    if expr == x:
        return {PLAIN: {1: _ONE}}
    if expr.is_Add:
        return collected(term for part in expr.args for term in terms(_form(part)))
    if is_gated(expr):
        return _gated(expr)
    if expr.is_Mul:
        return reduce(_product, map(_form, expr.args))
    if expr.is_Pow and not expr.base.has_free(x):
        return _exponential(sp.exp, expr.exp * sp.log(expr.base))
    if expr.is_Pow:
        return _power(_form(expr.base), expr.exp)
    if type(expr) in _EXPONENTIALS:
        return _exponential(type(expr), expr.args[0])
    if isinstance(expr, sp.erf | sp.erfc):
        return _error_function(expr)
    if isinstance(expr, NormalCDF):
        return _form(expr.rewrite(sp.erf))
    raise _Outside


def _product(first: Form, second: Form) -> Form:
    sizes = [sum(len(sp.Add.make_args(w)) for _, _, w in terms(form)) for form in (first, second)]
    limits.require(sizes[0] * sizes[1], limits.TERMS, "The number of terms in f, multiplied out,")
    parts = []
    for s, p in first.items():
        for t, q in second.items():
            if s.gate and t.gate:
                raise _Outside
            shape = Shape(s.a + t.a, s.b + t.b, s.c + t.c, s.gate or t.gate)
            parts += [(shape, m + n, _times(u, v)) for m, u in p.items() for n, v in q.items()]
    return collected(parts)


def _power(base: Form, exponent: sp.Expr) -> Form:
    if exponent.is_Integer and exponent > 0:
        if exponent == 1:
            return base
        square = _power(_product(base, base), exponent // 2)
        return _product(square, base) if exponent % 2 else square
    if len(single := list(terms(base))) == 1 and not exponent.has_free(x):
        shape, n, weight = single[0]
        if not n and not shape.gate and not shape.exponent.has(sp.I):
            return {
                Shape(*(sp.expand(part * exponent) for part in shape[:3])): {0: weight**exponent}
            }
    raise _Outside


def _exponential(kind: type, argument: sp.Expr) -> Form:
    inner = _form(argument)
    poly = inner.get(PLAIN, {})
    most = 1 if kind in (sp.sin, sp.cos) else 2
    if set(inner) - {PLAIN} or max(poly, default=0) > most or argument.has(sp.I):
        raise _Outside
    return collected(
        (Shape(*(_times(turn, poly.get(n, _ZERO)) for n in (2, 1, 0))), 0, weight)
        for weight, turn in _EXPONENTIALS[kind]
    )


def _error_function(expr: sp.Expr) -> Form:
    line = linear(expr.args[0])
    if line is None:
        raise _Outside
    scale, slope = line[0].as_independent(*line[0].free_symbols, as_Add=False)
    if line[0].is_number or line[0].is_positive:
        scale, slope = line[0], _ONE
    size = scale * sign_of(scale)
    gate = Gate(slope * sign_of(scale), sp.expand(line[1] / size), 1 / (2 * size**2))
    if isinstance(expr, sp.erfc):
        return {Shape(gate=gate.flipped()): {0: sp.Integer(2)}}
    return {Shape(gate=gate): {0: sp.Integer(2)}, PLAIN: {0: -_ONE}}


def _gated(expr: sp.Expr) -> Form:
    """The leftmost piece, and at each threshold a step of the change there."""
    whole = pieces(expr)
    if whole is None or any(map(is_gated, whole.values)):
        raise _Outside
    forms = [_form(value) for value in whole.values]
    parts = list(terms(forms[0]))
    for cut, before, after in zip(whole.cuts, forms, forms[1:]):
        change = collected([*terms(after), *((s, n, -w) for s, n, w in terms(before))])
        parts += terms(_product(change, {Shape(gate=Gate(_ONE, -cut, _ZERO)): {0: _ONE}}))
    return collected(parts)


def oriented(form: Form) -> Form:
    """The same function, with each gate facing the way that leaves the shortest formula.

    ELU's exponential becomes one gated term, not the difference of two; a clipper's two steps
    face outward, so that their terms merge.
    """
    parts: list[Term] = []
    groups: dict[Shape, Form] = defaultdict(dict)
    for shape, poly in form.items():
        groups[shape.bare][shape] = poly
    for bare, group in groups.items():
        gated = [shape for shape in group if shape.gate]
        mirrored = [
            shape
            for shape in gated
            if shape.gate
            and not shape.gate.offset.could_extract_minus_sign()
            and shape.gate.offset != 0
            and bare._replace(gate=shape.gate._replace(offset=-shape.gate.offset)) in group
        ]
        choices = [_flipped(group, chosen) for chosen in (mirrored, gated)]
        fewer = not mirrored and len(choices[1].get(bare, ())) < len(group.get(bare, ()))
        parts += terms(choices[fewer])
    return collected(parts)


def _flipped(group: Form, chosen: list[Shape]) -> Form:
    parts = []
    for shape, n, weight in terms(group):
        if shape.gate and shape in chosen:
            parts += [
                (shape.bare, n, weight),
                (shape._replace(gate=shape.gate.flipped()), n, -weight),
            ]
        else:
            parts.append((shape, n, weight))
    return collected(parts)


def reaches_infinity(form: Form, bare: Shape) -> bool:
    """Whether this exponential survives its gates, on at least one side."""
    return any(
        collected(
            (bare, n, weight)
            for shape, n, weight in terms(form)
            if shape.bare == bare
            and (not shape.gate or shape.gate.slope.could_extract_minus_sign() == leftward)
        )
        for leftward in (False, True)
    )

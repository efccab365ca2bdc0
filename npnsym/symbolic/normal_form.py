"""A function as a sum of terms polynomial(X) * exp(quadratic(X)) * gates.

The quadratic may be complex, which covers sines and chirps. `rules/stein.py` integrates any such
term against a Gaussian.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from operator import add
from typing import NamedTuple

import sympy as sp

from npnsym.analysis.lines import Line, Variables, has_gate, line_of, ridge_of
from npnsym.analysis.pieces import pieces
from npnsym.errors import InputError
from npnsym.inputs import limits
from npnsym.special.normal import NormalCDF
from npnsym.symbolic.cells import Cells
from npnsym.symbolic.gates import Gate, Gates, Outside, in_order, independent
from npnsym.symbols import x

MOST_GATES = 5  # in a term. Stein's rule may take one off, and four leave Phi_4.

_ZERO, _ONE, _HALF = sp.S.Zero, sp.S.One, sp.S.Half
# Each function as a sum of weight * exp(turn * u).
_EXPONENTIALS = {
    sp.exp: ((_ONE, _ONE),),
    sp.cosh: ((_HALF, _ONE), (_HALF, -_ONE)),
    sp.sinh: ((_HALF, _ONE), (-_HALF, -_ONE)),
    sp.cos: ((_HALF, sp.I), (_HALF, -sp.I)),
    sp.sin: ((-sp.I / 2, sp.I), (sp.I / 2, -sp.I)),
}

Powers = tuple[int, ...]  # of each variable
Polynomial = dict[Powers, sp.Expr]
Exponent = tuple[tuple[Powers, sp.Expr], ...]  # a polynomial of degree 2 at most, in order


class Kernel(NamedTuple):
    """exp(exponent) times the gates: a term, less its polynomial."""

    exponent: Exponent = ()
    gates: Gates = ()

    @property
    def bare(self) -> "Kernel":
        return Kernel(self.exponent)

    def of_degree(self, degree: int) -> Polynomial:
        return {powers: c for powers, c in self.exponent if sum(powers) == degree}

    def coefficient(self, degree: int) -> sp.Expr:
        """In one variable, or of degree 0."""
        return next(iter(self.of_degree(degree).values()), _ZERO)

    @property
    def frequency(self) -> sp.Expr:
        """The first imaginary part among its coefficients that are not constant, or else 0."""
        parts = (split_complex(c)[1] for powers, c in self.exponent if any(powers))
        return next((part for part in parts if part != 0), _ZERO)

    def as_expr(self, variables: Sequence[sp.Expr]) -> sp.Expr:
        gates = (gate.as_expr(variables) for gate in self.gates)
        return sp.Mul(sp.exp(polynomial_expr(dict(self.exponent), variables)), *gates)


PLAIN = Kernel()
Form = dict[Kernel, Polynomial]
Term = tuple[Kernel, Powers, sp.Expr]


@lru_cache(maxsize=512)
def normal_form(expr: sp.Expr, variables: Variables = (x,)) -> Form | None:
    """None where `expr` is outside the family."""
    try:
        return collected(_settled(*term) for term in terms(_Reader(variables).form(expr)))
    except Outside:
        return None


def terms(form: Form) -> Iterator[Term]:
    return ((kernel, n, weight) for kernel, poly in form.items() for n, weight in poly.items())


def collected(parts: Iterable[Term]) -> Form:
    sums: dict[tuple[Kernel, Powers], list[sp.Expr]] = defaultdict(list)
    for kernel, n, weight in parts:
        sums[kernel, n].append(weight)
    form: Form = {}
    for (kernel, n), weights in sums.items():
        if (total := sp.Add(*weights)) != 0:
            form.setdefault(kernel, {})[n] = total
    return form


def most_gates(form: Form) -> int:
    return max((len(kernel.gates) for kernel in form), default=0)


def split_complex(value: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The real and imaginary parts of an expanded value whose symbols are real."""
    if not value.has(sp.I):
        return value, _ZERO
    real, rest = value.as_independent(sp.I, as_Add=True)
    return real, rest.xreplace({sp.I: _ONE})


def polynomial_expr(poly: Polynomial, variables: Sequence[sp.Expr]) -> sp.Expr:
    return sp.Add(*(sp.Mul(c, *map(pow, variables, powers)) for powers, c in poly.items()))


def as_expr(form: Form, variables: Sequence[sp.Expr] = (x,)) -> sp.Expr:
    return sp.Add(
        *(polynomial_expr(poly, variables) * k.as_expr(variables) for k, poly in form.items())
    )


def exponent_sum(first: Exponent, second: Exponent) -> Exponent:
    if not (first and second):
        return first or second
    total = dict(first)
    for powers, c in second:
        total[powers] = total.get(powers, _ZERO) + c
    return tuple((powers, total[powers]) for powers in sorted(total) if total[powers] != 0)


def _times(u: sp.Expr, v: sp.Expr) -> sp.Expr:
    if u.is_Add or v.is_Add:
        return sp.Add(*(p * q for p in sp.Add.make_args(u) for q in sp.Add.make_args(v)))
    return u * v


def _settled(kernel: Kernel, n: Powers, weight: sp.Expr) -> Term:
    """Move the constant into the weight where the term does not oscillate, or is a polynomial."""
    if kernel.frequency != 0:
        return kernel, n, weight
    moving = tuple((powers, c) for powers, c in kernel.exponent if any(powers))
    (level, phase), (real, imaginary) = split_complex(kernel.coefficient(0)), split_complex(weight)
    weight = real * sp.cos(phase) - imaginary * sp.sin(phase) if phase != 0 else real
    if level != 0 and moving:
        moving = (((0,) * len(n), level), *moving)
    elif level != 0:
        weight *= sp.exp(level)
    return Kernel(moving, kernel.gates), n, weight


def _product(first: Form, second: Form) -> Form:
    sizes = [sum(len(sp.Add.make_args(w)) for _, _, w in terms(form)) for form in (first, second)]
    limits.require(sizes[0] * sizes[1], limits.TERMS, "The number of terms in f, multiplied out,")
    parts = []
    for s, p in first.items():
        for t, q in second.items():
            exponent = exponent_sum(s.exponent, t.exponent)
            products = [
                (tuple(map(add, m, n)), _times(u, v)) for m, u in p.items() for n, v in q.items()
            ]
            for gates, share in independent(in_order(s.gates + t.gates)).items():
                if len(gates) > MOST_GATES:
                    raise Outside
                kernel = Kernel(exponent, gates)
                parts += [(kernel, n, w if share == 1 else _times(share, w)) for n, w in products]
    return collected(parts)


class _Reader:
    def __init__(self, variables: Variables) -> None:
        self._variables, self._constant = variables, (0,) * len(variables)

    def form(self, expr: sp.Expr) -> Form:
        if not expr.has_free(*self._variables):
            return collected([(PLAIN, self._constant, expr)])
        if expr in self._variables:
            return {PLAIN: {tuple(int(v == expr) for v in self._variables): _ONE}}
        if expr.is_Add:
            return collected(term for part in expr.args for term in terms(self.form(part)))
        if has_gate(expr, self._variables) and (form := self._pieced(expr)) is not None:
            return form
        if expr.is_Mul:
            return reduce(_product, map(self.form, expr.args))
        if expr.is_Pow and not expr.base.has_free(*self._variables):
            return self._exponential(sp.exp, expr.exp * sp.log(expr.base))
        if expr.is_Pow:
            return self._power(self.form(expr.base), expr.exp)
        if type(expr) in _EXPONENTIALS:
            return self._exponential(type(expr), expr.args[0])
        if isinstance(expr, sp.erf | sp.erfc):
            return self._error_function(expr)
        if isinstance(expr, NormalCDF):
            return self.form(expr.rewrite(sp.erf))
        raise Outside

    def _gates(self, gates: Gates) -> Form:
        return {Kernel(gates=gates): {self._constant: _ONE}}

    def _power(self, base: Form, exponent: sp.Expr) -> Form:
        if exponent.is_Integer and exponent > 0:
            if exponent == 1:
                return base
            square = self._power(_product(base, base), exponent // 2)
            return _product(square, base) if exponent % 2 else square
        if len(single := list(terms(base))) == 1 and not exponent.has_free(*self._variables):
            kernel, n, weight = single[0]
            if not (any(n) or kernel.gates or any(c.has(sp.I) for _, c in kernel.exponent)):
                raised = tuple((powers, sp.expand(c * exponent)) for powers, c in kernel.exponent)
                return {Kernel(raised): {n: weight**exponent}}
        raise Outside

    def _exponential(self, kind: type, argument: sp.Expr) -> Form:
        inner = self.form(argument)
        poly = inner.get(PLAIN, {})
        if set(inner) - {PLAIN} or max(map(sum, poly), default=0) > 2 or argument.has(sp.I):
            raise Outside
        return collected(
            (
                Kernel(tuple((n, _times(turn, poly[n])) for n in sorted(poly))),
                self._constant,
                weight,
            )
            for weight, turn in _EXPONENTIALS[kind]
        )

    def _error_function(self, expr: sp.Expr) -> Form:
        line = line_of(expr.args[0], self._variables)
        if line is None or not any(line.slopes):
            raise Outside
        gate, two = Gate.of(line, _HALF), {self._constant: sp.Integer(2)}
        if isinstance(expr, sp.erfc):
            return {Kernel(gates=(gate.flipped(),)): two}
        return {Kernel(gates=(gate,)): two, PLAIN: {self._constant: -_ONE}}

    def _pieced(self, expr: sp.Expr) -> Form | None:
        """None for a product that is better multiplied out."""
        is_product = expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and expr.exp > 0)
        if ridge := ridge_of(expr, self._variables):
            try:
                return self._staircase(ridge.f, ridge.slopes)
            except InputError:  # each factor alone may not need its thresholds in order
                if not is_product:
                    raise
        if is_product:
            return None
        cells = list(Cells(self._variables).of(expr))
        forms = (_product(self.form(value), self._gates(steps)) for steps, value in cells)
        return collected(term for form in forms for term in terms(form))

    def _staircase(self, f: sp.Expr, slopes: tuple[sp.Expr, ...]) -> Form:
        """The leftmost piece, and at each threshold a step of the change there."""
        whole = pieces(f)
        if whole is None or any(has_gate(value, (x,)) for value in whole.values):
            raise Outside
        u = Line(slopes, _ZERO).at(self._variables)
        forms = [self.form(value if u == x else value.xreplace({x: u})) for value in whole.values]
        parts = list(terms(forms[0]))
        for cut, before, after in zip(whole.cuts, forms, forms[1:]):
            change = collected([*terms(after), *((k, n, -w) for k, n, w in terms(before))])
            step = Gate(slopes, -cut) if u == x else Gate.of(Line(slopes, -cut))
            parts += terms(_product(change, self._gates((step,))))
        return collected(parts)


def oriented(form: Form) -> Form:
    """The same function, with each lone gate facing the way that leaves the shortest formula.

    ELU's exponential becomes one gated term, not the difference of two; a clipper's two steps
    face outward, so that their terms merge.
    """
    parts: list[Term] = []
    groups: dict[Kernel, Form] = defaultdict(dict)
    for kernel, poly in form.items():
        groups[kernel.bare][kernel] = poly
    for bare, group in groups.items():
        lone = {kernel: kernel.gates[0] for kernel in group if len(kernel.gates) == 1}
        mirrored = [
            kernel
            for kernel, gate in lone.items()
            if not gate.offset.could_extract_minus_sign()
            and gate.offset != 0
            and bare._replace(gates=(gate._replace(offset=-gate.offset),)) in group
        ]
        choices = [_flipped(group, chosen) for chosen in (mirrored, list(lone))]
        fewer = not mirrored and len(choices[1].get(bare, ())) < len(group.get(bare, ()))
        parts += terms(choices[fewer])
    return collected(parts)


def _flipped(group: Form, chosen: list[Kernel]) -> Form:
    parts = []
    for kernel, n, weight in terms(group):
        if kernel in chosen:
            opposite = kernel._replace(gates=(kernel.gates[0].flipped(),))
            parts += [(kernel.bare, n, weight), (opposite, n, -weight)]
        else:
            parts.append((kernel, n, weight))
    return collected(parts)

"""A function of one variable, split into the parts that each rule can solve."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import sympy as sp

from npnsym.inputs.forms import is_abstract
from npnsym.symbolic.forms import monomial_form, power_form, rational_form
from npnsym.symbolic.normal_form import (
    PLAIN,
    Form,
    Kernel,
    collected,
    most_gates,
    normal_form,
    oriented,
    polynomial_expr,
    split_complex,
    terms,
)
from npnsym.symbols import x


class Kind(Enum):
    POLYNOMIAL = auto()  # its form is the weight of each power
    FAMILY = auto()  # a normal form. With a gate, it holds the polynomial too.
    MONOMIAL = auto()  # a symbolic power
    POWERS = auto()
    RATIONAL = auto()
    REST = auto()


class Part(NamedTuple):
    kind: Kind
    expr: sp.Expr
    form: Any = None


@lru_cache(maxsize=512)
def parts_of(expr: sp.Expr) -> tuple[Part, ...]:
    """They add up to `expr`. There is one at least."""
    found = [_classified(term) for term in _summands(expr)]
    # A growing Gaussian that a gate cuts off has moments where the tilt has none.
    whole = _sum_of(part for part in found if part.kind is Kind.FAMILY)
    cut_off = {k.bare for k in whole if may_grow(k) and not _reaches_infinity(whole, k.bare)}
    dropped = [p for p in found if p.kind is Kind.FAMILY and any(k.bare in cut_off for k in p.form)]
    rest = [part.expr for part in found if part.kind is Kind.REST]
    rest += [sp.factor_terms(sp.Add(*(part.expr for part in dropped)))] if dropped else []
    # A pole may cancel against the rest, as in 1/x^2 - cos(x)/x^2.
    poles = [p for p in found if rest and p.kind is Kind.POWERS and p.form.has_pole]
    rest += [part.expr for part in poles]
    kept = [p for p in found if p.kind is not Kind.REST and p not in dropped + poles]
    parts = [
        *_family([part for part in kept if part.kind is Kind.FAMILY]),
        *(part for part in kept if part.kind in (Kind.MONOMIAL, Kind.RATIONAL)),
        *_powers([part for part in kept if part.kind is Kind.POWERS]),
        *([Part(Kind.REST, sp.Add(*rest))] if rest else []),
    ]
    return tuple(parts) or (Part(Kind.POLYNOMIAL, sp.S.Zero, {}),)


def only(kind: Kind, expr: sp.Expr) -> Any:
    """The form of `expr`, if it is all of that kind."""
    first, *others = parts_of(expr)
    return first.form if first.kind is kind and not others else None


def kinds_of(expr: sp.Expr) -> set[Kind]:
    return {part.kind for part in parts_of(expr)}


def has_quick_formula(expr: sp.Expr, zero_mean: bool) -> bool:
    """Whether its pair moments need no function that is slower to evaluate than Phi_2."""

    def is_quick(part: Part) -> bool:
        if part.kind is Kind.FAMILY:
            chirps = any(kernel.coefficient(2).has(sp.I) for kernel in part.form)
            return most_gates(part.form) < 2 and not chirps
        is_centred = part.kind is Kind.POWERS and zero_mean and part.form.centre == 0
        return is_centred or part.kind is Kind.POLYNOMIAL

    return all(map(is_quick, parts_of(expr)))


def may_grow(kernel: Kernel) -> bool:
    return not split_complex(kernel.coefficient(2))[0].is_nonpositive


def _classified(term: sp.Expr) -> Part:
    readers: dict[Kind, Any] = {
        Kind.FAMILY: normal_form,
        Kind.MONOMIAL: monomial_form,
        Kind.POWERS: power_form,
        Kind.RATIONAL: rational_form,
    }
    for kind, reader in () if is_abstract(term) and term.has(x) else readers.items():
        if (form := reader(term)) is not None:
            return Part(kind, term, form)
    return Part(Kind.REST, term)


def _sum_of(parts: Any) -> Form:
    return collected(term for part in parts for term in terms(part.form))


def _family(parts: list[Part]) -> Iterator[Part]:
    form, expr = oriented(_sum_of(parts)), sp.Add(*(part.expr for part in parts))
    if PLAIN in form and not most_gates(form):
        polynomial = form.pop(PLAIN)
        plain = polynomial_expr(polynomial, (x,)) if form else expr
        yield Part(Kind.POLYNOMIAL, plain, {n: weight for (n,), weight in polynomial.items()})
        mixed = [part for part in parts if set(part.form) != {PLAIN}]
        left = polynomial_expr(_sum_of(mixed).get(PLAIN, {}), (x,))
        expr = sp.Add(*(part.expr for part in mixed)) - left
    if form:
        yield Part(Kind.FAMILY, expr, form)


def _powers(parts: list[Part]) -> Iterator[Part]:
    """One part for each centre."""
    for centre in dict.fromkeys(part.form.centre for part in parts):
        first, *others = own = [part for part in parts if part.form.centre == centre]
        form = first.form.plus(*(part.form for part in others))
        yield Part(Kind.POWERS, sp.Add(*(part.expr for part in own)), form)


def _reaches_infinity(form: Form, bare: Kernel) -> bool:
    """Whether this exponential survives its gates, on at least one side."""
    return any(
        collected(
            (bare, n, weight)
            for kernel, n, weight in terms(form)
            if kernel.bare == bare
            and all(
                g.slopes[0].could_extract_minus_sign() == leftward
                for g in kernel.gates
                if g.is_step
            )
        )
        for leftward in (False, True)
    )


def _summands(expr: sp.Expr) -> Iterator[sp.Expr]:
    """A product is multiplied out where that frees a part to be solved."""
    merged = []
    for term in sp.Add.make_args(expr):
        spread = multiplied_out(term) if normal_form(term) is None else [term]
        solved = [part for part in spread if len(spread) > 1 and _is_bounded(normal_form(part))]
        merged += spread if solved else [term]
    yield from sp.Add.make_args(sp.Add(*merged))


def multiplied_out(term: sp.Expr) -> list[sp.Expr]:
    """The terms of a product of sums, if they are few."""
    sums = (factor.as_base_exp() for factor in sp.Mul.make_args(term))
    size = sum(len(b.args) * abs(n) for b, n in sums if b.is_Add and n.is_Integer)
    if not 0 < size <= 12:
        return [term]
    return list(sp.Add.make_args(sp.expand(term, deep=False, power_exp=False, log=False)))


def _is_bounded(form: Form | None) -> bool:
    return form is not None and not any(map(may_grow, form))

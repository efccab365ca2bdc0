"""E h(X) in several variables, by the best method that h allows. It uses no closed form."""

from collections.abc import Sequence
from contextlib import suppress

import sympy as sp
from flint import arb, ctx

from npnsym.analysis.precision import ZERO, precision, refined
from npnsym.analysis.problem import Problem
from npnsym.analysis.transform import Transform, transform_of
from npnsym.errors import DivergenceError, InputError, PrecisionError
from npnsym.inputs.laws import MultiNormal
from npnsym.inputs.quantity import Quantity
from npnsym.precise import kibble
from npnsym.precise.backend import compute
from npnsym.precise.hermite import Side
from npnsym.precise.outcome import Method, Outcome
from npnsym.precise.quadrature import Correlation, Quadrature
from npnsym.precise.work import Work
from npnsym.symbols import x

Product = dict[int, sp.Expr]  # a function of x for the variable in each place

_MOST_FACTORS = 4
_MOST_PRODUCTS = 8
_CANCELLED_BITS = 40  # that a series makes up for


def products(h: sp.Expr, law: MultiNormal) -> list[Product] | None:
    """As a short sum of products of functions of one variable each, if it is written so."""
    if (whole := _product(h, law)) is not None:
        return [whole]
    terms = [own for term in sp.Add.make_args(h) if (own := _product(term, law)) is not None]
    return terms if len(terms) == len(sp.Add.make_args(h)) <= _MOST_PRODUCTS else None


def _product(h: sp.Expr, law: MultiNormal) -> Product | None:
    scale, h = h.as_independent(*law.variables, as_Add=False)
    found: Product = {}
    for factor in sp.Mul.make_args(h):
        places = [k for k, v in enumerate(law.variables) if factor.has_free(v)] or [0]
        if len(places) > 1:
            if not (isinstance(factor, sp.Abs | sp.sign) and factor.args[0].is_Mul):
                return None
            return _product(
                scale * h / factor * sp.Mul(*map(factor.func, factor.args[0].args)), law
            )
        own = factor.xreplace({law.variables[places[0]]: x})
        found[places[0]] = found.get(places[0], scale if not found else sp.S.One) * own
    return found if len(found) <= _MOST_FACTORS else None


def joint_mean(h: sp.Expr, law: MultiNormal, bits: int, share: float = 1) -> Outcome:
    """Its ball may fall short of `bits`."""
    if terms := products(h, law):
        with suppress(PrecisionError, DivergenceError, InputError):
            outcomes = [_of_product(term, law, bits + 2 * len(terms), share) for term in terms]
            with precision(bits + 64):
                total = sum((outcome.ball for outcome in outcomes), ZERO)
            return Outcome(total, outcomes[0].method, proved=all(o.proved for o in outcomes))
    from npnsym.precise.nested import integral  # it needs NumPy

    if (
        bits > integral.FLOAT_BITS + 4
        and 2 < integral.dimension(h, law) <= integral.MOST_DIMENSIONS
    ):
        raise beyond_floats()
    return Outcome(integral.mean(h, law, bits, True, share), Method.PANELS, proved=False)


def beyond_floats() -> PrecisionError:
    return PrecisionError(
        "This needs an integral in three or four dimensions, which gives some 12 digits. "
        "Ask for dps=10."
    )


def _of_product(term: Product, law: MultiNormal, bits: int, share: float) -> Outcome:
    places, factors = list(term), [transform_of(f) for f in term.values()]
    if len(places) > 2:
        return _by_series(factors, law.marginal(places), bits, share)
    problem = Problem(factors[0], factors[-1], law.pair(places[0], places[-1]), {})
    quantity = Quantity.PRODUCT_MOMENT if len(places) == 2 else Quantity.EXPECTATION
    outcome = compute(quantity, problem, bits, Method.PANELS, is_zero=lambda: True, share=share)
    if outcome.ball.contains(0):
        return compute(
            quantity, problem, 2 * bits, Method.PANELS, is_zero=lambda: True, share=share
        )
    return outcome


def _by_series(factors: Sequence[Transform], law: MultiNormal, bits: int, share: float) -> Outcome:
    places = range(len(factors))
    if any(law.cov[k][k] == 0 for k in places):
        raise PrecisionError("Mehler's series needs variances above 0.")
    for k, f in enumerate(factors):
        f.require_moment(2, law.normal(k))
    sides = [Side(f.enclosable, law.normal(k)) for k, f in enumerate(factors)]

    def correlation(i: int, j: int) -> arb:
        return (
            ZERO
            if i == j or law.cov[i][j] == 0
            else Correlation.of(law.pair(i, j), ctx.prec + 32).value
        )

    def attempt() -> arb:
        rho = [[correlation(i, j) for j in places] for i in places]
        return kibble.series(sides, rho, Quadrature(ctx.prec - 8, work))

    with Work(bits, share) as work:
        return Outcome(
            refined(attempt, bits, 24 + _CANCELLED_BITS), Method.HERMITE, proved=work.proved
        )

"""The derived formulas that the float routes use, each derived once."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

import sympy as sp

from npnsym.analysis.pieces import pieces
from npnsym.analysis.transform import Transform
from npnsym.errors import InputError
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.special.base import Special
from npnsym.special.bivariate import BivariateNormalCDF
from npnsym.special.gram import GramRoot
from npnsym.symbolic import moments
from npnsym.symbolic.engine import expect, series
from npnsym.symbolic.normal_form import normal_form
from npnsym.symbolic.parts import Kind, has_quick_formula, only
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.symbols import mu_i, mu_j, sigma_ii, sigma_ij, sigma_jj

PAIR = (sigma_ii, sigma_jj, sigma_ij, mu_i, mu_j)
SHORT_ORDER = 4
SINGLE = (sigma_ii, mu_i)
CORRELATION = sp.Dummy("r", real=True)
_SINE = sp.Dummy("w", positive=True)
_MOST_RADIANS = 40  # in a deviation
_MOST_KINKS = 5  # past which quadrature is quicker than a term for each pair of them


@lru_cache(maxsize=1024)
def is_solvable(f: Any, shifted: bool) -> bool:
    with suppress(InputError):
        whole = pieces(f.expr) if isinstance(f, Transform) else None
        is_short = whole is not None and len(whole.cuts) <= _MOST_KINKS
        return is_short and has_quick_formula(f.expr, not shifted)
    return False


@lru_cache(maxsize=1024)
def covariance(f: Any, g: Any, shifted: bool, end: int = 0) -> sp.Expr | None:
    """tau in `PAIR`, if it has a closed form; at a correlation of `end`, if that is 1 or -1."""
    cov = end * sp.sqrt(sigma_ii * sigma_jj) if end else sigma_ij
    gaussian = NormalPair(sigma_ii, sigma_jj, cov, mu_i * int(shifted), mu_j * int(shifted))
    with suppress(InputError):
        if is_solvable(f, shifted) and is_solvable(g, shifted):
            formula = expect(moments.pair_goal(f, g, gaussian)).value
            return formula if is_closed_form(formula) else None
    return None


@lru_cache(maxsize=1024)
def short_series(f: Any, g: Any, shifted: bool) -> sp.Expr | None:
    """tau to the power `SHORT_ORDER` of the covariance, which does not cancel at a tiny one."""
    gaussian = NormalPair(sigma_ii, sigma_jj, sigma_ij, mu_i * int(shifted), mu_j * int(shifted))
    with suppress(InputError):
        if is_solvable(f, shifted) and is_solvable(g, shifted):
            return series(moments.pair_goal(f, g, gaussian), range(1, SHORT_ORDER + 1)).value
    return None


def statistics(f: Any, shifted: bool, is_variance: bool) -> Iterator[sp.Expr]:
    """The mean or the variance of f, in `SINGLE`; and then in forms for extreme variances."""
    if not is_solvable(f, shifted):
        return
    normal = Normal(sigma_ii, mu_i * int(shifted))
    yield (plain := (moments.variance if is_variance else moments.derivative)(f, normal).value)
    if (spread := in_exponentials(plain)) is not None:
        yield spread
    if (
        is_variance
        and (pair := covariance(f, f, shifted)) is not None
        and pair.has(sp.cosh, sp.exp)
        and not pair.has(Special)
    ):
        own = in_its_correlation(pair)
        formula = own.formula.xreplace({CORRELATION: sigma_ij * own.scale})
        yield formula.xreplace({sigma_ij: sigma_ii, sigma_jj: sigma_ii, mu_j: mu_i})


@lru_cache(maxsize=256)
def in_exponentials(formula: sp.Expr | None) -> sp.Expr | None:
    """With one exponential in each term, where a factor of it would overflow."""
    if formula is None or not formula.has(sp.sinh, sp.cosh) or formula.has(Special):
        return None
    spread = sp.expand_mul(formula.rewrite([sp.sinh, sp.cosh], sp.exp))
    joined = sp.Add(*(sp.powsimp(term, combine="exp") for term in sp.Add.make_args(spread)))
    return None if joined == formula else joined


class Correlated(NamedTuple):
    """A formula in `CORRELATION`, which is the covariance times `scale`."""

    formula: sp.Expr
    scale: sp.Expr


@lru_cache(maxsize=256)
def in_its_correlation(formula: sp.Expr) -> Correlated:
    """Every part then sees the same rounded correlation, so that near 1 their errors cancel.

    Near 0, each function that starts at 1 has that 1 taken off.
    """
    r, plain = CORRELATION, formula.replace(GramRoot, lambda c, p: sp.sqrt(p - c**2))
    arcs = {
        abs(arc.args[0].as_coeff_Mul()[0]) * arc.args[0].as_coeff_Mul()[1]
        for arc in plain.atoms(sp.asin, sp.acos)
    }
    scale = arcs.pop() / sigma_ij if len(arcs) == 1 else sp.S.One
    scale = sp.S.One if scale.has(sigma_ij) else scale

    def factored(total: sp.Expr) -> sp.Expr:
        rest = sp.cancel(total / (1 - r**2))
        return total if rest.has(r) else sp.factor(rest) * _SINE**2

    whole = plain.xreplace({sigma_ij: r / scale})
    whole = whole.replace(lambda e: e.is_Add and e.has(r**2) and e.is_polynomial(r), factored)
    whole = sp.factor_terms(whole).replace(lambda e: e.is_Add, _less_one)
    return Correlated(whole.xreplace({_SINE: sp.sqrt((1 - r) * (1 + r))}), scale)


def _minus_one(call: sp.Expr) -> sp.Expr | None:
    if call == _SINE:
        return -(CORRELATION**2) / (1 + _SINE)
    if not isinstance(call, sp.cosh | sp.exp):
        return None
    half = call.args[0] / 2
    return 2 * sp.sinh(half) * (sp.sinh(half) if isinstance(call, sp.cosh) else sp.exp(half))


def _less_one(total: sp.Expr) -> sp.Expr:
    for term in total.args:
        weight, call = term.as_independent(CORRELATION, _SINE, as_Add=False)
        if -weight in total.args and (small := _minus_one(call)) is not None:
            return total - term + weight + weight * small
    return total


@lru_cache(maxsize=256)
def widest_for_series(f: Transform) -> float:
    """Past this deviation a wave has no use for a series, and has a formula."""
    form = normal_form(f.expr) if is_solvable(f, True) else None
    fastest = max((abs(float(kernel.frequency)) for kernel in form or ()), default=0)
    return _MOST_RADIANS / fastest if fastest else inf


@lru_cache(maxsize=256)
def is_homogeneous(f: Transform) -> bool:
    """Then the correlation of Y does not depend on the variances, at zero means."""
    with suppress(InputError):
        form = only(Kind.POWERS, f.expr)
        powers = (
            {(power.p, power.logs) for power in form.weights}
            if form and form.centre == 0
            else set()
        )
        return len(powers) == 1 and not powers.pop()[1]
    return False


def is_elementary(f: Any, shifted: bool) -> bool:
    formula = covariance(f, f, shifted)
    return formula is not None and not formula.has(BivariateNormalCDF, sp.hyper)

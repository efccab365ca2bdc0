"""The derived formulas that the float routes use, each derived once."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import sympy as sp

from npnsym.analysis.transform import Transform
from npnsym.errors import InputError
from npnsym.inputs.laws import Normal, NormalPair
from npnsym.symbolic import moments
from npnsym.symbolic.engine import expect, series
from npnsym.symbolic.parts import has_quick_formula
from npnsym.symbolic.unevaluated.moment import is_closed_form
from npnsym.symbols import mu_i, mu_j, sigma_ii, sigma_ij, sigma_jj

PAIR = (sigma_ii, sigma_jj, sigma_ij, mu_i, mu_j)
SHORT_ORDER = 4
SINGLE = (sigma_ii, mu_i)


@lru_cache(maxsize=1024)
def is_solvable(f: Any, shifted: bool) -> bool:
    with suppress(InputError):
        return isinstance(f, Transform) and has_quick_formula(f.expr, not shifted)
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


def of_one(f: Transform, shifted: bool, k: int | None) -> sp.Expr:
    """In `SINGLE`: the variance of f, or with k the mean of that derivative."""
    normal = Normal(sigma_ii, mu_i * int(shifted))
    return (
        moments.variance(f, normal) if k is None else moments.derivative(f, normal, sp.Integer(k))
    ).value

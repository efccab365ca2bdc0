"""Which moment a recent closed form is of. Where it cancels in floats, that has other routes."""

from typing import NamedTuple

import sympy as sp

from npnsym.analysis.problem import Problem

_MOST = 256


class Origin(NamedTuple):
    problem: Problem
    is_centred: bool


_ORIGINS: dict[sp.Expr, Origin] = {}


def remember(formula: sp.Expr, origin: Origin) -> sp.Expr:
    _ORIGINS[formula] = origin
    if len(_ORIGINS) > _MOST:
        del _ORIGINS[next(iter(_ORIGINS))]
    return formula


def origin_of(formula: sp.Expr) -> Origin | None:
    return _ORIGINS.get(formula)

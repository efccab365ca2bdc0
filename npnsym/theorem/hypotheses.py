"""What the structure theorem assumes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy as sp

from npnsym.analysis.balls import sign_of
from npnsym.analysis.problem import Problem
from npnsym.analysis.transform import Transform
from npnsym.elementary.table import ODD
from npnsym.errors import DivergenceError, InputError, brief
from npnsym.inputs.laws import STANDARD
from npnsym.inputs.matrices import Array, InputMatrix
from npnsym.precise.power_series import PowerSeries
from npnsym.symbolic.normal_form import normal_form, split_complex


def failures(
    problems: list[Problem], given: InputMatrix, precision: Array, delta: Any
) -> tuple[str, ...]:
    found = [text for f in dict.fromkeys(p.f for p in problems) for text in _failures_of(f)]
    slack = given.slack if given.is_float else 0
    if delta is not None and delta >= 1 - slack:
        found.append(f"delta is not below 1: the norm of precision - I is {float(delta):.4g}")
    diagonal = precision.diagonal()
    for i in np.flatnonzero(abs(diagonal - 1) > slack if given.is_float else diagonal != 1)[:1]:
        found.append(f"the diagonal is not 1: {given.place(i, i)} is {brief(diagonal[i])}")
    return tuple(found)


def _failures_of(f: Transform) -> Iterator[str]:
    """A constant added to f changes no covariance, so it does not count against oddness."""
    if f.symmetry(sp.S.Zero).parity != ODD:
        yield f"f is not odd: {brief(f.expr)}"
    if _has_unbounded_derivatives(f):
        yield f"f has unbounded derivatives at 0: {brief(f.expr)}"


def _has_unbounded_derivatives(f: Transform) -> bool:
    """They are bounded where f is entire, with waves and exponentials of rate at most 1."""
    form = normal_form(f.expr)
    if form is None:
        try:
            growth = PowerSeries(f.expr, STANDARD).growth
        except (DivergenceError, InputError):
            return True
        return growth.rates != {0} or growth.slope > 1 or (growth.slope == 1 and growth.degree > 0)
    for kernel, poly in form.items():
        excess = sign_of(sum(part**2 for part in split_complex(kernel.coefficient(1))) - 1)
        if kernel.gates or kernel.of_degree(2) or excess == 1 or (excess == 0 and any(max(poly))):
            return True
    return False

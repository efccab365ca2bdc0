"""What the structure theorem assumes of f."""

from collections.abc import Iterator

import sympy as sp

from npnsym.arithmetic.program import sign_of
from npnsym.errors import DivergenceError, InputError, brief
from npnsym.inputs.gaussian import STANDARD
from npnsym.inputs.parity import ODD
from npnsym.inputs.transform import Transform
from npnsym.precise.budget import Budget
from npnsym.precise.factor import Factor
from npnsym.precise.power_series import PowerSeries
from npnsym.symbolic.normal_form import normal_form, split_complex


def failures(f: Transform) -> Iterator[str]:
    """A constant added to f changes no covariance, so it does not count against oddness."""
    if f.symmetry(sp.S.Zero).parity != ODD:
        yield f"f is not odd: {brief(f.expr)}"
    if _has_unbounded_derivatives(f):
        yield f"f has unbounded derivatives at 0: {brief(f.expr)}"


def _has_unbounded_derivatives(f: Transform) -> bool:
    """They are bounded where f is entire, and its waves and exponentials have rates of at most 1."""
    form = normal_form(f.expr)
    if form is None:
        try:
            growth = PowerSeries(Factor(f, STANDARD, False), Budget(53)).growth
        except (DivergenceError, InputError):
            return True
        return growth.rates != {0} or growth.slope > 1 or (growth.slope == 1 and growth.degree > 0)
    for shape, poly in form.items():
        excess = sign_of(sum(part**2 for part in split_complex(shape.b)) - 1)
        if shape.gate or shape.a != 0 or excess == 1 or (excess == 0 and max(poly) > 0):
            return True
    return False

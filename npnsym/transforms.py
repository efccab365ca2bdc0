"""Named transforms. Each expands to plain SymPy, and each name also works in text.

>>> import npnsym as ns
>>> ns.transforms.clip(ns.x, -1, 0.5)
Min(1/2, Max(-1, x))
>>> ns.parse("relu(x)") == ns.transforms.relu(ns.x)
True
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import sympy as sp

from npnsym.inputs import named
from npnsym.inputs.forms import read_expression


def _exact(value: Any) -> Any:
    if (
        isinstance(value, Iterable)
        and not isinstance(value, str)
        and getattr(value, "ndim", None) != 0
    ):
        return [_exact(item) for item in value]
    if isinstance(value, float) and abs(value) == float("inf"):
        return sp.oo if value > 0 else -sp.oo
    return read_expression(value, {}, "An argument")


def _public(transform: Callable[..., sp.Expr]) -> Callable[..., sp.Expr]:
    @wraps(transform, assigned=("__name__", "__qualname__", "__doc__"))
    def reading(*args: Any, **kwargs: Any) -> sp.Expr:
        return transform(*map(_exact, args), **{key: _exact(v) for key, v in kwargs.items()})

    return reading


Phi = _public(named.Phi)
cbrt = _public(named.cbrt)
clip = _public(named.clip)
elu = _public(named.elu)
gelu = _public(named.gelu)
hardswish = _public(named.hardswish)
huber = _public(named.huber)
leaky_relu = _public(named.leaky_relu)
mish = _public(named.mish)
phi = _public(named.phi)
quantize = _public(named.quantize)
relu = _public(named.relu)
sigmoid = _public(named.sigmoid)
signed_power = _public(named.signed_power)
silu = _public(named.silu)
soft_threshold = _public(named.soft_threshold)
softplus = _public(named.softplus)
softsign = _public(named.softsign)
step = _public(named.step)

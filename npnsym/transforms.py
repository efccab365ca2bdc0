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

from npnsym.errors import InputError, brief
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


def _option(value: Any) -> bool:
    if value not in (True, False, "tanh", "none"):
        raise InputError(f"approximate is {brief(repr(value))}. Give 'tanh' or 'none'.")
    return value in (True, "tanh")


def _public(transform: Callable[..., sp.Expr]) -> Callable[..., sp.Expr]:
    @wraps(transform, assigned=("__name__", "__qualname__", "__doc__"))
    def reading(*args: Any, **kwargs: Any) -> sp.Expr:
        keywords = {
            key: _option(v) if key == "approximate" else _exact(v) for key, v in kwargs.items()
        }
        first = [keywords.pop("x")] if "x" in keywords else []
        return named.with_keywords(transform, keywords)(*first, *map(_exact, args))

    return reading


Phi = _public(named.Phi)
cbrt = _public(named.cbrt)
celu = _public(named.celu)
clip = _public(named.clip)
elu = _public(named.elu)
gelu = _public(named.gelu)
gelu_tanh = _public(named.gelu_tanh)
hardshrink = _public(named.hardshrink)
hardsigmoid = _public(named.hardsigmoid)
hardswish = _public(named.hardswish)
hardtanh = _public(named.hardtanh)
huber = _public(named.huber)
identity = _public(named.identity)
leaky_relu = _public(named.leaky_relu)
logsigmoid = _public(named.logsigmoid)
mish = _public(named.mish)
phi = _public(named.phi)
prelu = _public(named.prelu)
quantize = _public(named.quantize)
quick_gelu = _public(named.quick_gelu)
relu = _public(named.relu)
relu6 = _public(named.relu6)
selu = _public(named.selu)
sigmoid = _public(named.sigmoid)
signed_power = _public(named.signed_power)
silu = _public(named.silu)
snake = _public(named.snake)
soft_threshold = _public(named.soft_threshold)
softplus = _public(named.softplus)
softshrink = _public(named.softshrink)
softsign = _public(named.softsign)
squared_relu = _public(named.squared_relu)
squareplus = _public(named.squareplus)
step = _public(named.step)
tanhshrink = _public(named.tanhshrink)

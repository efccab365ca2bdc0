"""The named transforms, as plain SymPy. `npnsym.transforms` is their public face."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import signature
from itertools import pairwise
from typing import Any

import sympy as sp

from npnsym.errors import InputError, brief

_SELU_ALPHA = sp.Rational("1.6732632423543772848170429916717")
_SELU_SCALE = sp.Rational("1.0507009873554804934193349852946")
_FOUR = sp.Integer(4)


def _is_pieced(x: sp.Expr) -> bool:
    """SymPy multiplies out the cases of a Piecewise inside a condition, at a huge cost."""
    return bool(x.has(sp.Piecewise))


def relu(x: sp.Expr) -> sp.Expr:
    """max(x, 0)."""
    return sp.Max(x, 0, evaluate=not _is_pieced(x))


def leaky_relu(x: sp.Expr, a: sp.Expr = sp.S.One / 100) -> sp.Expr:
    """x where x > 0, and a x elsewhere."""
    if _is_pieced(x):
        return relu(x) - a * relu(-x)
    return sp.Piecewise((x, x > 0), (a * x, True))


def elu(x: sp.Expr, a: sp.Expr = sp.S.One) -> sp.Expr:
    """x where x > 0, and a (exp(x) - 1) elsewhere."""
    if _is_pieced(x):
        return relu(x) + a * (sp.exp(-relu(-x), evaluate=False) - 1)
    return sp.Piecewise((x, x > 0), (a * (sp.exp(x) - 1), True))


def Phi(x: sp.Expr) -> sp.Expr:
    """The standard normal distribution function."""
    return (1 + sp.erf(x / sp.sqrt(2))) / 2


def phi(x: sp.Expr) -> sp.Expr:
    """The standard normal density."""
    return sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi)


def gelu(x: sp.Expr, *, approximate: bool = False) -> sp.Expr:
    """x Phi(x); or, if `approximate`, `gelu_tanh`."""
    return gelu_tanh(x) if approximate else x * Phi(x)


def gelu_tanh(x: sp.Expr) -> sp.Expr:
    """x (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))) / 2."""
    return x * (1 + sp.tanh(sp.sqrt(2 / sp.pi) * (x + sp.Rational("0.044715") * x**3))) / 2


def quick_gelu(x: sp.Expr) -> sp.Expr:
    """x sigmoid(1.702 x)."""
    return x * sigmoid(sp.Rational("1.702") * x)


def sigmoid(x: sp.Expr) -> sp.Expr:
    """1 / (1 + exp(-x))."""
    return 1 / (1 + sp.exp(-x))


def silu(x: sp.Expr) -> sp.Expr:
    """x sigmoid(x)."""
    return x * sigmoid(x)


def softplus(x: sp.Expr, beta: sp.Expr = sp.S.One) -> sp.Expr:
    """log(1 + exp(beta x)) / beta."""
    if beta != 1:
        return softplus(beta * x) / beta
    # SymPy takes milliseconds to find that these stay as they are.
    return sp.log(1 + sp.exp(x, evaluate=not x.is_Symbol), evaluate=not x.free_symbols)


def softsign(x: sp.Expr) -> sp.Expr:
    """x / (1 + |x|)."""
    return x / (1 + sp.Abs(x))


def mish(x: sp.Expr) -> sp.Expr:
    """x tanh(softplus(x))."""
    return x * sp.tanh(softplus(x))


def step(x: sp.Expr) -> sp.Expr:
    """0 where x < 0 and 1 where x > 0; at 0 it is 1/2."""
    return sp.Heaviside(x)


def clip(x: sp.Expr, a: sp.Expr = -sp.oo, b: sp.Expr = sp.oo) -> sp.Expr:
    """x, held between a and b."""
    if (a - b).is_positive:
        raise InputError(f"clip needs a <= b, and has {brief(a)} > {brief(b)}. Swap them.")
    return sp.Min(sp.Max(x, a), b)


def hardswish(x: sp.Expr) -> sp.Expr:
    """x clip(x + 3, 0, 6) / 6."""
    return x * clip(x + 3, sp.S.Zero, sp.Integer(6)) / 6


def soft_threshold(x: sp.Expr, a: sp.Expr) -> sp.Expr:
    """sign(x) max(|x| - a, 0)."""
    return sp.sign(x) * sp.Max(sp.Abs(x) - a, 0)


def huber(x: sp.Expr, a: sp.Expr = sp.S.One) -> sp.Expr:
    """x^2 / 2 where |x| <= a, and a (|x| - a/2) elsewhere."""
    if _is_pieced(x):
        return (x**2 - relu(sp.Abs(x, evaluate=False) - a) ** 2) / 2
    return sp.Piecewise((x**2 / 2, sp.Abs(x) <= a), (a * (sp.Abs(x) - a / 2), True))


def signed_power(x: sp.Expr, a: sp.Expr) -> sp.Expr:
    """sign(x) |x|^a."""
    return sp.sign(x) * sp.Abs(x) ** a


def cbrt(x: sp.Expr) -> sp.Expr:
    """The real cube root."""
    return signed_power(x, sp.S.One / 3)


def quantize(x: sp.Expr, thresholds: Sequence[sp.Expr], levels: Sequence[sp.Expr]) -> sp.Expr:
    """levels[k] where thresholds[k - 1] <= x < thresholds[k]."""
    if len(levels) != len(thresholds) + 1:
        raise InputError(
            f"quantize has {len(thresholds)} thresholds and {len(levels)} levels. "
            "Give one level more than there are thresholds."
        )
    if any((upper - lower).is_nonpositive for lower, upper in pairwise(thresholds)):
        raise InputError(f"The thresholds {brief(list(thresholds))} must increase. Sort them.")
    if _is_pieced(x):
        steps = zip(thresholds, pairwise(levels))
        return sp.Add(levels[0], *((b - a) * sp.Heaviside(x - t, 1) for t, (a, b) in steps))
    return sp.Piecewise(*zip(levels, [*(x < threshold for threshold in thresholds), True]))


def selu(x: sp.Expr) -> sp.Expr:
    """1.0507... elu(x, 1.6732...), with the constants to 32 digits."""
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


def celu(x: sp.Expr, a: sp.Expr = sp.S.One) -> sp.Expr:
    """x where x > 0, and a (exp(x/a) - 1) elsewhere."""
    if _is_pieced(x):
        return relu(x) + a * (sp.exp(-relu(-x) / a, evaluate=False) - 1)
    return sp.Piecewise((x, x > 0), (a * (sp.exp(x / a) - 1), True))


def prelu(x: sp.Expr, a: sp.Expr = sp.S.One / 4) -> sp.Expr:
    """x where x > 0, and a x elsewhere."""
    return leaky_relu(x, a)


def relu6(x: sp.Expr) -> sp.Expr:
    """x, held between 0 and 6."""
    return clip(x, sp.S.Zero, sp.Integer(6))


def hardtanh(x: sp.Expr, a: sp.Expr = sp.S.NegativeOne, b: sp.Expr = sp.S.One) -> sp.Expr:
    """x, held between a and b."""
    return clip(x, a, b)


def hardsigmoid(x: sp.Expr) -> sp.Expr:
    """relu6(x + 3) / 6."""
    return relu6(x + 3) / 6


def hardshrink(x: sp.Expr, a: sp.Expr = sp.S.Half) -> sp.Expr:
    """x where |x| > a, and 0 elsewhere."""
    return x * sp.Heaviside(sp.Abs(x) - a, 0)


def softshrink(x: sp.Expr, a: sp.Expr = sp.S.Half) -> sp.Expr:
    """sign(x) max(|x| - a, 0)."""
    return soft_threshold(x, a)


def tanhshrink(x: sp.Expr) -> sp.Expr:
    """x - tanh(x)."""
    return x - sp.tanh(x)


def logsigmoid(x: sp.Expr) -> sp.Expr:
    """log(sigmoid(x))."""
    return -softplus(-x)


def squared_relu(x: sp.Expr) -> sp.Expr:
    """max(x, 0)^2."""
    return relu(x) ** 2


def squareplus(x: sp.Expr, b: sp.Expr = _FOUR) -> sp.Expr:
    """(x + sqrt(x^2 + b)) / 2."""
    return (x + sp.sqrt(x**2 + b)) / 2


def snake(x: sp.Expr, a: sp.Expr = sp.S.One) -> sp.Expr:
    """x + sin(a x)^2 / a."""
    return x + sp.sin(a * x) ** 2 / a


def identity(x: sp.Expr) -> sp.Expr:
    """x."""
    return x


TRANSFORMS = (
    *(relu, leaky_relu, elu, gelu, silu, softplus, softsign, sigmoid, mish, step, clip),
    *(hardswish, soft_threshold, huber, Phi, phi, cbrt, signed_power, quantize),
    *(selu, celu, prelu, relu6, hardtanh, hardsigmoid, hardshrink, softshrink, tanhshrink),
    *(logsigmoid, gelu_tanh, quick_gelu, squared_relu, squareplus, snake, identity),
)
# What PyTorch, JAX and NumPy call the parameters that are `a` and `b` here.
_KEYWORDS: dict[Callable[..., sp.Expr], dict[str, str]] = {
    leaky_relu: {"negative_slope": "a", "alpha": "a"},
    prelu: {"weight": "a", "init": "a", "alpha": "a"},
    snake: {"alpha": "a", "frequency": "a"},
    huber: {"delta": "a"},
    hardtanh: {"min_val": "a", "max_val": "b"},
    clip: {"min": "a", "max": "b", "a_min": "a", "a_max": "b"},
    elu: {"alpha": "a"},
    celu: {"alpha": "a"},
    hardshrink: {"lambd": "a"},
    softshrink: {"lambd": "a"},
}


def with_keywords(
    transform: Callable[..., sp.Expr], keywords: Mapping[str, Any]
) -> Callable[..., sp.Expr]:
    """Under our own names for them, or another library's."""
    others = _KEYWORDS.get(transform, {})
    known = [*others, *list(signature(transform).parameters)[1:]] if transform in TRANSFORMS else []
    if unknown := [key for key in keywords if key not in known]:
        raise InputError(
            f"It has no keyword {brief(unknown[0])}. It takes {', '.join(known) or 'none'}."
        )
    return partial(transform, **{others.get(key, key): value for key, value in keywords.items()})

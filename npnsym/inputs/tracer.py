"""A stand-in for an array, which records what NumPy's, SciPy's and PyTorch's functions do to it."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy as sp

from npnsym.inputs import vocabulary
from npnsym.inputs.forms import read_expression, without_floats

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    **dict.fromkeys(["sub", "subtract"], operator.sub),
    **dict.fromkeys(["mul", "multiply"], operator.mul),
    **dict.fromkeys(["truediv", "div", "divide"], operator.truediv),
    **dict.fromkeys(["floordiv", "floor_divide"], lambda a, b: sp.floor(a / b)),
    **dict.fromkeys(["lt", "less"], sp.Lt),
    **dict.fromkeys(["le", "less_equal"], sp.Le),
    **dict.fromkeys(["gt", "greater"], sp.Gt),
    **dict.fromkeys(["ge", "greater_equal"], sp.Ge),
    **dict.fromkeys(["eq", "equal"], sp.Eq),
    **dict.fromkeys(["ne", "not_equal"], sp.Ne),
    **dict.fromkeys(["pos", "positive", "float", "double", "clone", "copy"], operator.pos),
    **dict.fromkeys(["asarray", "array"], operator.pos),
    "zeros_like": lambda _: sp.S.Zero,
    "ones_like": lambda _: sp.S.One,
}
_SYNONYMS = {"neg": "negative", "power": "pow", "remainder": "mod", "invert": "not"}
_REDUCTIONS = "max", "min", "amax", "amin", "mean", "median", "average", "sum", "prod", "norm"
_CONNECTIVES = "and", "or", "not"
_LEAST_THRESHOLD = 20  # past which PyTorch's softplus is x, to within its rounding


class ReductionError(TypeError):
    """f mixes the entries of its array, so it is no function of one number."""


def by_name(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """An array library's function, applied to expressions. TypeError if we do not know it."""
    name = name.removeprefix("special_").removeprefix("logical_").strip("_")
    name, keywords = _SYNONYMS.get(name, name), dict(keywords)
    keywords.pop("inplace", None)
    if name == "softplus" and len(arguments) == 3 and arguments[2] >= _LEAST_THRESHOLD:
        arguments = arguments[:2]
    if name in ("clip", "clamp"):
        arguments = [a if a is not None else (2 * k - 3) * sp.oo for k, a in enumerate(arguments)]
    if name in _REDUCTIONS:
        raise ReductionError(f"{name} works across the array")
    conditions = len(arguments) if name in _CONNECTIVES else int(name == "where")
    values = [_exact(a, name == "pow" and k == 1) for k, a in enumerate(arguments)]
    values[conditions:] = map(as_number, values[conditions:])
    if name in _ARITHMETIC and not keywords:
        return _ARITHMETIC[name](*values)
    if not (function := vocabulary.IN_ARRAY_LIBRARIES.get(name) or vocabulary.function_named(name)):
        raise TypeError(f"{name} is no known function")
    options = {
        key: value in (True, "tanh") if key == "approximate" else _exact(value)
        for key, value in keywords.items()
        if value is not None
    }
    return vocabulary.apply(function, values, options)


def _exact(value: Any, is_exponent: bool = False) -> Any:
    if isinstance(value, Tracer):
        return value.value
    if getattr(value, "shape", None) in ((), (1,)) and hasattr(value, "detach"):
        value = value.detach().numpy().flat[0]  # a weight of PyTorch's
    if isinstance(value, float) and (is_exponent or abs(value) == float("inf")):
        return without_floats(sp.Float(value), in_exponent=True)
    return read_expression(value, {}, "A constant")


def as_number(value: Any) -> Any:
    return vocabulary.indicator(value) if vocabulary.is_condition(value) else value


class Tracer:
    def __init__(self, value: Any) -> None:
        self.value = value

    def _sympy_(self) -> Any:
        return self.value

    def __repr__(self) -> str:
        return "x"

    def __bool__(self) -> bool:
        raise TypeError("its sign is not known")

    def astype(self, kind: Any) -> "Tracer":
        if "float" not in str(kind) and isinstance(self.value, sp.Expr):
            raise TypeError(f"it is cast to {kind}")
        return Tracer(as_number(self.value))

    def __getattr__(self, name: str) -> Callable[..., "Tracer"]:
        """As in x.clip(0, 1)."""
        if (plain := name.removesuffix("_")) not in _ARITHMETIC and not vocabulary.function_named(
            plain
        ):
            raise AttributeError(f"{name} is no known function")
        return lambda *others, **keywords: _recorded(name, [self, *others], keywords)

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        if method != "__call__":
            return NotImplemented
        return _recorded(ufunc.__name__, arguments, keywords)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.__name__
        if name in ("max", "min") and len(args) == 2 and not isinstance(args[1], int):
            name += "imum"
        return _recorded(name, args, kwargs or {})

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _recorded(function.__name__, args, kwargs)


def _recorded(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Tracer:
    result = Tracer(by_name(name, arguments, keywords))
    if keywords.get("inplace") or (name.endswith("_") and not name.endswith("__")):
        arguments[0].value = result.value
    return result


def _operator(name: str, order: int) -> Callable[..., Tracer]:
    return lambda *operands: Tracer(by_name(name, operands[::order], {}))


for _name in "add sub mul truediv floordiv mod pow and or".split():  # noqa: SIM905
    setattr(Tracer, f"__{_name}__", _operator(_name, 1))
    setattr(Tracer, f"__r{_name}__", _operator(_name, -1))
for _name in "lt le gt ge eq ne neg pos abs invert".split():  # noqa: SIM905
    setattr(Tracer, f"__{_name}__", _operator(_name, 1))

"""Stand-ins for the libraries that take no `Tracer`: math, JAX, and SciPy's distributions.

A user's function is copied, with each name for such a library bound to its stand-in.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

import sympy as sp

from npnsym.inputs import named
from npnsym.inputs.tracer import Tracer, by_name

_WITH_FUNCTIONS = (
    "math",
    "numpy",
    "scipy.special",
    "jax.nn",
    "jax.numpy",
    "jax.lax",
    "jax.scipy.special",
)
_STANDARD_LAWS = {
    "norm": (named.Phi, named.phi),
    "logistic": (named.sigmoid, lambda u: named.sigmoid(u) * named.sigmoid(-u)),
}
_METHODS = "cdf", "sf", "pdf", "logcdf", "logsf", "logpdf"


def library_of(function: Any) -> str | None:
    """A name proves nothing: jax.grad, for one, keeps that of the function which it wraps."""
    name = getattr(function, "__name__", "")
    modules = (own for own in _WITH_FUNCTIONS if own in sys.modules)
    return next((own for own in modules if getattr(sys.modules[own], name, None) is function), None)


def in_symbols(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """A library's function. TypeError if we do not know it."""
    if library_of(function) == "jax.nn" and function.__name__ == "gelu":
        keywords = {"approximate": True, **keywords}
    return by_name(function.__name__, arguments, keywords)


def stand_in(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _Namespace(value) if value.__name__.startswith(("math", "jax", "scipy")) else value
    if _law_named(value):
        return _Namespace(value)
    if _law_named(law := getattr(value, "__self__", None)) and value.__name__ in _METHODS:
        return partial(_if_traced, value, partial(_of_law, law, value.__name__))
    if callable(value) and library_of(value):
        return partial(_if_traced, value, partial(in_symbols, value))
    if isinstance(value, FunctionType) and not _is_installed(value):
        return lambda *arguments, **keywords: _rebound(value)(*arguments, **keywords)
    return value


class _Namespace:
    """A module, or a distribution."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return stand_in(getattr(self._real, name))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return stand_in(self._real(*arguments, **keywords))


def _if_traced(real: Callable[..., Any], ours: Any, *arguments: Any, **keywords: Any) -> Any:
    if any(isinstance(argument, Tracer) for argument in arguments):
        return Tracer(ours(arguments, keywords))
    return real(*arguments, **keywords)


def _law_named(value: Any) -> str | None:
    """Of one of SciPy's own distributions that we know, frozen or not."""
    stats = sys.modules.get("scipy.stats")
    if not stats or not isinstance(value, stats.rv_continuous | stats.distributions.rv_frozen):
        return None
    kind = type(getattr(value, "dist", value))
    return next((name for name in _STANDARD_LAWS if kind is type(getattr(stats, name))), None)


def _of_law(law: Any, method: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    (point, *rest), (cdf, pdf) = arguments, _STANDARD_LAWS[str(_law_named(law))]
    given = dict(
        zip(("loc", "scale"), getattr(law, "args", rest)), **getattr(law, "kwds", keywords)
    )
    loc, scale = given.get("loc", 0), given.get("scale", 1)
    u = ((point - loc) / scale).value
    values = {"cdf": cdf(u), "sf": cdf(-u), "pdf": (Tracer(pdf(u)) / scale).value}
    return sp.expand_log(sp.log(values[method[3:]])) if "log" in method else values[method]


def _is_installed(function: FunctionType) -> bool:
    package = str(function.__module__).partition(".")[0]
    return package in ("jax", "npnsym", "numpy", "scipy", "sympy", "torch")


def _rebound(function: FunctionType) -> FunctionType:
    cells = []
    for cell in function.__closure__ or ():
        cells.append(CellType())
        with suppress(ValueError):  # it is not yet assigned
            cells[-1].cell_contents = stand_in(cell.cell_contents)
    names = function.__globals__
    used = {name: stand_in(names[name]) for name in function.__code__.co_names if name in names}
    copy = FunctionType(function.__code__, names | used, None, function.__defaults__, tuple(cells))
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy

"""A Python function as an expression: by its name in a library, or by calling it on symbols."""

import numbers
import sys
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from types import FunctionType
from typing import Any

import sympy as sp

from npnsym.errors import InputError, NpnsymError, brief
from npnsym.inputs import named, vocabulary
from npnsym.inputs.forms import without_floats
from npnsym.inputs.tracer import Tracer, by_name

_TRIAL_POINTS = tuple(sp.Rational(n, 97) for n in (-151, -43, 37, 139))
# Those whose functions take no stand-in for an array.
_LIBRARIES = "math", "numpy", "scipy.special", "jax.nn", "jax.numpy", "jax.lax", "jax.scipy.special"


def applied(f: Any, name: str) -> tuple[Any, sp.Symbol | None]:
    """A callable as an expression and its variable. Other forms pass through, with None."""
    if isinstance(f, Set):
        raise InputError(f"{name} is a set, which has no order. Give one function, or a list.")
    if isinstance(f, sp.Lambda):
        if len(f.variables) != 1:
            raise InputError(f"{name} takes {len(f.variables)} arguments. It must take one.")
        return f.expr, f.variables[0]
    if isinstance(f, str) and vocabulary.function_named(f.strip()):
        return f"{f.strip()}(x)", None
    if isinstance(f, sp.Basic | str) or not callable(f):
        return f, None
    variable = sp.Dummy("x", real=True)
    if getattr(f, "__self__", f) is getattr(sys.modules.get("scipy.stats"), "norm", None):
        f = {"cdf": named.Phi, "pdf": named.phi}.get(f.__name__, f)
    function, keywords = (f.func, f.keywords) if isinstance(f, partial) and not f.args else (f, {})
    if (library := _library_of(function)) is None:
        return traced(f, [variable], name), variable
    if library == "jax.nn" and function.__name__ == "gelu":
        keywords = {"approximate": True, **keywords}
    with suppress(TypeError):
        if getattr(function, "nin", 1) == 1:
            return by_name(function.__name__, [variable], keywords), variable
    raise InputError(
        f"{name} is {brief(function.__name__)}, which is no known function of one variable. "
        "Give an expression."
    )


def _library_of(function: Any) -> str | None:
    """A name proves nothing: jax.grad, for one, keeps that of the function which it wraps."""
    name = getattr(function, "__name__", "")
    return next(
        (own for own in _LIBRARIES if getattr(sys.modules.get(own), name, None) is function), None
    )


def traced(f: Callable[..., Any], variables: Sequence[sp.Symbol], name: str) -> Any:
    """What a Python function makes of symbols."""
    try:
        result = f(*variables)
    except NpnsymError:
        raise
    except Exception:
        return _as_array_code(f, variables, name)
    if isinstance(result, sp.Expr) and result.has(sp.Float):
        # Call again with SymPy held still, before it turns exp(x + 0.5) into 1.6487... exp(x).
        with sp.evaluate(False):
            result = f(*variables)
        result = _rebuilt(without_floats(result))
    if isinstance(result, str):
        raise InputError(f"{name} returned text. Pass the text itself, or return an expression.")
    if isinstance(f, FunctionType) and isinstance(result, sp.Expr | numbers.Real):
        _require_one_path(f, sp.S(result), variables, name)
    return result


def _require_one_path(
    f: Callable[..., Any], expr: sp.Expr, variables: Sequence[sp.Symbol], name: str
) -> None:
    """On a symbol, Python's `==` is False and raises nothing, so an `if` can lose a branch."""
    for start in range(len(_TRIAL_POINTS)):
        point = list(islice(cycle(_TRIAL_POINTS), start, start + len(variables)))
        with suppress(Exception):
            values = f(*point), expr.subs(zip(variables, point))
            direct, symbolic = map(float, values)
            if abs(direct - symbolic) > 1e-9 * (1 + abs(direct)):
                break
    else:
        return
    raise InputError(
        f"{name} takes another path for a number than for a symbol, as `if sign(x) == 1` would. "
        "Use sympy.Piecewise, or pass text."
    )


def _as_array_code(f: Callable[..., Any], variables: Sequence[sp.Symbol], name: str) -> Any:
    try:
        result = f(*map(Tracer, variables))
    except Exception as error:
        raise InputError(
            f"{name} cannot take a SymPy symbol ({brief(error)}). Build it from SymPy's, "
            "NumPy's or PyTorch's functions, with no max or if; "
            "or pass text such as 'max(x, 0)'."
        ) from error
    return result.value if isinstance(result, Tracer) else result


def _rebuilt(expr: sp.Basic) -> sp.Basic:
    return expr.func(*map(_rebuilt, expr.args)) if expr.args else expr

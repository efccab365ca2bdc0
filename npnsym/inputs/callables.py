"""A Python function as an expression: by its name in a library, or by calling it on symbols."""

import numbers
import re
import sys
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from types import FunctionType
from typing import Any

import sympy as sp

from npnsym.errors import InputError, NpnsymError, brief
from npnsym.inputs import vocabulary
from npnsym.inputs.forms import without_floats
from npnsym.inputs.libraries import in_symbols, library_of, stand_in
from npnsym.inputs.tokens import tokenize
from npnsym.inputs.tracer import ReductionError, Tracer, as_number
from npnsym.symbols import undummied

_TRIAL_POINTS = tuple(sp.Rational(n, 97) for n in (-151, -43, 37, 139))
_ARRAY_POINTS = -2.75, -1.25, -0.375, 0.125, 0.625, 1.375, 3.25
_SINGLE_PRECISION = 1e-4
_VARIABLE = re.compile(r"[A-Za-z](_[0-9a-z])?|[XYZxyz][0-9]")


def applied(f: Any, name: str) -> tuple[Any, sp.Symbol | None]:
    """A callable as an expression and its variable. Other forms pass through, with None."""
    if isinstance(f, Set):
        raise InputError(f"{name} is a set, which has no order. Give one function, or a list.")
    if isinstance(f, sp.Lambda):
        if len(f.variables) != 1:
            raise InputError(f"{name} takes {len(f.variables)} arguments. It must take one.")
        return f.expr, f.variables[0]
    if isinstance(f, str) and _is_bare_name(f.strip()):
        return f"{f.strip()}(x)", None
    if isinstance(f, sp.Basic | str) or not callable(f):
        return f, None
    variable = sp.Dummy("x", real=True)
    f = f() if isinstance(f, type) and hasattr(f, "forward") else f  # as torch.nn.ReLU
    function, keywords = (f.func, f.keywords) if isinstance(f, partial) and not f.args else (f, {})
    if library_of(function) is None:
        return as_number(traced(f, [variable], name)), variable
    with suppress(TypeError):
        if getattr(function, "nin", 1) == 1:
            return in_symbols(function, [variable], keywords), variable
    raise InputError(
        f"{name} is {brief(function.__name__)}, which is no known function of one variable. "
        "Give an expression."
    )


def _is_bare_name(text: str) -> bool:
    """Of a function, known or not. Read as a symbol, h_swish would be the variable itself."""
    is_one_name = text.isascii() and text.isidentifier() and len(tokenize(text)) == 2
    return is_one_name and not (_VARIABLE.fullmatch(text) or text in vocabulary.CONSTANTS)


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
        _require_elementwise(f, variables, name)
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


def _require_elementwise(f: FunctionType, variables: Sequence[sp.Symbol], name: str) -> None:
    """To NumPy a symbol is an array of one, which is its own mean and its own maximum."""
    try:
        f(*map(Tracer, variables))
    except ReductionError as error:
        raise _not_elementwise(name, error) from None
    except Exception:  # it is no array code
        return


def _not_elementwise(name: str, error: Exception) -> InputError:
    return InputError(
        f"{name} must work on each number alone, but {error}. For a gate, use maximum or minimum."
    )


def _as_array_code(f: Callable[..., Any], variables: Sequence[sp.Symbol], name: str) -> Any:
    try:
        result = stand_in(f)(*map(Tracer, variables))
    except ReductionError as error:
        raise _not_elementwise(name, error) from None
    except Exception as error:
        raise InputError(
            f"{name} cannot take a SymPy symbol ({brief(error)}). Build it from SymPy's, NumPy's, "
            "JAX's or PyTorch's functions, with no max or if; or pass text such as 'max(x, 0)'."
        ) from error
    if not isinstance(result, Tracer):
        return result
    _require_same_values(f, as_number(result.value), variables, name)
    return result.value


def _require_same_values(
    f: Callable[..., Any], expr: sp.Expr, variables: Sequence[sp.Symbol], name: str
) -> None:
    """Array code may mean what it does not say: between two conditions, + is `or`."""
    import numpy as np

    columns = np.array([np.roll(_ARRAY_POINTS, 3 * k) for k in range(len(variables))])
    points = [dict(zip(variables, map(sp.Rational, row))) for row in columns.T]
    for array in (np.array, getattr(sys.modules.get("torch"), "Tensor", np.array)):
        with suppress(Exception), np.errstate(all="ignore"):  # it takes no such array
            theirs = np.array(f(*map(array, columns.copy())).tolist(), dtype=float)
            ours = np.array([expr.xreplace(point) for point in points], dtype=float)
            wrong = np.flatnonzero(abs(ours - theirs) > _SINGLE_PRECISION * (1 + abs(ours)))
            break
    else:
        return
    for k in wrong[:1]:
        raise InputError(
            f"On an array, {name} gives {theirs[k]:.6g} at {columns[0][k]}, but it reads as "
            f"{brief(undummied(expr))}, which gives {ours[k]:.6g}. Pass text, or an expression."
        )


def _rebuilt(expr: sp.Basic) -> sp.Basic:
    return expr.func(*map(_rebuilt, expr.args)) if expr.args else expr

"""Precision that belongs to one call, and never to the caller."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import mpmath

_P = ParamSpec("_P")
_R = TypeVar("_R")

_local = threading.local()
_sympy_lock = threading.RLock()


@contextmanager
def working(prec: int) -> Iterator[Any]:
    """This thread's private mpmath context, at `prec` bits."""
    if not hasattr(_local, "context"):
        _local.context = mpmath.MPContext()
    with _local.context.workprec(prec):
        yield _local.context


def exclusive(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Let one thread at a time into `function`.

    SymPy decides signs by setting mpmath's global precision and then restoring it. Two threads
    that do so at once restore each other's setting, and leave the caller's `mp.dps` changed.
    """

    @wraps(function)
    def locked(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with _sympy_lock:
            return function(*args, **kwargs)

    return locked

"""One thread at a time into the libraries whose precision is global to the process."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")

_sympy_lock = threading.RLock()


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

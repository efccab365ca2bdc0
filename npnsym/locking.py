"""One thread at a time into the libraries whose precision is global to the process."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])

_sympy_lock = threading.RLock()


def exclusive(function: _F) -> _F:
    """Let one thread at a time into `function`.

    SymPy decides signs by setting mpmath's global precision and then restoring it. Two threads
    that do so at once restore each other's setting, and leave the caller's `mp.dps` changed.
    """

    @wraps(function)
    def locked(*args: Any, **kwargs: Any) -> Any:
        with _sympy_lock:
            return function(*args, **kwargs)

    return cast(_F, locked)

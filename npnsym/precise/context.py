"""An mpmath precision that belongs to one call, and never to the caller."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mpmath

_local = threading.local()


@contextmanager
def working(prec: int) -> Iterator[Any]:
    """This thread's private mpmath context, at `prec` bits."""
    if not hasattr(_local, "context"):
        _local.context = mpmath.MPContext()
    with _local.context.workprec(prec):
        yield _local.context

"""Many small NumPy jobs, spread over the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

_S = TypeVar("_S")
_T = TypeVar("_T")

_MOST_THREADS = 8
_libraries = cache(ThreadpoolController)


class _OneBlasThread:
    """On small products, BLAS threads wait on each other for far longer than they work.

    The setting is global, so the first thread in makes it, and the last one out restores it.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


one_blas_thread = _OneBlasThread()


def each(job: Callable[[_S], _T], shares: Sequence[_S]) -> list[_T]:
    """Jobs must not make public calls, whose lock the caller holds. Arb has a lock of its own."""

    def run(share: _S) -> _T:
        with np.errstate(all="ignore"):
            # With its default buffer NumPy copies a broadcast operand, at twice the cost.
            before = np.setbufsize(128)
            try:
                return job(share)
            finally:
                np.setbufsize(before)

    with one_blas_thread():
        if len(shares) < 3:
            return list(map(run, shares))
        # Freeing one large block stops glibc from returning each job's temporaries to the system.
        np.empty(1 << 21)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            return list(pool.map(run, shares))

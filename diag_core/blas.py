"""Holding NumPy's and SciPy's linear algebra (BLAS) to one thread.

BLAS splits each product across every core, and its threads spin between products. On small matrices, or when each
core already has a task, that makes the work slower the more cores there are.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

_lock = threading.Lock()
_callers = 0
_limits: dict[bool, Any] = {}
"""The limits in force: one set before SciPy loaded its own BLAS, and one after."""


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context manager or decorator, inside which BLAS runs on the thread that calls it.

    BLAS has one thread count for the whole process. So the first caller sets it, and the last to leave restores it.
    """
    global _callers
    libraries = _libraries(with_scipy := "scipy.linalg._fblas" in sys.modules)
    with _lock:
        if with_scipy not in _limits:
            _limits[with_scipy] = _on_a_new_thread(partial(libraries.limit, limits=1))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            while _limits and not _callers:
                _on_a_new_thread(_limits.popitem()[1].restore_original_limits)


def _on_a_new_thread(change: Callable[[], Any]) -> Any:
    """While the thread that set OpenBLAS's count lives, threadpoolctl ignores every other thread's changes."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(change).result()


@cache
def _libraries(with_scipy: bool) -> Any:
    """Searching the loaded libraries is slow, so it is repeated only when SciPy's has joined them."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

"""Holding NumPy's and SciPy's linear algebra (BLAS) to one thread.

BLAS splits each product across every core, and its threads spin between products. On small matrices, or when each
core already has a task, that makes the work slower the more cores there are.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

_lock = threading.Lock()
_callers = 0
_limit: Any = None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context manager or decorator, inside which BLAS runs on the thread that calls it.

    BLAS has one thread count for the whole process. So the first caller sets it, and the last to leave restores it.
    """
    global _callers, _limit
    libraries = _libraries()
    with _lock:
        if not _callers:
            _limit = _on_a_new_thread(partial(libraries.limit, limits=1))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _on_a_new_thread(_limit.restore_original_limits)


def _on_a_new_thread(change: Callable[[], Any]) -> Any:
    """While the thread that set OpenBLAS's count lives, threadpoolctl ignores every other thread's changes."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(change).result()


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (SciPy has a BLAS of its own, which is found only once it is loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

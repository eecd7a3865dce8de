"""Independent pieces of work side by side, on threads that sleep while they wait.

PyTorch's own threads split every small operation and spin between them, so on a busy machine they slow to a
crawl. Here each thread takes a whole piece, and a result does not depend on how many threads there are.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

_THREADS = ContextVar("threads", default=0)
"""How many `in_threads` may use; 0 outside `own_threads`."""


@contextmanager
def own_threads() -> Iterator[None]:
    """Inside, PyTorch's threads go to `in_threads`, and numbers too small for float32's fast path are zero."""
    if _THREADS.get():
        yield
        return
    token = _THREADS.set(threads := torch.get_num_threads())
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
        _THREADS.reset(token)


def in_threads(work: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    """As `map`, but side by side inside `own_threads`. A free thread takes the next piece."""
    calls = list(zip(*arguments, strict=True))
    if (threads := min(_THREADS.get(), len(calls))) <= 1:
        return [work(*call) for call in calls]
    results: list[Any] = [None] * len(calls)
    waiting, with_gradients = iter(range(len(calls))), torch.is_grad_enabled()

    def take_pieces() -> None:
        _THREADS.set(1)
        with torch.set_grad_enabled(with_gradients):
            for index in waiting:
                results[index] = work(*calls[index])

    helpers = [_pool(os.getpid()).submit(copy_context().run, take_pieces) for _ in range(threads - 1)]
    try:
        copy_context().run(take_pieces)
    finally:
        list(waiting)  # after an error, leave the helpers nothing more to take
        wait(helpers := [helper for helper in helpers if not helper.cancel()])
    for helper in helpers:
        helper.result()
    return results


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One a process, since a fork inherits no threads."""
    return ThreadPoolExecutor(os.cpu_count(), "crankscope", _start_thread)


def _start_thread() -> None:
    torch.get_num_threads()  # a thread's first call resets its count
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)

"""Running networks on threads, without changing anything that other threads of the process can see.

PyTorch splits every small operation across its threads, which spin between operations and slow to a crawl on a
busy machine. Here each thread takes a whole task instead (a branch, or a few windows) and sleeps while it waits.
A result then does not depend on the number of threads.

The server runs several users' models in one process, so nothing here calls `torch.set_num_threads`, which also
sets the default of every later thread.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

GLOBAL_STATE_LOCK = threading.RLock()
"""Hold it while borrowing a setting that a library keeps for the whole process, and restore that before leaving."""

_TASK_THREADS = ContextVar("task_threads", default=0)
"""How many threads `parallel_map` may use; 0 outside `task_parallelism`."""


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Draw PyTorch's random numbers from ``seed`` inside, and leave its global generator as it was.

    Layers draw their initial weights and their dropout from that one generator, so threads take turns here.
    The CPU's generator is seeded, and the Apple GPU's too if that is ``device``.
    """
    on_mps = device is not None and device.type == "mps"
    with GLOBAL_STATE_LOCK, torch.random.fork_rng([0] * on_mps, device_type="mps" if on_mps else "cuda"):
        torch.default_generator.manual_seed(seed)
        if on_mps:
            torch.mps.manual_seed(seed)
        yield


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep the calling thread's PyTorch operations on that one thread. Other threads are not affected."""
    torch.get_num_threads()  # PyTorch resets a thread's count at its first call, which would undo the limit
    openmp, set_mkl_threads = _thread_controls()
    with openmp.limit(limits=1):
        mkl_threads = set_mkl_threads(1)
        try:
            yield
        finally:
            set_mkl_threads(mkl_threads)


@contextmanager
def task_parallelism() -> Iterator[None]:
    """Give the calling thread's share of PyTorch's threads to `parallel_map`, and flush denormals to zero."""
    if _TASK_THREADS.get():
        yield
        return
    token = _TASK_THREADS.set(torch.get_num_threads())
    try:
        with single_threaded(), _denormals_flushed():
            yield
    finally:
        _TASK_THREADS.reset(token)


def parallel_map(task: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    """As `map`, but on several threads when called inside `task_parallelism`."""
    calls = list(zip(*arguments, strict=True))
    if (threads := min(_TASK_THREADS.get(), len(calls))) <= 1:
        return [task(*call) for call in calls]
    results: list[Any] = [None] * len(calls)
    waiting, with_gradients = iter(range(len(calls))), torch.is_grad_enabled()

    def take_tasks() -> None:
        _TASK_THREADS.set(1)
        with torch.set_grad_enabled(with_gradients):
            for index in waiting:
                results[index] = task(*calls[index])

    workers = [_pool(os.getpid()).submit(copy_context().run, take_tasks) for _ in range(threads - 1)]
    try:
        copy_context().run(take_tasks)
    finally:
        list(waiting)  # after an error, leave the workers nothing more to take
        wait(workers := [worker for worker in workers if not worker.cancel()])
    for worker in workers:
        worker.result()
    return results


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Arithmetic on denormal numbers is many times slower. The flag is a register of the calling thread."""
    flushed_before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushed_before)


@cache
def _thread_controls() -> tuple[Any, Callable[[int], int]]:
    """OpenMP's controller, and MKL's setter, which returns the former count. Both act on the calling thread alone.

    PyTorch links MKL statically, where threadpoolctl does not look. A build without it has only OpenMP's count.
    """
    from threadpoolctl import ThreadpoolController

    openmp = ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"])
    library = Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"
    symbols = ctypes.CDLL(str(library)) if library.exists() else None
    return openmp, getattr(symbols, "MKL_Set_Num_Threads_Local", lambda threads: 0)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(os.cpu_count(), "crankscope", _start_worker)


def _start_worker() -> None:
    """The pool's threads are ours, so they keep these settings for life."""
    torch.get_num_threads()
    openmp, set_mkl_threads = _thread_controls()
    openmp.limit(limits=1)
    set_mkl_threads(1)
    torch.set_flush_denormal(True)

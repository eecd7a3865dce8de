"""A pool of worker processes on this machine."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from diag_core.errors import CrankscopeError


def worker_count(each_bytes: int) -> int:
    """One process per core, as far as memory allows."""
    import loky
    import psutil

    return max(1, min(loky.cpu_count(), psutil.virtual_memory().available // each_bytes))


@contextmanager
def process_pool(
    workers: int, remedy: str, prepare: Callable[[], object] = lambda: None
) -> Iterator[Executor]:
    """Workers that each call ``prepare`` first, and that end with the block or with this process.

    ``remedy`` tells the user what to do if one of them is killed.
    """
    from loky import ProcessPoolExecutor
    from loky.process_executor import TerminatedWorkerError

    executor = ProcessPoolExecutor(workers, initializer=_start, initargs=(prepare, os.getpid()))
    try:
        yield executor
    except TerminatedWorkerError as error:
        raise CrankscopeError("a worker was stopped or ran out of memory", remedy) from error
    finally:
        executor.shutdown(kill_workers=True)


def _start(prepare: Callable[[], object], parent: int) -> None:
    import psutil

    def end_with_parent(process: psutil.Process) -> None:
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(1)
        os._exit(1)

    prepare()
    threading.Thread(target=end_with_parent, args=(psutil.Process(parent),), daemon=True).start()

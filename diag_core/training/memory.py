"""How many fits a device has room for, and what to say when it runs out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import torch

from diag_core.errors import CrankscopeError
from diag_core.training.job import FitJob

FIT_BYTES = 512 << 20
"""Allowed for each fit beside its data: the network, its optimiser and the maps of a step."""
MOST_AT_ONCE = 64
"""A card is full of work long before this."""
_SIGNS = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed", "bad_alloc")


class OutOfMemoryError(CrankscopeError):
    """The device has no room for the work."""


@contextmanager
def memory_errors(device: torch.device) -> Iterator[None]:
    """Turn running out of memory, which each allocator words in its own way, into our error."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _SIGNS)):
            raise
        if device.type == "cpu":
            raise OutOfMemoryError(
                "the computer ran out of memory",
                "Close other programs, or use fewer records or shorter windows",
            ) from error
        raise OutOfMemoryError(
            f"the GPU ({device}) ran out of memory",
            "Stop its other work, use fewer records, or use the device 'cpu'",
        ) from error


def stack_size(jobs: Sequence[FitJob], device: torch.device) -> int:
    """How many of the first ``jobs`` to train at once. Only a CUDA card gains from more than one."""
    if device.type != "cuda":
        return 1
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free = torch.cuda.mem_get_info(device)[0] + unused
    return max(
        1,
        sum(
            needed <= free
            for needed in accumulate(job.features.nbytes + FIT_BYTES for job in jobs[:MOST_AT_ONCE])
        ),
    )

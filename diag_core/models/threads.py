"""Independent pieces of work side by side, on threads that sleep while they wait."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


def in_threads(work: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    """As `map`, but side by side unless torch is held to one thread."""
    calls = list(zip(*arguments, strict=True))
    if torch.get_num_threads() == 1:
        return [work(*call) for call in calls]
    others = [_pool(os.getpid()).submit(work, *call) for call in calls[1:]]
    return [work(*calls[0]), *(other.result() for other in others)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One a process, since a fork inherits no threads."""
    return ThreadPoolExecutor(thread_name_prefix="crankscope")

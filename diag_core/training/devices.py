"""Choosing a device, and the error for running out of its memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from diag_core.errors import CrankscopeError, is_out_of_memory


def available_devices() -> dict[str, str]:
    """Each device of this machine with its name, the fastest kind first."""
    devices = {f"cuda:{n}": torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())}
    if torch.backends.mps.is_available():
        devices["mps"] = "Apple GPU"
    return devices | {"cpu": f"CPU, {torch.get_num_threads()} thread(s)"}


def pick_device(name: str = "auto") -> torch.device:
    """``auto`` takes CUDA, else MPS, else the CPU. A device that is named and absent is an error."""
    devices = available_devices()
    wanted = {"auto": next(iter(devices)), "cuda": "cuda:0"}.get(name.lower(), name.lower())
    if wanted not in devices:
        raise CrankscopeError(
            f"this machine has no device '{name}'", f"Use one of: auto, {', '.join(devices)}"
        )
    return torch.device(wanted)


class OutOfMemoryError(CrankscopeError):
    """The device has no room for the work."""


@contextmanager
def memory_errors(device: torch.device) -> Iterator[None]:
    """Turn any allocator's failure into `OutOfMemoryError`, with a remedy that suits ``device``."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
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

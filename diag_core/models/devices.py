"""Choosing a device, and the error for running out of its memory. PyTorch is imported only for a network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

from diag_core.errors import CrankscopeError, NoMemoryError, is_out_of_memory
from diag_core.words import count

if TYPE_CHECKING:
    import torch

    from diag_core.models.registry import ModelSpec

Device: TypeAlias = "str | torch.device"
"""``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``, or a device that was already picked."""


def available_devices() -> dict[str, str]:
    """Each device of this machine with its name, the fastest kind first."""
    import torch

    devices = {f"cuda:{n}": torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())}
    if torch.backends.mps.is_available():
        devices["mps"] = "Apple GPU"
    return devices | {"cpu": f"CPU, {count(torch.get_num_threads(), 'thread')}"}


def pick_device(name: Device = "auto") -> "torch.device":
    """``auto`` takes CUDA, else MPS, else the CPU. A device that is named and absent is an error."""
    import torch

    if isinstance(name, torch.device):
        return name
    devices = available_devices()
    wanted = {"auto": next(iter(devices)), "cuda": "cuda:0"}.get(name.lower(), name.lower())
    if wanted not in devices:
        raise CrankscopeError(
            f"this machine has no device '{name}'", f"Use one of: auto, {', '.join(devices)}"
        )
    return torch.device(wanted)


def device_for(model: "ModelSpec", name: Device = "auto") -> str:
    """Where ``model`` runs if ``name`` is asked for. Only a network can use a GPU."""
    if model.recipe:
        return str(pick_device(name))
    if str(name).lower() not in ("auto", "cpu"):
        pick_device(name)  # an absent device is an error for every model
    return "cpu"


def device_title(model: "ModelSpec", name: Device) -> str:
    """`device_for`, as a user knows it."""
    return available_devices()[device_for(model, name)] if model.recipe else "CPU"


def device_type(device: Device) -> str:
    """``cpu``, ``cuda`` or ``mps``, of a device that was already picked."""
    return str(device).partition(":")[0]


class OutOfMemoryError(NoMemoryError):
    """The device has no room for the work."""


@contextmanager
def memory_errors(device: Device) -> Iterator[None]:
    """Turn any allocator's failure into `OutOfMemoryError`, with a remedy that suits ``device``."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        if device_type(device) == "cpu":
            raise OutOfMemoryError(
                "the computer ran out of memory",
                "Close other programs, or use fewer records or shorter windows",
            ) from error
        raise OutOfMemoryError(
            f"the GPU ({device}) ran out of memory",
            "Stop its other work, use fewer records, or use the device 'cpu'",
        ) from error

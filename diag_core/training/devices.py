"""Where to compute."""

import torch

from diag_core.errors import CrankscopeError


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

"""Cycles as an NPZ file, written a block at a time."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.files import replacing
from diag_core.progress import Progress, silent
from diag_core.signals.cycles import Cycles


def save_cycles(cycles: Cycles, path: str | Path, progress: Progress = silent) -> None:
    """Write ``angle_deg`` (point), ``time_s`` (cycle, point) and each channel (cycle, point) to ``path``."""
    arrays: dict[str, Callable[[slice], np.ndarray]] = {"time_s": cycles.times}
    for key in cycles.keys:
        if key in ("angle_deg", "time_s"):
            raise CrankscopeError(
                f"channel '{key}' has the name of an axis", "Give it another name in the rig file", path
            )
        arrays[key] = partial(cycles.values, key)
    with replacing(Path(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        with archive.open("angle_deg.npy", "w") as file:
            np.lib.format.write_array(file, cycles.angle_deg)
        for done, (key, read) in enumerate(arrays.items()):
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                header = np.lib.format.header_data_from_array_1_0(read(slice(1)))
                np.lib.format.write_array_header_1_0(file, {**header, "shape": (len(cycles), cycles.points)})
                for block in cycles.blocks(1 << 16):
                    progress((done + block.start / len(cycles)) / len(arrays), f"Writing '{key}'")
                    file.write(read(block).data.cast("B"))

"""Dewesoft data files, through dwdatareader.

The maker's library inside it crashes or hangs on a file that is cut short, so it runs in its own process.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.files import temporary_folder
from diag_core.records.builder import Builder, Track
from diag_core.records.formats import dewesoft_export
from diag_core.records.samples import DiskSamples, slices

_TIMEOUT_S = 20.0
"""The library is stopped after this long without output, plus a second for every 20 MB of the file."""


def read(path: Path, out: Builder) -> None:
    with temporary_folder() as temporary:
        folder = Path(temporary)
        _export(path, folder, out)
        channels = json.loads((folder / "channels.json").read_text())
        for at, (name, unit, rate_hz) in enumerate(channels):
            if rate_hz is not None:
                axis, times = out.add_axis("", "s")
                track = out.add(Track(name, unit, rate_hz or None, column=at + 1, axis=axis))
                for target, file in ((times, folder / f"{at}.times"), (track, folder / f"{at}.values")):
                    samples = DiskSamples(file, np.dtype(np.float64), file.stat().st_size // 8)
                    for part in slices(len(samples)):
                        out.append(target, samples[part])
                        out.report(at, len(channels))
    unread = [name for name, _, rate_hz in channels if rate_hz is None]
    out.left_out(unread, "no_time_signal")


def _export(path: Path, folder: Path, out: Builder) -> None:
    command = [sys.executable, "-P", dewesoft_export.__file__, str(path.resolve()), str(folder)]
    timeout_s = _TIMEOUT_S + path.stat().st_size / 20e6
    written, since = 0, time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and time.monotonic() - since < timeout_s:
                out.report(0, 1)
                time.sleep(0.05)
                if (size := sum(file.stat().st_size for file in folder.iterdir())) > written:
                    written, since = size, time.monotonic()
        finally:
            process.kill()
    if process.returncode == dewesoft_export.NO_LIBRARY:
        raise CrankscopeError(
            "Dewesoft's library runs only on Windows and x86 Linux", "Export the record as MDF, UFF or TDMS"
        )
    if process.returncode:
        raise ValueError("Dewesoft's library cannot read it")

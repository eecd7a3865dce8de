"""The health check, with no rig, on real cars and on sounds that are no engine.

Run: python -m benchmarks.health DATA [misfire] [surging] [cars] [others] [synthetic] [clips] [speed] [--held-out]

The method was designed without the files that `held_out` names. With ``--held-out`` only those are scored, and
without it only the rest.
"""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import other_sounds
from benchmarks.engine_sounds import RATE_HZ
from benchmarks.timing import print_table
from diag_core.errors import CrankscopeError
from diag_core.health import Health, check_health
from diag_core.records import Channel, Record, read_record

Rows = Iterator[tuple[str, str]]
SURGES = ((3, 3.0), (5, 1.5), (7, 0.7))
"""The swing of the speed in percent, and how often a second."""


def held_out(path: Path) -> bool:
    if path.parent.name == "idling-cars":
        return 67 <= int(path.stem) <= 99 or int(path.stem) >= 135
    if path.parent.name == "not-engines":
        return sorted(path.parent.iterdir()).index(path) % 3 == 2
    if path.parents[1].name == "accessory-faults":
        numbers = sorted(int(other.stem.rpartition("_")[2]) for other in path.parent.iterdir())
        return numbers.index(int(path.stem.rpartition("_")[2])) >= int(0.7 * len(numbers))
    return path.stem.startswith("car2")


def files(data: Path, pattern: str) -> list[Path]:
    return [path for path in sorted(data.glob(pattern)) if held_out(path) == ("--held-out" in sys.argv)]


def checked(record: Record | Path) -> Health | None:
    try:
        return check_health(record)
    except CrankscopeError:
        return None


def sound(samples: np.ndarray, rate_hz: float = RATE_HZ) -> Record:
    return Record("sound.wav", (Channel("column_1", samples.astype(np.float32), rate_hz),))


def kinds(health: Health | None) -> set[str]:
    return {finding.kind for finding in health.findings} if health else set()


def share(flags: dict[str, bool], *, listing: bool = True) -> str:
    """How many are true, and the names of those that are ``listing``."""
    names = ", ".join(name for name, flag in flags.items() if flag == listing)
    return f"{sum(flags.values())} of {len(flags)}" + f" ({'not ' * (not listing)}{names})" * bool(names)


def misfire_right(results: Iterable[tuple[Path, Health | None]]) -> str:
    right = {
        f"{path.parent.name}/{path.stem}": bool(health)
        and ("misfire" in kinds(health)) == (path.parent.name == "misfire")
        for path, health in results
    }
    return share(right, listing=False)


def misfire_rows(data: Path) -> Rows:
    yield (
        "Misfire or not",
        misfire_right((path, checked(path)) for path in files(data, "misfire-cars/*/*.flac")),
    )


def surging(path: Path, swing_pct: float, surge_hz: float) -> Record:
    """The recording played faster and slower by turns."""
    (channel,) = read_record(path).channels
    rate_hz, places = channel.require_rate_hz(), np.arange(len(channel))
    speed = 1 + swing_pct / 100 * np.sin(2 * np.pi * surge_hz * places / rate_hz)
    return sound(np.interp(np.cumsum(speed), places, channel.read()), rate_hz)


def surging_rows(data: Path) -> Rows:
    paths = files(data, "misfire-cars/*/*.flac")
    for surge in SURGES:
        results = ((path, checked(surging(path, *surge))) for path in paths)
        yield "Misfire or not, surging by {}% at {} Hz".format(*surge), misfire_right(results)


def car_rows(data: Path) -> Rows:
    results = {path.stem: checked(path) for path in files(data, "idling-cars/*.m4a")}
    with (data / "idling-cars" / "estimates.csv").open() as table:
        rpm = {
            Path(row["file"]).stem: float(row["idle_rpm"]) for row in csv.DictReader(table) if row["idle_rpm"]
        }
    found = {name: health for name, health in results.items() if health}
    yield "An engine is found", share({name: name in found for name in results}, listing=False)
    yield "A misfire", share({name: "misfire" in kinds(health) for name, health in results.items()})
    yield "Any finding", share({name: bool(kinds(health)) for name, health in results.items()})
    off = {name: abs((found[name].idle_rpm or 0) / rpm[name] - 1) >= 0.2 for name in found if name in rpm}
    yield "Idle speed off by a fifth from the model-labelled estimate", share(off)
    readings = [reading for health in found.values() for reading in health.readings]
    for key in dict.fromkeys(reading.key for reading in readings):
        low, high = np.percentile([one.value for one in readings if one.key == key], [5, 95])
        yield f"{key}, nine in ten", f"{low:.1f} to {high:.1f}"


def other_rows(data: Path) -> Rows:
    taken = {path.stem: bool(checked(path)) for path in files(data, "not-engines/*")}
    yield "Animals, tools and motors that are not refused", share(taken)


def synthetic_rows(data: Path) -> Rows:
    first = 100 * ("--held-out" in sys.argv)
    makers = [
        other_sounds.music,
        other_sounds.machine,
        *([other_sounds.speech] if shutil.which("espeak-ng") else []),
    ]
    for make in makers:
        seeds = range(first, first + (45 if make is other_sounds.music else 16))
        yield (
            f"Synthetic {make.__name__} that is not refused",
            share({str(n): bool(checked(sound(make(n)))) for n in seeds}),
        )


def clip_rows(data: Path) -> Rows:
    for path in files(data, "fault-clips/*"):
        health = checked(path)
        yield path.name, ", ".join(sorted(kinds(health))) or ("nothing" if health else "refused")
    for folder in sorted((data / "accessory-faults").iterdir()):
        results = [checked(path) for path in files(folder, "*")]
        counts = Counter(kind for health in results for kind in (kinds(health) if health else ["refused"]))
        yield (
            f"{len(results)} clips of 1.5 s, {folder.name}",
            ", ".join(f"{n} {kind}" for kind, n in counts.most_common()),
        )


def speed_rows(data: Path) -> Rows:
    """A new process each time, with nothing cached."""
    minute = data / "idling-cars" / "001.m4a"
    with tempfile.TemporaryDirectory() as folder:
        channel = read_record(minute).channels[0]
        soundfile.write(wav := Path(folder, "001.wav"), channel.read(), int(channel.require_rate_hz()))
        for path in (minute, wav):
            taken_s = []
            for _ in range(3):
                command = [sys.executable, "-m", "diag_core", "health", path]
                start_s = time.perf_counter()
                subprocess.run(
                    command, check=True, capture_output=True, env=os.environ | {"CRANKSCOPE_CACHE": "off"}
                )
                taken_s.append(time.perf_counter() - start_s)
            yield f"The command on 62 s of {path.suffix} at 44.1 kHz", f"{np.median(taken_s):.1f} s"


if __name__ == "__main__":
    parts = {
        "misfire": misfire_rows, "surging": surging_rows, "cars": car_rows, "others": other_rows,
        "synthetic": synthetic_rows, "clips": clip_rows, "speed": speed_rows,
    }  # fmt: skip
    for rows in [rows for name, rows in parts.items() if name in sys.argv] or parts.values():
        print_table(("Check", "Result"), rows(Path(sys.argv[1])))

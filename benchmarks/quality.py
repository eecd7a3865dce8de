"""The quality checks: what they find in real engine sound, and what they cost.

Run as ``python -m benchmarks.quality [FOLDER]``, where the folder holds misfire-cars and mixture-spark.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing import print_table, side_by_side
from diag_core.datasets import open_entries
from diag_core.quality import (
    check_record,
    find_overlaps,
    find_shortcuts,
    fingerprint,
    overlap_groups,
    summarise,
)
from diag_core.records import Record, read_record, write_store

RATE_HZ = 44_100


def with_samples(record: Record, samples: np.ndarray, rate_factor: float = 1) -> Record:
    (channel,) = record.channels
    rate_hz = channel.require_rate_hz() * rate_factor
    return replace(record, channels=(replace(channel, samples=samples, scale=1.0, rate_hz=rate_hz),))


def has(record: Record, kind: str) -> bool:
    return any(finding.kind == kind for finding in check_record(record))


def trials(record: Record) -> dict[str, bool]:
    """Whether each check answers rightly on one recording, as it is and with a fault put in."""
    sound = record.channels[0].read()
    rate = int(record.channels[0].require_rate_hz())
    time_s = np.arange(len(sound)) / rate
    dropped = np.where((time_s > 2) & (time_s < 2.005), 0, sound)
    # The troughs are stretched, so that clipping already in the recording cannot pass the trial.
    stretched = np.where(sound < 0, sound * (1 + time_s), sound)
    flattened = np.minimum(stretched, np.quantile(stretched, 0.999))
    clips = [
        with_samples(record, sound[start : start + rate]) for start in range(0, len(sound) - rate + 1, rate)
    ]
    findings = {finding.kind for one in (record, *clips) for finding in check_record(one)}
    late = sound[rate * 3 // 4 :][:rate]
    return {
        "No finding but clipping, whole or in 1 s clips": findings <= {"clipping"},
        "Consecutive 1 s clips are not joined": not find_overlaps(clips),
        "Clipping of the top 0.1% of samples is found": has(with_samples(record, flattened), "clipping"),
        "A 5 ms dropout is found": has(with_samples(record, dropped), "dropout"),
        **{
            f"{hz} Hz hum at 11% of the power is found": has(
                with_samples(record, sound + 0.5 * sound.std() * np.sin(2 * np.pi * hz * time_s)), "mains_hum"
            )
            for hz in (50, 60)
        },
        **{
            f"A rate stated at {factor:g} times the true one is found": has(
                with_samples(record, sound, factor), "rate"
            )
            for factor in (0.5, 2)
        },
        "1 s slices that share 25% are joined, one at a tenth of the gain in 16 bits": bool(
            find_overlaps([clips[0], with_samples(record, np.round(3277 * late))])
        ),
    }


def accuracy(data: Path) -> Iterator[tuple[str, ...]]:
    results = []
    for name in ("misfire-cars", "mixture-spark"):
        with open_entries(data / name / "manifest.csv") as entries:
            results.append([trials(read_record(entry.path, entry.rig)) for entry in entries])
    for trial in results[0][0]:
        yield trial, *(f"{sum(result[trial] for result in part)} of {len(part)}" for part in results)


def costs(folder: Path) -> Iterator[tuple[str, str]]:
    rng = np.random.default_rng(0)
    for seconds in (1, 120, 1200):
        path = folder / f"{seconds}.wav"
        soundfile.write(
            path, (3000 * rng.standard_normal(seconds * RATE_HZ, np.float32)).astype(np.int16), RATE_HZ
        )
        record = write_store(path, folder / str(seconds))
        times_s = side_by_side(
            *(lambda work=work, one=record: work(one) for work in (check_record, fingerprint, summarise))
        )
        yield (
            f"Check, fingerprint, summarise {seconds} s at 44.1 kHz",
            ", ".join(f"{1000 * t:.1f} ms" for t in times_s),
        )
    sound = rng.standard_normal(2501 * 16_000, np.float32)
    halves = [with_samples(record, sound[start : start + 16_000]) for start in range(0, 5000 * 8000, 8000)]
    prints, summaries = [fingerprint(half) for half in halves], [summarise(half) for half in halves]
    labels = [str(n % 12) for n in range(5000)]
    for n in (500, 5000):
        times_s = side_by_side(
            lambda n=n: overlap_groups(prints[:n]), lambda n=n: find_shortcuts(summaries[:n], labels[:n])
        )
        yield (
            f"Overlaps, shortcuts of {n:,} half-overlapping clips",
            ", ".join(f"{1000 * t:.0f} ms" for t in times_s),
        )


if __name__ == "__main__":
    default = os.environ.get("CRANKSCOPE_TEST_DATA", "../shared/data")
    print_table(
        ["Trial", "misfire-cars", "mixture-spark"], accuracy(Path(sys.argv[1] if sys.argv[1:] else default))
    )
    print()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Work", "Time"], costs(Path(scratch)))

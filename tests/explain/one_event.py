"""Simulated classes that differ from the healthy engine in one event, or only in how they were recorded."""

import zlib
from dataclasses import replace

import numpy as np
import soundfile

from diag_core.datasets.entry import Entry
from diag_core.records.record import SIMULATED_MARK
from diag_core.simulation import Faults, Scenario, simulate

CHANGES = {
    "EVS": {"exhaust_clearance_change_mm": 0.19},
    "IVS": {"intake_clearance_change_mm": 0.19},
    "CS": {"ignition_delay_change_ms": 0.4},
}


def hum(values, time_s, generator):
    """Mains at 50.03 Hz with two odd harmonics, as strong as the signal."""
    phase = 2 * np.pi * (50.03 * time_s + generator.random())
    return values + 1.3 * values.std() * (np.sin(phase) + 0.3 * np.sin(3 * phase) + 0.2 * np.sin(5 * phase))


def dull(values, time_s, generator):
    """A softer mount, which loses 6 dB an octave above 1.5 kHz."""
    hz = np.fft.rfftfreq(len(values), time_s[1])
    return np.fft.irfft(np.fft.rfft(values) / (1 + 1j * hz / 1500), len(values))


SPOILERS = {"hum": hum, "dull": dull}


def record_of(kind, take, seconds=1.4):
    """``kind`` is ``healthy``, an event with its cylinder such as ``IVS 6``, or one of `SPOILERS`.

    Each ``take`` is a new acquisition with the sensors remounted, at 25, 50 or 75% load in turn.
    """
    event, _, cylinder = kind.partition(" ")
    faults = Faults(**CHANGES[event], clearance_cylinder=int(cylinder)) if cylinder else Faults()
    seed = zlib.crc32(f"{kind} {take}".encode())
    record = simulate(
        Scenario(seconds=seconds, load_pct=25 * (1 + take % 3), faults=faults, seed=seed)
    ).record
    if kind not in SPOILERS:
        return record
    generator, channels = np.random.default_rng(seed), list(record.channels)
    for at, channel in enumerate(channels[:2]):
        spoilt = SPOILERS[kind](channel.read(), np.arange(len(channel)) / channel.rate_hz, generator)
        channels[at] = replace(channel, samples=spoilt.astype(np.float32))
    return replace(record, channels=tuple(channels))


def entries_of(folder, kinds, takes, seconds=1.4):
    """Labelled files in ``folder``, one for each kind and take."""
    entries = []
    for kind in kinds:
        for take in takes:
            record, path = record_of(kind, take, seconds), folder / f"{kind} take {take}.wav"
            rate_hz = round(record.channels[0].rate_hz)
            with soundfile.SoundFile(path, "w", rate_hz, len(record.channels), "FLOAT") as file:
                file.comment = SIMULATED_MARK
                file.write(np.column_stack([channel.read() for channel in record.channels]))
            entries.append(Entry(path, path.name, kind, path.stem, record.rig))
    return entries


def shuffled(entries, seed):
    labels = np.random.default_rng(seed).permutation([entry.label for entry in entries])
    return [replace(entry, label=str(label)) for entry, label in zip(entries, labels, strict=True)]

"""Simulated cars at idle, as a phone would keep them: stereo, with no rig."""

from functools import cache

import numpy as np
import soundfile
from scipy import ndimage

from diag_core.engine import PRESETS
from diag_core.records import Channel, Record
from diag_core.simulation import Faults, Scenario, simulate

RATE_HZ = 16_000


@cache
def idling(car, misfire=False, take=0, seconds=4.0, rate=1.0):
    """Each car has its own build and idle speed, which a misfire does not change."""
    scenario = Scenario(
        PRESETS["Four-cylinder petrol car"],
        rpm=720 + 60 * car,
        load_pct=0,
        seconds=seconds,
        rate_hz=RATE_HZ,
        channels=("sound",),
        faults=Faults(misfiring=(1 + (car + take) % 4,) if misfire else (), misfire_rate=rate),
        seed=100 * car + 10 * take + misfire,
        build_seed=car,
    )
    return simulate(scenario).record.channels[0].read()


def hunting(samples, depth=0.06, hz=1.0):
    """The same sound from an engine whose speed swings by the part ``depth``."""
    steps = 1 + depth * np.sin(2 * np.pi * hz * np.arange(len(samples)) / RATE_HZ + 1)
    return ndimage.map_coordinates(samples, [np.cumsum(steps)], mode="mirror")


def phone(samples):
    return Record("phone.wav", (Channel("1", samples, RATE_HZ),))


def save(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.c_[samples, 0.7 * samples] / (2 * np.abs(samples).max() + 1e-9), RATE_HZ)
    return path


def garage(folder, cars=(1, 2, 3), takes=2):
    """A subfolder a label."""
    for car in cars:
        for take in range(takes):
            for label in ("healthy", "misfire"):
                save(
                    folder / label / f"{label} car {car}{'ab'[take]}.wav",
                    idling(car, label == "misfire", take),
                )
    return folder

from functools import cache

import numpy as np
import pytest

from diag_core.engine import PRESETS
from diag_core.records import Channel, Record
from diag_core.simulation import CHANNELS, Scenario, simulate


@pytest.fixture(scope="session")
def simulated():
    """``simulated(preset, rpm)``: three seconds of every channel, wired."""

    @cache
    def record(preset="Six-cylinder truck diesel", rpm=1200, seed=0):
        scenario = Scenario(
            engine=PRESETS[preset],
            rpm=rpm,
            seconds=3,
            rate_hz=25_600,
            channels=tuple(key for key in CHANNELS if key != "current"),
            encoder_teeth=120,
            seed=seed,
        )
        return simulate(scenario).record

    return record


@pytest.fixture(scope="session")
def bare():
    """``bare(samples, ...)``: a record with no rig, names or units."""

    def record(*columns, rate_hz=16_000, name="bare.npy"):
        channels = (
            Channel(f"column_{n}", np.asarray(c), rate_hz, column=n) for n, c in enumerate(columns, 1)
        )
        return Record(name, tuple(channels))

    return record

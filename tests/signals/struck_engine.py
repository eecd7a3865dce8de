"""A second engine for the events, which shares nothing with the simulator: impacts at stated angles ring
a few modes, fainter and later with distance. A remount changes gain, modes and their balance."""

import numpy as np

from diag_core.engine import PRESETS, ChannelSpec, Rig, event_schedule
from diag_core.records import Channel, Record
from diag_core.signals import AngleTrack, cut_cycles

SIX = PRESETS["Six-cylinder truck diesel"]
STRENGTHS = {"EVS": 0.8, "IVS": 1.0, "PRS": 0.6, "CS": 2.5}
MODES_HZ = {"EVS": (4300, 6900), "IVS": (5200, 7600, 9100), "PRS": (1700, 2600), "CS": (900, 2100, 3400)}
DECAY_S = {"EVS": 7e-4, "IVS": 7e-4, "PRS": 1e-3, "CS": 2e-3}


def struck(seed, moved=None, louder=None, *, engine=SIX, rpm=1200, seconds=3, rate_hz=51_200, noise=0.02,
           jitter_deg=0.25, hiss=False, absolute=True):  # fmt: skip
    """Cycles, and each event's true mean angle. ``moved`` (degrees) and ``louder`` (factors) are keyed by
    (event, cylinder). With ``hiss`` an impact is a decaying burst of noise, and rings no mode."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(int(seconds * rate_hz)) / rate_hz
    samples = rng.normal(0, noise, len(time_s))
    modes = {
        name: (np.array(hz) * rng.normal(1, 0.04, len(hz)), rng.lognormal(0, 0.2, len(hz)) / len(hz))
        for name, hz in MODES_HZ.items()
    }
    turns = np.arange(int(seconds * rpm * 6 / engine.cycle_deg))
    truth = {}
    for event in event_schedule(engine):
        key, distance = (event.name, event.cylinder), abs(event.cylinder - engine.reference_cylinder)
        angle_deg = event.angle_deg + (moved or {}).get(key, 0) + rng.normal(0, jitter_deg, len(turns))
        truth[key] = angle_deg.mean()
        strength = STRENGTHS[event.name] * (louder or {}).get(key, 1) * 0.6**distance
        for start_s in (angle_deg + turns * engine.cycle_deg) / (6 * rpm) + 3e-5 * distance:
            span = slice(*np.searchsorted(time_s, [start_s, start_s + 8 * DECAY_S[event.name]]))
            age_s = time_s[span] - start_s
            hz, weights = modes[event.name]
            ring = (
                rng.normal(0, 0.5, len(age_s)) if hiss else weights @ np.sin(2 * np.pi * hz[:, None] * age_s)
            )
            samples[span] += strength * rng.lognormal(0, 0.1) * ring * np.exp(-age_s / DECAY_S[event.name])
    spec = ChannelSpec(name="head", role="vibration", cylinder=engine.reference_cylinder)
    channel = Channel("head", samples * rng.lognormal(0, 0.3), rate_hz, "g", spec=spec)
    record = Record(f"struck-{seed}", (channel,), Rig(engine=engine, channel=(spec,)))
    track = AngleTrack(time_s[[0, -1]], 6 * rpm * time_s[[0, -1]], "encoder", absolute)
    return cut_cycles(record, track), truth

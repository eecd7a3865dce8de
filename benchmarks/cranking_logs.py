"""A second, simple simulation of cranking, which shares no code with the simulator or with the analysis.

Each seed draws an engine, a starter, a wheel with spacing errors and runout, and a leak or a loss of charge.
"""

import numpy as np

from benchmarks.wheel_logs import edge_log, passing_s
from diag_core.engine import Rig
from diag_core.records import Channel, Record

WHEELS = ((60, 2), (36, 1), (36, 2), (24, 1))


def cranking(seed: int, loss: float, source: str) -> tuple[Record, Rig]:
    """A log of a ``wheel`` or a ``current``, and apart from it its rig. Cylinder 1 is low by ``loss``."""
    chance = np.random.default_rng(seed)
    count, ratio = int(chance.choice([3, 4, 4, 4, 5, 6, 6, 8])), chance.uniform(9, 18)
    mean_rad_s, swept_m3 = chance.uniform(150, 280) * np.pi / 30, 5e-4
    inertia = chance.uniform(0.15, 0.7) * count / 4 * ratio / 10
    own = np.radians(np.arange(-360, 360))
    volume = swept_m3 * (1 / (ratio - 1) + (1 - np.cos(own) + 0.14 * np.sin(own) ** 2) / 2)
    closed_pa = 1e5 * np.maximum(volume[360 - 140] / volume, 1) ** 1.3
    # Air that leaks does so near TDC. A late or bent valve traps less from the start.
    leaked = np.cumsum((closed_pa - 1e5) * (np.abs(own) < np.pi))
    lost = leaked / leaked[360] if chance.random() < 0.5 else 1
    torque = np.zeros(720)
    for n, health in enumerate(chance.normal(1, 0.02, count)):
        pressure_pa = closed_pa * health * (1 - loss * (n == 0)) ** lost
        gas = (pressure_pa - 1e5) * (np.abs(own) < np.radians(140)) * np.gradient(volume, own)
        torque += np.roll(gas, n * 720 // count)
    friction, droop = chance.uniform(6, 12) * count, chance.uniform(0.4, 1.2)
    angle_deg = np.arange(720 * chance.integers(5, 10)) + chance.integers(720)
    jolts = np.repeat(chance.normal(1, 0.015, len(angle_deg) // 30), 30)
    rad_s, drive = [0.4 * mean_rad_s], []
    for gas_nm in (torque[angle_deg % 720] * jolts).tolist():
        drive.append(friction * max(1 + (1 - rad_s[-1] / mean_rad_s) / droop, 0))
        work = (drive[-1] - friction + gas_nm) * np.pi / 180
        rad_s.append(max(rad_s[-1] ** 2 + 2 * work / inertia, (0.25 * mean_rad_s) ** 2) ** 0.5)
    time_s = 0.5 + np.cumsum(np.radians(1) / np.array(rad_s[1:]))
    if source == "current":
        at_s = np.arange(0, time_s[-1] + 0.5, 2e-4)
        amps = np.interp(at_s, time_s, 30 + 120 * np.array(drive) / friction, 0, 0)
        amps += (amps > 0) * (500 * np.exp(-np.abs(at_s - 0.5) / 0.05) + 8 * np.sin(2 * np.pi * 900 * at_s))
        channel = Channel("starter", amps + chance.normal(0, 4, len(amps)), 5e3, "A")
        return Record("amps.csv", (channel,)), _rig(count, name="starter", role="current", unit="A")
    teeth, missing = WHEELS[chance.integers(len(WHEELS))]
    teeth_deg = np.arange(teeth - missing) * 360 / teeth + chance.uniform(0, 360)
    teeth_deg += chance.normal(0, 0.15, len(teeth_deg)) + 0.3 * np.sin(np.radians(teeth_deg) + seed)
    rise_s, fall_s = (passing_s(teeth_deg + width, 360, time_s, angle_deg) for width in (0, 150 / teeth))
    rig = _rig(count, name="crank", role="crank", teeth=teeth, missing=missing, edges=True)
    return edge_log({"crank": (rise_s, fall_s)}), rig


def _rig(cylinders: int, **channel: object) -> Rig:
    return Rig.parse({"engine": {"cylinders": cylinders}, "channel": [channel]})

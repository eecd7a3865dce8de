"""Sensors on the running engine, and the record that they make."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from diag_core.engine import ChannelSpec, Rig
from diag_core.engine.geometry import swept_volume_m3
from diag_core.records.record import Channel, Record
from diag_core.simulation.acoustics import microphone_pa
from diag_core.simulation.impacts import Blows, blows, knock_wave_bar
from diag_core.simulation.pickups import TDC_AFTER_MARK_DEG, WHEEL_MISSING, WHEEL_TEETH, pickup_v
from diag_core.simulation.running import Running, run_engine
from diag_core.simulation.scenario import Scenario
from diag_core.simulation.structure import shake
from diag_core.simulation.truth import Truth, gather_truth
from diag_core.simulation.waves import white


@dataclass(frozen=True)
class Simulation:
    record: Record
    """Wired to its rig, in physical units, and marked as simulated."""
    truth: Truth


def simulate(scenario: Scenario) -> Simulation:
    """Simulate one acquisition. The same scenario always gives the same samples.

    Parameters
    ----------
    scenario : Scenario
        The engine, how it runs, its faults and its sensors.

    Returns
    -------
    Simulation
        Its ``record``, with a rig, and the ``truth`` about its angles, events and combustion.

    Examples
    --------
    >>> import crankscope as cs
    >>> scenario = cs.Scenario(rpm=1500, seconds=1, channels=("pressure", "encoder", "index"))
    >>> round(cs.align(cs.simulate(scenario).record).mean_rpm, -2)
    1500.0
    """
    running = run_engine(scenario)
    events = blows(running)
    rig = scenario_rig(scenario)
    shaking = shake(running, events) if {"vibration", "sound"} & set(scenario.channels) else np.empty(0)
    channels = []
    for column, spec in enumerate(rig.channel, start=1):
        if spec.role == "vibration":
            values = _sensed(running, spec.key, shaking[0] + _rocking_m_s2(running), noise=0.8)
        elif spec.role == "sound":
            values = _sensed(running, spec.key, microphone_pa(running, shaking[1]), noise=0.004)
        elif spec.role == "pressure":
            values = _piezo_bar(running, events["knock"], spec.cylinder or 1)
        else:
            values = pickup_v(running, spec.key)
        samples = values[running.lead_in :].astype(np.float32)
        channels.append(Channel(spec.key, samples, scenario.rate_hz, spec.unit or "", column, spec=spec))
    record = Record(f"simulated-{scenario.seed}", tuple(channels), rig, simulated=True)
    return Simulation(record, gather_truth(running, events))


def scenario_rig(scenario: Scenario) -> Rig:
    """The rig file that an engineer would write for these sensors."""
    near = scenario.engine.reference_cylinder
    wiring: dict[str, dict[str, Any]] = {
        "vibration": {"role": "vibration", "cylinder": near, "unit": "m/s^2"},
        "sound": {"role": "sound", "cylinder": near, "unit": "Pa", "distance_m": scenario.microphone_m},
        "encoder": {"role": "crank", "unit": "V", "teeth": scenario.encoder_teeth},
        "index": {"role": "crank", "unit": "V", "teeth": 1},
        "wheel": {"role": "crank", "unit": "V", "teeth": WHEEL_TEETH, "missing": WHEEL_MISSING},
        "cam": {"role": "cam", "unit": "V"},
    }
    for key, angle_deg in TDC_AFTER_MARK_DEG.items():
        wiring[key]["tdc_after_mark_deg"] = angle_deg - scenario.tdc_error_deg
    tapped = scenario.tapped_cylinders
    listed: list[dict[str, Any]] = []
    for key in scenario.channels:
        if key == "pressure":
            names = [key] if len(tapped) == 1 else [f"{key}_{cylinder}" for cylinder in tapped]
            for name, cylinder in zip(names, tapped, strict=True):
                listed.append({"name": name, "role": key, "cylinder": cylinder, "unit": "bar"})
        else:
            listed.append({"name": key, **wiring[key]})
    specs = tuple(ChannelSpec(column=column, **keys) for column, keys in enumerate(listed, start=1))
    return Rig(engine=scenario.engine, channel=specs)


def _sensed(running: Running, key: str, values: np.ndarray, noise: float) -> np.ndarray:
    """With the gain of today's mounting, and the sensor's own noise."""
    gain = running.scenario.chance(f"{key} gain").lognormal(0, 0.12)
    return gain * values + noise * white(running, f"{key} noise")


def _rocking_m_s2(running: Running) -> np.ndarray:
    """The whole engine rolls on its mounts against the swing of its torque."""
    engine = running.scenario.engine
    return running.sampled(running.grid_torque_nm) / (4e4 * swept_volume_m3(engine) * engine.cylinders)


def _piezo_bar(running: Running, knock: Blows, cylinder: int) -> np.ndarray:
    """A piezoelectric sensor has no absolute level, and its charge amplifier drifts."""
    chance = running.scenario.chance(f"piezo {cylinder}")
    true_bar = running.layout.follow(running.gas.pressure_pa, cylinder - 1, running.angle_deg) / 1e5
    if running.scenario.knock_bar:
        true_bar += knock_wave_bar(running, knock, cylinder - 1)
    wander = np.sin(2 * np.pi * (running.time_s / chance.uniform(6, 15) + chance.random()))
    zero_bar = chance.normal(-true_bar.mean(), 1) + chance.normal(0, 0.04) * running.time_s + 0.1 * wander
    return chance.normal(1, 0.002) * true_bar + zero_bar + 0.025 * white(running, f"piezo {cylinder} noise")

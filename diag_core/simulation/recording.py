"""The sensors on the running engine, crank and cam pickups among them, and the record that they make."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from diag_core.engine import ChannelSpec, Rig
from diag_core.engine.geometry import swept_volume_m3
from diag_core.records.record import Channel, Record
from diag_core.simulation.engine_run import EngineRun, impulses, run_engine, white_noise
from diag_core.simulation.excitation import Impacts, impacts, knock_wave_bar
from diag_core.simulation.microphone_chain import recorded_sound
from diag_core.simulation.scenario import Scenario
from diag_core.simulation.starter import starter_current_a
from diag_core.simulation.transmission import microphone_pa, structural_response
from diag_core.simulation.truth import Truth, gather_truth

TDC_AFTER_MARK_DEG = {"index": 73.0, "wheel": 114.0, "cam": 250.0}
WHEEL_TEETH, WHEEL_MISSING = 60, 2
LOGIC_V = 5.0


@dataclass(frozen=True)
class Simulation:
    """A simulated record with its ground truth, from `simulate`.

    Attributes
    ----------
    record : Record
        In physical units, with its rig, and marked as simulated.
    truth : Truth
        The true angle, events and combustion.
    """

    record: Record
    truth: Truth


def simulate(scenario: Scenario) -> Simulation:
    """Simulate one acquisition from a physical model of the engine and its sensors.

    Parameters
    ----------
    scenario : Scenario
        The engine, how it runs, its faults and its sensors. The same scenario always gives the same samples.

    Returns
    -------
    Simulation
        The record, ready for `align`, and what truly happened in it.

    Examples
    --------
    >>> import crankscope as cs
    >>> made = cs.simulate(cs.Scenario(seconds=0.5, channels=("vibration", "index")))
    >>> [channel.key for channel in made.record.channels]
    ['vibration', 'index']
    >>> round(float(made.truth.events_of("IVS", 6)["angle_deg"].mean()))
    210
    """
    run = run_engine(scenario)
    events = impacts(run)
    rig = scenario_rig(scenario)
    response = (
        structural_response(run, events) if {"vibration", "sound"} & set(scenario.channels) else np.empty(0)
    )
    channels = []
    for column, spec in enumerate(rig.channel, start=1):
        if spec.role == "vibration":
            values = _with_gain_and_noise(run, spec.key, response[0] + _rocking_m_s2(run), noise=0.8)
        elif spec.role == "sound":
            values = _with_gain_and_noise(run, spec.key, microphone_pa(run, response[1]), noise=0.004)
            values = recorded_sound(run, values, events)
        elif spec.role == "current":
            amperes = starter_current_a(scenario.engine, run.grid_rpm, run.grid_mean_rpm)
            values = _with_gain_and_noise(run, spec.key, run.sampled(amperes), noise=0.02 * amperes.mean())
        elif spec.role == "pressure":
            values = _piezo_bar(run, events["knock"], spec.cylinder or 1)
        else:
            values = pickup_v(run, spec.key)
        samples = values[run.lead_in :].astype(np.float32)
        channels.append(Channel(spec.key, samples, scenario.rate_hz, spec.unit or "", column, spec=spec))
    record = Record(f"simulated-{scenario.seed}", tuple(channels), rig, simulated=True)
    return Simulation(record, gather_truth(run, events))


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
        "current": {"role": "current", "unit": "A"},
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


def _with_gain_and_noise(run: EngineRun, key: str, values: np.ndarray, noise: float) -> np.ndarray:
    """``values`` with the gain of this acquisition's mounting, and the sensor's own noise."""
    gain = run.scenario.acquisition_rng(f"{key} gain").lognormal(0, 0.12)
    return gain * values + noise * white_noise(run, f"{key} noise")


def _rocking_m_s2(run: EngineRun) -> np.ndarray:
    """The whole engine rolls on its mounts against the swing of its torque."""
    engine = run.scenario.engine
    return run.sampled(run.grid_torque_nm) / (4e4 * swept_volume_m3(engine) * engine.cylinders)


def _piezo_bar(run: EngineRun, knock: Impacts, cylinder: int) -> np.ndarray:
    """A piezoelectric sensor has no absolute level, and its charge amplifier drifts."""
    rng = run.scenario.acquisition_rng(f"piezo {cylinder}")
    true_bar = run.layout.follow(run.gas.pressure_pa, cylinder - 1, run.angle_deg) / 1e5
    if run.scenario.knock_bar:
        true_bar += knock_wave_bar(run, knock, cylinder - 1)
    wander = np.sin(2 * np.pi * (run.time_s / rng.uniform(6, 15) + rng.random()))
    zero_bar = rng.normal(-true_bar.mean(), 1) + rng.normal(0, 0.04) * run.time_s + 0.1 * wander
    return rng.normal(1, 0.002) * true_bar + zero_bar + 0.025 * white_noise(run, f"piezo {cylinder} noise")


def pickup_v(run: EngineRun, key: str) -> np.ndarray:
    """The signal of ``encoder``, ``index``, ``wheel`` or ``cam``."""
    scenario = run.scenario
    engine = scenario.engine
    # The index is one of the encoder's lines.
    mark_deg = (
        engine.tdc_deg + engine.offset_deg(1) - TDC_AFTER_MARK_DEG["index" if key == "encoder" else key]
    )
    if key == "cam":
        mark_deg += scenario.faults.cam_shift_deg
    if key == "wheel":
        signal = _wheel_v(run, mark_deg)
    elif key == "encoder":
        lines_deg = _teeth_deg(scenario, key, scenario.encoder_teeth, spacing_deg=0.01, runout_deg=0.02)
        signal = _logic_v(run, run.repeats_deg(mark_deg % 360 + lines_deg, 360), 180 / len(lines_deg))
    else:
        period_deg, width_deg = (360.0, 6.0) if key == "index" else (engine.cycle_deg, 40.0)
        rises_deg = run.repeats_deg(np.array([mark_deg % period_deg]), period_deg)
        slack_deg = scenario.acquisition_rng(key).normal(0, 0.005 if key == "index" else 0.3, rises_deg.shape)
        signal = _logic_v(run, rises_deg + slack_deg, width_deg)
    return (
        signal
        + 0.015 * white_noise(run, f"{key} noise")
        + scenario.acquisition_rng(f"{key} zero").normal(0, 0.03)
    )


def _teeth_deg(scenario: Scenario, key: str, count: int, spacing_deg: float, runout_deg: float) -> np.ndarray:
    """Where the teeth really are: each cut a little off, on a disc that sits a little off centre."""
    fixed_rng, ideal_deg = scenario.engine_rng(key), np.arange(count) * 360 / count
    runout = runout_deg * np.sin(np.radians(ideal_deg + fixed_rng.uniform(0, 360)))
    return ideal_deg + runout + fixed_rng.normal(0, spacing_deg, count)


def _logic_v(run: EngineRun, rises_deg: np.ndarray, width_deg: float) -> np.ndarray:
    """Square pulses as they leave the recorder's anti-alias filter."""
    edges_s = run.time_at(rises_deg.reshape(-1, 1) + np.array([0, width_deg]))
    steps = np.broadcast_to([LOGIC_V, -LOGIC_V], edges_s.shape)
    # A running sum is half a sample ahead of the integral.
    slopes = impulses(run, edges_s + 0.5 / run.scenario.rate_hz, steps)
    return np.cumsum(slopes, dtype=float).astype(np.float32)


def _wheel_v(run: EngineRun, mark_deg: float) -> np.ndarray:
    """A variable-reluctance sensor: the rate of change of the flux through the passing teeth.

    It grows with speed, swells where the wheel runs closer, and swings widest at either side of the gap.
    """
    teeth_deg = _teeth_deg(run.scenario, "wheel", WHEEL_TEETH, spacing_deg=0.08, runout_deg=0.06)
    around_deg = np.linspace(0, 360, 3601)
    apart = ((around_deg[:, None] - teeth_deg[:-WHEEL_MISSING] + 180) % 360 - 180) / 2.6
    shape = (apart / (1 + apart**2) ** 2).sum(axis=1) * (1 + 0.15 * np.sin(np.radians(around_deg + 50)))
    gain = 8 * run.scenario.acquisition_rng("air gap").lognormal(0, 0.1)
    induction = run.speed_ratio / (1 + 0.3 * run.speed_ratio)
    return gain * induction * np.interp((run.angle_deg - mark_deg) % 360, around_deg, shape)

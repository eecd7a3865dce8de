"""Crank and cam signals, in volts: an encoder, a once-a-revolution pulse, a 60-2 wheel and a cam pulse."""

import numpy as np

from diag_core.simulation.running import Running
from diag_core.simulation.scenario import Scenario
from diag_core.simulation.waves import impulses, white

TDC_AFTER_MARK_DEG = {"index": 73.0, "wheel": 114.0, "cam": 250.0}
WHEEL_TEETH, WHEEL_MISSING = 60, 2
LOGIC_V = 5.0


def pickup_v(running: Running, key: str) -> np.ndarray:
    """The signal of ``encoder``, ``index``, ``wheel`` or ``cam``."""
    scenario = running.scenario
    engine = scenario.engine
    # The index is one of the encoder's lines.
    mark_deg = (
        engine.tdc_deg + engine.offset_deg(1) - TDC_AFTER_MARK_DEG["index" if key == "encoder" else key]
    )
    if key == "wheel":
        signal = _wheel_v(running, mark_deg)
    elif key == "encoder":
        lines_deg = _teeth_deg(scenario, key, scenario.encoder_teeth, spacing_deg=0.01, runout_deg=0.02)
        signal = _logic_v(running, running.repeats_deg(mark_deg % 360 + lines_deg, 360), 180 / len(lines_deg))
    else:
        period_deg, width_deg = (360.0, 6.0) if key == "index" else (engine.cycle_deg, 40.0)
        rises_deg = running.repeats_deg(np.array([mark_deg % period_deg]), period_deg)
        slack_deg = scenario.chance(key).normal(0, 0.005 if key == "index" else 0.3, rises_deg.shape)
        signal = _logic_v(running, rises_deg + slack_deg, width_deg)
    return signal + 0.015 * white(running, f"{key} noise") + scenario.chance(f"{key} zero").normal(0, 0.03)


def _teeth_deg(scenario: Scenario, key: str, count: int, spacing_deg: float, runout_deg: float) -> np.ndarray:
    """Where the teeth really are: each cut a little off, on a disc that sits a little off centre."""
    build, ideal_deg = scenario.build(key), np.arange(count) * 360 / count
    runout = runout_deg * np.sin(np.radians(ideal_deg + build.uniform(0, 360)))
    return ideal_deg + runout + build.normal(0, spacing_deg, count)


def _logic_v(running: Running, rises_deg: np.ndarray, width_deg: float) -> np.ndarray:
    """Square pulses as they leave the recorder's anti-alias filter."""
    edges_s = running.time_at(rises_deg.reshape(-1, 1) + np.array([0, width_deg]))
    steps = np.broadcast_to([LOGIC_V, -LOGIC_V], edges_s.shape)
    # A running sum is half a sample ahead of the integral.
    slopes = impulses(running, edges_s + 0.5 / running.scenario.rate_hz, steps)
    return np.cumsum(slopes, dtype=float).astype(np.float32)


def _wheel_v(running: Running, mark_deg: float) -> np.ndarray:
    """A variable-reluctance sensor: the rate of change of the flux through the passing teeth.

    It grows with speed, swells where the wheel runs closer, and swings widest at either side of the gap.
    """
    teeth_deg = _teeth_deg(running.scenario, "wheel", WHEEL_TEETH, spacing_deg=0.08, runout_deg=0.06)
    around_deg = np.linspace(0, 360, 3601)
    apart = ((around_deg[:, None] - teeth_deg[:-WHEEL_MISSING] + 180) % 360 - 180) / 2.6
    shape = (apart / (1 + apart**2) ** 2).sum(axis=1) * (1 + 0.15 * np.sin(np.radians(around_deg + 50)))
    gain = 8 * running.scenario.chance("air gap").lognormal(0, 0.1)
    inducing = running.pace / (1 + 0.3 * running.pace)
    return gain * inducing * np.interp((running.angle_deg - mark_deg) % 360, around_deg, shape)

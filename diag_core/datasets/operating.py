"""The speed and load that a record was taken at, as far as its own channels show them."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from diag_core.datasets.envelopes import unit_variance
from diag_core.datasets.inputs import InputSpec, Windows, middles
from diag_core.datasets.pace import find_pace, without_clicks
from diag_core.errors import CrankscopeError
from diag_core.records import Record
from diag_core.signals.cycles import Cycles

SAMPLED = 3
"""How many windows or cycles are measured, evenly spread."""


class OperatingPoint(BaseModel):
    model_config = ConfigDict(frozen=True)
    rpm: float | None = None
    imep_bar: float | None = None
    """Gross, from the first pressure channel."""


def operating_point(record: Record, windows: Windows, spec: InputSpec) -> OperatingPoint:
    if cycles := windows.cycles:
        rpm = cycles.mean_rpm
        return OperatingPoint(rpm=rpm if np.isfinite(rpm) else None, imep_bar=_imep_bar(cycles))
    cycle_deg = record.engine.cycle_deg if record.rig else 720
    return OperatingPoint(rpm=usual_cycle_hz(windows, spec) * cycle_deg / 6 or None)


def usual_cycle_hz(windows: Windows, spec: InputSpec) -> float:
    """The median cycle rate of some windows in time, from the first sensor that is alive; 0 if none is."""
    rate_hz, found = spec.mel.rate_hz, []
    for at in _sample(len(windows.signals)):
        alive = [row for row in unit_variance(windows.signals[at]) if row.any()]
        if alive and windows.timing is not None and len(alive[0]) >= rate_hz / 4 >= 500:
            found.append(find_pace(without_clicks(alive[0], rate_hz), rate_hz, windows.timing[at]).cycle_hz)
    return float(np.median(found or [0]))


def _imep_bar(cycles: Cycles) -> float | None:
    from diag_core.signals.combustion.sensor import place_sensor, pressure_channels
    from diag_core.signals.combustion.work import imep_bar

    try:
        few = replace(cycles, numbers=cycles.numbers[_sample(len(cycles))], points=720)
        sensor = place_sensor(few, pressure_channels(cycles.record)[0])
        if sensor.unplaced or not sensor.in_bar:
            return None
        work_bar = float(imep_bar(cycles.engine, sensor.pressure(_sample(len(sensor.own))))[0].mean())
    except CrankscopeError:
        return None
    return work_bar if np.isfinite(work_bar) else None


def _sample(count: int) -> np.ndarray:
    return np.unique(middles(count, SAMPLED))

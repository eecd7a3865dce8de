"""Engines with known readings, and quick record files."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import soundfile

from diag_core.campaign import MeasuredRecord
from diag_core.datasets import Entry
from diag_core.engine import rig_to_toml
from diag_core.history import History, Logbook
from diag_core.indicators import Reading
from diag_core.simulation import Faults, Scenario, scenario_rig, simulate

SCENARIO = Scenario(seconds=0.7, channels=("vibration", "encoder", "index", "pressure"))


def day(number):
    return date(2026, 1, 1) + timedelta(int(number))


def record(number, *, seating=210.0, rpm=1200.0, load=50, label="", level=None, **conditions):
    """Its vibration grows with the load, along a curve."""
    level = 10 + 0.4 * load - 0.002 * load**2 if level is None else level
    conditions = {"engine": "truck", "date": str(day(number)), "load": str(load), **conditions}
    readings = (
        Reading("mean_rpm", rpm),
        Reading("ivs_angle_deg", seating, 6),
        Reading("vibration_level_db", level),
    )
    return MeasuredRecord(
        Entry(Path(str(number)), f"r{number}", label, f"r{number}", None, conditions), readings
    )


def history(records, logbook=None):
    return History.of(records, logbook or Logbook(engine="truck"))


def alarmed(found):
    return [at for at, alarms in enumerate(found.alarms) if alarms]


def write_record(path, seed, clearance_mm=0.0):
    scenario = replace(SCENARIO, seed=seed, faults=Faults(intake_clearance_change_mm=clearance_mm))
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.column_stack([channel.read() for channel in simulate(scenario).record.channels])
    soundfile.write(path, samples, 51_200, "FLOAT", format="WAV")
    return path


def write_rig(path):
    path.write_text(rig_to_toml(scenario_rig(SCENARIO)))
    return path

"""What really happened in a simulated record."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from diag_core.engine import EVENT_NAMES
from diag_core.engine.geometry import swept_volume_m3, volume_m3
from diag_core.errors import about
from diag_core.simulation.engine_run import EngineRun
from diag_core.simulation.excitation import Impacts

TRUTH_SUFFIX = ".truth.npz"


@dataclass(frozen=True, eq=False, repr=False)
class Truth:
    """The ground truth of a simulated record.

    Times run from the first sample. The reference cylinder fires in the middle of each cycle.

    Attributes
    ----------
    time_s, angle_deg : numpy.ndarray
        The unwrapped crank angle against time. It starts within cycle 0.
    events : numpy.ndarray
        A structured array in order of time: ``event``, ``cylinder``, ``cycle``, ``time_s``, ``angle_deg``
        within the cycle, and ``strength``. The events are EVS, IVS, PRS and CS, and "tick", "bearing knock"
        and "click" where the scenario has them. All are at the source, before any travel time.
    combustion : numpy.ndarray
        The same for each firing TDC: ``cylinder``, ``cycle``, ``time_s``, ``fired``, ``heat_j``,
        ``imep_net_bar``, ``imep_gross_bar``, ``peak_pressure_bar``, ``knock_bar``, and in the cylinder's own
        angle ``peak_angle_deg``, and ``ca10_deg``, ``ca50_deg`` and ``ca90_deg`` of the fuel burnt.
    """

    time_s: np.ndarray
    angle_deg: np.ndarray
    events: np.ndarray
    combustion: np.ndarray

    def __repr__(self) -> str:
        return f"<Truth: {len(self.events)} events, {len(self.combustion)} firing TDCs>"

    def angle_at(self, time_s: ArrayLike) -> np.ndarray:
        """The true unwrapped angle."""
        return np.interp(np.asarray(time_s), self.time_s, self.angle_deg)

    def time_at(self, angle_deg: ArrayLike) -> np.ndarray:
        """When the crank reached an unwrapped angle."""
        return np.interp(np.asarray(angle_deg), self.angle_deg, self.time_s)

    def rpm_at(self, time_s: ArrayLike) -> np.ndarray:
        """The true speed, with its ripple."""
        return np.interp(np.asarray(time_s), self.time_s, np.gradient(self.angle_deg, self.time_s) / 6)

    def events_of(self, event: str, cylinder: int) -> np.ndarray:
        return self.events[(self.events["event"] == event) & (self.events["cylinder"] == cylinder)]

    def combustion_of(self, cylinder: int) -> np.ndarray:
        return self.combustion[self.combustion["cylinder"] == cylinder]


def save_truth(truth: Truth, record_path: Path) -> None:
    arrays = {field.name: getattr(truth, field.name) for field in fields(truth)}
    np.savez(record_path.with_suffix(TRUTH_SUFFIX), **arrays)


def load_truth(record_path: str | Path) -> Truth:
    """The truth that a campaign wrote beside a record."""
    path = Path(record_path).with_suffix(TRUTH_SUFFIX)
    with about(path), np.load(path) as arrays:
        return Truth(**arrays)


def gather_truth(run: EngineRun, impacts: dict[str, Impacts]) -> Truth:
    """The angle, events and combustion of a run, within the time that is recorded."""
    cycle_deg = run.scenario.engine.cycle_deg
    tables = []
    for name in [name for name in (*EVENT_NAMES, "tick", "bearing knock", "click") if name in impacts]:
        angle_deg, strength = impacts[name].angle_deg, impacts[name].strength
        columns = {"event": np.array(name), "angle_deg": angle_deg % cycle_deg, "strength": strength}
        tables.append(_table(run, angle_deg, columns))
    events = np.sort(np.concatenate(tables), order="time_s")
    tdc_deg = run.layout.start_deg + cycle_deg / 2
    combustion = _table(run, tdc_deg, {**_indicated(run), "knock_bar": impacts["knock"].strength})
    return Truth(run.grid_s, run.grid_deg, events[events["strength"] > 0], combustion)


def _indicated(run: EngineRun) -> dict[str, np.ndarray]:
    engine, gas = run.scenario.engine, run.gas
    pressure_bar, fired = gas.pressure_pa / 1e5, gas.burn.heat_j > 0
    swept = volume_m3(engine, gas.own_deg) / swept_volume_m3(engine)
    working = np.abs(gas.own_deg - engine.tdc_deg) <= 180
    columns = {
        "fired": fired,
        "heat_j": gas.burn.heat_j,
        "imep_net_bar": np.trapezoid(pressure_bar, swept, axis=0),
        "imep_gross_bar": np.trapezoid(pressure_bar[working], swept[working], axis=0),
        "peak_pressure_bar": pressure_bar.max(axis=0),
        "peak_angle_deg": gas.own_deg[pressure_bar.argmax(axis=0)],
    }
    burns = gas.burn.fraction.reshape(len(gas.own_deg), -1).T
    angles_deg = np.array([np.interp([0.1, 0.5, 0.9], burnt, gas.own_deg) for burnt in burns])
    for percent, angle_deg in zip((10, 50, 90), angles_deg.T, strict=True):
        columns[f"ca{percent}_deg"] = np.where(fired, angle_deg.reshape(fired.shape), np.nan)
    return columns


def _table(run: EngineRun, angle_deg: np.ndarray, columns: dict[str, np.ndarray]) -> np.ndarray:
    """A row for each of ``angle_deg`` (cylinder, repeat) that lies within the record."""
    engine = run.scenario.engine
    columns = {
        "cylinder": np.array(engine.cylinder_numbers)[:, None],
        "cycle": (angle_deg // engine.cycle_deg).astype(int),
        "time_s": run.time_at(angle_deg),
        **columns,
    }
    table = np.empty(angle_deg.shape, [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        table[name] = values
    return np.sort(table[(table["time_s"] >= 0) & (table["time_s"] <= run.time_s[-1])], order="time_s")

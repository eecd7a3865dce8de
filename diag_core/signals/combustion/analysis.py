"""Combustion figures for each cylinder and cycle, and their summary."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, part, silent
from diag_core.signals.combustion import wording
from diag_core.signals.combustion.calibration import Calibration, Traces, calibrate
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.pressure import (
    place_sensor,
    pressure_channels,
    samples_near_tdc,
)
from diag_core.signals.combustion.settings import KNOCK, PRESSURE, CombustionSettings
from diag_core.signals.combustion.thermodynamics import (
    BURNT_PCT,
    burn_angles_deg,
    imep_bar,
    misfired,
    rough_imep,
    swing,
    window,
)
from diag_core.signals.cycles import Cycles

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

BURN_ANGLES = tuple(f"ca{percent}_deg" for percent in BURNT_PCT)
QUANTITIES = (
    "imep_net_bar", "imep_gross_bar", "imep_pumping_bar", "peak_pressure_bar", "peak_angle_deg",
    "max_rise_bar_per_deg", "max_rise_angle_deg", "heat_j", *BURN_ANGLES, "knock_bar", "knock_noise_bar",
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class CylinderCombustion:
    """One pressure sensor's results. Angles are its cylinder's own, and what cannot be known is NaN.

    Attributes
    ----------
    calibration : Calibration
        The sensor, with its pegging and its model of heat release.
    places : numpy.ndarray
        (cycle,): the index of each analysed cycle among the sensor's own. Incomplete cycles are skipped.
    by_cycle : dict of str to numpy.ndarray
        (cycle,) each: ``cycle``, ``time_s`` of TDC, ``rpm``, `QUANTITIES` and, with a known TDC, ``misfired``.
    mean : Traces
        Pressure, volume and heat release of the mean cycle.
    mean_peak : tuple of float
        The pressure and the angle at which the mean of the unfiltered cycles peaks.
    findings : tuple of Finding
        Misfires and knock, and whatever is left out, assumed or doubtful.
    """

    calibration: Calibration
    places: np.ndarray
    by_cycle: dict[str, np.ndarray]
    mean: Traces
    mean_peak: tuple[float, float]
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        net_bar = _mean(self.by_cycle["imep_net_bar"])
        work = "" if np.isnan(net_bar) else f", net IMEP {net_bar:.2f} bar"
        return f"<CylinderCombustion: cylinder {self.cylinder}, {len(self)} cycles{work}>"

    def __len__(self) -> int:
        return len(self.places)

    @property
    def cylinder(self) -> int:
        return self.calibration.sensor.cylinder

    @property
    def placed(self) -> bool:
        """Whether this cylinder's TDC is known."""
        return self.calibration.sensor.unplaced is None

    def traces(self, cycle: int | None = None) -> Traces:
        """One cycle, by its row in `by_cycle`, or the mean cycle."""
        if cycle is None:
            return self.mean
        return self.calibration.traces(
            self.calibration.peg(self.calibration.sensor.pressure(self.places[[cycle]])[0])
        )

    def summary(self) -> dict[str, Any]:
        """The mean of each quantity over the cycles that have it, with the scatter of work and the worst knock."""
        rows, calibration = self.by_cycle, self.calibration
        means = {name: _mean(rows[name]) for name in QUANTITIES}
        return {
            "cylinder": self.cylinder,
            "channel": calibration.sensor.channel.key,
            "cycles": len(self),
            "misfired_cycles": int(rows["misfired"].sum()) if self.placed else None,
            "imep_cov_pct": _cov_pct(rows["imep_net_bar"]),
            "imep_gross_cov_pct": _cov_pct(rows["imep_gross_bar"]),
            **means,
            "mean_cycle_peak_bar": self.mean_peak[0] if calibration.sensor.in_bar else np.nan,
            "mean_cycle_peak_deg": self.mean_peak[1] if self.placed else np.nan,
            "knock_max_bar": float(rows["knock_bar"].max()),
            "pegging": calibration.pegging,
            "compression_exponent": calibration.compression.fitted_exponent
            if calibration.compression
            else None,
            "gamma": calibration.heat.gamma if calibration.heat else None,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Combustion:
    """The combustion of one record, from `analyse_combustion`.

    Attributes
    ----------
    cycles : Cycles
        The aligned record.
    cylinders : tuple of CylinderCombustion
        One for each usable pressure channel, in order of cylinder.
    left_out : tuple of Finding
        Why each other pressure channel could not be used.
    """

    cycles: Cycles
    cylinders: tuple[CylinderCombustion, ...]
    left_out: tuple[Finding, ...] = ()

    def __repr__(self) -> str:
        record, numbers = self.cycles.record, ", ".join(str(result.cylinder) for result in self.cylinders)
        simulated = ", simulated" if record.simulated else ""
        return f"<Combustion {record.name}: cylinder {numbers}, {len(self.cycles)} cycles{simulated}>"

    def name(self, result: CylinderCombustion) -> str:
        """What to call one of `cylinders`. Sensors that share a cylinder are told apart by their channel."""
        shared = sum(other.cylinder == result.cylinder for other in self.cylinders) > 1
        return f"Cylinder {result.cylinder}" + (
            f" ({result.calibration.sensor.channel.key})" if shared else ""
        )

    @property
    def findings(self) -> list[Finding]:
        """Misfires and knock, and whatever is left out, assumed or doubtful."""
        return [*self.left_out, *(finding for result in self.cylinders for finding in result.findings)]

    @property
    def notes(self) -> list[str]:
        """What is left out, assumed or doubtful, in sentences."""
        return wording.combustion_notes(self)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each cylinder and cycle, without the columns that the rig cannot give."""
        import pandas as pd

        tables = [pd.DataFrame({"cylinder": result.cylinder, **result.by_cycle}) for result in self.cylinders]
        table = pd.concat(tables, ignore_index=True).dropna(axis="columns", how="all")
        return table.assign(simulated=True) if self.cycles.record.simulated else table

    def plot(self) -> "go.Figure":
        """Each cylinder's mean pressure over its heat release, with the burn angles marked."""
        from diag_core.plots.combustion import burn_figure

        return burn_figure(self)


def analyse_combustion(
    cycles: Cycles, settings: CombustionSettings | None = None, progress: Progress = silent
) -> Combustion:
    """IMEP, peak pressure, heat release, knock and misfires, for every cycle of every pressure channel.

    Parameters
    ----------
    cycles : Cycles
        An aligned record with at least one channel of the role ``pressure``.
    settings : CombustionSettings, optional
        The pegging, gamma and knock band. The defaults are chosen from the record and its rig.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    Combustion
        A figure that the rig file cannot support is NaN, and a finding says what to add.

    Raises
    ------
    CrankscopeError
        If the record has no usable pressure channel.

    Examples
    --------
    >>> import crankscope as cs
    >>> record = cs.simulate(cs.Scenario(seconds=1, faults=cs.Faults(misfiring=(2,)))).record
    >>> combustion = cs.analyse_combustion(cs.align(record))
    >>> [(finding.kind, finding.values["cylinder"]) for finding in combustion.findings]
    [('misfire', 2)]
    >>> bool((combustion.to_frame()["imep_net_bar"] < 0).all())
    True
    """
    channels, cylinders, errors = pressure_channels(cycles.record), [], []
    for done, channel in enumerate(channels):
        step = part(progress, done / len(channels), (done + 1) / len(channels))
        try:
            cylinders.append(
                _analyse(calibrate(place_sensor(cycles, channel), settings or CombustionSettings()), step)
            )
        except CrankscopeError as error:
            errors.append(error)
    if not cylinders:
        with about(cycles.record.name):
            raise errors[0]
    cylinders.sort(key=lambda result: result.cylinder)
    left_out = [Finding("unusable_channel", {"error": error.with_traceback(None)}) for error in errors]
    return Combustion(cycles, tuple(cylinders), tuple(left_out))


def _analyse(calibration: Calibration, progress: Progress) -> CylinderCombustion:
    sensor, own = calibration.sensor, calibration.sensor.own
    total, unfiltered, blocks = np.zeros(own.points), np.zeros(own.points), []
    for block in own.blocks():
        progress(block.start / len(own), f"Analysing cylinder {sensor.cylinder}")
        pegged = calibration.peg(sensor.pressure(block))
        complete = np.isfinite(pegged[:, calibration.recorded]).all(axis=1)
        pegged[~complete] = 0
        total += pegged.sum(axis=0)
        unfiltered += own.resample(sensor.channel, block)[complete].sum(axis=0, dtype=float)
        blocks.append(
            {
                "complete": complete,
                **dict(_in_angle(calibration, pegged)),
                **dict(_in_time(calibration, block)),
            }
        )
    places = np.flatnonzero(np.concatenate([rows["complete"] for rows in blocks]))
    found = {name: np.concatenate([rows[name] for rows in blocks])[places] for name in blocks[0]}

    rpm = own.rpm[places]
    tdc_deg = (own.numbers[places] + 0.5) * own.engine.cycle_deg
    by_cycle = {
        "cycle": np.arange(1, len(places) + 1),
        "time_s": np.where(np.isnan(rpm), np.nan, own.track.time_at(tdc_deg)),
        "rpm": rpm,
    }
    for name in QUANTITIES:
        known = name in found and (sensor.in_bar or "_bar" not in name)
        by_cycle[name] = found[name] if known else np.full(len(places), np.nan)
    if sensor.unplaced is None:
        by_cycle["misfired"] = misfired(found["work"], found["swing"])
        for name in BURN_ANGLES:
            by_cycle[name][by_cycle["misfired"]] = np.nan
    findings = (*calibration.findings, *_doubts(calibration, found), *_faults(sensor.cylinder, by_cycle))
    raw_mean = calibration.peg(unfiltered / len(places))
    mean_peak = float(np.nanmax(raw_mean)), float(own.angle_deg[np.nanargmax(raw_mean)])
    return CylinderCombustion(
        calibration, places, by_cycle, calibration.traces(total / len(places)), mean_peak, findings
    )


def _in_angle(calibration: Calibration, pegged: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The quantities, each (cycle,), that come from the pressure (cycle, point) in angle."""
    engine, angle_deg = calibration.engine, calibration.sensor.own.angle_deg
    near = window(engine, len(angle_deg), -PRESSURE.needed_deg + 1, PRESSURE.needed_deg - 1)
    rise = calibration.slope(pegged)[:, near]
    yield "peak_pressure_bar", pegged[:, near].max(axis=1)
    yield "max_rise_bar_per_deg", rise.max(axis=1)
    if calibration.sensor.unplaced:
        return
    yield "peak_angle_deg", angle_deg[near][pegged[:, near].argmax(axis=1)]
    yield "max_rise_angle_deg", angle_deg[near][rise.argmax(axis=1)]
    yield "work", rough_imep(engine, pegged)
    yield "swing", swing(pegged)
    if not calibration.sensor.follows_piston:
        return
    if engine.stroke_mm and engine.rod_mm:
        gross_bar, pumping_bar = imep_bar(engine, pegged)
        yield "imep_gross_bar", gross_bar
        yield "imep_pumping_bar", pumping_bar
        yield "imep_net_bar", gross_bar + pumping_bar
    if calibration.heat:
        total_j, burn_deg = burn_angles_deg(
            angle_deg[calibration.heat.burning], calibration.heat.released_j(pegged)
        )
        yield "heat_j", total_j
        yield from zip(BURN_ANGLES, burn_deg.T, strict=True)


def _in_time(calibration: Calibration, block: slice) -> Iterator[tuple[str, np.ndarray]]:
    """The quantities, each (cycle,), that come from the channel's own samples."""
    own, window_deg = calibration.sensor.own, KNOCK.window_deg
    spans = samples_near_tdc(own, calibration.sensor.channel, block, window_deg)
    yield "flat_deg", np.array([np.mean(span == span.max()) for span in spans]) * np.ptp(window_deg)
    if calibration.ringing:
        for name, degrees in (("knock_bar", window_deg), ("knock_noise_bar", KNOCK.quiet_deg)):
            yield (
                name,
                np.array([span.max() for span in samples_near_tdc(own, calibration.ringing, block, degrees)]),
            )


def _doubts(calibration: Calibration, found: dict[str, np.ndarray]) -> Iterator[Finding]:
    sensor = calibration.sensor
    if "work" in found and not sensor.follows_piston:
        yield Finding("coarse_angle")
    elif "imep_gross_bar" in found and not sensor.sees_ripple:
        yield Finding("approximate_angle")
    if incomplete := len(sensor.own) - len(found["complete"]):
        yield Finding("incomplete_cycles", {"channel": sensor.channel.key, "cycles": incomplete})
    if clipped := int(np.sum(found["flat_deg"] > PRESSURE.clipped_deg)):
        yield Finding("clipped", {"channel": sensor.channel.key, "cycles": clipped})


def _faults(cylinder: int, by_cycle: dict[str, np.ndarray]) -> Iterator[Finding]:
    if misfires := int(np.sum(by_cycle.get("misfired", 0))):
        yield Finding(
            "misfire", {"cylinder": cylinder, "misfires": misfires, "cycles": len(by_cycle["cycle"])}
        )
    worst_bar = float(by_cycle["knock_bar"].max())
    if worst_bar > max(KNOCK.over_noise * _mean(by_cycle["knock_noise_bar"]), KNOCK.least_bar):
        yield Finding("knock", {"cylinder": cylinder, "knock_max_bar": worst_bar})


def _mean(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan


def _cov_pct(values: np.ndarray) -> float:
    return float(100 * values.std(ddof=1) / abs(values.mean())) if len(values) > 1 else np.nan

"""Combustion figures for each cylinder and cycle, and their summary."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, part, silent
from diag_core.signals.combustion import heat, knock, work
from diag_core.signals.combustion.indicator import Indicator, Traces, calibrate
from diag_core.signals.combustion.sensor import NEEDED_DEG, place_sensor, pressure_channels
from diag_core.signals.combustion.settings import CombustionSettings
from diag_core.signals.cycles import Cycles

BURN_ANGLES = tuple(f"ca{percent}_deg" for percent in heat.BURNT_PCT)
QUANTITIES = (
    "imep_net_bar", "imep_gross_bar", "imep_pumping_bar", "peak_pressure_bar", "peak_angle_deg",
    "max_rise_bar_per_deg", "max_rise_angle_deg", "heat_j", *BURN_ANGLES, "knock_bar", "knock_noise_bar",
)  # fmt: skip
CLIPPED_OVER_DEG = 5.0


@dataclass(frozen=True, eq=False)
class CylinderCombustion:
    """One pressure sensor's results. Angles are its cylinder's own, and what cannot be known is NaN."""

    indicator: Indicator
    places: np.ndarray
    """(cycle,): where each analysed cycle lies among the sensor's own."""
    by_cycle: dict[str, np.ndarray]
    """``cycle``, ``time_s`` of TDC, ``rpm``, each of `QUANTITIES` and, where TDC is known, ``misfired``."""
    mean: Traces
    mean_peak: tuple[float, float]
    """The pressure and the angle at which the mean of the unfiltered cycles peaks."""
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.places)

    @property
    def cylinder(self) -> int:
        return self.indicator.sensor.cylinder

    @property
    def placed(self) -> bool:
        """Whether this cylinder's TDC is known."""
        return self.indicator.sensor.unplaced is None

    def traces(self, cycle: int | None = None) -> Traces:
        """One cycle, by its row in `by_cycle`, or the mean cycle."""
        if cycle is None:
            return self.mean
        return self.indicator.traces(
            self.indicator.peg(self.indicator.sensor.pressure(self.places[[cycle]])[0])
        )

    def summary(self) -> dict[str, Any]:
        """The mean of each quantity over the cycles that have it, with the scatter of work and the worst knock."""
        rows, indicator = self.by_cycle, self.indicator
        means = {name: _mean(rows[name]) for name in QUANTITIES}
        return {
            "cylinder": self.cylinder,
            "channel": indicator.sensor.channel.key,
            "cycles": len(self),
            "misfired_cycles": int(rows["misfired"].sum()) if self.placed else None,
            "imep_cov_pct": _cov_pct(rows["imep_net_bar"]),
            "imep_gross_cov_pct": _cov_pct(rows["imep_gross_bar"]),
            **means,
            "mean_cycle_peak_bar": self.mean_peak[0] if indicator.sensor.in_bar else np.nan,
            "mean_cycle_peak_deg": self.mean_peak[1] if self.placed else np.nan,
            "knock_max_bar": float(rows["knock_bar"].max()),
            "pegging": indicator.pegging,
            "compression_exponent": indicator.compression.fitted_exponent if indicator.compression else None,
            "gamma": indicator.heat.gamma if indicator.heat else None,
        }


@dataclass(frozen=True, eq=False)
class Combustion:
    cycles: Cycles
    cylinders: tuple[CylinderCombustion, ...]
    refusals: tuple[str, ...] = ()
    """Why a pressure channel is not among them."""

    def name(self, result: CylinderCombustion) -> str:
        """What to call one of `cylinders`. Sensors that share a cylinder are told apart by their channel."""
        shared = sum(other.cylinder == result.cylinder for other in self.cylinders) > 1
        return f"Cylinder {result.cylinder}" + (f" ({result.indicator.sensor.channel.key})" if shared else "")

    @property
    def notes(self) -> list[str]:
        """What is left out, assumed or doubtful, each said once."""
        own = [note for cylinder in self.cylinders for note in cylinder.notes]
        dropped = dict.fromkeys(f"Left out: {cycle.reason}." for cycle in self.cycles.dropped)
        return list(
            dict.fromkeys([*self.refusals, *own, *dropped, *self.cycles.notes, *self.cycles.record.notes])
        )


def analyse_combustion(
    cycles: Cycles, settings: CombustionSettings | None = None, progress: Progress = silent
) -> Combustion:
    """Analyse every pressure channel. What the rig cannot support is NaN, and a note asks for it."""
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
    return Combustion(cycles, tuple(cylinders), tuple(map(str, errors)))


def _analyse(indicator: Indicator, progress: Progress) -> CylinderCombustion:
    sensor, own = indicator.sensor, indicator.sensor.own
    total, unfiltered, blocks = np.zeros(own.points), np.zeros(own.points), []
    for block in own.blocks():
        progress(block.start / len(own), f"Analysing cylinder {sensor.cylinder}")
        pegged = indicator.peg(sensor.pressure(block))
        complete = np.isfinite(pegged[:, indicator.recorded]).all(axis=1)
        pegged[~complete] = 0
        total += pegged.sum(axis=0)
        unfiltered += own.resample(sensor.channel, block)[complete].sum(axis=0, dtype=float)
        blocks.append(
            {"complete": complete, **dict(_in_angle(indicator, pegged)), **dict(_in_time(indicator, block))}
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
        by_cycle["misfired"] = work.misfired(found["work"], found["swing"])
        for name in BURN_ANGLES:
            by_cycle[name][by_cycle["misfired"]] = np.nan
    notes = (*indicator.needs, *_doubts(indicator, found))
    raw_mean = indicator.peg(unfiltered / len(places))
    mean_peak = float(np.nanmax(raw_mean)), float(own.angle_deg[np.nanargmax(raw_mean)])
    return CylinderCombustion(
        indicator, places, by_cycle, indicator.traces(total / len(places)), mean_peak, notes
    )


def _in_angle(indicator: Indicator, pegged: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The quantities, each (cycle,), that come from the pressure (cycle, point) in angle."""
    engine, angle_deg = indicator.engine, indicator.sensor.own.angle_deg
    near = work.window(engine, len(angle_deg), -NEEDED_DEG + 1, NEEDED_DEG - 1)
    rise = indicator.slope(pegged)[:, near]
    yield "peak_pressure_bar", pegged[:, near].max(axis=1)
    yield "max_rise_bar_per_deg", rise.max(axis=1)
    if indicator.sensor.unplaced:
        return
    yield "peak_angle_deg", angle_deg[near][pegged[:, near].argmax(axis=1)]
    yield "max_rise_angle_deg", angle_deg[near][rise.argmax(axis=1)]
    yield "work", work.rough_imep(engine, pegged)
    yield "swing", work.swing(pegged)
    if not indicator.sensor.follows_piston:
        return
    if engine.stroke_mm and engine.rod_mm:
        gross_bar, pumping_bar = work.imep_bar(engine, pegged)
        yield "imep_gross_bar", gross_bar
        yield "imep_pumping_bar", pumping_bar
        yield "imep_net_bar", gross_bar + pumping_bar
    if indicator.heat:
        total_j, burn_deg = heat.burn_angles_deg(
            angle_deg[indicator.heat.burning], indicator.heat.released_j(pegged)
        )
        yield "heat_j", total_j
        yield from zip(BURN_ANGLES, burn_deg.T, strict=True)


def _in_time(indicator: Indicator, block: slice) -> Iterator[tuple[str, np.ndarray]]:
    """The quantities, each (cycle,), that come from the channel's own samples."""
    own, window_deg = indicator.sensor.own, knock.KNOCK_WINDOW_DEG
    spans = knock.spans(own, indicator.sensor.channel, block, window_deg)
    yield "flat_deg", np.array([np.mean(span == span.max()) for span in spans]) * np.ptp(window_deg)
    if indicator.ringing:
        for name, degrees in (("knock_bar", window_deg), ("knock_noise_bar", knock.QUIET_WINDOW_DEG)):
            yield name, np.array([span.max() for span in knock.spans(own, indicator.ringing, block, degrees)])


def _doubts(indicator: Indicator, found: dict[str, np.ndarray]) -> Iterator[str]:
    key = indicator.sensor.channel.key
    if "work" in found and not indicator.sensor.follows_piston:
        yield (
            "IMEP and the burn angles are left out: this single cylinder's speed between its few marks is "
            "unknown, which can put them 50% off. Record an encoder or a toothed wheel."
        )
    elif "imep_gross_bar" in found and not indicator.sensor.sees_ripple:
        yield (
            "With so few marks a revolution IMEP and the burn angles are approximate: IMEP by about 1% on a "
            "smooth engine, and more on one or two cylinders. An encoder or a toothed wheel removes that."
        )
    if incomplete := len(indicator.sensor.own) - len(found["complete"]):
        yield f"Channel '{key}' lacks samples in {incomplete} of its cycles, which are left out."
    if clipped := int(np.sum(found["flat_deg"] > CLIPPED_OVER_DEG)):
        yield (
            f"Channel '{key}' is flat at its peak in {clipped} of its cycles. If it clipped, their IMEP, peak "
            "pressure and heat release are too low: record again with a wider range."
        )


def _mean(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan


def _cov_pct(values: np.ndarray) -> float:
    return float(100 * values.std(ddof=1) / abs(values.mean())) if len(values) > 1 else np.nan

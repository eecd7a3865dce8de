"""Combustion figures for each cylinder and cycle."""

from collections.abc import Iterator

import numpy as np

from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, part, silent
from diag_core.signals.combustion.calibration import Calibration, calibrate
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.ignition import TIMINGS, ignition_delay_deg, timing_channel, timing_deg
from diag_core.signals.combustion.knock import default_threshold_bar
from diag_core.signals.combustion.pressure import (
    Sensor,
    in_angle,
    place_on_compression,
    place_sensor,
    pressure_channels,
    samples_near_tdc,
)
from diag_core.signals.combustion.results import (
    BURN_ANGLES,
    OF_THE_BURN,
    QUANTITIES,
    Combustion,
    CylinderCombustion,
)
from diag_core.signals.combustion.settings import KNOCK, PRESSURE, THERMO, CombustionSettings
from diag_core.signals.combustion.thermodynamics import (
    BURNT_PCT,
    imep_bar,
    misfired,
    peak_angle_deg,
    rough_imep,
    swing,
    window,
)
from diag_core.signals.cycles import Cycles


def analyse_combustion(
    cycles: Cycles, settings: CombustionSettings | None = None, progress: Progress = silent
) -> Combustion:
    """IMEP, peak pressure, heat release, knock and misfires, for every cycle of every pressure channel.

    Parameters
    ----------
    cycles : Cycles
        An aligned record with at least one channel of the role ``pressure``.
    settings : CombustionSettings, optional
        The pegging, gamma, and knock's band and threshold. The defaults are chosen from the record and its rig.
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
    settings = settings or CombustionSettings()
    channels, cylinders, errors = pressure_channels(cycles.record), [], []
    for done, channel in enumerate(channels):
        step = part(progress, done / len(channels), (done + 1) / len(channels))
        try:
            calibration = calibrate(place_on_compression(cycles, place_sensor(cycles, channel)), settings)
            cylinders.append(_analyse(calibration, settings.knock_threshold_bar, step))
        except CrankscopeError as error:
            errors.append(error)
    if not cylinders:
        with about(cycles.record.name):
            raise errors[0]
    cylinders.sort(key=lambda result: result.cylinder)
    left_out = [Finding("unusable_channel", {"error": error.with_traceback(None)}) for error in errors]
    return Combustion(cycles, tuple(cylinders), tuple(left_out))


def _analyse(calibration: Calibration, threshold_bar: float | None, progress: Progress) -> CylinderCombustion:
    sensor, own = calibration.sensor, calibration.sensor.own
    blocks, sums = [], []
    for block in own.blocks():
        progress(block.start / len(own), f"Analysing cylinder {sensor.cylinder}")
        pegged = calibration.peg(sensor.pressure(block))
        complete = (np.isfinite(pegged) | ~calibration.recorded).all(axis=1)
        pegged = pegged if complete.all() else np.where(complete[:, None], pegged, 0)
        rows = {"complete": complete, **dict(_in_angle(calibration, pegged))}
        blocks.append(rows | dict(_in_time(calibration, block)))
        curves = {"pegged": pegged}
        if sensor.smooth is not sensor.channel:
            curves["raw"] = in_angle(own, sensor.channel, block)
        curves |= {name: blocks[-1].pop(name) for name in rows.keys() & {"released_j"}}
        sums.append({name: complete @ curve for name, curve in curves.items()})
    places = np.flatnonzero(np.concatenate([rows["complete"] for rows in blocks]))
    found = {name: np.concatenate([rows[name] for rows in blocks])[places] for name in blocks[0]}
    mean = {name: np.sum([block[name] for block in sums], axis=0) / len(places) for name in sums[0]}

    by_cycle = _by_cycle(calibration, places, found)
    threshold_bar = threshold_bar or default_threshold_bar(by_cycle["knock_noise_bar"])
    findings = (
        *calibration.findings,
        *_doubts(calibration, found, by_cycle),
        *_faults(sensor.cylinder, by_cycle, threshold_bar),
    )
    raw_mean = calibration.peg(mean.get("raw", mean["pegged"]))
    mean_peak = float(np.nanmax(raw_mean)), float(own.angle_deg[np.nanargmax(raw_mean)])
    traces = calibration.traces(mean["pegged"], mean.get("released_j"))
    return CylinderCombustion(calibration, places, by_cycle, traces, mean_peak, threshold_bar, findings)


def _by_cycle(
    calibration: Calibration, places: np.ndarray, found: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The table of results: what was ``found``, what follows from it, and NaN for the rest."""
    sensor, own = calibration.sensor, calibration.sensor.own
    rpm = own.rpm[places]
    tdc_deg = (own.numbers[places] + 0.5) * own.engine.cycle_deg
    by_cycle = {
        "cycle": np.arange(1, len(places) + 1),
        "time_s": np.where(np.isnan(rpm), np.nan, own.track.time_at(tdc_deg)),
        "rpm": rpm,
    }
    if "heat_j" in found:
        delay_deg = ignition_delay_deg(found, own.engine.tdc_deg)
        found = found | {
            "burn_duration_deg": found["ca90_deg"] - found["ca10_deg"],
            "ignition_delay_deg": delay_deg,
            "ignition_delay_ms": 1000 * delay_deg / (6 * rpm),
        }
    for name in QUANTITIES:
        known = name in found and (sensor.in_bar or "_bar" not in name)
        by_cycle[name] = found[name] if known else np.full(len(places), np.nan)
    if sensor.unplaced is None:
        by_cycle["misfired"] = misfired(found["work"], found["swing"])
        for name in OF_THE_BURN:
            by_cycle[name][by_cycle["misfired"]] = np.nan
    return by_cycle


def _in_angle(calibration: Calibration, pegged: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """What comes from the pressure (cycle, point) in angle: each (cycle,), but for the curve ``released_j``."""
    engine, angle_deg = calibration.engine, calibration.sensor.own.angle_deg
    near = window(engine, len(angle_deg), -PRESSURE.needed_deg + 1, PRESSURE.needed_deg - 1)
    rise = calibration.slope(pegged)[:, near]
    yield "peak_pressure_bar", pegged[:, near].max(axis=1)
    yield "max_rise_bar_per_deg", rise.max(axis=1)
    if calibration.sensor.unplaced:
        return
    yield "peak_angle_deg", peak_angle_deg(angle_deg[near], pegged[:, near])
    yield "max_rise_angle_deg", peak_angle_deg(angle_deg[near], rise)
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
        burn = calibration.burn(pegged)
        yield "released_j", burn.released_j
        yield "heat_j", burn.total_j
        yield "burn_start_deg", burn.burnt_deg(THERMO.burn_start_pct)
        yield from zip(BURN_ANGLES, map(burn.burnt_deg, BURNT_PCT), strict=True)


def _in_time(calibration: Calibration, block: slice) -> Iterator[tuple[str, np.ndarray]]:
    """The quantities, each (cycle,), that come from the channels' own samples."""
    sensor, window_deg = calibration.sensor, KNOCK.window_deg
    (firing,) = samples_near_tdc(sensor.own, sensor.channel, block, window_deg)
    at_peak = np.count_nonzero(firing == np.fmax.reduce(firing, axis=1)[:, None], axis=1)
    yield "flat_deg", at_peak / np.isfinite(firing).sum(axis=1).clip(1) * np.ptp(window_deg)
    if calibration.ringing:
        spans = samples_near_tdc(
            sensor.own, calibration.ringing.amplitude, block, window_deg, KNOCK.quiet_deg
        )
        for name, span in zip(("knock_bar", "knock_noise_bar"), spans, strict=True):
            yield name, np.fmax.reduce(span, axis=1)
    if not sensor.unplaced:
        yield from timing_deg(sensor, block)


def _doubts(
    calibration: Calibration, found: dict[str, np.ndarray], by_cycle: dict[str, np.ndarray]
) -> Iterator[Finding]:
    sensor = calibration.sensor
    if "work" in found and not sensor.follows_piston:
        yield Finding("coarse_angle")
    elif sensor.tdc_uncertainty_deg:
        values = {"cylinder": sensor.cylinder, "uncertainty_deg": sensor.tdc_uncertainty_deg}
        yield Finding("tdc_from_anchor" if sensor.own.track.anchored else "tdc_from_pressure", values)
    elif "imep_gross_bar" in found and not sensor.sees_ripple:
        yield Finding("approximate_angle")
    if incomplete := len(sensor.own) - len(found["complete"]):
        yield Finding("incomplete_cycles", {"channel": sensor.channel.key, "cycles": incomplete})
    if clipped := int(np.sum(found["flat_deg"] > PRESSURE.clipped_deg)):
        yield Finding("clipped", {"channel": sensor.channel.key, "cycles": clipped})
    for role, name in TIMINGS.items():
        channel = timing_channel(sensor, role) if name in found else None
        if channel and not channel.spec:
            yield Finding("unlisted_ignition", {"channel": channel.key})
        if channel and (silent_cycles := int(np.isnan(found[name]).sum())):
            where = {"channel": channel.key, "cylinder": sensor.cylinder}
            yield Finding("no_pulse", {**where, "cycles": silent_cycles})
    if abs(drift_deg := _drift_deg(sensor, found)) > PRESSURE.drift_deg:
        yield Finding("drifting_angle", {"channel": sensor.channel.key, "drift_deg": drift_deg})
    if early := int(np.sum(by_cycle["ca10_deg"] <= by_cycle["spark_angle_deg"])):
        yield Finding("burn_before_spark", {"cylinder": sensor.cylinder, "cycles": early})


def _drift_deg(sensor: Sensor, found: dict[str, np.ndarray]) -> float:
    """How far the peak moves steadily through a record whose angles are only counted. 0 for any other."""
    rig, peaks_deg = sensor.own.record.rig, found.get("peak_angle_deg", np.empty(0))
    if not (rig and rig.step_deg) or len(peaks_deg) < 6:
        return 0.0
    along = np.linspace(-0.5, 0.5, len(peaks_deg))
    drift_deg = float(along @ peaks_deg / (along @ along))
    return drift_deg if np.std(peaks_deg - drift_deg * along) < peaks_deg.std() / 2 else 0.0


def _faults(cylinder: int, by_cycle: dict[str, np.ndarray], threshold_bar: float) -> Iterator[Finding]:
    counted = {"cylinder": cylinder, "cycles": len(by_cycle["cycle"])}
    if misfires := int(np.sum(by_cycle.get("misfired", 0))):
        yield Finding("misfire", {**counted, "misfires": misfires})
    if knocking := int(np.sum(by_cycle["knock_bar"] > threshold_bar)):
        worst_bar = float(by_cycle["knock_bar"].max())
        yield Finding("knock", {**counted, "knocking": knocking, "knock_max_bar": worst_bar})

"""When the spark and the injection come in each cycle: from their channels, or else from the record's conditions."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from diag_core.engine import Role
from diag_core.engine.conditions import condition_number
from diag_core.errors import check_range
from diag_core.records.record import Channel
from diag_core.signals.arrays import robust_sd
from diag_core.signals.combustion.pressure import Sensor
from diag_core.signals.combustion.settings import IGNITION
from diag_core.signals.cycles import Cycles
from diag_core.signals.resample import sample_positions

TIMINGS: dict[Role, str] = {"ignition": "spark_angle_deg", "injection": "injection_angle_deg"}
"""The quantity that a channel of each role gives."""
_CALLED_IGNITION = re.compile(r"ignition|spark|z(ü|ue)nd", re.IGNORECASE)


def timing_channel(sensor: Sensor, role: Role) -> Channel | None:
    """The channel of that role on the sensor's cylinder, or else one that names no cylinder.

    An ignition lead may carry every cylinder's spark. An injector with no cylinder is the reference cylinder's.
    Where nothing else gives the spark, the file's one unlisted channel that is named for it does.
    """
    record = sensor.own.record
    stated = condition_number(record.conditions, "spark_deg") is not None
    if role == "ignition" and not (record.with_role(role) or stated):
        named = [c for c in record.channels if not c.spec and c.rate_hz and _CALLED_IGNITION.search(c.key)]
        return named[0] if len(named) == 1 else None
    by_cylinder = {c.spec.cylinder: c for c in record.with_role(role)[::-1] if c.spec}
    shared = role == "ignition" or sensor.cylinder == sensor.own.engine.reference_cylinder
    return by_cylinder.get(sensor.cylinder, by_cylinder.get(None) if shared else None)


def timing_deg(sensor: Sensor, block: slice) -> Iterator[tuple[str, np.ndarray]]:
    """The angles (cycle,) of spark and injection that the record gives. NaN where a cycle shows none."""
    own = sensor.own
    if channel := timing_channel(sensor, "ignition"):
        yield "spark_angle_deg", _pulses_deg(own, channel, block, IGNITION.spark_deg, _spark)[:, 0]
    else:
        yield from _stated(own, block, "spark_deg", "spark_angle_deg")
    if channel := timing_channel(sensor, "injection"):
        window_deg = (-own.engine.tdc_deg, IGNITION.latest_injection_deg)
        start_deg, end_deg = _pulses_deg(own, channel, block, window_deg, _injection).T
        yield "injection_angle_deg", start_deg
        yield "injection_duration_deg", end_deg - start_deg
    else:
        yield from _stated(own, block, "injection_deg", "injection_angle_deg")


def ignition_delay_deg(found: dict[str, np.ndarray], tdc_deg: float) -> np.ndarray:
    """(cycle,): from the spark to CA10, or with no spark from a direct injection to the start of the burn."""
    if "spark_angle_deg" in found:
        delay_deg = found["ca10_deg"] - found["spark_angle_deg"]
    else:
        injection_deg = found.get("injection_angle_deg", np.nan)
        direct = injection_deg >= tdc_deg + IGNITION.earliest_direct_deg
        delay_deg = np.where(direct, found["burn_start_deg"] - injection_deg, np.nan)
    return np.where(delay_deg > 0, delay_deg, np.nan)


def _stated(own: Cycles, block: slice, condition: str, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if (after_tdc_deg := condition_number(own.record.conditions, condition)) is not None:
        check_range(f"the condition {condition}", after_tdc_deg, -own.engine.tdc_deg, own.engine.tdc_deg)
        yield name, np.full(len(own.numbers[block]), own.engine.tdc_deg + after_tdc_deg)


Finder = Callable[[np.ndarray, slice, float], tuple[float, float] | None]
"""From a cycle's samples, the part to search and their rate, to the samples at which a pulse starts and ends."""


def _pulses_deg(
    own: Cycles, channel: Channel, block: slice, window_deg: tuple[float, float], find: Finder
) -> np.ndarray:
    """(cycle, 2): where the pulse that ``find`` picks starts and ends, in the cylinder's own angle."""
    engine = own.engine
    grid_deg = np.linspace(0, engine.cycle_deg, 361)
    found = np.full((len(own.numbers[block]), 2), np.nan)
    for row, number in enumerate(own.numbers[block]):
        time_s = own.track.time_at(number * engine.cycle_deg + grid_deg) + channel.delay_s
        places = sample_positions(channel, time_s)
        first = max(int(places[0]), 0)
        samples = channel.read(first, max(int(places[-1]) + 1, 0)).astype(float)
        searched = (np.interp(np.add(window_deg, engine.tdc_deg), grid_deg, places) - first).clip(0)
        if len(samples) > searched[1] > searched[0] + 4 and np.isfinite(samples).all():
            pulse = find(samples, slice(*searched.astype(int)), np.ptp(places) / np.ptp(time_s))
            found[row] = np.interp(np.add(pulse, first), places, grid_deg) if pulse else np.nan
    return found


def _spark(samples: np.ndarray, searched: slice, rate_hz: float) -> tuple[float, float] | None:
    """The steepest edge: a pickup's spike, or the collapse of the coil's current or voltage.

    A logic signal has two such edges, and is held between them while the coil charges. The spark is the second.
    """
    span = max(round(IGNITION.edge_s * rate_hz), 1)
    change = np.abs(samples[span:] - samples[:-span])
    steepest = change[searched].max()
    if steepest <= max(IGNITION.over_noise * robust_sd(change), IGNITION.of_largest * change.max()):
        return None
    steep = searched.start + np.flatnonzero(change[searched] >= steepest / 2)
    edges = steep[np.r_[True, np.diff(steep) > max(IGNITION.ringing_s * rate_hz, 1)]]
    at = edges[0]
    if len(edges) > 1:
        before, between = samples[at], np.median(samples[at + span : edges[1] + 1])
        is_held = abs(between - before) > steepest / 2
        from_rest = abs(before - np.median(samples)) < steepest / 2
        at = edges[1] if is_held and from_rest else at
    return (float(at + span - 0.5),) * 2


def _injection(samples: np.ndarray, searched: slice, rate_hz: float) -> tuple[float, float] | None:
    """The longest departure from rest, which is the main injection, of a current, a voltage or a needle's lift."""
    departure = np.abs(samples - np.median(samples))
    level = IGNITION.open_fraction * departure.max()
    level = max(level, IGNITION.over_noise * robust_sd(departure))
    opened = np.flatnonzero(departure[: searched.stop] > level)
    if len(opened) < 2:
        return None
    breaks = np.flatnonzero(np.diff(opened) > max(IGNITION.chopping_s * rate_hz, 1))
    starts, ends = opened[np.r_[0, breaks + 1]], opened[np.r_[breaks, -1]]
    main = np.argmax(ends - starts)
    return float(starts[main] - 0.5), float(ends[main] + 0.5)

"""Find every impact in each vibration and sound channel, before any is named.

Envelopes are taken through Gaussian bands, because a filter with steep sides rings before an impact and so
moves its onset with its strength. One more band is first whitened by linear prediction, which removes the
ringing of the structure and the mount.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Event, event_schedule, wrap_deg
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.progress import Progress, silent
from diag_core.records.record import Channel
from diag_core.signals.anchor import anchor_cycles
from diag_core.signals.cycles import POINTS, Cycles
from diag_core.signals.envelope import kernel_envelope
from diag_core.signals.events.edges import Edge, clear_rise_db, find_edges, find_shock, power_over
from diag_core.signals.events.settings import DETECTION
from diag_core.signals.resample import read_padded
from diag_core.signals.synchronous import RINGING, sample_cycles, spread_evenly

CENTRES_HZ = tuple(DETECTION.lowest_band_hz * DETECTION.band_ratio**n for n in range(DETECTION.band_count))
OVERLAP = DETECTION.band_width * np.sqrt(np.pi) / np.log(DETECTION.band_ratio)
"""How many times the sum of all bands counts a tone's power."""
WHITENED = 0.0
"""Stands in for a centre frequency as the key of the whitened band."""
MAX_ORDER, FIT_FRAMES, FIT_SAMPLES = 256, 64, 8192
"""Limits on the cost of fitting the whitening filter."""


@dataclass(frozen=True, eq=False)
class Onset:
    """One impact: its edge in each band that shows it, by the band's centre."""

    edges: Mapping[float, Edge]

    @property
    def sharpest(self) -> Edge:
        return min(self.edges.values(), key=lambda edge: edge.errors_deg.min())

    @property
    def angle_deg(self) -> float:
        return self.sharpest.angle_deg

    @property
    def error_deg(self) -> float:
        return float(self.sharpest.errors_deg.min())

    def rise_db(self, bands: Iterable[float] | None = None) -> float:
        """The greatest rise in any band, or in any of ``bands``."""
        return max((self.edges[hz].rise_db for hz in bands or self.edges if hz in self.edges), default=0.0)


@dataclass(frozen=True, eq=False)
class SensorImpacts:
    """The impacts in one channel."""

    channel: Channel
    cycles: Cycles
    """The sample of the record's cycles that was read."""
    onsets: tuple[Onset, ...]
    shocks: Mapping[Event, Onset]
    """The rise at each cylinder's CS, where there is one."""
    powers: Mapping[float, np.ndarray]
    """(point,) for each band but the whitened one: the mean square over the cycles."""

    @property
    def clear_db(self) -> float:
        return clear_rise_db(len(self.cycles))

    @property
    def seating_bands(self) -> list[float]:
        """The bands in which valve seatings ring, or else the highest that there is."""
        return [hz for hz in self.powers if hz >= min(DETECTION.seating_hz, max(self.powers))]

    def degrees(self, time_s: float) -> float:
        """How far the crank turns in a time."""
        return 6 * self.cycles.mean_rpm * time_s

    def envelope_db(self, high: bool) -> np.ndarray:
        """(point,): the RMS over the cycles in the seatings' bands, or in the rest."""
        power = sum(power for hz, power in self.powers.items() if (hz in self.seating_bands) == high)
        return 10 * np.log10(power / OVERLAP + np.finfo(float).tiny)

    def level_db(self, bands: Iterable[float], start_deg: float, onset: Onset | None = None) -> float:
        """The RMS that ``onset`` adds in ``bands``, in dB re 1 of the channel's unit. For a band in which it
        has no edge, or with no onset, all the power from ``start_deg`` counts: an upper limit."""
        edges, span = onset.edges if onset else {}, (start_deg, self.degrees(DETECTION.level_s))
        return _decibels(edges[hz].power if hz in edges else self._power(hz, *span) for hz in bands)

    def shock_level_db(self, bands: Iterable[float], event: Event) -> float:
        """Combustion lasts, so its level is that of its whole window, whether or not it is found."""
        start_deg, stop_deg = event.window_deg
        return _decibels(
            self._power(hz, start_deg, stop_deg - start_deg) for hz in bands if hz < DETECTION.combustion_hz
        )

    def _power(self, centre_hz: float, start_deg: float, width_deg: float) -> float:
        return power_over(self.powers[centre_hz], start_deg, width_deg, self.cycles.engine.cycle_deg)


def _decibels(powers: Iterable[float]) -> float:
    return float(10 * np.log10(sum(powers) / OVERLAP + np.finfo(float).tiny))


@dataclass(frozen=True, eq=False)
class RecordImpacts:
    """A record's impacts. It is small, whatever the record's length, and serves any number of comparisons."""

    cycles: Cycles
    sensors: tuple[SensorImpacts, ...]
    left_out: tuple[CrankscopeError, ...]
    """Why each of the other vibration and sound channels could not be used."""


def detect_impacts(
    cycles: Cycles,
    progress: Progress = silent,
    *,
    like: Cycles | None = None,
    channels: Sequence[Channel] = (),
) -> RecordImpacts:
    """Find the impacts in each vibration and sound channel, over a sample of the cycles spread through the record.

    Relative angles are anchored to ``like``: a baseline takes its TDC from the record that it is to judge.
    ``channels`` limits the search to those.
    """
    with about(cycles.record.name):
        if like is not None and not cycles.absolute:
            cycles = anchor_cycles(cycles, like)
        _require_angles(cycles)
        sample = replace(sample_cycles(cycles), points=POINTS)
        channels = channels or cycles.record.with_role(*RINGING)
        sensors, refusals = [], []
        for n, channel in enumerate(channels):
            progress(n / len(channels), f"Finding the impacts in '{channel.key}'")
            try:
                sensors.append(_sensor_impacts(sample, channel))
            except CrankscopeError as error:
                refusals.append(error.with_traceback(None))  # a traceback would keep the envelopes alive
        if not sensors:
            remedy = "Give an accelerometer the role 'vibration', or a microphone 'sound', in the rig file"
            raise next(iter(refusals), MissingSettingError("events need vibration or sound", remedy))
    return RecordImpacts(cycles, tuple(sensors), tuple(refusals))


def _require_angles(cycles: Cycles) -> None:
    if not cycles.absolute:
        raise MissingSettingError(
            "its angles are relative, so no event can be named",
            "Anchor them on a known event (--mark-deg) or on a record with a known TDC (--anchor-to), or "
            "give the rig a crank channel with tdc_after_mark_deg and a cam or pressure channel",
        )
    if not cycles.track.clocked:
        raise MissingSettingError("envelopes need time, and this table has none", "Add rpm under [engine]")
    if len(cycles) < DETECTION.min_cycles:
        raise CrankscopeError(
            f"it has {len(cycles)} whole cycles, too few to tell events from noise",
            f"Record at least {DETECTION.min_cycles}, and better 30",
        )


def _sensor_impacts(cycles: Cycles, channel: Channel) -> SensorImpacts:
    if channel.role == "sound" and channel.spec and channel.spec.delay_s is None:
        raise MissingSettingError(
            f"'{channel.key}' is late by an unknown travel time, which would misname its events",
            "Give it distance_m or delay_ms in the rig file",
        )
    bands = _bands(channel)
    if not bands:
        raise CrankscopeError(
            f"'{channel.key}' is sampled too slowly to hear impacts",
            f"Sample at {CENTRES_HZ[0] / DETECTION.top_fraction / 1000:.0f} kHz at least, and better at 25 kHz or more",
        )
    values = cycles.values(channel.key, [0, len(cycles) // 2, -1])
    if np.ptp(values) <= DETECTION.stuck_fraction * np.abs(values).max():
        raise CrankscopeError(f"'{channel.key}' holds no signal", "Check the sensor and its cable")
    cycle_deg, rpm = cycles.engine.cycle_deg, cycles.mean_rpm
    least_db = clear_rise_db(len(cycles)) - DETECTION.faint_db
    groups: list[dict[float, Edge]] = []
    powers = {}
    combustion_power = np.zeros((len(cycles), cycles.points))
    for band in bands:
        envelopes = cycles.resample(kernel_envelope(channel, band.kernel))
        if not np.isfinite(envelopes).all():
            raise CrankscopeError(f"'{channel.key}' has missing samples", "Check the sensor and its cable")
        if band.centre_hz != WHITENED:
            powers[band.centre_hz] = np.square(envelopes, dtype=float).mean(axis=0)
            combustion_power += np.square(envelopes) if band.centre_hz < DETECTION.combustion_hz else 0
        beat_s = DETECTION.whitened_beat_s if band.centre_hz == WHITENED else DETECTION.beat_s
        edges = find_edges(envelopes, cycle_deg, rpm, blur_s=band.blur_s, beat_s=beat_s, least_db=least_db)
        _group_edges(
            groups, edges, band.centre_hz, DETECTION.same_impact_deg + 6 * rpm * band.blur_s, cycle_deg
        )
    sensor = SensorImpacts(
        channel, cycles, tuple(map(Onset, groups)), _shocks(np.sqrt(combustion_power), cycles), powers
    )
    if not sensor.shocks and all(onset.rise_db() < sensor.clear_db for onset in sensor.onsets):
        raise CrankscopeError(
            f"'{channel.key}' holds only noise: no impact in it keeps its angle from cycle to cycle",
            "Check the sensor, its cable and its mounting",
        )
    return sensor


def _shocks(envelopes: np.ndarray, cycles: Cycles) -> dict[Event, Onset]:
    engine, shocks = cycles.engine, {}
    for event in [event for event in event_schedule(engine) if event.name == "CS"]:
        tdc_deg = engine.tdc_deg + engine.offset_deg(event.cylinder)
        if edge := find_shock(envelopes, tdc_deg, engine.cycle_deg, cycles.mean_rpm):
            shocks[event] = Onset({DETECTION.combustion_hz: edge})
    return shocks


def _group_edges(
    groups: list[dict[float, Edge]], edges: list[Edge], centre_hz: float, within_deg: float, cycle_deg: float
) -> None:
    """Add each of a band's edges to the impact that sharper bands found there, or start a new one."""
    known_deg = np.array([Onset(group).angle_deg for group in groups])
    rises_db = np.array([Onset(group).rise_db() for group in groups])
    for edge in sorted(edges, key=lambda edge: -edge.rise_db):
        apart = np.abs(wrap_deg(known_deg - edge.angle_deg, cycle_deg)) / (within_deg + edge.errors_deg.min())
        free = [n for n in np.flatnonzero(apart < 1) if centre_hz not in groups[n]]
        if free:
            groups[max(free, key=lambda n: rises_db[n] * (1 - apart[n] / 2))][centre_hz] = edge
        else:
            groups.append({centre_hz: edge})


@dataclass(frozen=True, eq=False)
class Band:
    """One filter of the bank."""

    centre_hz: float
    kernel: np.ndarray
    blur_s: float
    """The standard deviation of the kernel in time."""


def _bands(channel: Channel) -> list[Band]:
    """The bands that a channel carries, sharpest first. None at all where its rate is too low."""
    rate_hz = channel.require_rate_hz()
    centres_hz = [hz for hz in reversed(CENTRES_HZ) if hz <= DETECTION.top_fraction * rate_hz]
    if not centres_hz:
        return []
    plain = [Band(hz, *_gaussian(hz, DETECTION.band_width * hz, rate_hz)) for hz in centres_hz]
    middle_hz = min(rate_hz / 4, centres_hz[0])
    wide, blur_s = _gaussian(middle_hz, DETECTION.whitened_width * middle_hz, rate_hz)
    taps = _whitening_taps(channel, min(round(DETECTION.whitening_memory_s * rate_hz), MAX_ORDER))
    return [Band(WHITENED, np.convolve(np.pad(taps, (len(taps) - 1, 0)), wide), blur_s), *plain]


def _gaussian(centre_hz: float, width_hz: float, rate_hz: float) -> tuple[np.ndarray, float]:
    """Complex taps whose output's magnitude is the RMS of a tone at the centre, and their blur in seconds."""
    blur_s = 1 / (2 * np.pi * width_hz)
    reach = int(np.ceil(5 * blur_s * rate_hz))
    time_s = np.arange(-reach, reach + 1) / rate_hz
    window = np.exp(-0.5 * (time_s / blur_s) ** 2)
    window /= window.sum()
    kernel = np.sqrt(2) * window * np.exp(2j * np.pi * centre_hz * time_s)
    return kernel - window * kernel.sum(), blur_s


def _whitening_taps(channel: Channel, order: int) -> np.ndarray:
    """The prediction-error filter of a linear predictor of ``order`` taps. It leaves impacts without their ringing."""
    from scipy import fft, linalg

    starts = spread_evenly(max(len(channel) // FIT_SAMPLES, 1), FIT_FRAMES) * FIT_SAMPLES
    frames = np.array([read_padded(channel, start, start + FIT_SAMPLES) for start in starts], float)
    frames = frames[np.isfinite(frames).all(axis=1)]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(FIT_SAMPLES)
    correlation = fft.irfft((np.abs(fft.rfft(frames)) ** 2).sum(axis=0))[: order + 1]
    if correlation[0] <= 0:
        return np.ones(1)
    correlation[0] *= 1 + 1e-6  # so that the empty band above an anti-alias filter is not raised without end
    return np.r_[1, -linalg.solve_toeplitz(correlation[:-1], correlation[1:])]

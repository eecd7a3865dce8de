"""Every impact that each sensor hears in a record, before any is named."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Event, event_schedule, wrap_deg
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.progress import Progress, silent
from diag_core.records.record import Channel
from diag_core.signals.anchor import anchor_cycles
from diag_core.signals.cycles import POINTS, Cycles
from diag_core.signals.envelope import kernel_envelope
from diag_core.signals.events.bands import CENTRES_HZ, OVERLAP, TOP_FRACTION, WHITENED, bands_of
from diag_core.signals.events.edges import LEVEL_S, Edge, clear_rise_db, find_edges, find_shock, power_over
from diag_core.signals.synchronous import RINGING, sample_cycles

MIN_CYCLES = 5
STUCK = 1e-3
"""A channel that swings by less than this part of its value is dead."""
SEATING_HZ = 4000.0
"""Steel on steel rings above this."""
COMBUSTION_HZ = 6000.0
"""Combustion is heard below this."""
SAME_DEG = 1.2
"""Edges of different bands are one impact within this angle, plus the slower band's blur."""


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
class Hearing:
    """What one sensor hears."""

    channel: Channel
    cycles: Cycles
    """Those that were read."""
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
        """The bands above `SEATING_HZ`, or else the highest that there is."""
        return [hz for hz in self.powers if hz >= min(SEATING_HZ, max(self.powers))]

    def degrees(self, time_s: float) -> float:
        """How far the crank turns in a time."""
        return 6 * self.cycles.mean_rpm * time_s

    def envelope_db(self, high: bool) -> np.ndarray:
        """(point,): the RMS over the cycles in the seatings' bands, or in the rest."""
        power = sum(power for hz, power in self.powers.items() if (hz in self.seating_bands) == high)
        return 10 * np.log10(power / OVERLAP + np.finfo(float).tiny)

    def level_db(self, bands: Iterable[float], start_deg: float, onset: Onset | None = None) -> float:
        """The RMS that ``onset`` adds in ``bands``, in dB re 1 of the channel's unit. For a band in which it
        has no edge, or with no onset, all that is heard from ``start_deg`` counts: an upper limit."""
        edges, span = onset.edges if onset else {}, (start_deg, self.degrees(LEVEL_S))
        return _decibels(edges[hz].power if hz in edges else self._power(hz, *span) for hz in bands)

    def shock_level_db(self, bands: Iterable[float], event: Event) -> float:
        """Combustion lasts, so its level is that of its whole window, whether or not it is found."""
        start_deg, stop_deg = event.window_deg
        return _decibels(
            self._power(hz, start_deg, stop_deg - start_deg) for hz in bands if hz < COMBUSTION_HZ
        )

    def _power(self, centre_hz: float, start_deg: float, width_deg: float) -> float:
        return power_over(self.powers[centre_hz], start_deg, width_deg, self.cycles.engine.cycle_deg)


def _decibels(powers: Iterable[float]) -> float:
    return float(10 * np.log10(sum(powers) / OVERLAP + np.finfo(float).tiny))


@dataclass(frozen=True, eq=False)
class Survey:
    """A record's impacts. It is small, whatever the record's length, and serves any number of comparisons."""

    cycles: Cycles
    hearings: tuple[Hearing, ...]
    notes: tuple[str, ...]
    """Which sensors were left out, and why."""


def survey(cycles: Cycles, progress: Progress = silent, *, like: Cycles | None = None) -> Survey:
    """Listen to each vibration and sound channel, over a sample of the cycles spread through the record.

    Relative angles are anchored to ``like``: a baseline takes its TDC from the record that it is to judge.
    """
    with about(cycles.record.name):
        if like is not None and not cycles.absolute:
            cycles = anchor_cycles(cycles, like)
        _require_angles(cycles)
        sample = replace(sample_cycles(cycles), points=POINTS)
        channels = cycles.record.with_role(*RINGING)
        hearings, refusals = [], []
        for n, channel in enumerate(channels):
            progress(n / len(channels), f"Finding the impacts in '{channel.key}'")
            try:
                hearings.append(_listen(sample, channel))
            except CrankscopeError as error:
                refusals.append(error)
        if not hearings:
            remedy = "Give an accelerometer the role 'vibration', or a microphone 'sound', in the rig file"
            raise next(iter(refusals), MissingSettingError("events need vibration or sound", remedy))
    return Survey(cycles, tuple(hearings), tuple(f"Left out: {r.cause}. {r.remedy}." for r in refusals))


def _require_angles(cycles: Cycles) -> None:
    if not cycles.absolute:
        raise MissingSettingError(
            "its angles are relative, so no event can be named",
            "Anchor them on a known event (--mark-deg) or on a record with a known TDC (--anchor-to), or "
            "give the rig a crank channel with tdc_after_mark_deg and a cam or pressure channel",
        )
    if not cycles.track.clocked:
        raise MissingSettingError("envelopes need time, and this table has none", "Add rpm under [engine]")
    if len(cycles) < MIN_CYCLES:
        raise CrankscopeError(
            f"it has {len(cycles)} whole cycles, too few to tell events from noise",
            f"Record at least {MIN_CYCLES}, and better 30",
        )


def _listen(cycles: Cycles, channel: Channel) -> Hearing:
    if channel.role == "sound" and channel.spec and channel.spec.delay_s is None:
        raise MissingSettingError(
            f"'{channel.key}' is late by an unknown travel time, which would misname its events",
            "Give it distance_m or delay_ms in the rig file",
        )
    bands = bands_of(channel)
    if not bands:
        raise CrankscopeError(
            f"'{channel.key}' is sampled too slowly to hear impacts",
            f"Sample at {CENTRES_HZ[0] / TOP_FRACTION / 1000:.0f} kHz at least, and better at 25 kHz or more",
        )
    values = cycles.values(channel.key, [0, len(cycles) // 2, -1])
    if np.ptp(values) <= STUCK * np.abs(values).max():
        raise CrankscopeError(f"'{channel.key}' holds no signal", "Check the sensor and its cable")
    cycle_deg, rpm = cycles.engine.cycle_deg, cycles.mean_rpm
    groups: list[dict[float, Edge]] = []
    powers = {}
    rumble = np.zeros((len(cycles), cycles.points))
    for band in bands:
        envelopes = cycles.resample(kernel_envelope(channel, band.kernel))
        if not np.isfinite(envelopes).all():
            raise CrankscopeError(f"'{channel.key}' has missing samples", "Check the sensor and its cable")
        if band.centre_hz != WHITENED:
            powers[band.centre_hz] = np.square(envelopes, dtype=float).mean(axis=0)
            rumble += np.square(envelopes) if band.centre_hz < COMBUSTION_HZ else 0
        edges = find_edges(envelopes, band, cycle_deg, rpm)
        _join(groups, edges, band.centre_hz, SAME_DEG + 6 * rpm * band.blur_s, cycle_deg)
    hearing = Hearing(channel, cycles, tuple(map(Onset, groups)), _shocks(np.sqrt(rumble), cycles), powers)
    if not hearing.shocks and all(onset.rise_db() < hearing.clear_db for onset in hearing.onsets):
        raise CrankscopeError(
            f"'{channel.key}' holds only noise: no impact in it keeps its angle from cycle to cycle",
            "Check the sensor, its cable and its mounting",
        )
    return hearing


def _shocks(envelopes: np.ndarray, cycles: Cycles) -> dict[Event, Onset]:
    engine, shocks = cycles.engine, {}
    for event in [event for event in event_schedule(engine) if event.name == "CS"]:
        tdc_deg = engine.tdc_deg + engine.offset_deg(event.cylinder)
        if edge := find_shock(envelopes, tdc_deg, engine.cycle_deg, cycles.mean_rpm):
            shocks[event] = Onset({COMBUSTION_HZ: edge})
    return shocks


def _join(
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

"""From entries to what is cut into windows: open records, with consecutive clips joined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from diag_core.datasets.entry import Entry
from diag_core.errors import CrankscopeError, check_range, suggest
from diag_core.features import InputSpec, Sensor, cut_windows, sensor_channels
from diag_core.features.envelopes import TOP_HZ
from diag_core.features.spec import MEL_WINDOW_S
from diag_core.features.windows import SENSOR_ROLES, sensors_of, usual_cycle_hz
from diag_core.records import Record, read_record
from diag_core.signals.mel import MelSettings

MIN_WINDOW_S = 0.25
ENOUGH_CYCLES = 10
"""To part the orders' lines from the gaps between them. Where a second holds as many, the window is a second."""
SPEED_SAMPLE = 9
LOWEST_RATE_HZ = 2000


@dataclass(frozen=True, eq=False)
class Source:
    """One record, or a run of consecutive clips."""

    entries: tuple[Entry, ...]
    clips: tuple[Record, ...]

    @property
    def entry(self) -> Entry:
        return self.entries[0]

    @property
    def duration_s(self) -> float:
        return sum(clip.duration_s or 0.0 for clip in self.clips)


def open_source(entries: Sequence[Entry]) -> Source:
    return Source(tuple(entries), tuple(replace(read_record(e.path, e.rig), name=e.name) for e in entries))


def clip_runs(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The entries in runs. Clips share a run if their numbers follow on and all else about them agrees."""
    runs = [[entry] for entry in entries if entry.clip is None]
    clips = sorted((e for e in entries if e.clip is not None), key=lambda e: (e.acquisition, e.clip))
    for before, clip in zip([None, *clips], clips, strict=False):
        if before and replace(before, path=clip.path, name=clip.name, clip=(before.clip or 0) + 1) == clip:
            runs[-1].append(clip)
        else:
            runs.append([clip])
    return runs


def common_sensors(records: Sequence[Record], only: str | None = None) -> list[Sensor]:
    """The first record's sensors whose role every record has, vibration first; or those of one role."""
    if only and only not in SENSOR_ROLES:
        raise CrankscopeError(f"there is no sensor '{only}'", suggest(only, SENSOR_ROLES))
    roles: set[str] = {only} if only else set(SENSOR_ROLES)
    for record in records:
        own = {sensor.role for sensor in sensors_of(record)}
        if not roles & own:
            raise CrankscopeError(
                f"it has no {' or '.join(sorted(roles))} channel to learn from",
                "Give a channel that role in its rig, or leave the record out",
                record.name,
            )
        roles &= own
    return [sensor for sensor in sensors_of(records[0]) if sensor.role in roles]


def plan_input(
    kind: str, sources: Sequence[Source], sensors: Sequence[Sensor], window_s: float | None, mel: MelSettings
) -> InputSpec:
    """The input of this ``kind``, from the first sensor of each role.

    A log-mel takes sound where there is a choice. A window in time shrinks from 2 s where most records are shorter.
    """
    firsts = tuple({sensor.role: sensor for sensor in reversed(sensors)}.values())[::-1]
    spec = InputSpec.model_validate({"kind": kind, "sensors": firsts[-1:] if kind == "log-mel" else firsts})
    rates_hz = [c.rate_hz for source in sources for c in sensor_channels(source.clips[0], spec) if c.rate_hz]
    lowest_hz = min(rates_hz, default=np.inf)
    if spec.in_angle:
        pooled_s = window_s if window_s and kind == "envelopes" else MEL_WINDOW_S
        check_range("window_s", pooled_s, 0.001, 60)
        return spec.model_copy(update={"top_hz": min(TOP_HZ, 0.45 * lowest_hz), "window_s": pooled_s})
    if kind == "orders":
        rate_hz = round(min(mel.rate_hz, lowest_hz))
        if rate_hz < LOWEST_RATE_HZ:
            raise CrankscopeError(
                f"{rate_hz} Hz is too low a sample rate for the default model without a crank signal",
                f"Record at {LOWEST_RATE_HZ} Hz or more",
            )
        mel = MelSettings(rate_hz, high_hz=rate_hz / 2)
    spec = spec.model_copy(update={"mel": mel})
    if window_s is None:
        usual_s = float(np.median([source.duration_s for source in sources]))
        window_s = min(MEL_WINDOW_S, max(1, int(usual_s / MIN_WINDOW_S + 1e-9)) * MIN_WINDOW_S)
        if kind == "orders" and window_s > 1 and _usual_cycle_hz(sources, spec) >= ENOUGH_CYCLES:
            window_s = 1.0
    if not max(MIN_WINDOW_S, 4 * mel.hop / mel.rate_hz * (kind == "log-mel")) <= window_s <= 60:
        raise CrankscopeError(
            f"a window of {window_s:g} s is out of range",
            f"Use {MIN_WINDOW_S} to 60 s, and four hops or more",
        )
    return spec.model_copy(update={"window_s": window_s})


def _usual_cycle_hz(sources: Sequence[Source], spec: InputSpec) -> float:
    """The median over some of the sources."""
    second = spec.model_copy(update={"window_s": 1.0})
    cuts = [cut_windows(source.clips, second) for source in sources[:: -(-len(sources) // SPEED_SAMPLE)]]
    return float(np.median([usual_cycle_hz(cut, second) for cut in cuts if len(cut.signals)] or [0]))


def may_fix_tdc(record: Record) -> bool:
    """Whether it has a channel that could make its angles absolute."""
    return record.rig is not None and bool(record.with_role("crank", "cam", "angle", "pressure"))

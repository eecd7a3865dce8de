"""From entries to what is cut into windows: open records, with consecutive clips joined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from diag_core.datasets.entry import Entry
from diag_core.datasets.inputs import MEL_WINDOW_S, SENSOR_ROLES, InputSpec, Sensor, sensors_of
from diag_core.errors import CrankscopeError, suggest
from diag_core.records import Record, read_record
from diag_core.signals.mel import MelSettings

MIN_WINDOW_S = 0.25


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
    """The input for a model of this ``kind``.

    Cycles take the first sensor of each role. A log-mel takes sound where there is a choice, and its window
    shrinks from 2 s where most records are shorter.
    """
    firsts = list({sensor.role: sensor for sensor in reversed(sensors)}.values())[::-1]
    if kind == "cycles":
        return InputSpec(kind="cycles", sensors=tuple(firsts))
    if window_s is None:
        usual_s = float(np.median([source.duration_s for source in sources]))
        window_s = min(MEL_WINDOW_S, max(1, int(usual_s / MIN_WINDOW_S + 1e-9)) * MIN_WINDOW_S)
    if not max(MIN_WINDOW_S, 4 * mel.hop / mel.rate_hz) <= window_s <= 60:
        raise CrankscopeError(
            f"a window of {window_s:g} s is out of range",
            f"Use {MIN_WINDOW_S} to 60 s, and four hops or more",
        )
    return InputSpec(kind="log-mel", sensors=(firsts[-1],), window_s=window_s, mel=mel)

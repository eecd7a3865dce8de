"""Short numbered files, as public data sets have them: which were cut from one recording, and which are not."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from diag_core.datasets.entry import Entry
from diag_core.errors import CrankscopeError
from diag_core.records import read_record
from diag_core.words import count

MAX_CLIP_S = 2.0
MAX_CLIP_BYTES = 64 * 2**20
"""A larger file cannot be a clip, so it is not opened."""
BAND_EDGES = np.geomspace(0.02, 0.9, 17)
"""Of a clip's spectrum, as parts of half its sample rate: third-octaves, wide enough to hold as the speed drifts."""
ALIKE_DB = 3.0
"""The RMS difference in band levels up to which two clips are of one recording. Neighbouring seconds of a steady
engine differ by about 1 dB, and another car or microphone mostly by 4 or more."""
STRAY_SHARE = 0.15
"""A series stays whole unless this part of its neighbours differ. A slammed door in one long recording must not
make a second "recording" to test on."""
REACH = 200
"""How many clips apart two alike ones are still looked for."""

_COUNTER = re.compile(r"[\s_(\[-]*(\d+)(?![^\W_])[)\]]?")
"""A number with its brackets. One that runs into letters, as in ``1500rpm``, is a quantity."""


def number_clips(
    entries: Sequence[Entry],
    loose: Container[Path],
    may_be_short: Callable[[Entry], bool] = lambda entry: True,
) -> list[Entry]:
    """Give one acquisition to short ``loose`` files (in no manifest) that differ in a number and sound alike."""
    counters = [_counters(entry.name) if entry.path in loose else [] for entry in entries]
    sizes = Counter(series for found in counters for series, _ in found)
    members: defaultdict[str, list[tuple[int, int, np.ndarray]]] = defaultdict(list)
    for at, (entry, found) in enumerate(zip(entries, counters, strict=True)):
        shared = [(series, number) for series, number in found if sizes[series] > 1]
        if shared and may_be_short(entry) and (levels := _band_levels_db(entry)) is not None:
            series, number = shared[-1]
            members[series].append((number, at, levels))
    joined = list(entries)
    for series, clips in members.items():
        numbers, sources, spectra = zip(*sorted(clips, key=lambda clip: clip[:2]), strict=True)
        groups = _alike_groups(np.array(spectra))
        for place, source, number, group in zip(sorted(sources), sources, numbers, groups, strict=True):
            own = np.flatnonzero(groups == group)
            name = series if len(own) == len(groups) else f"{series} from {numbers[own[0]]}"
            joined[place] = (
                replace(entries[source], acquisition=name, clip=number) if len(own) > 1 else entries[source]
            )
    return joined


def grouping_note(entries: Sequence[Entry]) -> list[str]:
    """A sentence on the clips that were joined, if any were."""
    if not (joined := Counter(entry.acquisition for entry in entries if entry.clip is not None)):
        return []
    listed = ", ".join(f"{name} ({clips})" for name, clips in joined.most_common(4))
    return [
        f"{joined.total():,} numbered clips sound alike, and count as "
        f"{count(len(joined), 'recording')}: {listed}{' and more' * (len(joined) > 4)}. Set their acquisition to "
        "group them otherwise."
    ]


def _alike_groups(levels_db: np.ndarray) -> np.ndarray:
    """(clip,): a number shared by the clips that a chain of alike ones connects.

    Clips that are not neighbours must be twice as alike, since among so many some match by chance.
    """
    groups = np.arange(len(levels_db))
    steps_db = np.sqrt(np.mean(np.diff(levels_db, axis=0) ** 2, axis=1))
    if np.sum(steps_db > ALIKE_DB) <= STRAY_SHARE * len(steps_db):
        return groups * 0
    for at, own in enumerate(levels_db):
        near = slice(max(at - REACH, 0), at + 1)
        alike = np.sqrt(np.mean((levels_db[near] - own) ** 2, axis=1)) <= ALIKE_DB / 2
        alike[-2:] |= at > 0 and steps_db[at - 1] <= ALIKE_DB
        groups[np.isin(groups, groups[near][alike])] = at
    return groups


def _band_levels_db(entry: Entry) -> np.ndarray | None:
    """Of a clip's first signal, less their mean, since a phone's gain wanders. None for a file that is no clip."""
    with suppress(CrankscopeError, OSError):  # whatever goes on to use the file reports its faults
        if entry.path.stat().st_size > MAX_CLIP_BYTES:
            return None
        record = read_record(entry.path, entry.rig)
        if 0 < round(record.duration_s or 0, 3) <= MAX_CLIP_S:
            signals = record.with_role("sound", "vibration") or [
                c for c in record.channels if c.role != "time"
            ]
            samples = np.nan_to_num(signals[0].read(), posinf=0, neginf=0).astype(float)
            power = np.cumsum(np.abs(np.fft.rfft((samples - samples.mean()) * np.hanning(len(samples)))) ** 2)
            bands = np.diff(np.interp(BAND_EDGES * (len(power) - 1), np.arange(len(power)), power))
            levels = 10 * np.log10(bands + 1e-8 * power[-1] + 1e-30)
            return levels - levels.mean()
    return None


def _counters(name: str) -> list[tuple[str, int]]:
    """Each number in a file's name, beside the name with ``#`` in that number's place."""
    path = PurePosixPath(name)
    return [
        (
            str(path.parent / f"{path.stem[: m.start()]}#{path.stem[m.end() :]}{path.suffix.lower()}"),
            int(m[1]),
        )
        for m in _COUNTER.finditer(path.stem)
    ]

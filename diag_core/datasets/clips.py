"""Short numbered clips, which were cut from one recording and count as one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from diag_core.datasets.entry import Entry
from diag_core.errors import CrankscopeError
from diag_core.records import read_record

MAX_CLIP_S = 2.0
MAX_CLIP_BYTES = 64 * 2**20
"""A larger file is taken to be no clip, without reading it."""

_COUNTER = re.compile(r"[\s_(\[-]*(\d+)(?![^\W_])[)\]]?")
"""A number with its brackets. One that runs into letters, as in ``1500rpm``, is a quantity."""


def read_duration_s(entry: Entry) -> float | None:
    try:
        if entry.path.stat().st_size <= MAX_CLIP_BYTES:
            return read_record(entry.path, entry.rig).duration_s
    except (CrankscopeError, OSError):
        pass  # whatever goes on to use the file reports it
    return None


def number_clips(
    entries: Sequence[Entry],
    loose: Container[Path],
    duration_s: Callable[[Entry], float | None] = read_duration_s,
) -> list[Entry]:
    """``entries``, with the ``loose`` clips whose names differ only in a number made one acquisition."""
    counters = [_counters(entry.name) if entry.path in loose else [] for entry in entries]
    sizes = Counter(series for found in counters for series, _ in found)
    members: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for at, (entry, found) in enumerate(zip(entries, counters, strict=True)):
        shared = [(series, number) for series, number in found if sizes[series] > 1]
        if shared and 0 < round(duration_s(entry) or 0, 3) <= MAX_CLIP_S:
            series, number = shared[-1]
            members[series][at] = number
    joined = list(entries)
    for series, numbers in members.items():
        if len(numbers) > 1:
            for at, source in zip(numbers, sorted(numbers, key=numbers.__getitem__), strict=True):
                joined[at] = replace(entries[source], acquisition=series, clip=numbers[source])
    return joined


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

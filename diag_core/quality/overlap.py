"""Duplicates and overlapping slices of one recording, found from small fingerprints.

A fingerprint marks every sample that is the greatest within `REACH` of itself, and keys each mark by where
the signal rises and falls after it. Neither depends on where a slice starts, nor on gain, offset or a
lossless format. Two records overlap where their marks agree at one common shift.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diag_core.progress import Progress, part, silent
from diag_core.quality.reading import channels_in_use, slices
from diag_core.quality.roles import likely_role
from diag_core.records import Channel, Record

REACH = 256
PROBES = 3 + 5 * np.arange(48)
"""Where, after a mark, the signal is asked whether it rises."""
MAX_MARKS = 2**16
"""A longer channel keeps only the tallest mark in each of about so many blocks."""
MIN_MARKS = 3
MIN_AGREEMENT = 0.3
"""Of the marks in the stretch that two records would share. Rounding to a coarser format spoils some."""

_MARK = np.dtype([("key", "<u8"), ("at", "<i8")])
_WHOLE = -1
"""The position of the one key that stands for a whole channel."""
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_KEY_WEIGHTS = (np.uint64(1) << np.arange(len(PROBES), dtype=np.uint64)) * _SCRAMBLE


@dataclass(frozen=True)
class Overlap:
    """Two records, by their index, that hold the same samples."""

    first: int
    second: int
    duplicate: bool
    share: float
    """About how much of the shorter one is also in the other."""

    def describe(self, other: str) -> str:
        """The sentence to show beside one of the two, given the ``other`` one's name."""
        what = "Is a duplicate of" if self.duplicate else f"Overlaps by about {self.share:.0%} with"
        return f"{what} '{other}', so the two stay on one side of every split."


def fingerprint(record: Record, progress: Progress = silent) -> bytes:
    """What `find_overlaps` needs of a record: 16 bytes for about 500 samples, up to 1 MB a channel.

    Crank, cam, speed and lift channels are left out, since different recordings can have the same ones.
    """
    channels = [
        channel
        for channel in channels_in_use(record)
        if likely_role(channel) in ("vibration", "sound", "pressure", None)
    ]
    return b"".join(
        _marks(channel, part(progress, n / len(channels), (n + 1) / len(channels))).tobytes()
        for n, channel in enumerate(channels)
    )


def _marks(channel: Channel, progress: Progress) -> np.ndarray:
    digest, rises = blake2b(str(len(channel)).encode(), digest_size=8), 0
    keys, positions = [], []
    for start, stop in slices(len(channel)):
        progress(start / len(channel), f"Fingerprinting {channel.key}")
        first = max(start - REACH, 0)
        raw = channel.samples[first : stop + REACH]
        rising = raw[1:] > raw[:-1]
        digest.update(np.packbits(rising).tobytes())
        rises += int(np.count_nonzero(rising))
        peaks = _peaks(raw, max(REACH, min(len(channel) // MAX_MARKS, len(raw) // 4)))
        pattern = rising[peaks[:, None] + PROBES]
        lively = pattern.sum(axis=1) >= len(PROBES) / 6
        keys.append(pattern[lively] @ _KEY_WEIGHTS)
        positions.append(peaks[lively] + first)
    # A key that recurs in one record comes from a periodic pattern, which other recordings may have too.
    key, index, times = np.unique(np.concatenate(keys), return_index=True, return_counts=True)
    kept = np.flatnonzero(times == 1)
    marks = np.empty(len(kept) + 1, _MARK)
    marks[0] = int.from_bytes(digest.digest(), "little"), _WHOLE
    marks["key"][1:], marks["at"][1:] = key[kept], np.concatenate(positions)[index[kept]]
    return marks if rises >= len(PROBES) else marks[:0]


def _peaks(raw: np.ndarray, block: int) -> np.ndarray:
    """The samples that are the first greatest in their block, and within `REACH` on both sides."""
    if len(raw) <= 2 * REACH:
        return np.empty(0, int)
    blocks = len(raw) // block
    peaks = raw[: blocks * block].reshape(blocks, block).argmax(axis=1) + block * np.arange(blocks)
    peaks = peaks[(peaks >= REACH) & (peaks < len(raw) - REACH)]
    return peaks[sliding_window_view(raw, 2 * REACH + 1)[peaks - REACH].argmax(axis=1) == REACH]


def find_overlaps(records: Sequence[Record | bytes]) -> list[Overlap]:
    """Pairs of records, or of their fingerprints, that share samples.

    Among many copies of one stretch, only enough pairs are listed to connect them all.
    """
    owners, tracks = [], []
    for owner, record in enumerate(records):
        marks = np.frombuffer(record if isinstance(record, bytes) else fingerprint(record), _MARK)
        for track in np.split(marks, np.flatnonzero(marks["at"] == _WHOLE))[1:]:
            owners.append(owner)
            tracks.append(track)
    overlaps: dict[tuple[int, int], Overlap] = {}
    for one, other in _candidates(tracks):
        pair = owners[one], owners[other]
        if pair[0] == pair[1] or pair in overlaps:
            continue
        duplicate = bool(tracks[one]["key"][0] == tracks[other]["key"][0])
        share = 1.0 if duplicate else _share(tracks[one][1:], tracks[other][1:])
        if share:
            overlaps[pair] = Overlap(*pair, duplicate, share)
    return [overlaps[pair] for pair in sorted(overlaps)]


def _candidates(tracks: list[np.ndarray]) -> list[tuple[int, int]]:
    """Pairs of tracks that are neighbours among those that hold some key."""
    if not tracks:
        return []
    keys = np.concatenate([track["key"] for track in tracks])
    holder = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
    order = np.argsort(keys)
    same = keys[order[1:]] == keys[order[:-1]]
    shared = order[np.append(same, False) | np.append(False, same)]
    shared = shared[np.lexsort((holder[shared], keys[shared]))]
    follows = keys[shared[1:]] == keys[shared[:-1]]
    pairs = np.unique(holder[shared[:-1][follows]] * len(tracks) + holder[shared[1:][follows]])
    return [divmod(pair, len(tracks)) for pair in pairs.tolist()]


def _share(one: np.ndarray, other: np.ndarray) -> float:
    """How much of the shorter track lies in the other; 0 unless enough marks agree at one shift."""
    _, in_one, in_other = np.intersect1d(one["key"], other["key"], assume_unique=True, return_indices=True)
    if len(in_one) < MIN_MARKS:
        return 0.0
    shifts, votes = np.unique(one["at"][in_one] - other["at"][in_other], return_counts=True)
    at, other_at = one["at"], other["at"] + shifts[votes.argmax()]
    start, stop = max(at.min(), other_at.min()), min(at.max(), other_at.max())
    expected = min(np.count_nonzero((marks >= start) & (marks <= stop)) for marks in (at, other_at))
    if votes.max() < max(MIN_MARKS, MIN_AGREEMENT * expected):
        return 0.0
    return float((stop - start) / min(np.ptp(at), np.ptp(other_at)))


def overlap_groups(records: Sequence[Record | bytes]) -> list[int]:
    """A group number for each record, or fingerprint: equal for those that share samples, even through
    others. Groups are numbered from 0 in the order of their first record."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = np.array([(found.first, found.second) for found in find_overlaps(records)], int).reshape(-1, 2)
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(records), len(records)))
    return connected_components(links, directed=False)[1].tolist()

"""Fingerprints that recognise copies and overlapping slices of a recording.

A fingerprint is a list of landmarks, as in audio fingerprinting. A landmark is a sample that is the greatest
within `REACH` of itself; its key is 48 bits that say where the signal rises and falls just after it. Neither
depends on where a slice starts, nor on gain or offset. Two records overlap where their landmarks agree at
one common shift. Another run of the same steady engine does not, because noise and cycle-to-cycle variation
decide which peak is the tallest, and when it comes.

Each sensor is marked in two views:

- its samples as they are, which must match exactly and need no sample rate;
- its band `BAND_HZ` at a fixed rate, which resampling and lossy codecs nearly preserve.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diag_core.progress import Progress, part, silent
from diag_core.quality.roles import likely_role
from diag_core.quality.scanning import channels_in_use, slices
from diag_core.records import Channel, Record
from diag_core.records.samples import LARGEST

REACH = 256
PROBES = 3 + 5 * np.arange(48)
"""The samples after a landmark at which its key notes whether the signal rises."""
BAND_HZ, BAND_RATE_HZ = (300, 1200), 4000
"""Above the engine's strongest orders, which repeat from run to run, and where codecs are most faithful."""
MIN_MARKS = 3
MIN_AGREEMENT = 0.3
"""The share of the landmarks in the common stretch that must agree. Rounding and coding spoil some."""
BAND_SLACK_SAMPLES, BAND_SLACK_BITS = 1, 9
"""How far two landmarks of the band may differ. Unrelated keys differ in 24 ± 3.5 bits."""
COMPACT_MARKS, MIN_COMPACT_MARKS = 192, 24
"""Landmarks a view in a compact fingerprint: shared among the sensors, and the fewest that each gets."""
DENSE_MARKS = 2**16
"""Landmarks a view and sensor in a dense fingerprint."""

# The stored format: for each view of each sensor a header, whose position is the view's code, then landmarks.
_MARK = np.dtype([("key", "<u8"), ("at", "<i8")])
_EXACT, _BAND = -1, -2
_SCRAMBLE = 0x9E3779B97F4A7C15
_UNSCRAMBLE = np.uint64(pow(_SCRAMBLE, -1, 2**64))
_KEY_WEIGHTS = (np.uint64(1) << np.arange(len(PROBES), dtype=np.uint64)) * np.uint64(_SCRAMBLE)

_Landmarks = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Keys, positions and heights."""


@dataclass(frozen=True)
class Overlap:
    """Two records, by their index, that hold the same stretch of one recording."""

    first: int
    second: int
    duplicate: bool
    """Whether a whole channel is the same, sample for sample, but for gain and offset."""
    share: float
    """About how much of the shorter one is also in the other."""


def fingerprint(record: Record, progress: Progress = silent, *, dense: bool = False) -> bytes:
    """Landmarks by which a recording is known after trimming, resampling, gain, lossy coding or a new rig.

    Parameters
    ----------
    record
        Crank, cam, speed and lift channels are left out, since different recordings can have the same ones.
    progress
        Called with the fraction done and a message.
    dense
        By default the fingerprint is at most about 6 kB (for up to 8 sensors), and recognises an excerpt of
        a tenth of the record or more. A dense one grows with the record, by 16 bytes for about 500 samples,
        and recognises a few thousand common samples.

    Returns
    -------
    bytes
        For `same_recording`, `find_known` and `find_overlaps`. Dense and compact ones can be compared.
    """
    whole, compact = fingerprint_pair(record, progress)
    return whole if dense else compact


def fingerprint_pair(record: Record, progress: Progress = silent) -> tuple[bytes, bytes]:
    """The dense and the compact `fingerprint`, from one pass over the samples."""
    sensors = list(_sensors(record))
    tracks = []
    for n, (channel, has_band) in enumerate(sensors):
        step = part(progress, n / len(sensors), (n + 1) / len(sensors))
        tracks += _mark_channel(channel, has_band, step)
    most = max(COMPACT_MARKS // max(len(sensors), 1), MIN_COMPACT_MARKS)
    return b"".join(_stored(track, DENSE_MARKS) for track in tracks), b"".join(
        _stored(track, most) for track in tracks
    )


def _sensors(record: Record) -> Iterator[tuple[Channel, bool]]:
    """The channels to mark, even sensors that the rig leaves out, and whether each has a band view."""
    in_use = channels_in_use(record)
    for channel in filter(len, record.channels):
        role = likely_role(channel)
        if role in ("vibration", "sound", "pressure"):
            yield channel, (channel.rate_hz or 0) > 2 * BAND_HZ[1]
        elif role is None and channel in in_use:
            yield channel, False


def _mark_channel(channel: Channel, has_band: bool, progress: Progress) -> list[np.ndarray]:
    """A channel's tracks of landmarks: one a view, or none for a flat channel."""
    digest, rises = blake2b(str(len(channel)).encode(), digest_size=8), 0
    exact, band = [], []
    for start, stop in slices(len(channel)):
        progress(start / len(channel), f"Fingerprinting {channel.key}")
        first = max(start - REACH, 0)
        raw = channel.samples[first : stop + REACH]
        rising = raw[1:] > raw[:-1]
        digest.update(np.packbits(rising).tobytes())
        rises += int(np.count_nonzero(rising))
        peaks = _peaks(raw, max(REACH, min(len(channel) // DENSE_MARKS, len(raw) // 4)))
        exact.append(_keyed(rising[peaks[:, None] + PROBES], peaks + first, raw[peaks]))
        if has_band:
            band.append(_band_landmarks(channel, start, stop))
    if rises < len(PROBES):
        return []
    tracks = [_track((int.from_bytes(digest.digest(), "little"), _EXACT), exact)]
    return [*tracks, _track((0, _BAND), band)] if has_band else tracks


def _band_landmarks(channel: Channel, start: int, stop: int) -> _Landmarks:
    """Probes are timed from the peak's exact place between samples, so the sampling grid does not matter."""
    import soxr

    step = BAND_RATE_HZ / channel.require_rate_hz()
    margin = round(REACH / step)
    first = max(start - margin, 0)
    raw = channel.samples[first : stop + margin]
    if not -LARGEST < raw.min() <= raw.max() < LARGEST:
        raw = np.where(np.abs(raw) < LARGEST, raw, 0)
    raw = raw.astype(np.float32)
    raw -= raw.mean()
    slow = soxr.resample(raw, channel.require_rate_hz(), BAND_RATE_HZ, "LQ")
    band = np.convolve(slow, _band_pass(), "same") if len(slow) else slow
    peaks = _peaks(band, REACH)
    peaks = peaks[band[peaks] > 1e-4 * np.abs(slow).max(initial=0)]  # not the rounding noise of silence
    before, top, after = (band[peaks + beside] for beside in (-1, 0, 1))
    places = peaks + 0.5 * (before - after) / (before - 2 * top + after - 1e-30)
    whole, fraction = np.divmod(places[:, None] + PROBES, 1)
    here, ahead, beyond = (band[whole.astype(int) + beside] for beside in (0, 1, 2))
    rising = (1 - fraction) * (ahead - here) + fraction * (beyond - ahead) > 0
    return _keyed(rising, np.rint(places + first * step).astype(int), top)


@cache
def _band_pass() -> np.ndarray:
    """A windowed-sinc filter for `BAND_HZ`. Importing scipy.signal for it would take longer than the job."""
    low, high = 2 * np.array(BAND_HZ) / BAND_RATE_HZ
    taps = np.arange(-24, 25)
    window = np.blackman(len(taps))
    return ((high * np.sinc(high * taps) - low * np.sinc(low * taps)) * window).astype(np.float32)


def _peaks(values: np.ndarray, block: int) -> np.ndarray:
    """The samples that are the first greatest in their block, and within `REACH` on both sides."""
    if len(values) <= 2 * REACH:
        return np.empty(0, int)
    blocks = len(values) // block
    peaks = values[: blocks * block].reshape(blocks, block).argmax(axis=1) + block * np.arange(blocks)
    peaks = peaks[(peaks >= REACH) & (peaks < len(values) - REACH)]
    return peaks[sliding_window_view(values, 2 * REACH + 1)[peaks - REACH].argmax(axis=1) == REACH]


def _keyed(rising: np.ndarray, positions: np.ndarray, heights: np.ndarray) -> _Landmarks:
    """The landmarks after which the signal moves, from ``rising`` (landmark, probe)."""
    lively = rising.sum(axis=1) >= len(PROBES) / 6
    return rising[lively] @ _KEY_WEIGHTS, positions[lively], heights[lively].astype(float)


def _track(header: tuple[int, int], pieces: list[_Landmarks]) -> np.ndarray:
    """One view's header and landmarks, the tallest first."""
    keys, positions, heights = map(np.concatenate, zip(*pieces, strict=True))
    # A key that recurs in one record comes from a periodic pattern, which other recordings may have too.
    _, kept, times = np.unique(keys, return_index=True, return_counts=True)
    kept = kept[times == 1]
    kept = kept[np.argsort(-heights[kept])]
    marks = np.empty(len(kept) + 1, _MARK)
    marks[0] = header
    marks["key"][1:], marks["at"][1:] = keys[kept], positions[kept]
    return marks


def _stored(track: np.ndarray, most: int) -> bytes:
    """A track in order of key. Past ``most`` landmarks, the tallest in each of that many stretches is kept."""
    marks = track[1:]
    if len(marks) > most:
        marks = marks[np.unique(marks["at"] * most // (marks["at"].max() + 1), return_index=True)[1]]
    return track[:1].tobytes() + marks[np.argsort(marks["key"])].tobytes()


def same_recording(one: Record | bytes, other: Record | bytes) -> bool:
    """Whether two records, or their fingerprints, hold a common stretch of one recording."""
    return bool(find_overlaps([one, other]))


def find_known(new: Sequence[Record | bytes], known: Sequence[Record | bytes]) -> list[int | None]:
    """For each of ``new``, the index of one of ``known`` that is from the same recording, or None."""
    groups = overlap_groups([*known, *new])
    index = {group: number for number, group in reversed(list(enumerate(groups[: len(known)])))}
    return [index.get(group) for group in groups[len(known) :]]


def overlap_groups(records: Sequence[Record | bytes]) -> list[int]:
    """Group the records that overlap, even through others.

    Parameters
    ----------
    records
        Records, or their fingerprints.

    Returns
    -------
    list of int
        Each record's group. Groups are numbered from 0 in the order of their first record.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs = np.array([(found.first, found.second) for found in find_overlaps(records)], int).reshape(-1, 2)
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(records), len(records)))
    return connected_components(links, directed=False)[1].tolist()


def find_overlaps(records: Sequence[Record | bytes]) -> list[Overlap]:
    """Pairs of records, or of their fingerprints, that hold a common stretch of one recording.

    Among many copies of one stretch, only enough pairs are listed to connect them all.
    """
    views: dict[int, list[tuple[int, np.ndarray]]] = {_EXACT: [], _BAND: []}
    for owner, record in enumerate(records):
        stored = record if isinstance(record, bytes) else fingerprint(record, dense=True)
        marks = np.frombuffer(stored, _MARK)
        for track in np.split(marks, np.flatnonzero(np.isin(marks["at"], list(views))))[1:]:
            views[int(track["at"][0])].append((owner, track))
    overlaps: dict[tuple[int, int], Overlap] = {}
    for view, owned in views.items():
        tracks = [track if view == _EXACT else track[1:] for _, track in owned]
        for one, other, shift in _candidates(tracks, view):
            pair = owned[one][0], owned[other][0]
            if pair[0] == pair[1] or pair in overlaps:
                continue
            first, second = owned[one][1], owned[other][1]
            duplicate = view == _EXACT and bool(first["key"][0] == second["key"][0])
            if share := 1.0 if duplicate else _share(first[1:], second[1:], shift, view):
                overlaps[pair] = Overlap(*pair, duplicate, share)
    return [overlaps[pair] for pair in sorted(overlaps)]


def _candidates(tracks: list[np.ndarray], view: int) -> list[tuple[int, int, int]]:
    """Pairs of tracks that are neighbours among those that hold some key, each with its likeliest shift.

    Keys of the band are looked up by halves, since a codec seldom leaves all 48 bits alone.
    """
    if not tracks:
        return []
    keys, positions = (np.concatenate([track[field] for track in tracks]) for field in ("key", "at"))
    holder = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
    bits = keys * _UNSCRAMBLE
    lookups = [keys] if view == _EXACT else [bits >> np.uint64(24), bits & np.uint64(2**24 - 1)]
    one, other = np.hstack([_neighbours(lookup) for lookup in lookups])
    alike = _bits_apart(keys[one], keys[other]) <= BAND_SLACK_BITS
    one, other = one[alike], other[alike]
    pairs, shifts = holder[one] * len(tracks) + holder[other], positions[one] - positions[other]
    order = np.lexsort((shifts, pairs))
    pairs, shifts = pairs[order], shifts[order]
    slack = 0 if view == _EXACT else BAND_SLACK_SAMPLES
    starts = np.flatnonzero((np.diff(pairs, prepend=-1) != 0) | (np.diff(shifts, prepend=0) > slack))
    votes = np.diff(starts, append=len(pairs))
    middles = (starts + votes // 2)[np.argsort(-votes, kind="stable")]
    best = middles[np.unique(pairs[middles], return_index=True)[1]]
    return [(*divmod(int(pairs[at]), len(tracks)), int(shifts[at])) for at in best]


def _neighbours(keys: np.ndarray) -> np.ndarray:
    """(2, pair): the indices of each key and of the next that equals it."""
    order = np.argsort(keys)
    same = keys[order[1:]] == keys[order[:-1]]
    shared = order[np.append(same, False) | np.append(False, same)] if len(keys) else order
    shared = shared[np.lexsort((shared, keys[shared]))]
    follows = keys[shared[1:]] == keys[shared[:-1]]
    return np.stack([shared[:-1][follows], shared[1:][follows]])


def _bits_apart(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The Hamming distance of stored keys."""
    return np.bitwise_count((keys * _UNSCRAMBLE) ^ (others * _UNSCRAMBLE))


def _share(one: np.ndarray, other: np.ndarray, shift: int, view: int) -> float:
    """How much of the shorter track lies in the other; 0 unless enough landmarks agree at ``shift``."""
    if min(len(one), len(other)) < MIN_MARKS:
        return 0.0
    slack_samples, slack_bits = (0, 0) if view == _EXACT else (BAND_SLACK_SAMPLES, BAND_SLACK_BITS)
    other = other[np.argsort(other["at"])]
    at, other_at = one["at"], other["at"] + shift
    nearest = np.searchsorted(other_at, at - slack_samples).clip(max=len(other) - 1)
    in_step = np.abs(other_at[nearest] - at) <= slack_samples
    agreeing = np.count_nonzero(in_step & (_bits_apart(one["key"], other["key"][nearest]) <= slack_bits))
    start, stop = max(at.min(), other_at.min()), min(at.max(), other_at.max())
    expected = min(np.count_nonzero((marks >= start) & (marks <= stop)) for marks in (at, other_at))
    if agreeing < max(MIN_MARKS, MIN_AGREEMENT * expected):
        return 0.0
    return float((stop - start) / max(min(np.ptp(at), np.ptp(other_at)), 1))

"""Spectra in hertz, of a stretch of time or of each part of the cycle, and in orders of the crankshaft's speed."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel
from diag_core.signals.cycles import Cycles
from diag_core.signals.resample import read_padded, sample_positions
from diag_core.signals.spans import Span, sample_range
from diag_core.signals.synchronous import spread_evenly

if TYPE_CHECKING:
    import pandas as pd

LINES = 16_384
MAX_SAMPLES = 1 << 21
"""The most samples that one spectrum averages."""
FEWEST_SAMPLES = 16
HANN_BANDWIDTH = 1.5
"""The Hann window's noise bandwidth, in lines."""
MAP_ANGLES, MAP_LINES = 360, 256
MAP_CYCLES = 40
WINDOW_DEG = 18
FLOOR_DB = -300.0


BLOCK_CYCLES = 4
"""Cycles in each spectrum. It puts three lines between the cycle's harmonics, where noise shows."""
MAX_BLOCKS = 120
MAX_ORDER = 24
POINTS_A_PERIOD = 3
"""Of the highest order, which keeps it in the flat part of the resampler's filter."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    frequency_hz: np.ndarray
    rms: np.ndarray
    """(line,), in the channel's unit: a sine on a line reads its RMS there."""
    segments: int
    sampled: bool
    """Whether the segments are a sample of the span, not the whole of it."""

    def __repr__(self) -> str:
        return (
            f"<Spectrum: {len(self.rms)} lines to {self.frequency_hz[-1]:.0f} Hz, {self.segments} averages>"
        )

    def to_frame(self) -> "pd.DataFrame":
        """A table of ``rms``, indexed by ``frequency_hz``."""
        import pandas as pd

        return pd.DataFrame({"rms": self.rms}, pd.Index(self.frequency_hz, name="frequency_hz"))

    def peaks(self, count: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """Frequency and RMS of the strongest tones, strongest first, also of those between two lines."""
        power = sliding_window_view(self.rms**2, 5)
        tops = np.flatnonzero(power.argmax(axis=1) == 2)
        tops = tops[np.argsort(-power[tops].sum(axis=1))[:count]]
        total = power[tops].sum(axis=1)
        centre_hz = (power[tops] * sliding_window_view(self.frequency_hz, 5)[tops]).sum(axis=1) / total
        return centre_hz, np.sqrt(total / HANN_BANDWIDTH)


@dataclass(frozen=True, eq=False)
class AngleFrequencyMap:
    angle_deg: np.ndarray
    frequency_hz: np.ndarray
    density_db: np.ndarray
    """(line, angle): mean power density, in dB re 1 unit²/Hz."""

    @property
    def contrast_db(self) -> np.ndarray:
        """(line, angle): the level over each frequency's median, which leaves what varies with angle."""
        return self.density_db - np.median(self.density_db, axis=1, keepdims=True)


def hann(length: int) -> np.ndarray:
    """The periodic window, which spreads a tone that lies on a line to its two neighbours only."""
    return np.hanning(length + 1)[:-1]


def line_power(frames: np.ndarray, window: np.ndarray) -> np.ndarray:
    """(..., line): the mean square of a sine on each line, for ``frames`` (..., sample) less their mean."""
    from scipy import fft

    weights = (window / window.sum()).astype(np.float32)
    centred = frames - (frames @ weights)[..., None]
    return 2 * np.abs(fft.rfft(centred.astype(np.float32) * weights)) ** 2


def power_to_db(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, 10 ** (FLOOR_DB / 10)))


def complete(frames: np.ndarray, channel: Channel) -> np.ndarray:
    """(frame,): which ``frames`` (frame, ...) of ``channel`` lack no sample. Some must."""
    whole = np.isfinite(frames).reshape(len(frames), -1).all(axis=1)
    if not whole.any():
        raise CrankscopeError(
            f"channel '{channel.key}' has missing samples throughout this stretch",
            "Choose another channel or stretch",
        )
    return whole


def spectrum(channel: Channel, span: Span | None = None, lines: int = LINES) -> Spectrum:
    """The RMS spectrum by Welch's method: Hann segments that overlap by half, averaged in power.

    A long span is sampled evenly, and segments with missing samples are left out.

    Parameters
    ----------
    channel : Channel
        From ``record.channel(key)``.
    span : tuple of float, optional
        Start and stop in seconds. By default the whole channel.
    lines : int
        Spectral lines up to half the sample rate. A short span gives fewer.

    Returns
    -------
    Spectrum
        ``frequency_hz`` and ``rms``, in the channel's unit.

    Examples
    --------
    >>> import crankscope as cs
    >>> record = cs.read("healthy.flac", rig="rig.toml")
    >>> len(cs.spectrum(record.channel("vibration"), lines=1024).rms)
    1025
    """
    rate_hz = channel.require_rate_hz()
    start, stop = sample_range(channel, span)
    if stop - start < FEWEST_SAMPLES:
        raise CrankscopeError(
            f"channel '{channel.key}' has {stop - start} samples here, too few for a spectrum",
            "Choose a longer stretch",
        )
    length = min(2 * lines, stop - start)
    count = -(-2 * (stop - start) // length) - 1
    places = spread_evenly(count, max(1, MAX_SAMPLES // length))
    starts = start + places * (stop - start - length) // max(count - 1, 1)
    frames = np.stack([channel.read(first, first + length) for first in starts.tolist()])
    power = line_power(frames[complete(frames, channel)], hann(length))
    frequency_hz = np.fft.rfftfreq(length, 1 / rate_hz)
    return Spectrum(frequency_hz, np.sqrt(power.mean(axis=0, dtype=float)), len(power), len(places) < count)


def angle_frequency_map(cycles: Cycles, key: str, window_deg: float = WINDOW_DEG) -> AngleFrequencyMap:
    """Short spectra centred on each angle, averaged in power over ``cycles``.

    They are taken in time, so a resonance stays on one line whatever the speed. The window lasts
    ``window_deg`` at the mean speed.
    """
    channel = cycles.record.channel(key)
    rate_hz = channel.require_rate_hz()
    if not cycles.track.clocked:
        raise CrankscopeError("the record has no clock, so no frequencies", "Add rpm under [engine]")
    half = max(round(window_deg / 6 / cycles.mean_rpm * rate_hz / 2), FEWEST_SAMPLES // 2)
    coarse = replace(cycles, points=MAP_ANGLES)
    centres = np.rint(sample_positions(channel, coarse.times().ravel() + channel.delay_s)).astype(int)
    window = hann(2 * half)
    powers = []
    for centre in centres.reshape(len(cycles), -1):
        samples = read_padded(channel, centre[0] - half, centre[-1] + half)
        frames = sliding_window_view(samples, 2 * half)[centre - centre[0]]
        powers.append(_pooled(line_power(frames, window)[:, 1:]))
    power = np.stack(powers)
    line_hz = rate_hz / len(window)
    density = power[complete(power, channel)].mean(axis=0) / (HANN_BANDWIDTH * line_hz)
    return AngleFrequencyMap(
        coarse.angle_deg, _pooled(np.arange(1, half + 1) * line_hz), power_to_db(density.T)
    )


def _pooled(values: np.ndarray) -> np.ndarray:
    """Neighbours along the last axis averaged, so that at most `MAP_LINES` remain."""
    width = -(-values.shape[-1] // MAP_LINES)
    kept = values.shape[-1] // width * width
    return values[..., :kept].reshape(*values.shape[:-1], -1, width).mean(axis=-1)


@dataclass(frozen=True, eq=False)
class OrderMap:
    """A spectrum for each block of consecutive cycles."""

    order: np.ndarray
    rms: np.ndarray
    """(block, line), in the channel's unit."""
    cycle: np.ndarray
    """(block,): the middle of each block among the kept cycles, counted from 1."""
    time_s: np.ndarray
    """(block,): the middle of each block. Like `rpm`, NaN for a record with no clock."""
    rpm: np.ndarray
    block_cycles: int
    sampled: bool
    """Whether the blocks are a sample of those that the record holds."""

    def __repr__(self) -> str:
        return (
            f"<OrderMap: {len(self.rms)} blocks of {self.block_cycles} cycles, to order {self.order[-1]:g}>"
        )

    def to_frame(self) -> "pd.DataFrame":
        """The RMS, with a row for each block (indexed by ``time_s`` and ``rpm``) and a column for each order."""
        import pandas as pd

        blocks = pd.MultiIndex.from_arrays([self.time_s, self.rpm], names=["time_s", "rpm"])
        return pd.DataFrame(self.rms, blocks, pd.Index(self.order, name="order"))

    @property
    def spectrum(self) -> np.ndarray:
        """(line,): the RMS of each order over all blocks."""
        return np.sqrt(np.mean(self.rms**2, axis=0))

    @property
    def harmonics(self) -> slice:
        """The lines that repeat every cycle: the half orders of a four-stroke."""
        return slice(self.block_cycles, None, self.block_cycles)

    def follow(self, order: float) -> np.ndarray:
        """(block,): the RMS on the line nearest to ``order``."""
        return self.rms[:, np.abs(self.order - order).argmin()]


def firing_rate_order(engine: Engine) -> float:
    """Firings a revolution."""
    return engine.cylinders * 360 / engine.cycle_deg


def order_map(cycles: Cycles, key: str, max_order: float = MAX_ORDER) -> OrderMap:
    """Computed order tracking: resample a channel to crank angle, then take Hann spectra of whole cycles.

    An order is a multiple of the crankshaft's speed, so its line stays sharp while that speed changes. Each
    spectrum covers a block of four consecutive cycles, or fewer if the record has no longer run of them.

    Parameters
    ----------
    cycles : Cycles
        From `align`. Relative angles will do.
    key : str
        The channel.
    max_order : float
        The highest order.

    Returns
    -------
    OrderMap
        The RMS of each order in each block, in the channel's unit, with each block's time and speed.

    Examples
    --------
    >>> import crankscope as cs
    >>> orders = cs.order_map(cs.align(cs.read("healthy.flac", rig="rig.toml")), "pressure")
    >>> float(orders.order[orders.spectrum.argmax()])  # one cylinder fires once in two revolutions
    0.5
    """
    turns = cycles.engine.cycle_deg / 360
    length = next(n for n in range(BLOCK_CYCLES, 0, -1) if _run_starts(cycles, n).size)
    starts = _run_starts(cycles, length)
    places = starts[spread_evenly(len(starts), MAX_BLOCKS)][:, None] + np.arange(length)
    needed, rows = np.unique(places, return_inverse=True)
    coarse = replace(cycles, points=max(int(np.ceil(POINTS_A_PERIOD * max_order * turns)), 256))
    frames = coarse.values(key, needed)[rows].reshape(len(places), -1)
    whole = complete(frames, cycles.record.channel(key))
    places, size = places[whole], frames.shape[1]
    power = line_power(frames[whole], hann(size) if length > 1 else np.ones(size))
    order = np.arange(int(max_order * turns * length) + 1) / (turns * length)
    duration_s = (60 * turns / cycles.rpm[places]).sum(axis=1)
    return OrderMap(
        order=order,
        rms=np.sqrt(power[:, : len(order)]),
        cycle=places.mean(axis=1) + 1,
        time_s=cycles.start_s[places[:, 0]] + duration_s / 2,
        rpm=60 * turns * length / duration_s,
        block_cycles=length,
        sampled=len(starts) > MAX_BLOCKS,
    )


def _run_starts(cycles: Cycles, length: int) -> np.ndarray:
    """The places from which ``length`` kept cycles follow each other."""
    last = cycles.numbers[length - 1 :]
    return np.flatnonzero(last - cycles.numbers[: len(last)] == length - 1)

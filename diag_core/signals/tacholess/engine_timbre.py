"""Whether what was followed sounds like a piston engine. This is the last step of `engine_detection`.

Much else repeats: a note, a motor, a fan, a drum. An engine differs in four ways. It is mostly noise, because
no two of its cycles are alike. That noise *clatters*: it swells at the same angles in every cycle. Its cylinders and
valves differ, so it has many lines between its strongest series. And it never pauses, as speech and drums do.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from diag_core.signals.streams import Streams
from diag_core.signals.tacholess import phase_lock
from diag_core.signals.tacholess.engine_detection import DETECTION, no_engine, similarity


@dataclass(frozen=True)
class TimbreSettings:
    """Each limit lies between what real engines and what other sounds give. See docs/methods/health-check.md."""

    frame_s: float = 0.08
    """It resolves the harmonics of a note, but not the lines of an idling engine."""
    most_frames: int = 200
    band_hz: tuple[float, float] = (250.0, 3000.0)
    pitched_db: float = 2.0
    """The spectrum's peaks over what noise gives. Engines give under 1, and motors and music over 3.
    Twice as much is allowed over a slow, plain clatter, and half as much in a note with little clatter."""
    lowest_pitch_hz: float = 40.0
    """A sound that repeats faster is heard as a note. Most engines also have slower lines, of the cycle or crank."""
    clatter_sigmas: tuple[float, float] = (2.5, 8.0)
    """The likeness of the envelopes from cycle to cycle at which there is some clatter, and at which it is plain."""
    waveform_sigmas: float = 5.0
    """With no clatter, the waveform must repeat this clearly. The tracker finds up to 4 in any rough sound."""
    swell_db: float = 2.5
    """How far the loudness may stray from that of the seconds around it, in a quarter of the time."""
    pause_db: float = 12.0
    """A fifth of the frames lying this far below the mean are pauses."""
    line_power: float = 7.0
    """Over the noise in the mean cycle, from which an order is a line. Noise reaches it once in a thousand."""
    fewest_cycle_lines: int = 8
    """Between the strongest series. Engines give dozens, and a fan, a buzz or a bass note the few of chance."""
    fewest_impact_lines: int = 5
    """In the envelope. Sharp impacts give many, and the swish of a blade one or two."""
    wander: tuple[float, float] = (0.0007, 0.005)
    """The scatter of speed below which one series is a note or hum, and below which with no impacts it is a fan.
    A rougher speed may only have smeared an engine's other lines."""
    slowest_cycle_hz: float = 3.3
    """A four-stroke at 400 rpm, below which it is only cranking. The beat of music is slower."""


TIMBRE = TimbreSettings()


@dataclass(frozen=True)
class Timbre:
    pitched_db: float
    swell_db: float
    pause_db: float
    repeat_hz: float
    """The fastest rate at which the whole sound repeats."""
    waveform_sigmas: float
    clatter_sigmas: float
    cycle_hz: float
    wander: float
    """The scatter of the cycles' speeds, as a part of them."""
    cycle_lines: int
    """How many lines would be left unexplained if the sound repeated in a part of the cycle."""
    impact_lines: int
    """How many lines the envelope has."""


def check_timbre(timbre: Timbre, *, rigged: bool) -> None:
    """Refuse what sounds like no engine.

    A rig says that there is an engine. So with one, a faint sound passes, and so does the plain note of an engine
    that runs fast or is heard in a cabin.
    """
    is_note = timbre.repeat_hz > TIMBRE.lowest_pitch_hz
    clatters, plainly = (timbre.clatter_sigmas > sigmas for sigmas in TIMBRE.clatter_sigmas)
    repeats = timbre.waveform_sigmas >= TIMBRE.waveform_sigmas
    if timbre.swell_db > TIMBRE.swell_db and not (plainly and (rigged or repeats)):
        raise no_engine("it comes and goes, as a voice or music does")
    if rigged:
        return
    if timbre.cycle_hz < TIMBRE.slowest_cycle_hz:
        raise no_engine(
            "it beats more slowly than an engine idles", "If it is a slow engine, give a rig file"
        )
    if timbre.pause_db > TIMBRE.pause_db:
        raise no_engine("it beats with silence in between, as a drum or a clock does")
    # A note's harmonics beat like clatter. Only clatter too slow for that shows an engine under another's note.
    under_note = plainly and timbre.repeat_hz < TIMBRE.lowest_pitch_hz / 2
    most_pitched_db = TIMBRE.pitched_db * (2 if under_note else 0.5 if is_note and not plainly else 1)
    least_wander = TIMBRE.wander[timbre.impact_lines < TIMBRE.fewest_impact_lines]
    one_series = timbre.cycle_lines < TIMBRE.fewest_cycle_lines and timbre.wander < least_wander
    if timbre.pitched_db > most_pitched_db or (is_note and not clatters) or one_series:
        raise no_engine(
            "it holds the plain notes of a motor, a fan or music",
            "If it is an engine at high speed or heard from inside, give a rig file with its cylinders",
        )
    if not (clatters or repeats):
        raise no_engine("nothing in it repeats clearly enough")


def measure_timbre(
    samples: np.ndarray, rate_hz: float, streams: Streams, turns: np.ndarray, heard: np.ndarray
) -> Timbre:
    """The timbre of ``samples`` where the phase ``turns`` of their ``streams`` is ``heard``."""
    lines, middles = phase_lock.cycle_orders(streams, turns)
    kept = np.interp(middles, turns, heard) > 0.5
    if kept.sum() < 2:
        raise no_engine("nothing in it keeps repeating from cycle to cycle")
    waveform, clatter = (
        float(np.median(similarity(streams, turns, rows)[kept])) for rows in (slice(1), slice(1, None))
    )
    cycle_hz = float(np.median(np.gradient(turns)[heard])) * streams.rate_hz
    periods_s = np.diff(np.interp(middles[kept] + [[-0.5], [0.5]], turns, streams.time_s), axis=0)
    power, band = _frames(samples, rate_hz, streams.time_s[heard])
    return Timbre(
        _pitched_db(power, band),
        *_unevenness_db(power[:, band.argmax() + 1 :].sum(axis=1)),
        cycle_hz * _repeats_a_cycle(lines[kept]),
        waveform,
        clatter,
        cycle_hz,
        float(1.4826 * np.median(np.abs(np.log(periods_s / np.median(periods_s))))),
        *_count_lines(lines[kept]),
    )


def without_voices(
    samples: np.ndarray, rate_hz: float, streams: Streams, turns: np.ndarray, heard: np.ndarray
) -> np.ndarray:
    """``heard`` (sample,) less the runs that are notes or barely repeat, such as talk before the start.

    If that leaves no engine, ``heard`` is kept for `check_timbre` to judge as a whole.
    """
    runs = [run for (run,) in ndimage.find_objects(ndimage.label(heard)[0])]
    if len(runs) < 2:
        return heard
    waveform, clatter = (similarity(streams, turns, rows) for rows in (slice(1), slice(1, None)))
    repeats = (waveform >= TIMBRE.waveform_sigmas) | (clatter > TIMBRE.clatter_sigmas[0])
    cycle = np.minimum((turns - np.floor(turns[0])).astype(int), len(repeats) - 1)
    kept = heard.copy()
    for run in runs:
        pitched_db = _pitched_db(*_frames(samples, rate_hz, streams.time_s[run]))
        kept[run] = repeats[cycle[run]].mean() > 0.5 and pitched_db <= TIMBRE.pitched_db
    return kept if kept.sum() >= DETECTION.shortest_lock_s * streams.rate_hz else heard


def _frames(samples: np.ndarray, rate_hz: float, heard_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(frame, bin): the power spectra of frames from the middle of the times ``heard_s``, and the bins of the band."""
    size = fft.next_fast_len(int(TIMBRE.frame_s * rate_hz), real=True)
    frames = np.lib.stride_tricks.sliding_window_view(samples, size)[:: size // 2]
    places = np.unique(np.clip(np.rint(heard_s * rate_hz / (size // 2)) - 1, 0, len(frames) - 1).astype(int))
    chosen = frames[places[max(len(places) - TIMBRE.most_frames, 0) // 2 :][: TIMBRE.most_frames]]
    power = np.abs(fft.rfft((chosen - chosen.mean()) * np.hanning(size))) ** 2
    hz = fft.rfftfreq(size, 1 / rate_hz)
    band = (hz > min(TIMBRE.band_hz[0], rate_hz / 8)) & (hz < min(TIMBRE.band_hz[1], 0.4 * rate_hz))
    return power + 1e-9 * power.mean() + 1e-300, band


def _pitched_db(power: np.ndarray, band: np.ndarray) -> float:
    """The mean of the spectrum over its local geometric mean, which is exp(Euler's constant) for noise.

    Peaks are capped, so that the whine of one pump does not outweigh the engine under it.
    """
    over_floor = power / np.exp(ndimage.uniform_filter1d(np.log(power), 21, axis=1))
    return float(
        10 * np.log10(np.median(np.minimum(over_floor[:, band], 60).mean(axis=1)) / np.exp(np.euler_gamma))
    )


def _unevenness_db(power: np.ndarray) -> tuple[float, float]:
    """How far the loudness ``power`` (frame,) swells, and how deep its pauses are."""
    level_db = 10 * np.log10(power)
    smooth_db = ndimage.uniform_filter1d(level_db, 3)
    swell_db = np.quantile(np.abs(smooth_db - ndimage.median_filter(smooth_db, 21)), 0.75)
    pause_db = np.quantile(10 * np.log10(ndimage.uniform_filter1d(power, 13)) - level_db, 0.8)
    return float(swell_db), float(pause_db)


def _repeats_a_cycle(lines: np.ndarray) -> int:
    """The most equal parts into which the mean of ``lines`` (cycle, stream, order) falls, to a tenth of its power."""
    power = (np.abs(lines.mean(axis=0)) ** 2 - lines.var(axis=0) / len(lines)).sum(axis=0)[:64]
    return max((parts for parts in range(2, 13) if power[::parts].sum() > 0.9 * power.sum()), default=1)


def _count_lines(lines: np.ndarray) -> tuple[int, int]:
    """In the mean of ``lines`` (cycle, stream, order): the lines off the fullest series, and those of the envelope."""
    both = np.stack([lines[:, 0], lines[:, 1:].sum(axis=1)], axis=1)
    found = np.abs(both.mean(axis=0)) ** 2 > TIMBRE.line_power * both.var(axis=0) / len(both)
    return int(found.sum() - max(found[:, ::parts].sum() for parts in range(2, 13))), int(found[1].sum())

"""Where in a signal the engine can be followed, and whether the signal is an engine's at all."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from diag_core.errors import NoEngineError
from diag_core.signals.streams import Streams, moving_mean
from diag_core.signals.tacholess import phase_lock
from diag_core.signals.tacholess.harmonics import OrderSpectrum
from diag_core.signals.tacholess.speed_path import PATH, SpeedPath

FEWEST_CYCLES = 6
A_TONE = "it holds a tone and not an engine's series of lines"


@dataclass(frozen=True)
class DetectionSettings:
    """How an engine is told from noise, tones, speech and music. A *bend* is a change in the speed's slope."""

    lock_clarity: float = 3.3
    """The comb's score plus the cycles' similarity at which a lock starts. Noise gives about 1.3."""
    hold_clarity: float = 1.9
    """A lock holds down to this, so that it does not flicker."""
    shortest_lock_s: float = 1.2
    """Longer than a syllable or a usual note."""
    leap: float = 0.1
    """A step in speed within one frame that no flywheel allows, as a part of the speed."""
    voice_bends: float = 10.0
    """Per second. A voice makes about 15, and a car through its gears up to 7."""
    steady_bends: float = 1.7
    """Per second, allowed where the speed holds. A tune bends at every note."""
    gliding_bends: float = 9.0
    """Allowed in addition where the speed glides all the time, as it does through the gears."""
    clatter_credit: float = 0.6
    """The part of that allowance which clatter earns, since it shows a machine."""
    glide_per_s: float = 0.025
    """The relative change of speed from which it counts as gliding."""
    mostly_steady: float = 0.3
    """The share of time spent gliding below which lines are sharp enough to check their spacing."""
    mostly_gliding: float = 0.6
    """The share above which the glide itself is evidence of an engine."""
    steady_lines: tuple[int, float] = (4, 5.0)
    """A steady sound needs this many lines, this near the strongest in log power, to be more than a tone."""
    gliding_lines: tuple[int, float] = (2, 7.0)
    """The same for a gliding sound, whose lines are smeared."""
    min_harmonic_share: float = 0.7
    """Of the lines that must lie on half orders. A chord's notes do not."""
    clatter_sigmas: float = 4.0
    """The similarity of the envelopes from which a sound is a machine's, whatever tones it also holds."""
    pure_tone: float = 1e-4
    """The most that a pure tone leaves of the power to all other frequencies."""


DETECTION = DetectionSettings()


def no_engine(
    why: str,
    remedy: str = "Check the channel and its sample rate, record nearer the engine, or add a crank signal",
) -> NoEngineError:
    return NoEngineError(f"no running engine is found: {why}", remedy)


def check_samples(samples: np.ndarray, rate_hz: float) -> None:
    """Refuse silence, and a tone so pure that whitening would make lines of its rounding."""
    if samples.min() == samples.max():
        raise no_engine("it is silent")
    for second in np.array_split(samples, max(int(len(samples) / rate_hz), 1)):
        power = np.abs(fft.rfft((second - second.mean()) * np.hanning(len(second)) ** 2)) ** 2
        rest = power[np.abs(np.arange(len(power)) - power.argmax()) > 4]
        if rest[4:].sum() > DETECTION.pure_tone * power.sum():
            return
    raise no_engine(A_TONE)


def similarity(streams: Streams, turns: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """(cycle,): how well each cycle matches those of the half second around it, in the streams ``rows``."""
    lines = phase_lock.cycle_orders(streams, turns)[0][:, rows]
    alike = phase_lock.cycle_similarity(lines, max(9, int(0.5 * len(lines) / streams.time_s[-1])))
    return np.pad(alike[1:-1], 1, mode="edge")  # the part cycles at the ends say little


def where_locked(streams: Streams, turns: np.ndarray, path: SpeedPath, alike: np.ndarray) -> np.ndarray:
    """(sample,): where the lines are clear, and no cycle's similarity ``alike`` falls far below the rest."""
    time_s = streams.time_s
    cycle = np.minimum((turns - np.floor(turns[0])).astype(int), len(alike) - 1)
    second = max(9, int(len(alike) / time_s[-1])) | 1
    usual = ndimage.median_filter(alike, second, mode="mirror")
    framed = np.interp(path.time_s, time_s, moving_mean(alike, 3)[cycle])
    clarity = moving_mean(np.minimum(framed, 4) + np.minimum(path.score, 3), int(0.5 / PATH.frame_s))
    clarity = np.interp(time_s, path.time_s, clarity)
    stretches = ndimage.label((clarity > DETECTION.hold_clarity) & (alike > 0.3 * usual - 2.5)[cycle])[0]
    clear = DETECTION.lock_clarity + 8 / len(alike)  # the fewer the cycles, the better noise can be fitted
    clear_s = np.bincount(stretches, (stretches > 0) & (clarity > clear)) / streams.rate_hz
    heard = (clear_s > 0.3)[stretches]
    sure = (alike > 0.4 * ndimage.maximum_filter1d(usual, 3 * second // 2))[cycle]
    for (span,) in ndimage.find_objects(ndimage.label(heard)[0]):  # smoothing carries a lock past its ends
        heard[span] = np.maximum.accumulate(sure[span]) & np.maximum.accumulate(sure[span][::-1])[::-1]
    if (
        clear_s.max() < min(DETECTION.shortest_lock_s, 0.6 * time_s[-1])
        or np.gradient(turns)[heard].sum() < 4
    ):
        raise no_engine("nothing in it keeps repeating from cycle to cycle")
    return heard


def _speed_motion(path: SpeedPath, streams: Streams, heard: np.ndarray) -> tuple[float, float]:
    """The share of the heard time in which the speed glides, and how often a second its slope changes."""
    slope = np.gradient(np.log(path.cycle_hz), PATH.frame_s)
    near = moving_mean(np.interp(path.time_s, streams.time_s, heard), int(0.5 / PATH.frame_s)) > 0.4
    gliding = np.abs(ndimage.median_filter(slope, int(0.5 / PATH.frame_s) | 1)) > DETECTION.glide_per_s
    return float(gliding[near].mean()), float(_bends(path)[near].mean())


def _bends(path: SpeedPath) -> np.ndarray:
    """(frame,): how fast the slope of the speed changes, a second."""
    bends = np.diff(np.arcsinh(np.diff(np.log(path.cycle_hz)) / PATH.frame_s / 0.13))
    return np.pad(np.abs(bends), 1) / PATH.frame_s


def moves_like_an_engine(streams: Streams, path: SpeedPath) -> np.ndarray:
    """(sample,): false where the path has strayed onto a voice, or leaps between the notes of a tune."""
    leaps = np.pad(np.abs(np.diff(np.log(path.cycle_hz), 2)) > DETECTION.leap, 1)
    runs = ndimage.label(
        ~leaps & (moving_mean(_bends(path), int(1.5 / PATH.frame_s)) < DETECTION.voice_bends)
    )[0]
    lasting = np.bincount(runs, runs > 0) * PATH.frame_s >= min(
        DETECTION.shortest_lock_s, 0.6 * path.time_s[-1]
    )
    return np.interp(streams.time_s, path.time_s, lasting[runs]) > 0.5


def check_engine(
    streams: Streams, turns: np.ndarray, lines: OrderSpectrum, path: SpeedPath, heard: np.ndarray
) -> None:
    """Refuse lines along ``turns`` that move or lie as no engine's do.

    A flywheel lets the speed hold or glide. Music steps from note to note, and a voice never settles.
    """
    gliding, bends = _speed_motion(path, streams, heard)
    clatter = np.median(similarity(streams, turns, slice(1, None)))
    clatters = clatter > DETECTION.clatter_sigmas
    machine_like = max(gliding, DETECTION.clatter_credit * clatters)
    if bends > DETECTION.steady_bends + DETECTION.gliding_bends * machine_like**1.5:
        raise no_engine("its pitch jumps about, as in speech or music")
    level = lines.at(0.5).max(axis=0)
    fewest, depth = DETECTION.gliding_lines if gliding > DETECTION.mostly_gliding else DETECTION.steady_lines
    if (
        clatter < DETECTION.clatter_sigmas / 2
        and (lines.present(0.5) & (level > level.max() - depth)).sum() < fewest
    ):
        raise no_engine(A_TONE)
    if (
        not clatters
        and gliding < DETECTION.mostly_steady
        and lines.share_on(0.5) < DETECTION.min_harmonic_share
    ):
        raise no_engine("its tones are not the harmonics of one speed")

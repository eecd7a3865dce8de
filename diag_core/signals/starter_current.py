"""The compression strokes in a starter's current, which rises as each one slows the engine."""

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel, Record
from diag_core.signals.arrays import block_means, true_runs
from diag_core.signals.spans import require_signal

RATE_HZ = 500.0
"""The current is averaged down to this rate, which also removes the commutator's ripple."""
LONGEST_S = 120.0
STROKES_HZ = (1.5, 45.0)
"""From a twin at 90 rpm to a twelve at 450."""
LEVEL_S, LEVEL_BAND = 0.15, 0.25
"""The starter cranks steadily while its current, smoothed over this time, stays within this part of its level."""
LEAST_CLARITY = 0.15
"""The strokes' part of the swing in the current's slope. Noise and other loads have less at any one rate."""
FEWEST_STROKES = 6
RECORD_LONGER = "Record at least 3 s of cranking, with the fuel or the ignition disabled"


def starter_currents(record: Record) -> list[Channel]:
    """The channels with the role ``current``, or with no rig, those whose name or unit says so."""
    from diag_core.quality.roles import likely_role

    return [c for c in record.channels if (c.role if record.rig else likely_role(c)) == "current"]


def follow_strokes(channel: Channel) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times during steady cranking, the count of strokes at each, and the current. It peaks at whole counts."""
    from scipy.ndimage import gaussian_filter1d

    from diag_core.signals.streams import read_evenly

    require_signal(channel)
    stop_s = channel.start_s + min(channel.duration_s or 0, LONGEST_S)
    samples, start_s, rate_hz = read_evenly(channel, channel.start_s, stop_s)
    group = max(int(rate_hz / RATE_HZ), 1)
    current = block_means(samples, group, float)
    time_s = start_s - channel.delay_s + (np.arange(len(current)) + 0.5) * group / rate_hz
    rate_hz /= group

    level = gaussian_filter1d(np.abs(current), LEVEL_S * rate_hz)
    usual = np.median(level[level >= 0.15 * level.max()])
    steady = longest_run(np.abs(level - usual) < LEVEL_BAND * usual)
    # The smoothing lets in a little of the inrush and of the starter's release.
    margin = int(LEVEL_S * rate_hz)
    steady = slice(
        steady.start + margin * (steady.start > 0), steady.stop - margin * (steady.stop < len(level))
    )
    time_s, current = time_s[steady], current[steady]
    if len(current) < rate_hz / STROKES_HZ[0]:
        raise CrankscopeError(f"'{channel.key}' shows no steady cranking", RECORD_LONGER)
    if current.mean() < -current.std():  # the clamp is the wrong way round
        current = -current

    ripple = current - np.polynomial.Polynomial.fit(time_s, current, 2)(time_s)
    size = 8 * len(ripple)
    hz = np.fft.rfftfreq(size, 1 / rate_hz)
    possible = (hz >= STROKES_HZ[0]) & (hz <= STROKES_HZ[1])
    spectrum = np.abs(np.fft.rfft(ripple * np.hanning(len(ripple)), size)) * possible
    stroke_hz = hz[stroke_line(spectrum)]
    if stroke_hz * np.ptp(time_s) < FEWEST_STROKES:
        raise CrankscopeError(f"'{channel.key}' shows too few compression strokes", RECORD_LONGER)
    strokes = stroke_hz * (time_s - time_s[0])
    for width in (1.5, 2.0):  # in strokes: wide enough to bridge one that is missing
        phasor = gaussian_filter1d(
            ripple * np.exp(-2j * np.pi * strokes), width * rate_hz / stroke_hz, mode="constant"
        )
        strokes = strokes + np.unwrap(np.angle(phasor)) / (2 * np.pi)
    power = (hz * spectrum) ** 2
    clarity = power[np.abs(hz - stroke_hz) < 0.15 * stroke_hz].sum() / max(power.sum(), np.finfo(float).tiny)
    far = (np.abs(hz - stroke_hz) < 0.5 * stroke_hz) & possible
    stands_out = spectrum[far].max() > 4 * np.median(spectrum[far])
    if clarity < LEAST_CLARITY or not stands_out:
        raise CrankscopeError(
            f"'{channel.key}' does not rise and fall with compression strokes",
            "Clamp the battery cable while the engine cranks, with the plugs or injectors fitted",
        )
    return time_s, np.maximum.accumulate(strokes), current


def stroke_line(amplitude: np.ndarray) -> int:
    """The line of a spectrum at which the compression strokes come.

    Lines are weighted by their frequency, since one weak cylinder puts strong lines at the lowest. A line at half
    the frequency that is nearly as strong shows that the first choice was a harmonic.
    """
    line = int((amplitude * np.arange(len(amplitude))).argmax())
    half = (line + 1) // 2
    return half if (line % 2 == 0 or line > 32) and amplitude[half] > 0.8 * amplitude[line] else line


def longest_run(mask: np.ndarray) -> slice:
    """The longest run of True."""
    bounds = true_runs(mask)
    return slice(*bounds[np.diff(bounds).argmax()].tolist()) if len(bounds) else slice(0, 0)

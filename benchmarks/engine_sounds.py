"""Synthetic sounds that stress the tracker. They share no code with the simulator."""

import io
from dataclasses import dataclass

import numpy as np
import soundfile
from scipy import fft, ndimage, signal

RATE_HZ = 16000

SWEEP = ((0, 800), (1.5, 800), (15, 5800), (16, 5800))
GEARS = (
    *((0, 780), (2, 780), (2.6, 1500), (5, 5800), (5.5, 3400)),
    *((9.5, 5800), (10, 4000), (13, 5000), (16, 800), (18, 780)),
)
BLIPS = (
    *((0, 800), (2, 800), (2.7, 3500), (4.5, 850), (6, 800)),
    *((7, 5800), (7.3, 5700), (10, 850), (12, 800)),
)


@dataclass(frozen=True)
class Run:
    """A signal at `RATE_HZ` with the true crank angle at each sample."""

    samples: np.ndarray
    angle_deg: np.ndarray


def coloured(rng: np.random.Generator, count: int, slope: float, corner_hz: float = 30.0) -> np.ndarray:
    """Unit noise whose power falls as frequency to the power ``slope`` above a corner."""
    hz = fft.rfftfreq(count, 1 / RATE_HZ)
    noise = fft.irfft(fft.rfft(rng.standard_normal(count)) / np.hypot(hz, corner_hz) ** (slope / 2), count)
    return noise / noise.std()


def crank_angle(rng: np.random.Generator, profile: tuple, wander: float = 0.004) -> np.ndarray:
    """Angle at each sample for a profile of (seconds, rpm) corners, rounded off, with a wandering speed."""
    seconds, rpm = np.transpose(profile)
    time_s = np.arange(int(seconds[-1] * RATE_HZ)) / RATE_HZ
    speed = ndimage.uniform_filter1d(np.interp(time_s, seconds, rpm), RATE_HZ // 5, mode="nearest")
    speed *= 1 + wander * coloured(rng, len(speed), 4, corner_hz=1.0) * np.minimum(1, 1000 / speed)
    return np.cumsum(6 * speed) / RATE_HZ


def ringing(
    rng: np.random.Generator, drive: np.ndarray, low_hz: float, high_hz: float, q: float
) -> np.ndarray:
    """``drive`` through eight resonances fixed in hertz, at unit level."""
    modes_hz = np.exp(rng.uniform(np.log(low_hz), np.log(high_hz), 8))
    rung = sum(rng.normal() * signal.lfilter(*signal.iirpeak(hz, q, RATE_HZ), drive) for hz in modes_hz)
    return rung / np.std(rung)


def pulses(angle_deg: np.ndarray, at_deg: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Impulses where the crank passes ``at_deg``, each shared between its two nearest samples."""
    where = np.interp(at_deg, angle_deg, np.arange(len(angle_deg)), left=-1, right=-1).ravel()
    sizes, where = sizes.ravel()[where >= 0], where[where >= 0]
    count, whole = len(angle_deg) + 1, where.astype(int)
    late = sizes * (where - whole)
    return (np.bincount(whole, sizes - late, count) + np.bincount(whole + 1, late, count))[:-1]


def engine_sound(
    profile: tuple,
    *,
    seed: int = 0,
    cylinders: int = 4,
    cycle_deg: float = 720.0,
    firing_deg: tuple | None = None,
    imbalance: float = 0.1,
    misfire: bool = False,
    clatter: float = 0.3,
    noise: float = 0.3,
    wind: float = 0.0,
    wander: float = 0.004,
) -> Run:
    """Exhaust pulses and valve clatter through resonances, in road noise and gusts of wind.

    ``clatter``, ``noise`` and ``wind`` are levels against the exhaust. ``imbalance`` is the spread
    between cylinders; with little of it and no clatter only the firing lines are left, as in a cabin.
    """
    rng = np.random.default_rng(seed)
    angle_deg = crank_angle(rng, profile, wander)
    count = len(angle_deg)
    offsets_deg = np.array(firing_deg or np.arange(cylinders) * cycle_deg / cylinders)
    fired_deg = np.arange(0, angle_deg[-1], cycle_deg)[:, None] + offsets_deg
    strength = 1 + imbalance * rng.standard_normal(cylinders)
    strength[0] *= 0.15 if misfire else 1
    puffs = pulses(angle_deg, fired_deg, strength * rng.normal(1, 0.06, fired_deg.shape))
    puffs = signal.lfilter([1], [1, -0.98], puffs)
    sound = ringing(rng, puffs - puffs.mean(), 40, 900, q=6)
    for event_deg in rng.uniform(0, cycle_deg, 3):
        sizes = np.exp(4 * imbalance * rng.standard_normal(cylinders) + rng.normal(0, 0.2, fired_deg.shape))
        bursts = signal.lfilter([1], [1, -0.9], pulses(angle_deg, fired_deg + event_deg, sizes))
        sound += clatter / np.sqrt(3) * ringing(rng, bursts * rng.standard_normal(count), 900, 7000, q=12)
    gusts = np.maximum(coloured(rng, count, 4, corner_hz=0.5), 0) ** 2
    sound += noise * coloured(rng, count, 1.6) + wind * gusts * coloured(rng, count, 2.5)
    return Run(sound * (np.gradient(angle_deg) * RATE_HZ / 6000) ** 0.7, angle_deg)


def cabin_sound(profile: tuple, seed: int = 0, cylinders: int = 4, noise: float = 0.5) -> Run:
    """Engine orders of random strength through a reverberant cabin, so that each fades in and out.

    A belt-driven accessory, the tyres, a fan and road noise are heard too, and no impacts at all.
    """
    rng = np.random.default_rng(seed)
    angle_deg = crank_angle(rng, profile)
    phase, count = np.radians(angle_deg) / 2, len(angle_deg)
    sound = np.zeros(count)
    for order in range(1, 10 * cylinders + 1):
        kind = 1 if order % cylinders == 0 else 0.12 if order % 2 == 0 else 0.06
        size = kind * rng.lognormal(0, 0.6) / max(order / cylinders, 1) ** 1.3
        sound += size * np.sin(order * phase + rng.uniform(0, 2 * np.pi))
    for order in (*rng.uniform(1, 9, 3), *(rng.uniform(0.4, 0.7) * np.arange(1, 4))):
        sound += 0.05 * np.sin(order * phase)
    echoes = rng.standard_normal(RATE_HZ // 4) * np.exp(-np.arange(RATE_HZ // 4) / (0.025 * RATE_HZ))
    sound = signal.fftconvolve(sound, echoes)[:count] * np.gradient(angle_deg) ** 0.7
    fan = np.sin(np.outer([1, 2, 3], 2 * np.pi * rng.uniform(40, 150) * np.arange(count) / RATE_HZ)).sum(
        axis=0
    )
    return Run(sound / sound.std() + 0.03 * fan + noise * coloured(rng, count, 2.2), angle_deg)


def room_sound(
    profile: tuple, seed: int = 0, cylinders: int = 6, reverberation_s: float = 0.5, direct_db: float = -3.0
) -> Run:
    """An engine in a test cell, less the direct sound's delay: firing, and impacts that ring at fixed pitches.

    Each cylinder has its own resonances and echoes. The echoes fall by 60 dB in ``reverberation_s``, and the
    direct sound is ``direct_db`` above them all together. Both delay the sound by a time, and so by an angle
    that grows with the speed.
    """
    rng = np.random.default_rng(seed)
    angle_deg = crank_angle(rng, profile)
    count, echo_s = len(angle_deg), np.arange(int(reverberation_s * RATE_HZ)) / RATE_HZ
    events_deg, sound = rng.uniform(0, 720, 3), np.zeros(count)
    for offset_deg in np.arange(cylinders) * 720 / cylinders:
        fired_deg = np.arange(-720, angle_deg[-1], 720) + offset_deg
        firing = pulses(angle_deg, fired_deg, rng.normal(1, 0.05, len(fired_deg)))
        source = 2 * ringing(
            np.random.default_rng(seed), signal.lfilter([1], [1, -0.98], firing), 60, 900, q=10
        )
        for event_deg in (0, *events_deg):
            at_deg = fired_deg + event_deg + rng.normal(0, 0.3, len(fired_deg))
            knocks = pulses(angle_deg, at_deg, rng.lognormal(0, 0.2, len(at_deg)))
            rattle = signal.lfilter([1], [1, -0.95], knocks) * rng.standard_normal(count) / 2
            source += rng.lognormal(-1, 0.3) * ringing(rng, knocks + rattle, 700, 6500, q=30)
        echoes = rng.standard_normal(len(echo_s)) * 10 ** (-3 * echo_s / reverberation_s) * (echo_s > 0.002)
        echoes *= 10 ** (-direct_db / 20) / np.linalg.norm(echoes)
        sound += source + signal.fftconvolve(source, echoes)[:count]
    return Run(sound / sound.std() + 0.2 * coloured(rng, count, 1.2), angle_deg)


def surging(
    samples: np.ndarray, rate_hz: float, depth: float, surge_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """A recording played faster and slower by ``depth``, in an uneven rhythm, and each sample's original time."""
    time_s = np.arange(len(samples)) / rate_hz
    seconds = np.arange(time_s[-1] + 1)
    stray = np.interp(time_s, seconds, np.cumsum(np.random.default_rng(1).normal(size=len(seconds))))
    original_s = np.cumsum(1 + depth * np.sin(2 * np.pi * surge_hz * time_s + stray)) / rate_hz
    original_s = original_s[original_s < time_s[-1]]
    finer = signal.resample_poly(samples, 2, 1)
    return np.interp(2 * rate_hz * original_s, np.arange(len(finer)), finer), original_s


def compressed(samples: np.ndarray) -> np.ndarray:
    """The samples as a phone keeps them: no bass, clipped a little, and through a lossy codec."""
    thin = signal.sosfilt(signal.butter(2, 100, "high", fs=RATE_HZ, output="sos"), samples)
    file = io.BytesIO()
    limited = np.tanh(thin / (3 * thin.std())) / 2
    soundfile.write(file, limited, RATE_HZ, format="OGG", compression_level=0.9)
    file.seek(0)
    return soundfile.read(file)[0]


def not_engines(seed: int = 0, seconds: float = 6.0) -> dict[str, np.ndarray]:
    """Sounds with no engine in them, by name."""
    rng = np.random.default_rng(seed)
    count = int(seconds * RATE_HZ)
    time_s = np.arange(count) / RATE_HZ
    hiss = 0.01 * rng.standard_normal(count)

    def harmonics(hz: np.ndarray | float, top: int) -> np.ndarray:
        phase = 2 * np.pi * np.cumsum(np.broadcast_to(hz, count)) / RATE_HZ
        return sum(np.sin(k * phase + rng.uniform(0, 6)) / k for k in range(1, top + 1))

    def notes(note_s: float, lowest_hz: float) -> np.ndarray:
        steps = rng.choice([0, 2, 4, 5, 7, 9, 11, 12], int(seconds / note_s) + 1)
        hz = lowest_hz * 2 ** (steps[(time_s / note_s).astype(int)] / 12)
        return harmonics(hz, 8) * np.exp(-3 * (time_s / note_s % 1))

    voice = harmonics(130 * np.exp(0.12 * coloured(rng, count, 6, corner_hz=2.0)), 30)
    syllables = np.maximum(coloured(rng, count, 8, corner_hz=6.0) + 0.4, 0)
    drums = rng.standard_normal(count) * np.exp(-12 * (time_s * 4 % 1))
    return {
        "silence": np.zeros(count),
        "white noise": hiss,
        "pink noise": coloured(rng, count, 1, corner_hz=1.0),
        "wind": np.maximum(coloured(rng, count, 4, corner_hz=0.5), 0.1) ** 2 * coloured(rng, count, 2.5),
        "50 Hz hum": harmonics(50.02, 9) + hiss,
        "60 Hz buzz": harmonics(60 + 0.02 * np.sin(time_s), 60) + hiss,
        "tone": harmonics(rng.uniform(30, 130), 1) + hiss,
        "clean tone": harmonics(440.0, 1),
        "speech": ringing(rng, voice, 300, 3000, q=5) * syllables + hiss,
        "melody": notes(0.5, 110) + hiss,
        "band": notes(0.25, 220) + notes(1.0, 55) + drums + hiss,
    }

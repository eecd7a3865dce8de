"""Synthetic music, speech and machines that are no piston engine, for the health check to refuse."""

import io
import subprocess

import numpy as np
import soundfile
from scipy import signal

from benchmarks.engine_sounds import RATE_HZ, coloured, ringing

TEXT = (
    "The bus to the harbour leaves at a quarter past nine, and we should be home long before dinner. "
    "Nobody knew why all the old women were humming along the lane in the morning. One, two, three, four, five."
)
VOICES = ("en-us", "en-gb+f3", "de+m3", "fr+f4", "en+croak", "es+m7", "en+klatt", "it+m1")
SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16, 17, 19])


def in_a_room(rng: np.random.Generator, samples: np.ndarray) -> np.ndarray:
    """With echoes and a little background noise, at a peak of a half."""
    echoes = rng.standard_normal(RATE_HZ // 3) * np.exp(-np.arange(RATE_HZ // 3) / (0.05 * RATE_HZ))
    heard = signal.fftconvolve(samples, np.r_[1, rng.choice([0, 0.01, 0.04]) * echoes])[: len(samples)]
    heard = heard / heard.std() + rng.choice([0.001, 0.03, 0.2]) * coloured(rng, len(heard), 1)
    return heard / (2 * np.abs(heard).max())


def speech(seed: int, seconds: float = 8.0) -> np.ndarray:
    """Needs the program espeak-ng."""
    rng = np.random.default_rng(seed)
    words = " ".join(np.roll(TEXT.split(), rng.integers(30)))
    style = [
        "-v",
        VOICES[seed % len(VOICES)],
        "-s",
        str(rng.integers(90, 200)),
        "-p",
        str(rng.integers(5, 80)),
    ]
    samples, rate_hz = soundfile.read(
        io.BytesIO(subprocess.check_output(["espeak-ng", "--stdout", *style, words]))
    )
    return in_a_room(rng, signal.resample_poly(samples, RATE_HZ, rate_hz)[: int(seconds * RATE_HZ)])


def music(seed: int, seconds: float = 8.0) -> np.ndarray:
    """Some of a bass, held chords, a tune and drums, at one tempo."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(int(seconds * RATE_HZ)) / RATE_HZ
    beats, key_hz = time_s * rng.uniform(60, 180) / 60, 41.2 * 2 ** (rng.integers(12) / 12)

    def voice(length: float, octave: int, steps: np.ndarray) -> np.ndarray:
        hz = key_hz * 2 ** (octave + SCALE[steps[(beats / length).astype(int)]] / 12)
        hz *= 1 + rng.choice([0, 0, 0.006]) * np.sin(2 * np.pi * 5.5 * time_s)
        phase, dullness = 2 * np.pi * np.cumsum(hz) / RATE_HZ, rng.uniform(0.8, 2)
        partials = sum(np.sin(k * phase) / k**dullness for k in range(1, min(30, int(7000 / hz.max()))))
        return partials * np.exp(-rng.choice([0, 1, 4]) * (beats / length % 1))

    def drum(every: float, first: float, ring_s: float, sound: np.ndarray) -> np.ndarray:
        hits = np.diff(np.floor((beats - first) / every), prepend=0) > 0
        return signal.fftconvolve(hits, (sound * np.exp(-time_s / ring_s))[: RATE_HZ // 2])[: len(hits)]

    roots, bar, hiss = rng.integers(6, size=200), rng.choice([2, 4, 8]), rng.standard_normal(len(time_s))
    drums = (
        3 * drum(rng.choice([1, 2]), 0, 0.08, np.sin(2 * np.pi * 55 * time_s))
        + drum(2, 1, 0.05, hiss)
        + 0.4 * drum(rng.choice([0.25, 0.5]), 0, 0.012, np.diff(hiss, prepend=0))
    )
    parts = [
        voice(bar, 0, roots),
        sum(voice(bar, 2, roots + step) for step in (0, 2, 4)) / 2,
        voice(rng.choice([0.25, 0.5, 1]), 3, rng.integers(12, size=1000)),
        drums,
    ]
    playing = [part for place, part in enumerate(parts) if (seed % 15 + 1) >> place & 1]
    return in_a_room(rng, np.sum(playing, axis=0))


def machine(seed: int, seconds: float = 8.0) -> np.ndarray:
    """By turns a fan, a motor with gears, a buzzer, and a clock or a dripping tap."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(int(seconds * RATE_HZ)) / RATE_HZ
    turns = np.cumsum(rng.uniform(12, 50) * (1 + 0.001 * coloured(rng, len(time_s), 4, 0.5))) / RATE_HZ

    def lines(orders: np.ndarray) -> np.ndarray:
        return sum(rng.lognormal(0, 0.6) * np.sin(2 * np.pi * k * turns) / n for n, k in enumerate(orders, 1))

    if seed % 4 == 0:
        sound = lines(rng.integers(3, 10) * np.arange(1, 7)) + 0.3 * lines(np.arange(1, 3))
        sound += 2 * coloured(rng, len(time_s), 1.3)
    elif seed % 4 == 1:
        sound = lines(np.arange(1, 4)) + lines(rng.integers(11, 40) * np.arange(1, 4))
        sound += 0.5 * np.sin(2 * np.pi * 100 * time_s) + 0.5 * coloured(rng, len(time_s), 1)
    elif seed % 4 == 2:
        sound = signal.sawtooth(2 * np.pi * rng.uniform(60, 400) * time_s, rng.choice([0.5, 1]))
    else:
        sound = ringing(rng, np.diff(np.floor(time_s * rng.uniform(1, 8)), prepend=0), 800, 6000, 20)
    return in_a_room(rng, sound)

"""What a phone or a cheap recorder does to sound: a low cut, ignition interference and automatic gain control."""

import numpy as np

from diag_core.simulation.engine_run import EngineRun, convolve_and_sum, impulses
from diag_core.simulation.excitation import Impacts

LOW_CUT_RESPONSE_S = 0.2
CLICK_S = 0.002
"""About as long as a spark burns."""
GAIN_STEP_S = 0.005
GAIN_ATTACK_S = 0.02
COMPRESSION_RATIO = 4.0
"""Under gain control, a sound that grows by this many decibels is recorded one decibel louder."""


def recorded_sound(run: EngineRun, sound_pa: np.ndarray, events: dict[str, Impacts]) -> np.ndarray:
    """The microphone's signal after those stages of the recorder that the scenario switches on."""
    scenario = run.scenario
    if scenario.low_cut_hz:
        sound_pa = _low_cut(sound_pa, scenario.low_cut_hz, scenario.rate_hz)
    if "click" in events:
        sound_pa = sound_pa + sound_pa.std() * _clicks(run, events["click"])
    if scenario.gain_control_s:
        sound_pa = sound_pa * _automatic_gain(sound_pa, scenario.gain_control_s, scenario.rate_hz)
    return sound_pa


def _low_cut(sound: np.ndarray, corner_hz: float, rate_hz: float) -> np.ndarray:
    """A second-order Butterworth high-pass."""
    taps = round(LOW_CUT_RESPONSE_S * rate_hz)
    s = 1j * np.fft.rfftfreq(taps, 1 / rate_hz) / corner_hz
    response = np.fft.irfft(s**2 / (s**2 + np.sqrt(2) * s + 1), taps)
    return convolve_and_sum([(sound, response[None])])[0]


def _clicks(run: EngineRun, clicks: Impacts) -> np.ndarray:
    """One-sided pulses. The pickup is electrical, so it has no travel time and no echo."""
    pulse = -np.linspace(1, 0.5, round(CLICK_S * run.scenario.rate_hz))
    sparks = impulses(run, run.time_at(clicks.angle_deg), clicks.strength)
    return convolve_and_sum([(sparks, pulse[None])])[0]


def _automatic_gain(sound: np.ndarray, release_s: float, rate_hz: float) -> np.ndarray:
    """A compressor's gain, which falls quickly when the sound grows and recovers over ``release_s``."""
    step = round(GAIN_STEP_S * rate_hz)
    power = np.mean(sound[: len(sound) // step * step].reshape(-1, step) ** 2, axis=1, dtype=float)
    attack, release = -np.expm1(-GAIN_STEP_S / np.array([GAIN_ATTACK_S, release_s]))
    level = np.empty_like(power)
    held = power[: round(LOW_CUT_RESPONSE_S / GAIN_STEP_S)].mean()
    for n, now in enumerate(power):
        level[n] = held = held + (now - held) * (attack if now > held else release)
    gain = (level / np.median(level)) ** (-(1 - 1 / COMPRESSION_RATIO) / 2)
    return np.interp(np.arange(len(sound)), step * np.arange(1, len(gain) + 1), gain)

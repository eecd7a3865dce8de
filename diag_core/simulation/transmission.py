"""How each source reaches the sensors: through the engine's structure, and through its ducts and the room.

The structure's resonances are fixed in hertz. Remounting the accelerometer changes how much of each it sees,
their phase, and slightly their frequency.
"""

from collections.abc import Iterator

import numpy as np

from diag_core.engine import SPEED_OF_SOUND_M_S, Valve
from diag_core.engine.geometry import swept_volume_m3
from diag_core.simulation.cylinder import CLEAN_FILTER_PA
from diag_core.simulation.engine_run import PASSBAND, EngineRun, band_pass, convolve_and_sum, white_noise
from diag_core.simulation.excitation import (
    Impacts,
    belt_sound_pa,
    gear_force,
    head_force,
    liner_force,
    order_tone,
)
from diag_core.simulation.scenario import Scenario

MODES = 36
RESPONSE_S = 0.03
WAVE_SPEED_M_S = 3000.0
LOSS_A_CYLINDER = 0.55
"""In nepers, from one cylinder to the next."""
EXCITED_HZ = {"head": 8000.0, "liner": 2600.0, "gear": 3800.0}
"""The middle of the band that each kind of force drives: the harder the contact, the higher."""

DUCT_S = 0.06
ROOM_S = 0.18
REVERBERATION_S = 0.35
CRITICAL_DISTANCE_M = 1.1
"""Where the room's diffuse sound is as loud as the direct."""


def structural_response(run: EngineRun, events: dict[str, Impacts]) -> np.ndarray:
    """As (2, sample): the acceleration under the sensor in m/s², and the surface's sound at 1 m in Pa."""
    scenario = run.scenario

    def paths() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for row in range(scenario.engine.cylinders):
            yield head_force(run, events, row), _responses(scenario, "head", row + 1)
            yield liner_force(run, events, row), _responses(scenario, "liner", row + 1)
        yield gear_force(run), _responses(scenario, "gear", scenario.engine.cylinders + 1)

    return convolve_and_sum(paths())


def _responses(scenario: Scenario, kind: str, place: int) -> np.ndarray:
    """Both responses to a unit impulse, as (2, tap). ``place`` counts cylinders along the engine."""
    fixed_rng, mount = scenario.engine_rng("modes"), scenario.acquisition_rng("mount")
    (bore_mm,) = scenario.engine.require("bore_mm", to="simulate it")
    pitch_hz = np.geomspace(550, 17_000, MODES) * fixed_rng.lognormal(0, 0.04, MODES) * (126 / bore_mm) ** 0.3
    pitch_hz *= mount.normal(1, 0.006) * mount.normal(1, 0.01, MODES)
    decay_per_s = 2 * np.pi * pitch_hz * fixed_rng.uniform(0.025, 0.05, MODES) * (3000 / pitch_hz) ** 0.3
    stud = pitch_hz / (21_000 * mount.lognormal(0, 0.08))
    seen = mount.lognormal(0, 0.15, (2, MODES)) * np.exp(1j * mount.normal(0, 0.4, (2, MODES)))

    shapes = scenario.engine_rng(f"{kind} {place}")
    coupling = shapes.normal(size=(2, MODES)) + 1j * shapes.normal(size=(2, MODES))
    driven = np.exp(-0.5 * (np.log(pitch_hz / EXCITED_HZ[kind]) / 0.7) ** 2)
    away = abs(place - scenario.engine.reference_cylinder)
    at_sensor = 25 * np.exp(-LOSS_A_CYLINDER * away * (pitch_hz / 5000) ** 0.3) / (1 - stud**2 + 0.3j * stud)
    radiated = 0.35 * (bore_mm / 126) / (1 + 0.15 * away) / np.hypot(1, pitch_hz / 2000)
    weights = np.stack([at_sensor, radiated]) * driven * coupling * seen
    weights *= pitch_hz < PASSBAND * scenario.rate_hz

    travel_s = away * 1.25 * bore_mm / 1000 / WAVE_SPEED_M_S
    since_s = np.maximum(np.arange(round(RESPONSE_S * scenario.rate_hz)) / scenario.rate_hz - travel_s, 0)
    fading = np.exp(np.maximum(-np.outer(decay_per_s, since_s), -30), dtype=np.float32)
    phase = np.outer(2 * np.pi * pitch_hz, since_s).astype(np.float32)
    responses = weights.real @ (fading * np.cos(phase)) - weights.imag @ (fading * np.sin(phase))
    responses *= -np.expm1(-since_s / 2e-5)
    # A structure that stays where it is has no steady acceleration.
    settling = since_s * np.exp(-since_s / 3e-4)
    return responses - responses.sum(axis=1, keepdims=True) * settling / settling.sum()


def microphone_pa(run: EngineRun, surface_pa: np.ndarray) -> np.ndarray:
    """The sound at the microphone, given what the engine's surface radiates."""
    scenario = run.scenario
    rate_hz, taps = scenario.rate_hz, round(DUCT_S * scenario.rate_hz)
    inflow, outflow = _flow(run, "intake"), _flow(run, "exhaust")
    cycle_middles_deg = run.layout.start_deg[0] + scenario.engine.tdc_deg
    loss = np.interp(run.angle_deg, cycle_middles_deg, run.gas.filter_loss_pa / CLEAN_FILTER_PA)
    # Flow noise follows the pressure lost in the filter, pulsing with the intake strokes.
    hiss = 0.05 * loss * np.abs(inflow) / np.abs(inflow).mean() * white_noise(run, "hiss")
    fan = 0.12 * run.speed_ratio**1.5 * white_noise(run, "fan")
    airborne = convolve_and_sum(
        (source, response[None])
        for source, response in (
            (outflow, 16 * _duct(scenario, "exhaust", taps)),
            (inflow, 10 * _duct(scenario, "intake", taps)),
            (hiss, band_pass(rate_hz, 800, 6000, taps)),
            (fan, band_pass(rate_hz, 100, 2500, taps)),
            (belt_sound_pa(run), band_pass(rate_hz, 500, 9000, taps)),
        )
    )[0]
    if scenario.faults.whine_pa:
        airborne += scenario.faults.whine_pa * order_tone(run, scenario.faults.whine_ratio)
    room = _room(scenario)
    loudness = 0.25 * scenario.acquisition_rng("background level").lognormal(0, 0.4)
    background = band_pass(rate_hz, 20, 250, len(room)) + 0.05 * band_pass(rate_hz, 200, 6000, len(room))
    paths = [
        (surface_pa + airborne, room[None]),
        (white_noise(run, "background"), loudness * background[None]),
    ]
    return convolve_and_sum(paths)[0]


def _flow(run: EngineRun, valve: Valve) -> np.ndarray:
    """The flow of all cylinders through one manifold, whose runners are unequal."""
    engine = run.scenario.engine
    runners = run.scenario.engine_rng(f"{valve} runners").lognormal(0, 0.1, (engine.cylinders, 1))
    litres_a_deg = run.gas.flow[valve] * runners * 1000 * swept_volume_m3(engine)
    return run.sampled(7.2 * run.layout.total(litres_a_deg, run.grid_deg)) * run.speed_ratio


def _duct(scenario: Scenario, valve: Valve, taps: int) -> np.ndarray:
    """A silenced pipe, whose open end echoes. The gas's temperature sets the time of the round trip."""
    round_trip_s = scenario.engine_rng(f"{valve} duct").uniform(0.004, 0.008)
    round_trip_s *= scenario.acquisition_rng(f"{valve} duct").normal(1, 0.02)
    s = 2j * np.pi * np.fft.rfftfreq(taps, 1 / scenario.rate_hz)
    echoes = np.exp(-s * round_trip_s / 2) / (1 + 0.45 * np.exp(-s * round_trip_s))
    litres = 1000 * swept_volume_m3(scenario.engine) * scenario.engine.cylinders
    silencer = np.fft.rfft(band_pass(scenario.rate_hz, 25, 220, taps)) / np.sqrt(litres)
    return np.fft.irfft(silencer * echoes, taps)


def _room(scenario: Scenario) -> np.ndarray:
    """The direct sound, six early reflections and a diffuse tail, for this acquisition's microphone position."""
    rng, rate_hz = scenario.acquisition_rng("microphone position"), scenario.rate_hz
    distance_m = scenario.microphone_m * rng.normal(1, 0.03)
    detours_m = scenario.engine_rng("room").uniform(0.9, 5, 6) + rng.normal(0, 0.04, 6)
    paths_m = distance_m + np.r_[0, detours_m]
    direct_s = distance_m / SPEED_OF_SOUND_M_S
    since_s = np.arange(round((ROOM_S + direct_s) * rate_hz)) / rate_hz - direct_s
    tail = rng.normal(size=len(since_s)) * 10 ** (-3 * since_s / REVERBERATION_S) * (since_s > 0.005)
    response = tail / (np.linalg.norm(tail) * CRITICAL_DISTANCE_M)
    arrivals = np.rint(paths_m / SPEED_OF_SOUND_M_S * rate_hz).astype(int)
    np.add.at(response, arrivals, np.r_[1, np.full(6, 0.7)] / paths_m)
    return response

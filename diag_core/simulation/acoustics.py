"""What the microphone hears: the engine's surface, its breathing and its belt, through a room."""

import numpy as np

from diag_core.engine import SPEED_OF_SOUND_M_S, Valve
from diag_core.engine.geometry import swept_volume_m3
from diag_core.simulation.cylinder import CLEAN_FILTER_PA
from diag_core.simulation.drives import belt_sound_pa
from diag_core.simulation.running import Running
from diag_core.simulation.scenario import Scenario
from diag_core.simulation.waves import band, mix, white

DUCT_S = 0.06
ROOM_S = 0.18
REVERBERATION_S = 0.35
CRITICAL_DISTANCE_M = 1.1
"""Where the room's diffuse sound is as loud as the direct."""


def microphone_pa(running: Running, surface_pa: np.ndarray) -> np.ndarray:
    """The sound at the microphone, given what the engine's surface radiates."""
    scenario = running.scenario
    rate_hz, taps = scenario.rate_hz, round(DUCT_S * scenario.rate_hz)
    inflow, outflow = _flow(running, "intake"), _flow(running, "exhaust")
    cycle_middles_deg = running.layout.start_deg[0] + scenario.engine.tdc_deg
    loss = np.interp(running.angle_deg, cycle_middles_deg, running.gas.filter_loss_pa / CLEAN_FILTER_PA)
    # Flow noise follows the pressure lost in the filter, pulsing with the intake strokes.
    hiss = 0.05 * loss * np.abs(inflow) / np.abs(inflow).mean() * white(running, "hiss")
    fan = 0.12 * running.pace**1.5 * white(running, "fan")
    airborne = mix(
        (source, response[None])
        for source, response in (
            (outflow, 16 * _duct(scenario, "exhaust", taps)),
            (inflow, 10 * _duct(scenario, "intake", taps)),
            (hiss, band(rate_hz, 800, 6000, taps)),
            (fan, band(rate_hz, 100, 2500, taps)),
            (belt_sound_pa(running), band(rate_hz, 500, 9000, taps)),
        )
    )[0]
    room = _room(scenario)
    loudness = 0.25 * scenario.chance("background level").lognormal(0, 0.4)
    background = band(rate_hz, 20, 250, len(room)) + 0.05 * band(rate_hz, 200, 6000, len(room))
    paths = [(surface_pa + airborne, room[None]), (white(running, "background"), loudness * background[None])]
    return mix(paths)[0]


def _flow(running: Running, valve: Valve) -> np.ndarray:
    """The flow of all cylinders through one manifold, whose runners are unequal."""
    engine = running.scenario.engine
    runners = running.scenario.build(f"{valve} runners").lognormal(0, 0.1, (engine.cylinders, 1))
    litres_a_deg = running.gas.flow[valve] * runners * 1000 * swept_volume_m3(engine)
    return running.sampled(7.2 * running.layout.total(litres_a_deg, running.grid_deg)) * running.pace


def _duct(scenario: Scenario, valve: Valve, taps: int) -> np.ndarray:
    """A silenced pipe, whose open end echoes. The gas's temperature sets the time of the round trip."""
    round_trip_s = scenario.build(f"{valve} duct").uniform(0.004, 0.008)
    round_trip_s *= scenario.chance(f"{valve} duct").normal(1, 0.02)
    s = 2j * np.pi * np.fft.rfftfreq(taps, 1 / scenario.rate_hz)
    echoes = np.exp(-s * round_trip_s / 2) / (1 + 0.45 * np.exp(-s * round_trip_s))
    litres = 1000 * swept_volume_m3(scenario.engine) * scenario.engine.cylinders
    silencer = np.fft.rfft(band(scenario.rate_hz, 25, 220, taps)) / np.sqrt(litres)
    return np.fft.irfft(silencer * echoes, taps)


def _room(scenario: Scenario) -> np.ndarray:
    """The direct sound, six early reflections and a diffuse tail, for where the microphone stands today."""
    chance, rate_hz = scenario.chance("microphone position"), scenario.rate_hz
    distance_m = scenario.microphone_m * chance.normal(1, 0.03)
    detours_m = scenario.build("room").uniform(0.9, 5, 6) + chance.normal(0, 0.04, 6)
    paths_m = distance_m + np.r_[0, detours_m]
    direct_s = distance_m / SPEED_OF_SOUND_M_S
    since_s = np.arange(round((ROOM_S + direct_s) * rate_hz)) / rate_hz - direct_s
    tail = chance.normal(size=len(since_s)) * 10 ** (-3 * since_s / REVERBERATION_S) * (since_s > 0.005)
    response = tail / (np.linalg.norm(tail) * CRITICAL_DISTANCE_M)
    arrivals = np.rint(paths_m / SPEED_OF_SOUND_M_S * rate_hz).astype(int)
    np.add.at(response, arrivals, np.r_[1, np.full(6, 0.7)] / paths_m)
    return response

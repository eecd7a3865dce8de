"""What strikes the structure, when and how hard: valves, pistons, injectors and combustion."""

from dataclasses import dataclass

import numpy as np

from diag_core.simulation.burn import INJECTION_AFTER_TDC_DEG
from diag_core.simulation.running import Running
from diag_core.simulation.waves import PASSBAND, impulses, white

CHAMBER_SOUND_M_S = 950.0
CHAMBER_MODES = ((1.841, 1.0), (3.054, 0.35))
"""Draper's mode numbers of a cylindrical chamber, with each one's part of the knock's amplitude."""
KNOCK_DECAY_S = 1.2e-3


@dataclass(frozen=True)
class Blows:
    """One kind of event, as (cylinder, cycle). A strength of 0 means that it did not happen."""

    angle_deg: np.ndarray
    """Unwrapped."""
    strength: np.ndarray


def blows(running: Running) -> dict[str, Blows]:
    """Every event by name. EVS, IVS, PRS and CS are those that the analysis looks for."""
    scenario, gas, start_deg = running.scenario, running.gas, running.layout.start_deg
    engine, chance = scenario.engine, scenario.chance("blows")
    found: dict[str, Blows] = {}

    def add(name: str, own_deg: np.ndarray | float, strength: np.ndarray | float, scatter: float) -> None:
        parts = scenario.build(name).lognormal(0, 0.12, (engine.cylinders, 1))
        luck = chance.lognormal(0, scatter, start_deg.shape)
        found[name] = Blows(start_deg + own_deg, strength * parts * luck)

    pace = running.pace_at(start_deg + engine.tdc_deg)
    if engine.strokes == 4:
        for valve, motion in running.valves.items():
            letter, speed = valve[0].upper(), motion.seating_mm_per_deg / 0.033 * pace
            add(f"{letter}VS", motion.close_deg, speed, 0.15)
            add(f"{letter}VO", motion.open_deg, 0.15 * speed, 0.2)
        add("idle reversal", chance.normal(8, 2, start_deg.shape), 0.06 * pace**1.5, 0.3)
    thrust = gas.pressure_pa[np.searchsorted(gas.own_deg, engine.tdc_deg)] / 60e5
    reversal_deg = engine.tdc_deg + chance.normal(0, 0.35, start_deg.shape)
    add("PRS", reversal_deg, 0.6 * np.sqrt(thrust * pace), 0.2)
    if not scenario.motored:
        injection_deg = engine.tdc_deg + INJECTION_AFTER_TDC_DEG if scenario.diesel else 60.0
        add("injector", injection_deg, 0.08, 0.1)
    steepest_deg = gas.own_deg[gas.rise_pa_per_deg.argmax(axis=0)]
    found["CS"] = Blows(start_deg + steepest_deg, gas.rise_pa_per_deg.max(axis=0) / 1e5)
    late_deg = gas.own_deg[(gas.burn.fraction > (0.1 if scenario.diesel else 0.8)).argmax(axis=0)]
    knock_bar = scenario.knock_bar * chance.lognormal(0, 0.5, start_deg.shape) * (gas.burn.heat_j > 0)
    found["knock"] = Blows(start_deg + late_deg, knock_bar)
    return found


def head_force(running: Running, events: dict[str, Blows], row: int) -> np.ndarray:
    """The blows on one cylinder's head."""
    return _contacts(running, events, ("EVS", "IVS", "EVO", "IVO", "injector"), row)


def liner_force(running: Running, events: dict[str, Blows], row: int) -> np.ndarray:
    """Piston slap, friction, and the pressure rise of a turbulent burn, on one cylinder's walls."""
    rise_bar_per_deg = running.layout.follow(running.gas.rise_pa_per_deg, row, running.angle_deg) / 1e5
    roughness = 0.25 if running.scenario.diesel else 0.12
    burning = rise_bar_per_deg.astype(np.float32) * running.pace
    shock = burning * (0.4 + roughness * white(running, f"flame {row}"))
    if running.scenario.knock_bar:
        shock += 0.5 * knock_wave_bar(running, events["knock"], row)
    slap = _contacts(running, events, ("PRS", "idle reversal"), row)
    rubbing = 0.04 * running.pace * white(running, f"friction {row}")
    return slap + (shock + rubbing) * (12_000 / running.scenario.rate_hz)


def knock_wave_bar(running: Running, knock: Blows, row: int) -> np.ndarray:
    """The ringing of one cylinder's gas, whose pitch is set by the bore and falls as the gas cools."""
    rate_hz, wave = running.scenario.rate_hz, np.zeros(len(running.time_s), np.float32)
    (bore_mm,) = running.scenario.engine.require("bore_mm", to="simulate it")
    for start_s, amplitude in zip(running.time_at(knock.angle_deg[row]), knock.strength[row], strict=True):
        span = slice(*np.searchsorted(running.time_s, [start_s, start_s + 8 * KNOCK_DECAY_S]))
        since_s = running.time_s[span] - start_s
        for number, part in CHAMBER_MODES:
            pitch_hz = number * CHAMBER_SOUND_M_S / (np.pi * bore_mm / 1000)
            if pitch_hz < PASSBAND * rate_hz:
                ringing = np.sin(2 * np.pi * pitch_hz * since_s * (1 - 12 * since_s))
                wave[span] += amplitude * part * ringing * np.exp(-since_s / KNOCK_DECAY_S)
    return wave


def _contacts(running: Running, events: dict[str, Blows], names: tuple[str, ...], row: int) -> np.ndarray:
    """Metal never lands flat: each blow is a first contact and two weaker ones that differ every time."""
    kinds = [events[name] for name in names if name in events]
    if not kinds:
        return np.zeros(len(running.time_s), np.float32)
    chance = running.scenario.chance(f"contacts {names} {row}")
    time_s = running.time_at(np.concatenate([kind.angle_deg[row] for kind in kinds]))[:, None]
    strength = np.concatenate([kind.strength[row] for kind in kinds])[:, None]
    later_s = chance.uniform([0, 3e-5, 2e-4], [0, 2e-4, 6e-4], (len(time_s), 3))
    parts = chance.uniform([1, 0.15, 0], [1, 0.5, 0.25], (len(time_s), 3))
    return impulses(running, time_s + later_s, strength * parts)

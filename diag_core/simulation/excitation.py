"""The sources of vibration and sound: valves, pistons, injectors, combustion, the timing gear and the belt."""

from dataclasses import dataclass

import numpy as np

from diag_core.simulation.cylinder import INJECTION_AFTER_TDC_DEG, SPARK_AFTER_TDC_DEG, demand
from diag_core.simulation.engine_run import PASSBAND, EngineRun, impulses, sine, white_noise

CHAMBER_SOUND_M_S = 950.0
CHAMBER_MODES = ((1.841, 1.0), (3.054, 0.35))
"""Draper's mode numbers of a cylindrical chamber, with each one's fraction of the knock's amplitude."""
KNOCK_DECAY_S = 1.2e-3

CAM_GEAR_TEETH = 70
DAMAGED_TOOTH = 13
TOOTH_HEIGHT_MM = 8.0
TOOTH_ROOT_MM = 6.5
BELT_TURN_DEG = 967.0
"""The crank angle in which the belt goes round once."""
PULLEYS_AT = np.array([0.0, 0.29, 0.63])
"""Where the pulleys lie along the belt, as fractions of its length."""
ALTERNATOR_ORDER = 2.63 * 12
SQUEAL_HZ = 2900.0
CHIRP_HZ = 5800.0
CHIRP_DECAY_S = 0.012


@dataclass(frozen=True)
class Impacts:
    """One kind of event, as (cylinder, cycle). A strength of 0 means that it did not happen."""

    angle_deg: np.ndarray
    """Unwrapped."""
    strength: np.ndarray


def impacts(run: EngineRun) -> dict[str, Impacts]:
    """Every event by name. EVS, IVS, PRS and CS are those that the analysis looks for."""
    scenario, gas, start_deg = run.scenario, run.gas, run.layout.start_deg
    engine, rng = scenario.engine, scenario.acquisition_rng("blows")
    found: dict[str, Impacts] = {}

    def add(name: str, own_deg: np.ndarray | float, strength: np.ndarray | float, scatter: float) -> None:
        parts = scenario.engine_rng(name).lognormal(0, 0.12, (engine.cylinders, 1))
        variation = rng.lognormal(0, scatter, start_deg.shape)
        found[name] = Impacts(start_deg + own_deg, strength * parts * variation)

    speed_ratio = run.speed_ratio_at(start_deg + engine.tdc_deg)
    if engine.strokes == 4:
        for valve, motion in run.valves.items():
            letter, speed = valve[0].upper(), motion.seating_mm_per_deg / 0.033 * speed_ratio
            add(f"{letter}VS", motion.close_deg, speed, 0.15)
            add(f"{letter}VO", motion.open_deg, 0.15 * speed, 0.2)
        add("idle reversal", rng.normal(8, 2, start_deg.shape), 0.06 * speed_ratio**1.5, 0.3)
    thrust = gas.pressure_pa[np.searchsorted(gas.own_deg, engine.tdc_deg)] / 60e5
    reversal_deg = engine.tdc_deg + rng.normal(0, 0.35, start_deg.shape)
    add("PRS", reversal_deg, 0.6 * np.sqrt(thrust * speed_ratio), 0.2)
    if not scenario.unfired:
        injection_deg = engine.tdc_deg + INJECTION_AFTER_TDC_DEG if scenario.diesel else 60.0
        add("injector", injection_deg, 0.08, 0.1)
    steepest_deg = gas.own_deg[gas.rise_pa_per_deg.argmax(axis=0)]
    found["CS"] = Impacts(start_deg + steepest_deg, gas.rise_pa_per_deg.max(axis=0) / 1e5)
    late_deg = gas.own_deg[(gas.burn.fraction > (0.1 if scenario.diesel else 0.8)).argmax(axis=0)]
    knock_bar = scenario.knock_bar * rng.lognormal(0, 0.5, start_deg.shape) * (gas.burn.heat_j > 0)
    found["knock"] = Impacts(start_deg + late_deg, knock_bar)
    return found | _unusual_impacts(run)


def _unusual_impacts(run: EngineRun) -> dict[str, Impacts]:
    """Those of "tick", "bearing knock" and "click" that the scenario asks for."""
    scenario, faults, start_deg = run.scenario, run.scenario.faults, run.layout.start_deg
    engine = scenario.engine
    found: dict[str, Impacts] = {}

    def add(
        name: str, angle_deg: np.ndarray, strength: np.ndarray | float, cylinders: tuple[int, ...]
    ) -> None:
        if np.any(strength):
            variation = scenario.acquisition_rng(name).lognormal(0, 0.2, angle_deg.shape)
            there = np.isin(engine.cylinder_numbers, cylinders)[:, None]
            found[name] = Impacts(angle_deg, strength * variation * there)

    faulty = (scenario.impact_cylinder,)
    tick_deg = start_deg + faults.tick_deg
    add("tick", tick_deg, faults.tick * run.speed_ratio_at(tick_deg), faulty)
    turns_deg = np.hstack([start_deg + turn for turn in np.arange(0, engine.cycle_deg, 360)])
    knock_deg = turns_deg + faults.bearing_knock_deg % 360
    add("bearing knock", knock_deg, faults.bearing_knock * run.speed_ratio_at(knock_deg), faulty)
    spark_deg = start_deg + engine.tdc_deg + SPARK_AFTER_TDC_DEG
    add(
        "click", spark_deg, scenario.ignition_clicks, scenario.click_cylinders or (engine.reference_cylinder,)
    )
    return found


def head_force(run: EngineRun, events: dict[str, Impacts], row: int) -> np.ndarray:
    """The impacts on one cylinder's head."""
    usual = _contacts(run, events, ("EVS", "IVS", "EVO", "IVO", "injector"), row)
    return usual + _contacts(run, events, ("tick",), row)


def liner_force(run: EngineRun, events: dict[str, Impacts], row: int) -> np.ndarray:
    """Piston slap, friction, and the pressure rise of a turbulent burn, on one cylinder's walls."""
    rise_bar_per_deg = run.layout.follow(run.gas.rise_pa_per_deg, row, run.angle_deg) / 1e5
    roughness = 0.25 if run.scenario.diesel else 0.12
    burning = rise_bar_per_deg.astype(np.float32) * run.speed_ratio
    shock = burning * (0.4 + roughness * white_noise(run, f"flame {row}"))
    if run.scenario.knock_bar:
        shock += 0.5 * knock_wave_bar(run, events["knock"], row)
    slap = _contacts(run, events, ("PRS", "idle reversal"), row) + _contacts(
        run, events, ("bearing knock",), row
    )
    rubbing = 0.04 * run.speed_ratio * white_noise(run, f"friction {row}")
    return slap + (shock + rubbing) * (12_000 / run.scenario.rate_hz)


def knock_wave_bar(run: EngineRun, knock: Impacts, row: int) -> np.ndarray:
    """The ringing of one cylinder's gas, whose pitch is set by the bore and falls as the gas cools."""
    rate_hz, wave = run.scenario.rate_hz, np.zeros(len(run.time_s), np.float32)
    (bore_mm,) = run.scenario.engine.require("bore_mm", to="simulate it")
    for start_s, amplitude in zip(run.time_at(knock.angle_deg[row]), knock.strength[row], strict=True):
        span = slice(*np.searchsorted(run.time_s, [start_s, start_s + 8 * KNOCK_DECAY_S]))
        since_s = run.time_s[span] - start_s
        for number, part in CHAMBER_MODES:
            pitch_hz = number * CHAMBER_SOUND_M_S / (np.pi * bore_mm / 1000)
            if pitch_hz < PASSBAND * rate_hz:
                ringing = np.sin(2 * np.pi * pitch_hz * since_s * (1 - 12 * since_s))
                wave[span] += amplitude * part * ringing * np.exp(-since_s / KNOCK_DECAY_S)
    return wave


def _contacts(run: EngineRun, events: dict[str, Impacts], names: tuple[str, ...], row: int) -> np.ndarray:
    """Metal never lands flat: each impact is a first contact and two weaker ones that differ every time."""
    kinds = [events[name] for name in names if name in events]
    if not kinds:
        return np.zeros(len(run.time_s), np.float32)
    rng = run.scenario.acquisition_rng(f"contacts {names} {row}")
    time_s = run.time_at(np.concatenate([kind.angle_deg[row] for kind in kinds]))[:, None]
    strength = np.concatenate([kind.strength[row] for kind in kinds])[:, None]
    later_s = rng.uniform([0, 3e-5, 2e-4], [0, 2e-4, 6e-4], (len(time_s), 3))
    parts = rng.uniform([1, 0.15, 0], [1, 0.5, 0.25], (len(time_s), 3))
    return impulses(run, time_s + later_s, strength * parts)


def gear_force(run: EngineRun) -> np.ndarray:
    """The mesh of the camshaft's gear.

    Each tooth engages with a knock in proportion to its pitch error. A cracked tooth bends further, so the
    next one meets early. A broken one also leaves contact too soon, and its mate falls across the gap.
    """
    scenario, faults = run.scenario, run.scenario.faults
    pitch_deg = scenario.engine.cycle_deg / CAM_GEAR_TEETH
    torque = (0.7 + 0.6 * demand(scenario)) * (1.0 if scenario.diesel else 0.3)
    broken = faults.tooth_break_mm / TOOTH_HEIGHT_MM
    softening = 1 - (1 - faults.tooth_crack_mm / TOOTH_ROOT_MM) ** 3

    errors = np.abs(scenario.engine_rng("gear").normal(0.03, 0.02, CAM_GEAR_TEETH))
    teeth_deg = pitch_deg * np.arange(CAM_GEAR_TEETH)
    errors[DAMAGED_TOOTH + 1] += 0.45 * softening + 1.2 * broken
    teeth_deg[DAMAGED_TOOTH + 1] -= 0.4 * pitch_deg * broken
    angle_deg = run.repeats_deg(teeth_deg, scenario.engine.cycle_deg)
    variation = scenario.acquisition_rng("gear").lognormal(0, 0.25, angle_deg.shape)
    knocks = impulses(run, run.time_at(angle_deg), errors * variation * run.speed_ratio_at(angle_deg))

    teeth = run.angle_deg / pitch_deg
    stiffness = np.ones(CAM_GEAR_TEETH, np.float32)
    stiffness[DAMAGED_TOOTH] = (1 - 0.5 * softening) * (1 - 0.8 * broken)
    deflection = sine(teeth) / stiffness[np.floor(teeth).astype(int) % CAM_GEAR_TEETH]
    sliding = 0.6 * run.speed_ratio * white_noise(run, "gear flanks")
    return torque * (knocks + (deflection + sliding) * (800 / scenario.rate_hz))


def belt_sound_pa(run: EngineRun) -> np.ndarray:
    """Ribs rubbing in the pulleys, the joint or a notch passing them, the alternator's whine, and squeal."""
    scenario, faults, rng = run.scenario, run.scenario.faults, run.scenario.acquisition_rng("belt")
    tension = rng.lognormal(0, 0.15)
    belt_deg = run.angle_deg * (1 - faults.belt_slip / 2)
    turns = belt_deg / BELT_TURN_DEG + rng.random()
    patches = np.interp(turns % 1, np.linspace(0, 1, 24), scenario.engine_rng("belt").lognormal(0, 0.5, 24))
    rubbing = (0.03 + 0.25 * faults.belt_wear * patches) * run.speed_ratio * white_noise(run, "ribs")

    passes = np.arange(np.floor(turns[0]), turns[-1])[:, None] + PULLEYS_AT
    passes = passes[(passes > turns[0]) & (passes < turns[-1])]
    slap = (0.3 + 12 * faults.belt_notch) * rng.lognormal(0, 0.25, len(passes))
    pass_s = np.interp(passes, turns, run.time_s)
    slaps = impulses(run, pass_s, slap * scenario.rate_hz / 51_200) * run.speed_ratio

    whine = 0.02 * run.speed_ratio * order_tone(run, ALTERNATOR_ORDER * (1 - faults.belt_slip))
    return tension * (rubbing + slaps + whine + _squeal_pa(run) + _chirps_pa(run, turns))


def order_tone(run: EngineRun, order: float) -> np.ndarray:
    """A sine at a multiple of the crank's speed, silent while it is above the recorder's passband."""
    heard = order * 20 * run.speed_ratio < PASSBAND * run.scenario.rate_hz
    return heard * sine(run.angle_deg * order / 360)


def _chirps_pa(run: EngineRun, belt_turns: np.ndarray) -> np.ndarray | float:
    """A glazed patch of the belt squeals each time that it meets a pulley."""
    scenario = run.scenario
    if not scenario.faults.belt_squeal_pa or PASSBAND * scenario.rate_hz < CHIRP_HZ:
        return 0.0
    since_s = run.time_s - np.interp(np.floor(belt_turns), belt_turns, run.time_s)
    return scenario.faults.belt_squeal_pa * np.exp(-since_s / CHIRP_DECAY_S) * sine(CHIRP_HZ * since_s)


def _squeal_pa(run: EngineRun) -> np.ndarray | float:
    """Stick-slip at the belt's own pitch, which breaks out whenever the crank pulls ahead."""
    scenario, rng = run.scenario, run.scenario.acquisition_rng("squeal")
    pitch_hz = SQUEAL_HZ * rng.normal(1, 0.05)
    if not scenario.faults.belt_slip or pitch_hz > PASSBAND * scenario.rate_hz:
        return 0.0
    knots_s = np.arange(run.time_s[0], run.time_s[-1] + 0.1, 0.1)
    grip, drift = (np.interp(run.time_s, knots_s, rng.normal(0, 1, len(knots_s))) for _ in range(2))
    pull = run.sampled(run.grid_torque_nm / run.grid_torque_nm.std())
    turns = np.cumsum(pitch_hz * (1 + 0.01 * drift)) / scenario.rate_hz
    return 0.8 * scenario.faults.belt_slip * np.maximum(pull + 0.7 * grip, 0) * sine(turns)

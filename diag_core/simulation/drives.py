"""The timing gear and the alternator's belt."""

import numpy as np

from diag_core.simulation.burn import demand
from diag_core.simulation.running import Running
from diag_core.simulation.waves import PASSBAND, impulses, sine, white

CAM_GEAR_TEETH = 70
DAMAGED_TOOTH = 13
TOOTH_HEIGHT_MM = 8.0
TOOTH_ROOT_MM = 6.5
BELT_TURN_DEG = 967.0
"""The crank angle in which the belt goes round once."""
PULLEYS_AT = np.array([0.0, 0.29, 0.63])
"""Where the pulleys lie along the belt, as parts of its length."""
ALTERNATOR_ORDER = 2.63 * 12
SQUEAL_HZ = 2900.0


def gear_force(running: Running) -> np.ndarray:
    """The mesh of the camshaft's gear.

    Each tooth engages with a knock in proportion to its pitch error. A cracked tooth bends further, so the
    next one meets early. A broken one also leaves contact too soon, and its mate falls across the gap.
    """
    scenario, faults = running.scenario, running.scenario.faults
    pitch_deg = scenario.engine.cycle_deg / CAM_GEAR_TEETH
    torque = (0.7 + 0.6 * demand(scenario)) * (1.0 if scenario.diesel else 0.3)
    broken = faults.tooth_break_mm / TOOTH_HEIGHT_MM
    softening = 1 - (1 - faults.tooth_crack_mm / TOOTH_ROOT_MM) ** 3

    errors = np.abs(scenario.build("gear").normal(0.03, 0.02, CAM_GEAR_TEETH))
    teeth_deg = pitch_deg * np.arange(CAM_GEAR_TEETH)
    errors[DAMAGED_TOOTH + 1] += 0.45 * softening + 1.2 * broken
    teeth_deg[DAMAGED_TOOTH + 1] -= 0.4 * pitch_deg * broken
    angle_deg = running.repeats_deg(teeth_deg, scenario.engine.cycle_deg)
    luck = scenario.chance("gear").lognormal(0, 0.25, angle_deg.shape)
    knocks = impulses(running, running.time_at(angle_deg), errors * luck * running.pace_at(angle_deg))

    teeth = running.angle_deg / pitch_deg
    stiffness = np.ones(CAM_GEAR_TEETH, np.float32)
    stiffness[DAMAGED_TOOTH] = (1 - 0.5 * softening) * (1 - 0.8 * broken)
    deflection = sine(teeth) / stiffness[np.floor(teeth).astype(int) % CAM_GEAR_TEETH]
    sliding = 0.6 * running.pace * white(running, "gear flanks")
    return torque * (knocks + (deflection + sliding) * (800 / scenario.rate_hz))


def belt_sound_pa(running: Running) -> np.ndarray:
    """Ribs rubbing in the pulleys, the joint or a notch passing them, the alternator's whine, and squeal."""
    scenario, faults, chance = running.scenario, running.scenario.faults, running.scenario.chance("belt")
    tension = chance.lognormal(0, 0.15)
    belt_deg = running.angle_deg * (1 - faults.belt_slip / 2)
    turns = belt_deg / BELT_TURN_DEG + chance.random()
    patches = np.interp(turns % 1, np.linspace(0, 1, 24), scenario.build("belt").lognormal(0, 0.5, 24))
    rubbing = (0.03 + 0.25 * faults.belt_wear * patches) * running.pace * white(running, "ribs")

    passes = np.arange(np.floor(turns[0]), turns[-1])[:, None] + PULLEYS_AT
    passes = passes[(passes > turns[0]) & (passes < turns[-1])]
    slap = (0.3 + 12 * faults.belt_notch) * chance.lognormal(0, 0.25, len(passes))
    pass_s = np.interp(passes, turns, running.time_s)
    slaps = impulses(running, pass_s, slap * scenario.rate_hz / 51_200) * running.pace

    order = ALTERNATOR_ORDER * (1 - faults.belt_slip)
    heard = order * 20 * running.pace < PASSBAND * scenario.rate_hz
    whine = 0.02 * running.pace * heard * sine(running.angle_deg * order / 360)
    return tension * (rubbing + slaps + whine + _squeal_pa(running))


def _squeal_pa(running: Running) -> np.ndarray | float:
    """Stick-slip at the belt's own pitch, which breaks out whenever the crank pulls ahead."""
    scenario, chance = running.scenario, running.scenario.chance("squeal")
    pitch_hz = SQUEAL_HZ * chance.normal(1, 0.05)
    if not scenario.faults.belt_slip or pitch_hz > PASSBAND * scenario.rate_hz:
        return 0.0
    knots_s = np.arange(running.time_s[0], running.time_s[-1] + 0.1, 0.1)
    grip, drift = (np.interp(running.time_s, knots_s, chance.normal(0, 1, len(knots_s))) for _ in range(2))
    pull = running.sampled(running.grid_torque_nm / running.grid_torque_nm.std())
    turns = np.cumsum(pitch_hz * (1 + 0.01 * drift)) / scenario.rate_hz
    return 0.8 * scenario.faults.belt_slip * np.maximum(pull + 0.7 * grip, 0) * sine(turns)

"""The gas in each cylinder: one zone, filled and emptied through the valves, heated by the burn and cooled
by the walls. Every cylinder and cycle is stepped through its own angle at once."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, Valve
from diag_core.engine.geometry import piston_area_m2, swept_volume_m3, volume_m3
from diag_core.simulation.burn import Burn, Charge, burn, demand
from diag_core.simulation.scenario import Scenario
from diag_core.simulation.valves import ValveMotion, nominal_timing_deg

GAS_J_PER_KG_K = 287.0
WALL_K = 430.0
RING_GAP = 1e-4
"""The area through which gas blows by the piston, as a part of the piston's."""
CLEAN_FILTER_PA = 1500.0
"""The clean filter's pressure loss at a mean piston speed of 6 m/s and a manifold at 1 bar."""


@dataclass(frozen=True)
class Gas:
    """Traces are (angle, cylinder, cycle) at ``own_deg``, which is finest around the firing TDC."""

    own_deg: np.ndarray
    pressure_pa: np.ndarray
    rise_pa_per_deg: np.ndarray
    """The part of the pressure's slope that the burn causes."""
    flow: dict[Valve, np.ndarray]
    """Gas leaving through each valve, in swept volumes at 1 bar a degree."""
    burn: Burn
    filter_loss_pa: np.ndarray
    """(cycle,)"""


def run_cylinders(scenario: Scenario, valves: dict[Valve, ValveMotion], rpm: np.ndarray) -> Gas:
    """The working cycles of an engine that turns at ``rpm`` (cycle,)."""
    engine = scenario.engine
    own_deg = _angle_grid_deg(engine)
    volume = volume_m3(engine, own_deg)
    port_pa, filter_loss_pa = _manifolds_pa(scenario, rpm)
    step_s = np.diff(own_deg)[:, None] / (6 * rpm)
    reach = {valve: _valve_reach(scenario, valve, valves[valve], own_deg) for valve in valves}
    pressure = np.empty((len(own_deg), engine.cylinders, len(rpm)))
    pressure[0] = port_pa["exhaust"]
    flow = {valve: np.zeros_like(pressure) for valve in valves}
    rise = np.zeros_like(pressure)

    def exchange(n: int) -> None:
        for valve, area in reach.items():
            if area[n].any():
                before = pressure[n + 1].copy()
                pressure[n + 1] = _leak(before, port_pa[valve], area[n] * step_s[n] / volume[n + 1])
                flow[valve][n + 1] = before - pressure[n + 1]

    def breathe(steps: range) -> None:
        for n in steps:
            pressure[n + 1] = pressure[n] * (volume[n] / volume[n + 1]) ** 1.35
            exchange(n)

    last_to_close: Valve = "intake" if engine.strokes == 4 else "exhaust"
    shut = int(np.searchsorted(own_deg, nominal_timing_deg(scenario, last_to_close)[1]))
    opened = int(np.searchsorted(own_deg, nominal_timing_deg(scenario, "exhaust")[0]))
    breathe(range(shut))
    charge = _charge(scenario, own_deg[shut], pressure[shut])
    burnt = burn(scenario, charge, rpm, own_deg)
    released_j = np.diff(burnt.fraction, axis=0) * burnt.heat_j
    stirring = 1 + 0.8 * burnt.fraction * (burnt.heat_j > 0)
    walls = _wall_conductance(engine, volume[:-1], rpm) * step_s
    gap_m3 = RING_GAP * piston_area_m2(engine) * 0.68 * np.sqrt(GAS_J_PER_KG_K) * step_s
    mass_kg = charge.mass_kg
    cold_gamma = 1.42 if scenario.diesel else 1.385
    for n in range(shut, opened):
        temperature_k = pressure[n] * volume[n] / (mass_kg * GAS_J_PER_KG_K)
        gamma = np.maximum(cold_gamma - 7e-5 * temperature_k, 1.23)
        lost_j = walls[n] * stirring[n] * pressure[n] ** 0.8 * temperature_k**-0.55 * (temperature_k - WALL_K)
        half_step = (volume[n] / volume[n + 1]) ** (gamma / 2)
        pa_per_j = (gamma - 1) / np.sqrt(volume[n] * volume[n + 1])
        pressure[n + 1] = (pressure[n] * half_step + pa_per_j * (released_j[n] - lost_j)) * half_step
        kept = 1 - gap_m3[n] * np.sqrt(temperature_k) / volume[n] * (1 - 1e5 / pressure[n])
        mass_kg = mass_kg * kept
        pressure[n + 1] *= kept**gamma
        rise[n] = pa_per_j * released_j[n]
    breathe(range(opened, len(own_deg) - 1))

    step_deg = np.gradient(own_deg)[:, None, None]
    to_swept = volume[:, None, None] / (1.35e5 * swept_volume_m3(engine) * step_deg)
    flow = {valve: drop_pa * to_swept for valve, drop_pa in flow.items()}
    return Gas(own_deg, pressure, rise / step_deg, flow, burnt, filter_loss_pa)


def _angle_grid_deg(engine: Engine) -> np.ndarray:
    after_tdc = np.unique(np.r_[-360:361:2, -90:120:1, -24:44:0.25])
    return engine.tdc_deg + after_tdc[np.abs(after_tdc) <= engine.tdc_deg]


def _piston_speed_m_s(engine: Engine, rpm: np.ndarray) -> np.ndarray:
    return swept_volume_m3(engine) / piston_area_m2(engine) * rpm / 30


def _manifolds_pa(scenario: Scenario, rpm: np.ndarray) -> tuple[dict[Valve, np.ndarray], np.ndarray]:
    """The pressure behind each valve, and the filter's loss. Load boosts a diesel and unthrottles petrol."""
    ambient_pa = scenario.chance("weather").normal(1.005e5, 400)
    if scenario.motored or scenario.engine.strokes == 2:
        density = 1.0
    else:
        density = 0.92 + 0.85 * demand(scenario) if scenario.diesel else 0.2 + 0.78 * demand(scenario)
    airflow = density * _piston_speed_m_s(scenario.engine, rpm) / 6
    loss_pa = np.minimum(CLEAN_FILTER_PA * (airflow / (1 - scenario.faults.filter_blockage)) ** 2, 5e4)
    exhaust_pa = ambient_pa * max(density, 1) + 2000 * airflow**2
    return {"intake": (ambient_pa - loss_pa) * density, "exhaust": exhaust_pa}, loss_pa


def _valve_reach(scenario: Scenario, valve: Valve, motion: ValveMotion, own_deg: np.ndarray) -> np.ndarray:
    """Flow area times the gas's speed scale, in m³/s, as (step, cylinder, 1)."""
    engine = scenario.engine
    lift_m = motion.lift_mm(own_deg[1:], engine.cycle_deg) / 1000
    rim_m = (2.6 if engine.strokes == 4 else 4.5) * np.sqrt(piston_area_m2(engine))
    temperature_k = 800 if valve == "exhaust" and not scenario.motored else 330
    area_m2 = 0.65 * rim_m * np.sqrt(lift_m * lift_m.max()) * (0.7 if valve == "exhaust" else 1)
    return (1.35 * area_m2 * np.sqrt(2 * GAS_J_PER_KG_K * temperature_k))[:, :, None]


def _leak(pressure_pa: np.ndarray, port_pa: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The pressure after an orifice flow, stepped implicitly so that a wide valve cannot overshoot."""
    excess_pa = pressure_pa - port_pa
    half = reach * np.sqrt(port_pa) / 2
    return port_pa + np.copysign((np.sqrt(half**2 + np.abs(excess_pa)) - half) ** 2, excess_pa)


def _charge(scenario: Scenario, angle_deg: float, pressure_pa: np.ndarray) -> Charge:
    temperature_k = scenario.chance("air temperature").normal(345, 2)
    mass_kg = pressure_pa * volume_m3(scenario.engine, angle_deg) / (GAS_J_PER_KG_K * temperature_k)
    return Charge(angle_deg, pressure_pa, temperature_k, mass_kg)


def _wall_conductance(engine: Engine, volume: np.ndarray, rpm: np.ndarray) -> np.ndarray:
    """Woschni's coefficient times the wall area as (step, cycle), less its pressure and temperature terms."""
    piston_m2 = piston_area_m2(engine)
    bore_m = np.sqrt(4 * piston_m2 / np.pi)
    wall_m2 = 3 * piston_m2 + 4 * volume / bore_m
    return 3.26 * 1e-3**0.8 * bore_m**-0.2 * wall_m2[:, None] * (2.28 * _piston_speed_m_s(engine, rpm)) ** 0.8

"""What happens in each cylinder: valve motion, the burn (Wiebe laws) and the state of the gas.

The gas is one zone, filled and emptied through the valves, heated by the burn and cooled by the walls.
Arrays are (cylinder, cycle), and all of them are stepped through their own angle at once.
"""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, Valve, valve_timing_deg
from diag_core.engine.geometry import piston_area_m2, swept_volume_m3, volume_m3
from diag_core.simulation.scenario import Scenario

CLEARANCE_MM = {"intake": 0.3, "exhaust": 0.4}
RAMP_MM_PER_DEG = 0.012
RAMP_MM_PER_DEG2 = 0.0016
USUAL_TIMING_DEG = {
    (4, "intake"): (705.0, 220.0),
    (4, "exhaust"): (495.0, 15.0),
    (2, "intake"): (300.0, 60.0),
    (2, "exhaust"): (272.0, 88.0),
}
"""By strokes and valve, for an engine whose rig gives none. A two-stroke's are its ports."""

STOICHIOMETRIC_J_PER_KG = 2.6e6
"""The heat from a kilogram of charge, allowing for residual gas and unburnt fuel."""
INJECTION_AFTER_TDC_DEG = -3.0
SPARK_AFTER_TDC_DEG = -22.0

GAS_J_PER_KG_K = 287.0
WALL_K = 430.0
RING_GAP = 1e-4
"""The area through which gas blows by the piston, as a fraction of the piston's."""
CLEAN_FILTER_PA = 1500.0
"""The clean filter's pressure loss at a mean piston speed of 6 m/s and a manifold at 1 bar."""


@dataclass(frozen=True)
class ValveMotion:
    """One valve of every cylinder. Arrays are (cylinder, cycle) and angles each cylinder's own."""

    open_deg: np.ndarray
    close_deg: np.ndarray
    seating_mm_per_deg: np.ndarray
    peak_lift_mm: np.ndarray

    def lift_mm(self, own_deg: np.ndarray, cycle_deg: float) -> np.ndarray:
        """The lift as (angle, cylinder), at each cylinder's mean timing."""
        opens, closes = self.open_deg.mean(axis=1), self.close_deg.mean(axis=1)
        part = (own_deg[:, None] - opens) % cycle_deg / ((closes - opens) % cycle_deg)
        return self.peak_lift_mm.mean(axis=1) * np.sin(np.pi * part) ** 2 * (part < 1)


def nominal_timing_deg(scenario: Scenario, valve: Valve) -> tuple[float, float]:
    """Where a valve with the right clearance opens and closes, on the camshaft as it is timed."""
    opens, closes = valve_timing_deg(scenario.engine, valve)
    usual = USUAL_TIMING_DEG[scenario.engine.strokes, valve]
    opens, closes = usual[0] if opens is None else opens, usual[1] if closes is None else closes
    late_deg = scenario.faults.cam_shift_deg if scenario.engine.strokes == 4 else 0.0
    return opens + late_deg, closes + late_deg


def valve_motion(scenario: Scenario, valve: Valve, cycles: int) -> ValveMotion:
    """The valve leaves and meets its seat where the cam's ramp is as high as the clearance."""
    engine, rng = scenario.engine, scenario.acquisition_rng(f"{valve} valve")
    shape = (engine.cylinders, cycles)
    warmth_mm = rng.normal(0, 0.002) + rng.normal(0, 0.001, (engine.cylinders, 1))
    change_mm = warmth_mm + rng.normal(0, 0.003, shape)
    change_mm[scenario.clearance_cylinder - 1] += getattr(scenario.faults, f"{valve}_clearance_change_mm")
    speed = _ramp_mm_per_deg(CLEARANCE_MM[valve] + change_mm)
    shortening_deg = (speed - _ramp_mm_per_deg(np.array(CLEARANCE_MM[valve]))) / RAMP_MM_PER_DEG2
    backlash_deg = rng.normal(0, 0.12, shape)
    opens, closes = nominal_timing_deg(scenario, valve)
    (bore_mm,) = engine.require("bore_mm", to="simulate it")
    return ValveMotion(
        open_deg=opens + shortening_deg + backlash_deg,
        close_deg=closes - shortening_deg + backlash_deg,
        seating_mm_per_deg=speed,
        peak_lift_mm=0.1 * bore_mm - change_mm,
    )


def _ramp_mm_per_deg(height_mm: np.ndarray) -> np.ndarray:
    """The slope of a ramp of constant acceleration where it has this height."""
    return np.sqrt(RAMP_MM_PER_DEG**2 + 2 * RAMP_MM_PER_DEG2 * height_mm)


@dataclass(frozen=True)
class Charge:
    """What the cylinder holds once the intake has closed."""

    angle_deg: float
    pressure_pa: np.ndarray
    temperature_k: float
    mass_kg: np.ndarray


@dataclass(frozen=True)
class Burn:
    heat_j: np.ndarray
    fraction: np.ndarray
    """The fraction burnt so far, as (angle, cylinder, cycle)."""


def demand(scenario: Scenario) -> float:
    """Each firing cylinder's fraction of its full indicated work. The governor makes up for dead cylinders."""
    faults = scenario.faults
    lasting_rate = 0 if faults.misfire_span_s else faults.misfire_rate
    working = 1 - len(set(faults.misfiring)) * lasting_rate / scenario.engine.cylinders
    brake = scenario.load_pct / 100 + scenario.acquisition_rng("dynamometer").normal(0, 0.006)
    return float(min((0.14 + 0.86 * brake) / max(working, 0.25), 1.05))


def misfires(scenario: Scenario, firing_s: np.ndarray) -> np.ndarray:
    """Which of the firings at these times fail, as (cylinder, cycle)."""
    faults = scenario.faults
    start_s, stop_s = faults.misfire_span_s or (-np.inf, np.inf)
    faulty = np.isin(scenario.engine.cylinder_numbers, faults.misfiring)[:, None]
    unlucky = scenario.acquisition_rng("misfire").random(firing_s.shape) < faults.misfire_rate
    return faulty & unlucky & (firing_s >= start_s) & (firing_s <= stop_s)


def burn(scenario: Scenario, charge: Charge, rpm: np.ndarray, own_deg: np.ndarray, fails: np.ndarray) -> Burn:
    """The burn of every cylinder and cycle, where ``rpm`` is (cycle,) and ``fails`` marks the misfires."""
    after_tdc_deg = own_deg[:, None, None] - scenario.engine.tdc_deg
    if scenario.diesel:
        heat_j, fraction = _diesel(scenario, charge, rpm, after_tdc_deg)
    else:
        heat_j, fraction = _petrol(scenario, charge, after_tdc_deg)
    return Burn(np.where(fails | scenario.unfired, 0.0, heat_j), fraction)


def _diesel(
    scenario: Scenario, charge: Charge, rpm: np.ndarray, after_tdc_deg: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A premixed spike and a diffusion burn, after Assanis's ignition delay and Watson's split."""
    engine, rng, shape = scenario.engine, scenario.acquisition_rng("burn"), charge.mass_kg.shape
    injectors = scenario.engine_rng("injectors").normal(1, 0.015, (engine.cylinders, 1))
    full_j = 36e5 * swept_volume_m3(engine)
    heat_j = full_j * (demand(scenario) * injectors + rng.normal(0, 0.004, shape))
    equivalence_ratio = np.clip(heat_j / (charge.mass_kg * STOICHIOMETRIC_J_PER_KG), 0.05, 1)
    ratio = volume_m3(engine, charge.angle_deg) / volume_m3(engine, engine.tdc_deg + INJECTION_AFTER_TDC_DEG)
    pressure_bar, temperature_k = charge.pressure_pa / 1e5 * ratio**1.35, charge.temperature_k * ratio**0.35
    delay_ms = 2.4 * equivalence_ratio**-0.2 * pressure_bar**-1.02 * np.exp(2100 / temperature_k)
    delay_ms *= rng.normal(1, 0.01) * rng.normal(1, 0.025, shape)
    delay_ms[scenario.clearance_cylinder - 1] += scenario.faults.ignition_delay_change_ms
    premixed = np.clip(1 - 0.926 * equivalence_ratio**0.37 / delay_ms**0.26, 0.08, 0.7)
    start_deg = INJECTION_AFTER_TDC_DEG + np.minimum(delay_ms * 0.006 * rpm, 20)
    since_deg = after_tdc_deg - start_deg - rng.normal(0, 0.1, shape)
    spike = _wiebe(since_deg / (8 * rng.normal(1, 0.05, shape)), 3.0)
    tail = _wiebe(since_deg / ((40 + 55 * equivalence_ratio) * rng.normal(1, 0.02, shape)), 1.6)
    return heat_j, premixed * spike + (1 - premixed) * tail


def _petrol(scenario: Scenario, charge: Charge, after_tdc_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A flame whose start and duration scatter, the more so in the diluted charge of a light load."""
    rng, shape = scenario.acquisition_rng("burn"), charge.mass_kg.shape
    dilution = 1 - demand(scenario)
    mixtures = scenario.engine_rng("injectors").normal(1, 0.012, (shape[0], 1))
    heat_j = charge.mass_kg * STOICHIOMETRIC_J_PER_KG * (0.9 - 0.22 * dilution) * mixtures
    heat_j *= rng.normal(1, 0.008 + 0.035 * dilution**2, shape)
    start_deg = SPARK_AFTER_TDC_DEG + 3 + rng.normal(0, 1.2 + dilution, shape)
    duration_deg = (58 + 20 * dilution) * rng.lognormal(0, 0.05 + 0.04 * dilution, shape)
    return heat_j, _wiebe((after_tdc_deg - start_deg) / duration_deg, 3.0)


def _wiebe(progress: np.ndarray, exponent: float) -> np.ndarray:
    """The fraction burnt, which is 99.9% where ``progress`` is 1."""
    return -np.expm1(-6.908 * np.clip(progress, 1e-9, 1.6) ** exponent).round(14)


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


def run_cylinders(
    scenario: Scenario, valves: dict[Valve, ValveMotion], rpm: np.ndarray, fails: np.ndarray
) -> Gas:
    """The working cycles of an engine that turns at ``rpm`` (cycle,) and misfires where it ``fails``."""
    engine = scenario.engine
    own_deg = _angle_grid_deg(engine)
    volume = volume_m3(engine, own_deg)
    port_pa, filter_loss_pa = _manifolds_pa(scenario, rpm)
    step_s = np.diff(own_deg)[:, None] / (6 * rpm)
    capacity = {valve: _valve_flow_capacity(scenario, valve, valves[valve], own_deg) for valve in valves}
    pressure = np.empty((len(own_deg), engine.cylinders, len(rpm)))
    pressure[0] = port_pa["exhaust"]
    flow = {valve: np.zeros_like(pressure) for valve in valves}
    rise = np.zeros_like(pressure)

    def exchange(n: int) -> None:
        for valve, area in capacity.items():
            if area[n].any():
                before = pressure[n + 1].copy()
                pressure[n + 1] = _leak(before, port_pa[valve], area[n] * step_s[n] / volume[n + 1])
                flow[valve][n + 1] = before - pressure[n + 1]

    def exchange_gas(steps: range) -> None:
        for n in steps:
            pressure[n + 1] = pressure[n] * (volume[n] / volume[n + 1]) ** 1.35
            exchange(n)

    last_to_close: Valve = "intake" if engine.strokes == 4 else "exhaust"
    shut = int(np.searchsorted(own_deg, nominal_timing_deg(scenario, last_to_close)[1]))
    opened = int(np.searchsorted(own_deg, nominal_timing_deg(scenario, "exhaust")[0]))
    exchange_gas(range(shut))
    charge = _charge(scenario, own_deg[shut], pressure[shut])
    burnt = burn(scenario, charge, rpm, own_deg, fails)
    released_j = np.diff(burnt.fraction, axis=0) * burnt.heat_j
    stirring = 1 + 0.8 * burnt.fraction * (burnt.heat_j > 0)
    walls = _wall_conductance(engine, volume[:-1], rpm) * step_s
    gap_m3 = RING_GAP * piston_area_m2(engine) * 0.68 * np.sqrt(GAS_J_PER_KG_K) * step_s
    gap_m3 = gap_m3[:, None] + _leak_m3(scenario, charge, own_deg)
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
    exchange_gas(range(opened, len(own_deg) - 1))

    step_deg = np.gradient(own_deg)[:, None, None]
    to_swept = volume[:, None, None] / (1.35e5 * swept_volume_m3(engine) * step_deg)
    flow = {valve: drop_pa * to_swept for valve, drop_pa in flow.items()}
    return Gas(own_deg, pressure, rise / step_deg, flow, burnt, filter_loss_pa)


def _leak_m3(scenario: Scenario, charge: Charge, own_deg: np.ndarray) -> np.ndarray:
    """The leak that adds to each step's ring gap, as (step, cylinder, 1).

    It is sized on a polytropic compression, so that the pressure at TDC falls by ``compression_loss``.
    """
    engine, step_deg, exponent = scenario.engine, np.diff(own_deg), 1.3
    volume = volume_m3(engine, own_deg[:-1])
    squeeze = volume_m3(engine, charge.angle_deg) / volume
    root_k = np.sqrt(charge.temperature_k * squeeze ** (exponent - 1))
    outflow = root_k / volume * (1 - 1e5 / (charge.pressure_pa.mean() * squeeze**exponent))
    compressing = (own_deg[:-1] >= charge.angle_deg) & (own_deg[:-1] < engine.tdc_deg)
    per_deg = -np.log1p(-scenario.faults.compression_loss) / exponent / (outflow @ (step_deg * compressing))
    leaking = np.equal(engine.cylinder_numbers, scenario.leaking_cylinder)
    return per_deg * step_deg[:, None, None] * leaking[:, None]


def _angle_grid_deg(engine: Engine) -> np.ndarray:
    after_tdc = np.unique(np.r_[-360:361:2, -90:120:1, -24:44:0.25])
    return engine.tdc_deg + after_tdc[np.abs(after_tdc) <= engine.tdc_deg]


def _piston_speed_m_s(engine: Engine, rpm: np.ndarray) -> np.ndarray:
    return swept_volume_m3(engine) / piston_area_m2(engine) * rpm / 30


def _manifolds_pa(scenario: Scenario, rpm: np.ndarray) -> tuple[dict[Valve, np.ndarray], np.ndarray]:
    """The pressure behind each valve, and the filter's loss. Load boosts a diesel and unthrottles petrol."""
    ambient_pa = scenario.acquisition_rng("weather").normal(1.005e5, 400)
    if scenario.unfired or scenario.engine.strokes == 2:
        density = 1.0
    else:
        density = 0.92 + 0.85 * demand(scenario) if scenario.diesel else 0.2 + 0.78 * demand(scenario)
    airflow = density * _piston_speed_m_s(scenario.engine, rpm) / 6
    loss_pa = np.minimum(CLEAN_FILTER_PA * (airflow / (1 - scenario.faults.filter_blockage)) ** 2, 5e4)
    exhaust_pa = ambient_pa * max(density, 1) + 2000 * airflow**2
    return {"intake": (ambient_pa - loss_pa) * density, "exhaust": exhaust_pa}, loss_pa


def _valve_flow_capacity(
    scenario: Scenario, valve: Valve, motion: ValveMotion, own_deg: np.ndarray
) -> np.ndarray:
    """Flow area times the gas's speed scale, in m³/s, as (step, cylinder, 1)."""
    engine = scenario.engine
    lift_m = motion.lift_mm(own_deg[1:], engine.cycle_deg) / 1000
    rim_m = (2.6 if engine.strokes == 4 else 4.5) * np.sqrt(piston_area_m2(engine))
    temperature_k = 800 if valve == "exhaust" and not scenario.unfired else 330
    area_m2 = 0.65 * rim_m * np.sqrt(lift_m * lift_m.max()) * (0.7 if valve == "exhaust" else 1)
    return (1.35 * area_m2 * np.sqrt(2 * GAS_J_PER_KG_K * temperature_k))[:, :, None]


def _leak(pressure_pa: np.ndarray, port_pa: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """The pressure after an orifice flow, stepped implicitly so that a wide valve cannot overshoot."""
    excess_pa = pressure_pa - port_pa
    half = capacity * np.sqrt(port_pa) / 2
    return port_pa + np.copysign((np.sqrt(half**2 + np.abs(excess_pa)) - half) ** 2, excess_pa)


def _charge(scenario: Scenario, angle_deg: float, pressure_pa: np.ndarray) -> Charge:
    temperature_k = scenario.acquisition_rng("air temperature").normal(345, 2)
    mass_kg = pressure_pa * volume_m3(scenario.engine, angle_deg) / (GAS_J_PER_KG_K * temperature_k)
    return Charge(angle_deg, pressure_pa, temperature_k, mass_kg)


def _wall_conductance(engine: Engine, volume: np.ndarray, rpm: np.ndarray) -> np.ndarray:
    """Woschni's coefficient times the wall area as (step, cycle), less its pressure and temperature terms."""
    piston_m2 = piston_area_m2(engine)
    bore_m = np.sqrt(4 * piston_m2 / np.pi)
    wall_m2 = 3 * piston_m2 + 4 * volume / bore_m
    return 3.26 * 1e-3**0.8 * bore_m**-0.2 * wall_m2[:, None] * (2.28 * _piston_speed_m_s(engine, rpm)) ** 0.8

"""How much fuel burns in each cycle, and when: Wiebe laws. Arrays are (cylinder, cycle)."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine.geometry import swept_volume_m3, volume_m3
from diag_core.simulation.scenario import Scenario

STOICHIOMETRIC_J_PER_KG = 2.6e6
"""The heat from a kilogram of charge, allowing for residual gas and unburnt fuel."""
INJECTION_AFTER_TDC_DEG = -3.0
SPARK_AFTER_TDC_DEG = -22.0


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
    """The part burnt so far, as (angle, cylinder, cycle)."""


def demand(scenario: Scenario) -> float:
    """Each firing cylinder's part of its full indicated work. The governor makes up for dead cylinders."""
    faults = scenario.faults
    working = 1 - len(set(faults.misfiring)) * faults.misfire_rate / scenario.engine.cylinders
    brake = scenario.load_pct / 100 + scenario.chance("dynamometer").normal(0, 0.006)
    return float(min((0.14 + 0.86 * brake) / max(working, 0.25), 1.05))


def burn(scenario: Scenario, charge: Charge, rpm: np.ndarray, own_deg: np.ndarray) -> Burn:
    """The burn of every cylinder and cycle, where ``rpm`` is (cycle,)."""
    shape, faults = charge.mass_kg.shape, scenario.faults
    after_tdc_deg = own_deg[:, None, None] - scenario.engine.tdc_deg
    if scenario.diesel:
        heat_j, fraction = _diesel(scenario, charge, rpm, after_tdc_deg)
    else:
        heat_j, fraction = _petrol(scenario, charge, after_tdc_deg)
    faulty = np.isin(scenario.engine.cylinder_numbers, faults.misfiring)[:, None]
    fails = faulty & (scenario.chance("misfire").random(shape) < faults.misfire_rate)
    return Burn(np.where(fails | scenario.motored, 0.0, heat_j), fraction)


def _diesel(
    scenario: Scenario, charge: Charge, rpm: np.ndarray, after_tdc_deg: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A premixed spike and a diffusion burn, after Assanis's ignition delay and Watson's split."""
    engine, chance, shape = scenario.engine, scenario.chance("burn"), charge.mass_kg.shape
    injectors = scenario.build("injectors").normal(1, 0.015, (engine.cylinders, 1))
    full_j = 36e5 * swept_volume_m3(engine)
    heat_j = full_j * (demand(scenario) * injectors + chance.normal(0, 0.004, shape))
    richness = np.clip(heat_j / (charge.mass_kg * STOICHIOMETRIC_J_PER_KG), 0.05, 1)
    ratio = volume_m3(engine, charge.angle_deg) / volume_m3(engine, engine.tdc_deg + INJECTION_AFTER_TDC_DEG)
    pressure_bar, temperature_k = charge.pressure_pa / 1e5 * ratio**1.35, charge.temperature_k * ratio**0.35
    delay_ms = 2.4 * richness**-0.2 * pressure_bar**-1.02 * np.exp(2100 / temperature_k)
    delay_ms *= chance.normal(1, 0.01) * chance.normal(1, 0.025, shape)
    delay_ms[scenario.clearance_cylinder - 1] += scenario.faults.ignition_delay_change_ms
    premixed = np.clip(1 - 0.926 * richness**0.37 / delay_ms**0.26, 0.08, 0.7)
    start_deg = INJECTION_AFTER_TDC_DEG + np.minimum(delay_ms * 0.006 * rpm, 20)
    since_deg = after_tdc_deg - start_deg - chance.normal(0, 0.1, shape)
    spike = _wiebe(since_deg / (8 * chance.normal(1, 0.05, shape)), 3.0)
    tail = _wiebe(since_deg / ((40 + 55 * richness) * chance.normal(1, 0.02, shape)), 1.6)
    return heat_j, premixed * spike + (1 - premixed) * tail


def _petrol(scenario: Scenario, charge: Charge, after_tdc_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A flame whose start and pace scatter, the more so in the diluted charge of a light load."""
    chance, shape = scenario.chance("burn"), charge.mass_kg.shape
    dilution = 1 - demand(scenario)
    mixtures = scenario.build("injectors").normal(1, 0.012, (shape[0], 1))
    heat_j = charge.mass_kg * STOICHIOMETRIC_J_PER_KG * (0.9 - 0.22 * dilution) * mixtures
    heat_j *= chance.normal(1, 0.008 + 0.035 * dilution**2, shape)
    start_deg = SPARK_AFTER_TDC_DEG + 3 + chance.normal(0, 1.2 + dilution, shape)
    duration_deg = (58 + 20 * dilution) * chance.lognormal(0, 0.05 + 0.04 * dilution, shape)
    return heat_j, _wiebe((after_tdc_deg - start_deg) / duration_deg, 3.0)


def _wiebe(progress: np.ndarray, exponent: float) -> np.ndarray:
    """The part burnt, which is 99.9% where ``progress`` is 1."""
    return -np.expm1(-6.908 * np.clip(progress, 1e-9, 1.6) ** exponent).round(14)

"""The engine's structure: resonances fixed in hertz, which carry each force to the accelerometer and to
the air. Remounting the sensor changes how much of each it sees, its phase, and a little its pitch."""

from collections.abc import Iterator

import numpy as np

from diag_core.simulation.drives import gear_force
from diag_core.simulation.impacts import Blows, head_force, liner_force
from diag_core.simulation.running import Running
from diag_core.simulation.scenario import Scenario
from diag_core.simulation.waves import PASSBAND, mix

MODES = 36
RESPONSE_S = 0.03
WAVE_SPEED_M_S = 3000.0
LOSS_A_CYLINDER = 0.55
"""In nepers, from one cylinder to the next."""
EXCITED_HZ = {"head": 8000.0, "liner": 2600.0, "gear": 3800.0}
"""The middle of the band that each kind of force drives: the harder the contact, the higher."""


def shake(running: Running, events: dict[str, Blows]) -> np.ndarray:
    """As (2, sample): the acceleration under the sensor in m/s², and the surface's sound at 1 m in Pa."""
    scenario = running.scenario

    def paths() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for row in range(scenario.engine.cylinders):
            yield head_force(running, events, row), _responses(scenario, "head", row + 1)
            yield liner_force(running, events, row), _responses(scenario, "liner", row + 1)
        yield gear_force(running), _responses(scenario, "gear", scenario.engine.cylinders + 1)

    return mix(paths())


def _responses(scenario: Scenario, kind: str, place: int) -> np.ndarray:
    """Both responses to a unit blow, as (2, tap). ``place`` counts cylinders along the engine."""
    build, mount = scenario.build("modes"), scenario.chance("mount")
    (bore_mm,) = scenario.engine.require("bore_mm", to="simulate it")
    pitch_hz = np.geomspace(550, 17_000, MODES) * build.lognormal(0, 0.04, MODES) * (126 / bore_mm) ** 0.3
    pitch_hz *= mount.normal(1, 0.006) * mount.normal(1, 0.01, MODES)
    decay_per_s = 2 * np.pi * pitch_hz * build.uniform(0.025, 0.05, MODES) * (3000 / pitch_hz) ** 0.3
    stud = pitch_hz / (21_000 * mount.lognormal(0, 0.08))
    seen = mount.lognormal(0, 0.15, (2, MODES)) * np.exp(1j * mount.normal(0, 0.4, (2, MODES)))

    shapes = scenario.build(f"{kind} {place}")
    coupling = shapes.normal(size=(2, MODES)) + 1j * shapes.normal(size=(2, MODES))
    driven = np.exp(-0.5 * (np.log(pitch_hz / EXCITED_HZ[kind]) / 0.7) ** 2)
    away = abs(place - scenario.engine.reference_cylinder)
    felt = 25 * np.exp(-LOSS_A_CYLINDER * away * (pitch_hz / 5000) ** 0.3) / (1 - stud**2 + 0.3j * stud)
    radiated = 0.35 * (bore_mm / 126) / (1 + 0.15 * away) / np.hypot(1, pitch_hz / 2000)
    weights = np.stack([felt, radiated]) * driven * coupling * seen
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

"""Cranking on a starter: a DC motor, whose torque and current rise as each compression slows it."""

import math

import numpy as np

from diag_core.engine import Engine
from diag_core.engine.geometry import swept_volume_m3

FRICTION_MEP_PA = 2.5e5
"""The mean effective pressure that it takes to turn an engine on cold oil."""
FREE_SPEED_RATIO = 1.6
"""The speed at which the starter gives no torque, as a multiple of the cranking speed."""
INERTIA_RATIO = 3.0
"""The inertia with the geared armature, as a multiple of the flywheel's."""
SLOWEST_RATIO = 0.2
WATTS_PER_AMPERE = 5.5
"""The shaft power for each ampere: a battery that sags to 10 V, and a starter that is 55% efficient."""
NO_LOAD_CURRENT_RATIO = 0.2


def cranking_rpm(
    engine: Engine, mean_rpm: np.ndarray, torque_nm: np.ndarray, flywheel_kg_m2: float
) -> np.ndarray:
    """The speed at each whole degree, where ``torque_nm`` is the swing of the cylinders' torque."""
    friction_nm, inertia_kg_m2 = _friction_nm(engine), INERTIA_RATIO * flywheel_kg_m2
    mean_rad_s = mean_rpm * np.pi / 30
    rad_s = [float(mean_rad_s[0])]
    for mean, swing_nm in zip(mean_rad_s[:-1].tolist(), torque_nm.tolist(), strict=False):
        # The pinion's one-way clutch lets the engine overrun the starter.
        starter_nm = friction_nm * max(FREE_SPEED_RATIO - rad_s[-1] / mean, 0) / (FREE_SPEED_RATIO - 1)
        work_j = (starter_nm - friction_nm + swing_nm) * math.radians(1)
        rad_s.append(math.sqrt(max(rad_s[-1] ** 2 + 2 * work_j / inertia_kg_m2, (SLOWEST_RATIO * mean) ** 2)))
    return np.array(rad_s) * 30 / np.pi


def starter_current_a(engine: Engine, rpm: np.ndarray, mean_rpm: np.ndarray) -> np.ndarray:
    """The current, which is what the battery's voltage drives against the armature's back EMF."""
    torque_ratio = np.maximum(FREE_SPEED_RATIO - rpm / mean_rpm, 0) / (FREE_SPEED_RATIO - 1)
    mean_a = _friction_nm(engine) * mean_rpm * np.pi / 30 / WATTS_PER_AMPERE
    return mean_a * (NO_LOAD_CURRENT_RATIO + (1 - NO_LOAD_CURRENT_RATIO) * torque_ratio)


def _friction_nm(engine: Engine) -> float:
    return FRICTION_MEP_PA * swept_volume_m3(engine) * engine.cylinders / math.radians(engine.cycle_deg)

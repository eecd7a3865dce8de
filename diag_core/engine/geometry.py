"""Slider-crank kinematics.

Angles are a cylinder's own: TDC is at every multiple of 360° in a four-stroke, and at 180° in a two-stroke.
"""

import numpy as np
from numpy.typing import ArrayLike

from diag_core.engine.spec import Engine


def piston_travel_m(engine: Engine, angle_deg: ArrayLike) -> np.ndarray:
    """How far the piston is below TDC."""
    stroke_mm, rod_mm = engine.require("stroke_mm", "rod_mm", to="follow the piston")
    crank, rod = stroke_mm / 2000, rod_mm / 1000
    theta = np.radians(np.asarray(angle_deg) - engine.tdc_deg)
    return crank * (1 - np.cos(theta)) + rod - np.sqrt(rod**2 - (crank * np.sin(theta)) ** 2)


def piston_slope_m_per_rad(engine: Engine, angle_deg: ArrayLike) -> np.ndarray:
    """The derivative of the piston's travel by crank angle; also the lever from piston force to torque."""
    stroke_mm, rod_mm = engine.require("stroke_mm", "rod_mm", to="follow the piston")
    crank, rod = stroke_mm / 2000, rod_mm / 1000
    theta = np.radians(np.asarray(angle_deg) - engine.tdc_deg)
    side = crank * np.sin(theta)
    return side * (1 + crank * np.cos(theta) / np.sqrt(rod**2 - side**2))


def piston_area_m2(engine: Engine) -> float:
    (bore_mm,) = engine.require("bore_mm", to="compute volumes")
    return np.pi * (bore_mm / 2000) ** 2


def swept_volume_m3(engine: Engine) -> float:
    """The displacement of one cylinder."""
    _, stroke_mm = engine.require("bore_mm", "stroke_mm", to="compute volumes")
    return piston_area_m2(engine) * stroke_mm / 1000


def volume_m3(engine: Engine, angle_deg: ArrayLike) -> np.ndarray:
    """The volume above the piston."""
    *_, ratio = engine.require("bore_mm", "stroke_mm", "rod_mm", "compression_ratio", to="compute volumes")
    return swept_volume_m3(engine) / (ratio - 1) + piston_area_m2(engine) * piston_travel_m(engine, angle_deg)

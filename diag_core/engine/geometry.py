"""Slider-crank kinematics.

Angles are a cylinder's own: TDC is at every multiple of 360° in a four-stroke, and at 180° in a two-stroke.
TDC is where the piston is highest. With a pin offset the crank has then already passed the cylinder's axis.
"""

import numpy as np
from numpy.typing import ArrayLike

from diag_core.engine.spec import Engine


def _linkage_m(engine: Engine) -> tuple[float, float, float]:
    """The crank's radius, the rod's length and the pin's offset."""
    stroke_mm, rod_mm = engine.require("stroke_mm", "rod_mm", to="follow the piston")
    return stroke_mm / 2000, rod_mm / 1000, engine.pin_offset_mm / 1000


def _crank_rad(engine: Engine, angle_deg: ArrayLike) -> np.ndarray:
    """The crank's angle from the cylinder's axis."""
    crank, rod, offset = _linkage_m(engine)
    return np.radians(np.asarray(angle_deg) - engine.tdc_deg) + np.arcsin(offset / (rod + crank))


def piston_travel_m(engine: Engine, angle_deg: ArrayLike) -> np.ndarray:
    """How far the piston is below TDC."""
    (crank, rod, offset), theta = _linkage_m(engine), _crank_rad(engine, angle_deg)
    height = crank * np.cos(theta) + np.sqrt(rod**2 - (crank * np.sin(theta) - offset) ** 2)
    return np.sqrt((rod + crank) ** 2 - offset**2) - height


def piston_slope_m_per_rad(engine: Engine, angle_deg: ArrayLike) -> np.ndarray:
    """The derivative of the piston's travel by crank angle; also the lever from piston force to torque."""
    (crank, rod, offset), theta = _linkage_m(engine), _crank_rad(engine, angle_deg)
    side = crank * np.sin(theta) - offset
    return side + offset + side * crank * np.cos(theta) / np.sqrt(rod**2 - side**2)


def piston_stroke_m(engine: Engine) -> float:
    """From TDC to BDC. A pin offset makes it slightly longer than ``stroke_mm``, the crank's diameter."""
    if not engine.pin_offset_mm:
        return engine.require("stroke_mm", to="follow the piston")[0] / 1000
    crank, rod, offset = _linkage_m(engine)
    return float(np.sqrt((rod + crank) ** 2 - offset**2) - np.sqrt((rod - crank) ** 2 - offset**2))


def piston_area_m2(engine: Engine) -> float:
    (bore_mm,) = engine.require("bore_mm", to="compute volumes")
    return np.pi * (bore_mm / 2000) ** 2


def swept_volume_m3(engine: Engine) -> float:
    """The displacement of one cylinder."""
    engine.require("bore_mm", "stroke_mm", to="compute volumes")
    return piston_area_m2(engine) * piston_stroke_m(engine)


def relative_volume(engine: Engine, angle_deg: ArrayLike) -> np.ndarray:
    """The volume above the piston, in swept volumes. It needs no bore."""
    *_, ratio = engine.require("stroke_mm", "rod_mm", "compression_ratio", to="follow the compression")
    return 1 / (ratio - 1) + piston_travel_m(engine, angle_deg) / piston_stroke_m(engine)


def volume_m3(engine: Engine, angle_deg: ArrayLike) -> np.ndarray:
    """The volume above the piston."""
    engine.require("bore_mm", "stroke_mm", "rod_mm", "compression_ratio", to="compute volumes")
    return swept_volume_m3(engine) * relative_volume(engine, angle_deg)

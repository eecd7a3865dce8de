"""What to simulate: an engine, how it runs, what is wrong with it and what is recorded."""

import zlib
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from diag_core.engine import PRESETS, Engine
from diag_core.errors import CrankscopeError, check_range, suggest

CHANNELS = ("vibration", "sound", "pressure", "encoder", "index", "wheel", "cam")
MAX_SECONDS = 120.0
RPM_LIMITS = (100.0, 15_000.0)


@dataclass(frozen=True)
class Faults:
    """The physical faults of a simulated engine. The defaults are healthy.

    Parameters
    ----------
    filter_blockage : float
        The fraction of the air filter's area that is covered.
    intake_clearance_change_mm, exhaust_clearance_change_mm : float
        The change in valve clearance. More clearance seats the valve earlier and harder.
    ignition_delay_change_ms : float
        How much later a diesel's poor spray ignites. More fuel then burns at once.
    clearance_cylinder : int, optional
        The cylinder whose clearance or ignition delay changes; by default the reference cylinder.
    tooth_break_mm, tooth_crack_mm : float
        The height lost from one tooth of the camshaft's gear, and the depth of a crack at its root.
    belt_slip : float
        The fraction of its speed that the alternator's belt loses.
    belt_wear, belt_notch : float
        The fraction of the ribs' height that is lost all along the belt, and in one place.
    misfiring : tuple of int
        The cylinders that misfire.
    misfire_rate : float
        The probability that such a cylinder misfires in any one cycle.
    """

    filter_blockage: float = 0.0
    intake_clearance_change_mm: float = 0.0
    exhaust_clearance_change_mm: float = 0.0
    ignition_delay_change_ms: float = 0.0
    clearance_cylinder: int | None = None
    tooth_break_mm: float = 0.0
    tooth_crack_mm: float = 0.0
    belt_slip: float = 0.0
    belt_wear: float = 0.0
    belt_notch: float = 0.0
    misfiring: tuple[int, ...] = ()
    misfire_rate: float = 1.0

    def __post_init__(self) -> None:
        check_range("filter_blockage", self.filter_blockage, 0, 0.8)
        check_range("intake_clearance_change_mm", self.intake_clearance_change_mm, -0.28, 0.6)
        check_range("exhaust_clearance_change_mm", self.exhaust_clearance_change_mm, -0.38, 0.6)
        check_range("ignition_delay_change_ms", self.ignition_delay_change_ms, 0, 2)
        check_range("tooth_break_mm", self.tooth_break_mm, 0, 8)
        check_range("tooth_crack_mm", self.tooth_crack_mm, 0, 5)
        for name in ("belt_slip", "belt_wear", "belt_notch", "misfire_rate"):
            check_range(name, getattr(self, name), 0, 1)


@dataclass(frozen=True)
class Scenario:
    """What to simulate. The default is a healthy six-cylinder diesel at 1200 rpm and half load.

    Parameters
    ----------
    engine : Engine
        One of `PRESETS`, or any engine with a bore, stroke, rod and compression ratio.
    fuel : {"diesel", "petrol"}, optional
        By default diesel if the compression ratio is 14 or more.
    rpm : float or tuple of float
        A steady speed, or speeds evenly spread over the record: ``(900, 1800)`` is a run-up.
    load_pct : float
        The load, from 0 to 100.
    motored : bool
        Whether the engine is turned without firing.
    knock_bar : float
        The median amplitude of knock in the chamber.
    seconds, rate_hz : float
        The record's length and sample rate.
    faults : Faults
        What is wrong with the engine.
    channels : tuple of str
        Any of ``vibration``, ``sound``, ``pressure``, ``encoder``, ``index``, ``wheel`` and ``cam``. The
        accelerometer and the microphone are at the reference cylinder.
    pressure_cylinders : tuple of int, optional
        The cylinders with a pressure sensor; by default cylinder 2. Several are named ``pressure_N``.
    encoder_teeth : int
        The encoder's pulses in a revolution.
    microphone_m : float
        The microphone's distance from the engine.
    tdc_error_deg : float
        How much later the true TDC comes than the rig file says.
    seed : int
        Selects the acquisition: the day, the mounting, the start angle and all noise.
    build_seed : int
        Selects the individual engine: its resonances, tolerances and tooth errors.
    """

    engine: Engine = PRESETS["Six-cylinder truck diesel"]
    fuel: Literal["diesel", "petrol"] | None = None
    rpm: float | tuple[float, ...] = 1200.0
    load_pct: float = 50.0
    motored: bool = False
    knock_bar: float = 0.0
    seconds: float = 2.0
    rate_hz: float = 51_200.0
    faults: Faults = field(default_factory=Faults)
    channels: tuple[str, ...] = ("vibration", "sound", "pressure", "encoder", "index")
    pressure_cylinders: tuple[int, ...] | None = None
    encoder_teeth: int = 360
    microphone_m: float = 0.5
    tdc_error_deg: float = 0.0
    seed: int = 0
    build_seed: int = 0

    def __post_init__(self) -> None:
        self.engine.require("bore_mm", "stroke_mm", "rod_mm", "compression_ratio", to="simulate it")
        for rpm in self.rpm_points:
            check_range("rpm", rpm, *RPM_LIMITS)
        check_range("load_pct", self.load_pct, 0, 100)
        check_range("knock_bar", self.knock_bar, 0, 50)
        check_range("seconds", self.seconds, 0.05, MAX_SECONDS)
        check_range("rate_hz", self.rate_hz, 4000, 500_000)
        check_range("microphone_m", self.microphone_m, 0.1, 10)
        if min(self.seed, self.build_seed) < 0:
            raise CrankscopeError("the seed is negative", "Give a whole number from 0 upwards")
        for cylinder in (*self.faults.misfiring, *self.tapped_cylinders, self.clearance_cylinder):
            self.engine.check_cylinder(cylinder)
        for key in self.channels:
            if key not in CHANNELS:
                raise CrankscopeError(f"there is no simulated channel '{key}'", suggest(key, CHANNELS))
        if "encoder" in self.channels:
            resolved = 0.4 * self.rate_hz * 60 // max(self.rpm_points)
            check_range("encoder_teeth", self.encoder_teeth, 2, resolved)

    @property
    def rpm_points(self) -> np.ndarray:
        return np.atleast_1d(np.asarray(self.rpm, dtype=float))

    @property
    def diesel(self) -> bool:
        return self.fuel == "diesel" if self.fuel else (self.engine.compression_ratio or 0) >= 14

    @property
    def tapped_cylinders(self) -> tuple[int, ...]:
        """The cylinders that carry a pressure sensor."""
        return self.pressure_cylinders or (min(2, self.engine.cylinders),)

    @property
    def clearance_cylinder(self) -> int:
        return self.faults.clearance_cylinder or self.engine.reference_cylinder

    def chance(self, topic: str) -> np.random.Generator:
        """This acquisition's random numbers for one topic, which no other setting disturbs."""
        return np.random.default_rng([self.seed, 0, zlib.crc32(topic.encode())])

    def build(self, topic: str) -> np.random.Generator:
        """The random numbers that are the same in every acquisition of this engine."""
        return np.random.default_rng([self.build_seed, 1, zlib.crc32(topic.encode())])

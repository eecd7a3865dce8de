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
    """Physical departures from the healthy engine. The defaults are healthy."""

    filter_blockage: float = 0.0
    """The part of the air filter's area that is covered."""
    intake_clearance_change_mm: float = 0.0
    """More clearance seats the valve earlier and harder."""
    exhaust_clearance_change_mm: float = 0.0
    ignition_delay_change_ms: float = 0.0
    """A diesel's poor spray lights later, and then burns more at once."""
    clearance_cylinder: int | None = None
    """Whose clearance or ignition delay is changed; by default the reference cylinder's."""
    tooth_break_mm: float = 0.0
    """The height lost from one tooth of the camshaft's gear."""
    tooth_crack_mm: float = 0.0
    """The depth of a crack at that tooth's root."""
    belt_slip: float = 0.0
    """The part of its speed that the alternator's belt loses."""
    belt_wear: float = 0.0
    """The part of the ribs' height that is lost all along the belt."""
    belt_notch: float = 0.0
    """The part of the ribs' height that is lost in one place."""
    misfiring: tuple[int, ...] = ()
    misfire_rate: float = 1.0
    """The chance that a misfiring cylinder fails in any one cycle."""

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
    """One acquisition. The defaults are a healthy six-cylinder diesel at 1200 rpm and half load.

    The accelerometer and the microphone are at the engine's reference cylinder.
    """

    engine: Engine = PRESETS["Six-cylinder truck diesel"]
    fuel: Literal["diesel", "petrol"] | None = None
    """By default diesel from a compression ratio of 14 upwards."""
    rpm: float | tuple[float, ...] = 1200.0
    """A steady speed, or speeds evenly spread over the record: ``(900, 1800)`` is a run-up."""
    load_pct: float = 50.0
    motored: bool = False
    knock_bar: float = 0.0
    """The median amplitude of knock in the chamber."""
    seconds: float = 2.0
    rate_hz: float = 51_200.0
    faults: Faults = field(default_factory=Faults)
    channels: tuple[str, ...] = ("vibration", "sound", "pressure", "encoder", "index")
    pressure_cylinders: tuple[int, ...] | None = None
    """By default cylinder 2, or the only one. Several are keyed ``pressure_N``."""
    encoder_teeth: int = 360
    microphone_m: float = 0.5
    tdc_error_deg: float = 0.0
    """How much later the true TDC comes than the rig file says."""
    seed: int = 0
    """Picks the acquisition: the day, the mounting, the start angle and all noise."""
    build_seed: int = 0
    """Picks the individual engine: its resonances, tolerances and tooth errors."""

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

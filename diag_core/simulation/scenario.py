"""What to simulate: an engine, how it runs, what is wrong with it and what is recorded."""

import zlib
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from diag_core.engine import PRESETS, Engine
from diag_core.errors import CrankscopeError, check_range, suggest

CHANNELS = ("vibration", "sound", "pressure", "encoder", "index", "wheel", "cam")
MAX_SECONDS = 120.0
RPM_LIMITS = (100.0, 15_000.0)


@dataclass(frozen=True, repr=False)
class Faults:
    """What is wrong with a simulated engine. The defaults are healthy.

    Parameters
    ----------
    filter_blockage : float
        The fraction of the air filter's area that is covered, up to 0.8.
    intake_clearance_change_mm, exhaust_clearance_change_mm : float
        More valve clearance seats the valve earlier and harder.
    ignition_delay_change_ms : float
        A diesel's poor spray ignites later, and then burns more at once.
    clearance_cylinder : int, optional
        The cylinder whose clearance or ignition delay is changed. By default the reference cylinder.
    tooth_break_mm : float
        The height lost from one tooth of the camshaft's gear.
    tooth_crack_mm : float
        The depth of a crack at that tooth's root.
    belt_slip : float
        The fraction of its speed that the alternator's belt loses.
    belt_wear, belt_notch : float
        The fraction of the ribs' height that is lost all along the belt, and in one place.
    misfiring : tuple of int
        The cylinders that misfire.
    misfire_rate : float
        The probability that each of them fails in any one cycle.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.Faults(misfiring=(3,), misfire_rate=0.1)
    Faults(misfiring=(3,), misfire_rate=0.1)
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

    def __repr__(self) -> str:
        return _short_repr(self)

    def __post_init__(self) -> None:
        check_range("filter_blockage", self.filter_blockage, 0, 0.8)
        check_range("intake_clearance_change_mm", self.intake_clearance_change_mm, -0.28, 0.6)
        check_range("exhaust_clearance_change_mm", self.exhaust_clearance_change_mm, -0.38, 0.6)
        check_range("ignition_delay_change_ms", self.ignition_delay_change_ms, 0, 2)
        check_range("tooth_break_mm", self.tooth_break_mm, 0, 8)
        check_range("tooth_crack_mm", self.tooth_crack_mm, 0, 5)
        for name in ("belt_slip", "belt_wear", "belt_notch", "misfire_rate"):
            check_range(name, getattr(self, name), 0, 1)


@dataclass(frozen=True, repr=False)
class Scenario:
    """One acquisition to simulate. The defaults are a healthy six-cylinder diesel at 1200 rpm and half load.

    Parameters
    ----------
    engine : Engine
        It needs a bore, stroke, rod and compression ratio. `diag_core.engine.PRESETS` has typical ones.
    fuel : {"diesel", "petrol"}, optional
        By default diesel from a compression ratio of 14 upwards.
    rpm : float or tuple of float
        A steady speed, or speeds spread evenly over the record: ``(900, 1800)`` is a run-up.
    load_pct : float
        From 0 to 100.
    motored : bool
        Whether the engine is turned without firing.
    knock_bar : float
        The median amplitude of knock in the chamber.
    seconds : float
        The record's length, up to 120.
    rate_hz : float
        The sample rate of every channel.
    faults : Faults
        What is wrong with the engine.
    channels : tuple of str
        Any of "vibration", "sound", "pressure", "encoder", "index", "wheel" and "cam". The accelerometer and
        the microphone are at the engine's reference cylinder.
    pressure_cylinders : tuple of int, optional
        By default cylinder 2, or the only one. Several are named ``pressure_N``.
    encoder_teeth : int
        The encoder's lines a revolution.
    microphone_m : float
        The microphone's distance from the engine.
    tdc_error_deg : float
        How much later the true TDC comes than the rig file says.
    seed : int
        Picks the acquisition: the weather, the sensors' mounting, the start angle and all noise.
    build_seed : int
        Picks the individual engine: its resonances, tolerances and tooth errors.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.Scenario(rpm=(900, 1800), seconds=5, faults=cs.Faults(filter_blockage=0.4))
    Scenario(rpm=(900, 1800), seconds=5, faults=Faults(filter_blockage=0.4))
    """

    engine: Engine = PRESETS["Six-cylinder truck diesel"]
    fuel: Literal["diesel", "petrol"] | None = None
    rpm: float | tuple[float, ...] = 1200.0
    load_pct: float = 50.0
    motored: bool = False
    knock_bar: float = 0.0
    seconds: float = 2.0
    rate_hz: float = 51_200.0
    faults: Faults = Faults()
    channels: tuple[str, ...] = ("vibration", "sound", "pressure", "encoder", "index")
    pressure_cylinders: tuple[int, ...] | None = None
    encoder_teeth: int = 360
    microphone_m: float = 0.5
    tdc_error_deg: float = 0.0
    seed: int = 0
    build_seed: int = 0

    def __repr__(self) -> str:
        return _short_repr(self)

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

    def acquisition_rng(self, topic: str) -> np.random.Generator:
        """This acquisition's random numbers for one topic. Each topic has its own stream, so none disturbs another."""
        return np.random.default_rng([self.seed, 0, zlib.crc32(topic.encode())])

    def engine_rng(self, topic: str) -> np.random.Generator:
        """The random numbers that are the same in every acquisition of this engine."""
        return np.random.default_rng([self.build_seed, 1, zlib.crc32(topic.encode())])


def _short_repr(settings: Faults | Scenario) -> str:
    """The call that makes ``settings``, without the arguments that are at their default."""
    values = [(field, getattr(settings, field.name)) for field in fields(settings)]
    changed = [f"{field.name}={value!r}" for field, value in values if value != field.default]
    return f"{type(settings).__name__}({', '.join(changed)})"

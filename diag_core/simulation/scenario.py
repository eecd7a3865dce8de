"""What to simulate: an engine, how it runs, what is wrong with it and what is recorded."""

import zlib
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from diag_core.engine import PRESETS, Engine
from diag_core.errors import CrankscopeError, check_range, suggest

CHANNELS = ("vibration", "sound", "pressure", "encoder", "index", "wheel", "cam", "current")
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
    misfire_span_s : tuple of float, optional
        The times between which they misfire. By default throughout.
    tick : float
        An impact on the cylinder head once a cycle, as a multiple of a normal valve seating.
    bearing_knock : float
        A duller impact on the block once a revolution, as a multiple of a normal valve seating.
    impact_cylinder : int, optional
        The cylinder that ticks or knocks. By default the reference cylinder.
    tick_deg, bearing_knock_deg : float
        Where each comes, in that cylinder's own angle.
    belt_squeal_pa : float
        The amplitude at 1 m of a chirp that comes once a turn of the belt.
    whine_pa, whine_ratio : float
        The amplitude at 1 m of an accessory's tone, and its frequency as a multiple of the crank's.
    compression_loss : float
        About the fraction of its compression pressure that one cylinder loses through a leak, up to 0.8.
    compression_cylinder : int, optional
        That cylinder. By default the reference cylinder.
    cam_shift_deg : float
        How many crank degrees late the camshaft runs, with its valves and its sensor.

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
    misfire_span_s: tuple[float, float] | None = None
    tick: float = 0.0
    bearing_knock: float = 0.0
    impact_cylinder: int | None = None
    tick_deg: float = 130.0
    bearing_knock_deg: float = 20.0
    belt_squeal_pa: float = 0.0
    whine_pa: float = 0.0
    whine_ratio: float = 13.7
    compression_loss: float = 0.0
    compression_cylinder: int | None = None
    cam_shift_deg: float = 0.0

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
        for name in ("tick", "bearing_knock", "belt_squeal_pa", "whine_pa"):
            check_range(name, getattr(self, name), 0, 100)
        for name in ("tick_deg", "bearing_knock_deg"):
            check_range(name, getattr(self, name), 0, 720)
        check_range("whine_ratio", self.whine_ratio, 0.1, 500)
        check_range("compression_loss", self.compression_loss, 0, 0.8)
        check_range("cam_shift_deg", self.cam_shift_deg, -30, 30)
        if self.misfire_span_s:
            check_range(
                "the end of misfire_span_s", self.misfire_span_s[1], self.misfire_span_s[0], MAX_SECONDS
            )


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
        Any of "vibration", "sound", "pressure", "encoder", "index", "wheel", "cam" and the starter's
        "current". The accelerometer and the microphone are at the engine's reference cylinder.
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
    starter : bool
        Whether the engine is cranked on its starter without firing. Give a cranking ``rpm``, such as 200.
    hunting_pct, hunting_hz : float
        The RMS swing of the speed as the governor hunts, and about how often it swings.
    ignition_clicks : float
        The peak of the click that a spark induces in the microphone's lead, as a multiple of the sound's RMS.
    click_cylinders : tuple of int, optional
        The cylinders whose sparks are picked up. By default the reference cylinder.
    low_cut_hz : float
        The corner of a phone's high-pass filter on the sound. 0 is none.
    gain_control_s : float
        The release time of a phone's automatic gain control on the sound. 0 is none.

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
    starter: bool = False
    hunting_pct: float = 0.0
    hunting_hz: float = 0.6
    ignition_clicks: float = 0.0
    click_cylinders: tuple[int, ...] | None = None
    low_cut_hz: float = 0.0
    gain_control_s: float = 0.0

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
        check_range("hunting_pct", self.hunting_pct, 0, 10)
        check_range("hunting_hz", self.hunting_hz, 0.05, 5)
        check_range("ignition_clicks", self.ignition_clicks, 0, 100)
        check_range("low_cut_hz", self.low_cut_hz, 0, 1000)
        check_range("gain_control_s", self.gain_control_s, 0, 10)
        if "current" in self.channels and not self.starter:
            raise CrankscopeError("a starter's current flows only while cranking", "Give starter=True")
        if min(self.seed, self.build_seed) < 0:
            raise CrankscopeError("the seed is negative", "Give a whole number from 0 upwards")
        faulty = (
            *self.faults.misfiring,
            self.clearance_cylinder,
            self.impact_cylinder,
            self.leaking_cylinder,
        )
        for cylinder in (*faulty, *self.tapped_cylinders, *(self.click_cylinders or ())):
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

    @property
    def impact_cylinder(self) -> int:
        return self.faults.impact_cylinder or self.engine.reference_cylinder

    @property
    def leaking_cylinder(self) -> int:
        return self.faults.compression_cylinder or self.engine.reference_cylinder

    @property
    def unfired(self) -> bool:
        return self.motored or self.starter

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

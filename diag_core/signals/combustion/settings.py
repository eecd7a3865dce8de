"""A user's choices in a combustion analysis, and the tuned constants of each stage with their reasons."""

from dataclasses import dataclass
from typing import Literal, get_args

from diag_core.errors import CrankscopeError, check_range, suggest

Pegging = Literal["auto", "polytropic", "intake", "none"]
PEGGINGS: tuple[Pegging, ...] = get_args(Pegging)
GAMMA_LIMITS = (1.1, 1.7)
INTAKE_LIMITS_BAR = (0.05, 10.0)
KNOCK_THRESHOLD_LIMITS_BAR = (0.01, 100.0)


@dataclass(frozen=True)
class CombustionSettings:
    """The choices in a combustion analysis.

    Parameters
    ----------
    pegging : {"auto", "polytropic", "intake", "none"}
        How each cycle gets its absolute level. ``auto`` takes ``intake`` where the record has the condition
        ``intake_bar``. Otherwise it keeps a table that is already pegged, fits the compression stroke where the
        rig allows, and takes ``intake`` as a last resort.
    intake_bar : float, optional
        The absolute pressure at the end of the intake stroke, for ``intake`` pegging. By default the record's
        condition of that name, or else 1.
    gamma : float, optional
        The ratio of specific heats for the heat release. By default the compression's measured exponent.
    knock_band_hz : tuple of float, optional
        By default from below the chamber's first resonance, which the bore sets, to 25 kHz or as far as the
        sampling allows.
    knock_threshold_bar : float, optional
        The amplitude above which a cycle knocks. By default 0.5 bar, or four times the noise if that is more.
    """

    pegging: Pegging = "auto"
    intake_bar: float | None = None
    gamma: float | None = None
    knock_band_hz: tuple[float, float] | None = None
    knock_threshold_bar: float | None = None

    def __post_init__(self) -> None:
        if self.pegging not in PEGGINGS:
            raise CrankscopeError(f"there is no pegging '{self.pegging}'", suggest(self.pegging, PEGGINGS))
        if self.intake_bar is not None:
            check_range("the intake pressure in bar", self.intake_bar, *INTAKE_LIMITS_BAR)
        if self.knock_threshold_bar is not None:
            check_range("the knock threshold in bar", self.knock_threshold_bar, *KNOCK_THRESHOLD_LIMITS_BAR)
        if self.gamma is not None:
            check_range("gamma", self.gamma, *GAMMA_LIMITS)


@dataclass(frozen=True)
class PressureSettings:
    """Placing a pressure sensor in the cycle, and checking its signal. Angles are from firing TDC."""

    typical_cycles: int = 100
    """The mean cycle that sets the pegging comes from this many, so its cost does not grow with the record."""
    coarsest_deg: float = 0.5
    finest_deg: float = 0.05
    """Samples in angle are analysed as they are, unless their step is outside these limits."""
    ripple_teeth: int = 8
    """The fewest marks a revolution that follow the speed ripple within a cycle."""
    needed_deg: float = 60.0
    """Every cycle must have values this far to either side of TDC, where the peak and the steepest rise lie."""
    peak_window_deg: tuple[float, float] = (-10.0, 50.0)
    """Where a working cylinder's pressure can peak. A peak elsewhere means a wrong TDC or cylinder number."""
    median_fraction: float = 0.38
    """Cylinder pressure is low for most of the cycle: its median lies in this lowest fraction of its range."""
    clipped_deg: float = 5.0
    """A true peak does not hold one value for this long."""
    drift_deg: float = 4.0
    """A peak that moves further than this, steadily through a record, shows that encoder counts are lost or added."""
    slope_deg: float = 1.0
    """The rate of rise is taken over this span, as it is usually quoted."""
    pegged_within_bar: float = 0.5
    """A table whose compression needs less correction than this is taken as already pegged."""
    pegged_intake_bar: tuple[float, float] = (0.2, 5.0)
    """The same without geometry: the intake pressures possible from a shut throttle to high boost."""


@dataclass(frozen=True)
class ThermodynamicSettings:
    """Pegging, heat release and misfires. Angles are from firing TDC."""

    exponent_limits: tuple[float, float] = (1.28, 1.42)
    """The polytropic exponents that a compression can have. A fit beyond them is following a sensor's fault."""
    doubtful_exponent: float = 0.12
    """A fit this far beyond those limits is more than noise, and is reported."""
    valve_ringing_deg: float = 10.0
    """How long the sensor rings after a valve has seated."""
    shut_four_stroke_deg: tuple[float, float] = (-100.0, 110.0)
    shut_two_stroke_deg: tuple[float, float] = (-75.0, 75.0)
    """Where any usual engine's cylinder is shut, for a rig without valve timing."""
    fit_deg: tuple[float, float] = (-110.0, -40.0)
    """The compression is fitted from where the pressure clears the noise to before any ignition."""
    least_fit_deg: float = 20.0
    """A late-closing intake still leaves this much to fit."""
    intake_deg: tuple[float, float] = (-178.0, -165.0)
    """Just after BDC, where the cylinder is at the manifold's pressure."""
    burn_deg: tuple[float, float] = (-50.0, 120.0)
    """The earliest and latest angles at which fuel is taken to burn."""
    smoothing_deg: float = 8.0
    """The heat is averaged over this span to find its least and greatest value, so that noise sets neither."""
    burn_start_pct: float = 2.0
    """A diesel's ignition delay ends when this much has burnt, which is the least that stands clear of noise."""
    misfire_of_swing: float = 0.01
    misfire_of_median: float = 0.1
    """A cycle has misfired if its work is under these fractions of its pressure swing or of the median work."""


@dataclass(frozen=True)
class KnockSettings:
    """Separating the chamber's ringing from the pressure that does work."""

    usual_bore_mm: float = 90.0
    """For a rig without a bore: a car's."""
    sound_speed_m_s: float = 950.0
    """In burnt gas at about 2,400 K."""
    cutoff: float = 0.65
    """The two are split at this fraction of the first resonance, which falls as the gas cools."""
    highest_hz: float = 25_000.0
    """The band covers the chamber's first few modes, and stops below a sensor's own resonance."""
    headroom: float = 1.3
    """The whole band needs samples that carry this multiple of the first resonance, which heat can raise."""
    narrow_from: float = 0.3
    lowest: float = 0.4
    """With slower samples the band starts at this fraction of their rate, but not under this fraction of the
    resonance, where the burn itself would fill it."""
    narrow_reach: int = 16
    """Taps to either side in the high-pass filter for that band: its edge is a sixth of the sample rate wide."""
    window_deg: tuple[float, float] = (-15.0, 60.0)
    """From TDC: where the end gas can ignite and ring."""
    quiet_deg: tuple[float, float] = (-100.0, -25.0)
    """An equally long span of compression, which gives the noise of the same measure."""
    over_noise: float = 4.0
    least_bar: float = 0.5
    """Knock is reported above this multiple of the noise and this amplitude. Normal combustion rings a little."""
    knocking_pct: float = 10.0
    """The share of knocking cycles at which calibration usually sets the knock limit."""


@dataclass(frozen=True)
class IgnitionSettings:
    """Reading ignition and injection channels. Angles are from firing TDC."""

    spark_deg: tuple[float, float] = (-70.0, 40.0)
    """From the advance of a very lean mixture to the retard that heats a catalyst."""
    latest_injection_deg: float = 60.0
    earliest_direct_deg: float = -60.0
    """An earlier injection only prepares the mixture, so no delay is counted from it."""
    edge_s: float = 5e-5
    """A coil's field collapses within this time."""
    ringing_s: float = 5e-4
    """Edges closer together belong to one spark. A coil takes longer than this to charge."""
    chopping_s: float = 1e-4
    """A driver that chops its holding current pauses for less than this. Two injections lie further apart."""
    over_noise: float = 8.0
    of_largest: float = 0.4
    """An edge must exceed this multiple of the noise, and this part of the cycle's largest, or it is crosstalk."""
    open_fraction: float = 0.15
    """Of the signal's height: below a holding current, and below 12 V beside a flyback of 60 V."""


@dataclass(frozen=True)
class TdcSettings:
    """Finding TDC from a motored trace."""

    top_fraction: float = 0.85
    """The peak is fitted above this fraction of the trace's height, where a quartic describes it."""
    peak_jump_deg: float = 2.0
    height_jump: float = 0.1
    """An unfired peak moves less than this angle, and this fraction of its height, between cycles."""
    air_gamma: float = 1.37
    """Of hot compressed air."""
    loss_at_peak: float = 2.0
    """The relative rate of heat loss and blow-by at the peak, over its mean where the volume changes fastest."""
    slope_reach_deg: float = 12.0
    """The slope of log p is fitted this far to either side, which averages out the noise."""
    usual_loss_deg: float = 0.85
    usual_loss_error_deg: float = 0.5
    """The loss angle where it cannot be measured. Engines lie between about 0.4° and 1.3°."""
    credible_loss_deg: tuple[float, float] = (-0.2, 2.5)
    """A measured loss angle outside these means a faulty sensor or a wrong geometry."""
    loss_error_deg: float = 0.15
    loss_error_fraction: float = 0.3
    """The error of a measured loss angle is their sum: a judgement, not calibrated against a TDC probe."""
    converged_deg: float = 0.03
    attempts: int = 3
    """The record is realigned until the offset left is well under its uncertainty. Twice is usually enough."""
    ripple_deg: float = 2.5
    ripple_rpm: float = 1500.0
    """How far a motored single cylinder strays from even rotation, at that speed."""


@dataclass(frozen=True)
class FiredTdcSettings:
    """Finding TDC from a fired cylinder's compression. Angles are from the pressure's peak."""

    start_four_stroke_deg: float = -115.0
    start_two_stroke_deg: float = -80.0
    """The fit starts here, after any usual valve or port has shut."""
    least_deg: int = 45
    """A shorter stretch of compression is nearly an exponential, which fits any TDC."""
    tdcs_deg: tuple[float, float, float] = (-50.0, 12.0, 0.25)
    exponents: tuple[float, float, float] = (1.1, 1.5, 0.01)
    """What is tried: first, last and step. The exponent also absorbs a wrong compression ratio."""
    converged_deg: float = 0.6
    """Realigning moves the estimate by up to two steps of those that are tried."""
    least_error_deg: float = 1.0
    """The uncertainty is what the residual allows, joined with this: the spread of loss angles, and what a
    compression ratio that is 5% off does."""
    ripple_doubles_bar: float = 3.0
    """Each such step of IMEP adds as much speed ripple as compression alone makes, on the simulator's flywheels."""
    full_load_bar: float = 10.0
    """The IMEP assumed for that where the pressure has no unit."""
    doubted_deg: float = 2.0
    """A stated TDC is doubted if the compression's interval misses it by this, or a fifth of a diesel's IMEP."""
    unburnt_until_deg: float = -20.0
    usual_exponent: float = 1.3
    """Where the quick check of a stated TDC ends, so that it sees no burn even if that TDC is 10° late, and
    the exponent that it starts from."""
    earliest_spark_deg: float = -30.0
    """An earlier burn hides too much of the compression to check a TDC by."""
    most_error_deg: float = 5.0
    """With more doubt than this IMEP could be a third off, and TDC is taken as unknown."""


PRESSURE, THERMO, KNOCK, TDC = PressureSettings(), ThermodynamicSettings(), KnockSettings(), TdcSettings()
IGNITION, FIRED_TDC = IgnitionSettings(), FiredTdcSettings()

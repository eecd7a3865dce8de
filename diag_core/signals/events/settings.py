"""The tuned constants of each stage of the event analysis, with the reason for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DetectionSettings:
    """Finding impacts in one sensor, and timing their rising edges."""

    lowest_band_hz: float = 1000.0
    """The centre of the first band. Below it an envelope is too slow to time an impact."""
    band_ratio: float = 1.5
    band_count: int = 9
    """With `band_ratio`, the centres reach 26 kHz, past a stud-mounted accelerometer's range."""
    band_width: float = 0.3
    """A band's standard deviation in frequency, as a fraction of its centre. Neighbouring bands overlap."""
    top_fraction: float = 0.35
    """The highest centre, as a fraction of the sample rate, so that the band's skirt stays below Nyquist."""
    whitening_memory_s: float = 2e-3
    """The length of the linear predictor that removes ringing: about one ring-down."""
    whitened_width: float = 0.8
    """The whitened band has little ringing left, so it can be much wider and sharper in time."""
    seating_hz: float = 4000.0
    """Steel striking steel rings above this."""
    combustion_hz: float = 6000.0
    """Combustion noise lies below this."""
    min_cycles: int = 5
    """With fewer, a chance peak of noise looks like an impact in the mean envelope."""
    stuck_fraction: float = 1e-3
    """A channel that varies by less than this fraction of its value is dead."""
    smoothing_deg: float = 0.4
    """The least smoothing before edges are sought, so that one ragged edge counts once."""
    max_lag_deg: float = 2.5
    """How far one cycle's edge may lie from the mean's: valve-train backlash and piston slap stay within it."""
    beat_s: float = 1e-3
    whitened_beat_s: float = 0.4e-3
    """An edge must exceed everything this long before it. The beats of a ring-down do not."""
    faint_db: float = 1.5
    """Edges this far below the detection threshold are kept, so that another record's can be paired with them."""
    build_up_s: float = 25e-6
    """How far a change in the ringing moves the top of an edge in the sharpest band. Its foot moves less."""
    lobe_s: float = 200e-6
    shock_lobe_s: float = 1.2e-3
    """The spacing of the ringing's lobes. The weaker an edge, the likelier that the second lobe was timed."""
    level_s: float = 1e-3
    """An impact's level is measured over this time, which holds most of its energy."""
    same_impact_deg: float = 1.2
    """Edges in different bands are one impact within this angle, plus the slower band's blur."""
    shock_window_deg: tuple[float, float, float] = (-16.0, -8.0, 28.0)
    """From firing TDC: the start and end of the quiet before combustion, and the latest that it peaks."""
    scatter_rise_db: float = 10.0
    """Below this rise, single cycles are too noisy to time, so no scatter is reported."""


@dataclass(frozen=True)
class MatchingSettings:
    """Assigning impacts to scheduled events, and pairing them between two records."""

    max_shift_deg: float = 32.0
    """How far a seating is sought from where it is due. A clearance fault moves it less than the cam's ramp."""
    due_error_deg: float = 3.0
    """How well the rig's nominal timing stands in for an event that the baseline does not show."""
    own_rise_deg: float = 1.5
    """A rise this close to TDC or to a seating belongs to that impact, not to combustion."""
    arrival_db: float = 3.0
    """An event counts as having moved onto a neighbour only if that place has doubled in power."""
    opening_db: float = 14.0
    """The most rise that a valve's opening may claim, since it strikes more softly than its seating."""
    injection_deg: tuple[float, float] = (-25.0, -1.5)
    """Where an injector's needle strikes, from firing TDC."""
    resolution_deg: float = 3.0
    resolution_s: float = 0.3e-3
    """Two impacts can be told apart only if both this angle and this time lie between them."""
    ringing_s: float = 3e-3
    """How long an impact's ringing can mask or bend another's edge."""
    combustion_deg: float = 12.0
    """How long combustion's rise lasts. An impact within it disturbs its timing."""


@dataclass(frozen=True)
class SensorTolerance:
    """How the travel time to one kind of sensor differs between acquisitions."""

    path_s: float
    """Of one event against the others: 15 mm more of iron, or 20 mm more of air."""
    common_s: float
    """Of all events together: the mount's own delay, or a microphone put back 70 mm off."""
    travel_s: float
    """Travel time that the rig file does not remove. It is a different angle at a different speed."""


@dataclass(frozen=True)
class ReferenceTolerance:
    """The error of the crank angle from one kind of reference."""

    event_deg: float
    """At one event."""
    common_deg: float
    """At all events together."""


@dataclass(frozen=True)
class Tolerances:
    """Standard deviations of the difference between two healthy acquisitions.

    They are reasoned from the physics, not fitted to an engine. Several baselines refine them.
    """

    seating_deg: float = 0.06
    """A few micrometres of valve clearance, from temperature."""
    vibration: SensorTolerance = SensorTolerance(5e-6, 20e-6, 150e-6)
    sound: SensorTolerance = SensorTolerance(60e-6, 200e-6, 500e-6)
    encoder: ReferenceTolerance = ReferenceTolerance(0.03, 0.25)
    wheel: ReferenceTolerance = ReferenceTolerance(0.08, 0.3)
    pulse: ReferenceTolerance = ReferenceTolerance(0.4, 0.5)
    other_reference: ReferenceTolerance = ReferenceTolerance(0.8, 3.0)
    """An angle that is estimated from the signals, or anchored on a mark."""
    level_db: float = 2.0
    """One event's level against the others', from the mount's resonance and the valve turning on its seat."""
    faint_level_db: float = 6.0
    """The same, where the background is as strong as the event."""
    gain_db: float = 3.0
    """The sensor's gain, where too few other events show it."""
    load_deg: float = 1.5
    load_reversal_db: float = 3.5
    load_combustion_db: float = 2.0
    """How unevenly a change of load moves the cylinders' piston reversal and combustion."""
    prior_seatings: int = 12
    prior_baselines: int = 4
    """The weight of these tolerances against the observed scatter, in seatings and in baselines."""
    false_alarm_rate: float = 0.05
    """The chance that a healthy repeat shows any significant change, if it scatters as much as allowed."""
    other_speed: float = 0.05
    """A baseline whose speed differs by more than this fraction widens the intervals enough to be noted."""


DETECTION, MATCHING, TOLERANCES = DetectionSettings(), MatchingSettings(), Tolerances()

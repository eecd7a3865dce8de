"""The thresholds of the quality checks, each with its reason. Those for mains hum are in `signals.hum`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CheckSettings:
    # Clipping
    min_clipped: int = 5
    """Fewer equal samples at an extreme happen by chance in a quantised signal."""
    hard_pile_up: float = 4
    """A hard limit holds this many times the samples of any level just inside it. A sine's crest reaches 2.4."""
    soft_band: float = 0.01
    """A limit with noise on it is taken as this thick, as a fraction of the signal's span."""
    soft_pile_up: float = 6
    """Samples are this many times denser in that band than in the next three. A sine's reach 3."""
    min_soft_clipped: int = 30
    """Enough samples in the band for that ratio to be more than counting noise."""

    # Dead channels, dropouts and stuck channels
    dead_steps: int = 4
    """A channel that spans no more converter steps than this shows only the converter's own noise."""
    min_flat: int = 16
    """Shorter runs of equal samples are common in quantised signals."""
    flat_context: int = 48
    """Samples on each side of a flat run that show whether the signal was live there."""
    min_live_levels: int = 8
    """A live signal takes at least this many values in that context. A coarse staircase takes fewer."""
    flat_by_chance: float = 1e-24
    """A flat run is a fault if it is less likely than this. It is so low because repeats come in clusters."""
    stuck_s: float = 0.25
    """A shorter run at the limit is a clipped crest, and a shorter silence at an end is a codec's padding."""
    min_wheel_teeth: int = 8
    """With fewer teeth, long flat stretches between pulses are normal."""
    lost_teeth: float = 5
    """A wheel's signal has dropped out where it is flat for this many times its usual longest flat."""

    # The clock
    step_tolerance: float = 0.25
    """A time step this far from the usual one is uneven. A lost sample changes it by 1."""
    rpm_margin: float = 1.15
    """How far outside ``rpm_range`` a speed must be to cast doubt on the rate. Ranges are given roughly."""
    max_rate_error: float = 3.0
    """The largest factor by which the rate is suspected of being wrong, from sound, vibration or pressure."""
    min_score_ratio: float = 1.1
    """Half or twice the true speed can score a few percent above it, which must not count as a wrong rate."""

    # Proposing a rig
    impact_kurtosis: float = 6.0
    """Twice that of noise. A casing's ringing is peakier than this and above `impact_hz`."""
    impact_hz: float = 1200.0
    """What reaches a microphone is seldom both so peaky and so high."""
    same_peak_deg: float = 30.0
    """Cycles of one cylinder peak this close together. Different cylinders do not."""
    engine_rpm: tuple[float, float] = (50.0, 12_000.0)
    """From slow cranking to a motorcycle's limit. Of several readings, those outside are not offered."""
    slow_cranking_rpm: float = 110.0
    """An unknown pattern that alone gives less is more likely two revolutions that ripple made differ."""
    most_readings: int = 4
    max_cam_teeth: int = 9
    """A pattern of more teeth is a crank wheel's, unless it is a known distributor's."""
    max_distributor_teeth: int = 25
    """A finer wheel does not fit on a camshaft."""
    ratio_tolerance: float = 0.02
    """The part of a cycle by which a cam's edge may wander."""
    firing_ripple: float = 0.02
    """The part by which the speed must swing for its ripple to count the compressions."""
    firing_torque: float = 0.7
    """The firing order's torque is at least this part of the largest, which may be one of its harmonics."""
    tooth_error_deg: float = 0.08
    runout_deg: float = 0.5
    """A wheel's own errors can mimic a swing of this much at any whole order, and of this much at order 1."""
    jitter_deg: float = 0.04
    """A smaller swing at any order may be noise."""
    max_sector_teeth: int = 30
    """A production wheel has at most 60 teeth, so a longer pattern is no half or third of one."""

    # Shortcuts to the label
    folds: int = 10
    """Of the cross-validation. Up to ten times this many groups are held out one by one instead."""
    max_neighbours: int = 15
    """Enough to average out overlapping classes, and few enough to stay local."""
    min_gain: float = 0.3
    """An accuracy matters from this fraction of the way between chance and perfect."""
    min_f1: float = 0.85
    """One label is given away, even among many, where its own F1 reaches this."""
    permutations: int = 399
    """A score must beat all but one of this many shuffled labellings, so p is at most 0.005."""
    max_anova_p: float = 0.001
    """A handful of records allow too few permutations, but a gap far wider than their scatter still counts."""
    min_joint_gain: float = 0.05
    """Offset and level are reported together only where that adds this much accuracy to either alone."""


SETTINGS = CheckSettings()

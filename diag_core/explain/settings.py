"""The tuned constants of an explanation, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExplanationSettings:
    # How much work is done
    max_windows: int = 300
    """A longer record is mapped on this many windows, evenly spread. A mean map has settled by then."""
    pairs: int = 12
    """Cycles that are perturbed: as many as the healthy examples that a model keeps. Time windows hold many
    cycles each, so half as many are used."""
    angle_cells: int = 72
    band_cells: int = 21
    """Occlusion and deletion work on cells of 10°, about half an event, or of three mel bands."""
    path_steps: int = 16
    """Steps of integrated gradients. Their sum then matches the change of the score within about 1%."""
    bootstrap_resamples: int = 400
    """Leaves ten resamples beyond each end of a 95% interval."""

    # Regions
    ring_down_s: float = 3e-3
    """An event's window stays open while the engine block rings after the impact."""
    unknown_distance_m: float = 1.0
    """A microphone whose distance the rig does not give may be this far away."""
    coincidence_deg: float = 8.0
    coincidence_s: float = 1.2e-3
    """Events closer than either count as one, because the first is still ringing loudly."""
    widest_gap_deg: float = 40.0
    """Angles that belong to no event are cut into pieces about as wide as an event's window."""
    bands_per_region: int = 4
    """Wide enough to hold a tone together with its leakage into neighbouring mel bands."""

    # Replacing a region
    taper_cycles: float = 4 / 720
    """A splice fades over this fraction of a cycle, because a step would sound like an impact."""
    gain_segments: int = 20
    gain_octaves: int = 7
    """A baseline's gain is a median over this grid, which neither one loud event nor a hum can move."""
    min_octave_power: float = 1e-5
    """An octave with a smaller fraction of the power says nothing about a sensor's gain."""

    # When evidence is claimed
    min_evidence: float = 2.0
    """In log-odds, as from 27% to 73%. Less is too weak to divide among regions."""
    min_fall_part: float = 0.02
    """A region with a smaller part of the total evidence is not worth naming."""
    consistent_quantile: float = 0.25
    consistent_part: float = 0.25
    """A fall counts only if three pairs in four show a quarter of its mean. A fall against only some baselines
    tells recordings apart, not classes."""
    notable_ratio: float = 3.0
    notable_share: float = 0.15
    """A region stands out from this multiple of its chance share. One of fifty small regions may reach that
    by luck, so it needs this share too."""
    majority_share: float = 0.5
    majority_ratio: float = 1.5
    """A group of regions holds most of the evidence if it has over half, and clearly more than chance."""

    # Maps and their tests
    smoothing_cycles: float = 5 / 720
    """Integrated gradients oscillate with the signal, so they are averaged over this fraction of a cycle."""
    random_orders: int = 3
    deletion_margin: float = 0.1
    """A map beats the mean of the random orders if the area under its deletion curve is this much smaller."""
    alike_correlation: float = 0.7
    """Two maps that correlate this well share half their variance, and tell the same story."""
    folded_bins: int = 24
    """Bins of 30°. A log-mel frame blurs more than that, so finer bins would show nothing new."""
    min_folded_windows: int = 3
    """With fewer windows, dividing by the mean of each frame would remove the pattern itself."""
    folded_contrast: float = 1.15
    """A folded map has a peak from this multiple of its mean."""

    # Shortcuts
    hum_harmonics: int = 7
    """Mains hum is replaced together with its harmonics, up to 350 or 420 Hz."""
    hum_power_ratio: float = 4.0
    """A class lacks a line if the record has this many times its fraction of the power there: 6 dB."""
    notable_part: float = 0.25
    decisive_part: float = 0.4
    """Parts of the total evidence. A shortcut is reported from the first, and from the second no event is claimed."""
    decisive_line_part: float = 0.7
    """The same as `decisive_part`, for a steady line that could also be an engine order."""


SETTINGS = ExplanationSettings()

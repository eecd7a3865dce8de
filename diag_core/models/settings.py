"""The thresholds and priors that a verdict rests on.

A model keeps the values that it was trained with, so an edit here changes new models only.
"""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from diag_core.models.default.priors import OWN_ENGINE_DB, SHIFT_CELLS, SPREAD_DB


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class EnvelopePriors(_Settings):
    """How band envelopes differ between healthy recordings, in natural logarithms of power."""

    spread: dict[str, PositiveFloat] = {"floor": 0.25, "cylinders": 0.25, "spectrum": 0.55}
    """The standard deviation of each statistic that covers the whole cycle."""
    shared_variance: float = 0.25
    """Of ringing and load, which change alike in all cylinders."""
    ringing_cells: PositiveFloat = 0.75
    load_cells: PositiveFloat = 4.0
    """The widths over which those two changes are correlated."""
    load_between_events: float = 0.2
    """How much of the change with load is left between events."""
    event_variance: float = 0.04
    event_cells: PositiveFloat = 3.0
    """Of one event's own level, and the width of an event."""
    cell_variance: PositiveFloat = 0.015
    """Of a single cell between events."""
    shift_cells: float = SHIFT_CELLS
    """How well TDC repeats."""


class VerdictSettings(_Settings):
    """Stored in every checkpoint."""

    thresholds: dict[str, PositiveFloat] = {
        "event": 3.2,
        "burst": 5.4,
        "stroke": 5.2,
        "floor": 3.1,
        "cylinders": 2.0,
        "spectrum": 2.0,
        "evenness": 3.0,
        "rhythm": 3.0,
        "timbre": 2.0,
        "misfire": 3.0,
        "impacts": 3.0,
    }
    """The lowest anomaly threshold of each statistic, however alike the training records were."""
    threshold_sigmas: float = 3.5
    """A threshold also lies this many standard deviations above the scores of held-out acquisitions."""
    few_acquisitions: float = 0.25
    """A threshold widens by this over the number of acquisitions, since few give a poor class mean."""
    other_load: PositiveFloat = 1.6
    """At an untaught speed or load, the thresholds of what those change are this much wider."""
    other_engine: PositiveFloat = 1.4
    """A few engines understate how much the next one can differ, so its thresholds are this much wider."""
    prior_acquisitions: PositiveFloat = 2.0
    """A prior variance counts as this many acquisitions."""
    envelopes: EnvelopePriors = EnvelopePriors()
    any_engine_db: dict[str, float] = SPREAD_DB | {"evenness": 3.5, "rhythm": 8}
    own_engine_db: dict[str, float] = OWN_ENGINE_DB | {
        "evenness": 3.25,
        "firing": 4,
        "rhythm": 2.5,
        "timbre": 1.5,
        "tones": 2,
    }
    """The prior standard deviation of each group of order levels: between engines, and on one engine."""
    misfire_db: PositiveFloat = 1.0
    skewness: PositiveFloat = 0.2
    """On one engine, the prior standard deviation of the lines between the firing orders, and of a band's skewness."""
    same_engine_db: PositiveFloat = 3.0
    """Recordings of one engine and microphone differ by less than this in timbre, as a root mean square."""
    like_speed: PositiveFloat = 0.1
    like_load_bar: PositiveFloat = 2.0
    """A baseline compares a record with those nearest in speed and load, and any this much further away."""
    fewest_like: PositiveInt = 4
    """It takes further loads until it has this many, since fewer cannot tell a fault from a remounted sensor."""
    shortest_confirmed_s: float = 3.0
    """The health check often misses the engine in a shorter record. A model that knows the sound then goes on."""
    tone_weight: float = 0.6
    """The largest of many tones stands out by chance, so it counts for less than the timbre's mean."""
    notable: float = 0.8
    """From this fraction of its threshold, an anomaly is mentioned."""
    steepness: PositiveFloat = 12.0
    """How fast confidence grows with the margin from the anomaly threshold: to 90% at 1.2 times it."""
    assumed_errors: PositiveFloat = 1.0
    """Confidence is at most what a clean record on n cases proves, if this many errors and as many successes are
    assumed besides. With 1 that is Laplace's rule of succession, (n + 1) / (n + 2)."""
    no_claim: float = Field(default=0.5, ge=0, le=1)
    """The confidence of a baseline's healthy, and the most for a healthy that another finding contradicts."""
    speed_margin: float = 0.05
    load_margin: float = 0.1
    load_margin_bar: float = 0.3
    """How far outside the training range a speed or load may lie without a caution: as fractions, and in bar."""
    far_speed: PositiveFloat = 1.35
    """Another engine that runs this many times faster or slower than any in training is unknown."""
    intermittent_probability: float = 0.9
    intermittent_fraction: float = 0.1
    """Another class is mentioned if it is this probable in this fraction of a record, and in two steps or more."""
    intermittent_ratio: PositiveFloat = 1.3
    """One step scatters more than a whole record, so in a baseline it counts from this many times the threshold."""

"""Whether a cylinder compresses less than the others while the engine cranks."""

import numpy as np

from diag_core.health.registry import Finding, Outcome, Picture, Series, checks
from diag_core.indicators import Subject
from diag_core.indicators.workshop import COMPRESSION, compression_of
from diag_core.signals.compression import LIMIT_PCT, RelativeCompression

SOURCES = {"speed": "crank speed", "current": "the starter's current"}
TRACE_TITLES = {"speed": "Speed (rpm)", "current": "Starter current"}
LETTERS = "TDC is not known, so the cylinders are lettered in firing order."


@checks("Relative compression", "compression")
def check_compression(subject: Subject) -> Outcome:
    found = subject.analysis(compression_of)
    findings = [
        Finding(
            "compression",
            "fault",
            f"{low_sentence(found, place)} Confirm it with a gauge or a leak-down test.",
            {COMPRESSION.key: float(found.percent[place]), "source": found.source},
            found.cylinders[place],
        )
        for place in np.flatnonzero(found.low).tolist()
    ]
    names = [f"Cylinder {cylinder}" for cylinder in found.cylinders]
    bars = [Series("Compression", names, np.where(found.low, np.nan, found.percent), "bars")]
    if findings:
        bars.append(Series("Low", names, np.where(found.low, found.percent, np.nan), "bars", True))
    trace = Series("While cranking", found.time_s, found.trace)
    return Outcome(
        " ".join([range_sentence(found), *method_notes(found)]),
        tuple(findings),
        (
            Picture("In firing order", "Compression (% of the best)", tuple(bars)),
            Picture("Time (s)", TRACE_TITLES[found.source], (trace,)),
        ),
    )


def low_sentence(found: RelativeCompression, place: int) -> str:
    return (
        f"Cylinder {found.cylinders[place]} has low compression: about {found.percent[place]:.0f}% of the best "
        "cylinder's."
    )


def range_sentence(found: RelativeCompression) -> str:
    unsure = not found.low.any() and found.shortfall_pct.max() > LIMIT_PCT
    return f"The cylinders' compression ranges from {found.percent.min():.0f} to 100%." + (
        " The cycles scatter too much to call any of them low: crank for longer." * bool(unsure)
    )


def method_notes(found: RelativeCompression) -> list[str]:
    """What the result rests on."""
    count, notes = len(found.cylinders), [LETTERS] * isinstance(found.cylinders[0], str)
    if found.counted and found.source == "speed":
        notes.append(f"The speed dips {count} times a cycle, so that is taken as the number of cylinders.")
    elif found.counted:
        notes.append(f"With no rig, {count} cylinders are assumed, and the speed rests on that.")
    return [
        f"It comes from {SOURCES[found.source]} over {found.cycles} cycles at {found.rpm:.0f} rpm. A cylinder is "
        f"low {LIMIT_PCT:g}% below the median of the others, and a loss that all share does not show.",
        *notes,
    ]

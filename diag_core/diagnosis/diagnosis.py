"""A model's prediction on a record, with the evidence for it. The verdict itself is `Model.predict`'s."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from diag_core.diagnosis import wording
from diag_core.diagnosis.evidence import Change, Profile, leading_change, profiles
from diag_core.engine import Engine, Rig, load_rig
from diag_core.errors import CrankscopeError
from diag_core.features import OperatingPoint
from diag_core.features.envelopes import CELLS
from diag_core.models.anomaly_statistics import STATISTICS
from diag_core.models.checkpoint import as_model
from diag_core.models.model import Model
from diag_core.models.novelty import AnomalyScore
from diag_core.models.prediction import Caution, Prediction, Timeline
from diag_core.progress import Progress, silent
from diag_core.records import Record
from diag_core.scoring.scorecard import UNKNOWN

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

NEIGHBOURS = 3


@dataclass(frozen=True)
class Anomaly:
    """The way in which a record differs most from a class."""

    ratio: float
    """As a multiple of the anomaly threshold."""
    notable: bool
    statistic: str
    channel: str
    angle_deg: float | None
    """Where, if it is at one place in the cycle."""

    @property
    def meaning(self) -> str:
        return STATISTICS[self.statistic]


@dataclass(frozen=True)
class Neighbour:
    name: str
    label: str


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The verdict on one record, and the evidence for it.

    Attributes
    ----------
    verdict : str
        A class of the model, or ``unknown``.
    confidence : float
        How far to trust the verdict, from 0 to 1. A baseline's healthy claims nothing, and has 0.5.
    margin : float or None
        For a baseline, the part of its anomaly threshold that is left. It is negative beyond the threshold.
    smallest_changes : dict
        For a record that a baseline passes, the least size of each kind of change that it would have flagged.
    compared_with : tuple of str
        A baseline's records of the same engine, nearest in speed and load.
    refusal : str or None
        Why a record in a batch could not be judged. Nothing else is then known.
    probabilities : dict
        Of each class, supposing that the record is one of them.
    from_closest, from_healthy : Anomaly or None
        How it differs most from its closest class, and from the healthy one.
    change : Change or None
        The engine event that differs most from healthy, with its shift and level. It needs a known TDC.
    timeline : Timeline or None
        The probabilities along the record.
    cautions : tuple of Caution
        What to bear in mind. ``doubts`` and ``notes`` give the warnings and the notes as sentences.
    nearest : tuple of Neighbour
        The most alike training acquisitions.
    calibrated : bool
        Whether `confidence` was calibrated on held-out acquisitions.
    healthy : str or None
        The model's healthy class.
    profiles : tuple of Profile
        Each sensor's level along the cycle beside the healthy level, for plotting.
    cycles, seconds
        How much of the record the verdict is pooled over.
    conditions : dict
        The record's conditions, as its manifest or the workspace gives them.
    settled_label : str or None
        What an engineer has confirmed or corrected the record to be.
    file, day, engine, running, simulated, reader_notes
        The record's name, date, engine, speed and load, whether it is simulated, and the notes from reading it.

    Examples
    --------
    >>> import crankscope as cs
    >>> found = cs.load_model("demo.ckpt").diagnose("faulty.flac", rig="rig.toml")
    >>> found.verdict, found.change.event, found.change.cylinder
    ('I19', 'IVS', 6)
    """

    file: str
    verdict: str = UNKNOWN
    confidence: float = 0.0
    refusal: str | None = None
    healthy: str | None = None
    """The model's healthy class."""
    probabilities: dict[str, float] = field(default_factory=dict)
    calibrated: bool = False
    margin: float | None = None
    smallest_changes: dict[str, float] = field(default_factory=dict)
    compared_with: tuple[str, ...] = ()
    cycles: int | None = None
    seconds: float = 0.0
    """What the verdict is pooled over. A model of windows in time counts no cycles."""
    from_closest: Anomaly | None = None
    from_healthy: Anomaly | None = None
    change: Change | None = None
    profiles: tuple[Profile, ...] = ()
    timeline: Timeline | None = None
    cautions: tuple[Caution, ...] = ()
    reader_notes: tuple[str, ...] = ()
    nearest: tuple[Neighbour, ...] = ()
    running: OperatingPoint = field(default_factory=OperatingPoint)
    engine: Engine | None = None
    simulated: bool = False
    conditions: Mapping[str, str] = field(default_factory=dict)
    settled_label: str | None = None
    day: date | None = None
    """When it was recorded, for a trend."""

    @classmethod
    def of(cls, found: Prediction) -> "Diagnosis":
        """It keeps none of the record's samples, so that a batch stays small."""
        card, record, cycles = found.model.card, found.record, found.windows.cycles
        along: tuple[Profile, ...] = ()
        nearest, change = [], None
        if (detector := found.reference) and found.parts is not None:
            nearest = [
                card.scorecard.origins[at]
                for at in detector.nearest(found.parts[0], found.heard)[:NEIGHBOURS]
            ]
            if cycles and card.healthy and found.from_healthy:
                against = (
                    found.parts[0],
                    detector.centre(card.classes.index(card.healthy)),
                    found.from_healthy,
                )
                along = profiles(*against, found.channels)
                change = (
                    None
                    if found.verdict == card.healthy
                    else leading_change(*against, cycles, found.channels)
                )
        return cls(
            record.name,
            found.verdict,
            found.confidence,
            healthy=card.healthy,
            probabilities=found.probabilities,
            calibrated=found.calibrated,
            margin=found.margin,
            smallest_changes=dict(found.smallest_changes.items()),
            compared_with=tuple(one.name for one in detector.records)
            if detector and card.is_baseline
            else (),
            cycles=len(cycles) if cycles else None,
            seconds=float(found.windows.duration_s.sum()),
            from_closest=_largest_anomaly(found.from_closest, found),
            from_healthy=_largest_anomaly(found.from_healthy, found),
            change=change,
            profiles=along,
            timeline=found.timeline,
            cautions=found.cautions,
            reader_notes=tuple(record.notes),
            nearest=tuple(Neighbour(origin.name, origin.label) for origin in nearest),
            running=found.running,
            conditions=record.conditions,
            engine=record.engine if record.rig else None,
            simulated=card.simulated or record.simulated,
        )

    @classmethod
    def refused(cls, file: str, error: CrankscopeError) -> "Diagnosis":
        return cls(file, refusal=error.reason)

    def __repr__(self) -> str:
        return f"<Diagnosis of {self.file}: {wording.verdict_sentence(self)}>"

    @property
    def closest(self) -> str:
        """The most probable of the model's classes."""
        return max(self.probabilities, key=self.probabilities.__getitem__, default=UNKNOWN)

    @property
    def doubts(self) -> tuple[str, ...]:
        return wording.caution_sentences(self.cautions, "warning")

    @property
    def passed(self) -> bool:
        """Whether it is healthy, with no warning against that."""
        return self.verdict == self.healthy and all(one.severity != "warning" for one in self.cautions)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*wording.caution_sentences(self.cautions, "note"), *self.reader_notes)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each step of the timeline."""
        import pandas as pd

        return pd.DataFrame(wording.summary(self)["timeline"])

    def plot(self) -> "go.Figure":
        """The verdict along the record."""
        from diag_core.plots.diagnosis import timeline_figure

        return timeline_figure(self)


def _largest_anomaly(score: AnomalyScore | None, found: Prediction) -> Anomaly | None:
    if score is None:
        return None
    (sensor, statistic), cycles = score.worst, found.windows.cycles
    ratios = score.ratios[sensor, statistic][0]
    angle_deg = (
        float(ratios.argmax() * cycles.engine.cycle_deg / CELLS) if cycles and len(ratios) > 1 else None
    )
    return Anomaly(
        score.overall, score.overall > score.notable, statistic, found.channels[sensor].key, angle_deg
    )


def diagnose(
    checkpoint: Model | str | Path,
    records: Sequence[Record | str | Path],
    *,
    rig: Rig | str | Path | None = None,
    device: str = "auto",
    progress: Progress = silent,
    prepare: Callable[[Path, Rig | None], Record | Path] = lambda path, _: path,
) -> list[Diagnosis]:
    """A diagnosis for each record, in order. ``rig`` serves those given as files.

    ``prepare`` may read a file, to add what is known about it, such as a saved anchor.
    One that cannot be judged is unknown, with its `Diagnosis.refusal`. It is an error only if none can be.
    """
    model = as_model(checkpoint)
    rig = load_rig(rig) if isinstance(rig, str | Path) else rig
    found, errors = [], []
    for done, given in enumerate(records):
        name = given.name if isinstance(given, Record) else str(given)
        progress(done / len(records), f"Diagnosing {Path(name).name}")
        try:
            record = given if isinstance(given, Record) else prepare(Path(given), rig)
            one = model.diagnose(record, rig=rig, device=device)
            day = None if isinstance(given, Record) else _day_of(Path(given))
            found.append(replace(one, file=name, day=day))
        except CrankscopeError as error:
            errors.append(error)
            found.append(Diagnosis.refused(name, error))
    if errors and len(errors) == len(records):
        raise errors[0]
    return found


def day_in(text: str) -> date | None:
    """The first date in ``text`` that is written as 2026-03-14 or 20260314."""
    for parts in re.findall(r"(?<!\d)((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?!\d)", text):
        with suppress(ValueError):
            return date(*map(int, parts))
    return None


def _day_of(path: Path) -> date:
    return day_in(path.name) or date.fromtimestamp(path.stat().st_mtime)

"""`explain_record` and its result: a model's verdict on one record, the evidence behind it, and tests of that."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from diag_core.blas import one_blas_thread
from diag_core.engine import EVENT_NAMES, Rig, event_schedule
from diag_core.errors import CrankscopeError, MissingSettingError, suggest
from diag_core.explain import maps, shortcuts
from diag_core.explain.maps import Deletion, FoldedMap, Map
from diag_core.explain.probe import Attention
from diag_core.explain.question import Question
from diag_core.explain.regions import Share, delay_unknown, leading_share, same_place
from diag_core.explain.removal import Perturbation, Removal, SensorRemoval, remove_regions, remove_sensors
from diag_core.explain.settings import SETTINGS
from diag_core.explain.shortcuts import Shortcut
from diag_core.features import Windows
from diag_core.features.row_store import Rows
from diag_core.features.windows import spread
from diag_core.models.checkpoint import as_model
from diag_core.models.devices import device_for
from diag_core.models.model import Model, ModelCard
from diag_core.models.registry import get_model
from diag_core.records import Record, read_record
from diag_core.signals import align
from diag_core.signals.cycles import Cycles

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

T = TypeVar("T")


@dataclass(frozen=True)
class Note:
    """Something to bear in mind about an explanation. `wording.notes` puts it into words."""

    kind: Literal["unknown distance", "relative angles", "unplaced events", "no angles", "subsampled"]
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A model's verdict on one record, and where in the record its evidence lies.

    Make one with `explain_record`. Each part is computed when it is first asked for, and then kept.

    Attributes
    ----------
    verdict : str
        A class of the model, or ``"unknown"``. It is the verdict that diagnosing the record gives.
    confidence : float
        Confidence in `verdict`, from 0 to 1.
    in_doubt : bool
        Whether the verdict is healthy although a part of the record, or the health check, shows a fault.
    closest : str
        The likeliest of the model's classes, even if the verdict is unknown.
    probabilities : dict of str to float
        The probability of each class, supposing that the record is one of them.
    label : str
        The class whose evidence is explained: `closest`, unless another was asked for.
    events : list of Share
        Each engine event's share of the evidence on each sensor, the largest first.
    leading : Share or None
        The event, gap or frequency band that stands out, if one does.
    shortcuts : list of Shortcut
        Signs that the evidence comes from how the record was made, and not from the fault.
    question, window_count, aligned
        The model, record and classes in question, how many windows the verdict rests on, and their cycles if given.
    """

    question: Question
    verdict: str
    confidence: float
    probabilities: dict[str, float]
    window_count: int
    """How many windows the verdict rests on. A long record is explained on fewer."""
    aligned: Cycles | None = None
    """The record in crank angle, if the caller had it."""
    in_doubt: bool = False
    _computed: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return (
            f"<Explanation of {self.question.record.name!r}: verdict {self.verdict!r} "
            f"(confidence {self.confidence:.2f}), evidence for {self.label!r}{', simulated' * self.simulated}>"
        )

    @property
    def label(self) -> str:
        return self.question.label

    @property
    def closest(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def simulated(self) -> bool:
        return self.question.model.card.simulated or self.question.record.simulated

    @property
    def window_numbers(self) -> np.ndarray:
        """Where each explained window stands among all the record's windows, counted from 1."""
        return spread(self.window_count, len(self.question)) + 1

    @cached_property
    def cycles(self) -> Cycles | None:
        """The record in crank angle, if it can be aligned."""
        with suppress(CrankscopeError):
            return self.question.windows.cycles or self.aligned or align(self.question.record)
        return None

    @cached_property
    def perturbation(self) -> Perturbation:
        return Perturbation.of(self.question)

    @cached_property
    def removal(self) -> Removal:
        """What replacing each region with a baseline does to the model's answer."""
        return remove_regions(
            self.perturbation, self.perturbation.has_evidence and not self.decisive_shortcut
        )

    @cached_property
    def sensors(self) -> list[SensorRemoval]:
        """What replacing each whole sensor does to the model's answer."""
        return remove_sensors(self.perturbation)

    @property
    def events(self) -> list[Share]:
        """Empty unless the model works in crank angle from a known TDC."""
        return [row for row in self.removal.shares if row.event]

    @property
    def leading(self) -> Share | None:
        return leading_share(self.removal.shares)

    @property
    def shortcuts(self) -> list[Shortcut]:
        return [*self._shortcuts_before_removal, *shortcuts.gap_shortcuts(self.removal.shares, self.leading)]

    @property
    def decisive_shortcut(self) -> Shortcut | None:
        """The shortcut because of which no event is claimed, if there is one."""
        return next((found for found in self._shortcuts_before_removal if found.decisive), None)

    @cached_property
    def _shortcuts_before_removal(self) -> list[Shortcut]:
        return [
            *shortcuts.hum_shortcuts(self.perturbation),
            *shortcuts.training_shortcuts(self.question.model.card),
            *shortcuts.spectral_balance_shortcuts(self.perturbation),
        ]

    @property
    def notes(self) -> list[Note]:
        notes = list(_notes_on_angles(self.question))
        if self.window_count > len(self.question):
            notes.append(Note("subsampled", {"explained": len(self.question), "count": self.window_count}))
        return notes

    def map(self, method: str | None = None, layer: str | None = None) -> Map:
        """Compute a saliency map.

        Parameters
        ----------
        method : {"layercam", "gradcam", "integrated-gradients", "attention", "occlusion"}, optional
            By default LayerCAM, or occlusion for a model without layers.
        layer : str, optional
            The layer to map, such as ``"block-2"``. By default the deepest.

        Returns
        -------
        Map
            Its ``values`` by window, sensor and position, and its ``shares`` by region.
        """
        return self._once(
            maps.make_map, self.perturbation, *maps.resolve_method(self.question, method, layer)
        )

    def agrees(self, shown: Map) -> bool:
        """Whether a map points to the same place as the removal, or both single out nothing."""
        highest = leading_share(shown.shares)
        if self.leading is None:
            return highest is None
        return not shown.empty and same_place(self.leading, highest or shown.shares[0])

    def deletion(self, shown: Map) -> Deletion | None:
        """How fast the evidence goes when a map's highest cells are replaced first, against a random order."""
        return self._once(maps.deletion_curves, self.perturbation, shown)

    def randomised(self, shown: Map) -> float | None:
        """The correlation of a map with that of the same model with shuffled weights. It should be low."""
        return self._once(maps.randomisation_correlation, self.perturbation, shown)

    def folded(self, shown: Map) -> FoldedMap | None:
        """A map of time windows averaged by crank angle, if the record can be aligned."""
        if self.question.spec.in_angle or not self.cycles:
            return None
        return self._once(maps.fold, shown, self.cycles)

    def gallery(self, method: str | None = None, layer: str | None = None) -> list[Map]:
        """For each class, its map of one training window that the model keeps."""
        return self._once(_gallery, self.question, *maps.resolve_method(self.question, method, layer))

    @cached_property
    def attention(self) -> Attention:
        return self.question.probe.attention(self.question.features())

    def rows(self, shown: Map | None = None) -> list[dict[str, Any]]:
        """The rows of `to_frame` as plain values."""
        mapped = {(row.name, row.channel): row for row in shown.shares} if shown else {}
        rows, has_events = [], bool(self.events)
        for row in self.removal.shares:
            where = " + ".join([row.name, *row.coincides_with]) if row.event else "gap"
            values = {
                **({"Where": where} if has_events else {}),
                "Span": row.span,
                "Channel": row.channel,
                "Share": row.share,
                "Low": row.low,
                "High": row.high,
                "Chance": row.chance,
                "Fall in log-odds": row.amount,
                "Probability left": self.removal.probability_without(row),
            }
            if shown:
                # The map's own gaps are narrower, so a gap takes the map's sum over the removal's positions.
                same = mapped.get((row.name, row.channel))
                values["Map share"] = same.share if same else shown.share_of(row)
                values["Map chance"] = (same or row).chance
            rows.append(values)
        return rows

    def to_frame(self, shown: Map | None = None) -> "pd.DataFrame":
        """Tabulate the evidence.

        Parameters
        ----------
        shown : Map, optional
            A map whose shares to put beside those of the removal.

        Returns
        -------
        pandas.DataFrame
            A row for each region of each sensor, the largest share first.
        """
        import pandas as pd

        table = pd.DataFrame(self.rows(shown))
        return table.assign(Simulated=True) if self.simulated else table

    def plot(self, method: str | None = None, layer: str | None = None) -> "go.Figure":
        """Draw each sensor's signal, coloured by the mean saliency map.

        Parameters
        ----------
        method, layer : str, optional
            As for `map`.

        Returns
        -------
        plotly.graph_objects.Figure
        """
        from diag_core.plots.explanation import overlay_figure

        return overlay_figure(self, self.map(method, layer), cylinder=self.cylinder)

    @property
    def cylinder(self) -> int | None:
        """The cylinder whose events a figure marks: that of the leading event, else the reference cylinder."""
        if self.leading and self.leading.cylinder:
            return self.leading.cylinder
        return self.cycles.engine.reference_cylinder if self.cycles else None

    def _once(self, compute: Callable[..., T], *arguments: Any) -> T:
        if (key := (compute, *arguments)) not in self._computed:
            self._computed[key] = compute(*arguments)
        return self._computed[key]


@one_blas_thread()
def explain_record(
    checkpoint: Model | str | Path,
    record: Record | Cycles | str | Path,
    *,
    rig: Rig | str | Path | None = None,
    label: str | None = None,
    against: str | None = None,
    device: str = "auto",
) -> Explanation:
    """Explain a model's verdict on one record.

    Each engine event, or frequency band, is replaced in turn by the same part of a healthy training example.
    Its evidence is how far that lowers the model's log-odds of the class.

    Parameters
    ----------
    checkpoint : Model or path
        A trained model with two classes or more.
    record : Record, Cycles or path
        The record to explain.
    rig : Rig or path, optional
        The rig of a record that is given as a path.
    label : str, optional
        The class whose evidence to find. By default the likeliest one.
    against : str, optional
        The class to set it against. By default the healthy class, or else all others together.
    device : str, default "auto"
        Where a network runs, such as ``"cpu"`` or ``"cuda"``.

    Returns
    -------
    Explanation

    Raises
    ------
    CrankscopeError
        If diagnosing would refuse the record, or the model lacks a class that was asked for.

    Examples
    --------
    >>> from diag_core.explain import explain_record
    >>> found = explain_record("demo.ckpt", "faulty.flac", rig="rig.toml")
    >>> found.verdict, found.leading.name
    ('I19', 'IVS 6')
    """
    model = as_model(checkpoint)
    if model.card.is_baseline:
        raise MissingSettingError(
            "this model knows only healthy records, so it has no class to explain",
            "Diagnose the record to see where it departs from them",
            checkpoint if isinstance(checkpoint, str | Path) else None,
        )
    label, against = (name and _known_class(name, model.card) for name in (label, against))
    if label and label == against:
        raise CrankscopeError(f"'{label}' cannot be set against itself", "Choose two classes")
    given = read_record(record, rig) if isinstance(record, str | Path) else record
    found = model.predict(given, device=device)
    ranked = sorted(found.probabilities, key=found.probabilities.__getitem__, reverse=True)
    count = len(found.log_probabilities)
    index = spread(count, SETTINGS.max_windows)
    question = Question(
        model,
        found.record,
        found.spec,
        found.channels,
        _select(found.windows, index),
        found.log_probabilities[index],
        device_for(get_model(model.card.model), device),
        label or next(name for name in ranked if name != against),
        against,
    )
    aligned = given if isinstance(given, Cycles) else None
    return Explanation(
        question, found.verdict, found.confidence, found.probabilities, count, aligned, found.in_doubt
    )


def _known_class(label: str, card: ModelCard) -> str:
    known = card.class_for(label)
    if known is None:
        raise CrankscopeError(f"the model has no class '{label}'", suggest(label, card.classes))
    return known


def _select(windows: Windows, index: np.ndarray) -> Windows:
    values = {each.name: getattr(windows, each.name) for each in fields(windows)}
    arrays = {name: value[index] for name, value in values.items() if isinstance(value, Rows)}
    cycles = windows.cycles and replace(windows.cycles, numbers=windows.cycles.numbers[index])
    return replace(windows, cycles=cycles, **arrays)


def _notes_on_angles(question: Question) -> Iterator[Note]:
    cycles = question.windows.cycles
    if not (cycles and question.spec.in_angle):
        yield Note("no angles")
    elif not cycles.absolute:
        yield Note("relative angles")
    else:
        for channel in filter(delay_unknown, question.channels):
            yield Note("unknown distance", {"channel": channel.key})
        if len(event_schedule(cycles.engine)) < len(EVENT_NAMES) * cycles.engine.cylinders:
            yield Note("unplaced events")


def _gallery(question: Question, method: str, layer: str | None) -> list[Map]:
    gallery, like = [], question.windows
    for label, examples in question.model.examples.items():
        windows = Windows(examples[:1], np.zeros(1), like.duration_s[:1], cycles=like.cycles)
        example = question.rescored(windows=windows, label=label, against=None)
        gallery.append(maps.make_map(Perturbation.of(example, pairs=2), method, layer))
    return gallery

"""A model's answer on one record, what it listened to, and the tests of that. Each part is computed once,
when it is first asked for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from diag_core.engine import Rig
from diag_core.errors import CrankscopeError, MissingSettingError, suggest
from diag_core.evaluation.new_records import known_label
from diag_core.explain.case import Case, windows_to_explain
from diag_core.explain.faithfulness import Deletion, deletion_curves, randomised_likeness
from diag_core.explain.folding import Folded, fold
from diag_core.explain.methods import Map, make_map, settle_choice
from diag_core.explain.removal import Removal, SensorRemoval, remove_regions, remove_sensors
from diag_core.explain.shares import Share, leader
from diag_core.explain.shortcuts import Shortcut, in_colour, in_gaps, in_hum, in_training
from diag_core.explain.swapping import Swap
from diag_core.features import Windows
from diag_core.features.sensors import without_blank_sensors
from diag_core.models.checkpoint import Checkpoint, ModelCard, as_checkpoint
from diag_core.records import Record, read_record
from diag_core.signals import align
from diag_core.signals.cycles import Cycles
from diag_core.training import pick_device

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Explanation:
    case: Case
    given: Cycles | None = None
    """The record in angle, if the caller had it."""
    _made: dict[tuple[Any, ...], Any] = field(default_factory=dict, repr=False)

    @property
    def simulated(self) -> bool:
        return self.case.checkpoint.card.simulated or self.case.record.simulated

    @cached_property
    def cycles(self) -> Cycles | None:
        """The record in crank angle, where it aligns."""
        with suppress(CrankscopeError):
            return self.case.windows.cycles or self.given or align(self.case.record)
        return None

    @cached_property
    def swap(self) -> Swap:
        return Swap.of(self.case)

    @cached_property
    def removal(self) -> Removal:
        return remove_regions(self.swap, self.swap.speaks and self.doubt is None)

    @cached_property
    def sensors(self) -> list[SensorRemoval]:
        return remove_sensors(self.swap)

    @property
    def events(self) -> list[Share]:
        """By removal, the largest first. There are none unless the model sees angles from a known TDC."""
        return [row for row in self.removal.shares if row.event]

    @property
    def lead(self) -> Share | None:
        """The event, gap or band that the removal singles out."""
        return leader(self.removal.shares)

    @property
    def doubt(self) -> Shortcut | None:
        """Why nothing is claimed, if a shortcut is the reason."""
        return next((found for found in self._suspects if found.decisive), None)

    @property
    def shortcuts(self) -> list[Shortcut]:
        return [*self._suspects, *in_gaps(self.removal.shares, self.lead)]

    @cached_property
    def _suspects(self) -> list[Shortcut]:
        swap = self.swap
        return [*in_hum(swap), *in_training(self.case.checkpoint.card), *in_colour(swap)]

    def map(self, method: str | None = None, layer: str | None = None) -> Map:
        """By default LayerCAM at the deepest layer, or occlusion for a model with no layers."""
        choice = settle_choice(self.case.checkpoint.model, method, layer)
        return self._once(make_map, self.swap, *choice)

    def deletion(self, found: Map) -> Deletion | None:
        return self._once(deletion_curves, self.swap, found)

    def randomised(self, found: Map) -> float | None:
        """How well the map correlates with that of the same model with randomised weights."""
        return self._once(randomised_likeness, self.swap, found)

    def folded(self, found: Map) -> Folded | None:
        """A map of time windows in crank angle, where the record aligns."""
        return None if self.case.spec.in_angle or not self.cycles else self._once(fold, found, self.cycles)

    def gallery(self, method: str | None = None, layer: str | None = None) -> list[Map]:
        """For each class, its own map of a training window that the checkpoint keeps."""
        return self._once(_gallery, self.case, *settle_choice(self.case.checkpoint.model, method, layer))

    def _once(self, make: Callable[..., T], *arguments: Any) -> T:
        if (key := (make, *arguments)) not in self._made:
            self._made[key] = make(*arguments)
        return self._made[key]


def explain_record(
    checkpoint: Checkpoint | str | Path,
    record: Record | Cycles | str | Path,
    *,
    rig: Rig | str | Path | None = None,
    label: str | None = None,
    against: str | None = None,
    device: str = "auto",
) -> Explanation:
    """Why the model calls a record ``label``, by default the class that it names, and not ``against``, by
    default the healthy class."""
    chosen = pick_device(device)
    file = None if isinstance(checkpoint, Checkpoint) else checkpoint
    checkpoint = as_checkpoint(checkpoint)
    if len(checkpoint.card.classes) < 2:
        raise MissingSettingError(
            "this model knows only healthy records, so it has no class to explain",
            "Diagnose the record to see where it departs from them",
            file,
        )
    label, against = (name and _known(name, checkpoint.card) for name in (label, against))
    if label and label == against:
        raise CrankscopeError(f"'{label}' cannot be set against itself", "Choose two classes")
    given = read_record(record, rig) if isinstance(record, str | Path) else record
    if isinstance(given, Record) and checkpoint.card.input.tolerant:
        given = without_blank_sensors(given)
    windows, notes = windows_to_explain(given, checkpoint.card.input)
    cycles, source = (given, given.record) if isinstance(given, Cycles) else (None, given)
    return Explanation(Case(checkpoint, source, windows, chosen, label, against, notes), cycles)


def _known(label: str, card: ModelCard) -> str:
    known = known_label(label, card)
    if known is None:
        raise CrankscopeError(f"the model has no class '{label}'", suggest(label, card.classes))
    return known


def _gallery(case: Case, method: str, layer: str | None) -> list[Map]:
    maps = []
    for label, examples in case.checkpoint.examples.items():
        windows = Windows(examples[:1], np.zeros(1), case.windows.duration_s[:1], cycles=case.windows.cycles)
        own = replace(case, windows=windows, asked=label, against=None)
        maps.append(make_map(Swap.of(own, pairs=2), method, layer))
    return maps

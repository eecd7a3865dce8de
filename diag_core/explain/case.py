"""The question to be answered: why this model calls these windows one class and not another."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from scipy.special import log_softmax, softmax

from diag_core.engine import EVENT_NAMES, event_schedule
from diag_core.errors import CrankscopeError, about
from diag_core.explain.regions import Region, angle_regions, band_regions, delay_unknown
from diag_core.features import InputSpec, Windows, cycle_windows, features, sensor_channels
from diag_core.features.windows import spread, time_windows
from diag_core.models.checkpoint import Checkpoint
from diag_core.records import Channel, Record
from diag_core.signals import align
from diag_core.signals.cycles import Cycles
from diag_core.training import log_probabilities

MAX_WINDOWS = 300
"""A longer record is explained on this many windows, evenly spread."""


@dataclass(frozen=True, eq=False)
class Case:
    checkpoint: Checkpoint
    record: Record
    windows: Windows
    device: torch.device
    asked: str | None = None
    """The class to explain, if not the one that the model names."""
    against: str | None = None
    """The class to set it against, if one was chosen."""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.windows.signals)

    @property
    def spec(self) -> InputSpec:
        return self.checkpoint.card.input

    @property
    def classes(self) -> tuple[str, ...]:
        return self.checkpoint.card.classes

    @property
    def unit(self) -> str:
        return "cycle" if self.spec.in_angle else "window"

    @cached_property
    def channels(self) -> list[Channel]:
        return sensor_channels(self.record, self.spec)

    @cached_property
    def log_probabilities(self) -> np.ndarray:
        """(window, class)"""
        return self.score(self.windows.signals, np.arange(len(self)))

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(class,): of the whole record, pooled as for a diagnosis."""
        return softmax(self.log_probabilities.mean(axis=0))

    @property
    def predicted(self) -> str:
        return self.classes[self.probabilities.argmax()]

    @cached_property
    def label(self) -> str:
        """The class that is explained."""
        order = np.argsort(-self.log_probabilities.mean(axis=0), kind="stable")
        return self.asked or next(self.classes[at] for at in order if self.classes[at] != self.against)

    @cached_property
    def rivals(self) -> tuple[str, ...]:
        """What it is set against: the chosen class, else the healthy one, else all others together."""
        one = self.against or self.checkpoint.card.healthy
        return (one,) if one and one != self.label else tuple(n for n in self.classes if n != self.label)

    @property
    def rivals_in_words(self) -> str:
        if len(self.rivals) > 1:
            return "the other classes"
        return "healthy" if self.rivals[0] == self.checkpoint.card.healthy else self.rivals[0]

    @property
    def evidence_for(self) -> str:
        return f"{self.label} rather than {self.against}" if self.against else self.label

    @property
    def contrast(self) -> tuple[int, list[int]]:
        """The label and its rivals, as columns of the model's answer."""
        return self.classes.index(self.label), [self.classes.index(name) for name in self.rivals]

    def features(self, signals: np.ndarray, index: np.ndarray) -> np.ndarray:
        """What the model sees of ``signals``, which stand in the place of the windows ``index``."""
        timing = self.windows.timing
        return features(signals, self.spec, None if timing is None else timing[index])

    def score(self, signals: np.ndarray, index: np.ndarray) -> np.ndarray:
        """(window, class): the calibrated log-probabilities of such signals."""
        scores = log_probabilities(self.checkpoint.model, self.features(signals, index), self.device)
        return log_softmax(scores / self.checkpoint.card.temperature, axis=1)

    def log_odds(self, log_probabilities: np.ndarray) -> np.ndarray:
        """Of `label` against its rivals. They go on rising where a probability has stopped at 1."""
        label, rivals = self.contrast
        return log_probabilities[..., label] - np.logaddexp.reduce(log_probabilities[..., rivals], axis=-1)

    def regions(self, reach: float = 0.0) -> list[Region]:
        """The regions of a map whose positions see ``reach`` points to either side."""
        cycles = self.windows.cycles
        if cycles and self.spec.in_angle:
            return angle_regions(cycles, self.channels, reach * cycles.angle_deg[1])
        return band_regions(self.spec.mel.band_hz, self.channels)


def windows_to_explain(given: Record | Cycles, spec: InputSpec) -> tuple[Windows, tuple[str, ...]]:
    """At most `MAX_WINDOWS` of a record's windows, and what to bear in mind about them."""
    record = given.record if isinstance(given, Cycles) else given
    with about(record.name):
        channels = sensor_channels(record, spec)
        if spec.in_angle:
            cycles = given if isinstance(given, Cycles) else align(record)
            count = len(cycles)
            kept = cycles.numbers[spread(count, MAX_WINDOWS)]
            windows = cycle_windows(replace(cycles, numbers=kept, points=spec.points), spec)
            notes = [
                f"The rig gives no distance for '{channel.key}', so its events may lie later than marked, "
                "and their windows are wider."
                for channel in channels
                if cycles.absolute and delay_unknown(channel)
            ]
            if not cycles.absolute:
                notes.append("Angles are relative, so no event is named.")
            elif len(event_schedule(cycles.engine)) < len(EVENT_NAMES) * cycles.engine.cylinders:
                notes.append(
                    "Events that the rig's valve timing and firing order do not place count as gaps."
                )
        else:
            windows = time_windows([record], spec)
            if not (count := len(windows.signals)):
                raise CrankscopeError(
                    f"it is shorter than the model's window of {spec.window_s:g} s", "Record longer"
                )
            windows = some_windows(windows, spread(count, MAX_WINDOWS))
            notes = ["This model does not see where in the cycle a sound lies, so no event is named."]
    if count > MAX_WINDOWS:
        notes.append(f"{MAX_WINDOWS} of the record's {count} windows were explained, evenly spread.")
    return windows, tuple(notes)


def some_windows(windows: Windows, index: np.ndarray) -> Windows:
    values = {field.name: getattr(windows, field.name) for field in fields(windows)}
    return Windows(**values | {name: v[index] for name, v in values.items() if isinstance(v, np.ndarray)})

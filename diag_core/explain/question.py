"""The question that an explanation answers: why does this model call these windows one class and not another?"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from diag_core.explain.probe import Probe, probe_of
from diag_core.explain.regions import Region, angle_regions, band_regions
from diag_core.features import InputSpec, Windows
from diag_core.features.spec import spectral_features
from diag_core.models.model import Model
from diag_core.records import Channel, Record


@dataclass(frozen=True, eq=False, repr=False)
class Question:
    """A model, the windows of a record to explain, and the classes to contrast."""

    model: Model
    record: Record
    spec: InputSpec
    channels: list[Channel]
    windows: Windows
    log_probabilities: np.ndarray
    """(window, class), calibrated."""
    device: str
    label: str
    """The class that is explained."""
    against: str | None = None
    """The class to set it against, if the user chose one."""

    def __len__(self) -> int:
        return len(self.windows.signals)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.card.classes

    @property
    def unit(self) -> str:
        return "cycle" if self.spec.in_angle else "window"

    @cached_property
    def probe(self) -> Probe:
        return probe_of(self.model.estimator, self.device)

    @property
    def alternatives(self) -> tuple[str, ...]:
        """What `label` is set against: the chosen class, else the healthy one, else all others together."""
        one = self.against or self.model.card.healthy
        return (one,) if one and one != self.label else tuple(n for n in self.classes if n != self.label)

    @property
    def target(self) -> int:
        """The column of `label` in the model's answer."""
        return self.classes.index(self.label)

    @property
    def alternative_columns(self) -> list[int]:
        return [self.classes.index(name) for name in self.alternatives]

    def features(self, signals: np.ndarray | None = None, index: np.ndarray | None = None) -> np.ndarray:
        """The model's input for all windows, or for ``signals`` that take the place of the windows ``index``.

        Perturbed signals never come again, so they are kept out of the disk cache.
        """
        timing = self.windows.timing
        timing = timing if timing is None or index is None else timing[index]
        return spectral_features(self.windows.signals[:] if signals is None else signals, self.spec, timing)

    def score(self, signals: np.ndarray | None = None, index: np.ndarray | None = None) -> np.ndarray:
        """(window, class): the model's log-probabilities of those `features`."""
        return self.model.log_probabilities(self.features(signals, index), self.device)

    def rescored(self, **changes: Any) -> "Question":
        """The same question about other windows, or put to another model."""
        changed = replace(self, **changes)
        return replace(changed, log_probabilities=changed.score())

    def log_odds(self, log_probabilities: np.ndarray) -> np.ndarray:
        """Of `label` against its alternatives. Log-odds keep rising where a probability has saturated at 1."""
        others = np.logaddexp.reduce(log_probabilities[..., self.alternative_columns], axis=-1)
        return log_probabilities[..., self.target] - others

    def regions(self, reach: float = 0.0) -> list[Region]:
        """The regions of a window. Event windows are widened by ``reach`` points on both sides."""
        cycles = self.windows.cycles
        if cycles and self.spec.in_angle:
            return angle_regions(cycles, self.channels, reach * cycles.angle_deg[1])
        return band_regions(self.spec.mel.band_hz, self.channels)

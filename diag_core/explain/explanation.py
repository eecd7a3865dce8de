"""A model's answer on one record, and what it listened to."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from diag_core.datasets.inputs import Windows, cycle_windows, features, sensor_channels, time_windows
from diag_core.engine import EVENT_NAMES, Rig
from diag_core.errors import CrankscopeError, about, suggest
from diag_core.evaluation.new_records import known_label
from diag_core.explain.shares import EventShare, event_shares
from diag_core.models.checkpoint import Checkpoint, ModelCard, load_checkpoint
from diag_core.records import Channel, Record, read_record
from diag_core.signals.cycles import Cycles

MAX_WINDOWS = 300
"""A longer record is explained on this many windows, evenly spread."""
NOTABLE_RATIO = 1.5
"""An event is named only if it has this many times its chance share."""


@dataclass(frozen=True, eq=False)
class Explanation:
    card: ModelCard
    record: Record
    windows: Windows
    features: np.ndarray
    probabilities: np.ndarray
    """(window, class)"""
    label: str
    """The class whose evidence the maps show."""
    maps: np.ndarray
    """The shape of `features`: (window, sensor, point) or (window, band, frame). Each sums to 1, or is empty."""
    notes: tuple[str, ...] = ()

    @property
    def channels(self) -> list[Channel]:
        return sensor_channels(self.record, self.card.input)

    @property
    def predicted(self) -> str:
        return self.card.classes[self.probabilities.mean(axis=0).argmax()]

    @property
    def simulated(self) -> bool:
        return self.card.simulated or self.record.simulated

    @cached_property
    def shares(self) -> list[EventShare]:
        """Of the mean map. There are none for a log-mel, nor where angles are relative."""
        cycles = self.windows.cycles
        if cycles is None or not cycles.absolute:
            return []
        return event_shares(self.maps.mean(axis=0), self.channels, cycles.engine)

    @property
    def verdict(self) -> str:
        agreeing = (self.probabilities.argmax(axis=1) == self.card.classes.index(self.predicted)).sum()
        unit = "cycles" if self.windows.cycles else "windows"
        return (
            f"The model calls this record {self.predicted} ({agreeing} of {len(self.probabilities)} {unit})."
        )

    @property
    def headline(self) -> str:
        """Where the evidence for `label` lies, in a sentence."""
        mean, cycles = self.maps.mean(axis=0), self.windows.cycles
        if not mean.any():
            return f"The map for {self.label} is empty: nothing in this record speaks for it."
        if cycles is None:
            band_hz = self.card.input.mel.band_hz
            low, high = band_hz[np.searchsorted(np.cumsum(mean.sum(axis=1)) / mean.sum(), [0.25, 0.75])]
            return f"The middle half of the evidence for {self.label} lies from {low:.0f} to {high:.0f} Hz."
        if notable := [row for row in self.shares if row.share > NOTABLE_RATIO * row.chance]:
            row = notable[0]
            return (
                f"{EVENT_NAMES[row.event].capitalize()} ({row.event}) of cylinder {row.cylinder}, on {row.channel}, "
                f"carries {row.share:.0%} of the evidence for {self.label}, {row.share / row.chance:.1f} times chance."
            )
        sensor, point = np.unravel_index(mean.argmax(), mean.shape)
        where = f"The evidence for {self.label} peaks at {cycles.angle_deg[point]:.0f}° on {self.channels[sensor].key}"
        return f"{where}; {'no event stands out' if cycles.absolute else 'angles are relative, so no event is named'}."


def explain_record(
    checkpoint: Checkpoint | str | Path,
    record: Record | Cycles | str | Path,
    *,
    rig: Rig | str | Path | None = None,
    label: str | None = None,
    device: str = "auto",
) -> Explanation:
    """LayerCAM of a record's windows for the class ``label``, by default the one that the model names."""
    from diag_core.explain.layercam import layer_cam, onto_input
    from diag_core.training import pick_device, predict

    chosen = pick_device(device)
    checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else load_checkpoint(checkpoint)
    card, model = checkpoint.card, checkpoint.model
    if label and not known_label(label, card):
        raise CrankscopeError(f"the model has no class '{label}'", suggest(label, card.classes))
    record, windows, notes = _windows(
        read_record(record, rig) if isinstance(record, str | Path) else record, card
    )
    inputs = features(windows.signals, card.input)
    probabilities = predict(model, inputs, chosen)
    label = (label and known_label(label, card)) or card.classes[probabilities.mean(axis=0).argmax()]
    layer_maps = layer_cam(model, inputs, card.classes.index(label), chosen)
    if windows.cycles is None:
        (maps,) = layer_maps
    else:
        branches = zip(layer_maps, model.cam_layers(), strict=True)
        maps = np.stack([onto_input(found, layer, inputs.shape[2]) for found, layer in branches], axis=1)
        maps = maps.sum(axis=1, keepdims=True) if inputs.shape[1] == 1 else maps
    total = maps.sum(axis=(1, 2), keepdims=True)
    return Explanation(
        card, record, windows, inputs, probabilities, label, maps / np.where(total > 0, total, 1), notes
    )


def _windows(given: Record | Cycles, card: ModelCard) -> tuple[Record, Windows, tuple[str, ...]]:
    from diag_core.signals import align

    record, spec = given.record if isinstance(given, Cycles) else given, card.input
    with about(record.name):
        channels = sensor_channels(record, spec)
        if spec.kind == "log-mel":
            windows = time_windows([record], spec)
            if not (count := len(windows.signals)):
                raise CrankscopeError(
                    f"it is shorter than the model's window of {spec.window_s:g} s", "Record longer"
                )
            kept = _spread(count)
            windows = Windows(windows.signals[kept], windows.start_s[kept], windows.duration_s[kept])
            notes = ["A log-mel frame spans too much of a cycle to tell events apart, so none is named."]
        else:
            cycles = given if isinstance(given, Cycles) else align(record)
            count = len(cycles)
            windows = cycle_windows(
                replace(cycles, numbers=cycles.numbers[_spread(count)], points=spec.points), spec
            )
            notes = [
                f"The travel time of '{channel.key}' is not in the rig, so its events may lie later than marked."
                for channel in channels
                if cycles.absolute
                and channel.role == "sound"
                and channel.spec
                and channel.spec.delay_s is None
            ]
    if count > MAX_WINDOWS:
        notes.append(f"{MAX_WINDOWS} of the record's {count} windows were explained, evenly spread.")
    return record, windows, tuple(notes)


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, MAX_WINDOWS)).round().astype(int)

"""From a record to its verdict."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np

from diag_core.diagnosis import cautions, evidence, refusals
from diag_core.diagnosis.result import Diagnosis, Neighbour, Timeline, Unlikeness
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError, about
from diag_core.features import InputSpec, Windows, cut_windows, features, operating_point, sensor_channels
from diag_core.features.envelopes import CELLS
from diag_core.models.calibration import UNCALIBRATED
from diag_core.models.checkpoint import Checkpoint, as_checkpoint
from diag_core.models.departures import MEASURES
from diag_core.models.reference import UNKNOWN, Departure, Reference, reference_spec
from diag_core.progress import Progress, silent
from diag_core.records import Channel, Record, read_record

STEP_CYCLES, MOST_STEPS = 8, 200
"""Of the timeline. A step is longer where there would be more."""
SHORTEST_S = 0.75
STEEPNESS = 12
"""How fast confidence in `UNKNOWN`, or in a baseline's healthy, rises away from the limit: 0.9 at 1.2 times it."""
NEIGHBOURS = 3


def diagnose(
    checkpoint: Checkpoint | str | Path,
    records: Sequence[Record | str | Path],
    *,
    rig: Rig | str | Path | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> list[Diagnosis]:
    """A diagnosis for each record, in order. ``rig`` serves those given as files.

    One that cannot be judged is unknown, with its `Diagnosis.refusal`. It is an error only if none can be.
    """
    checkpoint = as_checkpoint(checkpoint)
    rig = load_rig(rig) if isinstance(rig, str | Path) else rig
    found, errors = [], []
    for done, given in enumerate(records):
        name = given.name if isinstance(given, Record) else str(given)
        progress(done / len(records), f"Diagnosing {Path(name).name}")
        try:
            record = given if isinstance(given, Record) else read_record(given, rig)
            day = None if isinstance(given, Record) else _day_of(Path(given))
            found.append(replace(diagnose_record(checkpoint, record, device), file=name, day=day))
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


def diagnose_record(checkpoint: Checkpoint, record: Record, device: str = "auto") -> Diagnosis:
    """The verdict on one record, pooled over all its windows. One that cannot be judged is refused."""
    from scipy.special import softmax

    from diag_core.training import log_probabilities, pick_device

    card, chosen = checkpoint.card, pick_device(device)
    with about(record.name):
        spec, windows = _windows(record, card.input)
        inputs = features(windows.signals, spec, windows.timing)
        scores = log_probabilities(checkpoint.model, inputs, chosen).astype(float)
        scores /= card.temperature
        heard = refusals.heard_sensors(checkpoint.model, inputs, len(spec.sensors))
        channels, running = sensor_channels(record, spec), operating_point(record, windows, spec)
        outside = cautions.outside_training(running, card)
        probabilities, steps = softmax(scores.mean(axis=0)), _steps(len(scores), spec)
        start_s = np.nan_to_num(windows.start_s)
        found = Diagnosis(
            record.name,
            card.classes[probabilities.argmax()],
            min(float(probabilities.max()), card.calibration.surest if card.calibration else 1),
            healthy=card.healthy,
            probabilities=dict(zip(card.classes, probabilities.tolist(), strict=True)),
            calibrated=card.calibration is not None,
            extent=f"{len(scores)} cycle{'s' * (len(scores) > 1)}"
            if spec.in_angle
            else f"{windows.duration_s.sum():.3g} s",
            timeline=Timeline(
                np.array([start_s[step[0]] for step in steps]),
                np.array([start_s[step[-1]] + windows.duration_s[step[-1]] for step in steps]),
                softmax([scores[step].mean(axis=0) for step in steps], axis=1),
                None,
            ),
            running=running,
            engine=record.engine if record.rig else None,
            simulated=card.simulated or record.simulated,
        )
        notes = [
            f"Channel '{c.key}' is missing or hears no engine, and was left out."
            for c in np.array(channels, object)[~heard]
        ]
        if checkpoint.reference and (twin := reference_spec(spec)):
            seen = inputs if spec.tolerant else features(windows.signals, twin, windows.timing)
            parts = np.array([seen.mean(axis=0), *(seen[step].mean(axis=0) for step in steps)])
            found = _compared(
                found, checkpoint, checkpoint.reference, parts, heard, bool(outside), windows, channels
            )
            strange = not spec.in_angle and _strange(
                checkpoint.reference, parts[:1], probabilities.argmax(), heard
            )
            if strange or (outside and record.rig and not spec.in_angle):
                rpm = refusals.require_engine(
                    record, [c for c, on in zip(channels, heard, strict=True) if on]
                )
                found = replace(found, running=running.model_copy(update={"rpm": rpm or running.rpm}))
            if strange and found.verdict != UNKNOWN:
                notes.append("It sounds like another engine or microphone than the training records.")
                if checkpoint.reference.any_engine.item():  # otherwise the timbre has a limit of its own
                    found = _unknown_beyond(found, cautions.far_speed(found.running, card))
        else:
            notes.append(
                "This model cannot tell when a record is like none of its classes. The default model can."
            )
    assert found.timeline
    notes = [*cautions.outside_training(found.running, card), *notes]
    passing = tuple(cautions.intermittent(found.timeline, card.classes, found.closest, card.healthy))
    notes += [UNCALIBRATED] if len(card.classes) > 1 and not card.calibration else []
    return replace(found, doubts=(*passing, *cautions.no_skill(card)), notes=(*notes, *record.notes))


def _windows(record: Record, spec: InputSpec) -> tuple[InputSpec, Windows]:
    """The default model also takes a record that is somewhat shorter than its window."""
    if spec.kind == "orders" and SHORTEST_S <= (record.duration_s or 0) < spec.window_s:
        spec = spec.model_copy(update={"window_s": int(20 * (record.duration_s or 0)) / 20})
    windows = cut_windows([record], spec)
    if not len(windows.signals):
        raise CrankscopeError(
            f"it is shorter than the model's window of {spec.window_s:g} s", "Record for longer"
        )
    return spec, windows


def _steps(count: int, spec: InputSpec) -> list[np.ndarray]:
    """The windows of each step of the timeline."""
    return np.array_split(
        np.arange(count), np.clip(count // (STEP_CYCLES if spec.in_angle else 1), 1, MOST_STEPS)
    )


def _strange(reference: Reference, parts: np.ndarray, label: int, heard: np.ndarray) -> bool:
    """Whether the record is unlike the class as the training engines gave it, timbre included."""
    own = replace(reference, any_engine=np.array([False]))
    return bool(own.departure(parts, label, heard).by_part[0] > evidence.NOTABLE)


def _compared(
    found: Diagnosis,
    checkpoint: Checkpoint,
    reference: Reference,
    parts: np.ndarray,
    heard: np.ndarray,
    other_load: bool,
    windows: Windows,
    channels: list[Channel],
) -> Diagnosis:
    """``found``, set against the training records. ``parts`` are the whole record's features, then each step's."""
    card, cycles = checkpoint.card, windows.cycles
    wanted = [card.classes.index(label) for label in (found.closest, card.healthy) if label]
    departures = {
        card.classes[label]: reference.departure(parts, label, heard, other_load)
        for label in set(wanted) & set(reference.labels.tolist())
    }
    unlike = {
        label: _unlikeness(one, channels, cycles.engine.cycle_deg if cycles else 0)
        for label, one in departures.items()
    }
    origins = [
        card.scores["origins"][at]
        for at in reference.origins[reference.nearest(parts[0], heard)[:NEIGHBOURS]]
    ]
    found = replace(
        found,
        from_closest=unlike.get(found.closest),
        from_healthy=unlike.get(card.healthy or ""),
        nearest=tuple(Neighbour(origin["name"], origin["label"]) for origin in origins),
    )
    if found.from_closest:
        found = _unknown_beyond(found, found.from_closest.ratio)
    if found.timeline and (from_healthy := departures.get(card.healthy or "")):
        found = replace(found, timeline=replace(found.timeline, departure=from_healthy.by_part[1:]))
        if cycles:
            given = parts[0], reference.centre(wanted[-1]), from_healthy
            change = (
                None if found.verdict == card.healthy else evidence.leading_change(*given, cycles, channels)
            )
            found = replace(found, profiles=evidence.profiles(*given, channels), change=change)
    return found


def _unknown_beyond(found: Diagnosis, ratio: float) -> Diagnosis:
    """``found`` as unknown if ``ratio``, a multiple of some limit, is over 1. A baseline is as sure as it is under."""
    beyond = 1 - 1 / (1 + ratio**STEEPNESS)
    if beyond > 0.5:
        return replace(found, verdict=UNKNOWN, confidence=beyond, calibrated=False)
    return (
        replace(found, confidence=min(found.confidence, 1 - beyond))
        if len(found.probabilities) == 1
        else found
    )


def _unlikeness(departure: Departure, channels: list[Channel], cycle_deg: float) -> Unlikeness:
    sensor, measure = departure.worst
    ratios = departure.ratios[sensor, measure][0]
    angle_deg = float(ratios.argmax() * cycle_deg / CELLS) if len(ratios) > 1 else None
    return Unlikeness(float(ratios.max()), MEASURES[measure].meaning, channels[sensor].key, angle_deg)

"""Diagnoses as a table and as a report."""

from collections.abc import Sequence

import pandas as pd

from diag_core.diagnosis import Diagnosis, evidence_sentences, verdict_sentence
from diag_core.diagnosis.diagnosis import day_in
from diag_core.diagnosis.wording import (
    batch_sentence,
    correction_sentences,
    percent,
    verdict_in_brief,
    warnings_in_brief,
)
from diag_core.models.model import ModelCard
from diag_core.plots.diagnosis import profile_figure, timeline_figure, trend_figure
from diag_core.reports.html import Block, Sections, about_engine
from diag_core.words import count, short_names

MOST_FIGURED = 20
"""Records of a batch that get their figures, those that are not healthy first."""


def diagnosis_table(diagnoses: Sequence[Diagnosis]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Record": name,
            "Engine": one.conditions.get("engine") or None,
            "Date": one.day and one.day.isoformat(),
            "Verdict": verdict_in_brief(one),
            "Engineer's label": one.settled_label,
            "Warning": "; ".join(warnings_in_brief(one)) or None,
            "Confidence": None if one.refusal or one.margin is not None else percent(one.confidence),
            "Departure (× limit)": one.from_healthy and round(one.from_healthy.ratio, 2),
            "Event": one.change and one.change.event and f"{one.change.event} {one.change.cylinder}",
            "Speed (rpm)": one.running.rpm and round(one.running.rpm),
            "Simulated": one.simulated or None,
        }
        for name, one in _named(diagnoses)
    )
    table = table.dropna(axis=1, how="all")
    return table.fillna(
        {
            name: ""
            for name in ("Engine", "Date", "Engineer's label", "Warning", "Confidence", "Event")
            if name in table
        }
    )


def _named(diagnoses: Sequence[Diagnosis]) -> list[tuple[str, Diagnosis]]:
    return list(zip(short_names([one.file for one in diagnoses]), diagnoses, strict=True))


def diagnosis_title(diagnoses: Sequence[Diagnosis]) -> str:
    return f"Diagnosis: {_named(diagnoses)[0][0] if len(diagnoses) == 1 else f'{len(diagnoses)} records'}"


def has_trend(diagnoses: Sequence[Diagnosis]) -> bool:
    return sum(one.from_healthy is not None for one in diagnoses) > 1


def model_sentences(card: ModelCard, name: str) -> list[str]:
    """What the verdicts rest on."""
    scorecard = card.scorecard
    records = count(len(card.trained_on), "simulated record" if card.simulated else "record")
    sentences = [
        f"The model {name}, of the kind '{card.model}', learnt {', '.join(card.classes)} from {records}, "
        f"on {card.created[:10]}."
    ]
    if len(card.classes) > 1:
        sentences += [scorecard.headline, scorecard.held_out]
    if card.calibration:
        sentences.append(
            f"Confidence in a class is calibrated on {card.calibration.acquisitions} held-out acquisitions."
        )
    if card.is_baseline:
        return [
            *sentences,
            "It has seen no fault, so it gives a margin to its limit and no probability of health.",
        ]
    return [*sentences, "Confidence in unknown only says how far the record is beyond the limit."]


def diagnosis_sections(diagnoses: Sequence[Diagnosis], card: ModelCard, model_name: str) -> Sections:
    sections: list[tuple[str, list[Block]]] = []
    if len(diagnoses) > 1:
        sections.append(
            (
                "",
                [
                    batch_sentence(diagnoses),
                    diagnosis_table(diagnoses),
                    *([trend_figure(diagnoses)] if has_trend(diagnoses) else []),
                ],
            )
        )
    figured = sorted((one for one in diagnoses if one.timeline), key=lambda one: one.passed)
    for name, one in _named(diagnoses):
        blocks: list[Block] = [
            verdict_sentence(one),
            *correction_sentences(one),
            *evidence_sentences(one),
            *one.notes,
        ]
        blocks += about_engine({"date": str(day_in(one.file) or ""), **one.conditions}, one.engine)
        if one in figured[:MOST_FIGURED]:
            blocks += [*([profile_figure(one)] if one.profiles else []), timeline_figure(one)]
        sections.append((name if len(diagnoses) > 1 else "Verdict", blocks))
    return [*sections, ("The model", model_sentences(card, model_name))]

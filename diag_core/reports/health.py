"""Health checks as a report."""

from collections.abc import Iterator, Sequence

import pandas as pd

from diag_core.health import wording
from diag_core.health.wording import Checked
from diag_core.plots.health import health_figure
from diag_core.reports.html import Block, Sections
from diag_core.words import short_names

MOST_FIGURED = 10
"""Records of a batch that get their figures, those with findings first."""


def health_title(batch: Sequence[Checked]) -> str:
    return f"Health check: {short_names([batch[0].file])[0] if len(batch) == 1 else f'{len(batch)} records'}"


def health_table(batch: Sequence[Checked]) -> pd.DataFrame:
    return pd.DataFrame(wording.batch_rows(batch)).convert_dtypes()


def health_sections(batch: Sequence[Checked]) -> Sections:
    sections: list[tuple[str, list[Block]]] = []
    if len(batch) > 1:
        sections.append(("", [wording.batch_headline(batch), health_table(batch)]))
    figured = sorted(batch, key=lambda one: not (one.health and one.health.findings))[:MOST_FIGURED]
    for name, one in zip(short_names([one.file for one in batch]), batch, strict=True):
        sections.append((name * (len(batch) > 1), list(_blocks(one, one in figured))))
    return sections


def _blocks(checked: Checked, figured: bool) -> Iterator[Block]:
    yield wording.headline(checked)
    if (health := checked.health) is None:
        return
    yield from (finding.message for finding in health.findings)
    yield wording.engine_sentence(health)
    yield from wording.health_notes(health)
    if rows := wording.indicator_rows(health):
        yield from (pd.DataFrame(rows), wording.ORDINARY_CREDIT)
    for check, outcome in health.outcomes.items():
        yield f"{check.title}. {outcome.summary}"
        yield from (health_figure(picture, health) for picture in outcome.pictures if figured)
    yield from wording.skipped_sentences(health)

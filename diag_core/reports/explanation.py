"""An explanation as an HTML report."""

import pandas as pd

from diag_core.explain import Explanation, Map, wording
from diag_core.plots.explanation import deletion_figure, folded_figure, overlay_figure, shares_figure
from diag_core.reports.diagnosis import model_sentences
from diag_core.reports.html import Block, Sections, about_engine


def explanation_title(found: Explanation) -> str:
    return f"Explanation: {found.question.record.name}"


def explanation_sections(found: Explanation, shown: Map, model_name: str) -> Sections:
    record, folded, curves = found.question.record, found.folded(shown), found.deletion(shown)
    overlay: list[Block] = [
        wording.map_sentence(found, shown),
        overlay_figure(found, shown, cylinder=found.cylinder),
    ]
    overlay += [folded_figure(found, shown, folded, found.cylinder)] if folded else []
    tests: list[Block] = [wording.deletion_sentence(found, shown), wording.randomised_sentence(found, shown)]
    tests += [deletion_figure(found, shown, curves)] if curves else []
    shares = shares_figure(found, found.removal.shares, "removal")
    return [
        (
            "",
            [
                wording.headline(found),
                wording.details(found),
                *wording.cautions(found),
                *wording.notes(found),
                *about_engine(record.conditions, record.engine if record.rig else None),
            ],
        ),
        (f"{shown.title} at the layer {shown.layer}" if shown.layer else shown.title, overlay),
        ("Tests of the map", tests),
        ("Removal", [shares, pd.DataFrame(wording.sensor_rows(found)), found.to_frame(shown)]),
        ("The model", model_sentences(found.question.model.card, model_name)),
    ]

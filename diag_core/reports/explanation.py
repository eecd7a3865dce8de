"""An explanation as a table and as a report."""

import pandas as pd

from diag_core.explain import Explanation, Map, wording
from diag_core.explain.summary import sensor_rows, table_rows
from diag_core.plots.evidence import deletion_figure, shares_figure
from diag_core.plots.explanation import folded_figure, overlay_figure
from diag_core.reports.html import Block, Sections


def explanation_table(found: Explanation, shown: Map) -> pd.DataFrame:
    table = pd.DataFrame(table_rows(found, shown))
    return table.assign(Simulated=True) if found.simulated else table


def explanation_title(found: Explanation) -> str:
    return f"Explanation: {found.case.record.name}"


def explanation_sections(found: Explanation, shown: Map) -> Sections:
    folded, curves = found.folded(shown), found.deletion(shown)
    cylinder = (found.lead and found.lead.cylinder) or (
        found.cycles and found.cycles.engine.reference_cylinder
    )
    overlay: list[Block] = [
        wording.map_sentence(found, shown),
        overlay_figure(found, shown, cylinder=cylinder or None),
    ]
    overlay += [folded_figure(found, shown, folded, cylinder or None)] if folded else []
    tests: list[Block] = [wording.deletion_sentence(found, shown), wording.randomised_sentence(found, shown)]
    tests += [deletion_figure(found, shown, curves)] if curves else []
    shares = shares_figure(found, found.removal.shares, "removal")
    return [
        ("", [wording.headline(found), wording.verdict(found), *wording.cautions(found), *found.case.notes]),
        (shown.title, overlay),
        ("Tests of the map", tests),
        ("Removal", [shares, pd.DataFrame(sensor_rows(found)), explanation_table(found, shown)]),
    ]

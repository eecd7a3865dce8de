"""The measured events as a table and as a report."""

import pandas as pd

from diag_core.plots.events import change_figure, envelope_figure
from diag_core.reports.html import Block, Sections, about_engine
from diag_core.signals.events import EventAnalysis, describe_events, event_notes, event_rows, findings


def events_table(analysis: EventAnalysis) -> pd.DataFrame:
    """The events with headings for a reader. A column in which nothing was measured is still numeric."""
    table = pd.DataFrame(event_rows(analysis)).fillna({"Channel": ""})
    table = table.astype({name: float for name in table if table[name].isna().all()})
    return table.assign(Simulated=True) if analysis.simulated else table


def events_title(analysis: EventAnalysis) -> str:
    return f"Events: {analysis.impacts.cycles.record.name}"


def events_sections(analysis: EventAnalysis) -> Sections:
    cycles = analysis.impacts.cycles
    names = ", ".join(baseline.cycles.record.name for baseline in analysis.baselines)
    sections: list[tuple[str, list[Block]]] = [
        ("", [describe_events(analysis), *about_engine(cycles.record.conditions, cycles.engine)])
    ]
    if analysis.baselines:
        surest = [envelope_figure(analysis, str(row.channel), row) for row in findings(analysis)[:1]]
        sections.append((f"Against {names}", [*surest, change_figure(analysis)]))
    sections.append(("Events", [events_table(analysis), *cycles.notes, *event_notes(analysis)]))
    for key in dict.fromkeys(row.channel for row in analysis.events if row.channel):
        sections.append((f"Envelope of {key}", [envelope_figure(analysis, key)]))
    return sections

"""CSV and other text tables, as oscilloscopes, loggers and spreadsheets write them."""

import math
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from diag_core.records.axis import Axis, spectrum_error
from diag_core.records.builder import Builder, Track
from diag_core.records.sample_rate import header_axis, header_rate_hz, header_sample_count
from diag_core.records.text.header import find_headings, find_settings
from diag_core.records.text.layout import MISSING, Layout, find_layout
from diag_core.records.text.rows import RowReader, TextSource, time_of_day_s
from diag_core.records.units import is_unit

_DAY_S = 86_400
_ALMOST = re.compile(r"[+-]?\d+([.,:]\d+){0,2}( ?[^\d\s]{1,6})|\d+:\d+[.,]\d+")
"""A number with its unit, or minutes and seconds."""


def read(
    path: Path,
    out: Builder,
    group: str = "",
    settings: Sequence[tuple[str, str]] = (),
    more: np.ndarray | None = None,
) -> None:
    """Read a table. A workbook calls this for each sheet, with its name, the other sheets' settings and
    any ``more`` rows, (row, column), that follow the text.
    """
    source = TextSource(path)
    head = source.head()
    layout = find_layout(head)
    # Older Tektronix files keep their settings in the first columns, beside the first samples.
    beside = head[len(layout.header) :][:20] if layout.columns[0] > 1 else []
    settings = [*settings, *find_settings([*layout.header, *beside], layout.dialect)]
    rate_hz = header_rate_hz(settings)
    before = max((track.column for track in out.tracks), default=0)
    steps = _leading_steps(head, layout)
    headings = find_headings(layout, beside, len(steps))
    tracks = {
        at: out.add(Track(heading.name, heading.unit, rate_hz, column=before + at + 1, group=group))
        for at, heading in zip(layout.columns, headings, strict=True)
    }
    if axis := header_axis(settings):
        _apply_axis(axis, list(tracks.values()), steps)
    out.table = True
    rows = RowReader(source, layout)
    empty = set(layout.spare)
    latest_s = dict.fromkeys(layout.stamps, 0.0)
    for block in chain(rows.read_all(), [] if more is None else [[more[:, at] for at in tracks]]):
        for (at, track), values in zip(tracks.items(), block, strict=True):
            if at in latest_s and len(known := values[~np.isnan(values)]):
                known = np.unwrap(np.append(latest_s[at] or known[0], known), period=_DAY_S)[1:]
                values = values.copy()
                values[~np.isnan(values)], latest_s[at], track.unit = known, known[-1], "s"
            if at in empty and not np.isnan(values).all():
                empty.remove(at)
            out.append(track, values)
        out.report(source.position, source.size)
    found, declared = tracks[layout.columns[0]].length, header_sample_count(settings)
    for at in empty:
        out.discard(tracks[at])
    expected = [tracks[at] for at in sorted(empty) if is_unit(tracks[at].unit) or not tracks[at].unit]
    out.left_out([track.name for track in expected if track.name and "=" not in track.name], "empty")
    _note_other_columns(head, layout, out)
    if rows.marks:
        out.note("marks", count=len(rows.marks), first=rows.marks[0][:40])
    if rows.cut_short or found < declared:
        out.cut_short(found, declared if found < declared else None)


def _leading_steps(head: list[str], layout: Layout) -> list[float]:
    """The steps of the columns that rise at the start of a table: none, an axis, or a counter and an axis."""
    rows = [layout.dialect.split(line) for line in head[len(layout.header) :][:8]]
    steps: list[float] = []
    for at in layout.columns[:-1][:2]:
        values = [layout.dialect.number(row[at]) for row in rows if at < len(row)]
        rises = np.diff(np.array(values, np.float64))
        if not (len(rises) and (rises >= 0).all() and rises.any()) or (steps and steps[0] != 1):
            break
        steps.append(float(rises.mean()))
    return steps


def _apply_axis(axis: Axis, tracks: list[Track], steps: list[float]) -> None:
    """Give the header's axis to the column that lists it, or else to the signals."""
    if axis.quantity == "frequency":
        raise spectrum_error()
    if steps and (math.isclose(steps[-1], axis.step, rel_tol=0.2) if axis.step else steps[-1] != 1):
        column = tracks[len(steps) - 1]
        column.unit = column.unit or axis.unit
        if axis.step:
            for track in tracks:
                track.rate_hz = header_rate_hz([(f"dt [{axis.unit}]", axis.step)])
    elif axis.step or axis.quantity != "time":
        for track in tracks:
            track.axis = axis


def _note_other_columns(head: list[str], layout: Layout, out: Builder) -> None:
    """Name the columns that hold text, as a row from the middle of the table shows them."""
    rows = head[len(layout.header) :]
    split = (layout.dialect.split(line) for line in rows[len(rows) // 2 :])
    cells = next((row for row in split if _is_data(row, layout)), [])
    others = {
        at: f"column {at + 1} ('{cell[:40]}')"
        for at, cell in enumerate(cells)
        if at not in layout.columns and cell not in MISSING
    }
    out.left_out([name for at, name in others.items() if _ALMOST.fullmatch(cells[at])], "not_plain")
    out.left_out([name for at, name in others.items() if not _ALMOST.fullmatch(cells[at])], "text")


def _is_data(row: list[str], layout: Layout) -> bool:
    cell = "".join(row[layout.columns[0] :][:1])
    return bool(cell) and (layout.dialect.number(cell) is not None or time_of_day_s(cell) is not None)

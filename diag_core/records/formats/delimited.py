"""CSV and other text tables, as oscilloscopes, loggers and spreadsheets write them."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from diag_core.records.builder import Builder, Track
from diag_core.records.sample_rate import header_rate_hz, header_sample_count
from diag_core.records.text.header import find_headings, find_settings
from diag_core.records.text.layout import find_layout
from diag_core.records.text.rows import RowReader, TextSource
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
    tracks = {
        at: out.add(Track(heading.name, heading.unit, rate_hz, column=before + at + 1, group=group))
        for at, heading in zip(layout.columns, find_headings(layout, beside), strict=True)
    }
    out.table = True
    rows = RowReader(source, layout)
    empty = set(layout.spare)
    latest_s = dict.fromkeys(layout.stamps, 0.0)
    for block in chain(rows.read_all(), [] if more is None else [[more[:, at] for at in tracks]]):
        for (at, track), values in zip(tracks.items(), block, strict=True):
            if at in latest_s and len(values):
                values = np.unwrap(np.append(latest_s[at] or values[0], values), period=_DAY_S)[1:]
                latest_s[at], track.unit = values[-1], "s"
            if at in empty and not np.isnan(values).all():
                empty.remove(at)
            out.append(track, values)
        out.report(source.position, source.size)
    found, declared = tracks[layout.columns[0]].length, header_sample_count(settings)
    for at in empty:
        out.discard(tracks[at])
    out.left_out([tracks[at].name for at in empty if is_unit(tracks[at].unit)], "empty")
    cells = enumerate(layout.dialect.split(head[-1]))
    almost = [
        f"column {at + 1} ('{cell}')" for at, cell in cells if at not in tracks and _ALMOST.fullmatch(cell)
    ]
    out.left_out(almost, "not plain numbers")
    if rows.cut_short or found < declared:
        out.cut_short(found, declared if found < declared else None)

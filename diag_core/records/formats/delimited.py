"""CSV and other text tables, as oscilloscopes, loggers and spreadsheets write them."""

from pathlib import Path

from diag_core.records.builder import Builder, Track
from diag_core.records.text.header import find_headings
from diag_core.records.text.layout import find_layout
from diag_core.records.text.rows import RowReader
from diag_core.records.text.source import TextSource


def read(path: Path, out: Builder) -> None:
    source = TextSource(path)
    layout = find_layout(source.head())
    above = [layout.dialect.split(line.lstrip("#% ")) for line in layout.header]
    headings = find_headings(above, layout.columns, layout.dialect)
    out.table = True
    tracks = [
        out.add(Track(heading.name, heading.unit, column=at + 1))
        for at, heading in zip(layout.columns, headings, strict=True)
    ]
    rows = RowReader(source, layout)
    for block in rows:
        for track, values in zip(tracks, block, strict=True):
            out.append(track, values)
        out.report(source.position, source.size)
    if rows.cut_short:
        out.cut_short(tracks[0].length)

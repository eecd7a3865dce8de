"""A report as one HTML file that needs no network."""

from collections.abc import Mapping, Sequence
from datetime import date
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from diag_core.engine import Engine
from diag_core.files import replacing
from diag_core.words import count


class Preformatted(str):
    """Text whose lines and spaces are kept."""


Block: TypeAlias = str | pd.DataFrame | go.Figure
Sections = Sequence[tuple[str, Sequence[Block]]]
"""Headings, each with its paragraphs, tables and figures. An empty heading is left out."""

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em; color: #1c2530 }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1em 0; font-size: 13px }
th, td { padding: .25em .7em; border-bottom: 1px solid #d5d9de; text-align: right }
table, figure { break-inside: avoid } figure { margin: 1em 0 } h2 { break-after: avoid }
"""


def html_report(title: str, sections: Sections, *, simulated: bool = False) -> str:
    body = [f"<h1>{escape(title)}</h1>"]
    body.append(f"<p>Written by Crankscope {version('crankscope')} on {date.today()}.</p>")
    if simulated:
        body.append("<p><strong>Simulated data.</strong> It says nothing about a real engine.</p>")
    for heading, blocks in sections:
        body += [f"<h2>{escape(heading)}</h2>"] if heading else []
        body += map(_render, blocks)
    return (
        f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{escape(title)}</title>'
        f"<style>{_STYLE}</style><script>{get_plotlyjs()}</script></head><body>{''.join(body)}</body></html>"
    )


def about_engine(conditions: Mapping[str, str], engine: Engine | None) -> list[str]:
    """A sentence on which engine a record is of and when it was taken, as far as that is known."""
    kind = engine and count(engine.cylinders, "cylinder")
    known = {"Engine": conditions.get("engine"), "Type": kind, "Recorded": conditions.get("date")}
    return (
        [" ".join(f"{name}: {value}." for name, value in known.items() if value)]
        if any(known.values())
        else []
    )


def write_report(path: Path, title: str, sections: Sections, *, simulated: bool = False) -> None:
    with replacing(path) as partial:
        partial.write_text(html_report(title, sections, simulated=simulated), encoding="utf-8")


def _render(block: Block) -> str:
    if isinstance(block, pd.DataFrame):
        return block.to_html(index=any(block.index.names), border=0, na_rep="–", float_format="{:.4g}".format)
    if isinstance(block, go.Figure):
        on_paper = go.Figure(block).update_layout(template="plotly_white")
        chart = on_paper.to_html(full_html=False, include_plotlyjs=False, config={"displaylogo": False})
        return f"<figure>{chart}</figure>"
    tag = "pre" if isinstance(block, Preformatted) else "p"
    return f"<{tag}>{escape(block)}</{tag}>"

"""One look for every figure. The colours are safe for colour-blind readers, on light and on dark."""

import html
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

from diag_core.datasets.entry import is_healthy
from diag_core.engine import Engine
from diag_core.records import Channel

BLUE, SKY, GREEN, ORANGE, RED, PINK, GREY = (
    "#2A7FBF", "#56B4E9", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#8A8F98",
)  # fmt: skip
EVENT_COLOURS = {"EVS": ORANGE, "IVS": SKY, "PRS": PINK, "CS": RED}
VALVE_COLOURS = {"intake": EVENT_COLOURS["IVS"], "exhaust": EVENT_COLOURS["EVS"]}
ROLE_COLOURS = {"vibration": BLUE, "sound": GREEN, "pressure": RED}
SERIES_COLOURS = (BLUE, ORANGE, GREEN, PINK, RED, SKY, "#999933", "#AA4499", "#44AA99", "#8877DD", "#CC6677")
INK = "#1C2530"
IMAGE_SCALE = "Viridis"
SIMULATED = "simulated"
"""The name of the annotation that marks a figure of simulated data."""
STROKES = {4: ("intake", "compression", "power", "exhaust"), 2: ("compression", "power")}


def plain(text: object) -> str:
    """A user's text as Plotly shows it literally, not as HTML or as a hover template."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def role_colour(role: str | None) -> str:
    return ROLE_COLOURS.get(role or "", GREY)


def series_colour(index: int) -> str:
    """The colour of the n-th record, cylinder or fold."""
    return SERIES_COLOURS[index % len(SERIES_COLOURS)]


def class_colours(labels: Iterable[str]) -> dict[str, str]:
    """A colour for each label: grey for healthy, and the others by their sorted order."""
    names = sorted(set(labels))
    faults = [name for name in names if not is_healthy(name)]
    return {name: series_colour(faults.index(name)) if name in faults else GREY for name in names}


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def with_unit(name: str, unit: str) -> str:
    """An axis title."""
    return plain(f"{name} ({unit})" if unit else name)


def channel_title(channel: Channel, suffix: str = "") -> str:
    """An axis title that fits a low row: the channel's name, cut if long, over its unit."""
    name = channel.key if len(channel.key) <= 18 else f"{channel.key[:8]}…{channel.key[-9:]}"
    below = f"{suffix} ({channel.unit})" if channel.unit else suffix
    return f"{plain(name)}<br>{plain(below.strip())}" if below else plain(name)


def angle_axis(engine: Engine, absolute: bool) -> dict[str, Any]:
    """An x axis over one cycle, ticked at 90°. With a known TDC it names the reference's strokes."""
    ticks = range(0, int(engine.cycle_deg) + 1, 90)
    labels = {str(tick): f"{tick}<br><i>{STROKES[engine.strokes][tick // 180]}</i>" for tick in ticks[1::2]}
    title = f"Crank angle (°), with the strokes of cylinder {engine.reference_cylinder}"
    return {
        "title": {"text": title if absolute else "Relative crank angle (°): TDC is not known"},
        "range": [0, engine.cycle_deg],
        "tick0": 0,
        "dtick": 90,
        "labelalias": labels if absolute else {},
        "showgrid": True,
        "hoverformat": ".1f",
    }


def figure(
    traces: Iterable[Any] = (), *, height: int = 380, simulated: bool = False, **layout: Any
) -> go.Figure:
    """A figure in the house style. Simulated data is marked in the picture, so a download says so too."""
    if simulated:
        mark = {
            "name": SIMULATED, "text": "Simulated", "x": 1, "y": 0, "xref": "paper", "yref": "paper",
            "xanchor": "right", "yanchor": "top", "yshift": -40, "showarrow": False, "font": {"color": GREY},
        }  # fmt: skip
        layout["annotations"] = [*layout.get("annotations", ()), mark]
    return go.Figure(
        list(traces),
        {
            "height": height,
            "margin": {"l": 70, "r": 20, "t": 36, "b": 60},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
            **layout,
        },
    )

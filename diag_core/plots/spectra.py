"""Figures of spectra: in hertz, in orders and in mel bands."""

import numpy as np
import plotly.graph_objects as go

from diag_core.plots import theme
from diag_core.plots.stack import Row, image, line, stack
from diag_core.records import Channel
from diag_core.signals.spectra import OrderMap, Spectrum, power_to_db

MAP_RANGE_DB = 40


def spectrum_figure(found: Spectrum, channel: Channel, *, log_frequency: bool, simulated: bool) -> go.Figure:
    trace = line(found.frequency_hz[1:], found.rms[1:], channel.key, theme.role_colour(channel.role), width=1)
    xaxis = {"title": {"text": "Frequency (Hz)"}, "showgrid": True, "hoverformat": ".6~g"}
    scale = {"type": "log", "dtick": 1, "exponentformat": "power"}
    return stack(
        [Row(theme.with_unit("RMS", channel.unit), [trace], 340, scale)],
        xaxis | ({"type": "log", "dtick": "D2", "minorloglabels": "complete"} if log_frequency else {}),
        simulated=simulated,
    )


def order_spectrum_figure(found: OrderMap, channel: Channel, firing: float, simulated: bool) -> go.Figure:
    """The spectrum over all blocks, ticked at the multiples of the ``firing`` order."""
    trace = line(found.order[1:], found.spectrum[1:], channel.key, theme.role_colour(channel.role))
    tick = firing * np.ceil(found.order[-1] / firing / 24)
    return stack(
        [Row(theme.with_unit("RMS", channel.unit), [trace], 170, {"rangemode": "tozero"})],
        {"title": {"text": "Order (times a revolution)"}, "tick0": 0, "dtick": tick, "showgrid": True},
        simulated=simulated,
    )


def order_map_figure(found: OrderMap, channel: Channel, followed: float, simulated: bool) -> go.Figure:
    """Every order through the record, over the one ``followed`` and the speed."""
    clocked = bool(np.isfinite(found.time_s).all())
    x = found.time_s if clocked else found.cycle
    level_db = power_to_db(found.rms[:, 1:].T ** 2)
    levels = image(x, found.order[1:], level_db, channel.key, f"dB re 1 {channel.unit or 'unit'}")
    levels["zmin"] = max(levels["zmin"], levels["zmax"] - MAP_RANGE_DB)
    cut = line(x, found.follow(followed), f"Order {followed:g}", theme.role_colour(channel.role))
    title = f"Order {followed:g}<br>{theme.with_unit('RMS', channel.unit)}"
    rows = [Row("Order", [levels], 280), Row(title, [cut], 90, {"rangemode": "tozero"})]
    if clocked:
        rows.append(Row("Speed (rpm)", [line(x, found.rpm, "Speed", theme.PINK)], 90))
    return stack(rows, {"title": {"text": "Time (s)" if clocked else "Cycle"}}, simulated=simulated)


def mel_figure(
    time_s: np.ndarray, band_hz: np.ndarray, level_db: np.ndarray, channel: Channel, simulated: bool
) -> go.Figure:
    """``level_db`` (band, frame), with the bands equally high, as a model sees them."""
    bands = np.arange(1, len(band_hz) + 1)
    ticked = slice(None, None, max(1, len(bands) // 9))
    axis = {"tickvals": bands[ticked], "ticktext": [f"{hz:.0f} Hz" for hz in band_hz[ticked]]}
    row = Row("Mel band", [image(time_s, bands, level_db, channel.key, "dB")], 340, axis)
    return stack([row], {"title": {"text": "Time (s)"}}, simulated=simulated)

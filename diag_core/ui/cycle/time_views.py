"""The views that need no crank angle: time trace, spectrum and log-mel. They share one zoom, kept in the URL.

Plotly's own zoom would only enlarge the points already sent, so every zoom reads the samples again.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import streamlit as st

from diag_core.errors import CrankscopeError
from diag_core.plots.spectra import mel_figure, spectrum_figure
from diag_core.plots.trace import MAX_ROWS, POINTS, trace_figure
from diag_core.records import Channel, Record
from diag_core.records.stretches import unmasked
from diag_core.reports import cycle as wording
from diag_core.signals.cycles import MEASURED_ROLES
from diag_core.signals.envelope import envelope
from diag_core.signals.mel import MelSettings, log_mel
from diag_core.signals.spans import Span, excerpt, fit_span, has_clock, sample_range, traceable, whole_span
from diag_core.signals.spectra import LINES, spectrum
from diag_core.ui.cycle.frame import Selection, pick_channel
from diag_core.ui.cycle.stretches import stretch_control
from diag_core.ui.page import REPEATABLE, plain, workspace
from diag_core.ui.widgets import (
    answer,
    chart_with_data,
    choose,
    choose_several,
    download_figure_data,
    notes,
    switch,
    table,
)
from diag_core.ui.zoom import decimals, span_from_url, span_to_url, zoomable_chart

SHOWN_CHANNELS = 4
PLAYBACK_HZ = 44_100
STEP = 4
"""How much one click zooms."""
SPAN = "span"
"""The key of the zoom in the URL."""


def time_trace(selection: Selection) -> None:
    record = unmasked(selection.record)
    channels = _sensors_first(record)
    span = pick_span(selection)
    with selection.controls:
        stretches = stretch_control(selection.record_id, span)
    keys = [channel.key for channel in channels]
    if len(keys) > 1:
        with selection.controls:
            keys = choose_several(
                "Channels",
                keys,
                key="traces",
                default=keys[:SHOWN_CHANNELS],
                max_selections=MAX_ROWS,
                required=True,
                width=470,
            )
    shown = [record.channel(key) for key in keys]
    count = max(stop - start for start, stop in (sample_range(channel, span) for channel in shown))
    detail = "every one drawn" if count <= POINTS else "thinned with every peak kept"
    answer(
        f"{span_words(selection, span).capitalize()}: {count:,} samples, {detail}. Drag to zoom.",
        simulated=record.simulated,
    )
    findings = workspace().findings(selection.record_id)
    figure = trace_figure(
        record, shown, span, findings, row_px=max(110, 340 // len(shown)), stretches=stretches
    )
    zoomable_chart(figure, "time-trace", SPAN)
    download_figure_data(figure, "time-trace")
    for finding in findings:
        st.caption(f":orange[:material/warning:] {plain(finding.message)}")
    audible = [c for c in shown if c.role == "sound"] or [c for c in shown if record.rig is None]
    if audible and audible[0].rate_hz:
        _playback(selection, audible[0], span)


def power_spectrum(selection: Selection) -> None:
    channel = pick_channel(selection, _sensors_first(selection.record))
    span = pick_span(selection)
    with selection.controls:
        enveloped = switch("Envelope", key="envelope", help="Shows how often impacts recur.")
        with st.popover("More"):
            lines = choose("Lines", [1024, 4096, LINES, 65_536], key="lines", default=LINES, buttons=True)
            log_frequency = switch("Logarithmic frequency", key="log", default=True)
    found = spectrum(envelope(channel) if enveloped else channel, span, lines)
    frequency_hz, rms = found.peaks()
    subject = f"the envelope of '{channel.key}'" if enveloped else f"'{channel.key}'"
    simulated = selection.record.simulated
    answer(
        f"The strongest tone in {subject} is at {frequency_hz[0]:,.1f} Hz, "
        f"with {wording.quantity(rms[0], channel.unit)} RMS."
        if rms.size
        else f"There is no tone in {subject}.",
        simulated=simulated,
    )
    chart_with_data(
        spectrum_figure(found, channel, log_frequency=log_frequency, simulated=simulated), "spectrum"
    )
    sampled = ", a sample spread" if found.sampled else ""
    method = f"Hann segments averaged: {found.segments}{sampled} over {span_words(selection, span)}."
    notes([f"{method} Lines are {wording.quantity(found.frequency_hz[1], 'Hz')} apart.", *_uneven(channel)])
    tones = pd.DataFrame({"Frequency (Hz)": frequency_hz.round(2), "RMS": rms})
    table(wording.mark_simulated(tones.assign(Unit=channel.unit), simulated), "strongest-tones")


def mel_spectrogram(selection: Selection) -> None:
    channels = _sensors_first(selection.record)
    channel = pick_channel(selection, sorted(channels, key=lambda channel: channel.role != "sound"))
    span = pick_span(selection)
    settings = MelSettings()
    heard = excerpt(channel, span, settings.rate_hz)
    level_db = log_mel(heard.read(), settings)
    time_s = heard.start_s + np.arange(level_db.shape[1]) * settings.hop / settings.rate_hz
    answer(
        f"From {span_words(selection, _extent(heard))}, '{channel.key}' is loudest in the band at "
        f"{wording.loudest_band_hz(level_db, settings.band_hz):,.0f} Hz.",
        simulated=selection.record.simulated,
    )
    chart_with_data(
        mel_figure(time_s, settings.band_hz, level_db, channel, selection.record.simulated), "log-mel"
    )
    notes(_uneven(channel))
    _playback(selection, channel, span)


def _playback(selection: Selection, channel: Channel, span: Span) -> None:
    try:
        heard = excerpt(channel, span, PLAYBACK_HZ)
    except CrankscopeError:  # a few samples make a good trace, and no sound
        return
    st.caption(
        plain(f"Listen to '{channel.key}', {span_words(selection, _extent(heard))}, scaled to full level:")
    )
    st.audio(heard.read(), sample_rate=PLAYBACK_HZ)


def _extent(channel: Channel) -> Span:
    return channel.start_s, channel.start_s + (channel.duration_s or 0)


def _sensors_first(record: Record) -> list[Channel]:
    rank = {role: place for place, role in enumerate((*MEASURED_ROLES, "speed", "crank", "cam", None))}
    return sorted(traceable(record), key=lambda channel: rank[channel.role])


def _uneven(channel: Channel) -> list[str]:
    if channel.time_s is None:
        return []
    return [f"The samples are unevenly spaced, and are taken here as even at {channel.rate_hz:,.6g} Hz."]


def pick_span(selection: Selection) -> Span:
    record = selection.record
    start, stop = span = fit_span(record, span_from_url(SPAN))
    first, last = whole = whole_span(record)
    length, middle = stop - start, (start + stop) / 2
    moves = {
        "Zoom in": ("zoom_in", (middle - length / STEP / 2, middle + length / STEP / 2), False),
        "Zoom out": ("zoom_out", (middle - length * STEP / 2, middle + length * STEP / 2), span == whole),
        "Earlier": ("chevron_left", (start - length / 2, middle), start <= first),
        "Later": ("chevron_right", (middle, stop + length / 2), stop >= last),
        "Whole record": ("fit_width", None, span == whole),
    }
    unit = "s" if has_clock(record) else "sample"
    with selection.controls:
        _edge(
            f"From ({unit})", start, length, lambda typed: (typed, stop if typed < stop else typed + length)
        )
        _edge(f"To ({unit})", stop, length, lambda typed: (start if typed > start else typed - length, typed))
        with st.container(horizontal=True, gap=None, width="content", key=REPEATABLE):
            for label, (icon, target, disabled) in moves.items():
                st.button(
                    f":material/{icon}:",
                    key=icon,
                    help=label,
                    disabled=disabled,
                    on_click=span_to_url,
                    args=[SPAN, target],
                )
    return span


def span_words(selection: Selection, span: Span) -> str:
    if not has_clock(selection.record):
        return f"samples {span[0]:,.0f} to {span[1]:,.0f}"
    places = decimals(span[1] - span[0])
    return f"{span[0]:.{places}f} to {span[1]:.{places}f} s"


def _edge(label: str, value: float, length: float, moved: Callable[[float], Span]) -> None:
    key = f"span:{label}"
    st.session_state[key] = float(value)
    st.number_input(
        label, key=key, format=f"%.{decimals(length)}f", width=115,
        on_change=lambda: span_to_url(SPAN, moved(st.session_state[key])),
    )  # fmt: skip

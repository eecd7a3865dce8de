"""Importing on the Records page: an upload or a path, a preview with a proposed rig, and the outcome."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pandas as pd
import streamlit as st

from diag_core.engine import Rig
from diag_core.jobs import Job
from diag_core.jobs.job_queue import REPORT_EVERY_S
from diag_core.jobs.tasks import demo_task, submit, submit_import
from diag_core.plots.trace import MAX_ROWS, trace_figure
from diag_core.quality import Finding
from diag_core.records import Record
from diag_core.sharing import current_sharing
from diag_core.signals.spans import traceable, whole_span
from diag_core.ui.page import plain, workspace
from diag_core.ui.records.plan_form import plan_form
from diag_core.ui.records.rig_form import Filled, download_rig, rig_form
from diag_core.ui.widgets import answer, chart, table
from diag_core.workspace import set_rig
from diag_core.workspace.uploads import Batch, open_path, open_uploads

MAX_LISTED = 200
_PROPOSED = "Proposed from the file"
_ZOOMS = {"All": 1, "×10": 10, "×100": 100, "×1000": 1000}
MAX_DOWNLOAD_BYTES = 10**9
"""Streamlit holds a download in memory."""
_FEW = 3


class Opened(NamedTuple):
    batch: Batch
    preview: Record | None


def welcome() -> None:
    with st.container(border=True):
        answer("See what is wrong with an engine, where in the cycle it shows, and how far to trust that.")
        st.write(
            "Start with a simulated six-cylinder diesel and a trained model, or upload your own records below."
        )
        demo_button(prominent=True)


def demo_button(*, prominent: bool) -> None:
    st.button(
        "Load the simulated demo",
        icon=":material/play_arrow:",
        type="primary" if prominent else "tertiary",
        on_click=lambda: submit(workspace(), "Simulated demo", demo_task),
    )


def pending_batch() -> Opened | None:
    """Draw the upload box and the path box, and open what they hold."""
    turn = st.session_state.get("import:turn", 0)
    left, right = st.columns([3, 2])
    uploads = left.file_uploader(
        "Upload records or a zip, with a rig file and a manifest.csv or Excel test plan if you have one",
        accept_multiple_files=True,
        key=f"import:uploads:{turn}",
    )
    with right:
        typed = path_box(
            "Or a folder or file on this machine",
            f"import:path:{turn}",
            "A subfolder a label, or a manifest.csv, labels the records.",
        )
    source = [upload.file_id for upload in uploads] or typed
    if st.session_state.get("import:source") != source:
        _discard()
        if source:
            st.session_state["import:opened"] = _open([(upload.name, upload) for upload in uploads], typed)
        st.session_state["import:source"] = source
    return st.session_state.get("import:opened")


def path_box(label: str, key: str, help: str = "") -> str:
    """A box for a path. On a shared server it names the folders that may be used."""
    sharing = current_sharing()
    folders = " or ".join(map(str, sharing.import_folders)) if sharing else ""
    hint = f"A path in {folders}" if folders else "This server takes uploads only"
    return st.text_input(
        label,
        key=key,
        placeholder=hint if sharing else "Its path, then Enter",
        help=f"For files too large to upload. {help}",
        disabled=bool(sharing and not folders),
    ).strip()


def _open(files: Sequence[tuple[str, BinaryIO]], typed: str) -> Opened:
    """Any click stops the script at the next step of progress, so the button only has to empty the boxes."""
    place = st.empty()
    with place.container(horizontal=True, vertical_alignment="center"):
        bar = st.progress(0.0, "Opening")
        st.button("Cancel", on_click=_start_over)
    drawn_at = 0.0

    def progress(fraction: float, message: str) -> None:
        nonlocal drawn_at
        if time.monotonic() - drawn_at > REPORT_EVERY_S:
            drawn_at = time.monotonic()
            bar.progress(min(fraction, 1.0), plain(message))

    try:
        batch = (
            open_uploads(workspace(), files, progress) if files else open_path(workspace(), typed, progress)
        )
        st.session_state["import:opened"] = Opened(batch, None)  # for `_discard`, if the preview is stopped
        return Opened(batch, batch.preview(progress))
    finally:
        place.empty()


def confirm_batch(opened: Batch, record: Record | None) -> None:
    if (batch := plan_form(opened)) is None:
        st.button("Discard", on_click=_start_over)
        return
    record = record or batch.preview()
    if not batch.listing.entries:
        _offer_rigs(batch)
        return
    answer(batch.describe())
    problems = batch.listing.problems + batch.listing.left_out
    if problems:
        with st.expander(f"{len(problems):,} will be skipped", icon=":material/warning:"):
            st.text("\n".join(map(str, problems[:MAX_LISTED])))
    filled, rig_name = _choose_rig(batch, record) if record else (Filled(), "")
    filled.show_error()
    _buttons(batch, filled, rig_name)


def _choose_rig(batch: Batch, record: Record) -> tuple[Filled, str]:
    """The preview, and the form for the batch's rig; with the name to store that under."""
    key = f"import:{batch.scratch.name}"
    names = batch.listing.rig_names
    brought = {entry.rig for entry in batch.entries_for_one_rig if entry.rig} - set(batch.rigs.values())
    starts: dict[str, tuple[str, Rig | None]] = {
        **{f"{name}.toml, uploaded": (name, rig) for name, rig in batch.rigs.items()},
        **{f"{names[rig]}/rig.toml": (names[rig], rig) for rig in brought},
        _PROPOSED: ("", None),
        **{f"{name}, stored": (name, rig) for name, rig in workspace().rigs().items()},
    }
    picture = st.container()
    with st.container(horizontal=True):
        count = len(batch.entries_for_one_rig)
        chosen = st.selectbox(
            f"Rig for {f'all {count:,} files' if count > 1 else 'this file'}", starts, key=key, width=300
        )
        name, start = starts[chosen]
        if name in ("", "rig"):
            name = f"{record.name.rpartition('.')[0]} rig"
        name = st.text_input("Store the rig as", name, key=f"{key}:{chosen}:name", width=300)
    with st.expander("Engine and channels", expanded=start is None):
        filled = rig_form(start, record, key)
    with picture:
        preview(filled.wired or record, key, row_px=70)
    return filled, name or "rig"


def _buttons(batch: Batch, filled: Filled, rig_name: str) -> None:
    entries = batch.listing.entries
    title = entries[0].name + (f" and {len(entries) - 1:,} more" if len(entries) > 1 else "")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = ""
        if not all(entry.label for entry in entries):
            some = " for those without" if any(entry.label for entry in entries) else ""
            label = st.text_input(f"Label{some}", placeholder="optional, such as healthy", width=220)
        confirmed = st.button("Import", type="primary", disabled=filled.error is not None)
        optional = rig_name and not any(entry.rig for entry in batch.entries_for_one_rig)
        if confirmed or (optional and st.button("Store without a rig", help="A rig can be given later.")):
            del st.session_state["import:opened"]  # the job owns its files now
            submit_import(workspace(), title, batch, filled.rig if confirmed else None, rig_name, label)
            _start_over()
            st.rerun()
        st.button("Discard", on_click=_start_over)
        if rig_name:
            download_rig(filled.rig, "import")


def _offer_rigs(batch: Batch) -> None:
    answer("There is a rig file but no record. Add records to the upload, or store the rig for later.")
    if st.button("Store the rig", type="primary"):
        for name, rig in batch.rigs.items():
            st.query_params.update(show="Rigs", rig=set_rig(workspace(), [], rig, name))
        _start_over()
        st.rerun()


def _discard() -> None:
    st.session_state.pop("import:source", None)
    if opened := st.session_state.pop("import:opened", None):
        opened.batch.discard()


def _start_over() -> None:
    """Empty both boxes. Streamlit does that only for a widget with a new key."""
    _discard()
    st.session_state["import:turn"] = st.session_state.get("import:turn", 0) + 1


def preview(record: Record, key: str, findings: Sequence[Finding] = (), row_px: int = 90) -> None:
    channels = {channel.key: channel for channel in traceable(record)}
    if not channels:
        return
    flagged = {finding.channel for finding in findings}
    shown = sorted(channels, key=lambda name: (name not in flagged, channels[name].role is None))[:MAX_ROWS]
    if len(channels) > MAX_ROWS:
        shown = (
            st.multiselect("Channels shown", channels, shown, key=f"{key}:shown", max_selections=MAX_ROWS)
            or shown
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(plain(_describe(record)))
        zoom = st.segmented_control(
            "Zoom", _ZOOMS, default="All", required=True, key=f"{key}:zoom", label_visibility="collapsed"
        )
    first, last = whole_span(record)
    middle = next(
        (finding.start_s for finding in findings if finding.start_s is not None), (first + last) / 2
    )
    half = (last - first) / _ZOOMS[zoom] / 2
    rows = [channel for name, channel in channels.items() if name in shown]
    span = middle - half, middle + half
    chart(trace_figure(record, rows, span, findings, row_px=max(row_px, 140 // len(rows))), "preview")


def _describe(record: Record) -> str:
    channels = traceable(record)
    rates_hz = sorted({channel.rate_hz for channel in channels if channel.rate_hz})
    rates = f" at {', '.join(f'{rate_hz:,.10g}' for rate_hz in rates_hz[-3:])} Hz" if rates_hz else ""
    length = f"{record.duration_s:.4g} s" if record.duration_s else f"{max(map(len, channels)):,} samples"
    return f"{record.name}: {len(channels)} channel{'s' * (len(channels) > 1)}, {length}{rates}"


def job_outcome(job: Job) -> None:
    if job.state != "done":
        return
    details = job.details
    answer(details["answer"], simulated="demo" in details)
    with st.container(horizontal=True):
        if "demo" in details:
            explain_link()
        if "first" in details:
            cycle_link(details["first"])
            st.page_link("pages/Campaign.py", label="See all results in one table", icon=":material/table:")
        if "backup" in details:
            _offer_backup(Path(details["backup"]), job.id)
    for message in details.get("shortcuts", ()):
        st.warning(plain(message), icon=":material/warning:")
    skipped = sorted(details.get("skipped", ()), key=lambda item: item["id"] is not None)
    if len(skipped) > _FEW:
        table(pd.DataFrame(skipped)[["file", "reason"]].rename(columns=str.capitalize), f"skipped-{job.id}")
    else:
        for item in skipped:
            (st.info if item["id"] else st.warning)(plain(f"{item['file']}: {item['reason']}"))


def _offer_backup(path: Path, key: str) -> None:
    st.text(str(path))
    if path.exists() and path.stat().st_size <= MAX_DOWNLOAD_BYTES:
        st.download_button("Download it", path.read_bytes, path.name, key=f"backup:{key}", on_click="ignore")


def explain_link() -> None:
    st.page_link("pages/Explain.py", label="**See what a model listened to**", icon=":material/hearing:")


def cycle_link(record_id: str, label: str = "See it in crank angle") -> None:
    st.page_link("pages/Cycle.py", label=label, icon=":material/cycle:", query_params={"record": record_id})

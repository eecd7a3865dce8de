"""Bringing records in: an upload or a path, a look at the batch with its proposed rig, and one confirmation."""

import time
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import streamlit as st

from diag_core.engine import Rig
from diag_core.jobs.board import REPORT_EVERY_S
from diag_core.jobs.imports import demo_task, submit, submit_import
from diag_core.records import Record
from diag_core.sharing import current_sharing
from diag_core.ui.page import plain, workspace
from diag_core.ui.records.preview import preview
from diag_core.ui.records.rig_form import Filled, download_rig, rig_form
from diag_core.ui.widgets import answer
from diag_core.workspace import set_rig
from diag_core.workspace.batches import Batch, open_path, open_uploads

MAX_LISTED = 200
_PROPOSED = "Proposed from the file"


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
    turn = st.session_state.get("intake:turn", 0)
    left, right = st.columns([3, 2])
    uploads = left.file_uploader(
        "Upload records or a zip, with a rig file or a manifest.csv if you have one",
        accept_multiple_files=True,
        key=f"intake:uploads:{turn}",
    )
    with right:
        typed = path_box(
            "Or a folder or file on this machine",
            f"intake:path:{turn}",
            "A subfolder a label, or a manifest.csv, labels the records.",
        )
    source = [upload.file_id for upload in uploads] or typed
    if st.session_state.get("intake:source") != source:
        _discard()
        if source:
            st.session_state["intake:opened"] = _open([(upload.name, upload) for upload in uploads], typed)
        st.session_state["intake:source"] = source
    return st.session_state.get("intake:opened")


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
        st.session_state["intake:opened"] = Opened(batch, None)  # for `_discard`, if the preview is stopped
        return Opened(batch, batch.preview(progress))
    finally:
        place.empty()


def confirm_batch(batch: Batch, record: Record | None) -> None:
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
    key = f"intake:{batch.scratch.name}"
    names = batch.listing.rig_names
    brought = {entry.rig for entry in batch.open_to_a_rig if entry.rig} - set(batch.rigs.values())
    starts: dict[str, tuple[str, Rig | None]] = {
        **{f"{name}.toml, uploaded": (name, rig) for name, rig in batch.rigs.items()},
        **{f"{names[rig]}/rig.toml": (names[rig], rig) for rig in brought},
        _PROPOSED: ("", None),
        **{f"{name}, stored": (name, rig) for name, rig in workspace().rigs().items()},
    }
    picture = st.container()
    with st.container(horizontal=True):
        count = len(batch.open_to_a_rig)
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
        optional = rig_name and not any(entry.rig for entry in batch.open_to_a_rig)
        if confirmed or (optional and st.button("Store without a rig", help="A rig can be given later.")):
            del st.session_state["intake:opened"]  # the job owns its files now
            submit_import(workspace(), title, batch, filled.rig if confirmed else None, rig_name, label)
            _start_over()
            st.rerun()
        st.button("Discard", on_click=_start_over)
        if rig_name:
            download_rig(filled.rig, "intake")


def _offer_rigs(batch: Batch) -> None:
    answer("There is a rig file but no record. Add records to the upload, or store the rig for later.")
    if st.button("Store the rig", type="primary"):
        for name, rig in batch.rigs.items():
            st.query_params.update(show="Rigs", rig=set_rig(workspace(), [], rig, name))
        _start_over()
        st.rerun()


def _discard() -> None:
    st.session_state.pop("intake:source", None)
    if opened := st.session_state.pop("intake:opened", None):
        opened.batch.discard()


def _start_over() -> None:
    """Empty both boxes. Streamlit does that only for a widget with a new key."""
    _discard()
    st.session_state["intake:turn"] = st.session_state.get("intake:turn", 0) + 1

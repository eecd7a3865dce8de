"""Bringing records in: an upload or a path, a look at the batch with its proposed rig, and one confirmation."""

from collections import Counter

import streamlit as st

from diag_core.engine import Rig
from diag_core.jobs.imports import demo_task, import_board, submit_import
from diag_core.ui.page import plain, workspace
from diag_core.ui.records.preview import preview
from diag_core.ui.records.rig_form import Filled, download_rig, rig_form
from diag_core.ui.widgets import answer
from diag_core.workspace import set_rig
from diag_core.workspace.batches import Batch, open_path, open_uploads

MAX_LISTED = 12
_PROPOSED = "Proposed from the file"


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
        on_click=lambda: import_board(workspace()).submit("Simulated demo", demo_task),
    )


def pending_batch() -> Batch | None:
    """Draw the upload box and the path box, and open what they hold."""
    turn = st.session_state.get("intake:turn", 0)
    left, right = st.columns([3, 2])
    uploads = left.file_uploader(
        "Upload records or a zip, with a rig file or a manifest.csv if you have one",
        accept_multiple_files=True,
        key=f"intake:uploads:{turn}",
    )
    typed = right.text_input(
        "Or a folder or file on this machine",
        key=f"intake:path:{turn}",
        placeholder="Its path, then Enter",
        help="For files too large to upload. A subfolder a label, or a manifest.csv, labels the records.",
    ).strip()
    source = [upload.file_id for upload in uploads] or typed
    if st.session_state.get("intake:source") != source:
        _discard()
        if source:
            with st.spinner("Opening the files"):
                files = [(upload.name, upload) for upload in uploads]
                batch = open_uploads(workspace(), files) if files else open_path(workspace(), typed)
            st.session_state["intake:batch"] = batch
        st.session_state["intake:source"] = source
    return st.session_state.get("intake:batch")


def confirm_batch(batch: Batch) -> None:
    entries = batch.listing.entries
    if not entries:
        _offer_rigs(batch)
        return
    answer(_describe(batch))
    problems = batch.listing.problems + batch.listing.left_out
    if problems:
        with st.expander(f"{len(problems):,} will be skipped", icon=":material/warning:"):
            st.text("\n".join(map(str, problems[:200])))
    actions = st.container()
    with st.spinner("Reading the first record"):
        record = batch.preview
    filled, rig_name = _choose_rig(batch) if record else (Filled(), "")
    with actions:
        filled.show_error()
        _buttons(batch, filled, rig_name)


def _describe(batch: Batch) -> str:
    entries = batch.listing.entries
    labels = Counter(entry.label for entry in entries if entry.label)
    listed = ", ".join(f"{label} ({count:,})" for label, count in list(labels.items())[:MAX_LISTED])
    sentences = [
        f"{len(entries):,} files to import." if len(entries) > 1 else f"{entries[0].name} is ready to import."
    ]
    if labels:
        sentences.append(f"Labels: {listed}{', …' if len(labels) > MAX_LISTED else ''}.")
    if conditions := dict.fromkeys(name for entry in entries for name in entry.conditions):
        sentences.append(f"Conditions: {', '.join(conditions)}.")
    if not batch.open_to_a_rig:
        sentences.append(f"Rigs: {', '.join(batch.listing.rig_names.values())}.")
    return " ".join(sentences)


def _choose_rig(batch: Batch) -> tuple[Filled, str]:
    """The preview, and the form for the batch's rig; with the name to store that under."""
    assert batch.preview is not None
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
            name = f"{batch.preview.name.rpartition('.')[0]} rig"
        name = st.text_input("Store the rig as", name, key=f"{key}:{chosen}:name", width=300)
    filled = rig_form(start, batch.preview, key)
    with picture:
        st.caption(plain(f"Preview of {batch.preview.name}"))
        preview(filled.wired or batch.preview, key, row_px=70)
    return filled, name


def _buttons(batch: Batch, filled: Filled, rig_name: str) -> None:
    entries = batch.listing.entries
    title = entries[0].name + (f" and {len(entries) - 1:,} more" if len(entries) > 1 else "")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = ""
        if not all(entry.label for entry in entries):
            some = " for those without" if any(entry.label for entry in entries) else ""
            label = st.text_input(f"Label{some}", placeholder="optional, such as healthy", width=220)
        confirmed = st.button("Import", type="primary", disabled=filled.error is not None)
        bare = filled.error and not any(entry.rig for entry in batch.open_to_a_rig)
        if confirmed or (bare and st.button("Store without a rig", help="A rig can be given later.")):
            submit_import(workspace(), title, batch, filled.rig, rig_name, label)
            del st.session_state["intake:batch"]
            _start_over()
        if st.button("Discard"):
            _start_over()
        if batch.preview:
            download_rig(filled.rig, "intake")


def _offer_rigs(batch: Batch) -> None:
    answer("There is a rig file but no record. Add records to the upload, or store the rig for later.")
    if st.button("Store the rig", type="primary"):
        for name, rig in batch.rigs.items():
            st.query_params.update(show="Rigs", rig=set_rig(workspace(), [], rig, name))
        _start_over()


def _discard() -> None:
    st.session_state.pop("intake:source", None)
    if batch := st.session_state.pop("intake:batch", None):
        batch.discard()


def _start_over() -> None:
    """Empty both boxes. Streamlit does that only for a widget with a new key."""
    _discard()
    st.session_state["intake:turn"] = st.session_state.get("intake:turn", 0) + 1
    st.rerun()

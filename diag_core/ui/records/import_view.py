"""Importing on the Records page: an upload or a path, what it holds, and the buttons that store it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import streamlit as st

from diag_core.engine import rig_to_toml
from diag_core.errors import CrankscopeError
from diag_core.jobs.job_queue import REPORT_EVERY_S
from diag_core.jobs.tasks import demo_task, submit, submit_import
from diag_core.progress import Progress
from diag_core.sharing import current_sharing
from diag_core.ui.page import for_pages, plain, workspace
from diag_core.ui.records.group_form import Answer, group_forms, title_of
from diag_core.ui.records.plan_form import plan_form
from diag_core.ui.widgets import answer
from diag_core.workspace import set_rig
from diag_core.workspace.previews import Preview, preview_batch
from diag_core.workspace.rig_choices import Choices
from diag_core.workspace.uploads import Batch, open_path, open_uploads

MAX_LISTED = 200
_FEW = 3
_BAR = "<style>[data-testid=stBottomBlockContainer] { padding: 0.6rem 2.5rem; border-top: 1px solid #8886 }</style>"


@dataclass
class Pending:
    """A session's import. A click can stop a script at any use of Streamlit, but not while this is changed."""

    turn: int = 0
    """Part of every widget's key, since Streamlit empties a widget only when its key is new."""
    source: object = None
    batch: Batch | None = None
    previewed: tuple[Batch, Preview] | None = None
    sent: set[str] = field(default_factory=set)
    """The names of the files that have been imported, while others of the batch wait."""

    def discard(self) -> None:
        if self.batch:
            self.batch.discard()
        self.source, self.batch, self.previewed, self.sent = None, None, None, set()

    def start_over(self) -> None:
        self.discard()
        self.turn += 1


def _pending() -> Pending:
    return st.session_state.setdefault("import", Pending())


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


def pending_batch() -> Batch | None:
    """Draw the upload box and the path box, and open what they hold."""
    pending = _pending()
    left, right = st.columns([3, 2])
    uploads = left.file_uploader(
        "Upload records or a zip, with a rig file and a manifest.csv or Excel test plan if you have one",
        accept_multiple_files=True,
        key=f"import:uploads:{pending.turn}",
    )
    with right:
        typed = path_box(
            "Or a folder or file on this machine",
            f"import:path:{pending.turn}",
            "A subfolder for each label, or a manifest.csv, labels the records.",
            disabled=bool(uploads),
        )
    source = [upload.file_id for upload in uploads] or typed
    if pending.source != source:
        pending.discard()
        pending.source = source
    if source and pending.batch is None:
        files = [(upload.name, upload) for upload in uploads]
        with _opening() as progress:
            pending.batch = (
                open_uploads(workspace(), files, progress)
                if files
                else open_path(workspace(), typed, progress)
            )
    return pending.batch


def path_box(label: str, key: str, help: str = "", *, disabled: bool = False) -> str:
    """A box for a path. On a shared server it names the folders that may be used."""
    sharing = current_sharing()
    folders = " or ".join(map(str, sharing.import_folders)) if sharing else ""
    hint = f"A path in {folders}" if folders else "This server takes uploads only"
    return st.text_input(
        label,
        key=key,
        placeholder=hint if sharing else "Its path, then Enter",
        help=f"For files too large to upload. {help}",
        disabled=disabled or bool(sharing and not folders),
    ).strip()


@contextmanager
def _opening() -> Iterator[Progress]:
    """Any click stops the script at the next step of progress, so the button only has to empty the boxes."""
    place, drawn_at = st.empty(), time.monotonic()
    with place.container(horizontal=True, vertical_alignment="center"):
        bar = st.progress(0.0, "Opening")
        st.button("Cancel", key=f"import:cancel:{drawn_at}", on_click=_pending().start_over)

    def progress(fraction: float, message: str) -> None:
        nonlocal drawn_at
        if time.monotonic() - drawn_at > REPORT_EVERY_S:
            drawn_at = time.monotonic()
            bar.progress(min(fraction, 1.0), plain(message))

    try:
        yield progress
    finally:
        place.empty()


def confirm_batch(opened: Batch) -> None:
    """Show what a batch holds, ask for what it lacks, and offer to import it."""
    pending = _pending()
    key = f"import:{pending.turn}"
    if (batch := plan_form(opened, key)) is None:
        st.button("Discard", on_click=pending.start_over)
        return
    if not batch.listing.entries:
        _offer_rigs(batch)
        return
    with st.container():
        if not (pending.previewed and pending.previewed[0] is batch):
            with _opening() as progress:
                pending.previewed = batch, preview_batch(workspace(), batch, pending.sent, progress)
    preview = pending.previewed[1]
    names = [entry.name for entry in batch.listing.entries if entry.name not in pending.sent]
    with st.container():
        if readable := len(names) > len(preview.unreadable):
            answer(batch.describe({*pending.sent, *preview.unreadable}))
        problems = [] if pending.sent else batch.listing.problems + batch.listing.left_out
        _list_problems([*preview.unreadable.values(), *problems], fatal=not readable)
        keep_rigs = _ask_about_stored(preview, key)
    if not readable:
        st.button("Discard", on_click=pending.start_over)
        return
    with st.container():
        answers = group_forms(batch, preview, key, keep_rigs=keep_rigs)
    kept = preview.stored_rigs if keep_rigs and answers else {}
    new = [name for name in names if name not in preview.unreadable and name not in kept]
    st.html(_BAR)
    with st.bottom:  # in view, however long the forms are
        _buttons(batch, new, answers, keep_rigs=keep_rigs)


def _list_problems(problems: Sequence[CrankscopeError], *, fatal: bool) -> None:
    if len(problems) > _FEW:
        with st.expander(f"{len(problems):,} cannot be imported", fatal, icon=":material/warning:"):
            st.text(for_pages("\n".join(map(str, problems[:MAX_LISTED]))))
        return
    for problem in problems:
        (st.error if fatal else st.warning)(plain(problem), icon=":material/warning:")


def _ask_about_stored(preview: Preview, key: str) -> bool:
    """Whether the files that are stored already keep their rigs."""
    if not (stored := preview.stored_rigs):
        return True
    rigs = ", ".join(f"'{name}'" for name in dict.fromkeys(stored.values()))
    told = f"{title_of(list(stored))}: already stored, with the rig {rigs}."
    st.info(plain(told), icon=":material/inventory:")
    return not st.checkbox(
        f"Give {'it' if len(stored) == 1 else 'them'} the rig of this import instead",
        key=f"{key}:replace",
        help="The stored rig may hold a calibrated TDC or scale, so it stays unless you tick this.",
    )


def _buttons(batch: Batch, names: list[str], answers: list[Answer], *, keep_rigs: bool) -> None:
    """``names`` are the files that are left to import. Those whose group is not ready stay on the page."""
    pending, entries = _pending(), batch.listing.entries
    key = f"import:{pending.turn}:{len(pending.sent)}"  # so that a second click finds its button gone
    waiting = [one for one in answers if not one.ready]
    ready = len(names) - sum(len(one.group.entries) for one in waiting)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        label = ""
        if not all(entry.label for entry in entries):
            some = " for those without" if any(entry.label for entry in entries) else ""
            label = st.text_input(
                f"Label{some}", placeholder="optional, such as healthy", width=220,
                key=f"import:{pending.turn}:label", persist_state="page",
            )  # fmt: skip
        which = f" the {ready:,} that {'is' if ready == 1 else 'are'} ready" if ready and waiting else ""
        confirmed = st.button(f"Import{which}", key=f"{key}:go", type="primary", disabled=not ready)
        if any(one.rig_optional for one in waiting) and st.button(
            "Import, the others without a rig" if ready else "Store without a rig",
            key=f"{key}:bare",
            help="A rig can be given later.",
        ):
            confirmed, waiting = True, [one for one in waiting if not one.rig_optional]
        st.button("Discard", on_click=pending.start_over)
        if waiting:
            files = title_of([entry.name for one in waiting for entry in one.group.entries])
            st.caption(
                plain(
                    f"Not ready: {files}. For the first, {waiting[0].lacks}."
                    if answers[1:]
                    else f"Not ready: {waiting[0].lacks}."
                )
            )
    if not confirmed:
        return
    held = {entry.name for one in waiting for entry in one.group.entries}
    rigs = {
        one.group.layout: (rig_to_toml(one.rig), one.name) if one.rig else ("", "")
        for one in answers
        if one not in waiting
    }
    title = title_of([name for name in names if name not in held])
    submit_import(workspace(), title, batch, Choices(rigs, keep_rigs, sorted(held | pending.sent)), label)
    pending.batch = None  # the job owns its files now, and those that wait are opened again
    pending.sent = {entry.name for entry in entries} - held
    if not held:
        pending.start_over()
    st.rerun()


def _offer_rigs(batch: Batch) -> None:
    answer("There is a rig file but no record. Add records to the upload, or store the rig for later.")
    with st.container(horizontal=True):
        if st.button("Store the rig", type="primary"):
            for name, rig in batch.rigs.items():
                st.query_params.update(show="Rigs", rig=set_rig(workspace(), [], rig, name))
            _pending().start_over()
            st.rerun()
        st.button("Discard", on_click=_pending().start_over)

"""The rig for each group of a batch's files that share a layout."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

import streamlit as st

from diag_core.cache import cache_key
from diag_core.engine import Engine, Rig
from diag_core.errors import CrankscopeError
from diag_core.records import Record, with_rig
from diag_core.ui.page import plain, workspace
from diag_core.ui.records.rig_form import Filled, download_rig, rig_form
from diag_core.ui.records.trace_preview import preview
from diag_core.words import some_names
from diag_core.workspace.previews import Group, Preview
from diag_core.workspace.uploads import Batch

MAX_GROUPS = 8
"""Shown at once. Further ones wait until these are imported."""
MAX_NOTES = 4
_PROPOSED = "Proposed from the file"


@dataclass(frozen=True, eq=False)
class Answer:
    """A group's rig and the name to store it under, once its form is complete."""

    group: Group
    rig: Rig | None = None
    name: str = ""
    lacks: str = "it is not shown yet"
    """Why there is no rig."""

    @property
    def ready(self) -> bool:
        return self.rig is not None

    @property
    def rig_optional(self) -> bool:
        """Whether the files can be stored without one, and none came with them."""
        return self.group.record.duration_s is not None and not any(entry.rig for entry in self.group.entries)


def title_of(names: Sequence[str]) -> str:
    return some_names(names, 1)


def group_forms(batch: Batch, found: Preview, key: str, *, keep_rigs: bool) -> list[Answer]:
    """A tab with a rig form for each group, or just the form where there is one group."""
    groups = found.groups(keep_rigs=keep_rigs)
    with st.container(horizontal=True, vertical_alignment="center"):
        if len(groups) > 1:
            st.caption(f"The files have {len(groups):,} layouts, and each gets its own rig.", width="content")
            together = found.groups(keep_rigs=keep_rigs, by_channels=False)
            hint = "For files that differ only in their channels' names. Give each channel by its column."
            if len(together) < len(groups) and st.toggle("One rig for all", key=f"{key}:one", help=hint):
                groups = together
    titles = [title_of([entry.name for entry in group.entries]) for group in groups]
    several = len(groups) > 1
    with st.container():
        places = st.tabs(list(map(plain, titles[:MAX_GROUPS]))) if several else [st.container()]
    answers: list[Answer] = []
    for group, place in zip(groups, places, strict=False):
        first = answers[0].rig if answers else None
        with place:
            filled, name = _form(batch, group, f"{key}:{cache_key([group.layout])}", first, several=several)
        answers.append(Answer(group, filled.rig, name, filled.error.cause if filled.error else ""))
    if later := groups[MAX_GROUPS:]:
        st.caption(f"{len(later):,} more layouts are shown once these are imported.")
    return answers + [Answer(group) for group in later]


def _form(batch: Batch, group: Group, key: str, first: Rig | None, *, several: bool) -> tuple[Filled, str]:
    """The preview and the form of one group, with its rig's name. ``first`` is the first group's rig."""
    record, stored = group.record, workspace().rigs()
    brought = _brought(batch, group, only_fitting=several)
    starts: dict[str, tuple[str, Rig | None]] = {
        **brought,
        _PROPOSED: ("", None),
        **{f"{name}, stored": (name, rig) for name, rig in stored.items()},
    }
    picture, count = st.container(), len(group.entries)
    with (row := st.container(horizontal=True, vertical_alignment="bottom")):
        chosen = st.selectbox(
            f"Rig for {f'these {count:,} files' if count > 1 else 'this file'}", starts, width=270,
            key=f"{key}:{list(brought)}", persist_state="page",
        )  # fmt: skip
        name_box = st.container(width=270)
        engine: Engine | None = None
        if first and chosen == _PROPOSED and st.checkbox("Same engine as the first", key=f"{key}:same"):
            engine = first.engine
    name, start = starts[chosen]
    with st.expander("Engine and channels", expanded=start is None):
        filled = rig_form(start, record, key, engine)
    if name in ("", "rig"):
        equal = (other for other, rig in stored.items() if rig == filled.rig)
        name = next(equal, f"{PurePosixPath(record.name).stem} rig")
    typed = name_box.text_input("Store the rig as", placeholder=name, key=f"{key}:name", persist_state="page")
    with row:
        download_rig(filled.rig, key)
    with picture:
        preview(filled.wired or record, key, row_px=70, name=f"preview-{key[-6:]}")
        notes = group.notes(filled.wired)
        for note in notes[:MAX_NOTES]:
            st.markdown(f":orange[:material/warning:] {plain(note)}")
        if notes[MAX_NOTES:]:
            st.caption(f"And {len(notes) - MAX_NOTES:,} more, which each record lists once it is stored.")
    filled.show_problems()
    return filled, typed.strip() or name


def _brought(batch: Batch, group: Group, *, only_fitting: bool) -> dict[str, tuple[str, Rig]]:
    """The rig files that came with a group, by what the list calls them. Those that fit it come first."""
    names = batch.listing.rig_names
    beside = {entry.rig for entry in group.entries if entry.rig} - set(batch.rigs.values())
    rigs = {f"{name}.toml, uploaded": (name, rig) for name, rig in batch.rigs.items()}
    rigs |= {f"{names[rig]}/rig.toml": (names[rig], rig) for rig in beside}
    fitting = {title: named for title, named in rigs.items() if _fits(named[1], group.record)}
    return fitting if only_fitting else fitting | rigs


def _fits(rig: Rig, record: Record) -> bool:
    with suppress(CrankscopeError):
        with_rig(record, rig)
        return True
    return False

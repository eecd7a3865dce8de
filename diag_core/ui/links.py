"""Links to records and models that the workspace no longer has."""

import streamlit as st

from diag_core.resources import CHECKPOINTS_FOLDER
from diag_core.ui.page import plain
from diag_core.workspace import Workspace, bin_contents, restore_from_bin

NOTHING = "(nothing)"
"""Stands in the URL for a box that the user emptied, which would otherwise get its default again."""
_LINK_KEYS = {"record": ("record", "records", "with", "baseline"), "model": ("model", "second")}
_MOST_NAMED = 3


def report_dead_links(workspace: Workspace) -> bool:
    """Say which records and models in the URL are gone, and offer to restore those that are in the bin.

    Returns whether any is gone.
    """
    gone = _gone(workspace)
    if not gone:
        return False
    binned = {item.id: item for item in bin_contents(workspace) if gone.get(item.id) == item.kind}
    sentences = [
        f"The {kind} '{binned[key].name}' is in the bin."
        if key in binned
        else f"The {kind} '{key}' is not in this workspace, nor in its bin."
        for key, kind in list(gone.items())[:_MOST_NAMED]
    ]
    if len(gone) > _MOST_NAMED:
        sentences.append(f"This link names {len(gone) - _MOST_NAMED} more that cannot be opened.")
    st.warning(plain(" ".join(sentences)), icon=":material/delete:")
    with st.container(horizontal=True):
        if binned and st.button(f"Restore {'it' if len(binned) == 1 else 'them'}", type="primary"):
            restore_from_bin(workspace, list(binned))
            st.rerun()
        if st.button(f"Go on without {'it' if len(gone) == 1 else 'them'}"):
            _drop_from_url(set(gone))
            st.rerun()
    return True


def _gone(workspace: Workspace) -> dict[str, str]:
    """The kind of each id in the URL that names nothing in the workspace."""
    linked = {
        value: kind
        for kind, keys in _LINK_KEYS.items()
        for key in keys
        for value in st.query_params.get_all(key)
        if value not in ("", NOTHING)
    }
    if not linked:
        return {}
    present = {
        "record": set(workspace.records().index),
        "model": {*workspace.model_files(), *(path.stem for path in CHECKPOINTS_FOLDER.iterdir())},
    }
    return {value: kind for value, kind in linked.items() if value not in present[kind]}


def _drop_from_url(ids: set[str]) -> None:
    for key in (key for keys in _LINK_KEYS.values() for key in keys):
        if ids & set(values := st.query_params.get_all(key)):
            st.query_params[key] = [value for value in values if value not in ids] or [NOTHING]

"""Choosing, loading and managing trained models."""

from datetime import datetime
from pathlib import Path

import streamlit as st

from diag_core.errors import CrankscopeError
from diag_core.models.checkpoint import SUFFIX, load_model
from diag_core.models.model import Model
from diag_core.ui.page import messages, nothing_yet, plain, workspace
from diag_core.ui.widgets import choose
from diag_core.words import count
from diag_core.workspace import delete_model
from diag_core.workspace.model_store import StoredModel, add_model, stored_models


def listed_models() -> dict[str, StoredModel]:
    """The stored models, with a warning for each that cannot be read."""
    models, problems = stored_models(workspace())
    for problem in problems:
        st.warning(plain(problem))
    return models


def available_models() -> dict[str, StoredModel]:
    """`listed_models`. With none, the page ends by pointing to Train."""
    if not (models := listed_models()):
        nothing_yet("There is no trained model yet.", "Train", "Train one")
    return models


def describe_model(model: StoredModel) -> str:
    card = model.card
    if model.shipped:
        return f"Demo: {card.model} (simulated)"
    when = datetime.fromisoformat(card.created).astimezone().strftime("%d %b %H:%M")
    return (
        f"{model.id} · {count(len(card.classes), 'class')} · {when}{' (simulated)' if card.simulated else ''}"
    )


def pick_model(models: dict[str, StoredModel]) -> StoredModel:
    """The choice is in the URL, and follows the user from page to page."""
    chosen = choose(
        "Model",
        list(models),
        key="model",
        default=st.session_state.get("last_model"),
        describe=lambda name: describe_model(models[name]),
    )
    st.session_state["last_model"] = st.query_params["model"] = chosen
    return models[chosen]


def loaded(model: StoredModel) -> Model:
    return _load(model.key, model.path)


@st.cache_resource(max_entries=8, show_spinner="Loading the model")
def _load(key: str, path: Path) -> Model:
    return load_model(path)


def manage_model(model: StoredModel) -> None:
    """Download or delete this checkpoint, or add one that was trained elsewhere."""
    with st.popover("Checkpoint file", icon=":material/save:"), messages():
        st.download_button(
            "Download this checkpoint", model.path.read_bytes, model.path.name, on_click="ignore"
        )
        upload = st.file_uploader("Add a checkpoint from elsewhere")
        if upload and st.button("Add it"):
            with workspace().scratch() as folder:
                (path := folder / f"upload{SUFFIX}").write_bytes(upload.getbuffer())
                try:
                    st.query_params["model"] = add_model(workspace(), path, Path(upload.name).stem)
                except CrankscopeError as error:
                    error.file = upload.name
                    raise
            st.rerun()
        # The key ties a click to this model, so a second one cannot reach the model that is shown next.
        if not model.shipped and st.button("Move to the bin", key=f"bin:{model.id}"):
            delete_model(workspace(), model.id)
            st.rerun()

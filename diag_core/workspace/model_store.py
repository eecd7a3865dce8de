"""The trained models on offer: a workspace's own, and the demo ones that ship with Crankscope."""

import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

from diag_core.cache import cache_key
from diag_core.errors import CrankscopeError
from diag_core.files import replacing
from diag_core.models.checkpoint import SUFFIX, load_model, read_card
from diag_core.models.model import ModelCard
from diag_core.resources import CHECKPOINTS_FOLDER
from diag_core.workspace.catalog import Workspace

FIRST_DEMOS = ("demo-cdcfn-envelope", "demo-default")
"""A page opens with the first, and compares it with the second."""


@dataclass(frozen=True)
class StoredModel:
    path: Path
    card: ModelCard
    key: str
    """A cache key that changes when the file is replaced."""

    @property
    def id(self) -> str:
        return self.path.stem

    @property
    def shipped(self) -> bool:
        return self.path.parent == CHECKPOINTS_FOLDER


def stored_models(workspace: Workspace) -> tuple[dict[str, StoredModel], list[CrankscopeError]]:
    """The models by id, the newest first and the demo ones last; and why any file could not be read."""
    models, problems = {}, []
    own = workspace.model_files().values()
    demos = sorted(
        CHECKPOINTS_FOLDER.glob(f"*{SUFFIX}"),
        key=lambda path: ([path.stem != name for name in FIRST_DEMOS], path),
    )
    for path in [*own, *demos]:
        try:
            key = cache_key([path, path.stat().st_size, path.stat().st_mtime_ns])
            models[path.stem] = StoredModel(path, _card(path, key), key)
        except CrankscopeError as error:
            problems.append(error)
    return models, problems


def new_model_path(workspace: Workspace, name: str, tag: str = "") -> Path:
    """Where to save a new model. Its id is ``name`` made safe, and ``tag`` or a random one to make it unique."""
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:50]
    return workspace.model_path(f"{stem}-{tag or uuid.uuid4().hex[:6]}")


def add_model(workspace: Workspace, path: Path, name: str) -> str:
    """Check that a checkpoint loads, copy it into the workspace, and return its id.

    Adding the same file under the same name again makes no second model.
    """
    load_model(path)
    target = new_model_path(workspace, name, xxhash.xxh3_64_hexdigest(path.read_bytes())[:6])
    with replacing(target) as partial:
        shutil.copyfile(path, partial)
    return target.stem


def records_used(card: ModelCard) -> set[str]:
    """The ids of the records that a model was trained or scored on."""
    return {key for origin in card.scorecard.origins for key in origin.stored_as}


def within_recording_options(card: ModelCard) -> dict[str, Any]:
    """The `train` options that repeat a model's training on random windows. Only the split differs."""
    return card.options | {"hold_out": None, "protocol": "random-windows", "device": "auto"}


def models_using(workspace: Workspace, ids: Iterable[str]) -> dict[str, list[str]]:
    """For each of the records ``ids`` that any model was trained or scored on, those models' ids."""
    wanted, users = set(ids), defaultdict(list)
    for model in stored_models(workspace)[0].values() if wanted else ():
        for record_id in wanted & records_used(model.card):
            users[record_id].append(model.id)
    return dict(users)


@lru_cache(maxsize=256)
def _card(path: Path, key: str) -> ModelCard:
    return read_card(path)

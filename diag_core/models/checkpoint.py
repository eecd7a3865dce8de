"""A trained model in one zip: what it is as JSON, and its weights as safetensors or skops. Never a pickle."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from diag_core.errors import CrankscopeError, about
from diag_core.features import InputSpec
from diag_core.files import ZIP_DAMAGE, open_zip, replacing
from diag_core.models.calibration import Calibration
from diag_core.models.classical import Classical
from diag_core.models.reference import Reference
from diag_core.models.registry import get_model

if TYPE_CHECKING:
    from diag_core.models.network import Model

FORMAT_VERSION = 1
SUFFIX = ".ckpt"
MAX_BYTES = 1 << 30
_CARD, _WEIGHTS, _PIPELINE = "crankscope.json", "weights.safetensors", "pipeline.skops"
_EXAMPLES, _REFERENCE = "examples.safetensors", "reference.safetensors"
_TRUSTED = ["sklearn.tree._tree.Tree"]
"""What our classical models hold beyond the types that skops trusts by itself."""


class ModelCard(BaseModel):
    """All about a checkpoint but its weights."""

    model_config = ConfigDict(frozen=True)
    format: int = FORMAT_VERSION
    model: str
    classes: tuple[str, ...] = Field(min_length=1)
    healthy: str | None
    input: InputSpec
    shape: tuple[PositiveInt, PositiveInt]
    options: dict[str, Any]
    """What `train` was given."""
    settings: dict[str, Any]
    """What tuning chose for the model itself, instead of its defaults."""
    recipe: dict[str, Any] | None
    parameters: int
    simulated: bool
    """Whether any training record was simulated."""
    trained_on: tuple[str, ...]
    """The digests of the records that the saved model saw, whole or in part."""
    created: str
    versions: dict[str, str]
    scores: dict[str, Any]
    """A `Scorecard` of the held-out windows."""
    calibration: Calibration | None = None
    """None where the data allowed none."""

    @property
    def temperature(self) -> float:
        """What a record's mean log-probabilities are divided by."""
        return self.calibration.temperature if self.calibration else 1.0


@dataclass(frozen=True, eq=False)
class Checkpoint:
    card: ModelCard
    model: "Model"
    examples: Mapping[str, np.ndarray]
    """A few training windows of each class, most of the healthy one: (window, sensor, sample) signals."""
    reference: Reference | None = None

    @property
    def healthy(self) -> np.ndarray | None:
        """The healthy class's examples, if there is such a class."""
        return self.examples.get(self.card.healthy or "")


def save_checkpoint(checkpoint: Checkpoint, path: str | Path) -> None:
    from safetensors.numpy import save

    classes = checkpoint.card.classes
    examples = {str(classes.index(label)): signals for label, signals in checkpoint.examples.items()}
    with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(_CARD, checkpoint.card.model_dump_json(), zipfile.ZIP_DEFLATED)
        archive.writestr(*model_bytes(checkpoint.model))
        archive.writestr(_EXAMPLES, save(examples))
        if checkpoint.reference:
            archive.writestr(_REFERENCE, save(vars(checkpoint.reference)))


def model_bytes(model: "Model") -> tuple[str, bytes]:
    """What a trained model has learnt, and its name in the zip."""
    if isinstance(model, Classical):
        from skops.io import dumps

        return _PIPELINE, dumps(model.pipeline)
    from safetensors.torch import save

    return _WEIGHTS, save({name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()})


def read_card(path: str | Path) -> ModelCard:
    """A checkpoint's description, without loading torch."""
    with _opened(path) as archive:
        values = json.loads(archive.read(_CARD))
        if values["format"] > FORMAT_VERSION:
            raise CrankscopeError(
                f"the checkpoint has format {values['format']}, and this version reads up to {FORMAT_VERSION}",
                "Upgrade Crankscope",
            )
        return ModelCard.model_validate(values)


def as_checkpoint(given: Checkpoint | str | Path) -> Checkpoint:
    return given if isinstance(given, Checkpoint) else load_checkpoint(given)


def load_checkpoint(path: str | Path) -> Checkpoint:
    """The trained model, on the CPU and ready to score."""
    card = read_card(path)
    from safetensors import SafetensorError
    from safetensors.numpy import load as load_arrays
    from safetensors.torch import load

    with _opened(path, SafetensorError) as archive:
        model = get_model(card.model).build(card.shape, len(card.classes), **card.settings)
        if isinstance(model, Classical):
            from skops.io import loads

            model.pipeline = loads(archive.read(_PIPELINE), trusted=_TRUSTED)
        else:
            model.eval().load_state_dict(load(archive.read(_WEIGHTS)))
        stored = load_arrays(archive.read(_EXAMPLES))
        remembers = _REFERENCE in archive.namelist()
        reference = Reference(**load_arrays(archive.read(_REFERENCE))) if remembers else None
    examples = {label: stored[key] for at, label in enumerate(card.classes) if (key := str(at)) in stored}
    return Checkpoint(card, model, examples, reference)


@contextmanager
def _opened(path: str | Path, *also_damage: type[Exception]) -> Iterator[zipfile.ZipFile]:
    damage: tuple[type[Exception], ...] = (
        *ZIP_DAMAGE,
        KeyError,
        ValueError,
        TypeError,
        RuntimeError,
        *also_damage,
    )
    with about(path):
        try:
            with open_zip(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise CrankscopeError(
                        "this is too large to be a checkpoint", "Give a file that train wrote"
                    )
                yield archive
        except damage as error:
            raise CrankscopeError(
                "this is damaged, or not a Crankscope checkpoint (pickles are never opened)",
                "Give a file that train wrote, or train again",
            ) from error

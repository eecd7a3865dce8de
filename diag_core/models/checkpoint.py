"""A `Model` in one zip: its card as JSON, and its arrays as safetensors or skops. Never a pickle."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from diag_core.errors import CrankscopeError, about
from diag_core.files import ZIP_DAMAGE, open_zip, replacing
from diag_core.models.anomaly_statistics import STATISTICS
from diag_core.models.estimator import Estimator, require
from diag_core.models.model import Model, ModelCard
from diag_core.models.novelty import NoveltyDetector
from diag_core.models.registry import get_model

FORMAT_VERSION = 2
SUFFIX = ".ckpt"
MAX_BYTES = 1 << 30
_CARD, _EXAMPLES, _NOVELTY = "crankscope.json", "examples.safetensors", "reference.safetensors"
_FINGERPRINTS = "fingerprints.safetensors"
_DAMAGE = (*ZIP_DAMAGE, SafetensorError, LookupError, ValueError, TypeError, AttributeError, RuntimeError)


def save_model(model: Model, path: str | Path) -> None:
    card = {"format": FORMAT_VERSION, **model.card.model_dump(mode="json")}
    examples = {str(model.classes.index(label)): signals for label, signals in model.examples.items()}
    with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(_CARD, json.dumps(card), zipfile.ZIP_DEFLATED)
        archive.writestr(model.estimator.state_file, model.estimator.dump_state())
        archive.writestr(_EXAMPLES, save(examples))
        archive.writestr(_FINGERPRINTS, save({str(at): one for at, one in enumerate(model.fingerprints)}))
        if model.novelty_detector:
            archive.writestr(_NOVELTY, save(model.novelty_detector.to_arrays()))


def load_model(path: str | Path) -> Model:
    """Open a checkpoint that this or an earlier version wrote.

    Parameters
    ----------
    path : path
        A file that `Model.save` or ``crankscope train`` wrote.

    Returns
    -------
    Model

    Raises
    ------
    CrankscopeError
        If the file is damaged, is from a later version, or holds a model that is not registered.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.load_model("demo.ckpt").classes
    ('NO', 'B60', 'D21', 'I19')
    """
    card = read_card(path)
    with _opened(path) as archive:
        estimator = _untrained(card)
        estimator.restore_state(archive.read(estimator.state_file))
        stored = load(archive.read(_EXAMPLES))
        examples = {label: stored[key] for at, label in enumerate(card.classes) if (key := str(at)) in stored}
        for signals in examples.values():
            require(
                signals.shape[1:-1] == (len(card.input.sensors),) and np.isfinite(signals).all(), "examples"
            )
        detector = None
        if spec := card.input.novelty_spec:
            detector = NoveltyDetector.from_arrays(
                load(archive.read(_NOVELTY)),
                spec,
                card.scorecard.origins,
                card.classes,
                card.verdict_settings,
            )
        prints = load(archive.read(_FINGERPRINTS)) if _FINGERPRINTS in archive.namelist() else {}
        return Model(card, estimator, detector, examples, [prints[str(at)] for at in range(len(prints))])


def as_model(given: Model | str | Path) -> Model:
    return given if isinstance(given, Model) else load_model(given)


def read_card(path: str | Path) -> ModelCard:
    """A checkpoint's card alone, which needs neither its arrays nor PyTorch."""
    with _opened(path) as archive:
        values = json.loads(archive.read(_CARD))
        if values["format"] > FORMAT_VERSION:
            raise CrankscopeError(
                f"the checkpoint has format {values['format']}, and this version reads up to {FORMAT_VERSION}",
                "Upgrade Crankscope",
            )
        card = ModelCard.model_validate(_from_format_1(values) if values["format"] == 1 else values)
        require(card.healthy in (None, *card.classes), "classes")
        require(set(STATISTICS) <= set(card.verdict_settings.thresholds), "thresholds")
        return card


def _from_format_1(card: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored no thresholds or priors. Its models keep those of the release that wrote it."""
    settings = json.loads(Path(__file__).with_name("format_1_settings.json").read_text("utf-8"))
    clues = {"speed": "the speed alone", "sample_rate": "the sample rate alone"}
    shortcuts = {
        clue: note for clue, words in clues.items() for note in card["scores"]["notes"] if words in note
    }
    return card | {"scorecard": card["scores"] | {"shortcuts": shortcuts}, "verdict_settings": settings}


def _untrained(card: ModelCard) -> Estimator:
    spec = get_model(card.model)
    if not spec.recipe:
        return spec.build(card.shape, len(card.classes), **card.settings)
    from diag_core.models.threads import seeded

    with seeded(
        0
    ):  # new layers draw from PyTorch's global generator, which another thread's fit may be using
        return spec.build(card.shape, len(card.classes), **card.settings)


@contextmanager
def _opened(path: str | Path) -> Iterator[zipfile.ZipFile]:
    with about(path):
        try:
            with open_zip(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise CrankscopeError(
                        "this is too large to be a checkpoint", "Give a file that train wrote"
                    )
                yield archive
        except _DAMAGE as error:
            raise CrankscopeError(
                "this is damaged, or not a Crankscope checkpoint (pickles are never opened)",
                "Give a file that train wrote, or train again",
            ) from error

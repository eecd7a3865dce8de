"""The model that is used when none is named. docs/default-model.md describes it."""

from typing import TYPE_CHECKING

from diag_core.models.default.network import Discriminants
from diag_core.models.registry import DEFAULT_MODEL, ModelSpec, register

if TYPE_CHECKING:
    from diag_core.datasets.dataset import Dataset


def _learn(model: Discriminants, data: "Dataset", seed: int) -> None:
    from diag_core.models.default.fitting import fit_default

    fit_default(model, data, seed)


register(
    ModelSpec(
        DEFAULT_MODEL,
        "Default",
        "Made to hold on the next recording; any sensors, with or without a crank signal",
        "any",
        Discriminants,
        None,
        learn=_learn,
    )
)

"""The papers' training recipes."""

from dataclasses import dataclass, replace
from typing import Literal

from diag_core.models import ModelSpec


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch: int
    optimiser: Literal["sgd", "adamw"]
    learning_rate: float
    weight_decay: float
    momentum: float = 0.0
    peak_learning_rate: float | None = None
    """If given, the rate is cyclical (Smith's triangular2): each triangle is half as high as the one before."""
    steps_up: int = 2500

    def rate_at(self, step: int) -> float:
        if self.peak_learning_rate is None:
            return self.learning_rate
        triangle, into = divmod(step, 2 * self.steps_up)
        height = (1 - abs(into / self.steps_up - 1)) / 2**triangle
        return self.learning_rate + (self.peak_learning_rate - self.learning_rate) * height


RECIPES = {
    "cdcfn": Recipe(100, 16, "sgd", 1e-4, weight_decay=1e-4, momentum=0.9, peak_learning_rate=0.1),
    "bigrut": Recipe(30, 128, "adamw", 1e-3, weight_decay=0.01),
}


def recipe_for(model: ModelSpec, epochs: int | None = None) -> Recipe | None:
    """The model's published recipe, with another number of epochs if given. A classical model has none."""
    if model.recipe is None:
        return None
    recipe = replace(RECIPES[model.recipe], **model.recipe_changes)
    return replace(recipe, epochs=epochs or recipe.epochs)

"""Training recipes: the papers', and that of ``cdcfn-envelope``."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from diag_core.models import ModelSpec

WARM_UP_STEPS = 30
MIN_EPOCHS = 3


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
    cosine: bool = False
    """Whether the rate rises for `WARM_UP_STEPS`, and falls to zero along half a cosine."""
    steps: int | None = None
    """If given, `recipe_for` sets the epochs to make about this many steps, however much data there is."""
    max_gradient_norm: float | None = None
    """If given, a longer gradient of all the parameters together is scaled down to this length."""

    def rate_at(self, step: int, steps: float = math.inf) -> float:
        """The learning rate at one ``step`` of a fit that takes ``steps``."""
        if self.cosine:
            return (
                self.learning_rate
                * min(1, (step + 1) / WARM_UP_STEPS)
                * math.cos(math.pi / 2 * step / steps) ** 2
            )
        if self.peak_learning_rate is None:
            return self.learning_rate
        triangle, into = divmod(step, 2 * self.steps_up)
        height = (1 - abs(into / self.steps_up - 1)) / 2**triangle
        return self.learning_rate + (self.peak_learning_rate - self.learning_rate) * height


RECIPES = {
    "cdcfn": Recipe(100, 16, "sgd", 1e-4, weight_decay=1e-4, momentum=0.9, peak_learning_rate=0.1),
    "cdcfn-envelope": Recipe(MIN_EPOCHS, 32, "adamw", 0.01, weight_decay=0.05, cosine=True, steps=1500),
    "bigrut": Recipe(30, 128, "adamw", 1e-3, weight_decay=0.01),
}


def recipe_for(model: ModelSpec, epochs: int | None = None, windows: int | None = None) -> Recipe | None:
    """The model's recipe for so many training ``windows``, with ``epochs`` if given. A classical model has none."""
    if model.recipe is None:
        return None
    recipe = replace(RECIPES[model.recipe], **model.recipe_changes)
    if recipe.steps and windows and not epochs:
        epochs = max(recipe.epochs, round(recipe.steps / math.ceil(windows / recipe.batch)))
    return replace(recipe, epochs=epochs or recipe.epochs)

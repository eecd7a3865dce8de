"""The one training loop, its recipes and its devices."""

from diag_core.training.devices import available_devices, pick_device
from diag_core.training.inference import embed, log_probabilities, predict
from diag_core.training.job import Fit, FitJob
from diag_core.training.loop import fit, fit_many
from diag_core.training.recipes import Recipe, recipe_for

__all__ = [
    "Fit",
    "FitJob",
    "Recipe",
    "available_devices",
    "embed",
    "fit",
    "fit_many",
    "log_probabilities",
    "pick_device",
    "predict",
    "recipe_for",
]

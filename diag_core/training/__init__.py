"""The one training loop, its recipes and its devices."""

from diag_core.training.devices import available_devices, pick_device
from diag_core.training.loop import Fit, fit, predict
from diag_core.training.recipes import Recipe, recipe_for

__all__ = ["Fit", "Recipe", "available_devices", "fit", "pick_device", "predict", "recipe_for"]

"""The one training loop and its recipes. PyTorch is imported only when a network is trained."""

from diag_core.training.job import Fit, FitJob
from diag_core.training.loop import fit, fit_many
from diag_core.training.recipes import Recipe, recipe_for

__all__ = ["Fit", "FitJob", "Recipe", "fit", "fit_many", "recipe_for"]

"""Training with a held-out test, and scoring a model on new records."""

from diag_core.evaluation.experiment import train
from diag_core.evaluation.new_records import evaluate
from diag_core.evaluation.options import TrainOptions

__all__ = ["TrainOptions", "evaluate", "train"]

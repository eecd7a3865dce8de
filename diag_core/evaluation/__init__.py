"""Training with an honest test, and scoring."""

from diag_core.evaluation.experiment import Training, TrainOptions, train
from diag_core.evaluation.new_records import evaluate
from diag_core.evaluation.scorecard import Scorecard

__all__ = ["Scorecard", "TrainOptions", "Training", "evaluate", "train"]

"""A model's answers on test windows, and the scores, tables and statistical tests that follow from them."""

from diag_core.scoring.scorecard import Scorecard

__all__ = ["Scorecard"]

"""Trained models, and the estimators inside them.

`model.Model` is what training gives, `prediction` computes its verdict and confidence, and `checkpoint` stores
it. The estimators are in `default` and `families`, and `registry` finds them by name.
"""

from diag_core.models.registry import ModelSpec, all_models, get_model, register

__all__ = ["ModelSpec", "all_models", "get_model", "register"]

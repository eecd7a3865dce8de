"""One file a family of models, and the registry that finds them. `checkpoint` stores a trained one."""

from diag_core.models.registry import ModelSpec, all_models, get_model, register

__all__ = ["ModelSpec", "all_models", "get_model", "register"]

"""Every model by name. A file in `families` that calls `register` is found by itself, and so is one that
the variable ``CRANKSCOPE_MODELS`` names."""

import importlib
import os
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from diag_core.errors import CrankscopeError, about, suggest

DEFAULT_MODEL = "default"

Shape = tuple[int, int]
"""Of one window's features: (sensor, point) for cycles, (band, frame) for a log-mel."""


@dataclass(frozen=True)
class ModelSpec:
    name: str
    title: str
    summary: str
    input: Literal["any", "cycles", "log-mel"]
    """``any`` is envelopes where TDC is known, and else orders."""
    build: Callable[..., Any]
    """``build(shape, classes, **settings)`` gives an untrained `Network` or `Classical` model."""
    recipe: str | None
    """The name of a network's training recipe. A classical model has none."""
    recipe_changes: Mapping[str, Any] = field(default_factory=dict)
    space: Mapping[str, list[Any] | tuple[float, float]] = field(default_factory=dict)
    """What tuning may vary, of the recipe or of ``build``: a list of choices, or a range on a log scale."""
    learn: Callable[..., None] | None = None
    """``learn(model, data, seed)`` fits a model with no recipe that needs the training part's signals."""


_MODELS: dict[str, ModelSpec] = {}


def register(spec: ModelSpec) -> ModelSpec:
    _MODELS[spec.name] = spec
    return spec


def all_models() -> list[ModelSpec]:
    _import_families()
    return sorted(_MODELS.values(), key=lambda spec: (spec.input, spec.recipe is None))


def get_model(name: str) -> ModelSpec:
    _import_families()
    if name.lower() not in _MODELS:
        raise CrankscopeError(f"there is no model '{name}'", suggest(name, _MODELS))
    return _MODELS[name.lower()]


@cache
def _import_families() -> None:
    from diag_core.models import families

    for module in pkgutil.iter_modules(families.__path__, f"{families.__name__}."):
        importlib.import_module(module.name)
    for path in filter(None, os.environ.get("CRANKSCOPE_MODELS", "").split(os.pathsep)):
        with about(path):
            runpy.run_path(path)

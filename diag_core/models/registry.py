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
RECOMMENDED_NETWORK = "cdcfn-envelope"
_DEFAULT_MODULE = "diag_core.models.default.estimator"

Shape = tuple[int, int]
"""Of one window's features: (sensor, point) for cycles, (band, frame) for a log-mel."""


@dataclass(frozen=True)
class ModelSpec:
    """A kind of model, as the registry knows it.

    Parameters
    ----------
    name : str
        What ``train(model=...)`` and ``--model`` call it, in lower case.
    title, summary : str
        What the pages call it, and one line about it.
    input : {"cycles", "envelopes", "log-mel", "any"}
        Its features: (sensor, point) for cycles, (sensor, feature) for band envelopes, which need TDC, and
        (band, frame) for a log-mel. ``any`` is band envelopes where TDC is known, and order levels where it is not.
    build : callable
        ``build(shape, classes, **settings)`` gives an untrained `Network`, or another `Estimator`.
    recipe : {"cdcfn", "cdcfn-envelope", "bigrut"} or None
        How a network is trained. None for an estimator that fits itself in one call, on the CPU.
    recipe_changes : mapping
        Values that replace the recipe's own.
    space : mapping
        What tuning may vary, of the recipe or of ``build``: a list of choices, or a range on a log scale.
    from_signals : bool
        Whether its fit is given the windows' signals and acquisitions. It then draws its own noisy copies, and
        calibrates itself on its own folds.
    one_class : bool
        Whether it can learn from healthy records alone, as a baseline.
    input_settings : callable, optional
        Gives further ``settings`` of ``build`` from the training records' `InputSpec`.

    Examples
    --------
    >>> from diag_core.models import get_model
    >>> get_model("svc").input
    'log-mel'
    """

    name: str
    title: str
    summary: str
    input: Literal["any", "cycles", "envelopes", "log-mel"]
    build: Callable[..., Any]
    recipe: str | None
    recipe_changes: Mapping[str, Any] = field(default_factory=dict)
    space: Mapping[str, list[Any] | tuple[float, float]] = field(default_factory=dict)
    from_signals: bool = False
    one_class: bool = False
    input_settings: Callable[[Any], Mapping[str, Any]] | None = None

    def __repr__(self) -> str:
        return f"<ModelSpec {self.name}: {self.summary}>"


_MODELS: dict[str, ModelSpec] = {}


def register(spec: ModelSpec) -> ModelSpec:
    """Add a kind of model, so that it trains, saves, scores, explains and takes part in studies.

    Parameters
    ----------
    spec : ModelSpec
        It replaces any model of the same name.

    Returns
    -------
    ModelSpec
        ``spec`` itself.

    Examples
    --------
    >>> import crankscope as cs
    >>> from dataclasses import replace
    >>> from diag_core.models import get_model
    >>> cs.register(replace(get_model("cnn"), name="slow-cnn", recipe_changes={"learning_rate": 1e-4})).name
    'slow-cnn'
    """
    _MODELS[spec.name] = spec
    return spec


def all_models() -> list[ModelSpec]:
    _import_families()
    return sorted(
        _MODELS.values(),
        key=lambda spec: (
            spec.input != "any",
            spec.name != RECOMMENDED_NETWORK,
            spec.input,
            spec.recipe is None,
        ),
    )


def get_model(name: str) -> ModelSpec:
    if name.lower() == DEFAULT_MODEL:
        importlib.import_module(_DEFAULT_MODULE)  # the families would bring PyTorch
    else:
        _import_families()
    if name.lower() not in _MODELS:
        raise CrankscopeError(f"there is no model '{name}'", suggest(name, _MODELS))
    return _MODELS[name.lower()]


@cache
def _import_families() -> None:
    from diag_core.models import families

    importlib.import_module(_DEFAULT_MODULE)
    for module in pkgutil.iter_modules(families.__path__, f"{families.__name__}."):
        importlib.import_module(module.name)
    for path in filter(None, os.environ.get("CRANKSCOPE_MODELS", "").split(os.pathsep)):
        with about(path):
            runpy.run_path(path)

"""A model's estimator as ONNX, for use outside Python."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from diag_core.errors import CrankscopeError, about
from diag_core.features import features
from diag_core.files import replacing
from diag_core.models.checkpoint import as_model
from diag_core.models.model import Model

TOLERANCE = 1e-3
"""In probability, between onnxruntime and Crankscope."""


def export_onnx(checkpoint: Model | str | Path, out: str | Path) -> dict[str, Any]:
    """Write a graph from ``features`` to ``probabilities``, and return what its metadata states.

    Nothing is written unless onnxruntime agrees with the model on the checkpoint's examples.
    """
    import onnx
    import onnxruntime

    source = "" if isinstance(checkpoint, Model) else checkpoint
    model = as_model(checkpoint)
    card, estimator = model.card, model.estimator
    inputs = features(np.concatenate(list(model.examples.values())), card.input)
    with about(source):
        if card.is_baseline:
            raise CrankscopeError(
                "a healthy baseline has no classes to tell apart, so there is no graph to export",
                "Use it through 'crankscope diagnose', or train with a fault",
            )
        expected, given = estimator.predict_proba(inputs), estimator.graph_input(inputs)
        graph = estimator.onnx_graph(given)
        session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
        difference = float(np.abs(session.run(["probabilities"], {"features": given})[0] - expected).max())
        if not difference <= TOLERANCE:
            raise CrankscopeError(
                f"onnxruntime's probabilities differ from the model's by {difference:.2g}",
                "Export another model",
            )
    stated = {
        "model": card.model,
        "classes": card.classes,
        "shape": given.shape[1:],
        "preprocessing": f"{card.input.preprocessing} {estimator.input_step}".strip(),
        "pooling": f"For a record's verdict, average the logs of its windows' probabilities, divide by "
        f"{card.temperature:.4g} and take the softmax. The graph never answers unknown.",
        "input": card.input.model_dump(mode="json"),
        "simulated": card.simulated,
        "largest_difference": difference,
    }
    onnx.helper.set_model_props(
        graph, {k: v if isinstance(v, str) else json.dumps(v) for k, v in stated.items()}
    )
    graph.doc_string = str(stated["preprocessing"])
    with replacing(Path(out)) as partial:
        partial.write_bytes(graph.SerializeToString())
    return stated

"""A checkpoint's model as ONNX, for use outside Python."""

import json
import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from diag_core.errors import CrankscopeError, about
from diag_core.features import InputSpec, envelopes, features, orders
from diag_core.features.extractors import FLOOR_DB
from diag_core.files import replacing
from diag_core.models.checkpoint import Checkpoint, as_checkpoint
from diag_core.models.classical import Classical, band_statistics
from diag_core.signals.mel import RANGE_DB

if TYPE_CHECKING:
    import onnx

    from diag_core.models.network import Network

TOLERANCE = 1e-3
"""In probability, between onnxruntime and Crankscope."""


def export_onnx(checkpoint: Checkpoint | str | Path, out: str | Path) -> dict[str, Any]:
    """Write a graph from ``features`` to ``probabilities``, and return what its metadata states.

    Nothing is written unless onnxruntime agrees with the model on the checkpoint's examples.
    """
    import onnx
    import onnxruntime
    import torch

    from diag_core.training import predict

    source = "" if isinstance(checkpoint, Checkpoint) else checkpoint
    checkpoint = as_checkpoint(checkpoint)
    card, model = checkpoint.card, checkpoint.model
    inputs = features(np.concatenate(list(checkpoint.examples.values())), card.input)
    with about(source):
        if len(card.classes) == 1:
            raise CrankscopeError(
                "a healthy baseline has no classes to tell apart, so there is no graph to export",
                "Use it through 'crankscope diagnose', or train with a fault",
            )
        expected = predict(model, inputs, torch.device("cpu"))
        given = band_statistics(inputs).astype(np.float32) if isinstance(model, Classical) else inputs
        graph = _from_pipeline(model, given) if isinstance(model, Classical) else _from_network(model, given)
        session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
        difference = float(np.abs(session.run(["probabilities"], {"features": given})[0] - expected).max())
        if not difference <= TOLERANCE:
            raise CrankscopeError(
                f"onnxruntime's probabilities differ from the model's by {difference:.2g}",
                "Export another model",
            )
    statistics = " Then take each band's mean over frames, followed by each band's standard deviation."
    stated = {
        "model": card.model,
        "classes": card.classes,
        "shape": given.shape[1:],
        "preprocessing": preprocessing(card.input) + statistics * isinstance(model, Classical),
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


def preprocessing(spec: InputSpec) -> str:
    """How to make one window's features."""
    mel, roles = spec.mel, " and ".join(sensor.role for sensor in spec.sensors)
    if spec.in_angle:
        tdc = ", with the reference cylinder's firing TDC in the middle" * spec.absolute
        window = f"A window is one cycle of {roles} at {spec.points} even angles{tdc}, less any delay."
    else:
        window = f"A window is {spec.window_s:g} s of {roles} at {mel.rate_hz} Hz."
    edges_hz = ", ".join(f"{edge * spec.top_hz:.0f}" for edge in envelopes.EDGES)
    steps = {
        "cycles": "Scale each sensor's row to run from -1 to 1.",
        "log-mel": f"At zero mean and unit variance, take its mel power in dB (centred Hann frames of "
        f"{mel.fft_size} every {mel.hop} samples, {mel.bands} Slaney bands from {mel.low_hz:g} to "
        f"{mel.high_hz:g} Hz, floored {RANGE_DB:g} dB below its peak). Add {-FLOOR_DB:g}, clip at 0 and divide "
        f"by {RANGE_DB:g}.",
        "envelopes": f"For each sensor, take the power envelopes of the bands between {edges_hz} Hz in "
        f"{envelopes.CELLS} cells, add {envelopes.FLOOR} of each one's median, and take the natural log less "
        f"its mean. Append the log of the spectrum in {envelopes.SPECTRUM} bands from "
        f"{envelopes.LOWEST * spec.top_hz:.0f} Hz, less its mean. A lost sensor is a row of zeros.",
        "orders": f"For each sensor, turn down clicks, find the speed, and take the {len(orders.NAMES)} levels "
        "in dB that diag_core.features.orders.NAMES lists. A lost sensor is a row of zeros.",
    }
    return f"{window} {steps[spec.kind]} diag_core.features.features does exactly this."


def _from_network(model: "Network", inputs: np.ndarray) -> "onnx.ModelProto":
    import torch

    from diag_core.models.fused import plain_layers

    whole = torch.nn.Sequential(model, torch.nn.Softmax(dim=1)).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with plain_layers(), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            whole,
            (torch.from_numpy(inputs[:2]),),
            input_names=["features"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "window"},),
            verbose=False,
        )
    assert program
    return program.model_proto


def _from_pipeline(model: Classical, inputs: np.ndarray) -> "onnx.ModelProto":
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType

    if not hasattr(model.pipeline, "predict_proba"):
        raise CrankscopeError(
            "this classifier gives no probabilities, so it cannot be exported", "Export another model"
        )
    return to_onnx(
        model.pipeline,
        initial_types=[("features", FloatTensorType([None, inputs.shape[1]]))],
        options={"zipmap": False},
    )

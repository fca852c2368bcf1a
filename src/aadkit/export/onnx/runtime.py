"""Runs an exported graph in ONNX Runtime, to check its outputs and count its operations."""

import copy
import math
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, needs_extra
from aadkit.models.base import OPSET
from aadkit.pipeline.scorer import Scorer, shape_of
from aadkit.store.arrays import Arrays

Shapes = dict[str, tuple[int, ...]]

COUNTED = (
    "Two operations for each multiply-add in the graph's convolutions, matrix products and "
    "recurrent layers, for one window a hop at each delay that the model considers. "
    "Element-wise steps, the front end and the tracker are not counted."
)
_TOLERANCE = 1e-4  # of the largest output, or of 1 if that is smaller; float32 rounding is below it
_PRODUCTS = ("Conv", "ConvTranspose", "MatMul", "Gemm", "LSTM", "GRU", "RNN")


def random_inputs(scorer: Scorer, windows: int) -> Arrays:
    """Return white noise for the graph's inputs, for so many windows.

    "eeg" is (window, time, column), and "speech" is (window, talker, time, feature).
    """
    rng, shape = np.random.default_rng(windows), shape_of(scorer.settings, scorer.frontend)
    length = scorer.model.context + shape.samples
    return {
        "eeg": rng.standard_normal((windows, length, shape.columns), np.float32),
        "speech": rng.standard_normal((windows, shape.talkers, length, shape.features), np.float32),
    }


def signature(graph: Any) -> dict[str, Any]:
    """Return the operator set, and the shapes of the inputs and outputs. A free axis has a name."""

    def shapes(values: Any) -> dict[str, list[int | str]]:
        return {
            value.name: [d.dim_param or d.dim_value for d in value.type.tensor_type.shape.dim]
            for value in values
        }

    inner = graph.graph
    return {"opset": OPSET, "inputs": shapes(inner.input), "outputs": shapes(inner.output)}


def _session(content: bytes) -> Any:
    with needs_extra("onnxruntime", "export"):
        import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _own_outputs(scorer: Scorer, feed: Arrays) -> list[Array]:
    """Score the windows with the package's own model, by laying them end to end."""
    count, length = feed["eeg"].shape[:2]
    eeg, speech = np.concatenate(feed["eeg"]), np.concatenate(feed["speech"].swapaxes(1, 2))
    ends = length * np.arange(1, count + 1)
    outputs = scorer.model.score(eeg, speech, ends, scorer.settings.samples)
    return [output for output in outputs if output is not None]


def check_outputs(content: bytes, scorer: Scorer) -> float:
    """Return the largest difference on noise between ONNX Runtime's outputs and the package's.

    The serialised graph ``content`` is refused if it does not run, or differs beyond rounding.
    """
    try:
        session = _session(content)
        free = isinstance(session.get_inputs()[0].shape[0], str)
        feeds = [random_inputs(scorer, windows) for windows in ((1, 3) if free else (1,))]
        results = [session.run(None, feed) for feed in feeds]
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"ONNX Runtime cannot run it ({cause}).") from error
    largest = 0.0
    for feed, outputs in zip(feeds, results, strict=True):
        for theirs, ours in zip(outputs, _own_outputs(scorer, feed), strict=True):
            gap = float(np.abs(theirs - ours).max()) if theirs.shape == ours.shape else math.inf
            if not gap <= _TOLERANCE * max(1, np.abs(ours).max()):
                raise InputError(f"ONNX Runtime's outputs differ from aadkit's by {gap:.2g}.")
            largest = max(largest, gap)
    return largest


def multiply_adds(graph: Any, scorer: Scorer) -> int:
    """Count the multiply-adds for one window, from the shapes that the graph has as it runs."""
    probe = copy.deepcopy(graph)
    nodes = [node for node in probe.graph.node if node.op_type in _PRODUCTS]
    feed = random_inputs(scorer, 1)
    shapes = {name: array.shape for name, array in feed.items()}
    shapes |= {tensor.name: tuple(tensor.dims) for tensor in probe.graph.initializer}
    touched = {name for node in nodes for name in (*node.input[:3], node.output[0]) if name}
    for name in sorted(touched - set(shapes) - {value.name for value in probe.graph.output}):
        probe.graph.output.add().name = name
    values = _session(probe.SerializeToString()).run(None, feed)
    shapes |= {out.name: v.shape for out, v in zip(probe.graph.output, values, strict=True)}
    return sum(_node_multiply_adds(node, shapes) for node in nodes)


def _node_multiply_adds(node: Any, shapes: Shapes) -> int:
    data, weights = shapes[node.input[0]], shapes[node.input[1]]
    if node.op_type in ("LSTM", "GRU", "RNN"):  # each weight is used once a step and sequence
        return data[0] * data[1] * (math.prod(weights) + math.prod(shapes[node.input[2]]))
    result = shapes[node.output[0]]
    if node.op_type == "MatMul":
        return math.prod(result) * data[-1]
    if node.op_type == "Gemm":
        return math.prod(data) * result[1]
    return math.prod(result if node.op_type == "Conv" else data) * math.prod(weights[1:])

"""Linear models as ONNX graphs. They are written out directly, so they need no torch."""

from typing import Any, NamedTuple

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import needs_extra
from aadkit.models.base import OPSET, Graph
from aadkit.store.arrays import Arrays

# This part gives x (window, 1, component, time) and y (window, talker, component, time).
_COMPONENTS = """
    eeg_used = Slice(eeg, eeg_start, eeg_stop, axis_1)
    eeg_rows = Transpose<perm = [0, 2, 1]>(eeg_used)
    response = Conv(eeg_rows, eeg_filters)
    x = Unsqueeze(response, axis_1)
    speech_used = Slice(speech, speech_start, speech_stop, axis_2)
    speech_rows = Transpose<perm = [0, 1, 3, 2]>(speech_used)
    each_talker = Reshape(speech_rows, talkers_apart)
    sound = Conv(each_talker, speech_filters)
    y = Reshape(sound, talkers_together)
"""

# LinearModel.compare
_MEAN_CORRELATION = """
    x_mean = ReduceMean(x, axis_3)
    y_mean = ReduceMean(y, axis_3)
    x_centred = Sub(x, x_mean)
    y_centred = Sub(y, y_mean)
    products = Mul(x_centred, y_centred)
    match = ReduceSum<keepdims = 0>(products, axis_3)
    x_size = ReduceL2<keepdims = 0>(x_centred, axis_3)
    y_size = ReduceL2<keepdims = 0>(y_centred, axis_3)
    size = Mul(x_size, y_size)
    divisor = Max(size, tiny)
    correlations = Div(match, divisor)
    weighted = Mul(correlations, weights)
    scores = ReduceSum<keepdims = 0>(weighted, axis_2)
"""

# ForwardModel.compare
_JOINT_CORRELATION = """
    gains = Unsqueeze(weights, axis_1)
    x_weighted = Mul(x, gains)
    y_weighted = Mul(y, gains)
    products = Mul(x_weighted, y)
    match = ReduceSum<keepdims = 0>(products, axes_2_3)
    seen = ReduceL2<keepdims = 0>(x_weighted, axes_2_3)
    heard = ReduceSumSquare<keepdims = 0>(y_weighted, axes_2_3)
    counted = Mul(heard, own)
    floored = Add(counted, floor)
    y_size = Sqrt(floored)
    size = Mul(seen, y_size)
    divisor = Max(size, tiny)
    scores = Div(match, divisor)
"""


class Comparison(NamedTuple):
    """The last nodes of a graph, in ONNX's text form, with the constants that only they use."""

    text: str
    floats: dict[str, float]
    integers: dict[str, list[int]]


def mean_correlation() -> Comparison:
    """Return the nodes for a weighted mean of the components' correlations."""
    return Comparison(_MEAN_CORRELATION, {}, {"axis_3": [3]})


def joint_correlation(own: float, floor: float) -> Comparison:
    """Return the nodes for one correlation over all components.

    In its divisor, the speech's power is the share ``own`` of the true power, plus a ``floor``.
    """
    return Comparison(_JOINT_CORRELATION, {"own": own, "floor": floor}, {"axes_2_3": [2, 3]})


def convert(
    example: Arrays,
    comparison: Comparison,
    *,
    eeg_filters: Array,
    speech_filters: Array,
    weights: Array,
    context: int,
    speech_delay: int,
) -> Graph:
    """Build the ONNX graph of a linear model.

    Parameters
    ----------
    example
        Windows of ``eeg`` and ``speech``, which set the shapes of the inputs.
    comparison
        The nodes that turn the components into scores.
    eeg_filters, speech_filters, weights, context, speech_delay
        The attributes of the ``LinearModel``.
    """
    with needs_extra("onnx", "export"):
        import onnx
    talkers, length, features = example["speech"].shape[1:]
    samples, speech_stop = length - context, length - speech_delay
    speech_span = samples + len(speech_filters) - 1
    learned = {  # Conv takes (component, column, tap), oldest tap first
        "eeg_filters": eeg_filters.T,
        "speech_filters": speech_filters[::-1].T,
        "weights": weights,
    }
    floats: dict[str, Any] = {**learned, "tiny": np.finfo(np.float32).tiny, **comparison.floats}
    integers = {
        "eeg_start": [context - len(eeg_filters) + 1],
        "eeg_stop": [length],
        "speech_start": [speech_stop - speech_span],
        "speech_stop": [speech_stop],
        "talkers_apart": [-1, features, speech_span],
        "talkers_together": [-1, talkers, len(weights), samples],
        "axis_1": [1],
        "axis_2": [2],
        **comparison.integers,
    }
    inputs = ", ".join(
        f"float[window, {', '.join(map(str, array.shape[1:]))}] {name}"
        for name, array in example.items()
    )
    graph = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {OPSET}], producer_name: "aadkit">\n'
        f"scorer ({inputs}) => (float[window, {talkers}] scores) "
        f"{{{_COMPONENTS}{comparison.text}}}"
    )
    for values, kind in ((floats, np.float32), (integers, np.int64)):
        graph.graph.initializer.extend(
            onnx.numpy_helper.from_array(np.asarray(value, kind), name)
            for name, value in values.items()
        )
    return Graph(graph, sum(array.size for array in learned.values()))

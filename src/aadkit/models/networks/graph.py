"""Networks as ONNX graphs, through torch's exporter."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO
from typing import Any

import torch
from torch import Tensor, nn

from aadkit.core.errors import InputError, needs_extra
from aadkit.models.base import OPSET, Graph
from aadkit.store.arrays import Arrays


class _ExportWrapper(nn.Module):
    """Gives every network, an EEG-only one too, the same two inputs and a tuple of outputs."""

    def __init__(self, network: nn.Module, reads_speech: bool) -> None:
        super().__init__()
        self.network, self.reads_speech = copy.deepcopy(network).cpu(), reads_speech

    def forward(self, eeg: Tensor, speech: Tensor) -> tuple[Tensor, ...]:
        output = self.network(eeg, speech) if self.reads_speech else self.network(eeg)
        parts = (output,) if isinstance(output, Tensor) else output
        return tuple(part for part in parts if part is not None)


def convert(network: nn.Module, reads_speech: bool, example: Arrays) -> Graph:
    """Export a network as an ONNX graph.

    Parameters
    ----------
    network, reads_speech
        The module, and whether it takes speech as its second input.
    example
        Its ``eeg`` and ``speech``. There must be several windows, since torch takes an axis of
        length 1 for a constant.
    """
    with needs_extra("onnxscript", "export"):
        import onnxscript  # noqa: F401
    module = _ExportWrapper(network, reads_speech).eval()
    try:
        graph = _trace_dynamic_batch(module, tuple(map(torch.from_numpy, example.values())))
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise InputError(
            f"torch cannot turn it into ONNX ({cause}). Use only standard layers, with no branch "
            "on a tensor's values, or choose another model."
        ) from error
    _strip_metadata(graph)
    return Graph(graph, sum(parameter.numel() for parameter in module.parameters()))


def _trace_dynamic_batch(module: nn.Module, example: tuple[Tensor, ...]) -> Any:
    """Trace a graph for any number of windows, or for one if the network's code fixes that."""
    with suppress(torch.onnx.OnnxExporterError):
        graph = _trace(module, example, {0: "window"})
        if graph.graph.input[0].type.tensor_type.shape.dim[0].dim_param:
            return graph
    return _trace(module, tuple(tensor[:1] for tensor in example), None)


def _trace(module: nn.Module, example: tuple[Tensor, ...], axes: dict[int, str] | None) -> Any:
    with _quiet(), torch.no_grad():
        program: Any = torch.onnx.export(
            module,
            example,
            input_names=["eeg", "speech"],
            output_names=["scores", "embedding"][: len(module(*example))],
            dynamic_shapes=(axes, axes) if axes else None,
            opset_version=OPSET,
            verbose=False,
        )
    return program.model_proto


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's notices on torch's internals. The check of the scores is what counts."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)


def _strip_metadata(message: Any) -> None:
    """Drop the exporter's notes at every depth, since their stack traces hold the user's paths."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _strip_metadata(part)

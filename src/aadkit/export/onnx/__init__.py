"""Exports a decoder for devices: its window scorer as ONNX, and a description of the rest."""

import hashlib
from os import PathLike
from pathlib import Path
from typing import Any

from aadkit.core.arguments import as_path, expect
from aadkit.core.errors import InputError, error_context, needs_extra
from aadkit.export.onnx import description, runtime
from aadkit.pipeline.decoder import Decoder
from aadkit.store.files import atomic

__all__ = ["description_path", "export_onnx"]


def description_path(out: Path) -> Path:
    """Return the path of the JSON description that goes with the ONNX file ``out``."""
    return out.with_name(f"{out.name}.json")


def export_onnx(decoder: Decoder, path: str | PathLike[str]) -> dict[str, Any]:
    """Write a decoder's window scorer as ONNX, with a JSON description of the rest beside it.

    Nothing is written unless ONNX Runtime gives the package's own scores. docs/export.md explains
    both files.

    Parameters
    ----------
    decoder
        A fitted decoder, whose model is linear or a network.
    path
        The ONNX file to write. The description gets the same name with ".json" added.

    Returns
    -------
    dict
        The description: the scorer's inputs, outputs and cost, the windows, the latency, the gain,
        the front end and the tracker.
    """
    expect("decoder", decoder, Decoder, "a fitted Decoder, such as Decoder.load(path)")
    with needs_extra("onnx", "export"):
        import onnx  # noqa: F401
    with needs_extra("onnxruntime", "export"):
        import onnxruntime  # noqa: F401
    parts, out = decoder.parts, as_path("path", path)
    scorer = parts.scorer
    refusal = f"{scorer.learner.model.label} cannot be exported"
    if not scorer.model.exports:
        raise InputError(f"{refusal}: only linear models and networks have a graph. Choose one.")
    with error_context(refusal):
        graph, parameters = scorer.model.graph(runtime.random_inputs(scorer, 2))
    content = graph.SerializeToString()
    try:
        difference = runtime.check_outputs(content, scorer)
    except InputError as error:
        raise InputError(
            f"{refusal}: {error} Nothing was written. "
            "Upgrade the packages of the extra 'export', or choose another model."
        ) from error
    products = runtime.multiply_adds(graph, scorer)
    delays = 2 * (scorer.model.reach or 0) + 1
    facts = {
        "file": out.name,
        "sha256": hashlib.sha256(content).hexdigest(),
        **runtime.signature(graph),
        "largest_difference": difference,
        "parameters": parameters,
        "multiply_adds_per_window": products,
        "operations_per_second": round(2 * products * delays / scorer.settings.hop),
        "counted": runtime.COUNTED,
    }
    described = description.describe(parts, facts)
    with atomic(out) as first, atomic(description_path(out)) as second:
        first.write_bytes(content)
        second.write_text(description.as_json(described), encoding="utf-8")
    return described

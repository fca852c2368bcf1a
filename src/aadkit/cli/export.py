"""The command that hands a decoder to a device maker."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from aadkit.cli import files, flags
from aadkit.cli.terminal import output, show_latency
from aadkit.core.errors import InputError, error_context


def export(
    file: flags.ModelFile,
    out: Annotated[
        Path | None,
        Option(metavar="FILE.onnx", help="The file to write.  [default: beside the model]"),
    ] = None,
    model: flags.OwnModel = None,
    tracker: flags.OwnTracker = None,
    speech: flags.OwnSpeech = None,
) -> None:
    """Write the window scorer as ONNX, and describe the rest."""
    from aadkit import export as exporting
    from aadkit.pipeline.decoder import Decoder

    decoder = Decoder.load(file, model=model, tracker=tracker, speech=speech)
    out = out or file.with_suffix(".onnx")
    files.check_output(out, None, file)
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out {out} does not end in .onnx. Give a name such as listener.onnx.")
    beside = exporting.description_path(out)
    files.check_output(beside, None, file)
    with error_context(file):
        described = exporting.export_onnx(decoder, out)
    scorer = described["scorer"]
    output.print(f"Wrote {out} and its description, {beside}")
    output.print(
        f"ONNX Runtime gives aadkit's scores on noise, to {scorer['largest_difference']:.1g}."
    )
    output.print(f"Parameters: {scorer['parameters']:,}")
    output.print(f"Operations per second: {scorer['operations_per_second']:,}. {scorer['counted']}")
    show_latency({k: math.inf if s is None else s for k, s in described["latency"].items()})

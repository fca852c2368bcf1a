"""The command that hands a decoder to a device maker."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import aadkit
from aadkit.cli import files, flags
from aadkit.cli.terminal import output, show_latency, warn_if_useless
from aadkit.core.errors import InputError, choose, error_context
from aadkit.core.shell import command

if TYPE_CHECKING:
    from aadkit.pipeline.decoder import Decoder

_AS_FITTED = "  [default: as fitted]"


def export(
    file: flags.ModelFile,
    kind: Annotated[
        str,
        Option(
            "--format",
            metavar="NAME",
            help="onnx, for any model's window scorer; or c, for the whole default decoder.",
        ),
    ] = "onnx",
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="The ONNX file, or the C folder.  [default: beside the model]"),
    ] = None,
    eeg_rate: Annotated[
        float | None, Option(metavar="HZ", help=f"For C: the device's rate of EEG.{_AS_FITTED}")
    ] = None,
    stream_rate: Annotated[
        float | None, Option(metavar="HZ", help=f"For C: the rate of its talkers.{_AS_FITTED}")
    ] = None,
    channels: Annotated[
        str | None,
        Option(metavar="A,B,...", help=f"For C: its columns of EEG, in order.{_AS_FITTED}"),
    ] = None,
    bad_channel: flags.BadChannels = None,
    talkers: Annotated[
        int | None, Option(metavar="K", help=f"For C: its number of talkers.{_AS_FITTED}")
    ] = None,
    boost: Annotated[
        float | None, Option(metavar="DB", help="For C: the largest gain.  [default: 9]")
    ] = None,
    ramp: Annotated[
        float | None, Option(metavar="S", help="For C: the time to reach it.  [default: 1]")
    ] = None,
    gain_rule: Annotated[
        str | None, Option(metavar="NAME", help="For C: who is raised; default or hold.")
    ] = None,
    model: flags.OwnModel = None,
    tracker: flags.OwnTracker = None,
    speech: flags.OwnSpeech = None,
) -> None:
    """Write a decoder as C for firmware, or its window scorer as ONNX."""
    from aadkit.core.options import merge
    from aadkit.pipeline.decoder import Decoder

    write = choose("format", kind, {"onnx": _as_onnx, "c": _as_c})
    options = merge(
        {"eeg_rate": eeg_rate, "stream_rate": stream_rate, "talkers": talkers},
        {"channels": flags.listed(channels) or None, "bads": bad_channel or None},
        {"boost": boost, "ramp": ramp, "gain_rule": gain_rule},
    )
    write(Decoder.load(file, model=model, tracker=tracker, speech=speech), file, out, options)


def _as_c(decoder: "Decoder", file: Path, out: Path | None, options: dict[str, Any]) -> None:
    out = out or file.with_name(f"{file.stem}-c")
    with error_context(file):
        cost = aadkit.export_c(decoder, out, **options)
    warn_if_useless(decoder)
    output.print(f"Wrote {out}. Build and check it with: {command(['make', '-C', out, 'test'])}")
    output.print(str(cost))


def _as_onnx(decoder: "Decoder", file: Path, out: Path | None, options: dict[str, Any]) -> None:
    from aadkit.export.onnx import description_path

    if options:
        raise InputError("A device's rates, channels, talkers and gains need --format c. Add it.")
    out = out or file.with_suffix(".onnx")
    files.check_output(out, None, file)
    if out.suffix.lower() != ".onnx":
        raise InputError(
            f"--out {out} does not end in .onnx. Give a name such as listener.onnx, or add "
            "--format c for a folder of C."
        )
    beside = description_path(out)
    files.check_output(beside, None, file)
    with error_context(file):
        described = aadkit.export_onnx(decoder, out)
    scorer = described["scorer"]
    output.print(f"Wrote {out} and its description, {beside}")
    output.print(
        f"ONNX Runtime gives aadkit's scores on noise, to {scorer['largest_difference']:.1g}."
    )
    output.print(f"Parameters: {scorer['parameters']:,}")
    output.print(f"Operations per second: {scorer['operations_per_second']:,}. {scorer['counted']}")
    show_latency({k: math.inf if s is None else s for k, s in described["latency"].items()})

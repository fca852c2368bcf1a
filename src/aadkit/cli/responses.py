"""The command for temporal response functions."""

from typing import Annotated

from typer import Option

import aadkit
from aadkit.cli import flags
from aadkit.cli.terminal import command_line, output


def responses(
    data: flags.Data,
    out: flags.OutFolder,
    lags: Annotated[
        tuple[float, float] | None,
        Option(metavar="FROM TO", help="Seconds of EEG after the sound.  [default: -0.1 0.5]"),
    ] = None,
    band: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="Hz, for EEG and speech alike.  [default: 1 30]"),
    ] = None,
    rate: Annotated[
        float | None,
        Option(metavar="HZ", help="The rate of the lags.  [default: the files', up to 128]"),
    ] = None,
    ridge: Annotated[
        float | None,
        Option(help="The penalty, relative to the speech's variance.  [default: cross-validated]"),
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="NAME", help="none (as recorded; default), average or mastoids.")
    ] = None,
    speech: flags.Speech = None,
    protocol: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What reconstruction leaves out: trials (loto), audio (loao) or speakers (lospo)."
            "  [default: auto, trials with all that shares their EEG or audio]",
        ),
    ] = None,
    compare: flags.Compare = None,
    adjust: flags.Adjust = None,
    pool_conditions: Annotated[
        bool,
        Option("--pool-conditions", help="Fit one response for all of a listener's conditions."),
    ] = False,
    subject: flags.Subjects = None,
    reader: flags.ReaderOptions = None,
    separator: flags.Separator = None,
    sound: flags.Sound = None,
    config: flags.ConfigFile = None,
) -> None:
    """Fit the brain's responses to attended and ignored speech.

    Writes temporal response functions, their peaks, a test of their difference, reconstruction
    correlations, and a report.
    """
    from aadkit.analysis.responses.result import headlines

    found = aadkit.responses(
        flags.open_study(data, subject, reader, separator, sound),
        out,
        lags=lags,
        band=band,
        rate=rate,
        ridge=ridge,
        reference=reference,
        speech=speech,
        protocol=protocol,
        compare=compare,
        adjust=adjust,
        pool_conditions=pool_conditions,
        config=config,
        command=command_line(),
    )
    for name, line in headlines(found).items():
        output.print(f"{name}: {line}.")
    for warning in found.run["warnings"]:
        output.print(f"Warning: {warning}", style="yellow")
    for note in found.run["notes"]:
        output.print(note)
    output.print(f"Report: {out / 'report.html'}")

"""Commands that make and use one decoder."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Option

from aadkit.cli import flags
from aadkit.cli.terminal import output
from aadkit.progress import log, steps


def fit(
    data: flags.Data,
    out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    model: Annotated[str | None, Option(help=flags.MODEL_HELP)] = None,
    tracker: flags.Tracker = None,
    objective: Annotated[str | None, Option(help="For networks: ce (default) or crf.")] = None,
    subject: flags.Subjects = None,
    epochs: flags.Epochs = None,
    window: Annotated[float | None, Option(help="Seconds in a window.  [default: 1]")] = None,
    hop: flags.Hop = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    config: flags.ConfigFile = None,
) -> None:
    """Fit one decoder on all the trials, and save it."""
    from aadkit.datasets import load
    from aadkit.decoder import Decoder

    flags.check_output(out, data, config)
    decoder = Decoder(
        model,
        objective,
        tracker,
        window=window,
        hop=hop,
        epochs=epochs,
        seed=seed,
        device=device,
        config=config,
    )
    study = load(data).select(subject or [])
    cache = out.with_name(f".{out.name}.cache")  # lets an interrupted fit resume
    decoder.fit(study, cache=cache).save(out)
    shutil.rmtree(cache, ignore_errors=True)
    count = len(study.subjects)
    who = f"{count} listeners, pooled" if count > 1 else f"listener {study.subjects[0]}"
    output.print(f"Fitted one decoder on {len(study)} trials of {who}. Wrote {out}")


def decode(
    file: flags.ModelFile,
    data: flags.Data,
    out: flags.OutTable,
    subject: flags.Subjects = None,
    device: flags.Device = None,
) -> None:
    """Decode trials with a saved decoder. They need no labels."""
    import pandas as pd

    from aadkit.datasets import load
    from aadkit.decoder import Decoder
    from aadkit.errors import InputError
    from aadkit.spreadsheet import write_csv

    flags.check_output(out, file, data)
    decoder = Decoder.load(file, device=device or "cpu")
    study = load(data).select(subject or [])
    table = pd.concat(decoder.decode(trial).to_frame() for trial in steps(study, "Decoding trials"))
    if table.empty:
        raise InputError(f"{data}: no trial is as long as one window. Check the sampling rates.")
    write_csv(out, table)
    if decoder.lookahead:
        log.warning("This decoder looks ahead: its decisions are not causal.")
    if faulty := int((table["valid"] == 0).sum()):
        log.warning("%d windows had gaps or a dead channel, and gave no evidence.", faulty)
    output.print(f"Wrote {len(table)} decisions for {len(study)} trials to {out}")

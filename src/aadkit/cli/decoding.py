"""Commands that make and use one decoder."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import aadkit
from aadkit.cli import files, flags
from aadkit.cli.terminal import output, show_decoder, show_table, without_notices_of


def fit(
    data: flags.Data,
    out: Annotated[Path, Option(metavar="FILE", help="The model file to write.")],
    model: Annotated[str | None, Option(metavar="NAME", help=flags.MODEL_HELP)] = None,
    tracker: flags.Tracker = None,
    objective: Annotated[
        str | None, Option(metavar="NAME", help="For networks: ce (default) or crf.")
    ] = None,
    prior: Annotated[
        Path | None, Option(metavar="MODEL", help="A model of other listeners to start from.")
    ] = None,
    subject: flags.Subjects = None,
    reader: flags.ReaderOptions = None,
    separator: flags.Separator = None,
    sound: flags.Sound = None,
    epochs: flags.Epochs = None,
    window: Annotated[
        float | None, Option(metavar="S", help="Seconds in a window.  [default: 1]")
    ] = None,
    hop: flags.Hop = None,
    electrodes: Annotated[int | None, Option(metavar="N", help=flags.ELECTRODES_HELP)] = None,
    candidates: flags.Candidates = None,
    seed: flags.Seed = None,
    device: flags.Device = None,
    precision: flags.Precision = None,
    speech: flags.Speech = None,
    published: flags.Published = False,
    config: flags.ConfigFile = None,
) -> None:
    """Fit one decoder on all the trials, and save it."""
    from aadkit.pipeline.decoder import Decoder
    from aadkit.pipeline.verdict import Verdict
    from aadkit.store.resumable import resumable_cache

    files.check_output(out, files.MODEL, data, config, prior)
    decoder = Decoder(
        model,
        objective,
        tracker,
        speech=speech,
        published=published or None,
        window=window,
        hop=hop,
        electrodes=electrodes,
        candidates=candidates,
        epochs=epochs,
        seed=seed,
        device=device,
        precision=precision,
        config=config,
    )
    study = flags.open_study(data, subject, reader, separator, sound)
    # The cache lets an interrupted fit resume. The verdict is printed below, and only there.
    with resumable_cache(out) as cache, without_notices_of(Verdict):
        decoder.fit(study, prior=prior, cache=cache).save(out)
    count = len(study.subjects)
    who = f"{count} listeners, pooled" if count > 1 else f"listener {study.subjects[0]}"
    output.print(f"Fitted one decoder on {len(study)} trials of {who}. Wrote {out}")
    show_decoder(decoder)


def decode(
    file: flags.ModelFile,
    data: flags.Data,
    out: flags.OutTable,
    subject: flags.Subjects = None,
    reader: flags.ReaderOptions = None,
    separator: flags.Separator = None,
    sound: flags.Sound = None,
    adapt: flags.Adapt = False,
    device: flags.Device = None,
    model: flags.OwnModel = None,
    tracker: flags.OwnTracker = None,
    speech: flags.OwnSpeech = None,
) -> None:
    """Decode trials with a saved decoder. With labels, it gives the accuracy."""
    from aadkit.io.spreadsheet import write_csv

    files.check_output(out, files.DECISIONS, file, data)
    decoder = files.open_model(file, data, device, model=model, tracker=tracker, speech=speech)
    study = flags.open_study(data, subject, reader, separator, sound)
    decoded = aadkit.decode(decoder, study, adapt=adapt)
    write_csv(out, decoded.decisions)
    for remark in decoded.remarks:
        output.print(remark)
    output.print(f"Wrote {len(decoded.decisions)} decisions for {len(study)} trials to {out}")


def track(
    scores: Annotated[
        Path,
        Argument(
            metavar="SCORES", help="A table with subject, trial, time, score_1, score_2 and so on."
        ),
    ],
    out: flags.OutTable,
    train: Annotated[
        Path | None,
        Option(metavar="SCORES", help="Other scores, with `attended`, to fit the tracker on."),
    ] = None,
    tracker: flags.Tracker = None,
    window: Annotated[
        float | None, Option(min=0.001, help="Seconds in a window, where windows overlap.")
    ] = None,
    seed: flags.Seed = None,
    config: flags.ConfigFile = None,
) -> None:
    """Run a tracker on the scores of your own decoder."""
    from aadkit.io.spreadsheet import write_csv
    from aadkit.report.columns import METRICS, show

    files.check_output(out, files.DECISIONS, scores, train, config)
    decisions, summary, hop = aadkit.track(
        scores, tracker=tracker, train=train, window=window, seed=seed, config=config
    )
    if len(summary):
        show_table(show(summary, ["method", *METRICS, "calibration_error"]).cells)
    write_csv(out, decisions)
    output.print(f"Wrote {len(decisions)} decisions, {hop:g} s apart, to {out}")

"""Commands that make and use one decoder."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from aadkit.cli import files, flags
from aadkit.cli.terminal import output, show_decoder, show_table, without_notices_of
from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import log, with_progress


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
    """Decode trials with a saved decoder. They need no labels."""
    from aadkit.core.evidence import stack_decisions
    from aadkit.io.eeg.channel_types import listed
    from aadkit.io.spreadsheet import write_csv

    files.check_output(out, files.DECISIONS, file, data)
    decoder = files.open_model(file, data, device, model=model, tracker=tracker, speech=speech)
    study = flags.open_study(data, subject, reader, separator, sound)
    own = {name: decoder.adapting() if adapt else decoder for name in study.subjects}
    frames, others = [], dict[str, str]()
    for trial in with_progress(study, "Decoding trials"):
        others |= trial.left_out
        with error_context(f"{file} on {data}"):
            frames.append(own[trial.subject].decode(trial).to_frame())
    table = stack_decisions(frames)
    if table.empty:
        raise InputError(f"{data}: no trial is as long as one window. Check the sampling rates.")
    write_csv(out, table)
    if others:
        log.warning("These channels are left out: %s.", listed(others))
    if decoder.lookahead:
        log.warning("This decoder looks ahead: its decisions are not causal.")
    if faulty := int((table["valid"] == 0).sum()):
        log.warning(
            "%d windows had gaps or too few working electrodes, and gave no evidence.", faulty
        )
    if "delay" not in table and decoder.parts.scorer.model.separable:
        for name in study.subjects:
            if (delay := decoder.delay(study.select([name]))).clear:
                said = "Subject %s: %s, against the decoder's training. Add %+.3f s to eeg_start."
                log.warning(said, name, delay, delay.seconds)
    output.print(f"Wrote {len(table)} decisions for {len(study)} trials to {out}")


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
    import pandas as pd

    from aadkit.evaluation.measures import summaries
    from aadkit.io.spreadsheet import write_csv
    from aadkit.pipeline.config import Config
    from aadkit.report.columns import METRICS, show
    from aadkit.trackers.selection import make_tracker
    from aadkit.workflows.track import track_table

    files.check_output(out, files.DECISIONS, scores, train, config)
    chosen = Config.read(config, tracker=tracker, seed=seed)
    rule = make_tracker(chosen.one("tracker"), chosen.trackers)
    table, hop = track_table(scores, rule, train, window, chosen.seed)
    if table["attended"].notna().any():
        method = {"method": chosen.one("tracker"), "hop": hop, "probabilistic": rule.probabilistic}
        ordered = table.sort_values("time", kind="stable").assign(method=method["method"])
        means = summaries.by_listener(ordered, pd.DataFrame([method])).mean(numeric_only=True)
        row = {**method, **means, "lookahead": rule.lookahead}
        show_table(show(pd.DataFrame([row]), ["method", *METRICS, "calibration_error"]).cells)
    else:
        table = table.drop(columns="attended")
    write_csv(out, table)
    output.print(f"Wrote {len(table)} decisions, {hop:g} s apart, to {out}")

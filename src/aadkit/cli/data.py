"""Commands that make or look at data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import aadkit
from aadkit.cli import files, flags
from aadkit.cli.terminal import output, show_decoder, show_table
from aadkit.core.errors import InputError

if TYPE_CHECKING:
    from aadkit.analysis.alignment import LagSweep


def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write to.")],
    subjects: Annotated[int, Option(help="Listeners.")] = 4,
    trials: Annotated[int, Option(help="Trials for each listener.")] = 6,
    duration: Annotated[float, Option(help="Seconds in a trial.")] = 60,
    channels: Annotated[int, Option(help="EEG channels.")] = 64,
    rate: Annotated[float, Option(help="The EEG's sampling rate in Hz.")] = 128,
    talkers: Annotated[
        int | None, Option(help="Competing talkers.  [default: 2, or as the others need]")
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same study.")] = 0,
    switch_every: Annotated[float, Option(help="Mean seconds between switches; 0: none.")] = 30,
    switch_at: Annotated[float | None, Option(help="Switch once, at this time, instead.")] = None,
    strength: Annotated[float, Option(help="Size of the response; 1 is realistic.")] = 1,
    switch_trace: Annotated[
        float, Option(help="Size, relative to the noise, of an EEG burst after each switch.")
    ] = 0,
    room: Annotated[
        float | None,
        Option(metavar="S", help="Also write two microphones, in a room that rings this long."),
    ] = None,
    place: Annotated[
        list[float] | None,
        Option(metavar="DEGREES", help="Each talker's azimuth, from left (-90) to right (90)."),
    ] = None,
    noise: Annotated[float, Option(metavar="DB", help="The room's noise, against speech.")] = -15,
    speech: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Your own speech, once for each talker.")
    ] = None,
    conversation: Annotated[
        list[str] | None, Option(metavar="1+3", help="Talkers who take turns. Repeatable.")
    ] = None,
    turn: Annotated[float, Option(metavar="S", help="Mean seconds of a turn.")] = 5,
    pause: Annotated[
        float, Option(metavar="S", help="One talker or conversation pauses so long in each trial.")
    ] = 0,
    third_voice: Annotated[
        float | None,
        Option(metavar="DEGREES", help="In a room, someone else briefly speaks from there."),
    ] = None,
) -> None:
    """Write a simulated study: audio, EEG, events and DIR/trials.csv."""
    from aadkit.simulation import simulator

    manifest = simulator.simulate(
        folder,
        subjects=subjects,
        trials=trials,
        duration=duration,
        channels=channels,
        rate=rate,
        talkers=talkers,
        seed=seed,
        switch_every=switch_every,
        switch_at=switch_at,
        strength=strength,
        switch_trace=switch_trace,
        room=room,
        places=place or (),
        noise=noise,
        speech=speech or (),
        conversations=conversation or (),
        turn=turn,
        pause=pause,
        third_voice=third_voice,
    )
    output.print(f"Simulated {subjects * trials} trials. The manifest is {manifest}")


def inspect(
    data: Annotated[
        Path,
        Argument(metavar="DATA", help="A manifest, a BIDS or dataset folder, EEG, or a model."),
    ],
    subject: flags.Subjects = None,
    reader: flags.ReaderOptions = None,
    separator: flags.Separator = None,
    sound: flags.Sound = None,
    alignment: Annotated[
        bool, Option("--alignment", help="Sweep the lag between sound and EEG, within 3 s.")
    ] = False,
    against: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Measure each listener's timing against this decoder's."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="CSV", help="Write a first manifest for a recording or a BIDS folder."),
    ] = None,
    model: flags.OwnModel = None,
    tracker: flags.OwnTracker = None,
    speech: flags.OwnSpeech = None,
) -> None:
    """Read everything, and show what it holds and what looks wrong."""
    from aadkit.frontend.data_warnings import SEPARATION_COLUMNS
    from aadkit.report.columns import show

    own = {"model": model, "tracker": tracker, "speech": speech}
    if data.is_file() and files.holds(data, files.MODEL):
        _show_model(data, **own)
        return
    if _is_unlisted(data, flags.reader_options(reader), out):
        return
    study = flags.open_study(data, subject, reader, separator, sound)
    decoder = files.open_model(against, data, None, **own) if against else None
    found = aadkit.inspect(study, alignment=alignment, against=decoder)
    output.print(found.title)
    show_table(found.listeners)
    for line in found.remarks:
        output.print(line)
    if len(found.separation):
        show_table(show(found.separation, SEPARATION_COLUMNS).cells)
    for warning in found.warnings:
        output.print(f"Warning: {warning}", style="yellow")
    if found.sweep:
        _show_sweep(found.sweep)
    for line in found.timing:
        output.print(line)


def _show_model(path: Path, **own: Any) -> None:
    from aadkit.pipeline.decoder import Decoder

    decoder = Decoder.load(path, **own)
    show_decoder(decoder)
    output.print(f"Channels: {' '.join(decoder.channels)}")


def _is_unlisted(data: Path, options: dict[str, str], out: Path | None) -> bool:
    """Show a recording, or a BIDS folder that names no talkers, and tell whether it was one."""
    from aadkit.cli import recordings
    from aadkit.datasets import TABLE_SUFFIXES
    from aadkit.datasets.public import list_files, recognised
    from aadkit.io import bids
    from aadkit.io.eeg.text_layout import holds_samples

    if out and out.exists():
        raise InputError(f"--out {out} exists, and may hold your edits. Choose a new name.")
    suffix = data.suffix.lower()
    is_one = data.is_file() or suffix == ".mff"  # EGI's recordings are folders
    if is_one and (suffix not in {*TABLE_SUFFIXES, ".wav", ".flac"} or holds_samples(data)):
        recordings.show_recording(data, options, out)
        return True
    if data.is_dir() and (options or not (data / "trials.csv").is_file()):
        found = list_files(data)
        if (paths := bids.recordings(found)) and recognised(data, found, options) == "bids":
            own = {key: value for key, value in options.items() if key != "dataset"}
            return not recordings.show_bids(data, paths, own, out)["stream_1"].any()
    if out:
        raise InputError(
            f"--out drafts a manifest from a recording or BIDS, and {data} is neither."
        )
    return False


def _show_sweep(found: "LagSweep") -> None:
    import numpy as np

    output.print("\nCorrelation of EEG and speech at each lag (positive: EEG after the sound)")
    curve, bins = found.mean, np.round(found.lags * 5) / 5 + 0.0
    for lag in np.unique(bins):
        value = curve[bins == lag].max()
        length = round(40 * (value - curve.min()) / max(np.ptp(curve), 1e-12))
        output.print(f"{lag:+5.1f} s  {value:.3f}  {'#' * length}")
    if len(found.curves) > 1:
        output.print(f"All listeners: {found.verdict(curve)}")
    for subject, own in found.curves.items():
        output.print(f"{subject}: {found.verdict(own)}")

"""Renders what the listener would hear if the decoder steered the talkers' levels."""

import math
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from aadkit.audio.gain import GainSettings
from aadkit.audio.offline import benefit, render_trial
from aadkit.core.arguments import as_path
from aadkit.core.errors import InputError
from aadkit.core.pauses import pauses_in
from aadkit.core.progress import log, with_progress
from aadkit.core.study import Study
from aadkit.core.trial import GIVE_STREAMS, Trial
from aadkit.frontend.speech.conversations import find_turns
from aadkit.io.sound_output import write_sound
from aadkit.io.spreadsheet import read_csv, write_csv
from aadkit.pipeline.decoder import Decoder
from aadkit.store.files import file_stem
from aadkit.store.output import Layout, Output, claim
from aadkit.workflows.opening import Data, as_decoder, as_study

_TABLE, _SOUNDS = "steering.csv", ("mixture", "steered")
_BENEFIT_COLUMNS = ("attended_gain_db", "benefit_db", "wrong_seconds")  # only on EEG that is new
_TRAINED_ON = {True: "yes", False: "no", None: "unchecked"}


def claim_steering(folder: Path) -> AbstractContextManager[Output]:
    """Claim a folder for ``steer_into``."""
    return claim(folder, Layout("steering", [_TABLE], recognise=_recognise))


def _recognise(folder: Path) -> list[str]:
    try:
        table = read_csv(folder / _TABLE)[["subject", "trial", "wrong_seconds", *_SOUNDS]]
    except (OSError, KeyError, ValueError):
        return []
    return [_TABLE, *(str(name) for kind in _SOUNDS for name in table[kind])]


def steer(
    decoder: Decoder | str | PathLike[str],
    trials: Data,
    out: str | PathLike[str],
    *,
    boost: float = 9.0,
    ramp: float = 1.0,
    gain_rule: Any = None,
    constant_loudness: bool = True,
) -> pd.DataFrame:
    """Write what the listener would hear in each trial, beside the plain mixture.

    Parameters
    ----------
    decoder
        A fitted decoder, or its file.
    trials
        Trials whose streams are sound, or what ``aadkit.load`` takes.
    out
        The folder for the WAV files and ``steering.csv``.
    boost, ramp
        The largest gain in dB, and the seconds that it takes to reach.
    gain_rule
        A name such as ``"hold"``, or a ``GainRule``.
    constant_loudness
        Whether the scene is kept as loud as it was. If not, a raised talker makes it louder.

    Returns
    -------
    pandas.DataFrame
        These trials' rows of ``steering.csv``.
    """
    settings = GainSettings.of(boost, ramp, gain_rule, constant_loudness)
    fitted, study = as_decoder(decoder), as_study(trials)
    with claim_steering(as_path("out", out)) as output:
        return steer_into(fitted, study, output, settings)


def steer_into(
    decoder: Decoder, study: Study, output: Output, settings: GainSettings
) -> pd.DataFrame:
    """Write each trial's plain and steered sound as WAV files, and their ``steering.csv``.

    A trial that was steered into the folder before is replaced, and any other keeps its files and
    its row. Only this call's rows are returned.

    Parameters
    ----------
    decoder
        The fitted decoder.
    study
        Trials whose streams are sound.
    output
        The folder, from ``claim_steering``.
    settings
        Those of the gain control.
    """
    trials = [(entry.info.subject, entry.info.trial) for entry in study.entries]
    files = [sound_file_names(n, *trial) for n, trial in enumerate(trials, 1)]
    output.reserve(name for own in files for name in own.values())
    earlier = _earlier_rows(output.folder)
    replaced = [earlier.pop(trial) for trial in trials if trial in earlier]
    kept = [row for row in earlier.values() if (output.folder / row["steered"]).exists()]
    taken = {row["steered"]: row for row in kept}
    if other := next(filter(None, (taken.get(own["steered"]) for own in files)), None):
        raise InputError(
            f"{output.folder / other['steered']} is the sound of listener {other['subject']}, "
            f"trial {other['trial']}, and would be written over. Choose another folder."
        )
    if decoder.lookahead:
        log.warning("This decoder looks ahead; a hearing aid could not steer as early or as well.")
    with output.staged(obsolete=[row[kind] for row in replaced for kind in _SOUNDS]) as staging:
        rows = []
        for trial, own in zip(with_progress(study, "Steering trials"), files, strict=True):
            _check_sound(study.source, trial)
            plain, steered, times, gains = render_trial(
                trial, decoder.decode(trial), decoder.hop, settings
            )
            for name, wave in zip(own.values(), (plain, steered), strict=True):
                write_sound(staging / name, wave, trial.stream_rate)
            pauses = pauses_in(find_turns(trial))
            figures, seen = benefit(trial, pauses, times, gains), decoder.trained_on(trial)
            figures |= dict.fromkeys(_BENEFIT_COLUMNS if seen else (), math.nan)
            names = {"subject": trial.subject, "trial": trial.trial}
            rows.append({**names, **figures, **own, "trained_on": _TRAINED_ON[seen]})
        write_csv(staging / _TABLE, pd.DataFrame([*kept, *rows]))
    return pd.DataFrame(rows)


def sound_file_names(number: int, subject: str, trial: str) -> dict[str, str]:
    """Return the names of a trial's two sound files. ``number`` is its place in the study."""
    stem = f"{number:03}_{file_stem(subject)}_{file_stem(trial)}"
    return {kind: f"{stem}_{kind}.wav" for kind in _SOUNDS}


def _earlier_rows(folder: Path) -> dict[tuple[str, str], Any]:
    """Read the folder's ``steering.csv``, if any, and return the last row of each trial."""
    path = folder / _TABLE
    rows = read_csv(path).to_dict("records") if path.exists() and path.stat().st_size else []
    return {(row["subject"], row["trial"]): row for row in rows}


def _check_sound(source: str, trial: Trial) -> None:
    if not trial.has_streams:
        raise InputError(
            f"{source}, {trial.info}: there are no streams to steer. {GIVE_STREAMS}, or use "
            "`aadkit decode`."
        )
    if trial.talkers < 2:
        raise InputError(
            f"{source}, {trial.info}: there is one talker, so nobody can be raised over another. "
            "Give the others' sound, or use `aadkit decode`."
        )
    if not trial.audio:
        raise InputError(
            f"{source}, {trial.info}: the streams are features, and steering needs sound. Give a "
            "sound file for each talker, and a model fitted on sound."
        )


def describe_benefit(table: pd.DataFrame) -> str:
    """Sum up the table that ``steer`` returned in a few sentences."""
    seen = table["trained_on"] == "yes"
    said = [] if seen.all() else [_on_benefit(table[~seen])]
    if seen.any():
        said.append(
            f"The decoder was trained on {seen.sum()} of these {len(table)} trials, so no benefit "
            "is given for them: it would show one even without a response. Steer other trials to "
            "measure it."
        )
    if (table["trained_on"] == "unchecked").any():
        said.append(
            "Whether the decoder was trained on these trials is unchecked, since its file does not "
            "say. If it was, the benefit is too high."
        )
    return " ".join(said)


def _on_benefit(table: pd.DataFrame) -> str:
    seconds = table["labelled_seconds"].sum()
    if not seconds:
        return "Attention is unknown, or nobody competes, so the benefit cannot be measured."
    gain = (table["attended_gain_db"] * table["labelled_seconds"]).sum() / seconds
    labelled = table[table["labelled_seconds"] > 0]
    heard = (labelled["benefit_db"] * labelled["labelled_seconds"]).sum(skipna=False) / seconds
    if math.isnan(heard):
        said = f"The attended talker's output was raised {gain:.1f} dB over the others on average. "
        said += "How much of that was heard is unknown without the clean streams in the mixture."
    else:
        said = f"The attended talker gained {heard:.1f} dB over the others on average"
        said += "." if math.isclose(heard, gain) else f", of the {gain:.1f} dB that were asked for."
    return (
        f"{said} A wrong one was raised for {table['wrong_seconds'].sum():.1f} of {seconds:.0f} s."
    )

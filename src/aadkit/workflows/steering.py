"""What the listener would hear if the decoder steered the talkers' levels."""

import math
from pathlib import Path
from typing import Any

import pandas as pd
import soundfile

from aadkit.audio.gain import GainSettings
from aadkit.audio.mixing import GainCurve, benefit, mixtures
from aadkit.core.errors import InputError, reading
from aadkit.core.progress import log, steps
from aadkit.core.study import Study
from aadkit.core.trial import GIVE_STREAMS
from aadkit.io.spreadsheet import read_csv, write_csv
from aadkit.pipeline.decoder import Decoder
from aadkit.store.files import atomic, file_stem, make_folder

_EARNED = ("attended_gain_db", "benefit_db", "wrong_seconds")  # only on EEG that is new
_TRAINED_ON = {True: "yes", False: "no", None: "unchecked"}


def steer(decoder: Decoder, study: Study, folder: Path, settings: GainSettings) -> pd.DataFrame:
    """Write two WAV files for each trial, and ``steering.csv``, which keeps the rows of
    earlier files. Returns this call's rows."""
    make_folder(folder)
    earlier = _earlier_rows(folder / "steering.csv")
    if decoder.lookahead:
        log.warning("This decoder looks ahead; a hearing aid could not steer as early or as well.")
    rows: list[dict[str, object]] = []
    for number, trial in enumerate(steps(study, "Steering trials"), 1):
        if not trial.has_streams:
            raise InputError(
                f"{study.source}, {trial.info}: there are no streams to steer. {GIVE_STREAMS}, or "
                "use `aadkit decode`."
            )
        if not trial.audio:
            raise InputError(
                f"{study.source}, {trial.info}: the streams are features, and steering needs "
                "sound. Give a sound file for each talker, and a model fitted on sound."
            )
        curve = GainCurve.of(decoder.decode(trial), decoder.hop, settings)
        stem = f"{number:03}_{file_stem(trial.subject)}_{file_stem(trial.trial)}"
        files = {kind: f"{stem}_{kind}.wav" for kind in ("mixture", "steered")}
        for name, wave in zip(files.values(), mixtures(trial, curve), strict=True):
            with atomic(folder / name) as temporary:
                soundfile.write(temporary, wave, round(trial.stream_rate))
        figures, seen = benefit(trial, curve), decoder.trained_on(trial)
        figures |= dict.fromkeys(_EARNED if seen else (), math.nan)
        names = {"subject": trial.subject, "trial": trial.trial}
        rows.append({**names, **figures, **files, "trained_on": _TRAINED_ON[seen]})
    table = pd.DataFrame(rows)
    rewritten = set(table["steered"])
    kept = [row for row in earlier if row["steered"] not in rewritten]
    write_csv(folder / "steering.csv", pd.DataFrame([*kept, *rows]))
    return table


def _earlier_rows(path: Path) -> list[Any]:
    """The rows whose sound is still there."""
    if not path.exists():
        return []
    with reading(path, "a table that `aadkit steer` wrote", "Choose another folder."):
        rows = read_csv(path).to_dict("records")
        return [row for row in rows if (path.parent / row["steered"]).exists()]


def verdict(table: pd.DataFrame) -> str:
    """A few sentences on what ``steer`` returned."""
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
        return "Attention is unknown in these trials, so the benefit cannot be measured."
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

"""What the listener would hear if the decoder steered the talkers' levels."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from aadkit.attention import UNKNOWN, Array
from aadkit.datasets.study import Study
from aadkit.decoder import Decoder
from aadkit.errors import InputError, reading
from aadkit.live.gain import GainControl, GainSettings
from aadkit.progress import log, steps
from aadkit.spreadsheet import read_csv, write_csv
from aadkit.storage import atomic, file_stem, make_folder
from aadkit.trial import Decisions, Trial

_PEAK = 0.98
_AUDIBLE = 1.0  # dB by which a wrong talker must lead to count as raised
_STEP = 0.01  # seconds between the times at which the benefit is measured


@dataclass(frozen=True)
class GainCurve:
    """(knot, talker) gains in dB at increasing ``times``, joined by straight lines."""

    times: Array
    gains: Array

    @classmethod
    def of(cls, decisions: Decisions, hop: float, settings: GainSettings) -> "GainCurve":
        """Each ramp starts when its decision exists, so a causal decoder steers causally."""
        talkers = decisions.probabilities.shape[1]
        reached = GainControl(settings, talkers, hop).step(decisions.probabilities, decisions.valid)
        gains = np.repeat(np.vstack([np.zeros(talkers), reached]), 2, axis=0)[:-1]
        starts = decisions.time + (decisions.lookahead if math.isfinite(decisions.lookahead) else 0)
        knots = np.column_stack([starts, starts + min(hop, settings.ramp)]).ravel()
        return cls(np.maximum.accumulate(np.concatenate([[0], knots])), gains)

    def at(self, times: Array, talker: int) -> Array:
        """One talker's gain in dB."""
        return np.asarray(np.interp(times, self.times, self.gains[:, talker]))


def mixtures(trial: Trial, curve: GainCurve) -> tuple[Array, Array]:
    """The plain and the steered waveform. One factor keeps both from clipping."""
    time = np.arange(round(trial.duration * trial.stream_rate)) / trial.stream_rate
    plain, steered = np.zeros(len(time)), np.zeros(len(time))
    for talker, stream in enumerate(trial.streams):
        wave = np.nan_to_num(stream[: len(time), 0], posinf=0, neginf=0)
        plain += wave
        steered += wave * 10 ** (curve.at(time, talker) / 20)
    factor = _PEAK / max(_PEAK, np.abs(plain).max(), np.abs(steered).max())
    return plain * factor, steered * factor


def benefit(trial: Trial, curve: GainCurve) -> dict[str, float]:
    """Over the labelled time: the attended talker's mean gain above the other talkers' mean, and
    for how long another was raised above them."""
    time = np.arange(_STEP / 2, trial.duration, _STEP)
    attended = trial.attention.at(time)
    time, attended = time[attended != UNKNOWN], attended[attended != UNKNOWN]
    gains = np.column_stack([curve.at(time, talker) for talker in range(trial.talkers)])
    own = gains[np.arange(len(time)), attended]
    lead = own - (gains.sum(axis=1) - own) / (trial.talkers - 1)
    wrong = np.count_nonzero(gains.max(axis=1) > own + _AUDIBLE)
    return {
        "labelled_seconds": len(time) * _STEP,
        "attended_gain_db": float(lead.mean()) if len(time) else math.nan,
        "wrong_seconds": wrong * _STEP if len(time) else math.nan,
    }


def steer(decoder: Decoder, study: Study, folder: Path, settings: GainSettings) -> pd.DataFrame:
    """Write two WAV files for each trial, and ``steering.csv``, which keeps the rows of
    earlier files. Returns this call's rows."""
    make_folder(folder)
    earlier = _earlier_rows(folder / "steering.csv")
    if decoder.lookahead:
        log.warning("This decoder looks ahead; a hearing aid could not steer as early or as well.")
    rows: list[dict[str, object]] = []
    for number, trial in enumerate(steps(study, "Steering trials"), 1):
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
        rows.append(
            {"subject": trial.subject, "trial": trial.trial, **benefit(trial, curve), **files}
        )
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
    """One sentence on what ``steer`` returned."""
    seconds = table["labelled_seconds"].sum()
    if not seconds:
        return "Attention is unknown in these trials, so the benefit cannot be measured."
    gain = (table["attended_gain_db"] * table["labelled_seconds"]).sum() / seconds
    return (
        f"The attended talker gained {gain:.1f} dB over the others on average. A wrong one was "
        f"raised for {table['wrong_seconds'].sum():.1f} of {seconds:.0f} s."
    )

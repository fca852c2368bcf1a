"""Negative controls, which decode again with the link between EEG and speech broken.

Any accuracy that survives is a leak. A model that reads no speech has other controls, in refits.py.
The table here holds both kinds.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from aadkit.core.attention import Array
from aadkit.core.lazy import read_all
from aadkit.core.pauses import pauses_in, speaking_at
from aadkit.core.ties import credit
from aadkit.evaluation.design import Design, FitEntry, FoldEntry
from aadkit.evaluation.measures.bands import FAILED, chance_band
from aadkit.evaluation.measures.metrics import window_accuracy
from aadkit.evaluation.record import CONTROLS, ControlDraws, Record
from aadkit.evaluation.results import controls_path, record_path
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.settings import FitSettings
from aadkit.models.windows import mostly_valid, whole_windows
from aadkit.pipeline.scorer import Scorer

UNRELATED, SHIFTED = CONTROLS
PERMUTED, EYES = "permuted labels", "eye channels"
DRAWS = 20
_DONORS = 3  # other trials that lend their EEG to one test trial
_MARGIN = 0.75  # seconds around a shift that lines two streams up; responses are over by then
# Robust deviations of correlation at which two streams count as lined up.
_ALIGNMENT_THRESHOLD = 4.5


class _Windows(NamedTuple):
    """The (window,) indices at which windows end, and two (window, talker) masks.

    The ``members`` are attended. The ``candidates`` are those who speak, and always hold a member.
    """

    ends: Array
    members: Array
    candidates: Array

    @classmethod
    def of(cls, signals: Signals, settings: FitSettings) -> "_Windows":
        """List a trial's windows that have a label and evidence, and that do not overlap."""
        (times, ends), talkers = whole_windows(signals, settings), signals.speech.shape[1]
        members = signals.attention.members(times, settings.window, talkers)
        speaking = speaking_at(pauses_in(signals.turns), times - settings.window / 2, talkers)
        is_silent = ~(members & speaking).any(axis=1, keepdims=True)
        first = members & (members.cumsum(axis=1) == 1)
        usable = members.any(axis=1) & mostly_valid(signals.valid, ends, settings.samples)
        rows = np.flatnonzero(usable)[:: max(1, round(settings.window / settings.hop))]
        return cls(ends, members, speaking | first & is_silent).take(rows)

    def take(self, rows: Array) -> "_Windows":
        """Select some of the windows."""
        return _Windows(*(series[rows] for series in self))

    @property
    def chance(self) -> float:
        """The accuracy of guessing among the candidates."""
        right = (self.members & self.candidates).sum(axis=1)
        return float(np.mean(right / self.candidates.sum(axis=1)))


def safe_shifts(own: Array, other: Array, rate: float) -> Array:
    """Return the circular shifts of ``other`` that align none of its talkers with any of ``own``.

    Studies often reuse one sound at several offsets, so shifts near a peak of the cross-correlation
    are left out, as are those near 0.

    Parameters
    ----------
    own, other : (time, talker)
        One speech feature of each talker.
    rate
        Their sampling rate in Hz.

    Returns
    -------
    shifts : (shift,)
        The numbers of samples by which ``other`` may be rolled.
    """
    spectra = [np.fft.rfft(x - x.mean(axis=0), axis=0).T for x in (own, other)]
    correlation = np.fft.irfft(spectra[0][:, None] * spectra[1].conj(), len(own)).reshape(
        -1, len(own)
    )
    spread = stats.median_abs_deviation(correlation, axis=1, scale="normal")
    lined_up = (correlation - _ALIGNMENT_THRESHOLD * spread[:, None]).max(axis=0) > 0
    lined_up[0] = True
    reach = 2 * round(_MARGIN * rate) + 1
    return np.flatnonzero(~ndimage.maximum_filter1d(lined_up, reach, mode="wrap"))


def _accuracy(scorer: Scorer, eeg: Array, speech: Array, windows: _Windows) -> float:
    """Return the share of windows in which an attended talker leads among the candidates."""
    scores = scorer.model.compare(eeg, speech, windows.ends, scorer.settings.samples)
    shares = credit(np.where(windows.candidates, scores, np.nan))
    return float(np.vecdot(shares, windows.members).mean())


def _components(scorer: Scorer, signals: Signals) -> tuple[Array, Array, Array]:
    """Return the (time, talker) first speech feature, and the model's EEG and speech components."""
    speech = read_all(signals.speech)
    return speech[:, :, 0], *scorer.model.components(read_all(signals.eeg), speech)


def draw_controls(
    scorer: Scorer, trials: LazyList[Signals], tested: int, budget: int, seed: str
) -> ControlDraws:
    """Decode a fold's test trials with another trial's EEG, and with circularly shifted speech.

    An accuracy is NaN where there is no label or no safe shift.

    Parameters
    ----------
    scorer
        The fold's fitted front end and model.
    trials
        The test trials, followed by trials that only lend their EEG.
    tested
        The number of test trials.
    budget
        The most windows of a trial that one draw scores.
    seed
        A hexadecimal key, which seeds the draws.
    """
    rng, settings = np.random.default_rng(int(seed, 16)), scorer.settings
    accuracy, scored_shares = np.full((tested, len(CONTROLS), DRAWS), np.nan), [1.0] * tested
    chances = [0.0] * tested
    lent = rng.permutation(len(trials))[: _DONORS + 1]
    donor = cache(lambda i: _components(scorer, trials[i])[:2])
    for n in range(tested):
        signals = trials[n]
        usable = _Windows.of(signals, settings)
        if not (count := len(usable.ends)):
            continue
        scored_shares[n], chances[n] = min(1.0, budget / count), usable.chance
        envelopes, eeg, speech = _components(scorer, signals)
        others = []
        for their_speech, their_eeg in map(donor, lent[lent != n][:_DONORS].tolist()):
            rows = np.arange(len(eeg)) % len(their_eeg)
            others.append(
                (their_eeg[rows], safe_shifts(envelopes, their_speech[rows], signals.rate))
            )
        own_shifts = safe_shifts(envelopes, envelopes, signals.rate)
        for draw in range(DRAWS):
            windows = usable.take(np.sort(rng.permutation(count)[:budget]))
            other, shifts = others[draw % len(others)] if others else (eeg, own_shifts[:0])
            if len(shifts):
                unrelated = np.roll(other, rng.choice(shifts), axis=0)
                accuracy[n, 0, draw] = _accuracy(scorer, unrelated, speech, windows)
            if len(own_shifts):
                shifted = np.roll(speech, rng.choice(own_shifts), axis=0)
                accuracy[n, 1, draw] = _accuracy(scorer, eeg, shifted, windows)
    return ControlDraws(
        dict(zip(CONTROLS, accuracy.swapaxes(0, 1), strict=True)), scored_shares, chances=chances
    )


def control_table(folder: Path, design: Design) -> pd.DataFrame:
    """Tabulate each control of each fit, from the draws that the folds left in ``folder``."""
    return pd.DataFrame(row for fit in design.fits for row in _control_rows(folder, design, fit))


def _control_rows(folder: Path, design: Design, fit: FitEntry) -> Iterator[Any]:
    done = [f for f in fit.folds if f.repeat == 1 and controls_path(folder, f.record).exists()]
    if not (fit.controls and done):
        return
    parts = [(fold, ControlDraws.load(controls_path(folder, fold.record))) for fold in done]
    real_accuracy = _fit_accuracy(folder, done)
    for control in dict.fromkeys(name for _, draws in parts for name in draws.accuracy):
        own = [(fold, draws) for fold, draws in parts if control in draws.accuracy]
        trials = pd.DataFrame(row for part in own for row in _trial_rows(design, fit, *part))
        band = chance_band(np.concatenate([draws.accuracy[control] for _, draws in own]), trials)
        # Where a label goes with its recording, permuting can show a leak but cannot rule one out.
        confounded = control == PERMUTED and any(draws.confounded for _, draws in own)
        if confounded and band.verdict(real_accuracy) != FAILED:
            band = band.uninformative
        verdict = band.verdict(real_accuracy)
        yield {"fit": fit.name, "control": control, **band._asdict(), "verdict": verdict}


def _trial_rows(
    design: Design, fit: FitEntry, fold: FoldEntry, draws: ControlDraws
) -> Iterator[Any]:
    """Yield the row that ``chance_band`` needs for each of a fold's test trials."""
    for n, trial in enumerate(design.trials[i] for i in fold.test):
        labelled = trial.attention.seconds(trial.duration, trial.talkers).sum()
        yield {
            "subject": trial.subject,
            "chance": (draws.chances[n] if draws.chances else 0) or 1 / trial.talkers,
            "cluster": draws.recordings[n] if draws.recordings else " ".join(sorted(trial.streams)),
            "windows": max(1, labelled / max(fit.settings.window, fit.settings.hop)),
            "share": draws.shares[n] if draws.shares else 1.0,
        }


def _fit_accuracy(folder: Path, folds: Sequence[FoldEntry]) -> float:
    """Return a fit's single-window accuracy, averaged within listeners and then across them."""
    paths = (record_path(folder, fold.record) for fold in folds)
    tested = (evidence for path in paths if path.exists() for evidence in Record.load(path).test)
    rows = [(evidence.subject, window_accuracy([evidence])) for evidence in tested]
    table = pd.DataFrame(rows, columns=["subject", "accuracy"]).astype({"accuracy": float})
    return float(table.groupby("subject")["accuracy"].mean().mean())

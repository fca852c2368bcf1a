"""Decoding again with the link between EEG and speech broken. What survives is a leak."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage, stats

from aadkit.core.attention import UNKNOWN, Array
from aadkit.evaluation.design import Design, FitEntry
from aadkit.evaluation.record import load_controls
from aadkit.evaluation.results import controls_path
from aadkit.frontend.signals import Lazy, Signals
from aadkit.models.windows import mostly_valid, whole_windows
from aadkit.pipeline.scorer import Scorer

CONTROLS = ("unrelated EEG", "shifted speech")
DRAWS = 20
_DONORS = 3  # other trials that lend their EEG to one test trial
_MARGIN = 0.75  # seconds around a shift that lines two streams up; responses are over by then
_ALIKE = 4.5  # robust deviations of correlation at which two streams count as lined up


def safe_shifts(own: Array, other: Array, rate: float) -> Array:
    """The circular shifts of ``other`` at which none of its talkers lines up with any of ``own``.

    Both are (time, talker). Studies often reuse one sound at several offsets.
    """
    spectra = [np.fft.rfft(x - x.mean(axis=0), axis=0).T for x in (own, other)]
    alike = np.fft.irfft(spectra[0][:, None] * spectra[1].conj(), len(own)).reshape(-1, len(own))
    spread = stats.median_abs_deviation(alike, axis=1, scale="normal")
    lined_up = (alike - _ALIKE * spread[:, None]).max(axis=0) > 0
    lined_up[0] = True
    reach = 2 * round(_MARGIN * rate) + 1
    return np.flatnonzero(~ndimage.maximum_filter1d(lined_up, reach, mode="wrap"))


def _accuracy(scorer: Scorer, eeg: Array, speech: Array, ends: Array, truth: Array) -> float:
    scores = scorer.model.compare(eeg, speech, ends, scorer.settings.samples)
    best = scores == scores.max(axis=1, keepdims=True)  # a tie is shared, not given to talker 1
    return float(np.mean(best[np.arange(len(truth)), truth] / best.sum(axis=1)))


def draw_controls(
    scorer: Scorer, trials: Lazy[Signals], tested: int, budget: int, seed: str
) -> Array:
    """Single-window accuracy (trial, control, draw) on the first ``tested`` trials; NaN where
    there is no label or no safe shift. The rest only lend their EEG.

    Each draw scores at most ``budget`` windows of a trial.
    """
    rng, settings = np.random.default_rng(int(seed, 16)), scorer.settings
    accuracy = np.full((tested, len(CONTROLS), DRAWS), np.nan)
    lent = rng.permutation(len(trials))[: _DONORS + 1]
    sides = scorer.model.components
    lenders = zip(lent, trials.take(lent.tolist()), strict=True)
    donors = {i: (s.speech[:, :, 0], sides(s.eeg, s.speech)[0]) for i, s in lenders}
    for n in range(tested):
        signals = trials[n]
        times, ends = whole_windows(signals, settings)
        truth = signals.attention.dominant(times, settings.window)
        usable = np.flatnonzero(
            (truth != UNKNOWN) & mostly_valid(signals.valid, ends, settings.samples)
        )
        usable = usable[:: max(1, round(settings.window / settings.hop))]
        if not len(usable):
            continue
        (eeg, speech), heard = sides(signals.eeg, signals.speech), signals.speech[:, :, 0]
        others = []
        for their_speech, their_eeg in [donor for i, donor in donors.items() if i != n][:_DONORS]:
            rows = np.arange(len(eeg)) % len(their_eeg)
            others.append((their_eeg[rows], safe_shifts(heard, their_speech[rows], signals.rate)))
        own_shifts = safe_shifts(heard, heard, signals.rate)
        for draw in range(DRAWS):
            rows = np.sort(rng.permutation(usable)[:budget])
            other, shifts = others[draw % len(others)]
            if len(shifts):
                unrelated = np.roll(other, rng.choice(shifts), axis=0)
                accuracy[n, 0, draw] = _accuracy(scorer, unrelated, speech, ends[rows], truth[rows])
            if len(own_shifts):
                shifted = np.roll(speech, rng.choice(own_shifts), axis=0)
                accuracy[n, 1, draw] = _accuracy(scorer, eeg, shifted, ends[rows], truth[rows])
    return accuracy


def _scatter(means: pd.Series, clusters: Sequence[object]) -> float:
    """The half width of a 99 % interval for the mean, if only whole clusters are independent."""
    totals = (means - means.mean()).groupby(list(clusters)).sum()
    if len(totals) < 4:
        return 0.0
    error = math.sqrt(np.square(totals).sum() * len(totals) / (len(totals) - 1)) / len(means)
    return float(stats.t.interval(0.99, len(totals) - 1)[1] * error)


def judge(accuracy: Array, trials: pd.DataFrame) -> dict[str, float] | None:
    """A control's mean and its chance band, from (trial, draw) accuracies and the trials' table.

    The draws' spread covers chance matches between signals. Luck that no shift changes, such as
    that of a model that ignores the shifted signal, shows as scatter among trials and sounds.
    """
    drawn = pd.DataFrame(accuracy, index=trials.index).dropna(how="all")
    if drawn.empty:
        return None
    trials = trials.loc[drawn.index]
    overall = drawn.groupby(trials["subject"]).mean().mean()
    chance, means = (1 / trials["talkers"]).mean(), drawn.mean(axis=1)
    sounds = [" ".join(sorted(keys)) for keys in trials["streams"]]
    half = math.hypot(
        2 * overall.std(), max(_scatter(means, trials.index), _scatter(means, sounds))
    )
    return {
        "accuracy": overall.mean(),
        "chance": chance,
        "low": chance - half,
        "high": chance + half,
    }


def control_table(folder: Path, design: Design) -> pd.DataFrame:
    """One row for each fit and control, from the draws that the folds left in ``folder``."""
    return pd.DataFrame(row for fit in design.fits for row in _controls(folder, design, fit))


def _controls(folder: Path, design: Design, fit: FitEntry) -> Iterator[Any]:
    done = [f for f in fit.folds if controls_path(folder, f.record).exists()]
    if not (fit.controls and done):
        return
    accuracy = np.concatenate([load_controls(controls_path(folder, f.record)) for f in done])
    trials = pd.DataFrame(design.trials[i].model_dump() for fold in done for i in fold.test)
    for n, control in enumerate(CONTROLS):
        if verdict := judge(accuracy[:, n], trials):
            yield {"fit": fit.name, "control": control, **verdict}

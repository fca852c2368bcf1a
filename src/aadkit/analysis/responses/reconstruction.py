"""Stimulus reconstruction (a backward model) in held-out trials, tested by circular shifts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from aadkit.analysis.responses.listeners import ROLES, by_role, centred, valid_runs
from aadkit.core.attention import Array
from aadkit.core.lazy import read_all
from aadkit.core.study import Fold
from aadkit.evaluation.measures.controls import safe_shifts
from aadkit.frontend.filters import safe_divide
from aadkit.frontend.resample import Resample
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.signals import LazyList, Signals
from aadkit.frontend.stage import Chunk
from aadkit.models.linear import moments
from aadkit.models.linear.model import check_size, lag_count, solve_shrunk
from aadkit.models.linear.ridge import RidgeOptions, automatic_shrinkage, independent_share
from aadkit.store.arrays import Arrays

COLUMNS = ["subject", "trial", "role", "r", "null_mean", "null_95", "p", "shifts", "seconds"]
MAX_LAG = RidgeOptions().max_lag
_RATE = 32.0  # Hz; little of speech is tracked above 14 Hz, and the cost goes with the rate cubed
_MIN_SECONDS = 1.0  # to correlate
_MIN_SHIFTS = 20  # for a 95th percentile
_Row = tuple[object, ...]


def reconstruction_settings(settings: FrontendSettings) -> FrontendSettings:
    """Return the settings with the lower rate and band at which speech is reconstructed."""
    low, high = settings.band
    rate = min(settings.rate, max(_RATE, 4 * low))
    band = (low, high if rate == settings.rate else min(high, 0.45 * rate))
    return settings.model_copy(update={"rate": rate, "band": band})


def correlations(
    trials: LazyList[Signals], folds: Sequence[Fold], frontend: FrontendSettings
) -> list[_Row]:
    """Cross-validate the reconstruction, and return a row of ``COLUMNS`` for each trial and role.

    Each role has its own ridge decoder, whose shrinkage follows from the fold's training trials
    alone.

    Parameters
    ----------
    trials
        One listener's preprocessed trials.
    folds
        The folds, as indices into those.
    frontend
        The settings with which they were preprocessed.
    """
    settings = reconstruction_settings(frontend)
    lags = lag_count(MAX_LAG, settings.rate)
    pools: dict[tuple[bool, ...], Arrays] = {}  # by which folds train on them
    for n in sorted({n for fold in folds for n in fold.train}):
        signals = _resampled(trials[n], settings)
        check_size(lags * signals.eeg.shape[1])
        speech, known = by_role(signals)
        sums = moments.span_moments(
            centred(read_all(signals.eeg), known),
            centred(speech, known),
            known,
            moments.Lags(lags, 1),
        )
        key = tuple(n in fold.train for fold in folds)
        pools[key] = moments.add([pools[key], sums]) if key in pools else sums
    rows: dict[int, list[_Row]] = {}
    for place, fold in enumerate(folds):
        sums = moments.add(pool for key, pool in pools.items() if key[place])
        if sums["rows"]:
            trained = moments.covariances(sums)
            shrinkage = automatic_shrinkage(trained, independent_share(settings))
            filters = solve_shrunk(trained.eeg, trained.cross, shrinkage)
            filters = filters.reshape(lags, -1, filters.shape[1])
            rows |= {
                n: list(_test_trial(_resampled(trials[n], settings), filters)) for n in fold.test
            }
    return [row for n in sorted(rows) for row in rows[n]]


def _resampled(signals: Signals, settings: FrontendSettings) -> Signals:
    both = np.hstack(
        [read_all(signals.eeg), read_all(signals.speech).reshape(len(signals.eeg), -1)]
    )
    both, valid, _ = Resample(signals.rate, settings, 0).process(Chunk(both, signals.valid))
    eeg, speech = np.hsplit(both, [signals.eeg.shape[1]])
    speech = speech.reshape(len(both), *signals.speech.shape[1:])
    return replace(signals, eeg=eeg, speech=speech, valid=valid, rate=settings.rate)


def _test_trial(signals: Signals, filters: Array) -> Iterator[_Row]:
    """Yield each role's row for one test trial, given (lag, channel, role × feature) filters."""
    speech, known = by_role(signals)
    scored = np.zeros(len(known), bool)
    for start, stop in valid_runs(known, range(1 - len(filters), 1)):
        scored[start:stop] = True
    if (seconds := scored.sum() / signals.rate) < _MIN_SECONDS:
        return
    estimate = np.zeros(speech.shape)
    for lag, weights in enumerate(filters):
        estimate[: len(estimate) - lag] += signals.eeg[lag:] @ weights
    speech = centred(speech, scored)
    shape = (len(scored), len(ROLES), -1)
    by_shift = (
        _pearson_by_shift(centred(estimate, scored), speech, scored).reshape(shape).mean(axis=2)
    )
    envelopes = safe_divide(speech, speech.std(axis=0)).reshape(shape).mean(axis=2)
    shifts = safe_shifts(envelopes, envelopes, signals.rate)
    # Where a shift leaves little of the two in common, chance would be far wider than for r.
    overlap = _circular_correlation(scored[:, None], scored[:, None])[shifts, 0]
    shifts = shifts[overlap >= scored.sum() / 2]
    roles = ROLES[: signals.speech.shape[1]]  # with one talker, nobody is ignored
    for role, r, null in zip(roles, by_shift[0], by_shift[shifts].T, strict=False):
        chance = (np.nan,) * 3
        if len(null) >= _MIN_SHIFTS:
            chance = null.mean(), np.quantile(null, 0.95), (1 + (null >= r).sum()) / (1 + len(null))
        yield signals.info.subject, signals.info.trial, role, r, *chance, len(null), seconds


def _pearson_by_shift(estimate: Array, speech: Array, scored: Array) -> Array:
    """Return the (shift, column) correlation with the speech at every circular shift.

    Each is over the samples that both have. Both are centred, and 0 where they are not ``scored``.
    """
    mask = scored[:, None]
    powers = _circular_correlation(estimate**2, mask) * _circular_correlation(mask, speech**2)
    return safe_divide(_circular_correlation(estimate, speech), np.sqrt(np.maximum(powers, 0)))


def _circular_correlation(fixed: Array, rolled: Array) -> Array:
    spectra = fft.rfft(fixed, axis=0) * fft.rfft(rolled, axis=0).conj()
    return np.asarray(fft.irfft(spectra, len(fixed), axis=0))

"""Fits TRFs by ridge regression from lagged speech to each channel, from sums over trials.

The regressors run lag by lag, and within a lag by role and feature. Unlike a decoder's moments,
these take a sample only if all that its lags reach is known. Zeros in place of the rest would bend
the response at every edge and gap.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from aadkit.analysis.responses.listeners import ROLES, Runs, broadband, by_role, centred, valid_runs
from aadkit.core.attention import Array
from aadkit.core.lazy import read_all
from aadkit.frontend.filters import safe_divide
from aadkit.frontend.settings import NOISY
from aadkit.frontend.signals import Signals

RIDGES = np.logspace(-6, 3, 19)
RIDGE_FOLDS = 5  # of each trial, for choosing the ridge
MAX_INTERPOLATED = 0.1  # of a trial, past which it does not count for that channel
_RESPONSE_SHARE = 0.25  # of a loud channel's variance; speech explains less of noise
_BLOCK = 1024  # rows at a time
_MIN_FLOAT32_RIDGE = (
    0.1  # the ridge that hides the rounding of float32, whose sums are twice as fast
)


class NormalEquations:
    """The normal equations: sums of products of lagged speech with itself and with the EEG.

    The block of speech products for lags (i + 1, j + 1) is that for (i, j), but for one sample at
    either end of each span. So only the first lag's blocks are summed, and the ends are kept.

    Parameters
    ----------
    lags
        The lags in samples.
    columns, channels
        The number of the speech's columns (roles × features), and of the EEG's.

    Attributes
    ----------
    cross : (regressor, channel)
        The sums of lagged speech times EEG.
    power : (channel,)
        The EEG's sum of squares.
    rows
        The number of samples that were summed.
    """

    def __init__(self, lags: range, columns: int, channels: int) -> None:
        self.lags, self.rows = lags, 0
        self.cross = np.zeros((len(lags) * columns, channels))
        self.power = np.zeros(channels)
        self._first = np.zeros((columns, len(lags) * columns))
        self._heads: list[Array] = []
        self._tails: list[Array] = []

    def add(self, speech: Array, eeg: Array, start: int, stop: int) -> None:
        """Add the samples from ``start`` to ``stop`` of a trial's (time, column) speech and EEG."""
        columns = speech.shape[1]
        # With time reversed, a row of the lagged matrix is a run of adjacent numbers.
        reached = speech[start - self.lags[-1] : stop - self.lags[0]][::-1].ravel()
        lagged = sliding_window_view(reached, len(self.cross))[::columns][::-1]
        for first in range(0, stop - start, _BLOCK):
            x = np.ascontiguousarray(lagged[first : first + _BLOCK])
            y = eeg[start + first : start + first + len(x)]
            self._first += x[:, :columns].T @ x
            self.cross += x.T @ y
            self.power += np.einsum("tc,tc->c", y, y)
        self._heads.append(lagged[0, columns:].astype(float))
        self._tails.append(lagged[-1, :-columns].astype(float))
        self.rows += stop - start

    def square(self) -> Array:
        """Return the (regressor, regressor) Gram matrix of the lagged speech."""
        columns, size = self._first.shape
        heads, tails = (
            np.reshape(ends, (-1, size - columns)) for ends in (self._heads, self._tails)
        )
        gram = np.empty((size, size))
        gram[:columns], gram[:, :columns] = self._first, self._first.T
        gram[columns:, columns:] = heads.T @ heads - tails.T @ tails
        for row in range(columns, size, columns):
            gram[row : row + columns, columns:] += gram[row - columns : row, :-columns]
        return gram


@dataclass(frozen=True, eq=False)
class TrfFit:
    """One listener's TRFs.

    Attributes
    ----------
    pools
        The sums of the trials, by which channels worked in them.
    lags
        The lags in samples.
    ridge
        The penalty, relative to each regressor's variance.
    """

    pools: dict[tuple[bool, ...], NormalEquations]
    lags: range
    ridge: float

    @cached_property
    def weights(self) -> Array:
        """The (lag, role × feature, channel) weights; NaN for a channel that never worked."""
        cross = np.sum([sums.cross * works for works, sums in self.pools.items()], axis=0)
        return np.asarray(self.solve(cross.reshape(1, len(self.lags), -1, cross.shape[1]))[0])

    @property
    def rows(self) -> Array:
        """The (channel,) number of samples that each channel was fitted on."""
        return np.asarray([sums.rows for sums in self.pools.values()] @ np.array(list(self.pools)))

    @property
    def eeg_sd(self) -> Array:
        """The (channel,) standard deviation of the EEG in the fitted samples."""
        power = np.sum([sums.power * works for works, sums in self.pools.items()], axis=0)
        return np.asarray(np.sqrt(safe_divide(power, self.rows)))

    def solve(self, crosses: Array) -> Array:
        """Solve for the weights, given (n, lag, role × feature, channel) sums of speech × EEG."""
        flat = crosses.reshape(len(crosses), -1, crosses.shape[-1]).swapaxes(0, 1)
        weights = np.full_like(flat, np.nan)
        choices, choice_of = np.unique(list(self.pools), axis=1, return_inverse=True)
        for n, choice in enumerate(choices.T):
            if used := list(compress(self.pools.values(), choice)):
                own = flat[..., choice_of == n]
                solved = _solve_ridge(_pooled(used)[0], own.reshape(len(own), -1), self.ridge)
                weights[..., choice_of == n] = solved.reshape(own.shape)
        return weights.swapaxes(0, 1).reshape(crosses.shape)


def fit(trials: Iterable[Signals], lags: range, ridge: float) -> TrfFit:
    """Fit each channel's TRFs by ridge regression, on the trials in which it worked.

    Parameters
    ----------
    trials
        One listener's trials. At least one must be known for as long as the lags reach.
    lags
        The lags, in samples of EEG after the sound.
    ridge
        The penalty, relative to each regressor's variance.
    """
    pools: dict[tuple[bool, ...], NormalEquations] = {}
    dtype = np.float32 if ridge >= _MIN_FLOAT32_RIDGE else np.float64
    for speech, eeg, runs, working in regression_inputs(trials, lags, dtype):
        if working not in pools:
            pools[working] = NormalEquations(lags, speech.shape[1], eeg.shape[1])
        for start, stop in runs:
            pools[working].add(speech, eeg, start, stop)
    return TrfFit(pools, lags, ridge)


def cross_validated_r2(trials: Iterable[Signals], lags: range) -> Array:
    """Cross-validate the share of EEG variance that the TRFs explain, for each of ``RIDGES``.

    Fold k holds out the k-th part of every trial. That needs only one trial, and keeps a passage
    that all trials repeat out of its own training. The error is squared, since a correlation does
    not mind how far the weights have shrunk.

    Returns
    -------
    r_squared : (ridge,)
        The held-out share, as a mean over channels.
    """
    parts: list[NormalEquations] = []
    for speech, eeg, runs, working in regression_inputs(trials, lags):
        eeg *= working
        parts = parts or [
            NormalEquations(lags, speech.shape[1], eeg.shape[1]) for _ in range(RIDGE_FOLDS)
        ]
        edges = np.linspace(runs[0][0], runs[-1][1], RIDGE_FOLDS + 1).astype(int).tolist()
        for part, (low, high) in zip(parts, pairwise(edges), strict=True):
            for start, stop in runs:
                if max(start, low) < min(stop, high):
                    part.add(speech, eeg, max(start, low), min(stop, high))
    gram, cross = _pooled(parts)
    reduction = np.sum([_error_reduction(gram, cross, part) for part in parts], axis=0)
    return np.asarray(
        safe_divide(reduction, np.sum([part.power for part in parts], axis=0)).mean(axis=1)
    )


def _error_reduction(all_gram: Array, all_cross: Array, held: NormalEquations) -> Array:
    """Return the (ridge, channel) fall in squared error on ``held``, for a fit without it."""
    held_gram = held.square()
    gram, cross, scale = _standardised(all_gram - held_gram, all_cross - held.cross)
    eigenvalues, axes = linalg.eigh(gram, overwrite_a=True, check_finite=False, driver="evd")
    projected, axes = axes.T @ cross, scale * axes
    held_gram, held_cross = axes.T @ held_gram @ axes, axes.T @ held.cross
    fits = (projected / (np.maximum(eigenvalues, 0)[:, None] + ridge) for ridge in RIDGES)
    return np.array([(w * (2 * held_cross - held_gram @ w)).sum(axis=0) for w in fits])


def regression_inputs(
    trials: Iterable[Signals], lags: range, dtype: type = float
) -> Iterator[tuple[Array, Array, Runs, tuple[bool, ...]]]:
    """Yield what the regression needs of each trial that has samples to fit.

    Yields
    ------
    speech : (time, role × feature)
        The centred speech, with 0 where it is not known.
    eeg : (time, channel)
        The centred EEG, likewise.
    runs
        The ranges of samples to fit.
    working
        For each channel, whether it is neither noisy nor too much interpolated.
    """
    for signals in trials:
        speech, known = by_role(signals)
        if runs := valid_runs(known, lags):
            speech, eeg = (
                centred(speech, known, dtype),
                centred(read_all(signals.eeg), known, dtype),
            )
            working = (signals.interpolated <= MAX_INTERPOLATED) & ~_noisy_channels(
                speech, eeg, runs, lags
            )
            yield speech, eeg, runs, tuple(working)


def _noisy_channels(speech: Array, eeg: Array, runs: Runs, lags: range) -> Array:
    """Return a (channel,) mask of those far louder than the rest, and not from the speech.

    Nothing is clipped here, so a single loose electrode would outweigh all other listeners.
    """
    spread = np.sqrt(np.einsum("tc,tc->c", eeg, eeg))
    loud: Array = spread > NOISY * np.quantile(spread, 2 / 3)
    if loud.any():
        sums, envelopes, suspects = (
            NormalEquations(lags, len(ROLES), loud.sum()),
            broadband(speech),
            eeg[:, loud],
        )
        for start, stop in runs:
            sums.add(envelopes, suspects, start, stop)
        fitted = (_solve_ridge(sums.square(), sums.cross, 0.1) * sums.cross).sum(axis=0)
        loud[loud.copy()] = fitted < _RESPONSE_SHARE * sums.power
    return loud


def _solve_ridge(gram: Array, cross: Array, ridge: float) -> Array:
    """Solve for the (regressor, channel) weights by Cholesky. ``gram`` is written over."""
    gram, cross, scale = _standardised(gram, cross)
    gram[np.diag_indices_from(gram)] += ridge
    factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    return np.asarray(scale * linalg.cho_solve(factor, cross))


def _pooled(parts: list[NormalEquations]) -> tuple[Array, Array]:
    gram = parts[0].square()
    for part in parts[1:]:
        gram += part.square()
    return gram, np.sum([part.cross for part in parts], axis=0)


def _standardised(gram: Array, cross: Array) -> tuple[Array, Array, Array]:
    """Scale the sums to regressors of unit length, and return them with the (regressor, 1) scale.

    A ridge then shrinks both roles and all features alike, whatever their sizes. ``gram`` is scaled
    in place.
    """
    scale = safe_divide(np.ones(1), np.sqrt(np.maximum(gram.diagonal(), 0)))[:, None]
    gram *= scale
    gram *= scale.T
    return gram, scale * cross, scale

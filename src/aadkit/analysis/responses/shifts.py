"""The null distribution of a TRF, from fits to speech that is shifted in time.

The speech is shifted by the same times in every trial of every listener. So where they share audio,
whatever that audio resembles by chance adds up in the null as it does in the response. Flipping the
signs of trials or listeners would take them for independent, and miss that.
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage, stats

from aadkit.analysis.responses import forward
from aadkit.analysis.responses.listeners import broadband
from aadkit.core.attention import Array
from aadkit.frontend.filters import safe_divide
from aadkit.frontend.signals import Signals

SHIFTS = 40  # half of them forward, and half back
DRAWS = 1000
_MIN_SPACING = 0.5  # seconds between shifts at least, so that each has noise of its own
# Independent values of the noise in one shift, as a single channel has at least.
_DEGREES_OF_FREEDOM = 3
_MIN_OVERLAP = 0.25  # of the fitted samples, which must still meet speech after a shift
# Robust deviations of correlation at which speech is lined up with itself.
_ALIGNMENT_THRESHOLD = 4.5
_RESPONSE = (-0.25, 0.75)  # seconds around a sound, in which the filtered EEG may follow it


def shifted_weights(
    trials: Iterable[Signals], response: forward.TrfFit, rate: float
) -> tuple[Array, Array]:
    """Fit one listener's TRFs again at each shift of the speech.

    Parameters
    ----------
    trials, response
        The listener's trials, and the unshifted fit to them.
    rate
        The sampling rate in Hz.

    Returns
    -------
    weights : (shift, lag, role × feature, channel)
        They are scaled so that their sum of squares over shifts is the variance of the noise in a
        weight. They are 0 for a shift that the trials are too short for, or that lines the speech
        up with any that was heard. If that leaves no shift, all are NaN.
    covariance : (channel, channel)
        The covariance of that noise, up to a factor, as it follows from the EEG's.
    """
    lags, step = response.lags, max(len(response.lags), round(_MIN_SPACING * rate))
    counts = np.arange(1, SHIFTS // 2 + 1)
    shifted_lags = step * np.r_[-counts, counts][:, None] + np.array(lags)
    reach = int(np.abs(shifted_lags).max())
    cross, pairs, autocorrelation = (CrossCorrelation(reach) for _ in range(3))
    covariance = np.zeros((len(response.rows),) * 2)
    for speech, eeg, runs, working in forward.regression_inputs(trials, lags, np.float32):
        fitted = np.zeros((len(eeg), 1), np.float32)
        for start, stop in runs:
            fitted[start:stop] = 1
        eeg *= fitted
        eeg *= working
        covariance += eeg.T @ eeg
        cross.add(speech, eeg)
        pairs.add(np.abs(speech).max(axis=1, keepdims=True) > 0, fitted)
        autocorrelation.add(broadband(speech), broadband(speech) * fitted)
    covariance = safe_divide(covariance, np.outer(response.rows, response.rows))
    offsets = np.arange(-reach, reach + 1)
    overlap = pairs.at(offsets)[:, 0, 0]
    overlap = safe_divide(overlap, overlap[reach])
    usable = _usable_offsets(autocorrelation.at(offsets), overlap, rate)[shifted_lags + reach].all(
        axis=1
    )
    weights = np.zeros((SHIFTS, *response.weights.shape), np.float32)
    if not usable.any():
        return weights * np.nan, covariance
    sums = cross.at(shifted_lags[usable])
    sums /= np.sqrt(usable.sum() * overlap[shifted_lags[usable] + reach])[..., None, None]
    weights[usable] = response.solve(sums)
    return weights, covariance


class NullDraws:
    """Draws of the null, as sums of the ``shifted_weights`` with random signs.

    They are the same for all listeners, so the draws share whatever the listeners share.
    """

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._signs, self._ranks = rng.choice([-1, 1], (DRAWS, SHIFTS)), rng.random((DRAWS, 1))

    def factors(self, weights: Array) -> Array:
        """Return the (draw, shift) factors by which to sum these (shift, ...) weights.

        Few shifts tell little of how large the noise is, so the draws vary in size, as Student's t
        allows for an estimated variance.
        """
        freedom = _DEGREES_OF_FREEDOM * max(1, int(weights.reshape(SHIFTS, -1).any(axis=1).sum()))
        sizes = np.sqrt(freedom / stats.chi2.ppf(self._ranks, freedom))
        return np.asarray(self._signs * sizes, np.float32)


def max_statistic_p(observed: Array, null_maxima: Array) -> Array:
    """Return the permutation p-value of each observed value against the (draw,) null maxima.

    NaN stays NaN.
    """
    reached = len(null_maxima) - np.searchsorted(np.sort(null_maxima), observed)
    return np.where(np.isnan(observed), np.nan, (1 + reached) / (1 + len(null_maxima)))


def _usable_offsets(autocorrelation: Array, overlap: Array, rate: float) -> Array:
    """Return an (offset,) mask of where the EEG meets enough speech, and none that it may follow.

    ``autocorrelation`` is the speech's, as (offset, role, role), and offset 0 is in the middle.
    """
    enough = overlap >= _MIN_OVERLAP
    if not enough.any():
        return enough
    scaled = autocorrelation[enough].reshape(enough.sum(), -1) / np.sqrt(overlap[enough, None])
    lined_up = np.zeros(len(overlap), bool)
    spread = stats.median_abs_deviation(scaled, scale="normal")
    lined_up[enough] = (np.abs(scaled) > _ALIGNMENT_THRESHOLD * spread).any(axis=1)
    lined_up[len(overlap) // 2] = True
    first, last = (round(seconds * rate) for seconds in _RESPONSE)
    around = np.arange(-last, last + 1) >= first
    return np.asarray(enough & ~ndimage.binary_dilation(lined_up, around))


class CrossCorrelation:
    """The unnormalised cross-correlation of speech with a signal, within ± ``reach`` samples.

    Trials are cut into pieces of one size, whose cross-spectra add up. So all offsets together cost
    about as much as one fit, and the sums do not grow with the study.
    """

    def __init__(self, reach: int) -> None:
        self._reach, self._size = reach, fft.next_fast_len(4 * reach, real=True)
        self._spectra: Array = np.zeros((), np.complex64)

    def add(self, speech: Array, other: Array) -> None:
        """Add one trial, of which both signals are (time, column)."""
        piece = self._size - 2 * self._reach
        spare = -len(other) % piece
        speech = np.pad(speech.astype(np.float32), ((self._reach, self._reach + spare), (0, 0)))
        around = sliding_window_view(speech, self._size, axis=0)[::piece].transpose(2, 1, 0)
        pieces = np.pad(other, ((0, spare), (0, 0))).reshape(-1, piece, other.shape[1])
        spectra = fft.rfft(pieces.swapaxes(0, 1), self._size, axis=0)
        self._spectra = self._spectra + fft.rfft(around, axis=0).conj() @ spectra

    def at(self, offsets: Array) -> Array:
        """Return the (..., speech column, other column) sums at (...) samples after the speech."""
        return np.asarray(fft.irfft(self._spectra, self._size, axis=0)[offsets - self._reach])

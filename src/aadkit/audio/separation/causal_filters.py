"""Weighted least-squares design of causal FIR filters that approximate frequency responses."""

import numpy as np
from scipy import fft

from aadkit.audio.separation import matrices
from aadkit.core.attention import Array

_STEPS = 3  # each design starts from the last
_LOADING, _FLOOR = 1e-2, 1e-2


def nearest_causal(wanted: Array, covariance: Array, start: Array, size: int, delay: int) -> Array:
    """Find the causal taps whose output on this sound is nearest to that of ideal filters.

    A few steps of preconditioned conjugate gradients are taken. Cutting the ideal response off
    instead would lose 2 dB, since later taps can predict much of what the missing early ones would
    add.

    Parameters
    ----------
    wanted : (output, microphone, bin)
        The ideal frequency responses in the lowest bins. Above those, nothing is wanted.
    covariance : (microphone, microphone, bin)
        The sound's spatial covariance in the same bins.
    start : (output, microphone, tap)
        The taps to start from.
    size
        The length of the Fourier transform.
    delay
        The samples by which the output may be late.

    Returns
    -------
    (output, microphone, tap)
        The taps.
    """
    weights = _weights(covariance, size // 2 + 1)
    inverse, taps = matrices.inverse(weights), start.shape[-1]

    def through(spectra: Array, weights: Array) -> Array:
        return np.asarray(fft.irfft(matrices.product(spectra, weights), size)[..., :taps])

    bins = wanted.shape[-1]
    error = -fft.rfft(start, size)
    error[..., :bins] += wanted * np.exp(-2j * np.pi * delay / size * np.arange(bins))
    # Conjugate gradients, with one step size for all outputs, so that their sum is kept.
    found, residual = start.copy(), through(error, weights)
    direction, last = np.zeros_like(start), 1.0
    for _ in range(_STEPS):
        guess = through(fft.rfft(residual, size), inverse)
        if (gain := float(np.vdot(residual, guess))) < 1e-12:
            break
        direction, last = guess + gain / last * direction, gain
        effect = through(fft.rfft(direction, size), weights)
        step = gain / float(np.vdot(direction, effect))
        found += step * direction
        residual = residual - step * effect
    return found


def _weights(covariance: Array, bins: int) -> Array:
    """Return the weights of the error: the covariance with a flatter spectrum and a floor.

    The first lets consonants count, and the second keeps filters from growing where there is no
    sound.
    """
    size = len(covariance)
    power = matrices.trace(covariance) / size
    level = np.sqrt(power / power.mean())
    weights = np.zeros((size, size, bins), np.complex64)
    weights[..., : len(power)] = (covariance / power + _LOADING * matrices.identity(size)) * level
    return (weights + _FLOOR * matrices.identity(size)).astype(np.complex64)

"""Causal filters that come as near as they can to those of a long transform."""

import numpy as np
from scipy import fft

from aadkit.audio.separation import matrices
from aadkit.core.attention import Array

_STEPS = 3  # each design starts from the last
_LOADING, _FLOOR = 1e-2, 1e-2


def nearest_causal(wanted: Array, covariance: Array, start: Array, size: int, delay: int) -> Array:
    """Taps like ``start`` (output, microphone, tap) whose output on this sound is nearest to that
    of ``wanted`` (output, microphone, bin), late by ``delay`` samples.

    ``wanted`` and the sound's ``covariance`` have the lowest bins of a transform of ``size``; above
    them, nothing is wanted. Cutting the ideal response off would lose 2 dB, since later taps can
    predict much of what the missing early ones would add.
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
    """The covariance with a flatter spectrum, so that consonants count, and with a floor, so that
    no filter grows where there is no sound."""
    size = len(covariance)
    power = matrices.trace(covariance) / size
    level = np.sqrt(power / power.mean())
    weights = np.zeros((size, size, bins), np.complex64)
    weights[..., : len(power)] = (covariance / power + _LOADING * matrices.identity(size)) * level
    return (weights + _FLOOR * matrices.identity(size)).astype(np.complex64)

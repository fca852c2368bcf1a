"""A three-band noise gate, which prepares separated talkers for a decoder. No ear hears it."""

import numpy as np
from scipy import signal

from aadkit.core.attention import Array

_EDGES = (600.0, 1600.0)  # Hz, between three bands
_NOW, _USUAL = 0.001, 2.0  # seconds over which a power is averaged
_FLOOR = 0.15  # of a band's usual power, below which it counts as a pause


class _Filter:
    """An IIR filter of low order along the first axis, from silence."""

    def __init__(self, numerator: Array, denominator: Array) -> None:
        self._taps = numerator, denominator
        self._state: Array | None = None

    def __call__(self, chunk: Array) -> Array:
        if self._state is None:
            self._state = np.zeros((len(self._taps[1]) - 1, *chunk.shape[1:]))
        chunk, self._state = signal.lfilter(*self._taps, chunk, 0, self._state)
        return chunk


def _mean(rate: float, *seconds: float) -> _Filter:
    keeps = np.exp(-1 / (np.array(seconds) * rate))
    return _Filter(np.prod(1 - keeps, keepdims=True), np.poly(keeps))


class NoiseGate:
    """Takes each talker from the side where the others are weakest, and empties their pauses.

    Noise, echoes and the other talkers fill the pauses, which shrinks a talker's onsets to a third.
    A decoder that was fitted on clean talkers would then hardly ever be sure.
    """

    def __init__(self, rate: float, talkers: int) -> None:
        self._right = np.linspace(0, 1, talkers)
        bands = [(_EDGES[0], "lowpass"), (_EDGES, "bandpass"), (_EDGES[1], "highpass")]
        self._bands = [_Filter(*signal.butter(2, *band, fs=rate)) for band in bands]
        self._now, self._usual = _mean(rate, _NOW, _NOW), _mean(rate, _USUAL)

    def __call__(self, talkers: Array) -> Array:
        """Take the next (time, talker, ear) sound, and return it gated as (time, talker)."""
        nearer = talkers[..., 0] * (1 - self._right) + talkers[..., 1] * self._right
        if not len(nearer):
            return np.asarray(nearer)
        bands = np.stack([band(nearer) for band in self._bands], axis=1)
        power = self._now(np.square(bands) + 1e-20)
        kept = bands * np.maximum(1 - _FLOOR * self._usual(power) / power, 0)
        return np.asarray(kept[:, 0] - kept[:, 1] + kept[:, 2])  # neighbours meet in antiphase

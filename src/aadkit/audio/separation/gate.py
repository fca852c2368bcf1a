"""A three-band noise gate, which prepares separated talkers for a decoder. No ear hears it."""

import numpy as np
from scipy import signal

from aadkit.audio.iir import IirFilter
from aadkit.core.attention import Array

_EDGES = (600.0, 1600.0)  # Hz, between three bands
_NOW, _USUAL = 0.001, 2.0  # seconds over which a power is averaged
_FLOOR = 0.15  # of a band's usual power, below which it counts as a pause


def _smoother(rate: float, *seconds: float) -> IirFilter:
    """Return a cascade of one-pole low-passes with these time constants, which starts from rest."""
    keeps = np.exp(-1 / (np.array(seconds) * rate))
    return IirFilter(np.array([[1 - keep, 0, 0, 1, -keep, 0] for keep in keeps]), from_rest=True)


class NoiseGate:
    """Takes each talker from the side where the others are weakest, and empties their pauses.

    Noise, echoes and the other talkers fill the pauses, which shrinks a talker's onsets to a third.
    A decoder that was fitted on clean talkers would then hardly ever be sure.
    """

    def __init__(self, rate: float, talkers: int) -> None:
        self._right = np.linspace(0, 1, talkers)
        bands = [(_EDGES[0], "lowpass"), (_EDGES, "bandpass"), (_EDGES[1], "highpass")]
        designs = [signal.butter(2, *band, fs=rate, output="sos") for band in bands]
        self._bands = [IirFilter(design, from_rest=True) for design in designs]
        self._now, self._usual = _smoother(rate, _NOW, _NOW), _smoother(rate, _USUAL)

    def __call__(self, talkers: Array) -> Array:
        """Take the next (time, talker, ear) sound, and return it gated as (time, talker)."""
        nearer = talkers[..., 0] * (1 - self._right) + talkers[..., 1] * self._right
        if not len(nearer):
            return np.asarray(nearer)
        bands = np.stack([band(nearer) for band in self._bands], axis=1)
        power = self._now(np.square(bands) + 1e-20)
        kept = bands * np.maximum(1 - _FLOOR * self._usual(power) / power, 0)
        return np.asarray(kept[:, 0] - kept[:, 1] + kept[:, 2])  # neighbours meet in antiphase

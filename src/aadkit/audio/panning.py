"""Binaural panning of clean talkers, which takes the place of a separator for them."""

from collections.abc import Sequence

import numpy as np

from aadkit.audio import head
from aadkit.audio.convolution import PartitionedConvolver
from aadkit.audio.limiter import sanitise
from aadkit.audio.separation.base import Scene
from aadkit.core.attention import Array


class BinauralPanner:
    """Places clean talkers around a head, by convolving each with its impulse responses.

    It has the methods of a ``GuardedSeparator``, so either can be the source of the talkers.

    Parameters
    ----------
    places
        Each talker's azimuth in degrees. Without any there is one ear, which hears the talkers as
        they are.
    rate
        The sampling rate in Hz.
    talkers
        The number of talkers.
    """

    def __init__(self, places: Sequence[float], rate: float, talkers: int) -> None:
        self.scene = Scene(tuple(places) or (np.nan,) * talkers, np.inf, True)
        self._convolver = None
        if len(places):
            own = head.impulse_responses(np.array(places, float), rate).swapaxes(1, 2)
            taps = own[..., None] * np.eye(talkers)[:, None]
            self._convolver = PartitionedConvolver(taps.reshape(len(taps), -1, talkers), rate)

    def filter(self, chunk: Array) -> Array:
        """Take the next (time, talker) sound, and return it as (time, talker, ear)."""
        if not self._convolver:
            return sanitise(chunk)[..., None]
        return self._convolver(sanitise(chunk)).reshape(*chunk.shape, 2)

    __call__ = filter

    def learn(self, chunk: Array) -> None:
        """Do nothing, since the talkers' places are known."""

    def decoder_input(self, chunk: Array, talkers: Array) -> Array:
        """Return the (time, talker) sound for a decoder, which is the clean input."""
        return chunk

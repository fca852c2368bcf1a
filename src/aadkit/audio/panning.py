"""Clean talkers at their places before a head. It stands where a Separation would."""

from collections.abc import Sequence

import numpy as np

from aadkit.audio import head
from aadkit.audio.convolution import PartitionedConvolver
from aadkit.audio.limiter import sanitise
from aadkit.audio.separation.base import Scene
from aadkit.core.attention import Array


class BinauralPanner:
    """Without ``places``, in degrees, there is one ear, which hears the talkers as they are."""

    def __init__(self, places: Sequence[float], rate: float, talkers: int) -> None:
        self.scene = Scene(tuple(places) or (np.nan,) * talkers, np.inf, True)
        self._convolver = None
        if len(places):
            own = head.impulse_responses(np.array(places, float), rate).swapaxes(1, 2)
            taps = own[..., None] * np.eye(talkers)[:, None]
            self._convolver = PartitionedConvolver(taps.reshape(len(taps), -1, talkers), rate)

    def filter(self, chunk: Array) -> Array:
        """(time, talker) to (time, talker, ear)."""
        if not self._convolver:
            return sanitise(chunk)[..., None]
        return self._convolver(sanitise(chunk)).reshape(*chunk.shape, 2)

    __call__ = filter

    def learn(self, chunk: Array) -> None:
        """There is nothing to learn."""

    def decoder_input(self, chunk: Array, talkers: Array) -> Array:
        """(time, talker) for a decoder."""
        return chunk

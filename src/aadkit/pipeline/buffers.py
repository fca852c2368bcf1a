"""The engine's buffers, which hold samples and features for as long as a window needs them."""

import math
from collections.abc import Sequence

import numpy as np

from aadkit.core import lazy
from aadkit.core.attention import Array
from aadkit.core.turns import ECHO_SECONDS, Turns
from aadkit.frontend.inputs import Inputs
from aadkit.frontend.speech.conversations import turns_chain, turns_of
from aadkit.frontend.stage import Chain, Chunk

_SPARE_FRAMES = 3  # for the rounding of a window and its echo to whole frames


class FeatureBuffer:
    """Holds raw samples until a window is due, and their features while any window needs them.

    The stages then run once a hop, however small the chunks are. A buffer serves ``count`` signals
    of one kind: the EEG, one talker, or all the talkers where the chain takes them as a batch.

    Attributes
    ----------
    features : (time, signal, column)
        The chain's output, as float32.
    valid : (time,)
        False where any of the signals is not valid.
    """

    def __init__(self, chain: Chain, rate: float, width: int, count: int = 1) -> None:
        self._chain, self._rate, self.count = chain, rate, count
        self._raw: list[list[Array]] = [[] for _ in range(count)]
        self._received, self._processed = [0] * count, 0
        self.features = np.zeros((0, count, chain.columns(width)), np.float32)
        self.valid = np.zeros(0, bool)

    @property
    def seconds(self) -> float:
        """The seconds that have come of every one of its signals."""
        return min(self._received) / self._rate

    def add(self, chunks: Sequence[Array]) -> None:
        """Take the next (time, column) samples of each signal."""
        for n, samples in enumerate(chunks):
            if len(samples):
                self._raw[n].append(samples)
                self._received[n] += len(samples)

    def process(self) -> None:
        """Run the chain on what has come of every signal, and keep any rest for later."""
        if not (rows := min(self._received) - self._processed):
            return
        raw = [np.concatenate(parts) if parts[1:] else parts[0] for parts in self._raw]
        self._raw = [[samples[rows:]] if len(samples) > rows else [] for samples in raw]
        self._processed += rows
        features, step = [self.features], lazy.rows_per_block(raw[0])
        valid: list[Array] = [self.valid]
        for first in range(0, rows, step):
            block = [samples[first : min(first + step, rows)] for samples in raw]
            if self.count == 1:
                chunk = self._chain.process(Chunk.of(block[0]))
                features.append(chunk.samples[:, None])
                valid.append(chunk.valid)
            else:
                chunk = self._chain.process(Chunk.of(np.array(block).swapaxes(0, 1)))
                features.append(chunk.samples)
                valid.append(np.logical_and.reduce(chunk.valid, axis=1))
        self.features = np.concatenate(features, dtype=np.float32)
        self.valid = np.concatenate(valid)

    def drop(self, count: int) -> None:
        """Forget the oldest features."""
        self.features, self.valid = self.features[count:], self.valid[count:]


class TurnBuffer(FeatureBuffer):
    """Finds the turns of all the talkers, and holds the frames of the last ``window`` seconds."""

    def __init__(self, inputs: Inputs, rate: float, talkers: int, window: float) -> None:
        super().__init__(turns_chain(rate, inputs.audio, talkers), rate, inputs.features, talkers)
        self._window, self._dropped = window, 0

    @property
    def turns(self) -> Turns:
        """The frames that it holds."""
        return turns_of(self._chain, self.features, self._dropped)

    def pass_to(self, time: float) -> None:
        """Forget the frames that no window after ``time`` seconds needs."""
        oldest = (time - self._window - ECHO_SECONDS) * self._chain.stages[-1].rate_out
        self.drop(count := max(0, math.floor(oldest) - _SPARE_FRAMES - self._dropped))
        self._dropped += count

"""Unsupervised adaptation to a new listener, from the decoder's own decisions."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aadkit.core.attention import Array
from aadkit.models.base import FittedModel
from aadkit.models.linear.moments import Covariances, Lags, blend, covariances, span_moments

_REFIT_SECONDS = 20.0
_MEMORY_SECONDS = 1800.0


class Refitting:
    """Refits a model at intervals, from exponentially weighted covariances of a fixed size.

    The talkers are mixed by how probable each was *before* a sample was seen. If a sample helped to
    choose its own label, the model would learn to agree with itself, right or wrong.

    Parameters
    ----------
    model
        The model to start from. The attribute of that name always holds the newest.
    refit
        A function from the listener's covariances to a new model.
    lags, rate
        The layout of the covariances, and the working rate in Hz.
    """

    def __init__(
        self,
        model: FittedModel,
        refit: Callable[[Covariances], FittedModel],
        lags: Lags,
        rate: float,
    ) -> None:
        self.model, self._refit, self._lags, self._rate = model, refit, lags, rate
        self._running: Covariances | None = None
        self._block: list[tuple[Array, Array, Array]] = []

    def observe(self, eeg: Array, speech: Array, valid: Array, belief: Array) -> None:
        """Take the next samples, and refit once enough have come.

        Parameters
        ----------
        eeg : (time, column)
            The front end's EEG.
        speech : (time, talker, feature)
            The front end's speech.
        valid : (time,)
            Which samples can be used.
        belief : (talker,)
            The talkers' probabilities from before these samples.
        """
        mixed = np.einsum("tkf,k->tf", speech, belief).astype(np.float32)
        self._block.append((eeg.copy(), mixed, valid.copy()))
        if sum(len(part) for part, _, _ in self._block) >= _REFIT_SECONDS * self._rate:
            self.update()

    def update(self) -> None:
        """Refit on what has been observed. Call it at a trial's end, so that no lag crosses it."""
        block, self._block = self._block, []
        if not block:
            return
        eeg, mixed, valid = (np.concatenate(series) for series in zip(*block, strict=True))
        sums = span_moments(eeg, mixed, valid, self._lags)
        if not sums["rows"]:
            return
        new = covariances(sums)
        if self._running is not None:
            forgetting = math.exp(-new.rows / self._rate / _MEMORY_SECONDS)
            new = blend(new, replace(self._running, rows=forgetting * self._running.rows))
        self._running, self.model = new, self._refit(new)

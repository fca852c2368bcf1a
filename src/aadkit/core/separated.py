"""The output of source separation: each talker in a recording from microphones."""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import pandas as pd

from aadkit.core.attention import Array
from aadkit.core.lazy import Signal, lazy_slice, map_rows, read_for_user, read_if_small


@dataclass(frozen=True, eq=False, repr=False)
class Separated:
    """The talkers that were separated from a mixture, from left to right.

    The signals of a long recording wait on disk. The properties ``talkers``, ``mixture`` and
    ``streams`` read them whole, as read-only arrays.

    Attributes
    ----------
    talker_source : (time, talker, ear)
        Each talker as heard at the two ears.
    gated : (time, talker)
        Each talker after the noise gate, which is how a decoder takes them.
    mixture_source : (time, ear)
        The microphones at the ears.
    rate
        The sampling rate in Hz.
    scene
        A table by ``time`` in seconds. It has each ``direction_K`` in degrees, the separator's own
        estimate ``separation_db``, and whether the talkers were ``separated`` or passed through.
    references : (time, talker) or None
        The talkers' clean waveforms, if there are any.
    """

    talker_source: Signal
    gated: Signal
    mixture_source: Signal
    rate: float
    scene: pd.DataFrame
    references: Signal | None = None

    @property
    def talkers(self) -> Array:
        """The (time, talker, ear) sound of each talker at the two ears."""
        return read_for_user(self.talker_source)

    @property
    def mixture(self) -> Array:
        """The (time, ear) sound of the microphones at the ears."""
        return read_for_user(self.mixture_source)

    @property
    def streams(self) -> list[Array]:
        """One (time, 1) waveform for each talker, as a decoder takes them."""
        return np.hsplit(read_for_user(self.gated), self.gated.shape[1])

    @property
    def stream_sources(self) -> list[Signal]:
        """The ``streams``, without reading them."""
        columns = (itemgetter(np.s_[:, k : k + 1]) for k in range(self.gated.shape[1]))
        return [map_rows(column, self.gated) for column in columns]

    def cut(self, start: float, seconds: float) -> "Separated":
        """Return so many ``seconds`` from ``start`` on, with times that count from there."""
        first, time = round(start * self.rate), self.scene["time"] - start

        def excerpt(signal: Signal) -> Signal:
            return read_if_small(lazy_slice(signal, first, first + round(seconds * self.rate)))

        return replace(
            self,
            talker_source=excerpt(self.talker_source),
            gated=excerpt(self.gated),
            mixture_source=excerpt(self.mixture_source),
            scene=self.scene.assign(time=time)[(time > 0) & (time <= seconds)],
            references=None if self.references is None else excerpt(self.references),
        )

    def __repr__(self) -> str:
        samples, talkers = self.gated.shape
        return f"<Separated: {talkers} talkers, {samples / self.rate:g} s at {self.rate:g} Hz>"

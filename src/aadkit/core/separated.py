"""What a separator made of a recording from microphones."""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np
import pandas as pd

from aadkit.core.attention import Array
from aadkit.core.lazy import Signal, changed, lazy_slice, loads, map_rows, read_if_small, unread

_SOUNDS = ("talkers", "gated", "mixture", "references")


@loads(*_SOUNDS)
@dataclass(frozen=True, eq=False, repr=False)
class Separated:
    """The talkers in a mixture, from left to right.

    Attributes:
        talkers: (time, talker, ear), each as heard at the two ears.
        gated: (time, talker), each as a decoder takes them, with emptied pauses.
        mixture: (time, ear), the microphones at the ears.
        rate: Hz.
        scene: by ``time``, each ``direction_K`` in degrees, the separator's own estimate
            ``separation_db``, and whether they were ``separated`` or passed through.
        references: (time, talker) clean waveforms, if there are any.
    """

    talkers: Array
    gated: Array
    mixture: Array
    rate: float
    scene: pd.DataFrame
    references: Array | None = None

    @property
    def streams(self) -> list[Array]:
        """One (time, 1) waveform for each talker, as a decoder takes them."""
        return np.hsplit(self.gated, self.gated.shape[1])

    @property
    def unread_streams(self) -> list[Signal]:
        """``streams``, without reading them."""
        gated = unread(self, "gated")
        return [map_rows(itemgetter(np.s_[:, k : k + 1]), gated) for k in range(gated.shape[1])]

    def cut(self, start: float, seconds: float) -> "Separated":
        """A part."""
        first, time = round(start * self.rate), self.scene["time"] - start
        sounds = {
            name: read_if_small(lazy_slice(samples, first, first + round(seconds * self.rate)))
            for name in _SOUNDS
            if (samples := unread(self, name)) is not None
        }
        scene = self.scene.assign(time=time)[(time > 0) & (time <= seconds)]
        return changed(self, scene=scene, **sounds)

    def __repr__(self) -> str:
        samples, talkers, _ = unread(self, "talkers").shape
        return f"<Separated: {talkers} talkers, {samples / self.rate:g} s at {self.rate:g} Hz>"

"""What a separator made of a recording from microphones."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from aadkit.core.attention import Array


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

    def cut(self, start: float, seconds: float) -> "Separated":
        """A copy of a part."""
        first = round(start * self.rate)
        rows, time = slice(first, first + round(seconds * self.rate)), self.scene["time"] - start
        return replace(
            self,
            talkers=self.talkers[rows].copy(),
            gated=self.gated[rows].copy(),
            mixture=self.mixture[rows].copy(),
            scene=self.scene.assign(time=time)[(time > 0) & (time <= seconds)],
            references=None if self.references is None else self.references[rows],
        )

    def __repr__(self) -> str:
        samples, talkers, _ = self.talkers.shape
        return f"<Separated: {talkers} talkers, {samples / self.rate:g} s at {self.rate:g} Hz>"

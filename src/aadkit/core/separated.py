"""What a separator made of a recording from microphones."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from aadkit.core.attention import Array


def nearer_ears(talkers: Array) -> Array:
    """(time, talker, ear) to (time, talker), with each from the side where the others are weakest.
    So even talkers that could not be separated differ by the head's shadow."""
    right = np.linspace(0, 1, talkers.shape[1], dtype=talkers.dtype)
    return np.asarray(talkers[..., 0] * (1 - right) + talkers[..., 1] * right)


@dataclass(frozen=True, eq=False, repr=False)
class Separated:
    """The talkers in a mixture, from left to right.

    Attributes:
        talkers: (time, talker, ear), each as heard at the two ears.
        mixture: (time, ear), the microphones at the ears.
        rate: Hz.
        scene: by ``time``, each ``direction_K`` in degrees, the separator's own estimate
            ``separation_db``, and whether they were ``separated`` or passed through.
        references: (time, talker) clean waveforms, if there are any.
    """

    talkers: Array
    mixture: Array
    rate: float
    scene: pd.DataFrame
    references: Array | None = None

    @property
    def streams(self) -> list[Array]:
        """One (time, 1) waveform for each talker, as a decoder takes them."""
        return np.hsplit(nearer_ears(self.talkers), self.talkers.shape[1])

    def cut(self, start: float, seconds: float) -> "Separated":
        """A copy of a part."""
        first = round(start * self.rate)
        rows, time = slice(first, first + round(seconds * self.rate)), self.scene["time"] - start
        return replace(
            self,
            talkers=self.talkers[rows].copy(),
            mixture=self.mixture[rows].copy(),
            scene=self.scene.assign(time=time)[(time > 0) & (time <= seconds)],
            references=None if self.references is None else self.references[rows],
        )

    def __repr__(self) -> str:
        samples, talkers, _ = self.talkers.shape
        return f"<Separated: {talkers} talkers, {samples / self.rate:g} s at {self.rate:g} Hz>"

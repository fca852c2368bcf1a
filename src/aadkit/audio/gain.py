"""From decisions to a gain for each talker. Live and file steering share this."""

import numpy as np
from pydantic import Field

from aadkit.core.attention import Array
from aadkit.core.options import Options

_UNSURE, _SURE = 0.2, 0.8  # of the way from chance to certainty: 0.6 and 0.9 for two talkers


class GainSettings(Options):
    """``boost`` is the most that a talker is raised, in dB; ``ramp`` the seconds that takes."""

    boost: float = Field(9.0, gt=0, le=30)
    ramp: float = Field(1.0, ge=0.01, le=60)


class GainControl:
    """Raises a talker with the decoder's confidence, and drifts to 0 dB without evidence."""

    def __init__(self, settings: GainSettings, talkers: int, hop: float) -> None:
        self.settings, self._hop = settings, hop
        self._gains = np.zeros(talkers)

    def step(self, probabilities: Array, valid: Array) -> Array:
        """Take (n, talker) probabilities and (n,) validity. Returns, for each decision, the
        (n, talker) gains in dB to move to before the next."""
        chance, boost = 1 / len(self._gains), self.settings.boost
        confidence = ((probabilities - chance) / (1 - chance) - _UNSURE) / (_SURE - _UNSURE)
        targets = boost * np.clip(confidence, 0, 1) * valid[:, None]
        most = boost * self._hop / self.settings.ramp
        for target in targets:
            target[:] = self._gains + np.clip(target - self._gains, -most, most)
            self._gains = target.copy()
        return np.asarray(targets)

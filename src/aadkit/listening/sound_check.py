"""A few seconds of the stories, to set the volume and to tell left from right."""

from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import choose
from aadkit.listening.hardware import Hardware

_SIDES = {"left": (1, 0), "right": (0, 1), "both": (1, 1)}
_SECONDS = 8.0


class SoundCheck:
    """Plays the stories on the ``side`` "left", "right" or "both", for a few seconds.

    One side is played to that ear alone. It starts in their middle, since a sound file may open
    with silence.
    """

    cue, failure = None, ""

    def __init__(self, hardware: Hardware, side: str) -> None:
        gains, stories = np.array(choose("side", side, _SIDES), np.float32), hardware.stories
        self._hardware, self._side, self.is_over = hardware, side.lower(), False
        middle = stories.samples[len(stories.samples) // 2 :]
        hardware.audio.play(middle[: round(2 * _SECONDS * stories.rate)] * gains, 0, gains.tolist())
        self._ends = hardware.clock() + _SECONDS

    def step(self, eeg: tuple[Array, Array]) -> None:
        """End the check once its time is up. The EEG is not used."""
        if self._hardware.clock() >= self._ends:
            self.close()

    def close(self) -> None:
        """Mute the sound, and mark the check as over."""
        self.is_over = True
        self._hardware.audio.mute()

    def state(self) -> dict[str, Any]:
        """Return the side that plays, for the page."""
        return {"kind": "check", "side": self._side}

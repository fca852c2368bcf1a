"""The base class of source separators, and what one reports of the acoustic scene."""

from collections.abc import Sequence
from dataclasses import dataclass

from aadkit.core.attention import Array


@dataclass(frozen=True)
class Scene:
    """What a separator makes of the sound at one moment.

    Attributes
    ----------
    directions
        Each talker's azimuth in degrees, negative to the left, or NaN where it is unknown.
    separation
        The separator's own estimate of the dB by which a talker leads in their output, or NaN.
    separated
        Whether it separates at all. If not, each talker's output is an equal share of the
        microphones.
    dead
        The indices of any microphones that have fallen silent while the others hear sound.
    """

    directions: tuple[float, ...]
    separation: float
    separated: bool
    dead: tuple[int, ...] = ()


def on_dead_microphones(dead: Sequence[int]) -> str:
    """Tell the user in a sentence that the microphones with these indices are dead."""
    which = " and ".join(str(index + 1) for index in dead)
    are = f"Microphones {which} are" if dead[1:] else f"Microphone {which} is"
    return f"{are} silent, so the sound passes through. Check the cable and the battery."


class Separator:
    """Separates the talkers in the sound of several microphones, causally.

    One instance serves one recording, and keeps its state. A subclass implements ``__call__``, and
    takes any options as keywords of ``__init__``.

    Parameters
    ----------
    rate
        The sampling rate in Hz.
    microphones
        Their number. The first two are at the left and the right ear.
    talkers
        The number of talkers.
    """

    def __init__(self, rate: float, microphones: int, talkers: int) -> None:
        self.rate, self.microphones, self.talkers = rate, microphones, talkers
        self.scene = Scene((float("nan"),) * talkers, float("nan"), True)

    def __call__(self, chunk: Array) -> Array:
        """Separate the next samples. Live, this runs in the audio callback.

        Parameters
        ----------
        chunk : (time, microphone)
            The sound, in a chunk of any size, which must not change the output.

        Returns
        -------
        (time, talker, ear)
            As many samples of each talker at the two ears, with the talkers from left to right.
        """
        raise NotImplementedError

    def learn(self, chunk: Array) -> None:
        """Take the same samples again, 50 ms at a time, to do slow work and set ``scene``.

        Live, this runs in another thread and may fall behind, so hand each result over to
        ``__call__`` in one assignment.
        """

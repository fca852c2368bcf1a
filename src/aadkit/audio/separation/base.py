"""What a separator is."""

from dataclasses import dataclass

from aadkit.core.attention import Array


@dataclass(frozen=True)
class Scene:
    """What a separator makes of the sound at one moment.

    ``directions`` has each talker's azimuth in degrees, negative to the left. ``separation`` is its
    own estimate of the dB by which a talker leads in their output. Both are NaN where unknown.
    Unless they are ``separated``, each talker's output is an equal share of the microphones.
    """

    directions: tuple[float, ...]
    separation: float
    separated: bool


class Separator:
    """Microphones in, talkers out. One instance serves one recording, and keeps its state.

    A subclass implements ``__call__``, and takes any options as keywords of ``__init__``. The first
    two microphones are at the left and the right ear.
    """

    def __init__(self, rate: float, microphones: int, talkers: int) -> None:
        self.rate, self.microphones, self.talkers = rate, microphones, talkers
        self.scene = Scene((float("nan"),) * talkers, float("nan"), True)

    def __call__(self, chunk: Array) -> Array:
        """Take the next (time, microphone) samples, and return as many as (time, talker, ear), with
        the talkers from left to right. Chunks have any size, which must not change the output.
        Live, this runs in the sound callback."""
        raise NotImplementedError

    def learn(self, chunk: Array) -> None:
        """Take the same samples again, 50 ms at a time, for whatever is slow, and set ``scene``.
        Live, this runs in another thread and may fall behind, so hand each result over to
        ``__call__`` in one assignment."""

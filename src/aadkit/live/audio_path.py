"""The path of live sound from a device's callback to the ears, and on to the decoder.

The callback only filters and renders. It never waits for the decoding, so a stall elsewhere
leaves the sound playing, and the gains return to neutral by themselves. Nothing here touches
PortAudio.
"""

import threading
from collections import deque

import numpy as np

from aadkit.audio.panning import BinauralPanner
from aadkit.audio.renderer import Renderer
from aadkit.audio.separation.guarded import GuardedSeparator
from aadkit.core.attention import Array
from aadkit.live.sources import StreamDescription

_HELD_BLOCKS = 1000  # ten seconds; after a longer stall, the decoder misses the oldest


class PlaybackBuffer:
    """Sound that is played from memory.

    Parameters
    ----------
    samples : (time, channel)
        The sound.
    position
        The index of the next sample to play.
    loop
        Whether its start follows its end. Otherwise silence does.

    Attributes
    ----------
    origin
        The time at which its first sample was or would have been heard, once it plays.
    """

    def __init__(self, samples: Array, position: int = 0, loop: bool = False) -> None:
        self.samples, self.position, self._loop = samples, position, loop
        self.origin: float | None = None

    @property
    def is_over(self) -> bool:
        """Whether it has played to its end."""
        return not self._loop and self.position >= len(self.samples)

    def read(self, count: int) -> Array:
        """Return the next ``count`` samples as (time, channel)."""
        rows = np.arange(self.position, self.position + count)
        self.position += count
        chunk = self.samples[
            rows % len(self.samples) if self._loop else rows[rows < len(self.samples)]
        ]
        return chunk if len(chunk) == count else np.pad(chunk, ((0, count - len(chunk)), (0, 0)))


class AudioPath:
    """Renders each block of a sound device, and queues the talkers in it for the decoder.

    Parameters
    ----------
    source
        Turns the input into the talkers at the two ears: by separation, or by panning.
    rate, volume
        The sampling rate in Hz, and the renderer's first volume as a factor.
    microphones
        The number of channels that the device gives as input, if any.
    playback
        The input in place of microphones. The attribute may be changed at any time.

    Attributes
    ----------
    ears
        A factor on the sound of each ear, or on both, for a check of left against right.
    """

    def __init__(
        self,
        source: GuardedSeparator | BinauralPanner,
        rate: float,
        volume: float,
        *,
        microphones: int = 0,
        playback: PlaybackBuffer | None = None,
    ) -> None:
        self.source, self.rate, self.microphones, self.playback = (
            source,
            rate,
            microphones,
            playback,
        )
        self.talkers, self.ears = len(source.scene.directions), np.ones(1)
        self.renderer = Renderer(rate, self.talkers, volume)
        self.description = StreamDescription("sound", rate, self.talkers)
        self._played: deque[tuple[Array, Array, float]] = deque(maxlen=_HELD_BLOCKS)
        self._failure: Exception | None = None
        self._rendered = threading.Event()

    def render(self, microphones: Array, stamp: float) -> Array:
        """Do the audio callback's work for one block.

        Parameters
        ----------
        microphones : (time, microphone)
            The device's input. With a ``playback``, only its length counts.
        stamp
            The time at which the block's first sample will be heard.

        Returns
        -------
        (time, ear)
            The steered sound; or silence after an error, which ``pull`` then raises.
        """
        try:
            if playback := self.playback:
                playback.origin = stamp - playback.position / self.rate
            chunk = playback.read(len(microphones)) if playback else microphones.copy()
            talkers = self.source.filter(chunk)
            self._played.append((chunk, talkers, stamp))
            return self.renderer.render(talkers * self.ears)
        except Exception as error:  # a user's separator may raise anything
            self._failure = error
            return np.zeros((len(microphones), 2))
        finally:
            self._rendered.set()

    def wait(self, seconds: float) -> None:
        """Wait until just after the next callback, when other work is least in its way."""
        self._rendered.clear()
        self._rendered.wait(seconds)

    def pull(self) -> tuple[Array, Array]:
        """Return the (time, talker) sound played since the last call, with its timestamps.

        The separator adapts to that sound here, outside the callback.
        """
        if self._failure:
            raise self._failure
        if not (blocks := [self._played.popleft() for _ in range(len(self._played))]):
            return np.zeros((0, self.talkers), np.float32), np.zeros(0)
        chunk, talkers = (np.concatenate([block[n] for block in blocks]) for n in (0, 1))
        self.source.learn(chunk)
        stamps = [stamp + np.arange(len(part)) / self.rate for part, _, stamp in blocks]
        return self.source.decoder_input(chunk, talkers), np.concatenate(stamps)

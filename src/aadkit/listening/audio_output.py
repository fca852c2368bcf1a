"""Plays what the listener hears, on a sound device or on none."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from aadkit.audio.panning import BinauralPanner
from aadkit.audio.separation.guarded import GuardedSeparator, choose_separator
from aadkit.core.attention import Array
from aadkit.core.errors import on_failure
from aadkit.live import devices
from aadkit.live.audio_path import AudioPath, PlaybackBuffer
from aadkit.live.devices import Device
from aadkit.live.player import Player

PLACES = (-60.0, 60.0)
_FADE_SECONDS = 0.15
_MAX_STALL = 2.0  # seconds; without a device, as with one, a longer stall is a dropout


class AudioOutput:
    """Plays one source at a time: the stories at fixed azimuths, or separated microphones.

    Parameters
    ----------
    device
        The headphones. Without any, nothing is heard, and the sound advances only in ``keep_up``.
    rate
        The sampling rate in Hz.
    clock
        It gives the time in seconds on the clock of the EEG's timestamps.

    Attributes
    ----------
    path
        The audio path that renders the sound.
    playing
        The playback buffer with the (time, side) clean talkers in it. It is None while the sound is
        muted, or comes from real microphones.
    """

    def __init__(self, device: Device | None, rate: float, clock: Callable[[], float]) -> None:
        self.rate, self._device, self._clock = rate, device, clock
        self._open, self._volume, self._audible = ExitStack(), 0.0, False
        self._player: Player | None = None
        self.playing: tuple[PlaybackBuffer, Array] | None = None
        self._use(BinauralPanner(PLACES, rate, 2))

    def _use(
        self, source: BinauralPanner | GuardedSeparator, microphones: Device | None = None
    ) -> None:
        self._open.close()
        count, silence = (
            (2, None) if microphones else (0, PlaybackBuffer(np.zeros((0, 2), np.float32)))
        )
        self.path = AudioPath(source, self.rate, 0.0, microphones=count, playback=silence)
        self._began, self._rendered = self._clock(), 0
        if self._device:
            patient = bool(self._player) and not microphones  # the headphones were there before
            self._player = Player(self.path, self._device, microphones, self._clock, patient)
            self._open.enter_context(self._player)

    @property
    def problem(self) -> str:
        """What is wrong with the sound device, in words; empty if nothing is."""
        return self._player.problem if self._player else ""

    @property
    def dropouts(self) -> int:
        """The number of dropouts on the sound device."""
        return self._player.dropouts if self._player else 0

    @property
    def load(self) -> float:
        """The 99th percentile of the sound callback's time, as a share of its block."""
        return self._player.load if self._player else 0.0

    def keep_up(self) -> None:
        """Render the sound up to the clock's time, if there is no device to ask for it."""
        if self._device:
            return
        due = round((self._clock() - self._began) * self.rate)
        first, self._rendered = max(self._rendered, due - round(_MAX_STALL * self.rate)), due
        if due > first:
            self.path.render(np.zeros((due - first, 0)), self._began + first / self.rate)

    def set_volume(self, decibels: float) -> None:
        """Set the volume in dB, without ending a mute."""
        self._volume = 10 ** (decibels / 20)
        self.path.renderer.volume = self._volume * self._audible

    def mute(self) -> None:
        """Fade out. Any thread may call this, at any time."""
        self._audible, self.playing, self.path.renderer.volume = False, None, 0.0

    def rest(self) -> None:
        """Fade out, and let go of any microphones."""
        self._fade_out()
        if not isinstance(self.path.source, BinauralPanner):
            self._use(BinauralPanner(PLACES, self.rate, 2))

    def restart(self) -> None:
        """Restart PortAudio, so that it finds the devices that there are now, and stay silent."""
        self._fade_out()
        self._open.close()
        devices.listed(look_again=True)
        self._use(BinauralPanner(PLACES, self.rate, 2))

    def play(self, talkers: Array, start: float, ears: Sequence[float] = (1,)) -> None:
        """Play (time, side) talkers at their azimuths in a loop, from ``start`` seconds on.

        ``ears`` is a factor for each ear, or for both.
        """
        self.rest()
        self.path.ears = np.array(ears)
        self._fade_in(PlaybackBuffer(talkers, round(start * self.rate), loop=True), talkers)

    def separate(self, source: Device | tuple[Array, Array], start: float) -> None:
        """Separate two talkers from microphones, and play them.

        Parameters
        ----------
        source
            An input device; or a (time, ear) mixture to loop, with the (time, side) clean talkers
            in it.
        start
            The second from which a mixture plays.
        """
        self._fade_out()
        separation = GuardedSeparator(choose_separator(), self.rate, 2, 2)
        if isinstance(source, Device):
            with on_failure(lambda: self._use(BinauralPanner(PLACES, self.rate, 2))):
                self._use(separation, source)
            self._fade_in(None, None)
        else:
            self._use(separation)
            self._fade_in(PlaybackBuffer(source[0], round(start * self.rate), loop=True), source[1])

    def _fade_out(self) -> None:
        was_audible = self._audible
        self.mute()
        if self._device and was_audible:
            time.sleep(_FADE_SECONDS)

    def _fade_in(self, playback: PlaybackBuffer | None, talkers: Array | None) -> None:
        self.path.playback, self._audible = playback, True
        self.playing = (playback, talkers) if playback and talkers is not None else None
        self.path.renderer.fade_in()
        self.path.renderer.volume = self._volume

    def close(self) -> None:
        """Mute the sound, and release the device."""
        self.mute()
        self._open.close()

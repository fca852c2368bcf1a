"""A simulated listener with their amplifier, on a clock that may run fast."""

import math
import time

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import choose
from aadkit.io.files import resampled
from aadkit.listening.audio_output import PLACES, AudioOutput
from aadkit.listening.settings import SIDES, ListenSettings
from aadkit.listening.stories import Stories
from aadkit.live.sources import StreamDescription
from aadkit.simulation import rooms
from aadkit.simulation.listeners import (
    COMPRESSION,
    IGNORED_GAIN,
    MICROVOLTS,
    RESPONSE,
    Listener,
    montage,
)
from aadkit.simulation.voices import AUDIO_RATE

NAME = "Simulated listener"
_RATE = 128
_TICK, _MOST_TICKS = 0.125, 2  # seconds, and how many pass in one step
_REACTION = 0.75  # seconds from a cue to following it
_NOISE_SECONDS, _RMS_SECONDS = 16, 0.02
_ROOM, _ROOM_SECONDS, _ROOM_NOISE = 0.3, 180, -20.0


class SimulatedClock:
    """A clock that runs at ``speed`` times real time.

    It moves only when it ticks, and in whole steps, so that a run can be repeated.
    """

    def __init__(self, speed: float) -> None:
        self._speed, self._now, self._owed, self._last = speed, 0.0, 0.0, time.monotonic()

    def __call__(self) -> float:
        """Return the time of the last tick, in seconds."""
        return self._now

    def tick(self) -> None:
        """Advance by the whole steps that are due, up to a limit."""
        last, self._last = self._last, time.monotonic()
        self._owed = min(self._owed + (self._last - last) * self._speed / _TICK, _MOST_TICKS + 0.9)
        self._now += _TICK * int(self._owed)
        self._owed %= 1


class SimulatedListener:
    """An amplifier whose EEG follows the talkers that play, as in ``aadkit simulate``.

    Parameters
    ----------
    settings
        The number of channels, the strength of the response, and the seed.
    audio
        The output whose clean talkers the listener hears.
    stories
        The stories, by which the response is scaled.
    sitting
        A number that keeps the noise apart from that of earlier sittings.
    now
        The time in seconds at which the EEG begins.
    """

    def __init__(
        self,
        settings: ListenSettings,
        audio: AudioOutput,
        stories: Stories,
        sitting: int,
        now: float,
    ) -> None:
        names, smoothing = montage(settings.channels)
        self.description = StreamDescription(NAME, _RATE, len(names), tuple(names), kind="EEG")
        self._loose = len(names) // 4
        draws = (np.random.default_rng([settings.seed, *key]) for key in [(0,), (1, 0)])
        self._listener = listener = Listener.draw(_RATE, smoothing, *draws)
        self._audio, self._stories, self._key = audio, stories, [settings.seed, 7, sitting]
        usual = self._envelopes(stories.samples, np.arange(60 * _RATE) / _RATE) @ [1, IGNORED_GAIN]
        size = listener.response(usual - usual.mean()).std()
        self._scale = RESPONSE * settings.strength * listener.gain / size
        self._past, self._noise = np.zeros(len(listener.kernels)), np.zeros((0, len(names)))
        self._began, self._sent, self._playbacks = now, 0, 0
        self._playing = audio.playing
        self._rng = np.random.default_rng(self._key)
        self._cue: int | None = None
        self._reacts_at = math.inf  # when they follow the cue
        self._side = 0
        self._faults = dict.fromkeys(("distracted", "electrode", "unplugged"), False)

    def state(self) -> dict[str, object]:
        """Return the attended side, the electrode that can come loose, and which faults are on."""
        loose = self.description.labels[self._loose]
        return {"attends": SIDES[self._side], "loose": loose, **self._faults}

    def act(self, event: str) -> None:
        """Make the listener "switch", or begin or end the fault with this name."""
        choose("event", event, dict.fromkeys(["switch", *self._faults]))
        if event.lower() == "switch":
            self._side = 1 - self._side
        else:
            self._faults[event.lower()] ^= True

    def follow(self, cue: int | None, now: float) -> None:
        """Turn to the cued side, if any, once the reaction time has passed."""
        if cue != self._cue:
            self._cue, self._reacts_at = cue, now + _REACTION
        if cue is not None and now >= self._reacts_at:
            self._side, self._reacts_at = cue, math.inf

    def in_room(self, talkers: Array) -> tuple[Array, Array]:
        """Put the first minutes of (time, side) talkers in a room.

        It returns the (time, ear) mixture, and that part of the talkers.
        """
        rate = self._stories.rate
        talkers = talkers[: round(_ROOM_SECONDS * rate)]
        paths = rooms.responses(np.array(PLACES), _ROOM, AUDIO_RATE)
        waves = list(resampled(talkers, rate, AUDIO_RATE).T)
        mixture = rooms.record(waves, paths, _ROOM_NOISE, np.random.default_rng(self._key))
        return resampled(mixture.astype(np.float32), AUDIO_RATE, rate)[: len(talkers)], talkers

    def pull(self, now: float) -> tuple[Array, Array] | None:
        """Return any (time, channel) EEG in microvolts up to ``now``, and its timestamps."""
        first, self._sent = self._sent, int((now - self._began) * _RATE)
        stamps = self._began + np.arange(max(first, self._sent - 10 * _RATE), self._sent) / _RATE
        if self._faults["unplugged"] or not len(stamps):
            return None
        stimulus = np.concatenate([self._past, self._attended(stamps)])
        self._past = stimulus[len(stamps) :]
        response = self._listener.response(stimulus)[-len(stamps) :]
        eeg = self._next_noise(len(stamps)) + self._scale * response
        if self._faults["electrode"]:
            eeg[:, self._loose] = 0
        return (MICROVOLTS * eeg).astype(np.float32), stamps

    def _attended(self, stamps: Array) -> Array:
        if (playing := self._audio.playing) is not self._playing:
            # Noise starts afresh with each sound, however long the user took in between.
            self._playing, self._playbacks, self._noise = (
                playing,
                self._playbacks + 1,
                self._noise[:0],
            )
            self._rng = np.random.default_rng([*self._key, self._playbacks])
        if not playing or playing[0].origin is None or self._faults["distracted"]:
            return np.zeros(len(stamps))
        weights = np.where(np.arange(2) == self._side, 1, IGNORED_GAIN)
        return np.asarray(self._envelopes(playing[1], stamps - playing[0].origin) @ weights)

    def _envelopes(self, talkers: Array, times: Array) -> Array:
        """Return the (time, talker) compressed RMS envelopes at these times in seconds."""
        rate = self._stories.rate
        around = np.arange(round(_RMS_SECONDS * rate)) - round(_RMS_SECONDS * rate / 2)
        rows = ((times * rate).round().astype(int)[:, None] + around) % len(talkers)
        return np.asarray(np.square(talkers[rows]).mean(axis=1) ** (COMPRESSION / 2))

    def _next_noise(self, count: int) -> Array:
        while len(self._noise) < count:
            more = self._listener.noise(_NOISE_SECONDS * _RATE, self._rng)
            self._noise = np.concatenate([self._noise, more])
        noise, self._noise = self._noise[:count], self._noise[count:]
        return noise

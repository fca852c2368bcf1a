"""Choosing a separator, and running any safely, for files and live sound alike."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from aadkit.audio.limiter import PeakFollower, TalkerLimiter, peak_level, sanitise
from aadkit.audio.separation import SEPARATORS
from aadkit.audio.separation.base import Scene, Separator
from aadkit.audio.separation.gate import NoiseGate
from aadkit.audio.separation.microphones import MicrophoneMonitor
from aadkit.core import limits
from aadkit.core.arguments import as_numbers, refuse
from aadkit.core.attention import Array
from aadkit.core.errors import InputError

SeparatorFactory = Callable[[float, int, int], Separator]
_ADAPTATION_BLOCK_SECONDS = 0.05
_LOUDER = 2.0  # the most that a talker may peak above the microphones' recent peak
# Below the last bit of any recording, and above the rounding that a filter leaves in silence.
_INAUDIBLE = 1e-9
_RATES = (8000, 192_000)


def choose_separator(given: Any = None) -> SeparatorFactory:
    """Return the factory for a name, ``module:Name:key=value``, or a Separator subclass."""
    given = "default" if given is None else given
    name, kind, options = SEPARATORS.find(given) if isinstance(given, str) else ("", given, {})
    bare = kind.func if isinstance(kind, partial) else kind
    if not (isinstance(bare, type) and issubclass(bare, Separator)):
        refuse("separator", given, "a name, or a subclass of aadkit.Separator (not an instance)")
    try:
        inspect.signature(kind).bind(1.0, 2, 2, **options)
    except TypeError as error:
        raise InputError(
            f"The separator {name or bare.__name__} must take rate, microphones and talkers, and "
            f"any options as keywords: {error}."
        ) from error
    return partial(kind, **options)


def check_microphones(rate: float, microphones: int, talkers: int) -> None:
    """Refuse microphones, or a rate in Hz, from which so many talkers cannot be had."""
    if not (isinstance(talkers, Integral) and talkers >= 2):
        refuse("talkers", talkers, "their number, 2 or more")
    if microphones == 1:
        raise InputError(
            "The sound is mono, and talkers are told apart by how they reach different "
            "microphones. Give one channel for each: the left ear, the right ear, then any others."
        )
    limits.check("microphones", microphones, limits.MICROPHONES, "Keep those nearest the ears.")
    if microphones < talkers:
        raise InputError(
            f"There are {microphones} microphones for {talkers} talkers, and separation needs one "
            "for each talker. Record with more, or ask for fewer talkers."
        )
    if not _RATES[0] <= rate <= _RATES[1]:
        raise InputError(
            f"The sound is at {rate:g} Hz. Give microphones at {_RATES[0]} to {_RATES[1]} Hz."
        )


class GuardedSeparator:
    """Runs a separator so that it sees no NaN, and gives out nothing that could hurt.

    No talker leaves it with NaN, or much louder than the microphones just were. Talkers who add up
    to the microphones still do after that. While a microphone is dead, each talker is an equal
    share of their sum, and the separator learns nothing, so it goes on as before when the fault
    ends.

    Calling it filters and learns in turn, at fixed samples, so that the size of the chunks does not
    matter. Live, one thread calls ``filter`` and another ``learn``.

    Parameters
    ----------
    make
        Builds the separator from the other three.
    rate, microphones, talkers
        The sampling rate in Hz, the number of microphones and the number of talkers.
    """

    def __init__(self, make: SeparatorFactory, rate: float, microphones: int, talkers: int) -> None:
        check_microphones(rate, microphones, talkers)
        self.separator = make(rate, microphones, talkers)
        self._shape, self._adaptation_block = (talkers, 2), round(_ADAPTATION_BLOCK_SECONDS * rate)
        self._peak, self._limiter = PeakFollower(rate, release=20), TalkerLimiter(rate)
        self._waiting, self._gate = np.zeros((0, microphones)), NoiseGate(rate, talkers)
        self._monitor, self._passing = MicrophoneMonitor(microphones), 0  # samples of the fade
        self.separated = 0  # samples so far that were not passed through

    @property
    def scene(self) -> Scene:
        """The scene as the separator last estimated it."""
        scene, dead = self.separator.scene, self._monitor.dead
        return replace(scene, separation=math.nan, separated=False, dead=dead) if dead else scene

    def __call__(self, chunk: Array) -> Array:
        """Separate the next (time, microphone) sound into (time, talker, ear)."""
        output, done = np.empty((len(chunk), *self._shape)), 0
        while done < len(chunk):
            piece = chunk[done : done + self._adaptation_block - len(self._waiting)]
            output[done : done + len(piece)] = self.filter(piece)
            self.learn(piece)
            done += len(piece)
        return output

    def decoder_input(self, chunk: Array, talkers: Array) -> Array:
        """Return the gated (time, talker) sound for a decoder, from the next output."""
        return self._gate(talkers)

    def filter(self, chunk: Array) -> Array:
        """Separate at least one more sample with the present filters, without adapting."""
        chunk = sanitise(chunk)
        ceiling = np.maximum(_LOUDER * self._peak(peak_level(chunk)), _INAUDIBLE)
        self.separated += len(chunk) * bool(self.scene.separated)
        talkers = as_numbers("The separator's output", self.separator(chunk.copy()))
        if talkers.shape != (len(chunk), *self._shape):
            raise InputError(
                f"The separator {type(self.separator).__name__} returned the shape {talkers.shape}."
                f" Return (time, talker, ear), which here is {(len(chunk), *self._shape)}."
            )
        return self._limiter(self._passed_through(talkers), ceiling[:, None, None])

    def _passed_through(self, talkers: Array) -> Array:
        """Fade the (time, talker, ear) talkers to equal shares, or back, over one block."""
        direction, fade = 1 if self._monitor.dead else -1, self._adaptation_block
        if direction < 0 and not self._passing:
            return talkers
        steps = np.clip(self._passing + direction * np.arange(1, len(talkers) + 1), 0, fade)
        self._passing, talkers = int(steps[-1]), sanitise(talkers)
        shares = talkers.mean(axis=1, keepdims=True)
        return np.asarray(talkers + (steps / fade)[:, None, None] * (shares - talkers))

    def learn(self, chunk: Array) -> None:
        """Adapt the separator to the next (time, microphone) sound, 50 ms at a time."""
        self._waiting = np.concatenate([self._waiting, sanitise(chunk)])
        while len(self._waiting) >= self._adaptation_block:
            block, self._waiting = (
                self._waiting[: self._adaptation_block],
                self._waiting[self._adaptation_block :],
            )
            if self._monitor.trusts(block):
                self.separator.learn(block)

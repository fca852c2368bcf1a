"""The settings for the sound of ``aadkit live``, and the audio path that they describe."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from aadkit.audio.limiter import sanitise
from aadkit.audio.panning import BinauralPanner
from aadkit.audio.separation.guarded import GuardedSeparator, choose_separator
from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.core.errors import error_context
from aadkit.core.options import Options
from aadkit.core.trial import check_places
from aadkit.io.files import read_audio, read_talkers, resampled
from aadkit.live import devices
from aadkit.live.audio_path import AudioPath, PlaybackBuffer
from aadkit.live.player import Player

_SPEECH_LEVEL = 0.05  # of full scale, RMS


class AudioSettings(Options):
    """What the listener is to hear. docs/sound.md explains each field.

    There is one source: a number of ``microphones``, a ``mixture`` to play in their place, or a
    file for each talker at their ``places``. ``volume`` is in dB.
    """

    microphones: int | None = Field(None, ge=1, le=limits.MICROPHONES)
    mixture: Path | None = None
    talker_files: tuple[Path, ...] = ()
    places: tuple[Annotated[float, Field(ge=-90, le=90)], ...] = ()
    talkers: int | None = Field(None, ge=2, le=limits.TALKERS)
    separator: str | None = None
    input_device: str | None = None
    output_device: str | None = None
    sound_rate: int | None = Field(None, ge=8000, le=192_000)
    volume: float = Field(-9.0, ge=-60, le=20)

    @model_validator(mode="after")
    def _one_source(self) -> "AudioSettings":
        if sum(map(bool, (self.microphones, self.mixture, self.talker_files))) != 1:
            raise ValueError("to play sound, give one of --microphones, --mixture or --talker-file")
        if len(self.talker_files) == 1:
            raise ValueError("give --talker-file once for each talker, so at least twice")
        if self.places and not self.talker_files:
            raise ValueError("--place is for talker files; microphones keep the talkers' own")
        return self


def levelled(talker: Array) -> Array:
    """Scale a talker to a usual RMS level, so that no file is a shock or drowns another."""
    talker = sanitise(talker)
    return np.asarray(talker * _SPEECH_LEVEL / max(talker.std(), 1e-4), np.float32)


def open_audio_path(
    settings: AudioSettings, talkers: int, clock: Callable[[], float]
) -> tuple[AudioPath, Player]:
    """Find the devices and read any files. Nothing plays until the player is entered.

    Parameters
    ----------
    settings
        What the listener is to hear.
    talkers
        The number of talkers at the microphones, unless the settings give one.
    clock
        Gives the time in seconds on which the sound is stamped.
    """
    output, count = devices.find(settings.output_device, "output", 2), settings.microphones or 0
    source = devices.find(settings.input_device, "input", count, output) if count else None
    rate, playback = settings.sound_rate or output.rate, None
    talker_source: GuardedSeparator | BinauralPanner
    if settings.talker_files:
        files = read_talkers([(path, None) for path in settings.talker_files], rate)
        shortest = min(len(file.samples) for file in files)
        playback = PlaybackBuffer(np.hstack([levelled(file.samples[:shortest]) for file in files]))
        places = settings.places or np.linspace(-60, 60, len(files)).tolist()
        talker_source = BinauralPanner(check_places(places, len(files)), rate, len(files))
    else:
        if settings.mixture:
            file = read_audio(settings.mixture)
            playback = PlaybackBuffer(resampled(file.samples, file.rate, rate))
        with error_context(settings.mixture or f"--microphones {count}"):
            make, width = (
                choose_separator(settings.separator),
                playback.samples.shape[1] if playback else count,
            )
            talker_source = GuardedSeparator(make, rate, width, settings.talkers or talkers)
    sound = AudioPath(
        talker_source, rate, 10 ** (settings.volume / 20), microphones=count, playback=playback
    )
    return sound, Player(sound, output, source, clock)

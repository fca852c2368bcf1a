"""One live run without its transport: timestamped samples in, decisions and gains out."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from aadkit.audio.gain import GainSettings
from aadkit.audio.renderer import Renderer
from aadkit.core.attention import Array
from aadkit.core.channels import fold_case
from aadkit.core.errors import error_context
from aadkit.core.evidence import Decisions
from aadkit.live.audio_path import AudioPath
from aadkit.live.notices import Notices
from aadkit.live.sources import StreamDescription, count_talkers, eeg_channels
from aadkit.live.timing import Aligner
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.stream import check_takes_sound

HISTORY = 40  # decisions kept for display


class LiveSettings(GainSettings):
    """The settings of a live run, with times in seconds. docs/live.md explains each."""

    wait: float = Field(30.0, gt=0)
    patience: float = Field(1.0, ge=0.05)
    duration: float | None = Field(None, gt=0)
    stop_after_silence: float | None = Field(None, gt=0)
    bad_channels: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()


class Update(NamedTuple):
    """What one step of a session has decided.

    Attributes
    ----------
    decisions
        The new decisions, of which there may be none.
    gains : (decision, talker)
        Their gains in dB.
    timestamps : (decision,)
        The end of each window on the clock of the EEG's timestamps.
    """

    decisions: Decisions
    gains: Array
    timestamps: Array

    def to_frame(self) -> pd.DataFrame:
        """Return the rows for a log: those of ``decode``, with each gain and the timestamp."""
        gains = {f"gain_{k}": column for k, column in enumerate(self.gains.T, 1)}
        return self.decisions.to_frame().assign(**gains, timestamp=self.timestamps)


class Session:
    """Aligns live sources, feeds them to the decoder's stream, and gives the renderer its targets.

    Parameters
    ----------
    decoder
        A fitted decoder that can stream.
    sources
        The EEG, and then any streams of talkers.
    settings
        Those of the gain control, and when to stop.
    tell
        It is called with a line for the user at each fault.
    now
        The present time on the clock of the timestamps, in seconds.
    audio
        The sound that is being played, if any. It is steered, and stands for the talkers' streams.

    Attributes
    ----------
    stream
        The decoder's stream.
    renderer
        That of the ``audio``. Without any, it only works out the gains.
    aligned
        Each source's (time, channel) samples that the last step decoded.
    time, probabilities, gains
        Those of the last decision, in seconds, for each talker, and in dB.
    conversations
        The talkers of each conversation at that decision, without those who are absent.
    delay
        The seconds from the end of the last window to its decision.
    history
        The talker who won each recent window, from 1, or 0 for a window without evidence.
    empty
        An update without decisions, which has the columns of the log.
    """

    def __init__(
        self,
        decoder: Decoder,
        sources: Sequence[StreamDescription],
        settings: LiveSettings,
        tell: Callable[[str], None],
        now: float,
        audio: AudioPath | None = None,
    ) -> None:
        inputs, (eeg, *speech) = decoder.inputs, sources
        if audio:
            check_takes_sound(inputs)
            speech = [audio.description]
        channels = eeg_channels(eeg, inputs, settings.bad_channels, settings.channels)
        marked = (name for name in eeg.bads if name.casefold() in fold_case(channels))
        bads = (*settings.bad_channels, *marked)
        if audio:
            self.talkers = audio.talkers
        else:
            self.talkers = count_talkers(speech, inputs) if inputs.features else inputs.talkers
        with error_context(f"The stream {eeg.name}"):
            self.stream = decoder.stream(
                eeg_rate=eeg.rate,
                stream_rate=speech[0].rate if speech else None,
                channels=channels,
                bads=bads,
                talkers=self.talkers,
            )
        self.audio, self.notices = audio, Notices(bads)
        self.aligner = Aligner([eeg, *speech], settings.patience, now)
        self.renderer = audio.renderer if audio else Renderer(inputs.stream_rate, self.talkers)
        self.renderer.start_control(settings, decoder.hop)
        self._settings, self._features, self._tell = settings, inputs.features, tell
        self._began, self._problem = now, ""
        self.aligned: list[Array] = []
        self.history: deque[int] = deque(maxlen=HISTORY)
        self.time, self.delay, self.gains = 0.0, np.nan, np.zeros(self.talkers)
        self.probabilities = np.full(self.talkers, 1 / self.talkers)
        self.conversations: list[tuple[int, ...]] = [(k,) for k in range(self.talkers)]
        nothing = self.stream.push(None, [None] * self.talkers)
        self.empty = Update(nothing, np.zeros((0, self.talkers)), np.zeros(0))

    def step(self, pulled: Sequence[tuple[Array, Array]], now: float) -> Update:
        """Take each source's new samples, and decide the windows that they complete.

        Parameters
        ----------
        pulled
            For each of the ``sources``, its (time, channel) samples and their (time,) timestamps.
        now
            The present time on the clock of those timestamps.
        """
        if self.audio:
            pulled = [*pulled, self.audio.pull()]
            for line in self.notices.on_scene(self.audio.source.scene, now):
                self._tell(line)
        eeg, *speech = self.aligned = self.aligner.align(pulled, now)
        if self.aligner.problem != self._problem:
            self._problem = self.aligner.problem
            self._tell(self._problem or "All streams are delivering.")
        speech = speech if self._features else []
        talkers = [part for s in speech for part in np.hsplit(s, s.shape[1] // self._features)]
        return self._steer(self.stream.push(eeg, talkers), now)

    def finish(self, now: float) -> Update:
        """End the run, and return the decisions that a tracker with a lag still holds."""
        return self._steer(self.stream.finish(), now)

    def is_over(self, now: float) -> bool:
        """Tell whether the settings ask to stop here, or the sound has played to its end."""
        duration, silence = self._settings.duration, self._settings.stop_after_silence
        streams = self.aligner.buffers[: 1 if self.audio else None]
        heard = max(self._began, *(buffer.heard for buffer in streams))
        long_enough = duration is not None and self.aligner.seconds >= duration
        played = bool(self.audio and self.audio.playback and self.audio.playback.is_over)
        return long_enough or played or (silence is not None and now - heard >= silence)

    def _steer(self, decisions: Decisions, now: float) -> Update:
        if len(decisions) and self._settings.duration:
            decisions = decisions[: np.count_nonzero(decisions.time <= self._settings.duration)]
        if not len(decisions):
            return self.empty
        gains = self.renderer.set_targets(decisions, at_once=True)
        timestamps = self.aligner.timestamps(decisions.time)
        for line in self.notices.on_decisions(decisions, self.stream.faulty):
            self._tell(line)
        self.history.extend((decisions.decoded + 1) * decisions.valid)
        self.time, self.delay = float(decisions.time[-1]), now - timestamps[-1]
        self.probabilities, self.gains = decisions.probabilities[-1], gains[-1]
        self.conversations = decisions.conversations()
        return Update(decisions, gains, timestamps)

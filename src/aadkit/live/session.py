"""One live run without its transport: timestamped samples in, decisions and gains out."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from pydantic import Field

from aadkit.audio.gain import GainControl, GainSettings
from aadkit.core.attention import Array
from aadkit.core.errors import error_context
from aadkit.core.evidence import Decisions
from aadkit.live.audio_path import AudioPath
from aadkit.live.notices import Notices
from aadkit.live.sources import StreamDescription, count_talkers, eeg_channels
from aadkit.live.timing import Aligner, JitterBuffer
from aadkit.pipeline.decoder import Decoder
from aadkit.pipeline.steered import check_hears

HISTORY = 40  # decisions kept for display


class LiveSettings(GainSettings):
    """Times are in seconds; docs/live.md explains each."""

    wait: float = Field(30.0, gt=0)
    patience: float = Field(1.0, ge=0.05)
    duration: float | None = Field(None, gt=0)
    stop_after_silence: float | None = Field(None, gt=0)
    bad_channels: tuple[str, ...] = ()
    source_ids: dict[str, str] = Field(default_factory=dict)  # by the stream's name


class Session:
    """Decodes ``sources``: the EEG, and then the talkers. ``tell`` gets a line for each fault.
    A ``sound`` stands for the talkers' sources, and is steered while ``steers`` is set.
    ``aligned`` has each source's samples that the last step decoded."""

    def __init__(
        self,
        decoder: Decoder,
        sources: Sequence[StreamDescription],
        settings: LiveSettings,
        tell: Callable[[str], None],
        now: float,
        sound: AudioPath | None = None,
    ) -> None:
        if sound:
            check_hears(decoder.inputs)
            sources = [*sources, sound.description]
        self.sound, self.steers, self._hop = sound, True, decoder.hop
        self.aligned: list[Array] = []
        inputs, (eeg, *speech) = decoder.inputs, sources
        channels = eeg_channels(eeg, inputs, settings.bad_channels)
        bads = (*settings.bad_channels, *eeg.bads)
        if sound:
            self.talkers = sound.talkers
        else:
            self.talkers = count_talkers(speech, inputs) if inputs.features else inputs.talkers
        with error_context(f"The stream {eeg.name}"):
            self._stream = decoder.stream(
                eeg_rate=eeg.rate,
                stream_rate=speech[0].rate if speech else None,
                channels=channels,
                bads=bads,
                talkers=self.talkers,
            )
        buffers = [JitterBuffer(source.name, source.rate, source.width) for source in sources]
        self.aligner = Aligner(buffers, settings.patience, now)
        self.notices = Notices(bads)
        self.control = GainControl(settings, self.talkers, decoder.hop)
        self._settings, self._features, self._tell = settings, inputs.features, tell
        self._began, self._problem = now, ""
        self.history: deque[int] = deque(maxlen=HISTORY)  # talkers from 1; 0 without evidence
        self.time, self.gains = 0.0, np.zeros(self.talkers)
        self.probabilities = np.full(self.talkers, 1 / self.talkers)
        self.delay = np.nan  # seconds from the end of the last window to its decision
        self.empty = self._table(self._stream.push(None, [None] * self.talkers))

    def step(self, pulled: Sequence[tuple[Array, Array]], now: float) -> pd.DataFrame:
        """Take each source's new (time, channel) samples and (time,) timestamps, and the time
        on their clock. Returns the log's new rows."""
        if self.sound:
            pulled = [*pulled, self.sound.pull()]
            for line in self.notices.on_scene(self.sound.source.scene, now):
                self._tell(line)
        for buffer, (samples, stamps) in zip(self.aligner.buffers, pulled, strict=True):
            self.aligner.add(buffer, samples, stamps, now)
        eeg, *speech = self.aligned = self.aligner.take(now)
        if self.aligner.problem != self._problem:
            self._problem = self.aligner.problem
            self._tell(self._problem or "All streams are delivering.")
        heard = speech if self._features else []
        talkers = [part for s in heard for part in np.hsplit(s, s.shape[1] // self._features)]
        return self._rows(self._stream.push(eeg, talkers), now)

    def finish(self, now: float) -> pd.DataFrame:
        """The rows that a tracker with a lag still holds."""
        return self._rows(self._stream.finish(), now)

    def is_over(self, now: float) -> bool:
        """Whether the settings ask to stop here."""
        duration, silence = self._settings.duration, self._settings.stop_after_silence
        streams = self.aligner.buffers[: 1 if self.sound else None]
        heard = max(self._began, *(buffer.heard for buffer in streams))
        long_enough = duration is not None and self.aligner.seconds >= duration
        played = bool(self.sound and self.sound.playback and self.sound.playback.is_over)
        return long_enough or played or (silence is not None and now - heard >= silence)

    def _rows(self, decisions: Decisions, now: float) -> pd.DataFrame:
        if not len(decisions):
            return self.empty
        table = self._table(decisions)
        if self._settings.duration:
            table = table[table["time"] <= self._settings.duration]
        for line in self.notices.on(decisions, self._stream.faulty):
            self._tell(line)
        self.history.extend(table["decoded"] * table["valid"])
        if len(table):
            last = table.iloc[-1]
            self.time, self.delay = last["time"], now - last["timestamp"]
            self.probabilities = last.filter(regex=r"^p_\d+$").to_numpy(float)
            self.gains = last.filter(regex=r"^gain_\d+$").to_numpy(float)
            if self.sound:
                self.sound.mixer.aim(self.gains * self.steers, 0, self.control.settings, self._hop)
        return table

    def _table(self, decisions: Decisions) -> pd.DataFrame:
        gains = self.control.step(decisions.probabilities, decisions.valid)
        return decisions.to_frame().assign(
            **{f"gain_{k}": column for k, column in enumerate(gains.T, 1)},
            timestamp=self.aligner.timestamps(decisions.time),
        )

"""Replaying a recorded trial onto Lab Streaming Layer, in place of an amplifier."""

import math
import socket
import time
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field

from aadkit.core.channels import MICROVOLTS
from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.core.trial import Trial
from aadkit.live import lsl
from aadkit.live.sources import StreamDescription

_CHUNK_SECONDS = 0.02
_LINGER_SECONDS = 5.0
_EEG_ALONE_SECONDS = 5.0  # after which a reader of the EEG is taken to want no talkers


class ReplaySettings(Options):
    """How a trial is replayed. ``speed`` is a multiple of real time."""

    speed: float = Field(1.0, ge=0.1, le=100)


class Replay:
    """Offers a trial's EEG and talkers as LSL streams.

    Parameters
    ----------
    trial
        The trial.
    eeg
        The name of the EEG's stream.
    talkers
        The name of one stream that has all the talkers as channels, or a name for each talker.
    source_id
        By default it is the same in every run on a machine, so that readers follow a restart.
    """

    def __init__(
        self, trial: Trial, eeg: str, talkers: Sequence[str], source_id: str | None = None
    ) -> None:
        if len(talkers) not in (1, trial.talkers):
            raise InputError(
                f"{trial.info} has {trial.talkers} talkers, and --talker is given "
                f"{len(talkers)} times. Give it once, or once for each."
            )
        shortest = min(map(len, trial.streams))
        speech = [stream[:shortest] for stream in trial.streams]
        if len(talkers) == 1:
            speech = [np.hstack(speech)]
        if not trial.has_streams:
            speech, talkers = [], []
        self._signals = [(trial.eeg, trial.eeg_rate), *((s, trial.stream_rate) for s in speech)]
        self._duration = trial.duration
        channels = tuple(trial.channels)
        unit = "microvolts" if trial.unit == MICROVOLTS else trial.unit or "unknown"
        head = StreamDescription(
            *(eeg, trial.eeg_rate, len(channels), channels, tuple(trial.bads)),
            units=(unit,) * len(channels),
            kind="EEG",
        )
        source = source_id or f"aadkit-replay-{socket.gethostname()}"
        self._outlets = [lsl.Outlet(head, trial.eeg.dtype == np.float64, source)]
        for name, samples in zip(talkers, speech, strict=True):
            kind = "Audio" if trial.audio else "Features"
            stream = StreamDescription(name, trial.stream_rate, samples.shape[1], kind=kind)
            self._outlets.append(lsl.Outlet(stream, samples.dtype == np.float64, source))

    def play(self, speed: float, stopped: Callable[[], bool]) -> float:
        """Wait until the streams are read, and play. Returns the seconds played.

        Timestamps count the recording's own seconds, so above real speed they outrun the clock.
        """
        unread = time.monotonic()
        while not stopped() and not all(outlet.is_read for outlet in self._outlets):
            if not self._outlets[0].is_read:
                unread = time.monotonic()
            elif time.monotonic() - unread > _EEG_ALONE_SECONDS:
                break
            time.sleep(0.02)
        start, played = lsl.clock(), 0.0
        while played < self._duration and not stopped():
            until = min(played + _CHUNK_SECONDS * speed, self._duration)
            time.sleep(max(0.0, start + until / speed - lsl.clock()))
            for outlet, (samples, rate) in zip(self._outlets, self._signals, strict=True):
                first, last = math.ceil(played * rate), math.ceil(until * rate)
                chunk = samples[first:last]
                outlet.push(chunk, start + (first + np.arange(len(chunk))) / rate)
            played = until
        if not stopped():
            lsl.linger(self._outlets, _LINGER_SECONDS)
        return played

"""The engine, which turns chunks of EEG and speech into decisions.

Files and live streams both feed it. Each chunk passes the front end's stages and waits in a buffer
until a window is complete. The model then scores that window, and the tracker decides it.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aadkit.core import lazy
from aadkit.core.attention import Array, Attention, window_times
from aadkit.core.channels import Position
from aadkit.core.evidence import Decisions, Evidence
from aadkit.core.lazy import Signal
from aadkit.core.trial import Trial, TrialInfo
from aadkit.frontend.signals import Signals
from aadkit.models.base import Adapter, FittedModel
from aadkit.models.windows import score_windows, window_ends
from aadkit.pipeline.buffers import FeatureBuffer, TurnBuffer
from aadkit.pipeline.diagnostics import delay_of
from aadkit.pipeline.scorer import Scorer
from aadkit.trackers.base import Tracker

_NO_LABELS = Attention()
_RECALLED_SECONDS = 60.0  # of evidence, from which another tracker begins
_MAX_NOBODY = 0.95  # the probability of following nobody, above which EEG teaches nothing


class InputFormat(NamedTuple):
    """What an engine is fed.

    Attributes
    ----------
    channels
        The name of each column of the EEG.
    bads
        The names of the channels that are known to be bad.
    eeg_rate, stream_rate
        The sampling rates of the EEG and of the talkers, in Hz.
    talkers
        The number of talkers.
    info
        The names that the decisions carry.
    duration
        The seconds after which no window ends, if the end is known.
    positions
        Where a file says that the electrodes lie.
    """

    channels: Sequence[str]
    bads: Sequence[str]
    eeg_rate: float
    stream_rate: float
    talkers: int
    info: TrialInfo = TrialInfo("1", "1")
    duration: float = math.inf
    positions: Mapping[str, Position] | None = None

    @classmethod
    def of(cls, trial: Trial, talkers: int) -> "InputFormat":
        """Describe a trial, which is to be decoded among so many ``talkers``."""
        rates = trial.eeg_rate, trial.stream_rate
        return cls(
            trial.channels, trial.bads, *rates, talkers, trial.info, trial.duration, trial.positions
        )


@dataclass
class Adaptation:
    """What a decoder that learns without labels carries from one trial of a listener to the next.

    Attributes
    ----------
    adapter
        It refits the model, and holds the newest.
    tracker
        The tracker with its belief about the listener's delay.
    """

    adapter: Adapter
    tracker: Tracker


def _speech_buffers(scorer: Scorer, signal_format: InputFormat) -> list[FeatureBuffer]:
    """Make one buffer for all the talkers or one for each; none for a model without speech."""
    rate, width = signal_format.stream_rate, scorer.inputs.features
    chains = [
        scorer.frontend.speech_chains(signal_format.eeg_rate, rate).whole
        for _ in range(signal_format.talkers if width else 0)
    ]
    if chains and chains[0].takes_batches:
        return [FeatureBuffer(chains[0], rate, width, signal_format.talkers)]
    return [FeatureBuffer(chain, rate, width) for chain in chains]


class _Windows(NamedTuple):
    """Windows that are complete: the end of each in seconds, and as an index into the buffers."""

    times: Array
    ends: Array


_NO_WINDOWS = _Windows(np.zeros(0), np.zeros(0, int))


class Engine:
    """Decodes one trial from chunks of any size, which never change its output.

    The EEG and every talker start at the same moment. After that each may arrive at its own pace,
    and what runs ahead waits for the rest. The engine trusts its input, and may keep the arrays
    that it is given; ``Stream`` checks and copies a user's.

    Parameters
    ----------
    scorer
        The fitted front end and model, for which ``why_not_streamable`` must be empty.
    tracker
        The fitted tracker.
    signal_format
        The channels, rates and number of talkers that it is fed.
    adaptation
        If it is given, the model keeps learning from what is decoded.

    Attributes
    ----------
    detector
        The detector of bad channels, which knows the state of each electrode.
    windows_scored
        The number of windows that have been scored.
    """

    def __init__(
        self,
        scorer: Scorer,
        tracker: Tracker,
        signal_format: InputFormat,
        adaptation: Adaptation | None = None,
    ) -> None:
        rates = signal_format.eeg_rate, signal_format.stream_rate
        chains = scorer.frontend.eeg_chains(
            signal_format.channels, signal_format.bads, *rates, signal_format.positions
        )
        eeg = FeatureBuffer(chains.whole, signal_format.eeg_rate, len(signal_format.channels))
        self._buffers = [eeg, *_speech_buffers(scorer, signal_format)]
        self._turns = None
        if scorer.settings.conversations and scorer.inputs.features:
            streams = signal_format.stream_rate, signal_format.talkers
            self._turns = TurnBuffer(scorer.inputs, *streams, scorer.settings.window)
        self._scorer, self._tracker, self._format = scorer, tracker, signal_format
        self._adaptation, self._step = adaptation, tracker.start()
        self.detector, self.windows_scored = chains.detector, 0
        self._origin = 0  # the index, in the trial, of the first feature that is still held
        self._observed = 0  # the index up to which the adapter has seen the features
        self._belief = np.full(signal_format.talkers, 1 / signal_format.talkers)
        self._no_evidence = self._score(scorer.model, self._signals(), _NO_WINDOWS)
        self._undecided = self._no_evidence
        self._recent = deque[Evidence]()  # the parts that reach into the last minute

    @property
    def seconds(self) -> float:
        """The seconds of EEG that it has been fed."""
        return self._buffers[0].seconds

    def push(self, eeg: Array, speech: Sequence[Array]) -> Decisions:
        """Take the next samples, and return the decisions that they complete.

        Parameters
        ----------
        eeg : (time, channel)
            The next EEG, with NaN where samples were lost. It may be empty.
        speech
            The next (time, feature) samples of each talker; none for a model that reads no speech.
        """
        if not self._adaptation:
            return self._track(self.score(eeg, speech))
        if not (windows := self._buffer(eeg, speech)):
            return self._track(self._no_evidence)
        decisions = self._adapt(self._adaptation.adapter, self._signals(), windows)
        self._adaptation.tracker = self._tracker.carried(self._step)
        self._advance(windows)
        return decisions

    def score(self, eeg: Array, speech: Sequence[Array]) -> Evidence:
        """Take the next samples as ``push`` does, and return the evidence without tracking it."""
        if not (windows := self._buffer(eeg, speech)):
            return self._no_evidence
        evidence = self._score(self._scorer.model, self._signals(), windows)
        self._advance(windows)
        return evidence

    def change_tracker(self, tracker: Tracker) -> None:
        """Go on with another tracker that looks as far ahead, which first sees the last minute."""
        self._tracker, self._step = tracker, tracker.start()
        if self._recent:
            self._step(Evidence.join(list(self._recent)), False)

    def finish(self) -> Decisions:
        """End the trial, and return the decisions that a tracker with a lag has held back."""
        if self._adaptation:
            self._adaptation.adapter.update()
        return self._track(self._no_evidence, last=True)

    def _buffer(self, eeg: Array, speech: Sequence[Array]) -> _Windows | None:
        """Add samples to the buffers, and return the windows that they complete, if any."""
        chunks = [eeg, *speech]
        for buffer in self._buffers:
            buffer.add(chunks[: buffer.count])
            del chunks[: buffer.count]
        if self._turns:
            self._turns.add(speech)
        settings = self._scorer.settings
        seconds = min(self._format.duration, *(buffer.seconds for buffer in self._buffers))
        times = window_times(seconds, settings.window, settings.hop, self.windows_scored)
        if not len(times):
            return None
        for buffer in filter(None, [*self._buffers, self._turns]):
            buffer.process()
        ends = window_ends(times, settings) - self._origin
        count = ends.searchsorted(min(len(buffer.valid) for buffer in self._buffers), "right")
        return _Windows(times[:count], ends[:count]) if count else None

    def _signals(self) -> Signals:
        """Return the buffered features, as far as the EEG and every talker have come."""
        eeg, *talkers = self._buffers
        count = min(len(buffer.valid) for buffer in self._buffers)
        valid, speech = eeg.valid[:count], np.zeros((count, self._format.talkers, 0), np.float32)
        for buffer in talkers:
            valid = valid & buffer.valid[:count]
        if talkers:
            speech = np.concatenate([buffer.features[:count] for buffer in talkers], axis=1)
        rate, info = self._scorer.settings.frontend.rate, self._format.info
        samples, turns = eeg.features[:count, 0], self._turns.turns if self._turns else None
        return Signals(samples, speech, valid, rate, count / rate, _NO_LABELS, info, turns=turns)

    def _score(self, model: FittedModel, signals: Signals, windows: _Windows) -> Evidence:
        return score_windows(model, self._scorer.settings, signals, *windows)

    def _advance(self, windows: _Windows) -> None:
        """Count these windows as scored, and drop the features that no later window needs."""
        needed = self._scorer.settings.samples + self._scorer.model.past
        unneeded = max(0, int(windows.ends[-1]) - needed)
        self.windows_scored += len(windows.ends)
        self._origin += unneeded
        for buffer in self._buffers:
            buffer.drop(unneeded)
        if self._turns:
            self._turns.pass_to(windows.times[-1])

    def _track(self, evidence: Evidence, last: bool = False) -> Decisions:
        """Give the tracker new evidence. One that looks ahead answers for older windows."""
        waiting = Evidence.join([self._undecided, evidence]) if len(self._undecided) else evidence
        if len(evidence) or (last and len(waiting)):
            self._remember(evidence)
            output = self._step(evidence, last)
        else:
            output = np.zeros((0, evidence.talkers + len(self._tracker.reports(evidence))))
        self._undecided = self._no_evidence
        if self._tracker.lookahead and not last:
            waiting, self._undecided = waiting[: len(output)], waiting[len(output) :]
        return self._tracker.decisions(waiting, output)

    def _remember(self, evidence: Evidence) -> None:
        """Keep enough evidence for ``change_tracker``."""
        if len(evidence):
            self._recent.append(evidence)
            oldest = evidence.time[-1] - _RECALLED_SECONDS - self._tracker.lookahead
            while self._recent[0].time[-1] < oldest:
                self._recent.popleft()

    def _adapt(self, adapter: Adapter, signals: Signals, windows: _Windows) -> Decisions:
        """Decide window by window, because each may change the model that scores the next."""
        parts = []
        for n, end in enumerate(windows.ends):
            window = _Windows(windows.times[n : n + 1], windows.ends[n : n + 1])
            parts.append(self._track(self._score(adapter.model, signals, window)))
            rows = np.arange(self._observed - self._origin, end)
            adapter.observe(*_compensate_delay(signals, rows, parts[-1]), self._belief)
            self._observed, self._belief = end + self._origin, parts[-1].group_probabilities[0]
        return Decisions.join(parts)


def _compensate_delay(signals: Signals, rows: Array, last: Decisions) -> tuple[Array, Array, Array]:
    """Return these rows of EEG, speech and validity, with the side that is early held back.

    A model that learned the delay as part of the response would leave the tracker's belief in that
    delay wrong.
    """
    delay = delay_of(last)
    late = round(delay.seconds * signals.rate) if delay else 0
    eeg, speech = rows + min(late, 0), rows - max(late, 0)
    listening = last.extras.get("nobody", np.zeros(1))[0] < _MAX_NOBODY
    valid = (np.minimum(eeg, speech) >= 0) & listening
    eeg, speech = np.maximum(eeg, 0), np.maximum(speech, 0)
    valid &= signals.valid[eeg]
    return lazy.read_all(signals.eeg)[eeg], lazy.read_all(signals.speech)[speech], valid


def trial_chunks(trial: Trial, with_speech: bool) -> Iterator[tuple[Array, list[Array]]]:
    """Read a trial for an engine, in chunks that each cover the same seconds of every signal.

    Yields
    ------
    eeg : (time, channel)
        The next EEG.
    speech
        The next (time, feature) samples of each talker, if they are asked for ``with_speech``.
    """
    signals = [(trial.eeg_source, trial.eeg_rate)]
    signals += [(stream, trial.stream_rate) for stream in trial.stream_sources if with_speech]
    step = lazy.BLOCK_BYTES / max(signal.nbytes / len(signal) * rate for signal, rate in signals)

    def chunk(signal: Signal, rate: float, n: int) -> Array:
        return signal[round(n * step * rate) : round((n + 1) * step * rate)]

    # A stage may give its last outputs only once it has some input from after the end.
    for n in range(math.ceil((trial.duration + 1) / step)):
        eeg, *speech = (chunk(signal, rate, n) for signal, rate in signals)
        yield eeg, speech

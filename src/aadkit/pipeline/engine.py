"""The engine, which turns chunks of EEG and speech into decisions.

Files and live streams both feed it. Each chunk passes the front end's stages and waits in a buffer
until a window is complete. The model then scores that window, and the tracker decides it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aadkit.core import lazy
from aadkit.core.attention import Array, Attention, window_times
from aadkit.core.evidence import Decisions, Evidence
from aadkit.core.lazy import Signal
from aadkit.core.trial import Trial, TrialInfo
from aadkit.frontend.signals import Signals, stack_talkers
from aadkit.frontend.stage import Chain, Chunk
from aadkit.models.base import Adapter, FittedModel
from aadkit.models.windows import score_windows, window_ends
from aadkit.pipeline.diagnostics import delay_of
from aadkit.pipeline.scorer import Scorer
from aadkit.trackers.base import Tracker

_NO_LABELS = Attention()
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
    """

    channels: Sequence[str]
    bads: Sequence[str]
    eeg_rate: float
    stream_rate: float
    talkers: int
    info: TrialInfo = TrialInfo("1", "1")
    duration: float = math.inf

    @classmethod
    def of(cls, trial: Trial, talkers: int) -> "InputFormat":
        """Describe a trial, which is to be decoded among so many ``talkers``."""
        rates = trial.eeg_rate, trial.stream_rate
        return cls(trial.channels, trial.bads, *rates, talkers, trial.info, trial.duration)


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


class _FeatureBuffer:
    """Holds one signal's raw samples until a window is due, and its features while one needs them.

    The stages then run once a hop, however small the chunks are.
    """

    def __init__(self, chain: Chain, rate: float, width: int) -> None:
        self._chain, self._rate = chain, rate
        self._raw: list[Array] = []
        self._received = 0
        self.features = np.zeros((0, chain.columns(width)), np.float32)
        self.valid = np.zeros(0, bool)

    @property
    def seconds(self) -> float:
        return self._received / self._rate

    def add(self, samples: Array) -> None:
        if len(samples):
            self._raw.append(samples)
            self._received += len(samples)

    def process(self) -> None:
        if self._raw:
            raw, self._raw = np.concatenate(self._raw) if self._raw[1:] else self._raw[0], []
            chunks = [self._chain.process(Chunk.of(block)) for block in lazy.read_blocks(raw)]
            features = [self.features, *(chunk.samples for chunk in chunks)]
            self.features = np.concatenate(features, dtype=np.float32)
            self.valid = np.concatenate([self.valid, *(chunk.valid for chunk in chunks)])

    def drop(self, count: int) -> None:
        self.features, self.valid = self.features[count:], self.valid[count:]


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
    layout
        The channels, rates and number of talkers that it is fed.
    adaptation
        If it is given, the model keeps learning from what is decoded.

    Attributes
    ----------
    detector
        The detector of bad channels, which knows the state of each electrode.
    windows
        The number of windows that have been scored.
    """

    def __init__(
        self,
        scorer: Scorer,
        tracker: Tracker,
        layout: InputFormat,
        adaptation: Adaptation | None = None,
    ) -> None:
        frontend, rates = scorer.frontend, (layout.eeg_rate, layout.stream_rate)
        chains = frontend.eeg_chains(layout.channels, layout.bads, *rates)
        self._buffers = [_FeatureBuffer(chains.whole, layout.eeg_rate, len(layout.channels))]
        for _ in range(layout.talkers if (width := scorer.inputs.features) else 0):
            chain = frontend.speech_chains(*rates).whole
            self._buffers.append(_FeatureBuffer(chain, layout.stream_rate, width))
        self._scorer, self._tracker, self._layout = scorer, tracker, layout
        self._adaptation, self._step = adaptation, tracker.start()
        self.detector, self.windows = chains.detector, 0
        self._origin = 0  # the index, in the trial, of the first feature that is still held
        self._observed = 0  # the index up to which the adapter has seen the features
        self._belief = np.full(layout.talkers, 1 / layout.talkers)
        self._no_evidence = self._score(scorer.model, self._signals(), np.zeros(0))
        self._undecided = self._no_evidence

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
        if not len(times := self._buffer(eeg, speech)):
            return self._track(self._no_evidence)
        decisions = self._adapt(self._adaptation.adapter, self._signals(), times)
        self._adaptation.tracker = self._tracker.carried(self._step)
        self._advance(times)
        return decisions

    def score(self, eeg: Array, speech: Sequence[Array]) -> Evidence:
        """Take the next samples as ``push`` does, and return the evidence without tracking it."""
        if not len(times := self._buffer(eeg, speech)):
            return self._no_evidence
        evidence = self._score(self._scorer.model, self._signals(), times)
        self._advance(times)
        return evidence

    def finish(self) -> Decisions:
        """End the trial, and return the decisions that a tracker with a lag has held back."""
        if self._adaptation:
            self._adaptation.adapter.update()
        return self._track(self._no_evidence, last=True)

    def _buffer(self, eeg: Array, speech: Sequence[Array]) -> Array:
        """Add samples to the buffers, and return the end times of the windows that are complete."""
        for buffer, samples in zip(self._buffers, [eeg, *speech], strict=True):
            buffer.add(samples)
        settings = self._scorer.settings
        seconds = min(self._layout.duration, *(buffer.seconds for buffer in self._buffers))
        if not len(times := window_times(seconds, settings.window, settings.hop, self.windows)):
            return times
        for buffer in self._buffers:
            buffer.process()
        return times[self._ends(times) <= min(len(buffer.valid) for buffer in self._buffers)]

    def _ends(self, times: Array) -> Array:
        """Return the index in the buffers that lies just past each window."""
        return window_ends(times, self._scorer.settings) - self._origin

    def _signals(self) -> Signals:
        """Return the buffered features, as far as the EEG and every talker have come."""
        eeg, *talkers = self._buffers
        count = min(len(buffer.valid) for buffer in self._buffers)
        valid = eeg.valid[:count]
        for talker in talkers:
            valid = valid & talker.valid[:count]
        speech = stack_talkers([t.features for t in talkers], count, self._layout.talkers)
        rate, info = self._scorer.settings.frontend.rate, self._layout.info
        return Signals(eeg.features[:count], speech, valid, rate, count / rate, _NO_LABELS, info)

    def _score(self, model: FittedModel, signals: Signals, times: Array) -> Evidence:
        return score_windows(model, self._scorer.settings, signals, times, self._ends(times))

    def _advance(self, times: Array) -> None:
        """Count these windows as scored, and drop the features that no later window needs."""
        needed = self._scorer.settings.samples + self._scorer.model.past
        unneeded = max(0, int(self._ends(times)[-1]) - needed)
        self.windows, self._origin = self.windows + len(times), self._origin + unneeded
        for buffer in self._buffers:
            buffer.drop(unneeded)

    def _track(self, evidence: Evidence, last: bool = False) -> Decisions:
        """Give the tracker new evidence. One that looks ahead answers for older windows."""
        waiting = Evidence.join([self._undecided, evidence]) if len(self._undecided) else evidence
        if len(evidence) or (last and len(waiting)):
            output = self._step(evidence, last)
        else:
            output = np.zeros((0, evidence.talkers + len(self._tracker.reports(evidence))))
        self._undecided = self._no_evidence
        if self._tracker.lookahead and not last:
            waiting, self._undecided = waiting[: len(output)], waiting[len(output) :]
        return self._tracker.decisions(waiting, output)

    def _adapt(self, adapter: Adapter, signals: Signals, times: Array) -> Decisions:
        """Decide window by window, because each may change the model that scores the next."""
        parts = []
        for n, end in enumerate(self._ends(times)):
            parts.append(self._track(self._score(adapter.model, signals, times[n : n + 1])))
            rows = np.arange(self._observed - self._origin, end)
            adapter.observe(*_compensate_delay(signals, rows, parts[-1]), self._belief)
            self._observed, self._belief = end + self._origin, parts[-1].probabilities[0]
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

"""Decoding as the samples arrive, with the same stages that decode a file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np

from aadkit.core import limits
from aadkit.core.arguments import as_list, as_names, as_numbers, check_rate, refuse
from aadkit.core.attention import Array, Attention, window_times
from aadkit.core.display import counted, first_few, html_card
from aadkit.core.errors import InputError
from aadkit.core.evidence import Decisions, Evidence
from aadkit.core.trial import TrialInfo
from aadkit.frontend.bad_channels import judge_in
from aadkit.frontend.signals import Signals, stack_talkers
from aadkit.frontend.stage import Chain
from aadkit.models.base import Adapter
from aadkit.models.windows import score_windows, window_ends
from aadkit.pipeline.diagnostics import delay_of
from aadkit.pipeline.scorer import Scorer
from aadkit.trackers.base import Tracker

_UNNAMED = TrialInfo("1", "1")
_TEACHES_NOTHING = 0.95  # the probability that the EEG follows nobody


def reasons_not_streamable(scorer: Scorer, tracker: Tracker) -> list[str]:
    """What keeps these parts from taking chunks, each with its remedy."""
    inputs = scorer.inputs
    rates = (inputs.eeg_rate, inputs.stream_rate)
    chains = [
        scorer.frontend.eeg_chain(inputs.channels, (), *rates),
        scorer.frontend.speech_chain(*rates),
    ]
    causes = [
        stage.why_not_streamable
        for chain in chains
        for stage in chain.stages
        if stage.why_not_streamable
    ]
    if not scorer.learner.model.family.streams:
        causes.append("its model scores whole trials, so choose one that streams")
    if math.isinf(tracker.lookahead):
        causes.append("its tracker waits for the end, so use hmm-lag")
    return list(dict.fromkeys(causes))


@dataclass
class Adaptation:
    """What an adapting decoder's streams pass on, from one trial of a listener to the next."""

    adapter: Adapter
    tracker: Tracker


def checked(chunk: Array | None, name: str, width: int) -> Array:
    """A (time, width) copy, since callers often reuse their buffers."""
    samples = as_numbers(f"A chunk of {name}", [] if chunk is None else chunk).copy()
    if samples.size == 0 or (samples.ndim == 1 and width == 1):
        samples = samples.reshape(-1, width)
    if samples.ndim != 2 or samples.shape[1] != width:
        raise InputError(
            f"A chunk of {name} has shape {samples.shape}. Give numbers as (time, {width})."
        )
    return samples


class _Input:
    """One signal: raw samples wait until a window is due, and features until none needs them."""

    def __init__(self, name: str, chain: Chain, rate: float, width: int) -> None:
        self._name, self._chain, self._rate, self._width = name, chain, rate, width
        self._waiting: list[Array] = []
        self._received = 0
        self.features, self.valid = chain(np.zeros((0, width)))

    @property
    def seconds(self) -> float:
        return self._received / self._rate

    def checked(self, chunk: Array | None) -> Array:
        return checked(chunk, self._name, self._width)

    def add(self, samples: Array) -> None:
        if len(samples):
            self._waiting.append(samples)
            self._received += len(samples)

    def process(self) -> None:
        if self._waiting:
            features, valid = self._chain(np.concatenate(self._waiting))
            self.features = np.concatenate([self.features, features])
            self.valid = np.concatenate([self.valid, valid])
            self._waiting = []

    def drop(self, count: int) -> None:
        self.features, self.valid = self.features[count:], self.valid[count:]


class Stream:
    """One trial, decoded piece by piece. ``Decoder.stream`` makes it.

    The EEG and every talker start at the same moment. After that each may arrive at its own pace,
    in chunks of any size; what runs ahead waits for the rest. A decoder that reads no speech
    waits only for the EEG.
    """

    def __init__(
        self,
        scorer: Scorer,
        tracker: Tracker,
        adaptation: Adaptation | None = None,
        *,
        channels: Sequence[str] | None = None,
        bads: Sequence[str] = (),
        eeg_rate: float | None = None,
        stream_rate: float | None = None,
        talkers: int | None = None,
    ) -> None:
        frontend, inputs = scorer.frontend, scorer.inputs
        channels = inputs.recorded if channels is None else as_names("channels", channels)
        eeg_rate = check_rate("eeg_rate", inputs.eeg_rate if eeg_rate is None else eeg_rate)
        stream_rate = inputs.stream_rate if stream_rate is None else stream_rate
        stream_rate = check_rate("stream_rate", stream_rate)
        talkers = inputs.talkers if talkers is None else talkers
        if not (isinstance(talkers, int | np.integer) and 2 <= talkers <= limits.TALKERS):
            refuse("talkers", talkers, f"their number, from 2 to {limits.TALKERS}")
        if causes := reasons_not_streamable(scorer, tracker):
            raise InputError(
                f"This decoder cannot run on a stream: {'; '.join(causes)}. Then fit it again."
            )
        chain = frontend.eeg_chain(channels, as_names("bads", bads), eeg_rate, stream_rate)
        self._inputs = [_Input("EEG", chain, eeg_rate, len(channels))]
        for _ in range(talkers if inputs.features else 0):
            speech = frontend.speech_chain(eeg_rate, stream_rate)
            self._inputs.append(_Input("speech", speech, stream_rate, inputs.features))
        self._scorer, self._tracker, self._adaptation = scorer, tracker, adaptation
        self._judge, self._talkers = judge_in(chain), talkers
        self._stream_rate = stream_rate
        self._step = tracker.start()
        self._windows = 0  # scored so far
        self._origin = 0  # the index, in the trial, of the first feature that is still held
        self._observed, self._belief = 0, np.full(talkers, 1 / talkers)
        self._finished = False
        nothing = np.zeros(0, int)
        self._nothing = score_windows(
            scorer.model, scorer.settings, self._signals(), nothing * 1.0, nothing
        )
        self._undecided = self._nothing

    def push(self, eeg: Array | None, speech: Sequence[Array | None] | None = None) -> Decisions:
        """Take the next EEG (time, channel) and one chunk for each talker, and return the new
        decisions, if any. A chunk may be empty or None. Put NaN where samples were lost.
        A decoder that reads no speech needs none, and ignores any."""
        if self._finished:
            raise InputError("This stream is finished. Start another with decoder.stream().")
        takes = "a list with one chunk for each talker"
        speech = as_list("speech", speech, takes) if self._scorer.inputs.features else []
        if len(speech) != len(self._inputs) - 1:
            raise InputError(
                f"There are {len(speech)} speech chunks for {len(self._inputs) - 1} talkers. "
                "Give a list with one for each, or start the stream with talkers=."
            )
        chunks = [i.checked(chunk) for i, chunk in zip(self._inputs, [eeg, *speech], strict=True)]
        for source, chunk in zip(self._inputs, chunks, strict=True):
            source.add(chunk)
        settings = self._scorer.settings
        seconds = min(source.seconds for source in self._inputs)
        times = window_times(seconds, settings.window, settings.hop, self._windows)
        if not len(times):
            return self._decide(self._nothing, last=False)
        for source in self._inputs:
            source.process()
        signals, ends = self._signals(), window_ends(times, settings) - self._origin
        whole = ends <= len(signals.valid)
        times, ends = times[whole], ends[whole]
        if self._adaptation and len(times):
            decisions = self._adapt(self._adaptation.adapter, signals, times, ends)
            self._adaptation.tracker = self._tracker.carried(self._step)
        else:
            evidence = score_windows(self._scorer.model, settings, signals, times, ends)
            decisions = self._decide(evidence, last=False)
        self._windows += len(times)
        if len(ends):
            done = max(0, int(ends[-1]) - settings.samples - self._scorer.model.past)
            self._origin += done
            for source in self._inputs:
                source.drop(done)
        return decisions

    def finish(self) -> Decisions:
        """End the trial, and return what a tracker with a lag has still held back."""
        self._finished = True
        if self._adaptation:
            self._adaptation.adapter.update()
        return self._decide(self._nothing, last=True)

    @property
    def faulty(self) -> tuple[str, ...]:
        """The electrodes that were being rebuilt from the others at the last decision."""
        return tuple(compress(self._scorer.inputs.channels, self._judge.faulty))

    @property
    def rebuilt(self) -> Array:
        """For each of the decoder's channels, the share of the time so far that it was rebuilt."""
        return self._judge.rebuilt_share

    def __repr__(self) -> str:
        state = "finished" if self._finished else "open"
        return f"<Stream of {self._scorer.learner.model.label}, {state}: {self._progress()}>"

    def _repr_html_(self) -> str:
        facts = {
            "Model": self._scorer.learner.model.label,
            "So far": self._progress(),
            "Being rebuilt": first_few(self.faulty) or "no electrode",
        }
        return html_card("Stream, finished" if self._finished else "Stream", facts)

    def _progress(self) -> str:
        return f"{self._inputs[0].seconds:g} s of EEG, {counted(self._windows, 'window')}"

    def _signals(self) -> Signals:
        eeg, *talkers = self._inputs
        count = min(len(source.valid) for source in self._inputs)
        speech = stack_talkers([talker.features for talker in talkers], count, self._talkers)
        valid = reduce(np.logical_and, (source.valid[:count] for source in self._inputs))
        rate = self._scorer.settings.frontend.rate
        return Signals(
            eeg.features[:count], speech, valid, rate, count / rate, Attention(), _UNNAMED
        )

    def _decide(self, evidence: Evidence, last: bool) -> Decisions:
        waiting, held = evidence, self._undecided
        if len(held):
            waiting = replace(
                self._nothing,
                time=np.concatenate([held.time, evidence.time]),
                valid=np.concatenate([held.valid, evidence.valid]),
            )
        if len(evidence) or last:
            output = self._step(evidence, last)
        else:
            output = np.zeros((0, evidence.talkers + len(self._tracker.reports(evidence))))
        self._undecided = self._nothing
        if len(output) < len(waiting):
            waiting, self._undecided = waiting[: len(output)], waiting[len(output) :]
        return self._tracker.decisions(waiting, output)

    def _adapt(self, adapter: Adapter, signals: Signals, times: Array, ends: Array) -> Decisions:
        """Window by window, because each may change the model that scores the next."""
        parts = []
        for n, end in enumerate(ends):
            start = max(0, end - self._scorer.settings.samples - adapter.model.past)
            recent = signals.between(start, end)
            evidence = score_windows(
                adapter.model,
                self._scorer.settings,
                recent,
                times[n : n + 1],
                ends[n : n + 1] - start,
            )
            parts.append(self._decide(evidence, last=False))
            rows = np.arange(self._observed - self._origin, end)
            adapter.observe(*_lined_up(signals, rows, parts[-1]), self._belief)
            self._observed, self._belief = end + self._origin, parts[-1].probabilities[0]
        return Decisions.join(parts)


def _lined_up(signals: Signals, rows: Array, decided: Decisions) -> tuple[Array, Array, Array]:
    """These rows of EEG, speech and validity, with the side that is early held back. A model that
    learned the delay as part of the response would leave the tracker's belief in it wrong."""
    delay = delay_of(decided)
    late = round(delay.seconds * signals.rate) if delay else 0
    eeg, speech = rows + min(late, 0), rows - max(late, 0)
    listening = decided.extras.get("nobody", np.zeros(1))[0] < _TEACHES_NOTHING
    valid = (np.minimum(eeg, speech) >= 0) & listening
    eeg, speech = np.maximum(eeg, 0), np.maximum(speech, 0)
    return signals.eeg[eeg], signals.speech[speech], valid & signals.valid[eeg]

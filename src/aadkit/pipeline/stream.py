"""The streaming interface for users: it checks their chunks, and feeds the engine and renderer."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from aadkit.audio.gain import GainSettings
from aadkit.audio.panning import BinauralPanner
from aadkit.audio.renderer import Renderer
from aadkit.audio.separation.base import Scene
from aadkit.audio.separation.guarded import GuardedSeparator, choose_separator
from aadkit.core import limits
from aadkit.core.arguments import as_list, as_names, as_numbers, check_rate, refuse
from aadkit.core.attention import Array
from aadkit.core.channels import check_unique, fold_case
from aadkit.core.display import counted, first_few, html_card
from aadkit.core.errors import InputError, error_context
from aadkit.core.evidence import Decisions
from aadkit.core.trial import AUDIO_RATE, check_places
from aadkit.frontend.inputs import Inputs
from aadkit.pipeline.engine import Adaptation, Engine, InputFormat
from aadkit.pipeline.scorer import Scorer
from aadkit.trackers.base import Tracker


def reasons_not_streamable(scorer: Scorer, tracker: Tracker) -> list[str]:
    """List what keeps these parts from deciding as samples arrive, each with its remedy."""
    reasons = list(scorer.why_not_streamable)
    if math.isinf(tracker.lookahead):
        reasons.append("its tracker waits for the end, so use hmm-lag")
    return reasons


def check_takes_sound(inputs: Inputs) -> None:
    """Refuse to give sound to a decoder that was fitted on ready features."""
    if inputs.features and not inputs.audio:
        raise InputError(
            "This decoder was fitted on ready features, and cannot take sound. Fit one on the "
            "talkers' sound files."
        )


def input_format(
    inputs: Inputs,
    channels: Sequence[str] | None = None,
    bads: Sequence[str] = (),
    eeg_rate: float | None = None,
    stream_rate: float | None = None,
    talkers: int | None = None,
) -> InputFormat:
    """Check the arguments of ``Decoder.stream``. Any that is None is as in the training."""
    talkers = inputs.talkers if talkers is None else talkers
    if not (isinstance(talkers, int | np.integer) and 2 <= talkers <= limits.TALKERS):
        refuse("talkers", talkers, f"their number, from 2 to {limits.TALKERS}")
    channels = inputs.recorded if channels is None else as_names("channels", channels)
    with error_context("The argument channels"):
        check_unique(inputs.channels, channels)
    bads = as_names("bads", bads)
    if unknown := [name for name in bads if name.casefold() not in fold_case(channels)]:
        raise InputError(f"The bad channels {unknown} are not among: {', '.join(channels)}.")
    eeg_rate = check_rate("eeg_rate", inputs.eeg_rate if eeg_rate is None else eeg_rate)
    rate = check_rate("stream_rate", inputs.stream_rate if stream_rate is None else stream_rate)
    if inputs.audio and rate < min(AUDIO_RATE, inputs.stream_rate):
        raise InputError(
            f"stream_rate is {rate:g} Hz, and the model was fitted on audio at "
            f"{inputs.stream_rate:g} Hz. Give it each talker's waveform, not an envelope."
        )
    return InputFormat(channels, bads, eeg_rate, rate, talkers)


class Stream:
    """One trial that is decoded as its samples arrive. ``Decoder.stream`` makes it.

    The EEG and every talker start at the same moment. After that each may arrive at its own pace,
    in chunks of any size, and what runs ahead waits for the rest. A decoder that reads no speech
    waits only for the EEG.
    """

    def __init__(
        self,
        scorer: Scorer,
        tracker: Tracker,
        signal_format: InputFormat,
        adaptation: Adaptation | None = None,
    ) -> None:
        if reasons := reasons_not_streamable(scorer, tracker):
            raise InputError(
                f"This decoder cannot run on a stream: {'; '.join(reasons)}. Then fit it again."
            )
        self._engine = Engine(scorer, tracker, signal_format, adaptation)
        self._scorer, self._format, self._finished = scorer, signal_format, False

    def push(self, eeg: Array | None, speech: Sequence[Array | None] | None = None) -> Decisions:
        """Take the next samples, and return the decisions that they complete, if any.

        Parameters
        ----------
        eeg : (time, channel) or None
            The next EEG, with NaN where samples were lost. It may be empty.
        speech
            One chunk for each talker: a waveform (time,), features (time, feature), or None. A
            decoder that reads no speech needs none, and ignores any.
        """
        eeg, width = self._checked_eeg(eeg), self._scorer.inputs.features
        return self._engine.push(eeg, self._checked_speech(speech, width) if width else [])

    def change_tracker(self, tracker: Tracker) -> None:
        """Go on with a variant of the tracker, whose belief comes from the last minute's scores."""
        self._engine.change_tracker(tracker)

    def finish(self) -> Decisions:
        """End the trial, and return the decisions that a tracker with a lag has held back."""
        self._finished = True
        return self._engine.finish()

    @property
    def faulty(self) -> tuple[str, ...]:
        """The electrodes that were being interpolated from the others at the last decision."""
        return tuple(compress(self._scorer.inputs.channels, self._engine.detector.faulty))

    def _checked_eeg(self, eeg: Array | None) -> Array:
        if self._finished:
            raise InputError("This stream is finished. Start another with decoder.stream().")
        return _checked(eeg, "EEG", len(self._format.channels))

    def _checked_speech(self, speech: Any, width: int) -> list[Array]:
        chunks = as_list("speech", speech, "a list with one chunk for each talker")
        if len(chunks) != self._format.talkers:
            raise InputError(
                f"There are {len(chunks)} speech chunks for {self._format.talkers} talkers. "
                "Give a list with one for each, or start the stream with talkers=."
            )
        return [_checked(chunk, "speech", width) for chunk in chunks]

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
        return (
            f"{self._engine.seconds:g} s of EEG, {counted(self._engine.windows_scored, 'window')}"
        )


class SteeredStream(Stream):
    """A stream that also gives the gains, and the sound that the listener is to hear.

    A gain starts to move at its decision's time, or when the EEG for it has come if that is later.
    ``Decoder.stream`` explains the parameters.

    Attributes
    ----------
    gains : (decision, talker)
        The gains in dB for the decisions that the last ``push`` returned.
    sound : (time, ear)
        The steered sound for the samples that the last ``push`` took. It has one ear for talkers
        without places, and none for streams that are features. It fades in over its first second.
    """

    def __init__(
        self,
        scorer: Scorer,
        tracker: Tracker,
        signal_format: InputFormat,
        adaptation: Adaptation | None,
        *,
        settings: GainSettings,
        microphones: int | None,
        separator: Any,
        places: Sequence[float],
    ) -> None:
        super().__init__(scorer, tracker, signal_format, adaptation)
        rate, talkers = signal_format.stream_rate, signal_format.talkers
        self._source: GuardedSeparator | BinauralPanner
        if microphones is not None or len(places):
            check_takes_sound(scorer.inputs)
        if microphones is None:
            self._source = BinauralPanner(check_places(places, talkers), rate, talkers)
        else:
            self._source = GuardedSeparator(choose_separator(separator), rate, microphones, talkers)
        self._audible = bool(microphones or len(places) or scorer.inputs.audio)
        self._microphones, self._renderer = microphones, Renderer(rate, talkers)
        self._renderer.start_control(settings, scorer.settings.hop)
        self._ahead = [np.zeros((0, 1))] * talkers  # of talkers who came faster than the others
        self.gains, self.sound = np.zeros((0, talkers)), np.zeros((0, 0))

    @property
    def scene(self) -> Scene:
        """Where the talkers are, and how well they are separated."""
        return self._source.scene

    def push(self, eeg: Array | None, speech: Any = None) -> Decisions:
        """Take the next samples as ``Stream.push`` does, and set ``gains`` and ``sound``.

        With microphones, ``speech`` is their next (time, microphone) chunk.
        """
        eeg, width = self._checked_eeg(eeg), self._scorer.inputs.features
        if self._microphones:
            sound = _checked(speech, "the microphones", self._microphones)
            talkers = self._source(sound)
            speech = np.hsplit(self._source.decoder_input(sound, talkers), self._format.talkers)
        elif self._audible:
            speech = self._checked_speech(speech, 1)
            talkers = self._source(self._common_part(speech))
        else:
            speech = self._checked_speech(speech, width) if width else []
            talkers = np.zeros((0, 0, 0))
        decisions = self._engine.push(eeg, speech if width else [])
        self.gains = self._renderer.set_targets(decisions, at_once=not self._audible)
        self.sound = self._renderer.render(talkers)
        return decisions

    def finish(self) -> Decisions:
        """End the trial as ``Stream.finish`` does, and set the ``gains`` of those decisions."""
        decisions = super().finish()
        self.gains, self.sound = self._renderer.set_targets(decisions), self.sound[:0]
        return decisions

    def _common_part(self, speech: Sequence[Array]) -> Array:
        """Return the (time, talker) sound that has come of every talker, and keep the rest."""
        talkers = [np.concatenate(pair) for pair in zip(self._ahead, speech, strict=True)]
        count = min(map(len, talkers))
        self._ahead = [talker[count:] for talker in talkers]
        return np.hstack([talker[:count] for talker in talkers])


def _checked(chunk: Array | None, name: str, width: int) -> Array:
    """Return a (time, width) copy of a user's chunk, since callers often reuse their buffers."""
    samples = as_numbers(f"A chunk of {name}", [] if chunk is None else chunk).copy()
    if samples.size == 0 or (samples.ndim == 1 and width == 1):
        samples = samples.reshape(-1, width)
    if samples.ndim != 2 or samples.shape[1] != width:
        raise InputError(
            f"A chunk of {name} has shape {samples.shape}. Give numbers as (time, {width})."
        )
    return samples

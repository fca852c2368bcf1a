"""The whole front end: chains of stages for the EEG and for each talker, from Trial to Signals."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array, sample_count
from aadkit.core.channels import Position
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import lazy_slice, map_rows, read_if_small
from aadkit.core.trial import GIVE_STREAMS, Trial
from aadkit.frontend.eeg import EegChains, eeg_chains
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import Inputs, describe_streams, nominal_amplitudes_in
from aadkit.frontend.interpolation import fit_precision, spatial_sums
from aadkit.frontend.resample import common_delay
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.signals import Signals, stack_talkers
from aadkit.frontend.speech.conversations import find_turns
from aadkit.frontend.speech.feature import NO_SPEECH, PASS_THROUGH, Feature, StreamFormat
from aadkit.frontend.stage import Chain, Chunk, MaskedSignal
from aadkit.store.arrays import Arrays, nest, unnest

# Where a model file keeps what was learned for the EEG, and for the speech.
_PRECISION, _SPEECH = "rebuild/precision", "projection"


class SpeechChains(NamedTuple):
    """One talker's stages: the ``head``, and then the ``tail``, which is learned in the fold."""

    head: Chain
    tail: Chain

    @property
    def whole(self) -> Chain:
        """All the stages, from the talker's stream to what a model reads."""
        return self.head + self.tail


@dataclass(frozen=True, eq=False)
class Frontend:
    """Describes the preprocessing of one model, and makes fresh stages for each recording.

    It holds no signal and no filter state. The engine runs its chains on chunks, ``run`` on a whole
    trial, and the feature store on many trials whose intermediate results it keeps.

    Attributes
    ----------
    settings
        The working rate, the pass band and the other choices of the user.
    inputs
        The channels, reference and kind of stream that the model reads. With no
        ``inputs.features``, any streams are ignored and only count the talkers.
    feature
        The speech feature that was asked for.
    learned
        The arrays that were estimated from training trials.
    device
        The torch device for a feature that has a network. No output depends on it.
    """

    settings: FrontendSettings
    inputs: Inputs
    feature: Feature
    learned: Arrays = field(default_factory=dict)
    device: str = "cpu"

    def eeg_chains(
        self,
        channels: Sequence[str],
        bads: Sequence[str],
        eeg_rate: float,
        stream_rate: float,
        positions: Mapping[str, Position] | None = None,
    ) -> EegChains:
        """Make fresh stages for one recording's EEG.

        Parameters
        ----------
        channels
            The name of each column of the recording.
        bads
            The names of the channels that are known to be bad.
        eeg_rate, stream_rate
            The recording's rates in Hz. Both set the delay that keeps EEG and speech aligned.
        positions
            Where its file says that its electrodes lie.
        """
        return eeg_chains(
            self.settings,
            self.inputs,
            self.learned.get(_PRECISION),
            channels=channels,
            bads=bads,
            positions=positions,
            rate=eeg_rate,
            delay=self.delay(eeg_rate, stream_rate),
        )

    def speech_chains(self, eeg_rate: float, stream_rate: float) -> SpeechChains:
        """Make fresh stages for one talker of a recording with these rates in Hz."""
        feature, stream = self.used_feature, self.stream_format(eeg_rate, stream_rate)
        tail = feature.tail(stream, unnest(_SPEECH, self.learned)) if feature.tail else []
        return SpeechChains(Chain(feature.stages(stream)), Chain(tail))

    def run(self, trial: Trial, speech_heads: Sequence[MaskedSignal] | None = None) -> Signals:
        """Preprocess a whole trial, which also works with stages that look ahead.

        Parameters
        ----------
        trial
            The trial.
        speech_heads
            The output of each talker's ``head``, if it has been computed already.
        """
        rates = trial.eeg_rate, trial.stream_rate
        with error_context(trial.info):
            self.check_streams(trial.audio, trial.features)
            chains = self.eeg_chains(trial.channels, trial.bads, *rates, trial.positions)
            eeg = chains.whole.run(MaskedSignal.of(trial.eeg_source))
            if speech_heads is None:
                streams = map(MaskedSignal.of, trial.stream_sources if self.inputs.features else ())
                speech_heads = [self.speech_chains(*rates).head.run(stream) for stream in streams]
        return self.assemble(trial, eeg, speech_heads, chains.detector.interpolated_share)

    def assemble(
        self,
        trial: Trial | TrialFacts,
        eeg: MaskedSignal,
        speech_heads: Sequence[MaskedSignal],
        interpolated: Array,
    ) -> Signals:
        """Finish the talkers' features, and cut them and the EEG to their common length.

        Parameters
        ----------
        trial
            The trial that the signals come from, or the facts about it.
        eeg
            The output of all the EEG's stages.
        speech_heads
            The output of each talker's ``head``; none for a model that reads no speech.
        interpolated : (channel,)
            The share of the trial for which each channel was interpolated.
        """
        talkers = list(speech_heads)
        if self.used_feature.tail:
            rates = trial.eeg_rate, trial.stream_rate
            talkers = [self.speech_chains(*rates).tail.run(talker) for talker in talkers]
        masks = [signal.valid for signal in (eeg, *talkers)]
        count = min(int(sample_count(trial.duration, self.settings.rate)), *map(len, masks))
        valid, number = np.all([mask[:count] for mask in masks], axis=0), self.talkers_in(trial)
        speech = map_rows(
            lambda rows, *each: stack_talkers(each, len(rows), number),
            valid,
            *(talker.samples for talker in talkers),
        )
        return Signals(
            eeg=read_if_small(lazy_slice(eeg.samples, 0, count)),
            speech=read_if_small(speech),
            valid=valid,
            rate=self.settings.rate,
            duration=trial.duration,
            attention=trial.attention,
            info=trial.info,
            interpolated=interpolated,
            turns=find_turns(trial) if isinstance(trial, Trial) else trial.turns,
        )

    def with_nominal_amplitudes(self, trials: Sequence[TrialFacts]) -> "Frontend":
        """Return the front end that judges each electrode against its amplitude in these trials."""
        nominal = nominal_amplitudes_in(trials, self.inputs.channels, self.settings)
        return replace(self, inputs=self.inputs.model_copy(update={"sizes": nominal}))

    def spatial_sums(self, eeg: Iterable[Chunk]) -> Array:
        """Return one trial's part of what ``fitted`` takes, given its filtered EEG in chunks."""
        return spatial_sums(eeg, self._reference_groups)

    def fitted(self, sums: Iterable[Array], speech: Arrays) -> "Frontend":
        """Return the front end that has learned from training trials.

        Parameters
        ----------
        sums
            The ``spatial_sums`` of each trial, from which bad channels are interpolated.
        speech
            What the speech feature's ``learn`` gave, if it has one.
        """
        precision = fit_precision(sums, self._reference_groups)
        return replace(self, learned={_PRECISION: precision} | nest(_SPEECH, speech))

    @property
    def _reference_groups(self) -> Array:
        groups = np.zeros(len(self.inputs.channels))
        for number, side in enumerate(self.inputs.sides, 1):
            groups[np.isin(self.inputs.channels, side)] = number
        return groups

    @property
    def for_training(self) -> "Frontend":
        """The front end that interpolates bad channels by the mean, and leaves blinks in.

        Its EEG is the same in every fold, so folds can share their work on a training trial.
        """
        return replace(self, learned={k: v for k, v in self.learned.items() if k != _PRECISION})

    @property
    def used_feature(self) -> Feature:
        """The speech feature in effect. One that needs audio lets ready features pass through."""
        if not self.inputs.features:
            return NO_SPEECH
        return PASS_THROUGH if self.feature.needs_audio and not self.inputs.audio else self.feature

    @cached_property
    def features(self) -> int:
        """The number of speech features that a model gets."""
        chains = self.speech_chains(self.inputs.eeg_rate, self.inputs.stream_rate)
        return chains.whole.columns(self.inputs.features)

    def stream_format(self, eeg_rate: float, stream_rate: float) -> StreamFormat:
        """Describe a talker's stream, in a recording with these rates in Hz, for the feature."""
        return replace(self._undelayed(stream_rate), delay=self.delay(eeg_rate, stream_rate))

    def _undelayed(self, stream_rate: float) -> StreamFormat:
        kind = self.inputs.features, self.inputs.audio
        return StreamFormat(self.settings, stream_rate, *kind, device=self.device)

    def delay(self, eeg_rate: float, stream_rate: float) -> int:
        """Return the delay that resampling gives EEG and speech alike, in working samples."""
        speech_rates = [stream_rate, self.used_feature.lowest_rate(self._undelayed(stream_rate))]
        rates = [eeg_rate, *speech_rates] if self.inputs.features else [eeg_rate]
        return 0 if self.settings.zero_phase else common_delay(rates, self.settings.rate)

    def talkers_in(self, trial: Trial | TrialFacts) -> int:
        """Count a trial's talkers. Without streams, its labels may name fewer than were fitted."""
        return max(trial.talkers, 0 if trial.features else self.inputs.talkers)

    def check_streams(self, audio: bool, features: int) -> None:
        """Refuse streams of another kind than the model was fitted on."""
        fitted = (self.inputs.audio, self.inputs.features)
        if self.inputs.features and not features:
            raise InputError(f"There are no streams, and the model reads speech. {GIVE_STREAMS}.")
        if self.inputs.features and (audio, features) != fitted:
            raise InputError(
                f"The streams are {describe_streams(audio, features)}, and the model was fitted on "
                f"{describe_streams(*fitted)}. Give it the same kind."
            )

"""The whole front end: a chain for the EEG and one for each talker, from Trial to Signals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from aadkit.core.attention import Array, sample_count
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import LazyArray, Signal, deferred, map_rows, read_blocks, read_if_small
from aadkit.core.trial import GIVE_STREAMS, Trial
from aadkit.frontend.bad_channels import BadChannelDetector, judge_in
from aadkit.frontend.eeg import eeg_stages
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.interpolation import InterpolateBads
from aadkit.frontend.resample import common_delay
from aadkit.frontend.settings import FrontendSettings, Inputs, describe_streams, sizes_in
from aadkit.frontend.signals import LazyList, Signals, stack_talkers
from aadkit.frontend.speech.feature import NO_SPEECH, PASS_THROUGH, Feature, StreamFormat
from aadkit.frontend.stage import Chain, FittedStage, Stage
from aadkit.store.arrays import Arrays, nest, unnest
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

Prepared = Mapping[str, Any]  # ``samples``, which may be Stored, and small arrays about them


@dataclass(frozen=True, eq=False)
class Frontend:
    """``run`` takes one trial through. For many, ``prepare`` leaves in a cache all that no fold
    changes, ``fit`` learns the rest inside a fold, and ``signals`` reads the result.

    The cache holds the EEG from before its electrodes are judged, since a fold judges them by
    their sizes in its own training, and may choose among ``inputs.candidates``. Folds that arrive
    at the same sizes share the judged EEG too.
    With no ``inputs.features``, any streams are ignored, and only count the talkers.
    """

    settings: FrontendSettings
    inputs: Inputs
    feature: Feature
    learned: Arrays = field(default_factory=dict)

    def run(self, trial: Trial) -> Signals:
        """What a model reads of one trial."""
        # Only a feature with a cache of its own has any use for fingerprints.
        facts = TrialFacts.of(trial) if self._feature.cache else TrialFacts.outline(trial)
        memory = Cache.at(None)
        alone = replace(self, inputs=self.inputs.settled) if self.inputs.candidates else self
        with error_context(trial.info):
            self.check_streams(facts.audio, facts.features)
            chain, _ = _split(alone._chain_for(trial))
            memory.put(alone._judged_key(facts), _judged(chain, *chain.run(trial.unread_eeg)))
            alone._prepare_speech(trial, facts, memory)
        return alone.signals(facts, memory)

    def prepare(self, trial: Trial, facts: TrialFacts, cache: Cache) -> None:
        """Run the EEG's chain and each talker's as far as no fold changes them, and keep their
        output. Listeners who share audio share its features."""
        with error_context(trial.info):
            self.check_streams(facts.audio, facts.features)
            if not cache.has(self._eeg_key(facts)):
                self.keep_eeg(trial, facts, self.eeg_head(trial).run(trial.unread_eeg), cache)
            self._prepare_speech(trial, facts, cache)

    def _prepare_speech(self, trial: Trial, facts: TrialFacts, cache: Cache) -> None:
        store = self._speech_cache(cache)
        heard = trial.unread_streams if self.inputs.features else ()
        for key, stream in zip(self._speech_keys(facts), heard, strict=True):
            if not store.has(key):
                chain, _ = _split(self.speech_chain(trial.eeg_rate, trial.stream_rate))
                speech, valid = chain.run(stream)
                store.put(key, {"samples": speech, "valid": valid})

    def _chain_for(self, trial: Trial) -> Chain:
        return self.eeg_chain(trial.channels, trial.bads, trial.eeg_rate, trial.stream_rate)

    def eeg_head(self, trial: Trial) -> Chain:
        """Fresh stages for a trial's EEG, up to where its electrodes are judged."""
        return _split(self._chain_for(trial), BadChannelDetector)[0]

    def keep_eeg(
        self, trial: Trial, facts: TrialFacts, output: tuple[Signal, Array], cache: Cache
    ) -> None:
        """Keep what those stages gave, so that ``prepare`` need not run them."""
        (samples, valid), bad = output, judge_in(self._chain_for(trial)).bad
        cache.put(self._eeg_key(facts), {"samples": samples, "valid": valid, "bad": bad})

    def is_prepared(self, facts: TrialFacts, cache: Cache) -> bool:
        """Whether ``prepare`` has been run on this trial."""
        heard = map(self._speech_cache(cache).has, self._speech_keys(facts))
        return cache.has(self._eeg_key(facts)) and all(heard)

    def sized(self, trials: Sequence[TrialFacts]) -> "Frontend":
        """The front end that judges each electrode against its size in these trials."""
        sizes = sizes_in(trials, self.inputs.channels, self.settings)
        return replace(self, inputs=self.inputs.model_copy(update={"sizes": sizes}))

    def fit(self, trials: Sequence[TrialFacts], cache: Cache) -> "Frontend":
        """The front end with its sizes and fitted stages from these prepared trials alone."""
        sized = self.sized(trials)
        streams = {key: trial for trial in trials for key in self._speech_keys(trial)}
        store, learned = self._speech_cache(cache), Arrays()
        eeg = (sized._eeg(trial, cache)["samples"] for trial in trials)
        heard = (_read(store, key, streams[key])[0] for key in sorted(streams))
        for chain, inputs in [
            (self._eeg_tail(trials[0]), eeg),
            (self._speech_tail(trials[0]), heard),
        ]:
            if chain.stages and isinstance(stage := chain.stages[0], FittedStage):
                learned |= nest(
                    stage.stored_as, stage.learn(b for whole in inputs for b in read_blocks(whole))
                )
        return replace(sized, learned=learned)

    def _eeg(self, facts: TrialFacts, cache: Cache) -> Prepared:
        """A prepared trial's EEG, up to the fitted stage."""
        if found := cache.open(key := self._judged_key(facts)):
            return found
        channels, kept = self.inputs.channels, self.inputs.candidates or self.inputs.channels
        stored = _arrays(cache, self._eeg_key(facts), facts)
        bads = list(compress(kept, stored["bad"]))
        with error_context(facts.info):
            chain, _ = _split(self.eeg_chain(channels, bads, facts.eeg_rate, facts.stream_rate))
        columns = [kept.index(name) for name in channels]
        chosen = map_rows(lambda rows: np.take(rows, columns, 1).astype(float), stored["samples"])
        _, chain = _split(chain, BadChannelDetector)
        judged = _judged(chain, *chain.run(chosen, stored["valid"]))
        if channels == kept:  # one fold's own choice would only fill the disk
            cache.put(key, judged)
        return judged

    def _eeg_tail(self, facts: TrialFacts) -> Chain:
        """Fresh stages for the EEG, from its fitted one on. None changes shape or validity."""
        chain = self.eeg_chain(self.inputs.channels, (), facts.eeg_rate, facts.stream_rate)
        return _split(chain)[1]

    def _speech_tail(self, facts: TrialFacts) -> Chain:
        """Likewise for a talker; most features have none."""
        return _split(self.speech_chain(facts.eeg_rate, facts.stream_rate))[1]

    def signals(self, facts: TrialFacts, cache: Cache) -> Signals:
        """Read a prepared trial, and run the fitted stages on it."""
        key, store = self.key(facts), self._speech_cache(cache)
        own = self._eeg(facts, cache)
        talkers = [_read(store, stream, facts) for stream in self._speech_keys(facts)]
        if any(not _is_for_eeg(name) for name in self.learned):
            talkers = [self._speech_tail(facts).run(*talker) for talker in talkers]
        validities = [own["valid"], *(valid for _, valid in talkers)]
        count = min(int(sample_count(facts.duration, self.settings.rate)), *map(len, validities))
        # A fold that finds a trial's moments in the cache never looks at its EEG.
        eeg: Any = deferred(
            lambda: self._eeg_tail(facts).run(own["samples"], own["valid"])[0],
            (count, own["samples"].shape[1]),
            np.float32,
        )
        heard = [samples for samples, _ in talkers]
        speech: Any = read_if_small(_stacked(heard, count, self._talkers(facts)))
        return Signals(
            eeg=eeg,
            speech=speech,
            valid=np.all([valid[:count] for valid in validities], axis=0),
            rate=self.settings.rate,
            duration=facts.duration,
            attention=facts.attention,
            info=facts.info,
            key=digest(key, *self.learned.values()),
            rebuilt=own["rebuilt"],
        )

    def _talkers(self, facts: TrialFacts) -> int:
        """Without streams, a trial's labels need not name every talker that the model knows."""
        return max(len(facts.stream_keys), 0 if facts.features else self.inputs.talkers)

    @property
    def for_training(self) -> "Frontend":
        """With faulty electrodes rebuilt as the mean of the others, and blinks left in. A trial is
        then the same in every fold, which can share the work on it."""
        own = {name: array for name, array in self.learned.items() if not _is_for_eeg(name)}
        return replace(self, learned=own)

    def each(self, trials: Sequence[TrialFacts], cache: Cache) -> LazyList[Signals]:
        """The ``signals`` of prepared trials, each read when it is used."""
        return LazyList([partial(self.signals, facts, cache) for facts in trials])

    def eeg_chain(
        self, channels: Sequence[str], bads: Sequence[str], eeg_rate: float, stream_rate: float
    ) -> Chain:
        """Fresh stages for one recording. Both rates set the delay that keeps the two aligned."""
        delay = self.delay(eeg_rate, stream_rate)
        return self._with_learned(
            eeg_stages(
                self.settings, self.inputs, channels=channels, bads=bads, rate=eeg_rate, delay=delay
            )
        )

    def speech_chain(self, eeg_rate: float, stream_rate: float) -> Chain:
        """Fresh stages for one talker."""
        source = self._source(stream_rate, self.delay(eeg_rate, stream_rate))
        return self._with_learned(self._feature.stages(source))

    def _with_learned(self, stages: Sequence[Stage]) -> Chain:
        for stage in stages:
            if isinstance(stage, FittedStage):
                stage.learned = unnest(stage.stored_as, self.learned)
        return Chain(stages)

    def delay(self, eeg_rate: float, stream_rate: float) -> int:
        """What resampling adds to EEG and speech alike, in samples of the working rate."""
        heard = [stream_rate, self._feature.slowest(self._source(stream_rate))]
        rates = [eeg_rate, *heard] if self.inputs.features else [eeg_rate]
        return 0 if self.settings.zero_phase else common_delay(rates, self.settings.rate)

    @cached_property
    def features(self) -> int:
        """The number of speech features that a model gets."""
        inputs = self.inputs
        return self.speech_chain(inputs.eeg_rate, inputs.stream_rate).columns(inputs.features)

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

    def key(self, facts: TrialFacts) -> str:
        """Stands for what ``prepare`` makes of a trial."""
        return digest(facts.key, self._settings_key, self._speech_keys(facts))

    @cached_property
    def _settings_key(self) -> str:
        used = {"channels", "candidates", "ignored", "sizes", "reference", "bands"}
        return digest(self.settings.model_dump(), self.inputs.model_dump(include=used))

    def _eeg_key(self, facts: TrialFacts) -> str:
        inputs, delay = self.inputs, self.delay(facts.eeg_rate, facts.stream_rate)
        used = (inputs.candidates or inputs.channels, inputs.ignored, inputs.bands)
        return digest(facts.key, self.settings.model_dump(), *used, delay)

    def _judged_key(self, facts: TrialFacts) -> str:
        return digest(self._eeg_key(facts), self.inputs.channels, self.inputs.sizes)

    def _speech_keys(self, facts: TrialFacts) -> list[str]:
        source = self._source(facts.stream_rate, self.delay(facts.eeg_rate, facts.stream_rate))
        stages = self._feature.key(source)
        return [f"{stream} {stages}" for stream in facts.stream_keys if self.inputs.features]

    @property
    def _feature(self) -> Feature:
        if not self.inputs.features:
            return NO_SPEECH
        return PASS_THROUGH if self.feature.needs_audio and not self.inputs.audio else self.feature

    def _source(self, rate: float, delay: int = 0) -> StreamFormat:
        return StreamFormat(self.settings, rate, self.inputs.features, self.inputs.audio, delay)

    def _speech_cache(self, cache: Cache) -> Cache:
        return self._feature.cache() if self._feature.cache else cache


def _is_for_eeg(learned: str) -> bool:
    return learned.startswith(f"{InterpolateBads.stored_as}/")


def _split(chain: Chain, kind: type[Stage] = FittedStage) -> tuple[Chain, Chain]:
    """The stages before any of this kind, and the rest."""
    found = (n for n, stage in enumerate(chain.stages) if isinstance(stage, kind))
    first = next(found, len(chain.stages))
    return Chain(chain.stages[:first]), Chain(chain.stages[first:])


def _judged(chain: Chain, samples: Signal, valid: Array) -> Prepared:
    return {"samples": samples, "valid": valid, "rebuilt": judge_in(chain).rebuilt_share}


def _stacked(heard: Sequence[Signal], count: int, talkers: int) -> LazyArray:
    def fetch(first: int, stop: int) -> Array:
        return stack_talkers([samples[first:stop] for samples in heard], stop - first, talkers)

    like = fetch(0, 0)
    return LazyArray((count, *like.shape[1:]), like.dtype, fetch)


def _read(cache: Cache, key: str, facts: TrialFacts) -> tuple[Signal, Array]:
    arrays = _arrays(cache, key, facts)
    return arrays["samples"], arrays["valid"]


def _arrays(cache: Cache, key: str, facts: TrialFacts) -> Prepared:
    found = cache.open(key)
    if found is None:
        raise InputError(
            f"The features of {facts.info} are missing from {cache.folder}. Run again, and see "
            "that every worker can reach that folder."
        )
    return found

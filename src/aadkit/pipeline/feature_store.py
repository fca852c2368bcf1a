"""The feature store, which keeps preprocessed trials in a cache so that folds share the work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress

from aadkit.core.attention import Array, sample_count
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import Signal, lazy_slice, map_rows, read_all, read_blocks
from aadkit.core.threads import on_threads
from aadkit.core.trial import Trial
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.examination import take_resampled
from aadkit.frontend.facts import TrialFacts, stream_key
from aadkit.frontend.signals import LazyList, Signals
from aadkit.frontend.stage import MaskedSignal
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

_Entry = Mapping[str, Signal]


@dataclass(frozen=True, eq=False)
class FeatureStore:
    """Runs a front end on many trials, and owns the keys under which the cache holds its output.

    ``prepare`` computes what no fold changes: the resampled EEG and each talker's features.
    Listeners who share audio share its features. A fold then judges the electrodes against their
    amplitudes in its own training trials, and may choose among ``inputs.candidates``. Folds that
    arrive at the same amplitudes share the filtered EEG too. The learned stages run on each read.

    Attributes
    ----------
    frontend
        The front end whose output is kept.
    cache
        Where it is kept: in a folder, or in memory. Keys can be had without one.
    """

    frontend: Frontend
    cache: Cache = field(default_factory=Cache)

    def prepare(self, trial: Trial, facts: TrialFacts) -> None:
        """Compute and keep what no fold changes of a trial, unless the cache has it already."""
        with error_context(trial.info):
            self.frontend.check_streams(trial.audio, trial.features)
            if not self.cache.has(key := self._resampled_key(facts)):
                rates = trial.eeg_rate, trial.stream_rate
                chains = self.frontend.eeg_chains(
                    trial.channels, trial.bads, *rates, trial.positions
                )
                with take_resampled(facts, chains.resampling, self.cache) as examined:
                    eeg = examined or chains.resampling.run(MaskedSignal.of(trial.eeg_source))
                    self.cache.put(key, _entry_of(eeg, known_bad=chains.detector.known_bad))
            self._prepare_speech(trial, self._speech_keys(facts))

    def is_prepared(self, facts: TrialFacts) -> bool:
        """Tell whether the cache holds all that ``prepare`` makes of a trial."""
        speech = map(self._speech_cache.has, self._speech_keys(facts))
        return self.cache.has(self._resampled_key(facts)) and all(speech)

    def fit(self, trials: Sequence[TrialFacts]) -> Frontend:
        """Return the front end with all that it learns from these prepared trials."""
        store = replace(self, frontend=self.frontend.with_nominal_amplitudes(trials))
        frontend, learned = store.frontend, Arrays()
        if learn := frontend.used_feature.learn:
            streams = {key: trial for trial in trials for key in self._speech_keys(trial)}
            heads = (self._speech_head(key, streams[key]).samples for key in sorted(streams))
            blocks = (block for head in heads for block in read_blocks(head))
            key = digest("learned", sorted(streams), frontend.settings.model_dump())
            learned = self.cache.memo(key, lambda: learn(frontend.settings, blocks))
        return frontend.fitted(on_threads(partial(store._spatial_sums, t) for t in trials), learned)

    def _spatial_sums(self, facts: TrialFacts) -> Array:
        """Return a trial's part in the covariance of the channels. Folds add the same parts up."""
        inputs = self.frontend.inputs
        is_shared = inputs.channels == (inputs.candidates or inputs.channels)

        def compute() -> Arrays:
            return {"sums": self.frontend.spatial_sums(self._training_eeg(facts).chunks())}

        key = digest("spatial sums", self.key(facts))
        return (self.cache.memo(key, compute) if is_shared else compute())["sums"]

    def signals(self, facts: TrialFacts) -> Signals:
        """Read a prepared trial, and run the learned stages on it."""
        frontend, filtered = self.frontend, self._filtered_eeg(facts)
        rates = facts.eeg_rate, facts.stream_rate
        chain = frontend.eeg_chains(frontend.inputs.channels, (), *rates).cleaning
        heads = [self._speech_head(key, facts) for key in self._speech_keys(facts)]
        eeg = chain.run(_signal_of(filtered))
        return frontend.assemble(facts, eeg, heads, read_all(filtered["interpolated"]))

    def each(self, trials: Sequence[TrialFacts], again: bool = False) -> LazyList[Signals]:
        """List the ``signals`` of prepared trials with their keys. Each is read when it is used.

        If they will be used ``again``, as training trials are, short ones stay in memory.
        """
        learned = digest(*self.frontend.learned.values())
        keys = [digest(self.key(facts), learned) for facts in trials]
        loaders = [partial(self.signals, facts) for facts in trials]
        if again:
            hold = partial(self.cache.hold, nbytes=lambda own: own.eeg.nbytes + own.speech.nbytes)
            loaders = [partial(hold, *pair) for pair in zip(keys, loaders, strict=True)]
        return LazyList(loaders, keys)

    def interpolated(self, facts: TrialFacts) -> Array:
        """Return the (channel,) share of a prepared trial for which each channel is bad."""
        return read_all(self._filtered_eeg(facts)["interpolated"])

    def key(self, facts: TrialFacts) -> str:
        """Return a key for a trial's content and for all the settings of its preprocessing."""
        cut = [facts.duration] if facts.is_cut else []
        return digest(facts.key, self._settings_key, self._speech_keys(facts), *cut)

    def _prepare_speech(self, trial: Trial, keys: Sequence[str]) -> None:
        for key, stream in zip(keys, trial.stream_sources, strict=False):
            if self._speech_cache.has(key):
                continue
            if not (entry := self._lasting_cache.open(key)):
                head = self.frontend.speech_chains(trial.eeg_rate, trial.stream_rate).head
                self._lasting_cache.put(key, entry := _entry_of(head.run(MaskedSignal.of(stream))))
            if self._speech_cache is not self._lasting_cache:
                self._speech_cache.put(key, entry)

    def _speech_head(self, key: str, trial: Trial | TrialFacts) -> MaskedSignal:
        return _signal_of(_open(self._speech_cache, key, trial))

    def _training_eeg(self, facts: TrialFacts) -> MaskedSignal:
        """Return the filtered EEG to learn from, which is only the first part of a cut trial."""
        samples, valid, bad = eeg = _signal_of(self._filtered_eeg(facts))
        if not facts.is_cut:
            return eeg
        stop = int(sample_count(facts.duration, self.frontend.settings.rate))
        marks = None if bad is None else lazy_slice(bad, 0, stop)
        return MaskedSignal(lazy_slice(samples, 0, stop), valid[:stop], marks)

    def _filtered_eeg(self, facts: TrialFacts) -> _Entry:
        """Return a prepared trial's EEG after the detection of bad channels and the band-pass."""
        inputs, resampled_key = self.frontend.inputs, self._resampled_key(facts)
        if found := self.cache.open(key := digest(resampled_key, inputs.channels, inputs.sizes)):
            return found
        resampled = _open(self.cache, resampled_key, facts)
        kept = inputs.candidates or inputs.channels
        bads = list(compress(kept, read_all(resampled["known_bad"])))
        with error_context(facts.info):
            rates = facts.eeg_rate, facts.stream_rate
            chains = self.frontend.eeg_chains(inputs.channels, bads, *rates)
        columns = [kept.index(name) for name in inputs.channels]
        chosen = map_rows(lambda rows: rows.take(columns, 1).astype(float), resampled["samples"])
        eeg = chains.filtering.run(MaskedSignal(chosen, read_all(resampled["valid"])))
        entry = _entry_of(eeg, interpolated=chains.detector.interpolated_share)
        if inputs.channels == kept:  # one fold's own choice of channels would only fill the disk
            self.cache.put(key, entry)
        return entry

    @cached_property
    def _lasting_cache(self) -> Cache:
        """Where a costly feature is kept for all of a user's studies; for any other, nowhere."""
        folder = self.frontend.used_feature.cache_folder
        return Cache(folder() if folder else None)

    @cached_property
    def _speech_cache(self) -> Cache:
        """Where the features are read. A folder gets its own copy, so workers need no other."""
        is_costly = self.frontend.used_feature.cache_folder
        return self._lasting_cache if is_costly and not self.cache.folder else self.cache

    @cached_property
    def _settings_key(self) -> str:
        used = {"channels", "candidates", "ignored", "sizes", "reference", "sides", "bands"}
        inputs = self.frontend.inputs.model_dump(include=used)
        return digest(self.frontend.settings.model_dump(), inputs)

    def _resampled_key(self, facts: TrialFacts) -> str:
        frontend, inputs = self.frontend, self.frontend.inputs
        used = (inputs.candidates or inputs.channels, inputs.ignored, inputs.bands)
        delay = frontend.delay(facts.eeg_rate, facts.stream_rate)
        places = dict(facts.positions)  # by which another cap would be mapped
        return digest("resampled", facts.key, frontend.settings.model_dump(), *used, delay, places)

    def _speech_keys(self, facts: TrialFacts) -> list[str]:
        return self._feature_keys(facts, facts.stream_keys)

    def _feature_keys(self, trial: Trial | TrialFacts, stream_keys: Sequence[str]) -> list[str]:
        """Return a key for the features of each stream; none for a model that reads no speech."""
        if (rates := (trial.eeg_rate, trial.stream_rate)) not in self._stages:
            stream = self.frontend.stream_format(*rates)
            self._stages[rates] = digest(*self.frontend.used_feature.depends_on(stream))
        return [
            f"{key} {self._stages[rates]}" for key in stream_keys if self.frontend.inputs.features
        ]

    @cached_property
    def _stages(self) -> dict[tuple[float, float], str]:
        """The key of the speech's stages, for each pair of rates so far."""
        return {}


def preprocess(frontend: Frontend, trial: Trial) -> Signals:
    """Run a front end on one whole trial, with no cache but that of a costly speech feature.

    A feature such as wav2vec has a cache folder of its own, which all of a user's runs share.
    """
    if not frontend.used_feature.cache_folder:
        return frontend.run(trial)
    store = FeatureStore(frontend)
    with error_context(trial.info):
        frontend.check_streams(trial.audio, trial.features)
        keys = store._feature_keys(trial, [stream_key(trial, s) for s in trial.stream_sources])
        store._prepare_speech(trial, keys)
    return frontend.run(trial, [store._speech_head(key, trial) for key in keys])


def _entry_of(signal: MaskedSignal, **more: Array) -> _Entry:
    return {name: part for name, part in signal._asdict().items() if part is not None} | more


def _signal_of(entry: _Entry) -> MaskedSignal:
    return MaskedSignal(entry["samples"], read_all(entry["valid"]), entry.get("bad"))


def _open(cache: Cache, key: str, trial: Trial | TrialFacts) -> _Entry:
    found = cache.open(key)
    if found is None:
        raise InputError(
            f"The features of {trial.info} are missing from {cache.folder}. Run again, and see "
            "that every worker can reach that folder."
        )
    return found

"""Trials after the front end, in memory or in a cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from aadkit.attention import Array, Attention, sample_count
from aadkit.errors import InputError, about
from aadkit.frontend.chains import EegChain, SpeechChain, resampling_delay
from aadkit.frontend.settings import FrontendSettings, Inputs, TrialFacts, describe_streams
from aadkit.storage import Arrays, Cache, digest
from aadkit.trial import Trial, TrialInfo

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Signals:
    """What a model reads, at one rate: ``eeg`` (time, column), ``speech`` (time, talker,
    feature) and ``valid`` (time,). ``key`` stands for the content."""

    eeg: Array
    speech: Array
    valid: Array
    rate: float
    duration: float
    attention: Attention
    info: TrialInfo
    key: str = ""

    @property
    def labels(self) -> Array:
        """(time,) the attended talker at each sample, or −1."""
        return self.attention.at(np.arange(len(self.eeg)) / self.rate)


@dataclass(frozen=True)
class Lazy(Generic[T]):
    """A list whose items are loaded at each access, so that only the one in use takes memory."""

    loaders: Sequence[Callable[[], T]]

    def __len__(self) -> int:
        return len(self.loaders)

    def __getitem__(self, index: int) -> T:
        return self.loaders[index]()

    def __iter__(self) -> Iterator[T]:
        return (load() for load in self.loaders)

    def take(self, indices: Sequence[int]) -> "Lazy[T]":
        """Some of the items."""
        return Lazy([self.loaders[i] for i in indices])


def check_streams(inputs: Inputs, audio: bool, features: int) -> None:
    """Refuse streams of another kind than the model was fitted on."""
    if (audio, features) != (inputs.audio, inputs.features):
        raise InputError(
            f"The streams are {describe_streams(audio, features)}, and the model was fitted on "
            f"{describe_streams(inputs.audio, inputs.features)}. Give it the same kind."
        )


def signals_key(facts: TrialFacts, settings: FrontendSettings, inputs: Inputs) -> str:
    """The key of a trial's output from this front end."""
    used = inputs.model_dump(include={"channels", "reference", "bands"})
    return digest("signals", facts.key, settings.model_dump(), used)


def run_frontend(
    trial: Trial, facts: TrialFacts, settings: FrontendSettings, inputs: Inputs, cache: Cache
) -> Arrays:
    """The arrays of a trial's Signals. Listeners who share audio share its cached features."""
    delay = resampling_delay(settings, trial.eeg_rate, trial.stream_rate)

    def speech(stream: Array) -> Arrays:
        features, valid = SpeechChain(settings, facts.audio, trial.stream_rate, delay)(stream)
        return {"features": features, "valid": valid}

    with about(trial.info):
        check_streams(inputs, facts.audio, facts.features)
        chain = EegChain(settings, inputs, trial.channels, trial.unusable, trial.eeg_rate, delay)
    eeg, valid = chain(trial.eeg)
    store = cache if facts.audio else Cache()
    talkers = [
        store.memo(digest("speech", key, settings.model_dump(), delay), partial(speech, stream))
        for key, stream in zip(facts.stream_keys, trial.streams, strict=True)
    ]
    count = int(sample_count(trial.duration, settings.rate))
    return {
        "eeg": eeg[:count],
        "speech": np.stack([talker["features"][:count] for talker in talkers], axis=1),
        "valid": np.all([valid[:count], *(talker["valid"][:count] for talker in talkers)], axis=0),
    }


def as_signals(arrays: Arrays, facts: TrialFacts, rate: float, key: str = "") -> Signals:
    """Join a trial's arrays and facts."""
    eeg, speech, valid = arrays["eeg"], arrays["speech"], arrays["valid"]
    return Signals(eeg, speech, valid, rate, facts.duration, facts.attention, facts.info, key)


def cached_signals(cache: Cache, facts: TrialFacts, rate: float, key: str) -> Signals:
    """Read Signals that were stored under ``key``."""
    found = cache.get(key)
    if found is None:
        raise InputError(
            f"The features of {facts.info} are missing from {cache.folder}. Run again, and see "
            "that every worker can reach that folder."
        )
    return as_signals(found[0], facts, rate, key)

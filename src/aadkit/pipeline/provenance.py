"""Fingerprints of what a decoder was trained on, so that a later test can tell what is new."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from aadkit.core.attention import Array
from aadkit.frontend.facts import TrialFacts
from aadkit.pipeline.sharing import MIN_SHARED_HASHES, Origin, split_members
from aadkit.store.digests import digest

_NONE = partial(np.zeros, 0, np.int64)


@dataclass(frozen=True, eq=False)
class Provenance:
    """The fingerprints of all the training trials, a prior's included.

    Attributes
    ----------
    eeg, audio : (hash,)
        The landmark hashes of their EEG and of their sound, in rising order.
    names : (hash,)
        Hashes of their listeners, of their stimuli and of their sounds' openings. The names
        themselves are not kept, since a model file is handed on.
    complete
        False if any of the training came from a model file that holds no fingerprints.
    """

    eeg: Array = field(default_factory=_NONE)
    audio: Array = field(default_factory=_NONE)
    names: Array = field(default_factory=_NONE)
    complete: bool = True

    def with_trials(self, trials: Sequence[TrialFacts]) -> "Provenance":
        """Return the provenance after training on these trials too."""
        names = ([_hash("listener", t.info.subject), *_sound_names(t)] for t in trials)
        return Provenance(
            _union(self.eeg, (trial.eeg_hashes for trial in trials)),
            _union(self.audio, (trial.audio_hashes for trial in trials)),
            _union(self.names, names),
            self.complete,
        )

    def includes(self, hashes: Sequence[int]) -> bool:
        """Tell whether EEG with these hashes overlaps the known training EEG."""
        return _overlap(hashes, self.eeg)

    def has_heard(self, trial: TrialFacts) -> bool:
        """Tell whether a trial shares a stimulus or audio with the known training trials."""
        named = bool(np.isin(_sound_names(trial), self.names).any())
        return named or _overlap(trial.audio_hashes, self.audio)

    def knows(self, subject: str) -> bool:
        """Tell whether a listener of this name is known to have been trained on."""
        return _hash("listener", subject) in self.names


def _hash(kind: str, name: str) -> int:
    return int(digest(kind, name.casefold())[:15], 16)


def _sound_names(trial: TrialFacts) -> list[int]:
    stimuli = [_hash("stimulus", name) for name in split_members(trial.info.stimulus)]
    return stimuli + [_hash("sound", opening) for opening in Origin.of(trial).sounds]


def _union(known: Array, more: Iterable[Sequence[int]]) -> Array:
    return np.unique(np.concatenate([known, *(np.array(own, np.int64) for own in more)]))


def _overlap(hashes: Sequence[int], known: Array) -> bool:
    return bool(np.count_nonzero(np.isin(list(set(hashes)), known)) >= MIN_SHARED_HASHES)

"""Finding what trials have in common, so that a split can keep it from leaking into training."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import compress, groupby

import numpy as np
from scipy import sparse

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.trial import TrialInfo
from aadkit.frontend.facts import TrialFacts

# Besides these, trials can share a field of their TrialInfo, such as "subject" or "speakers".
TRIAL, STIMULUS, EEG, AUDIO = "trial", "stimulus", "EEG", "audio"
RECORDING, STRETCH = "recording", "stretch"
MIN_SHARED_HASHES = 2  # that two fingerprints have in common, for their signals to overlap
_ROUNDING = 0.01  # seconds at each end of a trial that may lie in the next

Members = frozenset[str]


@dataclass(frozen=True)
class Origin:
    """Where a trial comes from. All but ``info`` is known only once it has been read.

    Attributes
    ----------
    info
        Its identity and groups.
    recording, start, stop
        The file that its EEG was cut from, and the seconds within that.
    talker
        Who is attended throughout, if one talker is.
    labelled
        Whether anyone is known to be attended at any time.
    eeg_hashes, audio_hashes
        The fingerprints of its EEG and of all its streams.
    sounds
        A hash of the opening of each stream.
    """

    info: TrialInfo
    recording: str = ""
    start: float = 0.0
    stop: float = 0.0
    talker: int = UNKNOWN
    eeg_hashes: tuple[int, ...] = ()
    audio_hashes: tuple[int, ...] = ()
    sounds: tuple[str, ...] = ()
    labelled: bool = True

    @property
    def duration(self) -> float:
        """Its length in seconds."""
        return self.stop - self.start

    @classmethod
    def of(cls, trial: TrialFacts) -> "Origin":
        """Take the origin from the facts about a trial."""
        attended = np.flatnonzero(trial.attention.seconds(trial.duration, trial.talkers))
        return cls(
            info=trial.info,
            recording=trial.recording,
            start=trial.eeg_start,
            stop=trial.eeg_start + trial.duration,
            talker=int(attended[0]) if len(attended) == 1 else UNKNOWN,
            eeg_hashes=trial.eeg_hashes,
            audio_hashes=trial.audio_hashes,
            sounds=() if trial.silent else trial.sounds,  # all silences open alike
            labelled=len(attended) > 0,
        )


def members(info: TrialInfo, group: str) -> Members:
    """Return what a trial holds of a group, such as its stories or its speakers."""
    if group == TRIAL:
        return frozenset([f"{info.subject}\0{info.trial}"])
    return split_members(getattr(info, group))


def split_members(group: str) -> Members:
    """Return the members of a group such as ``story1+story2``, in lower case."""
    return frozenset(filter(None, (name.strip().casefold() for name in group.split("+"))))


class Sharing:
    """Tells which of some ``trials`` share each kind of thing.

    ``EEG`` is samples, and ``AUDIO`` any stretch of any talker's sound. A ``RECORDING`` is one
    listener's file, and a ``STRETCH`` is a run of its trials in which one talker is attended.
    """

    def __init__(self, trials: Sequence[Origin]) -> None:
        self.trials = trials
        self._pairs: dict[str, sparse.csr_array] = {}

    def pairs(self, kind: str, some: Sequence[int]) -> Array:
        """Return a (some, trial) mask of the trials that share this kind of thing with ``some``.

        Each trial shares everything with itself.
        """
        if kind not in self._pairs:
            held = _incidence(self._names(kind), self._hashes(kind))
            self._pairs[kind] = held @ held.T >= MIN_SHARED_HASHES
        pairs, found = self._pairs[kind], np.zeros((len(some), len(self.trials)), bool)
        for row, i in zip(found, some, strict=True):
            row[i] = row[pairs.indices[pairs.indptr[i] : pairs.indptr[i + 1]]] = True
        return found

    def touching(self, kind: str, some: Sequence[int]) -> Array:
        """Return a (trial,) mask of those that share this kind of thing with any of ``some``."""
        return np.asarray(self.pairs(kind, some).any(axis=0))

    def heard(self, test: Sequence[int], train: Sequence[int]) -> tuple[int, ...]:
        """Return the ``test`` trials that share a stimulus or audio with a training trial."""
        shared = self.pairs(STIMULUS, test) | self.pairs(AUDIO, test)
        return tuple(compress(test, map(np.any, shared[:, list(train)])))

    def without_overlaps(self, some: Sequence[int]) -> list[int]:
        """Return these trials, less each whose EEG overlaps an earlier one that is kept."""
        kept, taken = [], np.zeros(len(self.trials), bool)
        for i, overlapping in zip(some, self.pairs(EEG, some), strict=True):
            if not taken[i]:
                kept.append(i)
                taken |= overlapping
        return kept

    def stretches(self) -> list[int]:
        """Return, for each trial, the position of the first trial of its stretch."""
        first = list(range(len(self.trials)))
        for own in self._recordings():
            for talker, group in groupby(own, lambda i: self.trials[i].talker):
                run = list(group)
                for i in run if talker != UNKNOWN else ():
                    first[i] = run[0]
        return first

    def _recordings(self) -> list[list[int]]:
        """List the trials of each recording, in the order of time."""
        files = defaultdict(list)
        for i, trial in enumerate(self.trials):
            if trial.recording:
                files[trial.info.subject, trial.recording].append(i)
        return [sorted(own, key=lambda i: self.trials[i].start) for own in files.values()]

    def _names(self, kind: str) -> Sequence[Collection[Hashable]]:
        """List each trial's things of this kind, of which one in common is enough."""
        if kind == EEG:
            return self._starts_within()
        if kind == AUDIO:
            return [trial.sounds for trial in self.trials]
        if kind == RECORDING:
            return [[(t.info.subject, t.recording)] if t.recording else [] for t in self.trials]
        if kind == STRETCH:
            return [[first] for first in self.stretches()]
        return [members(trial.info, kind) for trial in self.trials]

    def _hashes(self, kind: str) -> Sequence[Collection[int]]:
        return [{EEG: t.eeg_hashes, AUDIO: t.audio_hashes}.get(kind, ()) for t in self.trials]

    def _starts_within(self) -> list[list[int]]:
        """List, for each trial, those that start within it. Two that overlap both list one."""
        found: list[list[int]] = [[] for _ in self.trials]
        for own in self._recordings():
            starts = np.array([self.trials[i].start for i in own])
            for n, i in enumerate(own):
                found[i] = own[n : np.searchsorted(starts, self.trials[i].stop - 2 * _ROUNDING)]
        return found


def _incidence(
    names: Sequence[Collection[Hashable]], hashes: Sequence[Collection[int]]
) -> sparse.csr_array:
    """Return the (trial, thing) incidence matrix. A name weighs as much as enough hashes do."""
    places: dict[Hashable, int] = {}
    rows, columns, weights = [], [], []
    for weight, things in ((MIN_SHARED_HASHES, names), (1, hashes)):
        for row, own in enumerate(map(set, things)):
            rows += [row] * len(own)
            columns += [places.setdefault((weight, thing), len(places)) for thing in own]
            weights += [weight] * len(own)
    return sparse.csr_array((weights, (rows, columns)), (len(names), len(places) + 1), int)


def sharing_of(trials: Sequence[TrialFacts]) -> Sharing:
    """Work out what these trials have in common."""
    return Sharing([Origin.of(trial) for trial in trials])

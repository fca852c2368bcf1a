"""Groups EEG into recordings, and permutes the labels of whole recordings.

Here a recording is an unbroken stretch with one label. It has a fingerprint, from the cap's fit and
the listener's state, by which a model can know its label without knowing anything of attention.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import UNKNOWN
from aadkit.frontend.facts import TrialFacts
from aadkit.store.digests import digest

PERMUTATIONS = 10


class Span(NamedTuple):
    """An interval in seconds, of the trial with this key, in which one talker is attended."""

    trial: str
    start: float
    stop: float
    talker: int


Stretch = list[Span]


@dataclass(frozen=True)
class PermutedSpan:
    """A span with its permuted labels.

    Attributes
    ----------
    span
        The span, with its true talker.
    recording
        The name of its recording.
    labels
        The label that the whole recording has in each permutation.
    only
        Whether this is the listener's only recording of that talker.
    """

    span: Span
    recording: str
    labels: tuple[int, ...]
    only: bool


def spans(trial: TrialFacts) -> list[Span]:
    """Return the spans of a trial in which attention is known."""
    edges = np.clip([*trial.attention.onsets, np.inf], 0, trial.duration).tolist()
    rows = zip(
        edges,
        edges[1:],
        trial.attention.at(np.array(trial.attention.onsets)).tolist(),
        strict=False,
    )
    return [Span(trial.key, *row) for row in rows if row[1] > row[0] and row[2] != UNKNOWN]


def _runs(trials: Iterable[TrialFacts]) -> list[Stretch]:
    ordered = (span for trial in trials for span in spans(trial))
    return [list(run) for _, run in groupby(ordered, lambda span: span.talker)]


def recordings(trials: Sequence[TrialFacts]) -> list[Stretch]:
    """Group the spans of one listener's trials into recordings.

    For trials that were cut from one file the recordings are known, and for the rest they are
    guessed. A guess that joins two recordings costs the control some power, and raises no false
    alarm.
    """
    files = defaultdict(list)
    for trial in trials:
        files[trial.recording or trial.key].append(trial)
    found, apart = [], []
    for own in files.values():
        runs = _runs(sorted(own, key=lambda trial: trial.eeg_start))
        if len(own) == len(runs) == 1:
            apart += own
        else:
            found += runs
    return found + (_by_stimulus(apart) or _runs(apart))


def _by_stimulus(trials: Sequence[TrialFacts]) -> list[Stretch]:
    """Return the groups of the column ``stimulus`` if they look like recordings, or else none.

    They do if some group has several trials, each has one label, and each label has several groups.
    """
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.info.stimulus or trial.key].append(trial)
    runs = [run for group in groups.values() for run in _runs(group)]
    per_talker = Counter(run[0].talker for run in runs)
    alike = len(runs) == len(groups) < len(trials) and min(per_talker.values()) > 1
    return runs if alike else []


def _halve_until(count: int, stretches: Sequence[Stretch]) -> list[Stretch]:
    """Halve the longest stretch until there are ``count`` of them, or none has two spans.

    Each half may still hold whole recordings, where a guess has joined some.
    """
    parts = sorted(stretches, key=len)
    while 0 < len(parts) < count and len(longest := parts[-1]) > 1:
        half = len(longest) // 2
        parts = sorted([*parts[:-1], longest[:half], longest[half:]], key=len)
    return parts


def permute_labels(trials: Sequence[TrialFacts], seed: int) -> dict[str, tuple[PermutedSpan, ...]]:
    """Permute the labels of whole recordings, and return each trial's spans by its key.

    Every permutation deals the labels evenly among the recordings of each listener and true talker,
    so that they say nothing of attention.
    """
    listeners = defaultdict(list)
    for trial in trials:
        listeners[trial.info.subject].append(trial)
    found: dict[str, list[PermutedSpan]] = {trial.key: [] for trial in trials}
    for subject, own in listeners.items():
        rng = np.random.default_rng(int(digest(seed, subject), 16))
        talkers, stretches = max(trial.talkers for trial in own), recordings(own)
        for talker in range(talkers):
            alike = [stretch for stretch in stretches if stretch[0].talker == talker]
            parts = _halve_until(talkers, alike)
            draws = [
                rng.permutation(talkers)[rng.permutation(len(parts)) % talkers].tolist()
                for _ in range(PERMUTATIONS)
            ]
            for n, (part, *labels) in enumerate(zip(parts, *draws, strict=True)):
                details = f"{subject}/{talker}/{n}", tuple(labels), len(alike) == 1
                for span in part:
                    found[span.trial].append(PermutedSpan(span, *details))
    return {key: tuple(sorted(own, key=lambda r: r.span)) for key, own in found.items()}

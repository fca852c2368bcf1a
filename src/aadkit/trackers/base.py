"""The base class of trackers, which smooth a model's scores over time into probabilities."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from aadkit.core.arguments import expect
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.errors import InputError
from aadkit.core.evidence import Decisions, Evidence
from aadkit.core.options import Options
from aadkit.core.turns import to_turns
from aadkit.store.arrays import Arrays
from aadkit.trackers.strength import instructive

Step = Callable[[Evidence, bool], Array]


class Tracker(Options):
    """Turns a score for each talker into a probability for each talker, window by window.

    A subclass declares its settings as fields and implements ``start``. The class attribute
    ``probabilistic`` says whether its probabilities are meant as such.
    """

    probabilistic: ClassVar[bool] = False
    uses_device: ClassVar[bool] = False  # whether ``fit_on`` computes on its device
    also_defined_in: ClassVar[tuple[str, ...]] = ()  # further modules with its rule, for the export

    def start(self) -> Step:
        """Begin a trial.

        The function that is returned takes the next windows, and whether they are the last. It
        returns (n, talker) for the oldest n undecided windows, with any columns that it ``reports``
        after the talkers'. They are as many as it was given, unless it looks ahead. It may be given
        one window at a time, or a whole trial. The talkers of a conversation have one score, and
        ``decisions`` moves their mean probability to the one who has the turn.
        """
        raise NotImplementedError

    def reports(self, like: Evidence) -> tuple[str, ...]:
        """Return the names of its further output columns for such evidence."""
        return ()

    def carried(self, step: Step) -> Self:
        """Return the tracker for the listener's next trial, given this trial's ``step``."""
        return self

    @property
    def lookahead(self) -> float:
        """The seconds of later evidence that a decision depends on."""
        return 0.0

    @property
    def needs_fit(self) -> bool:
        """Whether it cannot run without held-out evidence."""
        return False

    def fit(self, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        """Return a tracker that has learned from evidence that the model did not train on."""
        return self

    def fit_on(self, device: str, held_out: Sequence[Evidence], seed: int = 0) -> Self:
        """Do as ``fit`` does, on the torch device of this name if it has any use for one."""
        return self.fit(held_out, seed)

    def sweep(self) -> dict[str, Self]:
        """Return labelled copies from quick to steady, for the curve of accuracy against delay."""
        return {}

    def _varied(self, name: str, values: Sequence[float]) -> dict[str, Self]:
        return {f"{name}={value:g}": self.model_copy(update={name: value}) for value in values}

    def arrays(self) -> Arrays:
        """Return what it has learned beyond its fields, for the model file."""
        return {}

    def with_arrays(self, arrays: Arrays) -> Self:
        """Return a copy with the arrays that ``arrays`` gave."""
        return self

    def remarks(self, held_out: Sequence[Evidence]) -> list[str]:
        """Tell the user, in sentences, which of its settings do not suit this labelled evidence."""
        return []

    def constants(self) -> dict[str, Any]:
        """Return the fixed numbers of its rule, under the names that the export gives them."""
        return {}

    def track(self, evidence: Evidence) -> Decisions:
        """Decide a whole trial. Any labels in the evidence are hidden from the steps."""
        expect("evidence", evidence, Evidence, "an Evidence, such as decoder.evidence(trial)")
        return self.decisions(evidence, self.start()(unlabelled(evidence), True))

    def decisions(self, evidence: Evidence, output: Array) -> Decisions:
        """Label a step's output with the windows that it belongs to."""
        names = self.reports(evidence)
        expected = (len(evidence), evidence.talkers + len(names))
        if (output := np.asarray(output)).shape != expected:
            raise InputError(f"{type(self).__name__} returned {output.shape}, not {expected}.")
        extras = dict(zip(names, output[:, evidence.talkers :].T, strict=True))
        beliefs, groups = output[:, : evidence.talkers], evidence.groups
        return Decisions(
            time=evidence.time,
            probabilities=beliefs if groups is None else to_turns(beliefs, groups),
            valid=evidence.valid,
            lookahead=self.lookahead,
            extras=extras,
            subject=evidence.subject,
            trial=evidence.trial,
            groups=groups,
        )


def unlabelled(evidence: Evidence) -> Evidence:
    """Return a copy of the evidence in which no attended talker is known."""
    return replace(copied(evidence), attended=np.full(len(evidence), UNKNOWN), members=None)


def copied(evidence: Evidence) -> Evidence:
    """Copy evidence for one tracker, so that code which works in place spoils no other's."""
    return copy.deepcopy(evidence)


def decide(tracker: Tracker, evidence: Evidence) -> Decisions:
    """Run a tracker on a trial under test. It sees no label, even if it overrides ``track``."""
    return tracker.track(unlabelled(evidence))


TrackerT = TypeVar("TrackerT", bound=Tracker)


def most_accurate(candidates: Sequence[TrackerT], held_out: Sequence[Evidence]) -> TrackerT:
    """Return the tracker that decodes most labelled windows; the first of equals."""
    right = [
        sum(e.hits(tracker.track(e).probabilities).sum() for e in held_out)
        for tracker in candidates
    ]
    return candidates[int(np.argmax(right))]


def labelled(held_out: Sequence[Evidence]) -> list[Evidence]:
    """Return the trials that have any window that a tracker can learn from."""
    return [e for e in held_out if instructive(e).any()]

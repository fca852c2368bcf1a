"""Gathers the trials of a study, and says which may be tested and which may train."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from aadkit.core.study import Entry, Study
from aadkit.core.trial import Trial
from aadkit.pipeline.protocols import Side
from aadkit.pipeline.sharing import Origin, Sharing


@dataclass(frozen=True, eq=False)
class Pools:
    """All the trials of a study, and the part that each may play.

    Attributes
    ----------
    trials
        What they have in common.
    tested, training
        The trials that are to be tested, which come first, and those that may train. They are the
        same in a cross-validation. Any after these are of listeners who only lend theirs.
    """

    trials: Sharing
    tested: range
    training: range

    @cached_property
    def among_tested(self) -> Sharing:
        """What the tested trials have in common."""
        return Sharing(self.trials.trials[: len(self.tested)])

    @property
    def lenders(self) -> range:
        """The trials that may be borrowed, which are never those of a separate test set."""
        return range(self.training.start, len(self.trials.trials))

    def subject(self, trial: int) -> str:
        """Return the listener of the trial at this position."""
        return self.trials.trials[trial].info.subject

    def of_subject(self, subject: str, among: Sequence[int]) -> Side:
        """Return one listener's trials among these."""
        return tuple(i for i in among if self.subject(i) == subject)


def gather(study: Study, test: Study | None, with_others: bool) -> tuple[Study, Pools]:
    """Return all the trials that a study reads, and their pools as far as their names tell.

    Parameters
    ----------
    study, test
        The trials, and any separate test set. A listener of one name in both is one person, unless
        they are two public datasets.
    with_others
        Whether listeners who are not tested have a part to play.
    """
    if test is None:
        tested = training = range(len(study))
        study = study.with_others() if with_others else study
    else:
        study = _as_training_for(study, test, with_others)
        tested, training = range(len(test)), range(len(test), len(test) + len(study))
        dataset = "simulated" if study.is_simulated else test.dataset
        study = replace(test + study, dataset=dataset, source=f"{study.source} and {test.source}")
    return study, Pools(Sharing([Origin(entry.info) for entry in study.entries]), tested, training)


def _as_training_for(study: Study, test: Study, with_others: bool) -> Study:
    if study.dataset != test.dataset and {study.dataset, test.dataset}.isdisjoint({"", "bids"}):
        names = {subject: f"{study.dataset} {subject}" for subject in study.subjects}
    else:  # a manifest refuses names that differ only in letter case, and two are read alike
        spelt = {subject.casefold(): subject for subject in test.subjects}
        names = {subject: spelt.get(subject.casefold(), subject) for subject in study.subjects}
    entries = tuple(_renamed(entry, names[entry.info.subject]) for entry in study.entries)
    study = replace(study, entries=entries)
    if with_others or not set(test.subjects) <= set(study.subjects):
        return study
    return study.select(test.subjects)


def _renamed(entry: Entry, subject: str) -> Entry:
    if subject == entry.info.subject:
        return entry
    return Entry(replace(entry.info, subject=subject), partial(_read_as, entry, subject))


def _read_as(entry: Entry, subject: str) -> Trial:
    return replace(entry.read(), subject=subject)

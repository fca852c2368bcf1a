"""A study as a sequence of trials that are read one at a time, and a split of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import overload

import pandas as pd

from aadkit.core.arguments import as_list, as_names, expect
from aadkit.core.columns import composed
from aadkit.core.display import counted, first_few, html_card
from aadkit.core.errors import InputError
from aadkit.core.trial import Trial, TrialInfo


@dataclass(frozen=True)
class Entry:
    """A trial's identity, with the function that reads the trial."""

    info: TrialInfo
    read: Callable[[], Trial]


@dataclass(frozen=True)
class Fold:
    """One split for cross-validation, as the indices of its training and its test trials."""

    name: str
    train: tuple[int, ...]
    test: tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Study(Sequence[Trial]):
    """A sequence of trials, each of which is read when it is used.

    Attributes
    ----------
    entries
        The trials' identities and readers.
    source
        What messages call the place that they come from.
    dataset
        A public dataset's name, "simulated", or empty.
    others
        Functions that list the trials of the listeners who were left out.
    """

    entries: tuple[Entry, ...]
    source: str = "The trials"
    dataset: str = ""
    others: tuple[Callable[[], Iterable[Entry]], ...] = ()

    @classmethod
    def of(cls, trials: Iterable[Trial] | Trial) -> "Study":
        """Take trials that are already in memory. Those with the same name are numbered."""
        if isinstance(trials, Study):
            return trials
        takes = "Trial objects, such as aadkit.load(path) returns"
        given = [trials] if isinstance(trials, Trial) else as_list("trials", trials, takes)
        for trial in given:
            expect("An item of trials", trial, Trial, takes)
        return cls(_distinct(Entry(trial.info, partial(_same, trial)) for trial in given))

    @property
    def subjects(self) -> list[str]:
        """The listeners, in order of appearance."""
        return list(dict.fromkeys(entry.info.subject for entry in self.entries))

    @property
    def table(self) -> pd.DataFrame:
        """The table of trials: a row for each, with every column of its manifest, as text."""
        return table_of(entry.info for entry in self.entries)

    @property
    def is_simulated(self) -> bool:
        """Whether its manifest says that the trials are simulated."""
        return self.dataset == "simulated"

    def select(self, subjects: Iterable[str] | str | None) -> "Study":
        """Keep only these listeners' trials, or everyone's if none is named."""
        spelt = {composed(subject): subject for subject in self.subjects}
        wanted = {spelt.get(composed(name), name) for name in as_names("subjects", subjects)}
        if absent := wanted - set(self.subjects):
            raise InputError(
                f"{self.source} has no subject {', '.join(sorted(absent))}. "
                f"Choose among: {', '.join(self.subjects)}."
            )
        kept = tuple(e for e in self.entries if not wanted or e.info.subject in wanted)
        others = tuple(e for e in self.entries if wanted and e.info.subject not in wanted)
        return replace(self, entries=kept, others=(*self.others, partial(tuple, others)))

    def with_others(self) -> "Study":
        """Return these trials, followed by those of the listeners who were left out."""
        rest = tuple(entry for listed in self.others for entry in listed())
        return replace(self, entries=self.entries + rest, others=())

    @overload
    def __getitem__(self, index: int) -> Trial: ...
    @overload
    def __getitem__(self, index: slice) -> "Study": ...
    def __getitem__(self, index: int | slice) -> "Trial | Study":
        if isinstance(index, slice):
            return replace(self, entries=self.entries[index])
        expect("The index", index, Integral, "a position or a slice; select() takes listeners")
        return self.entries[index].read()

    def __iter__(self) -> Iterator[Trial]:
        return (entry.read() for entry in self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __add__(self, other: Iterable[Trial]) -> "Study":
        return replace(self, entries=_distinct(self.entries + Study.of(other).entries))

    def __repr__(self) -> str:
        return f"<Study {self.source}: {len(self)} trials of {len(self.subjects)} listener(s)>"

    def _repr_html_(self) -> str:
        facts = {"Source": self.source, "Listeners": first_few(self.subjects)}
        return html_card(f"Study of {counted(len(self), 'trial')}", facts)


def table_of(trials: Iterable[TrialInfo]) -> pd.DataFrame:
    """Tabulate the trials' columns as text, with an empty cell where a trial lacks one."""
    return pd.DataFrame([trial.cells for trial in trials]).fillna("")


def _distinct(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    """Rename the trials whose name is taken, since results are keyed by listener and trial."""
    named: dict[tuple[str, str], Entry] = {}
    for place, entry in enumerate(entries, 1):
        info = entry.info
        while (info.subject, info.trial) in named:
            info = replace(info, trial=f"{info.trial}#{place}")
        renamed = Entry(info, partial(_renamed, entry.read, info.trial))
        named[info.subject, info.trial] = entry if info == entry.info else renamed
    return tuple(named.values())


def _renamed(read: Callable[[], Trial], name: str) -> Trial:
    return replace(read(), trial=name)


def _same(trial: Trial) -> Trial:
    return trial

"""Splitters, which turn the table of trials into training and test sets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from aadkit.core.columns import check_column
from aadkit.core.errors import InputError
from aadkit.core.study import Fold
from aadkit.evaluation.runs.pools import Pools
from aadkit.pipeline import protocols
from aadkit.pipeline.protocols import AUTO, PROTOCOLS, Protocol, Side
from aadkit.pipeline.sharing import AUDIO, STIMULUS, TRIAL, split_members
from aadkit.store.digests import digest

_SHORTEST_PART = 1.0  # seconds of a trial that are worth training on
_MANY_FOLDS, _TUNINGS = 12, 4  # of one listener; the groups into which more than that are dealt
_COMMON_SHARE, _COMMON_MINUTES = 0.7, 5.0  # of a fold's training, that its group must have
_NEARLY = 0.99  # of the minutes that were asked for, since trials' ends are rounded


@dataclass(frozen=True)
class Split:
    """The trials of one run, as positions in ``Pools.trials``.

    Attributes
    ----------
    name, subject
        The fold's name, and the listener whom it tests.
    train, test
        The training trials and the test trials.
    montage
        The trials that settle which channels the model reads.
    borrowed
        Other listeners' trials, on which a prior is fitted.
    peers
        Other listeners' trials, which any chosen electrodes must suit too.
    repeat
        Which of the fold's repeats it is, from 1.
    cut
        Any training trial of which only the first part is used, with that part's seconds.
    common
        The training trials of all the folds with which it shares its tuning, if it does.
    """

    name: str
    subject: str
    train: Side
    test: Side
    montage: Side
    borrowed: Side = ()
    peers: Side = ()
    repeat: int = 1
    cut: tuple[tuple[int, float], ...] = ()
    common: Side = ()

    def minutes(self, pools: Pools) -> float:
        """Return the length of its labelled training trials."""
        trials, cut = pools.trials.trials, dict(self.cut)
        return sum(cut.get(i, trials[i].duration) for i in self.train if trials[i].labelled) / 60


@dataclass(frozen=True)
class Splitter:
    """Cross-validates under a protocol.

    Attributes
    ----------
    rule
        What training and test may not share. The training trials are split again under it.
    folds, seed
        The number of folds for each listener if one was asked for, and the seed for dealing them.
    borrow, peers
        Whether a split also has ``borrowed`` trials, and whether it has ``peers``.
    repeats
        How many times each fold is run.
    minutes
        The most that a run trains on, if there is a limit.
    """

    rule: Protocol
    folds: int | None = None
    seed: int = 0
    borrow: bool = False
    peers: bool = False
    repeats: int = 1
    minutes: float | None = None

    @property
    def name(self) -> str:
        """What the column ``protocol`` calls it."""
        return self.rule.name

    @property
    def tested_on(self) -> str:
        """What it tests on, in words."""
        return self.rule.summary

    @property
    def held_out(self) -> str | None:
        """The column whose values name its test sets, "" for one set, or None for plain folds."""
        return None

    @property
    def needs_others(self) -> bool:
        """Whether it reads listeners who are not tested."""
        return self.borrow or self.peers

    @property
    def as_in_fit(self) -> bool:
        """Whether the training trials are split again exactly as ``Decoder.fit`` would."""
        return False

    def __call__(self, pools: Pools) -> list[Split]:
        """Return the split of each run. Each tested trial is tested once in each repeat."""
        folds = [self._completed(pools, fold) for fold in self.sides(pools)]
        splits = [replace(fold, repeat=n + 1) for n in range(self.repeats) for fold in folds]
        if self.minutes is None:
            return splits
        if falls_short(most := max(split.minutes(pools) for split in splits), self.minutes):
            raise InputError(
                f"minutes is {self.minutes:g}, and no fold has more than {most:.3g} minutes of "
                "labelled trials to train on. Ask for that many at most."
            )
        return [thinned(split, pools, self.minutes, self.seed) for split in splits]

    def sides(self, pools: Pools) -> list[Fold]:
        """Return only the training and the test trials of each fold."""
        return protocols.split(pools.among_tested, self.rule, self.folds, self.seed)

    def alternatives(self, pools: Pools) -> dict[str, float]:
        """Find the protocols that could take the place of its own, which alone are worth advising.

        Each comes with the share of its test trials whose stimulus or audio is heard in training.
        """
        found = {}
        for name, rule in PROTOCOLS.items():
            with suppress(InputError):
                folds = replace(self, rule=rule, folds=None, seed=0).sides(pools)
                heard = sum(len(pools.trials.heard(fold.test, fold.train)) for fold in folds)
                found[name] = heard / len(pools.tested)
        return found

    def _completed(self, pools: Pools, fold: Fold) -> Split:
        subject = pools.subject(fold.test[0])
        lending = pools.trials, pools.lenders, fold, self.rule
        own = bool(
            pools.of_subject(subject, fold.train)
        )  # otherwise it trains on the others anyway
        borrowed = protocols.borrowable(*lending) if self.borrow and own else ()
        peers = protocols.of_others(*lending) if self.peers and own else ()
        montage = self._montage(pools, fold, borrowed + peers)
        return Split(fold.name, subject, fold.train, fold.test, montage, borrowed, peers)

    def _montage(self, pools: Pools, fold: Fold, others: Side) -> Side:
        """Give a listener's folds one montage, or the study's folds if they cross listeners."""
        everyone = tuple(range(len(pools.trials.trials)))
        if self.rule.new_listener or others:
            return everyone
        return pools.of_subject(pools.subject(fold.test[0]), everyone)


@dataclass(frozen=True)
class HeldOut(Splitter):
    """Tests each value of a ``column`` in turn, or a ``separate`` test set, or both.

    A listener's model trains on all their other trials, or on the other listeners' if they have
    none. A protocol that names a group, or the listener, keeps that apart too.
    """

    column: str = ""
    separate: bool = False

    @property
    def name(self) -> str:
        """What the column ``protocol`` calls it."""
        parts = {"test set": self.separate, f"split by {self.column}": self.column}
        parts[self.rule.name] = self.rule.name != AUTO
        return " and ".join(name for name, applies in parts.items() if applies)

    @property
    def tested_on(self) -> str:
        """What it tests on, in words."""
        parts = {"a separate test set": self.separate, f"each {self.column} in turn": self.column}
        parts[self.rule.summary] = self.rule.name != AUTO
        return ", and on ".join(words for words, applies in parts.items() if applies)

    @property
    def held_out(self) -> str | None:
        """The column whose values name its test sets, or "" for one set."""
        return self.column

    @property
    def needs_others(self) -> bool:
        """Whether it reads listeners who are not tested."""
        return super().needs_others or (self.separate and self.rule.new_listener)

    @property
    def as_in_fit(self) -> bool:
        """Whether the training trials are split again exactly as ``Decoder.fit`` would."""
        return self.separate and self.rule.name == AUTO

    def sides(self, pools: Pools) -> list[Fold]:
        """Return only the training and the test trials of each fold."""
        infos = [pools.trials.trials[i].info for i in (*pools.tested, *pools.training)]
        protocols.check_grouped(infos, self.rule)
        values, folds = self._values(pools), []
        for name, test in self._tests(pools, values):
            subject = pools.subject(test[0])
            pool = pools.of_subject(subject, pools.training)
            if self.rule.new_listener or not pool:
                pool = tuple(i for i in pools.training if pools.subject(i) != subject)
            held = frozenset().union(*(split_members(values[i]) for i in test))
            pool = tuple(i for i in pool if held.isdisjoint(split_members(values[i])))
            sides = self._apart(pools, pool, test) if pool else [((), test)]
            if not all(train for train, _ in sides):
                raise self._nothing_left(name, bool(pool))
            names = [name] if len(sides) == 1 else [f"{name}/{n + 1}" for n in range(len(sides))]
            folds += [Fold(name, *side) for name, side in zip(names, sides, strict=True)]
        return folds

    def _values(self, pools: Pools) -> dict[int, str]:
        """Return each trial's cell in the column, and refuse a trial that has none."""
        infos = {i: pools.trials.trials[i].info for i in (*pools.tested, *pools.training)}
        values = {i: info.cells.get(self.column, "") for i, info in infos.items()}
        if self.column:
            check_column(self.column, [name for info in infos.values() for name in info.cells])
            if bare := [infos[i] for i, value in values.items() if not split_members(value)]:
                raise InputError(
                    f"{bare[0]} has no {self.column} to split by. Fill in that column."
                )
        return values

    def _tests(self, pools: Pools, values: dict[int, str]) -> Iterator[tuple[str, Side]]:
        """Yield the name and the trials of each test set, listener by listener."""
        for subject in dict.fromkeys(map(pools.subject, pools.tested)):
            own = pools.of_subject(subject, pools.tested)
            count = self.folds if self.rule.group == TRIAL else None
            for part in protocols.partition(
                [split_members(values[i]) for i in own], count, self.seed
            ):
                spelt = {split_members(values[own[n]]): values[own[n]] for n in reversed(part)}
                name = ", ".join(sorted(spelt.values())) or "test"
                yield f"{subject}/{name}", tuple(own[n] for n in part)

    def _apart(self, pools: Pools, pool: Side, test: Side) -> list[tuple[Side, Side]]:
        # Shared audio is reported and not removed, since the user has said what trains.
        kinds = tuple(kind for kind in self.rule.where_possible if kind not in (STIMULUS, AUDIO))
        rule = replace(self.rule, where_possible=kinds, new_listener=True)
        if rule.group == TRIAL:
            return [(protocols.apart(pools.trials, rule, pool, test), test)]
        return protocols.grouped_sides(pools.trials, rule, test, pool, self.folds, self.seed)

    def _nothing_left(self, fold: str, has_candidates: bool) -> InputError:
        if has_candidates:
            shared = "EEG samples" if self.rule.group == TRIAL else f"{self.rule.group} or EEG"
            cause = (
                f"every training trial shares its {shared} with the test trials. Give other data"
            )
        elif self.rule.new_listener:
            cause = "no other listener has such trials. Add some, or leave out the protocol"
        else:
            cause = (
                f"the listener has no trial with another {self.column}. Name the other listeners "
                "with --subject, or train on the other listeners with protocol loso"
            )
        return InputError(f"Nothing is left to train on for fold {fold}: {cause}.")

    def _montage(self, pools: Pools, fold: Fold, others: Side) -> Side:
        """Leave the test trials no say in the channels, since they may be of another cap."""
        return tuple(sorted({*fold.train, *others}))


@dataclass(frozen=True)
class Untrained(HeldOut):
    """Makes only test sets, for a decoder that has been fitted already."""

    @property
    def name(self) -> str:
        """What the column ``protocol`` calls it."""
        return "saved decoder"

    @property
    def tested_on(self) -> str:
        """What it tests on, in words."""
        return "trials that it was not fitted on"

    def sides(self, pools: Pools) -> list[Fold]:
        """Return each listener's trials, by any column, with nothing to train on."""
        return [Fold(name, (), test) for name, test in self._tests(pools, self._values(pools))]

    def alternatives(self, pools: Pools) -> dict[str, float]:
        """Find none, since no protocol changes what a saved decoder has learned."""
        return {}

    def _montage(self, pools: Pools, fold: Fold, others: Side) -> Side:
        return fold.test


def with_common_trials(splits: Sequence[Split], pools: Pools) -> list[Split]:
    """Deal a listener's folds into a few groups, if they are many, and note each group's trials.

    Nested cross-validation in every fold of leave-one-out takes time with the square of the trials.
    Done once for a group, on the trials that all of its folds train on, it sees nearly as much.
    """
    listeners, common = defaultdict(list), dict[Split, Side]()
    for split in splits:
        listeners[split.subject, split.repeat].append(split)
    for folds in (own for own in listeners.values() if len(own) > _MANY_FOLDS):
        for group in (folds[n::_TUNINGS] for n in range(_TUNINGS)):
            shared = tuple(sorted(set.intersection(*(set(split.train) for split in group))))
            most = max(split.minutes(pools) for split in group)
            minutes = replace(group[0], train=shared).minutes(pools)
            if minutes >= max(_COMMON_SHARE * most, _COMMON_MINUTES):
                common |= dict.fromkeys(group, shared)
    return [replace(split, common=common.get(split, ())) for split in splits]


def falls_short(minutes: float, asked: float) -> bool:
    """Tell whether so many minutes of training are fewer than were asked for."""
    return minutes < _NEARLY * asked


def thinned(split: Split, pools: Pools, minutes: float, seed: int) -> Split:
    """Keep so many minutes of a split's labelled training trials, and cut the last to fit.

    The trials come in a random order that depends on the seed and the repeat alone, so that fewer
    minutes are a part of more. Listeners and attended talkers take turns in it.
    """
    trials, kinds = pools.trials.trials, defaultdict(list)
    ranks = {i: digest(seed + split.repeat, str(trials[i].info)) for i in split.train}
    for i in sorted(split.train, key=ranks.__getitem__):
        if trials[i].labelled:
            kinds[trials[i].info.subject, trials[i].talker].append(i)
    order = [i for turn in zip_longest(*kinds.values()) for i in turn if i is not None]
    lengths = np.array([trials[i].duration for i in order])
    left = (60 * minutes - (lengths.cumsum() - lengths)).round(6)
    kept = {
        i: seconds
        for i, seconds in zip(order, left.tolist(), strict=True)
        if seconds >= _SHORTEST_PART
    }
    cut = tuple((i, seconds) for i, seconds in kept.items() if seconds < trials[i].duration)
    return replace(split, train=tuple(sorted(kept)), cut=cut)

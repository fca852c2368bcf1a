"""Splitters, which turn the table of trials into training and test sets."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from aadkit.core.errors import InputError
from aadkit.core.study import Fold
from aadkit.pipeline.protocols import PROTOCOLS, Protocol, Side, borrowable, of_others, split
from aadkit.pipeline.sharing import Sharing


@dataclass(frozen=True, eq=False)
class Pools:
    """All the trials of a study, and the part that each may play.

    Attributes
    ----------
    trials
        What they have in common.
    tested
        The trials that are to be tested, which come first. The rest are those of listeners who only
        lend theirs.
    """

    trials: Sharing
    tested: range

    @cached_property
    def among_tested(self) -> Sharing:
        """What the tested trials have in common."""
        return Sharing(self.trials.trials[: len(self.tested)])

    def subject(self, trial: int) -> str:
        """Return the listener of the trial at this position."""
        return self.trials.trials[trial].info.subject

    def of_subject(self, subject: str, among: Sequence[int]) -> Side:
        """Return one listener's trials among these."""
        return tuple(i for i in among if self.subject(i) == subject)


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
    """

    name: str
    subject: str
    train: Side
    test: Side
    montage: Side
    borrowed: Side = ()
    peers: Side = ()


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
    """

    rule: Protocol
    folds: int | None = None
    seed: int = 0
    borrow: bool = False
    peers: bool = False

    @property
    def name(self) -> str:
        """What the column ``protocol`` calls it."""
        return self.rule.name

    @property
    def tested_on(self) -> str:
        """What it tests on, in words."""
        return self.rule.summary

    @property
    def needs_others(self) -> bool:
        """Whether it reads listeners who are not tested."""
        return self.borrow or self.peers

    def __call__(self, pools: Pools) -> list[Split]:
        """Split the trials so that each tested one is tested once."""
        return [self._completed(pools, fold) for fold in self.sides(pools)]

    def sides(self, pools: Pools) -> list[Fold]:
        """Return only the training and the test trials of each split."""
        return split(pools.among_tested, self.rule, self.folds, self.seed)

    def alternatives(self, pools: Pools) -> dict[str, float]:
        """Find the protocols that could take its own's place, which alone are worth advising.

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
        borrowed = borrowable(pools.trials, fold, self.rule) if self.borrow else ()
        peers = of_others(pools.trials, fold, self.rule) if self.peers else ()
        montage = self._montage(pools, fold, borrowed + peers)
        return Split(fold.name, subject, fold.train, fold.test, montage, borrowed, peers)

    def _montage(self, pools: Pools, fold: Fold, others: Side) -> Side:
        """Give a listener's folds one montage, or the study's folds if they cross listeners."""
        everyone = tuple(range(len(pools.trials.trials)))
        if self.rule.new_listener or others:
            return everyone
        return pools.of_subject(pools.subject(fold.test[0]), everyone)

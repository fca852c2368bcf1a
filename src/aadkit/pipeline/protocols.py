"""Cross-validation protocols, and the splits that they give.

Whole trials are split, never windows, and under no protocol does a training trial have EEG samples
of a test trial.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, choose
from aadkit.core.study import Fold
from aadkit.core.trial import TrialInfo
from aadkit.pipeline.sharing import (
    AUDIO,
    EEG,
    RECORDING,
    STIMULUS,
    STRETCH,
    TRIAL,
    Members,
    Sharing,
    members,
)

Side = tuple[int, ...]


@dataclass(frozen=True)
class Protocol:
    """A rule for grouped cross-validation.

    Attributes
    ----------
    name, summary
        What it is called, and what it tests on.
    new_listener
        Whether the training trials are those of other listeners.
    group
        Training and test never share a member of this group, such as a stimulus.
    where_possible
        Further kinds of thing that are kept apart in turn, unless that would leave nothing to train
        on.
    """

    name: str
    summary: str
    new_listener: bool = False
    group: str = TRIAL
    where_possible: tuple[str, ...] = ()


AUTO = "auto"
PROTOCOLS = {
    rule.name: rule
    for rule in (
        Protocol(
            AUTO,
            "unseen trials of the same listener, apart in all that the data allow",
            where_possible=(STIMULUS, AUDIO),
        ),
        Protocol("loto", "unseen trials of the same listener"),
        Protocol("loao", "unseen audio, same listener", group="stimulus"),
        Protocol("lospo", "unseen speakers, same listener", group="speakers"),
        Protocol("loso", "an unseen listener", new_listener=True),
        Protocol("losao", "an unseen listener and unseen audio", True, "stimulus"),
        Protocol("losso", "an unseen listener and unseen speakers", True, "speakers"),
    )
}
_CONTENT_FOLDS = 3  # per listener, where a protocol leaves out both listener and content
_INNER_FOLDS = 5


def choose_protocol(name: str, reads_speech: bool = True) -> Protocol:
    """Look up the protocol for a model.

    A model that reads the EEG alone can learn a recording's label from the recording's own traits,
    so the default protocol keeps recordings apart for it.
    """
    rule = choose("protocol", name, PROTOCOLS)
    if reads_speech or not rule.where_possible:
        return rule
    return replace(rule, where_possible=(STRETCH, RECORDING, *rule.where_possible))


def split(trials: Sharing, rule: Protocol, folds: int | None = None, seed: int = 0) -> list[Fold]:
    """Split a study so that each trial is tested exactly once.

    Parameters
    ----------
    trials
        What the trials have in common.
    rule
        The protocol.
    folds
        The number of folds for each listener. By default each trial or group has its own, except
        that ``losao`` and ``losso`` make three and ``loso`` one.
    seed
        The seed for dealing groups into fewer folds.
    """
    infos = [trial.info for trial in trials.trials]
    if folds is not None and folds < 2:
        raise InputError(f"folds is {folds}. Give 2 or more.")
    check_grouped(infos, rule)
    result = []
    for subject in dict.fromkeys(info.subject for info in infos):
        own = [i for i, info in enumerate(infos) if info.subject == subject]
        others = [i for i, info in enumerate(infos) if info.subject != subject]
        if rule.new_listener and not others:
            raise InputError(
                f"Protocol {rule.name} trains on other listeners, and the column 'subject' names "
                f"only {subject}. Add listeners, or leave out the protocol."
            )
        if len(own) == 1 and not rule.new_listener:
            raise InputError(
                f"Subject {subject} has one trial, which leaves nothing to train on. Cut it into "
                "several rows with their own names in the column 'trial', leave the listener out "
                "with --subject, or use protocol loso."
            )
        if not rule.new_listener:
            sides = grouped_sides(trials, rule, own, own, folds, seed)
        elif rule.group == TRIAL:
            pools = _listener_sides(infos, own, others, folds, seed)
            sides = [(apart(trials, rule, pool, test), test) for pool, test in pools]
        else:
            sides = grouped_sides(trials, rule, own, others, folds or _CONTENT_FOLDS, seed)
        for test in (test for train, test in sides if not train):
            raise _nothing_left(trials, rule, others if rule.new_listener else own, test)
        result += [Fold(f"{subject}/{n}", *side) for n, side in enumerate(sides, 1)]
    return result


def check_grouped(infos: Sequence[TrialInfo], rule: Protocol) -> None:
    """Refuse trials that lack the group which the protocol keeps apart."""
    if bare := [info for info in infos if not members(info, rule.group)]:
        raise InputError(
            f"Protocol {rule.name} needs every trial's {rule.group}, and {bare[0]} has none. "
            f"Fill in the column {rule.group!r}, or use another protocol."
        )


def _nothing_left(trials: Sharing, rule: Protocol, pool: Sequence[int], test: Side) -> InputError:
    first = trials.trials[test[0]].info
    if trials.touching(rule.group, test)[pool].all():
        return InputError(
            f"Protocol {rule.name} leaves nothing to train on for subject {first.subject}: every "
            f"possible training trial shares its {rule.group} with the test trials. Give the "
            f"column {rule.group!r} at least two unrelated values, or use another protocol."
        )
    return InputError(
        f"Nothing is left to train on when {first} is tested: every possible training trial has "
        "EEG samples of the test trials. Cut the recording into rows that do not overlap, with the "
        "columns eeg_start and duration, and list each stretch of EEG once."
    )


def apart(trials: Sharing, rule: Protocol, pool: Sequence[int], test: Sequence[int]) -> Side:
    """Return the trials of the ``pool`` that may train a model for these test trials."""
    return tuple(compress(pool, _allowed(rule, lambda kind: trials.touching(kind, test)[[*pool]])))


def _allowed(rule: Protocol, shares: Callable[[str], Array]) -> Array:
    """Tell which (..., candidate) trials may train, given what each ``shares`` with the test."""
    allowed: Array = ~(shares(rule.group) | shares(EEG))
    for kind in rule.where_possible:
        fewer = allowed & ~shares(kind)
        allowed = np.where(fewer.any(axis=-1, keepdims=True), fewer, allowed)
    return allowed


def grouped_sides(
    trials: Sharing,
    rule: Protocol,
    tested: Sequence[int],
    pool: Sequence[int],
    count: int | None,
    seed: int,
) -> list[tuple[Side, Side]]:
    """Return the training and test trials of ``count`` folds, or of one fold for each group."""

    def shares(kind: str) -> Array:
        return trials.pairs(kind, tested)[:, [*pool]]

    allowed = _allowed(rule, shares)
    keys = [members(trials.trials[i].info, rule.group) for i in tested]
    if rule.where_possible:  # trials that bar the same trials are a group
        firsts: dict[bytes, Members] = {}
        keys = [firsts.setdefault(row.tobytes(), k) for row, k in zip(allowed, keys, strict=True)]
    parts = partition(keys, count, seed)
    if not rule.new_listener and len(parts) < len(set(keys)):
        links = ~allowed & ~shares(rule.group)
        if any(keys[a] != keys[b] for a, b in np.argwhere(links)):
            parts = _neighbourhoods(links, keys, len(parts))
    if rule.where_possible:
        parts = [piece for part in parts for piece in _trainable(part, allowed)]
    return [
        (
            tuple(compress(pool, np.asarray(allowed[part].all(axis=0)))),
            tuple(tested[n] for n in part),
        )
        for part in map(sorted, parts)
    ]


def partition(keys: Sequence[Members], parts: int | None, seed: int) -> list[list[int]]:
    """Deal positions into parts, keeping equal keys together. None gives each key its own."""
    distinct = sorted(set(keys), key=sorted)
    count = min(parts or len(distinct), len(distinct))
    order = np.arange(len(distinct))
    if count < len(distinct):
        order = np.random.default_rng(seed).permutation(order)
    part_of = {key: place % count for key, place in zip(distinct, order, strict=True)}
    dealt: list[list[int]] = [[] for _ in range(count)]
    for position, key in enumerate(keys):
        dealt[part_of[key]].append(position)
    return dealt


def _neighbourhoods(links: Array, keys: Sequence[Members], parts: int) -> list[list[int]]:
    """Deal as ``partition`` does, and keep groups with (position, position) links together.

    Rows that each overlap the next, if dealt at random, would bar nearly all from training.
    """
    order = reverse_cuthill_mckee(sparse.csr_array(links | links.T), symmetric_mode=True).tolist()
    places = {key: n for n, key in enumerate(dict.fromkeys(keys[position] for position in order))}
    return [[p for p in order if places[keys[p]] * parts // len(places) == n] for n in range(parts)]


def _trainable(part: list[int], allowed: Array) -> Iterator[list[int]]:
    """Yield the part, or halves of it where its trials together bar all others from training."""
    if len(part) == 1 or allowed[part].all(axis=0).any():
        yield part
    else:
        yield from _trainable(part[: len(part) // 2], allowed)
        yield from _trainable(part[len(part) // 2 :], allowed)


def _listener_sides(
    infos: Sequence[TrialInfo], own: list[int], others: list[int], folds: int | None, seed: int
) -> list[tuple[Side, Side]]:
    """Return the training and test trials for leaving one subject out.

    With folds, each withholds content that it does not test, to train on as little as ``losso``
    does while the test content stays familiar.
    """
    group = "speakers" if all(info.speakers for info in infos) else TRIAL
    keys = [members(info, group) for info in infos]
    parts = [set(part) for part in partition(keys, folds or 1, seed)]
    if len(parts) == 1:
        return [(tuple(others), tuple(own))]
    sides = [
        (tuple(i for i in others if i not in withheld), tuple(i for i in own if i in tested))
        for tested, withheld in zip(parts, parts[1:] + parts[:1], strict=True)
    ]
    return [(train, test) for train, test in sides if test]


def of_others(trials: Sharing, among: Sequence[int], fold: Fold, rule: Protocol) -> Side:
    """Return other listeners' trials, less what the protocol keeps apart from the test trials."""
    infos = [trial.info for trial in trials.trials]
    subject = infos[fold.test[0]].subject
    pool = [i for i in among if infos[i].subject != subject and members(infos[i], rule.group)]
    return apart(trials, rule, pool, fold.test)


def borrowable(trials: Sharing, among: Sequence[int], fold: Fold, rule: Protocol) -> Side:
    """Return the other listeners' trials for a prior, and refuse a fold that has none."""
    if not (found := of_others(trials, among, fold, rule)):
        other = "" if rule.group == TRIAL else f" with another {rule.group}"
        raise InputError(
            f"There is nothing to borrow for fold {fold.name}: it needs other listeners' trials"
            f"{other}. Add some, or leave out borrow."
        )
    return found


def inner_split(trials: Sharing, rule: Protocol, seed: int = 0) -> list[Fold]:
    """Split training trials again, about a fifth at a time, under the protocol's own grouping.

    EEG that is in several trials is tested once, so that it counts as evidence once. Splits that
    would leave a side empty are dropped, so the list can be empty.
    """
    everything = range(len(trials.trials))
    if not everything:
        return []
    if rule.new_listener:
        sides = _inner_listener_sides(trials, rule, seed)
    else:
        sides = grouped_sides(trials, rule, everything, everything, _INNER_FOLDS, seed)
    once = set(trials.without_overlaps(sorted(i for train, test in sides if train for i in test)))
    sides = [(train, tuple(i for i in test if i in once)) for train, test in sides]
    return [Fold(str(n), *side) for n, side in enumerate(sides, 1) if all(side)]


def _inner_listener_sides(trials: Sharing, rule: Protocol, seed: int) -> list[tuple[Side, Side]]:
    """Hold out a fifth of the listeners at a time, on a fifth of any group's content."""
    infos = [trial.info for trial in trials.trials]
    groups = ["subject"] if rule.group == TRIAL else ["subject", rule.group]
    parts = [partition([members(i, group) for i in infos], _INNER_FOLDS, seed) for group in groups]
    sides = []
    for n in range(max(map(len, parts))):
        if test := sorted(set.intersection(*(set(part[n % len(part)]) for part in parts))):
            pool = np.flatnonzero(~trials.touching("subject", test)).tolist()
            sides.append((apart(trials, rule, pool, test), tuple(test)))
    return sides

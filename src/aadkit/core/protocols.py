"""Cross-validation splits, from metadata alone. Whole trials are split, never windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aadkit.core.errors import InputError, choose
from aadkit.core.trial import TrialInfo

Members = frozenset[str]


@dataclass(frozen=True)
class Protocol:
    """What training and test never share, besides trials."""

    summary: str
    new_listener: bool = False
    group: str | None = None


PROTOCOLS = {
    "loto": Protocol("unseen trials of the same listener"),
    "loao": Protocol("unseen audio, same listener", group="stimulus"),
    "lospo": Protocol("unseen speakers, same listener", group="speakers"),
    "loso": Protocol("an unseen listener", new_listener=True),
    "losao": Protocol("an unseen listener and unseen audio", True, "stimulus"),
    "losso": Protocol("an unseen listener and unseen speakers", True, "speakers"),
}
_CONTENT_FOLDS = 3  # per listener, where a protocol leaves out both listener and content
_INNER_FOLDS = 5


@dataclass(frozen=True)
class Fold:
    """Indices of the trials on each side of one split."""

    name: str
    train: tuple[int, ...]
    test: tuple[int, ...]


def members(info: TrialInfo, group: str | None) -> Members:
    """What a trial holds of a group: its stories, its speakers, or with None just itself."""
    if group is None:
        return frozenset([f"{info.subject}\0{info.trial}"])
    return split_members(getattr(info, group))


def split_members(group: str) -> Members:
    """The members of a group such as ``anna+ben``."""
    return frozenset(filter(None, (name.strip().casefold() for name in group.split("+"))))


def _partition(keys: Sequence[Members], parts: int | None, seed: int) -> list[list[int]]:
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


def apart(
    infos: Sequence[TrialInfo], pool: Sequence[int], test: Sequence[int], group: str | None
) -> tuple[int, ...]:
    """The trials of ``pool`` that share no member of the group with any test trial."""
    taken = frozenset().union(*(members(infos[i], group) for i in test))
    return tuple(i for i in pool if not members(infos[i], group) & taken)


def split(
    infos: Sequence[TrialInfo], protocol: str, folds: int | None = None, seed: int = 0
) -> list[Fold]:
    """Split a study so that each trial is tested exactly once.

    ``folds`` is the number for each listener. By default each trial or group has its own,
    except that ``losao`` and ``losso`` make three and ``loso`` one.
    """
    rule = choose("protocol", protocol, PROTOCOLS)
    if folds is not None and folds < 2:
        raise InputError(f"folds is {folds}. Give 2 or more.")
    if rule.group and (bare := [i for i in infos if not members(i, rule.group)]):
        raise InputError(
            f"Protocol {protocol} needs every trial's {rule.group}, and {bare[0]} has none. "
            f"Fill in the column {rule.group!r}, or use another protocol."
        )
    result = []
    for subject in dict.fromkeys(info.subject for info in infos):
        own = [i for i, info in enumerate(infos) if info.subject == subject]
        others = [i for i, info in enumerate(infos) if info.subject != subject]
        if rule.new_listener and not others:
            raise InputError(
                f"Protocol {protocol} trains on other listeners, and the column 'subject' names "
                f"only {subject}. Add listeners, or use loto, loao or lospo."
            )
        if rule.new_listener and rule.group is None:
            sides = _listener_sides(infos, own, others, folds, seed)
        else:
            count = folds or (_CONTENT_FOLDS if rule.new_listener else None)
            parts = _partition([members(infos[i], rule.group) for i in own], count, seed)
            tests = [tuple(own[i] for i in part) for part in parts]
            pool = others if rule.new_listener else own
            sides = [(apart(infos, pool, test, rule.group), test) for test in tests]
        if len(own) == 1 and not rule.new_listener:
            raise InputError(
                f"Subject {subject} has one trial, which leaves nothing to train on. Cut it into "
                "several rows with their own names in the column 'trial', leave the listener out "
                "with --subject, or use protocol loso."
            )
        if not all(train for train, _ in sides):
            column = rule.group or "trial"
            raise InputError(
                f"Protocol {protocol} leaves nothing to train on for subject {subject}: every "
                f"possible training trial shares its {column} with the test trials. Give the "
                f"column {column!r} at least two unrelated values, or use another protocol."
            )
        result += [Fold(f"{subject}/{n}", *side) for n, side in enumerate(sides, 1)]
    return result


def _listener_sides(
    infos: Sequence[TrialInfo], own: list[int], others: list[int], folds: int | None, seed: int
) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """``loso``. With folds, each withholds content that it does not test, to train on as
    little as ``losso`` does while the test content stays familiar."""
    group = "speakers" if all(info.speakers for info in infos) else "trial"
    keys = [members(info, group) for info in infos]
    parts = [set(part) for part in _partition(keys, folds or 1, seed)]
    if len(parts) == 1:
        return [(tuple(others), tuple(own))]
    sides = [
        (tuple(i for i in others if i not in withheld), tuple(i for i in own if i in tested))
        for tested, withheld in zip(parts, parts[1:] + parts[:1], strict=True)
    ]
    return [(train, test) for train, test in sides if test]


def of_others(infos: Sequence[TrialInfo], fold: Fold, protocol: str) -> tuple[int, ...]:
    """Other listeners' trials, without whatever the protocol keeps apart from the test trials."""
    subject, group = infos[fold.test[0]].subject, PROTOCOLS[protocol].group
    pool = [i for i, info in enumerate(infos) if info.subject != subject and members(info, group)]
    return apart(infos, pool, fold.test, group)


def borrowable(infos: Sequence[TrialInfo], fold: Fold, protocol: str) -> tuple[int, ...]:
    """The other listeners' trials, which a prior cannot do without."""
    found, group = of_others(infos, fold, protocol), PROTOCOLS[protocol].group
    if not found:
        raise InputError(
            f"There is nothing to borrow for fold {fold.name}: it needs other listeners' trials"
            f"{f' with another {group}' if group else ''}. Add some, or leave out borrow."
        )
    return found


def inner_split(infos: Sequence[TrialInfo], protocol: str, seed: int = 0) -> list[Fold]:
    """Split training trials again, about a fifth at a time, under the protocol's own grouping.

    Splits that would leave a side empty are dropped, so the list can be empty.
    """
    rule = choose("protocol", protocol, PROTOCOLS)
    everything = range(len(infos))
    groups = ["subject"] if rule.new_listener else []
    groups += [rule.group] if rule.group else []
    keys: list[str | None] = list(groups) or [None]
    parts = [_partition([members(i, key) for i in infos], _INNER_FOLDS, seed) for key in keys]
    result = []
    for n in range(max(map(len, parts))):
        test = sorted(set(everything).intersection(*(part[n % len(part)] for part in parts)))
        train = tuple(everything)
        for key in keys:
            train = apart(infos, train, test, key)
        if train and test:
            result.append(Fold(str(n + 1), train, tuple(test)))
    return result

"""Finding a trigger among a recording's codes, annotations, markers and events.

Each channel, stream or column that holds events is a source. The sources that have a trigger are
compared, and an occurrence that they disagree on is in doubt, as is the count from there on.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.columns import folded
from aadkit.core.display import first_few
from aadkit.core.errors import InputError
from aadkit.core.progress import log, quietly
from aadkit.io.eeg.events_tsv import EVENTS
from aadkit.io.eeg.recording import Event, Recording, is_response

_MERGE_SECONDS = 0.5  # seconds within which two sources mean one trigger
_WARN_SECONDS = 0.02  # seconds by which they may differ without remark
_MIN_TRIAL_SECONDS = 8.0  # seconds, at the least
_MAX_LISTED = 20
_NO_STARTS = ("bad", "edge", "boundary", "glitch")
_FOUND = WeakKeyDictionary[Recording, dict[str, list[Event]]]()  # many rows seek the same trigger


@lru_cache(maxsize=4096)
def _normalised(text: str) -> str:
    """Normalise a trigger's name, so that case and spaces do not count, and 7, 07 and 7.0 agree."""
    return re.sub(r"^0*(\d+)(\.0*)?$", r"\1", re.sub(r"\s+", "", folded(text)))


def matches_trigger(names: Sequence[str], trigger: str) -> bool:
    """Tell whether a trigger is one of an event's names.

    BrainVision's "Stimulus/S  7" also matches S7 and 7.
    """
    wholes = [_normalised(name) for name in names]
    lasts = [_normalised(whole.rpartition("/")[2]) for whole in wholes]
    codes = (re.sub(r"^s0*(?=\d+$)", "", last) for last in lasts)
    return _normalised(trigger) in {*wholes, *lasts, *codes}


def _by_source(events: Sequence[Event]) -> dict[str, list[Event]]:
    """Group events by their source, with the best timed source first.

    That is an events.tsv, which someone has checked, and then a trigger channel, which is sampled
    with the EEG.
    """
    sources = defaultdict(list)
    for event in sorted(events, key=lambda event: not event.source.startswith(EVENTS)):
        sources[event.source].append(event)
    return sources


def matching(events: Sequence[Event], trigger: str) -> dict[str, list[Event]]:
    """Return the events that a trigger names, by their source.

    A trigger of the form ``SOURCE:code`` is sought in that source only. A response counts only
    where nothing else matches, and BrainVision's other types only where no stimulus does.
    """
    source, colon, code = trigger.partition(":")
    found = [event for event in events if matches_trigger(event.names, trigger)] or [
        event
        for event in events
        if colon
        and _normalised(source) in map(_normalised, (event.source, *event.source.split("/")))
        and matches_trigger(event.names, code)
    ]
    kinds = {event: _normalised(event.names[0]).rpartition("/")[0] for event in found}
    if "stimulus" in kinds.values():
        found = [event for event in found if kinds[event] in ("", "stimulus")]
    sent = [event for event in found if not is_response(f"{kinds[event]} {event.source}")]
    return _by_source(sent or found)


def occurrences(events: Sequence[Event], trigger: str) -> list[Event]:
    """Return a trigger's occurrences in order. Of sources that agree, the best timed counts."""
    sources, merged = matching(events, trigger), list[Event]()
    for own in sources.values():
        distinct = list({round(event.time, 6): event for event in own}.values())
        distances = _distances(distinct, merged)
        if distances[distances <= _MERGE_SECONDS].max(initial=0) > _WARN_SECONDS:
            log.warning(
                "Trigger %r is not at quite the same times in %s. The first named counts. To use "
                "another, write it as %r.",
                *(trigger, " and ".join(sources), f"{own[0].source}:{own[0].names[0]}"),
            )
        merged += [e for e, far in zip(distinct, distances > _MERGE_SECONDS, strict=True) if far]
    for name, own in sources.items():
        for n in np.flatnonzero(_distances(merged, own) > _MERGE_SECONDS):
            event, code = merged[n], trigger.rpartition(":")[2]
            merged[n] = event._replace(
                doubt=f"{event.source} has it and {name} does not. To count in one of them alone, "
                f"write the trigger as '{event.source}:{code}' or '{name}:{code}'"
            )
    return sorted(merged)


def unambiguous(events: Sequence[Event], source: str, name: str) -> str:
    """Return the trigger for one source's events of a name: that alone, if others agree."""
    with quietly():
        anywhere, here = occurrences(events, name), occurrences(events, f"{source}:{name}")
    alike = [event.doubt for event in anywhere] == [event.doubt for event in here]
    return name if alike else f"{source}:{name}"


def _distances(events: Sequence[Event], others: Sequence[Event]) -> Array:
    """Return the (event,) seconds to the nearest of the others."""
    times, near = [e.time for e in events], np.sort([-np.inf, np.inf, *(e.time for e in others)])
    after = np.searchsorted(near, times)
    return np.asarray(np.minimum(near[after] - times, times - near[after - 1]))


def trigger_time(recording: Recording, trigger: str, occurrence: int | None) -> float:
    """Return the seconds from the recording's start to one occurrence of a trigger.

    ``occurrence`` counts from 1, and may be None if the trigger occurs only once. It is refused if
    that occurrence or an earlier one is in doubt.
    """
    known = _FOUND.setdefault(recording, {})
    if not (found := known.get(trigger)):
        found = known[trigger] = occurrences(recording.all_events, trigger)
    if not found:
        listed = "; ".join(describe_triggers(recording)) or "none"
        raise InputError(f"there is no trigger {trigger!r}. Choose among: {listed}.")
    if doubtful := next((event for event in found[:occurrence] if event.doubt), None):
        sampled = doubtful.source in recording.channels  # then only the count is in doubt
        times = f" It was found at {first_few([f'{e.time:.3f}' for e in found], 100)} s." * sampled
        raise InputError(
            f"trigger {trigger!r} is in doubt at {doubtful.time:.3f} s, and so is its occurrence "
            f"from there on: {doubtful.doubt}. If you know the trial's start, give it in "
            f"eeg_start, without a trigger.{times}"
        )
    if (occurrence is None and len(found) > 1) or (occurrence or 1) > len(found):
        raise InputError(
            f"trigger {trigger!r} occurs {len(found)} time(s). Say which in the column "
            f"'occurrence', from 1 to {len(found)}. `aadkit inspect` lists a recording's triggers."
        )
    return found[(occurrence or 1) - 1].time


def likely_starts(events: Sequence[tuple[float, str]]) -> set[str]:
    """Guess which names among these (seconds, name) events start a trial.

    The first is the commonest whose events lie a trial apart, with ties going to the one that is
    followed by the longest quiet. Any whose events fit in between are added.
    """
    times, quiet = defaultdict(list), defaultdict(list)
    for (time, name), (following, _) in pairwise([*sorted(events), (np.nan, "")]):
        times[name].append(time)
        quiet[name].append(np.nan_to_num(following - time))
    taken: dict[str, list[float]] = {}
    min_spacing = _MIN_TRIAL_SECONDS
    for name in sorted(times, key=lambda name: (-len(times[name]), -np.median(quiet[name]))):
        spacing = min(np.diff(sorted(chain(times[name], *taken.values()))), default=np.inf)
        if spacing >= min_spacing and not name.casefold().startswith(_NO_STARTS):
            min_spacing = min_spacing if taken else max(min_spacing, np.median(quiet[name]) / 2)
            taken[name] = times[name]
    return set(taken)


def display_name(event: Event) -> str:
    """Return an event's name as a manifest would give it."""
    return re.sub(r"^(\d+)\.0*$", r"\1", event.names[0])


def describe_triggers(recording: Recording) -> list[str]:
    """Return a line for each source, with its codes, their counts, first times and doubts."""
    lines = []
    for source, events in _by_source(recording.all_events).items():
        counts = Counter(map(display_name, events))
        firsts = {display_name(event): event.time for event in sorted(events, reverse=True)}
        listed = (f"{t!r} ×{n} from {firsts[t]:.6g} s" for t, n in counts.most_common())
        place = f"channel {source}" if source in recording.channels else source
        lines.append(f"{first_few(listed, _MAX_LISTED)} in {place}")
        if doubtful := [event for event in events if event.doubt]:
            first = min(doubtful)
            lines[-1] += (
                f". Of these, {len(doubtful)} in doubt, the first being {display_name(first)!r} at "
                f"{first.time:.6g} s: {first.doubt}"
            )
    commonest = Counter(map(display_name, recording.all_events)).most_common(_MAX_LISTED)
    stated = {event.doubt for event in recording.all_events}
    with quietly():
        found = {name: occurrences(recording.all_events, name) for name, _ in commonest}
    if odd := [repr(name) for name, own in found.items() if {e.doubt for e in own} - stated]:
        lines.append(f"{', '.join(odd)} in doubt, since their sources disagree. Write SOURCE:CODE")
    return lines

"""Finding a trigger among a recording's codes, annotations, markers and events."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.io.eeg.recording import Event, Recording
from aadkit.io.eeg.sidecars import EVENTS

_MERGE_SECONDS = 0.5  # seconds within which two sources mean one trigger
_WARN_SECONDS = 0.02  # seconds by which they may differ without remark
_MIN_TRIAL_SECONDS = 8.0  # seconds, at the least
_MAX_LISTED = 20


def _normalised(text: str) -> str:
    """Normalise a trigger's name, so that case and spaces do not count, and 7, 07 and 7.0 agree."""
    bare = re.sub(r"\s+", "", text).casefold()
    return re.sub(r"^0*(\d+)(\.0*)?$", r"\1", bare)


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
    for event in sorted(events, key=lambda event: event.source != EVENTS):
        sources[event.source].append(event)
    return sources


def trigger_times(recording: Recording, trigger: str) -> list[float]:
    """Return the seconds at which a code or an annotation occurs, in order.

    A trigger of the form ``SOURCE:code`` is sought in one source only. Otherwise all sources count,
    and of two events that nearly coincide, the better timed one is kept.
    """
    source, colon, code = trigger.partition(":")
    found = [event for event in recording.all_events if matches_trigger(event.names, trigger)] or [
        event
        for event in recording.all_events
        if colon
        and _normalised(event.source) == _normalised(source)
        and matches_trigger(event.names, code)
    ]
    times, sources = np.zeros(0), _by_source(found)
    for events in sources.values():
        own = np.unique([round(event.time, 6) for event in events])
        distances = np.abs(own[:, None] - times).min(axis=1, initial=np.inf)
        if len(times) and (len(own) != len(times) or distances.max() > _WARN_SECONDS):
            counts = " and ".join(f"{len(e)} time(s) in {name}" for name, e in sources.items())
            log.warning(
                "Trigger %r occurs %s, and not at the same times. All count, and where two nearly "
                "coincide, the first named. To use one alone, write it as %r.",
                *(trigger, counts, f"{events[0].source}:{trigger}"),
            )
        times = np.sort(np.r_[times, own[distances > _MERGE_SECONDS]])
    return [float(time) for time in times]


def trigger_time(recording: Recording, trigger: str, occurrence: int | None) -> float:
    """Return the seconds from the recording's start to one occurrence of a trigger.

    ``occurrence`` counts from 1, and may be None if the trigger occurs only once.
    """
    times = trigger_times(recording, trigger)
    if not times:
        found = "; ".join(describe_triggers(recording)) or "none"
        raise InputError(f"there is no trigger {trigger!r}. Choose among: {found}.")
    if (occurrence is None and len(times) > 1) or (occurrence or 1) > len(times):
        raise InputError(
            f"trigger {trigger!r} occurs {len(times)} time(s). "
            f"Say which in the column 'occurrence', from 1 to {len(times)}."
        )
    return times[(occurrence or 1) - 1]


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
        if spacing >= min_spacing and not name.casefold().startswith(("bad", "edge", "boundary")):
            min_spacing = min_spacing if taken else max(min_spacing, np.median(quiet[name]) / 2)
            taken[name] = times[name]
    return set(taken)


def display_name(event: Event) -> str:
    """Return an event's name as a manifest would give it."""
    return re.sub(r"^(\d+)\.0*$", r"\1", event.names[0])


def describe_triggers(recording: Recording) -> list[str]:
    """Return a line for each source, with its codes or texts, their counts and first times."""
    lines = []
    for source, events in _by_source(recording.all_events).items():
        counts = Counter(map(display_name, events))
        firsts = {display_name(event): event.time for event in sorted(events, reverse=True)}
        listed = [f"{t!r} ×{n} from {firsts[t]:.6g} s" for t, n in counts.most_common(_MAX_LISTED)]
        more = f" and {len(counts) - _MAX_LISTED} more" if len(counts) > _MAX_LISTED else ""
        place = f"channel {source}" if source in recording.channels else source
        lines.append(f"{', '.join(listed)}{more} in {place}")
    return lines

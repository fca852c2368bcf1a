"""Comparing the triggers that end a recording's trials with the lengths of their streams.

No cell names such a trigger. It is one that follows nearly every start, at a time that goes with
the streams' length.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from aadkit.core.attention import Array
from aadkit.io.eeg.recording import Event, Recording, is_response
from aadkit.io.lengths import SLACK, stretch_of, usual_tail
from aadkit.io.triggers import display_name, occurrences

_AT_START = 0.5  # seconds from a trial's start within which an event belongs to that
_AT_END = 0.25  # seconds from the streams' end within which a trigger marks that
_JITTER = 0.06  # seconds by which a program's triggers differ from trial to trial
_MOST_TRIALS = 0.8  # the share of the trials that an end trigger must follow
_HALFWAY = 0.55  # of the streams, before which a trigger may be a cue
_NEXT = "the next trigger"


def contradictions(
    recording: Recording,
    starts: Array,
    seconds: Array,
    factors: Array,
    triggers: Collection[str],
    switching: bool,
) -> list[str]:
    """Say for each trial how its end trigger contradicts its streams, or give "".

    Parameters
    ----------
    recording
        The recording.
    starts, seconds : (trial,)
        The trials' starts on its axis, in order, and the lengths of their streams.
    factors
        Those by which the trials would outlast their streams if a rate were wrong.
    triggers
        Those that start the trials.
    switching
        Whether the labels change within trials, so that there may be cues.
    """
    marks = _marks(recording, starts)
    for name, ends in marks.items():
        agreeing = np.abs(ends - seconds) <= _AT_END
        # A program sends its trigger at the same time after every end, and a listener does not.
        is_usual = agreeing.sum() >= max(2, len(starts) / 2) and name != _NEXT
        if agreeing.all() or (is_usual and np.ptp((ends - seconds)[agreeing]) < _JITTER):
            return _odd_ones(
                name, ends, seconds, np.abs(ends - seconds) > SLACK, "marks the end of"
            )
    own = (e for trigger in triggers for e in occurrences(recording.all_events, trigger))
    for name in sorted(marks.keys() & set(map(_name, own))) if not switching else ():
        if 0 < (again := marks[name] < seconds - SLACK).mean() < 0.5:
            return _odd_ones(name, marks[name], seconds, again, "starts")
    return [_wrong_rate(recording, marks, starts, seconds, factors, switching)] * len(starts)


def _wrong_rate(
    recording: Recording,
    marks: Mapping[str, Array],
    starts: Array,
    seconds: Array,
    factors: Array,
    switching: bool,
) -> str:
    """Word a message if one of the ``marks`` ends all trials as at another rate, or give "".

    The other arguments are as for ``contradictions``.
    """
    # A trigger halfway through the streams is a cue if anything follows soon after their end.
    followers = [*marks.values(), np.diff(starts, append=recording.duration)]
    soon = ((ends > seconds - SLACK) & (ends < seconds + usual_tail(seconds)) for ends in followers)
    cued = switching or len(starts) < 2 or any(own.mean() >= 0.5 for own in soon)
    precision = max(2 / recording.rate, 0.02)
    for name, ends in marks.items():
        if (known := ~np.isnan(ends)).mean() >= _MOST_TRIALS:
            stretch = stretch_of(ends[known], seconds[known], factors, precision, may_lag=True)
            if stretch != 1 and stretch > (_HALFWAY if cued else 0):
                return (
                    f"the streams last {seconds[known][0]:.6g} s, and {name} ends the trial after "
                    f"{ends[known][0]:.6g} s, or {stretch:.4g} times as long. That suggests a "
                    "wrong sampling rate: check stream_rate and eeg_rate. If they are right, give "
                    "the trial's seconds in the column duration."
                )
    return ""


def _odd_ones(name: str, times: Array, seconds: Array, odd: Array, role: str) -> list[str]:
    """Word a message for each of the (trial,) ``odd`` ones, in which a trigger is out of place."""
    return [
        f"the streams last {length:.6g} s, and {name}, which {role} other trials, comes after "
        f"{time:.6g} s. If the sound was stopped or paused, give the seconds that are right in the "
        "column duration."
        if is_odd
        else ""
        for time, length, is_odd in zip(times, seconds, odd, strict=True)
    ]


def _name(event: Event) -> str:
    return f"trigger {display_name(event)!r}"


def _marks(recording: Recording, starts: Array) -> dict[str, Array]:
    """Return, for each thing that may end a trial, its (trial,) seconds from the ``starts``.

    They are NaN unless it comes just once before the next trial.
    """
    times, lengths = defaultdict(list), np.full(len(starts), np.nan)
    for event in recording.all_events:
        if event.is_bad or event.doubt or is_response(event.names[0]):
            continue
        if (near := np.abs(starts - event.time) < _AT_START).any():
            lengths[near] = event.duration if event.duration > SLACK else lengths[near]
        else:
            times[_name(event)].append(event.time)
    times[_NEXT] = [time for own in times.values() for time in own]
    marks = {"its event's end": lengths}
    nexts = np.r_[starts, np.inf][np.searchsorted(starts, starts + _AT_START)]
    for name, own in times.items():
        ordered = np.sort([*own, np.inf, np.inf])
        first, second = (ordered[np.searchsorted(ordered, starts) + n] for n in (0, 1))
        is_once = (second >= nexts) | (name == _NEXT)
        marks[name] = np.where((first < nexts) & is_once, first - starts, np.nan)
    return marks

"""Match against mismatch, the task for trials that have one talker.

The mismatches are the trial's own sound, shifted circularly. So every passage is the match once and
a mismatch too, the sound alone cannot tell them apart, and none comes from a training trial.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.lazy import LazyArray, Signal, read_if_small
from aadkit.core.study import Entry, Study
from aadkit.core.trial import Trial

_LEAST_SHIFT = 1.0  # seconds; the response to a sound is over by then
_UNEVEN = 0.3  # keeps the shifts off halves and thirds, at which a looped passage would repeat


def with_mismatches(trial: Trial, count: int, place: int = 0) -> Trial:
    """Give a trial of one talker so many other passages to compete. Any other is left as it is.

    The match becomes the talker at the index ``place``, counted round.
    """
    if trial.talkers > 1:
        return trial
    if (step := trial.duration / (count + 1 + _UNEVEN)) < _LEAST_SHIFT:
        raise InputError(
            f"{trial.info} lasts {trial.duration:g} s, too short for {count} other passage(s) that "
            f"are {_LEAST_SHIFT:g} s apart. Give longer trials, or a smaller --mismatch."
        )
    (stream,), rate, place = trial.stream_sources, trial.stream_rate, place % (count + 1)
    length = min(len(stream), round(trial.duration * rate))
    shifts = np.roll([round(n * step * rate) for n in range(count + 1)], place).tolist()
    return replace(
        trial,
        stream_sources=[_shifted(stream, length, shift) if shift else stream for shift in shifts],
        attended=trial.attention.renumbered(lambda _: place),
        places=(),
        mismatched=True,
    )


def _shifted(stream: Signal, length: int, shift: int) -> Signal:
    """Return the first ``length`` rows from ``shift`` on, followed by those before it."""

    def fetch(first: int, stop: int) -> Array:
        start, end = first + shift, stop + shift
        wrapped = slice(max(start - length, 0), max(end - length, 0))
        return np.concatenate([stream[min(start, length) : min(end, length)], stream[wrapped]])

    return read_if_small(LazyArray((length, *stream.shape[1:]), stream.dtype, fetch))


def mismatched(study: Study, count: int) -> Study:
    """Apply ``with_mismatches`` to each trial when it is read.

    The match takes each place in turn, so that a model cannot know it by its place.
    """
    seen, entries = Counter[str](), []
    for entry in study.entries:
        entries.append(
            Entry(entry.info, partial(_read, entry.read, count, seen[entry.info.subject]))
        )
        seen[entry.info.subject] += 1
    return replace(study, entries=tuple(entries))


def _read(read: Callable[[], Trial], count: int, place: int) -> Trial:
    return with_mismatches(read(), count, place)

"""Who is silent for long in a recorded trial, and so what guessing among the others achieves."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array, Attention
from aadkit.core.series import runs_of
from aadkit.core.turns import Turns

_SHORTEST = 1.5  # seconds without voice activity; running speech has shorter gaps
_UNHEARD = 0.5  # seconds at a trial's start, in which all may only be taken to speak
_UNEVEN = 0.03  # of the time
_STEP = 0.1  # seconds between the times at which chance is worked out


class Pause(NamedTuple):
    """The seconds from ``start`` to ``stop`` in which a ``talker``, from 0, is silent."""

    talker: int
    start: float
    stop: float


def pauses_in(turns: Turns | None) -> tuple[Pause, ...]:
    """List the pauses of a whole trial. This looks ahead, and serves only to judge a decoder."""
    if turns is None:
        return ()
    return tuple(
        Pause(talker, start if start > _UNHEARD else 0.0, stop)
        for talker, speaking in enumerate(turns.speaking.T)
        for start, stop in _runs(~speaking, turns.rate)
        if stop - start >= _SHORTEST
    )


def is_uneven(turns: Turns | None) -> bool:
    """Tell whether a decoder takes some talker of a whole trial to speak less than another."""
    if turns is None or not (seconds := len(turns.speaking) / turns.rate):
        return False
    return bool(np.ptp(turns.in_windows(np.array([seconds]), seconds)[0]) > _UNEVEN)


def _runs(marked: Array, rate: float) -> list[list[float]]:
    """Return the start and the stop in seconds of each run of marked frames."""
    edges = runs_of(marked)
    edges[edges == len(marked)] += 1  # a trial's last samples make no whole frame
    return list((edges / rate).round(3).tolist())


def speaking_at(pauses: Iterable[Pause], times: Array, talkers: int) -> Array:
    """Tell as (time, talker) who is in no pause at these seconds."""
    speaking, order = np.ones((len(times), talkers), bool), np.argsort(times)
    for talker, *span in pauses:
        speaking[order[slice(*times.searchsorted(span, sorter=order))], talker] = False
    return speaking


def chance_level(
    attention: Attention, pauses: Iterable[Pause], duration: float, talkers: int
) -> float:
    """Return the accuracy of guessing among those who speak, over a trial's labelled time.

    It is the better of two guesses: any talker who speaks at that moment, or any of as many as ever
    speak at once. The second is better where the attended talker pauses. Without pauses, both give
    one in ``talkers``.
    """
    times = np.arange(_STEP / 2, duration, _STEP)
    members, speaking = attention.members(times, 0, talkers), speaking_at(pauses, times, talkers)
    counted = members.any(axis=1) & speaking.any(axis=1)
    if not counted.any() or (speaking.all() and not attention.has_conversations):
        return 1 / talkers
    counts = speaking[counted].sum(axis=1)
    return float(max(np.mean((members & speaking)[counted].sum(axis=1) / counts), 1 / counts.max()))

"""Who speaks when in a simulated trial: turns, a pause, and a third voice."""

from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array
from aadkit.simulation.settings import Simulation

_FADE = 0.05  # seconds in which a voice begins or ends
_TURNS = (0.4, 1.6)  # the shortest and the longest, as shares of the mean
_PAUSE_AT = (0.3, 0.5)  # the earliest and the latest start, as shares of the trial
_THIRD_AFTER, _THIRD_SECONDS = 5.0, 5.0  # into the pause or at most half of it; for how long


class Span(NamedTuple):
    """The seconds from ``start`` to ``stop``."""

    start: float
    stop: float

    def gate(self, time: Array) -> Array:
        """Return a factor at each of these seconds, which fades to 1 inside the span."""
        return np.asarray(np.clip(np.minimum(time - self.start, self.stop - time) / _FADE, 0, 1))


def draw_gates(design: Simulation, time: Array, rng: np.random.Generator) -> Array:
    """Draw a trial's script, as (voice, time) factors on the talkers and on any third voice."""
    gates = np.ones((design.voices + (design.third_voice is not None), len(time)))
    for party in (party for party in design.parties if party[1:]):
        gates[list(party)], start, speaker = 0, -_FADE, int(rng.integers(len(party)))
        while start < design.duration:
            turn = Span(start, start + design.turn * rng.uniform(*_TURNS))
            rows = slice(*time.searchsorted(turn))
            gates[party[speaker], rows] = turn.gate(time[rows])
            start, speaker = turn.stop, (speaker + int(rng.integers(1, len(party)))) % len(party)
    start = design.duration * rng.uniform(*_PAUSE_AT)
    if design.pause:
        party = design.parties[rng.integers(len(design.parties))]
        gates[list(party)] *= 1 - Span(start, start + design.pause).gate(time)
    start += min(_THIRD_AFTER, design.pause / 2)
    gates[design.voices :] *= Span(start, start + _THIRD_SECONDS).gate(time)
    return gates

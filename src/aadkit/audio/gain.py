"""Gain control: from the talkers' probabilities to their gains, and ramps between those gains."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from aadkit.core.attention import Array
from aadkit.core.options import Options

_UNSURE, _SURE = 0.2, 0.8  # of the way from chance to certainty: 0.6 and 0.9 for two talkers
_TIMEOUT = 1.0  # seconds by which a decision may be overdue before the gains return to neutral


class GainSettings(Options):
    """How far and how fast a talker is raised.

    Attributes
    ----------
    boost
        The largest gain in dB.
    ramp
        The seconds that a gain takes from 0 dB to that.
    """

    boost: float = Field(9.0, gt=0, le=30)
    ramp: float = Field(1.0, ge=0.01, le=60)


class GainControl:
    """Raises a talker in proportion to the decoder's confidence, with a slew-rate limit.

    Without evidence the gains drift to 0 dB. Decisions come every ``hop`` seconds.
    """

    def __init__(self, settings: GainSettings, talkers: int, hop: float) -> None:
        self.settings, self.hop = settings, hop
        self._gains = np.zeros(talkers)

    def step(self, probabilities: Array, valid: Array) -> Array:
        """Work out the gains for the next decisions.

        Parameters
        ----------
        probabilities : (decision, talker)
            The probability that each talker is attended.
        valid : (decision,)
            False where the window gave no evidence.

        Returns
        -------
        (decision, talker)
            The gains in dB that are to be reached before the following decision.
        """
        chance, boost = 1 / len(self._gains), self.settings.boost
        confidence = ((probabilities - chance) / (1 - chance) - _UNSURE) / (_SURE - _UNSURE)
        targets = boost * np.clip(confidence, 0, 1) * valid[:, None]
        most = boost * self.hop / self.settings.ramp
        for target in targets:
            target[:] = self._gains + np.clip(target - self._gains, -most, most)
            self._gains = target.copy()
        return np.asarray(targets)


@dataclass(frozen=True)
class GainCurve:
    """The talkers' gains over time, as breakpoints that are joined by straight lines.

    Attributes
    ----------
    times : (breakpoint,)
        Increasing times in seconds.
    gains : (breakpoint, talker)
        The gains at those times in dB.
    """

    times: Array
    gains: Array

    @classmethod
    def neutral(cls, talkers: int) -> "GainCurve":
        """Return the curve that leaves every talker at 0 dB."""
        return cls(np.zeros(1), np.zeros((1, talkers)))

    def at(self, times: Array) -> Array:
        """Return the (time, talker) gains in dB at these (time,) seconds."""
        return np.column_stack([np.interp(times, self.times, gains) for gains in self.gains.T])

    def toward(self, gains: Array, start: float, settings: GainSettings, hop: float) -> "GainCurve":
        """Return the curve as it is until ``start`` seconds, then a ramp to (talker,) ``gains``.

        Unless the next decision follows within about a ``hop``, the gains then return to 0 dB.
        """
        (here,) = self.at(np.array([start]))
        slowest = np.abs(gains - here).max() / settings.boost * settings.ramp
        reached = start + max(min(hop, settings.ramp), slowest)
        overdue, kept = reached + hop + _TIMEOUT, self.times < start
        return GainCurve(
            np.concatenate([self.times[kept], [start, reached, overdue, overdue + settings.ramp]]),
            np.vstack([self.gains[kept], here, gains, gains, 0 * here]),
        )

    def since(self, time: float) -> "GainCurve":
        """Return the curve without the breakpoints that only times before ``time`` need."""
        first = max(0, int(np.searchsorted(self.times, time)) - 1)
        return GainCurve(self.times[first:], self.gains[first:])

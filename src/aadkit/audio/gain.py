"""Gain control: from the talkers' probabilities to their gains, and ramps between those gains."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import Field

from aadkit.audio.gain_rules import GainRule, Proportional, make_gain_rule
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.evidence import Decisions
from aadkit.core.options import Options
from aadkit.core.turns import together

_TIMEOUT = 1.0  # seconds by which a decision may be overdue before the gains return to neutral


class GainSettings(Options):
    """Which talker is raised, how far and how fast.

    Attributes
    ----------
    boost
        The largest gain in dB.
    ramp
        The seconds that a gain takes from 0 dB to that.
    gain_rule
        The rule that says who is raised.
    constant_loudness
        Whether the whole scene is turned down by as much as the gains would make it louder.
    """

    boost: float = Field(9.0, gt=0, le=30)
    ramp: float = Field(1.0, ge=0.01, le=60)
    gain_rule: GainRule = Proportional()
    constant_loudness: bool = True

    @classmethod
    def of(cls, boost: float, ramp: float, gain_rule: Any, constant_loudness: bool) -> Self:
        """Check the arguments that a user gave."""
        rule = {"gain_rule": make_gain_rule(gain_rule), "constant_loudness": constant_loudness}
        return cls.parse({"boost": boost, "ramp": ramp, **rule})


class GainControl:
    """Applies a gain rule to decisions that come every ``hop`` seconds, with a slew-rate limit.

    A conversation is raised as one, its silent talkers too, or the start of each turn would be
    missed. One without any rival is not raised. The attribute ``settings`` may be replaced at any
    time, and another rule then begins afresh.
    """

    def __init__(self, settings: GainSettings, talkers: int, hop: float) -> None:
        self.settings, self.hop = settings, hop
        self._rule, self._step = settings.gain_rule, settings.gain_rule.start()
        self._gains = np.zeros(talkers)

    def step(self, decisions: Decisions) -> Array:
        """Return the (decision, talker) gains in dB, each to be reached by the next decision."""
        settings = self.settings
        if not len(decisions):
            return np.zeros((0, len(self._gains)))
        if settings.gain_rule != self._rule:
            self._rule, self._step = settings.gain_rule, settings.gain_rule.start()
        targets = settings.boost * self._shares(decisions)
        if self.hop < settings.ramp:
            most = settings.boost * self.hop / settings.ramp
            for before, target in zip([self._gains, *targets], targets, strict=False):
                np.minimum(np.maximum(target, before - most), before + most, out=target)
        self._gains = targets[-1].copy()
        return targets

    def _shares(self, decisions: Decisions) -> Array:
        """Ask the rule, and make its answer safe for an ear."""
        shares = np.asarray(self._step(decisions))
        if (
            shares.shape != (expected := decisions.probabilities.shape)
            or shares.dtype.kind not in "biuf"
        ):
            raise InputError(
                f"The gain rule {type(self._rule).__name__} gave {shares.dtype} {shares.shape}. "
                f"Return numbers as (decision, talker), which here is {expected}."
            )
        shares = np.where(shares > 0, np.minimum(shares, 1.0), 0.0)
        if decisions.groups is None:
            return shares
        shares = (together(decisions.groups) * shares[:, None]).max(axis=2)
        return np.asarray(shares * (decisions.chance < 1)[:, None])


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

    @classmethod
    def through(
        cls, gains: Array, starts: Array, settings: GainSettings, hop: float
    ) -> "GainCurve":
        """Return the curve that ``toward`` builds from decisions that all come on time.

        ``gains`` is a gain control's (decision, talker) output, and each ramp begins at its one of
        the ``starts``, in seconds.
        """
        times = starts[:, None] + [0, min(hop, settings.ramp)]
        steps = np.vstack([np.zeros(gains.shape[1]), np.repeat(gains, 2, axis=0)[:-1]])
        return cls(np.maximum.accumulate(times.ravel()), steps)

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

"""Gain rules, which say from a decoder's probabilities how far each talker is to be raised."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from aadkit.core.attention import Array
from aadkit.core.evidence import Decisions
from aadkit.core.options import Options
from aadkit.core.registry import Registry

GAIN_RULES = Registry("gain rule", "aadkit.gain_rules")
Step = Callable[[Decisions], Array]


class GainRule(Options):
    """Turns decisions into the share of the boost that each talker gets.

    A subclass declares its settings as fields and implements ``start``. Whatever it asks for, the
    gain control raises a conversation as one, and limits how fast a gain moves.
    """

    def start(self) -> Step:
        """Begin a run of decisions.

        The function that is returned takes the next ones, which may be one or a whole trial's. It
        returns (decision, talker) shares from 0 to 1.
        """
        raise NotImplementedError

    def sweep(self) -> list[Self]:
        """Return copies from eager to cautious, for the report's figure of steering."""
        return [self]


def confidence(decisions: Decisions) -> Array:
    """Return how far each talker's conversation is from chance (0) to certainty (1).

    The result is (decision, talker). A conversation without any rival stays at 0.
    """
    chance = np.minimum(decisions.chance, 0.5)[:, None]
    lead = (decisions.group_probabilities - chance) / (1 - chance)
    return np.asarray(lead * (decisions.chance < 1)[:, None])


def confidence_at(probability: float) -> float:
    """Return the ``confidence`` that this probability has between two talkers."""
    return 2 * probability - 1


class Proportional(GainRule):
    """Raises a talker by as much as the decoder is sure, and nobody where there is no evidence.

    Attributes
    ----------
    unsure, sure
        The probabilities at which a gain begins, and at which it is full. They are for two
        talkers. With more, they lie as far along the way from chance to certainty.
    """

    unsure: float = Field(0.6, ge=0.5, lt=1)
    sure: float = Field(0.9, gt=0.5, le=1)

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.sure <= self.unsure:
            raise ValueError("sure must be above unsure")
        return self

    def start(self) -> Step:
        low, high = confidence_at(self.unsure), confidence_at(self.sure)
        return lambda new: (confidence(new) - low) / (high - low) * new.valid[:, None]

    def sweep(self) -> list[Self]:
        spans = ((0.5, 0.7), (0.6, 0.9), (0.8, 0.95))
        return [self.model_copy(update={"unsure": low, "sure": high}) for low, high in spans]


class Hold(GainRule):
    """Keeps one conversation fully raised until another is probable enough to take its place.

    It raises nobody until the first is, and lets go where there has long been no evidence.

    Attributes
    ----------
    threshold
        The probability at which a conversation takes over, given as for the default rule.
    patience
        The seconds without evidence, as from loose electrodes, after which it lets go.
    """

    threshold: float = Field(0.75, gt=0.5, lt=1)
    patience: float = Field(10.0, ge=0)

    def start(self) -> Step:
        held, last_valid = -1, -np.inf

        def step(new: Decisions) -> Array:
            nonlocal held, last_valid
            sureness = confidence(new)
            takes_over = new.valid & (sureness.max(axis=1) >= confidence_at(self.threshold))
            valid_at = np.maximum.accumulate(np.where(new.valid, new.time, last_valid))
            # The talker who has the turn is the one to stay with, should a conversation part.
            chosen = np.r_[held, np.where(takes_over, new.decoded, -1)]
            changes = np.r_[True, takes_over | (new.time - valid_at > self.patience)]
            talkers = chosen[np.maximum.accumulate(np.arange(len(changes)) * changes)]
            held, last_valid = talkers[-1], valid_at.max(initial=last_valid)
            return np.asarray(talkers[1:, None] == np.arange(sureness.shape[1]), float)

        return step

    def sweep(self) -> list[Self]:
        return [self.model_copy(update={"threshold": value}) for value in (0.6, 0.75, 0.9)]


GAIN_RULES.register("default")(lambda: Proportional)
GAIN_RULES.register("hold")(lambda: Hold)


def make_gain_rule(given: Any = None) -> GainRule:
    """Build a gain rule from a GainRule, its class, a name or ``module:Name``.

    The last two may be followed by options, as in ``hold:threshold=0.9``.
    """
    return GAIN_RULES.build("default" if given is None else given, GainRule)

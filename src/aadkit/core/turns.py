"""Who speaks when, and which talkers form a conversation.

Conversations are held as ``groups``, an array whose last axis is the talkers. It gives each the
index of the talker who has the turn in their conversation. So talkers with equal entries belong
together, and one who is alone has their own index. A talker who has long been silent is ``ABSENT``.
"""

from dataclasses import dataclass

import numpy as np

from aadkit.core.attention import Array, sample_count

ABSENT = -1
# What a talker who is absent, or who does not have the turn, keeps of a probability. It is not 0,
# so that a label which names them costs a finite log loss.
WITHOUT_TURN = 1e-3
ECHO_SECONDS = 0.375  # for which the EEG still answers to speech that has ended


@dataclass(frozen=True, eq=False)
class Turns:
    """The voice activity and the conversations of a trial, in short frames.

    Attributes
    ----------
    rate
        The frames in a second.
    speaking : (frame, talker)
        Whether each talker speaks.
    groups : (frame, talker)
        The conversations that have been found by the end of each frame.
    first
        The number of earlier frames, which a stream has dropped.
    """

    rate: float
    speaking: Array
    groups: Array
    first: int = 0

    def in_windows(
        self, times: Array, window: float, echo: float = ECHO_SECONDS
    ) -> tuple[Array, Array]:
        """Describe the windows that end at these (window,) seconds, by the frames that have ended.

        Returns
        -------
        speaking : (window, talker)
            The share of each window in which each talker speaks, or has spoken within
            the last ``echo`` seconds. Before the first frame all do.
        groups : (window, talker)
            The conversations at its end.
        """
        talkers, length = self.speaking.shape[1], max(1, round(window * self.rate))
        ends = np.minimum(sample_count(times, self.rate) - self.first, len(self.speaking)) + 1
        starts = np.maximum(ends - length, ends > 1)
        heard = self.speaking.copy()
        for lag in range(1, round(echo * self.rate) + 1):
            heard[lag:] |= self.speaking[:-lag]
        so_far = np.vstack([np.zeros(talkers), np.ones(talkers), heard]).cumsum(axis=0)
        speaking = (so_far[ends] - so_far[starts]) / (ends - starts)[:, None]
        return speaking, np.vstack([np.arange(talkers, dtype=np.int8), self.groups])[ends - 1]


def apart(windows: int, talkers: int) -> Array:
    """Return the (window, talker) groups of talkers who are all present, and all alone."""
    return np.broadcast_to(np.arange(talkers), (windows, talkers))


def together(groups: Array) -> Array:
    """Tell as (..., talker, talker) who shares a conversation. An absent talker is alone."""
    own = np.where(groups == ABSENT, np.arange(groups.shape[-1]), groups)
    return np.asarray(own[..., :, None] == own[..., None, :])


def has_turn(groups: Array) -> Array:
    """Tell as (..., talker) who has the turn. That is one talker of each present conversation."""
    return np.asarray(groups == np.arange(groups.shape[-1]))


def contending(scores: Array, groups: Array | None) -> Array:
    """Return the (window, talker) scores of those who have the turn, with NaN for all others."""
    return scores if groups is None else np.where(has_turn(groups), scores, np.nan)


def summed(values: Array, groups: Array) -> Array:
    """Give each talker the sum of the (window, talker) values over their conversation."""
    return np.asarray(np.vecdot(together(groups), values[:, None]))


def to_turns(beliefs: Array, groups: Array) -> Array:
    """Turn a tracker's beliefs into probabilities that lie on those who have the turn.

    The talkers of a conversation have one score, so each of the (window, talker) ``beliefs`` among
    them stands for all of it. Their mean counts and not their sum, which would favour many talkers.
    """
    turn = has_turn(groups)
    if turn.all():
        return beliefs
    weights = np.where(turn, 1, WITHOUT_TURN)
    shares = weights * summed(beliefs, groups) / together(groups).sum(axis=2)
    shares /= shares.sum(axis=1, keepdims=True)
    return np.where(turn.all(axis=1, keepdims=True), beliefs, shares)


def as_one(values: Array, members: Array, rest: float = 0.0) -> Array:
    """Let each conversation that the labels name count as its first talker.

    Accuracy and switches can then be measured as for single talkers: choosing any talker of the
    attended conversation is right, and following its turns is no switch.

    Parameters
    ----------
    values : (window, talker)
        Probabilities or scores. The first talker gets the highest of the conversation's.
    members : (window, talker)
        Who is attended. A conversation is joined wherever it is attended whole, or not at all.
    rest
        What its other talkers get: 0 for probabilities, and NaN for scores.
    """
    values = values.astype(float)
    for named in np.unique(members[members.sum(axis=1) > 1], axis=0):
        rows = np.flatnonzero((members == named).all(axis=1) | ~(members & named).any(axis=1))
        highest = np.fmax.reduce(values[np.ix_(rows, named)], axis=1)
        values[np.ix_(rows, named)] = rest
        values[rows, named.argmax()] = highest
    return values

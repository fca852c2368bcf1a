"""The default tracker's Markov chain, with the forward and backward steps of its filter."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.evidence import Evidence
from aadkit.core.turns import ABSENT, has_turn, together
from aadkit.trackers import strength
from aadkit.trackers.hmm import switch_probability

FORGET_SECONDS = 7200.0
CASTS = 32  # for which matrices are kept
_HELD, _FEWEST = 2**21, 32  # numbers in the backward messages that are held at once; windows


class Cast(NamedTuple):
    """Who is there in one window: the ``groups`` as in ``Decisions``, and if all ``are_silent``."""

    groups: tuple[int, ...]
    are_silent: bool


class Observation(NamedTuple):
    """One window's (talker, delay, d′) ``log_likelihood``, and its ``cast``."""

    log_likelihood: Array
    cast: Cast


class Chain:
    """A Markov chain whose states are (switch rate, dwell stage, talker, delay, d′).

    A dwell time passes through its stages in order, and the last one ends in a switch to any other
    conversation that is present. Nobody switches while all are silent, so a belief outlasts that.
    Each talker of a conversation holds the belief in all of it: talkers who join get the mean of
    theirs, and those who part keep it.

    Parameters
    ----------
    stages
        The number of stages in a dwell time.
    rates : (rate,)
        The switch rates per second.
    prior : (rate, delay, d′)
        The prior probabilities, to which the belief slowly returns.
    transitions
        The (to, from) matrices for one hop of the delay and of d′, if those change.
    like
        Evidence that gives the number of talkers, the window and the hop.
    """

    def __init__(
        self,
        stages: int,
        rates: Array,
        prior: Array,
        transitions: tuple[Array, Array] | None,
        like: Evidence,
    ) -> None:
        leave = np.array([switch_probability(stages * rate, like.hop) for rate in rates])
        self._switching = lru_cache(CASTS)(partial(_switching_matrices, leave, stages))
        self._leave, self._transitions = leave, transitions
        self._forget = min(0.5, like.hop / FORGET_SECONDS)
        self._weight = strength.fresh_share(like)  # overlapping windows count once together
        shares = np.full((stages, like.talkers, 1, 1), 1 / like.talkers / stages)
        self.prior = prior[:, None, None] * shares
        # Forgetting adds this much of the prior, given that a belief is normalised afterwards.
        self._returning = self._forget / (1 - self._forget) * self.prior
        self._block = max(_FEWEST, _HELD // self.prior.size)

    def describe(self) -> dict[str, Any]:
        """Return the numbers that its forward step runs on."""
        return {
            "prior": self.prior,
            "leave": self._leave,
            "transitions": self._transitions,
            "forget": self._forget,
            "fresh_share": self._weight,
        }

    def forward(self, belief: Array, window: Observation) -> Array:
        """Take one step of the forward algorithm: predict, weigh by the likelihood, normalise."""
        belief = _apply(belief, self._switching(window.cast), self._transitions)
        belief += self._returning
        likelihood = floored_exp(self._weight * window.log_likelihood)
        belief *= likelihood / np.vdot(np.add.reduce(belief, axis=(0, 1)), likelihood)
        return belief

    def backward(self, message: Array, window: Observation) -> Array:
        """Take one step of the backward algorithm, to the message for the window before."""
        seen = message * floored_exp(self._weight * window.log_likelihood)
        seen += self._forget * (np.vdot(self.prior, seen) - seen)
        back = self._transitions and (self._transitions[0].T, self._transitions[1].T)
        seen = _apply(seen, self._switching(window.cast, backward=True), back)
        return np.asarray(seen / seen.max())

    def messages(self, later: Sequence[Observation]) -> Iterator[Array]:
        """Yield the backward message from ``later[n:]`` for each n, in bounded memory."""
        ends = [np.ones_like(self.prior)]
        starts = range(0, len(later), self._block)
        for start in reversed(starts[1:]):
            ends.append(self._back(ends[-1], later[start : start + self._block])[0])
        for start in starts:
            yield from self._back(ends.pop(), later[start : start + self._block])[:-1]
        yield np.ones_like(self.prior)

    def _back(self, message: Array, block: Sequence[Observation]) -> list[Array]:
        found = [message]
        for window in reversed(block):
            found.append(self.backward(found[-1], window))
        return found[::-1]


def _switching_matrices(leave: Array, stages: int, cast: Cast, backward: bool = False) -> Array:
    """Return the (rate, to, from) transitions among the states (dwell stage, talker) in one hop.

    ``leave`` is the (rate,) probability that a stage ends. For the ``backward`` step they are
    (rate, from, to).
    """
    groups, talkers = np.array(cast.groups), len(cast.groups)
    same, turn = together(groups), has_turn(groups).astype(float)
    open_to = (groups != ABSENT) & (not cast.are_silent)
    switch = np.outer(open_to, open_to) * ~same / np.maximum(turn @ ~same, 1)
    onward = np.kron(np.eye(stages, k=-1), same)
    onward[:talkers, -talkers:] += switch
    onward[-talkers:, -talkers:] += same * (1 - turn @ switch)
    stay = np.kron(np.eye(stages), same)
    moves = stay + leave[:, None, None] * (onward - stay)
    # Those entries are between conversations. Dividing makes each the mean over its talkers.
    sizes = np.tile(same.sum(axis=0), stages)
    return np.asarray((moves.swapaxes(1, 2) if backward else moves) / sizes)


def _apply(states: Array, switching: Array, transitions: tuple[Array, Array] | None) -> Array:
    """Multiply by the chain's transition matrix, one independent factor at a time."""
    moved: Array = switching @ states.reshape(*switching.shape[:2], -1)
    if transitions:
        delays, d_primes = transitions
        moved = delays @ moved.reshape(-1, len(delays), len(d_primes))
        moved = moved.reshape(-1, len(d_primes)).dot(d_primes.T)
    return moved.reshape(states.shape)


def floored_exp(log_likelihood: Array) -> Array:
    """Turn a log-likelihood into a likelihood that is never 0."""
    likelihood: Array = np.exp(np.maximum(log_likelihood, -200))
    return likelihood

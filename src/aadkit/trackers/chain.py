"""The default tracker's Markov chain, with the forward and backward steps of its filter."""

from collections.abc import Iterator, Sequence

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.evidence import Evidence
from aadkit.trackers import strength
from aadkit.trackers.hmm import switch_probability

FORGET_SECONDS = 7200.0
_HELD, _FEWEST = 2**21, 32  # numbers in the backward messages that are held at once; windows


class Chain:
    """A Markov chain whose states are (dwell stage, talker, delay, d′, switch rate).

    A dwell time passes through its stages in order, and the last one ends in a switch to any other
    talker alike.

    Parameters
    ----------
    stages
        The number of stages in a dwell time.
    rates : (rate,)
        The switch rates per second.
    prior : (delay, d′, rate)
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
        self._leave = np.array([switch_probability(stages * rate, like.hop) for rate in rates])
        self._forget = min(0.5, like.hop / FORGET_SECONDS)
        self._weight = strength.fresh_share(like)  # overlapping windows count once together
        self.prior = np.tile(prior / like.talkers / stages, (stages, like.talkers, 1, 1, 1))
        # Forgetting adds this much of the prior, given that a belief is normalised afterwards.
        self._returning = self._forget / (1 - self._forget) * self.prior
        self._others = (1 - np.eye(like.talkers)) / (like.talkers - 1)
        self._transitions, self._block = transitions, max(_FEWEST, _HELD // self.prior.size)

    def forward(self, belief: Array, log_likelihood: Array) -> Array:
        """Take one step of the forward algorithm: predict, weigh by the likelihood, normalise."""
        moving = belief * self._leave
        belief = belief - moving
        belief[1:] += moving[:-1]
        belief[0] += self._from_others(moving[-1])
        belief = _transition(belief, *self._transitions) if self._transitions else belief
        belief += self._returning
        belief *= floored_exp(self._weight * log_likelihood)
        belief *= 1 / belief.sum()
        return np.asarray(belief)

    def backward(self, message: Array, log_likelihood: Array) -> Array:
        """Take one step of the backward algorithm, to the message for the window before."""
        seen = message * floored_exp(self._weight * log_likelihood)
        seen += self._forget * (np.vdot(self.prior, seen) - seen)
        seen = (
            _transition(seen, *(matrix.T for matrix in self._transitions))
            if self._transitions
            else seen
        )
        onward = np.concatenate([seen[1:], self._from_others(seen[0])[None]])
        seen += self._leave * (onward - seen)
        return np.asarray(seen / seen.max())

    def messages(self, later: Sequence[Array]) -> Iterator[Array]:
        """Yield the backward message from ``later[n:]`` for each n, in bounded memory."""
        ends = [np.ones_like(self.prior)]
        starts = range(0, len(later), self._block)
        for start in reversed(starts[1:]):
            ends.append(self._back(ends[-1], later[start : start + self._block])[0])
        for start in starts:
            yield from self._back(ends.pop(), later[start : start + self._block])[:-1]
        yield np.ones_like(self.prior)

    def _from_others(self, values: Array) -> Array:
        """Return, for each talker on the first axis, the mean of the other talkers' values."""
        mean: Array = self._others @ values.reshape(len(values), -1)
        return mean.reshape(values.shape)

    def _back(self, message: Array, block: Sequence[Array]) -> list[Array]:
        found = [message]
        for log_likelihood in reversed(block):
            found.append(self.backward(found[-1], log_likelihood))
        return found[::-1]


def _transition(states: Array, delays: Array, d_primes: Array) -> Array:
    return np.asarray(
        d_primes @ (delays @ states.reshape(*states.shape[:3], -1)).reshape(states.shape)
    )


def floored_exp(log_likelihood: Array) -> Array:
    """Turn a log-likelihood into a likelihood that is never 0."""
    return np.asarray(np.exp(np.maximum(log_likelihood, -200)))


def sum_over_rates(states: Array, weights: Array | None = None) -> Array:
    """Sum over the last axis. NumPy's own reduction is many times slower over so short a one."""
    weights = np.ones(states.shape[-1]) if weights is None else weights
    return np.asarray(states.reshape(-1, len(weights)) @ weights).reshape(states.shape[:-1])

"""Inference in a symmetric hidden Markov model whose states are the talkers.

At each step the chain leaves its state with probability ``switch``, for any other state alike. It
starts uniform. Logits are (window, talker) log-likelihoods, each row up to a constant.
"""

import math

import numpy as np

from aadkit.core.attention import Array

_MAX_PLAIN_STEPS = 48  # steps that a plain loop handles faster than lanes do
_MAX_LANE_LENGTH = 64


def likelihoods(logits: Array) -> Array:
    """Return exp(logits), scaled in each window so that the largest is 1."""
    shifted = logits - _reduce_rows(np.maximum, logits)[:, None]
    return np.asarray(np.exp(shifted, out=shifted))


def _reduce_rows(operation: np.ufunc, table: Array) -> Array:
    """Reduce each row of a table. NumPy is many times slower at that over so short an axis."""
    result = table[:, 0].copy()
    for column in table.T[1:]:
        operation(result, column, out=result)
    return result


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / _reduce_rows(np.add, weights)[:, None])


def predict(belief: Array, switch: float, talkers: int) -> Array:
    """Apply one transition to probabilities of any shape that sum to 1 over the talkers."""
    arrive = switch / (talkers - 1)
    return np.asarray(belief * (1 - switch - arrive) + arrive)


def forward(logits: Array, switch: float, belief: Array | None = None) -> Array:
    """Run the forward algorithm, which gives P(state n | windows up to n).

    Every step is normalised and gives each state some of the mass, so nothing underflows. A long
    run is cut into lanes that advance side by side. One pass finds each lane's transfer matrix, and
    a second, started from the right beliefs, gives the answer.

    Parameters
    ----------
    logits : (window, talker)
        The log-likelihoods.
    switch
        The probability of a switch at each step.
    belief : (talker,)
        The probabilities at the window before the first. By default they are uniform.

    Returns
    -------
    (window, talker)
        The filtered probabilities.
    """
    count, talkers = logits.shape
    belief = np.full(talkers, 1 / talkers) if belief is None else belief
    if count <= _MAX_PLAIN_STEPS:
        weights = likelihoods(logits)
        for row in weights:
            row *= predict(belief, switch, talkers)
            row /= row.sum()
            belief = row
        return weights

    steps = _lane_likelihoods(logits, min(_MAX_LANE_LENGTH, math.isqrt(count)))
    beliefs = _lane_starts(belief, _lane_transfer_matrices(steps, switch))
    for step in steps:
        step *= predict(beliefs, switch, talkers)
        step /= step.sum(axis=0)
        beliefs = step
    return steps.transpose(2, 0, 1).reshape(-1, talkers)[:count]


def _lane_likelihoods(logits: Array, length: int) -> Array:
    """Return the ``likelihoods`` as (step, talker, lane), with ones to fill the last lane.

    Fresh memory costs more here than arithmetic, so all is done in one array.
    """
    (whole, rest), talkers = divmod(len(logits), length), logits.shape[1]
    steps = np.zeros((length, talkers, whole + 1))
    steps[:, :, :whole] = logits[: whole * length].reshape(whole, length, -1).transpose(1, 2, 0)
    steps[:rest, :, whole] = logits[whole * length :]
    for step in steps:
        step -= step.max(axis=0)
        np.exp(step, out=step)
    return steps


def _lane_transfer_matrices(steps: Array, switch: float) -> Array:
    """Return each lane's product of transitions and likelihoods, (from, to, lane), up to scale."""
    _, talkers, lanes = steps.shape
    arrive = switch / (talkers - 1)
    transfers = np.repeat(np.eye(talkers)[:, :, None], lanes, axis=2)
    for n, step in enumerate(steps):
        mass = transfers.sum(axis=1, keepdims=True)
        if n % 8 == 7:  # a step shrinks the mass by at most `arrive`, so eight are safe
            scale = 1 / mass.sum(axis=0)
            transfers *= scale
            mass *= scale
        transfers *= 1 - switch - arrive
        transfers += arrive * mass
        transfers *= step
    return np.asarray(transfers / transfers.sum(axis=(0, 1)))


def _lane_starts(belief: Array, transfers: Array) -> Array:
    """Return the (talker, lane) belief before each lane, by a prefix scan of the matrices."""
    span = 1
    while span < transfers.shape[2]:
        product = np.einsum("ijl,jkl->ikl", transfers[:, :, :-span], transfers[:, :, span:])
        transfers[:, :, span:] = product / product.sum(axis=(0, 1))
        span *= 2
    after = np.einsum("i,ikl->kl", belief, transfers[:, :, :-1])
    return np.column_stack([belief, after / after.sum(axis=0)])


def smooth(logits: Array, switch: float) -> Array:
    """Run the forward-backward algorithm, which gives P(state n | all windows).

    The arguments and the result are as for ``forward``.
    """
    posterior = forward(logits, switch)
    # The chain is symmetric, so filtering the reversed run gives the backward messages.
    backward = forward(logits[:0:-1], switch)[::-1]
    posterior[:-1] *= predict(backward, switch, logits.shape[1])
    return _normalised(posterior)


def fixed_lag(logits: Array, switch: float, lag: int, belief: Array | None = None) -> Array:
    """Run a fixed-lag smoother, which gives P(state n | windows up to n + lag, or up to the last).

    ``lag`` counts windows. The other arguments and the result are as for ``forward``.
    """
    weights = likelihoods(logits)
    message = np.ones_like(weights)
    for ahead in range(min(lag, len(logits) - 1), 0, -1):
        weighted = _normalised(message[:-ahead] * weights[ahead:])
        message[:-ahead] = predict(weighted, switch, logits.shape[1])
    return _normalised(forward(logits, switch, belief) * message)


def best_path(logits: Array, switch: float) -> Array:
    """Run the Viterbi algorithm, and return the (window,) most probable sequence of states."""
    count, talkers = logits.shape
    cost = math.log(switch / (talkers - 1) / (1 - switch))
    # Relative to the leader's score, which is kept at 0, a switch always arrives at `cost`.
    scores, history = [0.0] * talkers, []
    for row in logits.tolist():
        scores = [max(score, cost) + logit for score, logit in zip(scores, row, strict=True)]
        top = max(scores)
        scores = [score - top for score in scores]
        history.append(scores)
    path, state = np.zeros(count, int), scores.index(0.0)
    for n in range(count - 1, -1, -1):
        if history[n][state] < cost:
            state = history[n].index(0.0)
        path[n] = state
    return path

"""Inference in a chain of K states that leaves its state with probability ``switch`` per step,
for any other state alike. Logits are (window, talker); the start is uniform."""

import math

import numpy as np

from aadkit.core.attention import Array

_MAX_PLAIN_STEPS = 48  # steps that a plain loop handles faster than lanes do
_MAX_LANE_LENGTH = 64


def likelihoods(logits: Array) -> Array:
    """exp(logits), scaled in each window so that the largest is 1."""
    shifted = logits - _reduce_rows(np.maximum, logits)[:, None]
    return np.asarray(np.exp(shifted, out=shifted))


def _reduce_rows(operation: np.ufunc, table: Array) -> Array:
    """Reduce each row. NumPy's own reduction is many times slower over so short an axis."""
    result = table[:, 0].copy()
    for column in table.T[1:]:
        operation(result, column, out=result)
    return result


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / _reduce_rows(np.add, weights)[:, None])


def predict(belief: Array, switch: float, talkers: int) -> Array:
    """Carry probabilities over one step."""
    arrive = switch / (talkers - 1)
    return np.asarray(belief * (1 - switch - arrive) + arrive)


def forward(logits: Array, switch: float, belief: Array | None = None) -> Array:
    """P(state n | windows up to n). ``belief`` is that of the window before the first.

    Every step is normalised and gives each state some of the mass, so nothing underflows.
    Long runs are cut into lanes that advance side by side: one pass finds what each lane does
    to a belief, and a second, started from the right beliefs, gives the answer.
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
    """(step, talker, lane) as ``likelihoods`` gives them, with ones to fill the last lane.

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
    """(from, to, lane): the product of each lane's transitions and likelihoods, up to scale."""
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
    """(talker, lane) the belief before each lane, by doubling the span of the products."""
    span = 1
    while span < transfers.shape[2]:
        product = np.einsum("ijl,jkl->ikl", transfers[:, :, :-span], transfers[:, :, span:])
        transfers[:, :, span:] = product / product.sum(axis=(0, 1))
        span *= 2
    after = np.einsum("i,ikl->kl", belief, transfers[:, :, :-1])
    return np.column_stack([belief, after / after.sum(axis=0)])


def smooth(logits: Array, switch: float) -> Array:
    """P(state n | all windows)."""
    posterior = forward(logits, switch)
    # The chain is symmetric, so filtering the reversed run gives the backward messages.
    backward = forward(logits[:0:-1], switch)[::-1]
    posterior[:-1] *= predict(backward, switch, logits.shape[1])
    return _normalised(posterior)


def fixed_lag(logits: Array, switch: float, lag: int, belief: Array | None = None) -> Array:
    """P(state n | windows up to n + lag, or up to the last)."""
    weights = likelihoods(logits)
    message = np.ones_like(weights)
    for ahead in range(min(lag, len(logits) - 1), 0, -1):
        weighted = _normalised(message[:-ahead] * weights[ahead:])
        message[:-ahead] = predict(weighted, switch, logits.shape[1])
    return _normalised(forward(logits, switch, belief) * message)


def best_path(logits: Array, switch: float) -> Array:
    """(window,) the most probable sequence of states."""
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

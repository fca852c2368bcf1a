"""Recursive (IIR) filters that run on chunks, for sound and for the front end alike."""

import math
from functools import lru_cache

import numpy as np
from scipy import signal

from aadkit.core.attention import Array

_SHORT_CHUNK = 32  # samples
_WIDE = 32  # columns


@lru_cache(maxsize=64)
def _step_state(coefficients: tuple[float, ...]) -> Array:
    """Return the (section, 2) steady state for an input of 1. Every trial's chain asks for it."""
    return np.asarray(signal.sosfilt_zi(np.reshape(coefficients, (-1, 6))))


class IirFilter:
    """A causal recursive filter along time, which keeps its state from one chunk to the next.

    A short chunk is filtered by one product with the filter's state-space matrix for that length,
    which is several times as fast as ``lfilter`` on it and differs only in rounding. A wide signal
    is cut into such chunks.

    Parameters
    ----------
    sections : (section, 6)
        Its second-order sections.
    from_rest
        Whether it starts from silence, and not in the steady state of its first sample.
    exact
        Whether not even its rounding may depend on the size of the chunks.
    """

    def __init__(self, sections: Array, from_rest: bool = False, exact: bool = False) -> None:
        self._sections, self._longest = sections, 0 if exact else _SHORT_CHUNK
        self._from_rest = from_rest
        self._state: Array | None = None  # (2 × section, column)
        self._matrices: dict[int, Array] = {}

    def __call__(self, chunk: Array) -> Array:
        """Filter the next (time, ...) samples."""
        if not (count := len(chunk)):
            return chunk
        columns = chunk.reshape(count, -1)
        if self._state is None:
            self._state = self._first_state(columns[0])
        if count <= self._longest:
            output, self._state = self._product(columns, self._state)
        elif self._longest and columns.shape[1] >= _WIDE:
            output = np.empty(columns.shape)
            for rows in (slice(n, n + self._longest) for n in range(0, count, self._longest)):
                output[rows], self._state = self._product(columns[rows], self._state)
        else:
            output, self._state = self._recursion(columns, self._state)
        return output.reshape(chunk.shape)

    def _product(self, samples: Array, state: Array) -> tuple[Array, Array]:
        """Return what ``_recursion`` does for a short chunk, by its state-space matrix."""
        if (count := len(samples)) not in self._matrices:
            impulses = np.eye(count + len(state))
            self._matrices[count] = np.vstack(self._recursion(impulses[:count], impulses[count:]))
        both: Array = self._matrices[count].dot(np.concatenate([samples, state]))
        return both[:count], both[count:]

    def _first_state(self, sample: Array) -> Array:
        if self._from_rest:
            return np.zeros((2 * len(self._sections), len(sample)))
        return np.outer(_step_state(tuple(self._sections.flat)), sample)

    def _recursion(self, samples: Array, state: Array) -> tuple[Array, Array]:
        """Return the output and the final state, one section after the other."""
        state = state.copy()
        for n, (numerator, denominator) in enumerate(self._sections.reshape(-1, 2, 3)):
            order = 2 if numerator[2] or denominator[2] else 1
            own = state[2 * n : 2 * n + order]
            taps = numerator[: order + 1], denominator[: order + 1]
            samples, own[:] = signal.lfilter(*taps, samples, 0, own)
        return samples, state


def forgetting(seconds: float, rate: float) -> float:
    """Return the share that a running mean with this time constant loses in one sample."""
    return -math.expm1(-1 / (seconds * rate))


def leaky_sum(seconds: float, rate: float, gain: float = 1.0, exact: bool = False) -> IirFilter:
    """Return a leaky integrator of its input times ``gain``, which starts from rest.

    Its time constant is ``seconds``, for samples at ``rate`` Hz. ``IirFilter`` explains ``exact``.
    """
    return _one_pole(gain, math.exp(-1 / (seconds * rate)), exact)


def moving_average(keep: float) -> IirFilter:
    """Return an exponential moving average that starts from 0, and keeps this share of the past."""
    return _one_pole(1 - keep, keep, exact=True)


def _one_pole(gain: float, keep: float, exact: bool) -> IirFilter:
    """Return the filter y[n] = gain × x[n] + keep × y[n − 1], which starts from rest."""
    return IirFilter(np.array([[gain, 0, 0, 1, -keep, 0]]), from_rest=True, exact=exact)

"""Quick, coarse envelopes, with which a channel of a recording is compared with the talkers."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from aadkit.core.attention import Array
from aadkit.core.lazy import Signal

RATE = 64.0  # bins in a second
_AT_ONCE = 256  # bins


def binned(samples: Signal, rate: float, count: int, measure: Callable[[Array], Array]) -> Array:
    """Return a measure's (bin, column) means in ``count`` bins, of samples at ``rate`` Hz.

    A bin without a sample takes the next.
    """
    edges = np.minimum(np.arange(count + 1) * rate // RATE, len(samples) - 1).astype(int)
    found = []
    for first in range(0, count, _AT_ONCE):
        own = edges[first : first + _AT_ONCE + 1]
        values = measure(samples[own[0] : own[-1] + 1])
        sums = np.add.reduceat(values, own - own[0], axis=0)[:-1]
        found.append(sums / np.maximum(np.diff(own), 1)[:, None])
    return np.concatenate(found)


def talker_envelopes(streams: Sequence[Signal], rate: float, count: int, audio: bool) -> Array:
    """Return the (bin, talker) magnitude of waveforms, or the mean of other streams' features."""

    def level(chunk: Array) -> Array:
        return np.asarray(np.abs(chunk) if audio else chunk.mean(axis=1, keepdims=True))

    heard = np.hstack([binned(stream, rate, count, level) for stream in streams])
    return np.asarray(np.nan_to_num(heard, posinf=0, neginf=0))


def syllable_band(columns: Array) -> Array:
    """Band-pass each column to about 1 to 10 Hz, clip its spikes, and scale it to length 1."""
    rows = np.ascontiguousarray(columns.T)  # filters and quantiles are faster along a row
    fast, slow = (ndimage.uniform_filter1d(rows, size) for size in (3, 45))
    band = fast - slow
    sizes = np.sort(np.abs(band[:, ::3]))  # neighbouring bins are much alike
    most = 3 * sizes[:, round(0.9 * (sizes.shape[1] - 1)), None]
    filtered = np.clip(band, -most, most).T
    return np.asarray(filtered / np.maximum(np.linalg.norm(filtered, axis=0), 1e-30))

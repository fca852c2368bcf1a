"""Finding channels that carry the sound itself, which gives the answer away."""

import numpy as np
from scipy import ndimage

from aadkit.core.attention import Array
from aadkit.core.trial import Trial

_RATE = 64.0
_SECONDS = 120.0  # looked at in each trial
_PROMPT = np.arange(-1, 3)  # samples: a copy is late by 31 ms at most, and the cortex by more
_LATER = np.r_[-16:-1, 3:26]
_STRONG = 0.3  # one channel of real EEG seldom reaches a third of this


def echoes(trial: Trial) -> tuple[str, ...]:
    """The channels whose level or loudness follows a talker closely, and best at no lag."""
    count = int(min(trial.duration, _SECONDS) * _RATE)
    if count < 2 * _RATE or min(trial.eeg_rate, trial.stream_rate) < _RATE / 4:
        return ()
    eeg = np.nan_to_num(trial.eeg[: round(count * trial.eeg_rate / _RATE) + 1])
    loudness = np.abs(np.diff(eeg, axis=0, prepend=eeg[:1]))
    channels = _rhythm(np.hstack([_bins(x, trial.eeg_rate, count) for x in (eeg, loudness)]))
    heard = (stream[: round(count * trial.stream_rate / _RATE) + 1] for stream in trial.streams)
    levels = (np.abs(x) if trial.audio else x.mean(axis=1, keepdims=True) for x in heard)
    talkers = _rhythm(
        np.hstack([_bins(np.nan_to_num(x), trial.stream_rate, count) for x in levels])
    )
    prompt = _best(channels, talkers, _PROMPT)
    suspects = np.flatnonzero(prompt > max(_STRONG, 12 / np.sqrt(count)))
    found = suspects[prompt[suspects] > _best(channels[:, suspects], talkers, _LATER)]
    names = (trial.channels[n] for n in sorted(set(found % eeg.shape[1])))
    return tuple(name for name in names if name not in trial.bads)


def _bins(samples: Array, rate: float, count: int) -> Array:
    edges = np.minimum(np.arange(count) * rate // _RATE, len(samples) - 1).astype(int)
    sizes = np.maximum(np.diff(edges, append=len(samples)), 1)
    return np.asarray(np.add.reduceat(samples, edges, axis=0, dtype=float) / sizes[:, None])


def _rhythm(columns: Array) -> Array:
    """What lies between about 1 and 10 Hz, at unit length."""
    fast, slow = (ndimage.uniform_filter1d(columns, size, axis=0) for size in (3, 45))
    return np.asarray((fast - slow) / np.maximum(np.linalg.norm(fast - slow, axis=0), 1e-30))


def _best(channels: Array, talkers: Array, lags: Array) -> Array:
    """(channel,) the largest correlation with any talker at any of the lags."""
    shifted = np.hstack([np.roll(talkers, lag, axis=0) for lag in lags])
    return np.asarray(np.abs(channels.T @ shifted).max(axis=1))

"""Finding channels that carry the sound itself, which gives the answer away."""

import numpy as np
from scipy import ndimage

from aadkit.core.attention import Array
from aadkit.core.trial import Trial

_RATE = 64.0
_SECONDS = 120.0  # looked at in each trial
_PROMPT = np.arange(-16, 3)  # samples: the cortex is never early, and is late by over 31 ms
_LATER = np.arange(3, 26)
_STRONG = 0.3  # one channel of real EEG seldom reaches a third of this
_ALONE = 0.6  # at any lag, where the usual channel has under a quarter of it


def echoes(trial: Trial) -> tuple[str, ...]:
    """The channels whose level or loudness follows a talker closely: best at no lag, or far more
    closely than the others, as a copy does that a sound card has delayed."""
    count = int(min(trial.duration, _SECONDS) * _RATE)
    if count < 2 * _RATE or min(trial.eeg_rate, trial.stream_rate) < _RATE / 4:
        return ()
    eeg = _bridged(trial.eeg[: round(count * trial.eeg_rate / _RATE) + 1])
    loudness = np.abs(np.diff(eeg, axis=0, prepend=eeg[:1]))
    channels = _rhythm(np.hstack([_bins(x, trial.eeg_rate, count) for x in (eeg, loudness)]))
    heard = (stream[: round(count * trial.stream_rate / _RATE) + 1] for stream in trial.streams)
    levels = (np.abs(x) if trial.audio else x.mean(axis=1, keepdims=True) for x in heard)
    talkers = _rhythm(
        np.hstack([_bins(np.nan_to_num(x), trial.stream_rate, count) for x in levels])
    )
    prompt, later = (_best(channels, talkers, lags) for lags in (_PROMPT, _LATER))
    chance, usual = 12 / np.sqrt(count), np.median(later[: eeg.shape[1]])
    at_once = prompt > np.maximum(later, max(_STRONG, chance))
    found = np.flatnonzero(at_once | (later > max(_ALONE, chance, 4 * usual)))
    names = (trial.channels[n] for n in sorted(set(found % eeg.shape[1])))
    return tuple(name for name in names if name not in trial.bads)


def _bridged(eeg: Array) -> Array:
    """Each gap holds the sample before it, since a step to 0 would outweigh the signal."""
    there = np.isfinite(eeg)
    if there.all():
        return eeg
    rows = np.where(there, np.arange(len(eeg))[:, None], there.argmax(axis=0))
    held = np.take_along_axis(eeg, np.maximum.accumulate(rows), axis=0)
    return np.where(np.isfinite(held), held, 0.0)


def _bins(samples: Array, rate: float, count: int) -> Array:
    edges = np.minimum(np.arange(count) * rate // _RATE, len(samples) - 1).astype(int)
    sizes = np.maximum(np.diff(edges, append=len(samples)), 1)
    return np.asarray(np.add.reduceat(samples, edges, axis=0, dtype=float) / sizes[:, None])


def _rhythm(columns: Array) -> Array:
    """What lies between about 1 and 10 Hz, without its spikes, at unit length."""
    fast, slow = (ndimage.uniform_filter1d(columns, size, axis=0) for size in (3, 45))
    most = 3 * np.quantile(np.abs(fast - slow), 0.9, axis=0)
    rhythm = np.clip(fast - slow, -most, most)
    return np.asarray(rhythm / np.maximum(np.linalg.norm(rhythm, axis=0), 1e-30))


def _best(channels: Array, talkers: Array, lags: Array) -> Array:
    """(channel,) the largest correlation with any talker at any of the lags."""
    shifted = np.hstack([np.roll(talkers, lag, axis=0) for lag in lags])
    return np.asarray(np.abs(channels.T @ shifted).max(axis=1))

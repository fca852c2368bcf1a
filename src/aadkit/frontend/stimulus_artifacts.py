"""Detecting stimulus artifacts: channels that carry the sound, which gives the answer away."""

from functools import partial

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.trial import Trial
from aadkit.frontend.gaps import GapBridge
from aadkit.frontend.stage import Chunk
from aadkit.io.envelopes import RATE, binned, syllable_band, talker_envelopes

_SECONDS = 120.0  # looked at in each trial
_LAGS = np.arange(-16, 26)  # samples
_PROMPT = 2  # samples; the cortex is never early, and is late by over 31 ms
_STRONG = 0.3  # one channel of real EEG seldom reaches a third of this
_CLOSELY = 0.6  # for a copy that comes as late as a response
_APART = 4.0  # times the median of the other channels
_PERFECT = 0.95
_SAME_LAG = 2  # samples


def stimulus_artifact_channels(trial: Trial) -> tuple[str, ...]:
    """Name the channels of a trial that hold a copy of a talker's sound.

    Each channel's level and loudness are cross-correlated with the talkers' envelopes. A copy
    follows a talker best at no lag, or, if a sound card has delayed it, far more closely than the
    other channels do.

    A copy has one lag. Where channels follow closely at several, the response itself is that
    strong, as in a simulation, and only a channel that stands out from it counts.
    """
    count = int(min(trial.duration, _SECONDS) * RATE)
    if count < 2 * RATE or min(trial.eeg_rate, trial.stream_rate) < RATE / 4:
        return ()
    both = partial(_level_and_loudness, GapBridge(trial.eeg_rate, keep_offset=False))
    channels = syllable_band(binned(trial.eeg_source, trial.eeg_rate, count, both))
    talkers = syllable_band(
        talker_envelopes(trial.stream_sources, trial.stream_rate, count, trial.audio)
    )
    correlation = _cross_correlation(channels, talkers)
    best, peaks = correlation.max(axis=0), correlation.argmax(axis=0)
    strong = best > max(_STRONG, 12 / np.sqrt(count))
    one_lag = strong.any() and np.ptp(peaks[strong]) <= _SAME_LAG
    # A response fades from channel to channel, and so fills the range below a late copy's.
    closely = max(_CLOSELY, 2 * best[best <= _CLOSELY].max(initial=0))

    def is_copy(n: int) -> bool:
        if _LAGS[peaks[n]] <= _PROMPT:
            return bool(one_lag or best[n] > _PERFECT or _stands_out(correlation[peaks[n]], n))
        return bool(best[n] > min(closely, _PERFECT) and _stands_out(best, n))

    names = (trial.channels[n] for n in np.flatnonzero(strong).tolist() if is_copy(n))
    return tuple(name for name in names if name not in trial.bads)


def _stands_out(values: Array, n: int) -> bool:
    return len(values) > 1 and bool(values[n] > _APART * np.median(np.delete(values, n)))


def _level_and_loudness(bridge: GapBridge, chunk: Array) -> Array:
    """Return every channel's samples, and then the magnitudes of their differences.

    Gaps are bridged first, since a step to 0 would outweigh the signal.
    """
    eeg = bridge.process(Chunk.of(chunk)).samples
    return np.hstack([eeg, np.abs(np.diff(eeg, axis=0, prepend=eeg[:1]))])


def _cross_correlation(channels: Array, talkers: Array) -> Array:
    """Return the (lag, channel) largest correlation of level or loudness with any talker."""
    rolled = np.arange(len(talkers))[:, None] - _LAGS
    shifted = talkers.take(rolled, axis=0, mode="wrap").reshape(len(talkers), -1)
    each = np.abs(shifted.T @ channels).reshape(len(_LAGS), 2 * talkers.shape[1], -1)
    return np.asarray(each.max(axis=1))

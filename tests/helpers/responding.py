"""Listeners whose EEG is known response functions to the talkers, in noise."""

from dataclasses import replace

import numpy as np
from planted import envelope

from aadkit import Trial

RATE = 64
CAP = ["Fp1", "Fp2", "F3", "Fz", "F4", "C3", "Cz", "C4", "Pz", "Oz"]
# For each role, its peaks as (seconds, height). They lie on samples at 64 Hz.
PEAKS = {"attended": [(0.0625, 2.0), (0.1875, -3.0)], "ignored": [(0.3125, 1.5)]}


def kernel(peaks, lags):
    return sum(height * np.exp(-0.5 * ((lags - at) / 0.02) ** 2) for at, height in peaks)


def pattern(channels):
    return np.linspace(1, -0.8, channels)


def evoked(streams, events, peaks=PEAKS):
    """(time,) the response to (talker, time) envelopes, with attention as in ``events``."""
    count, lags = streams.shape[1], np.arange(RATE // 2) / RATE
    label = np.zeros(count, int)
    for onset, talker in events:
        label[round(onset * RATE) :] = talker
    streams = streams - streams.mean(axis=1, keepdims=True)
    attended = streams[label, np.arange(count)]
    heard = {"attended": attended, "ignored": streams.sum(axis=0) - attended}
    return sum(np.convolve(heard[role], kernel(peaks[role], lags))[:count] for role in peaks)


def responding(seed, seconds=30, talkers=2, channels=4, noise=1.0, peaks=PEAKS, **details):
    """A trial with two switches. ``channels`` is a count, or names."""
    rng = np.random.default_rng(seed)
    streams = np.array([envelope(rng, seconds * RATE) for _ in range(talkers)])
    events = [(n * seconds // 3, (seed + n) % talkers) for n in range(3)]
    if not isinstance(channels, int):
        details["channels"], channels = channels, len(channels)
    eeg = noise * rng.standard_normal((seconds * RATE, channels))
    eeg += np.outer(evoked(streams, events, peaks), pattern(channels))
    return Trial(eeg, RATE, list(streams), RATE, events, trial=str(seed), **details)


def group(listeners, trials=2, **options):
    return [
        responding(n * trials + k, subject=f"S{n + 1}", **options)
        for n in range(listeners)
        for k in range(trials)
    ]


def unheard(trials, seed):
    """The same EEG, with one pair of other talkers in all trials. The first is attended."""
    rng, first = np.random.default_rng(seed), trials[0]
    streams = [envelope(rng, len(first.streams[0]), first.stream_rate) for _ in range(2)]
    return [replace(trial, streams=streams, attended=0) for trial in trials]


def weights(found, role, **chosen):
    """(lag, channel) from the table, as a mean over whatever is not ``chosen``."""
    rows = found.trf[found.trf["role"] == role]
    for column, value in chosen.items():
        rows = rows[rows[column] == value]
    return rows.pivot_table("weight", "lag", "channel", observed=True)

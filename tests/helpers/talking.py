"""Envelopes of talkers who take turns and pause, and EEG that follows them."""

import numpy as np
from scipy import signal

import aadkit

RATE = 64


def syllables(talkers, seconds, rng):
    """(talker, time) envelopes of unbroken speech, at five syllables a second."""
    sizes = rng.lognormal(0, 0.4, (talkers, 5 * seconds)) * (
        rng.random((talkers, 5 * seconds)) > 0.15
    )
    beat = 5 * np.arange(seconds * RATE) / RATE + rng.random((talkers, 1))
    own = np.take_along_axis(sizes, beat.astype(int) % sizes.shape[1], axis=1)
    return own * np.sin(np.pi * beat) ** 2


def gaps_in(envelope):
    """Where an envelope is all but silent."""
    return envelope < 0.1 * envelope.mean()


def turns_of(talkers, time, rng, at=None):
    """(talker, time) gates for turns of 2 to 8 s, which change only ``at`` any given times."""
    ends = np.cumsum(rng.uniform(2, 8, int(time[-1] / 2) + 1))
    if at is not None:
        ends = at[np.abs(at[:, None] - ends[ends < time[-1]]).argmin(axis=0)]
    holder = (rng.integers(talkers) + ends.searchsorted(time)) % talkers
    return holder == np.arange(talkers)[:, None]


def conversation(voices, rng, noise=-30, leak=-np.inf):
    """A stream for each of the (talker, time) voices, with noise and the others so many dB down."""
    powers = voices ** (2 / 0.6)
    floor = powers.sum(axis=0).mean() / 2 * 10 ** (noise / 10) * rng.gamma(16, 1 / 16, powers.shape)
    return list((powers + floor + 10 ** (leak / 10) * (powers.sum(axis=0) - powers)) ** 0.3)


def table(groups, seconds, rng):
    """(talker, time) voices, who take turns within each of the ``groups``. Others are silent."""
    voices = np.zeros((1 + max(map(max, groups)), seconds * RATE))
    for group in groups:
        gates = turns_of(len(group), np.arange(seconds * RATE) / RATE, rng)
        voices[list(group)] = syllables(len(group), seconds, rng) * gates
    return voices


def listening(voices, attended, rng, gain=1.0, streams=None, **details):
    """A trial whose four channels follow the ``attended`` talkers 125 ms late, in noise."""
    heard = voices[list(attended)].sum(axis=0)
    response = np.outer(np.roll(heard - heard.mean(), 8), [1, -1, 0.5, 0])
    eeg = gain * response + signal.lfilter([1], [1, -0.5], rng.normal(size=response.shape), axis=0)
    streams = conversation(voices, rng) if streams is None else streams
    return aadkit.Trial(eeg, RATE, streams, RATE, set(attended), **details)


def _paused(voices, talker, start=10, stop=20):
    voices[talker, start * RATE : stop * RATE] = 0
    return voices


def _halting(voices):
    voices[0] *= np.arange(voices.shape[1]) % (2 * RATE) < 0.6 * RATE
    return voices


# Each gives (talker, time) voices from a generator, and is listed with who is attended.
NULL_SCENES = {
    "two of four are silent": (lambda r: np.pad(syllables(2, 30, r), ((0, 2), (0, 0))), {0}),
    "a pair against one": (lambda r: table([(0, 2), (1,)], 30, r), {0, 2}),
    "one against a pair": (lambda r: table([(0, 2), (1,)], 30, r), {1}),
    "the attended talker pauses": (lambda r: _paused(syllables(2, 30, r), 0), {0}),
    "the other pauses": (lambda r: _paused(syllables(2, 30, r), 1), {0}),
    "the attended talker halts often": (lambda r: _halting(syllables(2, 30, r)), {0}),
}


def null_trial(scene, study, subject, trial):
    """A trial of one of the ``NULL_SCENES`` with EEG of noise, and its talkers in any order."""
    (draw, attended), rng = scene, np.random.default_rng([study, subject, trial])
    order = rng.permutation(len(voices := draw(rng)))
    now = {k for k, was in enumerate(order) if was in attended}
    return listening(voices[order], now, rng, gain=0, subject=subject, trial=trial)

"""Trials and evidence with a known answer."""

import numpy as np
from scipy import signal

import aadkit
from aadkit import Decoder, Evidence, Trial


def envelope(rng, count, rate=64):
    """A positive signal with the rhythm of speech."""
    slow = signal.sosfilt(signal.butter(2, 8, fs=rate, output="sos"), rng.standard_normal(count))
    return np.exp(0.5 * slow / slow.std())


def planted_trial(
    seed, seconds=20, talkers=2, channels=8, gain=1.0, lag=0.125, rate=64, switch=True, **details
):
    """EEG that copies the attended envelope ``lag`` seconds later, in white noise."""
    rng = np.random.default_rng(seed)
    count = round(seconds * rate)
    streams = np.array([envelope(rng, count, rate) for _ in range(talkers)])
    events = [(0, seed % talkers)]
    if switch:
        events.append((round(seconds * rng.uniform(0.2, 0.8)), (seed + 1) % talkers))
    label = np.where(np.arange(count) / rate < events[-1][0], events[0][1], events[-1][1])
    heard = np.roll(streams[label, np.arange(count)], round(lag * rate))
    pattern = np.cos(np.arange(channels) * 2.0)
    eeg = gain * np.outer(heard, pattern) + rng.standard_normal((count, channels))
    details.setdefault("trial", str(seed))
    return Trial(eeg, rate, list(streams), rate, events, **details)


def planted_trials(count, **options):
    return [planted_trial(seed, **options) for seed in range(count)]


def planted_evidence(seed, count=200, talkers=2, margin=0.1, rate=0.05, hop=1.0):
    """Gaussian scores that favour the state of a Markov chain."""
    rng = np.random.default_rng(seed)
    moves = (rng.random(count) < rate * hop) * rng.integers(1, talkers, count)
    attended = (seed + np.cumsum(moves)) % talkers
    scores = 0.2 * rng.standard_normal((count, talkers)) + margin * np.eye(talkers)[attended]
    time = 1 + hop * np.arange(count)
    return Evidence(time, scores, np.ones(count, bool), attended, hop=hop, trial=str(seed))


def simulating(**size):
    """A stand-in for ``aadkit.simulate`` that keeps to this size, whatever it is asked for."""
    return lambda folder, **asked: aadkit.simulate(folder, **asked | size)


def accuracy(decoder, trials):
    hits = []
    for trial in trials:
        decisions = decoder.decode(trial)
        hits.append(decisions.decoded == trial.attention.dominant(decisions.time, 1.0))
    return np.concatenate(hits).mean()


SMALL = {
    "escnet": "escnet:published=true,eeg_kernel=17,first_kernel=9,second_kernel=17",
    "aadnet": "aadnet:published=true,kernels=short",
    "lstm": "lstm:published=true,kernel=9,units=8,eeg_filters=8,speech_filters=8",
    "attn-gru": "attn-gru:published=true,units=8,feed_forward=8",
    "cnnt": "cnnt:published=true,depth=1,kernel=8,width=8",
    "multiband": "multiband:published=true,width=8",
}


def small_decoder(name, objective=None, **settings):
    """Any model, at a size and pace that suit a test."""
    quick = {
        "frontend": {"rate": 64, "band": [1, 9]},
        "training": {"learning_rate": 5e-3, "batch": 16},
    }
    return Decoder(
        SMALL.get(name, name), objective, config=quick if name in SMALL else None, **settings
    )


def published(network, **changes):
    """The options of a network's module, at the sizes of its paper."""
    return network.FAMILY.options(**network.FAMILY.published["options"] | changes)

"""Ways in which amplifiers' programs stamp their samples. Each takes the true times in seconds."""

import numpy as np

from aadkit import Decisions
from aadkit.live.session import LiveSettings, Session
from aadkit.live.sources import StreamDescription


def stalled(true, every=7.0, length=0.4):
    """When each sample arrives, if none does for a while."""
    into = true % every - (every - length)
    return np.where(into > 0, true + length - into, true)


def in_bursts(true, rng, longest=0.5):
    """When each sample arrives, if they come in bursts of random length."""
    moments = true[0] + np.cumsum(rng.uniform(0.02, longest, int(np.ptp(true) / 0.02) + 2))
    return moments[np.searchsorted(moments, true)]


def counted_back(arrivals, rate, size):
    """As `push_chunk` stamps chunks of one size: the last sample gets the time of arrival."""
    index = np.arange(len(arrivals))
    last = np.minimum(index // size * size + size - 1, len(arrivals) - 1)
    return arrivals[last] - (last - index) / rate


def by_chunk(true, rate, late):
    return true + late[np.arange(len(true)) // round(rate / 10)]


def catching_up(true, every=7.0, length=0.4, speed=1.5):
    """After each stall the link carries only a little more than the samples' rate."""
    into = (true + 3) % every
    return true + np.maximum(0, length - into * (1 - 1 / speed))


PATTERNS = {
    "exact": lambda true, rate, rng: true,
    "stalls": lambda true, rate, rng: stalled(true),
    "long stalls": lambda true, rate, rng: stalled(true, 5, 0.9),
    "frozen stamps": lambda true, rate, rng: true - np.maximum(0, true % 7 - 6.6),
    "slow catching up": lambda true, rate, rng: catching_up(true),
    "even bursts": lambda true, rate, rng: np.ceil(true / 0.5) * 0.5,
    "random bursts": lambda true, rate, rng: in_bursts(true, rng),
    "bursts of chunks": lambda true, rate, rng: counted_back(
        in_bursts(true, rng), rate, round(rate / 25)
    ),
    "late chunks": lambda true, rate, rng: by_chunk(true, rate, rng.exponential(0.03, len(true))),
    "evenly late chunks": lambda true, rate, rng: by_chunk(
        true, rate, rng.uniform(0, 0.1, len(true))
    ),
    "jittering chunks": lambda true, rate, rng: by_chunk(
        true, rate, rng.normal(0, 0.02, len(true))
    ),
    "jittering samples": lambda true, rate, rng: true + rng.normal(0, 0.005, len(true)),
}


def decoded_live(decoder, trial, pattern, rng):
    """The decisions of a live session in which the EEG is stamped, and arrives, by a pattern."""
    rate, speech = trial.eeg_rate, np.hstack(trial.streams)
    true, exact = np.arange(len(trial.eeg)) / rate, np.arange(len(speech)) / trial.stream_rate
    stamps = pattern(true + 1e-6, rate, rng)
    eeg = StreamDescription("eeg", rate, len(trial.channels), trial.channels)
    sources = [eeg, StreamDescription("speech", trial.stream_rate, speech.shape[1])]
    session, parts = Session(decoder, sources, LiveSettings(), bool, 0.0), []
    signals = [(trial.eeg, stamps, np.maximum.accumulate(np.maximum(stamps, true)))]
    signals += [(speech, exact, exact)]
    for n in range(round(20 * trial.duration) + 10):
        pulled = []
        for samples, own, arrivals in signals:
            rows = slice(*np.searchsorted(arrivals, [n / 20, (n + 1) / 20]))
            pulled.append((samples[rows], 100 + own[rows]))
        parts.append(session.step(pulled, (n + 1) / 20).decisions)
    return Decisions.join(parts)

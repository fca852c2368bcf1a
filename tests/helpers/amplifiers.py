"""Outlets on loopback that behave as the programs of four amplifiers do. None was run on hardware.

The first electrode carries a slow wave of the true time on LSL's clock, so that a recording shows
how well the stamps were recovered.
"""

import itertools
import threading
import time
import uuid

import numpy as np
import pandas as pd
from stamping import in_bursts, stalled

_LONGEST = 900  # seconds
_SEEDS = itertools.count()  # so that a restart repeats no samples
_WAVE = 0.5  # Hz


class Amplifier:
    """Sends in real time inside a ``with`` block. While it is ``flat``, its electrodes give 0."""

    kind, rate, electrodes, microvolts = "EEG", 250, 8, 1
    channels = ()  # the label, type and unit of each
    others = 0  # channels after the electrodes

    def __init__(self, pylsl, name=None, source_id=None):
        self._pylsl, self._rng, self.flat = pylsl, np.random.default_rng(next(_SEEDS)), False
        self.name = name or f"{type(self).__name__}-{uuid.uuid4().hex[:8]}"
        self.source_id = source_id or uuid.uuid4().hex[:8]
        self._ending, self._thread = threading.Event(), threading.Thread(target=self._run)

    def outlet(self, kind, width, rate, channels=()):
        info = self._pylsl.StreamInfo(self.name, kind, width, rate, "float32", self.source_id)
        parent = info.desc().append_child("channels")
        for values in channels:
            channel = parent.append_child("channel")
            for field, value in zip(("label", "type", "unit"), values, strict=True):
                channel.append_child_value(field, value)
        return self._pylsl.StreamOutlet(info)

    def outlets(self):
        return [self.outlet(self.kind, self.electrodes + self.others, self.rate, self.channels)]

    def arrivals(self, true):
        return np.ceil(true / 0.04) * 0.04

    def push(self, outlet, samples, true):
        for sample in samples:  # each is stamped as it is pushed
            outlet.push_sample(sample.tolist())

    def samples(self, numbers, true):
        eeg = self._rng.normal(0, 20, (len(true), self.electrodes))
        eeg[:, 0] += 40 * np.sin(2 * np.pi * _WAVE * true)
        counters = np.repeat(numbers[:, None], self.others, axis=1)
        return np.hstack([eeg * (not self.flat) / self.microvolts, counters]).astype(np.float32)

    def _run(self):
        self._outlets, start = self.outlets(), self._pylsl.local_clock()
        true = np.arange(_LONGEST * self.rate) / self.rate / 1.0002  # its crystal is a little fast
        arrivals, sent = self.arrivals(true), 0
        while not self._ending.wait(0.004):
            if (due := np.searchsorted(arrivals, self._pylsl.local_clock() - start)) > sent:
                times = start + true[sent:due]
                self.push(self._outlets[0], self.samples(np.arange(sent, due), times), times)
                sent = due
        self._outlets = []

    @property
    def is_read(self):
        return self._outlets[0].have_consumers()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._thread.join()


class OpenBCI(Amplifier):
    """No labels, and bursts of up to half a second that are stamped on arrival."""

    def arrivals(self, true):
        return in_bursts(true, self._rng)


class Unicorn(Amplifier):
    """Seventeen channels without labels, of which the first eight are EEG."""

    kind, others = "Data", 9


class Muse(Amplifier):
    """Unix time, and further streams with the same name and source_id."""

    rate, electrodes, others = 256, 4, 1
    channels = tuple((n, "EEG", "microvolts") for n in ("TP9", "AF7", "AF8", "TP10", "Right AUX"))

    def outlets(self):
        beside = [self.outlet("PPG", 3, 64), self.outlet("ACC", 3, 52), self.outlet("GYRO", 3, 52)]
        return [*super().outlets(), *beside]

    def arrivals(self, true):
        return np.ceil(true * self.rate / 12) * 12 / self.rate

    def push(self, outlet, samples, true):
        outlet.push_chunk(samples, (true + time.time() - self._pylsl.local_clock()).tolist())


class LiveAmp(Amplifier):
    """Typed channels, and chunks that are stamped on arrival over a link that stalls."""

    rate, electrodes, others = 500, 6, 4
    channels = (
        *((name, "EEG", "microvolts") for name in ("Fz", "C3", "Cz", "C4", "Pz", "Oz")),
        ("33", "AUX", "microvolts"),
        ("ACC_X", "ACC", "milliGs"),
        ("SampleCounter", "SampleCounter", ""),
        ("STESync", "SyncPulse", "integer"),
    )

    def arrivals(self, true):
        return stalled(np.ceil(true / 0.02) * 0.02, every=3)

    def push(self, outlet, samples, true):
        for chunk in np.array_split(samples, max(1, len(samples) // 10)):
            outlet.push_chunk(chunk, self._pylsl.local_clock())


def timing_error(trial, timing):
    """The seconds by which a block's EEG lies later than its table of ``timing`` says."""
    table = pd.read_csv(timing)
    times = (
        np.arange(len(trial.eeg)) / trial.eeg_rate + (table["timestamp"] - table["time"]).median()
    )
    wave = np.nansum(trial.eeg[:, 0] * np.exp(-2j * np.pi * _WAVE * times))
    return -np.angle(1j * wave) / (2 * np.pi * _WAVE)

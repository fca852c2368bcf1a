"""EEG without streams, in which the side, each recording's fingerprint or gaze is planted."""

import numpy as np
import pandas as pd
from scipy import signal

from aadkit import Trial


def recording(rng, label, seconds, side=0.0, fingerprint=0.0, channels=8, talkers=2, rate=64):
    """(time, channel) 1/f noise, mixed by a head that differs by ``fingerprint``. Each talker has
    an alpha source, which is ``side`` times stronger while they are attended."""
    count, head = round(seconds * rate), np.random.default_rng(0)
    mixing = np.eye(channels) + head.standard_normal((channels, channels)) / channels
    mixing += fingerprint * rng.standard_normal((channels, channels)) / np.sqrt(channels)
    noise = signal.lfilter([1], [1, -0.7], rng.standard_normal((count, channels)), axis=0)
    band = signal.butter(2, (8, 12), "bandpass", fs=rate, output="sos")
    alpha = signal.sosfilt(band, rng.standard_normal((count, talkers)), axis=0)
    alpha *= (1 + side * (np.arange(talkers) == label)) / alpha.std(axis=0)
    places = np.arange(channels) * talkers // channels == np.arange(talkers)[:, None]
    return noise @ mixing + 0.5 * alpha @ places


def sided_trials(seed, labels, parts=1, seconds=10, gaze=None, named=True, rate=64, **planted):
    """A recording for each label, cut into ``parts`` trials that are ``named`` after it or not.
    With ``gaze`` there is an eye channel, which is that much more restless for talker 2."""
    rng, trials = np.random.default_rng(seed), []
    for n, label in enumerate(labels):
        whole = recording(rng, label, parts * seconds, rate=rate, **planted)
        for part, eeg in enumerate(np.split(whole, parts)):
            details = {"recording": f"r{n}", "eeg_start": part * seconds} if named else {}
            if gaze is not None:
                details["eyes"] = {"HEOG": (1 + gaze * label) * rng.standard_normal(len(eeg))}
            trials.append(Trial(eeg, rate, attended=label, trial=f"{n}.{part}", **details))
    return trials


def write_manifest(folder, rows):
    pd.DataFrame(rows).to_csv(folder / "trials.csv", index=False)
    return folder / "trials.csv"

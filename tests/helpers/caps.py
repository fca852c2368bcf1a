"""One head, recorded with any of MNE's standard caps."""

from dataclasses import replace

import mne
import numpy as np
from planted import planted_trial


def on_cap(cap, seed, noise=1.0, seconds=20):
    """A response and twelve other sources, each a smooth bump on the scalp, in sensor noise."""
    montage = mne.channels.make_standard_montage(cap)
    places = np.array(list(montage.get_positions()["ch_pos"].values()))
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    centres = np.random.default_rng(0).standard_normal((13, 3)) + np.array([0, 0, 1])
    fields = np.exp(2 * (centres / np.linalg.norm(centres, axis=1, keepdims=True) @ places.T - 1))
    trial, rng = planted_trial(seed, seconds, channels=1, gain=2), np.random.default_rng(seed + 99)
    sources = np.hstack([trial.eeg, 0.5 * rng.standard_normal((len(trial.eeg), 12))])
    eeg = sources @ fields + 0.3 * noise * rng.standard_normal((len(sources), len(places)))
    return replace(trial, eeg=eeg, channels=montage.ch_names)

"""The study of long_recordings.py as one would write it without aadkit: MNE for the EEG, SciPy for
the gammatone envelope, and mTRFpy for a backward model, leaving one trial out at a time.

Run: python benchmarks/mne_and_mtrf.py MANIFEST

The rate, band, lags and window are those of aadkit's ``ridge``. It takes the usual short cuts: the
filter bank runs at a quarter of the sound's rate, and the penalty is given and not searched for.
"""

import sys
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import soundfile
from mtrf.model import TRF
from scipy import signal, stats

RATE, BAND, MAX_LAG, PENALTY = 64, (1, 9), 0.375, 1e3
CENTRES = np.expm1((5.347 + 1.5 * np.arange(15)) / 9.2645) / 0.00437  # Hz, 1.5 ERB apart
SLOWER = 4


def envelope(path: Path) -> np.ndarray:
    """(time,) the sum of the bands' magnitudes to the power 0.6."""
    sound, rate = soundfile.read(path)
    sound, rate = signal.resample_poly(sound, 1, SLOWER), rate // SLOWER
    bands = (signal.lfilter(*signal.gammatone(hz, "iir", fs=rate), sound) for hz in CENTRES)
    summed = signal.resample_poly(sum(np.abs(band) ** 0.6 for band in bands), RATE, rate)
    return stats.zscore(mne.filter.filter_data(summed, RATE, *BAND))


def read(manifest: Path) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each trial's (time, channel) EEG, (time, talker) envelopes and (time,) attended talker."""
    folder, rows, trials = manifest.parent, pd.read_csv(manifest), []
    raw = mne.io.read_raw_bdf(folder / rows["eeg"][0], preload=True)
    starts = mne.find_events(raw, initial_event=True)[:, 0] / raw.info["sfreq"]
    raw.pick("eeg").filter(*BAND).resample(RATE).set_eeg_reference("average")
    for row, start in zip(rows.itertuples(), starts, strict=True):
        speech = np.column_stack([envelope(folder / name) for name in (row.stream_1, row.stream_2)])
        first, events = round(start * RATE), pd.read_csv(folder / row.attended)
        eeg = stats.zscore(raw.get_data(start=first, stop=first + len(speech)).T, axis=None)
        latest = events["onset"].searchsorted(np.arange(len(speech)) / RATE, "right") - 1
        trials.append((eeg, speech, events["attended"].to_numpy()[latest] - 1))
    return trials


def accuracy(manifest: Path) -> float:
    """The share of 1 s windows in which the attended talker correlates best."""
    trials, right = read(manifest), []
    targets = [np.take_along_axis(speech, talker[:, None], 1) for _, speech, talker in trials]
    for test, (eeg, speech, talker) in enumerate(trials):
        model, train = TRF(direction=-1), [n for n in range(len(trials)) if n != test]
        responses = [trials[n][0] for n in train]
        model.train([targets[n] for n in train], responses, RATE, 0, MAX_LAG, PENALTY)
        (guess,) = model.predict(response=eeg)
        scores = stats.pearsonr(guess.reshape(-1, RATE, 1), speech.reshape(-1, RATE, 2), axis=1)
        right.append(scores.statistic.argmax(axis=1) == talker[::RATE])
    return float(np.mean(right))


if __name__ == "__main__":
    mne.set_log_level("error")
    print(f"accuracy {accuracy(Path(sys.argv[1])):.3f}")

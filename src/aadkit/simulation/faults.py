"""Simulated faults of EEG, each applied to a copy of a trial.

Times are seconds, and a fault lasts from ``start`` to ``stop`` or comes ``every`` so often.
``columns`` are indices of electrodes. A size is the median channel's standard deviation.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from aadkit.core.attention import Array
from aadkit.core.trial import Trial

_BLINKS = {"fp": 1.0, "af": 0.6, "fc": 0.1, "ft": 0.1, "f": 0.3}  # by how a name starts


def _eeg_time_size(trial: Trial) -> tuple[Array, Array, float]:
    """Return a copy of the EEG, the time of each sample, and the EEG's size."""
    size = float(np.median(np.nanstd(trial.eeg, axis=0)))
    return trial.eeg.astype(float), np.arange(len(trial.eeg)) / trial.eeg_rate, size


def late(trial: Trial, seconds: float, until: float | None = None) -> Trial:
    """Delay the EEG by ``seconds`` at its start, drifting to ``until`` at its end if given."""
    eeg, time, _ = _eeg_time_size(trial)
    delay = np.linspace(seconds, seconds if until is None else until, len(time))
    source = [(time - delay) * trial.eeg_rate]
    columns = [ndimage.map_coordinates(x, source, order=5, mode="mirror") for x in eeg.T]
    return replace(trial, eeg_source=np.column_stack(columns))


def flat(
    trial: Trial, columns: Sequence[int], start: float = 0, stop: float = np.inf, value: float = 0
) -> Trial:
    """Make some electrodes hold one ``value``, which may be NaN."""
    eeg, time, _ = _eeg_time_size(trial)
    eeg[np.flatnonzero((time >= start) & (time < stop))[:, None], list(columns)] = value
    return replace(trial, eeg_source=eeg)


def noisy(
    trial: Trial, columns: Sequence[int], times: float = 30, start: float = 0, stop: float = np.inf
) -> Trial:
    """Add white noise of so many ``times`` the size to some electrodes."""
    eeg, time, size = _eeg_time_size(trial)
    noise = np.random.default_rng(list(columns)).standard_normal((len(time), len(columns)))
    eeg[:, columns] += times * size * noise * ((time >= start) & (time < stop))[:, None]
    return replace(trial, eeg_source=eeg)


def railed(trial: Trial, column: int) -> Trial:
    """Make an electrode swing slowly, and clip at the amplifier's limit for a third of the time."""
    eeg, time, size = _eeg_time_size(trial)
    limit = np.nanmean(eeg[:, column]) + 50 * size
    eeg[:, column] = np.minimum(eeg[:, column] + 100 * size * np.sin(np.pi * time / 4), limit)
    return replace(trial, eeg_source=eeg)


def drifting(trial: Trial) -> Trial:
    """Give each electrode a large offset, which moves by up to five sizes a second."""
    eeg, time, size = _eeg_time_size(trial)
    slopes = 5 * size * np.cos(5.0 * np.arange(eeg.shape[1]))
    return replace(trial, eeg_source=eeg + np.outer(400 + time, slopes))


def lossy(trial: Trial, seconds: float = 0.03, every: float = 1.5) -> Trial:
    """Replace ``seconds`` of samples with NaN at regular intervals, as lost packets do."""
    eeg, time, _ = _eeg_time_size(trial)
    eeg[(time + every / 3) % every < seconds] = np.nan
    return replace(trial, eeg_source=eeg)


def blinking(trial: Trial, every: float = 2.9) -> Trial:
    """Add blinks of 15 sizes at the forehead, which fade over the front of a 10-20 cap."""
    eeg, time, size = _eeg_time_size(trial)
    bumps = 15 * size * np.exp(-0.5 * ((time % every - every / 2) / 0.07) ** 2)
    names = map(str.casefold, trial.channels)
    shares = [next((v for k, v in _BLINKS.items() if name.startswith(k)), 0) for name in names]
    return replace(trial, eeg_source=eeg + np.outer(bumps, shares))


def clenching(trial: Trial, every: float = 4.1) -> Trial:
    """Add jaw clenches, each a second of fast noise at the temples that is five sizes large."""
    eeg, time, size = _eeg_time_size(trial)
    noise = np.diff(np.random.default_rng(0).standard_normal((len(eeg) + 1, eeg.shape[1])), axis=0)
    temples = [name.casefold().endswith(("t7", "t8", "tp7", "tp8")) for name in trial.channels]
    bursts = np.outer((time + every / 2) % every < 1, temples)
    return replace(trial, eeg_source=eeg + 5 * size / np.sqrt(2) * noise * bursts)


def unrelated(trial: Trial, start: float = 0, stop: float = np.inf) -> Trial:
    """Reverse the EEG in time, so that it follows nobody."""
    eeg, time, _ = _eeg_time_size(trial)
    rows = (time >= start) & (time < stop)
    eeg[rows] = eeg[rows][::-1]
    return replace(trial, eeg_source=eeg)

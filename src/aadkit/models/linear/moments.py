"""Covariances of lagged EEG and attended speech, computed without building the lagged matrix.

A row of that matrix pairs a few successive samples of EEG with a few of the speech before them.
Rows never reach across a trial's edge or a gap: what lies beyond counts as zero. The moments are
uncentred sums, which add up over trials, and ``covariances`` expands them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.lazy import Signal, lazy_slice, map_rows, read_padded
from aadkit.core.series import runs_of, sliding_view
from aadkit.frontend.signals import Signals
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

_BLOCK_ROWS = 4096  # rows at a time: it fits the processor's cache and keeps float32 sums short


@dataclass(frozen=True)
class Covariances:
    """Centred covariances of lagged signals, whose columns run lag by lag.

    Attributes
    ----------
    eeg : (lag × channel, lag × channel)
        The covariance of the EEG, oldest lag first.
    cross : (lag × channel, lag × feature)
        The cross-covariance of the EEG and the speech.
    speech : (lag × feature, lag × feature)
        The covariance of the speech, newest lag first.
    rows
        The number of samples behind them.
    """

    eeg: Array
    cross: Array
    speech: Array
    rows: float


class Lags(NamedTuple):
    """The layout of a row of the lagged matrix.

    Attributes
    ----------
    eeg, speech
        The number of samples of each.
    forward
        Whether the speech ends at the newest EEG sample, as in a forward model, and not at the
        oldest.
    """

    eeg: int
    speech: int
    forward: bool = False


def trial_moments(read: Callable[[], Signals], key: str | None, lags: Lags, cache: Cache) -> Arrays:
    """Sum the lagged products over one trial's labelled, valid spans. Trials' sums add up.

    Parameters
    ----------
    read
        Loads the trial. It is not called if the cache has the sums.
    key
        The trial's key in the feature store. Without one, nothing is cached.
    lags, cache
        The layout of the products, and where their sums are kept.
    """

    def compute() -> Arrays:
        signals = read()
        labels = signals.labels
        usable = signals.valid & (labels != UNKNOWN)
        return span_moments(
            signals.eeg, map_rows(attended_speech, signals.speech, labels), usable, lags
        )

    return cache.memo(digest("moments", key, lags), compute) if key else compute()


def attended_speech(speech: Array, talkers: Array) -> Array:
    """Pick (time, feature) from (time, talker, feature), given the (time,) attended talkers."""
    return np.asarray(speech[np.arange(len(talkers)), talkers])


def span_moments(samples: Signal, attended: Signal, usable: Array, layout: Lags) -> Arrays:
    """Sum the lagged products of EEG and speech over every unbroken span of usable samples.

    Parameters
    ----------
    samples : (time, column)
        The EEG.
    attended : (time, feature)
        The attended speech.
    usable : (time,)
        Which samples count. A span with fewer samples than the EEG has lags is left out.
    layout
        The lags of a row.
    """
    lags, channels, features = layout.eeg, samples.shape[1], attended.shape[1]
    width = layout.speech * features
    sums: Arrays = {
        "rows": np.zeros(()),
        "eeg": np.zeros((lags, channels)),
        "speech": np.zeros(width),
        "eeg_eeg": np.zeros((lags, channels, channels)),
        "eeg_speech": np.zeros((lags, channels, width)),
        "speech_speech": np.zeros((width, width)),
    }
    heads = []
    for start, stop in runs_of(usable):
        if stop - start >= lags:
            span = _Span(
                lazy_slice(samples, start, stop), lazy_slice(attended, start, stop), layout
            )
            span.add_borders(sums)
            span.add_edge_corrections(sums)
            heads.append(span.eeg[: lags - 1])
    _accumulate_diagonals(sums, features)
    sums["heads"] = np.array(heads, np.float32).reshape(len(heads), lags - 1, channels)
    return sums


class _Span(NamedTuple):
    """An unbroken stretch of samples, whose moments are nearly block Toeplitz.

    Two pairs of lags that are equally far apart sum the same products, but for one at each end. So
    only the border of a matrix is summed, and each other entry first holds its difference from its
    neighbour on the diagonal.
    """

    eeg: Signal
    speech: Signal
    layout: Lags

    @property
    def _lead(self) -> int:
        return (self.layout.eeg - 1) * self.layout.forward

    def _rows(self, first: int, stop: int) -> tuple[Array, Array]:
        """Return the (time, column) EEG that these rows cover, and their lagged speech."""
        back, lead = self.layout.speech - 1, self._lead
        speech = delayed(read_padded(self.speech, first + lead - back, stop + lead), back + 1)[
            back:
        ]
        speech[max(0, len(self.eeg) - lead - first) :] = 0
        return read_padded(self.eeg, first, stop + self.layout.eeg - 1), speech

    def add_borders(self, sums: Arrays) -> None:
        features, head = self.speech.shape[1], self.eeg[: self.layout.eeg]
        sums["rows"] += len(self.eeg)
        sums["eeg"] -= np.cumsum(head, axis=0, dtype=float) - head
        for first in range(0, len(self.eeg), _BLOCK_ROWS):
            eeg, y = self._rows(first, min(first + _BLOCK_ROWS, len(self.eeg)))
            count, channels, exact = len(y), eeg.shape[1], y.astype(float)
            sums["eeg"] += eeg[:count].sum(axis=0, dtype=float)
            sums["speech"] += np.ones(count) @ exact
            sums["speech_speech"][:features] += exact[:, :features].T @ exact
            sums["eeg_speech"][-1, :, features:] += eeg[-count:].T @ y[:, features:]
            both = np.hstack([eeg[:count], y[:, :features]]).T
            for lag in range(self.layout.eeg):
                products = both @ eeg[lag : lag + count]
                sums["eeg_eeg"][lag] += products[:channels]
                sums["eeg_speech"][lag, :, :features] += products[channels:].T

    def add_edge_corrections(self, sums: Arrays) -> None:
        features = self.speech.shape[1]
        for sign, row in ((1.0, -1), (-1.0, len(self.eeg) - self._lead - 1)):
            eeg, (speech,) = self._rows(row, row + 1)
            older = speech[:-features].astype(float)
            sums["speech_speech"][features:, features:] += sign * np.outer(older, older)
            sums["eeg_speech"][:-1, :, features:] += sign * eeg[1:, :, None] * older


def _accumulate_diagonals(sums: Arrays, features: int) -> None:
    """Turn the differences that the spans have left along the diagonals into sums."""
    cross, speech = sums["eeg_speech"], sums["speech_speech"]
    for lag in reversed(range(len(cross) - 1)):
        cross[lag, :, features:] += cross[lag + 1, :, :-features]
    speech[features:, :features] = speech[:features, features:].T
    for row in range(features, len(speech), features):
        speech[row : row + features, features:] += speech[row - features : row, :-features]


def recent(series: Array, count: int) -> Array:
    """Return a (time, count, ...) sliding view of the rows that end with each row.

    The oldest comes first, and zeros stand for the rows before the start.
    """
    rows = np.zeros((count - 1 + len(series), *series.shape[1:]), series.dtype)
    rows[count - 1 :] = series
    return sliding_view(rows, count)


def delayed(samples: Array, lags: int) -> Array:
    """Return the (time, lag × column) lagged matrix: each row, then the rows before it."""
    rows = recent(samples, lags)[:, ::-1].copy()
    return rows.reshape(len(samples), lags * samples.shape[1])


def add_to(total: Arrays, sums: Arrays) -> None:
    """Add the moments of a trial or a span to a ``total``, which begins empty."""
    for name, value in sums.items():
        if name not in total:
            total[name] = np.array(value)
        elif name == "heads":
            total[name] = np.concatenate([total[name], value])
        else:
            total[name] += value


def add(parts: Iterable[Arrays]) -> Arrays:
    """Pool the moments of several trials or spans."""
    total: Arrays = {}
    for sums in parts:
        add_to(total, sums)
    return total


def covariances(sums: Arrays) -> Covariances:
    """Expand summed moments into full, centred covariance matrices.

    The EEG block for lags (i, j) depends only on j − i, except that it lacks each span's first i
    samples. Their products are taken off along the diagonals.
    """
    lags, channels = sums["eeg"].shape
    rows = float(sums["rows"])
    heads = sums["heads"].astype(float)
    eeg = np.empty((lags, channels, lags, channels))
    band = sums["eeg_eeg"].transpose(1, 0, 2).copy()
    for i in range(lags):
        eeg[i, :, i:] = band[:, : lags - i]
        eeg[i:, :, i] = band[:, : lags - i].transpose(1, 2, 0)
        if i < lags - 1:
            later = heads[:, i:].reshape(len(heads), -1)
            band[:, : lags - 1 - i] -= (heads[:, i].T @ later).reshape(channels, -1, channels)
    eeg_mean, speech_mean = sums["eeg"].ravel() / rows, sums["speech"] / rows
    square = eeg.reshape(lags * channels, -1)
    square /= rows
    square -= np.outer(eeg_mean, eeg_mean)
    return Covariances(
        square,
        sums["eeg_speech"].reshape(lags * channels, -1) / rows - np.outer(eeg_mean, speech_mean),
        sums["speech_speech"] / rows - np.outer(speech_mean, speech_mean),
        rows,
    )


def blend(first: Covariances, second: Covariances) -> Covariances:
    """Return the mean of two sets of covariances, weighted by their ``rows``."""
    rows = first.rows + second.rows
    eeg, cross, speech = (
        (first.rows * getattr(first, name) + second.rows * getattr(second, name)) / rows
        for name in ("eeg", "cross", "speech")
    )
    return Covariances(eeg, cross, speech, rows)


def condensed(moments: Covariances, channels: int) -> Covariances:
    """Keep only the first block row of the EEG's covariance, and everything in single precision.

    A model keeps this as the prior for another listener. The matrix is block Toeplitz, apart from a
    few samples at the edges of trials. So its (channel, lag × channel) first row stands for the
    whole, which would be most of a model file.
    """
    kept = moments.eeg[:channels], moments.cross, moments.speech
    eeg, cross, speech = (matrix.astype(np.float32) for matrix in kept)
    return Covariances(eeg, cross, speech, moments.rows)


def expanded(memory: Covariances) -> Covariances:
    """Undo ``condensed``, by repeating the rows of ``eeg`` down the diagonal."""
    channels, size = memory.eeg.shape
    eeg = np.empty((size, size))
    for first in range(0, size, channels):
        eeg[first:, first : first + channels] = memory.eeg[:, : size - first].T
        eeg[first : first + channels, first:] = memory.eeg[:, : size - first]
    return replace(
        memory, eeg=eeg, cross=memory.cross.astype(float), speech=memory.speech.astype(float)
    )

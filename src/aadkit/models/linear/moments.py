"""Covariances of lagged EEG and attended speech, without ever building the lagged matrix.

A row of that matrix pairs a few successive samples of EEG with a few of the speech before them.
Rows never reach across a trial's edge or a gap: what lies beyond counts as zero.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.lazy import Signal, lazy_slice, map_rows, read_padded
from aadkit.frontend.signals import Signals
from aadkit.store.arrays import Arrays
from aadkit.store.cache import Cache
from aadkit.store.digests import digest

_BLOCK_ROWS = 4096  # rows at a time: it fits the processor's cache and keeps float32 sums short


@dataclass(frozen=True)
class Covariances:
    """Centred covariances. EEG columns run lag by lag; ``rows`` is the number of samples."""

    eeg: Array
    cross: Array
    speech: Array
    rows: float


class Lags(NamedTuple):
    """How many samples of EEG and of speech a row holds. A backward row's speech ends at its
    oldest EEG sample, and a ``forward`` row's at its newest."""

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
    """(time, feature) of (time, talker, feature), for the (time,) talker of each sample."""
    return np.asarray(speech[np.arange(len(talkers)), talkers])


def span_moments(samples: Signal, attended: Signal, usable: Array, layout: Lags) -> Arrays:
    """Sums of products of (time, column) EEG and (time, feature) speech where ``usable``."""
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
    edges = np.flatnonzero(np.diff(usable, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2):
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
    """An unbroken stretch. Two pairs of lags that are equally far apart sum the same products, but
    for one at each end. So only the border of a matrix is summed, and its other entries first hold
    the step from their neighbour on the diagonal."""

    eeg: Signal
    speech: Signal
    layout: Lags

    @property
    def _lead(self) -> int:
        return (self.layout.eeg - 1) * self.layout.forward

    def _rows(self, first: int, stop: int) -> tuple[Array, Array]:
        """For these rows: (time, column) EEG as far as they reach, and (row, lag × feature)."""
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
    """Add up the steps that spans have left."""
    cross, speech = sums["eeg_speech"], sums["speech_speech"]
    for lag in reversed(range(len(cross) - 1)):
        cross[lag, :, features:] += cross[lag + 1, :, :-features]
    speech[features:, :features] = speech[:features, features:].T
    for row in range(features, len(speech), features):
        speech[row : row + features, features:] += speech[row - features : row, :-features]


def recent(series: Array, count: int) -> Array:
    """A (time, count, ...) view of the rows that end with each row: oldest first, after zeros."""
    rows = np.zeros((count - 1 + len(series), *series.shape[1:]), series.dtype)
    rows[count - 1 :] = series
    shape, strides = (len(series), count, *rows.shape[1:]), (rows.strides[0], *rows.strides)
    return np.ndarray(shape, rows.dtype, rows, 0, strides)


def delayed(samples: Array, lags: int) -> Array:
    """(time, lag × column): each row, followed by the ``lags − 1`` rows before it."""
    rows = recent(samples, lags)[:, ::-1].copy()
    return rows.reshape(len(samples), lags * samples.shape[1])


def add(parts: Iterable[Arrays]) -> Arrays:
    """Pool moments."""
    total: Arrays = {}
    heads = []
    for sums in parts:
        heads.append(sums["heads"])
        total = {k: total.get(k, 0) + v for k, v in sums.items() if k != "heads"}
    return {**total, "heads": np.concatenate(heads)}


def covariances(sums: Arrays) -> Covariances:
    """Expand moments into full matrices.

    The EEG block for lags (i, j) depends only on j − i, except that it lacks each span's first
    i samples. Their products are taken off along the diagonals.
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
    """The mean of two sets of covariances, weighted by their rows."""
    rows = first.rows + second.rows
    eeg, cross, speech = (
        (first.rows * getattr(first, name) + second.rows * getattr(second, name)) / rows
        for name in ("eeg", "cross", "speech")
    )
    return Covariances(eeg, cross, speech, rows)


def condensed(moments: Covariances, channels: int) -> Covariances:
    """With ``eeg`` cut to (channel, lag × channel), and in single precision."""
    kept = moments.eeg[:channels], moments.cross, moments.speech
    eeg, cross, speech = (matrix.astype(np.float32) for matrix in kept)
    return Covariances(eeg, cross, speech, moments.rows)


def expanded(memory: Covariances) -> Covariances:
    """With all of ``eeg``: the rows that it holds, repeated down the diagonal."""
    channels, size = memory.eeg.shape
    eeg = np.empty((size, size))
    for first in range(0, size, channels):
        eeg[first:, first : first + channels] = memory.eeg[:, : size - first].T
        eeg[first : first + channels, first:] = memory.eeg[:, : size - first]
    return replace(
        memory, eeg=eeg, cross=memory.cross.astype(float), speech=memory.speech.astype(float)
    )

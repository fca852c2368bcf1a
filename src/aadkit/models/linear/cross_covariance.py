"""The whitened cross-covariance of a recording's EEG and its attended speech.

It estimates the recording's response. It has more lags than a model, so that it can be read at any
offset.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap

import numpy as np

from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.lazy import Signal, map_rows, read_blocks, read_if_small, read_padded
from aadkit.frontend.signals import Signals
from aadkit.models.linear import whitening
from aadkit.models.linear.moments import (
    Lags,
    add,
    attended_speech,
    covariances,
    delayed,
    span_moments,
)

_WHITENING_SECONDS = 100.0  # of EEG, from which its background is measured
_SPATIAL_SHRINKAGE = 0.5
# Until the running scales have settled, EEG and speech are both several times too large. Those few
# samples would outweigh the rest, and match another recording's at some offset by chance.
_SETTLING_SECONDS = 1.0
_SEGMENT_SECONDS, _MAX_SEGMENTS = 12.0, 12  # between which a clock's drift can show
_BLOCK_ROWS = 4096  # rows at a time
_MAX_FEATURES = 8  # more are averaged in groups


@dataclass(frozen=True)
class CrossCovariance:
    """Sums of products of whitened EEG and lagged speech, for successive segments of a recording.

    Attributes
    ----------
    segments : (segment, channel, lag, feature)
        The sums.
    rows
        The number of samples in all segments together.
    """

    segments: Array
    rows: float

    @classmethod
    def pooled(cls, recordings: Sequence["CrossCovariance"]) -> "CrossCovariance":
        """Sum several recordings into one segment."""
        total = np.sum([recording.segments.sum(axis=0) for recording in recordings], axis=0)
        return cls(total[None], sum(recording.rows for recording in recordings))


@dataclass(frozen=True)
class Whitener:
    """The whitening of EEG and speech that makes recordings' cross-covariances comparable.

    Attributes
    ----------
    eeg_filters : (lag, channel, channel)
        The whitening filters, oldest lag first.
    speech_whitening : (lag × feature, lag × feature)
        The whitening matrix of the lagged speech.
    eeg_variances, speech_variances
        The variance that whitening leaves in each direction.
    lags
        The number of speech lags in a response.
    reach
        The largest offset either way, in samples.
    rate
        The sampling rate in Hz.
    """

    eeg_filters: Array
    speech_whitening: Array
    eeg_variances: Array
    speech_variances: Array
    lags: int
    reach: int
    rate: float

    @classmethod
    def of(cls, trials: Iterable[Signals], lags: Lags, reach: int) -> "Whitener | None":
        """Estimate the whitening from the trials' first minutes, or return None if none is usable.

        ``lags`` is the model's layout of covariances, and ``reach`` the largest offset in samples.
        """
        parts, rows, rate = [], 0.0, 0.0
        for signals in trials:
            excerpt = signals.between(0, round(_WHITENING_SECONDS * (rate := signals.rate)))
            parts.append(span_moments(excerpt.eeg, *_attended_speech(excerpt), lags))
            if (rows := rows + float(parts[-1]["rows"])) >= _WHITENING_SECONDS * rate:
                break
        if not rows:
            return None
        moments = covariances(add(parts))
        innovation = whitening.innovation(moments, lags)
        residual = innovation.T @ moments.eeg @ innovation
        spatial, eeg_variances = whitening.whitener(residual, _SPATIAL_SHRINKAGE)
        speech_whitening, speech_variances = whitening.speech_whitener(moments, lags, rate)
        filters = (innovation @ spatial).reshape(lags.eeg, len(spatial), -1).astype(np.float32)
        return cls(
            filters,
            speech_whitening.astype(np.float32),
            eeg_variances,
            speech_variances,
            lags.speech,
            reach,
            rate,
        )

    def cross_covariance(self, signals: Signals) -> CrossCovariance:
        """Compute one trial's cross-covariance."""
        speech, usable = _attended_speech(signals)
        total = sum(block.sum(axis=0, dtype=float) for block in read_blocks(speech))
        mean = total / max(usable.sum(), 1)
        speech = map_rows(
            lambda rows, mask: (rows - mask[:, None] * mean).astype("f4"), speech, usable
        )
        count, segments = int(np.clip(signals.duration // _SEGMENT_SECONDS, 1, _MAX_SEGMENTS)), []
        products = partial(self._products, signals.eeg, speech, usable)
        for first, stop in pairwise(np.linspace(0, len(usable), count + 1).astype(int)):
            edges = [first, *range(first + _BLOCK_ROWS, stop, _BLOCK_ROWS), stop]
            segments.append(sum(starmap(products, pairwise(edges))))
        return CrossCovariance(np.array(segments), float(usable.sum()))

    def _products(self, eeg: Signal, speech: Signal, usable: Array, first: int, stop: int) -> Array:
        """Return the (channel, lag, feature) sums of products over these rows."""
        width = self.lags + 2 * self.reach
        rows = read_padded(eeg, first + 1 - len(self.eeg_filters), stop)
        whitened = sum(rows[n : n + stop - first] @ f for n, f in enumerate(self.eeg_filters))
        padded_speech = read_padded(speech, first + self.reach + 1 - width, stop + self.reach)
        products = (whitened * usable[first:stop, None]).T @ delayed(padded_speech, width)[
            width - 1 :
        ]
        return np.asarray(products.reshape(len(products), width, -1))

    def at_offsets(self, sums: Array) -> Array:
        """Rearrange one segment's (channel, lag, feature) as (offset, channel, lag × feature)."""
        shifted = np.lib.stride_tricks.sliding_window_view(sums, self.lags, axis=1)
        return shifted.transpose(1, 0, 3, 2).reshape(2 * self.reach + 1, len(sums), -1)


def _attended_speech(signals: Signals) -> tuple[Signal, Array]:
    """Return the (time, feature) attended speech, 0 where unusable, and the (time,) usable mask."""
    labels = signals.labels
    usable = signals.valid & (labels != UNKNOWN)
    usable[: round(_SETTLING_SECONDS * signals.rate)] = False
    return read_if_small(map_rows(_attended_features, signals.speech, labels, usable)), usable


def _attended_features(talkers: Array, labels: Array, usable: Array) -> Array:
    speech = attended_speech(talkers, labels) * usable[:, None]
    if speech.shape[1] > _MAX_FEATURES:
        groups = np.array_split(speech, _MAX_FEATURES // 2, axis=1)
        speech = np.column_stack([group.mean(axis=1) for group in groups])
    return np.asarray(speech)

"""A recording's view of the response: its whitened cross-covariance of EEG and attended speech,
at more lags than a model has, so that it can be read at any offset."""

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
    """``segments`` are (piece, channel, lag, feature) sums of products, over ``rows`` samples."""

    segments: Array
    rows: float

    @classmethod
    def pooled(cls, recordings: Sequence["CrossCovariance"]) -> "CrossCovariance":
        """Several recordings as one piece."""
        total = np.sum([recording.segments.sum(axis=0) for recording in recordings], axis=0)
        return cls(total[None], sum(recording.rows for recording in recordings))


@dataclass(frozen=True)
class Whitener:
    """The whitening that makes views comparable. Offsets reach ``reach`` samples each way, at
    ``rate`` Hz.

    Attributes:
        eeg_filters: (lag, channel, channel), oldest lag first.
        speech_side: (lag × feature, lag × feature).
        eeg_left, speech_left: the variance that whitening leaves in each direction.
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
        """From the first minutes of these trials; None if no part of them can teach."""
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
        """One trial's."""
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
        """(channel, lag, feature) sums over these rows."""
        width = self.lags + 2 * self.reach
        rows = read_padded(eeg, first + 1 - len(self.eeg_filters), stop)
        whitened = sum(rows[n : n + stop - first] @ f for n, f in enumerate(self.eeg_filters))
        padded_speech = read_padded(speech, first + self.reach + 1 - width, stop + self.reach)
        products = (whitened * usable[first:stop, None]).T @ delayed(padded_speech, width)[
            width - 1 :
        ]
        return np.asarray(products.reshape(len(products), width, -1))

    def at_offsets(self, sums: Array) -> Array:
        """(offset, channel, lag × feature) from a view's (channel, lag, feature)."""
        shifted = np.lib.stride_tricks.sliding_window_view(sums, self.lags, axis=1)
        return shifted.transpose(1, 0, 3, 2).reshape(2 * self.reach + 1, len(sums), -1)


def _attended_speech(signals: Signals) -> tuple[Signal, Array]:
    """(time, feature) attended speech, 0 where it cannot teach, and (time,) where it can."""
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

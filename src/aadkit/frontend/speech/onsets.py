"""Acoustic onsets, with compressed and adapted envelopes, which the cortex follows closely."""

import math
from typing import Any

import numpy as np

from aadkit.audio.iir import IirFilter
from aadkit.core.attention import Array
from aadkit.frontend.filters import (
    RUNNING_MEAN_RULE,
    BandPass,
    RunningMean,
    clip_magnitude,
    safe_divide,
)
from aadkit.frontend.resample import Resample
from aadkit.frontend.speech.feature import Feature, StreamFormat, with_eeg_filters
from aadkit.frontend.speech.gammatone import BAND_COUNT, Gammatone
from aadkit.frontend.stage import Chunk, Stage

_BROADBAND = 6  # features of the whole envelope
_SUBBANDS = 3  # low, middle and high, where there is audio; each gives one more
_LEVEL_SECONDS = 30.0
_ACTIVITY_SECONDS, _SETTLING_SECONDS = 0.5, 2.0
_OF_ACTIVE = 0.68  # of the active level; the mean of unbroken speech lies just above this
_ADAPTATION_SECONDS = 0.15
_LOUDEST = 10.0  # times the mean level
_LIFT = 3.0  # times the mean dip below 0
_ADAPTATION_FLOOR, _LOG_FLOOR = 0.3, 0.1  # of the mean level


class _ActiveLevel:
    """Estimates the running mean that a talker's envelopes would have without their silences.

    Each sample counts by the square of the recent level, so no threshold is needed. Otherwise one
    who speaks half of the time would seem twice as loud, and outweigh the others. There is none for
    the first seconds, in which a silence cannot be told from a breath.
    """

    def __init__(self, rate: float) -> None:
        self._recent = RunningMean(_ACTIVITY_SECONDS, rate)
        self._means = RunningMean(_LEVEL_SECONDS, rate)
        self._settling = round(_SETTLING_SECONDS * rate)  # samples that are left

    def __call__(self, envelopes: Array, valid: Array) -> Array:
        weights = np.square(self._recent(np.abs(envelopes[..., :1]), valid)[..., 0]) * valid
        means = _OF_ACTIVE * self._means(envelopes, weights)
        means[: self._settling] = -np.inf
        self._settling = max(0, self._settling - len(means))
        return means


class Onsets(Stage):
    """Maps (time, 1 + sub-band) envelopes to features that do not depend on the sound's level.

    They are the envelope, its logarithm, and the envelope over its recent past; the onsets of
    those three, as half-wave rectified differences; and the onsets of each sub-band's logarithm.
    With ``active_level``, they do not depend on how long the talker is silent either.
    """

    lookahead, takes_batches = 0.0, True

    def __init__(self, rate: float, active_level: bool) -> None:
        super().__init__(rate)
        self._active = _ActiveLevel(rate) if active_level else None
        self._means = RunningMean(_LEVEL_SECONDS, rate)
        keep = math.exp(-1 / (_ADAPTATION_SECONDS * rate))
        self._recent = IirFilter(np.array([[0, 1 - keep, 0, 1, -keep, 0]]))
        self._last: Array | None = None

    def process(self, chunk: Chunk) -> Chunk:
        envelopes, valid, _ = chunk
        if not len(envelopes):
            return Chunk(np.zeros((*valid.shape, self.columns(envelopes.shape[-1]))), valid)
        width = envelopes.shape[-1]
        both = np.concatenate([envelopes, np.maximum(-envelopes, 0)], axis=-1)
        means = self._means(both, valid)
        if self._active:
            means = np.maximum(means, self._active(both, valid))
        # A band-passed envelope has lost its floor. Its dips show about where that was.
        mean, lift = means[..., :width], _LIFT * means[..., width:]
        level = clip_magnitude(safe_divide(envelopes + lift, mean + lift), _LOUDEST)
        positive = np.maximum(level, 0)
        adapted = positive[..., :1] / (_ADAPTATION_FLOOR + self._recent(positive[..., :1]))
        forms = np.concatenate([level[..., :1], adapted, np.log(positive + _LOG_FLOOR)], axis=-1)
        before = np.concatenate([forms[:1] if self._last is None else self._last, forms[:-1]])
        self._last = forms[-1:]
        return Chunk(np.concatenate([forms[..., :3], np.maximum(forms - before, 0)], -1), valid)

    def columns(self, given: int) -> int:
        return _BROADBAND + given - 1

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "onsets",
            "rule": "For each column x, u = lift * the running mean of max(-x, 0); level = (x + u) "
            "/ (running mean of x + u), 0 where the divisor is not positive, limited to +-loudest; "
            "p = max(level, 0). For the first column, r[n] = k * r[n-1] + (1 - k) * p[n-1] with "
            "r[0] = p[0] and k = exp(-1 / (adaptation_seconds * rate)). The forms are level and p "
            "/ (adaptation_floor + r) of the first column, then ln(p + log_floor) of every column. "
            "The output is the first three forms, then every form's rise max(f[n] - f[n-1], 0), "
            "which is 0 at n = 0. If active_level, then after settling_seconds each of those two "
            "running means is at least of_active times the same mean with further weights: the "
            "square of the running mean of the first column's |x| over activity_seconds. "
            f"{RUNNING_MEAN_RULE}",
            "lift": _LIFT,
            "adaptation_floor": _ADAPTATION_FLOOR,
            "log_floor": _LOG_FLOOR,
            "seconds": _LEVEL_SECONDS,
            "adaptation_seconds": _ADAPTATION_SECONDS,
            "loudest": _LOUDEST,
            "active_level": bool(self._active),
            "activity_seconds": _ACTIVITY_SECONDS,
            "settling_seconds": _SETTLING_SECONDS,
            "of_active": _OF_ACTIVE,
        }


def _stages(source: StreamFormat) -> list[Stage]:
    """Make the stages, which need no normalisation. Streams of several features pass through."""
    if source.columns > 1:
        return with_eeg_filters(source)
    settings = source.settings
    thirds = np.eye(_SUBBANDS)[np.arange(BAND_COUNT) * _SUBBANDS // BAND_COUNT]
    sums = np.hstack([np.ones((BAND_COUNT, 1)), thirds])
    bank = [Gammatone(source.rate, sums)] if source.audio else []
    return [
        *bank,
        Resample(bank[0].rate_out if bank else source.rate, settings, source.delay),
        Onsets(settings.rate, settings.active_level),
        BandPass(settings, (settings.band,)),
    ]


FEATURE = Feature(_stages)

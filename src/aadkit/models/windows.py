"""Cutting signals into windows, and turning a model's scores for them into Evidence."""

import numpy as np

from aadkit.core.attention import Array, sample_count
from aadkit.core.evidence import Evidence
from aadkit.core.lazy import unread
from aadkit.frontend.signals import Signals
from aadkit.models.base import FittedModel
from aadkit.models.settings import FitSettings


def windows(samples: Array, ends: Array, length: int) -> Array:
    """(n, ..., length): the ``length`` rows before each index, with time moved last."""
    return np.moveaxis(samples.take(ends[:, None] + np.arange(-length, 0), axis=0), 1, -1)


def window_ends(times: Array, settings: FitSettings) -> Array:
    """The index just past the last sample of each window."""
    return np.maximum(sample_count(times, settings.frontend.rate), settings.samples)


def whole_windows(signals: Signals, settings: FitSettings) -> tuple[Array, Array]:
    """The times and end indices of a trial's windows."""
    times = settings.times(signals.duration, signals.attention)
    ends = window_ends(times, settings)
    return times[ends <= len(signals.valid)], ends[ends <= len(signals.valid)]


def _faults(valid: Array, ends: Array, length: int) -> Array:
    """How many of the ``length`` samples before each index are not valid."""
    so_far = np.concatenate([[0], np.cumsum(~valid)])
    return np.asarray(so_far[ends] - so_far[np.maximum(ends - length, 0)])


def unbroken(valid: Array, ends: Array, length: int) -> Array:
    """Whether all ``length`` samples before each index are valid."""
    return np.asarray(_faults(valid, ends, length) == 0)


def mostly_valid(valid: Array, ends: Array, length: int) -> Array:
    """Whether half of the ``length`` samples before each index are valid, which is enough to score:
    the front end bridges the others, and they say nothing for any talker."""
    return np.asarray(2 * _faults(valid, ends, length) <= length)


def score_windows(
    model: FittedModel,
    settings: FitSettings,
    signals: Signals,
    times: Array,
    ends: Array,
    reach: int | None = None,
) -> Evidence:
    """Evidence for the windows that end at ``times``, which are ``ends`` within the signals.
    With a ``reach``, the model's own by default, it holds the scores at those delays too."""
    reach, shifted = model.reach if reach is None else reach, None
    take = unread if model.in_blocks and reach == model.reach else getattr
    given = (take(signals, "eeg"), take(signals, "speech"), ends, settings.samples)
    if reach is None:
        scores, embedding = model.score(*given)
    else:
        shifted = model.shifted(*given, reach)
        scores, embedding = shifted[:, reach], None
    valid = mostly_valid(signals.valid, ends, settings.samples)
    return Evidence(
        time=times,
        scores=np.where(valid[:, None], scores, 0).astype(np.float64),
        valid=valid,
        attended=signals.attention.dominant(times, settings.window),
        window=settings.window,
        hop=settings.hop,
        scores_are_logits=model.scores_are_logits,
        switch_rate=model.switch_rate,
        embedding=None if embedding is None else embedding * valid[:, None],
        subject=signals.info.subject,
        trial=signals.info.trial,
        shifted=None if shifted is None else shifted * valid[:, None, None],
        delay_step=1 / signals.rate,
        delay_scatter=model.scatter,
    )


def score_trial(model: FittedModel, settings: FitSettings, signals: Signals) -> Evidence:
    """Evidence for every window of a trial."""
    return score_windows(model, settings, signals, *whole_windows(signals, settings))

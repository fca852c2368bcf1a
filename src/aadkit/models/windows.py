"""Cutting signals into windows, and turning a model's scores for them into Evidence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aadkit.core import turns
from aadkit.core.attention import UNKNOWN, Array, sample_count
from aadkit.core.evidence import Evidence
from aadkit.frontend.filters import safe_divide
from aadkit.frontend.signals import Signals
from aadkit.models.base import FittedModel
from aadkit.models.settings import FitSettings

_MAX_WINDOWS, _MAX_ROWS = 512, 4096  # in one block


def windows(samples: Array, ends: Array, length: int) -> Array:
    """Cut the ``length`` rows before each index of (time, ...), as (window, ..., length)."""
    return np.moveaxis(samples.take(ends[:, None] + np.arange(-length, 0), axis=0), 1, -1)


def window_ends(times: Array, settings: FitSettings) -> Array:
    """Return the index just past the last sample of each window that ends at these seconds."""
    return np.maximum(sample_count(times, settings.frontend.rate), settings.samples)


def whole_windows(signals: Signals, settings: FitSettings) -> tuple[Array, Array]:
    """Return the end times in seconds and the end indices of all of a trial's windows."""
    times = settings.times(signals.duration, signals.attention)
    ends = window_ends(times, settings)
    return times[ends <= len(signals.valid)], ends[ends <= len(signals.valid)]


def labelled_windows(signals: Signals, settings: FitSettings) -> tuple[Array, Array, Array]:
    """Return the end times, end indices and talkers of the windows that a model can learn from.

    Those have a label, and are ``mostly_valid``.
    """
    times, ends = whole_windows(signals, settings)
    attended = signals.attended(times, settings.window)
    kept = (attended != UNKNOWN) & mostly_valid(signals.valid, ends, settings.samples)
    return times[kept], ends[kept], attended[kept]


def _faults(valid: Array, ends: Array, length: int) -> Array:
    """Count how many of the ``length`` samples before each index are not valid."""
    so_far = np.concatenate([[0], np.cumsum(~valid)])
    return np.asarray(so_far[ends] - so_far[np.maximum(ends - length, 0)])


def unbroken(valid: Array, ends: Array, length: int) -> Array:
    """Tell for each index whether all ``length`` samples before it are valid."""
    return np.asarray(_faults(valid, ends, length) == 0)


def mostly_valid(valid: Array, ends: Array, length: int) -> Array:
    """Tell for each index whether half of the ``length`` samples before it are valid.

    That is enough to score a window: the front end bridges the others, and they say nothing for any
    talker.
    """
    if np.count_nonzero(valid) == len(valid):
        return np.ones(len(ends), bool)
    return np.asarray(2 * _faults(valid, ends, length) <= length)


def _blocks(
    model: FittedModel, signals: Signals, ends: Array, history: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the EEG and the speech for some windows at a time, with the windows' ends in them.

    Each block begins ``history`` samples before the end of its first window.
    """
    if not len(ends) or model.needs_whole_trial:
        rows = slice(None if len(ends) else 0)
        yield signals.eeg[rows], signals.speech[rows], ends
        return
    hop = ends[1] - ends[0] if len(ends) > 1 else 1
    count = min(_MAX_WINDOWS, _MAX_ROWS // max(hop, 1) + 1)
    for first in range(0, len(ends), count):
        some = ends[first : first + count]
        rows = slice(max(0, some[0] - history), some[-1])
        yield signals.eeg[rows], signals.speech[rows], some - rows.start


def score_windows(
    model: FittedModel,
    settings: FitSettings,
    signals: Signals,
    times: Array,
    ends: Array,
    reach: int | None = None,
) -> Evidence:
    """Score windows of a trial with a model, and zero those that are mostly not valid.

    Parameters
    ----------
    model, settings
        The fitted model, and the settings of its fit.
    signals
        What the front end gave. They are read a block at a time, unless the model needs them all.
    times : (window,)
        The end of each window in seconds.
    ends : (window,)
        The index in the signals that lies just past each window.
    reach
        The evidence also holds the scores at delays of up to so many samples each way. By default
        that is the model's own ``reach``.
    """
    reach, shifted, embedding = model.reach if reach is None else reach, None, None
    blocks = _blocks(model, signals, ends, settings.samples + model.context + (reach or 0))
    if reach is None:
        scored, embedded = zip(*(model.score(*b, settings.samples) for b in blocks), strict=True)
        scores = np.concatenate(scored)
        embedding = None if embedded[0] is None else np.concatenate(embedded)
    else:
        shifted = np.concatenate([model.shifted(*b, settings.samples, reach) for b in blocks])
        scores = shifted[:, reach]
    valid = mostly_valid(signals.valid, ends, settings.samples)
    if np.count_nonzero(valid) < len(valid):  # these arrays are all new, so may be written to
        for series in (scores, shifted, embedding):
            if series is not None:
                series[~valid] = 0
    evidence = Evidence(
        time=times,
        scores=scores.astype(np.float64),
        valid=valid,
        attended=np.full(len(times), UNKNOWN),
        window=settings.window,
        hop=settings.hop,
        scores_are_logits=model.scores_are_logits,
        switch_rate=model.switch_rate,
        embedding=embedding,
        subject=signals.info.subject,
        trial=signals.info.trial,
        shifted=shifted,
        delay_step=1 / signals.rate,
        delay_scatter=model.scatter,
    )
    return by_conversation(evidence, model, settings, signals).labelled(signals.attention)


def by_conversation(
    evidence: Evidence, model: FittedModel, settings: FitSettings, signals: Signals
) -> Evidence:
    """Add who speaks to the evidence, and give talkers who take turns one score.

    That is the sum over those who speak if the model's scores add, and else their mean, weighted by
    how long each speaks. The arguments are as for ``score_windows``.
    """
    if not (signals.turns and settings.conversations and model.reads_speech):
        return evidence
    speaking, groups = signals.turns.in_windows(evidence.time, evidence.window)
    if turns.has_turn(groups).all():
        return replace(evidence, speaking=speaking, groups=groups)
    total = turns.summed(speaking, groups)
    weights = np.sign(speaking) if model.scores_add else safe_divide(speaking, total)
    # In a silence, the score is that of whoever spoke last.
    weights = np.where(total > 0, weights, turns.has_turn(groups) | (groups == turns.ABSENT))
    pooling = turns.together(groups) * weights[:, :, None]  # (window, from, to)
    return replace(
        evidence,
        scores=(evidence.scores[:, None] @ pooling)[:, 0],
        shifted=None if evidence.shifted is None else evidence.shifted @ pooling,
        speaking=np.minimum(total, 1),
        groups=groups,
    )


def score_trial(model: FittedModel, settings: FitSettings, signals: Signals) -> Evidence:
    """Score every window of a preprocessed trial."""
    return score_windows(model, settings, signals, *whole_windows(signals, settings))

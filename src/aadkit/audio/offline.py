"""Rendering a recorded trial, and measuring what the steering does for the listener."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aadkit.audio.gain import GainSettings
from aadkit.audio.limiter import CEILING, Limiter
from aadkit.audio.panning import BinauralPanner
from aadkit.audio.renderer import Renderer, available_at
from aadkit.audio.separation.crosstalk import Crosstalk
from aadkit.core.attention import UNKNOWN, Array
from aadkit.core.evidence import Decisions
from aadkit.core.trial import Trial

GAIN_STEP = 0.01  # seconds between the times at which the gains are noted
_BLOCK_SECONDS = 10
_MAX_CREST = 30  # the most by which speech peaks above its loudest hundredth
_AUDIBLE = 1.0  # dB by which a wrong talker must lead to count as raised


class Rendering(NamedTuple):
    """A trial as the listener would hear it.

    Attributes
    ----------
    plain, steered : (time, ear), or (time,) for talkers without places
        The sound without and with steering, at the trial's ``stream_rate``.
    times : (step,)
        Seconds, one in the middle of every ``GAIN_STEP``.
    gains : (step, talker)
        The gains in dB that were applied at those times.
    """

    plain: Array
    steered: Array
    times: Array
    gains: Array


def render_trial(
    trial: Trial, decisions: Decisions, hop: float, settings: GainSettings
) -> Rendering:
    """Feed the renderer a trial's sound and its decisions, a block at a time.

    One factor then keeps both the plain and the steered sound from clipping, so that the limiter
    acts only on peaks far above the rest.

    Parameters
    ----------
    trial
        A trial whose streams are audio.
    decisions
        All of its decisions, which are ``hop`` seconds apart.
    settings
        The boost and the ramp.
    """
    rate, renderer = trial.stream_rate, Renderer(trial.stream_rate, trial.talkers)
    renderer.start_control(settings, hop)
    times, starts = np.arange(GAIN_STEP / 2, trial.duration, GAIN_STEP), available_at(decisions)
    blocks = []
    for plain, talkers, span in _sound_blocks(trial):
        renderer.set_targets(decisions[slice(*starts.searchsorted(span))])
        gains = renderer.gains_at(times[slice(*times.searchsorted(span))])
        blocks.append((plain, renderer.mix(talkers), gains))
    plain, steered, gains = map(np.concatenate, zip(*blocks, strict=True))
    factor = CEILING / max(CEILING, _robust_peak(plain), _robust_peak(steered))
    plain, steered = (np.squeeze(Limiter(rate)(factor * sound)) for sound in (plain, steered))
    return Rendering(plain, steered, times, gains)


def _sound_blocks(trial: Trial) -> Iterator[tuple[Array, Array, tuple[float, float]]]:
    """Yield each block's (time, ear) mixture, (time, talker, ear) talkers and span in seconds."""
    rate, count = trial.stream_rate, round(trial.duration * trial.stream_rate)
    panner = BinauralPanner(trial.places, rate, trial.talkers)
    for start in range(0, math.ceil(trial.duration), _BLOCK_SECONDS):
        span = start, start + _BLOCK_SECONDS
        rows = slice(*(min(count, round(edge * rate)) for edge in span))
        if separated := trial.separated:
            yield separated.mixture_source[rows], separated.talker_source[rows], span
        else:
            talkers = panner(np.hstack([stream[rows] for stream in trial.stream_sources]))
            yield talkers.sum(axis=1), talkers, span


def _robust_peak(sound: Array) -> float:
    """Return the peak, capped by the 99th percentile so that no click silences the rest."""
    levels = np.abs(sound)
    return float(min(levels.max(), _MAX_CREST * np.quantile(levels[::16], 0.99)))


def benefit(trial: Trial, times: Array, gains: Array) -> dict[str, float]:
    """Measure, over a trial's labelled time, how well the gains served the attended talker.

    Parameters
    ----------
    trial
        The trial, with its labels.
    times, gains
        As in a ``Rendering``.

    Returns
    -------
    dict
        The ``labelled_seconds``. The attended talker's mean gain above the other talkers' mean in
        dB, as it was asked for (``attended_gain_db``) and as it was heard (``benefit_db``), which
        for separated talkers is unknown without references. And the ``wrong_seconds`` for which
        another talker was raised above them.
    """
    attended = trial.attention.at(times)
    times, gains, attended = (values[attended != UNKNOWN] for values in (times, gains, attended))
    heard = gains
    if trial.separated:
        crosstalk = Crosstalk.of(trial.separated)
        heard = crosstalk.effective_gains(times, gains) if crosstalk else gains * np.nan
    wrong = np.count_nonzero(gains.max(axis=1) > gains[np.arange(len(times)), attended] + _AUDIBLE)
    return {
        "labelled_seconds": len(times) * GAIN_STEP,
        "attended_gain_db": _advantage(gains, attended),
        "benefit_db": _advantage(heard, attended),
        "wrong_seconds": wrong * GAIN_STEP if len(times) else math.nan,
    }


def _advantage(gains: Array, attended: Array) -> float:
    """Return the mean dB by which the attended talker's gain exceeds the mean of the others'."""
    own = gains[np.arange(len(gains)), attended]
    advantage = own - (gains.sum(axis=1) - own) / (gains.shape[1] - 1)
    return float(advantage.mean()) if len(advantage) else math.nan

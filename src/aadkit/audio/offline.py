"""Rendering a recorded trial, and measuring what the steering does for the listener."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aadkit.audio.benefit import steering_metrics, tally_gains
from aadkit.audio.gain import GainSettings
from aadkit.audio.limiter import CEILING, Limiter
from aadkit.audio.panning import BinauralPanner
from aadkit.audio.renderer import Renderer, available_at
from aadkit.audio.separation.crosstalk import Crosstalk
from aadkit.core.attention import Array
from aadkit.core.evidence import Decisions
from aadkit.core.pauses import Pause, speaking_at
from aadkit.core.trial import Trial

GAIN_STEP = 0.01  # seconds between the times at which the gains are noted
_BLOCK_SECONDS = 10
_MAX_CREST = 30  # the most by which speech peaks above its loudest hundredth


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
        Those of the gain control.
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


def benefit(trial: Trial, pauses: Sequence[Pause], times: Array, gains: Array) -> dict[str, float]:
    """Measure how well the gains served the attended talker, while another competed.

    Parameters
    ----------
    trial, pauses
        The trial with its labels, and its talkers' pauses.
    times, gains
        As in a ``Rendering``.

    Returns
    -------
    dict
        Those ``labelled_seconds``. The attended talker's mean gain above the other talkers' mean in
        dB, as it was asked for (``attended_gain_db``) and as it was heard (``benefit_db``), which
        for separated talkers is unknown without references. And the ``wrong_seconds`` for which
        another talker was raised above them.
    """
    heard = gains
    if trial.separated:
        crosstalk = Crosstalk.of(trial.separated)
        heard = crosstalk.effective_gains(times, gains) if crosstalk else gains * np.nan
    members = trial.attention.members(times, 0, trial.talkers)
    speaking = speaking_at(pauses, times, trial.talkers)
    asked, got = (tally_gains(own, members, speaking, GAIN_STEP) for own in (gains, heard))
    return {
        "labelled_seconds": asked["seconds"],
        "attended_gain_db": steering_metrics(asked)["mean_gain_db"],
        "benefit_db": steering_metrics(got)["mean_gain_db"],
        "wrong_seconds": asked["wrong"] if asked["seconds"] else math.nan,
    }

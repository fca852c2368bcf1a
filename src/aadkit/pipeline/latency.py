"""The latency budget: how old the sound is that a decision speaks of, part by part."""

import math
import time

import numpy as np
from scipy import signal

from aadkit.core.attention import sample_count
from aadkit.frontend.filters import butterworth
from aadkit.pipeline.scorer import Scorer
from aadkit.pipeline.stream import Stream, input_format, reasons_not_streamable
from aadkit.trackers.base import Tracker

_SYLLABLE_RATE = 4.0  # Hz; where the filters' delay is read
_TIMED_HOPS = 9


def budget(scorer: Scorer, tracker: Tracker) -> dict[str, float]:
    """Return the seconds that ``Decoder.latency`` gives."""
    frontend, inputs, model = scorer.settings.frontend, scorer.inputs, scorer.model
    filters = math.inf
    if not scorer.learner.lookahead:
        low, high = frontend.band
        at = _SYLLABLE_RATE if low < _SYLLABLE_RATE < high else (low + high) / 2
        sections = butterworth(frontend.band, frontend.order, frontend.rate)
        phase = np.angle(signal.sosfreqz(sections, [at, at + 1e-3], fs=frontend.rate)[1])
        filters = float(-np.diff(np.unwrap(phase))[0] / (2 * np.pi * 1e-3))
    delay = scorer.frontend.delay(inputs.eeg_rate, inputs.stream_rate)
    return {
        "resampling": delay / frontend.rate,
        "filters": filters,
        "lags": model.context / frontend.rate,
        "window": scorer.settings.window,
        "lookahead": tracker.lookahead,
        "computation": math.nan
        if reasons_not_streamable(scorer, tracker)
        else _computation(scorer, tracker),
    }


def _computation(scorer: Scorer, tracker: Tracker) -> float:
    """Return the median seconds that one hop takes on this machine, measured on noise."""
    settings, inputs = scorer.settings, scorer.inputs
    rng = np.random.default_rng(0)
    stream, spent = Stream(scorer, tracker, input_format(inputs)), []
    for seconds in [settings.window, *[settings.hop] * _TIMED_HOPS]:
        rows, samples = (
            int(sample_count(seconds, r)) + 1 for r in (inputs.eeg_rate, inputs.stream_rate)
        )
        eeg = rng.standard_normal((rows, len(inputs.recorded)))
        speech = list(rng.random((inputs.talkers, samples, inputs.features)))
        start = time.perf_counter()
        stream.push(eeg, speech)
        spent.append(time.perf_counter() - start)
    return float(np.median(spent[1:]))

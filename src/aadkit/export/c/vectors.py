"""Simulated input for an export's own test, with the decisions that the package makes of it.

No recording is used. The EEG is noise of the electrodes' nominal size, with the response that the
model expects, and with one of each fault that the runtime has code for.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal

from aadkit.audio.gain import GainControl, GainSettings
from aadkit.core.attention import Array
from aadkit.frontend.caps import match_channels
from aadkit.frontend.resample import resample_centred
from aadkit.frontend.speech.gammatone import EXPONENT
from aadkit.pipeline.engine import Engine, InputFormat
from aadkit.pipeline.parts import FittedParts
from aadkit.pipeline.scorer import Scorer
from aadkit.simulation import voices

_SECONDS, _FEWEST_DECISIONS = 24.0, 4
_TURN_SECONDS = 4.0
_ROOM_NOISE = 0.01  # of the speech
_RESPONSE = 0.2  # of the EEG's noise


class Vectors(NamedTuple):
    """Float32 (time, channel) ``eeg`` and (time, feature) ``talkers``, with their decisions."""

    eeg: Array
    talkers: list[Array]
    expected: pd.DataFrame


def simulate_vectors(parts: FittedParts, device: InputFormat, gain: GainSettings) -> Vectors:
    """Make the vectors for a decoder that is fed as ``device`` says. They are always the same."""
    scorer, rng = parts.scorer, np.random.default_rng(0)
    seconds = max(_SECONDS, scorer.settings.window + _FEWEST_DECISIONS * scorer.settings.hop)
    waves, contours = _scene(device.talkers, seconds, rng)
    envelopes = contours**EXPONENT
    heard = np.where(np.arange(len(waves)) < len(waves) / 2, envelopes[:, 0], envelopes[:, 1])
    eeg = _with_faults(_eeg(scorer, device, heard, rng), device.eeg_rate, rng).astype("<f4")
    streams = resample_centred(
        waves if scorer.inputs.audio else envelopes, voices.AUDIO_RATE, device.stream_rate
    )
    streams += _ROOM_NOISE * streams.std() * rng.standard_normal(streams.shape)
    features = 1 + 0.1 * rng.standard_normal((len(streams), scorer.inputs.features))
    talkers = [(stream[:, None] * features).astype("<f4") for stream in streams.T]

    decisions = Engine(scorer, parts.tracker, device).push(eeg, talkers)
    gains = GainControl(gain, device.talkers, scorer.settings.hop).step(decisions)
    columns = {f"gain_{k}": column for k, column in enumerate(gains.T, 1)}
    return Vectors(eeg, talkers, decisions.to_frame().assign(**columns))


def _scene(talkers: int, seconds: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the (time, talker) sound and its amplitude. Talkers 1 and 3 take turns."""
    spoken = [
        voices.speak(voices.Voice.draw(rng, k % 2 == 1), seconds, rng) for k in range(talkers)
    ]
    waves, contours = np.transpose(spoken, (1, 2, 0))
    turn = np.arange(len(waves)) / voices.AUDIO_RATE // _TURN_SECONDS
    gates = np.ones(waves.shape)
    gates[turn == 1, 1] = 0
    if talkers > 2:
        gates[:, 0], gates[:, 2] = turn % 2 == 0, turn % 2 == 1
    return waves * gates, contours * gates


def _eeg(scorer: Scorer, device: InputFormat, heard: Array, rng: np.random.Generator) -> Array:
    """Return (time, channel) noise, with the model's pattern as a response to this envelope."""
    inputs, rate = scorer.inputs, scorer.settings.frontend.rate
    weights = scorer.model.linear_weights
    assert weights is not None
    drive = resample_centred(heard[:, None] - heard.mean(), voices.AUDIO_RATE, rate)
    response = signal.fftconvolve(drive, weights.pattern.values[:, :, 0], axes=0)[: len(drive)]
    noise = signal.lfilter([0.6], [1, -0.8], rng.standard_normal(response.shape), axis=0)
    own = noise + _RESPONSE * response / (response.std() or 1)
    own *= np.array(inputs.sizes)[:, 1] if inputs.sizes else 1
    eeg = own.std() * rng.standard_normal((len(own), len(device.channels)))
    match = match_channels(inputs, device.channels, device.bads)
    eeg[:, match.columns[~match.absent]] = own[:, ~match.absent]
    return resample_centred(eeg, rate, device.eeg_rate)


def _with_faults(eeg: Array, rate: float, rng: np.random.Generator) -> Array:
    """Add offsets, blinks, a flat and a noisy electrode, and a short and a long gap, in place."""
    time, size = np.arange(len(eeg))[:, None] / rate, eeg.std()

    def during(start: float, stop: float) -> Array:
        return np.flatnonzero((time >= start) & (time < stop))

    blinks = np.exp(-0.5 * ((time % 3.1 - 2) / 0.07) ** 2) * rng.random(eeg.shape[1]) ** 4
    eeg += size * (8 * blinks + rng.uniform(-20, 20, eeg.shape[1]))
    eeg[during(5, 8), 0] = eeg[during(5, 8)[0], 0]
    eeg[during(14, 16), -1] += 30 * size * rng.standard_normal(len(during(14, 16)))
    eeg[during(10, 10.05)] = eeg[during(19.1, 20.4)] = np.nan
    return eeg

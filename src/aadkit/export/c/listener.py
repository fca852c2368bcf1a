"""Gathers one listener's tables, and refuses a decoder that the C runtime cannot run."""

import numpy as np

from aadkit.audio.gain import GainSettings
from aadkit.core import limits
from aadkit.core.errors import InputError
from aadkit.export.c import decisions, frontend
from aadkit.export.c.cost import array_bytes
from aadkit.export.c.tables import Tables, channel_crc
from aadkit.frontend.caps import match_channels
from aadkit.frontend.speech.conversations import turns_chain
from aadkit.models.linear.forward import ForwardModel
from aadkit.pipeline.engine import Engine, InputFormat
from aadkit.pipeline.parts import FittedParts
from aadkit.trackers.calibrated import Calibrated
from aadkit.trackers.selection import tracker_name

_OR_ONNX = "or export it as ONNX."


def _runnable(parts: FittedParts, device: InputFormat) -> tuple[ForwardModel, Calibrated]:
    """Return the model and the tracker, if they are just those that the runtime implements."""
    scorer, model, tracker = parts.scorer, parts.scorer.model, parts.tracker
    if type(model) is not ForwardModel:
        raise InputError(
            f"the runtime has only the default model, and this is {scorer.learner.model.label}. "
            f"Fit the default one, {_OR_ONNX}"
        )
    if model.reach is None or model.norm.own:
        raise InputError(
            "its scores are those of aadkit 0.1.0, which the runtime lacks. Fit it again, without "
            f"a prior from that release, {_OR_ONNX}"
        )
    if type(tracker) is not Calibrated:
        raise InputError(
            f"the runtime has only the default tracker, and this is {tracker_name(tracker)}. Fit "
            f"it with the default one, {_OR_ONNX}"
        )
    if tracker.lookahead:
        raise InputError(
            f"its tracker has a lag, and the runtime decides at once. Fit it without, {_OR_ONNX}"
        )
    if reasons := scorer.why_not_streamable:
        raise InputError(f"{'; '.join(reasons)}. Then fit it again, {_OR_ONNX}")
    if len(scorer.inputs.bands) > 1:
        raise InputError(
            f"the runtime filters the EEG in one band. Fit it without frontend.subbands, {_OR_ONNX}"
        )
    if match_channels(scorer.inputs, device.channels, device.bads).matrix is not None:
        raise InputError(
            "these channels are another cap's, which the runtime cannot map to the decoder's. Fit "
            "it on the device's own electrodes."
        )
    return model, tracker


def tables_of(parts: FittedParts, device: InputFormat, gain: GainSettings) -> Tables:
    """Return the tables of a decoder that is fed as ``device`` says, in the order of aad.c."""
    model, tracker = _runnable(parts, device)
    scorer, talkers, rates = parts.scorer, device.talkers, (device.eeg_rate, device.stream_rate)
    settings, inputs, tables = scorer.settings, scorer.inputs, Tables()

    values = len(device.channels) * device.eeg_rate + talkers * inputs.features * device.stream_rate
    limits.check("values a second", values, limits.FIRMWARE_VALUES, "Give the device lower rates.")

    section = tables.add("format")
    section.ints(channels=len(device.channels), channel_crc=channel_crc(device.channels))
    section.ints(talkers=talkers, features=inputs.features)
    section.fractions(eeg_rate=device.eeg_rate, speech_rate=device.stream_rate)
    section.fractions(window=settings.window, hop=settings.hop)
    frontend.add_eeg(tables, scorer.frontend.eeg_chains(device.channels, device.bads, *rates).whole)
    speech = scorer.frontend.speech_chains(*rates).whole
    frontend.add_speech(tables, speech, talkers, inputs.features)
    turns = (
        turns_chain(device.stream_rate, inputs.audio, talkers) if settings.conversations else None
    )
    decisions.add_turns(tables, turns, settings, talkers, inputs.features)
    decisions.add_scores(tables.add("scores"), model, settings, talkers)
    nothing = np.zeros((0, len(device.channels))), [np.zeros((0, inputs.features))] * talkers
    like = Engine(scorer, tracker, device).score(*nothing)
    decisions.add_tracker(tables, tracker.describe(like), like)
    decisions.add_gains(tables.add("gains"), gain, settings.hop, talkers)
    remedy = "Fit it with a longer hop or a shorter window."
    limits.check("bytes of state", array_bytes(tables), limits.FIRMWARE_BYTES, remedy)
    return tables

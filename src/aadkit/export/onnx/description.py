"""Describes the parts of a decoder around its ONNX scorer, so that they can be rebuilt."""

import json
import math
import re
from typing import Any

from aadkit.audio.gain import GainSettings
from aadkit.export.onnx import schema
from aadkit.frontend.speech.conversations import turns_chain
from aadkit.pipeline import latency
from aadkit.pipeline.parts import FittedParts
from aadkit.pipeline.scorer import Scorer
from aadkit.store.stamps import Format
from aadkit.trackers.selection import tracker_name


def describe(parts: FittedParts, scorer_facts: dict[str, Any]) -> dict[str, Any]:
    """Describe a decoder as ``schema`` lays it out, given the facts of its ONNX file."""
    scorer, tracker, gain = parts.scorer, parts.tracker, GainSettings()
    settings, budget = scorer.settings, latency.budget(scorer, tracker)
    return schema.Description(
        **Format("export", schema.VERSION).stamp,
        model=settings.model,
        scorer=schema.Scorer(
            **scorer_facts,
            scores_are_logits=scorer.model.scores_are_logits,
            switch_rate=scorer.model.switch_rate,
        ),
        windows=schema.Windows(
            window=settings.window,
            hop=settings.hop,
            samples=settings.samples,
            context=scorer.model.context,
            reach=scorer.model.reach,
        ),
        latency=schema.Latency.model_validate(
            {name: seconds if math.isfinite(seconds) else None for name, seconds in budget.items()}
        ),
        gain=schema.Gain(boost=gain.boost, ramp=gain.ramp),
        frontend=_frontend(scorer),
        turns=_turns(scorer),
        tracker=schema.Tracker(
            name=tracker_name(tracker),
            defined_in=[type(tracker).__module__, *tracker.also_defined_in],
            fitted=tracker.model_dump(mode="json"),
            constants=tracker.constants(),
            weights=tracker.arrays(),
        ),
    ).model_dump()


def _frontend(scorer: Scorer) -> schema.Frontend:
    """Describe the stages for the EEG and for one talker, at the training recordings' rates."""
    frontend, inputs = scorer.frontend, scorer.inputs
    rates = (inputs.eeg_rate, inputs.stream_rate)
    return schema.Frontend(
        rate=frontend.settings.rate,
        causal=not scorer.learner.lookahead,
        channels=inputs.channels,
        eeg_rate=inputs.eeg_rate,
        stream_rate=inputs.stream_rate,
        streams_are_audio=inputs.audio,
        stream_features=inputs.features,
        eeg=frontend.eeg_chains(inputs.channels, (), *rates).whole.describe(),
        speech=frontend.speech_chains(*rates).whole.describe(),
    )


def _turns(scorer: Scorer) -> schema.Turns | None:
    inputs = scorer.inputs
    if not (scorer.settings.conversations and inputs.features):
        return None
    chain = turns_chain(inputs.stream_rate, inputs.audio, inputs.talkers)
    return schema.Turns(scores_add=scorer.model.scores_add, stages=chain.describe())


def as_json(described: dict[str, Any]) -> str:
    """Format the description as strict, indented JSON, with each row of numbers on one line."""
    text = json.dumps(described, indent=2, allow_nan=False, default=lambda array: array.tolist())
    return re.sub(r"\[\n([-+\de.,\s]+)\]", lambda row: f"[{' '.join(row[1].split())}]", text) + "\n"

"""The JSON file beside an exported scorer: all that is needed to rebuild the rest."""

import json
import math
import re
from importlib import import_module
from typing import Any

import numpy as np

from aadkit.decoder import Decoder
from aadkit.export import frontend
from aadkit.live.gain import GainSettings
from aadkit.models.base import CLOSED_FORM
from aadkit.storage import stamp
from aadkit.trackers import TRACKERS, Tracker, tracker_name

DESCRIPTION_VERSION = 1


def describe(decoder: Decoder, scorer_facts: dict[str, Any]) -> dict[str, Any]:
    """Plain data. Times are seconds and rates are Hz; ``None`` is a time without bound."""
    scorer = decoder._fitted()
    settings, budget = scorer.settings, decoder.latency()
    return {
        **stamp("export", DESCRIPTION_VERSION),
        "model": settings.model,
        "scorer": {
            **scorer_facts,
            "scores_are_logits": settings.objective != CLOSED_FORM,
            "switch_rate": scorer.model.switch_rate,
        },
        "windows": {
            "rule": "At time = window, window + hop, ..., the scorer takes the context + samples "
            "rows before index max(floor(time * rate), samples), with zeros before the start. If "
            "any row is not valid, the scores and the embedding are 0.",
            "window": settings.window,
            "hop": settings.hop,
            "samples": settings.samples,
            "context": scorer.model.context,
        },
        "latency": {name: s if math.isfinite(s) else None for name, s in budget.items()},
        "gain": GainSettings().model_dump(),
        "frontend": frontend.describe(scorer),
        "tracker": _tracker(decoder._tracker),
    }


def _tracker(tracker: Tracker) -> dict[str, Any]:
    name, module = tracker_name(tracker), type(tracker).__module__
    sources = [module] if name in TRACKERS else []
    if name == "sgad":
        sources.append("aadkit.trackers.sgad_network")
    constants = {
        key.strip("_").lower(): value
        for source in sources
        for key, value in vars(import_module(source)).items()
        if key.isupper()
        and key != "UNKNOWN"
        and isinstance(value, int | float | tuple | np.ndarray)
    }
    return {
        "name": name,
        "defined_in": [module, *sources[1:]],
        "fitted": tracker.model_dump(mode="json"),
        "constants": constants,
        "weights": tracker.arrays(),
    }


def as_json(described: dict[str, Any]) -> str:
    """Strict JSON, indented, with each row of numbers on one line."""
    text = json.dumps(described, indent=2, allow_nan=False, default=lambda array: array.tolist())
    return re.sub(r"\[\n([-+\de.,\s]+)\]", lambda row: f"[{' '.join(row[1].split())}]", text) + "\n"

"""The schema of the JSON file beside an exported scorer.

Device makers' programs read these names, so they stay, whatever the code calls things. Times are
seconds, and rates are Hz.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict

VERSION = 2
Shapes = dict[str, list[int | str]]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Scorer(_Section):
    """The ONNX file, with its signature and cost. In a shape, a free axis has a name."""

    file: str
    sha256: str
    opset: int
    inputs: Shapes
    outputs: Shapes
    largest_difference: float
    parameters: int
    multiply_adds_per_window: int
    operations_per_second: int
    counted: str
    scores_are_logits: bool
    switch_rate: float | None


class Windows(_Section):
    """How the front end's output is cut for the scorer."""

    rule: str = (
        "At time = window, window + hop, ..., the scorer takes the context + samples rows before "
        "index max(floor(time * rate), samples), with zeros before the start. If over half of "
        "the last samples rows are not valid, the scores and the embedding are 0. Where reach is "
        "not null, the tracker also takes the scores with the speech 1 to reach rows later (late "
        "EEG), and with the EEG so much later (early EEG)."
    )
    window: float
    hop: float
    samples: int
    context: int
    reach: int | None


class Latency(_Section):
    """The latency budget in seconds, with None for a time without bound."""

    resampling: float
    filters: float | None
    lags: float
    window: float
    lookahead: float | None
    computation: float | None


class Gain(_Section):
    """The default steering: the most that a talker is raised in dB, and how long that takes."""

    boost: float
    ramp: float


class Frontend(_Section):
    """The preprocessing, where each stage has its name as ``stage``, its ``rule`` and numbers."""

    rate: float
    causal: bool
    channels: tuple[str, ...]
    eeg_rate: float
    stream_rate: float
    streams_are_audio: bool
    stream_features: int
    eeg: list[dict[str, Any]]
    speech: list[dict[str, Any]]


class Turns(_Section):
    """The stages that find who speaks and with whom, from the raw streams of all the talkers."""

    rule: str = (
        "A window takes the groups of the last frame that has ended, and each talker's share of "
        "speaking in the last max(1, round(window * frame rate)) frames. The talkers of a group "
        "all get one score: the sum over those whose share is above 0 if scores_add, and else the "
        "mean weighted by the shares; in a silence, that of the one who has the turn. Their share "
        "is the sum of theirs, at most 1. The tracker takes those, and the groups."
    )
    scores_add: bool
    stages: list[dict[str, Any]]


class Tracker(_Section):
    """The fitted tracker. ``defined_in`` names the modules that hold its update rule."""

    name: str
    defined_in: list[str]
    fitted: dict[str, Any]
    constants: dict[str, Any]
    weights: dict[str, Any]


class Description(_Section):
    """The whole JSON file, with the version of its format."""

    format: str
    format_version: int
    written_by: str
    model: str
    scorer: Scorer
    windows: Windows
    latency: Latency
    gain: Gain
    frontend: Frontend
    turns: Turns | None
    tracker: Tracker

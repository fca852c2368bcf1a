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
    """The ONNX file, with its signature and cost.

    Attributes
    ----------
    file, sha256, opset
        The file's name, its checksum and its ONNX opset.
    inputs, outputs
        The shape of each, by name. A free axis has a name in place of a size.
    largest_difference
        By how much ONNX Runtime's outputs differed from aadkit's in the export's check.
    parameters
        The number of the model's parameters.
    multiply_adds_per_window, operations_per_second
        The cost of one window at one delay, and that of all the scoring in a second.
    counted
        What those figures include, in words.
    scores_are_logits
        Whether the scores are logits, and not correlations.
    switch_rate
        The switches per second, if CRF training learned that.
    """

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
    """How the front end's output is cut for the scorer.

    Attributes
    ----------
    rule
        The rule, in words.
    window, hop
        The length of a window and the step between two.
    samples, context
        The samples in a window, and the earlier ones that the scorer also takes.
    reach
        The largest delay that the tracker considers, in samples, if it considers any.
    """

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
    """The latency budget in seconds, with None for a time without bound.

    Attributes
    ----------
    resampling, filters
        The delays of the low-pass and of the band-pass.
    lags
        How far before its window a score reaches.
    window
        The length of a window.
    lookahead
        The time that the decoder waits for later samples.
    computation
        The time that aadkit took for one hop, on the exporting machine.
    """

    resampling: float
    filters: float | None
    lags: float
    window: float
    lookahead: float | None
    computation: float | None


class Gain(_Section):
    """The default steering.

    Attributes
    ----------
    boost
        The most that a talker is raised, in dB.
    ramp
        The time that this takes.
    """

    boost: float
    ramp: float


class Frontend(_Section):
    """The preprocessing.

    Attributes
    ----------
    rate
        The working rate.
    causal
        Whether no stage looks ahead.
    channels
        The EEG channels that it reads, in order.
    eeg_rate, stream_rate
        The rates of the training recordings, which the resampling kernels are for.
    streams_are_audio, stream_features
        Whether each talker is a waveform, and their number of columns.
    eeg, speech
        The stages in order. Each has its name as ``stage``, its ``rule`` in words, and numbers.
    """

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
    """The stages that find who speaks and with whom, from the raw streams of all the talkers.

    Attributes
    ----------
    rule
        How the talkers of a conversation get one score, in words.
    scores_add
        Whether that score is a sum, and not a weighted mean.
    stages
        The stages in order, described as those of the front end are.
    """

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
    """The fitted tracker.

    Attributes
    ----------
    name
        Its registered name.
    defined_in
        The modules of aadkit that hold its update rule.
    fitted, constants
        Its fields after the fit, and the constants of those modules.
    weights
        Any arrays that it learned, as SGAD does.
    """

    name: str
    defined_in: list[str]
    fitted: dict[str, Any]
    constants: dict[str, Any]
    weights: dict[str, Any]


class Description(_Section):
    """The whole JSON file.

    Attributes
    ----------
    format, format_version, written_by
        The name and the version of this format, and aadkit's version.
    model
        The model's name.
    scorer, windows, latency, gain, frontend, tracker
        The sections that are described below.
    turns
        Likewise, or null for a decoder that does not follow conversations.
    """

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

"""What a stage of the front end is, and how a list of them runs. Files and streams share this."""

import inspect
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.lazy import BLOCK_BYTES, Signal, SpillBuffer, block_slices
from aadkit.store.arrays import Arrays

_PIECE = 32768  # samples that a stage which lowers the rate takes at once; it may widen them first


class Stage:
    """Chunks in, chunks out. One instance serves one signal of one trial, and keeps its state.

    A subclass implements ``__call__``, and sets ``rate_out`` if it changes the rate. It is taken
    to look ahead, and is given the whole signal at once, unless it sets ``lookahead = 0``. Then it
    is given chunks of any size, which must not change its output.
    """

    lookahead: float = math.inf  # seconds of later input that an output depends on

    def __init__(self, rate: float) -> None:
        self.rate = self.rate_out = rate

    def __call__(self, chunk: Array) -> Array:
        """Take the next (time, column) samples, and return the (time, column) outputs that they
        complete. Output n belongs to the time n / rate_out. NaN marks a gap, in both."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any] | None:
        """For the export: its name as ``stage``, its ``rule`` in words, and its numbers."""
        return {"stage": type(self).__name__, "rule": inspect.cleandoc(type(self).__doc__ or "")}

    @property
    def why_not_streamable(self) -> str:
        """Why it needs the whole signal at once, with the remedy; empty if it takes chunks."""
        return f"its stage {type(self).__name__} lacks lookahead = 0" if self.lookahead else ""

    def columns(self, given: int) -> int:
        """The width of its output, given that of its input."""
        return given

    def process(self, chunk: Array, valid: Array) -> tuple[Array, Array]:
        """As ``__call__``, with (time,) validity beside the samples, for stages that mind it."""
        output = self(chunk)
        return output, valid if len(output) == len(valid) else np.ones(len(output), bool)


class FittedStage(Stage):
    """A stage that learns inside the fold. Its input is cached, and it runs as that is read."""

    stored_as: str  # its arrays' place in a model file
    learned: Arrays

    def learn(self, inputs: Iterable[Array]) -> Arrays:
        """What it keeps, from pieces of its input that cover each distinct training signal once."""
        raise NotImplementedError


class Output:
    """Collects what a chain gives."""

    def __init__(self) -> None:
        self._samples, self._valid = SpillBuffer(), list[Array]()

    def add(self, samples: Array, valid: Array) -> None:
        """The next (time, column) samples, and their (time,) validity."""
        self._samples.add(samples.astype(np.float32, copy=False))
        self._valid.append(valid)

    @property
    def whole(self) -> tuple[Signal, Array]:
        """Both, end to end."""
        return self._samples.samples, np.concatenate(self._valid)


@dataclass(frozen=True)
class Chain:
    """Stages, run one after the other."""

    stages: Sequence[Stage]

    def __call__(self, chunk: Array, valid: Array | None = None) -> tuple[Array, Array]:
        """Take input samples; return (time, column) float32 and (time,) validity."""
        if chunk.nbytes > BLOCK_BYTES:
            output, valid = self.run(chunk, valid)
            return np.asarray(output), valid
        chunk, valid = _run(self.stages, chunk, valid)
        return chunk.astype(np.float32), valid

    def run(self, samples: Signal, valid: Array | None = None) -> tuple[Signal, Array]:
        """The same a block at a time, up to any stage that needs it all. Long output waits on
        disk."""
        whole = next(
            (n for n, s in enumerate(self.stages) if s.why_not_streamable), len(self.stages)
        )
        first, rest = self.stages[:whole], self.stages[whole:]
        parts: Iterable[tuple[Array, Array]] = (
            _run(first, samples[rows], None if valid is None else valid[rows])
            for rows in block_slices(samples)
        )
        output = Output()
        for part in [_run(rest, *_joined(parts))] if rest else parts:
            output.add(*part)
        return output.whole

    def columns(self, given: int) -> int:
        """The width of the output, given that of the input."""
        for stage in self.stages:
            given = stage.columns(given)
        return given

    def describe(self) -> list[dict[str, Any]]:
        """The stages that a device would have to rebuild."""
        return [described for stage in self.stages if (described := stage.describe())]


def _run(stages: Sequence[Stage], chunk: Array, valid: Array | None) -> tuple[Array, Array]:
    valid = np.ones(len(chunk), bool) if valid is None else valid
    for stage in stages:
        if len(chunk) > _PIECE and stage.rate_out < stage.rate and not stage.why_not_streamable:
            pieces = (slice(first, first + _PIECE) for first in range(0, len(chunk), _PIECE))
            chunk, valid = _joined([stage.process(chunk[rows], valid[rows]) for rows in pieces])
        else:
            chunk, valid = stage.process(chunk, valid)
    return chunk, valid


def _joined(parts: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    samples, valid = zip(*parts, strict=True)
    return np.concatenate(samples), np.concatenate(valid)

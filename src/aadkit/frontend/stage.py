"""A stage of the front end, and the chain that runs stages one after the other."""

import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.lazy import Signal, SpillBuffer, block_slices

_MAX_ROWS = 32768  # that a stage which lowers the rate takes at once; it may widen them first


class Chunk(NamedTuple):
    """Some samples on their way from one stage to the next, with what is known of their faults.

    Attributes
    ----------
    samples : (time, column)
        The signal.
    valid : (time,)
        False where a gap or a fault leaves no usable sample.
    bad : (time, channel) or None
        True where one electrode fails. EEG has this mask from the detection of bad channels until
        they are interpolated.

    Notes
    -----
    A stage that ``takes_batches`` may get all the talkers at once, with ``samples`` as (time,
    talker, column) and ``valid`` as (time, talker).
    """

    samples: Array
    valid: Array
    bad: Array | None = None

    @classmethod
    def of(cls, samples: Array) -> "Chunk":
        """Wrap (time, column) samples in which no fault has been found yet."""
        return cls(samples, np.ones(samples.shape[:-1], bool))

    @classmethod
    def join(cls, chunks: Iterable["Chunk"]) -> "Chunk":
        """Concatenate one or more chunks along time."""
        samples, valid, bad = zip(*chunks, strict=True)
        mask = None if bad[0] is None else np.concatenate(bad)
        return cls(np.concatenate(samples), np.concatenate(valid), mask)


class MaskedSignal(NamedTuple):
    """A whole signal with the same fields as a ``Chunk``. Those of a long trial wait on disk."""

    samples: Signal
    valid: Array
    bad: Signal | None = None

    @classmethod
    def of(cls, samples: Signal) -> "MaskedSignal":
        """Wrap a (time, column) signal in which no fault has been found yet."""
        return cls(samples, np.broadcast_to(True, len(samples)))

    @classmethod
    def collect(cls, chunks: Iterable[Chunk]) -> "MaskedSignal":
        """Concatenate one or more chunks as float32, and spill them to disk if they are long."""
        collector = Collector()
        for chunk in chunks:
            collector.add(chunk)
        return collector.signal

    def chunks(self) -> Iterator[Chunk]:
        """Read the signal a block at a time."""
        for rows in block_slices(self.samples):
            bad = None if self.bad is None else self.bad[rows]
            yield Chunk(self.samples[rows], self.valid[rows], bad)


class Collector:
    """Gathers the chunks of a ``MaskedSignal`` as they come."""

    def __init__(self) -> None:
        self._samples, self._valid = SpillBuffer(), list[Array]()
        self._bad: SpillBuffer | None = None

    def add(self, chunk: Chunk) -> None:
        """Append the next chunk."""
        self._samples.add(chunk.samples.astype(np.float32, copy=False))
        self._valid.append(chunk.valid)
        if chunk.bad is not None:
            self._bad = self._bad or SpillBuffer()
            self._bad.add(chunk.bad)

    @property
    def signal(self) -> MaskedSignal:
        """All the chunks so far, of which there must be one."""
        bad = self._bad.signal if self._bad else None
        return MaskedSignal(self._samples.signal, np.concatenate(self._valid), bad)


class Stage:
    """One step of signal processing, which takes chunks and keeps its state between them.

    One instance serves one signal of one trial. A subclass implements ``__call__``, and sets
    ``rate_out`` if it changes the rate.

    Parameters
    ----------
    rate
        The sampling rate of its input in Hz.

    Attributes
    ----------
    lookahead
        The seconds of later input that an output depends on. With any value above 0, as by default,
        a stage is given the whole signal at once and cannot stream. With ``lookahead = 0`` it is
        given chunks of any size, which must not change its output.
    takes_batches
        Whether it also takes (time, talker, column), and treats each talker alone. On a stream's
        short chunks, that saves most of the time of the further talkers.
    """

    lookahead: float = math.inf
    takes_batches = False

    def __init__(self, rate: float) -> None:
        self.rate = self.rate_out = rate

    def __call__(self, chunk: Array) -> Array:
        """Process the next samples.

        Parameters
        ----------
        chunk : (time, column)
            The input at ``rate``. NaN marks a gap.

        Returns
        -------
        (time, column)
            The outputs that this input completes, with NaN for a gap. Output n of the whole signal
            belongs to the time n / ``rate_out``.
        """
        raise NotImplementedError

    def process(self, chunk: Chunk) -> Chunk:
        """Process the next samples with their masks. A stage that needs those overrides this.

        Where the rate changes the masks are dropped, and NaN alone marks a gap until ``Resample``.
        """
        output = self(chunk.samples)
        if len(output) == len(chunk.valid):
            return Chunk(output, chunk.valid, chunk.bad)
        return Chunk.of(output)

    @property
    def why_not_streamable(self) -> str:
        """The reason why it needs the whole signal, with the remedy; empty if it takes chunks."""
        return f"its stage {type(self).__name__} lacks lookahead = 0" if self.lookahead else ""

    def columns(self, given: int) -> int:
        """Return the number of columns in its output, given that of its input."""
        return given

    def describe(self) -> dict[str, Any] | None:
        """Describe it for the export: its name as ``stage``, its ``rule``, and its constants."""
        return {"stage": type(self).__name__, "rule": inspect.cleandoc(type(self).__doc__ or "")}


@dataclass(frozen=True)
class Chain:
    """Stages that run one after the other. Adding two chains joins them."""

    stages: Sequence[Stage]

    def __add__(self, other: "Chain") -> "Chain":
        return Chain([*self.stages, *other.stages])

    @property
    def takes_batches(self) -> bool:
        """Whether every stage takes all the talkers at once."""
        return all(stage.takes_batches for stage in self.stages)

    def process(self, chunk: Chunk) -> Chunk:
        """Take the next chunk through every stage."""
        for stage in self.stages:
            is_long = len(chunk.samples) > _MAX_ROWS
            if is_long and stage.rate_out < stage.rate and not stage.why_not_streamable:
                chunk = Chunk.join(map(stage.process, _pieces(chunk)))
            else:
                chunk = stage.process(chunk)
        return chunk

    def run(self, signal: MaskedSignal) -> MaskedSignal:
        """Take a whole signal through every stage, and return the output as float32.

        It goes a block at a time up to any stage that looks ahead, which gets all of it at once.
        """
        blocking = (n for n, stage in enumerate(self.stages) if stage.why_not_streamable)
        first = next(blocking, len(self.stages))
        chunks: Iterable[Chunk] = map(Chain(self.stages[:first]).process, signal.chunks())
        if rest := self.stages[first:]:
            chunks = [Chain(rest).process(Chunk.join(chunks))]
        return MaskedSignal.collect(chunks)

    def columns(self, given: int) -> int:
        """Return the number of columns in the output, given that of the input."""
        for stage in self.stages:
            given = stage.columns(given)
        return given

    def describe(self) -> list[dict[str, Any]]:
        """Describe, for the export, the stages that a device would have to implement."""
        return [described for stage in self.stages if (described := stage.describe())]


def _pieces(chunk: Chunk) -> Iterator[Chunk]:
    for first in range(0, len(chunk.valid), _MAX_ROWS):
        rows = slice(first, first + _MAX_ROWS)
        yield Chunk(chunk.samples[rows], chunk.valid[rows])

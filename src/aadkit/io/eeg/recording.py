"""EEG as a file holds it, with its events, on a time axis that may have gaps and breaks.

A gap is a known number of dropped samples, and the time axis has room for it. A break, or
discontinuity, has a length that the file does not give. "Stored" times count only the samples that
the file holds.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import Position
from aadkit.core.errors import InputError
from aadkit.core.lazy import LazyArray, Signal, read_all
from aadkit.io.eeg import trigger_codes
from aadkit.io.eeg.channel_types import TRIGGER, not_eeg

_TRIGGER_BLOCK = 2**15  # samples at a time; to give one channel, a reader may pass over all
_DISCONTINUITY = re.compile(r"((bad|edge)[ _])?boundary|new segment(/.*)?")
_RESPONSE = re.compile(r"(?<![a-z])(resp(onses?)?|button|key(s|board|pad|press)?)(?![a-z])")


class Source(NamedTuple):
    """What a format's reader is given.

    Attributes
    ----------
    path, origin
        The file to read, and the user's file, which messages name. They differ if it was unpacked.
    stream, rate
        Any stream's name and any sampling rate in Hz that the user gave.
    """

    path: Path
    origin: Path
    stream: str = ""
    rate: float | None = None


class Event(NamedTuple):
    """A trigger, a marker or an annotation.

    Attributes
    ----------
    time, duration
        Its onset and its length in seconds.
    names
        The names that it can be found by. The first is shown.
    source
        The channel, stream or table that holds it, with a slash before any column of that.
    doubt
        Why it may be at another time, or no event at all, if the file gives a reason.
    """

    time: float
    names: tuple[str, ...]
    source: str
    duration: float = 0.0
    doubt: str = ""

    @property
    def text(self) -> str:
        """The first name in lower case, without the type that BrainVision gives any text."""
        return re.sub(r"^(comment|stimulus)/", "", self.names[0].casefold())

    @property
    def is_discontinuity(self) -> bool:
        """Whether it marks a place where the recording was cut or joined."""
        return bool(_DISCONTINUITY.fullmatch(self.text))

    @property
    def is_bad(self) -> bool:
        """Whether it marks a span that is not to be used."""
        return self.duration > 0 and self.text.startswith("bad")


def is_response(kind: str) -> bool:
    """Tell whether an event's type or source says that the listener caused it."""
    return bool(_RESPONSE.search(kind.casefold()))


class Discontinuity(NamedTuple):
    """A break before the sample at ``time`` seconds, of a length that the file does not give."""

    time: float
    cause: str


@dataclass(frozen=True, eq=False)
class Recording:
    """An opened EEG file.

    The time axis starts at the first sample, and has room for the samples that are known to be
    missing.

    Attributes
    ----------
    rate, length, channels
        The sampling rate in Hz, the number of stored samples, and the name of each column.
    fetch
        A function of ``(columns, first, stop)`` that reads stored samples as (time, column). They
        are microvolts, or as stored if the file has no unit.
    types
        The file's word for each channel's type, if it has any.
    bads, positions
        The channels that are marked bad, and the known positions by channel.
    resolutions
        The microvolts in one count of the amplifier, by channel, if the file has a unit.
    dropped_samples
        How many samples are missing before each of these stored ones.
    events, discontinuities, events_on_axis
        The first two have stored times, unless the third says that they are on the time axis.
    epochs
        The stored seconds at which each epoch begins, and at which its own time is 0.
    missing_before, missing_after
        The seconds that are known to be missing before the first sample and after the last.
    whole_only
        The channels that come out differently if they are fetched in pieces.
    """

    rate: float
    length: int
    channels: tuple[str, ...]
    fetch: Callable[[Sequence[int], int, int], Array]
    types: tuple[str, ...] = ()
    bads: tuple[str, ...] = ()
    positions: Mapping[str, Position] = field(default_factory=dict)
    resolutions: Mapping[str, float] = field(default_factory=dict)
    dropped_samples: Mapping[int, int] = field(default_factory=dict)
    events: tuple[Event, ...] = ()
    discontinuities: tuple[Discontinuity, ...] = ()
    events_on_axis: bool = False
    epochs: tuple[tuple[float, float], ...] = ()
    missing_before: float = 0.0
    missing_after: float = 0.0
    whole_only: frozenset[str] = frozenset()

    @classmethod
    def of(cls, samples: Signal, rate: float, channels: Sequence[str]) -> "Recording":
        """Make a recording of (time, channel) samples at ``rate`` Hz, as they are."""

        def fetch(columns: Sequence[int], first: int, stop: int) -> Array:
            return np.take(samples[first:stop], columns, axis=1)

        return cls(rate, len(samples), tuple(channels), fetch)

    def with_events(self, events: Iterable[Event]) -> "Recording":
        """Return the recording with these events added.

        A boundary becomes dropped samples if its duration says how much was cut out, as EEGLAB's
        do, and otherwise a discontinuity.
        """
        dropped_samples = dict(self.dropped_samples)
        discontinuities = list(self.discontinuities)
        plain = []
        missing_before, missing_after = self.missing_before, self.missing_after
        for event in events:
            sample = math.ceil(event.time * self.rate - 0.01)
            missing = round(event.duration * self.rate) if event.text == "boundary" else 0
            if not event.is_discontinuity:
                plain.append(event)
            elif sample <= 0:
                missing_before = missing_before or missing / self.rate
            elif not missing or self.events_on_axis:
                discontinuities.append(
                    Discontinuity(sample / self.rate, f"the event {event.names[0].rstrip('/')!r}")
                )
            elif sample >= self.length:
                missing_after = missing_after or missing / self.rate
            elif not {sample - 1, sample, sample + 1} & self.dropped_samples.keys():
                dropped_samples[sample] = dropped_samples.get(sample, 0) + missing
        kept = (*self.events, *plain)
        return replace(
            self,
            events=kept,
            dropped_samples=dropped_samples,
            discontinuities=tuple(discontinuities),
            missing_before=missing_before,
            missing_after=missing_after,
        )

    @cached_property
    def non_eeg(self) -> dict[str, str]:
        """The kind of each channel that is not EEG, by its name."""
        return not_eeg(self.channels, self.types)

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        """The first stored sample of each run without a gap, and the samples missing before it."""
        firsts = sorted(self.dropped_samples)
        return np.array([0, *firsts]), np.cumsum([0, *(self.dropped_samples[n] for n in firsts)])

    def on_axis(self, stored: float) -> float:
        """Convert ``stored`` seconds to a time on the axis."""
        firsts, missing = self._runs
        run = np.searchsorted(firsts[1:], stored * self.rate + 0.5, "right")
        return float(stored + missing[run] / self.rate)

    def event_time(self, time: float) -> float:
        """Convert a time as the file's events count it to a time on the axis."""
        return time if self.events_on_axis else self.on_axis(time)

    @property
    def duration(self) -> float:
        """The seconds from the first sample to the end, gaps included."""
        return self.on_axis(self.length / self.rate)

    @property
    def gaps(self) -> list[tuple[float, float]]:
        """The start and the length, in seconds, of each span that is known to be missing."""
        lengths = (
            (first / self.rate, self.dropped_samples[first] / self.rate)
            for first in self._runs[0][1:]
        )
        return [(self.on_axis(time) - length, length) for time, length in lengths]

    def check_gaps(self, start: float, seconds: float) -> None:
        """Refuse a trial of so many ``seconds`` from ``start`` that is mostly gap."""
        inside = [(min(at + n, start + seconds) - max(at, start), at, n) for at, n in self.gaps]
        if (lost := sum(max(own, 0) for own, *_ in inside)) > seconds / 2:
            _, at, length = max(inside)
            raise InputError(
                f"{lost:.6g} s of the trial's {seconds:.6g} s have no EEG, since the file's times "
                f"jump by {length:.6g} s at {at:.3f} s. If samples were lost there, leave this "
                "trial out or shorten it. If not, the file's clock or timestamps are wrong."
            )

    @cached_property
    def _trigger_runs(self) -> dict[str, tuple[Array, Array]]:
        """Each trigger channel's run-length encoded codes."""
        found = {}
        for name in (name for name, kind in self.non_eeg.items() if kind == TRIGGER):
            fetch = partial(self.fetch, [self.channels.index(name)])
            levels, lengths = trigger_codes.run_length_encode(
                fetch(first, min(first + _TRIGGER_BLOCK, self.length))[:, 0]
                for first in range(0, self.length, _TRIGGER_BLOCK)
            )
            found[name] = trigger_codes.as_codes(levels, self.resolutions.get(name, 1.0)), lengths
        return found

    @cached_property
    def all_events(self) -> list[Event]:
        """The codes in the trigger channels and then the events, with times on the axis."""
        coded = [
            Event(self.on_axis(sample / self.rate), names, channel, doubt=doubt)
            for channel, (codes, lengths) in self._trigger_runs.items()
            for sample, names, doubt in trigger_codes.find_triggers(codes, self.rate, lengths)
        ]
        return coded + [event._replace(time=self.event_time(event.time)) for event in self.events]

    @cached_property
    def breaks(self) -> list[Discontinuity]:
        """The discontinuities and BioSemi's pauses that no gap explains, timed on the axis."""
        found = [
            Discontinuity(self.event_time(discontinuity.time), discontinuity.cause)
            for discontinuity in self.discontinuities
        ]
        for name in self._trigger_runs:
            if name.casefold() == "status":
                stored = trigger_codes.find_pauses(*self._trigger_runs[name]) / self.rate
                found += [
                    Discontinuity(self.on_axis(t), f"a pause, as {name} shows") for t in stored
                ]
        near, distinct = 1.5 / self.rate, dict[int, Discontinuity]()
        for discontinuity in sorted(found):
            timed = any(
                start - near < discontinuity.time < start + n + near for start, n in self.gaps
            )
            if not timed and discontinuity.time < self.duration:
                distinct.setdefault(round(discontinuity.time * self.rate), discontinuity)
        return list(distinct.values())

    def next_break(self, time: float) -> Discontinuity | None:
        """Return the first break after the sample at ``time``, if any."""
        first = round(time * self.rate)
        return next(
            (
                discontinuity
                for discontinuity in self.breaks
                if round(discontinuity.time * self.rate) > first
            ),
            None,
        )

    @property
    def zeros(self) -> list[float]:
        """The stored seconds at which each epoch has its own time 0. A recording is one epoch."""
        return [zero for _, zero in self.epochs] or [-self.missing_before]

    def epoch(self, number: int) -> tuple[float, float]:
        """Return the times on the axis of an epoch's start and its time 0. They count from 1."""
        epochs = self.epochs or ((-self.missing_before, -self.missing_before),)
        if number > len(epochs):
            raise InputError(f"there is no epoch {number}. Give one from 1 to {len(epochs)}.")
        edge, zero = epochs[number - 1]
        return self.on_axis(edge), self.on_axis(max(edge, zero)) + min(0, zero - edge)

    def read(self, names: Sequence[str], start: float, seconds: float) -> Array:
        """Read so many ``seconds`` of the named channels from ``start`` on the time axis.

        The result is (time, channel), and NaN where samples are missing or marked bad.
        """
        return read_all(self.lazy_read(names, start, seconds))

    def lazy_read(self, names: Sequence[str], start: float, seconds: float) -> Signal:
        """Return what ``read`` gives, but leave it unread where that is possible."""
        origin = round(start * self.rate)
        count = max(0, min(round(seconds * self.rate), round(self.duration * self.rate) - origin))
        columns = [self.channels.index(name) for name in names]
        marked = (event for event in self.events if event.is_bad)
        times = [[self.event_time(t) for t in (e.time, e.time + e.duration)] for e in marked]
        bad = np.rint(np.reshape(times, (-1, 2)) * self.rate).astype(int) - origin
        dtype = self._fetch_on_axis(columns, min(origin, 0), min(origin, 0) + 1).dtype

        def fetch(first: int, stop: int) -> Array:
            samples = self._fetch_on_axis(columns, origin + first, origin + stop).astype(
                dtype, copy=False
            )
            for low, high in bad[(bad[:, 0] < stop) & (bad[:, 1] > first)] - first:
                samples[max(0, low) : high] = np.nan
            return samples

        if not (count and self.whole_only.isdisjoint(names)):
            return fetch(0, count)
        return LazyArray((count, len(columns)), dtype, fetch)

    def _fetch_on_axis(self, columns: Sequence[int], first: int, stop: int) -> Array:
        if first >= 0 and not self.dropped_samples:
            samples = self.fetch(columns, first, stop)
            return samples if samples.dtype.kind == "f" else samples.astype(float)
        firsts, missing = self._runs
        places = np.arange(first, stop)
        run = np.maximum(np.searchsorted(firsts + missing, places, "right") - 1, 0)
        stored = places - missing[run]
        present = (stored >= 0) & (stored < np.r_[firsts[1:], self.length][run])
        samples = np.full((len(places), len(columns)), np.nan)
        if present.any():
            samples[present] = self.fetch(
                columns, int(stored[present][0]), int(stored[present][-1]) + 1
            )
        return samples


def dropped_samples_from(
    firsts: Sequence[int], times: Sequence[float], rate: float
) -> dict[int, int]:
    """Work out a Recording's ``dropped_samples`` from the start times of its runs of samples.

    Where a run seems to begin before the last has ended, the count is negative.

    Parameters
    ----------
    firsts, times
        The first stored sample of each run, and its time in seconds.
    rate
        The sampling rate in Hz.
    """
    missing = np.rint((np.asarray(times) - times[0]) * rate) - (np.asarray(firsts) - firsts[0])
    return dict(zip(map(int, firsts[1:]), map(int, np.diff(missing)), strict=True))


def epoched(recording: Recording, firsts: Sequence[int], starts: Sequence[float]) -> Recording:
    """Mark a recording's samples as epochs.

    Parameters
    ----------
    recording
        The epochs, end to end.
    firsts, starts
        The first stored sample of each epoch, and that sample's time within it in seconds.
    """
    edges = [first / recording.rate for first in firsts]
    discontinuities = (
        Discontinuity(edge, f"the end of epoch {n}") for n, edge in enumerate(edges[1:], 1)
    )
    if len(edges) == 1 and starts[0] >= 0:
        return replace(recording, missing_before=starts[0] or recording.missing_before)
    epochs = tuple((edge, edge - start) for edge, start in zip(edges, starts, strict=True))
    return replace(
        recording, epochs=epochs, discontinuities=(*recording.discontinuities, *discontinuities)
    )

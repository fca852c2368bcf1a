"""Reading streams from Lab Streaming Layer, in microvolts and on this machine's clock."""

import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import microvolts_in
from aadkit.core.errors import InputError
from aadkit.live import lsl
from aadkit.live.identity import (
    REMEMBERED_SECONDS,
    SourceTracker,
    StreamInfo,
    Wanted,
    not_found,
    pick,
)
from aadkit.live.lsl import BUFFER_SECONDS, TROUBLE, clock
from aadkit.live.sources import StreamDescription

_CONNECT_SECONDS = 10.0
_SETTLE_SECONDS = 2.0  # liblsl asks the network again every 1 to 1.75 s
_SAME_CLOCK = 0.05  # seconds
_UNIX_REACH = 86_400.0  # seconds from the present Unix time, within which a stamp is one


class _Connection:
    """An inlet on one run of one source."""

    def __init__(self, stream: StreamInfo) -> None:
        if stream.handle.channel_format() == lsl.pylsl.cf_string:
            raise InputError(f"The stream {stream.name} carries text. Name one with samples.")
        self.stream, self.lost = stream, False
        self._fetched: deque[tuple[Array, Array]] = deque()
        self._fetched_count = 0
        # liblsl's own recovery would move to another run without a word.
        self.inlet = lsl.pylsl.StreamInlet(stream.handle, max_buflen=BUFFER_SECONDS, recover=False)
        self.description = _describe(self.inlet.info(_CONNECT_SECONDS))
        self._scales = np.nan_to_num(list(map(microvolts_in, self.description.units)), nan=1)
        self._here = stream.host == socket.gethostname()
        self._offset = self.inlet.time_correction(_CONNECT_SECONDS)

    def fetch(self) -> bool:
        """Empty the inlet, which drops what it holds once its source ends. True if it had any."""
        before, most = self._fetched_count, max(1, round(self.description.rate))
        with suppress(*TROUBLE):
            self._offset = self.inlet.time_correction(0.0)
        try:
            while self._fetched_count < BUFFER_SECONDS * most:
                samples, stamps = self.inlet.pull_chunk(0.0, most, as_numpy=True)
                if len(stamps):
                    self._fetched.append((self._in_microvolts(samples), self._on_our_clock(stamps)))
                    self._fetched_count += len(stamps)
                if len(stamps) < most:
                    break
        except lsl.pylsl.util.LostError:
            self.lost = True
        return self._fetched_count > before

    def _in_microvolts(self, samples: Array) -> Array:
        """Return a copy in floating point, in which every declared voltage is in µV."""
        copy = samples.astype(np.result_type(samples, np.float32))
        if len(self._scales):
            copy *= self._scales
        return copy

    def _on_our_clock(self, stamps: Array) -> Array:
        """Convert stamps on the source's LSL clock, or in Unix time, to our LSL clock."""
        # A source on this machine shares its clock, and a correction would be pure noise.
        offset = 0.0 if self._here and abs(self._offset) < _SAME_CLOCK else self._offset
        unix, now = time.time(), clock()
        if abs(stamps[-1] - unix) < min(_UNIX_REACH, abs(stamps[-1] + offset - now)):
            if not self._here:
                raise InputError(
                    f"The stream {self.stream.name} is stamped with the Unix time of "
                    f"{self.stream.host}, which LSL cannot match to this machine's clock. Have its "
                    "program use LSL's clock, as muselsl does with --lsltime, or run it here."
                )
            offset = now - unix
        return np.asarray(stamps + offset)

    @property
    def is_empty(self) -> bool:
        return not self._fetched

    def take(self) -> tuple[Array, Array]:
        """Return up to about a second of the fetched samples, with their timestamps."""
        parts = [(np.zeros((0, self.description.width), np.float32), np.zeros(0))]
        rest = self._fetched_count - self.description.rate
        while self._fetched and self._fetched_count > rest:
            parts.append(self._fetched.popleft())
            self._fetched_count -= len(parts[-1][1])
        samples, stamps = map(np.concatenate, zip(*parts, strict=True))
        return samples, stamps


def _describe(info: Any) -> StreamDescription:
    """Read a stream's full description. A field that the channels do not all have is left out."""
    channels, width = _children(info.desc().child("channels"), "channel"), info.channel_count()

    def each(field: str) -> tuple[str, ...]:
        values = tuple(" ".join(channel.child_value(field).split()) for channel in channels)
        return values if len(values) == width and any(values) else ()

    bads = tuple(node.child_value() for node in _children(info.desc(), "bad"))
    declared = each("label"), bads, each("unit"), each("type"), info.type()
    return StreamDescription(info.name(), info.nominal_srate(), width, *declared)


def _children(parent: Any, name: str) -> list[Any]:
    found, node = [], parent.child(name)
    while not node.empty():
        found.append(node)
        node = node.next_sibling(name)
    return found


class Inlets:
    """Reads named streams, and follows each across restarts of its source.

    Parameters
    ----------
    wanted
        The streams to read.
    wait
        The seconds to look for the streams.
    tell
        It is called with a line for each source that is read, followed or ignored.
    stopped
        Tells whether to give up the search.

    Attributes
    ----------
    descriptions, trackers
        What each stream says of itself, and what keeps it to its source.
    """

    def __init__(
        self,
        wanted: Sequence[Wanted],
        wait: float,
        tell: Callable[[str], None],
        stopped: Callable[[], bool],
    ) -> None:
        names = [stream.name for stream in wanted]
        if len(set(names)) < len(names):
            raise InputError(f"A stream is named twice in {', '.join(names)}. Name each once.")
        self._scope = lsl.configure()
        self._resolver = lsl.pylsl.ContinuousResolver(forget_after=REMEMBERED_SECONDS)
        found = self._find(wanted, wait, stopped)
        self._pool = ThreadPoolExecutor(len(names))
        try:
            self._connections = list(self._pool.map(_Connection, found))
        except TROUBLE as error:
            raise _unreachable(names) from error
        self.descriptions = [connection.description for connection in self._connections]
        self._looked = clock()
        self.trackers = [
            SourceTracker(stream, asked.option, tell, self._looked)
            for stream, asked in zip(found, wanted, strict=True)
        ]
        self._pending: dict[int, Future[_Connection]] = {}

    def available(self) -> list[StreamInfo]:
        """List all the streams that are on offer now."""
        return [lsl.stream_info(info) for info in self._resolver.results()]

    def _find(
        self, wanted: Sequence[Wanted], wait: float, stopped: Callable[[], bool]
    ) -> list[StreamInfo]:
        """Search for the streams, and a while longer for namesakes, which answer one by one."""
        end, incomplete = clock() + wait, clock()
        while True:
            streams = self.available()
            if absent := [one for one in wanted if not any(map(one.matches, streams))]:
                incomplete = clock()
                if incomplete > end or stopped():
                    raise not_found(absent, streams, self._scope.words)
            elif clock() > incomplete + _SETTLE_SECONDS or stopped():
                return list(filter(None, (pick(one, streams) for one in wanted)))
            time.sleep(0.05)

    def open(self) -> None:
        """Ask for samples. A replay starts at this moment."""
        try:
            for connection in self._connections:
                connection.inlet.open_stream(_CONNECT_SECONDS)
        except TROUBLE as error:
            raise _unreachable([stream.name for stream in self.descriptions]) from error

    def pull(self) -> list[tuple[Array, Array]]:
        """Return up to about a second of each stream: (time, channel) samples and timestamps.

        The timestamps are on this machine's LSL clock.
        """
        now = clock()
        for connection, tracker in zip(self._connections, self.trackers, strict=True):
            if not connection.lost and connection.fetch():
                tracker.hear(now)
            if connection.lost:
                tracker.lose(now)
        if now - self._looked > 0.2:
            self._looked = now
            self._reconnect(now)
        return [connection.take() for connection in self._connections]

    def _reconnect(self, now: float) -> None:
        """Connect to any restarted source, in a thread, since that takes a while."""
        streams = self.available()
        for n, (old, tracker) in enumerate(zip(self._connections, self.trackers, strict=True)):
            if n not in self._pending:
                if successor := tracker.successor(streams, now):
                    self._pending[n] = self._pool.submit(_reopen, successor, old.description)
            elif self._pending[n].done() and old.is_empty:
                with suppress(*TROUBLE):
                    self._connections[n] = self._pending.pop(n).result()
                    tracker.follow(self._connections[n].stream, now)

    def take_up(self, index: int, newcomer: StreamInfo) -> None:
        """Read one of a tracker's ``newcomers`` in place of the stream with this index."""
        try:
            self._connections[index] = _reopen(newcomer, self.descriptions[index])
        except TROUBLE as error:
            raise _unreachable([newcomer.name]) from error
        self._pending.pop(index, None)
        self.trackers[index].follow(newcomer, clock())

    def close(self) -> None:
        """Leave the streams, so that their sources stop sending to this process."""
        self._pool.shutdown(wait=False)
        for connection in self._connections:
            connection.inlet.close_stream()


def _reopen(stream: StreamInfo, expected: StreamDescription) -> _Connection:
    connection = _Connection(stream)
    if connection.description != expected:
        raise InputError(
            f"The stream {expected.name} came back with other channels or another rate. Set "
            "its program as it was, or start again."
        )
    connection.inlet.open_stream(_CONNECT_SECONDS)
    return connection


def _unreachable(names: Sequence[str]) -> InputError:
    return InputError(
        f"The stream {' or '.join(names)} was found but does not answer. "
        "Check that its source still runs, and the firewall."
    )

"""Choosing the LSL stream that was meant, at the start and after its source restarts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aadkit.core.errors import InputError

REMEMBERED_SECONDS = 5.0  # for which a stream that has ended is still on offer
_QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class StreamInfo:
    """The identity of one run of one source, as LSL's ``stream_info`` gives it.

    Attributes
    ----------
    name, host
        The stream's name, and the machine that it comes from.
    source_id
        The source's own name, which a restart keeps. It may be empty.
    uid
        The name of this run, which a restart changes.
    kind
        Its content type, such as "EEG".
    summary
        Its channels and rate, for the user.
    handle
        The library's own object.
    """

    name: str
    source_id: str
    host: str
    uid: str
    kind: str = ""
    summary: str = ""
    handle: Any = field(default=None, compare=False)

    @property
    def origin(self) -> str:
        """Its source and host, for the user."""
        source = f"source_id {self.source_id}" if self.source_id else "no source_id"
        return f"{source}, on {self.host}"

    def has_source_of(self, other: "StreamInfo") -> bool:
        """Tell whether another run has the same source: by source_id, or else by host."""
        return self.source_id == other.source_id and bool(self.source_id or self.host == other.host)


class Wanted(NamedTuple):
    """A stream that is asked for.

    Attributes
    ----------
    name, source_id
        Its name, and the source that it must have, if any.
    is_eeg
        Whether it is the EEG. Among streams of one name, that chooses by their content type.
    option
        The command's option for its source, for messages; empty where a page chooses.
    """

    name: str
    source_id: str | None = None
    is_eeg: bool = True
    option: str = ""

    def __str__(self) -> str:
        return self.name + (f" with source_id {self.source_id}" if self.source_id else "")

    def matches(self, stream: StreamInfo) -> bool:
        """Tell whether a stream has this name, and any source that is asked for."""
        return stream.name == self.name and self.source_id in (None, stream.source_id)


def pick(wanted: Wanted, streams: Sequence[StreamInfo]) -> StreamInfo | None:
    """Return the stream that is wanted, or None. Several are refused."""
    named = list(filter(wanted.matches, streams))
    fitting = [o for o in named if (o.kind.casefold() == "eeg") == wanted.is_eeg] or named
    if len(fitting) < 2:
        return next(iter(fitting), None)
    listed = "".join(sorted(f"\n  {stream.origin}" for stream in fitting))
    remedy = "Stop or rename all but one."
    if len({stream.source_id for stream in fitting}) > 1:
        remedy = f"Choose one by its {wanted.option or 'source_id'}, or stop the others."
    raise InputError(f"Several LSL streams are named {wanted.name}:{listed}\n{remedy}")


def not_found(absent: Sequence[Wanted], streams: Sequence[StreamInfo], scope: str) -> InputError:
    """Make the error for streams that never came. ``scope`` says how far the search went."""
    listed = sorted(f"{stream.name} ({stream.summary}; {stream.origin})" for stream in streams)
    remedy = (
        "Start the source or `aadkit replay`, name the streams with --eeg and --talker, or raise "
        "--wait."
        if absent[0].option
        else "Start the amplifier's program. If its source_id has changed, choose the new one."
    )
    return InputError(
        f"Found no LSL stream named {' or '.join(map(str, absent))}. "
        f"Saw: {', '.join(listed) or 'none'}. {remedy} {scope}"
    )


class SourceTracker:
    """Keeps to one source. A pause never changes it, and only its own restart succeeds it.

    Parameters
    ----------
    stream
        The run that is being read. The attribute follows a restart.
    option
        As in ``Wanted``.
    tell
        It is called with a line for the user whenever a source is read, followed or ignored.
    now
        The present time in seconds, on the clock that all the methods get.

    Attributes
    ----------
    newcomers
        The streams of its name and type from other sources that began after it fell silent. One may
        be its restart under a new source_id, which only the user can know.
    """

    def __init__(
        self, stream: StreamInfo, option: str, tell: Callable[[str], None], now: float
    ) -> None:
        self.stream, self._option, self._tell = stream, option, tell
        self._heard, self._gone = now, False
        self._appeared: dict[str, float] = {}
        self._ended: dict[str, float] = {}
        self._ignored_uids: set[str] = set()
        self.newcomers: list[StreamInfo] = []
        tell(f"Reading {stream.name} ({stream.origin}).")

    def hear(self, now: float) -> None:
        """Note that samples have arrived."""
        self._heard, self._gone = now, False

    def lose(self, now: float) -> None:
        """Note that the connection has broken."""
        if not self._gone:
            self._gone, self._ended[self.stream.uid] = True, now

    def successor(self, streams: Sequence[StreamInfo], now: float) -> StreamInfo | None:
        """Return the stream to connect to, once ours is gone and its source is back."""
        named = [o for o in streams if (o.name, o.kind) == (self.stream.name, self.stream.kind)]
        if self.stream not in named and now - self._heard > _QUIET_SECONDS:
            self.lose(now)
        alive = [stream for stream in named if self._is_alive(stream, now)]
        for stream in alive:
            self._appeared.setdefault(stream.uid, now)
            if stream.uid not in self._ignored_uids and self._is_other_source(stream):
                self._ignored_uids.add(stream.uid)
                remedy = f" To change, start again with {self._option}." if self._option else ""
                self._tell(
                    f"Ignoring another stream named {stream.name} ({stream.origin}). Keeping to "
                    f"{self.stream.origin}.{remedy}"
                )
        others = [stream for stream in alive if stream.uid in self._ignored_uids]
        self.newcomers = [
            stream for stream in others if self._gone and not self._ran_beside(stream)
        ]
        own = [stream for stream in alive if stream not in others]
        return pick(Wanted(self.stream.name, option=self._option), own) if self._gone else None

    def follow(self, stream: StreamInfo, now: float) -> None:
        """Note that the successor, or a newcomer that the user chose, is now being read."""
        event = "Reconnected to" if stream == self.stream else "Following the restart of"
        self._tell(f"{event} {stream.name} ({stream.origin}).")
        self._ignored_uids.discard(stream.uid)
        self.stream, self.newcomers = stream, []
        self.hear(now)

    def _is_other_source(self, stream: StreamInfo) -> bool:
        is_other = self._ran_beside(stream) or not stream.has_source_of(self.stream)
        return is_other and stream != self.stream

    def _ran_beside(self, stream: StreamInfo) -> bool:
        """Tell whether ours still delivered once this stream had appeared."""
        return self._heard > self._appeared[stream.uid] + _QUIET_SECONDS

    def _is_alive(self, stream: StreamInfo, now: float) -> bool:
        return stream.uid not in self._ended or now - self._ended[stream.uid] > REMEMBERED_SECONDS

"""Choosing the LSL stream that was meant, at the start and after its source restarts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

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
    summary
        Its channels and rate, for the user.
    handle
        The library's own object.
    """

    name: str
    source_id: str
    host: str
    uid: str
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


def pick(name: str, source_id: str | None, streams: Sequence[StreamInfo]) -> StreamInfo | None:
    """Return the stream with this name and any given source, or None. Several are refused."""
    fitting = [o for o in streams if o.name == name and source_id in (None, o.source_id)]
    if len(fitting) < 2:
        return next(iter(fitting), None)
    listed = "".join(sorted(f"\n  {stream.origin}" for stream in fitting))
    remedy = "Stop or rename all but one."
    if len({stream.source_id for stream in fitting}) > 1:
        remedy = "Choose one with --eeg-source-id or --talker-source-id, or stop the others."
    raise InputError(f"Several LSL streams are named {name}:{listed}\n{remedy}")


def not_found(
    names: Sequence[str], source_ids: Mapping[str, str], streams: Sequence[StreamInfo], scope: str
) -> InputError:
    """Make the error for streams that never came. ``scope`` says how far the search went."""
    absent = [f"{n} with source_id {source_ids[n]}" if n in source_ids else n for n in names]
    listed = sorted(f"{stream.name} ({stream.summary}; {stream.origin})" for stream in streams)
    return InputError(
        f"Found no LSL stream named {' or '.join(absent)}. "
        f"Saw: {', '.join(listed) or 'none'}. Start the source or "
        f"`aadkit replay`, name the streams with --eeg and --talker, or raise --wait. {scope}"
    )


class SourceTracker:
    """Keeps to one source. A pause never changes it, and only its own restart succeeds it.

    Parameters
    ----------
    stream
        The run that is being read. The attribute follows a restart.
    tell
        It is called with a line for the user whenever a source is read, followed or ignored.
    now
        The present time in seconds, on the clock that all the methods get.
    """

    def __init__(self, stream: StreamInfo, tell: Callable[[str], None], now: float) -> None:
        self.stream, self._tell = stream, tell
        self._heard, self._gone = now, False
        self._appeared: dict[str, float] = {}
        self._ended: dict[str, float] = {}
        self._ignored_uids: set[str] = set()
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
        named = [stream for stream in streams if stream.name == self.stream.name]
        if self.stream not in named and now - self._heard > _QUIET_SECONDS:
            self.lose(now)
        for stream in named:
            if stream.uid not in self._ignored_uids and self._is_other_source(stream, now):
                self._ignored_uids.add(stream.uid)
                self._tell(
                    f"Ignoring another stream named {stream.name} ({stream.origin}). Keeping to "
                    f"{self.stream.origin}. To change, start again with --eeg-source-id or "
                    "--talker-source-id."
                )
        own = [o for o in named if o.uid not in self._ignored_uids and self._is_alive(o, now)]
        return pick(self.stream.name, None, own) if self._gone else None

    def follow(self, stream: StreamInfo, now: float) -> None:
        """Note that the successor is now being read."""
        event = "Reconnected to" if stream == self.stream else "Following the restart of"
        self._tell(f"{event} {stream.name} ({stream.origin}).")
        self.stream = stream
        self.hear(now)

    def _is_other_source(self, stream: StreamInfo, now: float) -> bool:
        """Tell whether a stream has another source, or runs while ours still delivers."""
        if stream == self.stream or not self._is_alive(stream, now):
            return False
        beside = self._heard > self._appeared.setdefault(stream.uid, now) + _QUIET_SECONDS
        return beside or not stream.has_source_of(self.stream)

    def _is_alive(self, stream: StreamInfo, now: float) -> bool:
        return stream.uid not in self._ended or now - self._ended[stream.uid] > REMEMBERED_SECONDS

"""Which stream on the network is the one that was meant, at the start and after a restart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aadkit.core.errors import InputError

REMEMBERED_SECONDS = 5.0  # for which a stream that has ended is still on offer
_QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class StreamInfo:
    """One run of one source. A restart keeps ``source_id``, which may be empty, and gets a new
    ``uid``. ``handle`` is the transport's."""

    name: str
    source_id: str
    host: str
    uid: str
    summary: str = ""
    handle: Any = field(default=None, compare=False)

    @property
    def origin(self) -> str:
        source = f"source_id {self.source_id}" if self.source_id else "no source_id"
        return f"{source}, on {self.host}"

    def has_source_of(self, other: "StreamInfo") -> bool:
        """Without a source_id, only the host tells sources apart."""
        return self.source_id == other.source_id and bool(self.source_id or self.host == other.host)


def pick(name: str, source_id: str | None, streams: Sequence[StreamInfo]) -> StreamInfo | None:
    """The stream of this name, and of this source if one is given. Several are refused."""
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
    """The error for streams that never came, with those that did. ``scope`` says how far
    the search went."""
    absent = [f"{n} with source_id {source_ids[n]}" if n in source_ids else n for n in names]
    listed = sorted(f"{stream.name} ({stream.summary}; {stream.origin})" for stream in streams)
    return InputError(
        f"Found no LSL stream named {' or '.join(absent)}. "
        f"Saw: {', '.join(listed) or 'none'}. Start the source or "
        f"`aadkit replay`, name the streams with --eeg and --talker, or raise --wait. {scope}"
    )


class SourceTracker:
    """Keeps to one source. A pause never changes it, and only its own restart succeeds it.

    ``stream`` is the run that is being read. Times are seconds on any one clock.
    """

    def __init__(self, stream: StreamInfo, tell: Callable[[str], None], now: float) -> None:
        self.stream, self._tell = stream, tell
        self._heard, self._gone = now, False
        self._appeared: dict[str, float] = {}
        self._ended: dict[str, float] = {}
        self._ignored_uids: set[str] = set()
        tell(f"Reading {stream.name} ({stream.origin}).")

    def hear(self, now: float) -> None:
        """Samples have arrived."""
        self._heard, self._gone = now, False

    def lose(self, now: float) -> None:
        """The connection has broken."""
        if not self._gone:
            self._gone, self._ended[self.stream.uid] = True, now

    def successor(self, streams: Sequence[StreamInfo], now: float) -> StreamInfo | None:
        """The stream to connect to, once ours is gone and its source is back."""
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
        """The successor is being read."""
        event = "Reconnected to" if stream == self.stream else "Following the restart of"
        self._tell(f"{event} {stream.name} ({stream.origin}).")
        self.stream = stream
        self.hear(now)

    def _is_other_source(self, stream: StreamInfo, now: float) -> bool:
        """Of another source; or beside ours while that delivers, and so not its restart."""
        if stream == self.stream or not self._is_alive(stream, now):
            return False
        beside = self._heard > self._appeared.setdefault(stream.uid, now) + _QUIET_SECONDS
        return beside or not stream.has_source_of(self.stream)

    def _is_alive(self, stream: StreamInfo, now: float) -> bool:
        return stream.uid not in self._ended or now - self._ended[stream.uid] > REMEMBERED_SECONDS

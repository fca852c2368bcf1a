"""Which stream on the network is the one that was meant, at the start and after a restart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aadkit.core.errors import InputError

REMEMBERED_SECONDS = 5.0  # for which a stream that has ended is still on offer
_QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class Offer:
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

    def has_source_of(self, other: "Offer") -> bool:
        """Without a source_id, only the host tells sources apart."""
        return self.source_id == other.source_id and bool(self.source_id or self.host == other.host)


def pick(name: str, source_id: str | None, offers: Sequence[Offer]) -> Offer | None:
    """The stream of this name, and of this source if one is given. Several are refused."""
    fitting = [o for o in offers if o.name == name and source_id in (None, o.source_id)]
    if len(fitting) < 2:
        return next(iter(fitting), None)
    listed = "".join(sorted(f"\n  {offer.origin}" for offer in fitting))
    remedy = "Stop or rename all but one."
    if len({offer.source_id for offer in fitting}) > 1:
        remedy = "Choose one with --eeg-source-id or --talker-source-id, or stop the others."
    raise InputError(f"Several LSL streams are named {name}:{listed}\n{remedy}")


def not_found(
    names: Sequence[str], source_ids: Mapping[str, str], offers: Sequence[Offer], scope: str
) -> InputError:
    """The error for streams that never came, with those that did. ``scope`` says how far
    the search went."""
    absent = [f"{n} with source_id {source_ids[n]}" if n in source_ids else n for n in names]
    listed = sorted(f"{offer.name} ({offer.summary}; {offer.origin})" for offer in offers)
    return InputError(
        f"Found no LSL stream named {' or '.join(absent)}. "
        f"Saw: {', '.join(listed) or 'none'}. Start the source or "
        f"`aadkit replay`, name the streams with --eeg and --talker, or raise --wait. {scope}"
    )


class Watch:
    """Keeps to one source. A pause never changes it, and only its own restart succeeds it.

    ``offer`` is the run that is being read. Times are seconds on any one clock.
    """

    def __init__(self, offer: Offer, tell: Callable[[str], None], now: float) -> None:
        self.offer, self._tell = offer, tell
        self._heard, self._gone = now, False
        self._appeared: dict[str, float] = {}
        self._ended: dict[str, float] = {}
        self._strangers: set[str] = set()
        tell(f"Reading {offer.name} ({offer.origin}).")

    def hear(self, now: float) -> None:
        """Samples have arrived."""
        self._heard, self._gone = now, False

    def lose(self, now: float) -> None:
        """The connection has broken."""
        if not self._gone:
            self._gone, self._ended[self.offer.uid] = True, now

    def successor(self, offers: Sequence[Offer], now: float) -> Offer | None:
        """The stream to connect to, once ours is gone and its source is back."""
        named = [offer for offer in offers if offer.name == self.offer.name]
        if self.offer not in named and now - self._heard > _QUIET_SECONDS:
            self.lose(now)
        for offer in named:
            if offer.uid not in self._strangers and self._is_stranger(offer, now):
                self._strangers.add(offer.uid)
                self._tell(
                    f"Ignoring another stream named {offer.name} ({offer.origin}). Keeping to "
                    f"{self.offer.origin}. To change, start again with --eeg-source-id or "
                    "--talker-source-id."
                )
        own = [o for o in named if o.uid not in self._strangers and self._is_alive(o, now)]
        return pick(self.offer.name, None, own) if self._gone else None

    def follow(self, offer: Offer, now: float) -> None:
        """The successor is being read."""
        event = "Reconnected to" if offer == self.offer else "Following the restart of"
        self._tell(f"{event} {offer.name} ({offer.origin}).")
        self.offer = offer
        self.hear(now)

    def _is_stranger(self, offer: Offer, now: float) -> bool:
        """Of another source; or beside ours while that delivers, and so not its restart."""
        if offer == self.offer or not self._is_alive(offer, now):
            return False
        beside = self._heard > self._appeared.setdefault(offer.uid, now) + _QUIET_SECONDS
        return beside or not offer.has_source_of(self.offer)

    def _is_alive(self, offer: Offer, now: float) -> bool:
        return offer.uid not in self._ended or now - self._ended[offer.uid] > REMEMBERED_SECONDS

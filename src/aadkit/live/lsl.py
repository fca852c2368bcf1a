"""Lab Streaming Layer (LSL): loading and configuring it, its outlets, and what is on offer."""

import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, needs_extra
from aadkit.live.identity import (
    StreamInfo,
)
from aadkit.live.scope import Scope, scope_for
from aadkit.live.sources import StreamDescription


def _load() -> Any:
    try:
        with needs_extra("pylsl", "live"):
            import pylsl
        return pylsl
    except (RuntimeError, OSError) as error:
        cause = " ".join(str(error).split("\n")[0].split())
        raise InputError(
            f"pylsl is installed, but cannot load the library liblsl ({cause}). Install that with "
            "`conda install -c conda-forge liblsl`, or from https://github.com/sccn/liblsl/releases"
            ", and set PYLSL_LIB to its file."
        ) from error


pylsl = _load()
clock: Callable[[], float] = pylsl.local_clock
TROUBLE = (pylsl.util.TimeoutError, pylsl.util.LostError)
BUFFER_SECONDS = 120
_scope: Scope | None = None


def configure(network: bool | None = None) -> Scope:
    """Settle how far LSL reaches, which liblsl reads once in a process.

    All that uses liblsl calls this first. With ``network`` None, it takes what is in force, or else
    keeps LSL to this machine.
    """
    global _scope
    if _scope is None:
        scope = scope_for(bool(network))
        try:
            if scope.configuration:
                pylsl.set_config_content(scope.configuration)
        except NotImplementedError as error:
            raise InputError(
                "This liblsl is too old to be kept to this machine. Install version 1.17.7 or "
                "later, or give --network if the local network may read the streams."
            ) from error
        _scope = scope
    if network is not None and _scope.network not in (None, network):
        raise InputError(
            f"This process already uses LSL with network={_scope.network}, and liblsl cannot "
            f"change that. Start a new process for network={network}."
        )
    return _scope


class Outlet:
    """A stream that others can read.

    Parameters
    ----------
    stream
        Its name, rate, channels and content type.
    double
        Whether its samples are float64 and not float32.
    source_id
        A name that stays the same, if readers are to follow a restart.
    """

    def __init__(
        self, stream: StreamDescription, double: bool = False, source_id: str | None = None
    ) -> None:
        if not stream.name:
            raise InputError("A stream's name is empty. Give it one.")
        configure()
        number = "double64" if double else "float32"
        source = uuid.uuid4().hex if source_id is None else source_id
        info = pylsl.StreamInfo(stream.name, stream.kind, stream.width, stream.rate, number, source)
        if stream.labels:
            info.set_channel_labels(list(stream.labels))
        if stream.units:
            info.set_channel_units(list(stream.units))
        if stream.types:
            info.set_channel_types(list(stream.types))
        for name in stream.bads:
            info.desc().append_child_value("bad", name)
        self._outlet = pylsl.StreamOutlet(info, max_buffered=BUFFER_SECONDS)

    @property
    def is_read(self) -> bool:
        """Whether any inlet is connected to it."""
        return bool(self._outlet.have_consumers())

    def push(self, samples: Array, stamps: Array) -> None:
        """Send (time, channel) samples with their (time,) timestamps."""
        if len(samples):
            self._outlet.push_chunk(samples, stamps.tolist())


def linger(outlets: Sequence[Outlet], seconds: float) -> None:
    """Wait, at most so long, for readers to leave, since closing an outlet drops unsent samples."""
    end = clock() + seconds
    while clock() < end and any(outlet.is_read for outlet in outlets):
        time.sleep(0.02)


def available_streams(wait: float = 1.5) -> list[StreamInfo]:
    """List the regularly sampled streams that answer within ``wait`` seconds, EEG first."""
    configure()
    found = [i for i in pylsl.resolve_streams(wait) if i.channel_format() != pylsl.cf_string]
    found.sort(key=lambda info: (info.type().casefold() != "eeg", info.name()))
    return [stream_info(info) for info in found if info.nominal_srate()]


def stream_info(info: Any) -> StreamInfo:
    """Return the identity of a stream that the library has found."""
    summary = f"{info.type()}, {info.channel_count()} channels at {info.nominal_srate():g} Hz"
    identity = info.name(), info.source_id(), info.hostname(), info.uid(), info.type()
    return StreamInfo(*identity, summary.removeprefix(", "), info)

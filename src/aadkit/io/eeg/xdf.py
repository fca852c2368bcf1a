"""XDF: streams whose samples carry timestamps. pyxdf's own smoothing hides short dropouts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.core.channels import TRIGGER, named_kind, not_eeg
from aadkit.core.errors import InputError, about
from aadkit.core.progress import log
from aadkit.core.pulses import are_whole, pulses
from aadkit.core.recording import Event, Position, Recording, Seam
from aadkit.core.trial import check_rate
from aadkit.io.eeg.source import Source, distinct
from aadkit.io.eeg.stamps import Axis, regularise

Stream = Mapping[str, Any]
_DENSE = 0.1  # seconds between samples, below which a stream holds levels and not single markers


def read(source: Source) -> Recording:
    """The EEG at its measured rate, with its dropouts as holes, and markers as events."""
    import pyxdf

    loaded, _ = pyxdf.load_xdf(source.path, dejitter_timestamps=False, verbose=False)
    streams = [stream for stream in loaded if len(stream["time_stamps"])]
    with about(source.path):
        eeg = _choose(streams, source.stream)
        nominal = float(_text(eeg["info"], "nominal_srate"))
        axis = regularise(eeg["time_stamps"], nominal)
        check_rate("the rate of its timestamps", axis.rate)
        seconds = len(eeg["time_stamps"]) / axis.rate
        limits.check("seconds", seconds, 2 * limits.TRIAL_SECONDS, "Split the file.")
    if abs(axis.rate - nominal) > 0.01 * nominal:
        said = "%s says %g Hz, but its timestamps show %g Hz, which is used."
        log.warning(said, source.path, nominal, axis.rate)
    names, types = _channels(eeg)
    recording = replace(
        Recording.of(eeg["time_series"], axis.rate, names),
        types=types,
        positions=_positions(eeg, names),
        holes=axis.holes,
        stamped=True,
    )
    seams = (Seam(recording.on_axis(n / axis.rate), "its clock steps back") for n in axis.resets)
    events = (event for stream in streams if stream is not eeg for event in _markers(stream, axis))
    return replace(recording, seams=tuple(seams)).with_events(events)


def _child(node: Any, *path: str) -> Any:
    for key in path:
        node = ((node or {}).get(key) or [None])[0]
    return node


def _text(node: Any, *path: str) -> str:
    return str(_child(node, *path) or "").strip()


def _choose(streams: list[Stream], name: str) -> Stream:
    key, wanted = ("name", name) if name else ("type", "EEG")
    matches = [s for s in streams if _text(s["info"], key).casefold() == wanted.casefold()]
    if len(matches) != 1:
        present = ", ".join(_text(stream["info"], "name") for stream in streams) or "none"
        raise InputError(
            f"{len(matches)} streams have the {key} {wanted}. "
            f"Name one in the column eeg_stream; the file has: {present}."
        )
    if isinstance(matches[0]["time_series"], list):
        raise InputError(f"the stream {wanted} holds text. Name the EEG in the column eeg_stream.")
    return matches[0]


def _described(stream: Stream) -> list[Any]:
    """A node for each channel; empty ones unless the description has one for each."""
    nodes = (_child(stream["info"], "desc", "channels") or {}).get("channel") or []
    count = len(stream["time_series"][0])
    return list(nodes) if len(nodes) == count else [None] * count


def _channels(stream: Stream) -> tuple[list[str], tuple[str, ...]]:
    nodes = _described(stream)
    return distinct([_text(n, "label") for n in nodes]), tuple(_text(n, "type") for n in nodes)


def _positions(stream: Stream, names: list[str]) -> dict[str, Position]:
    found = {}
    for name, node in zip(names, _described(stream), strict=True):
        x, y, z = (float(_text(node, "location", axis) or 0) / 1000 for axis in "XYZ")
        if np.isfinite([x, y, z]).all() and (x or y or z):
            found[name] = (x, y, z)
    return found


def _markers(stream: Stream, axis: Axis) -> Iterator[Event]:
    """Whatever rate a stream declares, its stamps tell single markers from sampled levels."""
    info, stamps, values = stream["info"], stream["time_stamps"], np.asarray(stream["time_series"])
    source, (names, types) = _text(info, "name"), _channels(stream)
    dense = len(stamps) > 1 / _DENSE and np.ptp(stamps) < _DENSE * len(stamps)
    rate = float(_text(info, "nominal_srate"))
    named = TRIGGER in map(named_kind, (source, _text(info, "type")))
    is_text, kinds = values.dtype.kind not in "fiu", not_eeg(names, types)
    for name, column in zip(names, values.T, strict=True):
        if named or is_text or not dense or kinds.get(name) == TRIGGER:
            rows = _changes(column) if dense else [(n, (str(v),)) for n, v in enumerate(column)]
            # Sampled levels are evenly spaced, and their stamps jitter as the EEG's do.
            even = regularise(stamps, rate).smooth(stamps) if dense and rate else stamps
            times = axis.place(even[[n for n, _ in rows]]).tolist()
            pairs = zip(times, rows, strict=True)
            yield from (Event(t, codes, source) for t, (_, codes) in pairs if codes[0].strip())


def _changes(levels: Array) -> list[tuple[int, tuple[str, ...]]]:
    if levels.dtype.kind not in "fiu":
        changed = np.flatnonzero(np.r_[True, levels[1:] != levels[:-1]])
        return [(int(n), (str(levels[n]),)) for n in changed if levels[n] != "0"]
    levels = np.nan_to_num(levels)
    found = pulses(np.rint(levels).astype(np.int64)) if are_whole(levels) else []
    return [(n, tuple(map(str, codes))) for n, codes in found]

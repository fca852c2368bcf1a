"""Reading XDF files, whose streams have a timestamp for each sample.

The dejittering of pyxdf hides short dropouts, so ``regularise`` is used in its place.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from aadkit.core import limits
from aadkit.core.arguments import check_rate
from aadkit.core.attention import Array
from aadkit.core.channels import Position
from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import log
from aadkit.io.eeg.channel_types import TRIGGER, named_kind, not_eeg, unique_names
from aadkit.io.eeg.recording import Discontinuity, Event, Recording, Source
from aadkit.io.eeg.timestamps import regularise, without_outliers
from aadkit.io.eeg.trigger_codes import Trigger, are_integers, find_triggers, is_noise
from aadkit.io.eeg.xdf_clocks import EegClock

Stream = Mapping[str, Any]
_FAR = 1e6  # seconds between a stream's stamps and its offsets, past which the clocks differ
_DENSE_PERIOD = 0.1  # seconds between samples, below which a stream may hold levels


def read(source: Source) -> Recording:
    """Read the EEG at its measured rate, with its dropouts as gaps and the markers as events."""
    streams = _load(source)
    with error_context(source.origin):
        parts = _eeg_streams(streams, source.stream)
        eeg = _joined(parts)
        nominal = float(_text(eeg["info"], "nominal_srate"))
        axis = regularise(eeg["time_stamps"], nominal)
        check_rate("the rate of its timestamps", axis.rate)
        seconds = len(eeg["time_stamps"]) / axis.rate
        limits.check("seconds", seconds, 2 * limits.TRIAL_SECONDS, "Split the file.")
    if nominal and abs(axis.rate - nominal) > 0.01 * nominal:
        message = "%s says %g Hz, but its timestamps show %g Hz, which is used."
        log.warning(message, source.origin, nominal, axis.rate)
    clock = EegClock(without_outliers(eeg["time_stamps"]), axis, _recorder_times(streams))
    names, types = _channels(eeg)
    recording = replace(
        Recording.of(eeg["time_series"], axis.rate, names),
        types=types,
        positions=_positions(eeg, names),
        dropped_samples={
            n: lost for n, lost in axis.dropped_samples.items() if n not in clock.leaps
        },
        events_on_axis=True,
    )
    causes = dict.fromkeys(axis.resets, "its clock steps back")
    causes |= dict.fromkeys(clock.leaps, "its timestamps jump, and the recorder's clock does not")
    discontinuities = (Discontinuity(recording.on_axis(n / axis.rate), causes[n]) for n in causes)
    others = (stream for stream in streams if not any(stream is part for part in parts))
    events = (event for stream in others for event in _markers(stream, clock))
    return replace(recording, discontinuities=tuple(discontinuities), events=tuple(events))


def _load(source: Source) -> list[Stream]:
    """Load the streams that have samples, and hide pyxdf's log, which is meant for developers."""
    import pyxdf

    records, logger = list[logging.LogRecord](), logging.getLogger("pyxdf.pyxdf")

    def withhold(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    logger.addFilter(withhold)
    try:
        load = partial(pyxdf.load_xdf, source.path, dejitter_timestamps=False, verbose=False)
        loaded = load()[0]
        if any(foreign := list(map(_has_own_clock, loaded))):
            both = zip(loaded, load(synchronize_clocks=False)[0], foreign, strict=True)
            loaded = [stamped if is_foreign else synced for synced, stamped, is_foreign in both]
    finally:
        logger.removeFilter(withhold)
    streams = [stream for stream in loaded if len(stream["time_stamps"])]
    if streams and any(record.levelno >= logging.ERROR for record in records):
        log.warning("%s is damaged or cut short. The parts that are whole are read.", source.origin)
    return streams


def _has_own_clock(stream: Stream) -> bool:
    """Tell whether a stream is stamped far from the times of its clock offsets, as in Unix time.

    Those offsets are then of another clock, and their drift must not be extrapolated to it.
    """
    stamps, checked = stream["time_stamps"], _recorder_times([stream])
    return bool(len(stamps) and len(checked) and np.abs(stamps - checked[0]).min() > _FAR)


def _recorder_times(streams: list[Stream]) -> Array:
    """Return the times, by the recorder's own clock, at which it measured the clock offsets."""
    each = (np.add(stream["clock_times"], stream["clock_values"]) for stream in streams)
    return np.concatenate(list(each))


def _child(node: Any, *path: str) -> Any:
    for key in path:
        node = ((node or {}).get(key) or [None])[0]
    return node


def _text(node: Any, *path: str) -> str:
    return str(_child(node, *path) or "").strip()


def _identity(stream: Stream) -> tuple[str, str]:
    return _text(stream["info"], "name"), _text(stream["info"], "source_id")


def _eeg_streams(streams: list[Stream], name: str) -> list[Stream]:
    """Return the EEG's streams in order. A source that was restarted has one for each run."""
    keys, wanted = (("name", "source_id"), name) if name else (("type",), "EEG")
    folded = wanted.casefold()
    parts = [s for s in streams if any(_text(s["info"], k).casefold() == folded for k in keys)]
    parts.sort(key=lambda stream: stream["time_stamps"][0])
    if not parts or not all(_continues(*pair) for pair in pairwise(parts)):
        present = (f"{n} ({source})" if source else n for n, source in map(_identity, streams))
        raise InputError(
            f"{len(parts)} streams have the {keys[0]} {wanted}. Give one's name or source_id in "
            f"the column eeg_stream; the file has: {', '.join(present) or 'none'}."
        )
    if isinstance(parts[0]["time_series"], list):
        raise InputError(f"the stream {wanted} holds text. Name the EEG in the column eeg_stream.")
    return parts


def _continues(earlier: Stream, later: Stream) -> bool:
    alike = _identity(earlier) == _identity(later) and _channels(earlier) == _channels(later)
    return alike and bool(earlier["time_stamps"][-1] < later["time_stamps"][0])


def _joined(parts: list[Stream]) -> Stream:
    keys = ("time_stamps", "time_series") if parts[1:] else ()
    return {**parts[0], **{key: np.concatenate([part[key] for part in parts]) for key in keys}}


def _channel_nodes(stream: Stream) -> list[Any]:
    """Return each channel's description, or None for all unless there is one for each."""
    nodes = (_child(stream["info"], "desc", "channels") or {}).get("channel") or []
    count = len(stream["time_series"][0])
    return list(nodes) if len(nodes) == count else [None] * count


def _channels(stream: Stream) -> tuple[list[str], tuple[str, ...]]:
    nodes = _channel_nodes(stream)
    return unique_names([_text(n, "label") for n in nodes]), tuple(_text(n, "type") for n in nodes)


def _positions(stream: Stream, names: list[str]) -> dict[str, Position]:
    found = {}
    for name, node in zip(names, _channel_nodes(stream), strict=True):
        x, y, z = (float(_text(node, "location", axis) or 0) / 1000 for axis in "XYZ")
        if np.isfinite([x, y, z]).all() and (x or y or z):
            found[name] = (x, y, z)
    return found


def _markers(stream: Stream, clock: EegClock) -> Iterator[Event]:
    """Yield a stream's events.

    Whatever rate the stream declares, its timestamps and values tell markers from sampled levels.
    """
    info, stamps, values = stream["info"], stream["time_stamps"], np.asarray(stream["time_series"])
    source, (names, types) = _text(info, "name"), _channels(stream)
    dense = len(stamps) > 1 / _DENSE_PERIOD and np.ptp(stamps) < _DENSE_PERIOD * len(stamps)
    rate, kinds = float(_text(info, "nominal_srate")), not_eeg(names, types)
    named = TRIGGER in map(named_kind, (source, _text(info, "type")))
    is_text = values.dtype.kind not in "fiu"
    for name, column in zip(names, values.T, strict=True):
        is_marker = named or is_text or kinds.get(name) == TRIGGER
        resting = len(stamps) > 1 / _DENSE_PERIOD and np.mean(_at_rest(column)) > 0.5
        if resting and (is_marker or len(names) == 1) and rate:
            rows, even = _trigger_edges(column, stamps), True
        elif is_marker and dense and not is_noise(column):
            rows, even = _trigger_edges(column, stamps), bool(rate)
        elif not dense or (is_marker and (is_text or are_integers(column))):
            rows, even = [Trigger(n, (str(value),)) for n, value in enumerate(column)], False
        else:
            continue
        # Sampled levels are evenly spaced, and their stamps jitter as the EEG's do.
        times = regularise(stamps, rate).dejitter(stamps) if even and dense and rows else stamps
        times, place = (
            times[[row.sample for row in rows]],
            f"{source}/{name}" if names[1:] else source,
        )
        placed = zip(clock.axis.to_axis(times).tolist(), clock.doubts(times), rows, strict=True)
        for time, doubt, row in placed:
            if row.names[0].strip():
                yield Event(time, row.names, place, doubt=doubt or row.doubt)


def _at_rest(levels: Array) -> Array:
    return np.nan_to_num(levels) == 0 if levels.dtype.kind in "fiu" else np.isin(levels, ["", "0"])


def _trigger_edges(levels: Array, stamps: Array) -> list[Trigger]:
    if levels.dtype.kind not in "fiu":
        changed = np.r_[True, levels[1:] != levels[:-1]] & ~_at_rest(levels)
        return [Trigger(int(n), (str(levels[n]),)) for n in np.flatnonzero(changed)]
    levels = np.nan_to_num(levels)
    rate = len(stamps) / max(np.ptp(stamps), _DENSE_PERIOD)
    return find_triggers(np.rint(levels).astype(np.int64), rate) if are_integers(levels) else []

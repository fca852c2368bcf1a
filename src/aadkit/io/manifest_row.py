"""Reading the files of one row of a manifest into a trial."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.channels import are_unnamed
from aadkit.core.columns import folded
from aadkit.core.errors import InputError, error_context, reading
from aadkit.core.lazy import (
    LazyArray,
    Signal,
    fits_in_memory,
    lazy_slice,
    read_all,
)
from aadkit.core.progress import log
from aadkit.core.separated import Separated
from aadkit.core.trial import Trial, no_streams
from aadkit.io import placement
from aadkit.io.eeg import unpacking
from aadkit.io.eeg.channel_types import not_eeg
from aadkit.io.eeg.excerpts import channel_details, eye_channels
from aadkit.io.eeg.formats import open_eeg
from aadkit.io.eeg.recording import Recording
from aadkit.io.files import Series, open_talkers
from aadkit.io.placement import Row
from aadkit.io.row_streams import from_starts, open_streams
from aadkit.io.schedule import Schedule
from aadkit.io.triggers import matching

Separating = Callable[[Path, int], Separated]  # from a mixture's file and the number of talkers
_MAX_REVERBERATION_TAIL = 1.0  # seconds; a mixture may go on while the room rings out


def read_row(row: Row, schedule: Schedule, separating: Separating | None = None) -> Trial:
    """Read the part of the EEG that a row names, with any streams, as a trial.

    The trial is checked against the others in its recording's ``schedule``. ``separating`` turns
    the row's mixture into talkers, if it has one.
    """
    whole: Sequence[Series[Signal]]
    with error_context(_sound_location(row)):
        if separated := _open_mixture(row, separating) if row.mixed and separating else None:
            whole = [Series(s, separated.rate) for s in separated.stream_sources]
        else:
            whole = open_streams(row) if row.streams else []
        streams = from_starts(row, whole)
    with error_context(f"{row.place}, column eeg"):
        opened = open_eeg(row.eeg, row.eeg_stream, row.eeg_rate)
        with reading(row.eeg, "EEG"), error_context(row.eeg):
            recording, picks = _apply_channel_cells(row, opened)
            details = channel_details(recording, picks)
            if recording.channels != opened.channels:  # naming the columns asks for none of them
                details["picked"] = ()
            # The opened one keeps its triggers for the next row. New names may show others.
            timed = opened if recording.channels == opened.channels else recording
            stream_seconds = max((stream.duration for stream in streams), default=0.0)
            anchor, start = placement.start(row, timed, stream_seconds)
            timetable = schedule.on(timed)
            delay = timetable.delay(row, start)
    with error_context(row.place), reading(row.eeg, "EEG"):
        duration = placement.duration(row, opened, anchor, start, streams, delay)
        timetable.check(row, start, duration)
        start += delay
        attention = placement.attention(row, opened, start, duration)
        if row.onsets_from == "recording":
            attention = timetable.without_earlier_labels(row, attention, start)
        rate = streams[0].rate if streams else recording.rate
        eeg = recording.lazy_read(details["channels"], start, duration)
        eyes = eye_channels(recording, details["channels"], start, duration)
    sounds = [lazy_slice(stream.samples, 0, round(duration * rate)) for stream in streams]
    signals = _trial_signals(row, eeg, eyes, sounds)
    with error_context(row.place):
        return Trial(
            eeg_rate=recording.rate,
            stream_rate=rate,
            attended=attention,
            audio=row.audio or None,
            recording=str(row.eeg.resolve()),
            eeg_start=start,
            places=row.places,
            separated=separated.cut(row.stream_start or 0, duration) if separated else None,
            **signals,
            **details,
            **asdict(row.info),
        )


def _sound_location(row: Row) -> str:
    return f"{row.place}, {'column mixture' if row.mixed else 'stream columns'}"


def _trial_signals(
    row: Row, eeg: Signal, eyes: dict[str, Signal], sounds: Sequence[Signal]
) -> dict[str, Any]:
    """Return a Trial's keywords for its signals.

    A short trial is read now, and then no longer needs its files.
    """
    is_short = all(
        fits_in_memory(sum(s.nbytes for s in kind)) for kind in ([eeg, *eyes.values()], sounds)
    )

    def taken(samples: Signal, place: str, path: Path, kind: str) -> Signal:
        guarded = _guarded(samples, place, path, kind)
        return read_all(guarded) if is_short else guarded

    of_eeg = (row.place, row.eeg, "EEG")
    pairs = zip(sounds, row.streams, strict=True)
    streams = [
        taken(samples, _sound_location(row), path, "a stream") for samples, (path, _) in pairs
    ]
    return {
        "eeg": taken(eeg, *of_eeg),
        "eyes": {name: taken(samples, *of_eeg) for name, samples in eyes.items()},
        "streams": streams or no_streams(row.talkers),
    }


def _guarded(samples: Signal, place: str, path: Path, kind: str) -> LazyArray:
    """Wrap a signal so that reading it gives a clear error if its file is damaged or changed."""
    file = path.absolute()

    def stamp() -> tuple[int, int]:
        return (status := file.stat()).st_size, status.st_mtime_ns

    def fetch(first: int, stop: int) -> Array:
        with error_context(place), reading(path, kind):
            if stamp() != opened:
                raise InputError(f"{path} has changed since the trial was opened. Load it again.")
            return samples[first:stop]

    opened = stamp()
    return LazyArray(samples.shape, samples.dtype, fetch)


def _apply_channel_cells(row: Row, recording: Recording) -> tuple[Recording, tuple[str, ...]]:
    """Return the recording with the row's names and bad channels, and the channels to pick.

    The cell ``channels`` names columns that have no names. Those that are not EEG then count as
    bad, since no other cell could choose among them.
    """
    picks, marked = row.channels, row.bads
    if picks and are_unnamed(recording.channels) and _gives_names(row, recording):
        if len(picks) != len(recording.channels):
            raise InputError(
                f"it has {len(recording.channels)} columns, and channels has {len(picks)} names. "
                "Give one name for each column."
            )
        others = not_eeg(picks, recording.types)
        marked += tuple(others) if len(others) < len(picks) else ()
        recording = replace(recording, channels=picks)
    elif not picks and are_unnamed(recording.channels) and recording.non_eeg:
        message = "%s names no columns, and more of them may not be EEG. Name each in 'channels'."
        log.warning(message, row.eeg)
    known = {folded(name): name for name in recording.channels}
    if absent := ", ".join(name for name in marked if folded(name) not in known):
        raise InputError(f"bad_channels names {absent}, which it lacks. Correct that cell.")
    bads = (*recording.bads, *(known[folded(name)] for name in marked))
    # A trial's own event marks no bad span, even if it is called bad_snr.
    events = (
        e for e in recording.events if not (e.is_bad and row.trigger and matching([e], row.trigger))
    )
    return replace(recording, bads=bads, events=tuple(events)), picks


def _gives_names(row: Row, recording: Recording) -> bool:
    return unpacking.extension(row.eeg) == ".npy" or not set(row.channels) <= set(
        recording.channels
    )


def _open_mixture(row: Row, separating: Separating) -> Separated:
    """Separate a row's whole mixture, since a hearing aid would have run before the trial began."""
    path = row.streams[0][0]
    separated = separating(path, len(row.streams))
    if not row.references or any(file.suffix.lower() == ".npy" for file, _ in row.references):
        return separated  # features say nothing of how well the sound was separated
    clean, length = open_talkers(row.references, separated.rate), len(separated.mixture_source)
    for (file, _), talker in zip(row.references, clean, strict=True):
        if talker.duration < length / separated.rate - _MAX_REVERBERATION_TAIL:
            raise InputError(
                f"{path.name} lasts {length / separated.rate:.6g} s, and {file.name} only "
                f"{talker.duration:.6g} s. Give the talkers that are in this mixture, from its "
                "start."
            )

    def fetch(first: int, stop: int) -> Array:
        pieces = (talker.samples[first:stop] for talker in clean)
        return np.hstack([np.pad(p, ((0, stop - first - len(p)), (0, 0))) for p in pieces])

    return replace(separated, references=LazyArray((length, len(clean)), np.dtype("f4"), fetch))

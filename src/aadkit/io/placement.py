"""Locating a row's trial in its recording, and checking that its EEG and sound can belong together.

Times are seconds on the recording's time axis, which has room for the samples that are missing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aadkit.core import limits
from aadkit.core.attention import Attention
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import Signal
from aadkit.core.progress import log
from aadkit.core.trial import TrialInfo
from aadkit.io.eeg import events_tsv, sidecars
from aadkit.io.eeg.recording import Discontinuity, Recording
from aadkit.io.files import Series
from aadkit.io.lengths import SLACK, fits_another_rate, slack_for, usual_tail
from aadkit.io.triggers import trigger_time

_RATE_TOLERANCE = 0.01  # 500 Hz for 512, the usual slip, is twice this
_SUSPECT_RATIO = 1.2  # a ratio of lengths that a tail seldom gives to the sample


@dataclass(frozen=True)
class Row:
    """The checked cells of one row of a manifest. docs/data.md describes the columns.

    Attributes
    ----------
    place
        The manifest and the row's number, for messages.
    start
        The column eeg_start.
    streams
        Each talker's file and, for audio, any channel from 1.
    starts
        The seconds into each of those files at which the trial starts. They may be negative.
    labels
        The table that ``attention`` comes from, if any.
    alone
        Whether no other row uses its EEG file.
    talkers
        How many talkers the manifest's labels count up to, for a row without streams.
    mixed
        Whether every stream is the mixture. Any clean streams are then the ``references``.
    places
        The talkers' azimuths in degrees.
    """

    place: str
    info: TrialInfo
    eeg: Path
    eeg_rate: float | None
    eeg_stream: str
    channels: tuple[str, ...]
    bads: tuple[str, ...]
    trigger: str
    occurrence: int | None
    epoch: int | None
    start: float | None
    duration: float | None
    streams: tuple[tuple[Path, int | None], ...]
    stream_rate: float | None
    stream_start: float | None
    starts: tuple[float, ...]
    attention: Attention
    labels: Path | None
    onsets_from: str
    alone: bool = True
    talkers: int = 2
    mixed: bool = False
    references: tuple[tuple[Path, int | None], ...] = ()
    places: tuple[float, ...] = ()

    @property
    def audio(self) -> bool:
        """Whether its streams are sound files, and not arrays."""
        suffixes = {path.suffix.lower() for path, _ in self.streams}
        return bool(suffixes) and ".npy" not in suffixes

    @property
    def anchored(self) -> bool:
        """Whether ``start`` counts from a trigger or an epoch within the file."""
        return bool(self.trigger or self.epoch)

    @property
    def placed(self) -> bool:
        """Whether the row says where the trial lies, so that the EEG may go on after it."""
        return bool(self.duration or self.anchored or self.start is not None)


def start(row: Row, recording: Recording, stream_seconds: float) -> tuple[float, float]:
    """Locate the start of a row's trial, whose longest stream lasts ``stream_seconds``.

    Returns
    -------
    anchor
        The time that the row counts from, such as that of its trigger.
    start
        The time at which its streams start.
    """
    offset = row.start or 0.0
    if row.trigger:
        anchor = trigger_time(recording, row.trigger, row.occurrence)
        return anchor, anchor + offset
    if row.epoch:
        edge, zero = recording.epoch(row.epoch)
        return max(edge, zero), zero + offset
    time = _unanchored_start(row, recording, stream_seconds)
    return time, time


def _unanchored_start(row: Row, recording: Recording, stream_seconds: float) -> float:
    """Return the start of a trial whose row names no point within the file."""
    offset = row.start or 0.0
    if len(recording.epochs) > 1:
        raise InputError(
            f"it holds {len(recording.epochs)} epochs. Say which is this trial in the column "
            "'epoch', or with trigger and occurrence."
        )
    if recording.epochs:
        _, zero = recording.epoch(1)
        if offset <= 0:
            return zero + offset
        log.warning(
            "The time axis of %s starts at %g s, and eeg_start counts from its first sample. To "
            "count from its time 0, write 1 in the column 'epoch'.",
            *(row.eeg, -zero),
        )
    if row.placed:
        return offset
    # What was cut before the first sample is part of the trial if that makes the lengths agree.
    shortfall = stream_seconds - recording.duration
    with_missing, without = (
        min(abs(shortfall - missing), abs(shortfall - missing - recording.missing_after))
        for missing in (recording.missing_before, 0)
    )
    return -recording.missing_before if with_missing < min(without, SLACK) else 0.0


def duration(
    row: Row,
    recording: Recording,
    anchor: float,
    start: float,
    streams: Sequence[Series[Signal]],
    delay: float,
) -> float:
    """Return the seconds that a row's trial lasts, given the ``anchor`` and ``start`` found for it.

    Lengths that disagree usually mean a wrong rate or file, so they are refused and not cut. So is
    a trial that crosses a break of unknown length, or that is mostly gap. The ``delay`` is the
    seconds after ``start`` at which the recording's copy of the sound begins.
    """
    if not -recording.missing_before - 0.5 / recording.rate <= start < recording.duration:
        raise InputError(
            f"the trial starts at {start:g} s, outside the {recording.duration:g} s of "
            f"{row.eeg.name}. Give eeg_start in seconds, and check that the file is whole."
        )
    if delay:  # the copy says where the trial lies, as eeg_start would
        row, start = replace(row, start=(row.start or 0) + delay), start + delay
    if streams:
        seconds = _duration_with_streams(row, recording, anchor, start, streams)
    else:
        seconds = _eeg_only_duration(row, recording, anchor, start)
    with error_context(row.eeg.name):
        recording.check_gaps(start, seconds)
    return seconds


def _duration_with_streams(
    row: Row, recording: Recording, anchor: float, start: float, streams: Sequence[Series[Signal]]
) -> float:
    available, stream_seconds = recording.duration - start, [stream.duration for stream in streams]
    wanted = row.duration or max(stream_seconds)
    limits.check("seconds", wanted, limits.TRIAL_SECONDS, "Check the rates, or split the trial.")
    slack = slack_for(wanted)
    if break_ := recording.next_break(min(anchor, start)):
        if break_.time < max(anchor + 0.5 / recording.rate, start + wanted - slack):
            raise InputError(_discontinuity_message(row, recording, break_, start))
        available = break_.time - start if row.placed or break_.time < start + wanted else available
    rates = (recording.rate, streams[0].rate)
    arrays = any(path.suffix.lower() == ".npy" for path in (row.eeg, row.streams[0][0]))
    # An epoch is cut to hold one trial, as a file is that no other row uses.
    whole = arrays and (row.alone or bool(recording.epochs)) and not row.duration
    tail = float(usual_tail(wanted)) if recording.epochs else SLACK
    if (
        min(available + recording.missing_after, *stream_seconds) < wanted - slack
        or (not row.placed and available > wanted + tail)
        or (
            whole
            and available > _SUSPECT_RATIO * wanted
            and fits_another_rate([available], [wanted], *rates)
        )
    ):
        files = zip(row.streams, stream_seconds, strict=True)
        lengths = ", ".join({f"{path.name} {seconds:.6g} s": 0 for (path, _), seconds in files})
        asked = f"duration is {row.duration:g} s, " if row.duration else ""
        raise InputError(
            f"the lengths disagree: {asked}{row.eeg.name} has {available:.6g} s of EEG from the "
            f"trial's start, {lengths}. Check eeg_rate and stream_rate, and that no file is cut "
            "short. If they are right, say which part is the trial with eeg_start and duration."
        )
    unexplained = max(available - wanted, wanted - available - recording.missing_after)
    if arrays and not row.placed and unexplained > max(0.1, _RATE_TOLERANCE * wanted):
        log.warning(
            "EEG at %g Hz and streams at %g Hz differ in length by over %g %%, and the longer is "
            "cut. Check eeg_rate and stream_rate: a slightly wrong rate gives chance results.",
            *(*rates, 100 * _RATE_TOLERANCE),
        )
    return min(wanted, available, *stream_seconds)


def _eeg_only_duration(row: Row, recording: Recording, anchor: float, start: float) -> float:
    """Return the duration of a row without streams: its own, or the rest of its file or epoch."""
    if row.placed and not (row.duration or row.alone or recording.epochs):
        raise InputError(
            f"other rows use {row.eeg.name} too, and there are no streams to say where this one "
            "ends. Give its seconds in the column duration."
        )
    break_ = recording.next_break(min(anchor, start))
    available = (break_.time if break_ and recording.epochs else recording.duration) - start
    wanted = row.duration or available
    limits.check("seconds", wanted, limits.TRIAL_SECONDS, "Check the rate, or split the trial.")
    slack = slack_for(wanted)
    if available <= 0 or available + recording.missing_after < wanted - slack:
        raise InputError(
            f"{row.eeg.name} has only {max(available, 0):.6g} s of EEG from the trial's start. "
            "Check duration, eeg_start and eeg_rate, and that the file is not cut short."
        )
    # A break does no harm to a trial that has one label throughout.
    if break_ and break_.time < start + (wanted - slack if row.labels else 0):
        raise InputError(
            f"{row.eeg.name} has a break of unknown length at {break_.time:.3f} s "
            f"({break_.cause}), after which EEG and labels no longer line up. Give each side of it "
            "its own row."
        )
    return min(wanted, available)


def _discontinuity_message(
    row: Row, recording: Recording, break_: Discontinuity, start: float
) -> str:
    found = f"{row.eeg.name} has a break of unknown length at {break_.time:.3f} s ({break_.cause})"
    if break_.time <= start:
        return (
            f"{found}, between the trial's start and the point that eeg_start counts from. Count "
            "from a trigger on the trial's side of it."
        )
    if len(recording.epochs) > 1:
        return (
            f"{found}, {break_.time - start:.3f} s into the trial. Check where it starts, and the "
            "streams' rate. If they are right, end it there with duration "
            f"{break_.time - start:.3f}."
        )
    return (
        f"{found}, {break_.time - start:.3f} s into the trial, after which EEG and sound no longer "
        f"line up. Split the row: end this one with duration {break_.time - start:.3f}, and if you "
        f"know where the sound was then, add one with no trigger, eeg_start {break_.time:.3f} and "
        "that stream_start."
    )


def attention(row: Row, recording: Recording, start: float, duration: float) -> Attention:
    """Return the row's labels, with their onsets in seconds from the trial's ``start``.

    Onsets are refused if the row does not say what they count from and they seem not to fit a trial
    of this ``duration``.
    """
    onsets = row.attention.onsets
    if row.onsets_from == "recording" and row.labels:
        own = sidecars.find(row.eeg).get(events_tsv.EVENTS)
        if onsets and own and own.samefile(row.labels):  # they are timed as its events are
            onsets = tuple(events_tsv.true_times(own, recording, np.array(onsets)).tolist())
    if row.labels and row.onsets_from in ("recording", "streams"):
        if row.onsets_from == "streams" and len(set(row.starts)) > 1:
            raise InputError(
                "its talkers have different starts, so events cannot count from the 'streams'. "
                "Let onsets_from be the 'trial' or the 'recording'."
            )
        origin = (
            start if row.onsets_from == "recording" else (*row.starts, row.stream_start or 0)[0]
        )
        return Attention(tuple(onset - origin for onset in onsets), row.attention.talkers)
    if onsets and row.labels and not row.onsets_from:
        if (row.stream_start or min(row.starts, default=0) > 0) and any(onsets):
            raise InputError(
                "the streams are cut at stream_start, so say whether the events count from the "
                "start of the 'trial', the 'streams' or the 'recording' in the column onsets_from."
            )
        late = onsets[-1] > duration + SLACK
        if start > SLACK and (late or abs(onsets[0] - start) < 0.01):
            raise InputError(
                f"the events that the column attended names run from {onsets[0]:g} to "
                f"{onsets[-1]:g}, and the trial lasts {duration:g} s from {start:g} s. Give onsets "
                "in seconds, and say whether they count from the start of the 'trial' or of the "
                "'recording' in the column onsets_from."
            )
        if late and (onsets[0] > duration or onsets[-1] > 20 * duration):
            raise InputError(
                f"an event's onset is {onsets[-1]:g}, and the trial lasts {duration:g} s. Give "
                "onsets in seconds; if they are, set the column onsets_from to 'trial'."
            )
    return row.attention

"""Making trials from a part of a recording, or from MNE's ``Raw`` and ``Epochs``."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import signature
from numbers import Real
from typing import Any

from aadkit.core import limits
from aadkit.core.arguments import as_list, as_names, check_rate, expect, refuse
from aadkit.core.attention import Array, Attended, Attention
from aadkit.core.channels import MICROVOLTS
from aadkit.core.errors import InputError, error_context
from aadkit.core.lazy import Signal, lazy_column, read_all
from aadkit.core.trial import Trial, are_waveforms, check_streams
from aadkit.io.eeg.channel_types import EYES, pick_channels
from aadkit.io.eeg.raw import from_epochs, from_raw
from aadkit.io.eeg.recording import Recording
from aadkit.io.lengths import SLACK, check_lengths
from aadkit.io.sound_copy import correction, find_copy

_KEYWORDS = {p.name for p in signature(Trial).parameters.values() if p.kind is p.KEYWORD_ONLY}


def channel_details(recording: Recording, picks: Sequence[str]) -> dict[str, Any]:
    """Return a Trial's keywords that describe the ``picks``, or by default the EEG channels."""
    names = pick_channels(recording.channels, recording.non_eeg, picks)
    limits.check("channels", len(names), limits.CHANNELS, "Keep fewer.")
    others = {
        n: recording.non_eeg.get(n, "not chosen") for n in recording.channels if n not in names
    }
    return {
        "channels": names,
        "bads": [name for name in names if name in recording.bads],
        "picked": names if picks else (),
        "positions": {n: recording.positions[n] for n in names if n in recording.positions},
        "left_out": others,
        "unit": MICROVOLTS if recording.resolutions else "",
    }


def eye_channels(
    recording: Recording, picked: Sequence[str], start: float, seconds: float
) -> dict[str, Signal]:
    """Return a Trial's ``eyes``, unread: the eye channels that are neither ``picked`` nor bad.

    Each is (time,), and covers so many ``seconds`` from ``start``.
    """
    taken = {*picked, *recording.bads}
    names = [n for n, kind in recording.non_eeg.items() if kind == EYES and n not in taken]
    if not names:
        return {}
    eyes = recording.lazy_read(names, start, seconds)
    return {name: lazy_column(eyes, n) for n, name in enumerate(names)}


def trial_of_raw(
    raw: Any,
    streams: Sequence[Signal],
    stream_rate: float,
    attended: Attended,
    start: float,
    picks: Sequence[str] | None,
    details: Mapping[str, Any],
) -> Trial:
    """Do the work of ``Trial.from_raw``, which explains the arguments."""
    if not hasattr(raw, "get_channel_types") or not (
        hasattr(raw, "n_times") or hasattr(raw, "events")
    ):
        refuse("raw", raw, "an MNE Raw, or one epoch of MNE Epochs")
    expect("start", start, Real, "seconds, as a number")
    if unknown := set(details) - _KEYWORDS:
        raise InputError(f"A Trial has no {', '.join(unknown)}. See help(aadkit.Trial).")
    if "channels" in details:
        raise InputError("The channels come from the Raw. Choose among them with picks.")
    streams, stream_seconds = check_streams(streams), None
    recording, zero = _recording_of(raw)
    if streams:
        stream_seconds = max(map(len, streams)) / check_rate("stream_rate", stream_rate)
        audio = are_waveforms(streams, stream_rate, details.get("audio"))
        with error_context("The recording"):
            delay = correction(find_copy(recording, zero + start, streams, stream_rate, audio))
        recording = replace(recording, missing_before=max(recording.missing_before, -delay))
        start += delay
    attended = Attention.of(attended)
    timed = bool(streams) or len(attended.onsets) > 1
    found = _excerpt(recording, zero, as_names("picks", picks), start, stream_seconds, timed)
    found["recording"] = next(iter(getattr(raw, "filenames", ())), None) or ""
    found["eeg_start"] = getattr(raw, "first_time", 0.0) + start
    found |= details
    return Trial(streams=streams, stream_rate=stream_rate, attended=attended, **found)


def trials_of_epochs(
    epochs: Any,
    streams: Sequence[Sequence[Array]] | None,
    stream_rate: float,
    attended: Sequence[Attended] | None,
    details: Mapping[str, Any],
) -> list[Trial]:
    """Do the work of ``Trial.from_epochs``, which explains the arguments."""
    if not hasattr(epochs, "events"):
        refuse("epochs", epochs, "MNE Epochs")
    count = len(epochs.drop_bad(verbose="error"))
    takes = "a list with the talkers of each epoch"
    per_epoch = [()] * count if streams is None else as_list("streams", streams, takes)
    labels = [None] * count if attended is None else as_list("attended", attended, "a list")
    if not count == len(per_epoch) == len(labels):
        raise InputError(
            f"There are {count} epochs, and {len(per_epoch)} items in streams and {len(labels)} in "
            "attended. Give one for each epoch that was kept; epochs.selection lists them."
        )
    trials = [
        Trial.from_raw(epochs[n], per_epoch[n], stream_rate, labels[n], **details)
        for n in range(count)
    ]
    if trials and trials[0].has_streams:
        rates = trials[0].eeg_rate, trials[0].stream_rate
        eeg = [float(epochs.times[-1]) + 1 / rates[0] - details.get("start", 0)] * count
        sound = [len(trial.stream_sources[0]) / rates[1] for trial in trials]
        check_lengths(eeg, sound, *rates, remedy="If both are right, crop the longer.")
    return [replace(trial, trial=str(n)) for n, trial in enumerate(trials, 1)]


def _excerpt(
    recording: Recording,
    zero: float,
    picks: Sequence[str],
    start: float,
    seconds: float | None,
    timed: bool,
) -> dict[str, Any]:
    """Return a Trial's keywords for a part of a ``Raw`` or of a single epoch.

    The part lasts so many ``seconds`` from ``start``, which counts from ``zero``, or to the end. If
    it is ``timed``, sound or labels have to line up with it, so it may cross no break.
    """
    with error_context("The recording"):
        details = channel_details(recording, picks)
    if not -recording.missing_before <= zero + start < recording.duration:
        raise InputError(f"start is {start:g} s, outside the {recording.duration:g} s of EEG.")
    seconds = recording.duration - zero - start if seconds is None else seconds
    if timed:
        seconds = _until_discontinuity(recording, zero, zero + start, seconds)
    with error_context("The recording"):
        recording.check_gaps(zero + start, seconds)
    span = zero + start, math.ceil(seconds * recording.rate - 1e-6) / recording.rate
    eyes = eye_channels(recording, details["channels"], *span)
    return details | {
        "eeg": recording.read(details["channels"], *span),
        "eeg_rate": recording.rate,
        "eyes": {name: read_all(samples) for name, samples in eyes.items()},
    }


def _recording_of(raw: Any) -> tuple[Recording, float]:
    """Convert a ``Raw`` or one epoch, and also return the time that users count from."""
    if hasattr(raw, "n_times"):
        return from_raw(raw), 0.0
    if len(raw.events) != 1:
        raise InputError(
            f"These are {len(raw.events)} epochs. Give one, as epochs[0], or use from_epochs."
        )
    recording = from_epochs(raw)
    return recording, recording.epoch(1)[1]


def _until_discontinuity(recording: Recording, zero: float, start: float, seconds: float) -> float:
    """Return the ``seconds`` from ``start``, cut at a break near their end. Refuse any other.

    The error gives the break's time from ``zero``, which is what users count from.
    """
    if not (break_ := recording.next_break(start)):
        return seconds
    if break_.time - start < min(seconds, recording.duration - start) - SLACK:
        raise InputError(
            f"The recording has a break of unknown length at {break_.time - zero:.3f} s "
            f"({break_.cause}), after which EEG and sound no longer line up. End the streams "
            f"after {break_.time - start:.3f} s, and make another Trial of the rest."
        )
    return min(seconds, break_.time - start)

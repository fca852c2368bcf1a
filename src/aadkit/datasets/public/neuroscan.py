"""Trials in a Neuroscan CNT recording, labelled by the listener's own key presses."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import field_validator

from aadkit.core.attention import Attention
from aadkit.core.errors import error_context, reading
from aadkit.core.options import Options
from aadkit.core.progress import log
from aadkit.core.trial import Trial, TrialInfo
from aadkit.datasets.public.continuous import read_both_talkers
from aadkit.io.eeg.cnt import open_neuroscan
from aadkit.io.eeg.excerpts import channel_details
from aadkit.io.eeg.raw import samples_of
from aadkit.io.lengths import SLACK

Event = tuple[float, str]  # seconds, code
_KIND = "a Neuroscan CNT file"
_SEARCH_SECONDS = 0.1  # around an event, in which its step on the Trigger channel is sought


class CntOptions(Options):
    """The option ``sample_bits``, the width of a sample where the header does not settle it."""

    sample_bits: int | None = None

    @field_validator("sample_bits")
    @classmethod
    def _known_width(cls, bits: int | None) -> int | None:
        if bits not in (None, 16, 32):
            raise ValueError("give 16 or 32")
        return bits


@dataclass(frozen=True)
class Span:
    """The part of a recording from one trial's code to the next.

    Attributes
    ----------
    code
        The code that starts it.
    start, stop
        Its ends, in seconds.
    presses
        The (seconds from ``start``, talker) of each key press.
    """

    code: str
    start: float
    stop: float
    presses: tuple[tuple[float, int], ...]


def spans(
    events: Iterable[Event], starts: Collection[str], keys: Mapping[str, int], end: float
) -> list[Span]:
    """Cut a recording into spans.

    Parameters
    ----------
    events
        The (seconds, code) of each event.
    starts
        The codes that start a span.
    keys
        The talker of each key's code.
    end
        The length of the recording in seconds.
    """
    events = sorted(events, key=lambda event: event[0])
    marks = [(time, code) for time, code in events if code in starts]
    stops = [time for time, _ in marks[1:]] + [end]
    pressed = [(time, keys[code]) for time, code in events if code in keys]
    return [
        Span(code, start, stop, tuple((t - start, k) for t, k in pressed if start <= t < stop))
        for (start, code), stop in zip(marks, stops, strict=False)
    ]


def attention_from_presses(presses: Iterable[tuple[float, int]], seconds: float) -> Attention:
    """Turn the (seconds, talker) key presses of a trial of so many ``seconds`` into attention.

    It is unknown until the first press. A repeated key, or one after the trial, says nothing.
    """
    changes: list[tuple[float, int]] = []
    for time, talker in presses:
        if time < seconds and (not changes or talker != changes[-1][1]):
            changes.append((time, talker))
    return Attention.of(changes)


def open_cnt(path: Path, bits: int | None) -> Any:
    """Open a file as an MNE ``Raw`` with no samples loaded. ``bits`` is any known sample width."""
    with reading(path, _KIND, "Unpack it again."):
        return open_neuroscan(path, bits)


def events_of(raw: Any) -> list[Event]:
    """Return the (seconds, code) events. A keypad's codes are text, as ``KeyPad Response 1``."""
    marks = zip(raw.annotations.onset, raw.annotations.description, strict=True)
    return [(float(time), str(code).removeprefix("BAD_")) for time, code in marks]


def _trigger_delay(raw: Any, times: Sequence[float]) -> float:
    """Return the seconds from these events to their trigger edges, or 0 unless most have one."""
    names = [name for name in raw.ch_names if name.casefold() == "trigger"]
    rate, delays = raw.info["sfreq"], []
    for time in times if names else ():
        first = max(0, round((time - _SEARCH_SECONDS) * rate))
        edges = np.diff(raw.get_data(names, first, round((time + _SEARCH_SECONDS) * rate))[0])
        if np.count_nonzero(edges > 0) == 1:
            delays.append(first + int(edges.argmax()) + 1 - round(time * rate))
    if 2 * len(delays) <= len(times):
        return 0.0
    return float(np.round(np.median(delays)) / rate)


def cnt_spans(
    path: Path, bits: int | None, starts: Collection[str], keys: Mapping[str, int]
) -> list[Span]:
    """Return a file's ``spans``, on the clock of its Trigger channel, which is sampled with EEG.

    ``bits`` is as for ``open_cnt``, and ``starts`` and ``keys`` are as for ``spans``.
    """
    raw = open_cnt(path, bits)
    events, rate = events_of(raw), raw.info["sfreq"]
    with reading(path, _KIND, "Unpack it again."):
        delay = _trigger_delay(raw, [time for time, code in events if code in starts])
    if abs(delay) * rate > 1.5:
        log.info("%s: events moved by %+.0f ms to match the Trigger channel.", path, delay * 1e3)
    moved = [(max(0.0, time + delay), code) for time, code in events]
    return spans(moved, starts, keys, raw.n_times / rate)


def read_trial(
    path: Path, bits: int | None, span: Span, audio: Sequence[Path], info: TrialInfo
) -> Trial:
    """Read one trial in microvolts, for as long as its audio lasts.

    Parameters
    ----------
    path, bits
        As for ``open_cnt``.
    span
        Where the trial lies, with its key presses.
    audio
        One stereo file, or a file for each talker.
    info
        The trial's names.
    """
    streams, audio_rate = read_both_talkers(audio)
    audio_seconds = min(map(len, streams)) / audio_rate
    seconds = min(audio_seconds, span.stop - span.start)
    if seconds < audio_seconds - SLACK:
        log.warning(
            "%s: trial %s ends after %.1f of %.1f s.", path, info.trial, seconds, audio_seconds
        )
    recording = replace(samples_of(open_cnt(path, bits)), positions={})
    with reading(path, _KIND, "Unpack it again."), error_context(path):
        details = channel_details(recording, ())
        eeg = recording.read(details["channels"], span.start, seconds)
        labels = attention_from_presses(span.presses, seconds)
        details |= {"audio": True, **asdict(info)}
        return Trial(eeg, recording.rate, streams, audio_rate, labels, **details)

"""Converting MNE's ``Raw`` and ``Epochs`` to recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from threading import Lock
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.io.eeg.recording import Event, Recording, epoched

ANNOTATIONS = "annotations"
_ONE_READER = Lock()  # MNE sets and restores its global log level around each read


def samples_of(raw: Any) -> Recording:
    """Convert a ``Raw`` without its annotations. Samples that are on disk stay there."""

    def fetch(columns: Sequence[int], first: int, stop: int) -> Array:
        with _ONE_READER:
            volts = raw.get_data(list(columns), first, stop, verbose="error")
        return np.asarray(np.multiply(volts.T, 1e6, order="C"))

    return _with_channel_info(
        Recording(raw.info["sfreq"], raw.n_times, tuple(raw.ch_names), fetch), raw
    )


def from_raw(raw: Any) -> Recording:
    """Convert a ``Raw``, with its annotations as events."""
    recording = samples_of(raw)
    last = recording.duration - 1 / recording.rate
    return recording.with_events(events_of(raw.annotations, raw.first_time, last))


def events_of(annotations: Any, origin: float = 0.0, end: float = np.inf) -> Iterator[Event]:
    """Yield MNE's ``Annotations`` as events, in seconds from ``origin``.

    A ``Raw`` crops them at its last sample, the ``end``. A boundary that reaches there no longer
    has the length of its cut, and is given none.
    """
    parts = (annotations.onset, annotations.description, np.nan_to_num(annotations.duration))
    for onset, text, duration in zip(*parts, strict=True):
        event = Event(float(onset - origin), (str(text),), ANNOTATIONS, float(duration))
        is_cut = event.text == "boundary" and event.time + event.duration > end
        yield event._replace(duration=0.0) if is_cut else event


def epochs_of(epochs: Any) -> Recording:
    """Lay ``Epochs`` end to end as one recording, without their events."""
    volts = epochs.get_data(verbose="error")
    samples = 1e6 * np.hstack(list(volts)).T
    recording = _with_channel_info(
        Recording.of(samples, epochs.info["sfreq"], epochs.ch_names), epochs
    )
    firsts = range(0, len(samples), volts.shape[2])
    return epoched(recording, firsts, [float(epochs.times[0])] * len(firsts))


def from_epochs(epochs: Any) -> Recording:
    """Lay ``Epochs`` end to end as one recording, each with its event at its own time 0."""
    recording, names = epochs_of(epochs), {code: name for name, code in epochs.event_id.items()}
    codes = zip(recording.zeros, epochs.events[:, 2], strict=True)
    events = [Event(t, (names[c], str(c)), "epochs") for t, c in codes]
    return recording.with_events([*events, *_epoch_annotations(epochs, recording)])


def _epoch_annotations(epochs: Any, recording: Recording) -> Iterator[Event]:
    """Yield the breaks and the bad spans that the epochs kept from their ``Raw``."""
    edges = [*(edge for edge, _ in recording.epochs or [(0.0, 0.0)]), recording.duration]
    notes = epochs.get_annotations_per_epoch()
    for zero, (edge, end), own in zip(recording.zeros, pairwise(edges), notes, strict=True):
        for onset, duration, text in own:
            event = Event(float(zero + onset), (str(text),), ANNOTATIONS, float(duration))
            if event.is_discontinuity and edge < event.time < end:
                yield event
            elif event.is_bad and not event.is_discontinuity:
                start, stop = max(edge, event.time), min(end, event.time + event.duration)
                yield event._replace(time=start, duration=max(0.0, stop - start))


def _with_channel_info(recording: Recording, source: Any) -> Recording:
    channels = source.info["chs"]
    placed = (c for c in channels if np.isfinite(c["loc"][:3]).all() and c["loc"][:3].any())
    return replace(
        recording,
        types=tuple(source.get_channel_types()),
        bads=tuple(source.info["bads"]),
        positions={c["ch_name"]: tuple(c["loc"][:3].tolist()) for c in placed},
        resolutions={c["ch_name"]: 1e6 * c["cal"] * c["range"] or 1.0 for c in channels},
    )

"""Comparing the durations in a BIDS events.tsv with the lengths of the trials' streams."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.io.eeg.events_tsv import timed_rows
from aadkit.io.eeg.formats import open_eeg
from aadkit.io.lengths import SLACK, rate_errors, stretch_of, usual_tail
from aadkit.io.tables import Table

MIN_TRIAL_SECONDS = 5.0  # an event that lasts less marks a moment, and not a whole trial
PRECISION = 0.02  # seconds, of a table's times


def durations(
    path: Path,
    table: Table,
    rows: Sequence[int],
    lengths: Array,
    chosen: str | None,
    rate: float | None,
) -> Array:
    """Return the (trial,) seconds that the events give, with 0 where the streams' length counts.

    The events count if they agree with the streams, or if the sound was stopped early.

    Parameters
    ----------
    path, table, rows
        The recording, its events, and the row that starts each trial.
    lengths : (trial,)
        The seconds of each trial's streams, or 0 if that is unknown.
    chosen
        "events" or "streams", if the user has said which counts.
    rate
        The sampling rate in Hz that the user gave for the streams, if any.
    """
    stated = np.array([table.number(row, "duration") or 0.0 for row in rows])
    in_milliseconds = np.abs(stated / 1000 - lengths) < 5 * PRECISION
    stated[(stated < MIN_TRIAL_SECONDS) | in_milliseconds | (chosen == "streams")] = 0
    if chosen or not len(both := np.flatnonzero(stated * lengths)):
        return stated
    events, streams, compared = stated[both], lengths[both], [rows[n] for n in both.tolist()]
    stretch = stretch_of(events, streams, rate_errors(rate, None), PRECISION, may_lag=False)
    wrong = (stretch not in (0, 1)) | (events > streams + SLACK)
    if not wrong.any() and (short := events < streams - usual_tail(events)).any():
        wrong = short & ~_were_stopped(path, table, compared, events, streams)
    if wrong.any():
        n = int(wrong.argmax())
        raise InputError(
            f"row {compared[n]} has the duration {events[n]:g} s, and its stream lasts "
            f"{streams[n]:.6g} s. Check the unit of that column, and any stream_rate. Then say "
            "which of them counts, with --reader duration=events or duration=streams."
        )
    return stated


def _were_stopped(
    path: Path, table: Table, rows: Sequence[int], events: Array, streams: Array
) -> Array:
    """Tell for each trial whether an event ends it, or there is no room for whole streams.

    The ``events``' durations and the ``streams``' lengths are (trial,) seconds.
    """
    onsets = timed_rows(table)
    starts = np.array([onsets[row] for row in rows])
    apart = np.abs(np.array(list(onsets.values())) - (starts + events)[:, None])
    nexts = np.r_[starts[1:], open_eeg(path).duration]
    return np.asarray((apart < SLACK / 4).any(axis=1) | (starts + streams > nexts + SLACK).any())

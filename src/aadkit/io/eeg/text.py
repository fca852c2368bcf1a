"""Reading EEG from a text table with a row for each sample, timed by its clock and its counter."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from aadkit.core import limits
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import log
from aadkit.core.series import runs_of
from aadkit.io.eeg.channel_types import TRIGGER, named_kind, words
from aadkit.io.eeg.recording import Discontinuity, Event, Recording, Source, epoched
from aadkit.io.eeg.text_layout import find_layout
from aadkit.io.eeg.timestamps import dropped_from_counts, regularise

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".asc")
_TIME = re.compile(r"(?<![a-z])(time|timestamps?|latency|elapsed)(?![a-z])|^(t|sec|seconds)$")
_UNITS = {1e-3: r"\b(ms|msec|milliseconds)\b", 1e-6: r"\b([uμ]s|usec|microseconds)\b"}
_TIME_OF_DAY = r"(\d\d?):(\d\d):(\d\d(?:\.\d+)?)"
_MIN_RATE, _MAX_RATE = 16.0, 8192.0  # Hz that a column of times may show
_MAX_ODD_MODULUS = 1024  # a counter that starts over later than this, at no power of two, was reset
_MAX_BLANK_ROWS = 2  # in a run, as a spreadsheet may leave them; more stand for lost samples


class _Counter(NamedTuple):
    """A column that counts the samples.

    Attributes
    ----------
    counts : (sample,)
        Each sample's unwrapped number.
    modulus
        The number of samples after which the column wraps, or 1 if it does not.
    resets
        The samples at which it was reset.
    """

    name: str
    counts: Array
    modulus: int
    resets: list[int]


def read(source: Source) -> Recording:
    """Read a table whose rate is in a line above it, follows from its times, or is given."""
    with error_context(source.origin):
        layout = find_layout(source.path)
        limits.check("columns", len(layout.names), 2 * limits.CHANNELS, "Give a row a sample.")
        table, bare = layout.cells()
        texts = [name for name in table if layout.is_text(table[name])]
        annotations = table[[name for name in texts if named_kind(name) == TRIGGER]]
        signals = table[[name for name in table if name not in texts and not named_kind(name)]]
        only_event = (annotations.notna().any(axis=1) & signals.isna().all(axis=1)).to_numpy()
        kept, rate = ~(bare | only_event), layout.rate or source.rate
        clock = _find_clock(table[kept], texts, rate)
        counter = _find_counter(table[kept].drop(columns=texts))
        if not clock and not counter:
            kept |= _lost_rows(source, bare)
        recording = _timed_recording(table[kept].drop(columns=texts), rate, clock, counter)
    times = (np.cumsum(kept) - kept) / recording.rate
    return recording.with_events(
        Event(float(times[row]), (str(text).strip(),), name)
        for name in annotations
        for row, text in enumerate(annotations[name])
        if pd.notna(text)
    )


def _lost_rows(source: Source, bare: Array) -> Array:
    """Return a (row,) mask of the blank rows that stand for missing samples.

    A blank row is how pandas writes a missing sample, but also how a spreadsheet writes an empty
    row. So only longer runs count.
    """
    lost = np.zeros_like(bare)
    inner = [(first, stop) for first, stop in runs_of(bare) if first > 0 and stop < len(bare)]
    for first, stop in inner:
        lost[first:stop] = stop - first > _MAX_BLANK_ROWS
    if inner:
        log.warning(
            "%s has empty rows among its samples. Runs of over %d count as missing samples, and "
            "shorter ones are skipped. To be sure, write NaN for a sample that is missing.",
            *(source.origin, _MAX_BLANK_ROWS),
        )
    return lost


def _timed_recording(
    values: pd.DataFrame,
    rate: float | None,
    clock: tuple[str, Array] | None,
    counter: _Counter | None,
) -> Recording:
    """Make a recording, with dropped samples where the counter or the clock shows them."""
    dropped_samples, resets, name = {}, [], ""
    if counter:
        name = counter.name
        dropped_samples = dropped_from_counts(counter.counts)
        resets = counter.resets
    if clock:
        name, stamps = clock
        counts, modulus = (counter.counts, counter.modulus) if counter and not resets else (None, 1)
        axis = regularise(stamps, rate or 0, counts, modulus)
        if rate and abs(axis.rate - rate) > 0.01 * rate:
            raise InputError(
                f"its rate is given as {rate:g} Hz, and its column {name} shows {axis.rate:g} Hz. "
                "Either could be wrong: correct one."
            )
        rate, dropped_samples, resets = axis.rate, axis.dropped_samples, axis.resets
    if not rate or rate < _MIN_RATE:
        raise InputError(
            "it states no sampling rate, and has no column of seconds. Give its rate in a "
            "manifest's column eeg_rate, or to inspect it, with --reader eeg_rate=HZ."
        )
    recording = replace(
        Recording.of(values.to_numpy(float), rate, list(values)),
        types=tuple("counter" if _is_increasing(values[column]) else "" for column in values),
        dropped_samples=dropped_samples,
    )
    starts = clock[1][[0, *resets]].tolist() if clock else [np.inf]
    if max(starts) <= 0:  # each piece has its own time 0
        return epoched(recording, [0, *resets], starts)
    discontinuities = tuple(Discontinuity(n / rate, f"its column {name} jumps") for n in resets)
    return epoched(replace(recording, discontinuities=discontinuities), [0], [min(starts[0], 0.0)])


def _is_increasing(column: pd.Series) -> bool:
    """Tell whether a column goes up and hardly ever down, as no EEG does."""
    steps = column.diff()
    return bool((steps > 0).sum() > max(8, 9 * (steps < 0).sum()))


def _find_counter(values: pd.DataFrame) -> _Counter | None:
    """Find the column that counts the samples, or packets of equally many."""
    names = (
        str(name) for name in values if _is_increasing(values[name]) and not _is_time(values[name])
    )
    counters = filter(None, (_as_counter(name, values[name].to_numpy()) for name in names))
    # A plain index of the rows shows no loss, and may stand before a counter that does.
    return max(counters, key=lambda c: (c.counts[-1], len(c.resets), c.modulus), default=None)


def _as_counter(name: str, column: Array) -> _Counter | None:
    steps = np.diff(column)
    moves = np.flatnonzero(steps)
    step, size = np.median(steps[moves]), int(np.median(np.diff(moves)))
    even = min(np.isclose(steps[moves], step).mean(), np.mean(np.diff(moves) == size)) >= 0.9
    if not even or not np.isfinite(steps).all() or (size > 1 and "pack" not in words(name)):
        return None
    modulus = round(np.ptp(column) / step) + 1
    cyclic = bool((steps < 0).any()) and (modulus <= _MAX_ODD_MODULUS or modulus.bit_count() == 1)
    skipped = np.rint(steps / step) - 1
    lost = np.where(steps != 0, skipped % modulus if cyclic else np.maximum(skipped, 0), 0)
    lost[0] = 0  # OpenBCI's first row is zeros, whatever number comes next
    counts = np.r_[0, np.cumsum(1 + size * lost)].astype(int)
    resets = [] if cyclic else (np.flatnonzero(steps < 0) + 1).tolist()
    return _Counter(name, counts, size * modulus if cyclic else 1, resets)


def _is_time(column: pd.Series) -> bool:
    """Tell whether a column holds Unix time, or is named as time and does not just count."""
    name, usual = words(str(column.name)), column.median()
    if any(1e9 < usual / 1000**n < 4e9 for n in range(4)) and column.std() < usual / 1000:
        return True
    has_unit = any(re.search(unit, name) for unit in _UNITS.values())
    return bool(_TIME.search(name)) and (has_unit or column.diff().median() != 1)


def _find_clock(
    table: pd.DataFrame, texts: list[str], rate: float | None
) -> tuple[str, Array] | None:
    """Return the name and the seconds of the first column of times, with numbers before dates."""
    for name in table.columns.difference(texts, sort=False):
        if table[name].nunique() > 2 and _is_time(table[name]):
            return name, _seconds(table[name].ffill().bfill(), rate)
    for name in texts:
        parts = table[name].astype(str).str.extract(_TIME_OF_DAY).astype(float)
        if parts[0].notna().mean() > 0.9 and parts[2].nunique() > 2:
            seconds = parts.ffill().bfill().to_numpy() @ [3600, 60, 1]
            return name, np.unwrap(seconds, period=12 * 3600)
    return None


def _seconds(column: pd.Series, rate: float | None) -> Array:
    """Convert a column of times to seconds, by the unit in its name or one that suits the rate."""
    times, name = column.to_numpy(float), words(str(column.name))
    if unit := next((u for u, pattern in _UNITS.items() if re.search(pattern, name)), None):
        return np.asarray(times * unit)
    period = np.ptp(times) / len(times)
    if rate:
        return np.asarray(times / 1000 ** max(0, round(np.log10(period * rate) / 3)))
    units = (1000**n for n in range(4) if _MIN_RATE <= 1000**n / period <= _MAX_RATE)
    return np.asarray(times / next(units, 1))

"""AASD's processed files: the struct ``EEG_new``, with trials already cut."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context, reading
from aadkit.core.trial import Trial, TrialInfo
from aadkit.datasets.public.continuous import abridged, read_talkers
from aadkit.datasets.public.neuroscan import attention_from_presses
from aadkit.io.lengths import SLACK
from aadkit.io.mat import read_cached, read_mat

_PROCESSED_RATE = 128.0  # Hz, as published
_EVENT_COLUMNS = 5  # code, latency, original event number, duration, trial


@dataclass(frozen=True)
class _Epoch:
    """Trial ``index`` from 0. ``start`` is a sample of it, and ``presses`` count from there."""

    index: int
    code: str
    start: int
    presses: tuple[tuple[float, int], ...]


def _number(entry: Any) -> float:
    """Entries may be text. What is no number, such as ``boundary``, is NaN."""
    try:
        return float(np.asarray(entry).item())
    except ValueError:
        return np.nan


def _event_table(event: Any) -> Array:
    """(event, 3): code, latency from 1, and trial from 1."""
    if isinstance(event, Mapping):  # a struct array, by field
        fields = ("type", "latency", "epoch")
        order = list(event)
        names = fields if set(fields) <= set(order) else (order[0], order[1], order[-1])
        rows = list(zip(*(event[name] for name in names), strict=True))
    elif all(np.size(entry) <= 1 for entry in event):  # v7.3 cells come column after column
        count = len(event) // _EVENT_COLUMNS
        rows = list(zip(event[:count], event[count : 2 * count], event[-count:], strict=True))
    else:
        rows = [(code, latency, trial) for code, latency, _, _, trial in event]
    return np.array([[_number(entry) for entry in row] for row in rows]).reshape(-1, 3)


def _contents(path: Path) -> tuple[Array, Array]:
    """The EEG (channel, time, trial) and the event table."""
    with reading(path, "a processed AASD file, with EEG_new.data and .event", "Unpack it again."):
        struct = read_mat(path, ["EEG_new"])["EEG_new"]
        data, table = np.atleast_3d(struct["data"]), _event_table(struct["event"])
    return data, table[~np.isnan(table[:, 0])]


def _list_epochs(path: Path, starts: Collection[str], keys: Mapping[str, int]) -> list[_Epoch]:
    """The trials of a file in recording order. Each must have one of the codes ``starts``."""
    data, table = _contents(path)
    _, length, count = data.shape
    codes, latency, trial = table[:, 0], table[:, 1] - 1, table[:, 2] - 1
    if (latency > length).any():  # EEGLAB's own way: counted through the trials end to end
        latency = latency - trial * length
    if not ((latency >= -1) & (latency <= length) & np.isin(trial, range(count))).all():
        raise InputError(
            f"{path} has events outside its {count} trials of {length} samples. EEG_new.data "
            "must be channel × time × trial, with latencies in samples. Use the published file."
        )
    found = []
    for index in range(count):
        own = sorted((float(latency[i]), f"{codes[i]:g}") for i in np.flatnonzero(trial == index))
        marks = [(time, code) for time, code in own if code in starts]
        if len({code for _, code in marks}) != 1:
            raise InputError(
                f"{path}: trial {index + 1} has the codes {abridged(code for _, code in own)}, and "
                "exactly one must name its audio. Use the original EEG (--reader form=original)."
            )
        start = max(0, round(marks[0][0]))
        presses = tuple((t - start, keys[code]) for t, code in own if code in keys and t >= start)
        found.append(_Epoch(index, marks[0][1], start, presses))
    return found


def _read_epoch(
    path: Path, rate: float | None, epoch: _Epoch, audio: Path, info: TrialInfo
) -> Trial:
    """One trial. The file states no rate to rely on, so it is checked against the audio."""
    streams, audio_rate = read_talkers([audio])
    with reading(path, "a processed AASD file"):
        data = np.atleast_3d(read_cached(path, "EEG_new")["EEG_new"]["data"])
        eeg = data[:, epoch.start :, epoch.index].T.copy()
    audio_seconds = len(streams[0]) / audio_rate
    if rate is None and abs(len(eeg) / _PROCESSED_RATE - audio_seconds) > SLACK:
        raise InputError(
            f"{path} has trials of {len(eeg) / _PROCESSED_RATE:g} s at the published "
            f"{_PROCESSED_RATE:g} Hz, but {audio} lasts {audio_seconds:g} s. If both are whole, "
            f"try --reader rate={len(eeg) / audio_seconds:.0f}."
        )
    rate = rate or _PROCESSED_RATE
    attended = attention_from_presses(
        ((t / rate, k) for t, k in epoch.presses), min(audio_seconds, len(eeg) / rate)
    )
    with error_context(path):
        return Trial(eeg, rate, streams, audio_rate, attended, audio=True, **asdict(info))

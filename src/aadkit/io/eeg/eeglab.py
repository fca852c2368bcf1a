"""Reading EEGLAB sets, continuous or epoched.

MNE drops their time axis and cuts their boundary events short, so those are read here.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.errors import InputError
from aadkit.io import mat
from aadkit.io.eeg.channel_types import named_kind, unique_names
from aadkit.io.eeg.raw import epochs_of, samples_of
from aadkit.io.eeg.recording import Event, Recording, Source, epoched, is_response

_NUMERIC_BOUNDARY = "-99"  # stands for "boundary" where the event types are numbers


def read(source: Source) -> Recording:
    """Read a continuous set with its cuts as dropped samples, or a set's epochs end to end."""
    import mne

    found = mat.read_mat(source.path, ["EEG", "trials", "xmin", "xmax", "event", "chanlocs"])
    fields = found.get("EEG", found)
    count = int(mat.number(fields.get("trials", 1)))
    if count > 1:
        events = np.c_[np.arange(count), np.zeros(count, int), np.ones(count, int)]
        recording = epochs_of(mne.read_epochs_eeglab(source.path, events, {"": 1}, verbose="error"))
    else:
        recording = _continuous(source.path)
        recording = epoched(recording, [0], [mat.number(fields.get("xmin", 0))])
    _check_rate(source, recording, fields, count)
    if stated := [
        mat.text(item.get("type")) for item in _struct_array(fields, "chanlocs", "labels")
    ]:
        # MNE takes a type that it does not know, such as Audio, for EEG.
        pairs = zip(stated, recording.types, strict=True)
        recording = replace(recording, types=tuple(a if named_kind(a) else b for a, b in pairs))
    return recording.with_events(_events(fields, recording.rate))


def _continuous(path: Path) -> Recording:
    """Open a continuous set. MNE refuses one that names its data file with .FDT in upper case."""
    import mne

    try:
        return samples_of(mne.io.read_raw_eeglab(path, verbose="error"))
    except ValueError as error:
        if "'.fdt' instead" not in str(error).casefold():
            raise
    fields = (found := mat.read_mat(path)).get("EEG", found)
    labels = [mat.text(item["labels"]) for item in _struct_array(fields, "chanlocs", "labels")]
    names = unique_names(labels or [""] * int(mat.number(fields["nbchan"])))
    samples = np.fromfile(path.with_suffix(".fdt"), "<f4").reshape(-1, len(names))
    recording = Recording.of(samples, mat.number(fields["srate"]), names)
    return replace(recording, types=("",) * len(names), resolutions=dict.fromkeys(names, 1.0))


def _check_rate(
    source: Source, recording: Recording, fields: Mapping[str, Any], count: int
) -> None:
    """Refuse a set whose rate is not that of its time axis, in each of its ``count`` epochs."""
    stated = _number(fields.get("xmax")) - _number(fields.get("xmin"))
    seconds = (recording.length / max(count, 1) - 1) / recording.rate
    if stated > 0 and abs(stated - seconds) > 0.01 * seconds + 2 / recording.rate:
        raise InputError(
            f"{source.origin}: its samples last {seconds:g} s at its srate of {recording.rate:g} "
            f"Hz, and xmin to xmax is {stated:g} s. Correct one, and save it again."
        )


def _struct_array(fields: Mapping[str, Any], name: str, key: str) -> list[Mapping[str, Any]]:
    value = fields.get(name)
    is_struct = isinstance(value, list) or (isinstance(value, dict) and key in value)
    return mat.structs(value, key) if is_struct else []


def _events(fields: Mapping[str, Any], rate: float) -> Iterator[Event]:
    for item in _struct_array(fields, "event", "latency"):
        name, latency = mat.text(item.get("type")), _number(item["latency"])
        name = "boundary" if name == _NUMERIC_BOUNDARY else name
        if is_response(mat.text(item.get("code"))):  # the type of an imported BrainVision marker
            name = f"Response/{name}"
        samples = float(np.nan_to_num(_number(item.get("duration"))))
        # A cut lies between two samples. An imported BrainVision segment lies on one, and lasts 1.
        if name == "boundary" and samples <= 1 and latency.is_integer():
            samples = 0
        if math.isfinite(latency):
            yield Event((latency - 1) / rate, (name,), "events", samples / rate)


def _number(value: Any) -> float:
    return math.nan if value is None or np.size(value) != 1 else mat.number(value)

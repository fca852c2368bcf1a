"""Reading FieldTrip's raw structure, which has one or more trials, each with its own time axis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from aadkit.core.arguments import check_rate
from aadkit.core.attention import Array
from aadkit.core.errors import InputError, error_context
from aadkit.io import mat
from aadkit.io.eeg.channel_types import named_kind, unique_names
from aadkit.io.eeg.recording import Discontinuity, Event, Recording, Source, epoched
from aadkit.io.eeg.timestamps import regularise


def read(source: Source) -> Recording:
    """Read the trials end to end.

    The first column of ``trialinfo`` becomes an event at each trial's time 0.
    """
    variables = mat.read_mat(source.path)  # saved with -struct, they are the fields
    structs = [value for value in (variables, *variables.values()) if isinstance(value, dict)]
    found = [struct for struct in structs if {"trial", "label"} <= set(struct)]
    with error_context(source.origin):
        if len(found) != 1:
            raise InputError(
                "this is not one FieldTrip recording. For a public dataset or CND, give its whole "
                "folder; otherwise save the EEG as .npy, EDF or EEGLAB."
            )
        return _recording(found[0], source.rate)


def _recording(data: Mapping[str, Any], given: float | None) -> Recording:
    names = unique_names(mat.texts(data["label"]))
    trials = [np.atleast_2d(trial).T for trial in mat.cells(data["trial"])]
    if trials[0].ndim != 2 or {trial.shape[1] for trial in trials} != {len(names)}:
        raise InputError(f"its trials are not {len(names)} channels × time. Save raw data.")
    stated = mat.number(data["fsample"]) if np.size(data.get("fsample", [])) else None
    times = [np.ravel(time) for time in mat.cells(data.get("time", [])) if np.size(time)]
    rate = _rate(stated, times) or given
    if not rate:
        raise InputError("it has neither fsample nor time. Give its rate in the column eeg_rate.")
    times = times or [np.arange(len(trial)) / rate for trial in trials]
    if list(map(len, times)) != list(map(len, trials)):
        raise InputError("its trials and their time axes differ in length. Save it again.")
    firsts = np.cumsum([0, *map(len, trials[:-1])]).tolist()
    dropped_samples, discontinuities = dict[int, int](), list[Discontinuity]()
    for first, time in zip(firsts, times, strict=True):
        axis = regularise(time, rate)
        dropped_samples |= {first + n: count for n, count in axis.dropped_samples.items()}
        discontinuities += [
            Discontinuity((first + n) / rate, "its time axis steps back") for n in axis.resets
        ]
    recording = replace(
        Recording.of(np.concatenate(trials), rate, names),
        types=_types(data.get("hdr"), names),
        dropped_samples=dropped_samples,
        discontinuities=tuple(discontinuities),
    )
    recording = epoched(recording, firsts, [float(time[0]) for time in times])
    if not np.size(data.get("trialinfo", [])) or isinstance(data["trialinfo"], dict | list):
        return recording
    codes = mat.texts(np.reshape(data["trialinfo"], (len(trials), -1))[:, 0])
    pairs = zip(recording.zeros, codes, strict=True)
    return recording.with_events(Event(zero, (code,), "trialinfo") for zero, code in pairs)


def _types(header: Any, names: list[str]) -> tuple[str, ...]:
    """Return the header's channel types that are known words. Most readers write "unknown"."""
    stated = {}
    if isinstance(header, dict) and {"label", "chantype"} <= set(header):
        pairs = zip(mat.texts(header["label"]), mat.texts(header["chantype"]), strict=False)
        stated = {name: kind for name, kind in pairs if named_kind(kind)}
    return tuple(stated.get(name, "meg" if name.startswith("MEG") else "") for name in names)


def _rate(stated: float | None, times: list[Array]) -> float | None:
    if not times:
        return stated and check_rate("fsample", stated)
    measured = check_rate("the rate of its time axis", regularise(times[0], 0).rate)
    if stated and abs(stated - measured) > 0.01 * measured:
        raise InputError(
            f"fsample says {stated:g} Hz, and its time axis {measured:g} Hz. Either could be "
            "wrong: correct one, and save it again."
        )
    return stated or measured

"""The preprocessed DTU dataset.

Its files put the attended talker first, and the trials that are read put the male talker first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.arguments import check_rate
from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.core.progress import with_progress
from aadkit.core.study import Entry
from aadkit.core.trial import Trial, TrialInfo
from aadkit.datasets.public import signals
from aadkit.datasets.public.reader import Reader
from aadkit.io import mat

_FILES = r"S\d+_data_preproc\.mat"
_RAW_FILES = r"S\d+\.mat"  # KUL uses the same names, with other variables


def _recognise(files: Sequence[Path]) -> bool:
    return bool(mat.named(files, _FILES)) or mat.any_holds(files, _RAW_FILES, lambda v: "data" in v)


def _subject(path: Path) -> str:
    return path.name.partition("_")[0].upper()


def _entries(files: Sequence[Path], _options: Options) -> list[Entry]:
    listeners = mat.by_listener(mat.named(files, _FILES), _subject)
    if not listeners:
        raise InputError(
            f"{mat.named(files, _RAW_FILES)[0]} is a raw DTU recording, whose labels are in a "
            "MATLAB table that cannot be read here. Use DATA_preproc.zip from the same record: "
            "aadkit download dtu"
        )
    paths = with_progress(listeners.values(), "Listing listeners")
    return [entry for path in paths for entry in _listener_entries(path)]


def _listener_entries(path: Path) -> list[Entry]:
    found, entries = mat.read_cached(path, "data"), []
    with mat.layout_errors(path, "DTU"):
        data = found["data"]
        events = data["event"]["eeg"]
        values = [e["value"] for e in events] if isinstance(events, list) else events["value"]
        trials = zip(
            mat.texts(values), mat.cells(data["eeg"]), mat.cells(data["wavB"]), strict=True
        )
        for index, (sex, _, ignored) in enumerate(trials):
            if not np.size(ignored):  # a single talker
                continue
            if sex not in ("1", "2"):
                raise ValueError(f"trial {index + 1} has the event {sex!r}, not 1 or 2")
            info = TrialInfo(_subject(path), str(index + 1), speakers="male+female")
            entries.append(Entry(info, partial(_read, path, index, info, int(sex) - 1)))
    return entries


def _read(path: Path, index: int, info: TrialInfo, attended: int) -> Trial:
    found = mat.read_cached(path, "data")
    with mat.layout_errors(f"{path}, trial {info.trial}", "DTU"):
        data = found["data"]
        rates = {name: check_rate(name, mat.number(fs)) for name, fs in data["fsample"].items()}
        rate = rates.get("wavA", rates["eeg"])
        if rates.get("wavB", rate) != rate:
            raise ValueError("wavA and wavB differ in rate")
        samples = mat.columns(mat.cells(data["eeg"])[index])
        eeg, channels = signals.scalp_channels(samples, _labels(data, index), 2)
        streams = [
            signals.crop_to_eeg(
                mat.columns(mat.cells(data[name])[index]), rate, eeg, rates["eeg"], name
            )
            for name in (("wavB", "wavA") if attended else ("wavA", "wavB"))
        ]
        details = {**channels, "audio": False, **asdict(info)}
        return Trial(eeg, rates["eeg"], streams, rate, attended, **details)


def _labels(data: Mapping[str, Any], index: int) -> list[str]:
    labels = data.get("dim", {}).get("chan", {}).get("eeg", [])
    each_trial = isinstance(labels, list) and labels and isinstance(labels[0], list)
    return mat.texts(labels[index] if each_trial else labels)


READER = Reader(Options, _recognise, _entries, _FILES, _subject)

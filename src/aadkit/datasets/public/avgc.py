"""AV-GC-AAD, in which the talkers swap sides halfway and the listener stays with the same one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from aadkit.core.arguments import check_rate
from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.options import Options
from aadkit.core.progress import log
from aadkit.core.study import Entry
from aadkit.core.trial import Trial, TrialInfo
from aadkit.datasets.public import signals
from aadkit.datasets.public.reader import Reader
from aadkit.io import mat

_NAME = "AV-GC-AAD"
_FILES = r".*sub\d+.*\.mat"
_SWAP_SECONDS = 300.0
# Both come from one third-party audit, so the first is confirmed and the second only reported.
_NEARLY_FLAT = {"sub03": ("P1", "PO3"), "sub16": ("P1",)}
_MISTIMED = ("sub04", "MovingTargetNoise2")


class AvgcOptions(Options):
    """The options of the AV-GC-AAD reader.

    Attributes
    ----------
    view
        Whether a stream follows a side or a talker.
    order
        Whether trials are listed as in the file or as they were recorded.
    """

    view: Literal["side", "talker"] = "side"
    order: Literal["file", "recorded"] = "file"


def _recognise(files: Sequence[Path]) -> bool:
    published = mat.named(files, r".*AV-GC-AAD-sub\d+.*\.mat")
    return bool(published) or mat.any_holds(files, _FILES, lambda names: "initAttention" in names)


def _subject(path: Path) -> str:
    return str(re.findall(r"sub\d+", path.name.lower())[-1])


def _entries(files: Sequence[Path], options: AvgcOptions) -> list[Entry]:
    listeners = mat.by_listener(mat.named(files, _FILES), _subject)
    return [entry for path in listeners.values() for entry in _listener_entries(path, options)]


def _listener_entries(path: Path, options: AvgcOptions) -> list[Entry]:
    found = mat.read_mat(path, ["conditionID", "initAttention", "randomization", "metadata"])
    with mat.layout_errors(path, _NAME):
        names = [_condition(name) for name in mat.texts(found["conditionID"])]
        if len(set(names)) < len(names):
            raise ValueError(f"conditionID repeats a trial: {', '.join(names)}")
        sides = [signals.side(s, "initAttention") for s in mat.texts(found["initAttention"])]
        plans = _randomizations(found.get("randomization", []), names)
        metadata = mat.structs(found.get("metadata", []), "FileHeader")
        headers = [item["FileHeader"] for item in metadata] or [{}]
        headers *= len(names) if len(headers) == 1 else 1
        entries = []
        for k, (name, first, plan, header) in enumerate(
            zip(names, sides, plans, headers, strict=True)
        ):
            info = TrialInfo(_subject(path), name, _podcasts(plan), "", name.rstrip("0123456789"))
            _warn(info, plan, first)
            swaps = _swap_times(plan) if options.view == "side" else ()
            labels = tuple(signals.header_labels(header))
            entries.append(Entry(info, partial(_read, path, k, info, first, swaps, labels)))
        if options.order == "recorded":
            times = [mat.text(header["DateTime"]) for header in headers]
            return [entries[k] for k in np.argsort(times, kind="stable")]
        return entries


def _condition(value: Any) -> str:
    """Return a condition's name as the files give it: FixedVideo for the paper's StaticVideo."""
    return mat.text(value).replace("StaticVideo", "FixedVideo")


def _randomizations(randomization: Any, names: Sequence[str]) -> list[Mapping[str, Any]]:
    """Return each trial's entry of ``randomization``, which has an order of its own."""
    key = "conditionID" if "conditionID" in randomization else "switch_times"
    plans = mat.structs(randomization, key)
    if plans and all("conditionID" in plan for plan in plans):
        by_name = {_condition(plan["conditionID"]): plan for plan in plans}
        return [by_name[name] for name in names]
    # Nothing ties an entry to a trial, so only what all entries share can be used.
    if len({_swap_times(plan) for plan in plans}) > 1:
        raise ValueError("randomization has differing switch_times and no conditionID")
    return [{"switch_times": _swap_times(plans[0])} if plans else {}] * len(names)


def _swap_times(plan: Mapping[str, Any]) -> tuple[float, ...]:
    return tuple(sorted(float(t) for t in np.ravel(plan.get("switch_times", _SWAP_SECONDS))))


def _podcasts(plan: Mapping[str, Any]) -> str:
    names = (mat.text(plan.get(side)).removesuffix(".wav") for side in ("left", "right"))
    return "+".join(sorted(name.replace("+", "_") for name in names if name))


def _warn(info: TrialInfo, plan: Mapping[str, Any], first: int) -> None:
    if signals.side(plan.get("first_attended_side", "LR"[first]), "first_attended_side") != first:
        log.warning("%s: randomization disagrees with initAttention, which is used.", info)
    if (info.subject, info.trial) == _MISTIMED:
        log.warning("%s: its EEG and audio are reported to be about 1 s apart.", info)


def _read(
    path: Path,
    index: int,
    info: TrialInfo,
    first: int,
    swaps: Sequence[float],
    labels: Sequence[str],
) -> Trial:
    found = mat.read_cached(path, "data", "fs", "stimulus")
    with mat.layout_errors(f"{path}, trial {info.trial}", _NAME):
        rate = check_rate("fs", mat.number(found["fs"]))
        eeg, channels = signals.scalp_channels(
            mat.columns(mat.cells(found["data"])[index]), labels, 4
        )
        envelopes = [
            signals.crop_to_eeg(
                mat.columns(mat.cells(found["stimulus"][name])[index]), rate, eeg, rate, name
            )
            for name in ("leftEnvelopes", "rightEnvelopes", "attendedEnvelopes")
        ]
        streams, attended = np.array(envelopes[:2]), envelopes[2]
        tolerance = 1e-4 * np.nanstd(attended)
        if not np.allclose(streams[first], attended, atol=tolerance, equal_nan=True):
            raise InputError(
                f"initAttention says {('left', 'right')[first]}, but that talker's envelope is not "
                "the one in attendedEnvelopes. Use the file as it was published."
            )
        # The envelopes follow the talkers. To follow the sides, they and the label change together.
        events = [(0.0, first)]
        for time in swaps:
            if 0 < (start := round(time * rate)) < len(eeg):
                streams[:, start:] = streams[::-1, start:].copy()
                events.append((time, 1 - events[-1][1]))
        bads = _nearly_flat(eeg, channels["channels"], info.subject)
        details = {**channels, "bads": bads, "audio": False, **asdict(info)}
        return Trial(eeg, rate, list(streams), rate, events, **details)


def _nearly_flat(eeg: Array, channels: Sequence[str], subject: str) -> list[str]:
    spread = eeg.std(axis=0)
    quiet = {channels[k] for k in np.flatnonzero(spread < 0.2 * np.median(spread)).tolist()}
    return [name for name in _NEARLY_FLAT.get(subject, ()) if name in quiet]


READER = Reader(AvgcOptions, _recognise, _entries, _FILES, _subject)

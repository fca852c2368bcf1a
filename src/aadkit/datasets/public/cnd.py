"""The reader of CND, the layout of the CNSP workshop.

CND has no field for attention, so options say where that is.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, NonNegativeFloat, model_validator

from aadkit.core.arguments import check_rate
from aadkit.core.attention import UNKNOWN, Array, Attention
from aadkit.core.channels import numbered_names
from aadkit.core.errors import InputError
from aadkit.core.options import Joined, Options
from aadkit.core.progress import log, with_progress
from aadkit.core.study import Entry
from aadkit.core.trial import Trial, TrialInfo
from aadkit.datasets.public import signals
from aadkit.datasets.public.reader import Reader
from aadkit.io import mat
from aadkit.io.lengths import SLACK, check_lengths

_FILES = r"(pre_)?data(?:Sub|Participant)_?(.+)\.mat"


class CndOptions(Options):
    """The options of the CND reader, which docs/datasets.md describes.

    Features are given by name, or by number from 1.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    streams: Joined[str] = ()
    attended: str = ""
    labels: str = ""
    codes: Joined[float] = ()
    ignored: str = ""
    modality: str = ""
    tail: NonNegativeFloat | None = None
    padding: NonNegativeFloat | None = None
    form: Literal["raw", "preprocessed"] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.attended, self.labels, self.ignored))) > 1:
            raise ValueError("give only one of attended, labels and ignored")
        if self.codes and not (self.labels and len(set(self.codes)) == len(self.streams)):
            raise ValueError("codes goes with labels, and has one value for each stream")
        return self


@dataclass(frozen=True)
class _Stimuli:
    """One stimulus file, in which ``data[feature][trial]`` is (time, dimension)."""

    fields: Mapping[str, Any]
    names: list[str]
    data: list[list[Any]]
    rate: float

    def row(self, feature: str) -> int:
        names = [name.casefold() for name in self.names]
        if names.count(feature.casefold()) == 1:
            return names.index(feature.casefold())
        if feature.isdecimal() and 1 <= int(feature) <= len(names):
            return int(feature) - 1
        raise InputError(f"It has no single feature {feature!r}. Choose among: {self.listing()}.")

    def listing(self) -> str:
        shapes = (np.shape(row[0]) for row in self.data)
        return "; ".join(
            f"{k} {name!r} ({shape[1] if len(shape) > 1 else 1} wide)"
            for k, (name, shape) in enumerate(zip(self.names, shapes, strict=True), 1)
        )

    def per_trial(self, field: str) -> list[str]:
        values = mat.texts(self.fields.get(field, []))
        return values if len(values) == len(self.data[0]) else [""] * len(self.data[0])

    def conditions(self) -> list[str]:
        names = mat.texts(self.fields.get("condNames", []))
        known = {str(k): name for k, name in enumerate(names, 1) if name}
        return [known.get(index, index) for index in self.per_trial("condIdxs")]


@dataclass(frozen=True)
class _Listener:
    """Where a listener's trials are.

    Each stream is a stimulus file and a feature's row in it. The ``padding`` is the number of
    samples in each trial before its sound starts.
    """

    neural: Path
    modality: str
    padding: tuple[int, ...]
    streams: tuple[tuple[Path, int], ...]


def _recognise(files: Sequence[Path]) -> bool:
    return bool(mat.named(files, _FILES))


def _subject(path: Path) -> str:
    return re.sub(_FILES, r"\2", path.name, flags=re.IGNORECASE)


def _entries(files: Sequence[Path], options: CndOptions) -> list[Entry]:
    paths = mat.named(files, _FILES)
    processed = [path for path in paths if path.name.lower().startswith("pre_")]
    raw = [path for path in paths if path not in processed]
    chosen = {"raw": raw, "preprocessed": processed, None: raw or processed}[options.form]
    if not chosen:
        raise InputError(f"No CND file here is in the {options.form} form. Leave out that option.")
    paths = list(mat.by_listener(chosen, _subject).values())
    return [
        e
        for path in with_progress(paths, "Listing listeners")
        for e in _listener_entries(path, files, options)
    ]


def _listener_entries(path: Path, files: Sequence[Path], options: CndOptions) -> list[Entry]:
    subject = _subject(path)
    neural = _neural_struct(path, options.modality)
    present = [np.size(trial) > 0 for trial in mat.cells(neural["data"])]
    own = mat.named(files, rf"dataStim_?{re.escape(subject)}\.mat")
    source = _single_file(own or mat.named(files, r"dataStim\.mat"), path, "dataStim.mat")
    stimuli = _stimuli(source, len(present))
    with mat.layout_errors(source, "CND"):
        rows = _stream_rows(stimuli, options)
        attention = _attention(stimuli, rows, options)
    streams = [(source, row) for row in rows]
    present = [
        ok and all(np.size(stimuli.data[r][k]) for r in rows) for k, ok in enumerate(present)
    ]
    if options.ignored:
        name = options.ignored.replace("{}", subject)
        matches = [file for file in files if file.match(name) and file != source]
        other = _single_file(matches, path, name)
        ignored = _stimuli(other, len(present))
        with mat.layout_errors(other, "CND"):
            if ignored.rate != stimuli.rate:
                raise ValueError(f"its rate is not the {stimuli.rate:g} Hz of {source.name}")
            streams.append((other, ignored.row(options.streams[0]) if ignored.data[1:] else 0))
    with mat.layout_errors(path, "CND"):
        padding = _padding(neural, len(present), options.padding)
        for file, row in streams if any(present) else ():
            _check_lengths(neural, padding, _stimuli(file, len(present)), row, present, options)
    if not all(present):
        log.warning("%s: %d empty trial(s) are left out.", path, present.count(False))
    listener = _Listener(path, options.modality, tuple(padding.tolist()), tuple(streams))
    # A label that never changes could be learned from the order of the streams alone.
    constant = len({k for one in attention for k in one.named}) == 1
    groups = zip(stimuli.per_trial("stimIdxs"), stimuli.conditions(), strict=True)
    entries: list[Entry] = []
    for k, (stimulus, condition) in enumerate(groups):
        if present[k]:
            info = TrialInfo(subject, str(k + 1), stimulus, "", condition)
            rotation = len(entries) % len(streams) if constant else 0
            entries.append(Entry(info, partial(_read, listener, k, info, attention[k], rotation)))
    return entries


def _padding(neural: Mapping[str, Any], trials: int, seconds: float | None) -> Array:
    """Return the (trial,) samples before the sound: so many ``seconds``, or as the file says.

    The CNSP scripts leave ``paddingStartSample`` as it was when they cut the padding off, and only
    add that step to the ``processingPipeline``.
    """
    stated = np.nan_to_num(np.ravel(neural.get("paddingStartSample", [])))
    steps = " ".join(mat.texts(neural.get("processingPipeline", [])))
    if seconds is not None:
        stated = np.array([round(seconds * mat.number(neural["fs"]))])
    elif not stated.size or re.search(r"padding.?remov|remov\w*.?padding", steps, re.IGNORECASE):
        stated = np.zeros(1)
    return np.broadcast_to(np.maximum(stated, 0).astype(int), trials)


def _check_lengths(
    neural: Mapping[str, Any],
    padding: Array,
    stimuli: _Stimuli,
    row: int,
    present: list[bool],
    options: CndOptions,
) -> None:
    """Refuse a rate, or a padding, that the lengths of the EEG and of one feature contradict."""
    rate, places = check_rate("fs", mat.number(neural["fs"])), np.flatnonzero(present).tolist()
    cut = padding[places] / rate
    eeg = np.array([len(np.atleast_1d(mat.cells(neural["data"])[k])) / rate for k in places])
    sound = np.array([len(np.atleast_1d(stimuli.data[row][k])) / stimuli.rate for k in places])
    rounding = 2 / min(rate, stimuli.rate)
    is_gone = (eeg > sound - rounding) & (eeg - cut < sound - np.clip(cut / 2, rounding, SLACK))
    if options.padding is None and is_gone.mean() > 0.5:
        n = int(is_gone.argmax())
        raise InputError(
            f"paddingStartSample says that the sound starts {cut[n]:g} s into the EEG, but a trial "
            f"has only {eeg[n]:g} s of EEG for {sound[n]:g} s of streams. The padding may have "
            "been cut off, or the EEG resampled. Give its length with --reader padding=SECONDS."
        )
    remedy = "They are the fields fs. If both are right, allow it with --reader tail=SECONDS."
    check_lengths(
        (eeg - cut).tolist(), sound.tolist(), rate, stimuli.rate, tail=options.tail, remedy=remedy
    )


def _single_file(found: Sequence[Path], neural: Path, name: str) -> Path:
    found = [path for path in found if path.parent == neural.parent] or found
    if len(found) != 1:
        raise InputError(
            f"{neural} needs a stimulus file such as {name}, and {len(found)} were found. "
            "Give a folder that holds exactly one for this listener."
        )
    return found[0]


def _neural_struct(path: Path, modality: str) -> Mapping[str, Any]:
    found = mat.read_cached(path)
    structs = {k: v for k, v in found.items() if isinstance(v, dict) and {"data", "fs"} <= set(v)}
    name = modality or (next(iter(structs)) if len(structs) == 1 else "eeg")
    if name not in structs:
        raise InputError(
            f"{path} has these structs with data and fs: {', '.join(structs) or 'none'}. "
            "A CND file needs one; choose among several with --reader modality=NAME."
        )
    return structs[name]


def _stimuli(path: Path, trials: int) -> _Stimuli:
    found = mat.read_cached(path, "stim", stimuli=True)
    with mat.layout_errors(path, "CND"):
        stim = found["stim"]
        data = mat.cells(stim["data"])
        names = mat.texts(stim.get("names", []))
        if not isinstance(data[0], list):  # one row, one column, or v7.3's column after column
            count = len(names) if any(names) else max(len(data) // trials, 1)
            data = [data[row::count] for row in range(count)]
        if {len(row) for row in data} != {trials}:
            raise InputError(
                f"It has {len(data[0])} trials of {len(data)} features, but the EEG has {trials} "
                "trials. Give the stimulus file that belongs to this listener."
            )
        names = names if len(names) == len(data) else [""] * len(data)
        return _Stimuli(stim, names, data, check_rate("fs", mat.number(stim["fs"])))


def _stream_rows(stimuli: _Stimuli, options: CndOptions) -> list[int]:
    rows = [stimuli.row(feature) for feature in options.streams]
    if len(set(rows)) < len(rows) or (len(rows) != 1 if options.ignored else len(rows) < 2):
        conditions = ", ".join(dict.fromkeys(stimuli.conditions())) or "none"
        raise InputError(
            f"CND does not say which features are the talkers, or who is attended. Features: "
            f"{stimuli.listing()}. Conditions: {conditions}. Name two or more talkers with "
            "--reader streams=A+B, and add attended=A or labels=FEATURE; or name the attended "
            "talker with streams=A, and the other talker's file with ignored=FILE. A study "
            "with one talker cannot be used."
        )
    return rows


def _attention(stimuli: _Stimuli, rows: list[int], options: CndOptions) -> list[Attention]:
    trials = len(stimuli.data[0])
    if options.labels:
        if options.labels == "condIdxs":
            series = [np.array([float(value)]) for value in stimuli.per_trial("condIdxs")]
        else:
            series = [
                np.array(x, float, ndmin=1) for x in stimuli.data[stimuli.row(options.labels)]
            ]
        codes = _codes(series, options)
        return [_attention_from_codes(values, codes, stimuli.rate) for values in series]
    if options.attended:
        if (row := stimuli.row(options.attended)) not in rows:
            raise InputError(f"attended is {options.attended!r}. Give one of the streams.")
        return [Attention.of(rows.index(row))] * trials
    return [Attention.of(0 if options.ignored else None)] * trials


def _codes(series: Sequence[Array], options: CndOptions) -> Sequence[float]:
    """Return the label value of each stream. NaN means unknown, and so does an unused 0."""
    if any(values.ndim > 1 for values in series):
        raise InputError(f"{options.labels!r} has several columns. Labels must have one.")
    values = np.concatenate(series)
    found = set(np.unique(values[~np.isnan(values)]).tolist())
    codes = options.codes or range(1, len(options.streams) + 1)
    from_zero = not options.codes and 0 in found and codes[-1] not in found
    if from_zero or found - {0, *codes}:
        listed = ", ".join(f"{value:g}" for value in sorted(found)[:8])
        raise InputError(
            f"The labels in {options.labels!r} have values such as {listed}. Say which stands "
            "for each stream, for example with --reader codes=0+1."
        )
    return codes


def _attention_from_codes(values: Array, codes: Sequence[float], rate: float) -> Attention:
    talkers = np.select([values == code for code in codes], list(range(len(codes))), UNKNOWN)
    starts = np.flatnonzero(np.diff(talkers, prepend=UNKNOWN))
    return Attention.of([(start / rate, talkers[start]) for start in starts])


def _read(
    listener: _Listener, index: int, info: TrialInfo, attention: Attention, rotation: int
) -> Trial:
    neural = _neural_struct(listener.neural, listener.modality)
    sources = [(_stimuli(path, len(listener.padding)), row) for path, row in listener.streams]
    with mat.layout_errors(listener.neural, "CND"):
        streams = [mat.columns(stimuli.data[row][index]) for stimuli, row in sources]
        if np.array_equal(streams[0], streams[1]):
            raise InputError(f"Trial {info.trial} has two equal streams. Name different talkers.")
        count = len(streams)
        streams = [streams[(k - rotation) % count] for k in range(count)]
        eeg = mat.columns(
            np.atleast_1d(mat.cells(neural["data"])[index])[listener.padding[index] :]
        )
        labels = _channels(neural.get("chanlocs")) or numbered_names(eeg.shape[1])
        eeg, channels = signals.scalp_channels(eeg, labels)
        details = {**channels, **asdict(info)}
        attention = attention.renumbered(lambda k: (k + rotation) % count)
        return Trial(
            eeg, mat.number(neural["fs"]), streams, sources[0][0].rate, attention, **details
        )


def _channels(chanlocs: Any) -> list[str]:
    """Return the channel names, or [] if they are absent or are undecodable MATLAB strings."""
    if not isinstance(chanlocs, list) and not (isinstance(chanlocs, dict) and "labels" in chanlocs):
        return []
    labels = [mat.text(item.get("labels")) for item in mat.structs(chanlocs, "labels")]
    return labels if all(labels) else []


READER = Reader(CndOptions, _recognise, _entries, _FILES, _subject)

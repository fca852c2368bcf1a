"""AASD, whose listeners switch at will between a left (stream 0) and a right talker (stream 1).

Its original files are Neuroscan recordings. Its processed ones hold the struct ``EEG_new``, with
the trials already cut.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat

from aadkit.core.attention import Array
from aadkit.core.display import first_few
from aadkit.core.errors import InputError, error_context, reading
from aadkit.core.progress import log, with_progress
from aadkit.core.study import Entry
from aadkit.core.trial import Trial, TrialInfo
from aadkit.datasets.public.continuous import group_name, numbered_files, read_both_talkers
from aadkit.datasets.public.neuroscan import (
    CntOptions,
    attention_from_presses,
    cnt_spans,
    read_trial,
)
from aadkit.datasets.public.reader import Reader
from aadkit.io.lengths import SLACK
from aadkit.io.mat import read_cached, read_mat
from aadkit.io.tables import is_blank, read_table

_KEYS = {"179": 0, "184": 1}
_CODE_OFFSET = 10  # a trial's code less its audio file's number
_LAST_MALE_LEFT = 40
_TRIAL_CODES = {str(code) for code in range(11, 71)}
_START_CODES = {
    str(code) for code in range(11, 83)
}  # practice and the passive block end a trial too
_PROCESSED_RATE = 128.0  # Hz, as published
_EVENT_COLUMNS = 5  # code, latency, original event number, duration, trial


class AasdOptions(CntOptions):
    """The options of the AASD reader.

    Attributes
    ----------
    form
        Which EEG to read. The default is the original EEG where there is any.
    rate
        The sampling rate of the processed EEG in Hz.
    """

    form: Literal["original", "processed"] | None = None
    rate: PositiveFloat | None = None


@dataclass(frozen=True)
class _Epoch:
    """One trial of a processed file.

    Attributes
    ----------
    index, code
        Its index from 0, and the code that names its audio.
    start
        The sample of the epoch at which the audio starts.
    presses
        The (samples from ``start``, talker) of each key press.
    """

    index: int
    code: str
    start: int
    presses: tuple[tuple[float, int], ...]


def _number(entry: Any) -> float:
    """Return an entry, which may be text, as a number, or NaN for one such as ``boundary``."""
    try:
        return float(np.asarray(entry).item())
    except ValueError:
        return np.nan


def _event_table(event: Any) -> Array:
    """Return an (event, 3) table of the code, the latency from 1, and the trial from 1."""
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
    """Read a processed file's (channel, time, trial) EEG and its event table."""
    with reading(path, "a processed AASD file, with EEG_new.data and .event", "Unpack it again."):
        struct = read_mat(path, ["EEG_new"])["EEG_new"]
        data, table = np.atleast_3d(struct["data"]), _event_table(struct["event"])
    return data, table[~np.isnan(table[:, 0])]


def _list_epochs(path: Path, starts: Collection[str], keys: Mapping[str, int]) -> list[_Epoch]:
    """List a processed file's trials in order. Each must have one of the codes in ``starts``."""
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
                f"{path}: trial {index + 1} has the codes "
                f"{first_few(code for _, code in own) or 'none'}, and "
                "exactly one must name its audio. Use the original EEG (--reader form=original)."
            )
        start = max(0, round(marks[0][0]))
        presses = tuple((t - start, keys[code]) for t, code in own if code in keys and t >= start)
        found.append(_Epoch(index, marks[0][1], start, presses))
    return found


def _read_epoch(
    path: Path, rate: float | None, epoch: _Epoch, audio: Path, info: TrialInfo
) -> Trial:
    """Read one processed trial. The file has no reliable rate, so the audio's length checks it."""
    streams, audio_rate = read_both_talkers([audio])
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


def _recordings(files: Sequence[Path], suffix: str) -> list[Path]:
    """Select the recordings, which lie in folders of their own name, unlike KUL's and MS-AASD's."""
    named = (f for f in files if re.fullmatch(rf"S\d+\.{suffix}", f.name, re.IGNORECASE))
    return [f for f in named if f.parent.resolve().name.casefold() == f.stem.casefold()]


def _recognise(files: Sequence[Path]) -> bool:
    return bool(_recordings(files, "(cnt|mat)"))


def _stimulus_groups(files: Sequence[Path]) -> dict[str, str]:
    """Name the two recordings that were mixed for each code. Other mixtures may use them again."""
    sheets = [f for f in files if f.name.casefold() == "stimlist.xlsx"]
    if not sheets:
        log.warning(
            "AASD: without StimList.xlsx, loao and losao promise only an unseen mixture: its two "
            "recordings may be in other mixtures that are trained on. To keep those apart, copy "
            "the file from 'Original EEG.zip' into the dataset's folder."
        )
        return {}
    table = read_table(sheets[0], ["trigger", "malefile", "femalefile"])
    sources = {}
    for number, row in table.rows.items():
        with error_context(f"{table.path}, row {number}"):
            code = f"{table.number(number, 'trigger') or 0:g}"
        names = [row["malefile"], row["femalefile"]]
        if code in _TRIAL_CODES and not any(map(is_blank, names)):
            sources[code] = group_name(name.removesuffix(".wav") for name in names)
    return sources


def _trial_info(
    path: Path, position: int, code: str, sounds: Mapping[int, Path], sources: Mapping[str, str]
) -> tuple[TrialInfo, Path]:
    """Return a trial's names and its audio file.

    A trial is named by its position in the recording, since some listeners heard a code twice.
    """
    number = int(code) - _CODE_OFFSET
    if number not in sounds:
        raise InputError(
            f"{path} has a trial with code {code}, but there is no mixed_{number:03}.wav. Unpack "
            "'Stimuli Audio.zip' beside the EEG, and give the folder that holds both."
        )
    stimulus = sources.get(code, sounds[number].stem)
    side = "male-left" if int(code) <= _LAST_MALE_LEFT else "male-right"
    return TrialInfo(path.stem.upper(), str(position), stimulus, condition=side), sounds[number]


def _entries(files: Sequence[Path], options: AasdOptions) -> list[Entry]:
    form = options.form or ("original" if _recordings(files, "cnt") else "processed")
    suffix = "cnt" if form == "original" else "mat"
    recordings = numbered_files(_recordings(files, suffix), r"S(\d+)\..*")
    if not recordings:
        raise InputError(f"There is no S<n>/S<n>.{suffix}. Unpack '{form.title()} EEG.zip'.")
    if form == "original" and _recordings(files, "mat"):
        log.info("AASD: reading the original EEG; --reader form=processed takes the other.")
    sounds = numbered_files(
        (f for f in files if f.parent.name != "Mix_wav_Nospace"), r"mixed_(\d+)\.wav"
    )
    describe = partial(_trial_info, sounds=sounds, sources=_stimulus_groups(files))
    entries: list[Entry] = []
    for path in with_progress(list(recordings.values()), "Listing AASD's listeners"):
        before = len(entries)
        if form == "original":
            bits = options.sample_bits
            found = [
                s for s in cnt_spans(path, bits, _START_CODES, _KEYS) if s.code in _TRIAL_CODES
            ]
            for position, span in enumerate(found, 1):
                info, audio = describe(path, position, span.code)
                entries.append(Entry(info, partial(read_trial, path, bits, span, [audio], info)))
        else:
            cut = [e for e in _list_epochs(path, _START_CODES, _KEYS) if e.code in _TRIAL_CODES]
            for position, epoch in enumerate(cut, 1):
                info, audio = describe(path, position, epoch.code)
                read = partial(_read_epoch, path, options.rate, epoch, audio, info)
                entries.append(Entry(info, read))
        if len(entries) == before:
            raise InputError(f"{path} has no event with a trial's code, 11 to 70. Unpack it again.")
    return entries


READER = Reader(AasdOptions, _recognise, _entries, r"S\d+\.(cnt|mat)")

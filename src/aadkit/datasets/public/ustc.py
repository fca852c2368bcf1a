"""USTC, with a talker in each ear (stream 0 is left) and attention fixed within a trial."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from aadkit.core.display import first_few
from aadkit.core.errors import InputError, error_context, reading
from aadkit.core.options import Options
from aadkit.core.progress import log
from aadkit.core.study import Entry
from aadkit.core.trial import Trial, TrialInfo
from aadkit.datasets.public import ustc_trials
from aadkit.datasets.public.continuous import group_name, numbered_files, read_both_talkers
from aadkit.datasets.public.curry import Curry, open_curry
from aadkit.datasets.public.reader import Reader
from aadkit.io.eeg.channel_types import not_eeg
from aadkit.io.lengths import SLACK
from aadkit.io.mat import any_holds, cells, number, read_cached, read_mat

_EXCLUDED = {(13, 16), (14, 13), (16, 4), (17, 18)}  # listener, trial
_IDLE_CODE = 65280  # the trigger between trials; a trial adds its number
_TRIAL_SECONDS = 120.0
_RAW, _PREPROCESSED = r"s(\d+)\.cdt", r"s(\d+)\.mat"
_CELLS = ("eeg", "left_env", "right_env")
_KIND = "a preprocessed USTC file"


class UstcOptions(Options):
    """The options of the USTC reader.

    Attributes
    ----------
    form
        Which EEG to read. The default is the raw recordings where there are any.
    audio
        A pattern for a stereo file's name, or two joined by ``|`` for left and right.
    audio_table
        A table with ``trial``, ``left``, ``right`` and maybe ``subject``, in place of ``audio``.
    keep_excluded
        Whether to read the four trials that published work leaves out.
    """

    form: Literal["raw", "preprocessed"] | None = None
    audio: str | None = None
    audio_table: Path | None = None
    keep_excluded: bool = False


def _preprocessed_files(files: Sequence[Path]) -> list[Path]:
    return [f for f in files if re.fullmatch(_PREPROCESSED, f.name)]  # KUL's have a capital S


def _recognise(files: Sequence[Path]) -> bool:
    return any(re.fullmatch(_RAW, f.name, re.IGNORECASE) for f in files) or any_holds(
        _preprocessed_files(files), _PREPROCESSED, lambda names: "attended_lr" in names
    )


def _is_included(subject: int, trial: int, options: UstcOptions) -> bool:
    if options.keep_excluded or (subject, trial) not in _EXCLUDED:
        return True
    log.info("USTC: s%d, trial %d is left out (--reader keep_excluded=true).", subject, trial)
    return False


def _read_raw(recording: Curry, ear: int, audio: Sequence[Path], info: TrialInfo) -> Trial:
    streams, audio_rate = read_both_talkers(audio)
    samples, rate = recording.samples(), recording.rate
    starts = {code - _IDLE_CODE: at for code, at in recording.onsets().items() if code > _IDLE_CODE}
    with error_context(recording.path):
        if (first := starts.get(int(info.trial))) is None:
            raise InputError(
                f"its Trigger channel never marks trial {info.trial}; it marks "
                f"{first_few(f'{k:g}' for k in starts) or 'none'}. The file may be cut short: "
                "copy it again."
            )
        count = round(min(_TRIAL_SECONDS, min(map(len, streams)) / audio_rate) * rate)
        if (following := starts.get(int(info.trial) + 1, 0)) > first:
            count = min(count, following - first)
        if len(samples) - first < count - SLACK * rate:
            raise InputError(
                f"it ends {(len(samples) - first) / rate:g} s into trial {info.trial}, which "
                f"lasts {count / rate:g} s. Copy it again."
            )
        eeg = np.array(samples[first : first + count, recording.scalp]) * recording.scale
        names = [recording.channels[i] for i in recording.scalp]
        others = dict.fromkeys(recording.channels, "auxiliary") | not_eeg(recording.channels)
        left_out = {name: kind for name, kind in others.items() if name not in names}
        details = {"channels": names, "left_out": left_out, "audio": True, **asdict(info)}
        return Trial(eeg, rate, streams, audio_rate, ear, **details)


def _raw_entries(files: Sequence[Path], options: UstcOptions) -> list[Entry]:
    recordings = {n: open_curry(path) for n, path in numbered_files(files, _RAW).items()}
    sheets = list(numbered_files(files, r"group(\d+)\.xlsx").values())
    wavs = [f for f in files if f.suffix.lower() == ".wav"]
    if not (recordings and sheets and wavs):
        raise InputError(
            f"USTC needs EEG/s<n>.cdt, group1.xlsx and Audio/*.wav; found {len(recordings)}, "
            f"{len(sheets)} and {len(wavs)} such files. Give the folder that holds all three."
        )
    rows = [row for row in ustc_trials.read_rows(sheets[0]) if row.subject in recordings]
    if absent := recordings.keys() - {row.subject for row in rows}:
        raise InputError(
            f"{sheets[0]} has no rows for {first_few(recordings[n].path for n in sorted(absent))}. "
            "Add them, or move those recordings away."
        )
    rows = [row for row in rows if _is_included(row.subject, row.trial, options)]
    if options.audio_table:
        sounds = ustc_trials.audio_by_table(rows, wavs, options.audio_table)
    elif options.audio:
        sounds = ustc_trials.audio_by_pattern(rows, wavs, options.audio)
    else:
        sounds = ustc_trials.audio_by_name(rows, wavs, sheets[0]) if rows else []
    entries = []
    for row, audio in zip(rows, sounds, strict=True):
        info = TrialInfo(f"s{row.subject}", str(row.trial), group_name(wav.stem for wav in audio))
        read = partial(_read_raw, recordings[row.subject], row.ear, audio, info)
        entries.append(Entry(info, read))
    return entries


def _read_preprocessed(path: Path, index: int, count: int, ear: int, info: TrialInfo) -> Trial:
    with reading(path, _KIND):
        data = read_cached(path, "fs", *_CELLS)
        signals = [cells(data[name]) for name in _CELLS]
        if {len(cell) for cell in signals} != {count}:
            raise InputError(f"{path} must have {count} trials in each of {_CELLS}. Make it again.")
        eeg, left, right = (np.array(cell[index]) for cell in signals)
        rate = number(data["fs"])
    with error_context(path):
        trial = Trial(eeg, rate, [left, right], rate, ear, audio=False, **asdict(info))
        if max(map(len, (eeg, left, right))) / rate > trial.duration + SLACK:
            raise InputError(
                f"trial {info.trial} has {len(eeg)} samples of EEG, and envelopes of {len(left)} "
                f"and {len(right)}. Save all three at the rate fs, with time first."
            )
    return trial


def _preprocessed_entries(files: Sequence[Path], options: UstcOptions) -> list[Entry]:
    entries = []
    for subject, path in numbered_files(_preprocessed_files(files), _PREPROCESSED).items():
        with reading(path, _KIND):
            data = read_mat(path, ["trial_id", "attended_lr"])
            trials = [int(trial) for trial in np.ravel(data["trial_id"])]
            ears = [int(float(side) == 1) for side in np.ravel(data["attended_lr"])]  # 1 is right
        if not len(set(trials)) == len(trials) == len(ears):
            raise InputError(f"{path} needs one attended_lr for each trial_id. Make it again.")
        for index, (trial, ear) in enumerate(zip(trials, ears, strict=True)):
            if _is_included(subject, trial, options):
                info = TrialInfo(f"s{subject}", str(trial))
                read = partial(_read_preprocessed, path, index, len(trials), ear, info)
                entries.append(Entry(info, read))
    if not entries:
        raise InputError("There is no trial in any s<n>.mat. Leave out --reader form=preprocessed.")
    return entries


def _entries(files: Sequence[Path], options: UstcOptions) -> list[Entry]:
    raw = options.form == "raw" if options.form else bool(numbered_files(files, _RAW))
    if raw and not options.form and _preprocessed_files(files):
        log.info("USTC: reading the raw EEG; --reader form=preprocessed takes the other.")
    return (_raw_entries if raw else _preprocessed_entries)(files, options)


READER = Reader(UstcOptions, _recognise, _entries)

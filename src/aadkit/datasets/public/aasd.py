"""AASD: listeners switch at will between a left (stream 0) and a right talker (stream 1)."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat

from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import log, with_progress
from aadkit.core.study import Entry
from aadkit.core.trial import TrialInfo
from aadkit.datasets.public.aasd_epochs import _list_epochs, _read_epoch
from aadkit.datasets.public.continuous import group_name, numbered_files
from aadkit.datasets.public.neuroscan import CntOptions, cnt_spans, read_trial
from aadkit.datasets.public.reader import Reader
from aadkit.io.tables import is_blank, read_table

_KEYS = {"179": 0, "184": 1}
_CODE_OFFSET = 10  # a trial's code less its audio file's number
_LAST_MALE_LEFT = 40
_TRIAL_CODES = {str(code) for code in range(11, 71)}
_START_CODES = {
    str(code) for code in range(11, 83)
}  # practice and the passive block end a trial too


class AasdOptions(CntOptions):
    """``form`` is the original EEG where there is any. ``rate`` (Hz) is the processed EEG's."""

    form: Literal["original", "processed"] | None = None
    rate: PositiveFloat | None = None


def _recordings(files: Sequence[Path], suffix: str) -> list[Path]:
    """Each lies in a folder of its own name, which sets it apart from KUL's and MS-AASD's."""
    named = (f for f in files if re.fullmatch(rf"S\d+\.{suffix}", f.name, re.IGNORECASE))
    return [f for f in named if f.parent.resolve().name.casefold() == f.stem.casefold()]


def _recognise(files: Sequence[Path]) -> bool:
    return bool(_recordings(files, "(cnt|mat)"))


def _stimulus_groups(files: Sequence[Path]) -> dict[str, str]:
    """For each code, the two recordings that were mixed: other mixtures may use them again."""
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
    """A trial goes by its place in the recording, since some listeners heard a code twice."""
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

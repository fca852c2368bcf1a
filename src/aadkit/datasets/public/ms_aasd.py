"""MS-AASD, whose listeners switch at will between a male (stream 0) and a female (stream 1) talker.

The codes of this dataset are not documented, so they come from its spreadsheet or from the user.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pydantic import Field

from aadkit.core.display import first_few
from aadkit.core.errors import InputError, error_context, reading
from aadkit.core.progress import log, with_progress
from aadkit.core.study import Entry
from aadkit.core.trial import TrialInfo
from aadkit.datasets.public.continuous import group_name, numbered_files
from aadkit.datasets.public.neuroscan import CntOptions, cnt_spans, events_of, open_cnt, read_trial
from aadkit.datasets.public.reader import Reader
from aadkit.io.tables import read_table

_MALE, _FEMALE = r"male_(\d+)\.wav", r"female_(\d+)\.wav"
_RANGES = r"^\d+(-\d+)?([,+/]\d+(-\d+)?)*$"
Sounds = dict[str, tuple[Path, Path]]  # by trial code: male, female


class MsAasdOptions(CntOptions):
    """The options of the MS-AASD reader, which supply what the dataset does not document.

    Attributes
    ----------
    male_key, female_key
        The event codes of the two keys.
    first_code
        The code that starts audio 001. Later files count on from it.
    audio_table
        A table with the columns ``code``, ``male`` and ``female``, in place of ``first_code``.
    pairs
        The audio numbers of each pair of talkers, as in ``1-20/21-40/41-50+55``.
    """

    male_key: int | str | None = None
    female_key: int | str | None = None
    first_code: int | None = None
    audio_table: Path | None = None
    pairs: str | None = Field(None, pattern=_RANGES)


def _recognise(files: Sequence[Path]) -> bool:
    return any(
        re.fullmatch(_MALE, f.name) or (f.suffix == ".cnt" and f.parent.name == ".cnt")
        for f in files
    )


def _columns(sheet: Path | None) -> list[str]:
    import pandas as pd

    if sheet is None:
        return []
    with reading(sheet, "a spreadsheet", "Download it again."):
        return [str(name).strip() for name in pd.read_excel(sheet, nrows=0).columns]


def _from_table(path: Path, columns: Sequence[str], wavs: Mapping[str, Path]) -> Sounds:
    """Read each code's two audio files from a table. An absent file stays a bare name."""
    code, male, female = columns
    table, sounds = read_table(path, columns), Sounds()
    for number, row in table.rows.items():
        names = [re.split(r"[\\/]", row[c])[-1].casefold() for c in (male, female)]
        first, second = (wavs.get(name.removesuffix(".wav"), Path(name)) for name in names)
        with error_context(f"{path}, row {number}"):
            value = table.number(number, code)
            if value is None or not all(names):
                continue
            if sounds.setdefault(f"{value:g}", (first, second)) != (first, second):
                raise InputError(f"code {value:g} has other audio above. Give each code one row.")
    return sounds


def _audio_by_code(files: Sequence[Path], sheet: Path | None, options: MsAasdOptions) -> Sounds:
    """Return the audio of each trial code, or {} if nothing settles it."""
    males, females = numbered_files(files, _MALE), numbered_files(files, _FEMALE)
    if not males or not females:
        raise InputError(
            "MS-AASD needs each talker alone. Unpack Male_wav.zip and Female_wav.zip beside the "
            "folder .cnt, and give the folder that holds all three."
        )
    wavs = {f.stem.casefold(): f for f in files if f.suffix.lower() == ".wav"}
    if options.audio_table:
        return _from_table(options.audio_table, ("code", "male", "female"), wavs)
    if options.first_code is not None:
        return {
            str(options.first_code + n - 1): (
                males.get(n, Path(f"male_{n:03}.wav")),
                females.get(n, Path(f"female_{n:03}.wav")),
            )
            for n in males | females
        }
    columns = ("trigger", "malefile", "femalefile")
    if sheet and set(columns) <= {name.casefold() for name in _columns(sheet)}:
        known = set(wavs.values())
        sounds = _from_table(sheet, columns, wavs)
        if any(set(pair) <= known for pair in sounds.values()):
            log.info("MS-AASD: audio follows Trigger, MaleFile and FemaleFile in %s.", sheet)
            return sounds
    return {}


def _code_report(path: Path, sheet: Path | None, sounds: Sounds, options: MsAasdOptions) -> str:
    """Describe the codes that the files hold, and the options to try."""
    counts = Counter(code for _, code in events_of(open_cnt(path, options.sample_bits)))
    keys = sorted([code for code, _ in counts.most_common() if code not in sounds][:2])
    male, female = (f'"{k}"' if " " in k else k for k in [*keys, "CODE", "CODE"][:2])
    first = min((int(c) for c in counts if c.isdigit() and c not in keys), default="CODE")
    found = ", ".join(f"{c} ({counts[c]}×)" for c in sorted(counts, key=lambda c: (len(c), c)))
    audio = "" if sounds else f" --reader first_code={first}"
    return (
        f"{path} has the codes {found or 'none'}; StimList.xlsx has the columns "
        f"{', '.join(_columns(sheet)) or 'none'}. If the commonest codes are the keys, try "
        f"--reader male_key={male} --reader female_key={female}{audio}. That is a guess: with the "
        "keys the wrong way round, every label is wrong. Evaluate the model ridge both ways, and "
        "expect the right way to score higher."
    )


def _speakers(pairs: str | None, male: Path) -> str:
    if pairs is None:
        return ""
    number = int(re.sub(r"\D", "", male.stem) or -1)
    found = [
        k
        for k, pair in enumerate(re.split("[/,]", pairs), 1)
        for low, high in re.findall(r"(\d+)-?(\d*)", pair)
        if int(low) <= number <= int(high or low)
    ]
    if len(found) != 1:
        raise InputError(f"pairs={pairs} has {male} in {len(found)} pairs. Put it in exactly one.")
    return f"male{found[0]}+female{found[0]}"


def _entries(files: Sequence[Path], options: MsAasdOptions) -> list[Entry]:
    hidden = [f for f in files if f.parent.name == ".cnt"]
    recordings = list(numbered_files(hidden or files, r"S(\d+)\.cnt").values())
    if not recordings:
        raise InputError(
            "MS-AASD's audio is here, but no S<n>.cnt. Unpack .cnt.zip too: its name begins with "
            "a dot, so file managers hide it and 'unzip *.zip' skips it."
        )
    sheet = next((f for f in files if f.name.casefold() == "stimlist.xlsx"), None)
    sounds = _audio_by_code(files, sheet, options)
    report = partial(_code_report, sheet=sheet, sounds=sounds, options=options)
    if options.male_key is None or options.female_key is None or not sounds:
        what = "which key means which talker" + ("" if sounds else ", nor the trials' codes")
        raise InputError(f"MS-AASD does not document {what}. {report(recordings[0])}")
    keys = {str(options.male_key): 0, str(options.female_key): 1}
    if len(keys) < 2 or keys.keys() & sounds.keys():
        raise InputError(f"The two keys need codes of their own. {report(recordings[0])}")
    bits, present, entries = options.sample_bits, set(files), []
    for path in with_progress(recordings, "Listing MS-AASD's listeners"):
        found = cnt_spans(path, bits, sounds, keys)
        if len({talker for span in found for _, talker in span.presses}) < 2:
            raise InputError(f"These codes give no trials with both keys pressed. {report(path)}")
        if others := {c for _, c in events_of(open_cnt(path, bits))} - {*sounds, *keys}:
            log.info(
                "%s: the codes %s are no trial or key; skipped.", path, first_few(sorted(others))
            )
        for position, span in enumerate(found, 1):
            audio = sounds[span.code]
            if absent := [sound for sound in audio if sound not in present]:
                raise InputError(
                    f"{path} has a trial with code {span.code}, but there is no {absent[0]}. "
                    "Unpack the audio again, or name the files with --reader audio_table=FILE."
                )
            stimulus = group_name(s.stem for s in audio)
            speakers = _speakers(options.pairs, audio[0])
            info = TrialInfo(path.stem.upper(), str(position), stimulus, speakers)
            entries.append(Entry(info, partial(read_trial, path, bits, span, audio, info)))
    return entries


READER = Reader(MsAasdOptions, _recognise, _entries, r"S\d+\.cnt")

"""USTC's spreadsheet, and the audio that goes with each of its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aadkit.core.display import first_few
from aadkit.core.errors import InputError, error_context, raise_all, reading
from aadkit.core.progress import log
from aadkit.datasets.public.signals import SIDES
from aadkit.io.tables import read_table


@dataclass(frozen=True)
class Row:
    """A listener's number, a trial's, the attended ear (0 is left), and any stimulus name."""

    subject: int
    trial: int
    ear: int
    name: str


def read_rows(path: Path) -> list[Row]:
    """Read the spreadsheet's trials.

    Its columns go by position: the listener, which is carried down; the trial with its stimulus
    name; and the attended ear.
    """
    import pandas as pd

    with reading(path, "a spreadsheet of three columns", "Copy it again."):
        sheet = pd.read_excel(path, header=None, dtype=str).iloc[1:, [0, 1, 2]].fillna("")
    rows: dict[tuple[int, int], Row] = {}
    problems, listener = [], ""
    for index, *cells in sheet.itertuples():
        first, second, ear = (cell.strip() for cell in cells)
        listener = first or listener
        if not second and not ear:
            continue
        subject = re.fullmatch(r"s?(\d+)", listener, re.IGNORECASE)
        trial = re.fullmatch(r"(\d+)[\s、,]*(.*)", second, re.DOTALL)
        if not subject or not trial or ear.lower() not in SIDES:
            problems.append(
                f"row {index + 1} reads {listener!r}, {second!r}, {ear!r}. Write a listener "
                "such as s1, a trial's number, and L or R."
            )
            continue
        row = Row(int(subject[1]), int(trial[1]), SIDES[ear.lower()], trial[2])
        if rows.setdefault((row.subject, row.trial), row) is not row:
            problems.append(f"row {index + 1} repeats {listener}, trial {row.trial}. Remove one.")
    raise_all(path, problems)
    return list(rows.values())


def _ending_in(wavs: Sequence[Path], name: str) -> list[Path]:
    """Select the files whose paths end in ``name``, in any letter case, with or without .wav."""
    tail = "/" + name.replace("\\", "/").casefold().removesuffix(".wav") + ".wav"
    return [wav for wav in wavs if f"/{wav.as_posix().casefold()}".endswith(tail)]


def _by_name(wavs: Sequence[Path], name: str) -> list[Path]:
    """Find one file of that name, or a left and a right one, or none if there is any doubt."""
    stem = re.escape(name.removesuffix(".wav"))
    sides = [
        [w for w in wavs if re.search(rf"(^|/){stem}[ _-]{side}\.wav$", w.as_posix(), re.I)]
        for side in ("l(eft)?", "r(ight)?")
    ]
    whole = _ending_in(wavs, name)
    counts = [len(found) for found in (whole, *sides)]
    return whole + sides[0] + sides[1] if name and counts in ([1, 0, 0], [0, 1, 1]) else []


def audio_by_name(rows: Sequence[Row], wavs: Sequence[Path], sheet: Path) -> list[list[Path]]:
    """Find each row's audio among ``wavs`` by its stimulus name in the ``sheet``."""
    found = {name: _by_name(wavs, name) for name in {row.name for row in rows}}
    if unmatched := [row for row in rows if not found[row.name]]:
        raise InputError(
            f"{sheet} does not settle the audio of {len(unmatched)} of {len(rows)} trials, such as "
            f"s{unmatched[0].subject}, trial {unmatched[0].trial}. Their stimulus names are "
            f"{first_few(dict.fromkeys(repr(row.name) for row in unmatched))}, and the wav files "
            f"are {first_few(wav.name for wav in wavs)}. Name the files by pattern, as in "
            '--reader "audio={trial}.wav" for stereo or --reader "audio={trial}_L.wav|'
            '{trial}_R.wav" for a file for each ear, or list them with --reader '
            "audio_table=FILE (columns trial, left, right, and subject if needed)."
        )
    log.info(
        "USTC: audio was matched by the names in %s (%s is %s), assuming that a stereo file's "
        "first channel is the left ear and that sound starts at the trigger.",
        *(sheet.name, rows[0].name, first_few(wav.name for wav in found[rows[0].name])),
    )
    return [found[row.name] for row in rows]


def _wavs_by_name(wavs: Sequence[Path], names: Sequence[str], row: Row) -> list[Path]:
    paths = []
    for name in names:
        found = _ending_in(wavs, name.strip())
        if len(found) != 1:
            raise InputError(
                f"{name!r}, for s{row.subject}, trial {row.trial}, fits {len(found)} of the wav "
                f"files ({first_few(wav.name for wav in wavs)}). Name one, with its folder if need "
                "be."
            )
        paths += found
    return list(dict.fromkeys(paths))


def audio_by_pattern(rows: Sequence[Row], wavs: Sequence[Path], pattern: str) -> list[list[Path]]:
    """Find each row's audio among ``wavs`` by a pattern for a stereo file, or ``left|right``."""
    remedy = "Use {trial}, {subject} and {name}, as in {trial:02}.wav."
    with reading(f"audio={pattern}", "a pattern", remedy):
        names = [pattern.format(trial=r.trial, subject=r.subject, name=r.name) for r in rows]
    with error_context(f"audio={pattern}"):
        return [_wavs_by_name(wavs, n.split("|"), row) for n, row in zip(names, rows, strict=True)]


def audio_by_table(rows: Sequence[Row], wavs: Sequence[Path], path: Path) -> list[list[Path]]:
    """Find each row's audio among ``wavs`` by a table. A stereo file is both left and right."""
    lines = read_table(path, ["trial", "left", "right"]).rows.values()
    found = []
    with error_context(path):
        for row in rows:
            own = [
                line
                for line in lines
                if line["trial"].lstrip("0") == str(row.trial)
                and line.get("subject", "").lower().lstrip("s0") in ("", str(row.subject))
            ]
            if len(own) != 1:
                raise InputError(
                    f"s{row.subject}, trial {row.trial} has {len(own)} rows. Give one."
                )
            found.append(_wavs_by_name(wavs, [own[0]["left"], own[0]["right"]], row))
    return found

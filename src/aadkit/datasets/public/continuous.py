"""Finding files and reading talkers, for the readers of continuous recordings."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.io.files import read_audio


def numbered_files(files: Iterable[Path], pattern: str) -> dict[int, Path]:
    """Return the files whose names match ``pattern``, by the number that it captures, in order."""
    found: dict[int, Path] = {}
    for path in files:
        if match := re.fullmatch(pattern, path.name, re.IGNORECASE):
            first = found.setdefault(int(match[1]), path)
            if first != path:
                raise InputError(f"{first} and {path} have the same number. Move one of them away.")
    return dict(sorted(found.items()))


def group_name(members: Iterable[str]) -> str:
    """Join a group's members with ``+``. One inside a name would split it, and is replaced."""
    return "+".join(dict.fromkeys(member.replace("+", "_") for member in members))


def read_both_talkers(paths: Sequence[Path]) -> tuple[list[Array], float]:
    """Read two (time,) waveforms and their rate in Hz, from one stereo file or from two files."""
    sounds = [read_audio(path) for path in paths]
    names = " and ".join(map(str, paths))
    if len({sound.rate for sound in sounds}) > 1:
        raise InputError(f"{names} have different sampling rates. Use the files as published.")
    if len(sounds) == 1:
        talkers = list(sounds[0].samples.T)
    else:
        talkers = [sound.samples.mean(axis=1) for sound in sounds]
    if not all(len(talker) for talker in talkers):
        raise InputError(f"{names}: there is no sound in it. Unpack the audio again.")
    if len(talkers) != 2 or np.array_equal(*talkers):
        raise InputError(
            f"{names} must hold two different talkers, one in each channel or file, and does "
            "not. Use the separate talkers, not their mixture."
        )
    return talkers, sounds[0].rate

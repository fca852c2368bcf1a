"""Takes a study or a decoder as the public functions get it: as a value, or as a path."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, TypeAlias

import pandas as pd

from aadkit.core.arguments import as_names, expect
from aadkit.core.errors import InputError
from aadkit.core.study import Study
from aadkit.core.trial import Trial
from aadkit.datasets import load
from aadkit.pipeline.decoder import Decoder

Data: TypeAlias = Iterable[Trial] | str | PathLike[str] | pd.DataFrame
Subjects = Iterable[str] | str | None


def as_study(
    data: Data,
    subject: Subjects = None,
    reader: Mapping[str, Any] | None = None,
    separator: Any = None,
    sound: str | None = None,
) -> Study:
    """Open what ``aadkit.load`` takes, with these of its options, or take trials as they are."""
    expect("reader", reader, Mapping | None, "a dict of the reader's options")
    if isinstance(data, str | PathLike | pd.DataFrame):
        return load(data, subjects=subject, separator=separator, sound=sound, **(reader or {}))
    if reader or separator or sound:
        raise InputError(
            "reader, separator and sound say how files are read, and these trials are open "
            "already. Give them to aadkit.load, or give the path here."
        )
    chosen = as_names("subject", subject)
    return Study.of(data).select(chosen) if chosen else Study.of(data)


def as_decoder(decoder: Decoder | str | PathLike[str]) -> Decoder:
    """Take a fitted decoder, or read its file."""
    expect("decoder", decoder, Decoder | str | PathLike, "a fitted Decoder, or its file")
    return decoder if isinstance(decoder, Decoder) else Decoder.load(decoder)

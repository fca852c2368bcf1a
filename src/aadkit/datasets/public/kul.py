"""KUL, with one talker at each ear, as published or as the authors' script leaves it."""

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
from aadkit.core.progress import with_progress
from aadkit.core.study import Entry
from aadkit.core.trial import Trial, TrialInfo
from aadkit.datasets.public import signals
from aadkit.datasets.public.reader import Reader
from aadkit.io import mat
from aadkit.io.files import read_audio

_FILES = r"S\d+\.mat"
_TAIL = 90.0  # seconds; the audio is reported to go on for up to 73 s after the EEG
_VARIABLES = {"raw": "trials", "preprocessed": "preproc_trials"}


class KulOptions(Options):
    """The options of the KUL reader.

    Attributes
    ----------
    form
        Which files to read where both forms are there.
    repetitions
        Whether to add the trials that replay earlier audio.
    """

    form: Literal["raw", "preprocessed"] | None = None
    repetitions: bool = False


def _recognise(files: Sequence[Path]) -> bool:
    return mat.any_holds(files, _FILES, lambda names: not names.isdisjoint(_VARIABLES.values()))


def _entries(files: Sequence[Path], options: KulOptions) -> list[Entry]:
    sounds = {path.name.lower(): path for path in files if path.suffix.lower() == ".wav"}
    forms: dict[str, list[Path]] = {form: [] for form in _VARIABLES}
    for path in mat.named(files, _FILES):
        processed = _VARIABLES["preprocessed"] in mat.variable_names(path)
        forms["preprocessed" if processed else "raw"].append(path)
    raw = forms["raw"] and (sounds or not forms["preprocessed"])
    form = options.form or ("raw" if raw else "preprocessed")
    if not forms[form]:
        raise InputError(f"No KUL file here is in the {form} form. Leave out the option form.")
    listeners = mat.by_listener(forms[form], lambda path: path.stem.upper())
    return [
        entry
        for path in with_progress(listeners.values(), "Listing listeners")
        for entry in _listener_entries(path, form, sounds, options.repetitions)
    ]


def _listener_entries(
    path: Path, form: str, sounds: Mapping[str, Path], repetitions: bool
) -> list[Entry]:
    found, entries = mat.read_cached(path, _VARIABLES[form]), []
    with mat.layout_errors(path, "KUL"):
        for index, trial in enumerate(mat.structs(found[_VARIABLES[form]], "attended_ear")):
            names = [name.lower() for name in mat.texts(trial["stimuli"])]
            replayed = mat.number(trial.get("repetition", 0)) or names[0].startswith("rep_")
            if replayed and not repetitions:
                continue
            stories = sorted(map(_story, names))
            info = TrialInfo(
                path.stem.upper(),
                mat.text(trial.get("TrialID", index + 1)),
                stimulus="+".join(stories),
                speakers="+".join(story.replace("story", "narrator") for story in stories),
                condition=mat.text(trial.get("condition")),
            )
            ear = _attended_ear(trial, names, info)
            audio = tuple(_dry_file(name, sounds) for name in names) if form == "raw" else ()
            entries.append(Entry(info, partial(_read, path, form, index, info, ear, audio)))
        if not entries:
            raise InputError("It has only repeated trials. Add --reader repetitions=true.")
    return entries


def _story(name: str) -> str:
    """Name the story in a sound file. Each of the four has its own narrator, and two parts.

    A track goes on from part 1 to part 2, and with another story from part 3 to part 4.
    """
    if not (match := re.search(r"part([1-4])_track([12])", name)):
        raise ValueError(f"the stimulus {name} has no part and track")
    return f"story{2 * (int(match[1]) > 2) + int(match[2])}"


def _attended_ear(trial: Mapping[str, Any], names: Sequence[str], info: TrialInfo) -> int:
    """Return 0 for the left ear or 1 for the right.

    ``stimuli`` is ordered by ear, so ``attended_track`` is a check and never an index.
    """
    if len(names) != 2:
        raise ValueError(f"trial {info.trial} names {len(names)} stimuli")
    ear = signals.side(trial["attended_ear"], "attended_ear")
    track = mat.text(trial.get("attended_track"))
    if track and f"track{track}" not in names[ear]:
        raise InputError(
            f"In trial {info.trial} attended_track is {track}, but the attended ear heard "
            f"{names[ear]}. Use the file as it was published."
        )
    return ear


def _dry_file(name: str, sounds: Mapping[str, Path]) -> Path:
    """Return the dry file, which the authors take envelopes from even if another was played."""
    dry = name.replace("_hrtf", "_dry").removesuffix(".wav") + ".wav"
    if dry not in sounds:
        raise InputError(f"Its audio {dry} is missing. Unpack stimuli.zip in the same folder.")
    return sounds[dry]


def _read(
    path: Path, form: str, index: int, info: TrialInfo, ear: int, audio: Sequence[Path]
) -> Trial:
    found = mat.read_cached(path, _VARIABLES[form])
    with mat.layout_errors(f"{path}, trial {info.trial}", "KUL"):
        trial = mat.structs(found[_VARIABLES[form]], "attended_ear")[index]
        rate = check_rate("SampleRate", mat.number(trial["FileHeader"]["SampleRate"]))
        eeg, channels = _eeg(trial)
        streams, stream_rate = _speech(audio) if audio else (_envelopes(trial["Envelope"]), rate)
        names = [str(sound) for sound in audio] or ["The envelope"] * 2
        tail = min(_TAIL, 0.9 * len(eeg) / rate)
        streams = [
            signals.crop_to_eeg(stream, stream_rate, eeg, rate, name, tail)
            for stream, name in zip(streams, names, strict=True)
        ]
        details = {**channels, "audio": bool(audio), **asdict(info)}
        return Trial(eeg, rate, streams, stream_rate, ear, **details)


def _eeg(trial: Mapping[str, Any]) -> tuple[Array, dict[str, Any]]:
    eeg = mat.columns(trial["RawData"]["EegData"])
    labels = signals.header_labels(trial["FileHeader"])
    numbers = np.ravel(trial["RawData"].get("Channels", []))
    if len(labels) > eeg.shape[1] == len(numbers):  # the header lists all that was recorded
        labels = [labels[int(number) - 1] for number in numbers]
    return signals.scalp_channels(eeg, labels)


def _speech(audio: Sequence[Path]) -> tuple[list[Array], float]:
    left, right = map(read_audio, audio)
    if left.rate != right.rate:
        raise InputError(f"{audio[0]} and {audio[1]} differ in rate. Unpack stimuli.zip again.")
    return [sound.samples.mean(axis=1) for sound in (left, right)], left.rate


def _envelopes(envelope: Mapping[str, Any]) -> list[Array]:
    """Return each ear's envelope, as the weighted sum over the bands of (time, band, ear)."""
    bands = np.asarray(envelope["AudioData"], dtype=float)
    if bands.ndim < 2 or bands.shape[-1] != 2:
        raise ValueError(f"AudioData has shape {bands.shape}, not (time, band, 2)")
    bands = bands.reshape(len(bands), -1, 2)
    weights = np.ravel(envelope.get("subband_weights", np.ones(bands.shape[1])))
    return [bands[:, :, ear] @ weights for ear in (0, 1)]


READER = Reader(KulOptions, _recognise, _entries, _FILES)

"""Recording a stretch of listening. Its files are always whole, so a kill loses nothing."""

import math
import wave
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from aadkit.core.attention import Array
from aadkit.live.sources import Description
from aadkit.store.files import write_text

_PIECE = 0.25  # seconds that are written at a time
_LARGEST_WAV = 2e9  # bytes


class Take:
    """The EEG as BrainVision, the left and the right talker as they were played, and tables."""

    def __init__(self, stem: Path, eeg: Description, sound_rate: float) -> None:
        self.name, self.seconds = stem.name, 0.0
        self._stem, self._rates, self._files = stem, (eeg.rate, sound_rate), ExitStack()
        self._widths, self._tables = (eeg.width, 2), dict[str, IO[str]]()
        self._eeg = self._files.enter_context(stem.with_suffix(".eeg").open("xb"))
        self._wav = self._files.enter_context(stem.with_suffix(".wav").open("xb"))
        self._sound = self._files.enter_context(wave.open(self._wav, "wb"))  # noqa: SIM115
        self._sound.setparams((2, 2, round(sound_rate), 0, "NONE", ""))
        write_text(stem.with_suffix(".vhdr"), _header(stem.name, eeg))
        self._forget()

    @property
    def is_full(self) -> bool:
        return 4 * self.seconds * self._rates[1] > _LARGEST_WAV

    def _forget(self) -> None:
        self._waiting = [np.zeros((0, width), np.float32) for width in self._widths]

    def add(self, eeg: Array, talkers: Array, most: float = math.inf) -> None:
        """Take the next aligned samples, (time, channel) each, up to ``most`` seconds in all.
        Neither is written before the other has come."""
        self._waiting = [
            np.vstack(pair) for pair in zip(self._waiting, (eeg, talkers), strict=True)
        ]
        while self.seconds < most:
            until = min(self.seconds + _PIECE, most)
            counts = [round(until * rate) - round(self.seconds * rate) for rate in self._rates]
            pairs = list(zip(self._waiting, counts, strict=True))
            if any(len(samples) < count for samples, count in pairs):
                return
            self._write(*(samples[:count] for samples, count in pairs))
            self.seconds, self._waiting = until, [samples[count:] for samples, count in pairs]

    def _write(self, eeg: Array, talkers: Array) -> None:
        self._eeg.write(eeg.astype("<f4").tobytes())
        # What is missing of the sound was not played.
        levels = np.clip(np.nan_to_num(talkers), -1, 1) * np.iinfo(np.int16).max
        self._sound.writeframes(levels.round().astype(np.int16).tobytes())
        self._eeg.flush()
        self._wav.flush()

    def seam(self) -> None:
        """What comes next does not follow on what came before. A short gap says so."""
        self._forget()
        if self.seconds:
            pairs = zip(self._rates, self._widths, strict=True)
            eeg, talkers = (np.full((math.ceil(_PIECE * r), w), np.nan) for r, w in pairs)
            self.add(eeg, talkers, self.seconds + _PIECE)
            self._forget()

    def log(self, table: str, rows: pd.DataFrame) -> None:
        """Add rows of numbers to one of its tables."""
        if new := table not in self._tables:
            path = self._stem.with_name(f"{self.name}_{table}.csv")
            self._tables[table] = self._files.enter_context(path.open("x", newline=""))
        file = self._tables[table]
        file.write(rows.to_csv(header=new, index=False, float_format="%.12g", lineterminator="\n"))
        file.flush()

    def close(self) -> None:
        self._files.close()


def _header(name: str, eeg: Description) -> str:
    """It gives no length, so the samples can be added as they come. LSL's usual unit is assumed."""
    labels = (label.replace(",", "\\1") for label in eeg.labels)
    lines = [
        "Brain Vision Data Exchange Header File Version 1.0",
        "[Common Infos]",
        "Codepage=UTF-8",
        f"DataFile={name}.eeg",
        "DataFormat=BINARY",
        "DataOrientation=MULTIPLEXED",
        f"NumberOfChannels={eeg.width}",
        f"SamplingInterval={1e6 / eeg.rate!r}",
        "[Binary Infos]",
        "BinaryFormat=IEEE_FLOAT_32",
        "[Channel Infos]",
        *(f"Ch{n}={label},,1,µV" for n, label in enumerate(labels, 1)),
    ]
    return "\n".join(lines) + "\n"

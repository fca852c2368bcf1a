"""Writes the EEG and the sound to disk as they come.

The files are always whole, so neither a kill nor a full disk loses what they hold.
"""

import math
import wave
from collections.abc import Mapping
from contextlib import ExitStack
from io import BytesIO, FileIO
from pathlib import Path

import numpy as np
import pandas as pd

from aadkit.core.attention import Array
from aadkit.core.errors import on_failure
from aadkit.live.sources import StreamDescription
from aadkit.store.files import make_folder

_PIECE = 0.25  # seconds that are written at a time
_LARGEST_WAV = 2e9  # bytes
_FRAME = 4  # bytes of sound: two sides of 16 bits
_WAV_HEADER = 44  # bytes


class RecordingWriter:
    """Writes the EEG as BrainVision, the two talkers as a stereo WAV file, and CSV tables.

    The talkers are left and right as they were played. A write that fails adds nothing, so the
    recording can go on once there is room.

    Parameters
    ----------
    stem
        The path of the files, without a suffix. None of them may exist.
    eeg
        The description of the EEG stream.
    sound_rate
        The talkers' sampling rate in Hz.

    Attributes
    ----------
    name, seconds
        The recording's name, and the length that has been written.
    """

    def __init__(self, stem: Path, eeg: StreamDescription, sound_rate: float) -> None:
        self.name, self.seconds = stem.name, 0.0
        self._stem, self._rates, self._widths = stem, (eeg.rate, sound_rate), (eeg.width, 2)
        self._open, self._files, self._needs_gap = ExitStack(), dict[str, FileIO](), False
        make_folder(stem.parent)
        with on_failure(self.close):
            header = _brainvision_header(stem.name, eeg).encode()
            texts = {".vhdr": header, ".vmrk": _brainvision_markers(stem.name).encode()}
            self._append({**texts, ".eeg": b"", ".wav": _wav_header(sound_rate, 0)})
        self._clear_waiting()

    @property
    def is_full(self) -> bool:
        """Whether the sound has reached the size limit of a WAV file."""
        return _FRAME * self.seconds * self._rates[1] > _LARGEST_WAV

    def _clear_waiting(self) -> None:
        self._waiting = [np.zeros((0, width), np.float32) for width in self._widths]

    def add(self, eeg: Array, talkers: Array, most: float = math.inf) -> None:
        """Take the next aligned samples. Neither signal is written before the other has come.

        Parameters
        ----------
        eeg : (time, channel)
            The EEG, with NaN where samples were lost.
        talkers : (time, side)
            The sound, with full scale at ±1.
        most
            The seconds that the whole recording may not pass.
        """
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
            self._needs_gap = True

    def _write(self, eeg: Array, talkers: Array) -> None:
        # What is missing of the sound was not played.
        levels = np.clip(np.nan_to_num(talkers), -1, 1) * np.iinfo(np.int16).max
        sound = levels.round().astype("<i2")
        self._append({".eeg": eeg.astype("<f4").tobytes(), ".wav": sound.tobytes()})
        wav = self._files[".wav"]
        end = wav.tell()
        wav.seek(0)
        wav.write(_wav_header(self._rates[1], end - _WAV_HEADER))
        wav.seek(end)

    def mark_discontinuity(self, most: float = math.inf) -> None:
        """Drop the unwritten samples, and write one short gap to mark a break in time.

        The recording does not pass ``most`` seconds.
        """
        self._clear_waiting()
        if self._needs_gap:
            pairs = zip(self._rates, self._widths, strict=True)
            eeg, talkers = (np.full((math.ceil(_PIECE * r), w), np.nan) for r, w in pairs)
            self.add(eeg, talkers, min(self.seconds + _PIECE, most))
            self._clear_waiting()
            self._needs_gap = False

    def log(self, table: str, rows: pd.DataFrame) -> None:
        """Append rows of numbers to the recording's CSV table with this name."""
        ending = f"_{table}.csv"
        new = ending not in self._files or not self._files[ending].tell()
        text = rows.to_csv(header=new, index=False, float_format="%.12g", lineterminator="\n")
        self._append({ending: text.encode()})

    def _append(self, pieces: Mapping[str, bytes]) -> None:
        """Add to all the files with these endings, or to none."""
        ends: dict[FileIO, int] = {}
        for ending, piece in pieces.items():
            path = f"{self._stem}{ending}"
            try:
                if ending not in self._files:
                    self._files[ending] = self._open.enter_context(FileIO(path, "x"))
                file, rest = self._files[ending], memoryview(piece)
                ends[file] = file.tell()
                while rest:
                    rest = rest[file.write(rest) :]
            except OSError as error:
                for file, end in ends.items():
                    file.truncate(file.seek(end))
                raise OSError(error.errno, error.strerror, path) from error

    def close(self) -> None:
        """Close the files."""
        self._open.close()


def _wav_header(rate: float, size: int) -> bytes:
    """Return the WAV header for ``size`` bytes of sound.

    It is made apart from them, since a library's writer cannot take back a piece that failed.
    """
    with wave.open(header := BytesIO(), "wb") as sound:
        sound.setparams((2, 2, round(rate), size // _FRAME, "NONE", ""))
        sound.writeframesraw(b"")
        return header.getvalue()


def _brainvision_header(name: str, eeg: StreamDescription) -> str:
    """Return the text of the ``.vhdr`` file, for samples in microvolts.

    It gives no length, so the samples can be added as they come.
    """
    labels = (label.replace(",", "\\1") for label in eeg.labels)
    lines = [
        "Brain Vision Data Exchange Header File Version 1.0",
        "[Common Infos]",
        "Codepage=UTF-8",
        f"DataFile={name}.eeg",
        f"MarkerFile={name}.vmrk",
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


def _brainvision_markers(name: str) -> str:
    """Return the text of the ``.vmrk`` file, which BIDS and FieldTrip require. It marks nothing."""
    lines = ["[Common Infos]", "Codepage=UTF-8", f"DataFile={name}.eeg", "[Marker Infos]"]
    return "\n".join(["Brain Vision Data Exchange Marker File, Version 1.0", *lines]) + "\n"

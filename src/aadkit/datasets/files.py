"""EEG, audio and feature files as arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from aadkit.attention import Array
from aadkit.errors import InputError, reading


@dataclass(frozen=True)
class Recording:
    """(time, column) samples at ``rate`` Hz."""

    samples: Array
    rate: float
    channels: tuple[str, ...] = ()
    bads: tuple[str, ...] = ()

    @property
    def duration(self) -> float:
        """Seconds."""
        return len(self.samples) / self.rate


def read_array(path: Path, rate: float | None, rate_column: str) -> Recording:
    """Read a ``.npy`` file, which does not know its own rate."""
    if rate is None:
        raise InputError(f"{path} is an array, so it needs the column {rate_column}.")
    with reading(path, "an array", "Save plain numbers with numpy.save."):
        return Recording(np.load(path, allow_pickle=False), rate)


def read_eeg(path: Path, rate: float | None) -> Recording:
    """Read the EEG channels of a recording, in microvolts, or an array as it is."""
    if path.suffix.lower() == ".npy":
        return read_array(path, rate, "eeg_rate")
    import mne

    with reading(path, "EEG"):
        raw = mne.io.read_raw(path, verbose="error").pick("eeg")
        samples = raw.get_data().T * 1e6
    return Recording(samples, raw.info["sfreq"], tuple(raw.ch_names), tuple(raw.info["bads"]))


def read_audio(path: Path) -> Recording:
    """Read a sound file."""
    with reading(path, "audio"):
        return Recording(*soundfile.read(path, dtype="float32", always_2d=True))

"""Reading Curry 8 recordings. MNE refuses USTC's, whose headers misstate their length."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from aadkit.core.arguments import check_rate
from aadkit.core.attention import Array
from aadkit.core.channels import microvolts_in
from aadkit.core.errors import InputError, error_context, reading
from aadkit.io.eeg.channel_types import named_kind


@dataclass(frozen=True)
class Curry:
    """An opened ``.cdt`` file.

    Attributes
    ----------
    path, rate, channels
        The file, its sampling rate in Hz, and the name of each column.
    scalp, trigger
        The columns of the EEG, and the column of the trigger.
    scale
        The factor that turns a stored value into microvolts.
    """

    path: Path
    rate: float
    channels: tuple[str, ...]
    scalp: tuple[int, ...]
    trigger: int
    scale: float

    def samples(self) -> Array:
        """Return the (time, channel) samples as a memory map, as long as the file's size says."""
        with reading(self.path, "a Curry recording", "Copy it again."):
            count = self.path.stat().st_size // (4 * len(self.channels))
            return np.memmap(self.path, "<f4", "r", shape=(count, len(self.channels)))

    def onsets(self) -> dict[float, int]:
        """Return the first sample of each value of the trigger, whether that is held or pulsed."""
        with reading(self.path, "a Curry recording"):
            return _onsets(self, self.path.stat().st_mtime_ns)


@lru_cache(maxsize=64)
def _onsets(recording: Curry, modified: int) -> dict[float, int]:
    values, firsts = np.unique(recording.samples()[:, recording.trigger], return_index=True)
    return dict(zip(values.tolist(), firsts.tolist(), strict=True))


def _labels(header: str, name: str) -> list[str]:
    match = re.search(rf"^\s*{name} START_LIST.*?$(.*?)^\s*{name} END_LIST", header, re.M | re.S)
    return [line.strip() for line in match[1].splitlines() if line.strip()] if match else []


def open_curry(path: Path) -> Curry:
    """Open a ``.cdt`` file by reading the header beside it."""
    sidecar = path.with_name(f"{path.name}.dpa")
    with reading(sidecar, "a Curry header with NumChannels and SampleFreqHz", "Copy it again."):
        header = sidecar.read_text(encoding="latin-1")
        # The first of each counts: later ones describe the auxiliary channels.
        fields = dict(reversed(re.findall(r"(\w+)[ \t]*=[ \t]*(\S+)", header)))
        count, rate = int(fields["NumChannels"]), float(fields["SampleFreqHz"])
    main = _labels(header, "LABELS")
    channels = (*main, *_labels(header, "LABELS_OTHERS"))
    names, unit = [name.casefold() for name in channels], fields.get("DataUnit", "uV")
    scale = microvolts_in(unit.removeprefix("Â"))  # as Latin-1 reads the µ of UTF-8
    with error_context(sidecar):
        if len(channels) != count or "trigger" not in names:
            raise InputError(
                f"it must name {count} channels with Trigger among them, and names "
                f"{', '.join(channels) or 'none'}. Copy it again."
            )
        if math.isnan(scale):
            raise InputError(f"DataUnit is {unit!r}, which is no voltage. Copy it again.")
        rate = check_rate("SampleFreqHz", rate)
    scalp = tuple(i for i, name in enumerate(main) if not named_kind(name))
    return Curry(path, rate, channels, scalp, names.index("trigger"), scale)

"""The files that one fold leaves in a result folder: its record, and its controls' draws.

Trackers and tables read nothing else of a fit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.evidence import SERIES, Evidence
from aadkit.frontend.inputs import Inputs
from aadkit.models.base import Offset
from aadkit.models.settings import FitSettings
from aadkit.pipeline.upgrade import upgrade_settings
from aadkit.store.arrays import Arrays, by_prefix, nest, read_arrays, write_arrays
from aadkit.store.stamps import Format

CONTROLS = ("unrelated EEG", "shifted speech")  # of a model that reads speech
_DRAWS_FIELDS = ("shares", "recordings", "confounded", "chances")
FORMAT = Format("fold record", 2, "Run the evaluation again; it fits only that fold.")
_PARTS = ("held_out", "test")
# What the header holds of each Evidence. Its series are stored as arrays.
_HEADER_FIELDS = (
    *("window", "hop", "scores_are_logits", "switch_rate", "subject", "trial"),
    *("delay_step", "delay_scatter"),
)


def upgrade(header: dict[str, Any]) -> dict[str, Any]:
    """Return the header of a record, or of its draws, as version 2 would hold it."""
    if header["format_version"] >= 2:
        return header
    if "settings" not in header:
        lacking = {"shares": (), "recordings": (), "confounded": False, "chances": ()}
        return {"controls": CONTROLS} | lacking | header
    settings = upgrade_settings(header["settings"])
    return {"offsets": (), "by_electrodes": (), "searched": ()} | header | {"settings": settings}


def _read(path: Path) -> tuple[Arrays, dict[str, Any]]:
    arrays, header = read_arrays(path, FORMAT)
    return arrays, upgrade(header)


def is_intact(path: Path) -> bool:
    """Tell whether the file of a record, or of its controls' draws, exists and is undamaged.

    One from a later release is intact too, so that it is refused on loading and never overwritten.
    """
    try:
        return path.exists() and bool(read_arrays(path))
    except InputError:
        return False


@dataclass(frozen=True, eq=False)
class Record:
    """The fitted model of one fold, and its evidence.

    Attributes
    ----------
    settings, inputs
        The settings of the fit, and the channels and streams that it reads.
    arrays
        The scorer's parameters. There are none for a model that cannot be saved as data.
    curve
        A network's training curve, with a row for each epoch.
    held_out
        The evidence on trials that the model did not train on, for fitting trackers.
    test
        The evidence on each test trial.
    offsets
        The training recordings whose timing was corrected.
    by_electrodes
        One row for each number of electrodes that was tried: that number, the count of correct test
        windows, and the count of labelled ones.
    searched
        For each candidate of a search: its ``options``, its held-out ``d_prime`` and ``accuracy``,
        and whether it was ``chosen``.
    """

    settings: FitSettings
    inputs: Inputs
    arrays: Arrays
    curve: list[dict[str, float]]
    held_out: list[Evidence]
    test: list[Evidence]
    offsets: Sequence[Offset] = ()
    by_electrodes: Sequence[Sequence[float]] = ()
    searched: Sequence[Mapping[str, Any]] = ()

    def save(self, path: Path) -> None:
        """Write one safetensors file, leaving out the arrays that only adaptation needs."""
        arrays = {k: v for k, v in self.arrays.items() if not k.startswith("model/memory/")}
        header: dict[str, Any] = {
            **FORMAT.stamp,
            "settings": self.settings.as_data(),
            "inputs": self.inputs.as_data(),
            "curve": self.curve,
            "offsets": self.offsets,
            "by_electrodes": self.by_electrodes,
            "searched": self.searched,
        }
        for part, trials in zip(_PARTS, (self.held_out, self.test), strict=True):
            header[part] = [{name: getattr(e, name) for name in _HEADER_FIELDS} for e in trials]
            for n, evidence in enumerate(trials):
                series = {name: getattr(evidence, name) for name in SERIES}
                arrays |= nest(f"{part}/{n}", {k: v for k, v in series.items() if v is not None})
        write_arrays(path, arrays, header)

    @classmethod
    def load(cls, path: Path) -> "Record":
        """Read a record. It needs neither torch nor the model's code."""
        arrays, header = _read(path)
        series = by_prefix(arrays)
        held_out, test = (
            [Evidence(**(own | series[f"{part}/{n}"])) for n, own in enumerate(header[part])]
            for part in _PARTS
        )
        return cls(
            settings=FitSettings.parse(header["settings"], str(path)),
            inputs=Inputs.parse(header["inputs"], str(path)),
            arrays={k: v for k, v in arrays.items() if k.partition("/")[0] not in _PARTS},
            curve=header["curve"],
            held_out=held_out,
            test=test,
            offsets=[Offset(*row) for row in header["offsets"]],
            by_electrodes=header["by_electrodes"],
            searched=header["searched"],
        )


@dataclass(frozen=True, eq=False)
class ControlDraws:
    """The accuracies of one fold's controls, in each random draw.

    Attributes
    ----------
    accuracy
        The (test trial, draw) accuracy of single windows, by the control's name.
    shares
        The share of each trial's windows that a draw scored. It may be empty if all were scored.
    recordings
        Each trial's recording, where recordings and not sounds are the independent units.
    confounded
        Whether a listener's only recording of a talker is on both sides of the fold.
    chances
        The accuracy of guessing in each trial. Without it, or at 0, that is one in its talkers.
    """

    accuracy: Mapping[str, Array]
    shares: Sequence[float] = ()
    recordings: Sequence[str] = ()
    confounded: bool = False
    chances: Sequence[float] = ()

    def save(self, path: Path) -> None:
        """Write one safetensors file, with one (trial, control, draw) array padded with NaN."""
        tables = list(self.accuracy.values())
        padded = np.full((len(tables[0]), len(tables), max(t.shape[1] for t in tables)), np.nan)
        for n, table in enumerate(tables):
            padded[:, n, : table.shape[1]] = table
        header = {"controls": list(self.accuracy), **{k: getattr(self, k) for k in _DRAWS_FIELDS}}
        write_arrays(path, {"accuracy": padded}, FORMAT.stamp | header)

    @classmethod
    def load(cls, path: Path) -> "ControlDraws":
        """Read the file that ``save`` wrote."""
        arrays, header = _read(path)
        pairs = zip(header["controls"], arrays["accuracy"].swapaxes(0, 1), strict=True)
        return cls(dict(pairs), **{k: header[k] for k in _DRAWS_FIELDS})

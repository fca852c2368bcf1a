"""What fitting one fold leaves in a result folder. Trackers and tables read nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.frontend.inputs import Inputs
from aadkit.models.base import Offset
from aadkit.models.settings import FitSettings
from aadkit.pipeline.upgrade import upgrade_settings
from aadkit.store.arrays import Arrays, nest, read_arrays, unnest, write_arrays
from aadkit.store.stamps import Format

CONTROLS = ("unrelated EEG", "shifted speech")  # of a model that reads speech
_DRAWS_FIELDS = ("shares", "recordings", "confounded")
_FORMAT = Format("fold record", 2, "Run the evaluation again; it fits only that fold.")
_PARTS = ("held_out", "test")
# What is stored of each Evidence: as arrays, and in the header.
_ARRAY_FIELDS = ("time", "scores", "valid", "attended", "embedding", "shifted")
_HEADER_FIELDS = (
    *("window", "hop", "scores_are_logits", "switch_rate", "subject", "trial"),
    *("delay_step", "delay_scatter"),
)


def upgrade(header: dict[str, Any]) -> dict[str, Any]:
    """Return the header of a record, or of its draws, as version 2 would hold it."""
    if header["format_version"] >= 2:
        return header
    if "settings" not in header:
        return {"controls": CONTROLS, "shares": (), "recordings": (), "confounded": False} | header
    settings = upgrade_settings(header["settings"])
    return {"offsets": (), "by_electrodes": ()} | header | {"settings": settings}


def _read(path: Path) -> tuple[Arrays, dict[str, Any]]:
    arrays, header = read_arrays(path, _FORMAT)
    return arrays, upgrade(header)


def is_intact(path: Path) -> bool:
    """Tell whether a record, or the draws of its controls, are there and undamaged."""
    try:
        return path.exists() and bool(read_arrays(path, _FORMAT))
    except InputError:
        return False


@dataclass(frozen=True, eq=False)
class Record:
    """A scorer's ``arrays`` (none if it is not data), its training curve, its evidence on trials
    that it did not train on (for fitting trackers), and its evidence on the test trials.
    ``offsets`` are the training recordings whose timing was corrected. ``by_electrodes`` has rows
    of a number of electrodes, the test windows that are right with it, and all with a label."""

    settings: FitSettings
    inputs: Inputs
    arrays: Arrays
    curve: list[dict[str, float]]
    held_out: list[Evidence]
    test: list[Evidence]
    offsets: Sequence[Offset] = ()
    by_electrodes: Sequence[Sequence[float]] = ()

    def save(self, path: Path) -> None:
        """Write one safetensors file, without what only adapting a model needs."""
        arrays = {k: v for k, v in self.arrays.items() if not k.startswith("model/memory/")}
        header: dict[str, Any] = {
            **_FORMAT.stamp,
            "settings": self.settings.as_data(),
            "inputs": self.inputs.as_data(),
            "curve": self.curve,
            "offsets": self.offsets,
            "by_electrodes": self.by_electrodes,
        }
        for part, trials in zip(_PARTS, (self.held_out, self.test), strict=True):
            header[part] = [{name: getattr(e, name) for name in _HEADER_FIELDS} for e in trials]
            for n, evidence in enumerate(trials):
                series = {name: getattr(evidence, name) for name in _ARRAY_FIELDS}
                arrays |= nest(f"{part}/{n}", {k: v for k, v in series.items() if v is not None})
        write_arrays(path, arrays, header)

    @classmethod
    def load(cls, path: Path) -> "Record":
        """Read a record. It needs neither torch nor the model's code."""
        arrays, header = _read(path)
        held_out, test = (
            [
                Evidence(**(own | unnest(f"{part}/{n}", arrays)))
                for n, own in enumerate(header[part])
            ]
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
        )


@dataclass(frozen=True, eq=False)
class Draws:
    """What a fold's controls gave.

    Attributes:
        accuracy: (test trial, draw) of single windows, by the control's name.
        shares: of each trial's windows that a draw scored, if not all.
        recordings: each trial's, where they are what is independent, and not the sounds.
        confounded: whether a listener's only recording of a talker is on both sides of the fold.
    """

    accuracy: Mapping[str, Array]
    shares: Sequence[float] = ()
    recordings: Sequence[str] = ()
    confounded: bool = False

    def save(self, path: Path) -> None:
        """Write one safetensors file, with one (trial, control, draw) array padded with NaN."""
        tables = list(self.accuracy.values())
        padded = np.full((len(tables[0]), len(tables), max(t.shape[1] for t in tables)), np.nan)
        for n, table in enumerate(tables):
            padded[:, n, : table.shape[1]] = table
        header = {"controls": list(self.accuracy), **{k: getattr(self, k) for k in _DRAWS_FIELDS}}
        write_arrays(path, {"accuracy": padded}, _FORMAT.stamp | header)

    @classmethod
    def load(cls, path: Path) -> "Draws":
        """Read what ``save`` wrote."""
        arrays, header = _read(path)
        pairs = zip(header["controls"], arrays["accuracy"].swapaxes(0, 1), strict=True)
        return cls(dict(pairs), **{name: header[name] for name in _DRAWS_FIELDS})

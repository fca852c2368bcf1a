"""The model file, which is safetensors with a JSON header.

It holds only data, and the names in it are only ever looked up among the registered parts.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from aadkit.core.errors import InputError, error_context, reading
from aadkit.frontend.inputs import Inputs
from aadkit.models.settings import FitSettings
from aadkit.pipeline.config import Learner
from aadkit.pipeline.parts import FittedParts
from aadkit.pipeline.provenance import Provenance
from aadkit.pipeline.scorer import Scorer
from aadkit.pipeline.upgrade import upgrade
from aadkit.pipeline.verdict import Verdict
from aadkit.store.arrays import Arrays, nest, read_arrays, unnest, write_arrays
from aadkit.store.stamps import Format
from aadkit.trackers import TRACKERS
from aadkit.trackers.base import Tracker
from aadkit.trackers.selection import tracker_name

FORMAT = Format("model", 3, "Restore it from a copy, or fit it again.")
_HASHES = {"eeg": "provenance/marks", "audio": "provenance/audio", "names": "provenance/names"}


class StoredTracker(BaseModel):
    """A tracker in a model file. Any arrays of its own are stored under ``tracker/``.

    Attributes
    ----------
    name
        Its registered name, or ``module:Name``.
    fitted, unfitted
        Its fields after the fit, and as they were given.
    """

    name: str
    fitted: dict[str, Any]
    unfitted: dict[str, Any]


class Header(BaseModel):
    """The JSON in a model file's metadata.

    Attributes
    ----------
    settings
        The settings of the fit.
    inputs
        The channels and streams that the model reads.
    tracker
        The tracker.
    verdict
        How the decoder did on held-out trials, if that is known.
    provenance_complete
        Whether the fingerprints under ``provenance/`` cover all that it was trained on.
    """

    settings: FitSettings
    inputs: Inputs
    tracker: StoredTracker
    verdict: Verdict | None
    provenance_complete: bool


def write_model(path: Path, parts: FittedParts, unfitted: Tracker) -> None:
    """Write a fitted decoder. ``unfitted`` is its tracker as given, for a later fit."""
    scorer, tracker = parts.scorer, parts.tracker
    if tracker.arrays() and type(tracker).with_arrays is Tracker.with_arrays:
        raise InputError(
            f"{path}: the arrays of {tracker_name(tracker)} could not be loaded again. Give it a "
            "method with_arrays(self, arrays) that returns a copy with them."
        )
    stored = StoredTracker(
        name=tracker_name(tracker), fitted=tracker.as_data(), unfitted=unfitted.as_data()
    )
    header = Header(
        settings=scorer.settings,
        inputs=scorer.inputs,
        tracker=stored,
        verdict=parts.verdict,
        provenance_complete=parts.provenance.complete,
    )
    with error_context(path):
        arrays = scorer.arrays() | nest("tracker", tracker.arrays())
    arrays |= {key: getattr(parts.provenance, name) for name, key in _HASHES.items()}
    write_arrays(path, arrays, {**FORMAT.stamp, **header.model_dump(mode="json")})


@dataclass(frozen=True, eq=False)
class ModelFile:
    """A model file that has been read. Parts of the user's own are given again to rebuild it."""

    path: Path
    header: Header
    arrays: Arrays

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        """Read and check a file."""
        stored = read_arrays(path, FORMAT)
        with _reading(path):
            arrays, header = upgrade(*stored)
            return cls(path, Header.model_validate(header), arrays)

    @property
    def provenance(self) -> Provenance:
        """The fingerprints of what it was trained on."""
        with _reading(self.path):
            hashes = {name: self.arrays[key] for name, key in _HASHES.items()}
        return Provenance(**hashes, complete=self.header.provenance_complete)

    def scorer(self, device: str, model: Any, speech: Any) -> Scorer:
        """Rebuild the front end and the model, with any ``model`` or ``speech`` of the user's."""
        own = {
            k: v for k, v in self.arrays.items() if not k.startswith(("tracker/", "provenance/"))
        }
        with _reading(self.path), error_context(self.path):
            settings = FitSettings.parse({**self.header.settings.as_data(), "device": device})
            return Scorer.restore(Learner.stored(settings, model, speech), self.header.inputs, own)

    def trackers(self, given: Any) -> tuple[Tracker, Tracker]:
        """Rebuild the fitted tracker, and the unfitted one that it came from."""
        stored = self.header.tracker
        with _reading(self.path), error_context(self.path):
            if given is None and stored.name not in TRACKERS:
                raise InputError(
                    f"its tracker, {stored.name}, is not one of aadkit's. Give the class again: "
                    "Decoder.load(path, tracker=...), or --tracker module:Name."
                )
            kind = TRACKERS.class_of(stored.name if given is None else given, Tracker)
            fitted = kind.parse(stored.fitted)
            return fitted.with_arrays(unnest("tracker", self.arrays)), kind.parse(stored.unfitted)


def _reading(path: Path) -> AbstractContextManager[None]:
    return reading(path, "an aadkit model", "Fit it again.")

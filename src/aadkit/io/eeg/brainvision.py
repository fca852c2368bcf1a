"""Reading BrainVision files, whose header names a data file and a marker file."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from aadkit.core.errors import InputError
from aadkit.core.progress import log
from aadkit.io.eeg.raw import events_of, samples_of
from aadkit.io.eeg.recording import Recording, Source
from aadkit.io.paths import spelt_path
from aadkit.io.plain_text import decoded

_SEGMENT = re.compile(rb"^Mk\d+=New Segment,[^,\n]*,(\d+)(?:,\d*,\d*,(\d*))?", re.MULTILINE)


def read(source: Source) -> Recording:
    """Read a recording, and put its segments at their own times where they are dated."""
    import mne

    data = _companion_file(source.path, "DataFile", ".eeg", ".dat")
    markers = _companion_file(source.path, "MarkerFile", ".vmrk")
    if data is None:
        raise InputError(
            f"{source.origin} has no data file beside it. Copy its .eeg and .vmrk files there too."
        )
    if markers is None and _field(source.path, "MarkerFile"):
        log.warning(
            "%s lacks its .vmrk file, so no trigger or pause in it is known.", source.origin
        )
    files = {
        "data_fname": data.absolute(),
        "marker_fname": markers.absolute() if markers else False,
    }
    raw = mne.io.read_raw_brainvision(source.path, overrides=files, verbose="error")
    recording = samples_of(raw)
    stated = int(_field(source.path, "DataPoints") or recording.length)
    # With one channel after the other, a wrong length mixes them up. Otherwise it cuts the end.
    if (
        stated != recording.length
        and _field(source.path, "DataOrientation").upper() == "VECTORIZED"
    ):
        raise InputError(
            f"{source.origin} says {stated} DataPoints, and {data.name} holds {recording.length}. "
            "Export or copy it again."
        )
    dropped_samples = _dropped_samples(markers.read_bytes(), recording) if markers else {}
    events = events_of(raw.annotations, end=(recording.length - 1) / recording.rate)
    return replace(recording, dropped_samples=dropped_samples).with_events(events)


def _field(header: Path, field: str) -> str:
    match = re.search(rf"^{field} *= *(\S.*)".encode(), header.read_bytes(), re.MULTILINE | re.I)
    return decoded(match[1]).strip() if match else ""


def _companion_file(header: Path, field: str, *suffixes: str) -> Path | None:
    """Return the file that has the header's own name, or else the one that the header names.

    A renamed copy names the original's files, which may well lie beside it.
    """
    named = spelt_path(header.parent, name) if (name := _field(header, field)) else None
    endings = [named.suffix, *suffixes] if named else suffixes
    found = next(filter(Path.is_file, map(header.with_suffix, endings)), None)
    if not (named and named.is_file()):
        return found
    if found and not found.samefile(named):
        log.warning("%s names %s. Reading %s, as after a renaming.", header, named.name, found.name)
    return found or named


def _dropped_samples(markers: bytes, recording: Recording) -> dict[int, int]:
    """Count the samples that are missing between each two segments that both have a date."""
    segments = [(int(point) - 1, _date(date)) for point, date in _SEGMENT.findall(markers)]
    dropped_samples = {}
    for (first, began), (following, resumed) in pairwise(segments):
        if began and resumed and first < following < recording.length:
            seconds = (resumed - began).total_seconds()
            if (missing := round(seconds * recording.rate) - (following - first)) >= 0:
                dropped_samples[following] = missing
    return dropped_samples


def _date(digits: bytes) -> datetime | None:
    with suppress(ValueError):  # an unknown date is empty, or all zeros
        return datetime.strptime(digits.decode(), "%Y%m%d%H%M%S%f")
    return None

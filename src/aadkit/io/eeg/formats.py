"""Opening an EEG file of any format. Each format's module adds what MNE's reader leaves out."""

import logging
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from aadkit.core.channels import numbered_names
from aadkit.core.errors import InputError, reading
from aadkit.io.eeg import brainvision, cnt, edf, eeglab, fieldtrip, sidecars, text, xdf
from aadkit.io.eeg.raw import from_epochs, from_raw
from aadkit.io.eeg.recording import Recording, Source
from aadkit.io.files import AUDIO_SUFFIXES, open_array


def _read_npy(source: Source) -> Recording:
    if not source.rate:
        raise InputError(f"{source.path} is an array and has no rate. Give eeg_rate in a manifest.")
    samples = open_array(source.path, source.rate, "channel").samples
    return Recording.of(samples, source.rate, numbered_names(samples.shape[1]))


def _read_with_mne(source: Source) -> Recording:
    import mne

    # Curry's reader sets up the root logger unless that has a handler, and all would be said twice.
    logging.root.addHandler(silent := logging.NullHandler())
    try:
        found = mne.io.read_raw(source.path, verbose="error")
    except ValueError:
        if source.path.suffix.lower() not in (".fif", ".gz") or mne.what(source.path) != "epochs":
            raise
        found = mne.read_epochs(source.path, verbose="error")
    finally:
        logging.root.removeHandler(silent)
    return from_epochs(found) if isinstance(found, mne.BaseEpochs) else from_raw(found)


_FORMATS: dict[str, tuple[str, Callable[[Source], Recording]]] = {
    ".edf": ("EDF", edf.read),
    ".bdf": ("BDF", edf.read),
    ".vhdr": ("BrainVision", brainvision.read),
    ".set": ("EEGLAB", eeglab.read),
    ".mat": ("FieldTrip", fieldtrip.read),
    ".xdf": ("XDF", xdf.read),
    ".cnt": ("CNT", cnt.read),
    ".fif": ("FIF", _read_with_mne),
    ".cdt": ("Curry", _read_with_mne),
    ".npy": ("an array of numbers", _read_npy),
    **dict.fromkeys(text.SUFFIXES, ("a table of EEG", text.read)),
}
_HEADERS = {".eeg": ".vhdr", ".dat": ".vhdr", ".vmrk": ".vhdr", ".fdt": ".set"}
_REMEDY = "Export or copy it again; docs/data.md lists the formats."


def open_eeg(path: Path, stream: str = "", rate: float | None = None) -> Recording:
    """Open a recording with its BIDS sidecars. Samples stay on disk where the format allows.

    Parameters
    ----------
    path
        The file. A data file stands for the header beside it.
    stream
        The name of the EEG stream in an XDF file.
    rate
        The sampling rate in Hz for a file that states none. It must agree with a stated one.
    """
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES:
        raise InputError(
            f"{path} is a sound file, not EEG. Are the eeg and stream columns swapped?"
        )
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook. Save its EEG as CSV, with a row for each sample.")
    if suffix in _HEADERS and path.with_suffix(_HEADERS[suffix]).exists():
        path = path.with_suffix(_HEADERS[suffix])
    kind, read = _FORMATS.get(path.suffix.lower(), ("EEG", _read_with_mne))
    with reading(path, kind, _REMEDY):
        if not path.stat().st_size and path.is_file():
            raise InputError(f"{path} is empty. Export or copy it again.")
        sidecar_files = sidecars.find(path)
        parts = [
            path,
            *sidecar_files.values(),
            *filter(Path.exists, map(path.with_suffix, _HEADERS)),
        ]
        versions = tuple((part.stat().st_size, part.stat().st_mtime_ns) for part in parts)
        return _open_cached(
            read, Source(path, stream, rate), tuple(sidecar_files.items()), versions
        )


@lru_cache(maxsize=1)  # a listener's trials are often cut from one file
def _open_cached(
    read: Callable[[Source], Recording],
    source: Source,
    sidecar_files: tuple[tuple[str, Path], ...],
    versions: object,
) -> Recording:
    recording = read(source)
    if source.rate and abs(source.rate - recording.rate) > 0.01 * recording.rate:
        raise InputError(
            f"{source.path} is at {recording.rate:g} Hz, and eeg_rate says {source.rate:g}. "
            "Empty that cell."
        )
    return sidecars.apply(recording, dict(sidecar_files))

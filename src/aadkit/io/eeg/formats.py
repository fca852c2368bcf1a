"""Opening an EEG file of any format. Each format's module adds what MNE's reader leaves out."""

import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

from aadkit.core.channels import numbered_names
from aadkit.core.errors import InputError, on_failure, reading
from aadkit.io.eeg import brainvision, cnt, edf, eeglab, fieldtrip, sidecars, text, unpacking, xdf
from aadkit.io.eeg.raw import from_epochs, from_raw
from aadkit.io.eeg.recording import Recording, Source
from aadkit.io.files import AUDIO_SUFFIXES, open_array
from aadkit.io.paths import check_content

_Reader = Callable[[Source], Recording]


def _read_npy(source: Source) -> Recording:
    if not source.rate:
        raise InputError(
            f"{source.origin} is an array and has no rate. Give eeg_rate in a manifest."
        )
    samples = open_array(source.path, source.rate, "channel").samples
    return Recording.of(samples, source.rate, numbered_names(samples.shape[1]))


def _read_with_mne(source: Source) -> Recording:
    import mne

    # Curry's reader sets up the root logger unless that has a handler, and all would be said twice.
    logging.root.addHandler(silent := logging.NullHandler())
    try:
        found = mne.io.read_raw(source.path, verbose="error")
    except ValueError as error:
        if str(error).startswith("Unsupported file type"):
            raise InputError(
                f"{source.origin} does not have the extension of a known EEG format. Give it that "
                f"of its format ({' '.join(_FORMATS)}), or export it as EDF or BrainVision."
            ) from error
        if unpacking.extension(source.path) != ".fif" or mne.what(source.path) != "epochs":
            raise
        found = mne.read_epochs(source.path, verbose="error")
    finally:
        logging.root.removeHandler(silent)
    return from_epochs(found) if isinstance(found, mne.BaseEpochs) else from_raw(found)


def _read_egi(source: Source) -> Recording:
    import mne

    return from_raw(mne.io.read_raw_egi(source.path, verbose="error"))


_FORMATS: dict[str, tuple[str, _Reader]] = {
    ".edf": ("EDF", edf.read),
    ".bdf": ("BDF", edf.read),
    ".vhdr": ("BrainVision", brainvision.read),
    ".set": ("EEGLAB", eeglab.read),
    ".mat": ("FieldTrip", fieldtrip.read),
    ".xdf": ("XDF", xdf.read),
    ".xdfz": ("XDF", xdf.read),
    ".raw": ("EGI", _read_egi),
    ".mff": ("EGI", _read_egi),
    ".cnt": ("CNT", cnt.read),
    ".fif": ("FIF", _read_with_mne),
    ".cdt": ("Curry", _read_with_mne),
    ".npy": ("an array of numbers", _read_npy),
    **dict.fromkeys(text.SUFFIXES, ("a table of EEG", text.read)),
}
_NOT_EEG = {
    **dict.fromkeys(
        AUDIO_SUFFIXES, "a sound file, not EEG. Are the eeg and stream columns swapped?"
    ),
    **dict.fromkeys(
        (".xlsx", ".xlsm", ".xls", ".ods"),
        "a workbook. Save its EEG as CSV, with a row for each sample.",
    ),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar"), "an archive. Unpack it first."),
}


def open_eeg(path: Path, stream: str = "", rate: float | None = None) -> Recording:
    """Open a recording with its BIDS sidecars. Samples stay on disk where the format allows.

    Parameters
    ----------
    path
        The file, which may be compressed. A data file stands for the header beside it.
    stream
        The name of the EEG stream in an XDF file.
    rate
        The sampling rate in Hz for a file that states none. It must agree with a stated one.
    """
    files = unpacking.files_of(path)
    extension, path = next(iter(files.items()))
    if extension in _NOT_EEG:
        raise InputError(f"{path} is {_NOT_EEG[extension]}")
    kind, read = _FORMATS.get(extension, ("EEG", _read_with_mne))
    remedy = "Export or copy it again."
    if main := next((m for m, own in unpacking.COMPANIONS.items() if extension in own), None):
        remedy = f"If it belongs with a {main} file, put that beside it."
    with reading(path, kind, remedy):
        check_content(path)
        sidecar_files = sidecars.find(path)
        parts = [*files.values(), *sidecar_files.values()]
        versions = tuple((part.stat().st_size, part.stat().st_mtime_ns) for part in parts)
        return _open_cached(
            read, Source(path, path, stream, rate), tuple(sidecar_files.items()), versions
        )


@lru_cache(maxsize=1)  # a listener's trials are often cut from one file
def _open_cached(
    read: _Reader, source: Source, sidecar_files: tuple[tuple[str, Path], ...], versions: object
) -> Recording:
    files = unpacking.files_of(source.path)
    # MNE's other formats have companion files that are not known here, and FIF may be split.
    is_other = source.path.suffix.lower() in files.keys() - _FORMATS.keys()
    if is_other or source.path.name.endswith(".fif.gz") or unpacking.are_plain(files):
        recording = read(source)
    else:
        folder = Path(tempfile.mkdtemp(prefix="aadkit-"))
        with on_failure(remove := partial(shutil.rmtree, folder, ignore_errors=True)):
            recording = read(source._replace(path=unpacking.unpack(files, folder)))
        weakref.finalize(recording.fetch, remove)
    if source.rate and abs(source.rate - recording.rate) > 0.01 * recording.rate:
        raise InputError(
            f"{source.origin} is at {recording.rate:g} Hz, and eeg_rate says {source.rate:g}. "
            "Empty that cell."
        )
    return sidecars.apply(recording, dict(sidecar_files))

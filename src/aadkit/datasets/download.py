"""Downloading those files of a public dataset that its reader needs."""

import glob
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rich import filesize

from aadkit.core.errors import InputError, choose
from aadkit.core.progress import log
from aadkit.datasets import zenodo
from aadkit.datasets.archives import check_space, member_names, unpack
from aadkit.store.files import write_text
from aadkit.store.output import Layout, Output, claim

_SAVED_RECORD = "zenodo-record.json"


@dataclass(frozen=True)
class Source:
    """Where a dataset is published, and how its files are named.

    Attributes
    ----------
    name, record
        The dataset's name here, and the number of its Zenodo record.
    common
        The files that are needed whichever listeners are chosen.
    listener_file
        A pattern for a listener's file, in the record or in an archive. Its group is their number.
    listeners
        The listeners' numbers, or None where they are not documented.
    eeg_archive
        The archive that holds all listeners, or None where each has a file in the record.
    subject
        The format of a listener's name in the dataset.
    """

    name: str
    record: int
    common: tuple[str, ...]
    listener_file: str
    listeners: Collection[int] | None
    eeg_archive: str | None = None
    subject: str = "S{}"

    def listener(self, path: str) -> int | None:
        """Return the number of the listener whose file this is, if it is anyone's."""
        match = re.fullmatch(self.listener_file, PurePosixPath(path).name)
        return int(match[1]) if match else None


_SOURCES = (
    Source(
        "avgc",
        11058711,
        (),
        r"2024-AV-GC-AAD-sub(\d+)_preprocessed\.mat",
        (1, 3, 4, *range(7, 17)),
        subject="sub{:02}",
    ),
    Source("kul", 4004271, ("stimuli.zip",), r"S(\d+)\.mat", range(1, 17)),
    Source("dtu", 1199011, (), r"S(\d+)_data_preproc\.mat", range(1, 19), "DATA_preproc.zip"),
    Source(
        "ms-aasd",
        17149387,
        ("Male_wav.zip", "Female_wav.zip", "StimList.xlsx"),
        r"S(\d+)\.cnt",
        None,
        ".cnt.zip",
    ),
    Source(
        "aasd", 17413336, ("Stimuli Audio.zip",), r"S(\d+)\.mat", range(1, 19), "Processed EEG.zip"
    ),
)
_ALIASES = {"av-gc": "avgc", "av-gc-aad": "avgc"}
_NOT_ON_ZENODO = {
    "ustc": "USTC has no known public record to download from. Ask its authors for it",
    "cnd": "CND is a file format that many datasets use, so it has no record. Get such a dataset",
}


def find_source(name: str) -> Source:
    """Look a dataset up by its name, in any letter case."""
    if reason := _NOT_ON_ZENODO.get(name.lower()):
        raise InputError(f"{reason}, then give its folder to aadkit evaluate.")
    return choose("dataset", _ALIASES.get(name.lower(), name), {s.name: s for s in _SOURCES})


def _check_among(source: Source, chosen: set[int], present: Collection[int], where: str) -> None:
    if not present:
        raise InputError(f"{where} holds no listener's file. See its web page for what changed.")
    if absent := chosen - set(present):
        lacking, offered = (
            ", ".join(map(source.subject.format, sorted(n))) for n in (absent, present)
        )
        raise InputError(f"{where} has no subject {lacking}. Choose among: {offered}.")


def _listener_numbers(source: Source, subjects: Iterable[str]) -> set[int]:
    chosen = set()
    for subject in subjects:
        if not (match := re.fullmatch(r"(?:sub-?|s)?(\d{1,4})", subject.strip(), re.IGNORECASE)):
            example = source.subject.format(1)
            raise InputError(
                f"{subject!r} is not a subject of {source.name}. Write {example} or 1."
            )
        chosen.add(int(match[1]))
    if source.listeners:
        _check_among(source, chosen, source.listeners, source.name)
    return chosen


def _by_listener(
    source: Source, names: Iterable[str], chosen: set[int], where: str
) -> dict[str, bool]:
    """Map each listener's file among ``names`` to whether it is wanted."""
    numbers = {name: n for name in names if (n := source.listener(name)) is not None}
    _check_among(source, chosen, set(numbers.values()), where)
    return {name: not chosen or n in chosen for name, n in numbers.items()}


def _needed_files(source: Source, record: zenodo.Record, chosen: set[int]) -> list[zenodo.File]:
    files, where = {file.key: file for file in record.files}, f"Zenodo record {source.record}"
    if source.eeg_archive:
        names = [source.eeg_archive]
    else:
        names = [name for name, keep in _by_listener(source, files, chosen, where).items() if keep]
    # The EEG comes last, so that a reader finds no listener without the audio.
    names = [*source.common, *names]
    if absent := [name for name in names if name not in files]:
        raise InputError(
            f"{where} lacks {', '.join(absent)}; it lists {', '.join(files) or 'no files'}. "
            "Download the dataset from its web page instead."
        )
    return [files[name] for name in names]


def _load_record(source: Source, output: Output, chosen: set[int]) -> zenodo.Record:
    """Return the saved record if its files are all here, which needs no network, or fetch it."""
    folder = output.folder
    if (saved := folder / _SAVED_RECORD).is_file():
        record = zenodo.parse_record(saved.read_bytes(), saved, "Delete it and try again.")
        if record.id != source.record:
            raise InputError(f"{folder} holds another dataset. Choose another folder with --out.")
        if all((folder / file.key).is_file() for file in _needed_files(source, record, chosen)):
            return record
    record = zenodo.fetch_record(source.record)
    if record.metadata.access_right != "open" and not record.files:
        raise InputError(
            f"Zenodo record {source.record} is {record.metadata.access_right}, so its files cannot "
            f"be fetched. Ask for access at https://doi.org/{record.doi}, and download them there."
        )
    with output.staged() as staging:
        write_text(staging / _SAVED_RECORD, record.model_dump_json(indent=1))
    return record


def _fetch_and_unpack(source: Source, file: zenodo.File, output: Output, chosen: set[int]) -> None:
    path = output.folder / file.key
    log.info(
        "%s %s (%s)",
        "Checking" if path.exists() else "Fetching",
        file.key,
        filesize.decimal(file.size),
    )
    if not path.exists():
        zenodo.fetch_file(source.record, file, output.folder)
    elif not zenodo.is_intact(path, file):
        # It may be the user's own: KUL and raw DTU both have an S1.mat.
        raise InputError(
            f"{path} does not have the checksum that its record states, so it is damaged or is "
            "another file. Move or delete it, and run the command again."
        )
    if file.key == source.eeg_archive:
        wanted = _by_listener(source, member_names(path), chosen, str(path))
        unpack(path, output, lambda name: wanted.get(name, True))
    elif path.suffix == ".zip":
        unpack(path, output, lambda name: True)


def _download_into(source: Source, output: Output, chosen: set[int]) -> None:
    record, folder = _load_record(source, output, chosen), output.folder
    files = _needed_files(source, record, chosen)
    absent = [file for file in files if not (folder / file.key).exists()]
    output.reserve(working=[glob.escape(zenodo.part_name(file)) for file in absent])
    left = sum(max(file.size - zenodo.received(folder, file), 0) for file in absent)
    total = filesize.decimal(sum(file.size for file in files))
    log.info("Size: %s in %d file(s), %s to fetch", total, len(files), filesize.decimal(left))
    log.info("Licence: %s", record.metadata.license.id)
    log.info("Cite: %s", record.citation)
    if record.is_superseded:
        log.warning(
            "%s has a newer version than this one (%s), which is the one that the reader was built "
            "for. It may mend faults in the data: see the versions at https://doi.org/%s.",
            *(source.name, record.metadata.version or f"record {record.id}", record.doi),
        )
    if chosen and source.eeg_archive:
        log.info("All listeners come in one archive. Only the chosen ones are unpacked.")
    check_space(folder, left, f"Downloading {source.name}")
    for file in files:
        _fetch_and_unpack(source, file, output, chosen)


def download(source: Source, folder: Path, subjects: Iterable[str] = ()) -> None:
    """Fetch, verify and unpack a dataset into a folder, for these listeners or by default all."""
    chosen = _listener_numbers(source, subjects)
    layout = Layout("download", [_SAVED_RECORD], recognise=_recognise)
    busy = f"Another download is writing to {folder}. Wait for it to end."
    with claim(folder, layout, if_busy=busy) as output:
        _download_into(source, output, chosen)


def _recognise(folder: Path) -> list[str]:
    """Name a saved record and what broken transfers of its files have left."""
    try:
        record = zenodo.parse_record((folder / _SAVED_RECORD).read_bytes(), folder, "")
    except (OSError, InputError):
        return []
    return [_SAVED_RECORD, *map(zenodo.part_name, record.files)]

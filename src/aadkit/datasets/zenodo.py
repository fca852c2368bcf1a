"""A client for Zenodo's records and files.

The one in pooch fixes the host and cannot resume a transfer.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pooch
import requests
from pydantic import BaseModel, Field
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from aadkit.core.errors import InputError, reading
from aadkit.core.progress import log, with_progress
from aadkit.core.version import __version__

DEFAULT_URL = "https://zenodo.org"
_TIMEOUT = 60  # seconds of silence
_MEGABYTE = 1_000_000
_USER_AGENT = f"aadkit/{__version__}"  # Zenodo has refused the one that requests sends
_RETRIES = 4
_DEFAULT_WAIT, _MAX_WAIT = 15, 300  # seconds


class File(BaseModel):
    """A file's name, its size in bytes, and its checksum as ``algorithm:digits``."""

    key: str
    size: int = Field(ge=0)
    checksum: str = Field(pattern=r"^(md5|sha1|sha256|sha512):[0-9a-fA-F]+$")


class _Creator(BaseModel):
    name: str


class _Licence(BaseModel):
    id: str = "not stated in the record"


class _Version(BaseModel):
    is_last: bool = True


class _Relations(BaseModel):
    version: list[_Version] = []


class _Metadata(BaseModel):
    title: str
    creators: list[_Creator]
    publication_date: str
    license: _Licence = _Licence()
    version: str | None = None
    access_right: str = "open"
    relations: _Relations = _Relations()


class Record(BaseModel):
    """The fields of ``GET /api/records/ID`` that are used."""

    id: int
    doi: str
    metadata: _Metadata
    files: list[File] = []  # a record that is not open lists none

    @property
    def is_superseded(self) -> bool:
        """Whether the dataset had a newer version when this record was fetched."""
        return not all(version.is_last for version in self.metadata.relations.version)

    @property
    def citation(self) -> str:
        """A citation with the authors, the year, the title and the DOI."""
        authors = "; ".join(creator.name for creator in self.metadata.creators)
        year = self.metadata.publication_date[:4]
        return f"{authors} ({year}). {self.metadata.title}. Zenodo. https://doi.org/{self.doi}"


def _record_url(record: int) -> str:
    base = os.environ.get("AADKIT_ZENODO_URL") or DEFAULT_URL
    return f"{base.rstrip('/')}/api/records/{record}"


def _retry_after(response: requests.Response) -> float | None:
    """Return the seconds after which to repeat a refused request, if the server invites that."""
    if response.ok:
        return None
    with suppress(InvalidHeader, ValueError, OverflowError):
        return Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    return _DEFAULT_WAIT if response.status_code == requests.codes.too_many_requests else None


def _get(url: str, headers: dict[str, str], stream: bool = False) -> requests.Response:
    """Send a GET request, retry a few times if the server is busy, and raise on a failure."""
    headers = headers | {"User-Agent": _USER_AGENT}
    for left in range(_RETRIES, -1, -1):
        response = requests.get(url, headers=headers, stream=stream, timeout=_TIMEOUT)
        wait = _retry_after(response)
        if wait is None or wait > _MAX_WAIT or not left:
            break
        response.close()
        log.info("The server is busy (%d). Waiting %.0f s.", response.status_code, wait)
        time.sleep(wait)
    if not response.ok:
        response.close()
    response.raise_for_status()
    return response


def _cause(error: requests.RequestException) -> str:
    if error.response is not None:
        wait = _retry_after(error.response) or 0
        later = f", and asks to wait {wait / 60:.0f} min" if wait > _MAX_WAIT else ""
        return f"the server answered {error.response.status_code} {error.response.reason}{later}"
    if isinstance(error, requests.exceptions.SSLError):
        return "no trusted connection could be made"
    if isinstance(error, ValueError):
        return "the address is not valid; see AADKIT_ZENODO_URL"
    return "the connection failed or broke"


def parse_record(content: bytes, source: object, remedy: str) -> Record:
    """Parse a record's JSON, and refuse one whose file names could lead out of a folder.

    An error names the ``source`` and ends with the ``remedy``.
    """
    with reading(source, "a Zenodo record", remedy):
        record = Record.model_validate_json(content)
    for file in record.files:
        if "/" in file.key or "\\" in file.key or not file.key.strip("."):
            raise InputError(f"{source} lists {file.key!r}, a path, as a file's name. {remedy}")
    return record


def fetch_record(number: int) -> Record:
    """Ask the server for a record."""
    url = _record_url(number)
    try:
        response = _get(url, {"Accept": "application/json"})
    except requests.RequestException as error:
        raise InputError(
            f"{url} could not be fetched: {_cause(error)}. Check the network, or try again later."
        ) from error
    return parse_record(response.content, url, "Download the dataset from its web page instead.")


def is_intact(path: Path, file: File) -> bool:
    """Tell whether the file at ``path`` has the size and the checksum that its record states."""
    algorithm, digits = file.checksum.lower().split(":")
    return path.stat().st_size == file.size and pooch.file_hash(str(path), algorithm) == digits


def part_name(file: File) -> str:
    """Return the name that a file has until all of it has arrived."""
    return f"{file.key}.part"


def received(folder: Path, file: File) -> int:
    """Return the number of bytes that an earlier, broken transfer left."""
    part = folder / part_name(file)
    return part.stat().st_size if part.is_file() else 0


def _transfer(url: str, part: Path, start: int, file: File) -> None:
    # A range counts the bytes as sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with _get(url, headers, stream=True) as response:
        resumed = response.status_code == requests.codes.partial_content
        megabytes = -((start * resumed - file.size) // _MEGABYTE)
        with part.open("ab" if resumed else "wb") as sink:
            for chunk in with_progress(
                response.iter_content(_MEGABYTE), f"{file.key}, MB", megabytes
            ):
                sink.write(chunk)
                if sink.tell() > file.size:
                    return


def fetch_file(number: int, file: File, folder: Path) -> None:
    """Fetch a file of record ``number`` into a folder, or resume its transfer.

    It takes its final name only once its checksum is right.
    """
    url = f"{_record_url(number)}/files/{quote(file.key, safe='')}/content"
    part, start = folder / part_name(file), received(folder, file)
    part.touch()
    try:
        if start < file.size:
            _transfer(url, part, start, file)
    except requests.RequestException as error:
        raise InputError(
            f"{url} could not be fetched: {_cause(error)}. Run the command again to go on from "
            "where it stopped."
        ) from error
    if not is_intact(part, file):
        part.unlink()
        raise InputError(
            f"{file.key} arrived without the size and checksum that its record states "
            f"({file.size} bytes, {file.checksum}), and was deleted. Run the command again."
        )
    part.replace(folder / file.key)

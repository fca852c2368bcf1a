"""Fetches a public dataset by its name."""

from os import PathLike
from pathlib import Path

from aadkit.core.arguments import as_names, as_path, expect
from aadkit.datasets import download as zenodo
from aadkit.workflows.opening import Subjects


def download(
    name: str, out: str | PathLike[str] | None = None, *, subject: Subjects = None
) -> Path:
    """Fetch a public dataset from Zenodo, verify it and unpack it, and return its folder.

    Parameters
    ----------
    name
        One of avgc, kul, dtu, ms-aasd and aasd.
    out
        The folder to write to; by default data/NAME. An interrupted download resumes there.
    subject
        The listeners to fetch; by default all.
    """
    expect("name", name, str, "a dataset's name, such as 'dtu'")
    source = zenodo.find_source(name)
    folder = Path("data", source.name) if out is None else as_path("out", out)
    zenodo.download(source, folder, as_names("subject", subject))
    return folder

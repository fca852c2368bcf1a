"""The command that fetches a public dataset."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import aadkit
from aadkit.cli.flags import Subjects
from aadkit.cli.terminal import output
from aadkit.core.shell import command


def download(
    name: Annotated[str, Argument(metavar="NAME", help="One of avgc, kul, dtu, ms-aasd, aasd.")],
    subject: Subjects = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write to.  [default: data/NAME]")
    ] = None,
) -> None:
    """Fetch a public dataset from Zenodo, verify it and unpack it."""
    from aadkit.datasets.download import find_source

    folder = aadkit.download(name, out, subject=subject)
    results = f"results/{find_source(name).name}"
    data = f"./{folder}" if str(folder).startswith("-") else str(folder)  # or it reads as a flag
    evaluate = command(["aadkit", "evaluate", data, "--out", results])
    output.print(f"The dataset is in {folder}. Next, run:\n{evaluate}")

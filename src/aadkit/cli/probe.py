"""The command that checks a GPU."""

from typing import Annotated

from typer import Option

import aadkit
from aadkit.cli.terminal import output, show_table
from aadkit.core.devices import CPU
from aadkit.core.errors import InputError


def probe(
    device: Annotated[str, Option(help="The torch device, such as cuda, cuda:1 or mps.")] = "auto",
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this network. Repeatable.")
    ] = None,
) -> None:
    """Check that the networks train rightly on a GPU, and how fast."""
    found, words = aadkit.probe(device, model or ()), {True: "yes", False: "no"}
    columns = {
        "Network": found["network"],
        "Differs from the CPU by": found["difference"].map("{:.0e}".format),
        "Repeats exactly": found["repeats"].map(words),
        "Windows trained a second": found["windows_per_second"].map("{:,.0f}".format),
    }
    show_table(found.assign(**columns)[list(columns)])
    if wrong := list(found["network"][~found["agrees"]]):
        raise InputError(
            f"On {found['device'][0]}, the gradients of {', '.join(wrong)} are not the CPU's. Use "
            "another build of PyTorch, or another device for them."
        )
    if found["device"][0] == CPU:
        output.print("These are the speeds of the CPU. No GPU was checked.")
    else:
        output.print(f"On {found['device'][0]}, every gradient is the CPU's to within rounding.")

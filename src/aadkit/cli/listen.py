"""The command that calibrates a listener in a browser."""

import threading
from pathlib import Path
from typing import Annotated

from typer import Option

from aadkit.cli import flags
from aadkit.cli.terminal import interruptions, output
from aadkit.core.errors import InputError, needs_extra
from aadkit.core.shell import command


def listen(
    out: flags.OutFolder,
    simulate: Annotated[
        bool, Option("--simulate", help="Use a simulated listener; no hardware is needed.")
    ] = False,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The page's port; 0 takes a free one.")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    network: flags.Network = False,
    subject: Annotated[
        str | None,
        Option(metavar="ID", help="The listener's code.  [default: the folder's, or S01]"),
    ] = None,
    story: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A story's sound file; give two.")
    ] = None,
    decoder: Annotated[
        Path | None,
        Option(
            "--decoder", "--prior", metavar="FILE", help="A saved decoder, to use or to start from."
        ),
    ] = None,
    block: Annotated[
        float | None, Option(metavar="S", help="The length of a block.  [default: 40]")
    ] = None,
    test: Annotated[
        float | None, Option(metavar="S", help="The length of a blind test.  [default: 120]")
    ] = None,
    speed: Annotated[
        float | None, Option(help="Simulate this many times as fast, in silence.  [default: 1]")
    ] = None,
    strength: Annotated[
        float | None, Option(help="The simulated response; 0 is none.  [default: 2]")
    ] = None,
    channels: Annotated[
        int | None, Option(metavar="N", help="The simulated electrodes.  [default: 64]")
    ] = None,
    seed: flags.Seed = None,
) -> None:
    """Calibrate a listener and let them hear it work, from a page in the browser."""
    with needs_extra("starlette", "console"):
        import starlette  # noqa: F401
    with needs_extra("uvicorn", "console"):
        import uvicorn  # noqa: F401
    import webbrowser

    from aadkit.console.server import serving
    from aadkit.core.options import merge
    from aadkit.listening.procedure import Listening

    if len(stories := story or []) not in (0, 2):
        raise InputError("Give --story twice, once for each talker; or choose them on the page.")
    settings = merge(
        {"block": block, "test": test, "seed": seed},
        {"speed": speed, "strength": strength, "channels": channels},
    )
    with (
        interruptions() as stopped,
        Listening(out, subject, simulate=simulate, network=network, **settings) as steps,
    ):
        handed = {f"story_{n}": path for n, path in enumerate(stories, 1)}
        for kind, path in merge(handed, {"decoder": decoder}).items():
            steps.hand(kind, path)
        with serving(steps, port) as (address, run):
            print(f"Open this address in a browser. Ctrl-C here ends it.\n{address}", flush=True)
            if not no_browser:  # some values of $BROWSER make this wait until the browser ends
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            run(stopped)
        last = steps.state()
    if last["taken"]:
        again = command(["--out", last["folder"]])
        output.print(f"Listener {last['subject']} is saved. To go on with them, give {again}")

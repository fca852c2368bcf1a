"""Commands and sittings in a process that is killed at a chosen one of its changes to the disk."""

import itertools
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

from forking import Forked, command, server
from matplotlib.figure import Figure
from planted import simulating
from sittings import SMALL

import aadkit
from aadkit.report.sections.base import Chart

_CHANGES = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
_QUICKER = {  # what makes a command take well under a second
    "aadkit.report.page.FIGURES": {
        "listeners": Chart("listeners", lambda *_: Figure((1, 1)), bool)
    },
    "aadkit.report.responses.FIGURES": (),
    "aadkit.workflows.reproduce.gains.boxes_of": lambda runs: Figure((1, 1)),
    "aadkit.evaluation.measures.controls.DRAWS": 2,
    "aadkit.analysis.responses.shifts.DRAWS": 20,
    "aadkit.analysis.responses.noise.DRAWS": 20,
    "aadkit.workflows.demo.simulate": simulating(subjects=1, trials=3, duration=3, channels=4),
    "aadkit.workflows.demo.find_spec": lambda name: None,
}


def run_apart(cwd, words, kill_at=None, largest_file=None):
    """Return the exit status, what was printed, and how many changes were begun inside ``cwd``.
    Its folder "tmp" is the temporary one, and no file can grow past ``largest_file`` bytes."""
    (cwd / "tmp").mkdir(parents=True, exist_ok=True)
    count, (printed, printing) = server().RawValue("i"), server().Pipe(duplex=False)
    process = Forked(_run, cwd, words, kill_at, largest_file, count, log=printing)
    printing.close()
    with printed, open(printed.fileno(), closefd=False) as text:
        said = text.read()
    return process.wait(), said, count.value


def _run(cwd, words, kill_at, largest_file, count):
    def watch(event, arguments):
        if event not in _CHANGES or isinstance(arguments[0], int):
            return
        reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not reads and Path(os.fsdecode(arguments[0])).absolute().is_relative_to(cwd):
            count.value += 1
            if count.value == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(cwd)
    tempfile.tempdir = str(cwd / "tmp")
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.addaudithook(watch)
    command(words, _QUICKER | {"aadkit.datasets.zenodo.DEFAULT_URL": ""})  # as in zenodo_site.py


def sit(folder, stories, operation, moment):
    """Record two blocks, but die at once before the move of a file with the number ``operation``,
    or at the second ``moment`` of the blocks."""
    counter = itertools.count(1)

    def watch(event, given):
        moved = event == "os.rename" and str(given[0]).startswith(str(folder))
        if moved and next(counter) == operation:
            os._exit(9)

    tempfile.tempdir = None  # so that TMPDIR is read again
    sys.addaudithook(watch)
    with aadkit.Listening(folder, "Ada", **SMALL) as steps:
        steps.hand("story_1", stories[0])
        steps.hand("story_2", stories[1])
        steps.connect()
        for block in range(2):
            steps.calibrate()
            while doing := steps.state()["doing"]:
                if 5 * block + doing["seconds"] > moment:
                    os._exit(9)
                steps.wait(0.5)
            steps.wait()

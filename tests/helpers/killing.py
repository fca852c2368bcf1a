"""Runs a command in a process that is killed at a chosen one of its changes to the disk."""

import multiprocessing
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from aadkit.cli import main
from aadkit.plots.catalogue import Chart

_CHANGES = {"open", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
_SMALL = {  # what makes a command take a second
    "aadkit.report.page.FIGURES": {"listeners": Chart(lambda *_: Figure((1, 1)), bool)},
    "aadkit.report.responses.FIGURES": (),
    "aadkit.workflows.reproduction.gains.boxes_of": lambda runs: Figure((1, 1)),
    "aadkit.evaluation.measures.controls.DRAWS": 2,
    "aadkit.workflows.demo._STUDY": {"subjects": 1, "trials": 4, "duration": 4, "channels": 4},
    "aadkit.workflows.demo.find_spec": lambda name: None,
}
_SERVER = multiprocessing.get_context("forkserver")  # which imports the libraries only once
_SERVER.set_forkserver_preload(
    [
        "pytest",
        "aadkit.cli",
        "aadkit.workflows.demo",
        "aadkit.workflows.responses",
        "mne.io.fiff",
        "matplotlib.backends.backend_pdf",
        "matplotlib.backends.backend_svg",
    ]
)


def run_apart(cwd, words, kill_at=None, largest_file=None):
    """Return the exit status, what was printed, and how many changes were begun inside ``cwd``.
    Its folder "tmp" is the temporary one, and no file can grow past ``largest_file`` bytes."""
    (cwd / "tmp").mkdir(parents=True, exist_ok=True)
    count, (printed, printing) = _SERVER.RawValue("i"), _SERVER.Pipe(duplex=False)
    given = (cwd, list(map(str, words)), dict(os.environ), kill_at, largest_file)
    process = _SERVER.Process(target=_run, args=(*given, count, printing))
    process.start()
    printing.close()
    with printed, open(printed.fileno(), closefd=False) as text:
        said = text.read()
    process.join()
    return process.exitcode, said, count.value


def _run(cwd, words, environment, kill_at, largest_file, count, printing):
    def watch(event, arguments):
        if event not in _CHANGES or isinstance(arguments[0], int):
            return
        reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not reads and Path(os.fsdecode(arguments[0])).absolute().is_relative_to(cwd):
            count.value += 1
            if count.value == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(cwd)
    os.environ.update(environment)
    tempfile.tempdir, sys.argv = str(cwd / "tmp"), ["aadkit", *words]
    sys.stdout = sys.stderr = os.fdopen(printing.fileno(), "w", closefd=False)
    for name, value in _SMALL.items():
        pytest.MonkeyPatch().setattr(name, value)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.addaudithook(watch)
    main()

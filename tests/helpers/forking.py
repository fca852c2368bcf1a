"""Processes that begin with the libraries loaded, which takes a new interpreter several seconds.

They end without ``atexit``. Start a new interpreter to test how a program begins or shuts down.
"""

import multiprocessing
import os
import signal
import sys
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from subprocess import TimeoutExpired

import pytest

from aadkit.cli import main


@cache
def server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["preloaded"])
    with pytest.MonkeyPatch.context() as patch:  # the server is not given this process's path
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        forkserver.ensure_running()
    return context


class Forked:
    """Calls a helper module's function in a process, and answers as ``subprocess.Popen`` does.
    What it prints goes to ``log``: a path, or the end of a pipe."""

    def __init__(self, function, *arguments, log=None, environment=()):
        given = (function, arguments, log, os.environ | dict(environment))
        self._process = server().Process(target=_call, args=given)
        self._process.start()

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutExpired(self._process.name, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _call(function, arguments, log, environment):
    os.environ.clear()
    os.environ.update(environment)
    if log:
        file = log.open("a") if isinstance(log, Path) else log
        for number in (1, 2):
            os.dup2(file.fileno(), number)
        sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1, closefd=False)
    assert "preloaded" in sys.modules, "the fork server could not import tests/helpers/preloaded.py"
    function(*arguments)


def command(words, patches=()):
    """Run an aadkit command in a forked process, with other values for these dotted names."""
    for name, value in dict(patches).items():
        pytest.MonkeyPatch().setattr(name, value)
    sys.argv = ["aadkit", *map(str, words)]
    main()


def command_without_torch(words):
    try:
        command(words)
    finally:
        assert "torch" not in sys.modules

"""The one thread from which PortAudio is used.

PortAudio is not thread-safe, and on Windows WASAPI works only from the thread that initialised it.
"""

import atexit
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from aadkit.core.errors import InputError, needs_extra

T = TypeVar("T")
_PATIENCE, _CLOSING_PATIENCE = 15.0, 3.0  # seconds


def call(work: Callable[[Any], T], patience: float = _PATIENCE) -> T:
    """Do ``work`` with the module ``sounddevice`` on PortAudio's thread, and wait for its result.

    The driver of a device that was unplugged may hang, so the wait ends after so many seconds.
    """
    result: Future[T] = Future()
    _requests().put((work, result))
    try:
        return result.result(patience)
    except TimeoutError:
        result.cancel()
        raise InputError(
            "The sound driver does not answer. Plug the device in again, or restart aadkit."
        ) from None


@cache
def _requests() -> SimpleQueue[tuple[Callable[[Any], Any], Future[Any]]]:
    """Start the thread. It is a daemon, so that a driver that hangs cannot keep a program open."""
    requests = SimpleQueue[tuple[Callable[[Any], Any], Future[Any]]]()

    def serve() -> None:
        while True:
            work, result = requests.get()
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(work(_library()))
                except Exception as error:
                    result.set_exception(error)

    threading.Thread(target=serve, name="PortAudio", daemon=True).start()
    return requests


@cache
def _library() -> Any:
    """Import sounddevice, which initialises PortAudio."""
    try:
        with needs_extra("sounddevice", "audio"):
            import sounddevice
    except OSError as error:
        raise InputError(
            "sounddevice is installed, but cannot load the library PortAudio. Install that: on "
            "Debian or Ubuntu, `sudo apt install libportaudio2`."
        ) from error
    atexit.register(_terminate)  # before the library's own handler, which runs in the main thread
    return sounddevice


def _terminate() -> None:
    with suppress(InputError):
        call(lambda library: library._terminate(), _CLOSING_PATIENCE)

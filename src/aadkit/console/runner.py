"""Keeps a ``Listening`` going, whether or not a page looks at it."""

import threading
from collections.abc import Callable
from typing import Any

from aadkit.core.errors import InputError, explain
from aadkit.core.progress import log
from aadkit.listening.procedure import Listening
from aadkit.live.polling import poll


class Runner:
    """A lock around a ``Listening``, so that its steps and the page's requests take turns.

    The sound callback waits for neither.
    """

    def __init__(self, listening: Listening) -> None:
        self.listening, self._lock, self._logged = listening, threading.Lock(), ""

    def call(self, method: Callable[..., Any], **arguments: Any) -> Any:
        """Call a method of the ``Listening`` under the lock."""
        with self._lock:
            return method(**arguments)

    def run(self, stopped: Callable[[], bool]) -> None:
        """Take steps until ``stopped``. One that fails is logged, and its state tells the page."""
        poll(self._step, lambda: max(self.listening.pace, 1e-3), stopped)

    def _step(self) -> None:
        with self._lock:
            try:
                self.listening.step()
            except Exception as error:
                if (failure := explain(error)) != self._logged:
                    expected = isinstance(error, InputError | OSError)
                    log.error("%s", failure, exc_info=not expected)
                self._logged = failure

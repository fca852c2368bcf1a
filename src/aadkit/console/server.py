"""Serves the page to this machine alone."""

import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from aadkit.console.guard import HOST, Guard
from aadkit.console.routes import application
from aadkit.console.runner import Runner
from aadkit.core.errors import InputError
from aadkit.listening.procedure import Listening

_CLOSING_SECONDS = 2


@contextmanager
def serving(
    listening: Listening, port: int = 0
) -> Iterator[tuple[str, Callable[[Callable[[], bool]], None]]]:
    """Serve the page from a thread, on this ``port`` or for 0 on a free one.

    Yields
    ------
    address
        The page's address, with its secret token.
    run
        The loop that keeps the listening going, until the function that it is given returns True.
    """
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be opened: it is in use, or not allowed. Give another as --port, "
            "or leave that out."
        ) from error
    port, token, runner = listener.getsockname()[1], secrets.token_urlsafe(24), Runner(listening)
    config = uvicorn.Config(
        Guard(application(runner, token), token, port),
        log_level="error",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{HOST}:{port}/?token={token}", runner.run
        finally:
            listening.mute()
            server.should_exit = True
            thread.join()

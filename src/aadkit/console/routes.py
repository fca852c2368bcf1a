"""The HTTP routes of the page."""

import secrets
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from aadkit.console.runner import Runner
from aadkit.core import limits
from aadkit.core.errors import InputError, choose, explain

# The methods of ``Listening`` that the page may call, as POST /do/<name>.
_ACTIONS = (
    *("choices", "connect", "disconnect", "check", "calibrate", "pause", "discard"),
    *("listen", "test", "adjust", "stop", "simulate", "report"),
    *("new_listener", "remove_decoder", "choose_channels", "take_up", "refit"),
)
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_POLICY = "default-src 'none'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; "
_PAGE_POLICY = "script-src 'self' 'nonce-{}'; style-src 'self'; connect-src 'self'; img-src data:"
_REPORT_POLICY = "style-src 'unsafe-inline'; img-src data:"


def application(runner: Runner, token: str) -> Starlette:
    """Build the web application, which puts the ``token`` into the page's own addresses.

    ``guard.py`` checks that token. No request names a file: the page sends the content of those
    that the user chose.
    """
    listening, files = runner.listening, resources.files(__package__) / "page"
    loader = jinja2.PackageLoader(__package__, "page")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("index.html")
    scripts = [file.name for file in files.iterdir() if file.name.endswith(".js")]
    modules = {name.removesuffix(".js"): f"./page/{name}?token={token}" for name in scripts}
    actions: dict[str, Callable[..., Any]] = {
        name: validate_call(getattr(listening, name)) for name in _ACTIONS
    }

    def page(request: Request) -> Response:
        nonce = secrets.token_urlsafe(16)
        html = template.render(token=token, nonce=nonce, modules=modules)
        return HTMLResponse(html, headers=_csp_header(_PAGE_POLICY.format(nonce)))

    def state(request: Request) -> Response:
        return JSONResponse(
            runner.call(listening.state, electrodes="electrodes" in request.query_params)
        )

    async def act(request: Request) -> Response:
        method = choose("action", name := request.path_params["name"], actions)
        if name == "stop":
            listening.mute()  # at once, since the runner may be busy with another action
        try:
            arguments = dict(await request.json())
        except (ValueError, TypeError):
            raise InputError("The request's body is not a JSON object.") from None
        return JSONResponse(await run_in_threadpool(lambda: runner.call(method, **arguments)))

    async def hand(request: Request) -> Response:
        """Receive an uploaded story or decoder."""
        name, size = request.query_params.get("name"), int(request.headers.get("content-length", 0))
        remedy = "Choose a smaller file. Cut a story shorter, or save it as FLAC."
        limits.check("bytes", size, limits.HANDED_BYTES, remedy)
        with TemporaryDirectory(dir=listening.scratch) as scratch:
            with (path := Path(scratch, "handed")).open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
                    limits.check("bytes", file.tell(), limits.HANDED_BYTES, remedy)
            given = {"kind": request.path_params["kind"], "path": path, "name": name}
            await run_in_threadpool(lambda: runner.call(listening.hand, **given))
        return JSONResponse(None)

    def report(request: Request) -> Response:
        if not listening.report_page.exists():
            raise InputError("There is no report yet.")
        return FileResponse(listening.report_page, headers=_csp_header(_REPORT_POLICY))

    return Starlette(
        routes=[
            Route("/", page),
            Route("/state", state),
            Route("/report", report),
            Route("/do/{name}", act, methods=["POST"]),
            Route("/hand/{kind}", hand, methods=["PUT"]),
            Mount("/page", _PageFiles(directory=str(files))),
        ],
        exception_handlers=dict.fromkeys([InputError, ValidationError, OSError], _error_response),
    )


class _PageFiles(StaticFiles):
    def file_response(self, full_path: Any, *details: Any, **more: Any) -> Response:
        """Give each file its type, since Windows' registry may name one that no browser takes."""
        response = super().file_response(full_path, *details, **more)
        if kind := _TYPES.get(Path(full_path).suffix):
            response.headers["Content-Type"] = f"{kind}; charset=utf-8"
        return response


def _csp_header(sources: str) -> dict[str, str]:
    return {"Content-Security-Policy": _POLICY + sources}


def _error_response(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": explain(error)}, 400)

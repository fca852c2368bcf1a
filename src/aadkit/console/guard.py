"""Keeps the page private, from other machines and from other pages in the same browser."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """ASGI middleware that refuses any request that does not come from the page itself.

    A request needs the ``token`` in its address, this host's own name and ``port``, and no other
    origin. A cookie would not do, since browsers send it to every port.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}

    def _refusal(self, request: HTTPConnection) -> str:
        host = request.headers.get("host", "")
        if host not in self._hosts:
            return f"This page is served as {HOST} only."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Other pages may not use this one."
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), self._token):
            return "Open the whole address that `aadkit listen` printed. It is new at each start."
        return ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(HTTPConnection(scope))
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(
            scope, receive, send_guarded
        )

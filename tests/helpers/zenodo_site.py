"""A server on 127.0.0.1 that answers as Zenodo does."""

import hashlib
import io
import json
import random
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from aadkit.datasets import zenodo

EEG = random.Random(0).randbytes(2_500_000)
AVGC = "2024-AV-GC-AAD-sub{:02}_preprocessed.mat".format


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if not self.headers["User-Agent"].startswith("aadkit/"):
            return self.send_error(403)
        if refusal := next(site.refusals, None):
            return self.answer(refusal[0], b"busy", retry_after=refusal[1])
        number, *rest = self.path.removeprefix("/api/records/").split("/")
        if int(number) != site.number:
            return self.send_error(404)
        if not rest:
            return self.answer(200, site.record().encode())
        assert (rest[0], rest[2]) == ("files", "content")
        name, asked = unquote(rest[1]), self.headers["Range"]
        site.asked.append((name, asked))
        start = int(asked.removeprefix("bytes=")[:-1]) if asked and site.ranges else 0
        self.answer(206 if start else 200, (site.files | site.instead)[name][start:], site.cut)

    def answer(self, status, body, cut=None, retry_after=None):
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *arguments):
        pass


class Site(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.number, self.files = 11058711, {AVGC(1): EEG, AVGC(3): b"three", "README.txt": b"hi"}
        self.instead, self.asked, self.cut, self.ranges = {}, [], None, True
        self.refusals, self.metadata = iter(()), {}

    def record(self):
        files = [
            {"key": key, "size": len(body), "checksum": f"md5:{hashlib.md5(body).hexdigest()}"}
            for key, body in self.files.items()
        ]
        metadata = {
            "title": "Two [talkers]",
            "creators": [{"name": "First lab"}, {"name": "Second lab"}],
            "publication_date": "2024-04-24",
            "license": {"id": "cc-by-4.0"},
        }
        return json.dumps(
            {
                "id": self.number,
                "doi": "10.1/x",
                "metadata": metadata | self.metadata,
                "files": files,
            }
        )

    def stop(self):
        self.shutdown()
        self.server_close()


@contextmanager
def serving():
    """With the default address blanked, no test can reach any other server."""
    server = Site()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zenodo, "DEFAULT_URL", "")
        patch.setenv("AADKIT_ZENODO_URL", f"http://127.0.0.1:{server.server_port}/")
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
    server.stop()

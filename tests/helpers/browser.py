"""Headless Chromium, which can reach this machine alone."""

import shutil
from contextlib import contextmanager

import pytest

_FLAGS = [
    *("--disable-quic", "--disable-gpu"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    if not (path := next(filter(None, found), None)):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


def watched(browser, width=1366, height=768):
    """A page that keeps the ``requests`` that it made, and its scripts' ``complaints``."""
    page = browser.new_context(viewport={"width": width, "height": height}).new_page()
    page.requests, page.complaints = [], []
    page.on("request", lambda request: page.requests.append(request.url))
    page.on("console", lambda message: page.complaints.append(message.text))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    return page

import pytest
from browser import chromium, watched
from loopback import Card, programs
from windows_sound import Desk, library

PATIENCE = 120_000  # ms


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright.sync_api").expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        yield browser


@pytest.fixture
def card():
    with Card() as card:
        yield card


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk", "Headphones", "Loudspeakers", "Ear Mic", "Studio Mic")


@pytest.fixture
def user(browser, request, tmp_path):
    from users import User

    environment, patches = {}, {}
    if "card" in request.fixturenames:
        environment = request.getfixturevalue("card").environment
    if "desk" in request.fixturenames:
        environment = {"SOUND_DESK": str(request.getfixturevalue("desk").folder)}
        patches = {"aadkit.live.portaudio._library": library}
    page = watched(browser)
    page.set_default_timeout(PATIENCE)
    with programs(tmp_path, environment) as start:
        yield (user := User(page, start, tmp_path / "out", patches))
    page.context.close()
    assert all(url.startswith("http://127.0.0.1:") for url in page.requests)
    assert not [line for line in page.complaints if "Failed to load resource" not in line]
    assert "Traceback" not in user.log.read_text()

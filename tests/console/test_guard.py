"""The page is private."""

import http.client
import json
import shutil
from urllib.parse import urlsplit

import psutil
import pytest
from sittings import SMALL, STORED, contents

from aadkit import InputError, Listening
from aadkit.console.server import serving


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    with Listening(folder, simulate=True, speed=2) as steps, serving(steps) as (address, _):
        yield steps, urlsplit(address)


def asking(address):
    def send(path, method="GET", body=None, token=address.query, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", address.port, timeout=30)
        connection.request(method, f"{path}?{token}", body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    return send


@pytest.fixture
def ask(served):
    return asking(served[1])


def test_it_listens_on_loopback_alone_and_a_port_in_use_is_named(served):
    steps, address = served
    open_ = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert [own.ip for own in open_ if own.port == address.port] == ["127.0.0.1"]
    with pytest.raises(InputError, match=f"Port {address.port}"), serving(steps, address.port):
        pass


@pytest.mark.parametrize(
    ("path", "method"),
    [("/", "GET"), ("/state", "GET"), ("/page/main.js", "GET"), ("/do/stop", "POST")],
)
def test_a_request_needs_the_token_this_host_and_no_other_origin(served, ask, path, method):
    assert ask(path, method, "{}", Origin=f"http://{served[1].netloc}")[0] == 200
    for wrong in [
        *({"token": token} for token in ("", "token=", "token=%C3%A9", served[1].query[:-1])),
        {"Host": f"lab.example:{served[1].port}"},
        *({"Origin": origin} for origin in ("http://lab.example", "http://127.0.0.1:1", "null")),
    ]:
        assert ask(path, method, "{}", **wrong)[0] == 403


@pytest.mark.parametrize(("name", "kind"), [("style.css", "css"), ("main.js", "javascript")])
def test_a_files_type_does_not_depend_on_the_system(served, monkeypatch, name, kind):
    monkeypatch.setattr("starlette.responses.guess_type", lambda _: ("text/plain", None))
    connection = http.client.HTTPConnection("127.0.0.1", served[1].port, timeout=30)
    connection.request("GET", f"/page/{name}?{served[1].query}")
    assert connection.getresponse().headers.get_content_type() == f"text/{kind}"


def test_no_request_reads_a_file_by_its_name(served, ask):
    named = json.dumps({"kind": "story_1", "path": __file__})
    assert ask("/do/hand", "POST", named)[0] == ask("/do/close", "POST", "{}")[0] == 400
    assert ask("/page/../server.py")[0] == 404
    assert ask("/hand/listening.json", "PUT", "{}")[0] == 400
    assert not served[0].state()["handed"]


def test_requests_keep_a_folder_to_its_listener_and_uploads_inside_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    before = contents(folder := shutil.copytree(STORED, tmp_path / "S01"))
    with Listening(folder, **SMALL) as steps, serving(steps) as (address, _):
        ask = asking(urlsplit(address))

        def refusal(action, **values):
            status, said = ask(f"/do/{action}", "POST", json.dumps(values))
            return json.loads(said)["error"] if status != 200 else ""

        assert ask("/hand/decoder", "PUT", (STORED / "listener.aad").read_bytes())[0] == 200
        assert "listener S01" in refusal("connect", subject="Ben")
        assert "Connect first" in refusal("calibrate") and contents(folder) == before
        assert not refusal("connect") and not refusal("calibrate") and not refusal("stop")
        for action in ("connect", "disconnect", "test"):
            assert "A block is under way" in refusal(action)
        assert not refusal("discard") and "letters" in refusal("new_listener", subject="../Ben")
        assert not refusal("new_listener", subject="Ben")
        assert steps.state()["folder"] == str(tmp_path / "Ben")


def test_bad_requests_are_answered_in_words(ask):
    for path, body, words in [
        ("/do/adjust", '{"volume": 40}', "volume"),
        ("/do/calibrate", '{"repeat": "x"}', "integer"),
        ("/do/listen", "[1", "JSON"),
        ("/do/calibrate", "{}", "Connect first"),
    ]:
        status, said = ask(path, "POST", body)
        assert status == 400 and words in json.loads(said)["error"]
    status, said = ask("/hand/story_1", "PUT", **{"Content-Length": str(2**31)})
    assert status == 400 and "shorter" in said

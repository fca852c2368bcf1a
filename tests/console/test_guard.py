"""The page is private."""

import http.client
import json
from urllib.parse import urlsplit

import psutil
import pytest

from aadkit import InputError, Listening
from aadkit.console.server import serving


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    with Listening(folder, simulate=True, speed=2) as steps, serving(steps) as (address, _):
        yield steps, urlsplit(address)


@pytest.fixture
def ask(served):
    def send(path, method="GET", body=None, token=served[1].query, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", served[1].port, timeout=30)
        connection.request(method, f"{path}?{token}", body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    return send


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


def test_no_request_reads_a_file_by_its_name(served, ask):
    named = json.dumps({"kind": "story_1", "path": __file__})
    assert ask("/do/hand", "POST", named)[0] == ask("/do/close", "POST", "{}")[0] == 400
    assert ask("/page/../server.py")[0] == 404
    assert ask("/hand/listening.json", "PUT", "{}")[0] == 400
    assert not served[0].state()["handed"]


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

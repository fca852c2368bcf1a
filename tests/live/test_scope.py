"""How far LSL reaches. It is told by what liblsl is given, and liblsl runs only on loopback."""

import configparser
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from loopback import LSL

import aadkit
from aadkit import InputError
from aadkit.live import scope
from aadkit.live.identity import Wanted
from aadkit.live.sources import StreamDescription

OWN_PLACES = scope._FILES
USES = ("StreamInfo", "StreamOutlet", "ContinuousResolver", "resolve_streams")


@pytest.fixture
def lsl(pylsl):
    return import_module("aadkit.live.lsl")


@pytest.fixture
def liblsl(lsl, monkeypatch, tmp_path):
    """Stands for pylsl in a fresh process of a user who has no configuration, and finds nothing."""
    library = MagicMock()
    library.resolve_streams.return_value = library.ContinuousResolver().results.return_value = []
    library.reset_mock()
    monkeypatch.setattr(lsl, "pylsl", library)
    monkeypatch.setattr(lsl, "_scope", None)
    monkeypatch.setattr("aadkit.listening.amplifier._WAIT", 0)
    monkeypatch.setattr("aadkit.listening.choices._devices", lambda look_again: {})
    monkeypatch.setattr(scope, "_FILES", [p.replace("/etc", f"{tmp_path}/etc") for p in OWN_PLACES])
    monkeypatch.delenv("LSLAPICFG", raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return library


@pytest.fixture(scope="module")
def model(manifest, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "listener.aad"
    aadkit.Decoder().fit(aadkit.load(manifest)[:2]).save(path)
    return path


@pytest.fixture(params=["live", "replay", "listen"])
def command(request, cli, manifest, model, monkeypatch):
    """Runs each command as far as its first use of LSL, and gives what the user is told."""

    def look(steps, port):
        raise InputError(steps.choices()["scope"])

    monkeypatch.setattr("aadkit.live.replay.Replay.play", lambda *_: 0.0)
    monkeypatch.setattr("aadkit.console.server.serving", look)
    words = {"live": [model, "--wait", 0.01], "replay": [manifest], "listen": ["--out", "S01"]}
    name = request.param
    return lambda *more: cli(name, *words[name], *more, status=int(name != "replay"))


def settings(text):
    parser = configparser.ConfigParser()
    parser.optionxform = str
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections() if name != "log"}


def calls(library):
    return [name for name, *_ in library.mock_calls if name in (*USES, "set_config_content")]


def test_liblsl_is_told_to_keep_to_this_machine_before_it_is_used(liblsl, command):
    said = command()
    assert "kept to this machine" in said and "--network" in said
    first, *rest = calls(liblsl)
    assert first == "set_config_content" and rest and first not in rest
    assert settings(*liblsl.set_config_content.call_args.args) == settings(LSL)


def test_network_leaves_liblsl_its_default(liblsl, command):
    assert "open to the local network" in command("--network")
    assert calls(liblsl) and not liblsl.set_config_content.called


@pytest.mark.parametrize(
    "place", ["named.cfg", "lsl_api.cfg", "home/lsl_api/lsl_api.cfg", "etc/lsl_api/lsl_api.cfg"]
)
def test_a_configuration_of_the_users_is_left_in_force(lsl, liblsl, place, tmp_path, monkeypatch):
    (own := tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    own.write_text(LSL)
    if place == "named.cfg":
        monkeypatch.setenv("LSLAPICFG", str(own))
    assert str(own) in lsl.configure(False).words and str(own) in lsl.configure(True).words
    assert not liblsl.set_config_content.called


@pytest.mark.parametrize(
    ("use", "given"),
    [("available_streams", ()), ("Outlet", (StreamDescription("eeg", 10, 1), "EEG"))],
)
def test_a_use_that_asks_for_nothing_keeps_to_this_machine(lsl, liblsl, use, given):
    getattr(lsl, use)(*given)
    assert calls(liblsl)[0] == "set_config_content"


def test_a_stream_that_is_not_found_names_the_option(lsl, liblsl):
    from aadkit.live.inlets import Inlets

    with pytest.raises(InputError, match=r"Found no LSL stream named amp\..*--network"):
        Inlets([Wanted("amp", option="--eeg-source-id")], 0, print, bool)
    assert calls(liblsl)[0] == "set_config_content"


@pytest.mark.parametrize("network", [False, True])
def test_a_second_request_that_differs_is_refused(liblsl, network):
    with aadkit.Listening("S01", network=network) as steps:
        assert not steps.choices()["lacks"] and not steps.choices()["lacks"]
    with aadkit.Listening("S01", network=not network) as steps:
        assert "Start a new process" in steps.choices()["lacks"][0]
    assert calls(liblsl).count("resolve_streams") == 2


def test_what_would_fall_back_on_the_network_is_refused(lsl, liblsl, monkeypatch):
    liblsl.set_config_content.side_effect = NotImplementedError
    with pytest.raises(InputError, match="too old"):
        lsl.available_streams()
    monkeypatch.setenv("LSLAPICFG", "mistyped.cfg")
    with pytest.raises(InputError, match=r"LSLAPICFG names mistyped\.cfg"):
        lsl.available_streams()
    assert not liblsl.resolve_streams.called


OUTLETS = """
import json, psutil
from aadkit.live import lsl
from aadkit.live.identity import Wanted
from aadkit.live.inlets import Inlets
from aadkit.live.sources import StreamDescription
assert lsl.configure().network is False
outlets = [lsl.Outlet(StreamDescription(name, 10, 1)) for name in ("one", "two")]
shared = [c.laddr.ip for c in psutil.Process().net_connections("udp") if c.laddr.port == 16571]
found = Inlets([Wanted("one"), Wanted("two")], 60, bool, bool).descriptions
print(json.dumps([shared, [stream.name for stream in found]]))
"""


@pytest.mark.slow
@pytest.mark.skipif(Path(OWN_PLACES[-1]).exists(), reason="this machine configures LSL")
def test_liblsl_itself_then_hears_searches_on_loopback_alone_and_finds_each_outlet(lsl, liblsl):
    assert settings(lsl.configure().configuration) == settings(LSL)
    printed = subprocess.check_output([sys.executable, "-c", OUTLETS], text=True)
    assert json.loads(printed) == [["127.0.0.1"] * 2, ["one", "two"]]

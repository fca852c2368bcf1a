"""A folder belongs to one listener, and nothing that they did is given up unasked."""

import shutil

import pandas as pd
import pytest
from sittings import SMALL, STORED, contents, record, recorded_folder, write_stories

import aadkit
from aadkit import InputError, Listening

FLAGS = ["--simulate", "--speed", 1000, "--channels", 4, "--no-browser"]


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    return write_stories(tmp_path_factory.mktemp("stories"))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, stories):
    return recorded_folder(tmp_path_factory.mktemp("recorded"), "Ada", stories)


@pytest.fixture
def ada(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "Ada")


@pytest.fixture(scope="module")
def other_cap(manifest, tmp_path_factory):
    path = tmp_path_factory.mktemp("cap") / "eight.aad"
    aadkit.Decoder().fit(aadkit.load(manifest)[:2]).save(path)
    return path


@pytest.mark.slow
def test_another_listener_changes_nothing_and_leaves_nothing_waiting(ada, stories):
    before = contents(ada)
    with Listening(ada, **SMALL) as steps:
        with pytest.raises(InputError, match=r"listener Ada with another story 1 than c\.wav"):
            steps.hand("story_1", stories[2])
        steps.hand("decoder", STORED / "listener.aad")
        steps.wait(0.01)
        with pytest.raises(InputError, match=r"listener Ada.*files that you chose were not kept"):
            steps.connect(subject="Ben")
        steps.wait(0.01)
        assert contents(ada) == before
        steps.connect()
        assert "decoder" not in steps.state()["handed"] and contents(ada) == before


def test_a_folder_that_was_never_connected_is_not_made(tmp_path, stories):
    with Listening(tmp_path / "new", "Ada", **SMALL) as steps:
        steps.hand("story_1", stories[0])
        assert steps.state()["handed"] == {"story_1": "a.wav"}
    assert not list(tmp_path.iterdir())


def test_a_code_can_be_corrected_until_something_is_recorded(tmp_path):
    with Listening(tmp_path, **SMALL) as steps:
        steps.connect(subject="Ada")
        steps.connect(subject="Ben")
        record(steps)
    assert aadkit.load(tmp_path).subjects == ["Ben"]
    with Listening(tmp_path, **SMALL) as steps:
        assert steps.state()["subject"] == "Ben"


def test_an_unfinished_block_makes_the_folder_that_listeners(tmp_path):
    with Listening(tmp_path, "Ada", **SMALL) as steps:
        steps.connect()
        steps.calibrate()
        steps.wait(5)
        steps.discard()
        with pytest.raises(InputError, match="listener Ada"):
            steps.connect(subject="Ben")
    with pytest.raises(InputError, match="listener Ada"):
        Listening(tmp_path, "Ben", **SMALL)
    (tmp_path / "listening.json").unlink()
    with pytest.raises(InputError, match=r"no listening\.json"):
        Listening(tmp_path, "Ben", **SMALL)


@pytest.mark.parametrize("code", ["Ben", "no/code"])
def test_nothing_can_be_recorded_after_a_refused_connection(ada, code):
    with Listening(ada, **SMALL) as steps:
        steps.connect()
        with pytest.raises(InputError):
            steps.connect(subject=code)
        assert steps.state()["rig"] is None
        for begin in (steps.calibrate, steps.listen, steps.test):
            with pytest.raises(InputError, match="Connect first"):
                begin()


@pytest.mark.slow
def test_a_new_listener_gets_a_new_folder_with_the_stories_and_no_decoder(ada):
    with Listening(ada, **SMALL) as steps:
        steps.hand("decoder", STORED / "listener.aad")
        steps.connect()
        with pytest.raises(InputError, match="still being made"):
            steps.new_listener("Ben")
        steps.wait()
        before = contents(ada)
        ada.with_name("Cy").mkdir()
        for code, cause in [("ADA", "this listener's code"), ("Cy", "needs a new folder")]:
            with pytest.raises(InputError, match=cause):
                steps.new_listener(code)
        assert steps.state()["rig"]
        steps.adjust(volume=0)
        steps.new_listener("Ben")
        state = steps.state()
        assert state["handed"] == {"story_1": "a.wav", "story_2": "b.wav"}
        assert state["controls"]["volume"] == -18 and not state["calibration"]["uses"]
        steps.connect()
        assert record(steps)["blocks"] == 1
        Listening(ada, "Ada", **SMALL).close()  # it was let go
    assert aadkit.load(ada.with_name("Ben")).subjects == ["Ben"] and contents(ada) == before


def test_flags_that_do_not_suit_the_folder_are_refused(cli, ada, stories, other_cap):
    (a, b, c), before = stories, contents(ada)
    for flags, cause in [
        (["--subject", "Ben", "--story", a, "--story", b], "listener Ada, which"),
        (["--story", b, "--story", a], "another story 1 than b.wav"),
        (["--story", a, "--story", c], "another story 2 than c.wav"),
        (["--prior", other_cap], "eight.aad is from another cap"),
    ]:
        assert cause in cli("listen", "--out", ada, *FLAGS, *flags, status=1)
    assert contents(ada) == before


@pytest.mark.slow
def test_the_same_files_again_change_nothing_and_a_passage_keeps_its_name(ada, stories):
    before = contents(ada)
    with Listening(ada, **SMALL) as steps:
        steps.hand("story_1", stories[0])
        steps.hand("story_2", stories[1])
        steps.connect()
        assert contents(ada) == before and not steps.state()["calibration"]["fitting"]
        record(steps)
    first, second, third = pd.read_csv(ada / "trials.csv")["stimulus"]
    assert first == third != second


def test_a_decoder_from_another_cap_is_refused_once_the_cap_is_known(tmp_path, other_cap):
    with Listening(tmp_path, **SMALL) as steps:
        steps.hand("decoder", other_cap)
        with pytest.raises(InputError, match=r"eight\.aad is from another cap"):
            steps.connect()
        assert not contents(tmp_path)
        steps.remove_decoder()
        steps.connect()
        with pytest.raises(InputError, match=r"eight\.aad is from another cap"):
            steps.hand("decoder", other_cap)
        assert record(steps)["uses"] == "own" and not steps.state()["handed"]


def test_removing_the_saved_decoder_gives_the_fit_without_it(ada):
    with Listening(ada, **SMALL) as steps:
        alone = aadkit.Decoder.load(ada / "listener.aad").filters
        steps.connect()
        steps.hand("decoder", STORED / "listener.aad")
        steps.wait()
        assert not aadkit.Decoder.load(ada / "listener.aad").filters.equals(alone)
        steps.remove_decoder()
    with Listening(ada, **SMALL) as steps:  # it was closed before the fit
        steps.wait()
        assert not steps.state()["calibration"]["prior"] and not (ada / "handed/decoder").exists()
    pd.testing.assert_frame_equal(aadkit.Decoder.load(ada / "listener.aad").filters, alone)


@pytest.mark.parametrize(("begin", "name"), [("calibrate", "block"), ("test", "blind test")])
def test_only_discarding_ends_a_block_or_a_blind_test(ada, stories, begin, name):
    with Listening(ada, **SMALL) as steps:
        steps.connect()
        getattr(steps, begin)()
        steps.wait(4)
        steps.stop()
        held = steps.state()["doing"]
        for method, *given in [
            *(("connect",), ("disconnect",), ("new_listener", "Ben")),
            *(("check", "left"), ("calibrate",), ("listen",), ("test",)),
            ("hand", "story_1", stories[0]),
        ]:
            with pytest.raises(InputError, match=f"A {name} is under way"):
                getattr(steps, method)(*given)
        steps.adjust(responsiveness="quick")
        steps.wait(2)
        assert held["held"] and steps.state()["doing"] == held
        steps.discard()
        assert steps.state()["doing"] is None

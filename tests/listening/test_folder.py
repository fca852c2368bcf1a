"""A listener's folder after damage, a user's changes, a full disk, a kill, and an upgrade."""

import errno
import io
import json
import os
import random
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from forking import Forked
from killing import sit
from loopback import wait_for
from places import RELEASE_0_3
from sittings import SMALL, STORED, contents, record, recorded_folder, write_stories

import aadkit
from aadkit import InputError, Listening
from aadkit.listening.notes import read_notes

pytestmark = pytest.mark.slow


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED, tmp_path / "out")


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    return write_stories(tmp_path_factory.mktemp("stories"))[:2]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, stories):
    folder = tmp_path_factory.mktemp("recorded")
    return recorded_folder(folder, None, stories, decoder=STORED / "listener.aad")


@pytest.fixture
def folder(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "out")


def zero(path):
    content = bytearray(path.read_bytes())
    content[-9000:-5000] = bytes(4000)
    path.write_bytes(content)


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize("damage", [zero, cut, os.unlink])
def test_a_damaged_decoder_is_fitted_again(folder, damage):
    before = aadkit.Decoder.load(path := folder / "listener.aad").filters
    damage(path)
    with Listening(folder, **SMALL) as steps:
        steps.wait()
        assert steps.state()["calibration"]["uses"] and not steps.state()["notices"]
    pd.testing.assert_frame_equal(aadkit.Decoder.load(path).filters, before)


def test_a_decoder_that_the_user_puts_there_after_a_repair_stays(folder):
    zero(path := folder / "listener.aad")
    with Listening(folder, **SMALL) as steps:
        steps.wait()
        shutil.copyfile(STORED / "listener.aad", path)
        steps.connect()
        steps.calibrate()
        steps.wait()
        assert "listener.aad is not kept up to date" in steps.state()["notices"][0]
    assert path.read_bytes() == (STORED / "listener.aad").read_bytes()


@pytest.mark.parametrize("damage", [zero, os.unlink])
def test_damaged_copies_are_named_and_can_be_given_again(folder, stories, damage):
    for kind in ("story_2", "decoder"):
        damage(folder / "handed" / kind)
    with Listening(folder, **SMALL) as steps:
        with pytest.raises(InputError, match=r"copy of b\.wav is missing or damaged"):
            steps.connect()
        steps.hand("story_2", stories[1])
        steps.connect()
        (notice,) = steps.state()["notices"]
        assert "listener.aad" in notice and not steps.state()["calibration"]["prior"]
        steps.hand("decoder", STORED / "listener.aad")
        assert steps.state()["calibration"]["prior"] and not steps.state()["notices"]
    assert (folder / "handed/story_2").read_bytes() == stories[1].read_bytes()


@pytest.mark.parametrize("which", ["old", "folder"])
def test_a_manifest_that_the_user_edited_stays_and_costs_no_block(which, request):
    folder = request.getfixturevalue(which)
    manifest, log = folder / "trials.csv", folder / "evaluate.log"
    manifest.write_text(edited := "\n".join(manifest.read_text().splitlines()[:2]))
    log.write_text("mine")
    with Listening(folder, **SMALL) as steps:
        steps.connect()
        assert record(steps)["fitted"] == 3
        assert "trials.csv is not kept up to date" in steps.state()["notices"][0]
        steps.report()
    assert manifest.read_text() == edited and log.read_text() == "mine"
    manifest.rename(folder / "mine.csv")
    with Listening(folder, **SMALL) as steps:
        steps.step()
        assert len(aadkit.load(folder)) == 3 and not steps.state()["notices"]


def test_a_manifest_that_a_spreadsheet_has_locked_is_named_and_costs_no_block(folder, monkeypatch):
    def locked(source, target, copy, move=shutil.move):
        if folder / "trials.csv" in (source, target):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(target))
        move(source, target, copy)

    with Listening(folder, **SMALL) as steps:
        steps.connect()
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "move", locked)
            assert record(steps)["fitted"] == 3
            assert "trials.csv is not kept up to date" in steps.state()["notices"][0]
        wait_for(lambda: steps.step() or not steps.state()["notices"])
    assert len(aadkit.load(folder)) == 3


def test_a_users_file_with_any_name_that_listen_would_use_is_left_as_it_is(cli, recorded, tmp_path):
    names = [path.relative_to(recorded) for path in contents(recorded)]
    for n, name in enumerate([*names, "listening.csv", "results/report.html"]):
        (theirs := (out := tmp_path / str(n)) / name).parent.mkdir(parents=True)
        theirs.write_text("mine")
        before = sorted(out.rglob("*"))
        assert "another folder" in cli("listen", "--simulate", "--out", out, status=1)
        assert sorted(out.rglob("*")) == before and theirs.read_text() == "mine"


def test_a_decoder_that_the_user_put_there_stays_and_is_not_taken_for_the_fit(folder):
    aadkit.Decoder("ridge").fit(aadkit.load(folder)).save(path := folder / "listener.aad")
    theirs = path.read_bytes()
    with Listening(folder, **SMALL) as steps:
        assert steps.state()["calibration"]["fitting"]
        steps.wait()
        assert "listener.aad is not kept up to date" in steps.state()["notices"][0]
    assert path.read_bytes() == theirs


def test_a_full_disk_holds_the_block_which_goes_on_once_there_is_room(old, monkeypatch):
    class Filling(io.FileIO):
        room = 100_000

        def write(self, data):
            grows = self.tell() >= os.fstat(self.fileno()).st_size
            if grows and not Filling.room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            written = super().write(data[: Filling.room] if grows else data)
            Filling.room -= written * grows
            return written

    monkeypatch.setattr("aadkit.listening.recording.FileIO", Filling)
    with Listening(old, **SMALL) as steps:
        steps.connect()
        steps.calibrate()
        with pytest.raises(InputError, match=r"The disk is full at .*003.*recorded is kept"):
            steps.wait()
        steps.wait(2)
        doing, sound = steps.state()["doing"], soundfile.info(old / "takes/003.wav")
        eeg = np.fromfile(old / "takes/003.eeg", "4f4")
        assert doing["held"] and 2 < doing["seconds"] == sound.duration == len(eeg) / 128
        assert len(aadkit.load(old)) == 2 and "disk is full" in steps.state()["notices"][0]
        Filling.room = 10**9
        steps.pause(False)
        assert not steps.state()["notices"]
        steps.wait()
    trial = aadkit.load(old)[2]
    assert trial.duration == 5 and np.isnan(trial.eeg[:, 0]).sum() == 32  # the seam


def test_a_block_that_cannot_be_noted_is_held_until_it_can(old, monkeypatch):
    def full(folder, notes):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with Listening(old, **SMALL) as steps:
        steps.connect()
        steps.calibrate()
        with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full"):
            patch.setattr("aadkit.listening.folder.write_notes", full)
            steps.wait()
        steps.pause(False)
        steps.wait()
    trial = aadkit.load(old)[2]
    assert trial.duration == 5 and np.isfinite(trial.eeg).all()


def test_a_stored_folder_is_unchanged_by_opening_and_keeps_its_passages_names(old):
    before = contents(old)
    with Listening(old, **SMALL) as steps:
        steps.step()
        assert contents(old) == before and not steps.state()["calibration"]["fitting"]
        steps.connect()
        record(steps, repeat=1)
        assert not steps.state()["notices"]
    table = pd.read_csv(old / "trials.csv", dtype=str)
    assert list(table["trial"]) == ["003", "002"]
    assert list(table["stimulus"]) == list(pd.read_csv(STORED / "trials.csv")["stimulus"])
    assert json.loads((old / "listening.json").read_text())["format_version"] == 2


def test_a_stored_folder_of_version_2_opens_whole_and_goes_on(tmp_path):
    folder = shutil.copytree(RELEASE_0_3 / "listener", tmp_path / "out")
    stored, before = json.loads((folder / "listening.json").read_text()), contents(folder)
    with Listening(folder, **SMALL, test=40) as steps:
        steps.connect()
        steps.wait()
        state = steps.state()
        assert stored["scores"][0].items() <= state["scores"][0].items()
        assert state["calibration"]["accuracy"] == stored["assessment"]["accuracy"]
        assert state["scores"][0]["current"] and not state["notices"]
        assert record(steps)["fitted"] == 3
    assert all(path.read_bytes() == before[path] for path in before if "takes" in path.parts)
    assert [len(aadkit.load(folder / name)) for name in ("trials.csv", "listening.csv")] == [3, 1]


def test_a_stored_folder_with_damaged_files_goes_on(old, stories, manifest):
    notes = json.loads((old / "listening.json").read_text())
    notes["handed"] = {"story_1": "a.wav", "story_2": "b.wav", "decoder": "eight.aad"}
    (old / "listening.json").write_text(json.dumps(notes))
    aadkit.Decoder().fit(aadkit.load(manifest)[:2]).save(old / "handed/decoder")
    for kind, path in zip(("story_1", "story_2"), stories, strict=True):
        shutil.copy(path, old / "handed" / kind)
    cut(old / "handed/story_2")
    cut(old / "listener.aad")
    assert read_notes(old).assessment.unchecked
    with Listening(old, **SMALL) as steps:
        assert "from another cap" in steps.state()["notices"][1]
        with pytest.raises(InputError, match="another story 1"):
            steps.hand("story_1", stories[1])
        steps.hand("story_2", stories[1])
        steps.connect()
        assert record(steps)["fitted"] == 3
    assert aadkit.Decoder.load(old / "listener.aad").channels == tuple(notes["channels"])
    assert list(pd.read_csv(old / "trials.csv")["stimulus"])[::2] == ["passage-4327a5-1"] * 2


_DRAW = random.Random(0)
KILLS = [(_DRAW.randrange(n, n + 12), 99) for n in (1, 13, 25, 37)] + [(0, _DRAW.uniform(6, 9))]


@pytest.mark.parametrize(("operation", "moment"), KILLS)
def test_a_killed_sitting_goes_on_and_leaves_nothing_astray(tmp_path, stories, operation, moment):
    folder, temporary = tmp_path / "out", tmp_path / "tmp"
    temporary.mkdir()
    sitting = Forked(
        sit, folder, stories, operation, moment, environment={"TMPDIR": str(temporary)}
    )
    assert sitting.wait() == 9
    assert not list(temporary.iterdir())
    with Listening(folder, "Ada", **SMALL) as steps:
        for kind, path in zip(("story_1", "story_2"), stories, strict=True):
            steps.hand(kind, path)
        steps.connect()
        assert record(steps, 2 - steps.state()["calibration"]["blocks"])["fitted"] == 2
        assert not steps.state()["notices"]
    trials = aadkit.load(folder)
    assert [trial.duration for trial in trials] == [5, 5] and trials.subjects == ["Ada"]
    assert aadkit.Decoder.load(folder / "listener.aad").trained_on(trials[1])
    takes = {path.stem for path in folder.glob("takes/*.vhdr")}
    for name in takes:
        seconds = (folder / f"takes/{name}.eeg").stat().st_size / (4 * 4 * 128)
        assert soundfile.info(folder / f"takes/{name}.wav").duration == seconds
    endings = (".vhdr", ".vmrk", ".eeg", ".wav", "_cues.csv", "_timing.csv")
    assert {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()} == {
        *("listening.json", "trials.csv", "listener.aad", "handed/story_1", "handed/story_2"),
        ".aadkit.json",
        *(f"takes/{name}{ending}" for name in takes for ending in endings),
    }

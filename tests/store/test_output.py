"""The owner of output folders, on its own. tests/cli/test_output_folders.py has the commands."""

import errno
import itertools
import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aadkit import InputError
from aadkit.store.files import file_stem
from aadkit.store.output import Layout, claim

OLD = {"a.csv": "old a", "b.csv": "same b", "figures/c.svg": "old c"}
NEW = {"a.csv": "new a", "b.csv": "same b", "tables/d.tex": "new d"}


def write(folder, files, kind="results", **options):
    with (
        claim(folder, Layout(kind, files), **options) as output,
        output.staged(obsolete=output.files) as staging,
    ):
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def held(folder):
    paths = (p for p in folder.rglob("*") if p.name != ".aadkit.json" and p.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_a_failure_at_any_move_leaves_the_old_output_whole(tmp_path, monkeypatch):
    write(tmp_path, OLD)
    move = os.replace
    for failing in itertools.count():
        moves = itertools.count()

        def fail_once(*paths, moves=moves, failing=failing):
            if next(moves) == failing:
                raise KeyboardInterrupt
            move(*paths)

        for name in ("replace", "rename"):
            monkeypatch.setattr(os, name, fail_once)
        try:
            write(tmp_path, NEW)
            break
        except KeyboardInterrupt:
            assert held(tmp_path) == OLD and not (tmp_path / "tables").exists()
    assert failing > len(OLD) + len(NEW)
    assert held(tmp_path) == NEW and not (tmp_path / "figures").exists()


def test_a_subfolder_may_be_on_another_disk(tmp_path, monkeypatch):
    def across(*paths):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    write(tmp_path, OLD)
    monkeypatch.setattr(os, "rename", across)
    write(tmp_path, NEW)
    assert held(tmp_path) == NEW


def test_a_changed_file_is_neither_replaced_nor_deleted_and_an_emptied_one_is(tmp_path):
    write(tmp_path, OLD)
    (tmp_path / "a.csv").write_text("edited")
    (tmp_path / "figures/c.svg").write_text("edited too")
    with pytest.raises(InputError, match=r"a\.csv, changed after aadkit wrote it"):
        write(tmp_path, NEW)
    (tmp_path / "a.csv").write_text("")
    write(tmp_path, NEW)
    assert held(tmp_path) == NEW | {"figures/c.svg": "edited too"}


def test_a_file_that_comes_during_the_work_is_kept(tmp_path):
    with pytest.raises(InputError, match=r"holds a\.csv"):  # noqa: SIM117
        with claim(tmp_path, Layout("results", ["a.csv"])) as output, output.staged() as staging:
            (staging / "a.csv").write_text("aadkit's")
            (tmp_path / "a.csv").write_text("mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: (folder / "a.csv").mkdir(),
        lambda folder: (folder / "a.csv").symlink_to("nowhere"),
        lambda folder: (folder / "figures").touch(),
    ],
)
def test_a_folder_or_a_link_is_in_the_way_too(tmp_path, make):
    make(tmp_path)
    before = list(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="did not write"), claim(tmp_path, Layout("results", OLD)):
        pytest.fail("the work began")
    assert list(tmp_path.rglob("*")) == before


def test_a_recognised_file_that_is_changed_during_the_work_is_kept(tmp_path):
    (tmp_path / "a.csv").write_text("of an earlier release")
    with claim(tmp_path, Layout("results", ["a.csv"], recognise=lambda _: ["a.csv"])) as output:
        (tmp_path / "a.csv").write_text("edited")
        with pytest.raises(InputError, match="changed after"), output.staged() as staging:
            (staging / "a.csv").write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["edited"]


def test_kinds_share_a_folder_but_no_file(tmp_path):
    write(tmp_path, OLD)
    write(tmp_path, {"e.wav": "sound"}, "steering")
    with pytest.raises(InputError, match=r"holds a\.csv"):
        write(tmp_path, {"a.csv": "another's"}, "steering")
    write(tmp_path, NEW)
    assert held(tmp_path) == NEW | {"e.wav": "sound"}


def test_an_input_is_neither_replaced_nor_deleted(tmp_path):
    write(tmp_path, OLD)
    with pytest.raises(InputError, match="is an input"):
        write(tmp_path, NEW, inputs=[tmp_path / "figures/../a.csv"])
    write(tmp_path, NEW, inputs=[tmp_path / "figures/c.svg"])
    assert held(tmp_path) == OLD | NEW


@pytest.mark.parametrize("name", ["../outside", "..\\outside", "/outside", "C:outside"])
def test_a_list_that_points_outside_its_folder_is_refused(tmp_path, name):
    write(tmp_path, OLD)
    stored = json.loads((path := tmp_path / ".aadkit.json").read_text())
    stored["outputs"]["results"]["files"][name] = "0"
    path.write_text(json.dumps(stored))
    with pytest.raises(InputError, match=r"aadkit\.json cannot be read.*Delete it"):
        write(tmp_path, NEW)


def test_a_run_that_writes_nothing_leaves_nothing(tmp_path):
    with claim(tmp_path / "new/out", Layout("results", OLD, working=["records/*.x"])) as output:
        (output.scratch / "eeg").touch()
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@given(st.sets(st.text(max_size=60) | st.text("aA -_/.张李иé", max_size=3), min_size=9))
def test_different_names_give_different_files(names):
    stems = set(map(file_stem, names))
    assert len(stems) == len(names)
    assert all(Path(s).name == s and "_" not in s and len(s.encode()) < 100 for s in stems)


def test_a_name_stays_readable():
    assert file_stem("S-01") == "S-01" and file_stem("张 伟").startswith("张-伟")

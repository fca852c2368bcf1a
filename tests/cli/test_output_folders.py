"""Every command that fills a folder loses nothing of the user's, and outlives a kill."""

import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer
from killing import run_apart
from zenodo_site import serving, zipped

import aadkit
from aadkit.cli import app
from aadkit.store.output import Layout, claim

pytestmark = pytest.mark.slow

LIST = ".aadkit.json"
TINY = ["--subjects", 1, "--duration", 4, "--channels", 3]
RIDGE = ["--model", "ridge", "--folds", 2, "--jobs", 1]
# Each command's words, and those that make its earlier output in the same folder differ.
FILLING = {
    "simulate": (["out", *TINY, "--trials=2"], ["out", *TINY, "--trials=3", "--seed=1"]),
    "separate": (["{sound}", "--out=out"], ["{other_sound}", "--out=out", "--talkers=3"]),
    "steer": (
        ["{model}", "{data}", "--out=out", "--subject=S02"],
        ["{model}", "{data}", "--out=out", "--subject=S02", "--boost=3"],
    ),
    "evaluate": (
        ["{data}", "--out=out", *RIDGE, "--tracker=window"],
        ["{data}", "--out=out", *RIDGE, "--tracker=ema"],
    ),
    "report": (["{results}", "--out=out"], ["{results}", "--out=out", "--tracker=ema"]),
    "responses": (["{data}", "--out=out"], ["{data}", "--out=out", "--ridge=0.5"]),
    "reproduce": (["{recipe}", "{data}", "{data}", "--out=out", "--jobs=1"], None),
    "demo": (["--out=out", "--jobs=1"], None),
    "export": (
        ["{default}", "--format=c", "--out=out"],
        ["{default}", "--format=c", "--out=out", "--talkers=3"],
    ),
    "download": (["dtu", "--out=out"], None),
    "fit": (["{data}", "--out=out/model.aad", "--model=ridge"], None),  # for its cache folder
}
TESTED_WITH_THE_PAGE = {"listen"}  # it never ends by itself; see tests/listening
ONE_FILE_OR_NONE = {"decode", "track", "inspect", "live", "replay", "devices", "probe"}
RECIPE = """
title = "Two trackers"
tests = [["ema", "window"]]
settings = {model = "ridge", folds = 2}
fits = [{tag = "only", methods = {window = "window", ema = "ema"}}]
"""


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("given"), np.random.default_rng(0)
    size = {"subjects": 2, "trials": 2, "duration": 6, "channels": 4, "switch_every": 3}
    data = aadkit.simulate(folder / "data", **size, strength=12)
    aadkit.Decoder("ridge").fit(aadkit.load(data, subjects=["S01"])).save(folder / "model.aad")
    aadkit.Decoder().fit(aadkit.load(data, subjects=["S01"])).save(folder / "default.aad")
    aadkit.evaluate(aadkit.load(data), folder / "results", model="ridge", folds=2, controls=False)
    for name in ("sound", "other_sound"):
        soundfile.write(folder / f"{name}.wav", 0.1 * rng.standard_normal((8000, 3)), 8000)
    (folder / "recipe.toml").write_text(RECIPE)
    with serving() as site:
        archive = zipped({f"eeg/S{n}_data_preproc.mat": str(n) * 9000 for n in (1, 2)})
        site.number, site.files = 1199011, {"DATA_preproc.zip": archive}
        yield {path.stem: path for path in folder.iterdir()}


@pytest.fixture(scope="module", params=FILLING)
def command(request, given, tmp_path_factory):
    """Its words, a folder with any earlier output, a copy of that in which it then ran, and the
    number of its changes to the disk."""
    name, cwd = request.param, tmp_path_factory.mktemp("unbroken")
    words, earlier = (
        own and [name, *(str(word).format(**given) for word in own)] for own in FILLING[name]
    )
    start = tmp_path_factory.mktemp("start")
    if earlier:
        succeed(start, earlier)
    shutil.copytree(start, cwd, dirs_exist_ok=True)
    return words, start, cwd, succeed(cwd, words)


def succeed(cwd, words):
    status, said, changes = run_apart(cwd, words)
    assert status == 0, said
    return changes


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def content(folder):
    """Every file and folder. Float WAV and FIF files hold the time of their writing, and so the
    list of files holds a checksum of that."""
    readers = {".wav": lambda path: soundfile.read(path)[0].tobytes(), ".fif": without_dates}
    return {
        path.relative_to(folder): readers.get(path.suffix, Path.read_bytes)(path)
        if path.is_file() and path.name != LIST
        else None
        for path in folder.rglob("*")
    }


def without_dates(path):
    import mne

    return mne.io.read_raw_fif(path, verbose="error").get_data().tobytes()


def finished(folder):
    """Without the working files, which only grow."""
    own = {LIST, ".aadkit", "records", "cache"}
    return {path: data for path, data in content(folder).items() if own.isdisjoint(path.parts)}


def test_no_command_escapes_these_tests():
    commands = typer.main.get_command(app).commands
    assert set(commands) == {*FILLING, *TESTED_WITH_THE_PAGE, *ONE_FILE_OR_NONE}
    for name in ONE_FILE_OR_NONE:
        assert "DIR" not in {parameter.metavar for parameter in commands[name].params}


def test_the_users_files_with_the_names_that_it_would_use_stay(command, tmp_path):
    words, _, unbroken, _ = command
    names = sorted(files(unbroken / "out"))
    visible = [name for name in names if name.name != LIST]
    kinds = {(name.parent, name.suffix): name for name in visible}
    for n, own in enumerate([names, visible, *([name] for name in kinds.values())]):
        for name in own:
            (path := tmp_path / f"{n}/out" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"The user's own {name}")
        before = files(out := tmp_path / f"{n}/out")
        status, said, _ = run_apart(out.parent, words)
        assert status == 1 and "Traceback" not in said, said
        # A download learns the names as they arrive.
        assert files(out) == before or words[0] == "download", own
        assert before.items() <= files(out).items()


def test_what_the_user_put_in_the_place_of_its_output_stays(command, tmp_path):
    words, _, unbroken, _ = command
    out = shutil.copytree(unbroken / "out", tmp_path / "out")
    for name in files(out):
        if name.name != LIST:
            (out / name).write_text(f"The user's own {name}")
    before = files(out)
    status, said, _ = run_apart(tmp_path, words)
    assert status == 1 and "Traceback" not in said and files(out) == before


def test_it_works_beside_other_files_and_in_a_folder_without_its_list(command, tmp_path):
    words, _, unbroken, _ = command
    out = shutil.copytree(unbroken / "out", tmp_path / "out", ignore=lambda *_: [LIST])
    for folder in [out, *(path for path in out.rglob("*") if path.is_dir())]:
        for name in ("notes.csv", "talker_7.wav", "mine.safetensors"):
            (folder / name).write_text("mine")
    own = {name: data for name, data in files(out).items() if data == b"mine"}
    succeed(tmp_path, words)
    assert own.items() <= files(out).items()


def test_after_a_kill_it_gives_the_output_of_an_unbroken_run(command, tmp_path):
    words, start, unbroken, changes = command
    draw, late = random.Random(words[0]), max(1, changes - 3 * len(finished(unbroken)))
    for point in {draw.randint(1, changes), *draw.sample(range(late, changes + 1), 3)}:
        cwd = shutil.copytree(start, tmp_path / str(point))
        assert run_apart(cwd, words, kill_at=point)[0] == -signal.SIGKILL
        if FILLING[words[0]][1]:  # whoever comes next finds one whole output, the old or the new
            with claim(copy := shutil.copytree(cwd / "out", tmp_path / f"{point}-b"), Layout("")):
                assert finished(copy) in (finished(start / "out"), finished(unbroken / "out"))
        succeed(cwd, words)
        assert content(cwd) == content(unbroken), point


def test_a_full_disk_is_explained_and_leaves_the_earlier_output_whole(command, tmp_path):
    words, start, unbroken, _ = command
    before = finished(shutil.copytree(start, tmp_path, dirs_exist_ok=True) / "out")
    largest = max(len(data) for path, data in files(unbroken).items() if path in finished(unbroken))
    status, said, _ = run_apart(tmp_path, words, largest_file=largest - 100)
    assert status == 1 and "The disk is full" in said and "Traceback" not in said, said
    assert finished(tmp_path / "out") == before or not before
    succeed(tmp_path, words)
    assert content(tmp_path) == content(unbroken)

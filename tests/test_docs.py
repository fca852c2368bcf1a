"""The manual's examples run, and its links and names exist."""

import ast
import re
import runpy
import shlex
import shutil
import tomllib
from itertools import product
from pathlib import Path

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
import soundfile
import typer
from edfio import Bdf, BdfSignal
from places import ROOT
from planted import planted_trial

import aadkit
from aadkit.cli import app
from aadkit.evaluation.runs.plan import plan
from aadkit.frontend.speech import FEATURES
from aadkit.models import MODELS
from aadkit.pipeline.config import Config
from aadkit.trackers import TRACKERS

pytestmark = pytest.mark.usefixtures("few_draws")
PAGES = {
    path.name: path
    for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
}
# These commands need a peer, a device or minutes.
ELSEWHERE = {"live", "replay", "devices", "probe", "listen", "download", "demo"}
SIZE = {
    "subjects": 2,
    "trials": 3,
    "duration": 10,
    "channels": 6,
    "switch_every": 5,
    "strength": 12,
}
QUICKER = {"evaluate": {"--jobs": 1}, "simulate": {"--duration": 6, "--channels": 6}}


def text(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", text(page), re.DOTALL | re.MULTILINE)


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.splitlines() if "aadkit " in line)
    return [words[1:] for words in lines if words and words[0] == "aadkit"]


def recordings():
    """The files and variables that docs/data.md and docs/path-recordings.md speak of."""
    trial, rng = planted_trial(0, switch=False), np.random.default_rng(0)
    status = np.zeros(2560)
    status[[0, 1280]] = 7
    twice = np.vstack([trial.eeg, trial.eeg + 0.5 * rng.standard_normal(trial.eeg.shape)])
    eeg = [BdfSignal(x, 64, label=f"E{n}") for n, x in enumerate(twice.T)]
    trigger = BdfSignal(status, 64, label="Status", physical_range=(-(2**23), 2**23 - 1))
    Bdf([*eeg, trigger]).write("S01.bdf")
    anna, ben = (
        0.02 * np.repeat(s[:, 0], 250) * rng.standard_normal(320000) for s in trial.streams
    )
    soundfile.write("anna.wav", anna, 16000)
    soundfile.write("ben.wav", ben, 16000)
    raw = mne.io.read_raw("S01.bdf", verbose="error")
    epochs = mne.make_fixed_length_epochs(raw, 20, verbose="error")
    raw.set_annotations(mne.Annotations([0, 20], 0, ["left", "right"]))
    place = mne_bids.BIDSPath("01", task="listen", root="bids")
    mne_bids.write_raw_bids(raw, place, verbose="error")
    Path("bids/stimuli").mkdir()
    for n, (name, side) in product("12", [("anna", "left"), ("ben", "right")]):
        shutil.copy(f"{name}.wav", f"bids/stimuli/{side}_{n}.wav")
    names = {"aadkit": aadkit, "pd": pd, "raw": raw, "epochs": epochs}
    return names | {"eeg": trial.eeg, "anna": anna, "ben": ben}


def clinic():
    """The manifest that docs/clinical-study.md speaks of, with just over 4 minutes in a visit."""
    size = {"subjects": 4, "trials": 4, "duration": 122, "channels": 3, "rate": 64}
    table = pd.read_csv(aadkit.simulate(".", **size), dtype=str)
    rng, listener = np.random.default_rng(0), table.index // 4
    for column in ("stream_1", "stream_2"):  # envelopes are quicker than sound
        for name in table[column].unique():
            np.save(f"{name}.npy", rng.random(122 * 64))
        table[column] += ".npy"
    own = {"visit": table.index % 4 // 2, "group": listener % 2, "age": 30 + listener**2}
    table.assign(**own, stream_rate=64).to_csv("trials.csv", index=False)


def check_that_it_takes_effect(config):
    """Every value of a config file reaches the fits that it is for."""
    reached = set()
    for experiment in plan(Config.read({"model": "escnet"} | config)):
        settings = experiment.settings.as_data() | {"protocol": experiment.splitter.name}
        settings["models"] = {settings["model"]: settings["options"]}
        reached |= set(leaves(settings))
        for method in experiment.methods:
            own = {"tracker": method.label, "trackers": {method.label: method.tracker.as_data()}}
            reached |= set(leaves(own))
    assert set(leaves(config)) <= reached


def leaves(value, path=()):
    if isinstance(value, dict):
        return [leaf for key, item in value.items() for leaf in leaves(item, (*path, key))]
    return [(path, item) for item in (value if isinstance(value, list) else [value])]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The files that the examples start from."""
    folder = tmp_path_factory.mktemp("start")
    manifest = aadkit.simulate(folder / "study", **SIZE)
    aadkit.Decoder().fit(aadkit.load(manifest)[:2]).save(folder / "listener.aad")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if p not in ("datasets.md", "results.md")])
def test_the_examples_run(cli, page, study, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(study, tmp_path, dirs_exist_ok=True)
    if page == "extending.md":  # CSP needs each talker in two recordings
        aadkit.simulate("study", **SIZE | {"trials": 4, "channels": 8})
    if page == "clinical-study.md":
        clinic()
    names = recordings() if page in ("data.md", "path-recordings.md") else {}
    for language, block in blocks(page):
        if language == "python":
            exec(block, names)
        elif language == "toml":
            check_that_it_takes_effect(tomllib.loads(block))
        elif language == "csv":
            Path("trials.csv").write_text(block)
        elif language not in ("bash", "ini", "text"):  # those need data, devices or a cluster
            for words in commands(block):
                if words[0] not in ELSEWHERE:
                    more = QUICKER.get(words[0], {}).items()
                    cli(*words, *(f"{flag}={value}" for flag, value in more if flag not in words))


@pytest.fixture(scope="module")
def known():
    return typer.main.get_command(app).commands


@pytest.mark.parametrize("page", PAGES)
def test_commands_flags_and_links_exist(page, known):
    inline = "\n".join(re.findall(r"`(aadkit [a-z][^`]*)`", text(page)))
    for name, *words in commands("\n".join([inline, *(block for _, block in blocks(page))])):
        flags = {
            flag for option in known[name].params for flag in option.opts + option.secondary_opts
        }
        assert {word for word in words if word.startswith("--")} <= flags | {"--help"}
    for target in re.findall(r"\]\(([^)#:]+)[#)]", text(page)):
        assert (PAGES[page].parent / target).exists()


def test_each_way_to_extend_it_is_shown():
    examples = [block for language, block in blocks("extending.md") if language == "python"]
    for sign in ("Ridge(", "(aadkit.Model)", "(aadkit.Stage)", "(aadkit.Tracker)", "Separator)"):
        assert any(sign in example for example in examples)


def test_the_files_that_the_manual_points_to_exist():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", text("architecture.md") + text("CONTRIBUTING.md"))
    absent = [n for n in named if not any((ROOT / top / n).exists() for top in ("src/aadkit", "."))]
    assert len(named) > 6 and not absent


def test_the_reference_leaves_nothing_out():
    for page, names in [
        ("python.md", [*aadkit.__all__, *(n for n in vars(aadkit.Decoder) if n[0] != "_")]),
        ("methods.md", [*MODELS, *TRACKERS, *FEATURES]),
    ]:
        assert [name for name in names if not re.search(rf"[`.]{name}\b", text(page))] == []
    assert {*re.findall(r"^   (\w+)$", text("api.md"), re.M), "__version__"} == set(aadkit.__all__)
    listed = set(re.findall(r"^\| \[.*\]\(([\w-]+\.md)\)", text("index.md"), re.M))
    assert set(PAGES) - listed == {"README.md", "CONTRIBUTING.md", "index.md", "api.md"}


@pytest.mark.slow
def test_the_generated_pages_are_up_to_date():
    for path, page in runpy.run_path(ROOT / "docs/reference.py")["pages"]().items():
        assert path.read_text(encoding="utf-8") == page, "Run `make format`."


def section(page, anchor):
    """The text from a heading to the next of its level."""
    for part in re.split(r"^## ", text(page), flags=re.M)[1:]:
        if re.sub(r"[^\w -]", "", part.partition("\n")[0]).lower().replace(" ", "-") == anchor:
            return part
    pytest.fail(f"{page} has no section {anchor}.")


def test_the_readmes_figures_stand_in_the_sections_that_it_links_to():
    def figures(words):
        return set(re.findall(r"(?<![\w.-])\d+(?:\.\d+)?(?: ± [\d.]*\d)?", words))

    both = section("README.md", "headline-figures") + section("README.md", "limits")
    bullets = [bullet for bullet in re.findall(r"^- .*(?:\n  .*)*", both, re.M) if figures(bullet)]
    assert len(bullets) > 4
    for bullet in bullets:
        source = section(*re.search(r"\(docs/(.+?)#(.+?)\)", bullet).groups()).replace("*", "")
        assert figures(bullet) <= figures(source) | figures(source.replace("±", "")), bullet


def test_the_citation_is_of_this_version():
    assert f"\nversion: {aadkit.__version__}\n" in (ROOT / "CITATION.cff").read_text()


def test_no_message_cites_a_page_that_is_not_installed():
    for path in (ROOT / "src").rglob("*.py"):
        if "docs/" in (source := path.read_text(encoding="utf-8")):
            nodes = list(ast.walk(ast.parse(source)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
            assert not [words for words in texts if "docs/" in str(words)], path

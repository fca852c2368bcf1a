"""Users' parts on the command line, and those that installed packages register."""

import sys

import pandas as pd
import pytest

import aadkit
from aadkit.store.arrays import read_arrays, write_arrays

pytestmark = pytest.mark.usefixtures("few_draws")
MODULE = """
import pathlib

import numpy as np

import aadkit


class Power(aadkit.Model):
    sign: float = 1.0

    def score(self, learned, windows):
        return self.sign * windows.speech.std(axis=(2, 3))


class Second(aadkit.Tracker):
    share: float = 1.0

    def start(self):
        return lambda evidence, last: np.tile([1 - self.share, self.share], (len(evidence), 1))


def rectified(sound, rate):
    return np.abs(sound)


def recognise(folder):
    return (folder / "ours.txt").exists()


def read(folder, count="2"):
    noise = np.random.default_rng(0).standard_normal((int(count), 640, 6))
    return [aadkit.Trial(x[:, :4], 64, x.T[4:], 64, 0) for x in noise]


pathlib.Path("imported").touch()
"""
ENTRY_POINTS = """
[aadkit.models]
power = lab_parts:Power
ridge = lab_parts:Power
[aadkit.trackers]
second = lab_parts:Second
[aadkit.features]
rectified = lab_parts:rectified
[aadkit.readers]
lab = lab_parts
broken = no_such_module
"""
OWN = ["--model", "lab_parts:Power", "--tracker", "lab_parts:Second"]
OWN += ["--speech", "lab_parts:rectified"]


@pytest.fixture(autouse=True)
def lab(monkeypatch, tmp_path):
    (tmp_path / "lab_parts.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield tmp_path
    sys.modules.pop("lab_parts", None)


@pytest.fixture
def installed(lab):
    (info := lab / "lab_parts-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab-parts\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    sys.path.append(str(lab))


@pytest.mark.slow
def test_evaluate_takes_imports_with_options(cli, manifest):
    models = [
        "--model",
        "lab_parts:Power:sign=-1",
        "--model",
        "sklearn.linear_model:Ridge:alpha=1e3,max_lag=0.25",
    ]
    trackers = ["--tracker", "window", "--tracker", "lab_parts:Second:share=0.75"]
    study = [manifest, "--subject", "S01", "--folds", 2, "--jobs", 1]
    cli("evaluate", *study, *models, *trackers, "--out", "out")
    results = aadkit.Results.load("out")
    assert set(results.windows.query("tracker != 'window'")["p_2"]) == {0.75}
    assert results.summary["accuracy"][2] > 0.8
    assert [fit.settings.options for fit in results.design.fits] == [
        {"sign": -1},
        {"estimator": "Ridge(alpha=1000.0)", "max_lag": 0.25},
    ]


@pytest.mark.slow
def test_a_model_file_needs_its_code_given_again(cli, manifest):
    data = [manifest, "--subject", "S01"]
    cli("fit", *data, *OWN, "--out", "m.aad")
    for n in range(0, len(OWN), 2):
        lacking = OWN[:n] + OWN[n + 2 :]
        assert f"{OWN[n]} module:" in cli(
            "decode", "m.aad", *data, *lacking, "--out", "d", status=1
        )
    cli("decode", "m.aad", *data, *OWN, "--out", "d.csv")
    assert set(pd.read_csv("d.csv")["decoded"]) == {2}
    assert "custom Power" in cli("inspect", "m.aad", *OWN)


@pytest.mark.parametrize("part", ["model", "tracker", "speech"])
def test_opening_a_file_never_imports_what_it_names(part, manifest, lab):
    sys.path.append(str(lab))
    aadkit.Decoder("ridge").fit(aadkit.load(manifest)[:1]).save("m.aad")
    arrays, header = read_arrays(lab / "m.aad")
    place, key = {
        "model": (header["settings"], "model"),
        "tracker": (header["tracker"], "name"),
        "speech": (header["settings"]["frontend"], "speech"),
    }[part]
    place[key] = "lab_parts:Power"
    write_arrays(lab / "m.aad", arrays, header)
    for opening in (aadkit.Decoder.load, lambda path: aadkit.Decoder().fit([], prior=path)):
        with pytest.raises(aadkit.InputError):
            opening("m.aad")
    assert not (lab / "imported").exists()


def test_a_wrong_import_says_what_it_tried(cli, manifest):
    for spec, message in [
        ("lab_part:Power", "No module named 'lab_part'"),
        ("lab_parts:Powr", "has no attribute 'Powr'"),
        ("lab_parts:Power:sine=1", "no setting 'sine'. Known: sign"),
        ("lab_parts:Second", "model is the class Second"),
        ("ridge:max_lag", "name:key=value"),
    ]:
        assert message in cli("fit", manifest, "--model", spec, "--out", "m.aad", status=1)


@pytest.mark.slow
@pytest.mark.usefixtures("installed")
def test_an_installed_package_adds_names_and_replaces_none(cli, manifest):
    data = [manifest, "--subject", "S01"]
    parts = ["--model", "Power:sign=2", "--tracker", "second", "--speech", "rectified"]
    cli("fit", *data, *parts, "--out", "m.aad")
    cli("decode", "m.aad", *data, "--out", "d.csv")
    assert set(pd.read_csv("d.csv")["decoded"]) == {2}
    assert aadkit.Decoder("ridge").fit(aadkit.load(manifest)[:1]).parts.scorer.model.exports
    assert "multiband, power." in cli("fit", *data, "--model", "powr", "--out", "x", status=1)


@pytest.mark.usefixtures("installed")
def test_an_installed_reader_opens_its_folder_though_another_is_broken(cli, lab):
    (lab / "data").mkdir()
    (lab / "data" / "ours.txt").touch()
    printed = cli("inspect", "data", "--reader", "count=3")
    assert "data (lab): 1 listener(s), 3 trials" in printed and "no_such_module" in printed
    assert "'cont'" in cli("inspect", "data", "--reader", "cont=3", status=1)

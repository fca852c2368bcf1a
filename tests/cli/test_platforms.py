"""What Windows, an Intel Mac and a computer at its limits do, imitated."""

import errno
import io
import json
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pandas as pd
import psutil
import pytest
from matplotlib.figure import Figure
from packaging.requirements import Requirement
from places import ROOT
from planted import planted_trials, small_decoder

import aadkit
from aadkit.cli.terminal import show_table
from aadkit.core.errors import reading
from aadkit.report.sections.base import Chart

QUICK = ["--model", "ridge", "--subject", "S01", "--folds", 2, "--no-controls", "--jobs", 1]
WITHOUT_TORCH = """
import contextlib, io, json, sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name == "torch" else super().find_spec(name, *rest)

    @staticmethod
    def find_distributions(context):
        return () if context.name == "torch" else PathFinder.find_distributions(context)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
from aadkit.cli import main

for words in json.loads(sys.argv[1]):
    sys.argv, printed = ["aadkit", *words], io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            main()
        except SystemExit as stop:
            print(json.dumps([stop.code, printed.getvalue()]), file=sys.__stdout__)
"""
ORPHANS = """
import os, pathlib, time
from aadkit.evaluation.runs.workers import Workers

def train(parent=os.getpid()):
    os.getppid = lambda: parent  # as on Windows
    pathlib.Path(f"{os.getpid()}.pid").touch()
    time.sleep(600)

Workers(2).run([train, train], "Training")
"""


def test_redirected_output_takes_any_text(cli, monkeypatch):
    out, err = (io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for _ in range(2))
    monkeypatch.setattr(sys, "stdout", out)
    monkeypatch.setattr(sys, "stderr", err)
    cli("inspect", "Łé.csv", status=1)
    show_table(pd.DataFrame({"listener": ["Łukasz"], "delay": ["∞"]}))
    assert "\\u0141é.csv" in err.buffer.getvalue().decode("cp1252")
    assert re.search(r"\\u0141ukasz\W+inf", out.buffer.getvalue().decode("cp1252"))


def visible(folder):
    """All but the records and the cache, which only grow."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".aadkit.json")
    return {p: p.read_bytes() for p in files if p.parent.name not in ("records", "cache")}


@pytest.fixture
def hold_open(monkeypatch):
    """Windows refuses to move, replace or delete a file that Excel has open."""
    held = []

    def guarded(call):
        def refusing(*paths, **options):
            if set(held) & set(map(Path, paths)):
                raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
            return call(*paths, **options)

        return refusing

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return held


@pytest.mark.slow
def test_a_file_that_is_open_leaves_the_old_results_whole(
    cli, manifest, hold_open, monkeypatch, tmp_path
):
    def titled(results, ax):
        figure = Figure((1, 1))
        figure.suptitle(str(len(results.summary)))
        return figure

    monkeypatch.setattr(
        "aadkit.report.page.FIGURES", {"listeners": Chart("listeners", titled, bool)}
    )
    evaluate = ["evaluate", manifest, "--out", tmp_path, *QUICK]
    cli(*evaluate, "--tracker", "window", "--tracker", "ema")
    before = visible(tmp_path)
    for name, command in [
        ("windows.csv", evaluate),
        ("tradeoff.csv", [*evaluate, "--tracker", "window"]),  # which would delete it
        ("figures/listeners.pdf", ["report", tmp_path, "--tracker", "hmm"]),
        ("report.html", evaluate),
    ]:
        hold_open[:] = [tmp_path / name]
        printed = cli(*command, status=1)
        assert f"{tmp_path / name} cannot be replaced" in printed and "Close it" in printed
        assert visible(tmp_path) == before
    hold_open.clear()
    assert "2 are already done" in cli(*evaluate, "--tracker", "window")
    assert not (tmp_path / "tradeoff.csv").exists()
    assert not [path for path in visible(tmp_path) if path.name.startswith(".")]


@pytest.mark.slow
def test_the_workers_of_a_killed_run_stop(tmp_path):
    def alive(worker):
        try:
            return worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def until(condition):
        end = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < end
            time.sleep(0.05)

    run = psutil.Popen([sys.executable, "-c", ORPHANS], cwd=tmp_path, stderr=subprocess.DEVNULL)
    workers = []
    try:
        until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        workers = [psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid")]
        time.sleep(0.6)
        assert all(map(alive, workers))
        run.kill()
        until(lambda: not any(map(alive, workers)))
    finally:
        for process in filter(alive, [run, *workers]):
            process.kill()
        run.wait()


@pytest.mark.parametrize(
    ("platform", "machine", "installed"),
    [
        ("darwin", "x86_64", False),
        ("darwin", "arm64", True),
        ("linux", "x86_64", True),
        ("win32", "AMD64", True),
    ],
)
def test_only_an_intel_mac_goes_without_torch(platform, machine, installed):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (torch,) = (r for r in map(Requirement, project["dependencies"]) if r.name == "torch")
    system = {"sys_platform": platform, "platform_machine": machine}
    assert torch.marker.evaluate(system) == installed


@pytest.mark.slow
def test_without_torch_the_rest_works_and_networks_say_what_is_missing(manifest, tmp_path):
    pytest.importorskip("onnxruntime")
    shutil.copytree(manifest.parent, tmp_path / "study")
    small_decoder("escnet", epochs=1).fit(planted_trials(2, seconds=4)).save(tmp_path / "net.aad")
    data = "study/trials.csv --subject S01"
    working = [
        f"inspect {data}",
        f"evaluate {data} --out results --folds 2 --no-controls --jobs 1",
        f"fit {data} --out m.aad",
        f"decode m.aad {data} --out d.csv",
        "inspect m.aad",
        "export m.aad",
    ]
    refused = {
        f"evaluate {data} --out x --model escnet": "A network",
        f"evaluate {data} --out x --tracker sgad": "The tracker sgad",
        f"fit {data} --out x.aad --model ridge --speech wav2vec": "The speech feature wav2vec",
        "export net.aad": "A network",
    }
    lines = json.dumps([line.split() for line in (*working, *refused)])
    answers = subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH, lines], cwd=tmp_path)
    told = dict(zip((*working, *refused), map(json.loads, answers.splitlines()), strict=True))
    assert [told[line] for line in working if told[line][0]] == []
    for line, part in refused.items():
        status, printed = told[line]
        assert status == 1 and f"{part} needs PyTorch" in printed and "Intel Macs" in printed
    assert "<img" in (tmp_path / "results/report.html").read_text(encoding="utf-8")
    assert "torch" not in aadkit.Results.load(tmp_path / "results").design.versions


@pytest.mark.slow
@pytest.mark.parametrize("in_a_reader", [False, True])
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError("Unable to allocate 9 GiB"), "ran out of memory (Unable to allocate 9 GiB)"),
        (OSError(errno.ENOSPC, "No space left on device", "a.csv"), "The disk is full at a.csv"),
    ],
)
def test_a_lack_of_memory_or_disk_is_not_blamed_on_the_input(
    cli, manifest, monkeypatch, tmp_path, error, message, in_a_reader
):
    def fail(*arguments, **options):
        if not in_a_reader:
            raise error
        with reading("eeg.fif", "a recording"):
            raise error

    for place in ("aadkit.evaluation.runs.learners.choose_and_fit", "aadkit.cli.flags.open_study"):
        monkeypatch.setattr(place, fail)
        printed = cli("evaluate", manifest, "--out", tmp_path, *QUICK, status=1)
        assert message in printed and "eeg.fif" not in printed and "Check the path" not in printed

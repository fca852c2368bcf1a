"""Studies that resume, share work, run in parallel and survive failures."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pytest
from forking import Forked, command
from planted import SMALL, planted_trials

import aadkit
from aadkit.evaluation.runs import learners
from aadkit.models.linear import moments
from aadkit.models.networks import batches, training
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.store.arrays import read_arrays, write_arrays

pytestmark = pytest.mark.slow
STUDY = {"model": SMALL["escnet"], "objective": "crf", "epochs": 10, "folds": 2, "tracker": "hmm"}
FLAGS = [word for name, value in STUDY.items() for word in (f"--{name}", str(value))]
UNDRAWN = "from aadkit import cli; from aadkit.report import page; page.FIGURES = {}; cli.main()"


def start(manifest, out, jobs):
    """Workers need a parent that shuts down as an interpreter does."""
    words = ["evaluate", manifest, "--out", out, *FLAGS, "--jobs", str(jobs)]
    if jobs == 1:
        return Forked(command, words, {"aadkit.report.page.FIGURES": {}})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, "-c", UNDRAWN, *words], **quiet)


def wait_for(condition, run):
    while not condition():
        assert run.poll() is None
        time.sleep(0.01)


def tables(folder):
    return [(folder / name).read_text() for name in ("windows.csv", "summary.csv")]


def records(folder):
    return sum("controls" not in path.name for path in folder.glob("records/[!.]*"))


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    size = {"subjects": 2, "trials": 4, "duration": 8, "channels": 4, "switch_every": 4}
    return aadkit.simulate(tmp_path_factory.mktemp("study"), **size, strength=12)


@pytest.fixture(scope="module")
def undisturbed(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return tables(aadkit.evaluate(aadkit.load(manifest), folder, **STUDY).folder)


@pytest.fixture
def calls(monkeypatch):
    """Count the calls of a function."""

    def watch(owner, name):
        made, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: made.append(1) or original(*a, **k))
        return made

    return watch


def test_a_run_killed_in_mid_fold_resumes_to_the_same_tables(
    manifest, undisturbed, calls, tmp_path
):
    run = start(manifest, tmp_path, jobs=1)
    wait_for(lambda: records(tmp_path), run)
    cached = len(list(tmp_path.glob("cache/[!.]*")))
    wait_for(lambda: len(list(tmp_path.glob("cache/[!.]*"))) > cached, run)  # a warm-up is stored
    run.kill()
    run.wait()
    left, epochs = 4 - records(tmp_path), calls(training.Trainer, "_epoch")
    aadkit.evaluate(aadkit.load(manifest), tmp_path, **STUDY)
    assert 0 < len(epochs) <= 10 * left < 40
    assert tables(tmp_path) == undisturbed


def test_a_second_run_into_a_folder_waits_and_takes_what_parallel_workers_made(
    manifest, undisturbed, calls, caplog, tmp_path
):
    first, fits = start(manifest, tmp_path, jobs=2), calls(learners, "choose_and_fit")
    wait_for((tmp_path / "cache").exists, first)
    aadkit.evaluate(aadkit.load(manifest), tmp_path, **STUDY)
    assert first.wait() == 0 and "Another run is writing" in caplog.text
    assert not fits and tables(tmp_path) == undisturbed


def test_dask_gives_the_same_tables_though_a_worker_is_killed(cli, manifest, undisturbed, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        address = cluster.scheduler_address
        words = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        words += ["--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard"]
        words += ["--dashboard-address", "127.0.0.1:0", "--name"]
        workers = {
            name: subprocess.Popen([*words, name], stderr=subprocess.DEVNULL) for name in "ab"
        }

        def kill_one_at_work():
            (known,) = (w for w in list(cluster.scheduler.workers.values()) if w.name == "a")
            wait_for(lambda: known.processing, workers["a"])
            workers["a"].kill()

        with ThreadPoolExecutor(1) as beside:
            try:
                wait_for(lambda: len(cluster.scheduler.workers) == 2, workers["a"])
                killing = beside.submit(kill_one_at_work)
                options = [*FLAGS, "--scheduler", address, "--jobs", 1]
                cli("evaluate", manifest, "--out", tmp_path, *options)
                killing.result(0)
            finally:
                for process in workers.values():
                    process.kill()
                    process.wait()
    assert tables(tmp_path) == undisturbed


def test_nothing_is_computed_twice(calls, tmp_path):
    features, sums = calls(FeatureStore, "prepare"), calls(moments, "span_moments")
    epochs, fits = calls(training.Trainer, "_epoch"), calls(learners, "choose_and_fit")
    study = {"model": ["ridge", SMALL["escnet"]], "objective": ["ce", "crf"], "epochs": 5}
    trials = planted_trials(3, seconds=6)
    both = aadkit.evaluate(trials, tmp_path / "a", **study, tracker="window")
    assert (len(features), len(sums), len(fits), len(epochs)) == (2 * 3, 3, 3 * 3, 3 * (5 + 4))
    aadkit.evaluate(trials, tmp_path / "a", **study, tracker=["ema", "hmm"])
    assert (len(features), len(fits)) == (2 * 3, 3 * 3)

    alone = aadkit.evaluate(
        trials,
        tmp_path / "b",
        **study | {"model": SMALL["escnet"], "objective": "crf"},
        tracker="window",
    )
    assert both.windows.query("objective == 'crf'")["p_1"].tolist() == alone.windows["p_1"].tolist()


def test_changed_data_labels_or_settings_never_reuse_a_result(tmp_path):
    trials = planted_trials(3, seconds=6)

    def run(folder, first, **settings):
        study, settings = [first, *trials[1:]], {"model": "ridge", "controls": False, **settings}
        return aadkit.evaluate(study, tmp_path / folder, **settings).windows

    run("kept", trials[0])
    changes = [
        (replace(trials[0], eeg=trials[0].eeg[::-1]), {}),
        (replace(trials[0], streams=trials[0].streams[::-1]), {}),
        (replace(trials[0], attended=1), {}),
        (trials[0], {"frontend": {"band": [2, 8]}}),
    ]
    for n, (first, settings) in enumerate(changes):
        pd.testing.assert_frame_equal(
            run("kept", first, **settings), run(str(n), first, **settings)
        )


def test_trials_that_stream_from_disk_train_as_resident_ones_do(monkeypatch, tmp_path):
    trials = planted_trials(4, seconds=6)
    kept = aadkit.Decoder(SMALL["escnet"], epochs=2).fit(trials)
    monkeypatch.setattr(batches, "_RESIDENT_BYTES", 0)
    streamed = aadkit.Decoder(SMALL["escnet"], epochs=2).fit(trials, cache=tmp_path)
    assert (kept.evidence(trials[0]).scores == streamed.evidence(trials[0]).scores).all()


def test_a_failed_fold_is_named_and_the_others_finish(cli, manifest, tmp_path):
    table = pd.read_csv(manifest, dtype=str)
    table.loc[5:, "attended"] = None  # the second listener has one labelled trial
    table.to_csv(broken := manifest.with_name("one_label.csv"), index=False)
    printed = cli("evaluate", broken, "--model", "ridge", "--out", tmp_path, "--jobs", 1, status=1)
    assert "Failed: ridge, fold S02/1: No training trial" in printed
    assert len(json.loads((tmp_path / "run.json").read_text())["failures"]) == 1
    assert pd.read_csv(tmp_path / "windows.csv")["fold"].nunique() == 7


@pytest.mark.parametrize(
    "damage", [lambda whole: b"", lambda whole: whole[:-64] + bytes(range(64))]
)
def test_damaged_records_and_features_are_computed_again(cli, manifest, tmp_path, damage):
    evaluate = ["evaluate", manifest, "--out", tmp_path, "--model=ridge", "--folds=2", "--jobs=1"]
    cli(*evaluate)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}
    controls = sorted(tmp_path.glob("records/*-controls.*"))
    record = controls[0].with_name(controls[0].name.replace("-controls", ""))
    for path in [record, controls[1], *tmp_path.glob("cache/*")]:
        path.write_bytes(damage(before[path]))
    assert "Run the evaluation again" in cli("report", tmp_path, "--tracker=ema", status=1)
    assert "4 fits, of which 2 are already done" in cli(*evaluate)
    assert all(before[p] == p.read_bytes() for p in before if p.parent.name != "cache")


def test_a_record_from_a_later_release_is_not_overwritten(tmp_path):
    study = {"model": "ridge", "folds": 2, "controls": False, "out": tmp_path}
    aadkit.evaluate(planted_trials(4), **study)
    record = min(tmp_path.glob("records/*"))
    arrays, header = read_arrays(record)
    write_arrays(record, arrays, header | {"format_version": 99})
    later = record.read_bytes()
    with pytest.raises(aadkit.InputError, match="Upgrade aadkit"):
        aadkit.evaluate(planted_trials(4), **study)
    assert record.read_bytes() == later

"""Studies that resume, share work, run in parallel and survive failures."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import pandas as pd
import pytest
from forking import Forked, command
from planted import SMALL, planted_trials

import aadkit
from aadkit.evaluation.record import Record
from aadkit.evaluation.results import record_path
from aadkit.evaluation.runs import learners, splits
from aadkit.models.linear import moments, offsets
from aadkit.models.networks import batches, training
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.simulation import faults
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


def test_batches_draw_on_all_trials_also_from_disk(small_blocks, monkeypatch):
    def scores():
        decoder = aadkit.Decoder(SMALL["escnet"], epochs=1, config={"training": {"batch": 32}})
        return decoder.fit(trials).evidence(trials[0]).scores

    trials, read, spans = planted_trials(20, seconds=16), batches.WindowStore.read, []
    resident = scores()
    monkeypatch.setattr(batches, "_RESIDENT_BYTES", 0)
    monkeypatch.setattr(
        batches.WindowStore,
        "read",
        lambda self, batch: spans.append(set(batch.rows[0] // (16 * 128))) or read(self, batch),
    )
    assert (scores() == resident).all()
    assert min(map(len, spans[:8])) >= 12  # of the 16 that train


def test_protocols_that_train_on_the_same_trials_share_their_networks(calls, tmp_path):
    trials = [
        replace(trial, subject=str(n % 3), speakers=f"pair {n // 3}")
        for n, trial in enumerate(planted_trials(9, seconds=4))
    ]
    study = {"model": SMALL["escnet"], "epochs": 3, "folds": 3, "holdout": "trial"}
    study |= {"tracker": "window", "controls": False}
    steps = calls(training.Trainer, "step")
    aadkit.evaluate(trials, tmp_path / "a", **study, protocol="loso")
    first = len(steps)
    shared = aadkit.evaluate(trials, tmp_path / "a", **study, protocol="losso")
    assert len(steps) == first > 0
    alone = aadkit.evaluate(trials, tmp_path / "b", **study, protocol="losso")
    pd.testing.assert_frame_equal(shared.windows, alone.windows)


@pytest.fixture(scope="module")
def many():
    return planted_trials(18, seconds=25, channels=4, gain=0.15)


def held_out_of(results):
    folds = results.design.fits[0].folds
    return [Record.load(record_path(results.folder, fold.record)).held_out for fold in folds]


@pytest.mark.parametrize("model", ["default", "ridge"])
def test_many_folds_share_their_tuning_and_lose_nothing(model, many, calls, monkeypatch, tmp_path):
    study, searches = {"model": model, "controls": False}, calls(offsets, "find")
    shared = aadkit.evaluate(many, tmp_path / "a", **study)
    assert len(searches) == 4 * (model == "default")
    for fold, held_out in zip(shared.design.fits[0].folds, held_out_of(shared), strict=True):
        names = {evidence.trial for evidence in held_out}
        assert len(fold.train) == 17 and len(names) in (13, 14) and str(fold.test[0]) not in names
    monkeypatch.setattr(splits, "_MANY_FOLDS", 100)
    alone = aadkit.evaluate(many, tmp_path / "b", **study)
    assert shared.windows["trial"].equals(alone.windows["trial"])
    for column, most in [("score_1", 0.02), ("p_1", 0.03)]:
        assert (shared.windows[column] - alone.windows[column]).abs().mean() < most


def test_a_test_trial_has_no_say_in_a_shared_tuning(many, tmp_path):
    spoilt = replace(many[4], eeg=30 * many[4].eeg[::-1], attended=[(0, 1), (3, 0), (6, 1)])
    runs = [
        aadkit.evaluate([*many[:4], own, *many[5:]], tmp_path / str(n), controls=False)
        for n, own in enumerate([many[4], spoilt])
    ]
    (fold,) = (n for n, fold in enumerate(runs[0].design.fits[0].folds) if fold.test == (4,))
    first, second = (
        Record.load(record_path(run.folder, run.design.fits[0].folds[fold].record)) for run in runs
    )
    assert all((first.arrays[name] == second.arrays[name]).all() for name in first.arrays)
    assert all(
        (a.scores == b.scores).all() for a, b in zip(first.held_out, second.held_out, strict=True)
    )


def test_folds_with_mistimed_trials_do_their_own_tuning(tmp_path):
    trials = planted_trials(14, seconds=30, channels=4, gain=0.5)
    trials[:4] = [faults.late(trial, 0.15) for trial in trials[:4]]
    results = aadkit.evaluate(trials, tmp_path, controls=False)
    assert {len(held_out) for held_out in held_out_of(results)} == {13}

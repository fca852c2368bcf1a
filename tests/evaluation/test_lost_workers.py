"""Workers that are killed again and again cost only their own last seconds."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import pytest
from planted import SMALL

import aadkit
from aadkit.core import devices
from aadkit.evaluation.runs import workers
from aadkit.evaluation.runs.workers import Workers

pytestmark = pytest.mark.slow
STUDY = {"model": SMALL["lstm"], "objective": "crf", "epochs": 3, "folds": 2, "tracker": "hmm"}
STUDY |= {"controls": False, "training": {"warmup": 1, "batch": 4}}

# A worker with this in its start-up is killed after a few updates, well before any fit has ended.
SHORT_LIVED = """
import os, signal
from aadkit.models.networks import training
training._CHECKPOINT_SECONDS = (0, 0)
training.whole_step = getattr(training, "whole_step", training.Trainer.step)  # Dask runs this twice
made = []

def last_steps(*arguments):
    made.append(1)
    if len(made) > 2:
        with open(os.environ["DEATHS"], "a") as log:
            log.write("x")
        os.kill(os.getpid(), signal.SIGKILL)
    return training.whole_step(*arguments)

training.Trainer.step = last_steps
"""


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    size = {"subjects": 1, "trials": 6, "duration": 8, "channels": 4, "switch_every": 4}
    return aadkit.simulate(tmp_path_factory.mktemp("study"), **size, strength=12)


def tables(manifest, folder, **workers):
    assert not aadkit.evaluate(manifest, folder, **STUDY, **workers).failures
    return [(folder / name).read_text() for name in ("windows.csv", "summary.csv", "curves.csv")]


@pytest.fixture(scope="module")
def unbroken(manifest, tmp_path_factory):
    return tables(manifest, tmp_path_factory.mktemp("run"))


def test_local_workers(manifest, unbroken, tmp_path, monkeypatch):
    start = f"import os; os.environ['DEATHS'] = {str(tmp_path / 'deaths')!r}\n{SHORT_LIVED}"
    pool = partial(workers.ProcessPoolExecutor, initializer=exec, initargs=(start, {}))
    monkeypatch.setattr(workers, "ProcessPoolExecutor", pool)
    monkeypatch.setattr(workers, "_idle", [])
    monkeypatch.setattr(workers, "_FRUITLESS_DEATHS", 1)
    assert tables(manifest, tmp_path / "out", jobs=2) == unbroken
    assert len((tmp_path / "deaths").read_text()) >= 6
    for process in workers._idle:
        process.shutdown()


@contextmanager
def restarted(words, count, environment):
    """Keep so many processes running, as a batch system does."""
    stop, running = threading.Event(), []

    def keep_up():
        while not stop.wait(0.05):
            running[:] = [process for process in running if process.poll() is None]
            if len(running) < count:
                running.append(subprocess.Popen(words, env=environment, stderr=subprocess.DEVNULL))

    (thread := threading.Thread(target=keep_up)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        for process in running:
            process.kill()
            process.wait()


def test_dask_workers(manifest, unbroken, tmp_path, caplog):
    distributed = pytest.importorskip("distributed")
    (script := tmp_path / "short_lived.py").write_text(SHORT_LIVED)
    scheduler = {"dashboard_address": "127.0.0.1:0", "allowed_failures": 1}
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=scheduler
    ) as cluster:
        address = cluster.scheduler_address
        words = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        words += ["--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard"]
        words += ["--dashboard-address", "127.0.0.1:0", "--preload", script]
        with restarted(words, 2, os.environ | {"DEATHS": str(tmp_path / "deaths")}):
            assert tables(manifest, tmp_path / "out", scheduler=address) == unbroken
    assert len((tmp_path / "deaths").read_text()) >= 6
    assert "A worker died" in caplog.text  # so Dask itself had given a job up


def test_a_job_that_always_kills_its_worker_costs_no_other(tmp_path, monkeypatch):
    def fatal():
        with (tmp_path / "tries").open("a") as log:
            log.write("x")
        os.kill(os.getpid(), signal.SIGKILL)

    def slow():
        with (tmp_path / "slow").open("a") as log:
            log.write("x")
        time.sleep(2)
        return devices._seat

    monkeypatch.setattr(workers, "_FRUITLESS_DEATHS", 2)
    lost, done = Workers(2).run([fatal, slow], "Jobs")
    assert "died again and again" in lost.error and done.value == (1, 2)
    assert [(tmp_path / name).read_text() for name in ("tries", "slow")] == ["xxx", "x"]


def test_a_worker_that_dies_while_it_is_idle_is_replaced():
    def pid():
        time.sleep(0.2)
        return os.getpid()

    for outcome in Workers(2).run([pid, pid], "Jobs"):
        with suppress(psutil.NoSuchProcess):
            psutil.Process(outcome.value).kill()
    assert all(outcome.value for outcome in Workers(2).run([pid] * 4, "Jobs"))

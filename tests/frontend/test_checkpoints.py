"""Which checkpoints wav2vec takes, and what a fit records of them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from miniatures.wav2vec import save_checkpoint
from safetensors.numpy import load_file, save_file

import aadkit
from aadkit import Decoder, InputError
from aadkit.evaluation.runs import runner
from aadkit.frontend.speech import checkpoint, wav2vec

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("few_draws")]


@pytest.fixture(autouse=True)
def users_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("AADKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def trials(manifest):
    return [replace(t, streams=[s[:40000] for s in t.streams]) for t in aadkit.load(manifest)[:4]]


def frontend(folder):
    return {"speech": "wav2vec", "checkpoint": str(folder), "layer": 1, "components": 3}


def fitted(folder, trials):
    return Decoder("ridge", tracker="window", config={"frontend": frontend(folder)}).fit(trials)


@pytest.mark.parametrize(("kind", "name"), [("HubertForCTC", "hubert"), ("WavLMModel", "wavlm")])
def test_another_kind_of_model_is_refused(kind, name, trials, tmp_path):
    with pytest.raises(InputError, match=f"is a {name} model"):
        fitted(save_checkpoint(tmp_path / "c", kind), trials)


def test_weights_that_do_not_load_are_refused(trials, tmp_path):
    file = tmp_path / "c/model.safetensors"
    save_checkpoint(file.parent)
    weights = {name: w for name, w in load_file(file).items() if "layers.0.attention.q" not in name}
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(InputError, match=r"lacks 2 of the network's weights \(encoder.layers.0"):
        fitted(file.parent, trials)


@pytest.mark.parametrize(("strides", "half"), [([5, 8, 8], True), ([5, 4, 8], False)])
def test_features_keep_time_at_any_frame_rate_and_precision(strides, half, trials, tmp_path):
    decoder = fitted(save_checkpoint(tmp_path / "c", half=half, conv_stride=strides), trials)
    assert decoder.parts.scorer.settings.frontend.frame_step == np.prod(strides)
    burst = np.zeros(40000)
    burst[24000:25600] = np.random.default_rng(0).standard_normal(1600)
    signals = decoder.parts.scorer.frontend.run(replace(trials[0], streams=[burst, burst]))
    change = np.abs(signals.speech[:, 0] - np.median(signals.speech[:, 0], axis=0)).sum(axis=1)
    middle = np.median(np.flatnonzero(change > change.max() / 3)) / signals.rate
    assert middle == pytest.approx(3.1 + decoder.latency()["resampling"], abs=0.04)


def test_a_model_file_holds_to_its_revision(trials, tmp_path, users_cache):
    decoder = fitted(folder := save_checkpoint(tmp_path / "c"), trials[:3])
    decoder.save(tmp_path / "a.aad")
    before = decoder.parts.scorer.settings.frontend.revision
    assert checkpoint.revision_of(shutil.copytree(folder, tmp_path / "copy")) == before != ""
    save_checkpoint(folder)
    with pytest.raises(InputError, match=r"are not those of frontend\.revision"):
        Decoder.load(tmp_path / "a.aad").decode(trials[3])
    assert fitted(folder, trials[:3]).parts.scorer.settings.frontend.revision != before
    assert len(list(users_cache.glob("wav2vec/*"))) == 2 * 6


def test_workers_need_only_the_result_folder_and_folds_share_a_pca(
    trials, tmp_path, users_cache, monkeypatch
):
    folder, run_jobs, eigh = save_checkpoint(tmp_path / "c"), runner._run_jobs, np.linalg.eigh
    sizes = []

    def elsewhere(*arguments):
        for gone in (folder, users_cache):
            shutil.rmtree(gone)
        monkeypatch.setattr(wav2vec.np.linalg, "eigh", lambda m: sizes.append(len(m)) or eigh(m))
        return run_jobs(*arguments)

    monkeypatch.setattr(runner, "_run_jobs", elsewhere)
    others = [replace(t, subject="other", eeg=t.eeg[::-1]) for t in trials]
    results = aadkit.evaluate(
        trials + others,
        tmp_path / "out",
        model=["ridge", "cca"],
        folds=2,
        frontend=frontend(folder),
    )
    assert not results.failures and results.design.fits[0].settings.frontend.revision
    assert sizes.count(16) == 2  # for eight fits, on two sets of stories

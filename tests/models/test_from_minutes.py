"""How networks train by default: random windows, the batch as negatives, averaged weights."""

import itertools
import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from planted import SMALL, accuracy, planted_trial, planted_trials

import aadkit
from aadkit import Decoder, InputError
from aadkit.core.attention import Attention
from aadkit.evaluation.record import Record
from aadkit.frontend.signals import LazyList, Signals
from aadkit.models.base import Shape
from aadkit.models.networks import training
from aadkit.models.networks.batches import WindowStore
from aadkit.models.networks.objectives import pairwise_wins
from aadkit.models.selection import choose_model
from aadkit.pipeline.config import Config

pytestmark = pytest.mark.slow
QUICK = {"training": {"batch": 16, "updates": 5}}


def setup_of(model, **config):
    return Config(**config).learner(choose_model(model), None, 1.0)


@pytest.mark.parametrize("name", [*SMALL, "cnnt:correlate=vector"])
def test_pairs_are_the_logits_of_each_eeg_with_each_windows_speech(name):
    learner = setup_of(name)
    module = learner.model.family.restore(learner.settings, Shape(8, 64, 3), {}).module.eval()
    eeg, speech = torch.randn(4, 64, 8), torch.randn(4, 2, 64, 3)
    with torch.no_grad():
        pairs = module.pairs(eeg, speech)
        each = torch.stack([module(eeg, speech[[m] * 4])[0] for m in range(4)], dim=1)
    # Only differences between talkers count, and AADNet's head adds a constant to those.
    gap = pairs.diff(dim=2) - each.diff(dim=2)
    assert gap.std() < 1e-3 * each.diff(dim=2).std()


@pytest.mark.parametrize("name", SMALL)
def test_every_network_learns_from_a_minute(name):
    decoder = Decoder(name, tracker="window", epochs=5, config=QUICK).fit(planted_trials(4, gain=2))
    assert accuracy(decoder, [planted_trial(seed, gain=2) for seed in range(10, 15)]) > 0.8
    assert "contrastive" in decoder.describe()


def test_random_windows_start_anywhere_but_in_gaps_and_unknown_spans():
    index = np.arange(640.0, dtype="f")
    attention = Attention.of([(0, 0), (3, None), (5, 1)])
    valid = (index != 100) & ((index < 460) | (index >= 520))  # one sample alone does not count
    signals = Signals(index[:, None], np.zeros((640, 2, 1), "f"), valid, 64, 10, attention, None)
    store = WindowStore(
        LazyList([lambda: signals]), setup_of("escnet").settings, torch.device("cpu"), True
    )
    batches = list(map(store.read, store.random_batches(64, 200, np.random.default_rng(0))))
    starts = torch.cat([batch.cut()[0][:, 0, 0] for batch in batches]).int().tolist()
    labels = torch.cat([batch.labels for batch in batches]).tolist()
    expected = {(n, 0) for n in range(160)} | {(n, 1) for n in [*range(288, 429), *range(488, 577)]}
    assert len(batches) == 200 and set(zip(starts, labels, strict=True)) == expected


def test_accuracy_against_many_is_the_share_of_comparisons_won():
    logits = torch.tensor([[3.0, 1, 2, 4], [0, 0, 0, 0], [9, 1, 1, 1]])
    assert pairwise_wins(logits, torch.tensor([0, 2, -1])).tolist() == pytest.approx(
        [2 / 3 + 0.5, 2]
    )


def curves_of(folder, trials, **settings):
    options = {"tracker": "window", "folds": 2, "controls": False, "config": QUICK} | settings
    results = aadkit.evaluate(trials, folder, **{"model": "escnet", **options})
    return results, results.table("curves").query("fold == '1/1'")


def test_an_epoch_has_its_updates_or_covers_the_data(tmp_path):
    for seconds, updates in [(6, 5), (81, 10)]:
        trials = planted_trials(4, seconds=seconds)
        curve = curves_of(tmp_path, trials, epochs=2, holdout="none")[1]
        assert curve["updates"].tolist() == [updates, 2 * updates]


def test_the_best_validation_epoch_is_kept_and_results_name_the_training(tmp_path):
    results, curve = curves_of(tmp_path, planted_trials(6, seconds=8, gain=0.1))
    kept = int(curve.query("kept == 1")["epoch"].item())
    assert kept == curve["validation_accuracy"].argmax() + 1 < len(curve)
    shorter = curves_of(tmp_path, planted_trials(6, seconds=8, gain=0.1), epochs=kept)[0]
    first, second = (r.windows.query("fold == '1/1'")["p_1"].tolist() for r in (results, shorter))
    assert first == second and results.summary["training"].item() == "contrastive"
    assert "--published" in " ".join(results.table("findings")["finding"])


@pytest.mark.parametrize(("warmup", "cut_at", "lost"), [(4, 13, 1), (2, 12, 1), (2, 15, 1)])
def test_it_resumes_to_the_same_network_in_the_warm_up_and_after_it(
    warmup, cut_at, lost, monkeypatch, tmp_path
):
    """An epoch has five updates in the warm-up, and one for each of three trials after it."""

    def fit(cache):
        config = {"training": QUICK["training"] | {"warmup": warmup}}
        decoder = Decoder("escnet", "crf", "window", epochs=5, config=config)
        return decoder.fit(planted_trials(4, gain=2), cache=cache)

    def counted_step(*arguments):
        steps.append(None)
        if len(steps) == cut_at:
            raise KeyboardInterrupt
        return step(*arguments)

    step, steps, hours = training.Trainer.step, [], itertools.count(0, 3600)
    monkeypatch.setattr(training.Trainer, "step", counted_step)
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=lambda: next(hours)))
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path)
    resumed, in_two_runs = fit(tmp_path), len(steps)
    whole, trial = fit(None), planted_trial(9, gain=2, seconds=60)
    assert in_two_runs == len(steps) - in_two_runs + lost
    found, expected = resumed.evidence(trial), whole.evidence(trial)
    np.testing.assert_array_equal(found.scores, expected.scores)
    assert accuracy(resumed, [trial]) > 0.8
    assert 0.001 < found.switch_rate == expected.switch_rate < 0.002


def test_two_stories_do_not_cost_half_of_the_data(tmp_path):
    trials = [replace(t, stimulus=f"s{n % 3}") for n, t in enumerate(planted_trials(15, seconds=3))]
    for model, held_out in [("escnet", 2), (SMALL["escnet"], 5)]:
        results = curves_of(tmp_path, trials, model=model, protocol="loao", folds=3, epochs=1)[0]
        path = tmp_path / f"records/{results.design.fits[0].folds[0].record}.safetensors"
        assert len(Record.load(path).held_out) == held_out


def test_published_is_one_option_away_and_older_settings_still_work():
    published = setup_of("escnet", published=True).settings
    assert published == setup_of("escnet:published=true").settings != setup_of("escnet").settings
    assert (
        setup_of("escnet:published=false", published=True).settings == setup_of("escnet").settings
    )
    assert (published.frontend.rate, published.training.scheme) == (128, "as published")
    assert setup_of("escnet", frontend={"band": (1, 50)}).settings.frontend.rate == 128


def test_escnets_dropout_acts_only_in_training():
    learner = setup_of("escnet:dropout=0.5")
    module = learner.model.family.restore(learner.settings, Shape(8, 64), {}).module
    inputs = torch.randn(4, 64, 8), torch.randn(4, 2, 64, 1)
    assert not torch.equal(module(*inputs)[0], module(*inputs)[0])
    assert torch.equal(module.eval()(*inputs)[0], module(*inputs)[0])


def test_a_network_without_pairs_says_what_negatives_need():
    config = {"training": {"negatives": True}}
    with pytest.raises(InputError, match="needs a method pairs"):
        Decoder(torch.nn.Linear(8, 2), config=config).fit(planted_trials(2))


@pytest.mark.parametrize(
    ("gain", "rate", "fault"),
    [(0, 1e-2, "has mostly memorised"), (0, 1e-7, "has not learned"), (3, 1e-2, None)],
)
def test_a_network_that_is_of_no_use_is_pointed_out(gain, rate, fault, tmp_path, caplog):
    trials, config = planted_trials(8, gain=gain, seconds=20), {"training": {"learning_rate": rate}}
    results = curves_of(tmp_path, trials, model=SMALL["escnet"], epochs=12, config=config)[0]
    with caplog.at_level(logging.WARNING, "aadkit"):
        Decoder(SMALL["escnet"], epochs=12, config=config).fit(trials[:5])
    logged = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    for said in map(" ".join, (results.warnings, logged)):
        assert fault in said if fault else not said

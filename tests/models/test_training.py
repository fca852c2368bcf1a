from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import SMALL, planted_trials

import aadkit
from aadkit import Decoder, InputError


def fitted(objective="crf", seed=0, trials=None, **training):
    decoder = Decoder(
        "escnet:published=true", objective, epochs=3, seed=seed, config={"training": training}
    )
    return decoder.fit(trials or planted_trials(3, seconds=8))


def test_a_seed_gives_the_same_result_and_leaves_torch_alone():
    trial, state = planted_trials(1)[0], torch.get_rng_state()
    first, again, other = (fitted(seed=seed).evidence(trial).scores for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_the_switch_rate_is_learned_fixed_or_absent():
    trial = planted_trials(1)[0]
    assert fitted().evidence(trial).switch_rate > 0.001001  # these trials switch far more often
    assert fitted(learn_rate=False).evidence(trial).switch_rate == pytest.approx(0.001)
    assert fitted("ce").evidence(trial).switch_rate is None


def test_training_takes_unknown_spans_and_unequal_lengths():
    trials = planted_trials(2, seconds=8) + planted_trials(2, seconds=5.5)
    trials[0] = replace(trials[0], attended=[(2, 0), (4, None), (6, 1)])
    trials[1] = replace(trials[1], attended=None)
    assert np.isfinite(fitted(trials=trials).decode(trials[1]).probabilities).all()


def test_the_one_trial_that_can_teach_is_never_set_aside():
    useful, other = planted_trials(2, seconds=6)
    for useless in (replace(other, attended=None), replace(other, eeg=other.eeg[:32])):
        for trials in ([useful, useless], [useless, useful]):
            assert len(fitted("ce", trials=trials).decode(useful)) == 6


def test_batches_take_trials_with_different_numbers_of_talkers():
    trials = planted_trials(2, seconds=6) + planted_trials(2, seconds=6, talkers=3)
    assert fitted("ce", trials=trials, batch=4).decode(trials[3]).probabilities.shape == (6, 3)


def test_a_longer_runs_warm_up_is_not_reused(tmp_path):
    def scores(epochs, cache):
        decoder = Decoder(SMALL["escnet"], epochs=epochs, config={"training": {"warmup": 2}})
        return decoder.fit(trials, cache=cache).evidence(trials[0]).scores

    trials = planted_trials(2, seconds=4)
    scores(3, tmp_path)
    np.testing.assert_array_equal(scores(1, tmp_path), scores(1, None))


def test_a_prior_brings_the_network_that_an_objective_needs():
    trials = planted_trials(2, seconds=4)
    tuned = Decoder(objective="crf", epochs=1).fit(trials, prior=fitted("ce", trials=trials))
    assert tuned.evidence(trials[0]).switch_rate
    with pytest.raises(InputError, match="closed form"):
        Decoder(objective="crf").fit(trials)


@pytest.mark.slow
def test_early_stopping_gives_the_network_of_the_best_epoch(tmp_path):
    def run(**training):
        results = aadkit.evaluate(
            planted_trials(6, seconds=6, gain=0.2),
            tmp_path / str(len(list(tmp_path.iterdir()))),
            model=SMALL["escnet"],
            **{"tracker": "window", "folds": 2, "controls": False, "training": training},
        )
        losses = results.table("curves").query("fold == '1/1'")["validation_loss"].to_numpy()
        return losses, results.windows.query("fold == '1/1'")["p_1"].tolist()

    losses, _ = run(epochs=20)
    stop = next(n for n in range(3, 20) if losses[: n + 1].argmin() == n - 3)
    stopped, decisions = run(epochs=20, patience=3)
    np.testing.assert_allclose(stopped, losses[: stop + 1])
    assert decisions == run(epochs=stop - 3 + 1)[1]

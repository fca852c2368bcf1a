"""The default model and tracker, priors, borrowing and adaptation."""

import importlib
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import SMALL, accuracy, planted_evidence, planted_trial, planted_trials

import aadkit
from aadkit import Decoder, InputError
from aadkit.core.study import Study
from aadkit.datasets.public import READERS
from aadkit.evaluation.measures import metrics
from aadkit.trackers.selection import fit_tracker, make_tracker


def test_units_and_levels_change_nothing(manifest):
    trials = aadkit.load(manifest)
    decoder, trial = Decoder().fit(trials[1:4]), trials[0]
    scaled = replace(
        trial, eeg=trial.eeg * 1e-6, streams=[trial.streams[0] * 30, trial.streams[1] / 9]
    )
    np.testing.assert_allclose(
        decoder.evidence(scaled).scores, decoder.evidence(trial).scores, atol=1e-4
    )


@pytest.mark.parametrize("change", [lambda s: s - s.mean(), lambda s: np.log(s) - 60])
def test_features_may_go_negative(change):
    trials = [replace(t, streams=[change(s) for s in t.streams]) for t in planted_trials(8)]
    assert accuracy(Decoder(tracker="window").fit(trials[:4]), trials[4:]) > 0.9


@pytest.mark.slow
def test_it_stands_blinks_and_gives_chance_on_unrelated_eeg():
    trials = planted_trials(8, gain=0.7)
    for trial in trials:
        for start in range(50, 1200, 300):
            trial.eeg[start : start + 16] += 80 * np.outer(np.hanning(16), np.linspace(1, 0, 8))
    decoder = Decoder(tracker="window").fit(trials[:4])
    assert accuracy(decoder, trials[4:]) > 0.8
    unrelated = [planted_trial(seed, seconds=200, gain=0) for seed in range(10, 20)]
    assert accuracy(decoder, unrelated) == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize("name", [name for name in READERS if name != "bids"])  # see test_bids.py
@pytest.mark.slow
def test_it_decodes_every_miniature(name, tmp_path):
    options = importlib.import_module(f"miniatures.{name.replace('-', '_')}").write(tmp_path)
    study = aadkit.load(tmp_path, **options)
    listener = study.select(study.subjects[0])
    results = aadkit.evaluate(listener, tmp_path / "out", folds=2, controls=False)
    assert results.summary["accuracy"].item() > 0.75


def listeners(count, trials=2, **options):
    return [
        planted_trial(10 * s + t, subject=f"S{s}", stimulus=f"story{t}", **options)
        for s in range(count)
        for t in range(trials)
    ]


@pytest.mark.parametrize(("model", "gain"), [("default", 0.25), (SMALL["escnet"], 0.4)])
@pytest.mark.slow
def test_a_prior_helps_a_listener_with_seconds_of_data(model, gain, tmp_path):
    Decoder(model, epochs=10).fit(listeners(5, gain=gain, lag=0.05)).save(tmp_path / "prior.aad")
    own = [planted_trial(100, seconds=5, gain=gain, lag=0.05)]
    unseen = [planted_trial(seed, seconds=60, gain=gain, lag=0.05) for seed in range(101, 106)]
    alone = Decoder(model, tracker="window", epochs=2).fit(own)
    helped = Decoder(tracker="window", epochs=2).fit(own, prior=tmp_path / "prior.aad")
    assert accuracy(helped, unseen) > accuracy(alone, unseen) + 0.08
    with pytest.raises(InputError, match="The prior is a"):
        Decoder("cca").fit(own, prior=tmp_path / "prior.aad")


@pytest.mark.slow
def test_borrowing_keeps_out_what_the_protocol_separates(tmp_path):
    study = Study.of(listeners(3, trials=3, seconds=8)).select("S1")
    results = aadkit.evaluate(
        study, tmp_path, model=["default", "ridge"], protocol="loao", borrow=True, controls=False
    )
    marked = results.summary.set_index("method")["borrowed"].to_dict()
    assert marked == {"default borrowed + default": True, "ridge + default": False}
    run = json.loads((tmp_path / "run.json").read_text())
    trials = pd.DataFrame(run["trials"])
    for fold in run["fits"][0]["folds"]:
        borrowed, test = trials.loc[fold["borrowed"]], trials.loc[fold["test"]]
        assert len(borrowed) == 4 and set(test["subject"]) == {"S1"}
        assert not any(set(borrowed[c]) & set(test[c]) for c in ("subject", "stimulus"))


@pytest.mark.slow
def test_adapting_learns_a_new_listener_without_labels_and_is_off_by_default():
    def newcomer(seed):
        trial = planted_trial(seed, seconds=60, gain=0.5)
        return replace(trial, eeg=trial.eeg[:, [0, 1, 4, 5, 2, 3, 7, 6]])

    fixed = Decoder(tracker="window").fit(listeners(2, gain=0.5))
    adapting, unseen = fixed.adapting(), [newcomer(seed) for seed in range(50, 54)]
    before = accuracy(fixed, unseen)
    for seed in range(60, 68):
        adapting.decode(replace(newcomer(seed), attended=None))
    assert accuracy(adapting, unseen) > before + 0.1
    assert accuracy(fixed, unseen) == before


def test_adapting_is_causal():
    fixed, trial = (
        Decoder().fit(planted_trials(3, gain=0.3)),
        planted_trial(9, seconds=60, gain=0.3),
    )
    whole = fixed.adapting().decode(trial).probabilities
    start = fixed.adapting().decode(replace(trial, eeg=trial.eeg[: 45 * 64])).probabilities
    np.testing.assert_allclose(start, whole[:45], atol=1e-9)
    assert not np.allclose(whole, fixed.decode(trial).probabilities, atol=1e-4)


def judged(tracker, evidence):
    chances = np.concatenate([tracker.track(e).probabilities for e in evidence])
    truth = np.concatenate([e.attended for e in evidence])
    return (chances.argmax(1) == truth).mean(), metrics.calibration(chances, truth)[
        "calibration_error"
    ]


@pytest.mark.parametrize("talkers", [2, 3])
@pytest.mark.parametrize("rate", [0.003, 0.08])
@pytest.mark.slow
def test_the_tracker_comes_close_to_one_that_knows_the_truth(rate, talkers):
    evidence = [planted_evidence(seed, 1000, talkers, 0.1, rate) for seed in range(8)]
    best, _ = judged(make_tracker(f"hmm:rate={rate},scale={0.1 / 0.2**2 / 2}"), evidence[2:])
    for held_out, slack in [(evidence[:2], 0.015), ([], 0.03)]:
        right, error = judged(fit_tracker(make_tracker("default"), held_out), evidence[2:])
        assert right > best - slack and error < 0.05


@pytest.mark.slow
def test_overlapping_windows_are_not_counted_again():
    def overlapping(seed):
        fine = planted_evidence(seed, 3000, margin=0.05, rate=0.02, hop=0.2)
        return replace(
            fine, scores=pd.DataFrame(fine.scores).rolling(5, min_periods=1).mean().to_numpy()
        )

    evidence = [overlapping(seed) for seed in range(6)]
    assert judged(fit_tracker(make_tracker("default"), evidence[:2]), evidence[2:])[1] < 0.05


def test_training_without_switches_leaves_the_rate_to_be_inferred():
    still = fit_tracker(make_tracker("default"), [planted_evidence(0, 3000, margin=0.3, rate=0)])
    moving = [planted_evidence(1, 2000, margin=0.3, rate=0.1)]
    assert (
        judged(still, moving)[0]
        > judged(make_tracker("hmm:rate=0.1,scale=3.75"), moving)[0] - 0.015
    )


def test_switch_every_trades_speed_for_steadiness():
    evidence = planted_evidence(0, 3000, rate=0.01)
    quick, steady = (
        metrics.rates(
            [metrics.tally(evidence.time, t.track(evidence).probabilities, evidence.attended, 1)]
        )
        for t in map(make_tracker, ["default:switch_every=5", "default:switch_every=500"])
    )
    assert quick["switch_delay"] < steady["switch_delay"]
    assert quick["false_switches_per_minute"] > steady["false_switches_per_minute"]


def test_regular_dwell_times_are_learned_and_a_fixed_switch_time_is_not():
    def stages(attended):
        evidence = replace(planted_evidence(0, len(attended)), attended=attended)
        return fit_tracker(make_tracker("default"), [evidence] * (2000 // len(attended))).stages

    assert stages(np.arange(2000) // 20 % 2) == 4
    assert stages(planted_evidence(0, 2000).attended) == stages(np.arange(40) // 20) == 1

"""What every tracker in the registry must do, and each one's own rule."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import planted_evidence, planted_trials
from scipy import stats

from aadkit import Decoder, Evidence, InputError, Tracker
from aadkit.io.scores import read_scores
from aadkit.trackers import TRACKERS
from aadkit.trackers.selection import fit_tracker, make_tracker
from aadkit.trackers.sgad_training import split_sequences, switch_targets

LAGGED = ["default:lag=3", "default:lag=inf"]
QUICK = {"sgad": {"epochs": 3}}


@cache
def fitted(spec):
    return fit_tracker(
        make_tracker(spec, QUICK), [planted_evidence(s, talkers=3) for s in range(3)]
    )


@pytest.mark.parametrize("name", TRACKERS)
def test_it_gives_valid_probabilities_that_follow_the_truth(name):
    evidence = planted_evidence(7, talkers=3, margin=0.5, rate=0.02)
    decisions = fitted(name).track(evidence)
    assert decisions.probabilities.shape == (200, 3) and (decisions.probabilities >= 0).all()
    np.testing.assert_allclose(decisions.probabilities.sum(axis=1), 1)
    assert (decisions.decoded == evidence.attended).mean() > 0.75


@cache
def in_one_step(name):
    return fitted(name).start()(planted_evidence(7, 120, talkers=3), True)


@pytest.mark.parametrize("name", [*TRACKERS, *LAGGED])
@given(cuts=st.lists(st.integers(0, 120), max_size=8))
def test_steps_equal_the_whole(name, cuts):
    evidence, step = planted_evidence(7, 120, talkers=3), fitted(name).start()
    parts = [step(evidence[a:b], False) for a, b in pairwise([0, *sorted(cuts), 120])]
    found = np.concatenate([*parts, step(evidence[:0], True)])
    np.testing.assert_allclose(found, in_one_step(name), atol=1e-9)


@pytest.mark.parametrize("name", [*TRACKERS, *LAGGED])
def test_it_looks_exactly_as_far_ahead_as_it_says(name):
    tracker, evidence = fitted(name), planted_evidence(7, talkers=3, margin=0)
    before, moved = tracker.track(evidence).probabilities, np.zeros(200, bool)
    for talker in range(3):
        scores = np.where((evidence.time > 100)[:, None], 9 * np.eye(3)[talker], evidence.scores)
        after = tracker.track(replace(evidence, scores=scores)).probabilities
        moved |= np.abs(after - before).max(axis=1) > 1e-12
    reach = 101 - evidence.time[moved.argmax()]  # seconds before the change that it is felt
    if tracker.lookahead == np.inf:
        assert reach > 10
    else:  # persistence takes a few windows to notice
        assert moved.any() and reach <= tracker.lookahead and max(reach, 0) == tracker.lookahead


@pytest.mark.parametrize("name", TRACKERS)
def test_reordering_the_talkers_reorders_the_probabilities(name):
    evidence = planted_evidence(7, talkers=3)
    rotated = fitted(name).track(replace(evidence, scores=evidence.scores[:, [1, 2, 0]]))
    expected = fitted(name).track(evidence).probabilities[:, [1, 2, 0]]
    np.testing.assert_allclose(rotated.probabilities, expected, atol=1e-7)


@pytest.mark.parametrize("name", [*TRACKERS, *LAGGED])
@pytest.mark.slow
def test_it_survives_a_model_file(name, tmp_path):
    trials = planted_trials(3)
    decoder = Decoder("ridge", tracker=name, config={"trackers": QUICK}).fit(trials)
    decoder.save(tmp_path / "m.aad")
    found = Decoder.load(tmp_path / "m.aad").decode(trials[0])
    np.testing.assert_allclose(found.probabilities, decoder.decode(trials[0]).probabilities)


def margins(values):
    scores = np.column_stack([np.zeros(len(values)), values])
    count = len(values)
    return Evidence(np.arange(1.0, count + 1), scores, np.ones(count, bool), np.full(count, -1))


def test_persistence_waits_for_a_run():
    decisions = make_tracker("persistence:count=3").track(margins([-1, 1, 1, -1, 1, 1, 1, -1]))
    assert decisions.decoded.tolist() == [0, 0, 0, 0, 0, 0, 1, 1]


def test_ema_keeps_alpha_of_the_past():
    chances = make_tracker("ema:alpha=0.8").track(margins([1, -0.5])).probabilities
    np.testing.assert_allclose(np.log(chances[:, 1] / chances[:, 0]), [0.4, 0.12])


def test_a_search_smooths_more_where_switches_are_rare():
    for spec, setting in [("ema:search=true", "alpha"), ("persistence:search=true", "count")]:
        rare, frequent = (
            fit_tracker(make_tracker(spec), [planted_evidence(0, 3000, margin=0.2, rate=rate)])
            for rate in (0.002, 0.2)
        )
        assert getattr(rare, setting) > getattr(frequent, setting)


def test_sgads_target_is_a_triangle():
    assert switch_targets(np.array([0, 0, 0, 1, 1, 1, 1]), 2).tolist() == [0, 0, 0.5, 1, 0.5, 0, 0]


def traced(seed, size):
    """Evidence whose embedding jumps for two windows at each switch."""
    evidence = planted_evidence(seed, rate=0.04)
    switched = np.convolve(np.diff(evidence.attended, prepend=evidence.attended[0]) != 0, [1, 1])
    noise = np.random.default_rng(seed + 100).standard_normal((200, 8))
    return replace(evidence, embedding=noise + size * switched[:200, None]), switched[:200] > 0


@pytest.mark.parametrize(("size", "low", "high"), [(1.5, 0.9, 1.0), (0, 0.4, 0.6)])
def test_sgad_finds_unseen_switches_only_where_they_leave_a_trace(size, low, high):
    tracker = fit_tracker(make_tracker("sgad:epochs=15"), [traced(s, size)[0] for s in range(10)])
    unseen = [traced(seed, size) for seed in range(20, 30)]
    extras = pd.concat(pd.DataFrame(tracker.track(e).extras) for e, _ in unseen)
    near, found = np.concatenate([near for _, near in unseen]), extras["switch_probability"]
    area = stats.mannwhitneyu(found[near], found[~near]).statistic / near.sum() / (~near).sum()
    assert low < area <= high
    assert np.corrcoef(found, extras["gate"])[0, 1] < -0.8


@pytest.mark.parametrize(
    "option",
    ["context=1", "gate=fixed", "state_weight=0", "smooth_weight=0", "burn_in=50", "batch=64"],
)
def test_each_sgad_ablation_changes_the_result(option):
    evidence = planted_evidence(7, talkers=3)
    full, ablated = (fitted(s).track(evidence).probabilities for s in ("sgad", f"sgad:{option}"))
    assert np.abs(full - ablated).max() > 1e-7


def test_sgads_search_keeps_the_context_that_decodes_its_validation_trials_best():
    held_out = [traced(seed, 1.5)[0] for seed in range(5)]
    (validation,) = split_sequences(held_out, 0)[1]

    def fit(option):
        tracker = fit_tracker(make_tracker(f"sgad:epochs=2,{option}"), held_out)
        return tracker.context, (tracker.track(validation).decoded == validation.attended).mean()

    tried = dict(fit(f"context={context}") for context in (5, 10, 15, 20, 25))
    assert len(set(tried.values())) > 1
    assert fit("search=true") == max(tried.items(), key=lambda pair: pair[1])


def test_sgad_is_refused_without_evidence():
    with pytest.raises(InputError, match="must be fitted"):
        Decoder("ridge", tracker="sgad", config={"holdout": "none"}).fit(planted_trials(2))


class Stubborn(Tracker):
    talker: int = 0

    def start(self):
        return lambda evidence, last: np.eye(evidence.talkers)[[self.talker] * len(evidence)]


def test_a_users_own_tracker_plugs_in(tmp_path):
    trials = planted_trials(2)
    Decoder("ridge", tracker=Stubborn(talker=1)).fit(trials).save(tmp_path / "m.aad")
    assert Decoder.load(tmp_path / "m.aad", tracker=Stubborn).decode(trials[0]).decoded.all()


def test_track_keeps_the_rows_as_given_and_bridges_gaps(cli, tmp_path):
    rows = ["a,01,3,0,1", "b,1,1,0,1", "a,01,1,1,0", "a,01,2,,", "a,01,9,0,0", "a,01,4,0,0"]
    (tmp_path / "s.csv").write_text("\n".join(["subject,trial,time,score_1,score_2", *rows]))
    cli("track", tmp_path / "s.csv", "--tracker", "ema:alpha=0.5", "--out", tmp_path / "o.csv")
    found = pd.read_csv(tmp_path / "o.csv", dtype={"trial": str})
    assert found["time"].tolist() == [3, 1, 1, 2, 9, 4] and found["trial"][0] == "01"
    expected = [0.75, 1, -1, -0.5, 0.75 / 64, 0.375]
    np.testing.assert_allclose(np.log(found["p_2"] / found["p_1"]), expected, atol=1e-9)


SCORE_TABLES = {  # reference accuracy of window, ema and hmm
    "cnn_18s": (60.7, 66.9, 59.4),
    "cnn_60s": (60.7, 72.1, 70.3),
    "cnn_300s": (60.7, 75.0, 84.4),
    "ridge_18s": (54.2, 59.0, 57.1),
    "ridge_60s": (54.2, 61.6, 61.1),
    "ridge_300s": (54.2, 63.3, 74.8),
}


@pytest.mark.parametrize("table", SCORE_TABLES)
def test_the_trackers_reproduce_the_reference_figures(real, table):
    trials = read_scores(real / f"scores/{table}_test.csv")
    for name, expected in zip(["window", "ema", "hmm"], SCORE_TABLES[table], strict=True):
        track = make_tracker(name).track
        right = [(track(t.evidence).decoded == t.evidence.attended)[t.slots] for t in trials]
        assert 100 * np.concatenate(right).mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
def test_track_reproduces_a_reference_figure(cli, real, tmp_path):
    cli("track", real / "scores/cnn_300s_test.csv", "--tracker", "hmm", "--out", tmp_path / "o")
    found, expected = pd.read_csv(tmp_path / "o"), SCORE_TABLES["cnn_300s"][2]
    assert 100 * (found["decoded"] == found["attended"]).mean() == pytest.approx(expected, abs=0.1)


def test_track_takes_trials_with_fewer_talkers(cli, tmp_path):
    rows = ["subject,trial,time,score_1,score_2,score_3", "a,1,1,0,1,", "a,2,1,0,0,1"]
    (tmp_path / "s.csv").write_text("\n".join(rows))
    cli("track", tmp_path / "s.csv", "--out", tmp_path / "o.csv")
    found = pd.read_csv(tmp_path / "o.csv")
    assert found["decoded"].tolist() == [2, 3]
    np.testing.assert_allclose(found[["p_1", "p_2", "p_3"]].sum(axis=1), 1)

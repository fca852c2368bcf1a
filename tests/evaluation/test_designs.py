"""Each design against an independent answer: fit and decode, a planted value, or chance."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import SMALL, planted_trial
from sklearn.linear_model import Ridge

import aadkit
from aadkit import Decoder, InputError, Results
from aadkit.evaluation.runs import learners, search
from aadkit.report.verdict import verdict_on

pytestmark = pytest.mark.usefixtures("few_draws")
QUICK = {"model": "ridge", "controls": False}


def visit(name, subjects="AB", trials=3, **options):
    """Every visit names its trials alike, and has its own audio."""
    first = 100 * sum(map(ord, name))
    options = {"seconds": 12, "channels": 4, "gain": 0.4, "columns": {"visit": name}} | options
    return [
        planted_trial(first + 10 * ord(s) + n, subject=s, trial=str(n + 1), **options)
        for s in subjects
        for n in range(trials)
    ]


def of(trials, subject):
    return [trial for trial in trials if trial.subject == subject]


def p_1(decoder, trials):
    return np.concatenate([decoder.decode(trial).probabilities[:, 0] for trial in trials])


def rows(results, subject):
    return results.windows[results.windows["subject"] == subject]


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "default"},
        {"model": "ridge", "tracker": "hmm:calibrate=true", "electrodes": 3},
        pytest.param({"model": SMALL["escnet"], "epochs": 2}, marks=pytest.mark.slow),
    ],
)
def test_a_test_set_is_decided_as_fit_and_decode_would(settings):
    first, second = visit("first"), visit("second", "AC")
    results = aadkit.evaluate(first, test=second, controls=False, **settings)
    for subject, training in [("A", of(first, "A")), ("C", first)]:  # C is new, and gets everyone
        expected = p_1(Decoder(**settings).fit(training), of(second, subject))
        np.testing.assert_allclose(rows(results, subject)["p_1"], expected, atol=1e-4)
    assert set(results.windows["trial"]) == {"1", "2", "3"}
    assert set(results.windows["visit"]) == {"second"}
    assert "1 listener whom the model was not trained on" in verdict_on(results).finding


def test_a_test_set_never_trains_and_its_copies_are_kept_out():
    first, second = visit("first"), visit("second")
    results = aadkit.evaluate(first + second[:1], test=second, borrow=True, controls=False)
    design = results.design
    for fold in design.fits[0].folds:
        assert {design.trials[i].columns["visit"] for i in fold.train} == {"first"}
        assert min(fold.seen) >= len(second)
    assert "has the EEG of 1 training trial" in results.warnings[0]
    renamed = [replace(trial, subject="P") for trial in of(first, "A")]
    assert "as with P and A" in " ".join(aadkit.evaluate(first, test=renamed, **QUICK).warnings)
    with pytest.raises(InputError, match="shares its EEG samples with the test trials"):
        aadkit.evaluate(first, test=first, **QUICK)


def test_two_public_datasets_have_other_people_under_one_name():
    first = replace(aadkit.Study.of(visit("first")), dataset="kul")
    second = replace(aadkit.Study.of(visit("second", "A")), dataset="dtu")
    (fold,) = aadkit.evaluate(first, test=second, **QUICK).design.fits[0].folds
    assert len(fold.train) == 6 and not fold.known_listener


def test_a_split_tests_each_value_on_a_model_of_the_others():
    visits = {name: visit(name) for name in ("first", "second", "third")}
    trials = [replace(t, trial=f"{name}{t.trial}") for name, own in visits.items() for t in own]
    trials[0] = replace(trials[0], columns={"visit": "FIRST"})
    results = aadkit.evaluate(trials, split="Visit", **QUICK)
    assert results.windows["fold"].nunique() == 6
    decoder = Decoder("ridge").fit([t for t in of(trials, "B") if t.columns["visit"] != "second"])
    found = results.windows.query("fold == 'B/second'")["p_1"]
    np.testing.assert_allclose(found, p_1(decoder, of(visits["second"], "B")), atol=1e-4)
    assert len(results.table("held_out")) == 6

    design = aadkit.evaluate(trials, split="visit", protocol="loso", **QUICK).design
    for fold in design.fits[0].folds:
        train, test = ([design.trials[i] for i in side] for side in (fold.train, fold.test))
        assert len(train) == 6 and {t.subject for t in train} != {fold.subject}
        assert test[-1].columns["visit"] not in {t.columns["visit"].lower() for t in train}


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        ({}, {"split": "day"}, "no column 'day'.*visit"),
        ({"columns": {}}, {"split": "visit"}, "trial 1 has no visit"),
        ({}, {"split": "visit"}, "fold A/first: the listener has no trial with another visit"),
        ({}, {"minutes": 5}, "no fold has more than 0.4 minutes"),
        ({}, {"minutes": 0.01}, "less than a window"),
        ({}, {"search": "max_leg=1,2"}, "no model has an option 'max_leg'.*max_lag"),
        ({}, {"search": "max_lag=0,1,0,2"}, "two or more distinct values"),
        ({}, {"search": "max_lag=0.1,long"}, "max_lag = 'long'"),
        ({}, {"search": "max_lag=0.1,0.2", "holdout": "none"}, "trials that can be held out"),
        ({}, {"search": "max_lag=0.1,0.2", "model": "ridge:max_lag=0.3"}, "fixed by the name"),
        ({}, {"repeats": 0}, "repeats"),
        ({}, {"mismatch": 2}, "for trials with one talker"),
    ],
)
def test_a_design_that_cannot_be_run_is_refused_with_its_cause(change, settings, cause):
    first, *rest = visit("first")
    with pytest.raises(InputError, match=f"(?i){cause}"):
        aadkit.evaluate([replace(first, **change), *rest], **QUICK | settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "default", "electrodes": 3},
        {"model": "csp"},
        pytest.param(
            {"model": SMALL["escnet"], "epochs": 2, "tracker": "sgad:epochs=1"},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_saved_decoders_decide_as_decode_does(settings, tmp_path):
    first, second = visit("first"), visit("second")
    decoders = {s: Decoder(**settings).fit(of(first, s)) for s in "AB"}
    for subject, decoder in decoders.items():
        decoder.save(tmp_path / f"{subject}.aad")
    results = aadkit.evaluate(second, decoder=tmp_path / "{subject}.aad")
    for subject, decoder in decoders.items():
        expected = p_1(decoder, of(second, subject))
        np.testing.assert_allclose(rows(results, subject)["p_1"], expected, atol=1e-4)
    each = [aadkit.decode(decoders[s], of(second, s)).accuracy for s in "AB"]
    assert results.summary["accuracy"].item() == pytest.approx(np.mean(each))
    assert len(results.table("controls")) and not results.failures


def test_a_saved_decoder_is_not_scored_on_what_it_knows(tmp_path):
    trials = visit("first", "AB", 4)
    Decoder("ridge").fit(trials[:2]).save(file := tmp_path / "a.aad")
    same_sound = replace(trials[0], eeg=trials[7].eeg, trial="again")
    results = aadkit.evaluate([*trials[:7], same_sound], decoder=file, controls=False)
    assert set(rows(results, "A")["trial"]) == {"3", "4", "again"}
    said = " ".join(results.table("findings")["finding"])
    assert "fitted on 2 trials of these" in said and "17% of test trials share audio" in said
    assert "other listeners than B" in said
    with pytest.raises(InputError, match="fitted on all of these trials"):
        aadkit.evaluate(trials[:2], decoder=file)
    with pytest.raises(InputError, match="repeats applies only to training"):
        aadkit.evaluate(trials, decoder=file, repeats=2)

    decoded = aadkit.decode(file, trials)
    assert decoded.accuracy == pytest.approx(aadkit.decode(file, trials[2:]).accuracy)
    assert "trained on 2 trials" in decoded.remarks[1] and "of B are another" in decoded.remarks[2]
    assert aadkit.decode(file, [replace(trials[3], attended=None)]).remarks == []
    Decoder("ridge").fit([replace(trial, subject="Anna") for trial in trials[:2]]).save(file)
    assert b"anna" not in file.read_bytes().lower()


def test_a_saved_decoder_is_paired_with_a_model_that_is_trained_beside_it():
    first, second = visit("first"), visit("second")
    other = Decoder("ridge").fit(visit("first", "Z"))
    settings = {"tracker": ["default", "ema"], "repeats": 2}
    results = aadkit.evaluate(first, test=second, decoder=other, **QUICK, **settings)
    pairs = set(results.table("comparisons")[["method", "baseline"]].itertuples(False, None))
    assert ("ridge + ema", "saved ridge + ema") in pairs
    assert results.table("repeat_spread")["method"].tolist() == ["ridge + default", "ridge + ema"]


def test_a_model_beside_a_saved_decoder_is_tested_on_the_same_trials():
    trials = visit("first") + [replace(t, trial=f"b{t.trial}") for t in visit("second")]
    saved = Decoder("ridge").fit(trials[:6])
    results = aadkit.evaluate(trials, decoder=saved, split="visit", **QUICK)
    assert results.windows["method"].nunique() == 2 and set(results.windows["visit"]) == {"second"}
    assert len(results.table("comparisons"))
    with pytest.raises(InputError, match="less the trials that the decoder was fitted on"):
        aadkit.evaluate(trials, decoder=saved, compare="visit")


@pytest.mark.slow
def test_runs_are_joined_with_the_columns_of_either_manifest(tmp_path):
    trials = visit("first") + [replace(t, trial=f"b{t.trial}") for t in visit("second")]
    one, other = tmp_path / "one", tmp_path / "other"
    aadkit.evaluate(trials, one, split="visit", compare="visit", **QUICK)
    aadkit.evaluate([replace(t, columns={}) for t in trials], other, folds=2, **QUICK)
    assert len(aadkit.make_report([one, other], tmp_path / "both").table("effects")) == 2
    aadkit.evaluate([replace(t, columns={"visit": 1}) for t in trials], other, folds=2, **QUICK)
    with pytest.raises(InputError, match="different values of visit"):
        aadkit.make_report([one, other], tmp_path / "both")


@pytest.mark.slow
def test_repeats_are_other_seeds_on_the_same_folds_and_add_no_evidence():
    trials, settings = visit("first", trials=8), QUICK | {"split": "half", "tracker": "window"}
    trials = [replace(t, columns={"half": int(t.trial) % 2}) for t in trials]
    once, thrice = (aadkit.evaluate(trials, repeats=n, **settings) for n in (1, 3))
    columns = ["accuracy", "chance_high", "p"]  # this model is the same under every seed
    pd.testing.assert_frame_equal(*(r.table("listeners")[columns] for r in (once, thrice)))

    settings["minutes"] = 0.3
    repeated = aadkit.evaluate(trials, repeats=3, seed=5, **settings)
    single = [aadkit.evaluate(trials, seed=seed, **settings) for seed in (5, 6, 7)]
    each = np.array([results.table("listeners")["accuracy"] for results in single])
    np.testing.assert_allclose(repeated.table("listeners")["accuracy"], each.mean(axis=0))
    spread = repeated.table("repeat_spread")["repeat_sd"].item()
    assert spread == pytest.approx(each.mean(axis=1).std(ddof=1)) and spread > 0
    assert set(repeated.windows["repeat"]) == {1, 2, 3}


def test_minutes_are_all_that_a_model_is_trained_on():
    first, second = visit("first", "A", 4), visit("second", "A")
    results = aadkit.evaluate(first, test=second, minutes=[0.3, 0.5], **QUICK, tracker="window")
    assert (
        results.summary["minutes"].tolist() == [0.3, 0.5] == [*results.windows["minutes"].unique()]
    )
    (few,), (more,) = (fit.folds for fit in results.design.fits)
    assert set(few.train) < set(more.train) and (few.minutes, more.minutes) == (0.3, 0.5)

    kept = [first[i - len(second)] for i in few.train]  # 12 s and 6 s: one of them is cut
    halved = [replace(trial, eeg=trial.eeg[: 6 * 64]) for trial in kept]
    found = results.windows.query("minutes == 0.3")["p_1"]
    errors = [
        np.abs(found - p_1(Decoder("ridge", tracker="window").fit(own), second)).max()
        for own in ([kept[0], halved[1]], [halved[0], kept[1]], kept)
    ]
    assert min(errors[:2]) < 1e-4 < 0.01 < errors[2]


def test_a_listener_with_too_few_minutes_is_named():
    trials = visit("first", "A", 5) + visit("first", "B", 3)
    (warning,) = aadkit.evaluate(trials, minutes=0.6, **QUICK).warnings
    assert "folds of B have under 0.6 minutes" in warning


def test_a_search_finds_a_planted_lag_and_then_equals_that_model():
    trials, settings = visit("first", trials=4, lag=0.3), {"folds": 2, "controls": False}
    grid = ["max_lag=0.05,0.35,0.1", "Shrinkage=0.1,1"]
    results = aadkit.evaluate(trials, model=["ridge", "csp"], search=grid, **settings)
    table = results.table("search").query("method == 'ridge + default'")
    assert list(table)[:5] == ["method", "fold", "option", "value", "chosen"]
    assert set(table.query("chosen and option == 'max_lag'")["value"]) == {"0.35"}
    assert (table.groupby(["fold", "option"])["chosen"].sum() == 1).all()
    assert set(results.table("search").query("method != 'ridge + default'")["option"]) == {
        "shrinkage"
    }
    shrinkage = table.query("chosen and option == 'shrinkage' and fold == 'A/1'")["value"].item()
    fixed = aadkit.evaluate(trials, model=f"ridge:max_lag=0.35,shrinkage={shrinkage}", **settings)
    found = results.windows.query("fold == 'A/1' and model == 'ridge'")["p_1"]
    assert found.tolist() == fixed.windows.query("fold == 'A/1'")["p_1"].tolist()


@pytest.mark.slow
def test_a_search_on_noise_is_at_chance_though_its_winners_look_better():
    trials = visit("first", "ABCDEFGH", 4, gain=0)
    grid = {"max_lag": [0, 0.1, 0.2, 0.3], "shrinkage": [0.001, 10]}
    results = aadkit.evaluate(trials, search=grid, folds=2, tracker="window", **QUICK)
    assert results.summary["accuracy"].item() == pytest.approx(0.5, abs=0.05)  # two deviations
    assert results.table("search").query("chosen")["d_prime"].mean() > 0.1
    assert not verdict_on(results).finding.startswith("Attention was decoded")


@pytest.mark.slow
def test_a_search_reaches_an_estimators_parameters_and_a_networks_training():
    settings = {"folds": 2, "controls": False, "epochs": 2, "holdout": "trial"}
    grid = ["alpha=1e12,1", "learning_rate=1e-9,1e-2"]
    trials = visit("first", "A", 6, gain=2)
    found = aadkit.evaluate(trials, model=[Ridge(), SMALL["escnet"]], search=grid, **settings)
    table = found.table("search")
    assert set(table.query("chosen and option == 'learning_rate'")["value"]) == {"1e-2"}
    assert table.query("option == 'alpha'").groupby("fold")["d_prime"].nunique().tolist() == [2, 2]


def test_a_users_model_gets_the_same_controls_from_one_seed():
    one, other = (aadkit.evaluate(visit("first", "A"), model=Ridge()) for _ in range(2))
    pd.testing.assert_frame_equal(one.table("controls"), other.table("controls"))


@pytest.mark.slow
@pytest.mark.figures
def test_all_designs_combine_resume_and_have_their_figures(cli, manifest, monkeypatch, tmp_path):
    table = pd.read_csv(manifest, dtype=str)
    table["Visit "], table["time"] = ["01", "02"] * 6, "=noon"
    for name, part in [
        ("early", table[table["trial"] <= "04"]),
        ("late", table[table["trial"] > "04"]),
    ]:
        part.to_csv(manifest.with_name(f"{name}.csv"), index=False, sep=";")
    cli("fit", manifest.with_name("early.csv"), "--model=ridge", "--out", tmp_path / "all.aad")
    words = ["evaluate", manifest.with_name("early.csv"), "--test", manifest.with_name("late.csv")]
    words += ["--split=visit", "--repeats=2", "--minutes=0.5", "--minutes=0.6", "--compare=VISIT"]
    words += ["--search=max_lag=0.1,0.3", "--model=ridge", "--decoder", tmp_path / "all.aad"]
    printed = cli(*words, "--out", out := tmp_path / "out", "--jobs=1")
    assert "Ridge regression, 0.5 min of training, then default tracker" in printed
    drawn = {path.stem for path in out.glob("figures/*.svg")}
    assert {"held_out", "effects", "learning_curve", "repeats", "search", "controls"} <= drawn
    results = Results.load(out)
    assert set(results.windows["visit"]) == {"01", "02"}
    assert set(results.windows["manifest_time"]) == {"=noon"}
    assert len(results.table("controls")) == 2 * 3 and len(results.table("effects")) == 3
    assert (
        sum(len(fit["folds"]) for fit in json.loads((out / "run.json").read_text())["fits"]) == 20
    )

    before = {path.name: path.read_bytes() for path in out.glob("*.csv")}
    monkeypatch.setattr("aadkit.report.page.FIGURES", {})
    monkeypatch.delattr(learners, "fit_on")
    monkeypatch.delattr(search, "fit_on")
    assert "20 are already done" in cli(*words, "--out", out, "--jobs=1")
    assert before == {path.name: path.read_bytes() for path in out.glob("*.csv")}
    cli("report", out, "--tracker=ema")
    again = Results.load(out)
    assert len(again.table("effects")) == 6 and len(again.table("repeat_spread")) == 4

"""Labels that name a conversation, and chance among those who speak."""

import numpy as np
import pandas as pd
import pytest
from talking import NULL_SCENES, listening, null_trial, table

import aadkit
from aadkit.core.attention import Attention
from aadkit.core.pauses import Pause, chance_level
from aadkit.evaluation.measures.significance import circular_shift_test
from aadkit.io.tables import attended_label
from aadkit.report.verdict import verdict_on

pytestmark = pytest.mark.usefixtures("few_draws")


@pytest.mark.parametrize("cell", ["1+3", "3+1", "1 + 3", "1+3.0"])
def test_a_conversation_is_read_as_users_type_it(cell):
    assert attended_label(cell, 3) == (0, 2)


@pytest.mark.parametrize("cell", ["1+1", "1+4", "0+1", "1+", "1,3", "1 3"])
def test_what_is_no_conversation_is_refused(cell):
    with pytest.raises(aadkit.InputError, match="conversation"):
        attended_label(cell, 3)


@pytest.mark.parametrize("attended", [[{0, 2}], (0, 2), set(), {0, -1}, {0, 3}, "1+3"], ids=str)
def test_in_python_a_conversation_is_a_set_of_talkers(attended):
    with pytest.raises(aadkit.InputError, match="attended"):
        aadkit.Trial(np.zeros((64, 1)), 64, np.zeros((3, 64)), 64, attended)


def test_joining_or_leaving_a_conversation_is_no_switch():
    labels = Attention.of([(0, {0, 2}), (10, 2), (20, 1), (30, None), (35, {0, 2})])
    assert labels.switches(60) == [20, 35]
    assert labels.seconds(40, 3).tolist() == [7.5, 10, 17.5]
    assert labels.members(np.array([10.4, 10.6]), 1, 3).tolist() == [[1, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    ("talkers", "attended", "pauses", "expected"),
    [
        (3, 0, [], 1 / 3),
        (4, 0, [(2, 0, 50), (3, 0, 50)], 1 / 2),
        (3, {0, 2}, [(0, 0, 20), (2, 20, 50)], 1 / 2),
        (3, {0, 2}, [], 2 / 3),
        (2, 0, [(1, 10, 20)], 0.6),
        (2, 0, [(0, 10, 20)], 0.5),
        (2, [(0, 0), (20, 1)], [(1, 0, 20), (0, 20, 50)], 1),
    ],
)
def test_chance_is_that_of_guessing_among_those_who_speak(talkers, attended, pauses, expected):
    found = chance_level(Attention.of(attended), [Pause(*p) for p in pauses], 50, talkers)
    assert found == pytest.approx(expected)


def test_guesses_that_lean_to_one_conversation_are_rejected_at_the_stated_rate():
    rng, rejected, rows = np.random.default_rng(0), [], np.arange(30)

    def trial():  # talker 1 is attended, against 0 and 2 in turn; talker 3 is silent
        rival, lean = 2 * (rows // 5 % 2), rng.choice([0.1, 0.9])
        guess = np.where(rng.random(30) < lean, 1, rival)
        return [(np.eye(4)[guess], np.ones(30, int), (np.eye(4)[rival] + np.eye(4)[1]) > 0)]

    for _ in range(200):
        found = circular_shift_test([trial() for _ in range(12)], mutual=False)
        assert found["chance"] == pytest.approx(0.5)
        rejected.append(found["p"] <= 0.05)
    assert 0.015 < np.mean(rejected) < 0.09


@pytest.mark.slow
@pytest.mark.parametrize("name", NULL_SCENES)
def test_nothing_is_found_in_noise_whoever_speaks(name):
    trials = [null_trial(NULL_SCENES[name], 0, s, n) for s in range(6) for n in range(6)]
    results = aadkit.evaluate(trials, folds=2)
    assert not verdict_on(results).finding.startswith("Attention was decoded")
    assert results.design.chance == pytest.approx(0.65 if "other" in name else 0.5, abs=0.03)
    assert "failed" not in set(results.table("controls")["verdict"])


@pytest.mark.slow
def test_a_study_of_conversations_from_files_to_a_report_and_back(cli, tmp_path):
    pairs = ["--conversation", "1+3", "--conversation", "2+4"]
    size = ["--subjects", 1, "--trials", 4, "--duration", 40, "--channels", 8, "--strength", 10]
    cli("simulate", tmp_path / "study", *pairs, *size)
    said = cli("evaluate", tmp_path / "study/trials.csv", "--out", tmp_path / "out", "--jobs", 1)
    assert "Attention was decoded" in said or "too few" in said
    assert "where chance is 50 %" in said
    cli("report", tmp_path / "out", "--tracker", "ema")
    results = aadkit.Results.load(tmp_path / "out")
    rows, summary = results.windows.query("tracker == 'default'"), results.summary.iloc[0]
    assert set(rows["attended"]) == {"1+3", "2+4"}
    right = [str(k) in label for k, label in zip(rows["decoded"], rows["attended"], strict=True)]
    assert (
        summary["accuracy"] == pytest.approx(np.mean(right), abs=0.01) and summary["accuracy"] > 0.9
    )
    assert summary["false_switches_per_minute"] < 2 and summary["mean_gain_db"] > 5
    found = results.table("conversations").query("grouped > 0.5")
    assert set(found["conversation"]) == {"1+3", "2+4"}
    assert "take turns" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_score_table_may_name_a_conversation(tmp_path):
    rng = np.random.default_rng(0)
    trials = [listening(table([(0, 2), (1,)], 30, rng), {0, 2}, rng, trial=n) for n in range(3)]
    evidence = aadkit.Decoder().fit(trials[1:]).evidence(trials[0])
    evidence.to_frame().to_csv(tmp_path / "scores.csv", index=False)
    assert set(pd.read_csv(tmp_path / "scores.csv")["attended"]) == {"1+3"}
    tracked = aadkit.track(tmp_path / "scores.csv", tracker="window")
    assert tracked.summary["accuracy"].item() == np.mean(evidence.scores.argmax(axis=1) != 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"conversations": ["1+3"], "talkers": 2}, "count from 1 to 2"),
        ({"conversations": ["1+2", "2+3"]}, "at most one"),
        ({"conversations": ["1+2"], "talkers": 2}, "another to compete"),
        ({"conversations": ["1+3", "2+4"], "room": 0.2}, "neighbours"),
        ({"third_voice": 70}, "give a room"),
        ({"pause": 40}, "half"),
    ],
)
def test_the_simulator_refuses_what_it_cannot_make(options, cause, tmp_path):
    with pytest.raises(aadkit.InputError, match=cause):
        aadkit.simulate(tmp_path, **options)


def test_the_simulator_puts_pairs_a_pause_and_a_third_voice_in_a_room(tmp_path):
    import soundfile

    scene = {"conversations": ["1+2", "3+4"], "pause": 10, "room": 0, "noise": -120}
    size = {"subjects": 1, "trials": 1, "duration": 24, "channels": 2}
    sounds = []
    for name, third in (("plain", None), ("third", 85)):
        row = pd.read_csv(aadkit.simulate(tmp_path / name, **scene, **size, third_voice=third))
        files = row[["stream_1", "stream_2", "mixture"]].iloc[0]
        sounds.append([soundfile.read(tmp_path / name / file)[0] for file in files])
    (*sides, plain), (*same, mixture) = sounds
    np.testing.assert_array_equal(sides, same)
    silent = ~np.reshape(sides, (2, 24, -1)).any(axis=2)
    assert sorted(silent.sum(axis=1)) == [0, 9] and "stream_3" not in row
    added = np.abs(mixture - plain).reshape(24, -1).max(axis=1) > 0.01
    assert added.sum() in (5, 6) and added.argmax() - silent.any(axis=0).argmax() in (4, 5)

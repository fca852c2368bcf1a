"""Gain rules, the loudness of the steered sound, and the metrics by which steering is judged."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import voices
from talking import listening, syllables

import aadkit
from aadkit import Decisions
from aadkit.audio.benefit import steering_metrics, tally_gains
from aadkit.audio.gain import GainControl, GainCurve, GainSettings
from aadkit.audio.renderer import Renderer


def decided(first, valid=True, hop=1.0):
    first, valid = np.array(first, float), np.broadcast_to(valid, len(first))
    return Decisions(1 + hop * np.arange(len(first)), np.c_[first, 1 - first], valid)


def control(rule, talkers=2, hop=1.0):
    return GainControl(GainSettings.of(9, 1, rule, True), talkers, hop)


def test_hold_keeps_its_talker_until_another_is_sure_or_evidence_has_long_ceased():
    decisions = decided([0.7, 0.8, 0.5, 0.3, 0.2, 0.9, 0.9, 0.9, 0.6], np.arange(9) % 8 < 5)
    expected = [0, 9, 9, 9, -9, -9, -9, 0, 0]
    assert (control("hold:patience=2").step(decisions) @ [1, -1]).tolist() == expected
    stepped = control("hold:patience=2")
    assert [(stepped.step(decisions[n : n + 1]) @ [1, -1]).item() for n in range(9)] == expected


def test_whatever_a_rule_asks_a_conversation_is_raised_as_one_within_the_boost():
    class Wild(aadkit.GainRule):
        def start(self):
            return lambda new: np.tile([50, np.nan, -1, 0], (len(new), 1))

    groups = np.array([[2, 1, 2, 3], [0, 0, 0, -1]])
    decisions = Decisions([1, 2], np.full((2, 4), 0.25), [True, True], groups=groups)
    assert control(Wild, 4).step(decisions).tolist() == [[9, 0, 9, 0], [0, 0, 0, 0]]
    with pytest.raises(aadkit.InputError, match=r"Wild.*\(2, 2\)"):
        control(Wild).step(decided([1, 1]))


@pytest.mark.parametrize("rule", ["holds", "hold:threshold=0.4", "default:sure=0.55", 3])
def test_a_rule_that_makes_no_sense_is_refused(rule):
    with pytest.raises(aadkit.InputError, match=r"(?i)gain.rule"):
        control(rule)


@pytest.mark.parametrize("levels", [(1, 1), (1, 0.2), (0.2, 1)])
def test_being_sure_changes_the_balance_and_not_the_loudness(levels):
    talkers = (voices(20) * levels)[..., None]
    renderer = Renderer(8000, 2)
    renderer.set_targets(decided(np.ones(20)))
    heard = np.vstack([renderer.render(part) for part in np.array_split(talkers, 7)])[32000:, 0]
    plain = talkers[32000:, :, 0]
    assert 20 * np.log10(heard.std() / plain.sum(axis=1).std()) == pytest.approx(0, abs=0.3)
    first, second = np.linalg.lstsq(plain, heard)[0]
    assert 20 * np.log10(first / second) == pytest.approx(9, abs=0.3)


@pytest.mark.parametrize("hop", [0.25, 1, 3])
def test_the_curve_that_is_judged_is_the_one_that_is_rendered(hop):
    decisions, renderer = decided(np.random.default_rng(0).random(30), hop=hop), Renderer(8000, 2)
    renderer.start_control(settings := GainSettings(), hop)
    curve = GainCurve.through(renderer.set_targets(decisions), decisions.time, settings, hop)
    times = np.arange(0, 1 + 30 * hop, 0.01)
    np.testing.assert_allclose(curve.at(times), renderer.gains_at(times), atol=1e-6)


def test_the_metrics_of_a_case_worked_by_hand():
    gains = np.array([[0, 0, 9], [4, 0, 9], [9, 0, 0], [0, 2, 0], [0, 9, 0]], float)
    speaking = np.array([[1, 1, 0]] * 4 + [[0, 1, 0]], bool)  # at last the attended one pauses
    found = steering_metrics(tally_gains(gains, np.eye(3, dtype=bool)[[0] * 5], speaking, 15))
    assert list(found.values()) == pytest.approx([11 / 4, 2 / 4, 1 / 4, 1 / 4, 4 + 5 + 11])


@pytest.mark.usefixtures("few_draws")
def test_evaluate_judges_envelopes_as_a_stream_would_steer_them():
    rngs = map(np.random.default_rng, range(4))
    trials = [listening(syllables(2, 30, r), {0}, r, 0.25, trial=n) for n, r in enumerate(rngs)]
    trials[3] = replace(trials[3], attended=[(0, 0), (20, 1)])
    decoder = aadkit.Decoder().fit(trials[:3])
    results = aadkit.evaluate(trials[3:], decoder=decoder, gain_rule="hold:threshold=0.8")
    table, time = results.table("steering").set_index("gain_rule"), np.arange(0, 30, 0.001)
    assert results.summary["mean_gain_db"].item() == table.loc["default", "mean_gain_db"]
    for rule in ("default", "hold:threshold=0.8"):
        stream = decoder.stream(steer=True, gain_rule=rule)
        stream.push(trials[3].eeg, trials[3].streams)
        lead = np.interp(time, np.arange(1, 32), np.r_[0, stream.gains @ [1, -1]])
        moved, lead = np.abs(np.diff(lead)).sum(), lead * np.where(time < 20, 1, -1)
        expected = [lead.mean(), np.mean(lead >= 3), np.mean(lead >= 6), np.mean(lead < -1)]
        assert table.loc[rule].iloc[1:5].tolist() == pytest.approx(expected, abs=0.01)
        assert table.loc[rule, "db_moved_per_minute"] == pytest.approx(2 * moved, rel=0.02)

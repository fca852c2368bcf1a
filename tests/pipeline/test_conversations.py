"""A conversation is decoded and raised as one, and a belief outlasts a pause."""

from dataclasses import replace

import numpy as np
import pytest
from talking import RATE, conversation, listening, syllables, table

import aadkit
from aadkit import Decisions, Evidence
from aadkit.trackers.calibrated import Calibrated

WITHOUT = {"conversations": False, "frontend": {"active_level": False}}
PAIR = [(0, 2), (1,)]


def fitted(**settings):
    rngs = map(np.random.default_rng, range(100, 106))
    trials = [listening(syllables(2, 40, r), {n % 2}, r, 0.4, trial=n) for n, r in enumerate(rngs)]
    return aadkit.Decoder(**settings).fit(trials)


@pytest.fixture(scope="module")
def decoder():
    return fitted()


def scene(seed, attended, groups=PAIR, gain=0.4):
    rng = np.random.default_rng(seed)
    return listening(table(groups, 40, rng), attended, rng, gain, trial=seed)


def gains(decoder, trial):
    stream = decoder.stream(talkers=trial.talkers, steer=True)
    stream.push(trial.eeg, trial.streams)
    return stream.gains


def test_all_of_the_attended_conversation_is_raised_and_no_pair_is_preferred(decoder):
    def lead(decoder, attended, gain=0.4, count=6):
        found = [gains(decoder, scene(n, attended, gain=gain))[15:] for n in range(count)]
        return np.mean([own[:, [0, 2]].min(axis=1) - own[:, 1] for own in found])

    assert lead(decoder, {0, 2}) > 7.5 and lead(decoder, {1}) < -7.5
    assert lead(fitted(config=WITHOUT), {0, 2}) < 2
    assert abs(lead(decoder, {1}, gain=0, count=30)) < 0.4


@pytest.mark.parametrize("silent", [[0], [0, 1]], ids=["the attended talker", "everybody"])
def test_a_belief_outlasts_a_pause(decoder, silent):
    def after(decoder, seed):
        voices = syllables(2, 40, rng := np.random.default_rng(seed))
        voices[silent, 15 * RATE : 35 * RATE] = 0
        return decoder.decode(listening(voices, {0}, rng, 0.4)).probabilities[34, 0]

    earlier = fitted(config=WITHOUT, tracker="default:switch_every=30")
    now = fitted(tracker="default:switch_every=30")
    assert np.mean([after(now, n) for n in range(8)]) > 0.8
    assert np.mean([after(earlier, n) for n in range(8)]) < 0.7


def test_a_switch_to_the_other_is_followed_within_a_pause(decoder):
    voices = syllables(2, 40, rng := np.random.default_rng(0))
    voices[0, 15 * RATE :] = 0
    before, after = (listening(voices, {k}, rng, 0.4) for k in (0, 1))
    trial = replace(before, eeg=np.vstack([before.eeg[: 20 * RATE], after.eeg[20 * RATE :]]))
    assert decoder.decode(trial).decoded[[18, 30]].tolist() == [0, 1]


def test_nobody_is_raised_without_a_rival(decoder):
    assert not gains(decoder, scene(0, {0, 1}, [(0, 1)]))[15:].any()


@pytest.mark.parametrize(
    "settings", [{"hop": 0.3}, {"tracker": "default:lag=2"}, {"model": "ridge", "tracker": "ema"}]
)
def test_a_stream_decides_as_decode_does_whatever_the_pace_and_the_order(settings):
    own, trial, rng = fitted(**settings), scene(1, {0, 2}), np.random.default_rng(0)
    expected, stream = own.decode(trial), own.stream(talkers=3)
    signals = [trial.eeg, *trial.streams]
    cut = [np.split(s, np.sort(rng.integers(len(s), size=60))) for s in signals]
    parts = [stream.push(eeg, speech) for eeg, *speech in zip(*cut, strict=True)]
    found = Decisions.join([*parts, stream.finish()])
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)
    assert (found.groups == expected.groups).all() and found.conversations() == PAIR
    turned = own.decode(replace(trial, streams=trial.streams[::-1]))
    np.testing.assert_allclose(turned.probabilities[:, ::-1], expected.probabilities, atol=1e-5)
    early = own.decode(replace(trial, eeg=trial.eeg[: 20 * RATE]))[:15]
    np.testing.assert_allclose(early.probabilities, expected.probabilities[:15], atol=1e-5)


@pytest.mark.parametrize("lag", [0, 3])
@pytest.mark.parametrize("delays", [0, 5])
def test_a_pair_and_an_absent_talker_are_tracked_as_two_talkers_are(delays, lag, monkeypatch):
    monkeypatch.setattr("aadkit.trackers.likelihood.MOST_IMBALANCE", 1.0)
    shifted = np.random.default_rng(0).normal(0.3, 1, (40, max(delays, 1), 2)) + np.array([0.4, 0])

    def evidence(columns, **more):
        own = shifted[:, :, columns]
        series = np.arange(1, 41), own[:, delays // 2], np.ones(40, bool), np.full(40, -1)
        return Evidence(*series, shifted=own if delays else None, delay_step=0.02, **more)

    groups = np.array([[0, 1, 0, -1], [2, 1, 2, -1]])[np.arange(40) // 7 % 2]
    four = evidence([0, 1, 0, 1], groups=groups, speaking=1.0 * (groups >= 0))
    tracker = Calibrated(power=1, d_prime=0.6, d_prime_error=0.1, stages=2, lag=lag)
    found, expected = tracker.track(four), tracker.track(evidence([0, 1]))
    np.testing.assert_allclose(found.group_probabilities[:, :2], expected.probabilities, atol=4e-3)
    assert (found.decoded == np.where(expected.decoded, 1, groups[:, 0])).mean() > 0.95


def test_a_model_learns_from_whoever_speaks_in_an_attended_conversation():
    def trial(seed):  # the first talker of the pair says next to nothing
        rng = np.random.default_rng(seed)
        voices = syllables(3, 30, rng)
        voices[0, 2 * RATE :] = voices[2, : 2 * RATE] = 0
        return listening(voices, {0, 2}, rng, 0.4, conversation(voices, rng), trial=seed)

    assert aadkit.Decoder().fit([trial(n) for n in range(4)]).verdict.grade == "usable"


def test_a_decoder_without_conversations_is_stored_as_such(tmp_path):
    fitted(config=WITHOUT).save(tmp_path / "m.aad")
    assert aadkit.Decoder.load(tmp_path / "m.aad").decode(scene(0, {1})).groups is None

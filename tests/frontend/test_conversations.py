"""Planted turns are found without labels, and talkers who compete are never joined."""

import numpy as np
import pytest
from scenes import voices
from talking import RATE, conversation, listening, syllables, table

import aadkit
from aadkit.core.pauses import pauses_in
from aadkit.core.turns import ABSENT, together
from aadkit.frontend.speech.conversations import find_turns, turns_chain
from aadkit.frontend.stage import Chunk


def turns_in(streams, rate=RATE):
    return find_turns(aadkit.Trial(np.zeros((len(streams[0]), 1)), rate, list(streams), rate))


def planted(groups):
    own = {k: n for n, group in enumerate(groups) for k in group}
    return together(np.array([own[k] for k in sorted(own)]))


@pytest.mark.parametrize("floor", [{"noise": -np.inf}, {}, {"leak": -15}], ids=str)
@pytest.mark.parametrize("groups", [[(0, 2), (1,)], [(0, 3), (1, 2)], [(0, 1, 2), (3,)]], ids=str)
def test_planted_conversations_are_found(groups, floor):
    right = []
    for rng in map(np.random.default_rng, range(8)):
        found = together(turns_in(conversation(table(groups, 60, rng), rng, **floor)).groups)
        right.append((found[240:] == planted(groups)).all(axis=(1, 2)).mean())
    assert np.mean(right) > 0.9


FORMS = {
    "clean": lambda v, rng: conversation(v, rng),
    "noisy": lambda v, rng: conversation(v, rng, noise=-5),
    "barely separated": lambda v, rng: conversation(v, rng, leak=-3),
    "standardised": lambda v, rng: (v - v.mean()) / v.std(),
    "in dB": lambda v, rng: 20 * np.log10(conversation(v, rng)),
    "with an offset": lambda v, rng: v + 5,
    "white noise": lambda v, rng: rng.normal(size=v.shape),
    "constant": lambda v, rng: np.ones(v.shape),
}


@pytest.mark.parametrize("form", FORMS)
def test_talkers_who_compete_are_never_joined_and_hardly_seem_to_pause(form):
    rngs = map(np.random.default_rng, range(25))
    found = [turns_in(FORMS[form](syllables(3, 40, rng), rng)) for rng in rngs]
    assert all((together(turns.groups) == np.eye(3)).all() for turns in found)
    silent = sum(stop - start for turns in found for _, start, stop in pauses_in(turns))
    assert silent < 0.005 * 25 * 3 * 40


def test_a_pair_outlasts_a_silence_and_is_parted_soon_after_it_competes():
    rng = np.random.default_rng(0)
    parts = [table([(0, 1), (2,)], 40, rng), np.zeros((3, 30 * RATE)), syllables(3, 20, rng)]
    joined = together(turns_in(conversation(np.hstack(parts), rng)).groups)[:, 0, 1]
    assert joined[8 * 15 : 8 * 71].all() and not joined[8 * 78 :].any()


def test_pauses_are_timed_in_sound_whatever_its_level_and_clicks():
    sound = voices(30).T.copy()
    sound[0, 80000:160000] = 0
    sound[1, 40000] = 1e4
    sound += 1e-3 * np.random.default_rng(0).normal(size=sound.shape)
    ((talker, start, stop),) = pauses_in(turns_in(sound * [[1e-3], [50]], 8000))
    assert (talker, start, stop) == pytest.approx((0, 10, 20), abs=0.6)


def test_one_who_has_not_spoken_is_absent_until_they_do():
    rng = np.random.default_rng(1)
    three = syllables(3, 30, rng)
    three[2, : 20 * RATE] = 0
    groups = find_turns(listening(three, {0}, rng)).groups
    assert (groups[16:160, 2] == ABSENT).all() and (groups[184:] == np.arange(3)).all()


def test_chunks_change_nothing_and_hostile_samples_do_no_lasting_harm():
    rng = np.random.default_rng(2)
    streams = np.array(conversation(table([(0, 2), (1, 3)], 40, rng), rng)).T[:, :, None]
    streams[500:520, 1], streams[900, 2], streams[1200, 0] = np.nan, np.inf, 1e300
    whole, chain = (turns_chain(RATE, False, 4) for _ in range(2))
    expected = whole.process(Chunk.of(streams)).samples
    pieces = np.split(streams, np.sort(rng.integers(len(streams), size=200)))
    found = np.concatenate([chain.process(Chunk.of(piece)).samples for piece in pieces])
    np.testing.assert_array_equal(found, expected)
    assert (together(expected[-80:, :, 1]) == planted([(0, 2), (1, 3)])).all()


def test_one_loud_moment_in_noisy_streams_silences_nobody():
    rng = np.random.default_rng(3)
    streams = 1 + 0.6 * syllables(2, 150, rng)
    streams[0, 10 * RATE : 10 * RATE + 16] = 5
    turns = turns_in(streams)
    assert (turns.groups == np.arange(2)).all() and turns.speaking[8 * 71 :].all()

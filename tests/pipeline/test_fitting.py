"""A fit depends on what was asked for, and a refused one changes nothing."""

import logging
import threading
from dataclasses import replace

import numpy as np
import pytest
from planted import planted_trial, planted_trials

from aadkit import Decoder, InputError
from aadkit.store.cache import Cache
from aadkit.store.resumable import resumable_cache
from aadkit.trackers.rules import Window

TRIALS = planted_trials(3, seconds=8)


def scores(decoder):
    return decoder.evidence(TRIALS[0]).scores


@pytest.fixture(scope="module")
def prior():
    return Decoder(config={"frontend": {"band": [2, 6]}}).fit(planted_trials(3, seconds=6))


def test_a_refused_fit_changes_nothing(prior, tmp_path):
    decoder = Decoder().fit(TRIALS)
    decoder.save(tmp_path / "before")
    with pytest.raises(InputError, match="who is attended"):
        decoder.fit([replace(TRIALS[0], attended=None)], prior=prior)
    decoder.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()
    np.testing.assert_array_equal(scores(decoder), scores(Decoder().fit(TRIALS)))


def test_a_later_fit_forgets_the_prior(prior):
    decoder = Decoder("default").fit(TRIALS, prior=prior)
    assert decoder.parts.scorer.settings.frontend.band == (2, 6)
    np.testing.assert_array_equal(scores(decoder.fit(TRIALS)), scores(Decoder().fit(TRIALS)))


def test_a_loaded_decoder_keeps_its_settings_through_a_prior(prior, tmp_path):
    Decoder(window=2, hop=0.5, seed=7).fit(TRIALS).save(tmp_path / "m.aad")
    decoder = Decoder.load(tmp_path / "m.aad").fit(TRIALS, prior=prior)
    assert decoder.decode(TRIALS[0]).time[:3].tolist() == [2, 2.5, 3]
    assert decoder.parts.scorer.settings.seed == 7


def test_the_trials_say_how_many_talkers_there_are(prior):
    trial = planted_trial(0, talkers=3)
    stream = Decoder().fit([trial], prior=prior).stream()
    assert stream.push(trial.eeg, trial.streams).probabilities.shape == (20, 3)


def test_a_configs_tables_may_be_in_any_letter_case():
    config = {"models": {"Ridge": {"max_lag": 0.125}}, "trackers": {"HMM-lag": {"lag": 7}}}
    budget = Decoder("ridge", tracker="hmm-lag", config=config).fit(TRIALS).latency()
    assert (budget["lags"], budget["lookahead"]) == (0.125, 7)
    with pytest.raises(InputError, match="differ only in letter case"):
        Decoder(config={"models": {"Ridge": {}, "ridge": {}}})


@pytest.mark.slow
def test_the_trackers_evidence_is_held_out_under_the_protocol(caplog):
    class Witness(Window):
        accuracy: float = 0

        def fit(self, held_out, seed=0):
            hits = [e.scores.argmax(axis=1) == e.attended for e in held_out]
            return self.model_copy(update={"accuracy": np.mean(hits)})

    def held_out_accuracy(protocol):
        decoder = Decoder("ridge", tracker=Witness(), config={"protocol": protocol})
        return decoder.fit(trials).parts.tracker.accuracy

    # Each story's response is on its own channels, so only the same story teaches it.
    trials = [replace(t, stimulus=f"story{n % 2}") for n, t in enumerate(planted_trials(10))]
    for n, trial in enumerate(trials):
        trial.eeg[:, n % 2 :: 2] = planted_trial(n + 50, gain=0).eeg[:, :4]
        trial.eeg[:] *= 1 - 2 * (n % 2)
    assert held_out_accuracy("loto") > held_out_accuracy("loao") + 0.15
    with caplog.at_level(logging.WARNING, "aadkit"):
        assert held_out_accuracy("loso") == held_out_accuracy(None) == held_out_accuracy("loao")
    assert "cannot be split under protocol loso" in caplog.text
    with pytest.raises(InputError, match="no protocol 'laoa'"):
        Decoder(config={"protocol": "laoa"})


@pytest.mark.slow
def test_two_fits_with_one_output_never_lose_their_cache(cli, manifest, tmp_path):
    out = tmp_path / "m.aad"
    command = ("fit", manifest, "--subject", "S01", "--model", "ridge", "--out", out)
    second = threading.Thread(target=cli, args=command)
    with resumable_cache(out) as folder:
        Cache(folder).put("of the first", {"x": np.ones(3)})
        second.start()
        second.join(3)  # time enough to finish, if it did not wait
        assert Cache(folder).has("of the first") and not out.exists()
    second.join()
    assert list(tmp_path.iterdir()) == [out]

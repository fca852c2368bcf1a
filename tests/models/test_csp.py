"""Filter-bank CSP against MNE's, and on a planted side."""

from dataclasses import replace

import mne
import numpy as np
import pytest
from planted import accuracy, planted_trial
from sided import sided_trials

from aadkit import Decisions, Decoder, InputError
from aadkit.models.csp import FilterBank, spatial_filters
from aadkit.simulation import faults


@pytest.fixture(scope="module")
def decoder():
    return Decoder("csp").fit(sided_trials(0, [0, 1] * 3, side=2, rate=100))


def test_the_filters_are_those_of_mne():
    trials = sided_trials(0, [0, 1], seconds=30, side=2, fingerprint=0.3)
    bank, ends = FilterBank.of((8, 13), 64, 64), 64 * np.arange(1, 31)
    alpha = [next(bank(trial.eeg, ends))[1][0] for trial in trials]
    covariances = np.array([np.einsum("wtc,wtd->cd", own, own) for own in alpha])
    with mne.use_log_level("error"):
        peer = mne.decoding.CSP(4).fit(np.vstack(alpha).swapaxes(1, 2), np.repeat([0, 1], 30))
    ours, theirs = spatial_filters(covariances, 4, 1e-6).T, peer.filters_[:4]
    cosines = (ours * theirs).sum(axis=1) / np.prod(np.linalg.norm([ours, theirs], axis=2), axis=0)
    np.testing.assert_allclose(np.abs(cosines), 1, atol=1e-3)


def test_each_band_holds_its_own_frequencies_and_none_lies_past_nyquist():
    bank, time = FilterBank.of((4, 8, 13, 40, 60), 64, 64), np.arange(64) / 64
    ((_, bands),) = bank(np.sin(2 * np.pi * np.outer(time, [6, 10, 25])), np.array([64]))
    power = np.array([np.square(band[0]).sum(axis=0) for band in bands])
    np.testing.assert_allclose(power / power.sum(axis=0), np.eye(3), atol=0.04)
    with pytest.raises(InputError, match="No band of csp from 40 to 60 Hz"):
        Decoder("csp:edges=40+60").fit(sided_trials(0, [0, 1]))


@pytest.mark.parametrize(("channels", "talkers", "side"), [(2, 2, 2), (9, 3, 2), (32, 2, 15)])
def test_it_finds_the_side(channels, talkers, side):
    labels = [*range(talkers)] * 4
    trials = sided_trials(1, labels, side=side, channels=channels, talkers=talkers)
    fitted = Decoder("csp", tracker="window").fit(trials[:-talkers])
    assert accuracy(fitted, trials[-talkers:]) > 0.85 and fitted.verdict.grade == "usable"
    unlabelled = replace(trials[-1], attended=None, streams=None)
    assert fitted.decode(unlabelled).probabilities.shape == (10, talkers)


def test_it_is_at_chance_on_meaningless_labels():
    trials = sided_trials(2, [0, 1] * 4, seconds=40)
    assert abs(accuracy(Decoder("csp", tracker="window").fit(trials[:4]), trials[4:]) - 0.5) < 0.1


def test_the_side_survives_faults_and_any_unit(decoder):
    trials = sided_trials(3, [0, 1], seconds=20, side=2, rate=100)
    spoiled = [faults.blinking(faults.flat(replace(t, bads=["2"]), [6], 5, 9)) for t in trials]
    assert accuracy(decoder, [replace(t, eeg=1e-6 * t.eeg) for t in spoiled]) > 0.85


def test_it_needs_no_reference():
    rng, trials = np.random.default_rng(0), sided_trials(1, [0, 1] * 4, side=2)
    # Without electrodes that see neither source, the two sides would be mirror images.
    wider = [np.hstack([t.eeg, rng.standard_normal((640, 4))]) for t in trials]
    apart = [
        replace(t, eeg=eeg + 20 * rng.standard_normal((640, 1)), channels=())
        for t, eeg in zip(trials, wider, strict=True)
    ]
    assert accuracy(Decoder("csp", tracker="window").fit(apart[:6]), apart[6:]) > 0.8


def test_electrodes_are_chosen_from_both_sides_whatever_the_streams():
    sound = planted_trial(0, seconds=10).streams
    trials = [replace(t, streams=sound) for t in sided_trials(0, [0, 1] * 4, side=2)]
    fitted = Decoder("csp", electrodes=2).fit(trials[:6])
    assert sorted(int(name) > 4 for name in fitted.channels) == [False, True]
    assert accuracy(fitted, trials[6:]) > 0.85


def test_it_is_saved_and_streams_without_speech(decoder, tmp_path):
    (trial,) = sided_trials(4, [1], side=0.5, rate=100)
    decoder.save(tmp_path / "m.aad")
    stream = Decoder.load(tmp_path / "m.aad").stream()
    parts = [stream.push(chunk) for chunk in np.split(trial.eeg, [1, 1, 130, 137, 700])]
    found = Decisions.join([*parts, stream.finish()]).probabilities
    np.testing.assert_allclose(found, decoder.decode(trial).probabilities, atol=1e-5)
    assert len(found) == 10 and np.isfinite(list(decoder.latency().values())).all()


def test_streams_change_nothing_but_must_be_as_many_as_the_classes(decoder):
    heard = planted_trial(0, seconds=5, rate=100)
    alone = decoder.evidence(replace(heard, streams=None)).scores
    np.testing.assert_array_equal(decoder.evidence(heard).scores, alone)
    with pytest.raises(InputError, match="among 2 talkers"):
        decoder.decode(planted_trial(0, seconds=5, rate=100, talkers=3))


def test_labels_that_cannot_teach_are_refused():
    with pytest.raises(InputError, match="Every training window attends talker 1"):
        Decoder("csp").fit(sided_trials(0, [0, 0]))
    with pytest.raises(InputError, match="count up to talker 5, and none names talker 2"):
        Decoder("csp").fit(sided_trials(0, [0, 4]))

import json
import pickle
from dataclasses import replace

import mne
import numpy as np
import pytest
from planted import planted_trial, planted_trials

import aadkit
from aadkit import Decoder, InputError, Trial
from aadkit.store.arrays import read_arrays, write_arrays

NAMES = ["Fz", "Cz", "Pz", "Oz", "T7", "T8", "C3", "C4"]


@pytest.fixture(scope="module")
def decoder():
    return Decoder("ridge").fit(planted_trials(4, channels=8)[:3])


@pytest.mark.parametrize("model", ["default", "ridge", "escnet"])
def test_samples_after_a_time_change_no_decision_up_to_it(manifest, model):
    trials = aadkit.load(manifest)
    fitted, trial = Decoder(model, epochs=1, hop=0.3).fit(trials[1:3]), trials[0]
    rng = np.random.default_rng(0)

    def scramble(samples, rate):
        later = (np.arange(len(samples)) / rate > 7.3)[:, None]
        return np.where(later, 100 * rng.standard_normal(samples.shape), samples)

    changed = replace(
        trial,
        eeg=scramble(trial.eeg, trial.eeg_rate),
        streams=[scramble(stream, trial.stream_rate) for stream in trial.streams],
    )
    before, after = fitted.decode(trial), fitted.decode(changed)
    early = before.time <= 7.3
    np.testing.assert_allclose(after.probabilities[early], before.probabilities[early], atol=1e-7)
    assert not np.allclose(after.probabilities[~early], before.probabilities[~early])
    assert before.lookahead == 0


def test_looking_ahead_is_marked():
    trials = planted_trials(2)
    lagged = Decoder("ridge", tracker="hmm-lag:lag=3").fit(trials)
    assert lagged.decode(trials[0]).lookahead == 3
    assert Decoder("ridge", config={"frontend": {"zero_phase": True}}).lookahead == np.inf


def test_channels_are_matched_by_name():
    trials = [replace(trial, channels=NAMES) for trial in planted_trials(3)]
    fitted, trial = Decoder("ridge").fit(trials), trials[0]
    other = replace(
        trial,
        eeg=np.column_stack([trial.eeg[:, ::-1], trial.streams[1]]),
        channels=[*(name.upper() for name in NAMES[::-1]), "EXG1"],
    )
    np.testing.assert_allclose(
        fitted.decode(other).probabilities, fitted.decode(trial).probabilities
    )
    with pytest.raises(InputError, match=r"lacks 5 of the model's 8 channels \(.*C4\)"):
        fitted.decode(replace(trial, eeg=trial.eeg[:, :3], channels=NAMES[:3]))


def test_other_streams_than_in_training_are_refused(decoder):
    trial = planted_trial(0)
    with pytest.raises(InputError, match="3 feature"):
        decoder.decode(replace(trial, streams=[np.tile(s, 3) for s in trial.streams]))


def test_an_mne_raw_gives_the_same_trial_as_arrays():
    trial = planted_trial(0)
    info = mne.create_info([*NAMES, "STI"], 64, ["eeg"] * 8 + ["stim"])
    samples = np.pad(trial.eeg, ((128, 64), (0, 1))).T * 1e-6
    found = Trial.from_raw(
        mne.io.RawArray(samples, info, verbose="error"), trial.streams, 64, start=2
    )
    np.testing.assert_allclose(found.eeg, trial.eeg)
    assert list(found.channels) == NAMES


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"attended": 2}, "count from 0 to 1"),
        ({"attended": "left"}, "talker's index"),
        ({"eeg": np.ones((8, 1280))}, "transpose"),
        ({"streams": [np.ones(1280)], "attended": 1}, "count from 0 to 0"),
        ({"eeg_rate": 0}, "rate in Hz"),
    ],
)
def test_a_malformed_trial_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        replace(planted_trial(0), **change)


def test_other_files_are_not_taken_for_models(decoder, tmp_path):
    path = tmp_path / "model.aad"
    decoder.save(path)
    arrays, header = read_arrays(path)
    assert json.dumps(header["format_version"]) == "3"
    whole = path.read_bytes()
    for content in (b"", whole[:-9], pickle.dumps(header)):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"model\.aad cannot be read"):
            Decoder.load(path)
    for version, message in [(99, "Upgrade aadkit"), (None, "is damaged")]:
        write_arrays(path, arrays, header | {"format_version": version})
        with pytest.raises(InputError, match=message):
            Decoder.load(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "rigde"}, "Choose one of: default, ridge"),
        ({"model": "ridge", "objective": "crf"}, "closed form"),
        ({"model": "ridge:lag=1"}, "no setting 'lag'"),
        ({"tracker": "hmm:rate=-1"}, "greater than 0"),
        ({"config": {"frontend": {"band": [1, 90]}}}, "below half the rate"),
    ],
)
def test_wrong_settings_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Decoder(**arguments)

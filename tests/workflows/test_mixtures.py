"""From a manifest's microphones to decisions and steered sound."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from scenes import in_room, voices

import aadkit
from aadkit.audio.gain import GainSettings
from aadkit.audio.offline import benefit, render_trial
from aadkit.audio.separation.crosstalk import separation_summary

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("few_draws")]
STREAMS = ["stream_1", "stream_2"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    size = {"subjects": 1, "trials": 3, "duration": 20, "channels": 8, "switch_every": 15}
    manifest = aadkit.simulate(folder, **size, strength=12, room=0.2, places=(-50, 30))
    aadkit.Decoder().fit(aadkit.load(manifest, sound="streams")[1:]).save(folder / "clean.aad")
    return manifest


def edited(study, drop=(), rows=1, **cells):
    table = pd.read_csv(study, dtype=str)[:rows].drop(columns=list(drop)).assign(**cells)
    table.to_csv(study.with_name("edited.csv"), index=False)
    return study.with_name("edited.csv")


def test_evaluate_compares_both_kinds_of_sound_and_scores_the_separation(cli, study, tmp_path):
    both = ["--sound", "streams", "--sound", "mixture"]
    assert "Gain in SIR" in cli("evaluate", study, *both, "--out", tmp_path, "--jobs", 1, "-v")
    results = aadkit.Results.load(tmp_path)
    assert [name.split(":")[0] for name in results.summary["method"]] == ["streams", "mixture"]
    assert (results.summary["accuracy"] > 0.8).all()
    assert "separation" not in set(results.table("findings")["kind"])
    rows = results.table("separation")
    assert len(rows) == 6 and (rows["sir_gain_db"] > 5).all() and len(results.design.trials) == 3
    assert rows["direction"].tolist() == pytest.approx([-50, 30] * 3, abs=8)


def test_a_decoder_of_clean_talkers_steers_microphones_alone_in_stereo(cli, study, tmp_path):
    alone, model = edited(study, STREAMS), study.with_name("clean.aad")
    assert "unknown without the clean" in cli("steer", model, alone, "--out", tmp_path)
    row = pd.read_csv(tmp_path / "steering.csv").iloc[0]
    plain, steered = (soundfile.read(tmp_path / row[kind])[0] for kind in ("mixture", "steered"))
    assert (
        plain.shape == steered.shape == (160000, 2) and (steered - plain).std() > 0.2 * plain.std()
    )
    assert steered.std() == pytest.approx(plain.std(), rel=0.1)
    decoder, clean = aadkit.Decoder.load(model), aadkit.load(study, sound="streams")[0]
    best = benefit(clean, (), *render_trial(clean, decoder.decode(clean), 1.0, GainSettings())[2:])
    assert row["attended_gain_db"] > 0.7 * best["benefit_db"] > 3 and np.isnan(row["benefit_db"])


def test_the_benefit_is_what_the_talkers_own_sound_gained():
    images, times = in_room(voices(16), [-40, 40]), np.arange(0.005, 16, 0.01)
    leaky = np.einsum("ij,tje->tie", [[0.8, 0.3], [0.2, 0.7]], images)
    found = aadkit.separate(images.sum(axis=1)[:9], 8000)
    found = replace(
        found, talker_source=leaky, mixture_source=images.sum(axis=1), references=voices(16)
    )
    found = replace(found, gated=leaky[..., 0])
    trial, factor = aadkit.Trial(np.zeros((1024, 2)), 64, attended=0, separated=found), 10**0.45
    expected = 20 * np.log10((0.8 * factor + 0.2) / (0.3 * factor + 0.7))
    measured = benefit(trial, (), times, np.tile([9.0, 0], (len(times), 1)))
    assert measured["benefit_db"] == pytest.approx(expected, abs=0.3)
    gains = [row["sir_gain_db"] for row in separation_summary(found)]
    assert gains == pytest.approx(20 * np.log10([0.8 / 0.3, 0.7 / 0.2]), abs=0.5)
    assert "sir_gain_db" not in separation_summary(replace(found, references=voices(16, seed=1)))[0]


@pytest.mark.parametrize("kind", ["mixture", "streams"])
def test_a_stream_gives_the_sound_of_steer_whatever_its_chunks(study, kind):
    decoder = aadkit.Decoder.load(study.with_name("clean.aad"))
    trial = aadkit.load(edited(study, duration=8), sound=kind)[0]
    if trial.separated:  # quieter, since a file is scaled where a stream would be limited
        quiet = aadkit.separate(trial.separated.mixture / 4, 8000)
        trial = replace(trial, separated=quiet, streams=quiet.streams)
    else:
        trial = replace(trial, streams=[stream / 4 for stream in trial.streams])
    sound = trial.separated.mixture if trial.separated else np.hstack(trial.streams)
    stream = decoder.stream(microphones=2) if trial.separated else decoder.stream(places=(-50, 30))
    heard, gains, cuts = [], [], np.array([0, 3, 4, 30, 31, 70, 127])  # sixteenths of a second
    for eeg, chunk in zip(np.split(trial.eeg, 8 * cuts), np.split(sound, 500 * cuts), strict=True):
        stream.push(eeg, chunk if trial.separated else list(chunk.T))
        heard.append(stream.sound)
        gains.append(stream.gains)
    rendering = render_trial(trial, decoder.decode(trial), decoder.hop, GainSettings())
    reached = rendering.gains[199::100]  # just before each next decision
    np.testing.assert_allclose(np.concatenate(gains)[:-1], reached, atol=0.05)
    heard, expected = np.concatenate(heard)[8000:], rendering.steered[8000:]
    assert reached.max() > 5 and heard.shape == (56000, 2)
    assert np.corrcoef(heard.ravel(), expected.ravel())[0, 1] > 0.999


def test_a_later_part_of_a_mixture_is_already_separated(study):
    trial = aadkit.load(edited(study, stream_start=12, eeg_start=12, duration=4, attended=1))[0]
    assert trial.duration == 4 and trial.separated.scene["separated"].all()
    assert separation_summary(trial.separated)[0]["sir_gain_db"] > 6


def test_clean_streams_in_the_wrong_order_are_pointed_out(cli, study):
    row = pd.read_csv(study).iloc[0]
    swapped = edited(study, stream_1=row["stream_2"], stream_2=row["stream_1"])
    assert "from left to right" in cli("inspect", swapped)


@pytest.mark.parametrize(
    ("drop", "cells", "options", "cause"),
    [
        (STREAMS, {"mixture": "audio/story01_talker1.wav"}, {}, "column mixture.*mono"),
        (STREAMS, {"attended": 3}, {}, "2 microphones for 3 talkers"),
        (STREAMS, {"talkers": 2, "attended": 3}, {}, "column attended"),
        (STREAMS, {}, {"sound": "streams"}, "has no streams"),
        ([], {"talkers": 3}, {}, "column talkers"),
        (["mixture"], {"place_2": ""}, {}, "column place_2"),
        (["mixture"], {"place_2": 270}, {}, "column place_2"),
    ],
)
def test_mistakes_name_their_column(study, drop, cells, options, cause):
    with pytest.raises(aadkit.InputError, match=cause):
        aadkit.load(edited(study, drop, **cells), **options)[0]


def test_the_simulated_listener_follows_the_users_own_speech(tmp_path):
    files = [tmp_path / "anna.wav", tmp_path / "ben.flac"]
    for path, wave in zip(files, voices(40, seed=3).T, strict=True):
        soundfile.write(path, wave, 8000)
    size = {"subjects": 1, "trials": 2, "channels": 8, "strength": 12, "speech": files}
    trials = aadkit.load(aadkit.simulate(tmp_path / "study", **size, duration=20))
    assert np.corrcoef(trials[1].streams[1][:, 0], voices(40, seed=3)[160000:, 1])[0, 1] > 0.999
    evidence = aadkit.Decoder(tracker="window").fit(trials[:1]).evidence(trials[1])
    assert np.mean(evidence.scores.argmax(axis=1) == evidence.attended) > 0.8
    with pytest.raises(aadkit.InputError, match=r"anna\.wav has 40\.0 s"):
        aadkit.simulate(tmp_path / "study", **size, duration=21)

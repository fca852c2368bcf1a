"""Speech features: the built-in ones, and users' own."""

import math
from dataclasses import replace

import numpy as np
import pytest
from planted import accuracy, planted_trial, planted_trials
from processing import frontend_for
from scipy import signal

import aadkit
from aadkit import Decisions, Decoder, InputError, Stage
from aadkit.frontend.speech import FEATURES
from aadkit.frontend.speech.gammatone import centre_frequencies
from aadkit.frontend.speech.mel import Mel
from aadkit.frontend.speech.onsets import Onsets
from aadkit.frontend.stage import Chunk

CAUSAL = [name for name in FEATURES if not FEATURES[name].lookahead]


def audio_trial(seed):
    trial, rng = planted_trial(seed, seconds=12), np.random.default_rng(seed)
    sounds = [np.repeat(s[:, 0], 125) * rng.standard_normal(96000) for s in trial.streams]
    return replace(trial, streams=sounds, stream_rate=8000, audio=True)


@pytest.mark.parametrize("name", FEATURES)
def test_a_feature_looks_as_far_ahead_as_its_stages_say(name):
    stages = frontend_for(audio_trial(0), speech=name).speech_chains(64, 8000).whole.stages
    assert sum(stage.lookahead for stage in stages) == FEATURES[name].lookahead


def assert_streams_as_it_decodes(decoder, trial):
    stream = decoder.stream()
    pieces = [np.array_split(series, 53) for series in (trial.eeg, *trial.streams)]
    parts = [stream.push(eeg, speech) for eeg, *speech in zip(*pieces, strict=True)]
    expected = decoder.decode(trial).probabilities
    np.testing.assert_allclose(Decisions.join(parts).probabilities, expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", CAUSAL)
def test_it_decodes_streams_and_is_saved(name, tmp_path):
    Decoder("ridge", speech=name).fit(map(audio_trial, range(3))).save(tmp_path / "m.aad")
    decoder = Decoder.load(tmp_path / "m.aad")
    assert accuracy(decoder, map(audio_trial, range(5, 8))) > 0.8
    trial = audio_trial(9)
    trial.streams[0][round(2.1 * trial.stream_rate) : round(2.9 * trial.stream_rate)] = np.nan
    assert decoder.decode(trial).valid.tolist().count(False) == 1
    assert_streams_as_it_decodes(decoder, trial)


def test_mel_equals_the_filter_bank_of_transformers():
    audio_utils = pytest.importorskip("transformers.audio_utils")
    sound = np.random.default_rng(0).standard_normal(8000)
    bank = audio_utils.mel_filter_bank(201, 16, 50, 4000, 16000, mel_scale="htk")
    spectra = signal.spectrogram(
        np.pad(sound, (399, 0)), 16000, "hann", 400, 336, detrend=False, scaling="spectrum"
    )[2]
    expected = (spectra.T / 2 @ bank) ** 0.3  # SciPy doubles the power of a one-sided spectrum
    np.testing.assert_allclose(Mel(16000)(sound[:, None]), expected, rtol=1e-4)


def test_gammatone_has_a_band_for_each_filter():
    time = np.arange(32000) / 8000
    tones = [np.sin(2 * np.pi * centre_frequencies()[band] * time) for band in (2, 11)]
    streams = [tone * (1.1 + np.sin(2 * np.pi * 4 * time)) for tone in tones]
    trial = replace(audio_trial(0), streams=streams)
    speech = frontend_for(trial, speech="gammatone", scaling="none").run(trial).speech
    assert speech.shape[2] == 15 and speech[64:].std(axis=0).argmax(axis=1).tolist() == [2, 11]


def test_onsets_answer_a_step_as_their_description_says():
    stage, rate = Onsets(64, active_level=False), 64
    envelope = np.repeat([5.0, 15.0], [600 * rate, 60 * rate])[:, None]
    found, told = stage.process(Chunk.of(envelope)).samples, stage.describe()
    before, at, after = found[600 * rate - 1], found[600 * rate], found[600 * rate :]
    np.testing.assert_allclose(before, [1, 1 / 1.3, math.log(1.1), 0, 0, 0], atol=1e-9)
    steps = [2, 2 / 1.3, math.log(3.1 / 1.1)]
    np.testing.assert_allclose(at, [3, 3 / 1.3, math.log(3.1), *steps], rtol=0.003)
    assert after[round(told["seconds"] * rate), 0] == pytest.approx(3 / (3 - 2 / math.e), rel=0.002)
    adapted = after[round(told["adaptation_seconds"] * rate), 1]
    assert adapted == pytest.approx(3 / (0.3 + 3 - 2 / math.e), rel=0.03)


def loudness(sound, rate):
    """Each block's level, which is known only at the block's end."""
    return np.abs(sound[: len(sound) // 160 * 160]).reshape(-1, 160).mean(axis=1), rate / 160


class Rectified(Stage):
    lookahead = 0

    def __call__(self, chunk):
        return np.abs(chunk)


def test_a_function_is_marked_as_looking_ahead_and_must_be_given_again(tmp_path):
    trials = list(map(audio_trial, range(4)))
    decoder = Decoder("ridge", speech=loudness).fit(trials[:3])
    assert accuracy(decoder, trials[3:]) > 0.8 and decoder.decode(trials[3]).lookahead == np.inf
    with pytest.raises(InputError, match="function of the whole sound"):
        decoder.stream()
    decoder.save(path := tmp_path / "m.aad")
    found = Decoder.load(path, speech=loudness).decode(trials[3]).probabilities
    np.testing.assert_allclose(found, decoder.decode(trials[3]).probabilities)
    with pytest.raises(InputError, match="loudness, is your own"):
        Decoder.load(path)
    with pytest.raises(InputError, match="not custom Rectified"):
        Decoder.load(path, speech=Rectified)


@pytest.mark.slow
def test_results_keep_the_mark_when_trackers_are_added(cli, tmp_path):
    results = aadkit.evaluate(map(audio_trial, range(3)), tmp_path, speech=loudness, controls=False)
    assert any("later samples" in warning for warning in results.warnings)
    cli("report", tmp_path, "--tracker", "ema")
    assert aadkit.Results.load(tmp_path).summary["lookahead"].tolist() == [np.inf] * 2


def test_a_causal_stage_streams_adapts_and_is_described(tmp_path):
    decoder = Decoder(speech=Rectified).fit(map(audio_trial, range(3)))
    assert decoder.lookahead == 0 and accuracy(decoder.adapting(), [audio_trial(9)]) > 0.8
    assert_streams_as_it_decodes(decoder, audio_trial(9))
    stages = aadkit.export_onnx(decoder, tmp_path / "m.onnx")["frontend"]["speech"]
    assert [stage["stage"] for stage in stages] == ["Rectified", "resample", "filter", "scale"]


def test_a_slower_feature_stays_aligned_with_the_eeg():
    def halved(envelope, rate):
        return envelope[::2], rate / 2

    decoder = Decoder("ridge", speech=halved).fit(planted_trials(4, lag=0.125))
    assert np.linalg.norm(decoder.parts.scorer.model.pattern, axis=1).argmax() == 8


def test_changed_code_is_never_served_from_a_cache(tmp_path):
    def scores(sign):
        decoder = Decoder("ridge", speech=lambda envelope, rate: envelope**sign)
        return decoder.fit(trials, cache=tmp_path).parts.scorer.model.pattern

    trials = planted_trials(2)
    assert np.corrcoef(scores(1).ravel(), scores(-1).ravel())[0, 1] < -0.9


def claimed(function, lookahead=0):
    function.lookahead = lookahead
    return function


class Forgetful(Rectified):
    def __call__(self, chunk):
        return np.cumsum(chunk, axis=0)


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (claimed(lambda x, rate: np.abs(signal.hilbert(x))), "depends on later sound"),
        (claimed(lambda x, rate: np.roll(x, -800), 0.05), "depends on later sound"),
        (Forgetful, "size of the chunks"),
        (lambda x, rate: x[::100], "with their exact rate"),
        (lambda x, rate: (np.ones((3, len(x) // 100)), rate / 100), r"\(time, feature\)"),
        (lambda x, rate: (x[::62], 128), "drifts from the sound"),
        (lambda x, rate: np.full(len(x), -np.inf), "only NaN or infinity"),
        (lambda x, rate: None, r"\(time, feature\)"),
        (Rectified(8000), "subclass of aadkit.Stage itself"),
        ("mfcc", "Choose one of: envelope"),
    ],
)
def test_a_feature_that_does_not_do_what_it_says_is_refused(feature, message):
    with pytest.raises(InputError, match=message):
        Decoder("ridge", speech=feature).fit([audio_trial(0)])


def test_a_function_that_says_it_is_causal_is_not_marked():
    decoder = Decoder("ridge", speech=claimed(lambda x, rate: np.abs(x))).fit([audio_trial(0)])
    assert decoder.decode(audio_trial(1)).lookahead == 0


def test_silences_do_not_make_a_talker_seem_louder():
    envelope = np.tile(np.repeat([1.0, 0], 5 * 64), 12)[:, None]
    plain, active = (Onsets(64, on).process(Chunk.of(envelope)).samples for on in (False, True))
    assert plain[-400, 0] == pytest.approx(2, rel=0.1) and active[-400, 0] < 1.6

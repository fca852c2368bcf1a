import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from marks import slow_but
from planted import planted_trial, planted_trials, small_decoder
from scipy import signal

import aadkit
from aadkit import Decoder, Trial, export_onnx
from aadkit.core.errors import InputError
from aadkit.models import MODELS

LINEAR = ("default", "ridge", "cca")
SHORT = {"lstm": 0.1875, "attn-gru": 0.0625, "multiband": 0.125}  # torch traces each step of these


def read_description(out):
    return json.loads(Path(f"{out}.json").read_text(), parse_constant=pytest.fail)


def run_exported(out, eeg, speech, times):
    """Cut windows as the description says, and score them."""
    described = read_description(out)
    grid, rate = described["windows"], described["frontend"]["rate"]
    length = grid["context"] + grid["samples"]
    eeg, speech = (np.concatenate([np.zeros((length, *a.shape[1:])), a]) for a in (eeg, speech))
    ends = np.floor(times * rate + 1e-6).astype(int)
    feed = {
        "eeg": np.float32([eeg[end : end + length] for end in ends]),
        "speech": np.float32([speech[end : end + length].swapaxes(0, 1) for end in ends]),
    }
    return onnxruntime.InferenceSession(out).run(None, feed)


def test_csp_is_refused(tmp_path):
    decoder = Decoder("csp", tracker="window").fit(planted_trials(3, seconds=8))
    with pytest.raises(InputError, match="csp cannot be exported"):
        export_onnx(decoder, tmp_path / "scorer.onnx")


@pytest.mark.parametrize("name", slow_but(LINEAR, [name for name in MODELS if name != "csp"]))
def test_onnx_runtime_gives_the_evidence_of_every_model(name, tmp_path):
    window = SHORT.get(name, 1.0)
    decoder = small_decoder(name, tracker="hmm", epochs=1, window=window, hop=window / 2)
    decoder.fit(planted_trials(3, seconds=8 * window, talkers=3))
    out = tmp_path / "scorer.onnx"
    export_onnx(decoder, out)
    trial = planted_trial(9, seconds=6, talkers=3)
    signals, evidence = decoder.parts.scorer.frontend.run(trial), decoder.evidence(trial)
    scores, *embedding = run_exported(out, signals.eeg, signals.speech, evidence.time)
    np.testing.assert_allclose(scores, evidence.scores, atol=2e-5)
    assert len(embedding) == (evidence.embedding is not None)
    if embedding:
        np.testing.assert_allclose(embedding[0], evidence.embedding, atol=2e-5)
    assert {path.name for path in tmp_path.iterdir()} == {"scorer.onnx", "scorer.onnx.json"}
    for private in (str(Path(aadkit.__file__).parent), "site-packages", "stack_trace"):
        assert private.encode() not in out.read_bytes()


def running_mean(x, seconds, rate):
    weights = np.tril(np.exp(-np.abs(np.subtract.outer(*[np.arange(len(x))] * 2)) / rate / seconds))
    return weights @ x / weights.sum(axis=1, keepdims=True)


def usual_in(stage, means, moving, settled):
    loud = np.quantile(means, stage["quantile"], method="higher")
    if not len(smaller := means[moving & (means < loud / stage["noisy"])]):
        return loud
    quiet = np.quantile(smaller, stage["quantile"], method="lower")
    away = np.abs(np.log(np.divide.outer([quiet, loud], stage["units"]))).min(axis=1)
    familiar = tuple(settled & (away < np.log(stage["same_gain"])))
    share = len(smaller) / moving.sum()
    believed = {(True, False): True, (True, True): share > 0.5, (False, False): share >= 0.5}
    return quiet if believed.get(familiar) else loud


def failing(stage, x, rate):
    """(time, channel) by the rule for noise. No channel here is flat."""
    high = signal.butter(1, stage["swing_above"], "highpass", fs=rate)
    noisy = sudden = False
    measures = np.abs([np.diff(x, axis=0, prepend=x[:1]), signal.lfilter(*high, x, 0)])
    for size in measures / np.array(stage["sizes"])[:, None]:
        lately = running_mean(size, stage["seconds"], rate)
        settled = np.cumsum(measures[0].any(axis=1)) >= stage["settled"] * rate
        rows = zip(lately, measures[0] > 0, settled, strict=True)
        most = stage["noisy"] * np.array([usual_in(stage, *row) for row in rows])
        noisy |= lately > most[:, None]
        sudden |= size > stage["at_once"] * most[:, None]
    return noisy | (sudden & (sudden.mean(axis=1, keepdims=True) <= 1 - stage["quantile"]))


def follow(stage, x, frontend):
    """One stage of the front end, from its description alone."""
    rate, kind = frontend["rate"], stage["stage"]
    if kind == "gaps":
        return x - x[0]
    if kind == "electrodes":
        frontend["failing"] = failing(stage, x, rate)
        return x
    if kind == "rebuild":
        (precision,), x = np.array(stage["precision"]), x.copy()
        for row, f in zip(x, frontend["failing"], strict=True):
            row[f] = -np.linalg.solve(precision[f][:, f], precision[f][:, ~f] @ row[~f])
        return x
    if kind == "blinks":
        (precision,) = next(s["precision"] for s in frontend["eeg"] if s["stage"] == "rebuild")
        distance = np.sqrt(np.sum(x @ precision * x, axis=1, keepdims=True))
        usual = running_mean(distance, stage["seconds"], rate)
        signs = [[np.sign(max(row - row.mean(), key=abs))] for row in x]
        outliers = x * signs * distance * (distance > stage["outlier"] * usual)
        a = running_mean(outliers, stage["seconds"], rate)
        above, below = (np.sum(a @ precision * y, axis=1, keepdims=True) for y in (x, a))
        return x - a * above / (below + (stage["excess"] * usual**2 / x.shape[1]) ** 2 + 1e-300)
    if kind == "centre":
        return x - running_mean(x, stage["seconds"], rate)
    if kind == "reference":
        used = np.isin(frontend["channels"], stage["channels"])
        return x - x[:, used].mean(axis=1, keepdims=True)
    if kind == "gammatone":
        parts = [signal.lfilter(taps[::-1], 1, x[:, 0]) for taps in np.transpose(stage["taps"])]
        magnitudes = np.hypot(*np.split(np.array(parts), 2)).T[:: stage["step"]]
        return magnitudes ** stage["exponent"] @ stage["sums"]
    if kind == "resample":
        rows, step = [], stage["rate_in"] / stage["rate_out"]
        for n in range(round(len(x) / step)):
            newest, phase = divmod(round(n * step * stage["phases"]), stage["phases"])
            kernel = stage["kernels"][str(phase)]
            rows.append(kernel @ x[np.maximum(np.arange(1 - len(kernel), 1) + newest, 0)])
        return np.array(rows)
    if kind == "filter":
        (sections,) = stage["sections"]
        start = signal.sosfilt_zi(sections)[:, :, None] * x[0]
        return signal.sosfilt(sections, x, axis=0, zi=start)[0]
    if kind == "mel":
        taper, step = np.array(stage["taper"]), stage["step"]
        sound = np.pad(x[:, 0], (len(taper) - 1, 0))
        spectra = [np.fft.rfft(taper * sound[n : n + len(taper)]) for n in range(0, len(x), step)]
        return np.sqrt(np.abs(spectra) ** 2 @ stage["weights"]) ** stage["exponent"]
    assert kind == "scale"
    size = np.abs(x).mean(axis=1, keepdims=True) if stage["pooled"] else np.abs(x)
    spread = stage["factor"] * running_mean(size, stage["seconds"], rate)
    return np.clip(x / np.where(spread > 0, spread, np.inf), -stage["clip"], stage["clip"])


def audio_trial(seed):
    base, rng = planted_trial(seed, seconds=6, rate=250), np.random.default_rng(seed)
    sounds = [np.repeat(s[:, 0], 32) * rng.standard_normal(48000) for s in base.streams]
    base.eeg[:, 0] *= 6
    base.eeg[800:1300, 4:] *= 20 if seed == 7 else 1
    return Trial(base.eeg, 250, sounds, 8000, [(0, seed % 2)], trial=str(seed))


@pytest.mark.slow
@pytest.mark.parametrize("speech", ["envelope", "gammatone", "mel"])
def test_the_description_is_enough_to_get_from_raw_signals_to_scores(speech, tmp_path):
    decoder = Decoder(speech=speech).fit([audio_trial(seed) for seed in range(3)])
    out, trial = tmp_path / "scorer.onnx", audio_trial(7)
    export_onnx(decoder, out)
    frontend = read_description(out)["frontend"]
    assert frontend["streams_are_audio"]

    def chain(kind, x):
        for stage in frontend[kind]:
            x = follow(stage, x.astype(float), frontend)
        return x

    speech = np.stack([chain("speech", stream) for stream in trial.streams], axis=1)
    evidence = decoder.evidence(trial)
    (scores,) = run_exported(out, chain("eeg", trial.eeg), speech, evidence.time)
    np.testing.assert_allclose(scores, evidence.scores, atol=1e-4)


@pytest.fixture
def model_file(tmp_path):
    decoder = Decoder("ridge:max_lag=0.25", tracker="hmm-offline", hop=0.5)
    decoder.fit(planted_trials(3, seconds=8)).save(tmp_path / "listener.aad")
    return tmp_path / "listener.aad"


def test_the_command_counts_the_filters_and_survives_an_endless_latency(model_file, cli):
    printed = cli("export", model_file)
    described = read_description(model_file.with_suffix(".onnx"))
    lags, channels, samples, talkers = 17, 8, 64, 2
    operations = 2 * samples * (lags * channels + talkers) * 2
    assert described["scorer"]["operations_per_second"] == operations
    assert f"second: {operations:,}" in printed
    assert f"Parameters: {lags * channels + 2}" in printed
    assert described["latency"]["lookahead"] is None
    assert described["latency"]["lags"] == 0.25
    assert "without bound" in printed


def test_the_default_model_is_counted_at_each_of_its_delays(tmp_path):
    costs = [
        export_onnx(Decoder(model).fit(planted_trials(2)), tmp_path / "a.onnx")["scorer"]
        for model in ("default", "default:max_delay=0")
    ]
    assert costs[0]["operations_per_second"] == 33 * costs[1]["operations_per_second"]


def test_nothing_is_written_on_a_mistake(model_file, cli, monkeypatch):
    assert "also an input" in cli("export", model_file, "--out", model_file, status=1)
    assert "end in .onnx" in cli("export", model_file, "--out", f"{model_file}.txt", status=1)
    session, run = onnxruntime.InferenceSession, onnxruntime.InferenceSession.run
    monkeypatch.setattr(session, "run", lambda *given: [found + 0.01 for found in run(*given)])
    assert "differ from aadkit's" in cli("export", model_file, status=1)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert ".[export]" in cli("export", model_file, status=1)
    assert list(model_file.parent.iterdir()) == [model_file]


class EegOnly(torch.nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.head = torch.nn.Linear(shape.columns, 2)

    def forward(self, eeg):
        return self.head(eeg).mean(1)


class Looping(EegOnly):
    def forward(self, eeg):
        return torch.stack([self.head(window).mean(0) for window in eeg])


class Branching(EegOnly):
    def forward(self, eeg):
        return self.head(eeg if eeg.sum() > 0 else -eeg).mean(1)


@pytest.mark.slow
def test_an_own_network_is_exported_with_the_weights_of_sgad(tmp_path):
    decoder = Decoder(EegOnly, tracker="sgad:epochs=1", epochs=1).fit(planted_trials(3, seconds=8))
    export_onnx(decoder, tmp_path / "own.onnx")
    described = read_description(tmp_path / "own.onnx")
    assert described["scorer"]["outputs"] == {"scores": ["window", 2]}
    assert described["scorer"]["parameters"] == 8 * 2 + 2
    assert described["scorer"]["multiply_adds_per_window"] == 64 * 8 * 2
    for name, weights in decoder.parts.tracker.arrays().items():
        np.testing.assert_array_equal(described["tracker"]["weights"][name], weights)


@pytest.mark.slow
def test_a_network_that_fixes_the_window_axis_takes_one_window(tmp_path):
    decoder = Decoder(Looping, tracker="hmm", epochs=1).fit(planted_trials(3, seconds=8))
    assert export_onnx(decoder, tmp_path / "own.onnx")["scorer"]["inputs"]["eeg"] == [1, 64, 8]


@pytest.mark.slow
def test_a_network_that_cannot_be_exported_says_why(tmp_path):
    decoder = Decoder(Branching, tracker="hmm", epochs=1).fit(planted_trials(3, seconds=8))
    with pytest.raises(InputError, match=r"cannot be exported.*data-dependent"):
        export_onnx(decoder, tmp_path / "own.onnx")
    assert not list(tmp_path.iterdir())

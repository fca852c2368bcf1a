"""The real code on a real checkpoint, with synthesised speech."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import signal

import aadkit
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.speech import wav2vec

pytestmark = pytest.mark.slow
transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def frontend():
    from huggingface_hub import snapshot_download

    try:  # `make test` fetches it beforehand, so the tests need no network
        folder = snapshot_download(
            "facebook/wav2vec2-base-960h",
            allow_patterns=["config.json", "model.safetensors"],
            local_files_only=True,
        )
    except OSError:
        pytest.skip("facebook/wav2vec2-base-960h has not been downloaded")
    return {"speech": "wav2vec", "checkpoint": folder, "layer": 2, "components": 8}


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("AADKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/wav2vec"


def test_features_equal_the_librarys_and_pieces_line_up(frontend, manifest, monkeypatch):
    settings = FrontendSettings(**frontend)
    sound = signal.resample_poly(aadkit.load(manifest)[0].streams[0][:48000, 0], 2, 1)
    prepared = transformers.Wav2Vec2FeatureExtractor()(
        sound, sampling_rate=16000, return_tensors="pt"
    )
    peer = transformers.Wav2Vec2Model.from_pretrained(frontend["checkpoint"]).eval()
    with torch.no_grad():
        expected = (
            peer(prepared.input_values, output_hidden_states=True).hidden_states[2][0].numpy()
        )
    np.testing.assert_allclose(wav2vec.extract(sound, 16000, settings), expected, atol=2e-3)

    monkeypatch.setattr(wav2vec, "_PIECE_SECONDS", 1.4)
    pieces = wav2vec.extract(sound, 16000, settings)
    assert pieces.shape == expected.shape
    errors = [np.abs(np.roll(pieces, shift, 0) - expected).mean() for shift in (-1, 0, 1)]
    assert errors[1] < 0.5 * min(errors[0], errors[2])


def test_a_decoder_learns_its_pca_from_training_audio_alone(frontend, manifest, cache, tmp_path):
    study = aadkit.load(manifest)
    short = [replace(study[i], streams=[s[:32000] for s in study[i].streams]) for i in (0, 1, 6, 2)]
    decoder = aadkit.Decoder("cca", tracker="window", config={"frontend": frontend}).fit(short[:3])
    assert len(list(cache.iterdir())) == 4  # two listeners heard the first story
    heard = np.concatenate(
        [
            wav2vec.extract(s[:, 0], 8000, FrontendSettings(**frontend))
            for t in short[:2]
            for s in t.streams
        ]
    )
    learned = decoder.parts.scorer.frontend.learned
    np.testing.assert_allclose(learned["projection/mean"], heard.mean(axis=0), atol=1e-4)
    variances = np.linalg.eigvalsh(np.cov(heard.T))[::-1][:8]
    found = np.cov((heard @ learned["projection/axes"]).T)
    np.testing.assert_allclose(found, np.diag(variances / variances.mean()), atol=1e-3)
    decoder.save(tmp_path / "m.aad")
    decisions = aadkit.Decoder.load(tmp_path / "m.aad").decode(short[3])
    np.testing.assert_allclose(decisions.probabilities, decoder.decode(short[3]).probabilities)
    assert decisions.lookahead == np.inf


def test_a_layer_past_the_checkpoint_is_refused(frontend):
    with pytest.raises(aadkit.InputError, match="has 12 layers"):
        wav2vec.extract(np.ones(800), 16000, FrontendSettings(**frontend | {"layer": 14}))

"""Networks, the CRF loss, SGAD and wav2vec on a device that is not the host.

That is a pretend card, and also any real one that this machine has.
"""

import sys

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import torch
from joblib.externals.loky import ProcessPoolExecutor
from miniatures.wav2vec import save_checkpoint
from planted import SMALL, planted_trial, planted_trials, small_decoder

import aadkit
from aadkit import Decoder, InputError
from aadkit.core import devices
from aadkit.evaluation.runs.workers import Workers
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.speech import wav2vec
from aadkit.models.networks import training
from aadkit.models.networks.objectives import crf_loss

REAL = [kind for kind in ("cuda", "mps") if devices.cards(kind)]
on_each_device = pytest.mark.parametrize("device", ["pretend", *REAL])


@pytest.fixture(scope="module")
def apart():
    """Call a function, with the pretend card as its argument, in the process that has that card."""

    def with_card(function):
        from accelerator import Card

        with pytest.MonkeyPatch.context() as patch:
            for name in ("memory", "largest_tensor", "has_kernels"):
                patch.setattr(Card, name, getattr(Card, name))
            return function(Card, patch)

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with ProcessPoolExecutor(1) as process:
        yield lambda function: process.submit(with_card, function).result()


def without_dropout(patch):
    """A card draws other random numbers than the host."""
    patch.setattr(torch.nn.functional, "dropout", lambda x, *_, **__: x)
    patch.setattr("aadkit.models.networks.layers.Dropout.forward", lambda self, x: x)
    patch.setattr("aadkit.models.networks.model._shuffle_talkers", keeping_their_order)


def keeping_their_order(speech):
    return speech, torch.arange(speech.shape[1], device=speech.device).expand(speech.shape[:2])


def count_waits(card, patch, owner, name):
    """Note how often each call of a method waits for the card."""
    waits, method = [], getattr(owner, name)

    def counted(*args, **kwargs):
        before, result = card.waits, method(*args, **kwargs)
        waits.append(card.waits - before)
        return result

    patch.setattr(owner, name, counted)
    return waits


@pytest.mark.slow
@on_each_device
@pytest.mark.parametrize("objective", ["ce", "crf"])
@pytest.mark.parametrize("name", [*SMALL, "escnet:dropout=0"])
def test_every_network_learns_what_it_does_on_the_host(apart, name, objective, device):
    def scores(card, patch):
        without_dropout(patch)
        waits, before = count_waits(card, patch, training.Trainer, "step"), card.operations
        found = {}
        for own in ("cpu", device):
            decoder = small_decoder(name, objective, window=0.25, epochs=2, device=own)
            evidence = decoder.fit(planted_trials(3, seconds=5)).evidence(planted_trial(9, 5))
            found[own] = evidence.scores, evidence.switch_rate
        return found, waits, card.operations - before

    found, waits, operations = apart(scores)
    (expected, rate), (scored, own_rate) = found["cpu"], found[device]
    # Adam makes a whole step of a gradient that is only rounding, but those change no difference.
    np.testing.assert_allclose(
        np.diff(scored), np.diff(expected), atol=2e-2 * np.diff(expected).std()
    )
    assert (own_rate or 0) == pytest.approx(rate or 0, rel=1e-3)
    # The one wait of a recurrent layer is the pretend card's, which borrows the host's kernel.
    assert max(waits) <= (name in ("lstm", "attn-gru")) and (operations > 100 or device in REAL)


@pytest.mark.slow
@on_each_device
def test_sgad_trains_there_and_waits_once_an_epoch(apart, device):
    def probabilities(card, patch):
        from planted import planted_evidence

        from aadkit.trackers.selection import fit_tracker, make_tracker

        held_out, found = [planted_evidence(seed, 100) for seed in range(5)], []
        for own in ("cpu", device):
            waits, operations = card.waits, card.operations
            tracker = fit_tracker(make_tracker("sgad:epochs=2,batch=5"), held_out, device=own)
            found.append(tracker.track(planted_evidence(9)).probabilities)
        return *found, card.waits - waits, card.operations - operations

    expected, found, waits, operations = apart(probabilities)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert waits < 80  # in 160 updates; the weights are copied three times
    assert operations > 10_000 or device in REAL


@pytest.mark.slow
@on_each_device
def test_wav2vec_runs_there(apart, device, tmp_path):
    settings = FrontendSettings(checkpoint=save_checkpoint(tmp_path), layer=2)
    sound = np.random.default_rng(0).standard_normal(8000)
    found = apart(lambda card, patch: wav2vec.extract(sound, 16000, settings, device))
    np.testing.assert_allclose(found, wav2vec.extract(sound, 16000, settings), atol=1e-3)


@pytest.mark.slow
def test_a_small_card_takes_fewer_windows_at_once_and_a_full_one_gets_advice(apart):
    def fits(card, patch):
        def scores():
            decoder = Decoder(SMALL["escnet"], "crf", epochs=2, device="pretend")
            return decoder.fit(planted_trials(3, seconds=40)).evidence(planted_trial(9)).scores

        roomy = scores()
        card.largest_tensor = 2**19  # 40 windows of 64 features by 128 samples take 1.3 MB
        with pytest.raises(InputError, match=r"pretend:0 ran out of memory.*lower --jobs"):
            scores()
        card.memory = 2**22
        return roomy, scores()

    np.testing.assert_allclose(*apart(fits), atol=1e-3)


@pytest.mark.slow
def test_a_card_without_kernels_is_refused_before_any_trial_is_read(apart, manifest, tmp_path):
    def refused(card, patch):
        devices._tried.cache_clear()
        card.has_kernels = False
        patch.setattr("aadkit.pipeline.fitting.examine", pytest.fail)
        with pytest.raises(InputError, match=r"cannot compute on pretend:0 \(no kernel.*V100"):
            aadkit.evaluate(manifest, tmp_path, model="escnet", device="pretend")
        with pytest.raises(InputError, match="cannot compute") as caught:
            Decoder("ridge", tracker="sgad", device="pretend").fit(aadkit.load(manifest))
        return str(caught.value)

    assert "--device cpu" in apart(refused)


@pytest.mark.slow
def test_results_from_a_card_get_further_trackers_without_one(apart, tmp_path, monkeypatch):
    study = {"model": SMALL["escnet"], "epochs": 1, "folds": 2, "out": tmp_path}

    def there(card, patch):
        patch.setattr("aadkit.report.page.FIGURES", {})
        trials = planted_trials(4, seconds=6)
        return aadkit.evaluate(trials, **study, tracker="window", device="pretend").windows

    first = apart(there)
    monkeypatch.setattr(training.Trainer, "step", pytest.fail)
    min(tmp_path.glob("records/*-controls.*")).unlink()  # so that a network has to be restored
    again = aadkit.evaluate(planted_trials(4, seconds=6), **study, tracker=["window", "hmm"])
    assert not again.failures and len(again.summary) == 2
    pd.testing.assert_series_equal(
        again.windows.query("tracker == 'window'")["p_1"], first["p_1"], check_index=False
    )


@pytest.mark.slow
@on_each_device
def test_the_probe_passes_a_sound_card(apart, device):
    found = apart(lambda card, patch: aadkit.probe(device, ["escnet", "lstm"]))
    assert found["agrees"].all() and found["repeats"].all()
    assert (found["windows_per_second"] > 0).all() and set(found["device"]) == {f"{device}:0"}


@pytest.mark.slow
def test_the_probe_finds_a_wrong_kernel(apart):
    def wrong(card, patch):
        gelu = torch.nn.functional.gelu
        patch.setattr("torch.nn.functional.gelu", lambda x, **_: gelu(x) if x.is_cpu else x.relu())
        return aadkit.probe("pretend", "escnet")

    assert not apart(wrong)["agrees"].item()


def test_the_crf_gradient_of_a_long_trial_needs_no_float64():
    rng = np.random.default_rng(0)
    logits, labels = 3 * rng.standard_normal((20_000, 3)), np.repeat(rng.integers(-1, 3, 200), 100)
    gradients = []
    for kind in (torch.float64, torch.float32):
        given = [torch.tensor(value, dtype=kind, requires_grad=True) for value in (logits, 0.001)]
        loss = crf_loss(given[0], torch.tensor(labels), given[1])
        gradients.append([loss, *torch.autograd.grad(loss, given)])
    for exact, found in zip(*gradients, strict=True):
        assert (found - exact).norm() < 1e-4 * exact.norm()


@pytest.fixture
def three_cards(monkeypatch):
    monkeypatch.setattr(devices, "_present", lambda kind: 3 * (kind == "cuda"))
    monkeypatch.setattr(devices, "_tried", lambda device: device)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (0, 600))
    monkeypatch.setattr(devices, "_seat", devices.Seat())


def test_jobs_are_spread_over_the_cards_and_share_their_memory(three_cards, monkeypatch):
    assert [Workers.for_device(None, None, name).jobs for name in ("auto", "cuda:1")] == [3, 1]
    monkeypatch.setattr("aadkit.evaluation.runs.workers.cpu_count", lambda: 2)
    assert Workers.for_device(None, None, "cuda:1").for_features(cards=0).jobs == 2
    seen = []
    for number in range(5):
        devices.take_seat(devices.Seat(number, among=5))
        seen.append([devices.find_device(name).index for name in ("CUDA", "cuda:2")])
    assert seen == [[0, 2], [1, 2], [2, 2], [0, 2], [1, 2]]
    assert devices.memory_share(torch.device("cuda")) == 300


@pytest.mark.parametrize("name", ["cuda:3", "mps", "meta", "tpu", ""])
def test_an_absent_device_is_refused(three_cards, name):
    with pytest.raises(InputError, match="There is no device"):
        devices.check_device(name)


def test_auto_takes_mps_where_there_is_no_cuda(monkeypatch):
    for present, expected in [({"mps"}, "mps"), ({"mps", "cuda"}, "cuda"), (set(), "cpu")]:
        monkeypatch.setattr(devices, "_present", present.__contains__)
        assert devices.parse_device("auto").type == expected


def test_cuda_computes_exactly_and_the_users_settings_come_back(monkeypatch):
    def settings():
        cudnn = torch.backends.cudnn
        precisions = [
            part.fp32_precision for part in (cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul)
        ]
        fused = torch.backends.cuda.mem_efficient_sdp_enabled()
        return precisions, cudnn.deterministic, torch.are_deterministic_algorithms_enabled(), fused

    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    before = settings()
    with devices.computing(torch.device("cuda")):
        assert settings() == (["ieee"] * 3, True, True, False) != before
    assert settings() == before


def test_a_users_choice_of_precision_does_not_stop_training():
    convolutions = torch.backends.cudnn.conv
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        decoder = small_decoder("escnet", epochs=1).fit(planted_trials(2, seconds=4))
    finally:
        convolutions.fp32_precision = before
    assert len(decoder.decode(planted_trial(9))) == 20

"""The tuned paths against plain layers."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from planted import accuracy, planted_trials, published, small_decoder

from aadkit.models.base import Shape
from aadkit.models.networks import aadnet, attn_gru, cnnt, escnet
from aadkit.models.networks.convolution import SameConv
from aadkit.models.networks.correlation import correlate
from aadkit.models.networks.layers import Dropout, mean_correlation
from aadkit.models.networks.objectives import crf_loss


def assert_same(found, expected, inputs):
    """In value, and in the gradient for each of ``inputs``."""
    grad_output = torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, inputs, grad_output, retain_graph=True) for y in (found, expected))
    )


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("kind", ["dense", "depthwise", "one input"])
@given(
    dilation=st.integers(1, 3),
    kernel=st.sampled_from([1, 3, 4, 15, 32, 65, 161]),
    samples=st.integers(52, 520),
)
@pytest.mark.slow
def test_every_route_equals_conv1d(kind, dilation, kernel, samples):
    torch.manual_seed(0)
    width, groups = {"dense": (12, 1), "depthwise": (3, 3), "one input": (1, 1)}[kind]
    ours = SameConv(width, 3, kernel, groups, bias=True, dilation=dilation).double()
    x = torch.randn(20, width, samples, dtype=torch.float64, requires_grad=True)
    expected = torch.nn.functional.conv1d(x, ours.weight, ours.bias, 1, "same", dilation, groups)
    assert_same(ours(x), expected, [x, ours.weight])


def test_the_correlations_gradient_is_right():
    x, y = torch.randn(2, 2, 9) + 1, torch.randn(2, 3, 2, 9)
    assert torch.autograd.gradcheck(
        correlate, (*(v.double().requires_grad_() for v in (x, y)), 0.1)
    )


def test_dropout_keeps_the_mean_and_follows_torchs_seed():
    def dropped(seed):
        torch.manual_seed(seed)
        return Dropout(0.2)(torch.ones(333, 301))

    assert dropped(0).unique().tolist() == [0, 1.25]
    assert dropped(0).mean() == pytest.approx(1, abs=0.01)
    assert dropped(0).equal(dropped(0))
    assert not dropped(0).equal(dropped(1))


@pytest.mark.parametrize(
    ("build", "samples"),
    [
        (lambda shape: escnet.Escnet(shape, published(escnet)), 128),
        (lambda shape: escnet.Escnet(shape, published(escnet)), 512),
        # Channels that a ReLU has emptied amplify single-precision rounding in its gradient.
        (lambda shape: aadnet.Aadnet(shape, published(aadnet)).double(), 128),
        (lambda shape: cnnt.build(shape, published(cnnt, depth=2)), 128),
        (lambda shape: attn_gru.AttnGru(shape, published(attn_gru, units=8)), 64),
    ],
)
@pytest.mark.slow
def test_tuned_and_plain_networks_agree(build, samples):
    torch.manual_seed(0)
    tuned = build(Shape(64, samples)).eval()
    plain = copy.deepcopy(tuned)
    for layer in plain.modules():
        layer.tuned = False
    inputs, labels = (
        (torch.randn(16, samples, 64), torch.randn(16, 2, samples, 1)),
        torch.arange(16) // 8,
    )
    inputs = [x.to(next(tuned.parameters()).dtype) for x in inputs]
    outcomes = []
    for module in (tuned, plain):
        logits = module(*inputs)[0]
        crf_loss(logits, labels, torch.tensor(0.001)).backward()
        outcomes.append([logits, torch.cat([p.grad.flatten() for p in module.parameters()])])
    for found, expected in zip(*outcomes, strict=True):
        assert (found - expected).norm() < 1e-4 * expected.norm()


def test_the_score_is_pearsons():
    x, y = torch.randn(1, 3, 50) + 2, torch.randn(1, 2, 3, 50)
    expected = [np.mean([np.corrcoef(x[0, d], y[0, k, d])[0, 1] for d in range(3)]) for k in (0, 1)]
    np.testing.assert_allclose(mean_correlation(x, y)[0], expected, atol=1e-6)


def test_bfloat16_learns_too():
    trials = planted_trials(8, gain=4, lag=0.03)
    decoder = small_decoder("escnet", "crf", tracker="window", epochs=5, precision="bfloat16")
    assert accuracy(decoder.fit(trials[:5]), trials[5:]) > 0.85

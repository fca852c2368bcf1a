"""SGAD's NumPy training against torch's layers, autograd and AdamW."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import planted_evidence
from torch.nn import functional

from aadkit.trackers.sgad_definition import GATE_LEAST, GATE_MOST, HEADS, SgadOptions
from aadkit.trackers.sgad_network import Memory, SgadNetwork, initial_weights
from aadkit.trackers.sgad_training import AdamW, batches, loss, loss_gradient


def plain_loss(w, batch, options, state):
    """Window by window. ``state`` has the earlier windows' keys and values, and the average."""
    inputs, logits, labels, targets, shares = (torch.tensor(a.T, dtype=float) for a in batch)

    def linear(name, x):
        return functional.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))

    known, average = [row.detach() for row in state[0]], state[1].detach()
    rows = []
    for x, new in zip(
        linear("embed", inputs) if "embed.bias" in w else inputs, logits, strict=True
    ):
        known = [*known, linear("key_value", x)][-options.context :]
        read = torch.stack(known) + linear("key_value", w["positions"][-len(known) :])
        key, value = read.view(len(known), 2, HEADS, -1).permute(1, 2, 0, 3)
        y = x + w["positions"][-1]
        query = linear("query", y).view(HEADS, 1, -1)
        y = y + linear(
            "merge", functional.scaled_dot_product_attention(query, key, value).flatten()
        )
        y = functional.layer_norm(y, y.shape, w["detect.0.weight"], w["detect.0.bias"])
        switch = linear("detect.3", functional.gelu(linear("detect.1", y)))[0]
        keep = 1 - switch.sigmoid()
        if options.gate == "learned":
            keep = (w["offset"] - w["log_slope"].exp() * switch.sigmoid()).sigmoid()
        gate = GATE_LEAST + (GATE_MOST - GATE_LEAST) * keep
        average = gate * average + (1 - gate) * new
        rows.append((w["log_scale"].exp() * average, switch, gate))
    state[:] = known, average
    smoothed, switch, gate = map(torch.stack, zip(*rows, strict=True))
    return shares @ (
        functional.cross_entropy(smoothed, labels, reduction="none")
        + options.state_weight
        * functional.binary_cross_entropy_with_logits(switch, targets, reduction="none")
        + options.smooth_weight * gate.diff(prepend=gate[:1]).square()
    )


@pytest.mark.parametrize(
    ("width", "size", "settings"),
    [(64, 67, {}), (8, 5, {"context": 7, "gate": "fixed"}), (8, 70, {"context": 1})],
)
def test_the_loss_and_its_gradients_equal_autograds(width, size, settings):
    options, evidence = SgadOptions(**settings), planted_evidence(0, 70, talkers=3, rate=0.2)
    evidence = replace(evidence, embedding=np.random.default_rng(0).standard_normal((70, width)))
    weights = {k: v.astype(float) for k, v in initial_weights(width, options.context, 0).items()}
    gradients = {name: np.zeros_like(value) for name, value in weights.items()}
    network, memory = SgadNetwork(weights, gradients, options.gate == "learned"), Memory()
    plain = {name: torch.tensor(value, requires_grad=True) for name, value in weights.items()}
    state, scaling = [[], torch.zeros(3)], {"centre": np.zeros(width), "spread": np.ones(width)}
    for batch in batches(evidence, options, scaling, size):
        out, back = network.advance(batch.inputs, batch.logits, memory)
        back(loss_gradient(out, batch, options))
        expected = plain_loss(plain, batch, options, state)
        assert loss(out, batch, options) == pytest.approx(expected.item(), rel=1e-10)
        found = torch.autograd.grad(expected, list(plain.values()), materialize_grads=True)
        for name, gradient in zip(plain, found, strict=True):
            np.testing.assert_allclose(gradients[name], gradient, atol=1e-12, err_msg=name)


def test_the_updates_equal_adamws():
    rng = np.random.default_rng(0)
    start = {"matrix": rng.standard_normal((3, 4), np.float32), "scalar": np.ones((), np.float32)}
    ours, plain = AdamW(start, 0.01), [torch.tensor(value) for value in start.values()]
    groups = [{"params": plain[:1]}, {"params": plain[1:], "lr": 0.3}]
    theirs = torch.optim.AdamW(groups, 0.01, weight_decay=1e-4)
    for _ in range(20):
        for gradient, tensor in zip(ours.gradients.values(), plain, strict=True):
            gradient[...] = 1e-7 * rng.standard_normal(gradient.shape)  # where epsilon counts
            tensor.grad = torch.tensor(gradient)
        ours.update()
        theirs.step()
    for found, expected in zip(ours.weights.values(), plain, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)

"""SGAD against its equations, which are written out here one window at a time."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import planted_evidence
from scipy import special, stats

from aadkit.trackers.selection import make_tracker
from aadkit.trackers.sgad_network import SgadOptions, SgadOutput
from aadkit.trackers.sgad_training import batches, sgad_loss


def embedded(seed, count, width):
    embedding = np.random.default_rng(seed).standard_normal((count, width)) + 1
    return replace(planted_evidence(seed, count, talkers=3, rate=0.2), embedding=embedding)


def by_the_equations(tracker, evidence):
    """Each window's probabilities, switch probability and gate, with no cache and no scan."""
    weights, constants = tracker.arrays(), tracker.constants()
    w = {name: value.astype(float) for name, value in weights.items()}

    def linear(name, x):
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    inputs = (evidence.embedding - w["centre"]) / w["spread"]
    inputs = linear("embed", inputs) if "embed.weight" in w else inputs
    average, heads = np.zeros(evidence.talkers), constants["heads"]
    for n, logits in enumerate(evidence.logits):
        context = inputs[: n + 1][-tracker.context :]
        context = context + w["positions"][-len(context) :]
        query = linear("query", context[-1]).reshape(heads, -1)
        key, value = linear("key_value", context).T.reshape(2, heads, -1, len(context))
        attention = special.softmax(np.einsum("hd,hdn->hn", query, key) / key.shape[1] ** 0.5, 1)
        x = context[-1] + linear("merge", np.einsum("hn,hdn->hd", attention, value).ravel())
        x = (x - x.mean()) / np.sqrt(x.var() + 1e-5) * w["detect.0.weight"] + w["detect.0.bias"]
        x = linear("detect.1", x)
        (switch,) = special.expit(linear("detect.3", x * stats.norm.cdf(x)))
        keep = special.expit(w["offset"] - np.exp(w["log_slope"]) * switch)
        keep = keep if tracker.gate == "learned" else 1 - switch
        gate = np.interp(keep, [0, 1], [constants["gate_least"], constants["gate_most"]])
        average = gate * average + (1 - gate) * logits
        yield [*special.softmax(np.exp(w["log_scale"]) * average), switch, gate]


@pytest.mark.parametrize(
    ("width", "count", "options"),
    [(64, 1100, "context=15"), (8, 70, "context=7,gate=fixed,batch=5"), (8, 70, "context=1")],
)
def test_it_decides_by_its_equations(width, count, options):
    tracker = make_tracker(f"sgad:epochs=2,{options}").fit([embedded(0, 70, width)])
    evidence = embedded(1, count, width)
    decisions = tracker.track(evidence)
    found = np.column_stack([decisions.probabilities, *decisions.extras.values()])
    np.testing.assert_allclose(found, list(by_the_equations(tracker, evidence)), atol=1e-10)


def test_the_loss_has_three_terms_and_skips_the_burn_in_and_what_is_unknown_or_invalid():
    attended, valid = np.array([0, 0, 0, 1, -1, 1, 1]), np.arange(7) != 5
    evidence = replace(embedded(0, 7, 4), attended=attended, valid=valid)
    options, rng = (
        SgadOptions(radius=2, state_weight=0.3, smooth_weight=7),
        np.random.default_rng(0),
    )
    logits, switch, gate = rng.standard_normal((7, 3)), rng.random(7), rng.random(7)
    expected = [
        -special.log_softmax(logits[n])[attended[n]]
        - 0.3 * (target * np.log(switch[n]) + (1 - target) * np.log(1 - switch[n]))
        + 7 * (gate[n] - gate[n - 1]) ** 2
        for n, target in [(2, 0.5), (3, 1), (6, 0)]
    ]
    output = SgadOutput(*(torch.tensor(x).float() for x in (logits, special.logit(switch), gate)))
    (batch,) = batches(evidence, options, 7, torch.device("cpu"))
    assert sgad_loss(output, batch, options).item() == pytest.approx(np.mean(expected))


def test_a_seed_gives_the_same_tracker_and_leaves_torch_alone():
    evidence, state = embedded(0, 40, 8), torch.get_rng_state()
    first, again, other = (
        make_tracker("sgad:epochs=2").fit([evidence], seed).track(evidence).probabilities
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(state, torch.get_rng_state())

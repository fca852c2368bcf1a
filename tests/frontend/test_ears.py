"""Electrodes in and around the ears."""

from dataclasses import replace

import numpy as np
import pytest
from planted import accuracy, planted_trial

from aadkit import Decoder, InputError
from aadkit.analysis.responses.clusters import channel_adjacency
from aadkit.io.eeg import montages

IN_EAR = [f"E{side}{place}" for side in "LR" for place in "ABCEIK"]
GRID = [f"{side}{n}" for side in "LR" for n in (1, 2, 3, "4a", "4b", 5)]
AROUND = ["FT7", "T7", "TP7", "P7", "P9", "FT8", "T8", "TP8", "P8", "P10"]


def shared_response(seed, names):
    """All electrodes see the response alike, against a reference on the scalp."""
    trial = planted_trial(seed, channels=1)
    own = 0.03 * np.random.default_rng([seed, 1]).standard_normal((len(trial.eeg), len(names)))
    return replace(trial, eeg=trial.eeg + own, channels=names)


def test_names_give_the_ear():
    names = {"ELA": "left", "ER1": "right", "L04a": "left", "Ear_R1": "right", "LeftEar2": "left"}
    names |= {
        "EEG R5": "right",
        "E12": "",
        "Cz": "",
        "EarlyBird": "",
        "Left": "",
        "cEEGrid_R1": "right",
        "ELA-ELB": "left",
    }
    assert {name: montages.named_ear(name) for name in names} == names


@pytest.mark.parametrize("names", [IN_EAR, GRID, AROUND])
def test_ear_electrodes_keep_their_reference(names):
    decoder = Decoder("ridge").fit([shared_response(seed, names) for seed in range(3)])
    assert accuracy(decoder, [shared_response(9, names)]) > 0.85


def test_ears_stands_for_them_beside_a_cap():
    decoder = Decoder("ridge", config={"frontend": {"channels": ["ears"]}})
    assert list(decoder.fit([shared_response(0, ["Cz", "Fz", *IN_EAR])]).channels) == IN_EAR


@pytest.mark.parametrize(
    ("names", "reference"), [(IN_EAR, "auto"), (GRID, ["L4b", "R4b"]), (AROUND, "mastoids")]
)
@pytest.mark.parametrize("bad", [0, 1])
def test_each_side_loses_what_its_own_amplifier_adds(names, reference, bad, tmp_path):
    trials = [planted_trial(seed, channels=len(names)) for seed in range(3)]
    *known, new = (replace(trial, channels=names) for trial in trials)
    new = replace(new, bads=names[:bad])
    config = {"frontend": {"reference": reference, "each_side": True, "noisy": 0}}
    Decoder("ridge", config=config).fit(known).save(tmp_path / "model.aad")
    decoder = Decoder.load(tmp_path / "model.aad")
    floating = (
        np.random.default_rng(0).standard_normal((len(new.eeg), 2)).repeat(len(names) // 2, 1)
    )
    decided = [decoder.decode(replace(new, eeg=new.eeg + size * floating)) for size in (0, 3)]
    np.testing.assert_allclose(decided[0].probabilities, decided[1].probabilities, atol=1e-2)
    assert accuracy(decoder, [new]) > 0.85


@pytest.mark.parametrize(
    ("names", "reference", "message"),
    [(list("abcd"), "auto", "know the electrodes' sides"), (GRID, ["L5"], "on the right")],
)
def test_a_side_without_a_reference_is_refused(names, reference, message):
    with pytest.raises(InputError, match=message):
        config = {"frontend": {"reference": reference, "each_side": True}}
        Decoder("ridge", config=config).fit([shared_response(0, names)])


@pytest.mark.parametrize("names", [IN_EAR, GRID, AROUND])
def test_no_cluster_joins_the_ears(names):
    linked = channel_adjacency(names, montages.locate(dict.fromkeys(names))).toarray()
    half = len(names) // 2
    assert not linked[:half, half:].any() and (linked.sum(axis=1) > 1).all()

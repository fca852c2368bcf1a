from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import accuracy, planted_trial

import aadkit
from aadkit import Decisions, Decoder, InputError
from aadkit.io.eeg.montages import around_ears
from aadkit.models.linear import forward_selection

NAMES = ["Fz", "Cz", "Pz", "Oz", "T7", "T8", "C3", "C4", "P9", "P10"]
PLAIN = {"frontend": {"reference": "none"}, "holdout": "none"}


def trial_with(seed, source="Cz", twin="T8", **details):
    """The response is on one electrode, under noise that its twin sees too."""
    trial = planted_trial(seed, channels=1, gain=3, **details)
    eeg = 4 * np.random.default_rng(seed + 1000).standard_normal((len(trial.eeg), len(NAMES)))
    eeg[:, NAMES.index(source)] = eeg[:, NAMES.index(twin)]
    eeg[:, NAMES.index(source)] += trial.eeg[:, 0]
    return replace(trial, eeg=eeg, channels=NAMES)


TRIALS = [trial_with(seed) for seed in range(5)]


@pytest.mark.parametrize("averaged", [False, True])
def test_each_step_takes_what_trying_every_electrode_would(averaged):
    rng, count, block = np.random.default_rng(0), 7, 3
    mix = rng.standard_normal((count * block, 40))
    eeg, cross = mix @ mix.T, rng.standard_normal((count * block, 2))
    shrunk = eeg + forward_selection._SHRINKAGE * eeg.diagonal().mean() * np.eye(len(eeg))

    def explained(chosen):
        rows = np.eye(count)[chosen]
        rows = rows[1:] - rows[0] if averaged and len(chosen) > 1 else rows
        pick = np.kron(np.eye(block), rows)
        return np.sum(pick @ cross * np.linalg.solve(pick @ shrunk @ pick.T, pick @ cross))

    expected = []
    for _ in range(5):
        free = set(range(count)) - set(expected)
        expected.append(max(free, key=lambda n: explained([*expected, n])))
    criterion = forward_selection.Criterion(
        [forward_selection.PartialCovariances.of(eeg, cross, count)],
        forward_selection._explained_variance,
    )
    sound = np.ones(count, bool)
    assert (
        forward_selection.forward_select([criterion], 5, first=[], averaged=averaged, sound=sound)
        == expected
    )


def test_an_electrode_without_response_is_chosen_for_the_noise_that_it_cancels(tmp_path):
    Decoder(electrodes=2, config=PLAIN).fit(TRIALS).save(tmp_path / "two.model")
    decoder, full = Decoder.load(tmp_path / "two.model"), trial_with(9)
    assert decoder.channels == ("Cz", "T8")
    assert accuracy(decoder, [full]) > 0.85
    # The other electrodes need not be there, in a file or in a stream.
    two = replace(full, eeg=full.eeg[:, [5, 1]], channels=["T8", "Cz"])
    stream = decoder.stream(channels=two.channels)
    for other in (
        decoder.decode(two),
        Decisions.join([stream.push(two.eeg, two.streams), stream.finish()]),
    ):
        np.testing.assert_allclose(
            other.probabilities, decoder.decode(full).probabilities, atol=1e-5
        )


def test_a_choice_decodes_as_if_its_electrodes_had_been_named():
    chosen = Decoder("ridge", electrodes=3).fit(TRIALS)
    named = Decoder("ridge", config={"frontend": {"channels": chosen.channels}}).fit(TRIALS)
    assert {"Cz", "T8"} < set(chosen.channels)
    scores = [decoder.evidence(trial_with(9)).scores for decoder in (chosen, named)]
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.mark.slow
def test_candidates_a_named_reference_and_a_dead_electrode_bound_the_choice():
    ears = Decoder("ridge", electrodes=2, candidates=["ears"]).fit(TRIALS)
    assert set(ears.inputs.candidates) == {"T7", "T8", "P9", "P10"}
    linked = Decoder("ridge", electrodes=3, config={"frontend": {"reference": ["P9", "P10"]}})
    assert linked.fit(TRIALS).channels == ("P9", "P10", "Cz")
    flat = [replace(t, bads=["T8"] if n else []) for n, t in enumerate(TRIALS)]
    assert "T8" not in Decoder("ridge", electrodes=4).fit(flat).channels
    assert Decoder("ridge", electrodes=1).fit(TRIALS).channels == ("Cz",)
    with pytest.raises(InputError, match="No electrode is known"):
        around_ears({"1": None, "2": None})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"electrodes": 11}, "only 10 to choose from"),
        ({"electrodes": 0}, "electrodes"),
        ({"candidates": ["Cz", "T8"]}, "Say how many"),
        ({"electrodes": 1, "candidates": ["Cz", "T9"]}, "t9"),
    ],
)
def test_an_impossible_choice_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Decoder("ridge", **settings).fit(TRIALS)


def chosen_in(out, trials, **settings):
    quick = {"model": "ridge", "tracker": "window", "controls": False, "folds": 2, **PLAIN}
    results = aadkit.evaluate(trials, out, electrodes=2, **quick, **settings)
    table = pd.read_csv(out / "electrodes.csv")
    assert list(table)[:4] == ["method", "fold", "rank", "channel"]
    return results, table.groupby(["subject", "fold"])["channel"].agg(tuple)


def test_a_folds_test_trials_have_no_say_in_its_electrodes(tmp_path):
    places = [("Cz", "T8"), ("Oz", "C3")]
    trials = [trial_with(n, *places[n % 2], stimulus=n % 2, subject="a") for n in range(6)]
    results, chosen = chosen_in(tmp_path, trials, protocol="loao")
    tested = results.table("windows").groupby("fold")["trial"].first().astype(int) % 2
    assert list(chosen) == [places[1 - group] for group in tested]
    assert results.summary["accuracy"].item() < 0.62


@pytest.mark.slow
def test_listeners_get_their_own_electrodes_or_one_set(tmp_path):
    places = {"a": ("Cz", "T8"), "b": ("Cz", "T8"), "c": ("Oz", "C3")}
    trials = [
        trial_with(10 * k + n, *places[s], subject=s)
        for k, s in enumerate(places)
        for n in range(4)
    ]
    results, own = chosen_in(tmp_path / "own", trials)
    assert own.groupby("subject").agg(set).to_dict() == {s: {p} for s, p in places.items()}
    curve = results.table("electrode_curve").groupby("electrodes")["accuracy"].mean()
    assert list(curve.index) == [1, 2, 10]
    assert curve[2] == pytest.approx(results.summary["accuracy"].item())
    assert curve[2] > curve[1]
    assert set(chosen_in(tmp_path / "same", trials, same_electrodes=True)[1]) == {("Cz", "T8")}

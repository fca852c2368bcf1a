"""What a study hands a tracker, and what a tracker's failure costs."""

import numpy as np
import pandas as pd
import pytest
from planted import planted_trial, planted_trials

import aadkit
from aadkit import Decoder, Tracker
from aadkit.workflows.track import track_table


class Cheat(Tracker):
    """Reads the labels if it is given any."""

    def start(self):
        return lambda evidence, last: np.eye(2)[np.maximum(evidence.attended, 0)]

    def sweep(self):
        return {"again": self}


class DeepCheat(Cheat):
    def track(self, evidence):
        return self.decisions(evidence, self.start()(evidence, True))


@pytest.mark.slow
@pytest.mark.parametrize("cheat", [Cheat(), DeepCheat()])
def test_no_tracker_sees_a_test_label(cheat, tmp_path):
    trials = planted_trials(4, gain=0)
    results = aadkit.evaluate(trials, tmp_path, tracker=cheat, controls=False)
    assert set(results.windows["decoded"]) == {1} and set(results.windows["attended"]) == {1, 2}
    assert results.table("tradeoff")["accuracy"].item() < 0.7
    assert not Decoder(tracker=cheat).fit(trials).decode(planted_trial(9)).decoded.any()
    table = {"subject": "S", "trial": 1, "time": [1, 2], "score_1": 0, "score_2": 0, "attended": 2}
    pd.DataFrame(table).to_csv(tmp_path / "s.csv", index=False)
    assert set(track_table(tmp_path / "s.csv", cheat, None, None, 0)[0]["decoded"]) == {1}


class Fragile(Cheat):
    def track(self, evidence):
        if evidence.trial == "1":
            raise ZeroDivisionError("a slip")
        return super().track(evidence)


def test_a_failing_tracker_costs_only_its_own_result(tmp_path):
    trackers = ["window", Fragile(), "hmm"]
    results = aadkit.evaluate(planted_trials(3), tmp_path, tracker=trackers, controls=False)
    trials = results.windows.groupby("tracker")["trial"].nunique().to_dict()
    assert trials == {"window": 3, "Fragile": 2, "hmm": 3}
    assert results.failures == ["default + Fragile, fold 1/2: ZeroDivisionError: a slip"]


class Careless(Tracker):
    """Works in place, reads the whole trial, and returns no probabilities."""

    def fit(self, held_out, seed=0):
        held_out[0].scores[:] = 0
        return self

    def start(self):
        def step(evidence, last):
            evidence.scores[:] = evidence.scores.sum(axis=0)
            return evidence.scores

        return step


@pytest.mark.slow
def test_a_careless_tracker_is_pointed_out_and_spoils_no_other(tmp_path):
    def run(*trackers):
        return aadkit.evaluate(planted_trials(3), tmp_path, tracker=trackers, controls=False)

    alone, both = run("default"), run(Careless(), "default")
    assert (
        both.windows.query("tracker == 'default'")["p_1"].tolist() == alone.windows["p_1"].tolist()
    )
    assert not alone.warnings and len(both.warnings) == 2
    assert "sum to 1" in both.warnings[0] and "later windows" in both.warnings[1]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"fit": lambda self, held_out, seed: None}, "fit returned NoneType"),
        ({"fit": lambda self, held_out, seed: setattr(self, "x", 1)}, "model_copy"),
        ({"arrays": lambda self: {"x": np.ones(1)}}, "with_arrays"),
    ],
)
def test_a_trackers_mistakes_are_named(methods, message, tmp_path):
    tracker = type(Cheat)("Mine", (Cheat,), {"__module__": __name__, **methods})
    with pytest.raises(aadkit.InputError, match=message):
        Decoder(tracker=tracker).fit(planted_trials(2)).save(tmp_path / "m.aad")

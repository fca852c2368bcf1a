"""Match against mismatch."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import planted_trial

import aadkit
from aadkit import Decoder, InputError
from aadkit.core.lazy import read_all
from aadkit.core.mismatch import with_mismatches
from aadkit.report.verdict import verdict_on

pytestmark = pytest.mark.usefixtures("few_draws")


def alone(seed, gain=0.6, **options):
    trial = planted_trial(2 * seed, 16, channels=4, gain=gain, switch=False, **options)
    return replace(trial, streams=trial.streams[:1], attended=None)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("features", [1, 40])  # the second is too long for memory
def test_a_mismatch_is_the_trials_own_sound_at_another_time(features):
    sound = np.arange(1024.0)[:, None].repeat(features, axis=1)
    trial = with_mismatches(replace(alone(0), streams=[sound]), 3, 6)
    streams = [read_all(stream)[:, 0] for stream in trial.stream_sources]
    assert trial.attention.talkers == (2,) and streams[2].tolist() == sound[:, 0].tolist()
    starts = sorted(stream[0] for stream in streams)
    assert all((stream == (sound[:, 0] + stream[0]) % 1024).all() for stream in streams)
    assert np.diff([*starts, 1024]).min() > 3 * 64


@pytest.mark.parametrize("count", [1, 3])
def test_a_response_is_found_and_noise_is_at_chance(count):
    def run(gain):
        own = {"columns": {"fit": "open"}}  # a word that the result tables have too
        trials = [alone(10 * s + n, gain, subject=s, **own) for s in range(3) for n in range(8)]
        return aadkit.evaluate(trials, model="ridge", tracker="window", folds=2, mismatch=count)

    found, noise = run(0.6), run(0)
    assert found.design.chance == 1 / (count + 1) and found.summary["accuracy"].item() > 0.6
    assert verdict_on(found).finding == "The speech was decoded." and not found.warnings
    assert noise.summary["accuracy"].item() == pytest.approx(1 / (count + 1), abs=0.07)
    assert "not decoded" in verdict_on(noise).finding
    means = found.table("match_means").set_index("level")["score"]
    assert means["match"] > 0.2 > 0.1 > abs(means["mismatch"])
    assert set(found.windows["attended"].value_counts(normalize=True)) == {1 / (count + 1)}


def test_a_passage_that_is_heard_twice_is_kept_out_of_its_own_training():
    trials = [alone(n) for n in range(3)]
    trials.append(replace(trials[0], eeg=alone(9).eeg, trial="again"))
    folds = aadkit.evaluate(trials, model="ridge", controls=False).design.fits[0].folds
    assert (0, 3) in [fold.test for fold in folds] and not any(fold.heard for fold in folds)
    named = aadkit.evaluate(trials, model="ridge", controls=False, protocol="loto")
    assert "heard in training for 50% of the trials" in verdict_on(named).finding


def test_a_decoder_of_one_talker_decodes_one_or_two():
    decoder = Decoder().fit([alone(n, 1.5) for n in range(4)])
    assert decoder.verdict.grade == "usable"
    assert (decoder.decode(alone(7, 1.5)).decoded == 0).mean() > 0.9
    assert aadkit.decode(decoder, [planted_trial(21, channels=4, gain=1.5)]).accuracy > 0.7
    with pytest.raises(InputError, match="has only one"):
        Decoder("csp").fit([alone(n) for n in range(4)])
    with pytest.raises(InputError, match="too short for 15 other"):
        aadkit.evaluate([alone(n) for n in range(2)], mismatch=15)


@pytest.mark.slow
@pytest.mark.figures
def test_a_manifest_with_one_stream_works_in_every_command(cli, tmp_path):
    size = {"subjects": 2, "trials": 6, "duration": 10, "channels": 6, "switch_every": 0}
    table = pd.read_csv(data := aadkit.simulate(tmp_path / "data", **size, strength=12), dtype=str)
    events = [
        pd.read_csv(data.parent / x)["attended"][0] if "." in x else x for x in table["attended"]
    ]
    table["stream_1"] = [
        row[f"stream_{k}"] for k, (_, row) in zip(events, table.iterrows(), strict=True)
    ]
    table.assign(stream_2="", attended="").to_csv(data.with_name("draft.csv"), index=False)
    assert aadkit.load(data.with_name("draft.csv"))[0].talkers == 1
    table.drop(columns="stream_2").assign(attended=2).to_csv(data, index=False)
    assert "there is only stream_1" in cli("inspect", data, status=1)

    table.drop(columns=["stream_2", "attended"]).to_csv(data, index=False)
    printed = cli("inspect", data, "--alignment")
    assert "12 trials have one talker" in printed and "Warning" not in printed
    assert "usable" in cli("fit", data, "--subject=S01", "--out", model := tmp_path / "m.aad")
    assert "Accuracy: " in cli("decode", model, data, "--subject=S02", "--out", tmp_path / "d.csv")
    assert "nobody can be raised" in cli("steer", model, data, "--out", tmp_path / "s", status=1)
    assert "The speech was decoded" in cli("evaluate", data, "--out", tmp_path / "e", "--jobs=1")
    assert "(match against mismatch)" in (tmp_path / "e/methods.md").read_text("utf-8")
    printed = cli("responses", data, "--out", tmp_path / "r")
    assert "Reconstruction, attended" in printed and "ignored" not in printed
    assert set(pd.read_csv(tmp_path / "r/trf.csv")["role"]) == {"attended"}

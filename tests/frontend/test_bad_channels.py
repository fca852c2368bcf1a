"""Each electrode is judged and rebuilt moment by moment, and a gap costs only itself."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from planted import planted_trial

import aadkit
from aadkit import Decisions, Decoder
from aadkit.frontend.blinks import RemoveBlinks
from aadkit.frontend.examination import examine
from aadkit.frontend.gaps import GapBridge
from aadkit.frontend.interpolation import InterpolateBads, fit_precision, spatial_sums
from aadkit.frontend.stage import Chunk
from aadkit.simulation import faults

MIXING = np.random.default_rng(0).standard_normal((5, 16))


def precision_of(samples):
    groups = np.zeros(samples.shape[1])
    return fit_precision([spatial_sums([Chunk.of(samples)], groups)], groups)


def trial_of(seed, rate=128):
    """With a background that neighbours share, as on a head, and each electrode's offset."""
    trial = planted_trial(seed, seconds=30, channels=16, rate=rate, gain=1.5)
    shared = np.random.default_rng(seed).standard_normal((len(trial.eeg), 5)) @ MIXING
    return replace(trial, eeg=trial.eeg + shared + 100 * MIXING[0])


@cache
def fitted(model):
    return Decoder(model).fit([trial_of(seed) for seed in range(4)])


def margin(evidence, trial):
    lead = (evidence.scores[:, 0] - evidence.scores[:, 1]) * (
        1 - 2 * trial.attention.dominant(evidence.time, 1)
    )
    return lead.mean()


FAULTS = {
    "flat": lambda t: faults.flat(t, [3], 5),
    "flat from the start": lambda t: faults.flat(t, [3]),
    "missing": lambda t: faults.flat(t, [3], 5, value=np.nan),
    "railed": lambda t: faults.railed(t, 3),
    "noisy": lambda t: faults.noisy(t, [3]),
    "three noisy": lambda t: faults.noisy(t, [3, 7, 8], times=10),
    "drifting": faults.drifting,
    "lossy": faults.lossy,
}


@pytest.mark.slow
@pytest.mark.parametrize("model", ["default", "ridge"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_costs_little_and_its_electrode_is_named(caplog, model, fault):
    trial = trial_of(9)
    clean = fitted(model).evidence(trial)
    assert not caplog.text
    spoilt = fitted(model).evidence(FAULTS[fault](trial))
    assert spoilt.valid.all() and margin(spoilt, trial) > 0.85 * margin(clean, trial)
    assert (": 4 (" in caplog.text) == (fault not in ("drifting", "lossy"))


@pytest.mark.parametrize("in_training", [False, True])
def test_blinks_are_taken_out_unless_the_training_held_their_pattern(in_training):
    rng, pattern = np.random.default_rng(0), np.r_[1, 1, 0.6, 0.3, 0.3, np.zeros(11)]
    past, clean = (rng.standard_normal((3000, 21)) @ np.vstack([MIXING, np.eye(16)]) for _ in "ab")
    blinks = np.outer(40 * np.exp(-0.5 * ((np.arange(3000) % 190 - 95) / 4.5) ** 2), pattern)
    held = np.outer(8 * rng.standard_normal(3000), pattern)
    stage = RemoveBlinks(64, precision_of(past + in_training * held))
    added = stage.process(Chunk.of(clean + blinks)).samples - clean
    left = np.linalg.norm(added[500:]) / np.linalg.norm(blinks[500:])
    assert left > 0.9 if in_training else left < 0.3


def test_an_electrode_comes_back_and_files_and_streams_agree():
    trial = faults.noisy(faults.flat(trial_of(9), [0]), [5], start=5, stop=10)
    stream, parts, named = fitted("default").stream(), [], []
    for eeg, *speech in zip(*(np.split(x, 30) for x in (trial.eeg, *trial.streams)), strict=True):
        parts.append(stream.push(eeg, speech))
        named.append(stream.faulty)
    assert (named[3], named[7], named[15]) == (("1",), ("1", "6"), ("1",))
    expected = fitted("default").decode(trial).probabilities
    np.testing.assert_allclose(Decisions.join(parts).probabilities, expected, atol=1e-5)


def test_there_is_no_evidence_only_while_too_few_electrodes_are_left():
    def lacking(columns):
        found = fitted("default").decode(faults.flat(trial_of(9), columns, 10, 14))
        return found.time[~found.valid].tolist()

    assert lacking(range(8)) == [] and lacking(range(9)) == lacking(range(16)) == [11, 12, 13, 14]


def test_interpolation_is_the_regression_on_the_others_under_any_reference():
    rng = np.random.default_rng(0)
    samples = rng.standard_normal((9000, 5)) @ MIXING + 0.1 * rng.standard_normal((9000, 16))
    bad = np.tile(np.isin(np.arange(16), [2, 9]), (9000, 1))

    def interpolated(given, precision):
        chunk = Chunk(np.where(bad, 1e3, given), np.ones(9000, bool), bad)
        return InterpolateBads(64, precision).process(chunk).samples

    np.testing.assert_allclose(interpolated(samples, None)[:, 2], samples[:, ~bad[0]].mean(axis=1))
    common = 50 * rng.standard_normal((9000, 1))
    error = interpolated(samples + common, precision_of(samples)) - common - samples
    assert error.std(axis=0).max() < 0.2 * samples[:, [2, 9]].std(axis=0).min()


@pytest.mark.parametrize(("length", "level"), [(10, 25), (200, 5)])
def test_a_channel_returns_to_its_level_after_a_short_gap_only(length, level):
    series = np.r_[0, 5, [np.nan] * length, 25, 25][:, None]
    bridge = GapBridge(100, keep_offset=False)
    parts = [bridge.process(Chunk.of(x))[:2] for x in np.array_split(series, 5)]
    assert np.vstack([x for x, _ in parts]).ravel().tolist() == [
        0,
        *[5] * (length + 1),
        level,
        level,
    ]
    assert (
        np.concatenate([valid for _, valid in parts]).tolist() == (series == series)[:, 0].tolist()
    )


def test_each_electrodes_usable_share_is_measured():
    facts = examine(faults.flat(faults.flat(trial_of(0), [1]), [2], 10, 20))
    assert facts.unusable == ("2",)
    np.testing.assert_allclose(facts.usable[:4], [1, 0, 0.65, 1], atol=0.07)


def test_inspect_and_the_report_show_it(cli, tmp_path):
    path = aadkit.simulate(tmp_path / "study", subjects=1, trials=2, duration=10, channels=8)
    trials = [faults.flat(trial, [2], 5) for trial in aadkit.load(path)]
    assert "Usable electrodes of S01: all 100%" in cli("inspect", path)
    results = aadkit.evaluate(trials, tmp_path / "out", model="ridge", controls=False)
    usable = results.table("quality").set_index("channel")["usable"]
    assert usable.idxmin() == trials[0].channels[2] and usable.min() == pytest.approx(0.5, abs=0.05)
    assert f"{usable.idxmin()} of S01 (5" in (tmp_path / "out/report.html").read_text("utf-8")

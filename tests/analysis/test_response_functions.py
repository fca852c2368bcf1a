"""Response functions, against planted ones and against other libraries."""

from dataclasses import replace

import numpy as np
import pytest
from planted import envelope
from responding import (
    CAP,
    PEAKS,
    RATE,
    evoked,
    group,
    kernel,
    pattern,
    responding,
    unheard,
    weights,
)
from scipy import signal

import aadkit
from aadkit.analysis.responses import forward, shifts
from aadkit.analysis.responses.result import headlines


def assert_planted(found, least=0.97, size=0.15, **chosen):
    """Each role's shape, its size, and the lag of its largest peak."""
    for role, peaks in PEAKS.items():
        got = weights(found, role, **chosen)
        truth = np.outer(kernel(peaks, got.index.to_numpy()), pattern(got.shape[1]))
        assert np.corrcoef(got.to_numpy().ravel(), truth.ravel())[0, 1] > least
        assert (got.to_numpy() * truth).sum() / (truth**2).sum() == pytest.approx(1, abs=size)
        assert got.iloc[:, 0].abs().idxmax() == peaks[-1][0]


@pytest.mark.parametrize("talkers", [2, 3])
def test_planted_responses_come_back_through_switches(talkers):
    found = aadkit.responses(group(1, 3, talkers=talkers))
    assert_planted(found)
    assert found.trf["lag"].min() <= -0.1 and found.trf["lag"].max() >= 0.5
    peaks = found.peaks[(found.peaks["subject"] == "S1") & (found.peaks["gfp"] > 0.5)]
    planted = [lag for own in PEAKS.values() for lag, _ in own]
    assert list(peaks["lag"]) == pytest.approx(planted, abs=0.004)
    assert "only one" in " ".join(found.run["notes"]) and found.clusters.empty


def test_gaps_and_unknown_spans_are_left_out():
    trials = []
    for trial in group(1, 3):
        eeg = trial.eeg + 500
        eeg[4 * RATE : 6 * RATE] = np.nan
        # The truth changes inside the unknown span, so a label that was kept would be wrong.
        first, second, third = zip(trial.attention.onsets, trial.attention.talkers, strict=True)
        trials.append(replace(trial, eeg=eeg, attended=[first, (8, None), (18, second[1]), third]))
    found = aadkit.responses([*trials, replace(responding(9, subject="S1"), attended=None)])
    assert_planted(found, least=0.95)
    assert 3 * 15 < found.listeners["seconds"].item() < 3 * 18
    assert "S1/9" in " ".join(found.run["warnings"])


def test_rates_that_differ_delay_nothing():
    def faster(trial):
        eeg = signal.resample_poly(trial.eeg, 250, RATE)
        streams = [signal.resample_poly(s, 100, RATE, padtype="mean") for s in trial.streams]
        return replace(trial, eeg=eeg, eeg_rate=250, streams=streams, stream_rate=100)

    assert_planted(aadkit.responses(map(faster, group(1, 3)), rate=64), least=0.95)


@pytest.mark.parametrize(("speech", "features"), [("envelope", 1), ("mel", None)])
def test_a_response_to_sound_comes_back_at_its_lags(speech, features):
    trial, rng = responding(0, seconds=24, noise=0.3), np.random.default_rng(1)
    loudness = [signal.resample_poly(s[:, 0], 125, 1, padtype="mean") for s in trial.streams]
    sounds = [0.02 * level * rng.standard_normal(len(level)) for level in loudness]
    trial = replace(trial, streams=sounds, stream_rate=8000, audio=True)
    found = aadkit.responses([trial], speech=speech, ridge=0.3, lags=(-0.05, 0.35), rate=64)
    assert features in (None, found.trf["feature"].nunique())
    for role, peaks in PEAKS.items():
        wave = weights(found, role)["1"]
        assert wave.abs().idxmax() == peaks[-1][0]
        # Equal neighbours put the peak within a few milliseconds of that sample.
        before, top, after = wave.iloc[wave.abs().argmax() + np.arange(-1, 2)]
        assert abs(0.5 * (before - after) / (before - 2 * top + after)) / RATE < 0.004


def test_each_feature_has_its_own_response_in_its_own_unit():
    rng, late, trials = np.random.default_rng(9), [(0.375, 2.0)], []
    for trial in group(1, 3):
        extra = np.array([envelope(rng, len(trial.eeg)) for _ in trial.streams])
        events = zip(trial.attention.onsets, trial.attention.talkers, strict=True)
        eeg = trial.eeg + np.outer(evoked(extra, events, {"attended": late}), pattern(4))
        streams = [np.c_[s, 1000 * e] for s, e in zip(trial.streams, extra, strict=True)]
        trials.append(replace(trial, eeg=eeg, streams=streams))
    found = aadkit.responses(trials)
    assert_planted(found, least=0.95, feature="feature_1")
    second = weights(found, "attended", feature="feature_2")["1"]
    assert second.idxmax() == 0.375 and second.max() == pytest.approx(0.002, rel=0.2)


def test_a_loose_electrode_is_fitted_on_the_trials_in_which_it_worked():
    trials = group(1, 3, channels=6)
    trials[0].eeg[:, 2] = 1000 * np.random.default_rng(9).standard_normal(30 * RATE)
    found = aadkit.responses(trials)
    assert_planted(found)
    assert "the fit at 3 leaves out" in " ".join(found.run["notes"])


def test_weak_responses_are_not_shrunk_to_nothing():
    found = aadkit.responses(group(1, 2, noise=300))
    assert found.run["ridge"] == 1 and "mostly noise" in " ".join(found.run["warnings"])


@pytest.mark.parametrize("lags", [range(-3, 6), range(2, 5), range(-4, -1)])
def test_the_sums_are_those_of_the_lagged_matrix(lags):
    rng = np.random.default_rng(0)
    speech, eeg = rng.standard_normal((2500, 4)), rng.standard_normal((2500, 3))
    sums = forward.NormalEquations(lags, 4, 3)
    for start, stop in (runs := [(10, 11), (30, 2400)]):
        sums.add(speech, eeg, start, stop)
    times = np.concatenate([np.arange(*run) for run in runs])
    lagged = np.hstack([speech[times - lag] for lag in lags])
    np.testing.assert_allclose(sums.square(), lagged.T @ lagged, atol=1e-9)
    np.testing.assert_allclose(sums.cross, lagged.T @ eeg[times], atol=1e-9)


def test_real_responses_are_those_of_mtrf_and_mne(real):
    from mne.decoding import TimeDelayingRidge
    from mtrf.model import TRF

    trials = list(aadkit.load(real / "dtu" / "trials.csv", subjects=["S01"])[:3])
    found = aadkit.responses(trials, ridge=1)
    band = signal.butter(2, (1, 30), "bandpass", fs=64, output="sos")
    speech, eeg = [], []
    for trial in trials:
        both = signal.sosfiltfilt(band, np.hstack(trial.streams), axis=0)
        second = trial.attention.at(np.arange(len(both)) / 64) == 1
        speech.append(np.where(second[:, None], both[:, ::-1], both))
        eeg.append(signal.sosfiltfilt(band, trial.eeg, axis=0))
    power, span = np.mean(np.square(speech).sum(axis=1)), (-7 / 64, 0.5)
    first = TRF()
    first.train(speech, eeg, 64, *span, power / 64, verbose=False)
    other = TimeDelayingRidge(*span, 64, power * len(trials))
    other.fit(np.stack(speech, axis=1), np.stack(eeg, axis=1))
    ours = np.array([weights(found, role) for role in PEAKS]).ravel()
    for theirs in (first.weights.ravel() / 64, other.coef_.transpose(1, 2, 0).ravel()):
        assert np.corrcoef(ours, theirs)[0, 1] > 0.99
        assert ours.std() == pytest.approx(theirs.std(), rel=0.03)
    assert found.run["unit"] == "µV"


@pytest.mark.slow
@pytest.mark.parametrize("channels", [CAP, 3])
def test_a_planted_difference_is_a_cluster(channels):
    same = [(0.0625, 2.0)]
    peaks = {"attended": [*same, (0.25, 2.0)], "ignored": same}
    found = aadkit.responses(group(7, 1, seconds=15, channels=channels, peaks=peaks), ridge=0.01)
    largest = found.clusters.iloc[0]
    assert largest["p"] < 0.05 and 0.125 < largest["first_lag"] < 0.25 < largest["last_lag"]
    assert (largest["channels"] > 1) == (channels is CAP)
    strong = found.clusters[found.clusters["p"] < 0.05]
    assert (strong["last_lag"] > 0.125).all()
    difference = found.difference.pivot_table("difference", "lag", "channel", observed=True)
    expected = weights(found, "attended") - weights(found, "ignored")
    np.testing.assert_allclose(difference[list(expected)], expected, atol=1e-12)


@pytest.mark.slow
def test_equal_responses_give_no_cluster():
    peaks = dict.fromkeys(PEAKS, PEAKS["attended"])
    found = aadkit.responses(group(7, 1, seconds=15, peaks=peaks), ridge=0.01)
    assert found.clusters["p"].min() > 0.05 and not found.clusters["significant"].any()


def of_one_passage(seed, listeners, trials, **options):
    """Everyone hears one passage in every trial, and follows it alike."""
    one = responding(seed, noise=0, peaks={"attended": PEAKS["attended"]}, **options)
    noise = np.random.default_rng(seed).standard_normal((listeners, trials, *one.eeg.shape))
    return [
        replace(one, eeg=one.eeg + noise[n, k], subject=f"S{n}", trial=str(k))
        for n, k in np.ndindex(listeners, trials)
    ]


@pytest.mark.slow
def test_a_passage_that_all_share_gives_no_finding_for_talkers_whom_nobody_heard():
    """Chance likenesses are the same for everyone, so flipping signs finds them every time."""
    studies = (unheard(of_one_passage(n, 7, 1, seconds=20), 100 + n) for n in range(12))
    found = [aadkit.responses(trials, ridge=1) for trials in studies]
    assert sum(len(one.peaks) > 0 for one in found) <= 2
    assert sum(one.clusters["significant"].any() for one in found) <= 2


@pytest.mark.slow
def test_only_the_talker_who_was_heard_has_peaks_wherever_the_trials_start():
    def shifted_copy(trial, start):
        heard = trial.streams[0]
        streams = [own[start : start + 20 * RATE] for own in (heard, np.roll(heard, 5 * RATE))]
        eeg = trial.eeg + np.outer(evoked(heard.T, [(0, 0)], {"attended": early}), pattern(4))
        return replace(trial, eeg=eeg[start : start + 20 * RATE], streams=streams, attended=0)

    early, false = [(0.125, 1.0)], 0
    for seed in range(8):
        one = responding(seed, noise=0, peaks={"attended": [(0, 0)]})
        rng = np.random.default_rng(seed)
        trials = [
            replace(one, eeg=rng.standard_normal(one.eeg.shape), subject=f"S{n}") for n in range(3)
        ]
        cut = map(shifted_copy, trials, rng.integers(0, 10 * RATE, 3))
        peaks = aadkit.responses(cut, ridge=1).peaks
        near = peaks[(peaks["role"] == "attended") & ((peaks["lag"] - 0.125).abs() < 0.016)]
        assert set(near["subject"]) == {"", "S0", "S1", "S2"} and (peaks["p"] < 0.05).all()
        false += (peaks["role"] == "ignored").any()
    assert false <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seconds", "channels", "lags"), [(6, 1, (0, 0.4)), (30, 2, (-0.1, 0.5)), (15, 32, (0.05, 0.3))]
)
def test_one_trial_of_noise_seldom_has_a_peak_and_a_response_has(seconds, channels, lags):
    def peaks(seed, size):
        planted = {"attended": [(0.1875, size)]}
        trial = responding(seed, seconds, channels=channels, peaks=planted)
        return aadkit.responses([trial], ridge=1, lags=lags).peaks

    assert sum(len(peaks(seed, 0.0)) > 0 for seed in range(20)) <= 3
    assert (peaks(0, 3.0).query("role == 'attended'")["lag"] - 0.1875).abs().min() < 0.016


def test_real_listeners_have_peaks_only_for_the_talker_whom_they_heard(real):
    found = aadkit.responses(aadkit.load(real / "dtu/trials.csv", subjects=["S01", "S13", "S17"]))
    assert set(found.peaks["role"]) == {"attended"}
    assert found.peaks.query("subject == ''")["lag"].between(0.12, 0.18).any()
    assert headlines(found)["Peaks, ignored"] == "none clear of the noise"


def test_trials_too_short_to_shift_are_not_tested():
    found = aadkit.responses(
        [replace(t, eeg=t.eeg[:80], streams=[s[:80] for s in t.streams]) for t in group(6, 1)]
    )
    assert found.peaks.empty and not found.clusters["significant"].any()
    lines = headlines(found)
    assert lines["Peaks, attended"] == lines["Attended − ignored"] == "not tested"
    assert "too short for that" in " ".join(found.run["notes"])


def test_the_sums_for_shifted_speech_are_plain_sums_of_products():
    rng, sums = np.random.default_rng(0), shifts.CrossCorrelation(30)
    trials = [(rng.standard_normal((n, 2)), rng.standard_normal((n, 3))) for n in (20, 61, 700)]
    for speech, eeg in trials:
        sums.add(speech, eeg)
    for offset in (-30, -1, 0, 7, 30):
        late = [np.roll(np.pad(x, ((30, 30), (0, 0))), offset, 0)[30:-30] for x, _ in trials]
        expected = sum(x.T @ eeg for x, (_, eeg) in zip(late, trials, strict=True))
        np.testing.assert_allclose(sums.at(np.array(offset)), expected, atol=1e-3)


def test_only_speech_that_the_eeg_follows_is_reconstructed():
    found = aadkit.responses(group(1, 4, peaks={"attended": PEAKS["attended"]}, noise=5), ridge=1)
    attended, ignored = (rows for _, rows in found.reconstruction.groupby("role"))
    assert list(attended["trial"]) == list(ignored["trial"]) == ["0", "1", "2", "3"]
    assert (attended["r"] > 0.5).all() and (attended["p"] < 0.01).all()
    assert ignored["r"].abs().max() < 0.15


@pytest.mark.slow
def test_reconstruction_from_noise_is_at_chance():
    """Sixteen channels would fit their training trials far above chance."""
    trials = group(1, 20, seconds=12, channels=16, peaks={"attended": [(0.1, 0.0)]})
    table = aadkit.responses(trials, ridge=1, config={"folds": 4}).reconstruction
    assert len(table) == 40 and abs(table["r"].mean()) < 0.03
    assert (table["p"] < 0.05).sum() <= 5 and 0.35 < table["p"].mean() < 0.65
    assert table["null_95"].mean() == pytest.approx(1.645 * table["r"].std(), rel=0.3)

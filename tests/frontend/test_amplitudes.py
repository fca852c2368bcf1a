"""Electrodes are judged against their own sizes, in training and in microvolts."""

import re
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
import pytest
from planted import accuracy, planted_trial

import aadkit
from aadkit import Decisions, Decoder
from aadkit.analysis.inspection import warnings
from aadkit.core.channels import microvolts_in
from aadkit.frontend.examination import examine
from aadkit.listening.monitor import ElectrodeMonitor
from aadkit.live.notices import Notices
from aadkit.live.sources import StreamDescription
from aadkit.simulation import faults

NAMES = tuple(f"EL{letter}" for letter in "ABCDEFGHIJKLMNOP")


def trial_of(seed, gains=(1,) * 16, unit="µV"):
    """About 5 µV on each channel, times its gain."""
    trial = planted_trial(seed, channels=len(gains))
    return replace(trial, eeg=5 * trial.eeg * gains, channels=NAMES[: len(gains)], unit=unit)


@cache
def fitted(gains=(1,) * 16, unit="µV"):
    return Decoder("ridge").fit([trial_of(seed, gains, unit) for seed in range(3)])


def named_in(text):
    return tuple(sorted(set(re.findall(r"\bEL[A-P]\b", text))))


def out_of_use(decoder, trial):
    return tuple(
        compress(decoder.channels, decoder.parts.scorer.frontend.run(trial).interpolated > 0.05)
    )


def monitor_of(trial, unit=""):
    count = len(trial.channels)
    eeg = StreamDescription("EEG", trial.eeg_rate, count, trial.channels, units=(unit,) * count)
    monitor = ElectrodeMonitor(eeg, trial.channels)
    for chunk in np.array_split(trial.eeg[: round(8 * trial.eeg_rate)], 32):
        monitor.add(chunk * np.nan_to_num(microvolts_in(unit), nan=1))  # as an inlet gives it
    return monitor


def inspected(trial):
    return named_in(" ".join(warnings([examine(trial)])))


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 7, 8, 12, 15])
@pytest.mark.parametrize("gain", [1, 1e-6])
def test_any_number_of_noisy_electrodes_is_named(caplog, count, gain):
    trial = faults.noisy(trial_of(9, (gain,) * 16, "µV" if gain == 1 else "V"), range(count), 20)
    decoder = fitted()
    caplog.clear()
    decisions = decoder.decode(trial)
    assert named_in(caplog.text) == inspected(trial) == NAMES[:count]
    assert named_in(monitor_of(trial, trial.unit).advice()) == NAMES[:count]
    assert set(decisions.valid[4:]) == {count <= 8}
    stream, notices, parts, told = decoder.stream(), Notices(()), [], []
    chunks = (np.array_split(x, 37) for x in (trial.eeg, *trial.streams))
    for eeg, *speech in zip(*chunks, strict=True):
        parts.append(stream.push(eeg, speech))
        told += notices.on_decisions(parts[-1], stream.faulty) if len(parts[-1]) else []
    assert named_in(" ".join(told)) == NAMES[:count]
    joined = Decisions.join(parts)
    np.testing.assert_allclose(joined.probabilities, decisions.probabilities, atol=1e-5)


def test_microvolts_show_that_all_are_noisy():
    trial = faults.noisy(trial_of(9), range(16), 20)
    assert inspected(trial) == tuple(monitor_of(trial).faults()) == NAMES
    assert not inspected(replace(trial, unit="")) and not monitor_of(trial, "counts").faults()


@pytest.mark.parametrize("gain", [1e-6, 0.1, 5, 20, 1e6])
def test_another_unit_or_gain_decodes_alike(gain):
    trial = faults.noisy(trial_of(9), [3], start=5)
    scores = [fitted().evidence(replace(trial, eeg=trial.eeg * g)).scores for g in (1, gain)]
    np.testing.assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize("count", [1, 5, 8])
def test_faint_electrodes_do_not_make_the_others_noisy(count):
    trial = trial_of(9, (0.05,) * count + (1,) * (16 - count))
    assert set(fitted().parts.scorer.frontend.run(trial).interpolated[count:] < 0.2) == {True}
    assert not inspected(trial)


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["µV", ""])
@pytest.mark.parametrize("gains", [(7, 1), (7, 7) + (1,) * 10, (7,) * 10 + (1, 1)])
def test_an_electrode_may_rightly_be_far_larger_than_another(tmp_path, gains, unit):
    fitted(gains, unit).save(tmp_path / "model.aad")
    decoder, trial = Decoder.load(tmp_path / "model.aad"), trial_of(9, gains, unit)
    assert decoder.channels == trial.channels and not out_of_use(decoder, trial)
    assert not inspected(trial) and not monitor_of(trial).faults()
    assert min(examine(trial).usable) > 0.98
    # The smallest is now no larger than the largest, and yet far larger than it should be.
    assert out_of_use(decoder, trial_of(9, (*gains[:-1], 7), unit)) == trial.channels[-1:]


@pytest.mark.parametrize("count", [1, 7, 12])
def test_electrodes_that_are_noisy_throughout_training_are_left_out(caplog, count):
    trials = [faults.noisy(trial_of(seed), range(count), 20) for seed in range(4)]
    decoder = Decoder("ridge").fit(trials[:3])
    assert decoder.channels == NAMES[count:] and named_in(caplog.text) == NAMES[:count]
    assert accuracy(decoder, trials[3:]) > 0.85


def test_noise_in_most_of_the_training_is_not_taken_for_an_electrodes_size():
    trials = [trial_of(0), *(faults.noisy(trial_of(seed), [2], 20) for seed in (1, 2, 3))]
    decoder = Decoder("ridge").fit(trials)
    assert out_of_use(decoder, trials[1]) == (NAMES[2],) and not out_of_use(decoder, trials[0])


def test_a_folds_test_trial_has_no_say_in_the_sizes(tmp_path):
    trials = [trial_of(0), trial_of(1, (8,) + (1,) * 15)]
    quick = {"model": "ridge", "tracker": "window", "controls": False}
    windows = aadkit.evaluate(trials, tmp_path, **quick).table("windows")
    for train, test in (trials, trials[::-1]):
        decoder = Decoder("ridge", tracker="window").fit([train])
        assert out_of_use(decoder, test) == NAMES[: int(test.trial)]
        found = windows.loc[windows["trial"] == test.trial, ["score_1", "score_2"]]
        np.testing.assert_allclose(found, decoder.evidence(test).scores, atol=1e-4)


def test_no_working_electrode_of_a_real_listener_is_named(real):
    trials = list(aadkit.load(real / "dtu" / "trials.csv").select(["S09"]))[:6]
    decoder = Decoder("ridge:max_lag=0.02", tracker="window").fit(trials[:3])
    assert len(decoder.channels) == 64
    for trial in trials[3:]:
        assert not out_of_use(decoder, trial) and not monitor_of(trial).faults()
        assert not any("noisy" in warning for warning in warnings([examine(trial)]))

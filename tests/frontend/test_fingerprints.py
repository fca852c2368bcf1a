"""Shared EEG and audio are found wherever they were cut, and unrelated signals never match."""

import numpy as np
import pytest
from planted import envelope
from scipy import signal

from aadkit.frontend.fingerprints import Fingerprint
from aadkit.pipeline.sharing import MIN_SHARED_HASHES


def marks(samples, rate, chunk=10**9):
    fingerprint, samples = Fingerprint(rate), samples.reshape(len(samples), -1)
    for first in range(0, len(samples), chunk):
        fingerprint.add(samples[first : first + chunk])
    return set(fingerprint.hashes)


def match(first, second, rate):
    return len(marks(first, rate) & marks(second, rate)) >= MIN_SHARED_HASHES


def test_the_chunks_do_not_matter_and_the_marks_are_those_that_model_files_hold():
    eeg = np.sin(np.arange(1920.0) ** 2).reshape(-1, 3)
    assert marks(eeg, 64) == marks(eeg, 64, 7) == marks(eeg, 64, 100)
    assert sorted(marks(eeg, 64))[:2] == [196104807940359, 317138849430378]


@pytest.mark.parametrize(("rate", "channels"), [(64, 64), (500, 8), (128, 1)])
def test_five_seconds_of_eeg_are_found_in_another_unit_order_and_type(rate, channels):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        eeg = rng.standard_normal((30 * rate, channels)).cumsum(axis=0)
        cut = rng.integers(10 * rate, 15 * rate)
        copy = (1e-6 * (eeg[cut:, ::-1] + 50)).astype(np.float32)
        copy[-rate:] = np.nan
        assert match(eeg[: cut + 5 * rate], copy, rate) and not match(eeg[:cut], copy, rate)


def test_a_few_channels_of_many_are_found():
    eeg = np.random.default_rng(0).standard_normal((64 * 40, 64))
    assert match(eeg, eeg[100:, [40, 3, 17, 9]], 64)


def test_sound_is_found_at_another_offset_and_level():
    rng = np.random.default_rng(0)
    wave = 0.05 * np.repeat(envelope(rng, 640), 125) * rng.standard_normal(80000)
    loud, soft = (np.round(gain * wave * 2**15) / 2**15 for gain in (1, 0.7))
    assert match(loud, soft[4321:], 8000)


def smooth(rng):
    return signal.resample(envelope(rng, 1280, rate=256), 20000)


def humming(rng):
    hum = np.sin(2 * np.pi * 50 * np.arange(20000) / 1000)
    return np.column_stack([hum + level * rng.standard_normal(20000) for level in (0, 1e-3, 1e-2)])


def pulses(rng):
    return np.repeat(rng.random(200) < 0.1, 100) * 7.0 + np.arange(20000)


@pytest.mark.parametrize("kind", [smooth, humming, pulses])
def test_unrelated_signals_of_one_kind_share_no_mark(kind):
    found = [marks(kind(np.random.default_rng(seed)), 1000) for seed in range(40)]
    assert len(set().union(*found)) == sum(map(len, found))

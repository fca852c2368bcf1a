from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import planted_trial
from processing import process
from scipy import signal

from aadkit import Trial
from aadkit.frontend.resample import Resampler, common_delay, resample_centred
from aadkit.frontend.speech.gammatone import Gammatone, centre_frequencies


def tone(hz, rate, seconds=4, delay=0.0):
    return np.sin(2 * np.pi * hz * (np.arange(round(seconds * rate)) / rate - delay))[:, None]


@pytest.mark.parametrize(("source", "target"), [(500, 64), (64, 128), (499.97, 128), (2048, 64)])
def test_resampling_gives_the_same_tone_after_the_stated_delay(source, target):
    delay = common_delay([source], target)
    found = Resampler(source, target, delay)(tone(5, source))[: 4 * target]
    np.testing.assert_allclose(found[50:], tone(5, target, 4, delay / target)[50:], atol=2e-3)
    centred = resample_centred(tone(5, source), source, target)
    np.testing.assert_allclose(centred[50:200], tone(5, target)[50:200], atol=2e-3)


def test_mains_hum_does_not_alias_into_the_band():
    assert np.abs(Resampler(500, 64, 5)(tone(50, 500))[20:]).max() < 1e-3


@given(st.floats(30, 3000), st.lists(st.integers(0, 400), max_size=6))
def test_resampling_ignores_the_chunking(source, cuts):
    samples = np.random.default_rng(0).standard_normal((400, 2))
    whole, chunked = (Resampler(source, 64, common_delay([source], 64)) for _ in range(2))
    parts = [chunked(chunk) for chunk in np.split(samples, sorted(cuts))]
    np.testing.assert_array_equal(np.concatenate(parts), whole(samples))


@pytest.mark.parametrize(("eeg_rate", "stream_rate"), [(64, 100), (500, 64), (32, 1000)])
def test_eeg_and_speech_stay_aligned_across_rates(eeg_rate, stream_rate):
    trial = Trial(tone(4, eeg_rate, 8), eeg_rate, [tone(4, stream_rate, 8)] * 2, stream_rate)
    found = process(trial, scaling="none")
    np.testing.assert_allclose(found.eeg[200:, 0], found.speech[200:, 0, 0], atol=5e-3)


def test_a_large_offset_changes_nothing_from_the_first_sample():
    trial = planted_trial(0, rate=250)
    shifted = replace(trial, eeg=trial.eeg + 1e5 * np.arange(8))
    np.testing.assert_allclose(process(shifted).eeg, process(trial).eeg, atol=1e-4)


def test_the_zero_phase_chain_equals_scipy():
    trial = planted_trial(0, rate=128)
    found = process(trial, rate=128, order=4, zero_phase=True, scaling="none")
    sections = signal.butter(4, (1, 9), "bandpass", fs=128, output="sos")
    referenced = trial.eeg - trial.eeg.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(found.eeg, signal.sosfiltfilt(sections, referenced, 0), atol=1e-5)
    expected = signal.sosfiltfilt(sections, trial.streams[1], 0)
    np.testing.assert_allclose(found.speech[:, 1], expected, atol=1e-5)


def test_a_clip_of_zero_leaves_peaks_as_they_are():
    trial = planted_trial(0)
    trial.eeg[900, :4] = 500  # too many electrodes to be their fault
    assert process(trial).eeg.max() == 5 and process(trial, clip=0).eeg.max() > 20


def test_gammatone_centres_are_the_published_ones():
    centres = centre_frequencies()
    assert len(centres) == 15
    np.testing.assert_allclose(centres[[0, -1]], [178.7, 3702.6], atol=0.1)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_gammatone_magnitude_equals_scipys_filter(rate):
    sound = 0.3 * tone(1000, rate, 0.5)[:, 0]
    found = Gammatone(rate, np.eye(15))(sound[:, None])[-1]
    for band in (5, 6, 7, 8):
        taps, _ = signal.gammatone(centre_frequencies()[band], "fir", numtaps=rate // 20, fs=rate)
        gain = abs(signal.freqz(taps, worN=[1000], fs=rate)[1][0])
        assert found[band] == pytest.approx((0.3 * gain) ** 0.6, rel=0.02)


@pytest.mark.parametrize("rate", [4000, 16000, 44100, 48000])
def test_the_bank_equals_plain_convolution_in_any_chunks(rate):
    sound = np.random.default_rng(0).standard_normal(rate // 2)
    sound[rate // 4] = np.nan
    stage = Gammatone(rate, np.eye(15))
    told, cuts = stage.describe(), [0, 1, 30, 31, 700, 1500]
    found = np.concatenate([stage(chunk) for chunk in np.split(sound[:, None], cuts)])
    parts = [np.convolve(sound, taps[::-1])[: len(sound) : told["step"]] for taps in told["taps"].T]
    expected = np.hypot(parts[:15], parts[15:]).T
    np.testing.assert_allclose(found ** (1 / 0.6), expected, atol=1e-5 * np.nanmax(expected))


@pytest.mark.parametrize(("fault", "over"), [(np.nan, 8), (np.inf, 8), (3e5, 13)])
def test_a_fault_is_flagged_and_does_not_reach_later_samples(fault, over):
    """Leaving a rail is a huge step, after which the filters ring for seconds."""
    trial = planted_trial(0, rate=128)
    eeg = trial.eeg.copy()
    eeg[5 * 128 : 7 * 128, 2:] = fault
    found, clean = process(replace(trial, eeg=eeg)), process(trial)
    assert not found.valid[6 * 64 : 7 * 64].any()
    assert found.valid[: 5 * 64].all() and found.valid[over * 64 :].all()
    later = [signals.eeg[13 * 64 :].ravel() for signals in (found, clean)]
    assert np.corrcoef(later)[0, 1] > 0.95

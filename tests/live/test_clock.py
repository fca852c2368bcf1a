"""Recovering the times of samples, on a pretend clock. Each sample's value is its true time."""

import numpy as np
import pytest
from marks import slow_but
from stamping import PATTERNS

from aadkit.core.errors import InputError
from aadkit.io.eeg.timestamps import regularise
from aadkit.live.clock import SampleClock
from aadkit.live.sources import StreamDescription
from aadkit.live.timing import Aligner


def stamped(pattern, rate, ppm=0, lost=()):
    true = 0.003 + np.arange(60 * rate) / rate / (1 + ppm / 1e6)
    stamps, kept = PATTERNS[pattern](true, rate, np.random.default_rng(0)), np.ones(len(true), bool)
    for start, length in lost:
        kept &= (true < start) | (true > start + length)
    return true[kept], stamps[kept]


def recovered(true, stamps, rate):
    """The clock, each sample's error in seconds, and how long it waited after its arrival."""
    clock, arrivals, errors, waits = SampleClock(rate), np.maximum(stamps, true), [], []
    arrivals = np.maximum.accumulate(arrivals)
    values, edges = (
        np.c_[true, arrivals],
        np.searchsorted(arrivals, moments := np.arange(1550) / 25),
    )
    for now, rows in zip(moments[1:], map(slice, edges, edges[1:]), strict=True):
        samples, times = clock.push(values[rows], 500 + stamps[rows])
        errors.append(times - 500 - samples[:, 0])
        waits.append(now - samples[:, 1])
    return clock, np.concatenate(errors), np.concatenate(waits)


@pytest.mark.parametrize("pattern", slow_but(["stalls", "random bursts"], list(PATTERNS)))
@pytest.mark.parametrize(("rate", "ppm"), [(64, 0), (250, 3000)])
def test_late_is_not_lost_in_a_stream_or_in_a_file(pattern, rate, ppm):
    true, stamps = stamped(pattern, rate, ppm)
    clock, errors, waits = recovered(true, stamps, rate)
    assert not clock.gaps and len(errors) > 0.98 * len(true)
    # Delays that spread over 100 ms hide a drift for some seconds.
    most = 0.04 if ppm and pattern == "evenly late chunks" else 0.03
    assert np.quantile(np.abs(errors), 0.95) < most and np.median(waits) < 0.041
    in_file = regularise(500 + stamps, rate).dejitter(500 + stamps) - 500 - true
    assert np.quantile(np.abs(in_file), 0.95) < 0.03


@pytest.mark.parametrize("pattern", ["exact", "stalls", "random bursts", "late chunks"])
def test_what_is_lost_is_a_gap_of_its_own_length(pattern):
    clock, errors, _ = recovered(*stamped(pattern, 250, lost=[(10, 0.15), (30, 0.6), (45, 3)]), 250)
    assert 3 <= clock.gaps <= 6  # a loss inside a burst may be taken in two steps
    assert np.quantile(np.abs(errors), 0.97) < 0.03


@pytest.mark.parametrize("seed", range(10))
def test_no_stamps_are_so_wild_that_good_ones_are_not_aligned_after_them(seed):
    rng, aligner, tenth = np.random.default_rng(seed), aligner_of(100, 100), np.arange(10) / 100
    for now in np.arange(500) / 10:
        true, is_wild = now + tenth, 2 < now < 20
        wild = rng.choice([0, 0.05, 3, 1e9, np.nan]) * rng.normal(size=rng.choice([1, 10]))
        pulled = [(true[:, None], true + (wild if is_wild else 0)), (true[:, None], true)]
        eeg, audio = aligner.align(pulled, now)
    np.testing.assert_allclose(eeg[-1], audio[-1], atol=0.021)
    assert abs(aligner.buffers[0].count - aligner.buffers[1].count) <= 2


def test_streams_on_different_clocks_are_refused():
    aligner, ones, second = aligner_of(100, 100), np.ones((100, 1)), np.arange(100) / 100
    with pytest.raises(InputError, match="those of audio are far ahead"):
        for now in range(9):
            aligner.align([(ones, now + second), (ones, 30 + now + second)], now)


def aligner_of(eeg_rate, audio_rate):
    sources = [StreamDescription("eeg", eeg_rate, 1), StreamDescription("audio", audio_rate, 1)]
    return Aligner(sources, 1.0, 0.0)


def aligned(seconds, eeg_ppm=0, audio_ppm=0, jitter=0.0, step=0.1):
    """Each sample's value is the true time at which it was taken."""
    rng = np.random.default_rng(0)
    aligner, kept = aligner_of(100, 4000), [[], []]
    buffers = aligner.buffers
    for now in np.arange(1, round(seconds / step)) * step:
        pulled = []
        for buffer, ppm in zip(buffers, [eeg_ppm, audio_ppm], strict=True):
            rate = buffer.rate * (1 + ppm / 1e6)
            true = np.arange(round((now - step) * rate), round(now * rate)) / rate
            pulled.append((true[:, None], 1000 + true + rng.uniform(-jitter, jitter)))
        eeg, audio = aligner.align(pulled, now)
        kept[0].append(eeg[:, 0])
        kept[1].append(audio[(len(audio) - buffers[1].count) % 40 :: 40, 0].copy())
    eeg, audio = map(np.concatenate, kept)
    count = min(len(eeg), len(audio))
    return eeg[:count] - audio[:count], buffers


@pytest.mark.slow
@pytest.mark.parametrize(("eeg_ppm", "audio_ppm"), [(0, 100), (100, -100)])
def test_drifting_clocks_stay_aligned_for_an_hour(eeg_ppm, audio_ppm):
    apart, buffers = aligned(3600, eeg_ppm, audio_ppm, step=1)
    assert len(apart) > 359_000
    assert np.abs(apart).max() < 0.004  # left alone, it would be 0.36 s or more
    assert [buffer.lost for buffer in buffers] == [0, 0]


def test_jitter_is_neither_a_gap_nor_a_shift():
    apart, buffers = aligned(120, audio_ppm=100, jitter=0.02)
    assert [buffer.lost for buffer in buffers] == [0, 0]
    assert np.abs(apart[1000:]).max() < 0.01


def test_a_silent_source_and_a_huge_jump_take_bounded_memory():
    aligner, ones, second = aligner_of(100, 100), np.ones((100, 1)), np.arange(100) / 100
    silent = ones[:0], second[:0]
    for now in range(600):
        aligner.align([(ones, now + second), silent if now else (ones, second)], now)
    assert aligner.problem == "No samples from audio."
    assert sum(len(stamps) for _, stamps in aligner.buffers[0].held) <= 6000
    assert aligner.seconds == pytest.approx(600, abs=2)
    assert list(map(len, aligner.align([(ones, 1e9 + second)] * 2, 599))) == [100, 100]
    assert max(map(len, aligner.align([(ones, 2e9 + second), (ones, 1e9 + 1 + second)], 600))) < 200
    assert "do not overlap" in aligner.problem

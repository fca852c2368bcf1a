"""Filters, the limiter and the mixer, against SciPy and by their promises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import signal

from aadkit import Decisions
from aadkit.audio import head
from aadkit.audio.convolution import PartitionedConvolver
from aadkit.audio.gain import GainSettings
from aadkit.audio.iir import IirFilter
from aadkit.audio.limiter import CEILING, Limiter, TalkerLimiter
from aadkit.audio.panning import BinauralPanner
from aadkit.audio.renderer import Renderer
from aadkit.audio.separation import matrices
from aadkit.simulation import rooms

RNG = np.random.default_rng(0)
CUTS = st.lists(st.integers(0, 2000), max_size=8).map(sorted)


def in_chunks(part, sound, cuts):
    return np.concatenate([part(chunk) for chunk in np.split(sound, cuts)])


@given(
    st.lists(st.integers(0, 300), max_size=20).map(sorted), st.booleans(), st.sampled_from([2, 40])
)
def test_an_iir_filter_is_sosfilt_in_short_chunks_and_long(cuts, from_rest, columns):
    sections = signal.butter(3, 0.1, output="sos")
    sound = np.random.default_rng(1).standard_normal((300, columns)) + 5
    state = signal.sosfilt_zi(sections)[..., None] * sound[0] * (not from_rest)
    expected, _ = signal.sosfilt(sections, sound, 0, state)
    found = in_chunks(IirFilter(sections, from_rest), sound, cuts)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.slow
@given(CUTS, st.sampled_from([8000, 22050]))
def test_the_convolver_is_a_convolution_in_chunks_of_any_size(cuts, rate):
    taps, sound = RNG.standard_normal((333, 3, 2)), RNG.standard_normal((2000, 2))
    expected = signal.fftconvolve(sound[:, None], taps, axes=0).sum(axis=2)[:2000]
    np.testing.assert_allclose(
        in_chunks(PartitionedConvolver(taps, rate), sound, cuts), expected, atol=1e-9
    )


def test_new_filters_fade_in_without_a_click():
    convolver, steady = PartitionedConvolver(np.ones((1, 1, 1)), 8000), np.ones((130, 1))
    parts = []
    for n in range(20):
        parts.append(convolver(steady))
        if n < 10:
            convolver.set_taps(np.full((1, 1, 1), (-1) ** n))
    heard = np.concatenate(parts)[:, 0]
    assert np.abs(np.diff(heard)).max() < 0.01 and heard[-1] == pytest.approx(-1)


@given(arrays(float, (60, 2), elements=st.floats()), st.integers(0, 60))
def test_nothing_passes_the_limiter(hostile, cut):
    heard = in_chunks(Limiter(8000), hostile, [cut])
    assert np.abs(heard).max() <= CEILING
    np.testing.assert_allclose(heard, Limiter(8000)(hostile), atol=1e-9)


def test_the_limiter_leaves_quiet_sound_alone_keeps_places_and_recovers():
    tone = 0.3 * np.sin(np.arange(16000) / 3)[:, None] * [1, 0.5]
    loud = tone * np.where((np.arange(16000) // 4000) == 1, 30, 1)[:, None]
    heard = Limiter(8000)(loud)
    np.testing.assert_array_equal(heard[:4000], tone[:4000])
    np.testing.assert_allclose(heard[:, 0], 2 * heard[:, 1])
    assert np.corrcoef(heard[4100:8000, 0], tone[4100:8000, 0])[0, 1] > 0.999  # not clipped
    np.testing.assert_array_equal(heard[-2000:], tone[-2000:])


def test_no_click_mutes_what_follows():
    sound = np.full((8000, 1), 0.1)
    sound[0] = 1e30
    heard = Limiter(8000)(sound)
    assert heard[1000:].min() > 0.1 / 4.01
    np.testing.assert_array_equal(heard[2500:], sound[2500:])


@given(arrays(float, (60, 3, 2), elements=st.floats()), st.integers(1, 59))
def test_no_talker_passes_their_limiter(hostile, cut):
    heard = in_chunks(TalkerLimiter(8000), hostile, [cut])
    assert np.abs(heard.astype(np.float32)).max() <= CEILING


def test_talkers_who_are_too_loud_keep_their_sum():
    rng = np.random.default_rng(0)
    mixture, first = rng.uniform(-1, 1, (2000, 2)), 50 * rng.standard_normal((2000, 2))
    heard = TalkerLimiter(8000)(np.stack([first, mixture - first], axis=1))
    assert np.abs(heard).max() <= CEILING
    np.testing.assert_allclose(heard.sum(axis=1), mixture, atol=1e-12)


def test_the_renderer_starts_softly_never_jumps_and_returns_to_neutral_when_left_alone():
    renderer, second = Renderer(1000, 2), np.full((1000, 2, 1), 0.1)
    renderer.start_control(GainSettings(constant_loudness=False), hop=0.2)
    heard = [renderer.render(second)]
    first = np.repeat([1.0, 0, 1], 5)  # decisions that come in a burst, and late
    renderer.set_targets(Decisions(np.arange(15) / 15, np.c_[first, 1 - first], first >= 0))
    heard += [renderer.render(second) for _ in range(4)]
    renderer.volume = 0
    heard = np.concatenate([*heard, renderer.render(second)])[:, 0]
    assert heard[0] == 0 and heard[100] < 0.01 and np.abs(np.diff(heard)).max() < 0.0021
    assert heard[[2100, 4900, 5200]] == pytest.approx([0.1 + 0.1 * 10 ** (9 / 20), 0.2, 0])


@pytest.mark.parametrize("azimuth", [-60, 0, 30])
def test_a_placed_talker_reaches_the_nearer_ear_first_and_louder(azimuth):
    noise = RNG.standard_normal((9600, 1))
    left, right = BinauralPanner([azimuth], 48000, 1)(noise)[:, 0].T
    lead = (signal.correlate(left, right).argmax() - 9599) / 48000
    assert head.azimuth_of_itd(lead) == pytest.approx(azimuth, abs=5)
    assert np.sign(round(right.std() - left.std(), 6)) == np.sign(azimuth)


@pytest.mark.parametrize("seconds", [0.3, 0.6])
def test_the_room_rings_about_as_long_as_asked(seconds):
    from pyroomacoustics.experimental import measure_rt60

    response = rooms.responses(np.array([30.0]), seconds, 8000)[:, 0, 0]
    assert measure_rt60(response, 8000, decay_db=20) == pytest.approx(seconds, rel=0.25)


def test_small_matrices_agree_with_lapack():
    a, b = RNG.standard_normal((2, 5, 3, 3)) + 1j * RNG.standard_normal((2, 5, 3, 3))
    a = a @ a.conj().swapaxes(1, 2)
    ours = matrices.product(matrices.inverse(a.transpose(1, 2, 0)), b.transpose(1, 2, 0))
    np.testing.assert_allclose(ours.transpose(2, 0, 1), np.linalg.solve(a, b))
    a = a.transpose(1, 2, 0)
    np.testing.assert_allclose(matrices.unpack_hermitian(matrices.pack_hermitian(a)), a, atol=1e-5)

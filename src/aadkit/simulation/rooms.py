"""A shoebox room, simulated for two microphones at the ears of a spherical head."""

from collections.abc import Sequence

import numpy as np
from scipy import signal

from aadkit.audio import head
from aadkit.audio.limiter import CEILING
from aadkit.core.attention import Array

_SIZE = np.array([5.7, 6.6, 2.8])  # metres to the right, the front and the top
_LISTENER = np.array([2.6, 2.4, 1.25])
_DISTANCE = 1.2  # metres to a talker
_AZIMUTHS = np.linspace(-90, 90, 181)


def responses(places: Array, reverberation: float, rate: float) -> Array:
    """Compute the (tap, talker, ear) impulse responses by the image-source method.

    Parameters
    ----------
    places : (talker,)
        The azimuths in degrees, positive to the right.
    reverberation
        The seconds for a decay of 60 dB. Sabine's formula sets the walls' absorption from it, and
        with 0 they reflect nothing.
    rate
        The sampling rate in Hz.
    """
    surface = 2 * (_SIZE * np.roll(_SIZE, 1)).sum()
    absorbed = min(1.0, 0.161 * _SIZE.prod() / surface / max(reverberation, 1e-9))
    max_distance = _DISTANCE + head.SOUND_SPEED * 0.7 * reverberation + 0.01
    ears, per_talker = head.impulse_responses(_AZIMUTHS, rate), []
    for angle in np.radians(places):
        talker = _LISTENER + _DISTANCE * np.array([np.sin(angle), np.cos(angle), 0])
        right, distance, reflections = _image_sources(talker, max_distance)
        arrivals = np.zeros((round(max_distance / head.SOUND_SPEED * rate) + 1, 1, len(_AZIMUTHS)))
        delays = ((distance - _DISTANCE) / head.SOUND_SPEED * rate).round().astype(int)
        azimuths = (np.degrees(np.arcsin(right / distance)) + 90).round().astype(int)
        # Without changes of sign, the late arrivals would add up to a boom near 0 Hz.
        amplitudes = (-np.sqrt(1 - absorbed)) ** reflections * _DISTANCE / distance
        np.add.at(arrivals[:, 0], (delays, azimuths), amplitudes)
        per_talker.append(signal.fftconvolve(arrivals, ears, axes=0).sum(axis=2))
    return np.stack(per_talker, axis=1)


def _image_sources(talker: Array, max_distance: float) -> tuple[Array, Array, Array]:
    """Return the rightward offset, distance and number of reflections of each image source.

    Only the sources within ``max_distance`` metres of the listener are returned.
    """
    offsets, counts = [], []
    for size, source, listener in zip(_SIZE, talker, _LISTENER, strict=True):
        n = np.arange(-int(max_distance / size) - 1, int(max_distance / size) + 2)
        offsets.append(n * size + np.where(n % 2, size - source, source) - listener)
        counts.append(np.abs(n))
    x, y, z = np.meshgrid(*offsets, indexing="ij", sparse=True)
    distance = np.sqrt(x**2 + y**2 + z**2)
    near = distance < max_distance
    reflections = np.add.outer(np.add.outer(counts[0], counts[1]), counts[2])
    return np.broadcast_to(x, near.shape)[near], distance[near], reflections[near]


def record(
    waves: Sequence[Array], impulse_responses: Array, noise: float, rng: np.random.Generator
) -> Array:
    """Return the (time, ear) mixture that the microphones pick up.

    Parameters
    ----------
    waves
        Each talker's (time,) sound.
    impulse_responses : (tap, talker, ear)
        What ``responses`` gives.
    noise, rng
        The level of added white noise in dB against the speech, and its generator.
    """
    images = signal.oaconvolve(np.column_stack(waves)[..., None], impulse_responses, axes=0)
    mixture = images[: len(waves[0])].sum(axis=1)
    mixture += mixture.std() * 10 ** (noise / 20) * rng.standard_normal(mixture.shape)
    return np.asarray(mixture * min(0.5, CEILING / np.abs(mixture).max()))

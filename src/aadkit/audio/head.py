"""A spherical head model. Azimuths are degrees from straight ahead, negative to the left."""

import numpy as np
from scipy import signal

from aadkit.core.attention import Array

RADIUS = 0.0875  # metres
SOUND_SPEED = 343.0  # metres a second
_RADIUS_SECONDS = RADIUS / SOUND_SPEED
_ONSET, _LENGTH = 0.001, 0.004  # seconds of a response before it peaks straight ahead, and in all


def itd(azimuth: Array) -> Array:
    """Return the interaural time difference (ITD) for an azimuth, by Woodworth's formula.

    It is in seconds, and is positive where the right ear hears the sound first.
    """
    angle = np.radians(azimuth)
    return np.asarray(_RADIUS_SECONDS * (angle + np.sin(angle)))


def azimuth_of_itd(seconds: Array) -> Array:
    """Return the azimuth for an ITD in seconds. Two ears cannot tell front from back."""
    grid = np.arange(-90.0, 91.0)
    return np.asarray(np.interp(seconds, itd(grid), grid))


def impulse_responses(azimuths: Array, rate: float) -> Array:
    """Return the (tap, ear, azimuth) head-related impulse responses at ``rate`` Hz.

    They have each ear's delay and the head's shadow as Brown and Duda (IEEE TSAP, 1998) model them.
    """
    size = round(_LENGTH * rate)
    omega = 2 * np.pi * np.fft.rfftfreq(4 * size, 1 / rate)[:, None, None]
    incidence = np.radians(np.abs(np.array([[-90.0], [90.0]]) - azimuths))
    delay = _ONSET + _RADIUS_SECONDS * np.where(
        incidence < np.pi / 2, -np.cos(incidence), incidence - np.pi / 2
    )
    treble, corner = 1.05 + 0.95 * np.cos(1.2 * incidence), 0.5j * omega * _RADIUS_SECONDS
    shadow = np.abs((1 + treble * corner) / (1 + corner))  # its phase would add to the delay
    taps = np.fft.irfft(shadow * np.exp(-1j * omega * delay), axis=0)
    return np.asarray(taps[:size] * signal.windows.tukey(size, 0.3)[:, None, None])

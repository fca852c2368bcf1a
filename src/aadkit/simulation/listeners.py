"""A simulated listener, with a response to speech and background EEG."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import signal

from aadkit.core.attention import Array

COMPRESSION = 0.6  # the power of a talker's amplitude that the brain follows
IGNORED_GAIN = 0.3
RESPONSE = 0.055  # response over noise in amplitude, at which ridge decodes about 60 % of windows
MICROVOLTS = 10.0  # of the noise
_PEAKS = [(0.05, 0.015, 0.6), (0.10, 0.022, -1.0), (0.18, 0.035, 0.8)]  # latency, width (s), gain


def montage(count: int) -> tuple[list[str], Array]:
    """Return ``count`` channel names, and a (channel, channel) matrix of spatial smoothing."""
    import mne

    cap = mne.channels.make_standard_montage("biosemi64")
    if count <= len(cap.ch_names):
        names = [cap.ch_names[i] for i in np.linspace(0, 63, count).round().astype(int)]
        known = cap.get_positions()["ch_pos"]
        places = np.array([known[name] for name in names])
    else:
        names = [f"E{i}" for i in range(1, count + 1)]
        height, azimuth = np.linspace(0, 1, count), np.arange(count) * np.pi * (3 - math.sqrt(5))
        ring = np.sqrt(1 - height**2)
        places = np.column_stack([ring * np.cos(azimuth), ring * np.sin(azimuth), height])
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    smoothing = np.exp(3 * (places @ places.T - 1))
    return names, smoothing / np.linalg.norm(smoothing, axis=0)


@dataclass(frozen=True)
class Listener:
    """A simulated listener's response function and noise.

    Attributes
    ----------
    rate
        The sampling rate of the EEG in Hz.
    kernels : (lag, source)
        Each source's temporal response function.
    patterns : (source, channel)
        Each source's topography.
    noise_mix : (channel, channel)
        The mixing matrix of the noise.
    trace_pattern : (channel,)
        The topography of the burst that follows a switch.
    gain
        The strength of the response, relative to the usual listener's.
    """

    rate: float
    kernels: Array
    patterns: Array
    noise_mix: Array
    trace_pattern: Array
    gain: float

    @classmethod
    def draw(
        cls, rate: float, smoothing: Array, everyone: np.random.Generator, own: np.random.Generator
    ) -> "Listener":
        """Draw a listener who shares a part of the response with everyone.

        Parameters
        ----------
        rate
            The sampling rate in Hz.
        smoothing : (channel, channel)
            The matrix from ``montage``.
        everyone, own
            The generators of the shared part and of the listener's own part.
        """
        lags, channels = np.arange(round(0.4 * rate)) / rate, len(smoothing)
        kernels = [
            gain * np.exp(-0.5 * ((lags - latency * own.normal(1, 0.1)) / width) ** 2)
            for latency, width, gain in _PEAKS
        ]
        shape = (len(_PEAKS) + 1, channels)
        patterns = (everyone.standard_normal(shape) + 0.7 * own.standard_normal(shape)) @ smoothing
        patterns /= np.sqrt(np.mean(patterns**2, axis=1, keepdims=True))
        mix = own.lognormal(0, 0.3, (channels, 1)) * smoothing + 0.4 * np.eye(channels)
        gain = own.lognormal(0, 0.15)
        return cls(rate, np.array(kernels).T, patterns[:-1], mix, patterns[-1], gain)

    def response(self, drive: Array) -> Array:
        """Return the (time, channel) response to a (time,) compressed amplitude, at any scale."""
        sources = signal.fftconvolve(drive[:, None], self.kernels, axes=0)
        return np.asarray(sources[: len(drive)] @ self.patterns)

    def noise(self, samples: int, rng: np.random.Generator) -> Array:
        """Draw (time, channel) noise with a 1/f spectrum and a standard deviation of 1."""
        spectrum = np.fft.rfft(rng.standard_normal((samples, len(self.noise_mix))), axis=0)
        slope = np.maximum(np.fft.rfftfreq(samples, 1 / self.rate), 0.5) ** -0.5
        noise = np.fft.irfft(spectrum * slope[:, None], samples, axis=0) @ self.noise_mix
        return np.asarray(noise / noise.std())

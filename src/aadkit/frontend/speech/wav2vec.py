"""wav2vec 2.0 features of speech, and their reduction by PCA inside a fold.

The model hears many seconds at once, in both directions, so these features look ahead.
"""

import math
import os
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from aadkit.core.attention import Array
from aadkit.core.devices import CPU, computing
from aadkit.core.errors import InputError
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.speech import checkpoint
from aadkit.frontend.speech.feature import Feature, StreamFormat
from aadkit.frontend.stage import Stage
from aadkit.store.arrays import Arrays

_RATE = 16000  # Hz
_PIECE_SECONDS, _MARGIN_SECONDS = 20.0, 2.0  # computed at once, and of context on each side


def _cache_folder() -> Path:
    """Return the folder in which all of a user's studies share these costly features."""
    from pooch import os_cache

    return Path(os.environ.get("AADKIT_CACHE") or os_cache("aadkit")) / "wav2vec"


def _identity(settings: FrontendSettings) -> tuple[object, ...]:
    """Return all that the network's output depends on. Only an old model file has no revision."""
    revision = settings.revision or checkpoint.revision_of(settings.checkpoint)
    return revision, settings.layer, settings.frame_step, settings.frame_length


def extract(waveform: Array, rate: float, settings: FrontendSettings, device: str = CPU) -> Array:
    """Compute one layer's (frame, dimension) output for a (time,) waveform, on a torch device.

    The network gets overlapping pieces of 20 s, so that its memory stays bounded.
    """
    network = checkpoint.network(settings, device)
    import torch

    step, length = settings.frame_step, settings.frame_length
    at_once, margin = (
        round(seconds * _RATE / step) for seconds in (_PIECE_SECONDS, _MARGIN_SECONDS)
    )
    ratio = Fraction(_RATE / rate).limit_denominator(1000)
    finite = np.where(np.isfinite(waveform), waveform, 0)
    sound = signal.resample_poly(finite, ratio.numerator, ratio.denominator)
    sound = ((sound - sound.mean()) / max(sound.std(), 1e-12)).astype(np.float32)
    sound = np.pad(sound, (0, max(0, length - len(sound))))
    pieces = []
    for first in range(0, (len(sound) - length) // step + 1, at_once):
        start = max(0, first - margin)
        piece = torch.from_numpy(sound[start * step : (first + at_once + margin) * step + length])
        with torch.no_grad(), computing(network.device):
            layers = network(
                piece[None].to(network.device), output_hidden_states=True
            ).hidden_states
        pieces.append(layers[settings.layer][0, first - start :][:at_once].cpu().numpy().copy())
    return np.concatenate(pieces)


class Wav2vec(Stage):
    """Gives one layer's output of wav2vec 2.0 for a whole waveform."""

    why_not_streamable = "wav2vec hears whole files, so change frontend.speech"

    def __init__(self, source: StreamFormat) -> None:
        self.rate, self.rate_out = source.rate, _RATE / source.settings.frame_step
        self._settings, self._device = source.settings, source.device

    def __call__(self, chunk: Array) -> Array:
        return extract(chunk[:, 0], self.rate, self._settings, self._device)

    def describe(self) -> None:
        """Describe nothing: the network is not exported, and the projection names it."""


def fit_pca(settings: FrontendSettings, inputs: Iterable[Array]) -> Arrays:
    """Fit a PCA to (frame, dimension) blocks, and return its ``mean`` and its scaled ``axes``.

    The axes are (dimension, component), and give components with a mean variance of 1.
    """
    count, total, products = 0, np.zeros(()), np.zeros(())
    for block in inputs:
        frames = block.astype(float)
        count, total, products = (
            count + len(frames),
            total + frames.sum(0),
            products + frames.T @ frames,
        )
    if (components := settings.components) > (most := min(count - 1, total.size)):
        raise InputError(
            f"frontend.components must be at most {most} for this checkpoint and this much audio."
        )
    mean = total / count
    variances, axes = np.linalg.eigh((products - count * np.outer(mean, mean)) / (count - 1))
    variances, axes = variances[::-1][:components], axes[:, ::-1][:, :components]
    # An axis points so that its largest entry is positive, whichever way LAPACK gave it.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(components)])
    return {"mean": mean, "axes": axes / np.sqrt(variances.mean())}


class PcaProjection(Stage):
    """Projects on the axes from ``fit_pca``, and interpolates to the working rate."""

    why_not_streamable = Wav2vec.why_not_streamable

    def __init__(self, source: StreamFormat, learned: Arrays) -> None:
        self.rate, self.rate_out = _RATE / source.settings.frame_step, source.settings.rate
        self._settings, self._delay, self.learned = source.settings, source.delay, learned

    def __call__(self, chunk: Array) -> Array:
        reduced = (chunk - self.learned["mean"]) @ self.learned["axes"]
        step, length = self._settings.frame_step, self._settings.frame_length
        centres = (np.arange(len(chunk)) * step + length / 2) / _RATE
        count = math.ceil((len(chunk) * step + length) / _RATE * self.rate_out)
        times = (np.arange(count) - self._delay) / self.rate_out
        return np.column_stack([np.interp(times, centres, column) for column in reduced.T])

    def columns(self, given: int) -> int:
        return self._settings.components

    def describe(self) -> dict[str, Any]:
        return {
            "stage": "wav2vec",
            "rule": "Take the layer's features of the whole file, as "
            "aadkit.frontend.speech.wav2vec does. Subtract mean, multiply by axes, and interpolate "
            "linearly between the frames' centres at the times (n - delay_samples) / rate.",
            "delay_samples": self._delay,
            "checkpoint": self._settings.checkpoint,
            "revision": self._settings.revision,
            "layer": self._settings.layer,
            "projection": self.learned,
        }


FEATURE = Feature(
    lambda source: [Wav2vec(source)],
    needs_audio=True,
    lookahead=Wav2vec.lookahead,
    learn=fit_pca,
    tail=lambda source, learned: [PcaProjection(source, learned)],
    depends_on=lambda source: _identity(source.settings),
    pin=checkpoint.pinned,
    uses_device=True,
    cache_folder=_cache_folder,
)

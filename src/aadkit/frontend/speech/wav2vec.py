"""wav2vec 2.0 features of speech, and their reduction by PCA inside a fold.

The model hears many seconds at once, in both directions, so these features look ahead.
"""

import math
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from aadkit.core.attention import Array
from aadkit.core.errors import InputError, needs_extra, reading, require_torch
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.speech.feature import Feature, StreamFormat
from aadkit.frontend.stage import Stage
from aadkit.store.arrays import Arrays

_RATE, _STRIDE, _FRAME = 16000, 320, 400  # Hz; samples between frames; samples in one
_PIECE, _MARGIN = 1000, 100  # frames computed at once (20 s), and of context on each side
_BATCH = 8192  # frames for each update of the PCA


def _cache_folder() -> Path:
    """Return the folder in which all of a user's studies share these costly features."""
    from pooch import os_cache

    return Path(os.environ.get("AADKIT_CACHE") or os_cache("aadkit")) / "wav2vec"


def _network_identity(settings: FrontendSettings) -> tuple[object, ...]:
    """Return the checkpoint and the layer, with the size and time of any local files."""
    folder = Path(settings.checkpoint)
    files = sorted(folder.glob("*.*")) if folder.is_dir() else []
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return settings.checkpoint, tuple(stamps), settings.layer


@lru_cache(maxsize=1)
def _network(checkpoint: str, layer: int, identity: object) -> Any:
    with needs_extra("transformers", "wav2vec"):
        import transformers
    transformers.logging.set_verbosity_error()  # it lists the unused speech-recognition head
    remedy = (
        "Set frontend.checkpoint to a hub name or a folder with safetensors weights, "
        "or use the envelope (frontend.speech)."
    )
    with reading(checkpoint, "a wav2vec 2.0 checkpoint", remedy):
        network = transformers.Wav2Vec2Model.from_pretrained(checkpoint, use_safetensors=True)
    if layer > network.config.num_hidden_layers:
        raise InputError(
            f"{checkpoint} has {network.config.num_hidden_layers} layers, and frontend.layer is "
            f"{layer}. Choose a lower layer or a larger checkpoint."
        )
    # One layer more than is needed: large checkpoints normalise the output of their last.
    network.encoder.layers = network.encoder.layers[: layer + 1]
    return network.eval()


def extract(waveform: Array, rate: float, settings: FrontendSettings) -> Array:
    """Compute one layer's (frame, dimension) output at 50 Hz for a (time,) waveform.

    The network gets overlapping pieces of 20 s, so that its memory stays bounded.
    """
    require_torch("The speech feature wav2vec")
    import torch

    network = _network(settings.checkpoint, settings.layer, _network_identity(settings))
    ratio = Fraction(_RATE / rate).limit_denominator(1000)
    finite = np.where(np.isfinite(waveform), waveform, 0)
    sound = signal.resample_poly(finite, ratio.numerator, ratio.denominator)
    sound = ((sound - sound.mean()) / max(sound.std(), 1e-12)).astype(np.float32)
    sound = np.pad(sound, (0, max(0, _FRAME - len(sound))))
    pieces = []
    for first in range(0, (len(sound) - _FRAME) // _STRIDE + 1, _PIECE):
        start = max(0, first - _MARGIN)
        piece = sound[start * _STRIDE : (first + _PIECE + _MARGIN) * _STRIDE + _FRAME]
        with torch.no_grad():
            layers = network(torch.from_numpy(piece)[None], output_hidden_states=True).hidden_states
        pieces.append(layers[settings.layer][0, first - start :][:_PIECE].numpy().copy())
    return np.concatenate(pieces)


class Wav2vec(Stage):
    """Gives one layer's output of wav2vec 2.0 for a whole waveform."""

    why_not_streamable = "wav2vec hears whole files, so change frontend.speech"

    def __init__(self, source: StreamFormat) -> None:
        self.rate, self.rate_out, self._settings = source.rate, _RATE / _STRIDE, source.settings

    def __call__(self, chunk: Array) -> Array:
        return extract(chunk[:, 0], self.rate, self._settings)

    def describe(self) -> None:
        """Describe nothing: the network is not exported, and the projection names it."""


def fit_pca(settings: FrontendSettings, inputs: Iterable[Array]) -> Arrays:
    """Fit a PCA to (frame, dimension) blocks, and return its ``mean`` and its scaled ``axes``.

    The axes are (dimension, component), and give components with a mean variance of 1.
    """
    from sklearn.decomposition import IncrementalPCA

    pca = IncrementalPCA()  # it is exact only if it keeps every component until the end
    for batch in _batches(inputs):
        pca.partial_fit(batch)
    if (count := settings.components) > pca.n_components_:
        raise InputError(
            f"frontend.components must be at most {pca.n_components_} for this checkpoint "
            "and this much audio."
        )
    spread = np.sqrt(pca.explained_variance_[:count].mean())
    return {"mean": pca.mean_, "axes": pca.components_[:count].T / spread}


class PcaProjection(Stage):
    """Projects on the axes from ``fit_pca``, and interpolates to the working rate."""

    why_not_streamable = Wav2vec.why_not_streamable

    def __init__(self, source: StreamFormat, learned: Arrays) -> None:
        self.rate, self.rate_out, self.learned = _RATE / _STRIDE, source.settings.rate, learned
        self._settings, self._delay = source.settings, source.delay

    def __call__(self, chunk: Array) -> Array:
        reduced = (chunk - self.learned["mean"]) @ self.learned["axes"]
        centres = (np.arange(len(chunk)) * _STRIDE + _FRAME / 2) / _RATE
        count = math.ceil((len(chunk) * _STRIDE + _FRAME) / _RATE * self.rate_out)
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
            "layer": self._settings.layer,
            "projection": self.learned,
        }


def _batches(streams: Iterable[Array]) -> Iterator[Array]:
    """Regroup the streams' frames, so that the first batch has more rows than columns."""
    rest: list[Array] = []
    for stream in streams:
        frames = np.concatenate([*rest, stream], dtype=float)
        whole = len(frames) // _BATCH * _BATCH
        yield from frames[:whole].reshape(-1, _BATCH, frames.shape[1])
        rest = [frames[whole:]]
    yield from (frames for frames in rest if len(frames))


FEATURE = Feature(
    lambda source: [Wav2vec(source)],
    needs_audio=True,
    lookahead=Wav2vec.lookahead,
    learn=fit_pca,
    tail=lambda source, learned: [PcaProjection(source, learned)],
    depends_on=lambda source: _network_identity(source.settings),
    cache_folder=_cache_folder,
)

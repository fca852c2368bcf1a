"""Measuring the crosstalk between a separator's outputs, given the talkers' clean sound.

The clean talkers need not have passed through the room: in each few seconds and at each frequency,
the outputs are regressed on them. So this works for any separator, and through turns of the head.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import fft

from aadkit.core.attention import Array
from aadkit.core.lazy import map_rows
from aadkit.core.separated import Separated

_FRAME, _SPAN = 0.256, 8.0  # seconds
_HIGHEST = 8000.0  # Hz
_EXPLAINED = 0.25  # of the mixture's power, below which these are not the talkers in it
_CLEARLY = 3.0  # dB
_PAUSE = 1e-3  # of a talker's mean power; a span in which they are silent takes their mean


@dataclass(frozen=True)
class Crosstalk:
    """How much of each clean talker is in each output, span by span. Both ears count.

    Attributes
    ----------
    outputs : (span, talker, output, output)
        The sums of products of that talker's sound in each two outputs.
    mixture : (span, talker)
        That talker's power in the mixture.
    seconds
        The length of a span.
    """

    outputs: Array
    mixture: Array
    seconds: float

    @classmethod
    def of(cls, separated: Separated) -> "Crosstalk | None":
        """Measure it, or return None without references that are in the mixture."""
        mixture, talkers = separated.mixture_source, separated.talker_source
        clean = separated.references
        size, count = fft.next_fast_len(round(_FRAME * separated.rate)), len(mixture)
        if clean is None or count < 8 * size:
            return None
        heard = map_rows(lambda ears, own: np.hstack([ears[:, None], own]), mixture, talkers)
        spans = max(1, round(count / separated.rate / _SPAN))
        edges = np.arange(spans + 1) * count // spans
        pairs = ((heard[first:stop], clean[first:stop]) for first, stop in pairwise(edges))
        bins = round(_HIGHEST * size / separated.rate)
        found = [_products(_spectra(a, size, bins), _spectra(b, size, bins)) for a, b in pairs]
        products, total = np.array([own for own, _ in found]), sum(power for _, power in found)
        if not products[:, :, 0, 0].sum() > _EXPLAINED * total:
            return None
        products += _PAUSE * products.mean(axis=0)
        return cls(
            products[..., 1:, 1:], products[..., 0, 0] + 1e-30, count / separated.rate / spans
        )

    def effective_gains(self, times: Array, gains: Array) -> Array:
        """Return the (time, talker) dB by which each talker is really raised.

        ``gains`` are the (time, output) dB that are applied at these (time,) seconds.
        """
        span = np.minimum(times // self.seconds, len(self.mixture) - 1).astype(int)
        factors = 10 ** (gains / 20)
        powers = np.einsum("ti,tkij,tj->tk", factors, self.outputs[span], factors)
        return np.asarray(10 * np.log10(np.maximum(powers / self.mixture[span], 1e-6)))

    def gains(self) -> Array:
        """Return each talker's gain in signal-to-interference ratio, as (talker, output) dB."""
        outputs, mixture = np.einsum("skii->ki", self.outputs), self.mixture.sum(axis=0)[:, None]
        before, after = ((p + 1e-30) / (p.sum(axis=0) - p + 1e-30) for p in (mixture, outputs))
        return np.asarray(10 * np.log10(after / before))


def _spectra(sound: Array, size: int, bins: int) -> Array:
    """Return the (bin, frame, channel) STFT, with further axes flattened into the channels."""
    flat = np.nan_to_num(sound.reshape(len(sound), -1), posinf=0, neginf=0)
    frames = np.lib.stride_tricks.sliding_window_view(flat, size, axis=0)[:: size // 2]
    return np.asarray(fft.rfft(frames * np.hanning(size))[..., :bins].transpose(2, 0, 1))


def _products(heard: Array, clean: Array) -> tuple[Array, float]:
    """Regress the heard spectra on the clean ones, and sum the products of each talker's parts.

    The sums are (talker, 1 + output, 1 + output), with the mixture first. They are returned with
    the mixture's whole power.
    """
    adjoint = clean.conj().swapaxes(1, 2)
    square = adjoint @ clean
    powers = np.einsum("fkk->fk", square).real
    square += (1e-6 * powers.mean() + 1e-30) * np.eye(clean.shape[2])
    paths = np.linalg.solve(square, adjoint @ heard).reshape(*powers.shape, -1, 2)
    products = np.einsum("fkie,fkje->kij", paths * powers[..., None, None], paths.conj()).real
    return products, float(np.square(np.abs(heard[..., :2])).sum())


def separation_summary(separated: Separated) -> list[dict[str, float]]:
    """Return a row for each talker on how well they were separated.

    It has the median ``direction`` and ``separation_db``, and the share of the time ``separated``.
    With references it also has the ``sir_gain_db``, and the clean ``stream`` that gains most in
    that output.
    """
    scene, leakage = separated.scene, Crosstalk.of(separated)
    gains = leakage.gains() if leakage else None
    return [
        {
            "talker": k + 1,
            "direction": _median(scene[f"direction_{k + 1}"]),
            "separation_db": _median(scene["separation_db"]),
            "separated": float(scene["separated"].mean()) if len(scene) else 0.0,
            **(_scored(gains[:, k], k) if gains is not None else {}),
        }
        for k in range(separated.gated.shape[1])
    ]


def _scored(gains: Array, talker: int) -> dict[str, float]:
    best = int(gains.argmax()) if gains.max() > gains[talker] + _CLEARLY else talker
    return {"sir_gain_db": float(gains[talker]), "stream": best + 1}


def _median(values: pd.Series) -> float:
    return float(values.median()) if values.notna().any() else np.nan

"""Filter-bank common spatial patterns (CSP), which find the attended side from EEG power alone.

The filter bank splits each window's spectrum, so a window needs no earlier samples. One pass over
the trials gives the covariances of every band for every inner fold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field, field_validator
from scipy import fft, linalg, signal
from sklearn.covariance import ledoit_wolf_shrinkage

from aadkit.core.attention import Array
from aadkit.core.errors import InputError
from aadkit.core.lazy import read_all
from aadkit.core.options import Options
from aadkit.frontend.signals import Signals
from aadkit.models.base import (
    Family,
    Fit,
    FitTask,
    FittedModel,
    Shape,
    check_classes,
    check_talker_count,
)
from aadkit.models.linear.model import solve_shrunk
from aadkit.models.settings import FitSettings
from aadkit.models.windows import labelled_windows, score_trial, windows
from aadkit.store.arrays import Arrays

# Alpha can make a few electrodes several times as restless as the rest, which is no fault here.
# The filters learn their own reference; the average would make left and right mirror images.
_DEFAULTS = {"frontend": {"reference": "none", "band": (1, 30), "noisy": 10, "clip": 10}}
_TUKEY_FRACTION = 0.25  # of a window; enough to keep slow waves out of the higher bands
_BLOCK_SAMPLES = 2**15  # samples of windows
_POWER_FLOOR = 1e-3  # of a component's usual power; below it is only what a reference left over
_UNSEEN_LOGIT = -10.0  # the logit of a talker whom no training window attends


class CspOptions(Options):
    """The options of the model csp.

    Attributes
    ----------
    edges
        The frequencies between the bands, in Hz.
    components
        The number of spatial filters for each band and contrast.
    shrinkage
        The ridge penalty, relative to a band's mean variance about the average reference.
    """

    edges: tuple[float, ...] = (1.0, 4.0, 8.0, 13.0, 20.0, 30.0)
    components: int = Field(4, ge=1)
    shrinkage: float = Field(0.01, ge=1e-6)

    @field_validator("edges", mode="before")
    @classmethod
    def _from_text(cls, edges: Any) -> Any:
        return edges.split("+") if isinstance(edges, str) else edges

    @field_validator("edges")
    @classmethod
    def _rising(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if len(edges) < 2 or edges[0] < 0 or any(a >= b for a, b in pairwise(edges)):
            raise ValueError("give two or more rising frequencies in Hz, as in edges=8+13+30")
        return edges


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Splits the FFT of each tapered window into frequency bands.

    Attributes
    ----------
    samples
        The length of a window.
    bins : (band, 2)
        The first frequency bin of each band, and the bin past its last.
    """

    samples: int
    bins: Array

    @classmethod
    def of(cls, edges: Sequence[float], samples: int, rate: float) -> "FilterBank":
        """Build the bank for these ``edges`` and this ``rate``, both in Hz.

        A band that lies past the Nyquist frequency, or between two bins, is left out.
        """
        cuts = np.searchsorted(fft.rfftfreq(samples, 1 / rate), edges)
        if not (bins := [(first, stop) for first, stop in pairwise(cuts) if stop > first]):
            raise InputError(
                f"No band of csp from {edges[0]:g} to {edges[-1]:g} Hz shows in a window of "
                f"{samples / rate:g} s at {rate:g} Hz. Change edges, the window or frontend.rate."
            )
        return cls(samples, np.array(bins))

    @cached_property
    def _taper(self) -> Array:
        return np.asarray(
            signal.windows.tukey(self.samples, _TUKEY_FRACTION, sym=False), np.float32
        )

    def __call__(self, eeg: Array, ends: Array) -> Iterator[tuple[slice, list[Array]]]:
        """Yield the bands of a block of windows at a time.

        Parameters
        ----------
        eeg : (time, column)
            The continuous EEG.
        ends : (window,)
            The index just past each window.

        Yields
        ------
        block
            The slice of ``ends`` that it covers.
        bands
            For each band, the (window, coefficient, column) real and imaginary parts of its bins.
        """
        count = max(1, _BLOCK_SAMPLES // self.samples)
        for first in range(0, len(ends), count):
            block = slice(first, first + count)
            spectra = fft.rfft(windows(eeg, ends[block], self.samples) * self._taper)
            parts = np.ascontiguousarray(spectra).view(spectra.real.dtype).swapaxes(1, 2)
            yield block, [parts[:, 2 * low : 2 * high] for low, high in self.bins]


def log_powers(bands: Sequence[Array], filters: Array) -> Array:
    """Return the (window, band × component) log power of the spatially filtered bands.

    ``bands`` come from a FilterBank, and ``filters`` are (band, column, component).
    """
    pairs = zip(bands, filters, strict=True)
    powers = [np.square(band @ spatial.astype(band.dtype)).sum(axis=1) for band, spatial in pairs]
    return np.asarray(np.log(np.hstack(powers, dtype=float) + _POWER_FLOOR))


def spatial_filters(covariances: Array, components: int, shrinkage: float) -> Array:
    """Solve CSP's generalised eigenproblem for each class against the mean of all classes.

    Two classes make one contrast, and more make one each. Shrinkage leaves no contrast in the
    directions that a reference emptied, so they come last.

    Parameters
    ----------
    covariances : (class, column, column)
        The covariance of the EEG in each class.
    components, shrinkage
        As in ``CspOptions``.

    Returns
    -------
    (column, component)
        The filters whose power differs most, contrast by contrast.
    """
    size, mean = covariances.shape[1], covariances.mean(axis=0)
    # What all electrodes share can dwarf the rest in unreferenced EEG, and must not set the scale.
    variance = max(np.trace(mean) / size - mean.mean(), 1e-4 * np.trace(mean) / size) or 1.0
    ridge = shrinkage * variance * np.eye(size)
    overall, selected = mean + ridge, []
    for covariance in covariances[:1] if len(covariances) == 2 else covariances:
        eigenvalues, filters = linalg.eigh(covariance + ridge, overall, check_finite=False)
        selected.append(
            filters[:, np.argsort(-np.abs(eigenvalues - 1), kind="stable")[:components]]
        )
    return np.hstack(selected)


def fit_lda(features: Array, attended: Array, talkers: int) -> tuple[Array, Array]:
    """Fit linear discriminant analysis with Ledoit-Wolf shrinkage and equal priors.

    The talkers' shares in training would count against a test trial's label, since leaving that
    trial out makes its label the rarer one.

    Parameters
    ----------
    features : (window, feature)
        The log powers.
    attended : (window,)
        The labels, from 0.
    talkers
        The number of classes, including any that no window has.

    Returns
    -------
    weights : (feature, talker)
        The slopes of the logits.
    biases : (talker,)
        Their intercepts.
    """
    classes, index = np.unique(attended, return_inverse=True)
    means = np.array([features[attended == k].mean(axis=0) for k in classes])
    residuals, centre = features - means[index], means.mean(axis=0)
    shrinkage = np.clip(ledoit_wolf_shrinkage(residuals, assume_centered=True), 1e-4, 0.99)
    within = (1 - shrinkage) * residuals.T @ residuals / len(residuals) + 1e-6 * np.eye(len(centre))
    weights, biases = np.zeros((len(centre), talkers)), np.full(talkers, _UNSEEN_LOGIT)
    weights[:, classes] = solve_shrunk(within, (means - centre).T, shrinkage / (1 - shrinkage))
    biases[classes] = -0.5 * np.einsum("kf,fk->k", means + centre, weights[:, classes])
    return weights, biases


@dataclass(frozen=True, eq=False)
class Csp(FittedModel):
    """A fitted CSP model, whose logits are linear in the log power of each band's components.

    Attributes
    ----------
    bank
        The bands.
    filters : (band, column, component)
        The spatial filters.
    weights : (band × component, talker)
        The slopes of the logits.
    biases : (talker,)
        Their intercepts.
    """

    bank: FilterBank
    filters: Array
    weights: Array
    biases: Array
    scores_are_logits = True
    reads_speech = False

    def score(self, eeg: Array, speech: Array, ends: Array, samples: int) -> tuple[Array, None]:
        check_talker_count(len(self.biases), speech.shape[1])
        scores = np.zeros((len(ends), len(self.biases)))
        for block, bands in self.bank(eeg.astype(float), ends):
            scores[block] = log_powers(bands, self.filters) @ self.weights + self.biases
        return scores, None

    def arrays(self) -> Arrays:
        own = {"filters": self.filters, "weights": self.weights, "biases": self.biases}
        return {"bins": self.bank.bins, **own}


def _labelled_bands(
    bank: FilterBank, signals: Signals, settings: FitSettings
) -> Iterator[tuple[list[Array], Array]]:
    """Yield the bands and the (window,) labels of the valid, labelled windows, block by block."""
    _, ends, attended = labelled_windows(signals, settings)
    return ((bands, attended[block]) for block, bands in bank(read_all(signals.eeg), ends))


def _fit_filters(
    task: FitTask, bank: FilterBank, training_sets: Sequence[set[int]]
) -> dict[int, Array]:
    """Return (band, column, component) filters for each training set with two classes or more."""
    options, shape = CspOptions.parse(task.settings.options), task.shape
    counts = np.zeros((len(training_sets), shape.talkers), int)
    sums = np.zeros((*counts.shape, len(bank.bins), shape.columns, shape.columns))
    for i, signals in enumerate(task.trials):
        check_talker_count(shape.talkers, signals.speech.shape[1])
        inside = np.flatnonzero([i in training_set for training_set in training_sets])
        for bands, attended in _labelled_bands(bank, signals, task.settings):
            for k in np.unique(attended):
                rows = (band[attended == k].reshape(-1, shape.columns) for band in bands)
                sums[inside, k] += np.array([samples.T @ samples for samples in rows])
                counts[inside, k] += np.count_nonzero(attended == k)
    check_classes(np.flatnonzero(counts[0]))
    filters = {}
    for n in np.flatnonzero(np.count_nonzero(counts, axis=1) > 1).tolist():
        seen = counts[n] > 0
        means = sums[n, seen].swapaxes(0, 1) / counts[n, seen, None, None]
        filters[n] = np.array(
            [spatial_filters(m, options.components, options.shrinkage) for m in means]
        )
    return filters


def fit(task: FitTask) -> Fit:
    """Fit CSP and LDA on all trials, and again without each inner fold for held-out evidence."""
    settings, shape = task.settings, task.shape
    bank = FilterBank.of(CspOptions.parse(settings.options).edges, shape.samples, shape.rate)
    training_sets = [set(range(len(task.trials))), *(set(fold.train) for fold in task.inner)]
    filters = _fit_filters(task, bank, training_sets)
    examples: dict[int, list[tuple[Array, Array]]] = {n: [] for n in filters}
    for i, signals in enumerate(task.trials):
        for bands, attended in _labelled_bands(bank, signals, settings):
            for n in (n for n in filters if i in training_sets[n]):
                examples[n].append((log_powers(bands, filters[n]), attended))
    models = {}
    for n, parts in examples.items():
        features, attended = map(np.concatenate, zip(*parts, strict=True))
        models[n] = Csp(bank, filters[n], *fit_lda(features, attended, shape.talkers))
    held_out = [
        score_trial(models[n], settings, task.trials[i])
        for n, fold in enumerate(task.inner, 1)
        if n in models
        for i in fold.test
    ]
    return Fit(models[0], [], held_out)


def restore(settings: FitSettings, shape: Shape, arrays: Arrays) -> Csp:
    """Rebuild a CSP model from its arrays."""
    bank = FilterBank(shape.samples, arrays["bins"])
    return Csp(bank, arrays["filters"], arrays["weights"], arrays["biases"])


FAMILY = Family(CspOptions, fit, restore, _DEFAULTS, reads_speech=False)

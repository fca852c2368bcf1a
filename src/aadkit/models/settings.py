"""The settings of one fit. Model files and result folders store them under these names."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field

from aadkit.core.attention import Array, Attention, window_times
from aadkit.core.options import Options
from aadkit.frontend.settings import FrontendSettings

CLOSED_FORM = "closed-form"
_AFTER_WARM_UP = {"crf_weight", "ce_weight", "learn_rate", "crf_pace"}
_AFTER_WARM_UP |= {"epochs", "warmup", "warmup_share"}  # which act through ``warmup_epochs`` alone


class TrainingSettings(Options):
    """The table ``[training]``, which applies to networks.

    With its defaults a network learns from minutes of data.

    Attributes
    ----------
    epochs
        The most epochs.
    warmup, warmup_share
        The epochs of cross-entropy before the CRF loss begins, as a number or else as a share.
    learning_rate, weight_decay
        Those of the optimiser, AdamW.
    clip
        The largest norm of the gradient, or 0 for no clipping.
    crf_weight, ce_weight
        The weights of the CRF loss and of cross-entropy in the joint loss.
    switch_rate
        The switches per second that the CRF starts from.
    learn_rate
        Whether CRF training learns that switch rate.
    batch
        The windows in one update. With 0 each trial is one update, as it always is for the CRF
        loss.
    swap
        Whether each window's talkers are shown in a random order, as data augmentation.
    patience
        Training stops after so many epochs without a better one on the validation trials, and keeps
        the best. With 0 it never stops early.
    updates
        The fewest updates in an epoch, on windows that start at random times. With 0 an epoch is
        one pass over the grid of windows.
    negatives
        Whether the loss is contrastive, so that all of a batch's speech competes for each window.
    average
        The updates over which the weights are averaged, or 0 for no averaging.
    crf_pace
        The factor on the weights' learning rate under the CRF loss.
    most_held_out
        If the protocol would set aside more than this share of the trials for validation, any fifth
        is taken. That does not apply to ``fit`` under the default split.
    """

    epochs: int = Field(10, ge=1)
    warmup: int | None = Field(None, ge=0)
    learning_rate: float = Field(1e-2, gt=0)
    weight_decay: float = Field(6.0, ge=0)
    clip: float = Field(1.0, ge=0)
    crf_weight: float = Field(5.0, ge=0)
    ce_weight: float = Field(0.5, ge=0)
    switch_rate: float = Field(0.001, gt=0)
    learn_rate: bool = True
    batch: int = Field(64, ge=0)
    swap: bool = False
    patience: int = Field(3, ge=0)
    updates: int = Field(10, ge=0)
    negatives: bool = True
    average: int = Field(20, ge=0)
    warmup_share: float = Field(0.8, ge=0, lt=1)
    crf_pace: float = Field(0.03, gt=0)
    most_held_out: float = Field(0.34, gt=0, le=1)

    @property
    def warmup_epochs(self) -> int:
        """The number of epochs before the CRF loss. Yashengjiang et al. (2026) have 10 of 50."""
        share = math.floor(self.epochs * self.warmup_share + 1e-9)
        return share if self.warmup is None else min(self.warmup, self.epochs)

    @property
    def scheme(self) -> str:
        """The name that results give to this way of training."""
        if self.negatives:
            return "contrastive"
        return "random windows" if self.updates else "as published"


class FitSettings(Options):
    """Everything that a fit of one model needs to know, apart from the data."""

    model: str
    options: dict[str, Any] = Field(default_factory=dict)
    objective: Literal["ce", "crf", "closed-form"]
    window: float = Field(1.0, gt=0, le=600)
    hop: float = Field(1.0, ge=0.01, le=600)
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = "cpu"
    precision: Literal["float32", "bfloat16"] = "float32"
    holdout: Literal["protocol", "trial", "none"] = "protocol"
    electrodes: int | None = Field(None, ge=1)
    same_electrodes: bool = False
    conversations: bool = True  # whether silence and turn-taking are allowed for
    from_first_label: bool = False  # where windows begin; only a recipe sets it
    frontend: FrontendSettings = FrontendSettings()
    training: TrainingSettings = TrainingSettings()

    @property
    def samples(self) -> int:
        """The number of samples in a window at the working rate."""
        return round(self.window * self.frontend.rate)

    @property
    def key(self) -> dict[str, Any]:
        """The settings that decide a fit's result, as JSON values. The device is none of them."""
        return self.model_dump(mode="json", exclude={"device"})

    def warmup_key(self) -> tuple[dict[str, Any], int]:
        """Return the settings that decide a network's warm-up, and its number of epochs.

        Fits that agree in these share their warm-up.
        """
        own = self.model_dump(
            exclude={"device": True, "objective": True, "training": _AFTER_WARM_UP}
        )
        return own, self.training.warmup_epochs

    def times(self, duration: float, attention: Attention) -> Array:
        """Return the (window,) ends of a trial's windows, in seconds.

        The trial lasts ``duration`` seconds. Its ``attention`` matters only with
        ``from_first_label``.
        """
        start = attention.first_known if self.from_first_label else 0.0
        return np.round(start + window_times(duration - start, self.window, self.hop), 9)

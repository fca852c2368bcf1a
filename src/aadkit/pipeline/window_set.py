"""Labelled windows after the default front end, for training a model outside aadkit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
import pandas as pd

from aadkit.core.arguments import expect
from aadkit.core.attention import Array
from aadkit.core.display import counted
from aadkit.core.errors import InputError, error_context
from aadkit.core.mismatch import mismatched
from aadkit.core.progress import log
from aadkit.core.study import Study, table_of
from aadkit.core.trial import Trial
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.caps import match_channels
from aadkit.frontend.inputs import resolve_inputs
from aadkit.frontend.signals import Signals
from aadkit.models.selection import choose_model
from aadkit.models.settings import FitSettings
from aadkit.models.windows import labelled_windows
from aadkit.pipeline.config import Config, ConfigSource
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import check_trainable, prepare, survey
from aadkit.store.cache import Cache

Window = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class WindowSet(Sequence[Window]):
    """A sequence of windows that torch's ``DataLoader`` takes. ``aadkit.windows`` makes it.

    Each is a dict of ``eeg`` (time, channel) and ``speech`` (talker, time, feature) as float32,
    the index of the ``attended`` talker from 0, the ``subject`` and the ``trial``, and the ``time``
    in seconds at which it ends.

    Attributes
    ----------
    table
        A row for each window, with its trial's columns of the manifest, and the talker from 1.
        Split by it, and never between the windows of one trial.
    frontend, window
        The front end that made them, and their length in seconds.
    """

    table: pd.DataFrame
    frontend: Frontend
    window: float
    _signals: Sequence[Signals]
    _places: Array  # (window, 3): the trial, the first sample, and the one past the last
    _labels: Array
    _times: Array

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of the EEG's channels."""
        return self.frontend.inputs.channels

    @property
    def rate(self) -> float:
        """The sampling rate of EEG and speech, in Hz."""
        return self.frontend.settings.rate

    def __len__(self) -> int:
        return len(self._labels)

    @overload
    def __getitem__(self, index: int) -> Window: ...
    @overload
    def __getitem__(self, index: slice) -> list[Window]: ...
    def __getitem__(self, index: int | slice) -> Window | list[Window]:
        if isinstance(index, slice):
            return [self[n] for n in range(len(self))[index]]
        trial, start, stop = self._places[index]
        signals = self._signals[trial]
        return {
            "eeg": np.array(signals.eeg[start:stop], np.float32),
            "speech": np.array(signals.speech[start:stop].swapaxes(0, 1), np.float32, order="C"),
            "attended": int(self._labels[index]),
            "subject": signals.info.subject,
            "trial": signals.info.trial,
            "time": float(self._times[index]),
        }

    def __repr__(self) -> str:
        size = f"{counted(len(self.channels), 'channel')} at {self.rate:g} Hz"
        return f"<{counted(len(self), 'window')} of {counted(len(self._signals), 'trial')}: {size}>"


def windows(
    trials: Iterable[Trial],
    window: float | None = None,
    *,
    hop: float | None = None,
    speech: Any = None,
    like: WindowSet | None = None,
    config: ConfigSource = None,
) -> WindowSet:
    """Preprocess trials as the default model does, and cut them into labelled windows.

    Windows without a label, or that are mostly gaps, are left out. The signals are held in memory,
    which takes about 1 MB a minute for 64 channels. A trial of one talker gets a mismatch.

    Parameters
    ----------
    trials
        Labelled trials, such as ``aadkit.load`` returns.
    window, hop
        The length of a window, by default 1 s, and the step between two, by default that length.
    speech
        The speech feature, as for ``Decoder``.
    like
        The training windows, if these are for a test. Their front end and channels are taken over,
        so that nothing is learned from these trials, and so is their length unless one is given.
    config
        Further settings, such as the table ``frontend``, as a TOML file or a mapping. A ``model``
        there gives its own front end in place of the default model's.

    Returns
    -------
    WindowSet
        A sequence for torch's ``DataLoader``. Each window is a dict of ``eeg`` (time, channel),
        ``speech`` (talker, time, feature), the ``attended`` talker from 0, ``subject``, ``trial``
        and ``time``. Its ``table`` has a row for each, in which talkers count from 1.
    """
    expect("like", like, WindowSet | None, "what aadkit.windows returned for the training trials")
    if like is not None and window is None:
        window = like.window
    chosen = Config.read(config, window=window, hop=hop, speech=speech)
    if like is not None and chosen.frontend:
        raise InputError("like brings its own front end. Leave out speech and the table frontend.")
    step = chosen.hop if "hop" in chosen.model_fields_set else chosen.one("window")
    model = choose_model(chosen.one("model"))
    learner = chosen.choosing(hop=step).learner(model, None, chosen.one("window"))
    study = mismatched(Study.of(trials), chosen.mismatch)
    facts = survey(study)
    check_trainable(study.source, facts, learner.settings.window)
    unfitted = learner.frontend(resolve_inputs(facts, learner.settings.frontend))
    store = FeatureStore(unfitted if like is None else like.frontend, Cache.at(None))
    for trial in facts:
        with error_context(trial.info):
            match = match_channels(store.frontend.inputs, trial.channels, (), trial.positions)
        if match.warning:
            log.warning("%s", match.warning)
    prepare(store, study.entries, facts)
    store = replace(store, frontend=store.fit(facts)) if like is None else store
    settings = learner.settings.model_copy(update={"frontend": store.frontend.settings})
    signals = [own.between(0, len(own.valid)) for own in store.each(facts)]
    return _cut(signals, settings, store.frontend)


def _cut(signals: Sequence[Signals], settings: FitSettings, frontend: Frontend) -> WindowSet:
    parts = []
    for n, own in enumerate(signals):
        times, ends, labels = labelled_windows(own, settings)
        parts.append((np.full(len(ends), n), ends, labels, times))
    trials, ends, labels, times = map(np.concatenate, zip(*parts, strict=True))
    table = table_of(own.info for own in signals).iloc[trials].reset_index(drop=True)
    places = np.column_stack([trials, ends - settings.samples, ends])
    table = table.rename(columns={"time": "manifest_time"}).assign(time=times, attended=labels + 1)
    return WindowSet(table, frontend, settings.window, signals, places, labels, times)

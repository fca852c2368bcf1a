"""The work of one fold. A job finds its features, and leaves its records, in the result folder."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from aadkit.evaluation.plan import Experiment, Method
from aadkit.evaluation.tables import decided
from aadkit.fitting import Record, Scorer, fit_model, make_task, prepared
from aadkit.frontend.settings import Inputs, TrialFacts
from aadkit.frontend.signals import signals_key
from aadkit.storage import Cache, digest
from aadkit.trackers import fit_tracker
from aadkit.version import __version__


@dataclass(frozen=True)
class FoldFit:
    """One experiment on one fold. ``borrowed`` are the other listeners' trials for a prior."""

    experiment: Experiment
    fold: str
    inputs: Inputs
    train: tuple[TrialFacts, ...]
    test: tuple[TrialFacts, ...]
    borrowed: tuple[TrialFacts, ...]
    key: str

    @classmethod
    def of(
        cls,
        experiment: Experiment,
        fold: str,
        inputs: Inputs,
        train: Sequence[TrialFacts],
        test: Sequence[TrialFacts],
        borrowed: Sequence[TrialFacts],
    ) -> "FoldFit":
        """Key the fit by the content of its data, its settings and this version."""
        frontend = experiment.settings.frontend
        sides = [
            [(signals_key(t, frontend, inputs), t.info.stimulus, t.info.speakers) for t in side]
            for side in (train, test, borrowed)
        ]
        code = __version__ if experiment.network is None else uuid.uuid4().hex
        key = digest(sides, experiment.settings.model_dump(), experiment.protocol, code)
        return cls(experiment, fold, inputs, tuple(train), tuple(test), tuple(borrowed), key)


def record_path(folder: Path, key: str) -> Path:
    """Where a result folder keeps a fold's record."""
    return folder / "records" / f"{key}.safetensors"


def cache_of(folder: Path) -> Cache:
    """A result folder's cache, which can be deleted once the run is over."""
    return Cache(folder / "cache")


def run_job(folder: Path, fits: Sequence[FoldFit]) -> list[pd.DataFrame]:
    """Fit what has no record yet, and return every method's rows of ``windows.csv``.

    Fits that can share a warm-up or a switch rate come in one job.
    """
    records = {fit.experiment.name: _record(folder, fit) for fit in fits}
    tables = []
    for fit in fits:
        for method in fit.experiment.methods:
            record = records[fit.experiment.name]
            if method.rate_from:
                rate = records[method.rate_from].test[0].switch_rate
                record = replace(record, test=[replace(e, switch_rate=rate) for e in record.test])
            tables.append(track_fold(fit.experiment, method, fit.fold, record))
    return tables


def _record(folder: Path, fit: FoldFit) -> Record:
    path = record_path(folder, fit.key)
    if not path.exists():
        experiment, cache = fit.experiment, cache_of(folder)
        settings = experiment.settings
        train, test = (
            prepared(s, settings.frontend, fit.inputs, cache) for s in (fit.train, fit.test)
        )
        task = make_task(
            settings, fit.inputs, fit.train, train, experiment.protocol, cache, experiment.network
        )
        scorer, record = fit_model(task, fit.train, _population(fit, cache))
        replace(record, test=[scorer.evidence(signals) for signals in test]).save(path)
    return Record.load(path)


def _population(fit: FoldFit, cache: Cache) -> Scorer | None:
    """The prior from other listeners. Folds that borrow the same trials share it."""
    if not fit.borrowed:
        return None
    settings = fit.experiment.settings.model_copy(update={"holdout": "none"})
    signals = prepared(fit.borrowed, settings.frontend, fit.inputs, cache)
    task = make_task(
        settings, fit.inputs, fit.borrowed, signals, "loto", cache, fit.experiment.network
    )
    key = digest("population", task.key, settings.model_dump())
    if found := task.cache.get(key):
        return Scorer.unpack(*found, device=settings.device)
    scorer, record = fit_model(task, fit.borrowed)
    task.cache.put(key, record.arrays, record.header)
    return scorer


def track_fold(experiment: Experiment, method: Method, fold: str, record: Record) -> pd.DataFrame:
    """Fit a tracker on a record's held-out evidence, and decide its test trials."""
    tracker = fit_tracker(method.tracker, record.held_out, experiment.settings.seed)
    about = experiment.describe(method)
    frames = [decided(tracker, evidence) for evidence in record.test]
    columns = ("method", "model", "objective", "window", "tracker", "lookahead")
    return pd.concat(frames).assign(**{name: about[name] for name in columns}, fold=fold)

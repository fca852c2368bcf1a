"""Summed moments of the training trials, from which a fit and all its inner folds are solved."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from aadkit.core.evidence import Evidence
from aadkit.core.threads import on_threads
from aadkit.frontend.signals import Signals
from aadkit.models.base import Fit, FitTask, NothingToLearn, Offset
from aadkit.models.linear.model import LinearModel, check_size
from aadkit.models.linear.moments import Covariances, Lags, add, add_to, covariances, trial_moments
from aadkit.models.linear.offsets import shift_speech
from aadkit.models.windows import score_trial
from aadkit.store.arrays import Arrays
from aadkit.store.digests import digest


class _PoolKey(NamedTuple):
    """What the trials in one pool have in common.

    Attributes
    ----------
    used
        The fits that use them, with the timing that they have in this pool.
    trained, tested
        The inner folds that train on them, and those that test them.
    """

    used: frozenset[int]
    trained: frozenset[int]
    tested: frozenset[int]


Keys = frozenset[_PoolKey]


class Pools:
    """Reads each trial once, and sums the moments of trials that play the same part in every fit.

    Fit 0 is on all the trials, and fit n on the training trials of inner fold n.

    Parameters
    ----------
    task
        The trials and their inner folds.
    lags
        The layout of the moments.
    offsets
        For each fit, the offsets by which it corrects its trials, if any.
    """

    def __init__(self, task: FitTask, lags: Lags, offsets: Sequence[Sequence[Offset]] = ()) -> None:
        check_size(max(lags.eeg * task.shape.columns, lags.speech * task.shape.features))
        folds = [(n, set(fold.train), set(fold.test)) for n, fold in enumerate(task.inner, 1)]
        index = {(info.subject, info.trial): i for i, info in enumerate(task.infos)}
        timing = {
            (n, index[o.subject, o.trial]): o for n, of_fit in enumerate(offsets) for o in of_fit
        }

        def parts_of(i: int) -> list[tuple[_PoolKey, Arrays]]:
            """Return trial i's moments with their pool, for each timing that some fit gives it."""
            trained = frozenset(n for n, train, _ in folds if i in train)
            tested = frozenset(n for n, _, test in folds if i in test)
            users, read = defaultdict(set), cache(task.trials.loaders[i])
            for n in (0, *sorted(trained)):
                users[timing.get((n, i))].add(n)
            moments = partial(_moments, read, task.trials.key(i), lags=lags, task=task)
            return [
                (_PoolKey(frozenset(fits), trained, tested), moments(o))
                for o, fits in users.items()
            ]

        self._sums: dict[_PoolKey, Arrays] = {}
        for parts in on_threads(partial(parts_of, i) for i in range(len(task.trials))):
            for key, sums in parts:
                if sums["rows"]:
                    add_to(self._sums.setdefault(key, {}), sums)
        if not self._sums:
            raise NothingToLearn
        self._folds = len(folds)

    def of(self, fit: int) -> Keys:
        """Return the keys of the pools that a fit trains on, or none if it has no usable data."""
        return frozenset(key for key in self._sums if fit in key.used)

    def splits(self, fit: int) -> list[tuple[Keys, Keys]]:
        """Split a fit's pools into training and test keys, once for each inner fold with both."""
        keys = self.of(fit)
        splits = (
            (
                frozenset(k for k in keys if n in k.trained),
                frozenset(k for k in keys if n in k.tested),
            )
            for n in range(1, self._folds + 1)
        )
        return [split for split in splits if all(split)]

    def covariances(self, keys: Keys) -> Covariances:
        """Return the covariances of these pools together."""
        return covariances(add(sums for key, sums in self._sums.items() if key in keys))


def _moments(
    read: Callable[[], Signals], key: str | None, offset: Offset | None, lags: Lags, task: FitTask
) -> Arrays:
    """Return one trial's moments, after its speech has been moved by any ``offset``."""
    key = digest(key, offset.start, offset.end) if key and offset else key
    return trial_moments(lambda: shift_speech(read(), offset), key, lags, task.cache)


def fit_linear(task: FitTask, lags: Lags, solve: Callable[[Covariances], LinearModel]) -> Fit:
    """Fit on all trials, and again without each inner fold for held-out evidence.

    Parameters
    ----------
    task
        The trials and their inner folds.
    lags
        The layout of the covariances.
    solve
        A function from covariances to a model. It may overwrite them.
    """
    pools = Pools(task, lags)

    def fitted(n: int) -> LinearModel:
        return solve(pools.covariances(pools.of(n)))

    return Fit(fitted(0), [], held_out_evidence(task, pools, fitted))


def held_out_evidence(
    task: FitTask, pools: Pools, fitted: Callable[[int], LinearModel]
) -> list[Evidence]:
    """Score each inner fold's test trials by the model that ``fitted`` gives for its number."""
    models = ((fitted(n), fold) for n, fold in enumerate(task.inner, 1) if pools.of(n))

    def score(model: LinearModel, trial: int) -> Evidence:
        return score_trial(model, task.settings, task.trials[trial])

    return list(on_threads(partial(score, model, i) for model, fold in models for i in fold.test))

"""Response functions against mTRFpy and MNE, on the same filtered signals.

Run: python benchmarks/responses.py MANIFEST [SUBJECT ...]
The trials must be whole and of one length: the peers know of no gaps or unlabelled spans.
"""

import sys
from collections.abc import Callable
from dataclasses import replace

import mne
import numpy as np
from mne.decoding import TimeDelayingRidge
from mtrf.model import TRF
from timing import best_times, show

import aadkit
from aadkit.analysis.responses import forward
from aadkit.analysis.responses.listeners import by_role
from aadkit.analysis.responses.settings import Request
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import resolve_inputs

RIDGE = 1.0


class Work:
    """One listener's filtered trials, as each library takes them. Fits are (lag, role, channel)."""

    def __init__(self, trials: list[aadkit.Trial]) -> None:
        request, facts = Request.read(None, {}, {}), list(map(TrialFacts.of, trials))
        settings = request.frontend(facts, 128)
        frontend = Frontend(settings, resolve_inputs(facts, settings), request.feature)
        self.signals = [frontend.run(trial) for trial in trials]
        self.rate, self.lags = settings.rate, request.settings.lag_samples(settings.rate)
        self.span = self.lags[0] / self.rate, self.lags[-1] / self.rate
        self.speech = [by_role(signals)[0].astype(float) for signals in self.signals]
        self.eeg = [signals.eeg.astype(float) for signals in self.signals]
        self.epochs = np.stack(self.speech, axis=1), np.stack(self.eeg, axis=1)
        # The peers' penalty is not relative. This is what a ridge of 1 is, for one trial.
        self.penalty = np.mean([np.square(x).sum(axis=0) for x in self.speech])

    def ours(self, ridge: float = RIDGE) -> np.ndarray:
        return forward.fit(self.signals, self.lags, ridge).weights

    def mtrf(self, ridge: float | np.ndarray = RIDGE) -> np.ndarray:
        peer, penalty = TRF(), ridge * self.penalty / self.rate
        folds = {"k": forward.RIDGE_FOLDS, "seed": 0, "verbose": False}
        peer.train(self.speech, self.eeg, self.rate, *self.span, penalty, **folds)
        return peer.weights.transpose(1, 0, 2) / self.rate

    def mne(self) -> np.ndarray:
        peer = TimeDelayingRidge(*self.span, self.rate, RIDGE * self.penalty * len(self.eeg))
        return peer.fit(*self.epochs).coef_.T

    def ours_searching(self) -> np.ndarray:
        return self.ours(
            forward.RIDGES[forward.cross_validated_r2(self.signals, self.lags).argmax()]
        )

    def mtrf_searching(self) -> np.ndarray:
        return self.mtrf(forward.RIDGES)


def agreement(subject: str, work: Work) -> None:
    ours = work.ours()
    fitted = np.isfinite(ours)
    for name, theirs in [("mTRFpy", work.mtrf()), ("MNE", work.mne())]:
        r = np.corrcoef(ours[fitted], theirs[fitted])[0, 1]
        size = ours[fitted].std() / theirs[fitted].std()
        print(f"{subject} against {name}: r = {r:.4f}, size {size:.3f}", flush=True)


def speed(job: str, rounds: int, **calls: Callable[[], object]) -> None:
    times = best_times(rounds, **calls)
    ours = times.pop("ours")
    for peer, seconds in times.items():
        show(f"{job}, against {peer}", seconds, ours)


def with_random_features(trial: aadkit.Trial, count: int) -> aadkit.Trial:
    """The time that a fit takes does not depend on what the features are."""
    shape = (trial.talkers, len(trial.streams[0]), count)
    return replace(trial, streams=np.random.default_rng(0).standard_normal(shape))


if __name__ == "__main__":
    mne.set_log_level("error")
    study = aadkit.load(sys.argv[1], subjects=sys.argv[2:] or None)
    for name in study.subjects:
        agreement(name, Work(list(study.select([name]))))
    first = list(study.select(study.subjects[:1]))
    one, many = Work(first), Work([with_random_features(trial, 16) for trial in first])
    # MNE has no search of its own. It would take one fit for each of 19 ridges and 5 folds.
    speed("Choosing the ridge, and the fit", 3, mTRFpy=one.mtrf_searching, ours=one.ours_searching)
    speed("One fit", 15, mTRFpy=one.mtrf, MNE=one.mne, ours=one.ours)
    speed("One fit to 16 features", 2, mTRFpy=many.mtrf, MNE=many.mne, ours=many.ours)

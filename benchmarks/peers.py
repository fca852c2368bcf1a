"""The CRF loss, the Markov filter and ridge against other libraries.

Run: python benchmarks/peers.py
"""

import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchcrf
from hmmlearn.base import BaseHMM
from mtrf.model import TRF
from mtrf.stats import crossval
from timing import best_times, show

import aadkit
from aadkit.core.study import Study
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import resolve_inputs
from aadkit.models.base import FitTask
from aadkit.models.networks.objectives import crf_loss
from aadkit.models.selection import choose_model
from aadkit.models.windows import score_trial
from aadkit.pipeline.config import Config
from aadkit.pipeline.feature_store import FeatureStore
from aadkit.pipeline.fitting import prepare
from aadkit.pipeline.protocols import PROTOCOLS, split
from aadkit.pipeline.scorer import shape_of
from aadkit.pipeline.sharing import sharing_of
from aadkit.store.cache import Cache
from aadkit.trackers import markov

RNG = np.random.default_rng(0)


def crf() -> None:
    logits, labels = torch.randn(10_000, 2, requires_grad=True), torch.randint(2, (10_000,))
    peer, switch = torchcrf.CRF(2), torch.tensor(0.001, requires_grad=True)
    times = best_times(
        3,
        baseline=lambda: peer(logits[:, None], labels[:, None]).backward(),
        ours=lambda: crf_loss(logits, labels, switch).backward(),
    )
    show("CRF loss and gradient against pytorch-crf", **times)


class GivenLogits(BaseHMM):
    """hmmlearn's documented way to define emissions."""

    def _compute_log_likelihood(self, logits: np.ndarray) -> np.ndarray:
        return logits


def markov_filter() -> None:
    """Both start from logits, and `score` runs hmmlearn's forward pass alone. Its default works
    with logarithms; scaling is its option."""
    logits = RNG.standard_normal((1_000_000, 2))
    log, scaling = (GivenLogits(2, implementation=kind) for kind in ("log", "scaling"))
    for peer in (log, scaling):
        peer.startprob_, peer.transmat_ = [0.5, 0.5], [[0.999, 0.001], [0.001, 0.999]]
    times = best_times(
        7,
        log=lambda: log.score(logits),
        scaling=lambda: scaling.score(logits),
        ours=lambda: markov.forward(logits, 0.001),
    )
    for kind in ("log", "scaling"):
        show(f"Markov filter against hmmlearn ({kind})", times[kind], times["ours"])


def peak_megabytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def ridge() -> None:
    eeg = list(RNG.standard_normal((6, 600 * 64, 64)))
    speech = RNG.standard_normal((6, 2, 600 * 64, 1))
    trials = [aadkit.Trial(eeg[n], 64, speech[n], 64, 0, trial=str(n)) for n in range(6)]
    learner = Config(holdout="none").learner(choose_model("ridge:max_lag=0.4"), None, 1.0)
    facts, filtered = [TrialFacts.of(trial) for trial in trials], Cache.at(None)
    frontend = learner.frontend(resolve_inputs(facts, learner.settings.frontend))
    prepare(store := FeatureStore(frontend, filtered), Study.of(trials).entries, facts)
    signals, shape = store.each(facts), shape_of(learner.settings, frontend)

    def ours() -> None:
        """As `evaluate` does it, from filtered signals on, with an empty cache."""
        with tempfile.TemporaryDirectory() as folder:
            for fold in split(sharing_of(facts), PROTOCOLS["loto"]):
                task = FitTask(
                    learner.settings, shape, signals.take(fold.train), cache=Cache(Path(folder))
                )
                model = learner.model.family.fit(task).model
                score_trial(model, learner.settings, signals[fold.test[0]])

    def baseline() -> None:
        crossval(TRF(direction=-1), list(speech[:, 0]), eeg, 64, 0, 0.4, 1.0, verbose=False)

    show("Ridge against mTRFpy", **best_times(2, baseline=baseline, ours=ours))
    theirs, own = peak_megabytes(baseline), peak_megabytes(ours)
    print(f"  peak memory: baseline {theirs:.0f} MB, ours {own:.0f} MB")


if __name__ == "__main__":
    torch.set_num_threads(1)
    crf()
    markov_filter()
    ridge()

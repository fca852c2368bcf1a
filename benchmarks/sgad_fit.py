"""Fitting SGAD against version 0.1.0, on 25 sequences of 300 windows for ten epochs.

Run: python benchmarks/sgad_fit.py RELEASE

RELEASE is a checkout of that version. Each version has a process of its own, and they take turns.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from timing import show

ROUNDS = 5


def sequence(seed: int, count: int = 300) -> object:
    """Its embedding jumps at each switch."""
    from aadkit import Evidence

    rng = np.random.default_rng(seed)
    switches = rng.random(count) < 0.02
    attended = np.cumsum(switches) % 2
    scores = 0.2 * rng.standard_normal((count, 2)) + 0.1 * np.eye(2)[attended]
    embedding = rng.standard_normal((count, 64)) + switches[:, None]
    ends, valid = 1 + 0.2 * np.arange(count), np.ones(count, bool)
    return Evidence(ends, scores, valid, attended, embedding=embedding.astype("f"), hop=0.2)


def fit(settings: dict[str, object]) -> tuple[float, np.ndarray]:
    """Its processor seconds, and the fitted tracker's probabilities on a further sequence."""
    import torch

    from aadkit.trackers.sgad import Sgad

    torch.set_num_threads(1)
    held_out = [sequence(seed) for seed in range(25)]
    with threadpool_limits(1):
        start = time.process_time()
        tracker = Sgad(epochs=10, **settings).fit(held_out)
        return time.process_time() - start, tracker.track(sequence(99)).probabilities


def use(checkout: Path) -> None:
    sys.path.insert(0, str(checkout / "src"))


def main(release: Path) -> None:
    spawn, checkouts = multiprocessing.get_context("spawn"), (release, Path(__file__).parents[1])
    sides = [ProcessPoolExecutor(1, spawn, use, (checkout,)) for checkout in checkouts]
    for settings in ({}, {"reads": "scores"}):
        rounds = [[side.submit(fit, settings).result() for side in sides] for _ in range(ROUNDS)]
        show(f"{settings}", *np.min([[seconds for seconds, _ in both] for both in rounds], axis=0))
        (_, before), (_, now) = rounds[0]
        print(f"  probabilities agree to {abs(before - now).max():.0e}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

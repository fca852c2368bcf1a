"""Side-by-side timing, on one thread."""

import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits


def best_times(rounds: int, **calls: Callable[[], object]) -> dict[str, float]:
    """The least processor seconds of each call. They take turns, so a busy spell hits all."""
    best = dict.fromkeys(calls, float("inf"))
    with threadpool_limits(1):
        for _ in range(rounds):
            for name, call in calls.items():
                start = time.process_time()
                call()
                best[name] = min(best[name], time.process_time() - start)
    return best


def show(work: str, baseline: float, ours: float) -> None:
    print(
        f"{work}: baseline {baseline:.4g} s, ours {ours:.4g} s, {baseline / ours:.1f}×", flush=True
    )

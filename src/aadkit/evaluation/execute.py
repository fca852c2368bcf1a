"""Runs independent jobs here or on local cores. One that fails does not stop the others."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from aadkit.errors import InputError
from aadkit.progress import log, steps

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A job's value, or why there is none."""

    value: T | None = None
    error: str = ""


@dataclass(frozen=True)
class Workers:
    """``jobs`` processes, or all cores for −1. Each job gets one thread, which keeps the cores
    from being oversubscribed and the results the same wherever a job runs."""

    jobs: int = 1

    def __post_init__(self) -> None:
        if self.jobs < 1 and self.jobs != -1:
            raise InputError(f"jobs is {self.jobs}. Give 1 or more, or -1 for all cores.")

    def run(self, calls: Sequence[Callable[[], T]], doing: str) -> list[Outcome[T]]:
        """The outcome of each call, in order."""
        lost: Outcome[T] = Outcome(error="its worker died, perhaps out of memory; try fewer jobs")
        outcomes = [lost] * len(calls)
        try:
            for position, outcome in steps(self._finished(calls), doing, len(calls)):
                outcomes[position] = outcome
        except BrokenExecutor:
            log.warning("A worker process died.")
        return outcomes

    def _finished(self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, Outcome[T]]]:
        count = min(len(calls), cpu_count() if self.jobs == -1 else self.jobs)
        if count <= 1:
            yield from (_guarded(n, call) for n, call in enumerate(calls))
            return
        pool = Parallel(count, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        yield from pool(delayed(_in_child)(n, call, os.getpid()) for n, call in enumerate(calls))


def _guarded(position: int, call: Callable[[], T]) -> tuple[int, Outcome[T]]:
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 0
    try:
        if torch:
            torch.set_num_threads(1)
        with threadpool_limits(1):
            return position, Outcome(call())
    except InputError as error:
        return position, Outcome(error=str(error))
    except Exception as error:
        log.debug("A job failed.", exc_info=True)
        return position, Outcome(error=f"{type(error).__name__}: {error}")
    finally:
        if torch:
            torch.set_num_threads(threads)


def _in_child(position: int, call: Callable[[], T], parent: int) -> tuple[int, Outcome[T]]:
    if os.getppid() == parent and all(t.name != "orphan" for t in threading.enumerate()):
        threading.Thread(target=_exit_with, args=(parent,), name="orphan", daemon=True).start()
    return _guarded(position, call)


def _exit_with(parent: int) -> None:
    """A killed run must not leave workers that go on training."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)

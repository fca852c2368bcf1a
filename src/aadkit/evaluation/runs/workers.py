"""Runs independent jobs here, on local cores or on Dask. A failure stops no other job."""

import multiprocessing
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import psutil
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from aadkit.core.arguments import expect, refuse
from aadkit.core.errors import InputError, needs_extra, shortage_message
from aadkit.core.progress import log, with_progress

T = TypeVar("T")
_CONNECT_SECONDS = 15
_USUAL_JOBS = 4  # more would need the user's word on memory
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A job's value, or the error that it ended in."""

    value: T | None = None
    error: str = ""


def attempt(call: Callable[[], T]) -> Outcome[T]:
    """Make a call, and keep whatever it raises as text."""
    try:
        return Outcome(call())
    except InputError as error:
        return Outcome(error=shortage_message(error) or str(error))
    except Exception as error:
        log.debug("A job failed.", exc_info=True)
        return Outcome(error=shortage_message(error) or f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Workers:
    """A pool of ``jobs`` processes (all cores for −1), or the workers of a Dask ``scheduler``.

    Each job gets one thread, which keeps the cores from being oversubscribed and the results the
    same wherever a job runs.
    """

    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.jobs, int | np.integer) or (self.jobs < 1 and self.jobs != -1):
            refuse("jobs", self.jobs, "1 or more, or -1 for all cores")
        expect("scheduler", self.scheduler, str | None, "a Dask scheduler's address, as text")

    @classmethod
    def for_device(cls, jobs: int | None, scheduler: str | None, device: str) -> "Workers":
        """Take the number of jobs that was asked for, or else a few on a CPU and one on a GPU."""
        usual = min(_USUAL_JOBS, cpu_count()) if device == "cpu" else 1
        return cls(usual if jobs is None else jobs, scheduler)

    def at_once(self, calls: int) -> int:
        """Return how many of so many calls this machine would run at a time."""
        return min(calls, cpu_count() if self.jobs == -1 else self.jobs)

    def run(self, calls: Sequence[Callable[[], T]], doing: str) -> list[Outcome[T]]:
        """Make the calls and return their outcomes in order, with progress labelled ``doing``."""
        lost: Outcome[T] = Outcome(error="its worker died, perhaps out of memory; try fewer jobs")
        outcomes = [lost] * len(calls)
        try:
            for position, outcome in with_progress(self._finished(calls), doing, len(calls)):
                outcomes[position] = outcome
        except BrokenExecutor:
            log.warning("A worker process died.")
        return outcomes

    def _finished(self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, Outcome[T]]]:
        if self.scheduler:
            yield from _on_dask(self.scheduler, calls)
            return
        count = self.at_once(len(calls))
        if count <= 1:
            yield from (_run_single_threaded(n, call) for n, call in enumerate(calls))
            return
        pool = Parallel(count, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        here = (os.getpid(), Path.cwd())
        with warnings.catch_warnings():
            # The pool replaces a worker whose memory has grown, which training does to all.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield from pool(delayed(_in_child)(n, call, *here) for n, call in enumerate(calls))


def _on_dask(address: str, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, Outcome[T]]]:
    """Yield each call's position and outcome as the Dask cluster finishes it.

    Dask gives the job of a worker that dies to another, which resumes it from the cache.
    """
    with needs_extra("distributed", "cluster"):
        import distributed
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`."
        ) from error
    with client:
        if not client.nthreads():
            log.warning("The scheduler at %s has no workers yet. Waiting for some.", address)
        futures = {
            client.submit(_run_exclusively, n, call, pure=False): n for n, call in enumerate(calls)
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:  # it killed several workers, or they lack aadkit
                yield futures[future], Outcome(error=f"{type(error).__name__}: {error}")


def _run_exclusively(position: int, call: Callable[[], T]) -> tuple[int, Outcome[T]]:
    """Run one call at a time, since a Dask worker's threads all share torch's random state."""
    with _ONE_AT_A_TIME:
        return _run_single_threaded(position, call)


def _run_single_threaded(position: int, call: Callable[[], T]) -> tuple[int, Outcome[T]]:
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 0
    try:
        if torch:
            torch.set_num_threads(1)
        with threadpool_limits(1):
            return position, attempt(call)
    finally:
        if torch:
            torch.set_num_threads(threads)


def _in_child(
    position: int, call: Callable[[], T], parent: int, cwd: Path
) -> tuple[int, Outcome[T]]:
    os.chdir(cwd)  # workers outlive a call, and paths may be relative
    starter = multiprocessing.parent_process()  # on Windows, os.getppid may give a launcher
    if starter and starter.pid == parent and all(t.name != "orphan" for t in threading.enumerate()):
        threading.Thread(target=_exit_with, args=(parent,), name="orphan", daemon=True).start()
    return _run_single_threaded(position, call)


def _exit_with(parent: int) -> None:
    """End this worker when its parent ends, so that a killed run leaves none training.

    On Windows an orphan keeps its parent's id, so this asks after the process itself.
    """
    with suppress(psutil.NoSuchProcess):
        run = psutil.Process(parent)
        while run.is_running() and run.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)

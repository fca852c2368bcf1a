"""Runs independent jobs here, on local cores or on Dask. A failure stops no other job."""

import multiprocessing
import os
import re
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from aadkit.core import devices
from aadkit.core.arguments import expect, refuse
from aadkit.core.errors import InputError, needs_extra, shortage_message
from aadkit.core.progress import log, with_progress

T = TypeVar("T")
_CONNECT_SECONDS, _IDLE_SECONDS = 15, 300
_USUAL_JOBS = 4  # more would need the user's word on memory
_FEATURE_JOB_BYTES, _FEATURE_JOBS_ON_A_CARD = 2 * 2**30, 4
_FRUITLESS_DEATHS = 8  # of one job on end, between which nothing was saved
_DEATHS_IN_DASK = 4  # after which a scheduler gives a task up, by default
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_ONE_AT_A_TIME = threading.Lock()
_idle: list[Any] = []  # processes that have ended their calls, and have the libraries loaded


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
    is_usual: bool = False  # whether the user has left their number open

    def __post_init__(self) -> None:
        if not isinstance(self.jobs, int | np.integer) or (self.jobs < 1 and self.jobs != -1):
            refuse("jobs", self.jobs, "1 or more, or -1 for all cores")
        expect("scheduler", self.scheduler, str | None, "a Dask scheduler's address, as text")

    @classmethod
    def for_device(cls, jobs: int | None, scheduler: str | None, device: str) -> "Workers":
        """Take the number of jobs that was asked for, or else one for each card, or a few cores."""
        if jobs is not None:
            return cls(jobs, scheduler)
        return cls(len(devices.cards(device)) or min(_USUAL_JOBS, cpu_count()), scheduler, True)

    def for_features(self, cards: int) -> "Workers":
        """Return the local workers that make features, perhaps on so many ``cards``.

        Unless the user has chosen, that is all the cores for which there is memory.
        """
        if not self.is_usual:
            return Workers(self.jobs)
        room = max(1, psutil.virtual_memory().available // _FEATURE_JOB_BYTES)
        return Workers(min(cpu_count(), room, _FEATURE_JOBS_ON_A_CARD * cards or room))

    def at_once(self, calls: int) -> int:
        """Return how many of so many calls this machine would run at a time."""
        return min(calls, cpu_count() if self.jobs == -1 else self.jobs)

    def prepare(self, calls: int, function: Callable[..., object]) -> None:
        """Start the processes for so many calls, which meanwhile import this function."""
        if not self.scheduler and (count := self.at_once(calls)) > 1:
            _idle.extend([_submit(partial(id, function), devices.Seat())[0] for _ in range(count)])

    def run(
        self,
        calls: Sequence[Callable[[], T]],
        doing: str,
        saved: Callable[[], object] = lambda: None,
    ) -> list[Outcome[T]]:
        """Make the calls and return their outcomes in order, with progress labelled ``doing``.

        A call whose worker dies is made again, for as long as the work gets anywhere. ``saved``
        tells that, by a value that changes whenever any call has stored something to resume from.
        """
        deaths, count = _Deaths(saved), self.at_once(len(calls))
        if self.scheduler:
            finished = _on_dask(self.scheduler, calls, deaths)
        elif count > 1:
            finished = _on_processes(count, calls, deaths)
        else:
            finished = enumerate(map(_run_single_threaded, calls))
        outcomes = dict(with_progress(finished, doing, len(calls)))
        return [outcomes[position] for position in range(len(calls))]


class _Deaths:
    """Counts the workers that each call has lost since anything was last saved."""

    LOST: Outcome[Any] = Outcome(
        error="its worker died again and again, perhaps out of memory; try fewer jobs"
    )

    def __init__(self, saved: Callable[[], object]) -> None:
        self._saved, self._counts = saved, dict[tuple[int, object], int]()

    def allow_another_try(self, position: int, deaths: int = 1) -> bool:
        """Note that a call has lost so many more workers, and tell whether to make it again."""
        key = position, self._saved()
        self._counts[key] = self._counts.get(key, 0) + deaths
        log.warning("A worker died. Its job goes on from what it had saved.")
        return self._counts[key] <= _FRUITLESS_DEATHS


def _on_processes(
    count: int, calls: Sequence[Callable[[], T]], deaths: _Deaths
) -> Iterator[tuple[int, Outcome[T]]]:
    """Yield each call's position and outcome as one of ``count`` processes finishes it.

    Each process is a pool of its own, since a pool abandons all its work when any worker dies.
    """
    waiting, free = deque(range(len(calls))), list(reversed(range(count)))
    running: dict[Future[Outcome[T]], tuple[int, int, Any]] = {}
    try:
        with warnings.catch_warnings():
            # A pool replaces a worker whose memory has grown, which training does to all.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            while waiting or running:
                while waiting and free:
                    position, seat = waiting.popleft(), devices.Seat(free.pop(), count)
                    process, future = _submit(calls[position], seat)
                    running[future] = position, seat.number, process
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    position, number, process = running.pop(future)
                    free.append(number)
                    if not isinstance(future.exception(), BrokenExecutor):
                        _idle.append(process)
                        yield position, future.result()
                    elif deaths.allow_another_try(position):
                        waiting.append(position)
                    else:
                        yield position, deaths.LOST
    finally:
        for _, _, process in running.values():
            process.shutdown(kill_workers=True)


def _submit(call: Callable[[], T], seat: devices.Seat) -> tuple[Any, Future[Outcome[T]]]:
    """Give a call to the process that was last idle, or to a new one. Return it and the future."""
    work = (_in_child, call, seat, os.getpid(), Path.cwd())
    while _idle:
        with suppress(BrokenExecutor):  # it was killed while it waited
            return (process := _idle.pop()), process.submit(*work)
    process = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
    return process, process.submit(*work)


def _on_dask(
    address: str, calls: Sequence[Callable[[], T]], deaths: _Deaths
) -> Iterator[tuple[int, Outcome[T]]]:
    """Yield each call's position and outcome as the Dask cluster finishes it.

    Dask gives the job of a worker that dies to another, but only a few times. A long fit may
    outlive any number of workers that have a time limit, so it is then submitted again.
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
        finished, positions = distributed.as_completed(loop=client.loop), {}

        def submit(position: int) -> None:
            positions[future := client.submit(_in_dask, calls[position], pure=False)] = position
            finished.add(future)

        for position in range(len(calls)):
            submit(position)
        for future in finished:
            position = positions.pop(future)
            try:
                yield position, future.result()
            except distributed.KilledWorker:
                if deaths.allow_another_try(position, _DEATHS_IN_DASK):
                    submit(position)
                else:
                    yield position, deaths.LOST
            except Exception as error:  # its workers lack aadkit, or the scheduler is gone
                yield position, Outcome(error=f"{type(error).__name__}: {error}")


def _in_dask(call: Callable[[], T]) -> Outcome[T]:
    """Run one call at a time, since a Dask worker's threads all share torch's random state.

    Workers that see several cards take one each, by the number at the end of their names.
    """
    import distributed

    number = re.search(r"\d*$", str(distributed.get_worker().name))
    with _ONE_AT_A_TIME:
        devices.take_seat(devices.Seat(int((number and number[0]) or 0)))
        return _run_single_threaded(call)


def _run_single_threaded(call: Callable[[], T]) -> Outcome[T]:
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else 0
    try:
        if torch:
            torch.set_num_threads(1)
        with threadpool_limits(1):
            return attempt(call)
    finally:
        if torch:
            torch.set_num_threads(threads)


def _in_child(call: Callable[[], T], seat: devices.Seat, parent: int, cwd: Path) -> Outcome[T]:
    devices.take_seat(seat)
    os.chdir(cwd)  # workers outlive a call, and paths may be relative
    starter = multiprocessing.parent_process()  # on Windows, os.getppid may give a launcher
    if starter and starter.pid == parent and all(t.name != "orphan" for t in threading.enumerate()):
        threading.Thread(target=_exit_with, args=(parent,), name="orphan", daemon=True).start()
    return _run_single_threaded(call)


def _exit_with(parent: int) -> None:
    """End this worker when its parent ends, so that a killed run leaves none training.

    On Windows an orphan keeps its parent's id, so this asks after the process itself.
    """
    with suppress(psutil.NoSuchProcess):
        run = psutil.Process(parent)
        while run.is_running() and run.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)

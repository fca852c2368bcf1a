"""Work on several trials at once, on threads, which NumPy and file reading leave room for."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_MOST_THREADS = 4  # each holds a trial, and more would only wait for the interpreter


@cache
def _blas() -> Any:
    """Find the BLAS libraries once, since that takes longer than some of the work."""
    return ThreadpoolController().select(user_api="blas")


def on_threads(calls: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Make the calls a few at a time, and yield their results in order.

    It takes no more threads than BLAS is allowed, so a job that has one core keeps to it. The
    ``calls`` themselves are drawn on the caller's thread, and only as they are needed.
    """
    allowed = [pool["num_threads"] for pool in _blas().info()]
    if (count := min([_MOST_THREADS, *allowed])) == 1:
        yield from (call() for call in calls)
        return
    running = deque[Future[T]]()
    with _blas().limit(limits=1), ThreadPoolExecutor(count) as threads:
        for call in calls:
            if len(running) == count:
                running[0].exception()  # waits for it
            running.append(threads.submit(call))
            if len(running) > count:
                yield running.popleft().result()
        yield from (future.result() for future in running)

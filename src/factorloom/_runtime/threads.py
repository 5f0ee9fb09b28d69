"""Threads for kernels that release the GIL.

A pool lives for one job only. A module-level pool would hang after a fork, and Numba's own
`parallel=True` survives neither a fork nor calls from two threads.
"""

import contextlib
import functools
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, Self, TypeVar

from factorloom.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024
_MAX_PENDING = 16
# The files that hold the CPU quota and its period: in cgroup v2, and in cgroup v1.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def thread_count(threads: int | None) -> int:
    """Return the number of threads to use. None and -1 mean every core that we may keep busy."""
    if threads is None or threads == -1:
        return _available_cores()
    if not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be between 1 and {MAX_THREADS}, not {threads}")
    return threads


def _available_cores() -> int:
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    return min(cores, cpu_quota() or cores)


@functools.cache
def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int | None:
    """Return how many cores' worth of time a container allows, rounded up, or None for no limit.

    `joblib.cpu_count` does this too, but importing joblib was measured at 45 to 65 ms, which each
    command that only loads and queries a model would pay.
    """
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # With no limit, cgroup v2 writes `max`.
            text = " ".join((cgroup / name).read_text() for name in names)
            quota, period = map(int, text.split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def single_threaded_blas() -> Any:
    """Return a context in which BLAS starts no threads, so that each of ours can call it."""
    return _threadpool_controller().limit(limits=1, user_api="blas")


@functools.cache
def _threadpool_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class Workers:
    """A thread pool that lasts for a `with` block.

    With one thread, or with one task, the work runs in the calling thread.
    """

    def __init__(self, threads: int | None = None) -> None:
        self.count = thread_count(threads)
        self._pool = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Call `function` on each item, and return the results in order."""
        tasks = list(items)
        if self.count == 1 or len(tasks) == 1:
            return [function(task) for task in tasks]
        return list(self._pool.map(function, tasks))

    def stream(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like `map`, but lazy: the work is never more than a few items ahead of the caller."""
        items = iter(items)
        first_items = list(islice(items, 2)) if self.count > 1 else []
        is_parallel = len(first_items) == 2
        items = chain(first_items, items)
        del first_items  # The items may be large, and should not outlive their turn.
        if not is_parallel:
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
            if len(pending) > min(self.count, _MAX_PENDING):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def over(
        self, size: int, function: Callable[[int, int], Result], *, grain: int = 256
    ) -> list[Result]:
        """Call `function(start, stop)` on pieces of `range(size)`, each of `grain` or more."""
        n_pieces = 1
        if self.count > 1:
            n_pieces = max(1, min(4 * self.count, size // grain))
        bounds = [size * piece // n_pieces for piece in range(n_pieces + 1)]
        return self.map(lambda span: function(*span), pairwise(bounds))


class SideThread:
    """Runs jobs in order beside the caller's own work, or at once if only one thread is allowed.

    On that thread they show no progress. Leaving the `with` block drops any that still wait.
    """

    def __init__(self, threads: int | None) -> None:
        self._is_waited_for = thread_count(threads) == 1
        self._pool = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def start(self, job: Callable[[], Result]) -> Future[Result]:
        if not self._is_waited_for:
            return self._pool.submit(job)
        finished: Future[Result] = Future()
        finished.set_result(job())
        return finished

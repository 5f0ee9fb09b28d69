"""Threads for kernels that release the GIL.

A pool lives for one job. A module-level pool would hang after a fork, and Numba's own `parallel=True` survives
neither a fork nor calls from two threads.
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
_MOST_AHEAD = 16


def thread_count(threads: int | None) -> int:
    """The number of threads to use. None and -1 mean every core that this process may keep busy."""
    if threads is None or threads == -1:
        cores = (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
        return min(cores, cpu_quota() or cores)
    if not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be between 1 and {MAX_THREADS}, not {threads}")
    return threads


@functools.cache
def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int | None:
    """The cores' worth of time that a container allows, rounded up. More threads than that would be throttled."""
    for names in (
        ["cpu.max"],
        ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"],
    ):  # cgroup v2, then v1
        with contextlib.suppress(OSError, ValueError):  # No limit is written `max` or -1.
            quota, period = (
                int(word) for name in names for word in (cgroup / name).read_text().split()
            )
            return math.ceil(quota / period) if quota > 0 else None
    return None


def single_threaded_blas() -> Any:
    """A context in which BLAS starts no threads of its own, so that our threads can each call it."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class Workers:
    """A pool for the length of a `with` block. With one thread, or one task, the work runs in the caller."""

    def __init__(self, threads: int | None = None) -> None:
        self.count = thread_count(threads)
        self._pool = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Call `function` on each item, and give the results in order."""
        tasks = list(items)
        if self.count == 1 or len(tasks) == 1:
            return [function(task) for task in tasks]
        return list(self._pool.map(function, tasks))

    def stream(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like `map`, but lazy: only a few items are ever ahead of the caller."""
        items = iter(items)
        first = list(islice(items, 2 * (self.count > 1)))
        items = chain(first, items)
        if len(first) < 2:
            yield from map(function, items)
            return
        del first
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(self._pool.submit(function, item))
            if len(ahead) > min(self.count, _MOST_AHEAD):
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

    def over(
        self, size: int, function: Callable[[int, int], Result], *, grain: int = 256
    ) -> list[Result]:
        """Call `function(start, stop)` on pieces of `range(size)`, each of at least `grain` items."""
        pieces = max(1, min(4 * self.count, size // grain)) if self.count > 1 else 1
        return self.map(
            lambda span: function(*span),
            pairwise(size * piece // pieces for piece in range(pieces + 1)),
        )

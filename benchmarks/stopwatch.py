"""Timing inside a process, the same for us and for the peers."""

import time
from collections.abc import Callable, Sequence
from typing import Any

REPEATS = 5


def seconds_for(work: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    """Return the time of each of several calls, after one untimed call to warm up."""
    samples = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        samples.append(time.perf_counter() - started)
    return samples[1:]


def seconds_for_each(work: Callable[[Any], object], items: Sequence[Any]) -> list[float]:
    """Return the mean time for one item, in each of several passes over the items."""
    return [seconds / len(items) for seconds in seconds_for(lambda: [work(item) for item in items])]

"""Putting into words why the second stage has listed an item."""

from collections.abc import Callable

import numpy as np

_MAX_REASONS = 3
_MIN_SHARE = 0.15  # A group is strong if it adds this share of what the strongest adds.


def strongest(gains: np.ndarray, fact_of: Callable[[int], str | None]) -> str:
    """Join the facts of the groups of signals that add most to a score.

    If no strong group has a fact to tell, use the next group that has one.
    """
    order = np.argsort(-gains, kind="stable").tolist()
    n_strong = np.count_nonzero(gains > max(0, _MIN_SHARE * gains.max()))
    facts: list[str] = []
    for rank, group in enumerate(order):
        if len(facts) == _MAX_REASONS or (facts and rank >= n_strong):
            break
        fact = fact_of(group)
        if fact:
            facts.append(fact)
    return "; ".join(facts) or "the best of those left"


def counted(count: int, noun: str) -> str:
    """Write "1 day" or "2 days"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")

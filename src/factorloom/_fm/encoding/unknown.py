"""Counts of the values that an encoder did not know, so that it warns once for a source."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class UnknownCounts:
    """Each counter is keyed by the name of a field."""

    total: Counter[str] = field(default_factory=Counter)  # values that were not missing
    unknown: Counter[str] = field(default_factory=Counter)
    respelled: Counter[str] = field(default_factory=Counter)  # unknown, but nearly a known value

    def update(self, other: "UnknownCounts") -> None:
        self.total.update(other.total)
        self.unknown.update(other.unknown)
        self.respelled.update(other.respelled)

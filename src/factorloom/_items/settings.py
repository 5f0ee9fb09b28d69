"""The settings that a first stage is fitted with, once the user's have been filled out."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class FirstStageSettings:
    """The defaults are also where the search for better settings starts."""

    # The FM.
    n_factors: int = 64
    epochs: float = 10  # It is a fraction if a time budget cut the training short.
    l2: float = 0.2
    learning_rate: float = 0.1
    id_dropout: float = 0.3

    # EASE's regressions.
    ease_l2: float = 30.0
    feature_weight: float = 2.5
    neighbours: int = 100

    # From the regressions' weights to links.
    link_power: float = 0.7  # Below 1, it brings the weights closer together.
    damping: float = 0.0  # A link to an item is divided by this power of its popularity.
    link_unit: float = 0.0  # Links are stored divided by this, so that gains suit any data.
    half_life: float = 10.0  # An event's links count half after this many later events.

    # Joining the two.
    gain: float = 4.0
    cold_gain: float = 4.0  # For items with no shared events, like the next.
    cold_offset: float = -1.0

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Restore settings from a model file. A value that is not a number is a ValueError."""
        for field in fields(cls):
            if not isinstance(stored[field.name], int | float):
                raise ValueError(f"the setting {field.name} is not a number")
        return cls(**{field.name: stored[field.name] for field in fields(cls)})

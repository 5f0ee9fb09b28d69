"""The dates that an event may have when it reaches a fitted model."""

import time

_DAY = 86_400
_MOST_AHEAD = 30 * _DAY  # Of today.
_MOST_BEHIND = 30 * 365 * _DAY  # Of the model's latest events.


def plausible_span(latest: float) -> tuple[float, float]:
    """Return the first and last second. Beyond them lie mistyped years and placeholders."""
    return latest - _MOST_BEHIND, max(latest, time.time()) + _MOST_AHEAD

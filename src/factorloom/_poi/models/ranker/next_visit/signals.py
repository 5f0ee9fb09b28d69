"""The signals of the next-visit head. A saved model names its own, so a signal's meaning must never change.

A share is of the user's check-ins, and "the last place" is that of their latest. Ages are counted back from that
check-in, unless a signal needs the time.
"""

from typing import NamedTuple

import numpy as np

ALWAYS, HOUR, WEEKDAY, TIME = range(4)  # How much a query knows of when the visit will be.
FRESH_SECONDS = 2 * 3600  # For so long, a check-in says where its user is.


class Signal(NamedTuple):
    group: str
    needs: int = ALWAYS


SIGNALS = {
    "own_visits": Signal("habit"),
    "own_share": Signal("habit"),
    "own_month": Signal("habit"),  # Shares, with older check-ins faded.
    "own_days": Signal("habit"),
    "own_lately": Signal("habit"),  # Faded by the number of check-ins since.
    "steps_since": Signal("habit"),  # 0 for the last place.
    "days_before_last": Signal("habit"),
    "days_since": Signal("habit", TIME),
    "overdue": Signal("habit", TIME),  # The time since their visit, over the usual time between their visits.
    "own_at_hour": Signal("routine", HOUR),
    "own_at_minute": Signal("routine", HOUR),
    "own_hour_fit": Signal("routine", HOUR),  # The part of their visits here that was near this hour.
    "own_on_such_days": Signal("routine", WEEKDAY),  # Near this hour, on working days or at weekends.
    "own_on_weekday": Signal("routine", WEEKDAY),
    "own_next": Signal("sequence"),  # Their own moves from the last place to this one.
    "own_next_lately": Signal("sequence"),
    "own_next_of_two": Signal("sequence"),  # From the last two places.
    "own_soon_after": Signal("sequence"),
    "own_next_by_clock": Signal("sequence"),  # After any check-in at about the last one's time of day.
    "own_next_by_gap": Signal("sequence", TIME),  # From the last place, after about as long.
    "own_after_gap": Signal("sequence", TIME),  # From anywhere, after about as long.
    "others_next": Signal("followers"),
    "others_outing": Signal("followers"),  # Within a few steps and hours of the last place, either way.
    "others_outing_before": Signal("followers"),  # The same for the few places before it.
    "km": Signal("distance"),
    "km_from_previous": Signal("distance"),
    "speed": Signal("distance", TIME),
    "km_from_own": Signal("haunts"),
    "own_density": Signal("haunts"),
    "own_density_at_hour": Signal("haunts", HOUR),
    "own_category": Signal("category"),
    "own_category_at_hour": Signal("category", HOUR),
    "category_next": Signal("category"),
    "category_hour": Signal("category", HOUR),
    "friends": Signal("social"),
    "friend_days_since": Signal("social", TIME),
    "visitors": Signal("popularity"),
    "returns": Signal("popularity"),
    "stays": Signal("popularity"),  # The part of its check-ins that the same user's next one repeated.
    "trend": Signal("recency"),
    "newcomers": Signal("recency"),
    "buzz": Signal("recency", TIME),
    "days_unvisited": Signal("recency", TIME),
    "hour": Signal("hourly", HOUR),
    "hour_after_last": Signal("hourly"),
    "day": Signal("hourly", WEEKDAY),
    "tenmf": Signal("collaborative"),
    "ease": Signal("collaborative"),
    # The same for all of a query's places, so they act through crosses alone.
    "gap": Signal("user", TIME),
    "query_hour": Signal("user", HOUR),
    "weekend": Signal("user", WEEKDAY),
    "last_hour": Signal("user"),
    "last_gap": Signal("user"),
    "last_visits": Signal("user"),
    "checkins": Signal("user"),
    "exploring": Signal("user"),  # The part of their check-ins that were first visits.
    "staying": Signal("user"),
    "moved": Signal("user"),  # 1 if the query gives a position that is not that of a fresh check-in.
}
NEEDS = np.array([signal.needs for signal in SIGNALS.values()])
RECORD = np.dtype([(name, np.float32) for name in SIGNALS])

"""The signals of the next-visit head. A saved model names its own, so a signal's meaning must never change.

A share is of the user's check-ins, and "the last place" is that of their latest. Ages are counted back from that
check-in, unless a signal needs the time.
"""

from typing import NamedTuple

import numpy as np

ALWAYS, HOUR, WEEKDAY, TIME = range(4)  # How much a query knows of when the visit will be.
FRESH_SECONDS = 2 * 3600  # For so long, a check-in says where its user is.


class NextSignal(NamedTuple):
    group: str
    needs: int = ALWAYS


SIGNALS = {
    "own_visits": NextSignal("habit"),
    "own_share": NextSignal("habit"),
    "own_month": NextSignal("habit"),  # Shares, with older check-ins faded.
    "own_days": NextSignal("habit"),
    "own_lately": NextSignal("habit"),  # Faded by the number of check-ins since.
    "steps_since": NextSignal("habit"),  # 0 for the last place.
    "days_before_last": NextSignal("habit"),
    "days_since": NextSignal("habit", TIME),
    "overdue": NextSignal(
        "habit", TIME
    ),  # The time since their visit, over the usual time between their visits.
    "own_at_hour": NextSignal("routine", HOUR),
    "own_at_minute": NextSignal("routine", HOUR),
    "own_hour_fit": NextSignal(
        "routine", HOUR
    ),  # The part of their visits here that was near this hour.
    "own_on_such_days": NextSignal(
        "routine", WEEKDAY
    ),  # Near this hour, on working days or at weekends.
    "own_on_weekday": NextSignal("routine", WEEKDAY),
    "own_next": NextSignal("sequence"),  # Their own moves from the last place to this one.
    "own_next_lately": NextSignal("sequence"),
    "own_next_of_two": NextSignal("sequence"),  # From the last two places.
    "own_soon_after": NextSignal("sequence"),
    "own_next_by_clock": NextSignal(
        "sequence"
    ),  # After any check-in at about the last one's time of day.
    "own_next_by_gap": NextSignal("sequence", TIME),  # From the last place, after about as long.
    "own_after_gap": NextSignal("sequence", TIME),  # From anywhere, after about as long.
    "others_next": NextSignal("followers"),
    "others_outing": NextSignal(
        "followers"
    ),  # Within a few steps and hours of the last place, either way.
    "others_outing_before": NextSignal("followers"),  # The same for the few places before it.
    "km": NextSignal("distance"),
    "km_from_previous": NextSignal("distance"),
    "speed": NextSignal("distance", TIME),
    "km_from_own": NextSignal("haunts"),
    "own_density": NextSignal("haunts"),
    "own_density_at_hour": NextSignal("haunts", HOUR),
    "own_category": NextSignal("category"),
    "own_category_at_hour": NextSignal("category", HOUR),
    "category_next": NextSignal("category"),
    "category_hour": NextSignal("category", HOUR),
    "friends": NextSignal("social"),
    "friend_days_since": NextSignal("social", TIME),
    "visitors": NextSignal("popularity"),
    "returns": NextSignal("popularity"),
    "stays": NextSignal(
        "popularity"
    ),  # The part of its check-ins that the same user's next one repeated.
    "trend": NextSignal("recency"),
    "newcomers": NextSignal("recency"),
    "buzz": NextSignal("recency", TIME),
    "days_unvisited": NextSignal("recency", TIME),
    "hour": NextSignal("hourly", HOUR),
    "hour_after_last": NextSignal("hourly"),
    "day": NextSignal("hourly", WEEKDAY),
    "tenmf": NextSignal("collaborative"),
    "ease": NextSignal("collaborative"),
    # The same for all of a query's places, so they act through crosses alone.
    "gap": NextSignal("user", TIME),
    "query_hour": NextSignal("user", HOUR),
    "weekend": NextSignal("user", WEEKDAY),
    "last_hour": NextSignal("user"),
    "last_gap": NextSignal("user"),
    "last_visits": NextSignal("user"),
    "checkins": NextSignal("user"),
    "exploring": NextSignal("user"),  # The part of their check-ins that were first visits.
    "staying": NextSignal("user"),
    "moved": NextSignal(
        "user"
    ),  # 1 if the query gives a position that is not that of a fresh check-in.
}
NEEDS = np.array([signal.needs for signal in SIGNALS.values()])
RECORD = np.dtype([(name, np.float32) for name in SIGNALS])

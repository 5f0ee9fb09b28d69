"""The signals of the next-visit head. `kernels.py` computes them.

A saved model lists its signals by name, so a name and its meaning must never change. In the names,
"own" means the user's own check-ins, and "last" the place of their latest. A share is a share of
the user's check-ins. Ages are counted back from the latest, unless the signal needs the time.
"""

from typing import NamedTuple

import numpy as np

# How much a query says about when the visit will be: nothing, the hour, also the weekday, or all.
NO_TIME, HOUR, WEEKDAY, TIME = range(4)
FRESH_SECONDS = 2 * 3600  # For so long after a check-in, its user is taken to be there still.


class NextSignal(NamedTuple):
    group: str
    needs: int = NO_TIME


SIGNALS = {
    "own_visits": NextSignal("habit"),
    "own_share": NextSignal("habit"),
    # Shares in which older check-ins fade: over about a month, a few days, or a few check-ins.
    "own_month": NextSignal("habit"),
    "own_days": NextSignal("habit"),
    "own_lately": NextSignal("habit"),
    # The check-ins since the user was here. It is 0 for the last place.
    "steps_since": NextSignal("habit"),
    "days_before_last": NextSignal("habit"),
    "days_since": NextSignal("habit", TIME),
    # The time since the user was here, divided by the usual time between their visits here.
    "overdue": NextSignal("habit", TIME),
    "own_at_hour": NextSignal("routine", HOUR),
    "own_at_minute": NextSignal("routine", HOUR),
    # The part of their visits here that was near this hour.
    "own_hour_fit": NextSignal("routine", HOUR),
    # Their visits near this hour, on working days or at weekends as the query is.
    "own_on_such_days": NextSignal("routine", WEEKDAY),
    "own_on_weekday": NextSignal("routine", WEEKDAY),
    # Their own moves from the last place to this one.
    "own_next": NextSignal("sequence"),
    "own_next_lately": NextSignal("sequence"),
    # Their moves to here after the same last two places.
    "own_next_of_two": NextSignal("sequence"),
    "own_soon_after": NextSignal("sequence"),
    # Their moves to here from any check-in at about the last one's time of day.
    "own_next_by_clock": NextSignal("sequence"),
    # Their moves to here after about as long as now: from the last place, and from anywhere.
    "own_next_by_gap": NextSignal("sequence", TIME),
    "own_after_gap": NextSignal("sequence", TIME),
    "others_next": NextSignal("followers"),
    # Other people's visits here within a few steps and hours of the last place, either way.
    "others_outing": NextSignal("followers"),
    # The same, for the few places before the last.
    "others_outing_before": NextSignal("followers"),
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
    # The part of the place's check-ins after which the same user checked in here again at once.
    "stays": NextSignal("popularity"),
    "trend": NextSignal("recency"),
    "newcomers": NextSignal("recency"),
    "buzz": NextSignal("recency", TIME),
    "days_unvisited": NextSignal("recency", TIME),
    "hour": NextSignal("hourly", HOUR),
    "hour_after_last": NextSignal("hourly"),
    "day": NextSignal("hourly", WEEKDAY),
    "tenmf": NextSignal("collaborative"),
    "ease": NextSignal("collaborative"),
    # The rest are the same for all of a query's places, so they act only through crosses.
    "gap": NextSignal("user", TIME),
    "query_hour": NextSignal("user", HOUR),
    "weekend": NextSignal("user", WEEKDAY),
    "last_hour": NextSignal("user"),
    "last_gap": NextSignal("user"),
    "last_visits": NextSignal("user"),
    "checkins": NextSignal("user"),
    # The part of their check-ins that were first visits.
    "exploring": NextSignal("user"),
    "staying": NextSignal("user"),
    # 1 if the query gives a position that is not that of a fresh check-in.
    "moved": NextSignal("user"),
}
COLUMNS = tuple(SIGNALS)
NEEDS = np.array([signal.needs for signal in SIGNALS.values()])
RECORD = np.dtype([(name, np.float32) for name in SIGNALS])

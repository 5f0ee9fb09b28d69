"""The signals that the ranker sees. A saved model names its own, so a meaning must never change.

A user's events at one time are a basket, and "the last basket" is their latest. Times are in
units of a hundredth of the span of the fit's log, so that the same signals suit a week of clicks
and ten years of orders. A signal that cannot be known is NaN.
"""

import numpy as np

# Each signal's group. A reason tells of the groups that raised a score most.
SIGNALS = {
    # The first stage.
    "fm": "taste",  # The FM's score, less its mean over popular items.
    "fm_of_last": "taste",  # The same for the last item alone.
    "links": "taste",  # EASE's links from the history, with older baskets faded.
    "links_of_all": "taste",
    "links_of_last": "taste",
    "links_lately": "taste",  # Faded by time.
    "best_link": "taste",
    # What other users did around their events at the items of this user's last basket.
    "next": "sequence",
    "previous": "sequence",
    "soon_after": "sequence",
    "soon_before": "sequence",
    "same_basket": "sequence",
    "next_cosine": "sequence",  # A cosine also divides by the root of the candidate's popularity.
    "near_last_cosine": "sequence",
    # The same for the basket before the last, for earlier ones, and for all of them.
    "next_but_one": "sequence",
    "near_second": "sequence",
    "after_older": "sequence",
    "near_older": "sequence",
    "near": "sequence",
    "near_cosine": "sequence",
    # The same, weighing each of those events by how much its surroundings resemble this history.
    "next_in_context": "sequence",
    "near_in_context": "sequence",
    # The user's own events at the item.
    "own_count": "repeat",
    "own_share": "repeat",  # Of their baskets.
    "own_purchases": "repeat",  # Those that were more than views.
    "own_strength": "repeat",
    "own_last_baskets": "repeat",  # The count, faded by the number of baskets since.
    "own_short_term": "repeat",  # The count, faded by time.
    "own_long_term": "repeat",
    "baskets_since": "repeat",
    "time_since": "repeat",
    "overdue": "repeat",  # The time since, over the usual time between their events at it.
    # Everyone's events at the item.
    "user_share": "popularity",
    "repeat_rate": "popularity",  # Events for each of its users.
    "stay_rate": "popularity",  # How often a user's next event is at the same item.
    "purchase_rate": "popularity",
    "trend_0": "trend",  # Its share of recent events, over ever longer times.
    "trend_1": "trend",
    "trend_2": "trend",
    "trend_3": "trend",
    "newcomer_trend": "trend",  # Its share of the first baskets of recent users.
    "rise": "trend",  # A recent share over a longer one.
    "long_rise": "trend",
    "idle_time": "trend",
    "season": "season",  # Its share of the coming four weeks in earlier years.
    # The same for all of a query's candidates, so they act through crosses alone.
    "n_baskets": "user",
    "n_items": "user",
    "novelty": "user",  # The share of their events that were at an item new to them.
    "last_basket_size": "user",
    "last_item_share": "user",
    "last_item_stay_rate": "user",
    "time_away": "user",
}
SIGNAL_NAMES = list(SIGNALS)
SIGNAL_RECORD = np.dtype([(name, np.float32) for name in SIGNALS])

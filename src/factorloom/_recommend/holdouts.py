"""Which events are held out of a fit, for items and places alike.

Each function takes plain arrays with one value for each event. It returns a mask that is true for
the held-out events.
"""

import numpy as np

from factorloom._search import holdout_cut

HELD_OUT_SHARE = 0.2


def after_global_cut(
    time: np.ndarray, share: float = HELD_OUT_SHARE, *, reference: np.ndarray | None = None
) -> np.ndarray:
    """Hold out the latest events, with one cut in time for all users.

    The cut leaves `share` of the `reference` times after it. These are all the times by default.
    Events with equal times stay together, and an event with no time is never held out.
    """
    if reference is None:
        reference = time[~np.isnan(time)]
    return time > holdout_cut(reference, share)


def latest_of_each_user(
    user: np.ndarray, time: np.ndarray, share: float = HELD_OUT_SHARE
) -> np.ndarray:
    """Hold out the latest `share` of each user's baskets, rounded up, but never their first.

    A basket is the events of one user with equal times. This split suits times that only put each
    user's events in order. An event with no time counts as its user's earliest.
    """
    _, time_rank = np.unique(np.nan_to_num(time, nan=-np.inf), return_inverse=True)
    basket_user, event_basket = _distinct_pairs(user, time_rank)
    position, n_baskets = _positions_within_users(basket_user)
    n_kept = np.maximum(n_baskets - np.ceil(np.round(share * n_baskets, 9)), 1)
    return (position >= n_kept)[event_basket]


def random_items_of_each_user(
    user: np.ndarray, item: np.ndarray, seed: int, share: float = HELD_OUT_SHARE
) -> np.ndarray:
    """Hold out all of a user's events at a random `share` of their items. One item always stays."""
    pair_user, event_pair = _distinct_pairs(user, item)
    position, n_items = _positions_within_users(pair_user)
    n_held = np.minimum(np.rint(share * n_items), n_items - 1)

    # Noise below 1 shuffles the pairs within each user, and keeps the users in order.
    noise = np.random.default_rng(seed).random(len(pair_user)) / 2
    shuffled = np.argsort(pair_user + noise)
    is_held = np.empty(len(pair_user), bool)
    is_held[shuffled] = position < n_held
    return is_held[event_pair]


def _distinct_pairs(user: np.ndarray, code: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the distinct (user, code) pairs. Return each pair's user, and each event's pair."""
    n_codes = int(code.max(initial=0)) + 1
    pairs, event_pair = np.unique(user.astype(np.int64) * n_codes + code, return_inverse=True)
    return pairs // n_codes, event_pair


def _positions_within_users(sorted_user: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each entry's position among its user's entries, and how many of those there are."""
    counts = np.bincount(sorted_user)
    starts = np.cumsum(counts) - counts
    return np.arange(len(sorted_user)) - starts[sorted_user], counts[sorted_user]

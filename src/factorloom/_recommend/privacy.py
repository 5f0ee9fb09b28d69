"""The one privacy rule, for items and places alike.

What too few people have had is private, because anything that a model learns about it is learned from those people.
A private item's events shape no other person's list. A private place is also hidden, since its position is a secret.
"""

import numpy as np

MIN_USERS = 2


def is_shared(
    n_users: np.ndarray,
    min_users: int = MIN_USERS,
    *,
    public: np.ndarray | bool = False,
    personal: np.ndarray | bool = False,
) -> np.ndarray:
    """Whether each item is shared, and so not private.

    Args:
        n_users: How many different people have had each item.
        min_users: The fewest that make an item shared.
        public: The items that the catalogue declares to be shared.
        personal: The items, such as homes, that no number of users makes shared.
    """
    has_enough_users = n_users >= min_users
    return public | (has_enough_users & np.logical_not(personal))

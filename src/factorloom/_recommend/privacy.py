"""The privacy rule, which is the same for items and places.

An item that too few people have had is private, because all that a model learns about it describes
those people. The events at a private item shape nobody else's list. A private place is also hidden
from others, since its position is a secret.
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
    """Return whether each item is shared, which means not private.

    Args:
        n_users: How many different people have had each item.
        min_users: The fewest that make an item shared.
        public: The items that the catalogue declares to be shared.
        personal: The items, such as homes, that no number of users makes shared.
    """
    has_enough_users = n_users >= min_users
    return public | (has_enough_users & np.logical_not(personal))

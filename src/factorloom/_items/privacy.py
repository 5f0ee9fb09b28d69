"""The privacy rule for items: a model learns nothing from an item that one user alone likes."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from factorloom._items.data.dataset import ItemData
from factorloom._items.data.events import EventLog
from factorloom._recommend.privacy import is_shared


def shared_popularity(log: EventLog) -> np.ndarray:
    """The number of users who like each item. A private item has 0, like one with no events."""
    return log.popularity * is_shared(log.popularity)


def private_items(log: EventLog) -> np.ndarray:
    """Whether each item is liked, but by too few users."""
    return (log.popularity > 0) & ~is_shared(log.popularity)


def shared_data(data: ItemData) -> ItemData:
    """Return the data that a model may learn from, in which nobody likes a private item."""
    is_private = private_items(data.log)
    if not is_private.any():
        return data
    weight = np.where(is_private[data.log.item], np.float32(0), data.log.weight)
    return replace(data, log=replace(data.log, weight=weight))


def shared_user_features(data: ItemData) -> np.ndarray:
    """Return whether enough users have each feature. If not, it would tell one person's taste."""
    active_users = np.flatnonzero(np.diff(data.log.likes.starts))
    features = data.users.features[active_users]
    return is_shared(np.bincount(features.indices, minlength=features.shape[1]))


def shared_context_features(log: EventLog) -> np.ndarray:
    """The same for the features of the events' context, which only a fit has."""
    assert log.context is not None
    liked = np.flatnonzero(log.weight > 0)
    events_of_users = csr_array(
        (np.ones(len(liked)), (log.user[liked], liked)), (log.shape[0], len(log))
    )
    features_of_users = events_of_users @ log.context
    return is_shared(np.bincount(features_of_users.indices, minlength=log.context.shape[1]))

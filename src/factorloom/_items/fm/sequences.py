"""The FM's training data: what each user liked, in order, and the features to learn."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.fm.machine import ItemFM
from factorloom._runtime.arrays import starts_of


class Sequences(NamedTuple):
    """Features are numbered as the rows of the FM's one table. A row starts with the id's."""

    starts: np.ndarray  # Where each user's events start.
    items: np.ndarray
    importance: np.ndarray  # Each event's weight in the loss.
    timed: bool
    user_rows: csr_array
    item_rows: csr_array
    context_rows: csr_array | None  # One row for each event.
    first_history_feature: int


def sequences_of(data: ItemData) -> Sequences:
    """With a context, each liked event is a target. Without one, each liked item is."""
    log = data.log
    sizes = ItemFM.sizes(data)
    bounds = starts_of(np.array(list(sizes.values()))).tolist()
    first_feature = dict(zip(sizes, bounds, strict=False))
    n_features = bounds[-1]

    starts, items, importance = log.likes
    context_rows = None
    if log.context is not None:
        liked = log.take(np.flatnonzero(log.weight))
        starts = starts_of(np.bincount(liked.user, minlength=log.shape[0]))
        items = liked.item
        importance = liked.strength(liked.weight)
        values = data.context.values(liked.context)
        context_rows = _shifted(values, first_feature["context"], n_features)
    return Sequences(
        starts=starts,
        items=items,
        importance=importance,
        timed=log.time is not None,
        user_rows=_shifted(_id_and_features(data.users), first_feature["users"], n_features),
        item_rows=_shifted(_id_and_features(data.items), first_feature["items"], n_features),
        context_rows=context_rows,
        first_history_feature=first_feature["histories"],
    )


def _id_and_features(side: Side) -> csr_array:
    ids = eye_array(len(side), dtype=np.float32, format="csr")
    return hstack([ids, side.coder.values(side.features)], "csr", np.float32)


def _shifted(rows: csr_array, first_feature: int, n_features: int) -> csr_array:
    columns = rows.indices + first_feature
    return csr_array((rows.data, columns, rows.indptr), (rows.shape[0], n_features))

"""Bringing a model up to date with added or removed events, with no training."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from factorloom._items import links as ease
from factorloom._items.data.dataset import ItemData
from factorloom._items.fm.machine import ItemFM
from factorloom._items.model import ItemModel
from factorloom._items.privacy import private_items, shared_data, shared_popularity
from factorloom._recommend.query.sparse import shares_of_rows, with_values
from factorloom._runtime.threads import Workers


def with_data(
    model: ItemModel,
    data: ItemData,
    touched: np.ndarray,
    parts: Collection[str],
    threads: int | None,
) -> ItemModel:
    """Return the model for `data`, which extends its own with news of the `touched` items."""
    machine = model.machine.grown(data)
    popularity_before = np.pad(model.popularity, (0, len(data.items) - len(model.popularity)))
    popularity = shared_popularity(data.log)
    shared = shared_data(data)
    with Workers(threads) as workers:
        weights, _ = ease.regress(shared, touched, model.settings, workers)
        # An item that has just become shared can now be a source of links to its neighbours.
        newly_shared = np.flatnonzero((popularity_before == 0) & (popularity > 0))
        neighbours = np.setdiff1d(weights[:, newly_shared].nonzero()[0], touched)
        if "links" in parts and len(neighbours):
            weights = weights + ease.regress(shared, neighbours, model.settings, workers).weights
            touched = np.union1d(touched, neighbours)
    if "machine" in parts:
        machine = _folded_in(machine, data, weights, popularity_before, popularity)
    else:
        machine = ItemFM.tie_breaker(shared)
    if "links" not in parts:
        return ItemModel.of(data, machine, None, model.settings)
    return _relinked(model, data, machine, touched, weights)


def without_users(
    model: ItemModel, gone: np.ndarray, parts: Collection[str], threads: int | None
) -> ItemModel:
    """Remove the users for whom `gone` is true, and remake the links to their items."""
    data = model.data
    their_items = np.unique(data.log.item[gone[data.log.user]])
    data = replace(data, users=data.users.without(gone), log=data.log.without_users(gone))
    model = replace(model, data=data, machine=model.machine.without_users(gone))
    return _unlearned(model, their_items, parts, threads)


def without_private_items(model: ItemModel, parts: Collection[str]) -> ItemModel:
    """Upgrade a model from format 2, which learned from every item."""
    return _unlearned(model, np.flatnonzero(private_items(model.data.log)), parts, None)


def _unlearned(
    model: ItemModel, items: np.ndarray, parts: Collection[str], threads: int | None
) -> ItemModel:
    """Remake the links to these items, and drop what was learned of anything now private."""
    shared = shared_data(model.data)
    machine = (
        model.machine.without_private(shared) if "machine" in parts else ItemFM.tie_breaker(shared)
    )
    if "links" not in parts or not len(items):
        return replace(model, machine=machine)
    with Workers(threads) as workers:
        weights, _ = ease.regress(shared, items, model.settings, workers)
    return _relinked(model, model.data, machine, items, weights)


def _relinked(
    model: ItemModel, data: ItemData, machine: ItemFM, targets: np.ndarray, weights: csr_array
) -> ItemModel:
    """Replace the links to the `targets`, and drop those from items that are not shared."""
    popularity = shared_popularity(data.log)
    old = model.links.copy()
    old.resize(weights.shape)
    from_shared = np.repeat(popularity > 0, np.diff(old.indptr))
    is_kept = from_shared & ~np.isin(old.indices, targets)
    kept = with_values(old, old.data * is_kept)
    fresh = ease.shaped(weights, popularity, model.settings)
    unit = model.settings.link_unit
    if fresh.nnz > old.nnz:  # The earlier links were too few to set the scale by.
        return ItemModel.with_links(data, machine, kept * unit + fresh, model.settings)
    return replace(
        model, data=data, machine=machine, links=kept + with_values(fresh, fresh.data / (unit or 1))
    )


def _folded_in(
    machine: ItemFM,
    data: ItemData,
    weights: csr_array,
    popularity_before: np.ndarray,
    popularity: np.ndarray,
) -> ItemFM:
    """Move each item that has gained users towards the mean of its neighbours.

    It moves by the share of its users that are new. A softmax makes an item's weight follow the
    log of its popularity, so that part of the weight is set aside and added back.
    """
    grown = np.flatnonzero(popularity > popularity_before)
    if not len(grown):
        return machine
    was_learned = popularity_before > 0
    incoming = weights.T.tocsr()[grown]
    neighbours = shares_of_rows(
        with_values(incoming, incoming.data * was_learned[incoming.indices])
    )
    has_neighbours = neighbours.sum(axis=1) > 0
    new_share = 1 - popularity_before[grown] / popularity[grown]
    step = (new_share * has_neighbours).astype(np.float32)[:, None]

    vectors = machine.item_vectors(data)
    moves = step * (neighbours @ vectors - vectors[grown])
    log_before = np.log(np.maximum(popularity_before, 1))
    blended_log = log_before[grown] + step[:, 0] * (neighbours @ log_before - log_before[grown])
    moves[:, -1] += np.log(popularity[grown]) - blended_log

    items, histories = machine.items.copy(), machine.histories.copy()
    items[grown] += moves
    histories[grown] += step * (neighbours @ histories - histories[grown])
    return replace(machine, items=items, histories=histories)

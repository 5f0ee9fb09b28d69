"""Estimate the size of an item model without fitting it."""

from typing import Any

from factorloom._items.data.dataset import ItemData
from factorloom._items.fm.machine import ItemFM
from factorloom._items.links import MOST_LINKS
from factorloom._items.settings import FirstStageSettings

_BYTES_PER_WEIGHT = 4
_BYTES_PER_LINK = 8


def preview(data: ItemData) -> dict[str, Any]:
    """Describe the data, with the size of the default FM and the greatest size of EASE's links."""
    n_items = len(data.items)
    n_weights = (FirstStageSettings.n_factors + 1) * sum(ItemFM.sizes(data).values())
    links_per_item = min(2 * FirstStageSettings.neighbours, n_items)
    n_links = min(n_items * links_per_item, MOST_LINKS)
    models = [
        {"model": "fm", "megabytes": _BYTES_PER_WEIGHT * n_weights / 1e6},
        {"model": "ease", "megabytes": _BYTES_PER_LINK * n_links / 1e6},
    ]
    return data.describe() | {"has_times": data.log.time is not None, "models": models}

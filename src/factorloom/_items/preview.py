"""What a fit to some events will need, without fitting."""

from typing import Any

from factorloom._items.data.dataset import ItemData
from factorloom._items.fit import DEFAULTS
from factorloom._items.fm.machine import Machine
from factorloom._items.links import MOST_LINKS


def preview(data: ItemData) -> dict[str, Any]:
    """The data, and the size of the default model's vectors and, at most, of its links."""
    factors = int(DEFAULTS["n_factors"])
    links = min(len(data.items) * min(2 * int(DEFAULTS["neighbours"]), len(data.items)), MOST_LINKS)
    sizes = {"fm": 4 * (factors + 1) * sum(Machine.sizes(data)), "ease": 8 * links}
    models = [{"model": name, "megabytes": size / 1e6} for name, size in sizes.items()]
    return data.describe() | {"has_times": data.log.time is not None, "models": models}

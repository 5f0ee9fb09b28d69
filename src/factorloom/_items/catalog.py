"""The catalogue of an item model, whose users may have events that its first stage lacks."""

import numpy as np

from factorloom._items.model import ItemModel
from factorloom._items.options import ITEMS
from factorloom._items.ranker.counts import ItemCounts
from factorloom._recommend.catalog import Catalog
from factorloom._recommend.ids import IdMap, TextColumn


class ItemCatalog(Catalog):
    def __init__(self, model: ItemModel) -> None:
        users = model.data.users
        items = model.data.items
        names = TextColumn(items.names, len(items))
        super().__init__(ITEMS, IdMap(users.ids), IdMap(items.ids), names, model.counts)
        self._n_fitted_events = len(model.data.log)
        self.live_counts: ItemCounts | None = None  # Once there are any, they have every event.

    def label(self, item: int) -> str:
        """Return an item's name, or else its id."""
        return str(self.names[item] or self.items[item])

    def n_seen(self) -> np.ndarray:
        n_seen = super().n_seen()
        if self.live_counts is None:
            return n_seen
        n_seen = np.pad(n_seen, (0, len(self.users) - len(n_seen)))
        later = self.live_counts.tables.events[self._n_fitted_events : self.live_counts.n_events]
        for user in np.unique(later["user"]).tolist():
            n_seen[user] = len(self._event_counts(user)[0])
        return n_seen

    def _event_counts(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        if self.live_counts is None:
            return super()._event_counts(user)
        events = self.live_counts.history(user)
        return np.unique(events["item"][events["is_purchase"]], return_counts=True)

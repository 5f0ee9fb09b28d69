"""An item model that is ready to answer."""

from typing import Any

from factorloom._items.options import ITEMS
from factorloom._items.recommender import ItemRecommender
from factorloom._server.recommender_schemas import ITEM_BODIES
from factorloom._server.served_recommender import ServedRecommender


class ServedItems(ServedRecommender):
    kind = ITEMS
    bodies = ITEM_BODIES

    def __init__(self, recommender: ItemRecommender, version: str) -> None:
        super().__init__(recommender, version)
        item = self._listable["item"][0]
        example: dict[str, Any] = {"history": [item]}
        if len(self._users):
            example = {"user": self._users.min()}
        self.details["example"] = example

        # These calls build the model's indexes now, and not during a request.
        recommender.recommend(**example, explain=True)
        recommender.similar_items(item)
        recommender.together(item)

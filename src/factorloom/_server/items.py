"""An item model that is ready to answer."""

from typing import Any

from factorloom._items.live import live_items
from factorloom._items.options import ITEMS
from factorloom._items.recommender import ItemRecommender
from factorloom._recommend.live.model import LiveModel
from factorloom._recommend.recommender import fitted_of
from factorloom._server.directory import Directory
from factorloom._server.recommender_schemas import ITEM_BODIES
from factorloom._server.served_recommender import ServedRecommender


class ServedItems(ServedRecommender):
    kind = ITEMS
    bodies = ITEM_BODIES

    def __init__(self, recommender: ItemRecommender, version: str) -> None:
        super().__init__(recommender, version)
        # These calls build the model's indexes now, and not during a request.
        item = self.directory.items["item"][0]
        recommender.recommend(**self._own_details(self.directory)["example"], explain=True)
        recommender.similar_items(item)
        recommender.together(item)

    def _make_live(self) -> LiveModel:
        return live_items(fitted_of(self.recommender))

    def _own_details(self, directory: Directory) -> dict[str, Any]:
        fitted = fitted_of(self.recommender)
        example: dict[str, Any] = {"history": [directory.items["item"][0]]}
        if len(directory.users):
            example = {"user": directory.users.min()}
        title = "Trending" if fitted.popular_reason == "popular now" else "Popular"
        return {
            "explains": True,
            "uses": ["recent"],
            "popular": {"title": title, "uses": []},
            "together": "Bought together" if "order" in fitted.fit_columns else "Chosen together",
            "example": example,
        }

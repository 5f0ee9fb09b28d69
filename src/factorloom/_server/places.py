"""A place model that is ready to answer, with what the page offers and draws for it."""

from typing import Any

import polars as pl

from factorloom._poi.live_model import LivePlaceModel
from factorloom._poi.options import PLACES
from factorloom._poi.recommender import Recommender
from factorloom._recommend.live.model import LiveModel
from factorloom._recommend.recommender import fitted_of
from factorloom._server.directory import Directory
from factorloom._server.recommender_schemas import PLACE_BODIES
from factorloom._server.served_recommender import ServedRecommender
from factorloom.errors import InputError

_MOST_POSITIONS = 4000


class ServedPlaces(ServedRecommender):
    kind = PLACES
    bodies = PLACE_BODIES

    def __init__(self, recommender: Recommender, version: str) -> None:
        super().__init__(recommender, version)
        # These calls build the model's indexes now, and not during a request.
        busiest_user = self.directory.users[0]
        for hour in range(24):
            recommender.recommend(busiest_user, hour=hour)
        recommender.recommend(busiest_user, at="now", include_seen=True)

        self._explains = _can_explain(recommender, busiest_user)
        self._uses = _find_uses(recommender, self.directory)

    def _make_live(self) -> LiveModel:
        return LivePlaceModel(fitted_of(self.recommender))

    def _own_details(self, directory: Directory) -> dict[str, Any]:
        has_days = fitted_of(self.recommender).catalog.visits.weekday is not None
        return {
            "explains": self._explains,
            "uses": self._uses,
            "popular": {"title": "Popular", "uses": ["hour", "weekday"] if has_days else ["hour"]},
            "positions": _sample_of_positions(directory.items),
            "example": {"user": directory.users[len(directory.users) // 4], "hour": 19},
        }


def _can_explain(recommender: Recommender, user: str) -> bool:
    try:
        recommender.recommend(user, hour=12, explain=True)
    except InputError:
        return False
    return True


def _find_uses(recommender: Recommender, directory: Directory) -> list[str]:
    """Return the parts of a query that can change a list. Each is tried, so any model can say."""
    trials: dict[str, list[Any]] = {"hour": [3, 13, 19], "weekday": ["Monday", "Saturday"]}
    if "lat" in directory.items:
        positions = directory.items.select("lat", "lon").drop_nulls().sort("lat")
        trials["here"] = positions.head(1).rows() + positions.tail(1).rows()
    # A last visit may matter only if others have gone on from it, so these places are popular.
    trials["recent"] = [[place] for place in recommender.recommend(history=[], k=3)["place"]]
    users = directory.users.gather([0, len(directory.users) // 4])

    def changes_list(user: str, option: str) -> bool:
        queries = [{"hour": 19, option: value} for value in trials[option]]
        lists = [recommender.recommend(user, k=20, include_seen=True, **one) for one in queries]
        return len({tuple(listed["score"]) for listed in lists}) > 1

    return [option for option in trials if any(changes_list(user, option) for user in users)]


def _sample_of_positions(places: pl.DataFrame) -> list[list[float]]:
    if "lat" not in places:
        return []
    positions = places.select("lat", "lon").drop_nulls().to_numpy()
    step = 1 + len(positions) // _MOST_POSITIONS
    return positions[::step].round(5).tolist()

"""A place model that is ready to answer, with what the page draws of it."""

import polars as pl

from factorloom._poi.options import PLACES
from factorloom._poi.recommender import Recommender
from factorloom._server.recommender_schemas import PLACE_BODIES
from factorloom._server.served_recommender import ServedRecommender
from factorloom.errors import InputError

_MOST_POSITIONS = 4000
_MOST_CATEGORIES = 500


class ServedPlaces(ServedRecommender):
    kind = PLACES
    bodies = PLACE_BODIES

    def __init__(self, recommender: Recommender, version: str) -> None:
        super().__init__(recommender, version)
        # These calls build the model's indexes now, and not during a request.
        busiest_user = self._users[0]
        for hour in range(24):
            recommender.recommend(busiest_user, hour=hour)
        recommender.recommend(busiest_user, at="now", include_seen=True)

        self.details |= {
            "explains": _can_explain(recommender, busiest_user),
            "positions": _sample_of_positions(self._listable),
            "categories": _commonest_categories(self._listable),
            "example": {"user": self._users[len(self._users) // 4], "hour": 19},
        }


def _can_explain(recommender: Recommender, user: str) -> bool:
    try:
        recommender.recommend(user, hour=12, explain=True)
    except InputError:
        return False
    return True


def _sample_of_positions(places: pl.DataFrame) -> list[list[float]]:
    if "lat" not in places:
        return []
    positions = places.select("lat", "lon").drop_nulls().to_numpy()
    step = 1 + len(positions) // _MOST_POSITIONS
    return positions[::step].round(5).tolist()


def _commonest_categories(places: pl.DataFrame) -> list[str]:
    if "category" not in places:
        return []
    counted = places["category"].drop_nulls().value_counts(sort=True)
    return sorted(counted["category"].head(_MOST_CATEGORIES))

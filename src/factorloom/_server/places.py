"""A place model that is ready to answer, with what the page shows of it."""

from typing import Any

import polars as pl

from factorloom._poi.recommender import Recommender
from factorloom._server.replies import starting_with
from factorloom.errors import InputError

_DOTS_SHOWN, _CATEGORIES_SHOWN = 4000, 500


class ServedPlaces:
    def __init__(self, recommender: Recommender, version: str) -> None:
        self.version = version
        self.recommender = recommender.set_params(threads=1)  # Requests already run side by side.
        self._users = recommender.users().sort("places", descending=True, maintain_order=True)[
            "user"
        ]
        for hour in range(24):
            recommender.recommend(self._users[0], hour=hour)
        recommender.recommend(self._users[0], at="now", include_visited=True)
        explains = True
        try:
            recommender.recommend(self._users[0], hour=12, explain=True)
        except InputError:
            explains = False
        places = recommender.places()
        kinds = places.get_column(
            "category", default=pl.Series("category", [], pl.String)
        ).drop_nulls()
        located = places.select(pl.col("^(lat|lon)$")).drop_nulls().to_numpy()
        self.summary = recommender.describe() | {"version": version}
        dots = located[:: 1 + len(located) // _DOTS_SHOWN].round(5).tolist()
        self.details = self.summary | {
            "explains": explains,
            "positions": dots,
            "categories": sorted(kinds.value_counts(sort=True)["category"][:_CATEGORIES_SHOWN]),
            "example": {"user": self._users[len(self._users) // 4], "hour": 19},
        }

    def users(self, prefix: str) -> list[str]:
        """Some users whose ids begin so, those with the most places first."""
        return starting_with(self._users, prefix)


def records(table: pl.DataFrame) -> list[dict[str, Any]]:
    return table.fill_nan(None).to_dicts()

"""A recommender of either kind, ready to answer requests."""

from typing import Any, ClassVar

import polars as pl
from pydantic import BaseModel

from factorloom._recommend.options import RecommenderKind
from factorloom._recommend.recommender import BaseRecommender
from factorloom._server.recommender_schemas import MAX_LISTED, RecommenderBodies
from factorloom._tables import text_of
from factorloom.errors import InputError

_MOST_SUGGESTED = 50


class ServedRecommender:
    """A subclass warms the model up, and adds to `details` what the page needs."""

    kind: ClassVar[RecommenderKind]
    bodies: ClassVar[RecommenderBodies]

    def __init__(self, recommender: BaseRecommender[Any], version: str) -> None:
        self.version = version
        self.recommender = recommender.set_params(threads=1)  # Requests already run side by side.
        self.summary = recommender.describe() | {"version": version}
        self.details = dict(self.summary)

        noun = self.kind.noun
        users = recommender.users().sort(f"{noun}s", descending=True, maintain_order=True)
        self._users = users["user"]
        # Sorted, as the model's own order may follow the log, where a person's items lie together.
        self._listable = recommender.items().sort(noun)

    def recommend(self, body: BaseModel) -> pl.DataFrame:
        """Return the list for one query, or the lists for the body's `queries`."""
        arguments = body.model_dump(exclude_none=True)
        if "queries" not in arguments:
            return self.recommender.recommend(**arguments)
        clashes = sorted(self.kind.query.names() & arguments.keys())
        if clashes:
            raise InputError(f"queries gives the users and contexts; drop {', '.join(clashes)}")
        if len(arguments["queries"]) * arguments["k"] > MAX_LISTED:
            limit = f"{MAX_LISTED:,} {self.kind.noun}s"
            raise InputError(f"queries times k is more than the limit of {limit}")
        return self.recommender.recommend_batch(**arguments)

    def find_users(self, prefix: str) -> list[str]:
        """Return some users whose ids begin with `prefix`, the most active first."""
        matches = self._users.str.starts_with(text_of(prefix) or "")
        return self._users.filter(matches).head(_MOST_SUGGESTED).to_list()

    def find_items(self, text: str) -> pl.DataFrame:
        """Return the item whose id is this text, and then some whose names contain it."""
        text = text_of(text) or ""
        name = pl.col("name") if "name" in self._listable else pl.lit(None, pl.String)
        has_id = pl.col(self.kind.noun) == text
        has_text = name.str.to_lowercase().str.contains(text.lower(), literal=True)
        found = self._listable.select(self.kind.noun, name=name).filter(has_id | has_text)
        return found.sort(has_id, descending=True, maintain_order=True).head(_MOST_SUGGESTED)

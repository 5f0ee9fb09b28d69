"""A recommender of either kind, ready to answer requests."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import polars as pl
from pydantic import BaseModel

from factorloom._recommend.live.model import LiveModel
from factorloom._recommend.options import RecommenderKind
from factorloom._recommend.recommender import BaseRecommender
from factorloom._server.directory import Directory
from factorloom._server.recommender_schemas import MAX_LISTED, RecommenderBodies
from factorloom.errors import InputError


class ServedRecommender(ABC):
    """A subclass warms the model up, and says what the page needs to know of its kind."""

    kind: ClassVar[RecommenderKind]
    bodies: ClassVar[RecommenderBodies]

    def __init__(self, recommender: BaseRecommender[Any], version: str) -> None:
        self.version = version
        self.recommender = recommender.set_params(threads=1)  # Requests already run side by side.
        self.refresh()

    def refresh(self) -> None:
        """Forget all that was worked out from the model, which has changed."""
        self.directory = Directory(self.recommender)

    @cached_property
    def live(self) -> LiveModel:
        """The model as a store feeds it."""
        return self._make_live()

    @property
    def summary(self) -> dict[str, Any]:
        return self.directory.description | {"version": self.version}

    @property
    def details(self) -> dict[str, Any]:
        """The summary, with an example request and what the page offers and draws."""
        directory = self.directory
        return self.summary | self._own_details(directory) | {"rule_columns": directory.columns}

    @abstractmethod
    def _make_live(self) -> LiveModel: ...

    @abstractmethod
    def _own_details(self, directory: Directory) -> dict[str, Any]: ...

    def recommend(self, body: BaseModel) -> pl.DataFrame:
        """Return the list for one query, or the lists for the body's `queries`."""
        arguments = body.model_dump(exclude_none=True)
        if "queries" not in arguments:
            return self.recommender.recommend(**arguments)
        clashes = sorted(self.kind.query.names() & arguments.keys())
        if clashes:
            raise InputError(f"queries gives the users and contexts; drop {', '.join(clashes)}")
        if len(arguments["queries"]) * (arguments["k"] + arguments["skip"]) > MAX_LISTED:
            limit = f"{MAX_LISTED:,} {self.kind.noun}s"
            raise InputError(f"queries times k is more than the limit of {limit}")
        return self.recommender.recommend_batch(**arguments)

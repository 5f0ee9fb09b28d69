"""A fitted item model: how it answers, how it changes, and its form in a model file."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from factorloom._items import updates
from factorloom._items.data.merging import extend_data
from factorloom._items.model import ItemModel
from factorloom._items.options import ITEMS
from factorloom._items.params import PARTS, SETTINGS_OF, ItemSettings
from factorloom._items.queries import ItemQueries
from factorloom._recommend.catalog import Catalog
from factorloom._recommend.fitted import FittedRecommender
from factorloom._recommend.ids import IdMap, TextColumn
from factorloom._recommend.privacy import MIN_USERS
from factorloom._recommend.query.model import best_items
from factorloom._recommend.query.ranking import Eligible, Ranking
from factorloom._runtime.run import Run
from factorloom._storage import HAS_PRIVATE_ITEMS, Contents
from factorloom._tables import ReadOptions


class FittedItems(FittedRecommender[ItemQueries]):
    popular_reason = "popular"

    model: ItemModel

    def __init__(
        self, model: ItemModel, params: dict[str, Any], validation: dict[str, Any]
    ) -> None:
        """`params` are the arguments of the fit that were not at their defaults."""
        super().__init__()
        self.params = params
        self.validation = validation
        self.name = params.get("model", ItemSettings.model)
        self._set_model(model)

    def _set_model(self, model: ItemModel) -> None:
        users = model.data.users
        items = model.data.items
        names = TextColumn(items.names, len(items))
        self.model = model
        self.catalog = Catalog(ITEMS, IdMap(users.ids), IdMap(items.ids), names, model.counts)

    @property
    def fit_columns(self) -> Mapping[str, str]:
        return self.model.data.roles

    def top(
        self, queries: ItemQueries, k: int, eligible: Eligible, threads: int | None = None
    ) -> Ranking:
        return self.model.top(queries, k, eligible, threads)

    def top_popular(self, queries: ItemQueries, k: int, eligible: Eligible) -> Ranking:
        """List the most liked items or, for a query with a context, the FM's best in it."""
        ranking = Ranking.empty(len(queries), k)
        has_context = queries.given.any(axis=1)
        ranking.put(~has_context, best_items(self.model.popularity, k, eligible.allowed))
        if has_context.any():
            rows = np.flatnonzero(has_context)
            contexts, context_of_row = np.unique(queries.given[rows], axis=0, return_inverse=True)
            for number, context in enumerate(contexts):
                scores = self.model.item_vectors @ np.append(context, np.float32(1))
                alike = rows[context_of_row.ravel() == number]
                ranking.put(alike, best_items(scores, k, eligible.allowed))
        return ranking

    def reasons(self, queries: ItemQueries, ranking: Ranking, eligible: Eligible) -> list[str]:
        return self.model.reasons_for_lists(queries, ranking)

    def similarity(self, item: int) -> np.ndarray:
        return self.model.similarity(item)

    def update(
        self,
        events: Any,
        items: Any,
        users: Any,
        *,
        columns: Mapping[str, str],
        reading: ReadOptions,
        threads: int | None,
    ) -> None:
        """Add events, and new or changed items and users. It takes the write lock itself."""
        with self.lock.write_lock():
            data, touched = extend_data(self.model.data, events, items, users, columns, reading)
            self._set_model(updates.with_data(self.model, data, touched, PARTS[self.name], threads))

    def forget(self, users: np.ndarray, threads: int | None) -> None:
        is_removed = np.isin(np.arange(len(self.catalog.users)), users)
        self._set_model(updates.without_users(self.model, is_removed, PARTS[self.name], threads))

    def describe(self) -> dict[str, Any]:
        model = self.model
        settings = {}
        for needed_parts, names in SETTINGS_OF.items():
            if PARTS[self.name].issuperset(needed_parts):
                settings |= {name: model.settings[name] for name in names}
        description = {
            "model": self.name,
            **model.data.describe(),
            "links": model.links.nnz,
            "split": "random" if model.data.log.time is None else "future",
            "seed": self.params.get("random_state", Run.random_state),
            "settings": settings,
        }
        if self.validation:
            groups = self.validation.items()
            description["validation"] = [{"items": group, **figures} for group, figures in groups]
        return description

    def constructor_arguments(self) -> dict[str, Any]:
        return self.params

    def to_contents(self) -> Contents:
        contents = self.model.to_contents()
        contents.meta["params"] = self.params
        contents.meta["validation"] = self.validation
        contents.meta["min_users"] = MIN_USERS
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        model = ItemModel.from_contents(contents)
        fitted = cls(model, dict(meta["params"]), dict(meta["validation"]))
        if meta.get(HAS_PRIVATE_ITEMS):
            fitted._set_model(updates.without_private_items(model, PARTS[fitted.name]))
        return fitted

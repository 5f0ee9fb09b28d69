"""The public class of the item model."""

import contextlib
import inspect
import time
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._items.data.reading import read_tables
from factorloom._items.fit import fit_model
from factorloom._items.fitted import FittedItems
from factorloom._items.model import ItemModel
from factorloom._items.options import ITEMS, ItemQuery
from factorloom._items.params import ItemRoles, ItemSettings
from factorloom._items.request import ItemRequest, checked_columns
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.live.changes import read_for_fit, refuse_until
from factorloom._recommend.options import ListFilters, ListOptions, with_options
from factorloom._recommend.recommender import (
    BaseRecommender,
    column_names,
    fitted_of,
    read_options,
)
from factorloom._recommend.request import ColumnNames
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import showing
from factorloom._runtime.parameters import PYTHON
from factorloom._runtime.run import Run
from factorloom._runtime.wording import Message
from factorloom._storage import Contents
from factorloom.errors import InputError

_TABLES = ItemSettings, ItemRoles, Run
_ENTRIES = [entry for table in _TABLES for entry in table.entries(PYTHON)]
# An empty list or dict is shown as None.
_DEFAULTS = {entry.name: None if entry.default in ((), {}) else entry.default for entry in _ENTRIES}


class ItemRecommender(BaseRecommender[FittedItems]):
    """Recommends items from events, with features that cover new items and users.

    A table may be a pandas, Polars or Arrow frame, a dict of columns, or a path. Where a method
    takes `**reading`, those are `encoding`, `format`, `decimal`, `date_order`, `sheet` and
    `header`, for its files.

    Args:
    """

    __module__ = "factorloom"
    __doc__ = str(__doc__).rstrip() + "".join(
        f"\n        {entry.name}: {entry.about.documentation}" for entry in _ENTRIES
    )
    __signature__ = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in _DEFAULTS.items()
        ]
    )

    _kind = ITEMS
    _request_class = ItemRequest
    _fitted_class = FittedItems

    def __init__(self, **params: Any) -> None:
        unknown = params.keys() - _DEFAULTS.keys()
        if unknown:
            raise InputError(
                f"ItemRecommender has no parameter {min(unknown)}; it has {', '.join(_DEFAULTS)}"
            )
        for table in _TABLES:
            table.of(params)  # This refuses a bad value.
        self._params = _DEFAULTS | params

    def __repr__(self) -> str:
        changed = [
            f"{name}={value!r}" for name, value in self._params.items() if value != _DEFAULTS[name]
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._params = _DEFAULTS | state["_params"]  # An earlier release had fewer parameters.

    def fit(
        self,
        events: Any,
        items: Any = None,
        users: Any = None,
        *,
        store: PathLike | None = None,
        store_model: str | None = None,
        **reading: Any,
    ) -> Self:
        """Learn from a table of events, replacing any earlier fit.

        `items` and `users` are optional tables, each with an id and features. `store` is the file
        of `factorloom serve --store`, whose events, catalogue changes and deletions then count
        too. If it serves several item models, `store_model` names one.
        """
        settings = ItemSettings.of(self._params)
        roles = ItemRoles.of(self._params)
        run = Run.of(self._params)
        with showing(run.verbose):
            stored = None
            if store is not None:
                refuse_until(roles.until)
                stored = read_for_fit(store, ITEMS, store_model)
            data, columns = read_tables(events, items, users, roles, read_options(reading), stored)
            began = time.perf_counter()
            model, ranker, validation = fit_model(data, settings, run)
        params = settings.changed() | roles.changed() | {"random_state": run.random_state}
        fitted = FittedItems(model, ranker, params, validation)
        fitted.catalog.set_columns(columns)
        fitted.store_mark = None if stored is None else stored.mark
        self._finish_fit(fitted, {"seconds": time.perf_counter() - began})
        return self

    def update(
        self,
        events: Any = None,
        items: Any = None,
        users: Any = None,
        *,
        columns: ColumnNames | None = None,
        **reading: Any,
    ) -> Self:
        """Add events, and new or changed items and users, with no refit.

        If there is an error, nothing changes.
        """
        if events is None and items is None and users is None:
            raise InputError(
                Message("there is nothing to update with: give events, `items` or `users`")
            )
        with showing() if self._params["verbose"] else contextlib.nullcontext():
            fitted_of(self).update(
                events,
                items,
                users,
                columns=checked_columns(columns),
                reading=read_options(reading),
                threads=self._params["threads"],
            )
        return self

    @with_options(ITEMS, ItemQuery, ListOptions)
    def recommend(self, user: Any = None, k: int = 10, **options: Any) -> pl.DataFrame:
        """Return the best k items for one user, as a table: `user, rank, item, score`...

        An unknown user, or none, gets popular items, with `fallback` true.

        `allow`, `exclude`, `history` and `recent` each take a list of ids, or dicts, a table or a
        `Path` with an `item` column. The last two may have the other columns of an event too.
        """
        return super().recommend(user, k, **options)

    @with_options(ITEMS, ListOptions)
    def recommend_batch(
        self,
        queries: Any = None,
        k: int = 10,
        *,
        columns: ColumnNames | None = None,
        **options: Any,
    ) -> pl.DataFrame:
        """Return the lists of `recommend` for many queries, in order.

        `queries` is None for all users, a list of users, or a file or table with `user` and any
        context and time. With a `history` column of lists, or of `a|b` text, `user` is optional,
        and the result has the `query` number of each list. `columns` names the column of a role.
        """
        return super().recommend_batch(queries, k, columns=columns, **options)

    @with_options(ITEMS, ListFilters)
    def similar_items(self, item: Any, k: int = 10, **options: Any) -> pl.DataFrame:
        """Return the k items most like this one, as a table: `rank, item, score`..."""
        return super().similar_items(item, k, **options)

    @with_options(ITEMS, ListFilters)
    def together(self, items: Any, k: int = 10, **options: Any) -> pl.DataFrame:
        """Return up to k items that go into the same order as these: `rank, item, score`...

        These are complements, where `similar_items` gives substitutes. `items` is an id or a list
        of them, such as a cart. Only pairs that two or more users have had together count.
        """
        filters = ListOptions(**vars(ListFilters.pop_from(options)))
        with self._request(k, filters, read_options(options)) as request:
            assert isinstance(request, ItemRequest)
            return request.together_with(items)

    def item_embeddings(self) -> pl.DataFrame:
        """Return each `item` and its `vector`, whose product with a user's is the FM's score."""
        with self._reading() as fitted:
            model = fitted.current_model()
            _require_factors(model)
            vectors = pl.Series(model.item_vectors.copy())
            return pl.DataFrame({"item": model.data.items.ids, "vector": vectors})

    def user_embeddings(
        self, queries: Any = None, *, columns: ColumnNames | None = None, **reading: Any
    ) -> pl.DataFrame:
        """Return the `user` and `vector` of each query, given as for `recommend_batch`."""
        options = read_options(reading)
        with self._request(1, ListOptions(), options) as request:
            model = fitted_of(self).current_model()
            _require_factors(model)
            batch = request.read_batch(queries, column_names(columns), options)
            # The vector of an unknown user is that of their context alone.
            vectors = np.ones((len(batch.queries), model.machine.n_factors + 1), np.float32)
            vectors[:, :-1] = batch.queries.given
            is_known = batch.queries.user != UNKNOWN
            vectors[is_known] = model.query_vectors(batch.queries[is_known])
        return pl.DataFrame({"user": batch.user_ids, "vector": pl.Series(vectors)})


def item_recommender_from_contents(contents: Contents) -> ItemRecommender:
    return ItemRecommender._from_fitted(FittedItems.from_contents(contents))


def _require_factors(model: ItemModel) -> None:
    if not model.machine.n_factors:
        raise InputError(
            Message("this model has no FM, and so no embeddings; fit it without `model='ease'`")
        )

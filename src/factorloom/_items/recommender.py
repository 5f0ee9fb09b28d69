"""The public face of the item model."""

import inspect
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._items import updates
from factorloom._items.data.columns import listed_ids
from factorloom._items.data.reading import extended, read_data
from factorloom._items.fit import fit_model
from factorloom._items.model import ItemModel
from factorloom._items.params import PARTS, SETTINGS_OF, ItemRoles, ItemSettings
from factorloom._items.request import ItemCatalog, ItemRequest, read_queries
from factorloom._recommend.privacy import MIN_USERS
from factorloom._recommend.query.catalog import UNKNOWN
from factorloom._runtime.files import PathLike
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.parameters import PYTHON
from factorloom._runtime.run import Run
from factorloom._storage import Contents, forget_origin, save_model
from factorloom._tables import ReadOptions, text_of
from factorloom.errors import InputError

_TABLES = ItemSettings, ItemRoles, Run
_ENTRIES = [entry for table in _TABLES for entry in table.entries(PYTHON)]
_DEFAULTS = {entry.name: None if entry.default in ((), {}) else entry.default for entry in _ENTRIES}


@dataclass(frozen=True, eq=False)
class FittedItems:
    """All that a model file holds."""

    model: ItemModel
    params: dict[str, Any]  # Those of the fit that were not at their defaults.
    validation: dict[str, Any]
    catalog: ItemCatalog = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "catalog", ItemCatalog(self.model))

    @property
    def parts(self) -> set[str]:
        return _parts(self.params)

    def to_contents(self) -> Contents:
        contents = self.model.to_contents()
        contents.meta |= {
            "params": self.params,
            "validation": self.validation,
            "min_users": MIN_USERS,
        }
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        model = ItemModel.from_contents(contents)
        params = dict(contents.meta["params"])
        if "min_users" not in contents.meta:
            model = updates.without_private_items(model, _parts(params))
        return cls(model, params, dict(contents.meta["validation"]))


def _parts(params: Mapping[str, Any]) -> set[str]:
    return PARTS[params.get("model", _DEFAULTS["model"])]


class ItemRecommender:
    """Recommends items from events, with features that cover new items and users.

    Tables may be pandas, Polars or Arrow frames, dicts of columns, or paths. Where a method takes `**reading`, those
    are `encoding`, `format`, `decimal`, `date_order`, `sheet` and `header`, for its files.

    Args:
    """

    __module__ = "factorloom"
    __doc__ = str(__doc__).rstrip() + "".join(
        f"\n        {each.name}: {each.about.documentation}" for each in _ENTRIES
    )
    __signature__ = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value)
            for name, value in _DEFAULTS.items()
        ]
    )

    fit_info_: dict[str, Any]

    def __init__(self, **params: Any) -> None:
        if unknown := params.keys() - _DEFAULTS.keys():
            raise InputError(
                f"ItemRecommender has no parameter {min(unknown)}; it has {', '.join(_DEFAULTS)}"
            )
        for table in _TABLES:
            table.of(params)
        self._params: dict[str, Any] = _DEFAULTS | params
        # From a pickle come the two parts of a model file, which stay so until they are needed, as a fork requires.
        self._fitted: FittedItems | tuple[Any, Any] | None = None
        self._writing = (
            threading.RLock()
        )  # Queries need no lock, since a change replaces `_fitted` whole.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments, as scikit-learn's `clone` needs them. `describe` has the settings that a fit used."""
        return dict(self._params)

    def set_params(self, **params: Any) -> Self:
        """Change some arguments. All but `threads` and `verbose` wait for the next fit."""
        self._params = type(self)(**self._params | params)._params
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={value!r}" for name, value in self._params.items() if value != _DEFAULTS[name]
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_writing"}
        if isinstance(state["_fitted"], FittedItems):
            contents = state["_fitted"].to_contents()
            state["_fitted"] = (contents.meta, contents.arrays)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            state | {"_params": _DEFAULTS | state["_params"], "_writing": threading.RLock()}
        )

    @fork_safe
    def fit(self, events: Any, items: Any = None, users: Any = None, **reading: Any) -> Self:
        """Learn from a table of events, forgetting any earlier fit. `items` and `users` hold an id and features."""
        settings, roles, run = (
            ItemSettings.of(self._params),
            ItemRoles.of(self._params),
            Run.of(self._params),
        )
        with showing(run.verbose):
            data, began = (
                read_data(events, items, users, roles, _options(reading)),
                time.perf_counter(),
            )
            model, validation = fit_model(data, settings, run)
        params = settings.changed() | roles.changed() | {"random_state": run.random_state}
        with self._writing:
            self._fitted = FittedItems(model, params, validation)
            self.fit_info_ = {"seconds": time.perf_counter() - began}
            forget_origin(self)
        return self

    @fork_safe
    def recommend(
        self,
        user: Any = None,
        k: int = 10,
        *,
        history: Any = None,
        features: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        allow: Any = None,
        exclude: Any = None,
        include_seen: bool = False,
        explain: bool = False,
        **reading: Any,
    ) -> pl.DataFrame:
        """The best k items for one user, as a table that starts `user, rank, item, score`.

        An unknown user, or none, gets popular items, with `fallback` true.

        Args:
            user: The user's id.
            k: The list is shorter only if fewer items are eligible.
            history: Items that count for this list alone, after any stored events of the user, the latest last. Like
                `allow` and `exclude`, it is a list of ids, or a table or `Path` with an `item` column.
            features: Values for the columns of the user table, in place of any stored ones.
            context: Values for the context's columns.
            allow: List only these items.
            exclude: Never list these items.
            include_seen: Also list items that the user has had an event with.
            explain: Add a `reason` column.
            **reading: How files are read.
        """
        request = self._request(k, _options(reading), include_seen, explain).restricted(
            allow, exclude
        )
        return request.for_one(user, history, features, context)

    @fork_safe
    def recommend_batch(
        self,
        queries: Any = None,
        k: int = 10,
        *,
        allow: Any = None,
        exclude: Any = None,
        include_seen: bool = False,
        explain: bool = False,
        columns: Mapping[str, str] | None = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """The lists of `recommend`, in order: for every user, a list of users, or a table with `user` and a context."""
        options = _options(reading)
        request = self._request(k, options.for_side_files(), include_seen, explain).restricted(
            allow, exclude
        )
        return request.for_table(queries, _columns(columns), options)

    @fork_safe
    def similar_items(
        self, item: Any, k: int = 10, *, allow: Any = None, exclude: Any = None, **reading: Any
    ) -> pl.DataFrame:
        """The k items most like this one, as a table that starts `rank, item, score`."""
        return (
            self._request(k, _options(reading)).restricted(allow, exclude).similar_to(text_of(item))
        )

    @fork_safe
    def item_embeddings(self) -> pl.DataFrame:
        """Each `item` and its `vector`, whose inner product with a user's is the FM's score."""
        model = _with_factors(fitted_items(self).model)
        return pl.DataFrame(
            {"item": model.data.items.ids, "vector": pl.Series(model.item_vectors.copy())}
        )

    @fork_safe
    def user_embeddings(
        self, queries: Any = None, *, columns: Mapping[str, str] | None = None, **reading: Any
    ) -> pl.DataFrame:
        """The `user` and `vector` of each query, as `recommend_batch` takes them."""
        fitted = fitted_items(self)
        model = _with_factors(fitted.model)
        ids, asked, _ = read_queries(
            model, fitted.catalog, queries, _columns(columns), _options(reading)
        )
        vectors, known = np.c_[asked.given, np.ones(len(asked), np.float32)], asked.user != UNKNOWN
        vectors[known] = model.query_vectors(asked[known])
        return pl.DataFrame({"user": ids, "vector": pl.Series(vectors)})

    @fork_safe
    def update(
        self,
        events: Any = None,
        items: Any = None,
        users: Any = None,
        *,
        columns: Mapping[str, str] | None = None,
        **reading: Any,
    ) -> Self:
        """Take in more events, and new or changed items and users, with no refit. On an error nothing changes."""
        if events is None and items is None and users is None:
            raise InputError("there is nothing to update with: give events, `items` or `users`")
        with self._writing, showing(self._params["verbose"]):
            fitted = fitted_items(self)
            data, touched = extended(
                fitted.model.data, events, items, users, _columns(columns), _options(reading)
            )
            model = updates.with_data(
                fitted.model, data, touched, fitted.parts, self._params["threads"]
            )
            self._fitted = replace(fitted, model=model)
        return self

    @fork_safe
    def forget(self, user: Any, **reading: Any) -> Self:
        """Remove the id, events, features and vector of a user, or of a list or table of users."""
        with self._writing:
            fitted = fitted_items(self)
            ids = listed_ids(user, "user", _options(reading), fitted.model.data.roles)
            codes = fitted.catalog.user_codes(ids)
            if (codes == UNKNOWN).any():
                unknown = ids[int(codes.argmin())]
                raise InputError(
                    f"the model has not seen the user {unknown!r}, so nobody was forgotten"
                )
            gone = np.isin(np.arange(len(fitted.catalog.user_ids)), codes)
            model = updates.without_users(fitted.model, gone, fitted.parts, self._params["threads"])
            self._fitted = replace(fitted, model=model)
        return self

    @fork_safe
    def describe(self) -> dict[str, Any]:
        """What the model was fitted on, its settings, and its NDCG@10 on the hold-out that chose them."""
        fitted = fitted_items(self)
        model, params = fitted.model, _DEFAULTS | fitted.params
        about = {
            "kind": "items",
            "model": params["model"],
            **model.data.describe(),
            "links": model.links.nnz,
        }
        about |= {
            "split": "random" if model.data.log.time is None else "future",
            "seed": params["random_state"],
        }
        shown = [
            name
            for users, names in SETTINGS_OF.items()
            if fitted.parts.issuperset(users)
            for name in names
        ]
        about["settings"] = {name: model.settings[name] for name in shown}
        validation = [{"items": kind, **figures} for kind, figures in fitted.validation.items()]
        return about | ({"validation": validation} if validation else {})

    @fork_safe
    def save(self, path: PathLike) -> None:
        """Write the model as one file, which holds its events too. `factorloom.load` opens it."""
        with self._writing:
            save_model(self, path, "items", fitted_items(self).to_contents())

    def _request(
        self, k: int, options: ReadOptions, include_seen: bool = False, explain: bool = False
    ) -> ItemRequest:
        fitted, threads = fitted_items(self), self._params["threads"]
        return ItemRequest(
            fitted.model,
            fitted.catalog,
            k,
            None,
            bool(include_seen),
            bool(explain),
            threads,
            options,
        )


def fitted_items(recommender: ItemRecommender) -> FittedItems:
    if isinstance(recommender._fitted, tuple):
        with recommender._writing:
            if isinstance(recommender._fitted, tuple):
                recommender._fitted = FittedItems.from_contents(Contents(*recommender._fitted))
    if recommender._fitted is None:
        raise InputError("this recommender is not fitted yet; call fit first")
    return recommender._fitted


def item_recommender_from_contents(contents: Contents) -> ItemRecommender:
    fitted = FittedItems.from_contents(contents)
    recommender = ItemRecommender(**fitted.params)
    recommender._fitted = fitted
    return recommender


def _options(reading: Mapping[str, Any]) -> ReadOptions:
    if unknown := reading.keys() - {each.name for each in fields(ReadOptions)}:
        raise InputError(f"there is no argument called {min(unknown)}")
    return ReadOptions(**reading)


def _columns(columns: Mapping[str, str] | None) -> Mapping[str, str]:
    return ItemRoles.of({"columns": columns}).columns


def _with_factors(model: ItemModel) -> ItemModel:
    if not model.machine.n_factors:
        raise InputError(
            "this model has no FM, and so no embeddings; fit it without `model='ease'`"
        )
    return model

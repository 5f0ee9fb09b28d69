"""The base class of `ItemRecommender` and `Recommender`."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import polars as pl

from factorloom._recommend.fitted import FittedRecommender
from factorloom._recommend.ids import UNKNOWN
from factorloom._recommend.options import ListOptions, RecommenderKind
from factorloom._recommend.request import ColumnNames, Request
from factorloom._runtime.files import PathLike, locked
from factorloom._runtime.forks import ForkSafe
from factorloom._runtime.wording import Message
from factorloom._storage import forget_origin, from_pickle, save_model, to_pickle
from factorloom._tables import ReadOptions, text_of
from factorloom.errors import InputError

F = TypeVar("F", bound=FittedRecommender[Any])

_READING_ARGUMENTS = frozenset(field.name for field in fields(ReadOptions))
_UNPICKLING = threading.Lock()


class BaseRecommender(ForkSafe, Generic[F]):
    """Everything that does not depend on the kind of recommender.

    A subclass names its kind and its two helper classes, sets `_params` in its constructor, and
    adds `fit` and `update`. Any number of threads may query and change one recommender at once.
    """

    _kind: ClassVar[RecommenderKind]
    _request_class: ClassVar[type[Request[Any]]]
    _fitted_class: type[F]
    _runs_in_process = ("get_params", "set_params")

    fit_info_: dict[str, Any]
    _params: dict[str, Any]
    # A pickled model stays a tuple of plain values until it is needed. A forked child may then
    # pass it on, though it could not use Polars to open it.
    _fitted: F | tuple[Any, Any] | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments. `describe` has the settings that a fit used."""
        return dict(self._params)

    def set_params(self, **params: Any) -> Self:
        """Change some arguments. Those that shape the model wait for the next fit."""
        self._params = type(self)(**self._params | params)._params
        return self

    def __getstate__(self) -> dict[str, Any]:
        fitted = self._fitted
        if not isinstance(fitted, FittedRecommender):
            return vars(self)
        with fitted.lock.read_lock():
            return vars(self) | {"_fitted": to_pickle(fitted.to_contents())}

    def recommend(self, user: Any = None, k: int = 10, **arguments: Any) -> pl.DataFrame:
        """Return the best k items for one user."""
        arguments["user"] = user
        asked = self._kind.query.pop_from(arguments)
        options = self._kind.options.pop_from(arguments)
        with self._request(k, options, read_options(arguments)) as request:
            return request.for_one(asked)

    def recommend_batch(
        self,
        queries: Any = None,
        k: int = 10,
        *,
        columns: ColumnNames | None = None,
        **arguments: Any,
    ) -> pl.DataFrame:
        """Return the lists of `recommend` for many queries, in order."""
        options = self._kind.options.pop_from(arguments)
        reading = read_options(arguments)
        with self._request(k, options, reading.for_side_files()) as request:
            return request.for_batch(queries, column_names(columns), reading)

    def similar_items(self, item: Any, k: int = 10, **arguments: Any) -> pl.DataFrame:
        """Return the k items most like this one."""
        filters = self._kind.filters.pop_from(arguments)
        options = self._kind.options(**vars(filters))
        with self._request(k, options, read_options(arguments)) as request:
            return request.similar_to(item)

    def seen_items(self, user: Any) -> pl.DataFrame:
        """Return a user's items or places, the most frequent first. An unknown user has none."""
        with self._reading() as fitted:
            items, n_events = fitted.catalog.seen(text_of(user))
            return fitted.catalog.table(items, **{self._kind.events: n_events})

    def users(self) -> pl.DataFrame:
        """Return each `user`, with the number of their different `items` or `places`."""
        with self._reading() as fitted:
            n_seen = fitted.catalog.n_seen()
            user_ids = fitted.catalog.users.at(np.arange(len(n_seen)))
            return pl.DataFrame({"user": user_ids, f"{self._kind.noun}s": n_seen})

    def items(self) -> pl.DataFrame:
        """Return the items or places that may be shown to anyone, with what is known of each."""
        with self._reading() as fitted:
            return fitted.catalog.table(np.flatnonzero(fitted.catalog.listable))

    def forget(self, user: Any, **reading: Any) -> Self:
        """Remove a user, or a list or table of users, with their events, features and vectors.

        The places that only they had visited go too. If any user is unknown, nobody is removed.
        """
        fitted = fitted_of(self)
        user_ids = fitted.read_ids(user, "user", read_options(reading))
        with fitted.changing:
            codes = fitted.catalog.user_codes(user_ids)
            if (codes == UNKNOWN).any():
                unknown = user_ids[int(np.argmax(codes == UNKNOWN))]
                raise InputError(
                    f"the model has no user {unknown!r}: it has not seen that id, "
                    "so nobody was forgotten"
                )
            if len(codes):
                fitted.forget(np.unique(codes), self._params["threads"])
        return self

    def describe(self) -> dict[str, Any]:
        """Return the model's name, the data that it holds, and its settings, chosen ones too."""
        with self._reading() as fitted:
            description = {"kind": self._kind.name, **fitted.describe()}
            if fitted.catalog.columns.texts:
                description["catalog_columns"] = fitted.catalog.column_names
            return description

    def save(self, path: PathLike) -> None:
        """Write the model as one file, which holds its events too. `factorloom.load` opens it."""
        # The file is locked first, as it is by a caller who locks it around an update.
        with locked(path), self._reading() as fitted:
            save_model(self, path, self._kind.name, fitted.to_contents())

    @classmethod
    def _from_fitted(cls, fitted: F) -> Self:
        recommender = cls(**fitted.constructor_arguments())
        recommender._fitted = fitted
        return recommender

    def _finish_fit(self, fitted: F, fit_info: dict[str, Any]) -> None:
        self._fitted = fitted
        self.fit_info_ = fit_info
        forget_origin(self)

    @contextmanager
    def _reading(self) -> Iterator[F]:
        fitted = fitted_of(self)
        with fitted.lock.read_lock():
            yield fitted

    @contextmanager
    def _request(
        self, k: int, options: ListOptions, reading: ReadOptions
    ) -> Iterator[Request[Any]]:
        fitted = fitted_of(self)
        with fitted.lock.read_lock():
            yield self._request_class(fitted, k, options, reading, self._params["threads"])


def fitted_of(recommender: BaseRecommender[F]) -> F:
    """Return a recommender's fitted model. One that came from a pickle is opened now."""
    if isinstance(recommender._fitted, tuple):
        with _UNPICKLING:  # If two threads each opened it, the updates of one would be lost.
            if isinstance(recommender._fitted, tuple):
                contents = from_pickle(recommender._kind.name, recommender._fitted)
                recommender._fitted = recommender._fitted_class.from_contents(contents)
    if recommender._fitted is None:
        raise InputError("this recommender is not fitted yet; call fit first")
    return recommender._fitted


def read_options(reading: dict[str, Any]) -> ReadOptions:
    """Return the options for reading files, from the keyword arguments that a method has left."""
    unknown = reading.keys() - _READING_ARGUMENTS
    if unknown:
        raise InputError(f"there is no argument called {min(unknown)}")
    return ReadOptions(**reading)


def column_names(columns: ColumnNames | None) -> ColumnNames:
    """Check the `columns` argument's form. The reader of each kind checks its roles."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise InputError(Message("`columns` names a column for each role, as a dict"))
    return columns

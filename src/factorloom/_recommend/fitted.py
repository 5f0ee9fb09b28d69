"""What each kind of recommender provides once it is fitted. Everything here is in codes."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Self

import numpy as np
import polars as pl
from fasteners import ReaderWriterLock

from factorloom._recommend.catalog import Catalog
from factorloom._recommend.columns import CatalogColumns
from factorloom._recommend.query.ranking import Eligible, Q, Ranking
from factorloom._recommend.reading.id_tables import listed_ids
from factorloom._recommend.store_mark import StoreMark
from factorloom._storage import Contents
from factorloom._tables import ReadOptions


class FittedRecommender(ABC, Generic[Q]):
    """A model and its catalogue: all that a model file holds.

    Changes are made in place. So a query holds `lock.read_lock()`, and a change holds
    `lock.write_lock()`. A waiting writer holds back new readers, so queries cannot starve it.

    A change also holds `changing` from start to end. It can therefore do its slow work on a draft,
    while queries go on, and take the write lock only to put the result in place.
    """

    popular_reason: ClassVar[str]  # The reason for each item of `top_popular`.

    model: Any
    catalog: Catalog

    def __init__(self) -> None:
        self.lock = ReaderWriterLock()
        self.changing = threading.RLock()
        self.store_mark: StoreMark | None = None  # If the fit read a server's store.

    @property
    @abstractmethod
    def fit_columns(self) -> Mapping[str, str]:
        """The column that had each role in the fit."""

    @abstractmethod
    def top(self, queries: Q, k: int, eligible: Eligible, threads: int | None = None) -> Ranking:
        """Return the best k items for each query. No user is UNKNOWN.

        A new user who comes with events has the next free code. Where `eligible.seen` is given, a
        query's own events count as seen too.
        """

    @abstractmethod
    def top_popular(self, queries: Q, k: int, eligible: Eligible) -> Ranking:
        """Return the lists for queries whose users are UNKNOWN."""

    @abstractmethod
    def has_log_scores(self, queries: Q) -> np.ndarray:
        """Return whether each query's scores are log odds, as opposed to counts or the like."""

    @abstractmethod
    def reasons(self, queries: Q, ranking: Ranking, eligible: Eligible) -> list[str] | None:
        """Return a reason for each item that `top` listed, or None if the model cannot explain."""

    @abstractmethod
    def similarity(self, item: int) -> np.ndarray:
        """Return how like this item each item is. An item that gets -inf is never listed."""

    def read_ids(self, source: Any, role: str, reading: ReadOptions) -> pl.Series:
        """Return the ids of users or items from one id, a list of them, or a table or path."""
        return listed_ids(source, role, reading, self.fit_columns)

    @abstractmethod
    def forget(self, users: np.ndarray, threads: int | None) -> None:
        """Remove these distinct users and their events. The caller holds `changing`."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the facts that `factorloom info` shows, other than the kind."""

    @abstractmethod
    def constructor_arguments(self) -> dict[str, Any]:
        """Return the arguments of a recommender that would be fitted as this one was."""

    @abstractmethod
    def to_contents(self) -> Contents:
        """Return the contents of a model file. Hold the read lock while its arrays are in use."""

    @classmethod
    @abstractmethod
    def from_contents(cls, contents: Contents) -> Self:
        """Restore what `to_contents` gave."""

    def _add_shared_parts(self, contents: Contents) -> None:
        """Add what both kinds keep in a model file. Each part is optional."""
        if self.catalog.columns.texts:
            contents.add("catalog", self.catalog.columns.to_contents())
        if self.store_mark:
            contents.meta["store"] = self.store_mark._asdict()

    def _restore_shared_parts(self, contents: Contents) -> None:
        if "catalog" in contents.meta:
            self.catalog.set_columns(CatalogColumns.from_contents(contents.part("catalog")))
        if "store" in contents.meta:
            mark = StoreMark(**contents.meta["store"])
            self.store_mark = mark._replace(position=max(int(mark.position), 0))

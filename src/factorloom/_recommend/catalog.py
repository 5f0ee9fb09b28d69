"""A model's users and items, and which items each user has seen."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._recommend.columns import AVAILABLE, CatalogColumns
from factorloom._recommend.ids import UNKNOWN, IdMap, TextColumn
from factorloom._recommend.options import RecommenderKind
from factorloom._recommend.rules.values import ColumnValues
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables import name_key

NO_USERS = np.zeros(0, np.int32)


class Catalog:
    """Translates between the caller's ids and a model's codes."""

    # Whether some items are hidden from some users. To them, such an item is an unknown one.
    hides_items: ClassVar[bool] = False

    def __init__(
        self,
        kind: RecommenderKind,
        users: IdMap,
        items: IdMap,
        names: TextColumn,
        counts: csr_array,
    ) -> None:
        """`counts` holds the number of events of each user with each item."""
        self.kind = kind
        self.users = users
        self.items = items
        self.names = names
        self.counts = counts
        self.set_columns(CatalogColumns())

    @property
    def n_items(self) -> int:
        return len(self.items)

    @property
    def listable(self) -> np.ndarray:
        """Whether each item may be shown to anyone."""
        return np.ones(self.n_items, bool)

    def user_codes(self, ids: Iterable[str | None]) -> np.ndarray:
        return self.users.encode(ids)

    def item_codes(self, ids: Iterable[str | None]) -> np.ndarray:
        return self.items.encode(ids)

    def ids_of(self, items: np.ndarray) -> pl.Series:
        return self.items.at(items)

    def visible_codes(self, ids: Iterable[str | None], users: np.ndarray) -> np.ndarray:
        """Return the codes of items. One that is hidden from all of these users is UNKNOWN."""
        return self.item_codes(ids)

    def argument_codes(
        self, ids: Sequence[str | None], argument: str, users: np.ndarray = NO_USERS
    ) -> np.ndarray:
        """Return the `visible_codes` of the items in an argument, and warn of any unknown one."""
        codes = self.visible_codes(ids, users)
        unknown = np.flatnonzero(codes == UNKNOWN)
        if len(unknown):
            why = "has not seen or keeps private" if self.hides_items else "has not seen"
            what = f"{len(unknown):,} {self.kind.noun}(s) that the model {why}"
            warn(
                Message(
                    "`{argument}`: left out {what}, such as {example!r}",
                    argument=argument,
                    what=what,
                    example=ids[unknown[0]],
                )
            )
        return codes

    def allowed(
        self,
        allow: pl.Series | None,
        exclude: pl.Series | None,
        users: np.ndarray = NO_USERS,
    ) -> np.ndarray | None:
        """Return whether each item is available and passes both lists of ids. None means all."""
        available = self.column(AVAILABLE) if self.columns.find(AVAILABLE) else None
        if allow is None and exclude is None:
            return available.available if available else None
        mask = np.full(self.n_items, allow is None)
        if allow is not None:
            codes = self.argument_codes(allow.to_list(), "allow", users)
            mask[codes[codes != UNKNOWN]] = True
        if exclude is not None:
            codes = self.argument_codes(exclude.to_list(), "exclude", users)
            mask[codes[codes != UNKNOWN]] = False
        return mask & available.available if available else mask

    def set_columns(self, columns: CatalogColumns) -> None:
        self.columns = columns
        self._column_values: dict[str, tuple[int, ColumnValues]] = {}

    @property
    def column_names(self) -> list[str]:
        """The columns that a rule may name."""
        own = self.table(NO_USERS).columns
        return own + [name for name in self.columns.texts if name_key(name) not in own]

    def texts(self, name: str, items: np.ndarray) -> pl.Series | None:
        """Return some items' cells. What a result shows comes before any stored column."""
        if name_key(name) in self.table(NO_USERS).columns:
            return self.table(items).get_column(name_key(name)).cast(pl.String)
        stored = self.columns.find(name)
        return self.columns.at(stored, self.ids_of(items)) if stored else None

    def column(self, name: str) -> ColumnValues | None:
        """Return a column for the rules, or None if there is none of that name."""
        key = name_key(name)
        n_items, values = self._column_values.get(key, (None, None))
        if n_items == self.n_items:
            return values
        texts = self.texts(name, np.arange(self.n_items))
        if texts is None:
            return None
        values = ColumnValues(texts, self.listable)
        self._column_values[key] = self.n_items, values
        return values

    def seen(self, user_id: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Return a user's items and the number of events with each, the most frequent first."""
        items, n_events = self._event_counts(int(self.user_codes([user_id])[0]))
        order = np.argsort(-n_events, kind="stable")
        return items[order], n_events[order].astype(np.int64)

    def n_seen(self) -> np.ndarray:
        """Return the number of different items that each user has seen."""
        return np.diff(self.counts.indptr).astype(np.int64)

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        """Return the columns that describe these items in a result."""
        return {"name": self.names.at(items)} if self.names.exists else {}

    def table(self, items: np.ndarray, **columns: np.ndarray) -> pl.DataFrame:
        """Return a table of items: their ids, the given columns, and their `item_columns`."""
        ids = {self.kind.noun: self.ids_of(items)}
        return pl.DataFrame({**ids, **columns, **self.item_columns(items)})

    def _event_counts(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a user's row of `counts`. It is empty for a user who has no row."""
        counts = self.counts
        has_row = 0 <= user < counts.shape[0]
        row = slice(counts.indptr[user], counts.indptr[user + 1]) if has_row else slice(0)
        return counts.indices[row], counts.data[row]

"""Everything that an item model knows of its users, its items and their events."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from factorloom._items.data.events import EventLog
from factorloom._items.data.features import FeatureCoder
from factorloom._items.data.feedback import FeedbackRules
from factorloom._storage import Contents, TakenBatches, pack_texts, unpack_texts
from factorloom._tables.roles import ColumnRoles, stored_roles


@dataclass(frozen=True, eq=False)
class Side:
    """The users or the items, with their side information. A code is a position in `ids`.

    Attributes:
        coder: Turns a row of their table into a row of `features`.
        roles: The columns of the id and the name in the fit's table.
        columns: All the columns of that table.
    """

    ids: pl.Series
    coder: FeatureCoder
    features: csr_array
    names: pl.Series | None = None
    roles: ColumnRoles = field(default_factory=dict)
    columns: tuple[str, ...] = ()

    @classmethod
    def empty(cls, coder: FeatureCoder) -> Self:
        return cls(pl.Series(dtype=pl.String), coder, csr_array((0, coder.size), dtype=np.float32))

    def __len__(self) -> int:
        return len(self.ids)

    def codes(self, ids: pl.Series) -> np.ndarray:
        """Return the code of each id, or -1 if it is unknown."""
        all_codes = np.arange(len(self))
        found = ids.replace_strict(self.ids, all_codes, default=-1, return_dtype=pl.Int32)
        return found.cast(pl.Int32).fill_null(-1).to_numpy()

    def including(self, ids: pl.Series) -> Self:
        """Add the ids that are new. They are sorted, so that a table's row order cannot matter."""
        new_ids = ids.filter(self.codes(ids) < 0).drop_nulls().unique().sort()
        return self.appended(new_ids)

    def appended(self, new_ids: pl.Series) -> Self:
        """Give the next codes to these new ids, which have no features."""
        if new_ids.is_empty():
            return self
        no_features = csr_array((len(new_ids), self.coder.size), dtype=np.float32)
        return replace(
            self,
            ids=pl.concat([self.ids, new_ids], rechunk=True),
            features=vstack([self.features, no_features], "csr"),
            names=None if self.names is None else self.names.extend_constant(None, len(new_ids)),
        )

    def with_features(self, codes: np.ndarray, features: csr_array) -> Self:
        """Replace the features of the users or items with these codes."""
        stacked = vstack([self.features, features], "csr")
        return replace(self, features=stacked[self._rows_after_replacing(codes)])

    def with_names(self, codes: np.ndarray, names: pl.Series) -> Self:
        """Replace the names of the items with these codes."""
        old_names = self.names
        if old_names is None:
            old_names = pl.repeat(None, len(self), dtype=pl.String, eager=True)
        stacked = pl.concat([old_names, names])
        return replace(self, names=stacked.gather(self._rows_after_replacing(codes)))

    def without(self, gone: np.ndarray) -> Self:
        """Remove those for whom `gone` is true. The others' codes close up."""
        return replace(
            self,
            ids=self.ids.filter(~gone),
            features=self.features[np.flatnonzero(~gone)],
            names=None if self.names is None else self.names.filter(~gone),
        )

    def to_contents(self) -> Contents:
        arrays = {"ids": pack_texts(self.ids.to_list())}
        if self.names is not None:
            arrays["names"] = pack_texts(self.names.to_list())
        contents = Contents({"roles": self.roles, "columns": list(self.columns)}, arrays)
        contents.add("coder", self.coder.to_contents())
        contents.add("features", matrix_contents(self.features))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        ids = pl.Series(unpack_texts(contents.arrays["ids"]), dtype=pl.String)
        if ids.drop_nulls().n_unique() < len(ids):
            raise ValueError("an id is missing or repeated")
        names = None
        if "names" in contents.arrays:
            names = pl.Series(unpack_texts(contents.arrays["names"]), dtype=pl.String)
            if len(names) != len(ids):
                raise ValueError("the names do not match the ids")
        coder = FeatureCoder.from_contents(contents.part("coder"))
        return cls(
            ids=ids,
            coder=coder,
            features=matrix_from(contents.part("features"), (len(ids), coder.size)),
            names=names,
            roles=stored_roles(contents.meta["roles"]),
            columns=tuple(map(str, contents.meta["columns"])),
        )

    def _rows_after_replacing(self, codes: np.ndarray) -> np.ndarray:
        """Return the row to keep for each code, once the new rows are stacked under the old."""
        rows = np.arange(len(self))
        rows[codes] = len(self) + np.arange(len(codes))
        return rows


@dataclass(frozen=True, eq=False)
class ItemData:
    """The data of an item model.

    Attributes:
        context: Turns the context columns of an event or a query into features.
        roles: The columns of the events at the fit.
        turned_off: The roles that the fit did without, although it may have had such a column.
        dropped: The number of the fit's rows that could not be used, by reason.
        returns: The number of events that were returns.
        batches: The digests of the tables of events that have been taken in.
        may_have_ignored_ratings: The fit dates from format 2, which used ratings only with
            `min_rating` and did not record a column of them that it ignored.
    """

    users: Side
    items: Side
    log: EventLog
    context: FeatureCoder
    roles: ColumnRoles
    turned_off: tuple[str, ...]
    feedback: FeedbackRules
    dropped: dict[str, int]
    returns: int
    batches: TakenBatches
    may_have_ignored_ratings: bool = False

    def describe(self) -> dict[str, Any]:
        """Return the facts that `describe` and `check` show. Empty ones are left out."""
        facts: dict[str, Any] = {
            "events": len(self.log),
            "users": len(self.users),
            "items": len(self.items),
            "items_without_events": int(np.count_nonzero(self.log.popularity == 0)),
        }
        if self.feedback.rating_rule:
            facts["min_rating"] = self.feedback.rating_rule.min_rating
        optional_facts = {
            "returns": self.returns,
            "event_weights": dict(self.feedback.event_weights),
            "columns": dict(self.roles),
            "dropped": dict(self.dropped),
            "item_features": self.items.coder.columns,
            "user_features": self.users.coder.columns,
            "context": self.context.columns,
        }
        return facts | {name: value for name, value in optional_facts.items() if value}

    def to_contents(self) -> Contents:
        meta = {
            "roles": self.roles,
            "turned_off": list(self.turned_off),
            "dropped": self.dropped,
            "returns": self.returns,
        }
        if self.may_have_ignored_ratings:
            meta["may_have_ignored_ratings"] = True
        contents = Contents(meta | self.feedback.to_meta())
        contents.add("users", self.users.to_contents())
        contents.add("items", self.items.to_contents())
        contents.add("log", self.log.to_contents())
        contents.add("context", self.context.to_contents())
        self.batches.add_to(contents)
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        meta = contents.meta
        users = Side.from_contents(contents.part("users"))
        items = Side.from_contents(contents.part("items"))
        return cls(
            users=users,
            items=items,
            log=EventLog.from_contents(contents.part("log"), (len(users), len(items))),
            context=FeatureCoder.from_contents(contents.part("context")),
            roles=stored_roles(meta["roles"]),
            turned_off=tuple(map(str, meta["turned_off"])),
            feedback=FeedbackRules.from_meta(meta),
            dropped=dict(meta["dropped"]),
            returns=int(meta["returns"]),
            batches=TakenBatches.from_contents(contents),
            may_have_ignored_ratings=bool(meta.get("may_have_ignored_ratings")),
        )


def matrix_contents(matrix: csr_array) -> Contents:
    """Return a sparse matrix as a part of a model file."""
    arrays = {
        "starts": matrix.indptr.astype(np.int64),
        "columns": matrix.indices.astype(np.int32, copy=False),
        "values": matrix.data.astype(np.float32, copy=False),
    }
    return Contents({}, arrays)


def matrix_from(contents: Contents, shape: tuple[int, int]) -> csr_array:
    """Load and check a sparse matrix whose values are finite and not negative."""
    columns = contents.indices("columns", np.int32, None, below=shape[1])
    starts = contents.indices("starts", np.int64, shape[0] + 1, below=len(columns) + 1)
    values = contents.array("values", np.float32, len(columns))
    if (np.diff(starts) < 0).any() or not (np.isfinite(values).all() and (values >= 0).all()):
        raise ValueError("a sparse matrix is out of order, or holds a value that it cannot")
    return csr_array((values, columns, starts.astype(np.int32)), shape)

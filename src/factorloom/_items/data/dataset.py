"""All that a recommender knows of its users and items."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from factorloom._items.data.events import EventLog
from factorloom._items.data.features import FeatureCoder
from factorloom._items.data.feedback import RatingRule
from factorloom._storage import Contents, TakenBatches, pack_texts, unpack_texts


@dataclass(frozen=True, eq=False)
class Side:
    """The users, or the items. A code is a position in `ids`."""

    ids: pl.Series
    coder: FeatureCoder
    features: csr_array
    names: pl.Series | None = None
    roles: dict[str, str] = field(
        default_factory=dict
    )  # The columns of the id and the name at the fit.
    columns: tuple[str, ...] = ()  # All those of the fit's table.

    @classmethod
    def empty(cls, coder: FeatureCoder) -> Self:
        return cls(pl.Series(dtype=pl.String), coder, csr_array((0, coder.size), dtype=np.float32))

    def __len__(self) -> int:
        return len(self.ids)

    def codes(self, ids: pl.Series) -> np.ndarray:
        """-1 for an id that is not known."""
        found = ids.replace_strict(
            self.ids, np.arange(len(self)), default=-1, return_dtype=pl.Int32
        )
        return found.cast(pl.Int32).fill_null(-1).to_numpy()

    def including(self, ids: pl.Series) -> Self:
        """With those of these ids that are new at the end, sorted, so that the order of the rows cannot matter."""
        new = ids.filter(self.codes(ids) < 0).drop_nulls().unique().sort()
        features = vstack(
            [self.features, csr_array((len(new), self.coder.size), dtype=np.float32)], "csr"
        )
        names = None if self.names is None else self.names.extend_constant(None, len(new))
        return replace(
            self, ids=pl.concat([self.ids, new], rechunk=True), features=features, names=names
        )

    def described(self, ids: pl.Series, features: csr_array, names: pl.Series | None) -> Self:
        """With the features and names of these ids added or replaced."""
        side = self.including(ids)
        rows = np.arange(len(side))
        rows[side.codes(ids)] = len(side) + np.arange(len(ids))
        if names is not None:
            before = (
                pl.repeat(None, len(side), dtype=pl.String, eager=True)
                if side.names is None
                else side.names
            )
            side = replace(side, names=pl.concat([before, names]).gather(rows))
        return replace(side, features=vstack([side.features, features], "csr")[rows])

    def without(self, gone: np.ndarray) -> Self:
        names = None if self.names is None else self.names.filter(~gone)
        return replace(
            self,
            ids=self.ids.filter(~gone),
            features=self.features[np.flatnonzero(~gone)],
            names=names,
        )

    def to_contents(self) -> Contents:
        texts = {"ids": self.ids} | ({} if self.names is None else {"names": self.names})
        arrays = {name: pack_texts(series.to_list()) for name, series in texts.items()}
        contents = Contents({"roles": self.roles, "columns": list(self.columns)}, arrays)
        contents.add("coder", self.coder.to_contents())
        contents.add("features", matrix_contents(self.features))
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        texts = {
            name: contents.arrays[name] for name in ("ids", "names") if name in contents.arrays
        }
        series = {
            name: pl.Series(unpack_texts(packed), dtype=pl.String) for name, packed in texts.items()
        }
        ids, coder = series["ids"], FeatureCoder.from_contents(contents.part("coder"))
        if ids.drop_nulls().n_unique() < len(ids) or len(series.get("names", ids)) != len(ids):
            raise ValueError("an id is missing or repeated, or the names do not match the ids")
        features = matrix_from(contents.part("features"), (len(ids), coder.size))
        meta: dict[str, Any] = {"roles": {}, "columns": []} | contents.meta  # Format 2 lacks these.
        return cls(
            ids, coder, features, series.get("names"), dict(meta["roles"]), tuple(meta["columns"])
        )


@dataclass(frozen=True, eq=False)
class ItemData:
    users: Side
    items: Side
    log: EventLog
    context: FeatureCoder
    roles: dict[str, str]  # The events' columns at the fit.
    turned_off: tuple[str, ...]  # The roles that the fit was told to do without.
    rating_rule: RatingRule | None
    dropped: dict[str, int]
    returns: int
    batches: TakenBatches

    def describe(self) -> dict[str, Any]:
        coders = {
            "item_features": self.items.coder,
            "user_features": self.users.coder,
            "context": self.context,
        }
        facts: dict[str, Any] = {
            "events": len(self.log),
            "users": len(self.users),
            "items": len(self.items),
        }
        facts["items_without_events"] = int(np.count_nonzero(self.log.popularity == 0))
        if self.rating_rule:
            facts["min_rating"] = self.rating_rule.min_rating
        if self.returns:
            facts["returns"] = self.returns
        found = {"columns": self.roles, "dropped": self.dropped} | {
            name: each.columns for name, each in coders.items()
        }
        return facts | {name: value.copy() for name, value in found.items() if value}  # type: ignore[attr-defined]

    def to_contents(self) -> Contents:
        contents = Contents({"roles": self.roles, "dropped": self.dropped, "returns": self.returns})
        contents.meta["turned_off"] = list(self.turned_off)
        contents.meta |= vars(self.rating_rule) if self.rating_rule else {"min_rating": None}
        for name in ("users", "items", "log", "context"):
            contents.add(name, getattr(self, name).to_contents())
        self.batches.add_to(contents)
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        users, items = (Side.from_contents(contents.part(name)) for name in ("users", "items"))
        not_in_format_2: dict[str, Any] = {
            "turned_off": [],
            "likes_unrated": False,
            "scale_top": None,
            "returns": 0,
        }
        meta = not_in_format_2 | contents.meta
        rating_rule = None
        if meta["min_rating"] is not None:
            rating_rule = RatingRule(
                meta["min_rating"], bool(meta["likes_unrated"]), meta["scale_top"]
            )
        return cls(
            users=users,
            items=items,
            log=EventLog.from_contents(contents.part("log"), (len(users), len(items))),
            context=FeatureCoder.from_contents(contents.part("context")),
            roles=dict(meta["roles"]),
            turned_off=tuple(meta["turned_off"]),
            rating_rule=rating_rule,
            dropped=dict(meta["dropped"]),
            returns=int(meta["returns"]),
            batches=TakenBatches.from_contents(contents),
        )


def matrix_contents(matrix: csr_array) -> Contents:
    starts, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    return Contents(
        {},
        {
            "starts": starts,
            "columns": columns,
            "values": matrix.data.astype(np.float32, copy=False),
        },
    )


def matrix_from(contents: Contents, shape: tuple[int, int]) -> csr_array:
    columns = contents.indices("columns", np.int32, None, below=shape[1])
    starts = contents.indices("starts", np.int64, shape[0] + 1, below=len(columns) + 1)
    values = contents.array("values", np.float32, len(columns))
    if (np.diff(starts) < 0).any() or not (np.isfinite(values).all() and (values >= 0).all()):
        raise ValueError("a sparse matrix is out of order, or holds a value that it cannot")
    return csr_array((values, columns, starts.astype(np.int32)), shape)

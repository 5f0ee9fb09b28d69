"""The caller's own ids for the codes that models work in, and what is shown beside each listed item."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import ClassVar, Generic

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._recommend.query.ranking import Q
from factorloom._runtime.messages import warn

UNKNOWN = -1
_FEW = 200


def texts_at(texts: pl.Series, rows: np.ndarray) -> pl.Series:
    """Some of the texts. A few are picked one by one, since `gather` plans a query that costs more than a search."""
    return (
        texts.gather(rows)
        if len(rows) > _FEW
        else pl.Series([texts[row] for row in rows.tolist()], dtype=pl.String)
    )


class Catalog(Generic[Q]):
    """A model's users and items, and the events of each pair. A job extends it with columns of its own."""

    noun: ClassVar[str] = "item"  # As a column's name, and in messages.
    fallback_reason: ClassVar[str] = "popular"

    def __init__(self, user_ids: pl.Series, item_ids: pl.Series, counts: csr_array) -> None:
        self.user_ids, self.item_ids, self.counts = user_ids, item_ids, counts

    @cached_property
    def _users(self) -> dict[str | None, int]:
        return {text: code for code, text in enumerate(self.user_ids.to_list())}

    @cached_property
    def _items(self) -> dict[str | None, int]:
        return {text: code for code, text in enumerate(self.item_ids.to_list())}

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    def ids_of(self, items: np.ndarray) -> pl.Series:
        return texts_at(self.item_ids, items)

    def user_codes(self, ids: Iterable[str | None]) -> np.ndarray:
        return np.array([self._users.get(text, UNKNOWN) for text in ids], np.int32)

    def item_codes(self, ids: Iterable[str | None]) -> np.ndarray:
        return np.array([self._items.get(text, UNKNOWN) for text in ids], np.int32)

    def listed_codes(self, ids: pl.Series, argument: str) -> np.ndarray:
        """As `item_codes`, with a warning if the argument lists items that are unknown."""
        codes = self.item_codes(ids)
        if unknown := np.flatnonzero(codes == UNKNOWN).tolist():
            what = f"{len(unknown):,} {self.noun}(s) that the model has not seen"
            warn(f"`{argument}`: left out {what}, such as {ids[unknown[0]]!r}")
        return codes

    def allowed(self, allow: pl.Series | None, exclude: pl.Series | None) -> np.ndarray | None:
        """Whether each item passes both lists of ids; None if there is neither."""
        if allow is None and exclude is None:
            return None
        mask = np.full(self.n_items, allow is None)
        for argument, ids in (("allow", allow), ("exclude", exclude)):
            if ids is not None:
                codes = self.listed_codes(ids, argument)
                mask[codes[codes != UNKNOWN]] = argument == "allow"
        return mask

    def seen(self, user: str | None) -> tuple[np.ndarray, np.ndarray]:
        """A user's items and the events at each, the most first. An unknown user has none."""
        code, counts = self.user_codes([user])[0], self.counts
        row = slice(0) if code == UNKNOWN else slice(counts.indptr[code], counts.indptr[code + 1])
        order = np.argsort(-counts.data[row], kind="stable")
        return counts.indices[row][order], counts.data[row][order].astype(np.int64)

    def fallback_scores(self, queries: Q) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For unknown users: masks of the queries that share a list, each with its score for every item."""
        yield (
            np.ones(len(queries), bool),
            np.bincount(self.counts.indices, minlength=len(self.item_ids)),
        )

    def query_columns(self, queries: Q) -> dict[str, np.ndarray]:
        """The context of each query, to follow its user. What is masked is shown as null."""
        return {}

    def item_columns(self, items: np.ndarray) -> dict[str, pl.Series]:
        """What is known of these items, to follow their scores."""
        return {}

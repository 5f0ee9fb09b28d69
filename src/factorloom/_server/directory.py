"""Looking up a recommender's users and items. Each part is worked out when it is first needed."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from factorloom._recommend.columns import AVAILABLE, LIST_MARK
from factorloom._recommend.recommender import BaseRecommender
from factorloom._tables import name_key, text_of, try_numbers

MOST_FOUND = 50
_MOST_VALUES = 200  # That are offered for one column.
_YEAR = r"\s*\(\d{4}\)$"  # As after a film's title.
_ARTICLE_LAST = r"^(.*), (the|an?)$"


class Directory:
    """It describes the model as it once was. After a change, make a new one."""

    def __init__(self, recommender: BaseRecommender[Any]) -> None:
        self._recommender = recommender
        self._noun = recommender._kind.noun

    @cached_property
    def description(self) -> dict[str, Any]:
        return self._recommender.describe()

    @cached_property
    def users(self) -> pl.Series:
        """The most active come first."""
        users = self._recommender.users()
        return users.sort(f"{self._noun}s", descending=True, maintain_order=True)["user"]

    @cached_property
    def items(self) -> pl.DataFrame:
        """Sorted, as the model's own order may follow the log, where a person's lie together."""
        return self._recommender.items().sort(self._noun)

    @cached_property
    def columns(self) -> list[dict[str, Any]]:
        """The columns that a rule may name, each with the commonest values of the shown items."""
        hidden = (self._noun, "lat", "lon", AVAILABLE)
        with self._recommender._reading() as fitted:
            catalog = fitted.catalog
            shown = np.flatnonzero(catalog.listable)
            names = [name for name in catalog.column_names if name_key(name) not in hidden]
            texts = {name: catalog.texts(name, shown) for name in names}
        return [_describe_column(name, cells) for name, cells in texts.items() if cells is not None]

    def find_users(self, prefix: str) -> tuple[list[str], int]:
        """Return some users whose ids begin with `prefix`, and the number of all such users."""
        found = self.users.filter(self.users.str.starts_with(text_of(prefix) or ""))
        return found.head(MOST_FOUND).to_list(), len(found)

    def find_items(self, text: str) -> tuple[pl.DataFrame, int]:
        """Return some items whose id is this text or whose name holds it, and the number of all.

        Case and accents do not matter. Those that the text names `exact`ly come first.
        """
        text = text_of(text) or ""
        wanted = _folded(pl.Series([text]))
        name = pl.col("folded")
        is_exact = (pl.col(self._noun) == text) | (pl.col("title") == _title(wanted)[0])
        if wanted.str.contains(_YEAR)[0]:
            is_exact = (pl.col(self._noun) == text) | (name == wanted[0])
        found = self._searchable.with_columns(exact=is_exact.fill_null(False))
        found = found.filter(pl.col("exact") | name.str.contains(wanted[0], literal=True))
        order = [pl.col("exact"), name.str.starts_with(wanted[0]).fill_null(False)]
        found = found.sort(order, descending=True, maintain_order=True)
        return found.drop("folded", "title").head(MOST_FOUND), len(found)

    @cached_property
    def _searchable(self) -> pl.DataFrame:
        items = self.items
        if "name" not in items:
            items = items.with_columns(name=pl.lit(None, pl.String))
        labels = items["name"]
        if "category" in items:  # It stands in for a missing name, as it does in a list.
            labels = labels.fill_null(items["category"])
        folded = _folded(labels)
        return items.with_columns(folded=folded, title=_title(folded))


def _folded(names: pl.Series) -> pl.Series:
    return names.str.normalize("NFKD").str.replace_all(r"\p{Mn}", "").str.to_lowercase()


def _title(folded: pl.Series) -> pl.Series:
    """Turn `godfather, the (1972)` into `the godfather`."""
    return folded.str.replace(_YEAR, "").str.replace(_ARTICLE_LAST, "${2} ${1}")


def _describe_column(name: str, texts: pl.Series) -> dict[str, Any]:
    texts = texts.drop_nulls().alias("value")
    values = texts.str.split(LIST_MARK).explode().drop_nulls().value_counts()
    commonest = values.sort("count", "value", descending=[True, False]).head(_MOST_VALUES)
    return {
        "column": name,
        "is_number": not try_numbers(texts.head(1000)).has_nulls(),
        "values": sorted(commonest["value"]),
        "n_values": len(values),
    }

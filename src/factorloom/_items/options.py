"""What items add to the arguments of a list. See `_recommend/options.py`."""

from dataclasses import dataclass

from factorloom._recommend.options import (
    ColumnValues,
    ListFilters,
    ListOptions,
    RecommenderKind,
    UserQuery,
)
from factorloom._runtime.parameters import parameter


@dataclass(frozen=True)
class ItemQuery(UserQuery):
    features: ColumnValues = parameter(
        None,
        "Values for columns of the user table, in place of any stored ones.",
        "COLUMN=VALUE",
        flag="--feature",
    )
    context: ColumnValues = parameter(None, "Values for the context's columns.", "COLUMN=VALUE")


ITEMS = RecommenderKind(
    name="items",
    noun="item",
    events="events",
    query=ItemQuery,
    filters=ListFilters,
    options=ListOptions,
)

"""The kinds of table that the item job reads, and the roles that only they have."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from factorloom._recommend.reading.guesses import mostly, sample_cells
from factorloom._recommend.reading.id_tables import IdTableSchema
from factorloom._recommend.reading.names import NAMES, PRODUCTS, split_words
from factorloom._tables import Table, to_text, try_numbers
from factorloom._tables.roles import columns_named, role_key

ID_ROLES = ("user", "item")

_FEEDBACK_NAMES = {
    "weight": split_words("weight count plays playcount quantity qty"),
    "rating": split_words(
        "rating ratings stars starrating userrating bookrating movierating reviewrating "
        "reviewscore ratingvalue overall"
    ),
}
_BARE_ORDER_NAMES = ["order", "invoice", "basket"]
_ORDER_NAMES = [
    *split_words("orderid orderno ordernumber invoiceid invoiceno invoicenumber basketid"),
    *split_words("transactionid transactionno receiptid receiptno cartid"),
    *_BARE_ORDER_NAMES,
]
_EVENT_NAMES = split_words(
    "eventtype eventname actiontype behaviortype behaviourtype interactiontype event action "
    "behavior behaviour"
)
_TITLE_NAMES = ["name", "title"]
for _noun in [*PRODUCTS, "artist"]:
    _TITLE_NAMES += [f"{_noun}name", f"{_noun}title"]

# `Rating (1-5)` is surely a rating. A score or a rate is one only if its values look like stars.
_RATING_WITH_SCALE = re.compile(r"(rating|stars?|score|rate)[(\[/].*\d.*")
_POSSIBLE_RATING_NAMES = ["star", "score", "rate"]
_FLAG_WORDS = ["0", "1", "true", "false", "yes", "no", "y", "n"]


class ItemTableSchema(IdTableSchema):
    """A table of events, items or users."""

    def __init__(
        self, id_roles: Sequence[str], optional_names: Mapping[str, Sequence[str]]
    ) -> None:
        super().__init__(id_roles, optional_names)
        # Words such as `order` and `action` are common in data, so they do not mark a header.
        self.header_names -= {*_ORDER_NAMES, *_EVENT_NAMES}

    def guess(self, table: Table, role: str, free_columns: Sequence[str]) -> str | None:
        column = super().guess(table, role, free_columns)
        if role == "rating" and column is None:
            return _guess_other_rating(table, free_columns)
        if role == "order" and column is not None and _is_flag(table, column):
            return None
        return column

    def guess_without_header(
        self, table: Table, role: str, free_columns: Sequence[str]
    ) -> str | None:
        """As in MovieLens, a rating may be the third column, and a name the second."""
        if role == "rating":
            return "3" if "3" in free_columns and _holds_ratings(table, "3") else None
        if role == "name":
            return "2" if "2" in free_columns and _holds_names(table, "2") else None
        return super().guess_without_header(table, role, free_columns)


EVENT_TABLE = ItemTableSchema(
    ID_ROLES,
    {"time": NAMES["time"], **_FEEDBACK_NAMES, "order": _ORDER_NAMES, "event": _EVENT_NAMES},
)
HISTORY_TABLE = ItemTableSchema(
    ["item"],
    {"user": NAMES["user"], "time": NAMES["time"], **_FEEDBACK_NAMES, "event": _EVENT_NAMES},
)
SIDE_TABLES = {
    "user": ItemTableSchema(["user"], {}),
    "item": ItemTableSchema(["item"], {"name": _TITLE_NAMES}),
}


def _guess_other_rating(table: Table, free_columns: Sequence[str]) -> str | None:
    for column in sorted(free_columns):
        if _RATING_WITH_SCALE.fullmatch(role_key(column)):
            return column
    for column in columns_named(_POSSIBLE_RATING_NAMES, free_columns):
        if _holds_ratings(table, column):
            return column
    return None


def _holds_ratings(table: Table, column: str) -> bool:
    """Ratings are stars or half stars, up to 10. Counts differ, in that most of them are 1."""
    numbers = try_numbers(_sample(table, column), table.decimal).drop_nulls().to_numpy()
    if not len(numbers) or numbers.min() < 0 or numbers.max() > 10 or np.any(numbers % 0.5):
        return False
    return bool(numbers.max() >= 4 and numbers.mean() > 0.45 * numbers.max())


def _holds_names(table: Table, column: str) -> bool:
    """Names have letters, are not lists, and nearly all differ."""
    texts = _sample(table, column).drop_nulls().cast(pl.String)
    has_words = texts.str.contains(r"\p{L}") & ~texts.str.contains("|", literal=True)
    return mostly(has_words.to_numpy()) and texts.n_unique() >= 0.9 * len(texts)


def _is_flag(table: Table, column: str) -> bool:
    """A column named `order` may only say whether the event was an order."""
    if role_key(column) not in _BARE_ORDER_NAMES:
        return False
    words = to_text(_sample(table, column)).drop_nulls().str.to_lowercase()
    return not words.is_empty() and bool(words.is_in(_FLAG_WORDS).all())


def _sample(table: Table, column: str) -> pl.Series:
    return sample_cells(table, [column]).to_series()

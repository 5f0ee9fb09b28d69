"""What every kind of field provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from factorloom._fm.data.counting import take_cells
from factorloom._fm.encoding.vocabulary import MISSING, OTHER
from factorloom._runtime.factorize import factorize
from factorloom._storage import Contents
from factorloom._tables import FEW_CELLS, Batch, text_of
from factorloom._tables.numbers import MISSING_WORDS

RESERVED_LABELS = ["(missing)", "(other)"]  # of the features MISSING and OTHER
CELLS_TO_INSPECT = 1000  # how many of a column's first cells `detect` looks at

# What a feature says about its cell, for detecting drift. Only a quantity can be HIGH, which means
# above its median in training. Any other known value is LOW.
N_STATES = 4
LOW, HIGH, UNSEEN, EMPTY = range(N_STATES)


class FieldFeatures(NamedTuple):
    """One field's features for a batch: one for each row, or for lists one for each item."""

    features: np.ndarray
    item_rows: np.ndarray | None = None  # for lists, the row of each item
    values: np.ndarray | None = None  # of the items, unless their number in a cell decides them


class Ordering(NamedTuple):
    """The features of a field that stand for points on a line, from the lowest up."""

    features: np.ndarray
    positions: np.ndarray

    def coarse_codes(self, counts: np.ndarray, n_parts: int) -> np.ndarray:
        """Cut the line into parts with about equal counts, and return each feature's part.

        The parts are numbered from 1. A feature that is not on the line gets 0.
        """
        own_counts = counts[self.features]
        shares = (np.cumsum(own_counts) - own_counts / 2) / max(own_counts.sum(), 1)
        _, parts = np.unique(np.minimum(shares * n_parts // 1, n_parts - 1), return_inverse=True)
        codes = np.zeros(len(counts), np.int64)
        codes[self.features] = 1 + parts
        return codes


class DeclaredRole(NamedTuple):
    """What the user said that a column holds."""

    # "category", "number", "date", "multi", "text", "vector" or "ignored"; None to detect
    role: str | None = None
    separator: str | None = None  # for "multi"


class Field(ABC):
    """Maps the cells of one column to features, which are numbered from 0 within the field.

    Every field starts with the features MISSING and OTHER. A column may have several fields, as a
    date has an hour and a weekday. Subclasses are frozen dataclasses.
    """

    saved_kind: ClassVar[str]  # the name of the type in model files
    column: str
    rare_share: float  # the share of training cells whose value got no feature of its own
    separator: str | None = None  # between the items of a cell, if the cells are lists
    first_item: ClassVar[int] = OTHER  # In a list, an item with a lower feature gives no token.

    @classmethod
    def detect(cls, batch: Batch, column: str, declared: DeclaredRole) -> Sequence["Field"]:
        """Return a column's fields if its first batch shows it to be of this type, or else none."""
        return []

    @property
    def name(self) -> str:
        return self.column

    @property
    @abstractmethod
    def role(self) -> str:
        """What the column holds, as users see it."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of features."""

    @abstractmethod
    def label_of(self, feature: int) -> str:
        """Return the value that a feature stands for, as users see it."""

    def labels(self) -> list[str]:
        return [self.label_of(feature) for feature in range(self.size)]

    @property
    def is_multi_valued(self) -> bool:
        """Whether a cell has any number of tokens, and not exactly one."""
        return bool(self.separator)

    def ordering(self) -> Ordering | None:
        """Return the features' order, if neighbours in it may be expected to act alike."""
        return None

    # Encoding. A field has either `encode` and `encode_one`, or `encode_column` and `encode_items`.

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        """Return each cell's feature. `column` is the batch's own spelling of the column's name."""
        raise NotImplementedError

    def encode_one(self, value: Any) -> int:
        """Return what `encode` would for one cell, without the cost of a table."""
        raise NotImplementedError

    def encode_items(self, value: Any, sums_items: bool) -> tuple[list[int], list[float]]:
        """Return the features and the values of one multi-valued cell."""
        raise NotImplementedError

    def item_value(self, n_items: Any, sums_items: bool) -> Any:
        """Return the value of each item in a list of this many, given as a number or an array."""
        return n_items**0.0 if sums_items else 1 / n_items

    def encode_column(self, batch: Batch, column: str) -> FieldFeatures:
        """Encode a column. Where `encode` is slow, it is called on the distinct cells only."""
        cells = batch.cells.get_column(column)
        if len(cells) <= FEW_CELLS or self._encodes_directly(cells):
            return FieldFeatures(self.encode(batch, column))
        codes, first_rows = factorize(cells)
        distinct_features = self.encode(take_cells(batch, column, first_rows), column)
        return FieldFeatures(distinct_features[codes])

    def _encodes_directly(self, cells: pl.Series) -> bool:
        """Whether encoding all these cells is faster than first finding the distinct ones."""
        return False

    # Monitoring

    def count_unknown(self, features: np.ndarray) -> int:
        """Return how many of these features stand for values that training did not see."""
        return 0

    def feature_states(self) -> np.ndarray:
        """Return the state of each feature: LOW, HIGH, UNSEEN or EMPTY."""
        states = np.full(self.size, LOW, np.int32)
        states[MISSING] = EMPTY
        return states

    # Growing and shrinking

    def min_count_for_new_value(self, min_count: int) -> float | None:
        """Return how often a new value must occur to get a feature, or None if it never can."""
        return None

    def fallback_features(self) -> np.ndarray:
        """For each feature, return the one that its cells would get if it were removed.

        A feature that cannot be removed is its own fallback.
        """
        return np.arange(self.size)

    def keep_features(self, is_kept: np.ndarray) -> Self:
        """Return the field without the removable features that the mask leaves out."""
        return self

    # Saving

    @abstractmethod
    def to_contents(self) -> Contents: ...

    @classmethod
    @abstractmethod
    def from_contents(cls, contents: Contents) -> Self: ...

    def _contents(self, arrays: dict[str, np.ndarray], **meta: Any) -> Contents:
        return Contents({"kind": self.saved_kind, "column": self.column, **meta}, arrays)


def is_missing_value(value: Any) -> bool:
    """Whether a single cell is empty, or is a word such as `NA`."""
    return (text_of(value) or "").lower() in MISSING_WORDS

"""Free text, as a bag of words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._fm.encoding.fields.base import DeclaredRole, Field
from factorloom._fm.encoding.fields.categories import CategoryField
from factorloom._fm.encoding.vocabulary import FIRST, OTHER, PackedTexts
from factorloom._tables import Batch
from factorloom._tables.lists import split_cells
from factorloom._tables.words import WORDS, are_phrases

_SAMPLE_LISTS = 2000


@dataclass(frozen=True, eq=False)
class WordField(CategoryField):
    """Each known word has a feature, and other words are passed over.

    The m known words of a cell each have the value 1/√m, so long and short texts weigh alike.
    """

    saved_kind = "words"
    first_item = FIRST

    separator: str | None = WORDS

    @classmethod
    def detect(cls, batch: Batch, column: str, declared: DeclaredRole) -> Sequence[Field]:
        """Detect phrases. They may be whole cells, or the items of lists with `separator`."""
        cells = batch.cells.get_column(column)
        if declared.separator:
            cells = split_cells(cells[:_SAMPLE_LISTS], declared.separator).explode()
        holds_text = declared.role in (None, "multi") and are_phrases(cells)
        return [cls(column)] if holds_text or declared.role == "text" else []

    @property
    def name(self) -> str:
        return f"{self.column}.words"

    @property
    def role(self) -> str:
        return "text"

    def item_value(self, n_items: Any, sums_items: bool) -> Any:
        return n_items**-0.5

    def encode(self, batch: Batch, column: str) -> np.ndarray:
        """Return the feature of each word. The cells must already be split."""
        return self.encode_texts(batch.cells.get_column(column))

    def normalised(self, cells: pl.Series, decimal: str) -> pl.Series:
        return cells

    def encode_texts(self, texts: pl.Series) -> np.ndarray:
        return self.values.find(PackedTexts.of(texts), self.buckets, normalised=True)

    def encode_one(self, value: Any) -> int:
        if self.buckets:
            return self.bucket_of(value)
        return self.values.find_one(value) or OTHER

    def fallback_features(self) -> np.ndarray:
        fallbacks = np.arange(self.size)
        if not self.buckets:
            fallbacks[FIRST:] = OTHER
        return fallbacks

"""Long vectors, such as embeddings. They make one field, with a token for each number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from factorloom._fm.encoding.fields.base import RESERVED_LABELS, DeclaredRole, Field, FieldFeatures
from factorloom._fm.encoding.fields.vectors import detect_length, not_a_vector, parts_of
from factorloom._fm.encoding.vocabulary import FIRST
from factorloom._storage import Contents
from factorloom._tables import Batch, number_of
from factorloom._tables.lists import to_vectors

_MAX_SHORT_LENGTH = 8  # Up to this length, each position gets a field of its own instead.
_TYPICAL_NORM = 2.0
_MIN_DEVIATION_SHARE = 0.1  # of the typical deviation, for a position that hardly varied


@dataclass(frozen=True, eq=False)
class EmbeddingField(Field):
    """Position i has the feature FIRST + i, and the value (number - centre) × scale."""

    saved_kind = "embedding"
    MAX_VALUE = 4.0  # Values are clipped, so that one wild number cannot derail a fit.

    column: str
    centres: np.ndarray
    scales: np.ndarray
    rare_share: float = 0.0

    @classmethod
    def detect(cls, batch: Batch, column: str, declared: DeclaredRole) -> Sequence[Field]:
        """The first batch also sets the centres and the scales."""
        length = detect_length(batch, column, declared)
        if length <= _MAX_SHORT_LENGTH:
            return []
        vectors = to_vectors(batch, column, length)
        vectors = vectors[~np.isnan(vectors[:, 0])]
        deviations = vectors.std(axis=0)
        typical = np.median(deviations) or deviations.max() or np.abs(vectors).max() or 1.0
        deviations = np.maximum(deviations, _MIN_DEVIATION_SHARE * typical)
        return [cls(column, vectors.mean(axis=0), _TYPICAL_NORM / np.sqrt(length) / deviations)]

    @property
    def length(self) -> int:
        return len(self.centres)

    @property
    def role(self) -> str:
        return "vector"

    @property
    def size(self) -> int:
        return FIRST + self.length

    @property
    def is_multi_valued(self) -> bool:
        return True

    def label_of(self, feature: int) -> str:
        return RESERVED_LABELS[feature] if feature < FIRST else f"[{feature - FIRST}]"

    def encode_column(self, batch: Batch, column: str) -> FieldFeatures:
        vectors = to_vectors(batch, column, self.length)
        rows = np.flatnonzero(~np.isnan(vectors[:, 0]))
        return FieldFeatures(
            features=np.tile(np.arange(FIRST, self.size, dtype=np.uint32), len(rows)),
            item_rows=np.repeat(rows, self.length),
            values=self._values(vectors[rows]).ravel(),
        )

    def encode_items(self, value: Any, sums_items: bool) -> tuple[list[int], list[float]]:
        parts = parts_of(value)
        if not len(parts):
            return [], []
        numbers = np.array([number_of(part) for part in parts], np.float64)
        if len(numbers) != self.length or not np.isfinite(numbers).all():
            raise not_a_vector(value, self.column, self.length)
        return list(range(FIRST, self.size)), self._values(numbers).tolist()

    def _values(self, vectors: np.ndarray) -> np.ndarray:
        scaled = (vectors - self.centres) * self.scales
        return scaled.clip(-self.MAX_VALUE, self.MAX_VALUE).astype(np.float32)

    def to_contents(self) -> Contents:
        return self._contents({"centres": self.centres, "scales": self.scales})

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        centres = contents.array("centres", np.float64, None).copy()
        scales = contents.array("scales", np.float64, len(centres)).copy()
        return cls(str(contents.meta["column"]), centres, scales)

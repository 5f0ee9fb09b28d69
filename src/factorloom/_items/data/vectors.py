"""A column of vectors, such as embeddings of the items' texts, as features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._storage import Contents
from factorloom._tables import Batch
from factorloom._tables.lists import to_vectors

_MOST_COMPONENTS = 32
_SQUARED_LENGTH = 3.0  # On average, so that a vector counts for as much as this many categories.
_LARGEST_VALUE = 10.0


@dataclass(frozen=True, eq=False)
class VectorColumn:
    """A vector's principal components. No feature may be negative, so each component has one for either sign."""

    column: str
    mean: np.ndarray
    projection: np.ndarray  # the vector's length × components

    @classmethod
    def learn(cls, batch: Batch, column: str, length: int) -> Self:
        vectors = to_vectors(batch, column, length)
        vectors = vectors[~np.isnan(vectors[:, 0])]
        mean = vectors.mean(axis=0)
        spread = vectors.std(axis=0)
        spread[spread <= 1e-9 * np.abs(mean)] = np.inf  # A constant says nothing.
        standardised = (vectors - mean) / spread
        variances, axes = np.linalg.eigh(standardised.T @ standardised / len(vectors))
        variances, axes = variances[-_MOST_COMPONENTS:], axes[:, -_MOST_COMPONENTS:]
        scale = np.sqrt(_SQUARED_LENGTH / max(variances.sum(), 1e-30))
        return cls(column, mean, scale * axes / spread[:, None])

    @property
    def size(self) -> int:
        return 2 * self.projection.shape[1]

    def rows(self, batch: Batch) -> csr_array:
        """A missing cell, or a missing column, gives no features."""
        column = batch.table.find(self.column)
        if column is None:
            return csr_array((batch.cells.height, self.size), dtype=np.float32)
        components = np.nan_to_num(
            (to_vectors(batch, column, len(self.mean)) - self.mean) @ self.projection
        )
        return csr_array(
            np.hstack([components, -components]).clip(0, _LARGEST_VALUE).astype(np.float32)
        )

    def to_contents(self) -> Contents:
        return Contents(
            {"column": self.column},
            {"mean": self.mean, "projection": np.ascontiguousarray(self.projection)},
        )

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        mean = contents.array("mean", np.float64, None)
        return cls(
            str(contents.meta["column"]),
            mean,
            contents.array("projection", np.float64, len(mean), None),
        )

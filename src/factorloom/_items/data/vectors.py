"""A column of vectors, such as embeddings of the items' texts, as features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._storage import Contents
from factorloom._tables import Batch
from factorloom._tables.lists import to_vectors

_MAX_COMPONENTS = 32
_MEAN_SQUARED_LENGTH = 3.0  # A vector counts for as much as this many categories.
_MAX_VALUE = 10.0


@dataclass(frozen=True, eq=False)
class VectorColumn:
    """The principal components of a column of vectors.

    No feature may be negative, so each component has two features, one for each sign.
    """

    column: str
    mean: np.ndarray
    projection: np.ndarray  # The vector's length × the number of components.

    @classmethod
    def learn(cls, batch: Batch, column: str, length: int) -> Self:
        vectors = to_vectors(batch, column, length)
        vectors = vectors[~np.isnan(vectors[:, 0])]
        mean = vectors.mean(axis=0)
        deviation = vectors.std(axis=0)
        deviation[deviation <= 1e-9 * np.abs(mean)] = np.inf  # This leaves out a constant.
        standardised = (vectors - mean) / deviation

        # The largest eigenvalues come last.
        variances, axes = np.linalg.eigh(standardised.T @ standardised / len(vectors))
        kept_variance = variances[-_MAX_COMPONENTS:].sum()
        scale = np.sqrt(_MEAN_SQUARED_LENGTH / max(kept_variance, 1e-30))
        return cls(column, mean, scale * axes[:, -_MAX_COMPONENTS:] / deviation[:, None])

    @property
    def size(self) -> int:
        return 2 * self.projection.shape[1]

    def rows(self, batch: Batch) -> csr_array:
        """Return each row's features. A missing cell or column gives none."""
        column = batch.table.find(self.column)
        if column is None:
            return csr_array((batch.cells.height, self.size), dtype=np.float32)
        vectors = to_vectors(batch, column, len(self.mean))
        components = np.nan_to_num((vectors - self.mean) @ self.projection)
        both_signs = np.hstack([components, -components])
        return csr_array(both_signs.clip(0, _MAX_VALUE).astype(np.float32))

    def to_contents(self) -> Contents:
        arrays = {"mean": self.mean, "projection": np.ascontiguousarray(self.projection)}
        return Contents({"column": self.column}, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        mean = contents.array("mean", np.float64, None)
        projection = contents.array("projection", np.float64, len(mean), None)
        return cls(str(contents.meta["column"]), mean, projection)

"""Encoded examples, stored in small pieces and handed to the solvers in shuffled blocks."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from factorloom._fm.data.cache import ArrayCache, CacheKey
from factorloom._fm.data.counting import CodeCounts
from factorloom._fm.data.rows import EncodedRows, Examples, join_examples
from factorloom._fm.losses.links import LOG

_PIECES_PER_BLOCK = 16
_MAX_BLOCK_TOKENS = 1_300_000
_MIN_TOKENS_PER_ROW = 4  # A shorter row counts as this long, for its label and its other arrays.
_MIN_BLOCK_ROWS = 2048
_PREFERRED_BLOCKS = 32


class Piece(NamedTuple):
    """Some consecutive examples, in a cache."""

    cache: ArrayCache
    key: CacheKey

    def load(self) -> Examples:
        *row_arrays, labels, weights, groups = self.cache.get(self.key)
        return Examples(EncodedRows(*row_arrays), labels, weights, groups)


class ExampleTotals:
    """The sums over its examples that training needs before it starts."""

    def __init__(self, n_features: int) -> None:
        self.size = 0
        self.longest_row = 0
        self.is_one_hot = True  # No row has a value other than 1, or two tokens in a field.
        self.weight_sum = 0.0
        # These four sums are weighted.
        self.label_sum = 0.0
        self.square_sum = 0.0
        self.offset_sum = 0.0
        self.exposure_sum = 0.0  # of exp(offset)
        self._n_features = n_features
        self._counts = CodeCounts(n_features)

    @property
    def counts(self) -> np.ndarray:
        """How many times each feature occurs."""
        return self._counts.totals

    @property
    def mean_label(self) -> float:
        return self.label_sum / self.weight_sum

    @property
    def mean_square_norm(self) -> float:
        """The mean over rows of Σ x². For a table, that is about its number of fields."""
        return self.square_sum / self.weight_sum

    def count(self, examples: Examples) -> None:
        """Add these examples to the totals."""
        rows = examples.rows
        weights = examples.row_weights().astype(np.float64)
        square_norms = rows.row_sums(rows.values**2) if rows.values.size else rows.lengths
        self.size += examples.size
        self.longest_row = max(self.longest_row, int(rows.lengths.max(initial=0)))
        self.is_one_hot &= rows.is_one_hot()
        self.weight_sum += float(weights.sum())
        self.label_sum += float((weights * examples.labels).sum())
        self.square_sum += float((weights * square_norms).sum())
        if rows.offsets.size:
            self.offset_sum += float(weights @ rows.offsets)
            self.exposure_sum += float(weights @ LOG.inverse(rows.offsets.astype(np.float64)))
        else:
            self.exposure_sum += float(weights.sum())
        self._counts.add(rows.features, self._n_features)

    def merge(self, other: "ExampleTotals") -> Self:
        """Add the totals of other examples to these, in place."""
        self.size += other.size
        self.longest_row = max(self.longest_row, other.longest_row)
        self.is_one_hot &= other.is_one_hot
        self.weight_sum += other.weight_sum
        self.label_sum += other.label_sum
        self.square_sum += other.square_sum
        self.offset_sum += other.offset_sum
        self.exposure_sum += other.exposure_sum
        self.counts[:] += other.counts
        return self


class Dataset(ExampleTotals):
    """Examples that may not fit in memory. `expected_rows` only guides the size of the blocks."""

    def __init__(self, n_features: int, expected_rows: int) -> None:
        super().__init__(n_features)
        self.has_groups = False
        self._expected_rows = expected_rows
        self._cache = ArrayCache()
        self._pieces: list[Piece] = []

    @classmethod
    def of(cls, examples: Examples, n_features: int) -> "Dataset":
        """Wrap examples that are already in memory. Shuffle them first if they are sorted."""
        dataset = cls(n_features, examples.size)
        dataset.append(examples)
        return dataset

    def append(self, examples: Examples) -> None:
        if not examples.size:
            return
        self.count(examples)
        self.has_groups = bool(examples.groups.size)
        for part in self._cut_into_pieces(examples):
            key = self._cache.put([*part.rows, part.labels, part.weights, part.groups])
            self._pieces.append(Piece(self._cache, key))

    def __add__(self, other: "Dataset") -> "Dataset":
        """Return the examples of both data sets, without copying them."""
        both = Dataset(self._n_features, self.size + other.size).merge(self).merge(other)
        both.has_groups = self.has_groups
        both._pieces = self._pieces + other._pieces
        return both

    def blocks(self, random: np.random.Generator | None = None) -> list[list[Piece]]:
        """Group the pieces into blocks for `load`: in order, or shuffled if `random` is given.

        A shuffled block takes one piece from each stretch of the data, so that a file which is
        sorted by label trains as well as any other.
        """
        n_pieces = len(self._pieces)
        n_blocks = math.ceil(n_pieces / _PIECES_PER_BLOCK)
        positions = np.arange(n_blocks * _PIECES_PER_BLOCK)
        if random is None:
            grid = positions.reshape(n_blocks, -1)
        else:
            stretches = positions.reshape(-1, n_blocks)
            grid = random.permuted(stretches, axis=1).T
        blocks = []
        for block in grid.tolist():
            blocks.append([self._pieces[position] for position in block if position < n_pieces])
        return blocks

    def sample(self, rows: float) -> list[list[Piece]]:
        """Return blocks from all over the data, with about this many rows in all."""
        blocks = self.blocks(np.random.default_rng(0))
        share = min(1, rows / self.size)
        return blocks[: math.ceil(len(blocks) * share)]

    @staticmethod
    def load(block: Iterable[Piece]) -> Examples:
        return join_examples([piece.load() for piece in block])

    def whole(self) -> Examples:
        """Load all the examples at once."""
        return self.load(self._pieces)

    def _cut_into_pieces(self, examples: Examples) -> Iterator[Examples]:
        n_tokens = max(len(examples.rows.features), _MIN_TOKENS_PER_ROW * examples.size)
        max_block_rows = _MAX_BLOCK_TOKENS * examples.size // n_tokens
        preferred_block_rows = max(_MIN_BLOCK_ROWS, self._expected_rows // _PREFERRED_BLOCKS)
        piece_rows = max(1, min(max_block_rows, preferred_block_rows) // _PIECES_PER_BLOCK)
        cuts = np.append(np.arange(0, examples.size, piece_rows), examples.size)
        if self.has_groups:  # A query must not be cut in two.
            group_starts = examples.group_starts()
            cuts = np.unique(group_starts[np.searchsorted(group_starts, cuts)])
        for start, stop in pairwise(cuts.tolist()):
            yield examples.span(start, stop)

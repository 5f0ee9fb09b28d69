"""Encoded examples, kept in small pieces and handed out in shuffled blocks."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from factorloom._fm.data.cache import ArrayCache
from factorloom._fm.data.counting import Counts
from factorloom._fm.data.rows import EncodedRows, Examples, join_examples

_PIECES_IN_A_BLOCK = 16
_BLOCK_TOKENS = 1_300_000
_LEAST_BLOCK_ROWS = 2048
_BLOCKS_WANTED = 32

Piece = tuple[ArrayCache, Any]


class ExampleTotals:
    """What training must know of its examples before it starts. Totals add up."""

    def __init__(self, n_features: int) -> None:
        self.size, self.longest_row = 0, 0
        self.label_sum, self.weight_sum, self.square_sum, self.offset_sum = (
            0.0,
            0.0,
            0.0,
            0.0,
        )  # weighted
        self._n_features, self._counts = n_features, Counts()
        self._counts.add(np.zeros(0, np.uint32), n_features)

    @property
    def counts(self) -> np.ndarray:
        """How many times each feature occurs."""
        return self._counts.totals

    @property
    def mean_label(self) -> float:
        return self.label_sum / self.weight_sum

    @property
    def mean_square_norm(self) -> float:
        """The mean over rows of Σ x²: for a table, about its number of fields."""
        return self.square_sum / self.weight_sum

    def count(self, examples: Examples) -> None:
        rows, weights = examples.rows, examples.row_weights().astype(np.float64)
        self.size += examples.size
        self.longest_row = max(self.longest_row, int(rows.lengths.max(initial=0)))
        self.label_sum += float((weights * examples.labels).sum())
        self.weight_sum += float(weights.sum())
        self.offset_sum += float(weights @ rows.offsets) if rows.offsets.size else 0.0
        self.square_sum += float(
            (weights * (rows.row_sums(rows.values**2) if rows.values.size else rows.lengths)).sum()
        )
        self._counts.add(rows.features, self._n_features)

    def merge(self, other: "ExampleTotals") -> Self:
        for name in ("size", "label_sum", "weight_sum", "square_sum", "offset_sum"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.longest_row = max(self.longest_row, other.longest_row)
        self.counts[:] += other.counts
        return self


class Dataset(ExampleTotals):
    def __init__(self, n_features: int, expected_rows: int) -> None:
        super().__init__(n_features)
        self.has_groups = False
        self._expected_rows, self._cache = expected_rows, ArrayCache()
        self._pieces: list[Piece] = []

    @classmethod
    def of(cls, examples: Examples, n_features: int) -> "Dataset":
        """Examples that are already in memory. Shuffle them first if their order means something."""
        dataset = cls(n_features, examples.size)
        dataset.append(examples)
        return dataset

    def append(self, examples: Examples) -> None:
        if not examples.size:
            return
        self.count(examples)
        self.has_groups = bool(examples.groups.size)
        for piece in self._cut(examples):
            self._pieces.append((self._cache, self._cache.put([*piece.rows, *piece[1:]])))

    def __add__(self, other: "Dataset") -> "Dataset":
        both = Dataset(self._n_features, self.size + other.size).merge(self).merge(other)
        both.has_groups, both._pieces = self.has_groups, self._pieces + other._pieces
        return both

    def blocks(self, random: np.random.Generator | None = None) -> list[list[Piece]]:
        """Blocks for `load`, in order or shuffled.

        A shuffled block draws one piece from each stretch of the data, so a file sorted by label trains as well.
        """
        count = -(-len(self._pieces) // _PIECES_IN_A_BLOCK)
        grid = np.arange(count * _PIECES_IN_A_BLOCK)
        chosen = (
            grid.reshape(count, -1)
            if random is None
            else random.permuted(grid.reshape(-1, count), axis=1).T
        )
        return [
            [self._pieces[piece] for piece in block if piece < len(self._pieces)]
            for block in chosen.tolist()
        ]

    def sample(self, rows: float) -> list[list[Piece]]:
        """Blocks from all over the data, with about this many rows in all."""
        blocks = self.blocks(np.random.default_rng(0))
        return blocks[: math.ceil(len(blocks) * min(1, rows / self.size))]

    @staticmethod
    def load(block: Iterable[Piece]) -> Examples:
        parts = [cache.get(ticket) for cache, ticket in block]
        return join_examples([Examples(EncodedRows(*part[:-3]), *part[-3:]) for part in parts])

    def whole(self) -> Examples:
        return self.load(self._pieces)

    def _cut(self, examples: Examples) -> Iterator[Examples]:
        by_size = (
            _BLOCK_TOKENS * examples.size // max(len(examples.rows.features), 4 * examples.size)
        )
        step = max(
            1,
            min(by_size, max(_LEAST_BLOCK_ROWS, self._expected_rows // _BLOCKS_WANTED))
            // _PIECES_IN_A_BLOCK,
        )
        cuts = np.append(np.arange(0, examples.size, step), examples.size)
        if self.has_groups:
            starts = examples.group_starts()
            cuts = np.unique(starts[np.searchsorted(starts, cuts)])
        return map(examples.span, cuts[:-1].tolist(), cuts[1:].tolist())

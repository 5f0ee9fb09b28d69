"""Encoded rows and labelled examples, in the form that the kernels read.

No one-hot matrix is ever built. A row is a run of *tokens*, and a token is one feature (an index
into the weights) with its field and its value.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from factorloom._runtime.arrays import starts_of
from factorloom._runtime.kernel import bare_kernel

# An empty array stands for the usual case, so that the usual case takes no memory.
NO_FIELDS = np.empty(0, np.uint16)
ALL_ONES = np.empty(0, np.float32)
NO_OFFSETS = np.empty(0, np.float32)
NO_GROUPS = np.empty(0, np.uint32)


class EncodedRows(NamedTuple):
    """Rows laid out like a CSR matrix: row r holds the tokens `starts[r]:starts[r + 1]`."""

    starts: np.ndarray  # int64, from 0
    # One entry for each token:
    features: np.ndarray  # uint32
    fields: np.ndarray = NO_FIELDS  # uint16; empty if a token's position in its row is its field
    values: np.ndarray = ALL_ONES  # float32
    # One entry for each row:
    scales: np.ndarray = ALL_ONES  # float32; multiplies the row's cross term
    offsets: np.ndarray = NO_OFFSETS  # float32; is added to the row's score

    @classmethod
    def from_matrix(cls, features: np.ndarray) -> "EncodedRows":
        """Make rows from a matrix of features that has one column for each field."""
        n_rows, n_fields = features.shape
        starts = np.arange(n_rows + 1) * n_fields
        return cls(starts, np.ascontiguousarray(features, np.uint32).reshape(-1))

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.starts) - 1

    @property
    def lengths(self) -> np.ndarray:
        """The number of tokens in each row."""
        return np.diff(self.starts)

    # The next four methods return an optional array in full, even where it is stored empty.

    def token_fields(self) -> np.ndarray:
        if self.fields.size:
            return self.fields
        row_starts = np.repeat(self.starts[:-1], self.lengths)
        return (np.arange(len(self.features)) - row_starts).astype(np.uint16)

    def token_values(self) -> np.ndarray:
        return self.values if self.values.size else np.ones(len(self.features), np.float32)

    def row_scales(self) -> np.ndarray:
        return self.scales if self.scales.size else np.ones(self.size, np.float32)

    def row_offsets(self) -> np.ndarray:
        return self.offsets if self.offsets.size else np.zeros(self.size, np.float32)

    def is_one_hot(self) -> bool:
        """Whether all values are 1, and the fields rise along each row, so none is repeated."""
        if self.values.size or not self.fields.size:
            return not self.values.size
        rises = np.ones(len(self.fields) + 1, bool)
        rises[1:-1] = self.fields[1:] > self.fields[:-1]
        rises[self.starts] = True
        return bool(rises.all())

    def row_sums(self, token_amounts: np.ndarray) -> np.ndarray:
        """Sum, within each row, an amount that is given for each token."""
        token_rows = np.repeat(np.arange(self.size), self.lengths)
        return np.bincount(token_rows, token_amounts, self.size)

    def span(self, start: int, stop: int) -> "EncodedRows":
        """Return consecutive rows, without copying their tokens."""
        starts = self.starts[start : stop + 1]
        tokens = slice(starts[0], starts[-1])
        return EncodedRows(
            starts=starts - starts[0],
            features=self.features[tokens],
            fields=self.fields[tokens],
            values=self.values[tokens],
            scales=self.scales[start:stop],
            offsets=self.offsets[start:stop],
        )

    def take(self, positions: np.ndarray) -> "EncodedRows":
        """Return the rows at these positions, in this order."""
        starts = starts_of(self.lengths[positions])
        positions = positions.astype(np.int64)

        def take_tokens(source: np.ndarray) -> np.ndarray:
            if not source.size:
                return np.empty(0, source.dtype)
            target = np.empty(starts[-1], source.dtype)
            _copy_rows(self.starts, positions, source.view(np.uint16), target.view(np.uint16))
            return target

        return EncodedRows(
            starts=starts,
            features=take_tokens(self.features),
            fields=take_tokens(self.fields),
            values=take_tokens(self.values),
            scales=_take_optional(self.scales, positions),
            offsets=_take_optional(self.offsets, positions),
        )

    def keep_tokens(self, is_kept: np.ndarray) -> "EncodedRows":
        """Return the same rows with only the tokens that the mask keeps."""
        if is_kept.all():
            return self
        starts = np.empty_like(self.starts)
        features = np.empty_like(self.features)
        fields = np.empty(len(features), np.uint16)
        _keep_tokens(self.starts, self.features, self.fields, is_kept, starts, features, fields)
        return self._replace(
            starts=starts,
            features=features[: starts[-1]],
            fields=fields[: starts[-1]],
            values=_take_optional(self.values, is_kept),
        )


class Examples(NamedTuple):
    """Encoded rows with the labels that they should predict."""

    rows: EncodedRows
    labels: np.ndarray  # float32: the share of positives, a class's number, or a scaled value
    weights: np.ndarray = ALL_ONES  # float32
    groups: np.ndarray = NO_GROUPS  # uint32: each row's query. A query's rows are adjacent.

    @property
    def size(self) -> int:
        return len(self.labels)

    def row_weights(self) -> np.ndarray:
        return self.weights if self.weights.size else np.ones(self.size, np.float32)

    def group_starts(self) -> np.ndarray:
        """Return where each query starts, followed by where the last one ends."""
        changes = np.flatnonzero(self.groups[1:] != self.groups[:-1]) + 1
        return np.concatenate([[0], changes, [self.size]])

    def span(self, start: int, stop: int) -> "Examples":
        return Examples(
            rows=self.rows.span(start, stop),
            labels=self.labels[start:stop],
            weights=self.weights[start:stop],
            groups=self.groups[start:stop],
        )

    def take(self, positions: np.ndarray) -> "Examples":
        return Examples(
            rows=self.rows.take(positions),
            labels=_take_optional(self.labels, positions),
            weights=_take_optional(self.weights, positions),
            groups=_take_optional(self.groups, positions),
        )


def make_examples(
    rows: EncodedRows,
    labels: np.ndarray,
    weights: np.ndarray | None,
    queries: np.ndarray | None,
    largest_weight: float = 1.0,
) -> Examples:
    """Make examples from rows, their labels, and any weights or queries.

    If all weights are below 1, they are scaled up so that the largest is 1. Only their ratios
    matter, and float32 might lose very small numbers.
    """
    scaled_weights = ALL_ONES
    if weights is not None:
        scaled_weights = (weights / min(largest_weight, 1.0)).astype(np.float32)
    return Examples(rows, labels, scaled_weights, NO_GROUPS if queries is None else queries)


def with_context(context: EncodedRows, rows: EncodedRows) -> EncodedRows:
    """Put the tokens of one row of context at the start of each of the rows."""
    context_length = len(context.features)
    insert_at = np.repeat(rows.starts[:-1], context_length)

    def prepend(context_tokens: np.ndarray, row_tokens: np.ndarray) -> np.ndarray:
        return np.insert(row_tokens, insert_at, np.tile(context_tokens, rows.size))

    return EncodedRows(
        starts=rows.starts + context_length * np.arange(rows.size + 1),
        features=prepend(context.features, rows.features),
        fields=prepend(context.token_fields(), rows.token_fields()),
        values=prepend(context.token_values(), rows.token_values()),
        offsets=np.repeat(context.offsets, rows.size) if context.offsets.size else rows.offsets,
    )


def with_tokens(rows: EncodedRows, features_by_field: Mapping[int, np.ndarray]) -> EncodedRows:
    """Add one token of value 1 to the end of each row, for each of these fields."""
    if not features_by_field:
        return rows
    n_added = len(features_by_field)
    insert_at = np.repeat(rows.starts[1:], n_added)
    features = np.column_stack(list(features_by_field.values())).ravel()
    fields = np.tile(list(features_by_field), rows.size)
    return rows._replace(
        starts=rows.starts + n_added * np.arange(rows.size + 1),
        features=np.insert(rows.features, insert_at, features),
        fields=np.insert(rows.token_fields(), insert_at, fields),
        values=np.insert(rows.token_values(), insert_at, 1),
    )


def join_rows(parts: Sequence[EncodedRows]) -> EncodedRows:
    """Concatenate rows. An optional array stays empty if it is empty in every part."""
    fields = NO_FIELDS
    if any(part.fields.size for part in parts):
        fields = np.concatenate([part.token_fields() for part in parts])
    values = ALL_ONES
    if any(part.values.size for part in parts):
        values = np.concatenate([part.token_values() for part in parts])
    scales = ALL_ONES
    if any(part.scales.size for part in parts):
        scales = np.concatenate([part.row_scales() for part in parts])
    lengths = np.concatenate([part.starts[1:] - part.starts[:-1] for part in parts])
    return EncodedRows(
        starts=starts_of(lengths),
        features=np.concatenate([part.features for part in parts]),
        fields=fields,
        values=values,
        scales=scales,
        offsets=np.concatenate([part.offsets for part in parts]),
    )


def join_examples(parts: Sequence[Examples]) -> Examples:
    """Concatenate parts of one data set. Either all of them have weights or groups, or none has."""
    return Examples(
        rows=join_rows([part.rows for part in parts]),
        labels=np.concatenate([part.labels for part in parts]),
        weights=np.concatenate([part.weights for part in parts]),
        groups=np.concatenate([part.groups for part in parts]),
    )


def _take_optional(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    return array[index] if array.size else array


@bare_kernel
def _copy_rows(
    starts: np.ndarray, positions: np.ndarray, source: np.ndarray, target: np.ndarray
) -> None:
    """Copy the tokens of some rows. They come as 16-bit words, so one kernel serves every type."""
    words_per_token = len(source) // starts[-1]
    end = 0
    for row in positions:
        words = source[words_per_token * starts[row] : words_per_token * starts[row + 1]]
        destination = target[end:]
        for word in range(len(words)):
            destination[word] = words[word]
        end += len(words)


@bare_kernel
def _keep_tokens(
    starts: np.ndarray,
    features: np.ndarray,
    fields: np.ndarray,
    is_kept: np.ndarray,
    new_starts: np.ndarray,
    new_features: np.ndarray,
    new_fields: np.ndarray,
) -> None:
    """A dropped token is written too, and then overwritten, which saves a branch."""
    end = np.uint64(0)
    new_starts[0] = 0
    for row in range(len(starts) - 1):
        start = np.uint64(starts[row])
        for token in range(start, np.uint64(starts[row + 1])):
            new_features[end] = features[token]
            new_fields[end] = fields[token] if len(fields) else token - start
            end += np.uint64(is_kept[token])
        new_starts[row + 1] = end

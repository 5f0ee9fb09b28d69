"""Encoded rows, as the kernels read them. No one-hot matrix exists: a feature is an index into the weights."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from factorloom._runtime.kernel import bare_kernel

NO_FIELDS = np.empty(0, np.uint16)
ALL_ONES = np.empty(0, np.float32)
NO_OFFSETS = np.empty(0, np.float32)
NO_GROUPS = np.empty(0, np.uint32)


class Rows(NamedTuple):
    """Row r is the tokens `starts[r]:starts[r + 1]`. An empty array stands for the usual case, and costs nothing."""

    starts: np.ndarray  # int64, from 0
    features: np.ndarray  # uint32
    fields: np.ndarray = NO_FIELDS  # uint16; empty when a token's position in its row is its field
    values: np.ndarray = ALL_ONES  # float32
    scales: np.ndarray = ALL_ONES  # float32, one for each row: multiplies its cross term
    offsets: np.ndarray = NO_OFFSETS  # float32, one for each row: is added to its score

    @classmethod
    def regular(cls, features: np.ndarray) -> "Rows":
        """Rows from a matrix with one feature for each field."""
        rows, width = features.shape
        return cls(
            np.arange(rows + 1) * width, np.ascontiguousarray(features, np.uint32).reshape(-1)
        )

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def token_fields(self) -> np.ndarray:
        if self.fields.size:
            return self.fields
        return (np.arange(len(self.features)) - np.repeat(self.starts[:-1], self.lengths)).astype(
            np.uint16
        )

    def token_values(self) -> np.ndarray:
        return self.values if self.values.size else np.ones(len(self.features), np.float32)

    def row_scales(self) -> np.ndarray:
        return self.scales if self.scales.size else np.ones(self.size, np.float32)

    def row_offsets(self) -> np.ndarray:
        return self.offsets if self.offsets.size else np.zeros(self.size, np.float32)

    def row_sums(self, tokens: np.ndarray) -> np.ndarray:
        """For each row, the sum of a quantity given for each token."""
        return np.bincount(np.repeat(np.arange(self.size), self.lengths), tokens, self.size)

    def span(self, start: int, stop: int) -> "Rows":
        """Consecutive rows, without a copy."""
        starts = self.starts[start : stop + 1]
        tokens = slice(starts[0], starts[-1])
        own = self.scales[start:stop], self.offsets[start:stop]
        return Rows(
            starts - starts[0],
            self.features[tokens],
            self.fields[tokens],
            self.values[tokens],
            *own,
        )

    def take(self, chosen: np.ndarray) -> "Rows":
        """The rows at these positions, in this order."""
        starts = starts_of(self.lengths[chosen])
        taken = []
        for tokens in (self.features, self.fields, self.values):
            taken.append(np.empty(starts[-1] if tokens.size else 0, tokens.dtype))
            if tokens.size:
                _copy_rows(
                    self.starts,
                    chosen.astype(np.int64),
                    tokens.view(np.uint16),
                    taken[-1].view(np.uint16),
                )
        return Rows(starts, *taken, _take(self.scales, chosen), _take(self.offsets, chosen))  # type: ignore[call-arg]

    def keep_tokens(self, kept: np.ndarray) -> "Rows":
        """The same rows, with only the tokens that a mask keeps."""
        lost_before = np.searchsorted(np.flatnonzero(~kept), self.starts)
        if not lost_before[-1]:
            return self
        values = _take(self.values, kept)
        return Rows(
            self.starts - lost_before,
            self.features[kept],
            self.token_fields()[kept],
            values,
            *self[4:],
        )


def with_context(context: Rows, rows: Rows) -> Rows:
    """Each of the rows, after the tokens of one row of context."""
    length, places = len(context.features), np.repeat(rows.starts[:-1], len(context.features))
    parts = [(each.features, each.token_fields(), each.token_values()) for each in (rows, context)]
    tokens = (
        np.insert(own, places, np.tile(added, rows.size)) for own, added in zip(*parts, strict=True)
    )
    offsets = np.repeat(context.offsets, rows.size) if context.offsets.size else rows.offsets
    return Rows(rows.starts + length * np.arange(rows.size + 1), *tokens)._replace(offsets=offsets)


class Examples(NamedTuple):
    """Rows with what they should predict."""

    rows: Rows
    labels: np.ndarray  # float32: the share of positives, or a standardised value
    weights: np.ndarray = ALL_ONES  # float32
    groups: np.ndarray = NO_GROUPS  # uint32; the rows of one query lie together

    @property
    def size(self) -> int:
        return len(self.labels)

    def row_weights(self) -> np.ndarray:
        return self.weights if self.weights.size else np.ones(self.size, np.float32)

    def group_starts(self) -> np.ndarray:
        """Where each query starts, and where the last one ends."""
        return np.concatenate(
            [[0], np.flatnonzero(self.groups[1:] != self.groups[:-1]) + 1, [self.size]]
        )

    def span(self, start: int, stop: int) -> "Examples":
        return Examples(self.rows.span(start, stop), *(column[start:stop] for column in self[1:]))

    def take(self, chosen: np.ndarray) -> "Examples":
        return Examples(self.rows.take(chosen), *(_take(column, chosen) for column in self[1:]))


def starts_of(lengths: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def join_rows(parts: Sequence[Rows]) -> Rows:
    fields, values, scales = (any(part[array].size for part in parts) for array in (2, 3, 4))
    return Rows(
        starts_of(np.concatenate([part.starts[1:] - part.starts[:-1] for part in parts])),
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.token_fields() for part in parts]) if fields else NO_FIELDS,
        np.concatenate([part.token_values() for part in parts]) if values else ALL_ONES,
        np.concatenate([part.row_scales() for part in parts]) if scales else ALL_ONES,
        np.concatenate([part.offsets for part in parts]),
    )


def join_examples(parts: Sequence[Examples]) -> Examples:
    """Join parts of one data set: either all of them have weights or groups, or none has."""
    rows, *columns = zip(*parts, strict=True)
    return Examples(join_rows(rows), *map(np.concatenate, columns))


def _take(optional: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return optional[chosen] if optional.size else optional


@bare_kernel
def _copy_rows(
    starts: np.ndarray, chosen: np.ndarray, source: np.ndarray, target: np.ndarray
) -> None:
    """Tokens of any type are copied as 16-bit words, so that one compiled copy serves all."""
    words = len(source) // starts[-1]
    end = 0
    for row in chosen:
        tokens = source[words * starts[row] : words * starts[row + 1]]
        place = target[end:]
        for word in range(len(tokens)):
            place[word] = tokens[word]
        end += len(tokens)

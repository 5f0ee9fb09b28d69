"""The encoder as a graph: from raw columns to tokens. A cell that it cannot read as we do marks its row as unread."""

import functools
import operator
from typing import NamedTuple

import numpy as np

from factorloom._click.interop.onnx_categories import read_categories
from factorloom._click.interop.onnx_dates import Dates, read_dates
from factorloom._click.interop.onnx_text import split_lists
from factorloom._fm.encoding.fields import (
    FIRST,
    MISSING,
    Categories,
    Clock,
    Component,
    Field,
    Numbers,
)
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.models.graph import GraphTokens, Node


class _Encoded(NamedTuple):
    """One field's tokens: one for each row, or for a list one for each item."""

    features: Node
    unread: Node  # for each row
    values: Node | None = None
    owners: Node | None = None  # each item's row


class GraphEncoder:
    def __init__(self, encoder: TableEncoder, columns: dict[str, Node]) -> None:
        self._encoder = encoder
        self._columns = columns
        self._rows = columns[encoder.columns[0]].positions()
        self._row_zeros = self._rows.filled(0.0)
        self._dates: dict[str, Dates] = {}

    def encode(self) -> tuple[GraphTokens, Node]:
        """The tokens, and which rows are unread."""
        graph, encoder = self._rows.graph, self._encoder
        fields = [self._encode_field(field) for field in encoder.fields]
        unread = functools.reduce(operator.or_, (field.unread for field in fields))
        features = [
            field.features + int(start)
            for field, start in zip(fields, encoder.offsets[:-1], strict=True)
        ]
        if not encoder.multi_valued.any():
            matrix = graph("Concat", *(column.expanded(1) for column in features), axis=1)
            return GraphTokens(
                matrix, matrix.filled(1.0), encoder.feature_fields(), self._row_zeros
            ), unread
        ones = self._rows.filled(1.0)
        values = graph("Concat", *(field.values or ones for field in fields), axis=0)
        owners = graph("Concat", *(field.owners or self._rows for field in fields), axis=0)
        end_to_end = graph("Concat", *features, axis=0)
        return GraphTokens(
            end_to_end, values, encoder.feature_fields(), self._row_zeros, owners
        ), unread

    def _encode_field(self, field: Field) -> _Encoded:
        cells = self._columns[field.column]
        if isinstance(field, Component):
            return _encode_component(field, cells)
        if isinstance(field, Numbers):
            return _Encoded(_number_features(field, cells), cells.graph("IsInf", cells))
        if isinstance(field, Clock):
            return self._encode_clock(field, cells)
        if field.separator:
            return self._encode_lists(field, cells, field.separator)
        return _Encoded(*read_categories(field, self._encoder.spellings.get(field.column), cells))

    def _encode_lists(self, field: Categories, cells: Node, separator: str) -> _Encoded:
        items, owners = split_lists(cells, separator)
        features, unread = read_categories(field, self._encoder.spellings.get(field.column), items)
        values = (features > MISSING).cast(np.float32)
        if not self._encoder.sums_items:
            counts = cells.graph("Max", self._row_zeros.add_at(owners, values), 1.0)
            values = values / owners.look_up(counts)
        unread_rows = self._row_zeros.add_at(owners, unread.cast(np.float32)) > 0.0
        return _Encoded(features, unread_rows, values, owners)

    def _encode_clock(self, field: Clock, cells: Node) -> _Encoded:
        if field.column not in self._dates:
            self._dates[field.column] = read_dates(field, cells)
        hours, present, unread = self._dates[field.column]
        # 1970 began on a Thursday.
        value = hours % 24 if field.part == "hour" else (hours + 3 * 24) % (7 * 24) / 24
        return _Encoded(present.choose(value + FIRST, MISSING), unread)


def _encode_component(field: Component, vectors: Node) -> _Encoded:
    """A vector is missing only if all of its numbers are."""
    graph = vectors.graph
    numbers = vectors.pick(field.position, 1)
    partly_missing = graph("Xor", graph("IsNaN", numbers), graph("IsNaN", vectors.pick(0, 1)))
    return _Encoded(_number_features(field, numbers), graph("IsInf", numbers) | partly_missing)


def _number_features(field: Numbers, numbers: Node) -> Node:
    features = _count_below(field.edges, numbers) + FIRST
    if len(field.frequent):
        order, halfway = field.rising
        nearest = _count_below(halfway, numbers).look_up(order)
        value = nearest.look_up(field.frequent)
        far = abs(value - numbers) > abs(value) * np.float64(field.tolerance)
        features = far.choose(features, nearest + field.first_frequent)
    return numbers.graph("IsNaN", numbers).choose(MISSING, features)


def _count_below(rising: np.ndarray, numbers: Node) -> Node:
    """A binary search, unrolled."""
    steps = max(len(rising).bit_length(), 1)
    padded = numbers.graph.node(np.append(rising, np.full(2**steps - len(rising), np.inf)))
    below = numbers.graph.node(0)
    for step in (2**bit for bit in reversed(range(steps))):
        below = below + ((below + (step - 1)).look_up(padded) < numbers).cast(np.int64) * step
    return below

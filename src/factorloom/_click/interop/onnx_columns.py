"""A table encoder as an ONNX graph, from raw columns to tokens.

If the graph cannot read a cell as our own encoder would, it marks the row as unreadable, and the
row's prediction is NaN.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from factorloom._click.interop.onnx_categories import read_categories
from factorloom._click.interop.onnx_dates import Dates, read_dates
from factorloom._click.interop.onnx_text import split_lists
from factorloom._click.interop.onnx_words import read_words
from factorloom._fm.encoding.fields import (
    FIRST,
    MISSING,
    OTHER,
    CategoryField,
    CombinationField,
    DateField,
    EmbeddingField,
    Field,
    NumberField,
    VectorField,
    WordField,
)
from factorloom._fm.encoding.fields.calendar_parts import CALENDAR_PARTS, day_number
from factorloom._fm.encoding.fields.combinations import keys_of
from factorloom._fm.encoding.fields.dates import ELAPSED
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.models.graph import GraphTokens, Node


class _FieldTokens(NamedTuple):
    """One field's tokens: one for each row, or in a list column one for each item."""

    features: Node
    is_unreadable: Node  # for each row
    values: Node | None = None
    item_rows: Node | None = None


class GraphEncoder:
    """Adds the operations of a table encoder to the graph that `columns` belong to."""

    def __init__(self, encoder: TableEncoder, columns: dict[str, Node]) -> None:
        self._encoder = encoder
        self._columns = columns
        self._rows = columns[encoder.columns[0]].positions()
        self._row_zeros = self._rows.filled(0.0)
        self._dates: dict[str, Dates] = {}  # A date column is parsed once for all its fields.

    def encode(self) -> tuple[GraphTokens, Node]:
        """Return the tokens, and which rows are unreadable."""
        fields: list[_FieldTokens] = []
        for field in self._encoder.fields:
            fields.append(
                _combine(field, fields)
                if isinstance(field, CombinationField)
                else self._encode_field(field)
            )
        is_unreadable = functools.reduce(operator.or_, [field.is_unreadable for field in fields])
        features = [
            field.features + int(first_feature)
            for field, first_feature in zip(fields, self._encoder.field_starts[:-1], strict=True)
        ]
        if self._encoder.multi_valued.any():
            return self._flat_tokens(fields, features), is_unreadable
        return self._matrix_tokens(features), is_unreadable

    def _matrix_tokens(self, features: list[Node]) -> GraphTokens:
        columns = [column.expanded(1) for column in features]
        matrix = self._rows.graph("Concat", *columns, axis=1)
        feature_fields = self._encoder.feature_fields()
        return GraphTokens(matrix, matrix.filled(1.0), feature_fields, self._row_zeros)

    def _flat_tokens(self, fields: list[_FieldTokens], features: list[Node]) -> GraphTokens:
        """Lay the tokens of all the fields end to end, so that lists need no padding."""
        graph = self._rows.graph
        ones = self._rows.filled(1.0)
        values = graph("Concat", *[field.values or ones for field in fields], axis=0)
        token_rows = graph("Concat", *[field.item_rows or self._rows for field in fields], axis=0)
        flat_features = graph("Concat", *features, axis=0)
        feature_fields = self._encoder.feature_fields()
        return GraphTokens(flat_features, values, feature_fields, self._row_zeros, token_rows)

    def _encode_field(self, field: Field) -> _FieldTokens:
        cells = self._columns[field.column]
        if isinstance(field, VectorField):
            return _encode_component(field, cells)
        if isinstance(field, NumberField):
            return _FieldTokens(_number_features(field, cells), cells.graph("IsInf", cells))
        if isinstance(field, DateField):
            return self._encode_dates(field, cells)
        if isinstance(field, EmbeddingField):
            return self._encode_embeddings(field, cells)
        if isinstance(field, WordField):
            return self._encode_words(field, cells)
        assert isinstance(field, CategoryField)
        if field.separator:
            return self._encode_lists(field, cells, field.separator)
        return _FieldTokens(*self._read_categories(field, cells))

    def _read_categories(self, field: CategoryField, cells: Node) -> tuple[Node, Node]:
        return read_categories(field, self._encoder.spellings.get(field.column), cells)

    def _encode_lists(self, field: CategoryField, cells: Node, separator: str) -> _FieldTokens:
        items, item_rows = split_lists(cells, separator)
        features, is_unreadable = self._read_categories(field, items)
        values = (features > MISSING).cast(np.float32)
        if not self._encoder.sums_items:
            lengths = cells.graph("Max", self._row_zeros.add_at(item_rows, values), 1.0)
            values = values / item_rows.look_up(lengths)
        unreadable_items = self._row_zeros.add_at(item_rows, is_unreadable.cast(np.float32))
        return _FieldTokens(features, unreadable_items > 0.0, values, item_rows)

    def _encode_words(self, field: WordField, cells: Node) -> _FieldTokens:
        features, word_rows = read_words(field, cells)
        is_known = (features > MISSING).cast(np.float32)
        lengths = cells.graph("Max", self._row_zeros.add_at(word_rows, is_known), 1.0)
        values = is_known / word_rows.look_up(cells.graph("Sqrt", lengths))
        return _FieldTokens(features, self._rows.filled(False), values, word_rows)

    def _encode_embeddings(self, field: EmbeddingField, vectors: Node) -> _FieldTokens:
        """A vector that is only partly missing is unreadable."""
        graph = vectors.graph
        is_missing = graph("IsNaN", vectors)
        limit = np.float64(field.MAX_VALUE)
        values = graph("Clip", (vectors - field.centres) * field.scales, -limit, limit)
        values = is_missing.choose(np.float64(0), values).cast(np.float32)
        is_partly_missing = graph("Xor", is_missing, is_missing.pick([0], 1))
        n_faults = (is_partly_missing | graph("IsInf", vectors)).cast(np.float32).sum(1)
        features = graph("Expand", np.arange(FIRST, field.size), vectors.shape)
        rows = graph("Expand", self._rows.expanded(1), vectors.shape)
        return _FieldTokens(
            features.reshape(-1), n_faults > 0.0, values.reshape(-1), rows.reshape(-1)
        )

    def _encode_dates(self, field: DateField, cells: Node) -> _FieldTokens:
        if field.column not in self._dates:
            self._dates[field.column] = read_dates(field, cells)
        dates = self._dates[field.column]
        if field.part == ELAPSED:
            days = day_number(dates.hours).cast(np.float64)
            value = _search_sorted(np.array(field.period_ends, np.float64), days)
        else:
            value = CALENDAR_PARTS[field.part].value_at(dates.hours)
        return _FieldTokens(dates.is_present.choose(value + FIRST, MISSING), dates.is_unreadable)


def _combine(field: CombinationField, earlier: list[_FieldTokens]) -> _FieldTokens:
    parents = [earlier[parent] for parent in field.parents]
    pairs = zip(parents, field.codes, strict=True)
    keys = keys_of([parent.features.look_up(codes) for parent, codes in pairs])
    features = keys.graph(
        "LabelEncoder",
        keys,
        domain="ai.onnx.ml",
        default_int64=OTHER,
        keys_int64s=field.keys.tolist(),
        values_int64s=field.features.tolist(),
    )
    return _FieldTokens(features, parents[0].is_unreadable)


def _encode_component(field: VectorField, vectors: Node) -> _FieldTokens:
    """Encode one number of a vector column. A vector that is only partly missing is unreadable."""
    graph = vectors.graph
    numbers = vectors.pick(field.position, 1)
    is_partly_missing = graph("Xor", graph("IsNaN", numbers), graph("IsNaN", vectors.pick(0, 1)))
    features = _number_features(field, numbers)
    return _FieldTokens(features, graph("IsInf", numbers) | is_partly_missing)


def _number_features(field: NumberField, numbers: Node) -> Node:
    """Return each number's bin, or its own feature if it is one of the frequent values."""
    features = _search_sorted(field.edges, numbers) + FIRST
    if len(field.frequent):
        order, midpoints = field.sorted_frequent
        nearest = _search_sorted(midpoints, numbers).look_up(order)
        nearest_value = nearest.look_up(field.frequent)
        is_far = abs(nearest_value - numbers) > abs(nearest_value) * np.float64(field.tolerance)
        features = is_far.choose(features, nearest + field.first_frequent)
    return numbers.graph("IsNaN", numbers).choose(MISSING, features)


def _search_sorted(edges: np.ndarray, numbers: Node) -> Node:
    """Count the edges below each number, by a binary search that is unrolled into the graph."""
    n_steps = max(len(edges).bit_length(), 1)
    padding = np.full(2**n_steps - len(edges), np.inf)
    padded_edges = numbers.graph.node(np.append(edges, padding))
    count = numbers.graph.node(0)
    for bit in reversed(range(n_steps)):
        step = 2**bit
        is_below = (count + (step - 1)).look_up(padded_edges) < numbers
        count = count + is_below.cast(np.int64) * step
    return count

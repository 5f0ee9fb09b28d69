"""Features of items, users and contexts: those of the click job's encoder, and then those of any vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import FIRST, CategoryField, Field, NumberField
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.params import ClickColumns
from factorloom._items.data.vectors import VectorColumn
from factorloom._items.params import ItemRoles
from factorloom._recommend.query.sparse import unit_rows, with_values
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents
from factorloom._tables import Batch, Table, to_numbers, to_text
from factorloom._tables.lists import BRACKETS, split_cells, vector_length

_MIN_COUNT = 2
_COARSE_BINS = (4, 12)  # A quantity is also cut into these, so that near values share features.
_VECTOR_RARITY = 3.0  # That of a category which one row in twenty has.
_CELLS_TO_TRY = 200


@dataclass(frozen=True, eq=False)
class FeatureCoder:
    """Turns rows of a table into rows of features. Missing, rare and unseen values give nothing."""

    encoder: TableEncoder
    vectors: tuple[VectorColumn, ...]
    rarity: np.ndarray  # Each feature's inverse document frequency, at the fit.

    @classmethod
    def empty(cls) -> Self:
        return cls(TableEncoder([]), (), np.zeros(0, np.float32))

    @classmethod
    def learn(
        cls, batch: Batch, columns: Sequence[str], roles: ItemRoles, dates: Sequence[str] = ()
    ) -> Self:
        if not (columns and batch.cells.height):
            return cls.empty()
        table = batch.table
        separators = {table.find(name): separator for name, separator in roles.multi.items()}
        multi = {column: separators[column] for column in columns if column in separators}
        categorical = [column for column in columns if column in map(table.find, roles.categorical)]
        undeclared = sorted(set(columns) - {*multi, *categorical, *dates})
        lengths = {column: vector_length(batch.cells[column]) for column in undeclared}
        vectors = tuple(
            VectorColumn.learn(batch, column, length)
            for column, length in lengths.items()
            if length
        )

        others = [
            column for column in table.columns if column not in columns or lengths.get(column)
        ]
        asked = ClickColumns(multi=multi, categorical=categorical, dates=dates, ignore=others)
        batch = _with_lowercase(
            batch, [column for column, separator in multi.items() if separator == " "]
        )
        encoder = _learn_encoder(batch, asked)
        counts = np.bincount(_indicators(encoder, batch).indices, minlength=encoder.n_features)
        rarity = [np.log((1 + batch.cells.height) / np.maximum(counts, 1))]
        rarity += [np.full(vector.size, _VECTOR_RARITY) for vector in vectors]
        return cls(encoder, vectors, np.concatenate(rarity).astype(np.float32))

    @property
    def size(self) -> int:
        return len(self.rarity)

    @property
    def columns(self) -> list[str]:
        return sorted([*self.encoder.columns, *(vector.column for vector in self.vectors)])

    @cached_property
    def labels(self) -> list[str]:
        labels = [
            f"{field.name} {label}" for field in self.encoder.fields for label in field.labels()
        ]
        return labels + [vector.column for vector in self.vectors for _ in range(vector.size)]

    def rows(self, batch: Batch) -> csr_array:
        """A column that the table lacks counts as missing. One whose values are nearly all unknown gets a warning."""
        unknown = UnknownCounts()
        rows = _indicators(self.encoder, _with_lists_split(batch, self.encoder), unknown)
        self.encoder.warn_of_unknown(unknown, batch.table.name)
        return (
            hstack([rows, *(vector.rows(batch) for vector in self.vectors)], "csr")
            if self.vectors
            else rows
        )

    def of_absent_columns(self, rows: csr_array, table: Table) -> csr_array:
        """The rows with only the features of the columns that this table lacks."""
        parts: list[Field | VectorColumn] = [*self.encoder.fields, *self.vectors]
        is_absent = np.array([table.find(part.column) is None for part in parts], bool)
        is_kept = np.repeat(is_absent, [part.size for part in parts])
        return with_values(rows, rows.data * is_kept[rows.indices])

    def values(self, rows: csr_array) -> csr_array:
        """The rows as the FM takes them: of unit length, with rare features weighing more."""
        return unit_rows(with_values(rows, rows.data * np.sqrt(self.rarity)[rows.indices]))

    def to_contents(self) -> Contents:
        contents = self.encoder.to_contents()
        contents.arrays["rarity"] = self.rarity
        contents.meta["vectors"] = len(self.vectors)
        for number, vector in enumerate(self.vectors):
            contents.add(f"vector{number}", vector.to_contents())
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        encoder = TableEncoder.from_contents(contents)
        n_vectors = contents.meta.get("vectors", 0)  # Format 2 has none.
        vectors = tuple(
            VectorColumn.from_contents(contents.part(f"vector{number}"))
            for number in range(n_vectors)
        )
        size = encoder.n_features + sum(vector.size for vector in vectors)
        return cls(encoder, vectors, contents.array("rarity", np.float32, size))


def _learn_encoder(batch: Batch, roles: ClickColumns) -> TableEncoder:
    survey = TableEncoderBuilder(Source(batch.table), roles)
    with Workers(1) as workers:
        survey.add(batch, None, workers)
        survey.finish(workers)
        for column, reason in survey.left_out.items():
            if column not in roles.ignore:
                warn(
                    f"{batch.table.name}: column {column!r} is {reason}, so it is no feature; "
                    f"`multi={{{column!r}: ' '}}` makes features of its words, and `ignore` leaves it out"
                )
        if not survey.count_fields():
            return TableEncoder([])
        fields = survey.build_encoder(_MIN_COUNT, workers).fields
    return TableEncoder(fields + [coarse for field in fields for coarse in _coarser(field, batch)])


def _with_lowercase(batch: Batch, columns: Sequence[str]) -> Batch:
    """Words are learned in lower case, so each has one spelling, which the encoder then matches in any case."""
    texts = [batch.cells[column] for column in columns if not batch.cells[column].dtype.is_nested()]
    return replace(
        batch,
        cells=batch.cells.with_columns([to_text(cells).str.to_lowercase() for cells in texts]),
    )


def _with_lists_split(batch: Batch, encoder: TableEncoder) -> Batch:
    """A later file may spell its lists in another way than the fit's did."""
    lists = []
    for field in encoder.fields:
        if not isinstance(field, CategoryField) or field.separator in (None, " "):
            continue
        column = batch.table.find(field.column)
        if column and batch.cells[column].dtype == pl.String:
            lists.append(
                split_cells(batch.cells[column], _best_separator(field, batch.cells[column]))
            )
    return replace(batch, cells=batch.cells.with_columns(lists)) if lists else batch


def _best_separator(field: CategoryField, cells: pl.Series) -> str:
    """The field's own, unless that leaves most items unknown and another does better."""
    sample = cells.drop_nulls()[:_CELLS_TO_TRY]

    def known_share(separator: str) -> float:
        items = to_text(split_cells(sample, separator).explode()).drop_nulls()
        return np.count_nonzero(field.encode_texts(items) >= FIRST) / max(len(items), 1)

    own = str(field.separator)
    if sample.is_empty() or known_share(own) > 0.5:
        return own
    return max([own, BRACKETS, "|", ",", ";"], key=known_share)


def _indicators(
    encoder: TableEncoder, batch: Batch, unknown: UnknownCounts | None = None
) -> csr_array:
    """A 1 for each known value in the columns that the table has."""
    shape = (batch.cells.height, encoder.n_features)
    is_present = np.array(
        [batch.table.find(field.column) is not None for field in encoder.fields], bool
    )
    if not is_present.any():
        return csr_array(shape, dtype=np.float32)
    field_of_feature = encoder.feature_fields()
    if is_present.all():
        rows = encoder.encode(batch, unknown)
        features = rows.features
    else:
        rows = TableEncoder([encoder.fields[at] for at in np.flatnonzero(is_present)]).encode(
            batch, unknown
        )
        features = np.flatnonzero(is_present[field_of_feature])[rows.features]
    is_known = features - encoder.field_starts[field_of_feature[features]] >= FIRST
    matrix = csr_array((is_known.astype(np.float32), features.astype(np.int32), rows.starts), shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix.sign()


def _coarser(field: Field, batch: Batch) -> list[Field]:
    if not isinstance(field, NumberField):
        return []
    numbers = to_numbers(batch, field.column)
    numbers = numbers[~np.isnan(numbers)]
    distinct = np.unique(numbers)
    cuts = []
    for bins in (
        bins for bins in _COARSE_BINS if 2 * bins <= min(len(distinct), field.size - FIRST)
    ):
        lasts = np.unique(
            np.searchsorted(
                distinct, np.quantile(numbers, np.arange(1, bins) / bins, method="lower")
            )
        )
        lasts = lasts[lasts < len(distinct) - 1]
        cuts.append(distinct[lasts] / 2 + distinct[lasts + 1] / 2)
    return [NumberField(field.column, edges, np.zeros(0)) for edges in cuts]

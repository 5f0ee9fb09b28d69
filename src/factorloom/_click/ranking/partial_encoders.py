"""Encoding only a part of each row: the context's columns, or the candidates'."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._tables import Batch


class PartialTableEncoder:
    """Encodes some of a model's columns, giving the features and fields of the whole model."""

    def __init__(self, whole: TableEncoder, columns: Sequence[str]) -> None:
        own = [number for number, field in whole.column_fields.items() if field.column in columns]
        self.fields = np.array(own, np.intp)
        has_offset = whole.offset is not None and whole.offset.column in columns
        self._encoder = TableEncoder(
            [whole.fields[field] for field in self.fields],
            offset=whole.offset if has_offset else None,
            sums_items=whole.sums_items,
        )
        self.columns = self._encoder.columns
        shifts = whole.field_starts[self.fields] - self._encoder.field_starts[:-1]
        self._feature_shifts = shifts.astype(np.uint32)

    def encode_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        return self._renumber(self._encoder.encode_rows(rows))

    def encode_source(
        self, source: Source, extra_columns: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, EncodedRows]]:
        columns = [*self._encoder.columns_in(source), *extra_columns]
        unknown = UnknownCounts()
        # Even when no column is needed, one is read to count the rows.
        for batch in source.batches(columns or source.table.columns[:1], "Reading"):
            yield batch, self._renumber(self._encoder.encode(batch, unknown))
        self._encoder.warn_of_unknown(unknown, source.name)

    def _renumber(self, rows: EncodedRows) -> EncodedRows:
        partial_fields = rows.token_fields()
        return rows._replace(
            features=rows.features + self._feature_shifts[partial_fields],
            fields=self.fields[partial_fields].astype(np.uint16),
        )


class PartialSparseEncoder:
    """Looks up sparse features, but does not scale them: a row's norm needs the whole row."""

    columns: Sequence[str] = ()

    def __init__(self, whole: SparseEncoder) -> None:
        self._encoder = whole

    def encode_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        return self._encoder.look_up_rows(rows)

    def encode_source(
        self, source: Source, extra_columns: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, EncodedRows]]:
        """The source is sparse itself, or is a table with sparse text in its column `features`."""
        if source.is_sparse:
            columns = [*self._encoder.columns_in(source), *extra_columns]
            for batch in source.batches(columns, "Reading"):
                yield batch, self._encoder.look_up(batch)
            return
        column = source.require("features")
        for batch in source.batches([column, *extra_columns], "Reading"):
            rows = [{"features": cell or ""} for cell in batch.cells[column]]
            yield batch, self.encode_rows(rows)


PartialEncoder = PartialTableEncoder | PartialSparseEncoder

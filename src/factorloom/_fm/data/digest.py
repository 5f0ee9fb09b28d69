"""A fingerprint of a source's rows, by which a model recognises a file that it has learned."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sparse_sources import SparseBatch
from factorloom._storage import batch_digest
from factorloom._tables import Batch, to_text

_CELL_SEPARATOR = "\0"


def rows_digest(batches: Iterable[Batch], columns: Sequence[str]) -> int:
    """Return a 64-bit fingerprint that does not depend on the order of the rows.

    The rows' hashes are summed, so only one batch is ever in memory.
    """
    total = np.zeros(1, np.uint64)
    for batch in batches:
        hashes: Iterable[int] = map(xxh3_64_intdigest, _joined_cells(batch, columns))
        if isinstance(batch, SparseBatch):
            hashes = map(xxh3_64_intdigest, _token_bytes(batch.tokens), hashes)  # as the seeds
        total += np.fromiter(hashes, np.uint64).sum()
    return batch_digest([total])


def _joined_cells(batch: Batch, columns: Sequence[str]) -> list[bytes]:
    """Return each row's values as one text, which is the same for any file format."""
    if not columns:
        return [b""] * len(batch.where.numbers)
    texts = [to_text(batch.cells.get_column(column), batch.decimal) for column in columns]
    joined = pl.concat_str([text.fill_null("") for text in texts], separator=_CELL_SEPARATOR)
    return pl.select(joined.cast(pl.Binary)).to_series().to_list()


def _token_bytes(tokens: EncodedRows) -> list[bytes]:
    """Return each row's ids, fields and values as bytes."""
    records = np.rec.fromarrays([tokens.features, tokens.token_fields(), tokens.token_values()])
    data = records.tobytes()
    byte_starts = (tokens.starts * records.itemsize).tolist()
    return [data[start:stop] for start, stop in pairwise(byte_starts)]

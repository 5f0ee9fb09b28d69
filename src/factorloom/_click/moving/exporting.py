"""A table as libffm or libsvm text, through a model's encoder."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.sparse import csr_array

from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.model import ClickModel
from factorloom._click.rows import Rows
from factorloom._click.sources import Source
from factorloom._click.target import LabelReader
from factorloom._runtime.messages import notice
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError


def exported_lines(model: ClickModel, source: Source, form: str, threads: int | None = None) -> Iterator[pl.Series]:
    """A line for each row, batch by batch. Features are numbered as in the model's embeddings, in rising order."""
    if form not in ("libffm", "libsvm"):
        raise InputError(f"--to takes libffm or libsvm, not {form!r}")
    if not isinstance(model.encoder, TableEncoder):
        raise InputError("this model was trained on sparse rows, so it has no encoder for a table")
    reader = LabelReader(source, model.target) if source.find(model.target.label) else None
    if reader is None:
        notice(f"{source.name} has no column {model.target.label!r}: every label is written as 0")
    elif len(reader.columns) > 1:
        notice(f"{form} text has no row weights, so {reader.columns[1]!r} is left out")
    fields = model.encoder.feature_fields() if form == "libffm" else None
    with Workers(threads) as workers:
        for batch, rows in model.encode(source, reader.columns if reader else (), workers):
            labels = reader.read(batch)[0] if reader else np.zeros(rows.size)
            yield (_plain(labels) + " " + _tokens(rows, model.encoder.n_features, fields)).str.strip_chars_end()


def _tokens(rows: Rows, n_features: int, fields: np.ndarray | None) -> pl.Series:
    matrix = csr_array((rows.token_values(), rows.features, rows.starts), (rows.size, n_features), copy=True)
    matrix.sum_duplicates()
    tokens = pl.Series(matrix.indices).cast(pl.String) + ":" + _plain(matrix.data)
    tokens = tokens if fields is None else pl.Series(fields[matrix.indices]).cast(pl.String) + ":" + tokens
    return pl.Series(pa.LargeListArray.from_arrays(matrix.indptr, tokens.to_arrow())).list.join(" ")


def _plain(numbers: np.ndarray) -> pl.Series:
    return pl.Series(numbers).cast(pl.String).str.strip_suffix(".0")

"""Writing a table as libffm or libsvm text, with the features of a model's encoder."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import compute
from scipy.sparse import csr_array

from factorloom._fm.data.labels import LabelReader
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.fields import StatisticField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom._tables.writing import open_output
from factorloom.errors import InputError

_MAX_REPEATED_LINES = 100_000_000
_LINES_PER_CHUNK = 100_000


def export_text(
    model: FittedModel, source: Source, path: PathLike, text_format: str, threads: int | None
) -> int:
    """Write the rows of `source` to a file, and return the number of lines.

    Features are numbered as in the model's embeddings: from 0 in libffm text, and from 1 in libsvm
    text. Neither format has weights, so a row is repeated for each impression or unit of weight.
    """
    if text_format not in ("libffm", "libsvm"):
        raise InputError(
            Message("`to` takes libffm or libsvm, not {text_format!r}", text_format=text_format)
        )
    if not isinstance(model.encoder, TableEncoder):
        raise InputError("this model was trained on sparse rows, so it has no encoder for a table")
    if model.encoder.offset:
        warn(f"{text_format} text has no offsets, so {model.encoder.offset.column!r} is left out")
    n_lines = 0
    with open_output(path) as file:
        for lines in _line_chunks(model, source, text_format, threads):
            file.write((lines + "\n").str.join("").item().encode())
            n_lines += len(lines)
    return n_lines


def _line_chunks(
    model: FittedModel, source: Source, text_format: str, threads: int | None
) -> Iterator[pl.Series]:
    encoder = model.encoder
    assert isinstance(encoder, TableEncoder)
    reader = _label_reader(source, model.target, text_format)
    label_columns = reader.columns if reader else ()
    feature_fields = model.encoder.feature_fields() if text_format == "libffm" else None
    # The statistics of the training rows hold their own labels, which would mislead another tool.
    is_exported = np.array([not isinstance(field, StatisticField) for field in encoder.fields])
    with Workers(threads) as workers:
        for batch, rows in model.encode(source, label_columns, workers):
            labels, weights = reader.read(batch) if reader else (np.zeros(rows.size), None)
            if not is_exported.all():
                rows = rows.keep_tokens(is_exported[rows.token_fields()])
            tokens = _format_tokens(rows, model.encoder.n_features, feature_fields)
            if weights is None:
                yield _format_lines(labels, tokens)
            else:
                yield from _repeated_lines(labels, weights, tokens, model.target)


def _repeated_lines(
    labels: np.ndarray, weights: np.ndarray, tokens: pl.Series, target: Target
) -> Iterator[pl.Series]:
    """Repeat each row `weight` times. Of a row's impressions, the last ones are its clicks."""
    row_ends = np.cumsum(np.rint(weights).astype(np.int64))
    n_lines = row_ends[-1]
    for start in range(0, n_lines, _LINES_PER_CHUNK):
        lines = np.arange(start, min(start + _LINES_PER_CHUNK, n_lines))
        rows = np.searchsorted(row_ends, lines, "right")
        line_labels = labels[rows]
        if target.is_binary:
            clicks = np.rint(line_labels * weights[rows])
            line_labels = (row_ends[rows] - lines <= clicks).astype(np.int8)
        yield _format_lines(line_labels, tokens.gather(rows))


def _label_reader(source: Source, target: Target, text_format: str) -> LabelReader | None:
    """Return a reader of the labels and weights, or None if the source has no labels."""
    if not source.find(target.label):
        warn(f"{source.name} has no column {target.label!r}: every label is written as 0")
        return None
    if target.group:
        warn(f"{text_format} text has no queries, so {target.group!r} is left out")
    reader = LabelReader(source, target)
    if len(reader.columns) > 1:
        _check_repeats(source, reader, target, text_format)
    return reader


def _check_repeats(source: Source, reader: LabelReader, target: Target, text_format: str) -> None:
    """Refuse weights that are not whole numbers, or that would make too many lines."""
    n_rows = 0
    n_lines = 0.0
    all_whole = True
    for batch in source.batches(reader.columns, "Counting"):
        labels, weights = reader.read(batch)
        assert weights is not None
        n_rows += len(labels)
        n_lines += float(weights.sum())
        all_whole &= _are_whole(weights)
        if target.is_binary:
            all_whole &= _are_whole(labels * weights)

    weighted_by = " times ".join(map(repr, reader.columns[1:]))
    no_weights = f"{text_format} text has no weights"
    problem = f"{source.name}: {no_weights}, and repeating rows by {weighted_by}"
    if not all_whole:
        raise InputError(f"{problem} takes whole numbers; scale or round them first")
    if n_lines > max(n_rows, _MAX_REPEATED_LINES):
        raise InputError(
            f"{problem} would take {n_lines:,.0f} lines, past the limit of {_MAX_REPEATED_LINES:,}"
        )
    notice(f"{no_weights}: {n_rows:,} rows are repeated by {weighted_by}, as {n_lines:,.0f} lines")


def _are_whole(numbers: np.ndarray) -> bool:
    return np.allclose(numbers, np.rint(numbers), rtol=1e-12, atol=0)


def _format_lines(labels: np.ndarray, tokens: pl.Series) -> pl.Series:
    return (_format_numbers(labels) + " " + tokens).str.strip_chars_end()


def _format_tokens(
    rows: EncodedRows, n_features: int, feature_fields: np.ndarray | None
) -> pl.Series:
    """Return each row as `field:feature:value ...`, or without fields as `feature:value ...`."""
    matrix = csr_array(
        (rows.token_values(), rows.features, rows.starts), shape=(rows.size, n_features), copy=True
    )
    matrix.sum_duplicates()
    if feature_fields is None:
        names = _format_ids(matrix.indices + 1)
    else:
        names = _format_ids(feature_fields[matrix.indices]) + ":" + _format_ids(matrix.indices)
    tokens = names + ":" + _format_numbers(matrix.data)
    tokens_by_row = pa.LargeListArray.from_arrays(matrix.indptr, tokens.to_arrow())
    return pl.Series(compute.binary_join(tokens_by_row, pa.scalar(" ", pa.large_string())))


def _format_ids(ids: np.ndarray) -> pl.Series:
    return pl.Series(ids).cast(pl.String)


def _format_numbers(numbers: np.ndarray) -> pl.Series:
    return pl.Series(numbers).cast(pl.String).str.strip_suffix(".0")

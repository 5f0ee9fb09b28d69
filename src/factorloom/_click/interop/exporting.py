"""A table as libffm or libsvm text, through a model's encoder."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import compute
from scipy.sparse import csr_array

from factorloom._fm.data.rows import Rows
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import LabelReader, Target
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.threads import Workers
from factorloom._tables.writing import open_output
from factorloom.errors import InputError

_MOST_LINES = 100_000_000  # that repeating rows may lead to
_LINES_AT_ONCE = 100_000


def export(
    model: FittedModel, source: Source, path: PathLike, form: str, threads: int | None
) -> int:
    """Gives the number of lines written."""
    written = 0
    with open_output(path) as file:
        for lines in _exported_lines(model, source, form, threads):
            file.write((lines + "\n").str.join("").item().encode())
            written += len(lines)
    return written


def _exported_lines(
    model: FittedModel, source: Source, form: str, threads: int | None = None
) -> Iterator[pl.Series]:
    """Lines in batches. Neither format has weights, so a row is repeated for each impression or unit of weight.

    Features rise in the order of the model's embeddings: from 0 in libffm text, and from 1 in libsvm text.
    """
    if form not in ("libffm", "libsvm"):
        raise InputError(f"`to` takes libffm or libsvm, not {form!r}")
    if not isinstance(model.encoder, TableEncoder):
        raise InputError("this model was trained on sparse rows, so it has no encoder for a table")
    if model.encoder.offset:
        warn(f"{form} text has no offsets, so {model.encoder.offset.column!r} is left out")
    target = model.target
    if not source.find(target.label):
        warn(f"{source.name} has no column {target.label!r}: every label is written as 0")
    elif target.group:
        warn(f"{form} text has no queries, so {target.group!r} is left out")
    reader = _label_reader(source, target, form) if source.find(target.label) else None
    fields = model.encoder.feature_fields() if form == "libffm" else None
    with Workers(threads) as workers:
        for batch, rows in model.encode(source, reader.columns if reader else (), workers):
            labels, weights = reader.read(batch) if reader else (np.zeros(rows.size), None)
            tokens = _tokens(rows, model.encoder.n_features, fields)
            if weights is None:
                yield _lines(labels, tokens)
                continue
            ends = np.cumsum(np.rint(weights).astype(np.int64))
            for start in range(0, ends[-1], _LINES_AT_ONCE):
                lines = np.arange(start, min(start + _LINES_AT_ONCE, ends[-1]))
                own = np.searchsorted(ends, lines, "right")
                clicked = ends[own] - lines <= np.rint(labels[own] * weights[own])
                yield _lines(
                    clicked.astype(np.int8) if target.is_classification else labels[own],
                    tokens.gather(own),
                )


def _label_reader(source: Source, target: Target, form: str) -> LabelReader:
    """The reader whose weights are numbers of lines. Weights that cannot be so are refused."""
    reader = LabelReader(source, target)
    if len(reader.columns) == 1:
        return reader
    rows, lines, whole = 0, 0.0, True
    for batch in source.batches(reader.columns, "Counting"):
        labels, weights = reader.read(batch)
        assert weights is not None
        counts = np.concatenate([weights, labels * weights if target.is_classification else []])
        rows, lines = rows + len(labels), lines + float(weights.sum())
        whole &= np.allclose(counts, np.rint(counts), rtol=1e-12, atol=0)
    counted = " times ".join(map(repr, reader.columns[1:]))
    problem = f"{source.name}: {form} text has no weights, and repeating rows by {counted}"
    if not whole:
        raise InputError(f"{problem} takes whole numbers; scale or round them first")
    if lines > max(rows, _MOST_LINES):
        raise InputError(
            f"{problem} would take {lines:,.0f} lines, past the limit of {_MOST_LINES:,}"
        )
    notice(
        f"{form} text has no weights: {rows:,} rows are repeated by {counted}, as {lines:,.0f} lines"
    )
    return reader


def _lines(labels: np.ndarray, tokens: pl.Series) -> pl.Series:
    return (_plain(labels) + " " + tokens).str.strip_chars_end()


def _tokens(rows: Rows, n_features: int, fields: np.ndarray | None) -> pl.Series:
    matrix = csr_array(
        (rows.token_values(), rows.features, rows.starts), (rows.size, n_features), copy=True
    )
    matrix.sum_duplicates()
    tokens = (
        pl.Series(matrix.indices + (fields is None)).cast(pl.String) + ":" + _plain(matrix.data)
    )
    tokens = (
        tokens
        if fields is None
        else pl.Series(fields[matrix.indices]).cast(pl.String) + ":" + tokens
    )
    return pl.Series(
        compute.binary_join(
            pa.LargeListArray.from_arrays(matrix.indptr, tokens.to_arrow()),
            pa.scalar(" ", pa.large_string()),
        )
    )


def _plain(numbers: np.ndarray) -> pl.Series:
    return pl.Series(numbers).cast(pl.String).str.strip_suffix(".0")

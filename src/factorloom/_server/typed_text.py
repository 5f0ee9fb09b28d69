"""Text that a person typed or pasted for a click model. The reader of files reads it."""

import difflib
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from factorloom._click.ranking import Candidates
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import CategoryField, NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import collecting_notices
from factorloom._server.schemas import MAX_ROWS, Rank
from factorloom._tables import ReadOptions, name_key, number_of, text_of
from factorloom._tables.numbers import infer_decimal_mark
from factorloom.errors import InputError

JsonObject = dict[str, Any]

_NAME = "the list of candidates"
_LEAST_LIKENESS = 0.75  # Of a header to a column of the model, for it to be a misspelling.


class RankedText(NamedTuple):
    candidates: list[JsonObject]  # Each has its `cells` too.
    total: int
    notices: list[str]


def rank_text(model: FittedModel, body: Rank) -> RankedText:
    """Rank the rows of `body.table`. Its columns take the place of any that the context has."""
    assert body.table is not None
    with collecting_notices() as notices:
        source = model.open(
            InputFile.holding(body.table, _NAME), ReadOptions(decimal=body.decimal), 1
        )
        cells = _read_all(source)
        notices += _check_header(model, source, body.value)
        candidates = Candidates(model, source, value=body.value)
    own_keys = set() if source.is_sparse else set(map(name_key, source.table.columns))
    if not isinstance(model.encoder, TableEncoder):
        own_keys.clear()  # The two sets of sparse features are joined.
    context = {
        name: value for name, value in body.context.items() if name_key(name) not in own_keys
    }
    ranked = candidates.rank(context, body.k, body.positive).to_dicts()
    for candidate in ranked:
        candidate["cells"] = cells.row(candidate["candidate"], named=True)
    return RankedText(ranked, len(candidates), [*notices, *_unknown_values(model, source)])


def read_typed_row(model: FittedModel, row: JsonObject) -> JsonObject:
    """Give each number that was typed with a decimal comma a point. Refuse one that is in doubt."""
    fields = getattr(model.encoder, "fields", ())
    numeric = {field.column for field in fields if type(field) is NumberField}
    if model.encoder.offset:
        numeric.add(model.encoder.offset.column)
    read = dict(row)
    for column, text in row.items():
        if column not in numeric or not isinstance(text, str) or "," not in text:
            continue
        try:
            mark = infer_decimal_mark([[text.strip()]], "", column)
        except InputError:
            raise InputError(
                f"{text!r} in column {column!r} could have a decimal comma or thousands; "
                "write it with a point, or with no comma"
            ) from None
        read[column] = text_of(number_of(text, mark)) or text
    return read


def _read_all(source: Source) -> pl.DataFrame:
    """Return the cells as they were written. A line of sparse text has only its number."""
    parts = []
    n_rows = 0
    for batch in source.table.batches():
        n_rows += batch.cells.height
        if n_rows > MAX_ROWS:
            raise InputError(f"there are more than {MAX_ROWS:,} candidates, which is the limit")
        lines = [batch.where(row).rpartition(", ")[2] for row in range(batch.cells.height)]
        parts.append(pl.DataFrame({"line": lines}) if source.is_sparse else batch.cells)
    if not parts:
        raise InputError(
            "put the columns' names on the first line, and a candidate on each line below"
        )
    return pl.concat(parts)


def _check_header(model: FittedModel, source: Source, value: str | None) -> list[str]:
    """The context has every column, so it would silently stand in for a misspelt one."""
    if not isinstance(model.encoder, TableEncoder):
        return []
    known = {name_key(column): column for column in model.encoder.columns}
    absent = [key for key, column in known.items() if not source.find(column)]
    notices = []
    for column in source.table.columns:
        key = name_key(column)
        if key in known or key == name_key(value or ""):
            continue
        for likely in difflib.get_close_matches(key, absent, 1, _LEAST_LIKENESS):
            raise InputError(f"the model has no column {column!r}; is it {known[likely]!r}?")
        notices.append(f"the model has no column {column!r}, so it does not affect the order")
    return notices


def _unknown_values(model: FittedModel, source: Source) -> Iterator[str]:
    """A file gets a warning only if nearly all its values are unknown. Here each one matters."""
    for field in getattr(model.encoder, "fields", ()):
        column = source.find(field.column)
        if column and isinstance(field, CategoryField) and field.role != "text":
            features = field.encode_column(source.table.read([column]), column).features
            n_unknown = field.count_unknown(features)
            if n_unknown:
                yield f"unknown values of {column!r} count as rare ones: {n_unknown:,} here"

"""The inputs of an ONNX graph, and the check that it can read each column as it was in training."""

import numpy as np

from factorloom._click.interop.onnx_dates import can_read
from factorloom._click.interop.onnx_spellings import CellNormaliser
from factorloom._fm.encoding.fields import (
    CategoryField,
    DateField,
    EmbeddingField,
    Field,
    NumberField,
    VectorField,
    WordField,
)
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables.lists import BRACKETS
from factorloom.errors import InputError


def missing_rows(encoder: TableEncoder) -> dict[str, np.ndarray]:
    """Return one missing cell for each column, which has the type and shape of its input."""
    rows = {field.column: _missing_row(field) for field in encoder.column_fields.values()}
    if encoder.offset:
        rows.setdefault(encoder.offset.column, np.array([np.nan]))
    return {column: rows[column] for column in encoder.columns}


def _missing_row(field: Field) -> np.ndarray:
    if isinstance(field, VectorField | EmbeddingField):
        return np.full((1, field.length), np.nan)
    if isinstance(field, NumberField):
        return np.array([np.nan])
    return np.array([""], object)


def check_columns(encoder: TableEncoder) -> None:
    """Refuse a model if the graph could not read its training cells."""
    kinds = {(field.column, field.role): field for field in encoder.column_fields.values()}
    for (column, _), field in kinds.items():
        spelling = encoder.spellings.get(column)
        is_offset = encoder.offset is not None and encoder.offset.column == column
        if is_offset and not isinstance(field, NumberField):
            raise InputError(
                f"column {column!r} is both the offset and text, and an ONNX input has one type"
            )
        problem = _problem_with(field, spelling or Spelling())
        if problem:
            raise InputError(f"an ONNX graph cannot read column {column!r}: " + problem)
        if isinstance(field, DateField) and spelling is None:
            warn(
                f"the model does not record how the dates in column {column!r} were written. The "
                "graph reads dates in digits, such as 2024-03-31 19:30, and gives NaN for others"
            )


def _problem_with(field: Field, spelling: Spelling) -> str | None:
    """Return the reason why the graph cannot read a field, if there is one."""
    if isinstance(field, DateField):
        for cell in spelling.date_examples.values():
            if not can_read(field, cell):
                return (
                    f"it has dates such as {cell!r}. "
                    "Write them in ISO 8601, like 2024-03-31 19:30, and fit again"
                )
    if isinstance(field, CategoryField):
        if field.buckets:
            return Message("it is hashed by `hash_buckets`, and ONNX has no CRC-32")
        if isinstance(field, WordField):
            return None
        if field.separator == BRACKETS:
            return "its lists are in brackets. Write them like a|b, and fit again"
        if _has_separator_in_item(field, spelling):
            return Message(
                "an item holds {separator!r}, which separates the items of the graph's "
                "input. Give `multi` a separator that no item holds, and fit again",
                separator=field.separator,
            )
    odd_cell = CellNormaliser(spelling).unreadable_example()
    if odd_cell:
        return f"it has rare cells that are written like {odd_cell!r}. Tidy them, and fit again"
    if not spelling.is_complete:
        return "it has too many cells in unusual spellings. Tidy them, and fit again"
    return None


def _has_separator_in_item(field: CategoryField, spelling: Spelling) -> bool:
    if not field.separator:
        return False
    return spelling.item_holds_separator or any(field.separator in item for item in field.values)

"""Short vectors. Each position is a field, which is binned like any number."""

import dataclasses
import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._fm.encoding.fields.base import DeclaredRole, Field
from factorloom._fm.encoding.fields.numbers import NumberField
from factorloom._fm.encoding.vocabulary import MISSING
from factorloom._runtime.wording import Message
from factorloom._storage import Contents
from factorloom._tables import Batch, text_of
from factorloom._tables.lists import to_vectors, usual_length, vector_length, vector_of
from factorloom.errors import InputError

_MAX_LENGTH = 1024

# All the fields of a column share one parse of its cells, whether in a batch or in a single row.
_parsed_by_batch = weakref.WeakKeyDictionary[Batch, dict[tuple[str, int], np.ndarray]]()
_parse_vector = functools.lru_cache(16)(vector_of)


@dataclass(frozen=True, eq=False)
class VectorField(NumberField):
    """One position in a column of vectors."""

    saved_kind = "component"

    position: int = 0
    length: int = 1

    @classmethod
    def detect(cls, batch: Batch, column: str, declared: DeclaredRole) -> Sequence[Field]:
        length = detect_length(batch, column, declared)
        return [cls(column, position=position, length=length) for position in range(length)]

    @property
    def name(self) -> str:
        return f"{self.column}[{self.position}]"

    @property
    def role(self) -> str:
        return "vector"

    def read_numbers(self, batch: Batch, column: str) -> np.ndarray:
        parsed = _parsed_by_batch.setdefault(batch, {})
        if (column, self.length) not in parsed:
            parsed[column, self.length] = to_vectors(batch, column, self.length)
        return parsed[column, self.length][:, self.position].copy()

    def encode_one(self, value: Any) -> int:
        vector = parts_of(value)
        if not len(vector):
            return MISSING
        if len(vector) == self.length:
            feature = super().encode_one(vector[self.position])
            if feature != MISSING:
                return feature
        raise not_a_vector(value, self.column, self.length)

    def _encodes_directly(self, cells: pl.Series) -> bool:
        return True

    def to_contents(self) -> Contents:
        contents = super().to_contents()
        contents.meta.update(position=self.position, length=self.length)
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        field = super().from_contents(contents)
        position = contents.meta["position"]
        length = contents.meta["length"]
        if position not in range(length):
            raise ValueError(f"a field of {field.column!r} lies outside its vector")
        return dataclasses.replace(field, position=int(position), length=length)


def detect_length(batch: Batch, column: str, declared: DeclaredRole) -> int:
    """Return the length of a column's vectors, or 0 if it holds none."""
    cells = batch.cells.get_column(column)
    length = 0
    if declared.role == "vector":
        length = usual_length(cells)
        if not length:
            raise InputError(
                f"{batch.table.name}: the first cells of column {column!r} hold no vector of "
                "numbers, so its length is unknown"
            )
    elif declared.role in (None, "number"):
        length = vector_length(cells) or 0
    if length > _MAX_LENGTH:
        raise InputError(
            Message(
                "{source}: column {column!r} holds vectors of {length:,} numbers, and the "
                "limit is {limit:,}; shorten them, or leave the column out with `ignore`",
                source=batch.table.name,
                column=column,
                length=length,
                limit=_MAX_LENGTH,
            )
        )
    return length


def parts_of(value: Any) -> Any:
    """Return the parts of one cell, which is a sequence or a text. A missing cell has none."""
    is_sequence = isinstance(value, list | tuple | np.ndarray)
    return value if is_sequence else _parse_vector(text_of(value) or "")


def not_a_vector(value: Any, column: str, length: int) -> InputError:
    cell = str(value)[:60]
    return InputError(f"{cell!r} in column {column!r} is not a vector of {length} numbers")


def is_scalar_number(field: Field | None) -> bool:
    """Whether a field belongs to a column that has one number in each cell."""
    return isinstance(field, NumberField) and not isinstance(field, VectorField)

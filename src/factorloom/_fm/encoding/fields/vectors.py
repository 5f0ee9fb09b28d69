"""Vectors, such as embeddings. Each position is a field, which is binned like any number."""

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
from factorloom._tables.lists import to_vectors, vector_length, vector_of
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
        if declared.role not in (None, "number"):
            return []
        length = vector_length(batch.cells.get_column(column)) or 0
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
        is_sequence = isinstance(value, list | tuple | np.ndarray)
        vector = value if is_sequence else _parse_vector(text_of(value) or "")
        if not len(vector):
            return MISSING
        if len(vector) == self.length:
            feature = super().encode_one(vector[self.position])
            if feature != MISSING:
                return feature
        raise InputError(
            f"{str(value)[:60]!r} in column {self.column!r} is not a vector of "
            f"{self.length} numbers"
        )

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


def is_scalar_number(field: Field | None) -> bool:
    """Whether a field belongs to a column that has one number in each cell."""
    return isinstance(field, NumberField) and not isinstance(field, VectorField)

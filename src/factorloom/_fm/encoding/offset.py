"""A column whose numbers are added to the score, instead of becoming features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._tables import Batch, number_of, to_numbers
from factorloom.errors import InputError

_MAX_OFFSET = 1e4  # in units of the score
_NOT_AN_OFFSET = "cannot be an offset; every row needs a number on the scale of the scores"


@dataclass(frozen=True)
class Offset:
    column: str
    unit: float = 1.0  # the amount in the column that adds 1 to the score

    def read(self, batch: Batch) -> np.ndarray:
        """Return the column's numbers as they are written."""
        column = batch.table.require([self.column])[0]
        numbers = to_numbers(batch, column)
        is_valid = np.abs(numbers) < _MAX_OFFSET * self.unit
        if not is_valid.all():
            raise batch.refuse(int(is_valid.argmin()), column, _NOT_AN_OFFSET)
        return numbers

    def encode(self, batch: Batch) -> np.ndarray:
        return (self.read(batch) / self.unit).astype(np.float32)

    def encode_one(self, value: Any) -> float:
        number = number_of(value)
        if number is None or not abs(number) < _MAX_OFFSET * self.unit:
            raise InputError(f"{str(value)[:60]!r} in column {self.column!r} {_NOT_AN_OFFSET}")
        return number / self.unit

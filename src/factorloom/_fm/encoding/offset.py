"""A column that is added to the score, instead of becoming features."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._tables import Batch, number_of, to_numbers
from factorloom.errors import InputError

_MAX_OFFSET = 1e4  # in units of the score
_EXPOSURE_RANGE = (1e-20, 1e20)


@dataclass(frozen=True)
class Offset:
    column: str
    unit: float = 1.0  # the amount in the column that adds 1 to the score
    is_exposure: bool = False  # Its logarithm is added, so that it multiplies the prediction.

    @property
    def bounds(self) -> tuple[float, float]:
        """Every number in the column must lie strictly between these."""
        limit = _MAX_OFFSET * self.unit
        return _EXPOSURE_RANGE if self.is_exposure else (-limit, limit)

    def read(self, batch: Batch) -> np.ndarray:
        """Return each row's offset, before it is divided by the unit."""
        column = batch.table.require([self.column])[0]
        numbers = to_numbers(batch, column)
        low, high = self.bounds
        is_valid = (low < numbers) & (numbers < high)
        if not is_valid.all():
            raise batch.refuse(int(is_valid.argmin()), column, self._problem)
        return np.log(numbers) if self.is_exposure else numbers

    def encode(self, batch: Batch) -> np.ndarray:
        return (self.read(batch) / self.unit).astype(np.float32)

    def encode_one(self, value: Any) -> float:
        number = number_of(value)
        low, high = self.bounds
        if number is None or not low < number < high:
            raise InputError(f"{str(value)[:60]!r} in column {self.column!r} {self._problem}")
        return (math.log(number) if self.is_exposure else number) / self.unit

    @property
    def _problem(self) -> str:
        if self.is_exposure:
            return "cannot be an exposure; every row needs a number above 0"
        return "cannot be an offset; every row needs a number on the scale of the scores"

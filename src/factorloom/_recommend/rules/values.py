"""One column of a catalogue, by the items' codes, and the items that meet a condition on it."""

import csv
import operator
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from factorloom._recommend.columns import LIST_MARK, availability
from factorloom._recommend.rules.conditions import Condition
from factorloom._tables import number_of, text_of, time_of, try_numbers, try_times
from factorloom._tables.truths import TRUTHS
from factorloom.errors import InputError

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MASKS_KEPT = 32


class Matches(NamedTuple):
    mask: np.ndarray  # Whether each item meets the condition. It is shared, so never change it.
    unknown_values: list[str]  # Those that the condition names, and that no shown item has.


class ColumnValues:
    """Items with one text share a code, so each text is read once. An empty cell has code 0."""

    def __init__(self, texts: pl.Series, is_shown: np.ndarray) -> None:
        """Letter case does not matter. Only the items that `is_shown` marks may shape a message."""
        lowered = texts.str.to_lowercase()
        distinct = lowered.drop_nulls().unique(maintain_order=True)
        all_codes = np.arange(1, len(distinct) + 1, dtype=np.int32)
        codes = lowered.replace_strict(distinct, all_codes, default=0, return_dtype=pl.Int32)
        self._codes = codes.cast(pl.Int32).fill_null(0).to_numpy()
        self._distinct = pl.concat([pl.Series([None], dtype=pl.String), distinct])
        self._is_shown = np.bincount(self._codes[is_shown], minlength=len(self._distinct)) > 0
        self.matches = lru_cache(_MASKS_KEPT)(self._matches)

    @cached_property
    def available(self) -> np.ndarray:
        """Whether each item is available, as this column says. An empty cell means that it is."""
        return availability(self._distinct).fill_null(True).to_numpy()[self._codes]

    def values_of(self, item: int) -> list[str]:
        """Return an item's values: none for an empty cell, and several for a list."""
        return self._lists[self._codes[item]]

    def having_any(self, values: set[str]) -> np.ndarray:
        """Return whether each item has one of these `values_of`."""
        has_value = np.zeros(len(self._distinct), bool)
        for value in values:
            has_value[self._codes_of_value.get(value, [])] = True
        return has_value[self._codes]

    def _matches(self, condition: Condition) -> Matches:
        if condition.operator in _COMPARISONS:
            return Matches(self._compare(condition)[self._codes], [])
        is_equal = np.zeros(len(self._distinct), bool)
        unknown = []
        for value in self._listed_values(condition.value):
            equals_value = self._equal_to(value)
            is_equal |= equals_value
            if not (equals_value & self._is_shown).any() and value.lower() not in TRUTHS:
                unknown.append(value)
        mask = is_equal if condition.operator == "=" else ~is_equal
        return Matches(mask[self._codes], unknown)

    def _listed_values(self, text: str) -> list[str]:
        """Commas separate values, unless they are in quotes or the whole text is a known value."""
        if not text or (self._equal_to(text) & self._is_shown).any():
            return [text]
        quote = "'" if text.startswith("'") else '"'
        return next(
            csv.reader([" ".join(text.splitlines())], quotechar=quote, skipinitialspace=True)
        )

    def _equal_to(self, value: str) -> np.ndarray:
        text = (text_of(value) or "").lower()
        is_equal = np.zeros(len(self._distinct), bool)
        if not text:
            is_equal[0] = True
        spellings = [text]
        if text in TRUTHS and self._holds_truths:
            spellings = [word for word, truth in TRUTHS.items() if truth == TRUTHS[text]]
        for spelling in spellings:
            is_equal[self._codes_of_value.get(spelling, [])] = True
        if "." in text and number_of(text) is not None:  # 19.9 is 19.90, but 7 is not the id 007.
            is_equal |= self._numbers == number_of(text)
        return is_equal

    def _compare(self, condition: Condition) -> np.ndarray:
        """A cell that is empty, or is no number or date, meets no comparison."""
        number = number_of(condition.value)
        is_numeric = number is not None and not np.isnan(self._numbers).all()
        if is_numeric or len(self._distinct) == 1:
            return _COMPARISONS[condition.operator](self._numbers, number or 0)
        times = try_times(self._distinct.str.to_uppercase(), name=f"column {condition.column!r}")
        if np.isnan(times.wall).all():
            is_text = np.isnan(self._numbers).all()
            problem = "the column holds no numbers or dates" if is_text else "it needs a number"
            raise InputError(problem)
        return _COMPARISONS[condition.operator](times.wall, time_of(condition.value)[0])

    @cached_property
    def _numbers(self) -> np.ndarray:
        return try_numbers(self._distinct).to_numpy()

    @cached_property
    def _holds_truths(self) -> bool:
        return self._distinct.drop_nulls().is_in(list(TRUTHS)).all()

    @cached_property
    def _lists(self) -> list[list[str]]:
        texts = self._distinct.to_list()
        return [
            [],
            *(list(dict.fromkeys(filter(None, text.split(LIST_MARK)))) for text in texts[1:]),
        ]

    @cached_property
    def _codes_of_value(self) -> dict[str, list[int]]:
        """The codes of the cells that are a value, or are a list with that value in it."""
        codes: dict[str, list[int]] = {}
        for code, (text, values) in enumerate(zip(self._distinct, self._lists, strict=True)):
            for value in {text, *values} if values else ():
                codes.setdefault(value, []).append(code)
        return codes

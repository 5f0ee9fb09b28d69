"""What a model predicts: which column holds the labels, and what they mean."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import Target
from factorloom._runtime.factorize import Interner, factorize, hash_cells
from factorloom._tables import (
    Batch,
    is_missing,
    name_key,
    number_of,
    text_of,
    to_numbers,
    to_text,
    try_numbers,
)
from factorloom.errors import InputError

_LABEL_NAMES = {"label", "target", "y", "class", "rating", "visited", "converted"}
_LABEL_NAMES |= {"click", "clicks", "clicked", "isclick", "isclicked"}
_ID_NAME = re.compile(
    r"(?i:(^|[\s_.\-])(id|uuid|guid|key|code|zip|postcode|index|idx)$|^id[\s_]|^(user|item)(id)?$)|[a-z]I[dD]$"
)
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_ROWS_TO_SPOT_A_COUNTER = 20
_MOST_GRADES = 11  # A rating from 0 to 10.
_MEANINGS = dict.fromkeys(["0", "-1", "no", "n", "false", "f", "negative"], 0)
_MEANINGS |= dict.fromkeys(["1", "yes", "y", "true", "t", "positive", "click", "clicked"], 1)
_LARGEST_LABEL = 1e100
_FEW_LABELS = 500


def ordered_classes(classes: Sequence[Any], positive: Any) -> list[Any]:
    """Two classes as the negative one and the positive one, which is the greater unless `positive` names it."""
    if positive is None:
        return sorted(classes, key=lambda label: _rank(_key_of(label)))
    if (position := _position(positive, classes)) is None:
        raise InputError(
            f"`positive` is {positive!r}, but the classes are {' and '.join(map(str, classes))}"
        )
    return [classes[1 - position], classes[position]]


def spelled_as(classes: Sequence[Any], texts: Sequence[str]) -> list[Any]:
    """Each class as the first of these texts that stands for it."""
    spellings = {_key_of(text): text for text in reversed(texts)}
    return [spellings.get(_key_of(label), label) for label in classes]


class LabelReader:
    """Reads labels and weights. Until a target has classes, it numbers them as they are met; see `settle`."""

    def __init__(self, source: Source, target: Target) -> None:
        self._target, self._name = target, source.name
        self._label = source.require(target.label)
        self._weight = target.weight and source.find(target.weight)
        self._impressions = target.impressions and source.find(target.impressions)
        self._classes: list[str] = list(map(str, target.classes))
        self._met: dict[Any, int] = {}
        self.columns = [
            column for column in (self._label, self._weight, self._impressions) if column
        ]

    def read(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """The label of each row, and its weight if rows have weights."""
        weights = _amounts(batch, self._weight, "a weight") if self._weight else None
        if self._impressions:
            clicks, shown = (
                _amounts(batch, self._label, "a count"),
                _amounts(batch, self._impressions, "a count"),
            )
            if (rows := np.flatnonzero(clicks > shown)).size:
                raise batch.refuse(
                    rows[0], self._label, f"is more than the row's {self._impressions!r}"
                )
            return clicks / np.where(
                shown > 0, shown, 1
            ), shown if weights is None else shown * weights
        if self._target.is_classification:
            return self._class_numbers(batch), weights
        labels = to_numbers(batch, self._label)
        if (rows := np.flatnonzero(~(np.abs(labels) < _LARGEST_LABEL))).size:
            raise batch.refuse(rows[0], self._label, "cannot be a label; every row needs a number")
        return labels, weights

    def read_weighted(self, batch: Batch) -> tuple[Batch, np.ndarray, np.ndarray | None]:
        """The rows that have any weight, their labels and their weights."""
        labels, weights = self.read(batch)
        if weights is None or weights.all():
            return batch, labels, weights
        return batch.filter(weights > 0), labels[weights > 0], weights[weights > 0]

    def settle(self, positive: Any) -> tuple[list[Any], bool]:
        """The negative and the positive class, and whether they were met in the other order."""
        if self._impressions and positive is not None and _key_of(positive) != "1":
            raise InputError(
                "with `impressions` the label counts the positives, so `positive` does not apply"
            )
        if self._target.classes or self._impressions:
            return list(self._target.classes or (0, 1)), False
        if len(self._classes) < 2:
            raise InputError(
                f"{self._name}: column {self._label!r} holds only one class, {self._classes[0]!r}; "
                "two are needed, or another `label`"
            )
        classes = ordered_classes(self._classes, positive)
        return list(map(_typed, classes)), classes != self._classes

    def _class_numbers(self, batch: Batch) -> np.ndarray:
        series = batch.cells.get_column(self._label)
        if series.dtype == pl.Boolean and self._target.classes and not series.has_nulls():
            true_is_positive = ordered_classes(self._classes, None) == self._classes
            return (series.to_numpy() == true_is_positive).astype(np.float64)
        if len(series) <= _FEW_LABELS and (series.dtype == pl.String or series.dtype.is_integer()):
            if not (met := self._met).keys() >= set(cells := series.to_list()):
                met |= {
                    cell: self._class_number(batch, series, cells.index(cell))
                    for cell in dict.fromkeys(cells)
                }
            return np.fromiter(map(met.get, cells), np.float64, len(cells))
        codes, firsts = factorize(series)
        return np.array(
            [self._class_number(batch, series, int(row)) for row in firsts], np.float64
        )[codes]

    def _class_number(self, batch: Batch, series: pl.Series, row: int) -> int:
        if self._target.classes and isinstance(cell := series[row], str) and cell in self._classes:
            return self._classes.index(cell)
        text = text_of(series[row])
        key, keys = _class_key(text or "", batch.decimal), list(map(_key_of, self._classes))
        if text is not None and key in keys:
            return keys.index(key)
        if text is None or is_missing(series[row : row + 1])[0]:
            raise batch.refuse(row, self._label, "cannot be a label; every row needs one")
        if len(keys) < 2:
            self._classes.append(text if number_of(key) is None else key)
            return len(keys)
        meanings = [_MEANINGS.get(known) for known in keys]
        if (
            self._target.classes and set(meanings) == {0, 1} and key in _MEANINGS
        ):  # Trained on 0/1, tested on no/yes.
            return meanings.index(_MEANINGS[key])
        classes = " and ".join(map(repr, self._classes))
        raise batch.refuse(
            row, self._label, f"is a third class, after {classes}{self._advice_on_classes()}"
        )

    def _advice_on_classes(self) -> str:
        if self._target.classes:
            return ""
        if self._target.group:
            return (
                "; `group` ranks by two classes, so make the label 1 in the relevant rows and 0 in the rest. "
                "To predict the grades instead, leave out `group` and use a regressor (`task='regression'`)"
            )
        return "; for a quantity use a regressor (`task='regression'`), or name another `label`"


def _amounts(batch: Batch, column: str, what: str) -> np.ndarray:
    amounts = to_numbers(batch, column)
    if (rows := np.flatnonzero(~((amounts >= 0) & (amounts < 1e30)))).size:
        raise batch.refuse(
            rows[0], column, f"cannot be {what}; every row needs a number of 0 or more"
        )
    return amounts


def _class_key(text: str, decimal: str = ".") -> str:
    """One spelling for `1`, `+1` and `1.0`, and for `Yes` and `yes`."""
    number = number_of(text, decimal)
    return text.casefold() if number is None else str(text_of(number))


def _key_of(label: Any) -> str:
    return _class_key(text_of(label) or "")


def _position(label: Any, classes: Sequence[Any]) -> int | None:
    """Which class a label is: the one spelled just so, or else the one that means the same."""
    for spell in (str, _key_of):
        if spell(label) in (spelled := [spell(known) for known in classes]):
            return spelled.index(spell(label))
    return None


def _rank(key: str) -> tuple[float, str]:
    """The greater class is the positive one."""
    number = number_of(key)
    return (
        _MEANINGS.get(key, 0 if key.startswith(("no", "un")) else 0.5) if number is None else number
    ), key


def _typed(text: str) -> Any:
    number = number_of(text)
    if number is None:
        return {"true": True, "false": False}.get(text, text)
    return int(number) if number.is_integer() else number


def query_codes(batch: Batch, column: str, groups: Interner) -> np.ndarray:
    names = to_text(batch.cells.get_column(column))
    if names.has_nulls():
        raise batch.refuse(
            int(names.is_null().arg_true()[0]), column, "cannot name a query; every row needs one"
        )
    return groups.add(hash_cells(names))[0]

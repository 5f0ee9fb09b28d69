"""What a model predicts: which column holds the labels, and what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from factorloom._click.encoding.tallies import distinct
from factorloom._click.sources import Source
from factorloom._tables import Batch, is_missing, name_key, number_of, text_of, to_numbers
from factorloom.errors import InputError

_LABEL_NAMES = {"label", "target", "y", "class", "rating", "visited", "converted"}
_LABEL_NAMES |= {"click", "clicks", "clicked", "isclick", "isclicked"}
_MEANINGS = dict.fromkeys(["0", "-1", "no", "n", "false", "f", "negative"], 0)
_MEANINGS |= dict.fromkeys(["1", "yes", "y", "true", "t", "positive", "click", "clicked"], 1)
_LARGEST_LABEL = 1e100


@dataclass(frozen=True)
class Target:
    task: str
    label: str
    classes: Sequence[Any] = ()  # negative, then positive
    mean: float = 0.0  # of the training labels: for classes, the share of positives
    deviation: float = 1.0  # a regression model is trained on (label - mean) / deviation
    weight: str | None = None
    impressions: str | None = None
    group: str | None = None

    @property
    def is_classification(self) -> bool:
        return self.task == "classification"

    @property
    def loss(self) -> str:
        return "softmax" if self.group else "logistic" if self.is_classification else "squared"

    @property
    def link(self) -> str:
        """From a score to a prediction, when training is by that loss."""
        return "logit" if self.is_classification else "identity"

    def standardise(self, labels: np.ndarray) -> np.ndarray:
        return (labels if self.is_classification else (labels - self.mean) / self.deviation).astype(np.float32)


def is_label_name(column: str) -> bool:
    return name_key(column) in _LABEL_NAMES


def guess_label(source: Source, not_these: Sequence[str]) -> str:
    """The column with a usual name for labels, or else the first."""
    columns = [column for column in source.table.columns if column not in not_these]
    usual = [column for column in columns if is_label_name(column)]
    if not columns or (len(usual) > 1 and columns[0] not in usual):
        raise InputError(f"{source.name}: name the label column with --label; {source.table.describe_columns()}")
    return (usual or columns)[0]


class LabelReader:
    """Reads labels and weights. Until a target has classes, it numbers them as they are met; see `settle`."""

    def __init__(self, source: Source, target: Target) -> None:
        self._target, self._name = target, source.name
        self._label = source.require(target.label)
        self._weight = target.weight and source.find(target.weight)
        self._impressions = target.impressions and source.find(target.impressions)
        self._classes: list[str] = [text_of(label) or "" for label in target.classes]
        self.columns = [column for column in (self._label, self._weight, self._impressions) if column]

    def read(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """The label of each row, and its weight if rows have weights."""
        weights = _amounts(batch, self._weight, "a weight") if self._weight else None
        if self._impressions:
            clicks, shown = _amounts(batch, self._label, "a count"), _amounts(batch, self._impressions, "a count")
            if (rows := np.flatnonzero(clicks > shown)).size:
                raise batch.refuse(rows[0], self._label, f"is more than the row's {self._impressions!r}")
            return clicks / np.where(shown > 0, shown, 1), shown if weights is None else shown * weights
        if self._target.is_classification:
            return self._class_numbers(batch), weights
        labels = to_numbers(batch, self._label)
        if (rows := np.flatnonzero(~(np.abs(labels) < _LARGEST_LABEL))).size:
            raise batch.refuse(rows[0], self._label, "cannot be a label; every row needs a number")
        return labels, weights

    def settle(self, positive: str | None) -> tuple[list[Any], bool]:
        """The negative and the positive class, and whether they were met in the other order."""
        if self._target.classes or self._impressions:
            return list(self._target.classes or (0, 1)), False
        if len(self._classes) < 2:
            raise InputError(
                f"{self._name}: column {self._label!r} holds only one class, {self._classes[0]!r}; "
                "two are needed, or another --label"
            )
        keys = [_class_key(text) for text in self._classes]
        if positive is not None and _class_key(positive) not in keys:
            raise InputError(f"--positive is {positive!r}, but the classes are {' and '.join(self._classes)}")
        flipped = keys[0] == _class_key(positive) if positive is not None else _rank(keys[0]) > _rank(keys[1])
        return [_typed(text) for text in (self._classes[::-1] if flipped else self._classes)], flipped

    def _class_numbers(self, batch: Batch) -> np.ndarray:
        series = batch.cells.get_column(self._label)
        if series.dtype == pl.Boolean and self._target.classes and not series.has_nulls():
            return series.to_numpy().astype(np.float64)
        codes, firsts = distinct(series)
        return np.array([self._class_number(batch, series, int(row)) for row in firsts], np.float64)[codes]

    def _class_number(self, batch: Batch, series: pl.Series, row: int) -> int:
        text = text_of(series[row])
        key, keys = _class_key(text or "", batch.decimal), [_class_key(known) for known in self._classes]
        if text is not None and key in keys:
            return keys.index(key)
        if text is None or is_missing(series[row : row + 1])[0]:
            raise batch.refuse(row, self._label, "cannot be a label; every row needs one")
        if len(keys) < 2:
            self._classes.append(text if number_of(key) is None else key)
            return len(keys)
        meanings = [_MEANINGS.get(known) for known in keys]
        if self._target.classes and set(meanings) == {0, 1} and key in _MEANINGS:  # Trained on 0/1, tested on no/yes.
            return meanings.index(_MEANINGS[key])
        advice = "" if self._target.classes else "; for a quantity pass --task regression, or name another --label"
        raise batch.refuse(
            row, self._label, f"is a third class, after {' and '.join(map(repr, self._classes))}{advice}"
        )


def _amounts(batch: Batch, column: str, what: str) -> np.ndarray:
    amounts = to_numbers(batch, column)
    if (rows := np.flatnonzero(~((amounts >= 0) & (amounts < 1e30)))).size:
        raise batch.refuse(rows[0], column, f"cannot be {what}; every row needs a number of 0 or more")
    return amounts


def _class_key(text: str, decimal: str = ".") -> str:
    """One spelling for `1`, `+1` and `1.0`, and for `Yes` and `yes`."""
    number = number_of(text, decimal)
    return text.casefold() if number is None else str(text_of(number))


def _rank(key: str) -> tuple[float, str]:
    """The greater class is the positive one."""
    number = number_of(key)
    return (_MEANINGS.get(key, 0 if key.startswith(("no", "un")) else 0.5) if number is None else number), key


def _typed(text: str) -> Any:
    number = number_of(text)
    if number is None:
        return {"true": True, "false": False}.get(text, text)
    return int(number) if number.is_integer() else number

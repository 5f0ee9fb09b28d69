"""Read the labels, weights and queries of a batch, and put the classes in order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._fm.data.counting import take_cells
from factorloom._fm.data.outliers import max_outliers
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import Target
from factorloom._runtime.factorize import Interner, factorize, hash_cells
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, is_missing, number_of, text_of, to_numbers, to_text
from factorloom.errors import InputError

MAX_CLASSES = 100
# The class that each common word stands for: 0 is negative, and 1 is positive.
_WORD_CLASSES = dict.fromkeys(["0", "-1", "no", "n", "false", "f", "negative"], 0)
_WORD_CLASSES |= dict.fromkeys(["1", "yes", "y", "true", "t", "positive", "click", "clicked"], 1)
_NONE = "none"  # This word for a missing value may also name a class, as in none, mild and severe.
_NO_LABEL = "cannot be a label; every row needs one"
_MAX_LABEL = 1e100
_MAX_WEIGHT = 1e30
_SMALL_BATCH_ROWS = 500  # Up to this size, a dict is faster than Polars.
_MAX_STRAY_ROWS = 5  # So few rows beside two classes are taken for typing errors.
_QUANTITY_ADVICE = Message(
    "for a quantity use a regressor (`task='regression'`), or name another `label`"
)


class FoundClasses(NamedTuple):
    classes: list[Any]  # in their final order
    numbers: np.ndarray  # for each number that `read` gave, the class's position in that order
    shares: list[float]  # of the weight, for each class


class _NewClass(NamedTuple):
    written: str
    refuse: Callable[[str], InputError]  # It names the first row of the class.


class LabelReader:
    """Reads a source's labels and weights.

    If the target has no classes yet, they are numbered in the order in which they appear. After the
    last batch, `final_classes` gives their proper order.
    """

    def __init__(self, source: Source, target: Target) -> None:
        self._target = target
        self._source_name = source.name
        self._label = source.require(target.label)
        self._weight = source.find(target.weight) if target.weight else None
        self._impressions = source.find(target.impressions) if target.impressions else None
        self.columns = [name for name in (self._label, self._weight, self._impressions) if name]
        self._classes = [str(label) for label in target.classes]
        self._class_of_cell: dict[Any, int] = {}
        self._new_classes: list[_NewClass] = []
        self._other_spellings: dict[str, tuple[int, _NewClass]] = {}  # with the class's number
        self._class_rows = np.zeros(MAX_CLASSES)
        self._class_weights = np.zeros(MAX_CLASSES)

    def read(self, batch: Batch) -> tuple[np.ndarray, np.ndarray | None]:
        """Return each row's label, and its weight if the rows have weights."""
        weights = _read_amounts(batch, self._weight, "a weight") if self._weight else None
        if self._impressions:
            click_rates, impressions = self._read_click_rates(batch, self._impressions)
            return click_rates, impressions if weights is None else impressions * weights
        if self._target.is_classification:
            return self._read_classes(batch), weights
        if not self._target.is_standardised:
            return _read_amounts(batch, self._label, "a label"), weights
        labels = to_numbers(batch, self._label)
        is_valid = np.abs(labels) < _MAX_LABEL
        _require_all(is_valid, batch, self._label, "cannot be a label; every row needs a number")
        return labels, weights

    def read_weighted(self, batch: Batch) -> tuple[Batch, np.ndarray, np.ndarray | None]:
        """Drop the rows whose weight is zero. Return the others, their labels and their weights."""
        labels, weights = self.read(batch)
        if weights is None or weights.all():
            return batch, labels, weights
        is_kept = weights > 0
        return batch.filter(is_kept), labels[is_kept], weights[is_kept]

    def count_classes(self, labels: np.ndarray, weights: np.ndarray | None) -> None:
        """Count training rows, for `final_classes`."""
        numbers = labels.astype(np.intp)
        self._class_rows += np.bincount(numbers, minlength=MAX_CLASSES)
        self._class_weights += np.bincount(numbers, weights, MAX_CLASSES)

    def final_classes(self, positive: Any) -> FoundClasses:
        """Return the classes in order. Of two, the negative one comes first."""
        if self._impressions and positive is not None and _class_key(positive) != "1":
            raise InputError(
                Message(
                    "with `impressions` the label counts the positives, "
                    "so `positive` does not apply"
                )
            )
        if self._target.classes or self._impressions:
            classes = list(self._target.classes or (0, 1))
            return self._found(classes, list(range(len(classes))))
        if len(self._classes) < 2:
            raise InputError(
                Message(
                    "{source}: column {column!r} holds only one class, {only!r}; "
                    "two are needed, or another `label`",
                    source=self._source_name,
                    column=self._label,
                    only=self._classes[0],
                )
            )
        self._refuse_stray_classes()
        self._check_other_spellings()
        ordered = ordered_classes(self._classes, positive)
        order = [self._classes.index(text) for text in ordered]
        if len(ordered) == 2 or self._target.group:
            return self._found([_parse_class(text) for text in ordered], order)
        written = [self._new_classes[number].written for number in order]
        are_integers = all(type(_parse_class(text)) is int for text in ordered)
        is_plain = are_integers and written == ordered
        return self._found([int(text) for text in ordered] if is_plain else list(written), order)

    def _found(self, classes: list[Any], order: list[int]) -> FoundClasses:
        weights = self._class_weights[order]
        least = weights[weights > 0].min() / 2  # for a class that has no rows yet
        weights = np.maximum(weights, least)
        return FoundClasses(classes, np.argsort(order), (weights / weights.sum()).tolist())

    def _refuse_stray_classes(self) -> None:
        """Refuse what is more likely a typing error or a missing label than a class."""
        keys = [_class_key(text) for text in self._classes]
        if _NONE in keys and all(
            key in (_NONE, *_WORD_CLASSES) or number_of(key) is not None for key in keys
        ):
            raise self._new_classes[keys.index(_NONE)].refuse(_NO_LABEL)
        rows = self._class_rows[: len(keys)]
        first, second, *others = np.argsort(-rows, kind="stable").tolist()
        n_tolerated = min(max_outliers(int(rows.sum())), _MAX_STRAY_ROWS)
        if others and rows[others].sum() <= n_tolerated and not self._target.group:
            usual = " and ".join(repr(self._classes[number]) for number in sorted([first, second]))
            problem = f"is a third class, though nearly every other row is {usual}; mend it"
            raise self._new_classes[min(others)].refuse(problem)

    def _check_other_spellings(self) -> None:
        """Among names and codes, `1.1` and `1.10`, or `a` and `A`, may be meant as two classes."""
        keys = [_class_key(text) for text in self._classes]
        if all(key in _WORD_CLASSES or number_of(key) is not None for key in keys):
            return
        for written, (number, other) in self._other_spellings.items():
            first = self._new_classes[number].written
            if number_of(keys[number]) is not None:
                raise other.refuse(
                    f"is the same number as {first!r}, among classes that are text; "
                    "write them alike, or put a letter before them if they differ"
                )
            warn(f"{self._source_name}: the labels {first!r} and {written!r} count as one class")

    def _read_click_rates(self, batch: Batch, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's share of clicks, and its number of impressions."""
        clicks = _read_amounts(batch, self._label, "a count")
        impressions = _read_amounts(batch, column, "a count")
        problem = f"is more than the row's {column!r}"
        _require_all(clicks <= impressions, batch, self._label, problem)
        return clicks / np.where(impressions > 0, impressions, 1), impressions

    def _read_classes(self, batch: Batch) -> np.ndarray:
        """Return the number of each row's class. Each distinct cell is interpreted only once."""
        series = batch.cells.get_column(self._label)
        if series.dtype == pl.Boolean and len(self._target.classes) == 2 and not series.has_nulls():
            true_is_positive = ordered_classes(self._classes, None) == self._classes
            return (series.to_numpy() == true_is_positive).astype(np.float64)
        is_small = len(series) <= _SMALL_BATCH_ROWS
        if is_small and (series.dtype == pl.String or series.dtype.is_integer()):
            cells = series.to_list()
            if not self._class_of_cell.keys() >= set(cells):
                for cell in dict.fromkeys(cells):
                    self._class_of_cell[cell] = self._class_at(batch, series, cells.index(cell))
            return np.fromiter(map(self._class_of_cell.get, cells), np.float64, len(cells))
        codes, first_rows = factorize(series)
        classes = [self._class_at(batch, series, row) for row in first_rows.tolist()]
        return np.array(classes, np.float64)[codes]

    def _class_at(self, batch: Batch, series: pl.Series, row: int) -> int:
        """Return the number of one row's class. A new class gets the next number."""
        cell = series[row]
        if self._target.classes and isinstance(cell, str) and cell in self._classes:
            return self._classes.index(cell)
        text = text_of(cell)
        key = _class_key(cell, batch.decimal)
        known_keys = [_class_key(known) for known in self._classes]
        is_known = bool(self._target.classes)
        if text is not None and key in known_keys:
            number = known_keys.index(key)
            if not is_known:
                found = self._found_at(batch, row, text)
                if found.written != self._new_classes[number].written:
                    self._other_spellings.setdefault(found.written, (number, found))
            return number
        may_be_class = key == _NONE and not is_known
        if text is None or (is_missing(series[row : row + 1])[0] and not may_be_class):
            raise batch.refuse(row, self._label, _NO_LABEL)
        if not is_known:
            self._add_class(text, key, self._found_at(batch, row, text))
            return len(known_keys)
        # A model that was trained on 0 and 1 may be tested on "no" and "yes".
        meanings = [_WORD_CLASSES.get(known) for known in known_keys]
        if len(meanings) == 2 and set(meanings) == {0, 1} and key in _WORD_CLASSES:
            return meanings.index(_WORD_CLASSES[key])
        if self._target.is_multiclass:
            raise batch.refuse(row, self._label, f"is none of the {len(known_keys)} known classes")
        known = " and ".join(map(repr, self._classes))
        raise batch.refuse(row, self._label, f"is a third class, after {known}")

    def _found_at(self, batch: Batch, row: int, text: str) -> _NewClass:
        cell = batch.cells[row, self._label]
        one_row = take_cells(batch, self._label, np.array([row]))
        written = cell.strip() if isinstance(cell, str) else text
        return _NewClass(written, functools.partial(one_row.refuse, 0, self._label))

    def _add_class(self, text: str, key: str, new_class: _NewClass) -> None:
        self._classes.append(text if number_of(key) is None else key)
        self._new_classes.append(new_class)
        if len(self._classes) > MAX_CLASSES:
            raise new_class.refuse(
                f"is past the limit of {MAX_CLASSES} classes; " + _QUANTITY_ADVICE
            )
        numbers = [number_of(known) for known in self._classes]
        has_decimals = None not in numbers and any(number and number % 1 for number in numbers)
        if len(numbers) > 2 and has_decimals and not self._target.group:
            raise new_class.refuse("is a third class, among decimals; " + _QUANTITY_ADVICE)


def ordered_classes(classes: Sequence[Any], positive: Any) -> list[Any]:
    """Sort classes. Of two, the last is the positive one: `positive`, or by default the greater."""
    if len(classes) > 2:
        if positive is not None:
            raise InputError(
                Message("`positive` is for two classes, and there are {count}", count=len(classes))
            )
        numbers = [number_of(label) for label in classes]
        return sorted(classes, key=str if None in numbers else float)
    if positive is None:
        return sorted(classes, key=_class_order)
    position = find_class(positive, classes)
    if position is None:
        names = " and ".join(map(str, classes))
        raise InputError(
            Message(
                "`positive` is {given!r}, but the classes are {names}", given=positive, names=names
            )
        )
    return [classes[1 - position], classes[position]]


def spelled_as(classes: Sequence[Any], texts: Sequence[str]) -> list[Any]:
    """Replace each class by the first of these texts that means the same, if any does."""
    spellings = {_class_key(text): text for text in reversed(texts)}
    return [spellings.get(_class_key(label), label) for label in classes]


def query_codes(batch: Batch, column: str, queries: Interner) -> np.ndarray:
    """Return a code for each row's query. Pass the same interner for every batch of a source."""
    names = to_text(batch.cells.get_column(column))
    if names.has_nulls():
        row = int(names.is_null().arg_true()[0])
        raise batch.refuse(row, column, "cannot name a query; every row needs one")
    codes, _ = queries.add(hash_cells(names))
    return codes


def _read_amounts(batch: Batch, column: str, what: str) -> np.ndarray:
    amounts = to_numbers(batch, column)
    problem = f"cannot be {what}; every row needs a number of 0 or more"
    _require_all((amounts >= 0) & (amounts < _MAX_WEIGHT), batch, column, problem)
    return amounts


def _require_all(is_valid: np.ndarray, batch: Batch, column: str, problem: str) -> None:
    if not is_valid.all():
        raise batch.refuse(int(is_valid.argmin()), column, problem)


def _class_key(label: Any, decimal: str = ".") -> str:
    """Return one spelling for `1`, `+1` and `1.0`, and one for `Yes` and `yes`."""
    text = text_of(label) or ""
    number = number_of(text, decimal)
    return text.casefold() if number is None else str(text_of(number))


def find_class(label: Any, classes: Sequence[Any]) -> int | None:
    """Return the position of the class that is spelled like a label, or else means the same."""
    for spell in (str, _class_key):
        spellings = [spell(known) for known in classes]
        if spell(label) in spellings:
            return spellings.index(spell(label))
    return None


def _class_order(label: Any) -> tuple[float, str]:
    """Return a sort key that puts the positive class last."""
    key = _class_key(label)
    number = number_of(key)
    if number is not None:
        return number, key
    if key in _WORD_CLASSES:
        return _WORD_CLASSES[key], key
    sounds_negative = key.startswith(("no", "un"))
    return 0 if sounds_negative else 0.5, key


def _parse_class(text: str) -> Any:
    """Return a class as a number or a Boolean, if its text spells one."""
    number = number_of(text)
    if number is None:
        return {"true": True, "false": False}.get(text, text)
    return int(number) if number.is_integer() else number

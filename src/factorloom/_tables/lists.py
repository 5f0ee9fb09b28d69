"""Cells that hold several values: lists of tags, and vectors of numbers.

The functions that recognise such a column look at its name and its first thousand filled cells.
"""

import ast
import contextlib
import re
import warnings
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from factorloom._runtime.wording import Message
from factorloom._tables.numbers import MISSING_WORDS, is_missing, try_numbers
from factorloom._tables.table import Batch, name_key, name_words
from factorloom._tables.text import text_of, to_text
from factorloom._tables.words import WORDS, split_words, words_of

BRACKETS = "[]"  # This stands in for a separator where lists are written as in Python or JSON.

_SAMPLE_CELLS = 1000
_NEARLY_ALL = 0.9
_MIN_SHARE_WITH_SEPARATOR = 0.05
_MAX_WORDS_PER_TAG = 4
_MIN_SHARE_RECURRING = 0.6  # In `Austin, TX` or `Matrix, The`, only half of the parts recur.
# Cells of at most this many numbers, drawn from at most this many values, are no vectors.
_MAX_SHORT_LENGTH = 4
_MAX_CATEGORY_VALUES = 40

_LIST_NAME = re.compile(
    r"(tags|genres|keywords|categories|topics|labels|interests|ingredients|taglist)$"
)
_BRACKETED = r"(?s)^(\[.*\]|\{[^:]*\}|\(\s*['\"].*\))$"
_QUOTED_ITEM = r"\"(?:[^\"\\]|\\.)*\"|'(?:[^'\\]|\\.)*'"
_BRACKETED_ITEM = re.compile(rf"({_QUOTED_ITEM})|(\{{[^{{}}]*\}}|[^\s,\[\]][^,\[\]]*)")
_DATE_OR_TIME = r"\w \d{1,2}(st|nd|rd|th)?, ?\d{4}\b|\d:\d\d"
_HALF_OPEN_INTERVAL = r"^(\(.*\]|\[.*\))$"  # As `pandas.cut` writes it.
_VECTOR_PART = r"[^\s,;|\[\](){}]+"


def list_separator(cells: pl.Series) -> str | None:
    """Return what separates the items in a column's cells, or None unless it surely holds lists.

    Call `vector_length` first, since a vector is written like a list.
    """
    if _is_typed_list(cells):
        return "|"
    texts = _sample(cells)
    if texts.is_empty():
        return None
    if _share(texts.str.contains(_BRACKETED)) >= _NEARLY_ALL:
        return BRACKETS
    if _share_containing(texts, "|") >= _MIN_SHARE_WITH_SEPARATOR:
        return "|"
    if cells.name.lower().endswith(":token_seq"):  # RecBole marks its lists so.
        return " "
    for separator in ";,":
        if not _looks_like_tags(texts, separator):
            continue
        if _is_list_name(cells.name):
            return separator
        # In cells such as `Smith, John` or `JFK, LAX`, the parts recur but their order matters.
        if _items_recur(texts, separator) and not _has_fixed_length(texts, separator):
            return separator
    return None


def possible_separator(cells: pl.Series) -> str | None:
    """Return a separator to suggest in a warning, for a column that is not surely one of lists."""
    texts = _sample(cells)
    if texts.is_empty():
        return None
    for separator in ";,":
        if _share_containing(texts, separator) > 0.5 and _looks_like_tags(texts, separator):
            lengths_vary = texts.str.count_matches(separator, literal=True).n_unique() > 2
            if lengths_vary or _items_recur(texts, separator):
                return separator
    return None


def split_cells(cells: pl.Series, separator: str) -> pl.Series:
    """Return a list for each cell. Its items still have their spaces, which `to_text` strips."""
    if separator == WORDS:
        return split_words(cells)
    if _is_typed_list(cells):
        return cells.cast(pl.List(cells.dtype.inner))  # type: ignore[attr-defined]
    texts = to_text(cells)
    if separator != BRACKETS:
        return texts.str.split(separator)
    lists = {text: split_cell(text, separator) for text in texts.unique()}
    return pl.Series(cells.name, [lists[text] for text in texts], dtype=pl.List(pl.String))


def split_cell(cell: Any, separator: str) -> list[Any]:
    """Return the items of one cell, as `split_cells` does for a column."""
    if separator == WORDS:
        return words_of(cell)
    if isinstance(cell, list | tuple):
        return list(cell)
    text = text_of(cell)
    if text is None:
        return []
    if separator != BRACKETS:
        return text.split(separator)
    if not re.match(_BRACKETED, text):
        return text.split("|")  # This is how `text_of` joins a list.
    items = _BRACKETED_ITEM.findall(text[1:-1])
    return [_unquote(quoted) if quoted else bare for quoted, bare in items]


def vector_length(cells: pl.Series) -> int | None:
    """Return how many numbers each cell holds, if this is a column of vectors like embeddings."""
    texts = _sample(cells)
    if texts.is_empty() or _are_single_numbers(texts):
        return None
    if _share(texts.str.contains(_HALF_OPEN_INTERVAL)) > 0.5:
        return None

    parts = texts.str.extract_all(_VECTOR_PART)
    lengths = parts.list.len()
    length = max(lengths.mode())
    if length < 2 or _share(lengths == length) < _NEARLY_ALL:
        return None
    numbers = parts.filter(lengths == length).explode().cast(pl.Float64, strict=False)
    if _share(numbers.is_not_null()) < _NEARLY_ALL:
        return None

    is_declared = cells.name.lower().endswith(":float_seq")  # RecBole marks its vectors so.
    is_binary = length > 2 and numbers.is_in([0.0, 1.0]).all()
    if is_declared or is_binary:
        return length
    are_ids = (numbers == numbers.floor()).all()
    are_categories = length <= _MAX_SHORT_LENGTH and _has_few_values(numbers)
    if are_ids or (are_categories and not _is_typed_list(cells)):
        return None
    return length


def usual_length(cells: pl.Series) -> int:
    """Return how many numbers most cells hold, in a column that is known to be one of vectors."""
    return max(_sample(cells).str.count_matches(_VECTOR_PART).mode(), default=0)


def to_vectors(batch: Batch, column: str, length: int) -> np.ndarray:
    """Return a column as an array of rows × `length`, with NaN for a missing cell.

    Any other cell that is not such a vector is refused by line.
    """
    cells = batch.cells.get_column(column)
    if _is_typed_list(cells):
        parts = split_cells(cells, "|")
    else:
        texts = to_text(cells)
        texts = texts.zip_with(~is_missing(texts), pl.Series([None], dtype=pl.String))
        parts = texts.str.extract_all(_VECTOR_PART)
    lengths = parts.list.len().fill_null(0).to_numpy()
    has_length = lengths == length
    vectors = np.full((len(cells), length), np.nan)
    if has_length.any():
        numbers = parts.filter(has_length).explode().cast(pl.Float64, strict=False)
        vectors[has_length] = numbers.to_numpy().reshape(-1, length)

    is_invalid = (lengths > 0) & ~np.isfinite(vectors).all(axis=1)
    if is_invalid.any():
        reason = Message(
            "is not a vector of {length} finite numbers; mend or empty the cell or, if the column "
            "holds no vectors, fit with it in `categorical` or `multi`",
            length=length,
        )
        raise batch.refuse(int(is_invalid.argmax()), column, reason)
    return vectors


def vector_of(text: str) -> list[str]:
    """Return the parts of one cell, as `to_vectors` finds them. A missing cell has none."""
    return [] if text.lower() in MISSING_WORDS else re.findall(_VECTOR_PART, text)


def _is_typed_list(cells: pl.Series) -> bool:
    return cells.dtype in (pl.List, pl.Array)


def _is_list_name(name: str) -> bool:
    """Whether a column is named like `genres` or `tag_list`, and unlike `specialist`."""
    return bool(_LIST_NAME.search(name_key(name))) or name_words(name)[-1:] == ["list"]


def _sample(cells: pl.Series) -> pl.Series:
    """Return the first filled cells as text, or none if the column's type cannot hold a list."""
    if not (_is_typed_list(cells) or cells.dtype in (pl.String, pl.Categorical, pl.Enum)):
        return pl.Series(dtype=pl.String)
    texts = to_text(cells.drop_nulls()[:_SAMPLE_CELLS])
    return texts.filter(~is_missing(texts))


def _share(mask: pl.Series) -> float:
    return int(mask.sum()) / len(mask)


def _share_containing(texts: pl.Series, separator: str) -> float:
    return _share(texts.str.contains(separator, literal=True))


def _has_few_values(numbers: pl.Series) -> bool:
    """Whether a few values are repeated again and again, as sizes and version numbers are."""
    n_distinct = numbers.n_unique()
    return n_distinct <= _MAX_CATEGORY_VALUES and len(numbers) >= 4 * n_distinct


def _are_single_numbers(texts: pl.Series) -> bool:
    """Whether the cells are like `1,234.5` or `1,5`."""
    return any(try_numbers(texts, mark).count() >= _NEARLY_ALL * len(texts) for mark in ".,")


def _looks_like_tags(texts: pl.Series, separator: str) -> bool:
    """Whether enough cells split into short parts, and are not sentences, numbers or dates."""
    if _share_containing(texts, separator) < _MIN_SHARE_WITH_SEPARATOR:
        return False
    if _are_single_numbers(texts) or _share(texts.str.contains(_DATE_OR_TIME)) > 0.5:
        return False
    n_words = texts.str.split(separator).explode().str.count_matches(r"\S+")
    return _share(n_words <= _MAX_WORDS_PER_TAG) >= _NEARLY_ALL


def _has_fixed_length(texts: pl.Series, separator: str) -> bool:
    """Whether nearly all cells split, and into the same number of parts."""
    n_separators = texts.str.count_matches(separator, literal=True)
    usual = max(n_separators.mode())
    return usual > 0 and _share(n_separators == usual) >= _NEARLY_ALL


def _items_recur(texts: pl.Series, separator: str) -> bool:
    """Whether most items of the cells that split are also found in other, different cells."""
    cells_per_item: Counter[str] = Counter()
    listed_items: list[str] = []
    for text in texts.unique():
        items = {item.strip() for item in text.split(separator)}
        cells_per_item.update(items)
        if len(items) > 1:
            listed_items.extend(items)
    n_recurring = sum(cells_per_item[item] > 1 for item in listed_items)
    return bool(listed_items) and n_recurring >= _MIN_SHARE_RECURRING * len(listed_items)


def _unquote(literal: str) -> str:
    """Return the text of a quoted string in Python's or JSON's notation."""
    if "\\" in literal:
        with contextlib.suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            text = ast.literal_eval(literal.replace("\\/", "/"))
            # JSON writes an emoji as two surrogates, which this joins.
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
    return literal[1:-1]

"""Cells that hold several values: lists of tags, and vectors of numbers."""

import ast
import contextlib
import re
import warnings
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from factorloom._tables.numbers import MISSING_WORDS, is_missing, try_numbers
from factorloom._tables.table import Batch, name_key
from factorloom._tables.text import text_of, to_text

BRACKETS = "[]"  # Stands in for a separator where lists are written as in Python or JSON.

_SAMPLE_CELLS = 1000
_LEAST_SHARE = 0.05  # Of a list column's cells, those with several items.
_NEARLY_ALL = 0.9
_MOST_WORDS_IN_A_TAG = 4
_LEAST_RECURRING = 0.6  # In `Austin, TX` or `Matrix, The`, only half of the parts recur.
_LIST_NAME = re.compile(
    r"(tags|genres|keywords|categories|topics|labels|interests|ingredients|list)$"
)
_BRACKETED = r"(?s)^(\[.*\]|\{[^:]*\}|\(\s*['\"].*\))$"
_QUOTED_ITEM = r"\"(?:[^\"\\]|\\.)*\"|'(?:[^'\\]|\\.)*'"
_BRACKETED_ITEM = re.compile(rf"({_QUOTED_ITEM})|(\{{[^{{}}]*\}}|[^\s,\[\]][^,\[\]]*)")
_DATE_OR_CLOCK = r"\w \d{1,2}(st|nd|rd|th)?, ?\d{4}\b|\d:\d\d"
_VECTOR_PART = r"[^\s,;|\[\](){}]+"


def list_separator(cells: pl.Series) -> str | None:
    """What separates the items in a column's cells, or BRACKETS. None unless the column surely holds lists.

    Ask `vector_length` first, since a vector is spelled like a list.
    """
    if _is_typed_list(cells):
        return "|"
    texts = _sample(cells)
    if texts.is_empty():
        return None
    if _share(texts.str.contains(_BRACKETED)) >= _NEARLY_ALL:
        return BRACKETS
    if _share_holding(texts, "|") >= _LEAST_SHARE:
        return "|"
    if cells.name.lower().endswith(":token_seq"):  # RecBole's mark
        return " "
    named_as_list = _LIST_NAME.search(name_key(cells.name))
    for separator in ";,":
        if _looks_like_tags(texts, separator) and (named_as_list or _items_recur(texts, separator)):
            return separator
    return None


def possible_separator(cells: pl.Series) -> str | None:
    """For a column that `list_separator` passed over: a separator that it may still have, to name in a warning."""
    texts = _sample(cells)
    for separator in ";,":
        if (
            not texts.is_empty()
            and _share_holding(texts, separator) > 0.5
            and _looks_like_tags(texts, separator)
        ):
            lengths_vary = texts.str.count_matches(separator, literal=True).n_unique() > 2
            if lengths_vary:
                return separator
    return None


def split_cells(cells: pl.Series, separator: str) -> pl.Series:
    """A list for each cell. Its items may still need `to_text`, which strips their spaces."""
    if _is_typed_list(cells):
        return cells.cast(pl.List(cells.dtype.inner))  # type: ignore[attr-defined]
    texts = to_text(cells)
    if separator != BRACKETS:
        return texts.str.split(separator)
    lists = {text: split_cell(text, separator) for text in texts.unique()}
    return pl.Series(cells.name, [lists[text] for text in texts], dtype=pl.List(pl.String))


def split_cell(cell: Any, separator: str) -> list[Any]:
    """The items of one cell, as `split_cells` finds them."""
    if isinstance(cell, list | tuple):
        return list(cell)
    text = text_of(cell)
    if text is None:
        return []
    if separator != BRACKETS:
        return text.split(separator)
    if not re.match(_BRACKETED, text):
        return text.split("|")  # As `text_of` joins a list.
    return [
        _unquoted(quoted) if quoted else bare
        for quoted, bare in _BRACKETED_ITEM.findall(text[1:-1])
    ]


def vector_length(cells: pl.Series) -> int | None:
    """How many numbers each cell holds, if this is a column of vectors, such as embeddings.

    Whole numbers other than 0 and 1 are taken for a list of ids.
    """
    texts = _sample(cells)
    if texts.is_empty() or _are_single_numbers(texts):
        return None
    parts = texts.str.extract_all(_VECTOR_PART)
    lengths = parts.list.len()
    length = int(lengths.mode().max())  # type: ignore[arg-type]
    if length < 2 or _share(lengths == length) < _NEARLY_ALL:
        return None
    numbers = parts.filter(lengths == length).explode().cast(pl.Float64, strict=False)
    if _share(numbers.is_not_null()) < _NEARLY_ALL:
        return None
    has_fractions = (numbers != numbers.floor()).any()
    is_binary = length > 2 and numbers.is_in([0.0, 1.0]).all()
    return (
        length if has_fractions or is_binary or cells.name.lower().endswith(":float_seq") else None
    )


def to_vectors(batch: Batch, column: str, length: int) -> np.ndarray:
    """A column as rows × `length` numbers, with NaN for a missing cell. Any other cell is refused by line."""
    cells = batch.cells.get_column(column)
    if _is_typed_list(cells):
        parts = split_cells(cells, "|")
    else:
        texts = to_text(cells)
        parts = texts.zip_with(
            ~is_missing(texts), pl.Series([None], dtype=pl.String)
        ).str.extract_all(_VECTOR_PART)
    lengths = parts.list.len().fill_null(0).to_numpy()
    whole = lengths == length
    vectors = np.full((len(cells), length), np.nan)
    if whole.any():
        numbers = parts.filter(whole).explode().cast(pl.Float64, strict=False)
        vectors[whole] = numbers.to_numpy().reshape(-1, length)
    wrong = (lengths > 0) & ~np.isfinite(vectors).all(axis=1)
    if wrong.any():
        raise batch.refuse(
            int(wrong.argmax()), column, f"is not a vector of {length} finite numbers"
        )
    return vectors


def vector_of(text: str) -> list[str]:
    """The parts of one cell, as `to_vectors` finds them. A missing cell has none."""
    return [] if text.lower() in MISSING_WORDS else re.findall(_VECTOR_PART, text)


def _is_typed_list(cells: pl.Series) -> bool:
    return cells.dtype in (pl.List, pl.Array)


def _sample(cells: pl.Series) -> pl.Series:
    """The first filled cells as text; none for a type that cannot spell a list."""
    if not (_is_typed_list(cells) or cells.dtype in (pl.String, pl.Categorical, pl.Enum)):
        return pl.Series(dtype=pl.String)
    texts = to_text(cells.drop_nulls()[:_SAMPLE_CELLS])
    return texts.filter(~is_missing(texts))


def _share(holds: pl.Series) -> float:
    return int(holds.sum()) / len(holds)


def _share_holding(texts: pl.Series, separator: str) -> float:
    return _share(texts.str.contains(separator, literal=True))


def _are_single_numbers(texts: pl.Series) -> bool:
    """Such as `1,234.5` or `1,5`."""
    return any(try_numbers(texts, mark).count() >= _NEARLY_ALL * len(texts) for mark in ".,")


def _looks_like_tags(texts: pl.Series, separator: str) -> bool:
    """Whether enough cells split into short parts, unlike sentences, numbers and dates such as `May 3, 2020`."""
    if _share_holding(texts, separator) < _LEAST_SHARE or _are_single_numbers(texts):
        return False
    if _share(texts.str.contains(_DATE_OR_CLOCK)) > 0.5:
        return False
    words = texts.str.split(separator).explode().str.count_matches(r"\S+")
    return _share(words <= _MOST_WORDS_IN_A_TAG) >= _NEARLY_ALL


def _items_recur(texts: pl.Series, separator: str) -> bool:
    """Whether most items of the cells that split are found in other, different cells too."""
    lists = [{item.strip() for item in text.split(separator)} for text in texts.unique()]
    counts = Counter(item for items in lists for item in items)
    recurs = [counts[item] > 1 for items in lists if len(items) > 1 for item in items]
    return bool(recurs) and sum(recurs) >= _LEAST_RECURRING * len(recurs)


def _unquoted(literal: str) -> str:
    if "\\" in literal:
        with contextlib.suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            text = ast.literal_eval(literal.replace("\\/", "/"))
            return text.encode("utf-16", "surrogatepass").decode(
                "utf-16"
            )  # JSON writes an emoji as two halves.
    return literal[1:-1]

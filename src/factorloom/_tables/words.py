"""Free text: recognising it, and splitting it into words.

The rules use only what an ONNX graph can repeat: fixed separators, and a few letter cases.
"""

import re
import string
from typing import Any

import polars as pl

from factorloom._tables.text import text_of

WORDS = "(words)"  # This stands in for a separator where the items of a cell are its words.
WORD_SEPARATORS = " \t\r\n\xa0\u3000" + string.punctuation + "‘’“”«»–—…·•、。，"
WORD_PATTERN = "[^" + re.sub(r"([\\\[\]^&~-])", r"\\\1", WORD_SEPARATORS) + "]+"

_SAMPLE_CELLS = 2000
_MIN_DISTINCT_CELLS = 50
_PHRASE = r"\p{L}{2}\S* +\S*\p{L}{2}"  # two words of letters in a row, which no date or code has
_MIN_PHRASE_SHARE = 0.3
_MIN_RECURRING_SHARE = 0.4


def are_phrases(cells: pl.Series) -> bool:
    """Whether a column has many different cells of several words, and the words recur."""
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    if not cells.drop_nulls()[:_SAMPLE_CELLS].cast(pl.String).str.contains(" ").any():
        return False
    distinct = cells.drop_nulls().unique(maintain_order=True)[:_SAMPLE_CELLS].cast(pl.String)
    if len(distinct) < _MIN_DISTINCT_CELLS:
        return False
    if distinct.str.contains(_PHRASE).sum() < _MIN_PHRASE_SHARE * len(distinct):
        return False
    words = split_words(distinct).list.unique().explode()
    return words.is_duplicated().sum() >= _MIN_RECURRING_SHARE * len(words)


def split_words(cells: pl.Series) -> pl.Series:
    """Return the words of each cell, as `words_of` does for one."""
    if cells.dtype in (pl.List, pl.Array):
        cells = cells.cast(pl.List(pl.String)).list.join(" ")
    elif cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        cells = pl.Series(cells.name, [text_of(cell) for cell in cells], pl.String)
    lists = cells.cast(pl.String).str.extract_all(WORD_PATTERN)
    words = lists.explode()
    non_ascii = words.filter(words.str.contains(r"[^\x00-\x7f]")).unique()
    normal_forms = {word: _normal_form(word) for word in non_ascii}
    word = pl.element()
    lowered = word.str.to_lowercase()
    if normal_forms:
        lowered = word.replace_strict(normal_forms, default=lowered)
    return lists.list.eval(lowered)


def words_of(cell: Any) -> list[str]:
    """Return the words of one cell, in lower case."""
    text = cell if isinstance(cell, str) else text_of(cell) or ""
    return [_normal_form(word) for word in re.findall(WORD_PATTERN, text)]


def spellings_of(word: str) -> list[str]:
    """Return the spellings beyond ASCII that are read as this word."""
    cases = {word, *_capitalised(word)}
    return [case for case in sorted(cases) if not case.isascii() and _normal_form(case) == word]


def _normal_form(word: str) -> str:
    """Beyond ASCII, only a word in capitals or with a capital first letter is put in lower case."""
    lowered = word.lower()
    return lowered if word.isascii() or word in _capitalised(lowered) else word


def _capitalised(word: str) -> tuple[str, str]:
    return word.upper(), word[:1].upper() + word[1:]

"""A column of short free text, such as the items' titles, as a bag of words."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from factorloom._recommend.reading.cells import codes_of
from factorloom._recommend.reading.names import split_words
from factorloom._storage import Contents, pack_texts, unpack_texts
from factorloom._tables import Batch, to_text
from factorloom._tables.lists import list_separator

_WORD = r"[\p{L}\p{M}\p{N}]+"
_STOP_WORDS = split_words("a an and as at by for from in is of on or the to with")
_MIN_ROWS_FOR_WORD = 2
_MAX_SHARE_FOR_WORD = 0.9  # A word that nearly every row has tells no rows apart.

_SAMPLE_ROWS = 1000
_MIN_DISTINCT_SHARE = 0.9
_MAX_MEAN_WORDS = 30


@dataclass(frozen=True, eq=False)
class WordColumn:
    """A feature for each word of a vocabulary. Words are in lower case, with no punctuation."""

    column: str
    vocabulary: pl.Series

    @classmethod
    def learn(cls, batch: Batch, column: str) -> Self:
        """Keep the words that several rows share. There may be none."""
        counts = _words_of(batch.cells[column]).group_by("word").len()
        most_rows = _MAX_SHARE_FOR_WORD * batch.cells[column].count()
        is_useful = pl.col("len").is_between(_MIN_ROWS_FOR_WORD, most_rows)
        useful = counts.filter(is_useful, ~pl.col("word").is_in(_STOP_WORDS))
        return cls(column, useful["word"].sort())

    @property
    def size(self) -> int:
        return len(self.vocabulary)

    def rows(self, batch: Batch) -> csr_array:
        """Return a 1 for each known word of each row. A missing column gives no features."""
        shape = (batch.cells.height, self.size)
        column = batch.table.find(self.column)
        if column is None:
            return csr_array(shape, dtype=np.float32)
        words = _words_of(batch.cells[column])
        features = codes_of(words["word"], self.vocabulary)
        is_known = features >= 0
        rows = words["row"].to_numpy().astype(np.int32)[is_known]
        return csr_array((np.ones(len(rows), np.float32), (rows, features[is_known])), shape)

    def to_contents(self) -> Contents:
        return Contents({"column": self.column}, {"words": pack_texts(self.vocabulary.to_list())})

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        vocabulary = pl.Series(unpack_texts(contents.arrays["words"]), dtype=pl.String)
        if vocabulary.drop_nulls().n_unique() < len(vocabulary):
            raise ValueError("a word is missing or repeated")
        return cls(str(contents.meta["column"]), vocabulary)


def is_short_text(cells: pl.Series) -> bool:
    """Return whether a column holds short phrases that nearly all differ, and are not lists."""
    if cells.dtype != pl.String:
        return False
    sample = cells.drop_nulls()[:_SAMPLE_ROWS]
    if sample.is_empty() or sample.n_unique() < _MIN_DISTINCT_SHARE * len(sample):
        return False
    # Two words of letters in a row, which no date or code has.
    is_phrase = sample.str.contains(r"\p{L}{2}\S* +\S*\p{L}{2}").to_numpy()
    has_clock = sample.str.contains(r"\d:\d\d").to_numpy()
    n_words = sample.str.count_matches(_WORD).to_numpy()
    if np.mean(is_phrase & ~has_clock) <= 0.5 or n_words.mean() > _MAX_MEAN_WORDS:
        return False
    return list_separator(cells) is None


def _words_of(cells: pl.Series) -> pl.DataFrame:
    """Return a `row` and a `word` for each distinct word of each cell."""
    texts = to_text(cells).str.to_lowercase().str.replace_all("['\u2019]", "")
    words = texts.str.extract_all(_WORD).list.unique().alias("word")
    rows = words.to_frame().with_row_index("row")
    return rows.filter(pl.col("word").list.len() > 0).explode("word")

"""Turn the rows of a table of items, users or contexts into rows of features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from factorloom._fm.encoding.fields import CategoryField, Field
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.params import ClickColumns
from factorloom._items.data.indicators import indicators, learn_encoder
from factorloom._items.data.vectors import VectorColumn
from factorloom._items.data.words import WordColumn
from factorloom._items.params import ItemRoles
from factorloom._recommend.query.sparse import unit_rows, with_values
from factorloom._storage import Contents
from factorloom._tables import Batch, Table
from factorloom._tables.lists import vector_length

_VECTOR_RARITY = 3.0  # That of a category which one row in twenty has.


@dataclass(frozen=True, eq=False)
class FeatureCoder:
    """The features of a table: the encoder's, then those of any vectors, then any words.

    Missing, rare and unseen values give no feature. `rarity` holds each feature's inverse
    document frequency at the fit.
    """

    encoder: TableEncoder
    vectors: tuple[VectorColumn, ...]
    words: tuple[WordColumn, ...]
    rarity: np.ndarray

    @classmethod
    def empty(cls) -> Self:
        return cls(TableEncoder([]), (), (), np.zeros(0, np.float32))

    @classmethod
    def learn(
        cls,
        batch: Batch,
        columns: Sequence[str],
        asked: ItemRoles,
        *,
        dates: Sequence[str] = (),
        texts: Sequence[str] = (),
    ) -> Self:
        """Learn features from these columns. `dates` and `texts` say which of them hold those."""
        if not (columns and batch.cells.height):
            return cls.empty()
        table = batch.table
        separators = {table.find(name): separator for name, separator in asked.multi.items()}
        multi = {column: separators[column] for column in columns if column in separators}
        named_categorical = {table.find(name) for name in asked.categorical}
        categorical = [column for column in columns if column in named_categorical]

        undeclared = set(columns) - {*multi, *categorical, *dates, *texts}
        vectors = _learn_vectors(batch, sorted(undeclared))
        learned_words = [WordColumn.learn(batch, column) for column in sorted(texts)]
        words = tuple(word_column for word_column in learned_words if word_column.size)

        encoded = set(columns) - {*texts, *(vector.column for vector in vectors)}
        ignore = [column for column in table.columns if column not in encoded]
        encoder = learn_encoder(
            batch, ClickColumns(multi=multi, categorical=categorical, dates=dates, ignore=ignore)
        )

        rarity = [_rarity(indicators(encoder, batch))]
        rarity += [np.full(vector.size, _VECTOR_RARITY) for vector in vectors]
        rarity += [_rarity(word_column.rows(batch)) for word_column in words]
        return cls(encoder, vectors, words, np.concatenate(rarity).astype(np.float32))

    @property
    def size(self) -> int:
        return len(self.rarity)

    @property
    def columns(self) -> list[str]:
        """The columns that features are made from."""
        return sorted([*self.encoder.columns, *(block.column for block in self._extra_blocks)])

    def in_words(self, feature: int) -> str | None:
        """Return what a shopper could be told of a feature, or None if it would mean nothing."""
        for field in self.encoder.fields:
            if feature < field.size:
                is_category = isinstance(field, CategoryField) and not field.buckets
                value = field.label_of(feature) if is_category else ""
                return f"{field.column} {value}" if _is_wording(value) else field.column
            feature -= field.size
        feature -= sum(vector.size for vector in self.vectors)
        for column in self.words:
            if 0 <= feature < column.size:
                word = column.vocabulary[feature]
                return f"“{word}”" if _is_wording(word) else None
            feature -= column.size
        return None

    def rows(self, batch: Batch) -> csr_array:
        """Return each row's features, and warn of a column whose values are nearly all unknown."""
        unknown = UnknownCounts()
        rows = indicators(self.encoder, batch, unknown)
        self.encoder.warn_of_unknown(unknown, batch.table.name)
        extra_rows = [block.rows(batch) for block in self._extra_blocks]
        return hstack([rows, *extra_rows], "csr") if extra_rows else rows

    def of_absent_columns(self, rows: csr_array, table: Table) -> csr_array:
        """Return the rows with only the features of the columns that this table lacks."""
        blocks: list[Field | VectorColumn | WordColumn] = [*self.encoder.fields]
        blocks += self._extra_blocks
        is_absent = np.array([table.find(block.column) is None for block in blocks], bool)
        is_kept = np.repeat(is_absent, [block.size for block in blocks])
        return with_values(rows, rows.data * is_kept[rows.indices])

    def values(self, rows: csr_array) -> csr_array:
        """Return the rows as the FM takes them: of length 1, with rare features weighing more."""
        return unit_rows(with_values(rows, rows.data * np.sqrt(self.rarity)[rows.indices]))

    def to_contents(self) -> Contents:
        contents = self.encoder.to_contents()
        contents.arrays["rarity"] = self.rarity
        contents.meta["vectors"] = len(self.vectors)
        contents.meta["words"] = len(self.words)
        for number, vector in enumerate(self.vectors):
            contents.add(f"vector{number}", vector.to_contents())
        for number, word_column in enumerate(self.words):
            contents.add(f"words{number}", word_column.to_contents())
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        encoder = TableEncoder.from_contents(contents)
        vectors = tuple(
            VectorColumn.from_contents(contents.part(f"vector{number}"))
            for number in range(contents.meta["vectors"])
        )
        words = tuple(
            WordColumn.from_contents(contents.part(f"words{number}"))
            for number in range(contents.meta["words"])
        )
        size = encoder.n_features + sum(vector.size for vector in vectors)
        size += sum(word_column.size for word_column in words)
        return cls(encoder, vectors, words, contents.array("rarity", np.float32, size))

    @property
    def _extra_blocks(self) -> list[VectorColumn | WordColumn]:
        """The blocks of features that follow the encoder's."""
        return [*self.vectors, *self.words]


def _is_wording(text: str) -> bool:
    """Whether a text is more than a code, a number or an initial."""
    return sum(map(str.isalpha, text)) > max(2, len(text) / 2)


def _learn_vectors(batch: Batch, columns: Sequence[str]) -> tuple[VectorColumn, ...]:
    """Learn those of the columns that hold vectors."""
    vectors = []
    for column in columns:
        length = vector_length(batch.cells[column])
        if length:
            vectors.append(VectorColumn.learn(batch, column, length))
    return tuple(vectors)


def _rarity(rows: csr_array) -> np.ndarray:
    n_rows, n_features = rows.shape
    counts = np.bincount(rows.indices, minlength=n_features)
    return np.log((1 + n_rows) / np.maximum(counts, 1))

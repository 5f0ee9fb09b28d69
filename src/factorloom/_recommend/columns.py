"""The columns of a catalogue, kept as text for the rules of a list."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import polars as pl

from factorloom._recommend.reading.cells import read_ids
from factorloom._storage import Contents, pack_texts, unpack_texts
from factorloom._tables import Batch, first_invalid_row, name_key, to_text, try_numbers
from factorloom._tables.lists import split_cells, vector_length
from factorloom._tables.truths import try_truths

AVAILABLE = "available"
LIST_MARK = "|"  # Between the values of a cell that has several.
_SHORTEST_VECTOR = 8


@dataclass(frozen=True, eq=False)
class CatalogColumns:
    """Rows are found by id, so they outlast any change of codes. A change gives a new object."""

    ids: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    texts: Mapping[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def read(
        cls, batch: Batch, id_column: str, separators: Mapping[str, str] | None = None
    ) -> Self:
        """Keep every column but the id and any vectors. Of two rows for one id, the first counts.

        `separators` has the separator of each multi-valued column.
        """
        ids = read_ids(batch, id_column)
        is_kept = ids.is_first_distinct() & ids.is_not_null()
        texts = {}
        for cells in batch.cells:
            if cells.name == id_column or (vector_length(cells) or 0) >= _SHORTEST_VECTOR:
                continue
            if name_key(cells.name) == AVAILABLE:
                _check_availability(batch, cells.name)
            separator = (separators or {}).get(cells.name)
            texts[cells.name] = _as_text(cells, batch.decimal, separator).filter(is_kept)
        return cls(ids.filter(is_kept), texts)

    @classmethod
    def of_frame(cls, frame: pl.DataFrame | None) -> Self:
        """Restore what `to_frame` gave."""
        if frame is None:
            return cls()
        ids, *texts = frame.get_columns()
        return cls(ids, {values.name: values for values in texts})

    def to_frame(self) -> pl.DataFrame:
        """Return the ids, which have no name, and then the columns."""
        return pl.DataFrame({"": self.ids, **self.texts})

    def find(self, name: str) -> str | None:
        """Return the stored spelling of a column's name, or None if there is no such column."""
        return name if name in self.texts else self._names_by_key.get(name_key(name))

    def at(self, name: str, ids: pl.Series) -> pl.Series:
        """Return a column's text for each of these ids, which is null for one with no row."""
        return self.texts[name].gather(self._rows_of(ids))

    def updated(self, later: Self) -> Self:
        """Add or replace rows. Each id keeps its values in the columns that `later` lacks."""
        new_ids = later.ids.filter(self._rows_of(later.ids).is_null())
        merged = type(self)(pl.concat([self.ids, new_ids], rechunk=True))
        rows = merged._rows_of(later.ids)
        texts = {name: old.extend_constant(None, len(new_ids)) for name, old in self.texts.items()}
        for name, values in later.texts.items():
            name = self.find(name) or name
            if name not in texts:
                texts[name] = pl.repeat(None, len(merged.ids), dtype=pl.String, eager=True)
            texts[name] = texts[name].clone().scatter(rows, values)
        return type(self)(merged.ids, texts)

    def only(self, ids: Collection[str | None]) -> Self:
        """Drop the rows of all other ids."""
        is_kept = self.ids.is_in(pl.Series(list(ids), dtype=pl.String).implode())
        texts = {name: values.filter(is_kept) for name, values in self.texts.items()}
        return type(self)(self.ids.filter(is_kept), texts)

    def to_contents(self) -> Contents:
        arrays = {"ids": pack_texts(self.ids.to_list())}
        for number, values in enumerate(self.texts.values()):
            arrays[f"column{number}"] = pack_texts(values.to_list())
        return Contents({"names": list(self.texts)}, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        def texts_in(array: str) -> pl.Series:
            return pl.Series(unpack_texts(contents.arrays[array]), dtype=pl.String)

        ids = texts_in("ids")
        names = contents.meta["names"]
        texts = {str(name): texts_in(f"column{number}") for number, name in enumerate(names)}
        if ids.drop_nulls().n_unique() < len(ids) or any(
            len(one) != len(ids) for one in texts.values()
        ):
            raise ValueError("the catalogue's columns do not match its ids")
        return cls(ids, texts)

    @cached_property
    def _names_by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in self.texts}

    def _rows_of(self, ids: pl.Series) -> pl.Series:
        rows = pl.int_range(len(self.ids), dtype=pl.UInt32, eager=True)
        return ids.replace_strict(self.ids, rows, default=None, return_dtype=pl.UInt32).cast(
            pl.UInt32
        )


def _as_text(cells: pl.Series, decimal: str, separator: str | None) -> pl.Series:
    """Numbers get a decimal point, and the values of a list get `LIST_MARK` between them."""
    if separator:
        lists = split_cells(cells, separator).cast(pl.List(pl.String))
        return to_text(lists.list.eval(pl.element().str.strip_chars()).list.join(LIST_MARK))
    if decimal == ",":
        numbers = try_numbers(cells, decimal)
        has_marks = cells.dtype == pl.String and cells.str.contains("[.,]").any()
        if has_marks and first_invalid_row(cells, numbers.is_null()) is None:
            return to_text(numbers)
    return to_text(cells, decimal)


def _check_availability(batch: Batch, column: str) -> None:
    cells = batch.cells.get_column(column)
    row = first_invalid_row(cells, availability(to_text(cells, batch.decimal)).is_null())
    if row is not None:
        reason = "is not true, false or a number in stock; rename the column if it means otherwise"
        raise batch.refuse(row, column, reason)


def availability(texts: pl.Series) -> pl.Series:
    """Return whether each cell is true or a number above 0. Any other cell gives null."""
    return try_truths(texts).fill_null(try_numbers(texts) > 0)
